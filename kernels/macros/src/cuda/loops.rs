//! Loops, and the checks of their indices that come ahead of them.

use super::{Effort, Writer, variable};
use crate::analysis::{Access, Linear, provable};
use crate::ir::{Block, Callee, Expr, ExprKind, Local, LocalKind, Loop, Node, Pattern, Repetition, Statement};

/// After a fault, values are made up, and a loop on them might never end.
const STOP_ON_FAULT: &str = "if (fault) return {};";

/// Whether a loop does so little that it is bound by the latency of its loads, unless several iterations overlap.
fn is_short(body: &Block) -> bool {
    let mut cost = 0;
    Node::Block(body).walk(&mut |node| {
        cost += match node {
            Node::Statement(Statement::Loop(..)) | Node::Expr(Expr { kind: ExprKind::Call(..), .. }) => 100,
            _ => 1,
        };
        true
    });
    cost < 40
}

/// Whether a counter may decide which neighbours are read. A thread's points share their loads only if that is known early.
fn chooses_neighbours(counter: &Local, body: &Block) -> bool {
    let is_near = |node: Node| node.local().is_some_and(|local| matches!(local.kind, LocalKind::Near(_)));
    Node::Block(body).any(|node| {
        let may_read = match node {
            Node::Expr(Expr { kind: ExprKind::Neighbour(..) | ExprKind::Call(Callee::Closure(_), _), .. }) => true,
            Node::Expr(Expr { kind: ExprKind::Call(..), .. }) => node.any(is_near),
            _ => false,
        };
        may_read && node.mentions(counter)
    })
}

impl Writer {
    pub(super) fn repeat(&mut self, this: &Loop, repetition: &Repetition, body: &Block) {
        let is_bounded = match repetition {
            Repetition::Once => true,
            Repetition::Forever | Repetition::While(_) => false,
            Repetition::Range(_, start, end) => start.is_constant() && end.is_constant(),
            Repetition::Steps(_, steps) => steps.is_constant(),
        };
        if !is_bounded {
            self.effort = Effort::Unbounded;
        }
        match repetition {
            Repetition::Once => self.braces("", |writer| writer.block(body, None)),
            Repetition::Forever | Repetition::While(_) => self.braces("for (;;) ", |writer| {
                writer.line(STOP_ON_FAULT);
                if let Repetition::While(condition) = repetition {
                    let condition = writer.expr(condition);
                    writer.line(format!("if (!{condition}) break;"));
                }
                writer.iteration(this, body);
            }),
            Repetition::Range(pattern, start, end) => {
                let bounds = self.operands([start, end]);
                let (at, end) = (self.store("auto", &bounds[0]), self.store("auto", &bounds[1]));
                let head = format!("for (; {at} < {end}; ++{at}) ");
                let accesses = if let Pattern::Bind { local, .. } = pattern { provable(local, body) } else { vec![] };
                if accesses.is_empty() {
                    self.prepare(pattern, body, is_bounded);
                    self.counted(this, &head, (pattern, &at), body);
                } else {
                    self.braces(format!("if ({at} < {end}) "), |writer| {
                        let proofs: Vec<_> = accesses.iter().map(|access| writer.prove(access, &at, &end)).collect();
                        if is_bounded {
                            writer.line(format!("if (ox::skips_checks({})) {STOP_ON_FAULT}", proofs.join(", ")));
                        }
                        writer.prepare(pattern, body, is_bounded);
                        if !is_bounded && is_short(body) {
                            writer.overlaps_loads = true;
                            writer.line("#pragma unroll 8");
                        }
                        writer.counted(this, &head, (pattern, &at), body);
                    });
                }
            }
            Repetition::Steps(pattern, steps) => {
                let steps = self.expr(steps);
                let at = self.store("auto", &steps);
                let head = format!("for (; {at}.left != 0; {at}.advance()) ");
                self.prepare(pattern, body, is_bounded);
                self.counted(this, &head, (pattern, &format!("{at}.value")), body);
            }
        }
        self.land(format!("break{}", this.id));
    }

    /// What comes just before a counted loop.
    fn prepare(&mut self, counter: &Pattern, body: &Block, is_bounded: bool) {
        // A loop that always runs its course needs no test, which would keep the code around it from being interleaved.
        let leaves =
            |node| matches!(node, Node::Statement(Statement::Jump(_) | Statement::Return(..) | Statement::Fail(_)));
        if !is_bounded || Node::Block(body).any(leaves) {
            self.line(STOP_ON_FAULT);
        }
        // An array of fields stays in registers only if each of its indices is a constant.
        let is_of_fields = |kind| matches!(kind, LocalKind::References | LocalKind::Nears(_));
        if is_bounded && Node::Block(body).any(|node| node.local().is_some_and(|local| is_of_fields(local.kind))) {
            self.line("#pragma unroll");
        } else if is_bounded && matches!(counter, Pattern::Bind { local, .. } if chooses_neighbours(local, body)) {
            self.line("#pragma unroll 16");
        }
    }

    fn counted(&mut self, this: &Loop, head: &str, (pattern, value): (&Pattern, &str), body: &Block) {
        self.braces(head, |writer| {
            writer.bind(pattern, value);
            writer.iteration(this, body);
        });
    }

    /// Braces of its own keep a `goto` from crossing the body's declarations.
    fn iteration(&mut self, this: &Loop, body: &Block) {
        self.braces("", |writer| writer.block(body, None));
        self.land(format!("continue{}", this.id));
    }

    fn land(&mut self, label: String) {
        if self.labels.contains(&label) {
            self.line(format!("{label}:;"));
        }
    }

    fn prove(&mut self, Access { element, array, indices }: &Access, at: &str, end: &str) -> String {
        let indices: Vec<_> = indices.iter().map(|index| self.linear(index, at)).collect();
        let check = format!("ox::prove({}, u64({end}) - u64({at}), fault, {})", variable(array), indices.join(", "));
        let proof = self.store("auto", &check);
        self.proofs.push((*element, proof.clone()));
        proof
    }

    fn linear(&mut self, index: &Linear, at: &str) -> String {
        match index {
            Linear::Counter => format!("ox::linear({at}, 1)"),
            Linear::Invariant(value) => format!("ox::linear({}, 0)", self.expr(value)),
            Linear::Operation(name, hole, operands) => {
                format!(
                    "ox::linear_{name}<$?{hole}$>({}, {})",
                    self.linear(&operands[0], at),
                    self.linear(&operands[1], at)
                )
            }
        }
    }
}
