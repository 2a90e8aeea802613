//! Finds the outputs whose old value cannot matter.

use crate::ir::{Block, Expr, ExprKind, Function, Hole, Local, Node, Pattern, Repetition, Statement};
use quote::ToTokens;

/// A launch has room for no more fields.
const MOST_FIELDS: usize = 128;

/// Whether every path assigns the whole of `output` before it uses it or returns. In doubt, it does not.
///
/// An array of fields has a `length`. Each of them is assigned by its number, or in a loop over all.
pub fn overwrites(function: &Function, output: &Local, length: Option<&syn::Expr>) -> bool {
    let assigns = |part| {
        let mut search = Search { function, output, length, part, exposed: false };
        search.block(&function.body) && !search.exposed
    };
    match length.map(number) {
        None => assigns(Part::Whole),
        Some(Some(fields)) => fields <= MOST_FIELDS && (0..fields).all(|field| assigns(Part::Field(field))),
        Some(None) => assigns(Part::EveryField),
    }
}

fn number(constant: &syn::Expr) -> Option<usize> {
    let syn::Expr::Lit(syn::ExprLit { lit: syn::Lit::Int(literal), .. }) = constant else { return None };
    literal.base10_parse().ok()
}

/// Whether an item in the body could give another meaning to a name in `spelling`.
fn may_hide(item: &syn::Item, spelling: &str) -> bool {
    let declared = match item {
        syn::Item::Const(constant) => constant.ident.to_string(),
        syn::Item::Use(import) => import.tree.to_token_stream().to_string(),
        _ => return true,
    };
    declared.contains('*') || words(&declared).any(|name| words(spelling).any(|used| used == name))
}

fn words(code: &str) -> impl Iterator<Item = &str> {
    code.split(|letter: char| !letter.is_alphanumeric() && letter != '_').filter(|word| !word.is_empty())
}

/// What is to be assigned of the output.
#[derive(Clone, Copy)]
enum Part<'a> {
    Whole,
    Field(usize),
    EveryField,
    /// The field that a loop has reached.
    Counted(&'a Local),
}

/// Walks the code that can run before that part is assigned.
struct Search<'a> {
    function: &'a Function,
    output: &'a Local,
    length: Option<&'a syn::Expr>,
    part: Part<'a>,
    /// Whether that code can use the old value, or leave it in place.
    exposed: bool,
}

fn is_same(used: &Local, declared: &Local) -> bool {
    used.id == declared.id && used.choice.is_none()
}

fn is_variable(expr: &Expr, declared: &Local) -> bool {
    matches!(&expr.kind, ExprKind::Local(used) if is_same(used, declared))
}

impl Search<'_> {
    /// Whether the part has been assigned by the end.
    fn block(&mut self, block: &Block) -> bool {
        let assigned = block.statements.iter().any(|statement| self.statement(statement));
        if !assigned {
            block.value.iter().for_each(|value| self.scan(Node::Expr(value)));
        }
        assigned
    }

    fn statement(&mut self, statement: &Statement) -> bool {
        match statement {
            Statement::Assign { place, op: None, value } if self.is_part(place) => {
                self.scan(Node::Expr(value));
                true
            }
            Statement::If(condition, then, otherwise) => {
                self.scan(Node::Expr(condition));
                self.block(then) & self.block(otherwise)
            }
            Statement::Block(block) => self.block(block),
            Statement::Loop(_, Repetition::Range(Pattern::Bind { local, mutable: false }, start, end), body)
                if self.constant(start).and_then(number) == Some(0)
                    && self.is_length(end)
                    && self.fills(local, body) =>
            {
                true
            }
            // The outputs of a launch that faults are unspecified.
            Statement::Fail(_) => true,
            other => {
                self.scan(Node::Statement(other));
                false
            }
        }
    }

    /// Whether a loop's body assigns the field of its `counter` first, touches no other, and always runs to its end.
    fn fills(&self, counter: &Local, body: &Block) -> bool {
        let mut search = Search { part: Part::Counted(counter), exposed: false, ..*self };
        let leaves = |node| matches!(node, Node::Statement(Statement::Jump(_) | Statement::Return(..)));
        let strays = self.uses(Node::Block(body), &|expr| search.is_part(expr));
        search.block(body) && !search.exposed && !strays && !Node::Block(body).any(leaves)
    }

    /// Code that is not followed further. A `return` in a closure counts too, which errs on the safe side.
    fn scan(&mut self, node: Node) {
        let returns = node.any(|inner| matches!(inner, Node::Statement(Statement::Return(..))));
        let is_another = |expr: &Expr| match (self.part, self.field_of(expr)) {
            (Part::Field(own), Some(field)) => field != own,
            _ => false,
        };
        self.exposed |= returns || self.uses(node, &is_another);
    }

    /// Whether the output is used but for its length, and in expressions that are `excepted`.
    fn uses(&self, node: Node, excepted: &dyn Fn(&Expr) -> bool) -> bool {
        match node {
            Node::Expr(expr) if excepted(expr) || self.is_length(expr) => false,
            // Hygiene may make a name mean any of those spelt alike.
            _ if node.local().is_some_and(|used| used.name == self.output.name) => true,
            _ => node.children().into_iter().any(|child| self.uses(child, excepted)),
        }
    }

    fn is_part(&self, place: &Expr) -> bool {
        match (self.part, &place.kind) {
            (Part::Whole, _) => is_variable(place, self.output),
            (Part::Field(own), _) => self.field_of(place) == Some(own),
            (Part::Counted(counter), ExprKind::Referent(array, index)) => {
                is_same(array, self.output) && is_variable(index, counter)
            }
            _ => false,
        }
    }

    /// The number in `output[2]`.
    fn field_of(&self, place: &Expr) -> Option<usize> {
        let ExprKind::Referent(array, index) = &place.kind else { return None };
        self.constant(index).and_then(number).filter(|_| is_same(array, self.output))
    }

    /// Whether this is `output.len()`, or is spelt as the length in the signature.
    fn is_length(&self, expr: &Expr) -> bool {
        let Some(length) = self.length else { return false };
        match (&expr.kind, self.constant(expr)) {
            (ExprKind::Intrinsic(name, args), _) if name == "len" => {
                matches!(&args[..], [Expr { kind: ExprKind::Borrow { place, .. }, .. }] if is_variable(place, self.output))
            }
            (_, Some(constant)) => {
                let spelling = constant.to_token_stream().to_string();
                spelling == length.to_token_stream().to_string()
                    && (number(constant).is_some() || !self.function.items.iter().any(|item| may_hide(item, &spelling)))
            }
            _ => false,
        }
    }

    fn constant(&self, expr: &Expr) -> Option<&syn::Expr> {
        let ExprKind::Constant(hole) = expr.kind else { return None };
        if let Hole::Constant(constant) = &self.function.holes[hole] { Some(constant) } else { None }
    }
}

#[cfg(test)]
mod tests {
    use crate::{lower, signature};

    fn overwrites_as(ty: &str, body: &str) -> bool {
        let source: syn::ItemFn = syn::parse_str(&format!("fn f(y: {ty}, x: T) {{ {body} }}")).unwrap();
        let parameters = signature::parameters(&source.sig).unwrap();
        let function = lower::function(&source, &parameters).unwrap();
        super::overwrites(&function, &function.params[0].local, parameters[0].length.as_ref())
    }

    fn overwrites(body: &str) -> bool {
        overwrites_as("&mut T", body)
    }

    #[test]
    fn an_array_of_fields_is_overwritten_only_if_each_is() {
        for (length, body, expected) in [
            ("2", "*y[1] = x; *y[0] = *y[1];", true),
            ("2", "(*y[0], *y[1]) = (x, x);", true),
            ("2", "for q in 0..2 { *y[q] = x; *y[q] += x; } *y[0] += *y[1];", true),
            ("N", "for q in 0..N { if x > x { *y[q] = x; } else { *y[q] = -x; } }", true),
            ("N", "for q in 0..y.len() { *y[q] = x; }", true),
            ("N", "const W: [T; N] = A * B; use a::b; for q in 0..N { *y[q] = x; }", true),
            ("N", "use a::*; for q in 0..N { *y[q] = x; }", false),
            ("N", "use a::{b as N}; for q in 0..N { *y[q] = x; }", false),
            ("2", "*y[0] = x;", false),
            ("2", "*y[0] = *y[1]; *y[1] = x;", false),
            ("2", "*y[0] = x; *y[x] += x; *y[1] = x;", false),
            ("2", "for q in 1..2 { *y[q] = x; }", false),
            ("3", "for q in 0..2 { *y[q] = x; }", false),
            ("2", "for q in 0..2 { *y[q] += x; }", false),
            ("2", "for q in 0..2 { *y[q] = x; *y[q] += *y[1]; }", false),
            ("2", "for q in 0..2 { *y[q] = x; break; }", false),
            ("2", "for q in 0..2 { if x > x { continue; } *y[q] = x; }", false),
            ("2", "for q in 0..2 { let q = 0; *y[q] = x; }", false),
            ("2", "for mut q in 0..2 { q = 0; *y[q] = x; }", false),
            ("N", "*y[0] = x; *y[1] = x;", false),
            ("N", "const N: usize = 1; for q in 0..N { *y[q] = x; }", false),
        ] {
            assert_eq!(overwrites_as(&format!("[&mut T; {length}]"), body), expected, "{body}");
        }
    }

    #[test]
    fn an_output_assigned_first_on_every_path_is_overwritten() {
        for body in [
            "*y = x;",
            "let mut a = x; for i in 0..3 { a += x; } *y = a; *y += x; g(y); return;",
            "match x { 0 => *y = x, 1 => unreachable!(), _ => *y = -x }",
            "if x > x { *y = x; return; } else if x < x { { *y = x; } } else { *y = -x; }",
        ] {
            assert!(overwrites(body), "{body}");
        }
    }

    #[test]
    fn any_use_or_exit_before_that_exposes_the_old_value() {
        for body in [
            "",
            "*y += x;",
            "*y = x - *y;",
            "y[0] = x;",
            "y.low = x;",
            "g(y); *y = x;",
            "if x > x { *y = x; }",
            "if x > x { return; } *y = x;",
            "*y = if x > x { return; } else { x };",
            "for i in 0..3 { *y = x; }",
            "while y.abs() > x {} *y = x;",
            "'a: { if x > x { break 'a; } *y = x; }",
            "let old = || *y; *y = old();",
            "let a = Pair { low: x, ..*y }; *y = a;",
        ] {
            assert!(!overwrites(body), "{body}");
        }
    }
}
