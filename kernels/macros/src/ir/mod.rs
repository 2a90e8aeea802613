//! The subset of Rust that kernels may use, with names resolved.

mod walk;

pub use walk::Node;

use proc_macro2::Span;
use syn::{AngleBracketedGenericArguments, Ident, Lifetime, Member, Path, Type};

/// A checked kernel or device function.
pub struct Function {
    pub params: Vec<Param>,
    pub returns: Option<HoleId>,
    /// `const` and `use` items, which both copies of the body need in scope.
    pub items: Vec<syn::Item>,
    pub body: Block,
    pub holes: Vec<Hole>,
    /// Whether it is marked `#[inline(never)]`.
    pub is_out_of_line: bool,
}

pub struct Param {
    pub local: Local,
    /// The type behind the reference, if there is one. Without it, the C++ type is a template argument.
    pub ty: Option<HoleId>,
}

pub type HoleId = usize;

/// A piece of C++ that only rustc can supply.
pub enum Hole {
    /// A literal or the path of a constant, to be written as bits.
    Constant(syn::Expr),
    Written(Type),
    /// The type of the expression that carries this hole.
    Inferred(Span),
    /// The conversion with which `printf` shows the expression that carries this hole.
    Conversion(Span),
    /// The instance of the device function that a call resolves to.
    Callee(Path),
    /// The same for a function of a `#[device]` block, by the name of the hidden function that leads to it.
    Method(Ident),
    /// The start of the call that does an operator or a built-in method on the operands' types.
    Operation(Span),
    /// The number that stands for the text of a failed assertion.
    Message(String, Span),
    /// The type of a team's array, which is the variable of this id.
    Scratch(Type, usize),
    /// Which of the variables spelt alike a name means, innermost last. Under `macro_rules` hygiene,
    /// that need not be the innermost.
    Variable(Ident, Vec<Local>),
}

#[derive(Clone)]
pub struct Local {
    pub name: Ident,
    /// Tells shadowed names apart.
    pub id: usize,
    pub kind: LocalKind,
    /// Whether it may get a value after its declaration.
    pub mutable: bool,
    /// The [`Hole::Variable`] of a use that has several declarations to choose from.
    pub choice: Option<HoleId>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum LocalKind {
    Value,
    Shared,
    Unique,
    Reduction,
    Atomic,
    /// The radius is known here when it is a literal.
    Near(Option<u64>),
    /// `[Near<T, D, R>; N]`.
    Nears(Option<u64>),
    Coloured(Option<u64>),
    /// `[&T; N]` or `[&mut T; N]`.
    References,
    /// A `Table` with an index for each of several axes.
    Grid,
    /// A line or a block.
    Block {
        unique: bool,
    },
    Team,
    /// An array that a team fills.
    Scratch,
    Closure,
}

impl Local {
    /// Whether Rust holds it by a reference.
    pub fn is_reference(&self) -> bool {
        matches!(self.kind, LocalKind::Shared | LocalKind::Block { .. }) || self.is_unique()
    }

    pub fn is_unique(&self) -> bool {
        use LocalKind::*;
        matches!(self.kind, Unique | Reduction | Atomic | Coloured(_) | Block { unique: true })
    }
}

/// A pattern that cannot fail. `rest` stands for a final `..`.
pub enum Pattern {
    Ignore,
    Bind { local: Local, mutable: bool },
    Tuple { parts: Vec<Pattern>, rest: bool },
    Array { parts: Vec<Pattern>, rest: bool },
    Struct { path: Path, fields: Vec<(Member, Pattern)>, rest: bool },
}

#[derive(Default)]
pub struct Block {
    pub statements: Vec<Statement>,
    pub value: Option<Box<Expr>>,
}

pub enum Statement {
    Let(Pattern, Option<Box<Type>>, Expr),
    /// A `let` whose value comes later.
    Declare(Pattern, Option<Box<Type>>, HoleId),
    /// `op` is the [`Hole::Operation`] of a compound assignment.
    Assign {
        place: Expr,
        op: Option<(Ident, HoleId)>,
        value: Expr,
    },
    Discard(Expr),
    If(Expr, Block, Block),
    Block(Block),
    Loop(Loop, Repetition, Block),
    Jump(Jump),
    Return(Span, Option<Expr>),
    /// Lets rustc check the patterns of a `match` that has become a chain of `if`s. Each comes with whether it has a guard.
    Exhaustive(Local, Vec<(syn::Pat, bool)>),
    /// Raises the fault of a [`Hole::Message`].
    Fail(HoleId),
    /// Prints a line: text, and after each piece but the last a value with its [`Hole::Conversion`].
    Print(Vec<String>, Vec<(Expr, HoleId)>),
    Phase(Phase),
    /// A team copies its array into a block.
    Store {
        team: Local,
        block: Box<Expr>,
        from: Local,
        /// The indices that `from` was filled by.
        rank: usize,
    },
}

/// A team's threads work out the elements of an array.
pub struct Phase {
    pub team: Local,
    pub target: Local,
    /// Whether this is the array's `let`.
    pub declares: bool,
    /// Its [`Hole::Scratch`].
    pub ty: HoleId,
    /// Takes an index for each axis.
    pub element: Closure,
}

pub struct Closure {
    pub params: Vec<(Pattern, Option<Box<Type>>)>,
    pub output: Option<Box<Type>>,
    pub body: Block,
    pub returns: HoleId,
    pub span: Span,
}

#[derive(Clone)]
pub struct Loop {
    pub label: Option<Lifetime>,
    pub id: usize,
    /// A labelled block runs once, and only a `break` with its label leaves it.
    pub is_block: bool,
}

pub struct Jump {
    /// `break` or `continue`.
    pub keyword: Ident,
    pub label: Option<Lifetime>,
    /// What is left, unless it is the innermost loop.
    pub outer: Option<usize>,
}

pub enum Repetition {
    Once,
    Forever,
    While(Expr),
    /// `start..end`, the form that optimisers know best.
    Range(Pattern, Expr, Expr),
    /// Any other range, as a call of `steps` and its adapters.
    Steps(Pattern, Expr),
}

pub struct Expr {
    pub kind: ExprKind,
    pub span: Span,
}

pub enum ExprKind {
    Constant(HoleId),
    /// A variable, or what a reference points to.
    Local(Local),
    Borrow {
        mutable: bool,
        place: Box<Expr>,
    },
    /// An operator or a built-in method. The operands' types say whether it is a number's or a `#[device]` block's.
    Operation(Ident, HoleId, Vec<Expr>),
    /// A function that `ops.rs` and `ops.cuh` both define.
    Intrinsic(Ident, Vec<Expr>),
    /// An intrinsic that has an effect or runs a closure. The C++ is given the result's type, if there is a hole for it.
    Effect(Ident, Vec<Expr>, Option<HoleId>),
    Closure(Closure),
    Logical {
        and: bool,
        left: Box<Expr>,
        right: Box<Expr>,
    },
    /// `value as Type`, `Type::via(value)`, or with `via` as `same`, only a check of the type.
    Cast {
        value: Box<Expr>,
        to: HoleId,
        via: Option<Ident>,
    },
    Call(Callee, Vec<Expr>),
    Field(Box<Expr>, Member),
    Element(Box<Expr>, Box<Expr>),
    /// What an element of an array of references points to.
    Referent(Local, Box<Expr>),
    /// An element of a team's array, at the indices of the phase that reads it.
    Own(Local, Vec<Local>),
    Neighbour(Box<Expr>, Box<Expr>),
    /// The point's own element of a coloured field.
    Centre(Local),
    Array(Vec<Expr>),
    Repeat {
        value: Box<Expr>,
        length: Box<syn::Expr>,
        ty: HoleId,
    },
    Tuple(Vec<Expr>),
    Struct {
        path: Path,
        fields: Vec<(Member, Expr)>,
        rest: Option<Box<Expr>>,
        ty: HoleId,
    },
    If {
        condition: Box<Expr>,
        then: Block,
        otherwise: Block,
        ty: HoleId,
    },
    Block(Block, HoleId),
}

pub enum Callee {
    Function(Path, HoleId),
    /// The path ends in the hidden function's name.
    Associated(Path, HoleId),
    Method {
        receiver: Box<Expr>,
        /// Whether several threads see the receiver, so that the method may not change it.
        is_shared: bool,
        generics: Option<AngleBracketedGenericArguments>,
        hole: HoleId,
    },
    Closure(Local),
}

impl Expr {
    /// Whether this names memory that outlives the expression.
    pub fn is_place(&self) -> bool {
        self.root().is_some()
    }

    /// The variable that a place is part of.
    pub fn root(&self) -> Option<&Local> {
        match &self.kind {
            ExprKind::Local(local) | ExprKind::Referent(local, _) | ExprKind::Own(local, _) => Some(local),
            ExprKind::Centre(local) => Some(local),
            ExprKind::Field(base, _) | ExprKind::Element(base, _) => base.root(),
            _ => None,
        }
    }

    /// Whether it is the same at every point of every launch. So is the length of an array or a table, within a launch.
    pub fn is_constant(&self) -> bool {
        match &self.kind {
            ExprKind::Constant(_) => true,
            ExprKind::Operation(name, _, args) | ExprKind::Intrinsic(name, args) => {
                name == "len" || args.iter().all(Self::is_constant)
            }
            ExprKind::Cast { value, .. } => value.is_constant(),
            _ => false,
        }
    }
}
