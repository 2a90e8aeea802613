//! Blocks, patterns and statements other than loops.

use super::{Effort, Writer, field, hole, storage, variable};
use crate::analysis::suits_a_predicate;
use crate::ir::{Block, Expr, HoleId, Jump, Pattern, Statement};

impl Writer {
    /// Writes a block, and then its value after `result`, which is an assignment or a `return`.
    pub(super) fn block(&mut self, block: &Block, result: Option<&str>) {
        let mut unsynchronised = vec![];
        for (position, statement) in block.statements.iter().enumerate() {
            self.statement(statement);
            if let Statement::Phase(phase) = statement {
                unsynchronised.push(&phase.target);
                if !block.statements.get(position + 1).is_some_and(|next| self.sharing.can_join(&unsynchronised, next))
                {
                    unsynchronised.clear();
                    self.barrier();
                }
            }
        }
        if let (Some(value), Some(result)) = (&block.value, result) {
            let value = self.expr(value);
            match result.strip_suffix(" =") {
                Some(place) => self.assign(place, &value),
                None => self.line(format!("{result} {value};")),
            }
        }
    }

    fn assign(&mut self, place: &str, value: &str) {
        self.line(match self.is_predicated {
            true => format!("ox::assign_if_live({place}, {value}, fault);"),
            false => format!("{place} = {value};"),
        });
    }

    fn statement(&mut self, statement: &Statement) {
        match statement {
            Statement::Let(pattern, _, value) => {
                let value = self.expr(value);
                self.bind(pattern, &value);
            }
            Statement::Declare(pattern, _, ty) => self.bind(pattern, &format!("{}{{}}", hole(*ty))),
            Statement::Assign { place, op, value } => {
                let mut value = [(self.expr(value), "auto")];
                let place = self.after(&mut value, place);
                let [(value, _)] = value;
                let value = op.as_ref().map(|(_, op)| format!("{}{place}, {value})", hole(*op))).unwrap_or(value);
                self.assign(&place, &value);
            }
            Statement::Discard(value) => {
                let value = self.expr(value);
                self.line(format!("{value};"));
            }
            Statement::If(condition, then, otherwise) => self.branches(condition, then, otherwise, None),
            Statement::Block(block) => self.braces("", |writer| writer.block(block, None)),
            Statement::Loop(this, repetition, body) => self.repeat(this, repetition, body),
            Statement::Jump(Jump { keyword, outer: None, .. }) => self.line(format!("{keyword};")),
            Statement::Jump(Jump { keyword, outer: Some(id), .. }) => {
                self.labels.push(format!("{keyword}{id}"));
                self.line(format!("goto {keyword}{id};"));
            }
            Statement::Return(_, value) => {
                let value = value.as_ref().map_or("{}".to_owned(), |value| self.expr(value));
                self.line(format!("return {value};"));
            }
            Statement::Exhaustive(..) => {}
            Statement::Fail(message) => {
                self.line(format!("fault.raise(ox::Fault::assertion, {}, 0);", hole(*message)));
                self.line("return {};");
            }
            Statement::Print(text, values) => self.print(text, values),
            Statement::Phase(phase) => self.phase(phase),
            Statement::Store { block, from, .. } => self.store_block(block, from),
        }
    }

    pub(super) fn bind(&mut self, pattern: &Pattern, value: &str) {
        let parts: Vec<_> = match pattern {
            Pattern::Ignore => return self.line(format!("(void)({value});")),
            Pattern::Bind { local, .. } => {
                return self.line(format!("{} {} = {value};", storage(local.kind), variable(local)));
            }
            Pattern::Tuple { parts, .. } => (0..).map(|at| format!("_{at}")).zip(parts).collect(),
            Pattern::Array { parts, .. } => (0..).map(|at| format!("items[{at}]")).zip(parts).collect(),
            Pattern::Struct { fields, .. } => fields.iter().map(|(member, part)| (field(member), part)).collect(),
        };
        let whole = self.store("auto", value);
        for (member, part) in parts {
            self.bind(part, &format!("{whole}.{member}"));
        }
    }

    pub(super) fn branches(&mut self, condition: &Expr, then: &Block, otherwise: &Block, result: Option<&str>) {
        let condition = self.expr(condition);
        if self.is_predicated || (self.is_stencil && suits_a_predicate([then, otherwise])) {
            return self.predicated(&condition, [then, otherwise], result);
        }
        self.braces(format!("if ({condition}) "), |writer| writer.block(then, result));
        if !otherwise.statements.is_empty() || otherwise.value.is_some() {
            self.braces("else ", |writer| writer.block(otherwise, result));
        }
    }

    fn predicated(&mut self, condition: &str, arms: [&Block; 2], result: Option<&str>) {
        let (condition, outer) = (self.store("bool", condition), self.store("bool", "fault.is_live"));
        let was_predicated = std::mem::replace(&mut self.is_predicated, true);
        for (negation, arm) in ["", "!"].into_iter().zip(arms) {
            self.line(format!("fault.is_live = {outer} & {negation}{condition};"));
            self.braces("", |writer| writer.block(arm, result));
        }
        self.line(format!("fault.is_live = {outer};"));
        self.is_predicated = was_predicated;
    }

    fn print(&mut self, text: &[String], values: &[(Expr, HoleId)]) {
        // Passes run some points twice, and are not chosen for such a kernel.
        self.effort = Effort::Unbounded;
        let conversions = values.iter().map(|(_, conversion)| hole(*conversion)).chain(["\\n".to_owned()]);
        let format: String =
            text.iter().zip(conversions).map(|(text, conversion)| escaped(text) + &conversion).collect();
        let values = self.operands(values.iter().map(|(value, _)| value));
        let values: String =
            values.iter().map(|value| format!(", {}", self.store("auto", &format!("ox::promoted({value})")))).collect();
        let is_due = "!fault && fault.run != ox::Fault::second_run && threadIdx.x % fault.team == 0";
        self.line(format!("if ({is_due}) printf(\"{format}\"{values});"));
    }
}

/// Text that means nothing to C++, to `printf` or to the template.
fn escaped(text: &str) -> String {
    let spell = |byte: u8| match byte {
        b'%' => "%%".to_owned(),
        _ if byte.is_ascii_alphanumeric() || byte == b' ' => char::from(byte).to_string(),
        _ => format!("\\{byte:03o}"),
    };
    text.bytes().map(spell).collect()
}
