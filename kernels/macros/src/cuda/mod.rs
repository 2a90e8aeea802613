//! Writes a lowered function as a CUDA C++ template: `$n$` marks hole `n`, `$?n$` whether that is a built-in
//! operation, and `$$` the function's name.
//!
//! Every operation is a function that returns exactly its Rust type, so `auto` cannot drift.
//! C++ leaves the order of operands open, so whatever has an effect becomes a statement of its own.

mod expr;
mod loops;
mod statement;
mod team;

use crate::analysis::{Sharing, Varying, is_stencil};
use crate::ir::{Expr, Function, HoleId, Local, LocalKind};
use syn::Member;
use syn::ext::IdentExt;

/// The kernel crate's `Effort`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Default)]
pub enum Effort {
    #[default]
    Light,
    Heavy,
    Unbounded,
}

pub struct Template {
    pub text: String,
    pub effort: Effort,
    /// Whether a loop is unrolled so that the loads of several iterations are under way at once.
    pub overlaps_loads: bool,
}

pub fn template(function: &Function, is_kernel: bool) -> Template {
    let mut accessors = vec![];
    let mut params = vec!["ox::Fault& fault".to_owned()];
    for param in &function.params {
        let name = variable(&param.local);
        params.push(match param.ty.map(hole) {
            Some(ty) if param.local.is_unique() => format!("{ty}& {name}"),
            Some(ty) if param.local.is_reference() => format!("const {ty}& {name}"),
            Some(ty) => format!("{ty} {name}"),
            None => {
                accessors.push(format!("class Accessor{}", param.local.id));
                format!("Accessor{} {name}", param.local.id)
            }
        });
    }
    let mut writer = Writer {
        sharing: Sharing::of(function),
        varying: Varying::of(function, is_kernel),
        is_stencil: is_stencil(function),
        ..Writer::default()
    };
    if !accessors.is_empty() {
        writer.line(format!("template <{}>", accessors.join(", ")));
    }
    let returns = function.returns.map_or("ox::Unit".to_owned(), hole);
    let attributes = if function.is_out_of_line && !is_kernel { "OX_OUT_OF_LINE" } else { "OX_FN" };
    writer.braces(format!("{attributes} {returns} $$({}) ", params.join(", ")), |writer| {
        writer.block(&function.body, None);
        writer.line("return {};");
    });
    Template { text: writer.lines.join("\n") + "\n", effort: writer.effort, overlaps_loads: writer.overlaps_loads }
}

#[derive(Default)]
struct Writer {
    lines: Vec<String>,
    temporaries: usize,
    /// The labels that a `goto` has named.
    labels: Vec<String>,
    /// The elements whose indices have been checked ahead of their loops, each with the variable that says so.
    proofs: Vec<(*const Expr, String)>,
    sharing: Sharing,
    varying: Varying,
    is_stencil: bool,
    /// Whether the code in hand runs whatever its condition, and has an effect only if `fault.is_live`.
    is_predicated: bool,
    /// The `Near` parameters that have been read under no predicate, so that to read them needlessly costs little.
    cached: Vec<usize>,
    overlaps_loads: bool,
    effort: Effort,
}

impl Writer {
    fn line(&mut self, line: impl Into<String>) {
        self.lines.push(line.into());
    }

    fn braces(&mut self, head: impl AsRef<str>, body: impl FnOnce(&mut Self)) {
        self.line(format!("{}{{", head.as_ref()));
        let start = self.lines.len();
        body(self);
        for line in &mut self.lines[start..] {
            line.insert_str(0, "  ");
        }
        self.line("}");
    }

    fn temporary(&mut self) -> String {
        self.temporaries += 1;
        format!("t{}", self.temporaries)
    }

    fn store(&mut self, ty: &str, value: &str) -> String {
        let name = self.temporary();
        self.line(format!("{ty} {name} = {value};"));
        name
    }
}

/// How a variable of this kind is declared. What is borrowed shared cannot change, so a copy of it will do.
fn storage(kind: LocalKind) -> &'static str {
    if kind == LocalKind::Unique { "auto&" } else { "auto" }
}

fn hole(id: HoleId) -> String {
    format!("${id}$")
}

pub fn variable(local: &Local) -> String {
    local.choice.map_or_else(|| format!("{}_{}", ascii(&local.name), local.id), hole)
}

/// The trailing underscore keeps a field clear of C++ keywords and macros.
pub fn field(member: &Member) -> String {
    match member {
        Member::Named(name) => format!("{}_", ascii(name)),
        Member::Unnamed(index) => format!("_{}", index.index),
    }
}

pub fn ascii(name: &syn::Ident) -> String {
    let spell = |letter: char| if letter.is_ascii() { letter.to_string() } else { format!("u{:x}", letter as u32) };
    name.unraw().to_string().chars().map(spell).collect()
}
