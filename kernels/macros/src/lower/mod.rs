//! Lowers a function's syntax to `ir`, refusing whatever lies outside the subset.

mod call;
mod closure;
mod expr;
mod loops;
mod macros;
mod pattern;
mod place;
mod statement;
mod syntax;
mod team;

use crate::ir::{Expr, ExprKind, Function, Hole, HoleId, Local, LocalKind, Loop, Param, Pattern, Statement};
use crate::signature::Parameter;
use proc_macro2::Span;
use syn::{Ident, Item, ItemFn, Result, ReturnType, Stmt};
use syntax::{Tail, bare, no_attributes};

pub use call::{hidden_function, hidden_method};

struct Lowering<'a> {
    source: &'a ItemFn,
    /// The variables in scope, innermost last.
    locals: Vec<Local>,
    loops: Vec<Loop>,
    holes: Vec<Hole>,
    /// `const` and `use` items.
    items: Vec<Item>,
    next_id: usize,
    /// Inside a closure that several threads share, the number of variables declared outside it.
    captured: Option<usize>,
    /// How many closures of any kind lie around the code.
    closures: usize,
    /// How many uses of an `Atomic` have been seen, and the closures that have one.
    atomic_uses: usize,
    atomic_closures: Vec<usize>,
    team: team::Scratches,
}

pub fn function(source: &ItemFn, parameters: &[Parameter]) -> Result<Function> {
    let (locals, loops, holes, items, next_id, captured, closures, atomic_uses, atomic_closures, team) =
        Default::default();
    let mut lowering = Lowering {
        source,
        locals,
        loops,
        holes,
        items,
        next_id,
        captured,
        closures,
        atomic_uses,
        atomic_closures,
        team,
    };
    let params = parameters
        .iter()
        .map(|parameter| Param {
            local: lowering.declare(parameter.name, parameter.kind, parameter.mutable),
            ty: parameter.ty.clone().map(|ty| lowering.hole(Hole::Written(ty))),
        })
        .collect();
    let returns = match &source.sig.output {
        ReturnType::Default => None,
        ReturnType::Type(_, ty) => Some(lowering.hole(Hole::Written((**ty).clone()))),
    };

    let mut statements = vec![];
    for statement in &source.block.stmts {
        match statement {
            Stmt::Item(item @ (Item::Const(_) | Item::Use(_))) => lowering.items.push(item.clone()),
            _ => statements.push(statement.clone()),
        }
    }
    no_attributes(&mut statements)?;
    let tail = if returns.is_some() { Tail::Return } else { Tail::Discard };
    let body = lowering.block(&statements, tail)?;
    let is_out_of_line = source.attrs.iter().any(|attr| {
        attr.path().is_ident("inline") && attr.parse_args::<syn::Ident>().is_ok_and(|hint| hint == "never")
    });
    Ok(Function { params, returns, items: lowering.items, body, holes: lowering.holes, is_out_of_line })
}

impl Lowering<'_> {
    fn fresh_id(&mut self) -> usize {
        self.next_id += 1;
        self.next_id
    }

    fn hole(&mut self, hole: Hole) -> HoleId {
        self.holes.push(hole);
        self.holes.len() - 1
    }

    fn declare(&mut self, name: &Ident, kind: LocalKind, mutable: bool) -> Local {
        let local = Local { name: name.clone(), id: self.fresh_id(), kind, mutable, choice: None };
        self.locals.push(local.clone());
        local
    }

    /// A variable that the source cannot name.
    fn temporary(&mut self, kind: LocalKind, span: Span) -> Local {
        let id = self.fresh_id();
        let name = Ident::new(&format!("ox_temporary{id}"), Span::mixed_site().located_at(span));
        Local { name, id, kind, mutable: false, choice: None }
    }

    /// Evaluates `value` once, into a temporary.
    fn saved(&mut self, value: Expr, statements: &mut Vec<Statement>) -> Local {
        let local = self.temporary(kind_of(&value), value.span);
        statements.push(Statement::Let(bind(&local), None, value));
        local
    }

    /// Runs `lower`, and then forgets the variables that it declared.
    fn scoped<T>(&mut self, lower: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        let outer = self.locals.len();
        let lowered = lower(self);
        self.locals.truncate(outer);
        lowered
    }

    /// The innermost variable spelt as `expr` is, carrying the span of this use.
    fn local(&self, expr: &syn::Expr) -> Option<Local> {
        let syn::Expr::Path(path) = bare(expr) else { return None };
        let name = path.path.get_ident()?;
        let found = self.locals.iter().rev().find(|local| local.name == *name)?;
        Some(Local { name: name.clone(), ..found.clone() })
    }

    /// Leaves it to rustc to say which declaration a shadowed name means.
    fn resolved(&mut self, local: Local) -> Local {
        let alike: Vec<_> = self.locals.iter().filter(|other| other.name == local.name).cloned().collect();
        Local { choice: (alike.len() > 1).then(|| self.hole(Hole::Variable(local.name.clone(), alike))), ..local }
    }

    fn constant(&mut self, value: syn::Expr, span: Span) -> Expr {
        Expr { kind: ExprKind::Constant(self.hole(Hole::Constant(value))), span }
    }

    fn operation(&mut self, name: Ident, args: Vec<Expr>) -> Expr {
        let span = name.span();
        Expr { kind: ExprKind::Operation(name, self.hole(Hole::Operation(span)), args), span }
    }
}

fn bind(local: &Local) -> Pattern {
    Pattern::Bind { local: local.clone(), mutable: false }
}

fn use_of(local: &Local) -> Expr {
    Expr { kind: ExprKind::Local(local.clone()), span: local.name.span() }
}

/// The kind of a variable that holds `value`.
fn kind_of(value: &Expr) -> LocalKind {
    match (&value.kind, value.root().map(|root| root.kind)) {
        (ExprKind::Closure(_), _) => LocalKind::Closure,
        (ExprKind::Borrow { mutable: true, .. }, _) => LocalKind::Unique,
        (ExprKind::Borrow { .. }, _) => LocalKind::Shared,
        (ExprKind::Element(..), Some(LocalKind::Nears(radius))) => LocalKind::Near(radius),
        (ExprKind::Local(_), Some(kind @ (LocalKind::Near(_) | LocalKind::Nears(_) | LocalKind::Grid))) => kind,
        (ExprKind::Local(_), Some(LocalKind::References)) => LocalKind::References,
        _ => LocalKind::Value,
    }
}
