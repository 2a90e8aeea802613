//! Checks a function's signature and tells its parameters' kinds apart.

use crate::ir::LocalKind;
use crate::support::refuse;
use proc_macro2::TokenStream;
use quote::{quote, quote_spanned};
use syn::spanned::Spanned;
use syn::{Expr, FnArg, GenericArgument, Ident, Lit, Pat, PathArguments, Result, Signature, Type, parse_quote_spanned};

const REDUCTIONS: [&str; 9] = ["Sum", "Product", "Max", "Min", "And", "Or", "ArgMax", "ArgMin", "Combined"];

const WRITING_MORE: &str = "to write more than one element, take `&mut [T]` for the point's own row, \
    `&mut Scattered<T>` for an element that an index chooses, or `&mut Atomic<T>`";

/// All that the macros know of a parameter.
pub struct Parameter<'a> {
    pub name: &'a Ident,
    pub mutable: bool,
    pub kind: LocalKind,
    /// The type behind any reference, unless the C++ takes it as a template argument.
    pub ty: Option<Type>,
    /// The type that the body sees.
    pub declared: Type,
    /// The type that says how it is bound and loaded.
    pub marker: TokenStream,
    pub writes: bool,
    /// The number of fields, in an array of them.
    pub length: Option<Expr>,
    /// Whether callers pass nothing for it.
    pub is_implicit: bool,
    /// Why a device function cannot take it, and what it can take.
    pub kernel_only: Option<&'static str>,
}

pub fn parameters(signature: &Signature) -> Result<Vec<Parameter<'_>>> {
    if let Some(token) = &signature.asyncness {
        return refuse(token, "kernel code cannot be `async`; remove it");
    }
    if let Some(token) = &signature.unsafety {
        return refuse(token, "kernel code is safe Rust; remove `unsafe`");
    }
    if let Some(token) = &signature.constness {
        return refuse(token, "kernel code cannot be `const`; remove it");
    }
    if let Some(abi) = &signature.abi {
        return refuse(abi, "kernel code has no ABI of its own; remove `extern`");
    }
    if let Some(lifetime) = signature.generics.lifetimes().next() {
        return refuse(lifetime, "kernel code names no lifetimes; write `&T` or `&mut T`");
    }
    let parameters = signature.inputs.iter().map(parameter).collect::<Result<Vec<_>>>()?;
    let has_team = parameters.iter().any(|parameter| parameter.kind == LocalKind::Team);
    match parameters.iter().find(|parameter| has_team && !suits_a_team(parameter)) {
        Some(parameter) => refuse(
            &parameter.declared,
            "a kernel with a `Team` cannot take this; read through `Table` or `&[T]`, and write through `&mut Block`",
        ),
        None => Ok(parameters),
    }
}

/// Every thread of a team runs the body, and would write these in place, or share their loops once more.
fn suits_a_team(parameter: &Parameter) -> bool {
    let is_scattered = parameter.kind == LocalKind::Unique && parameter.kernel_only.is_some();
    !(is_scattered || matches!(parameter.kind, LocalKind::Coloured(_)) || name_of(&parameter.declared) == "Row")
}

fn parameter(input: &FnArg) -> Result<Parameter<'_>> {
    let FnArg::Typed(input) = input else {
        return refuse(
            input,
            "put `#[device]` on the whole `impl` block, not on a method; a kernel is a free function",
        );
    };
    let name = match &*input.pat {
        Pat::Ident(name) if name.by_ref.is_none() && name.subpat.is_none() => name,
        other => return refuse(other, "give the parameter a name, and take it apart with `let`"),
    };
    Ok(Parameter { mutable: name.mutability.is_some(), ..classify(&name.ident, &input.ty)? })
}

/// What a type refers to, and whether mutably if it is a reference.
pub fn behind_reference(ty: &Type) -> (&Type, Option<bool>) {
    match bare(ty) {
        Type::Reference(reference) => (bare(&reference.elem), Some(reference.mutability.is_some())),
        value => (value, None),
    }
}

fn classify<'a>(name: &'a Ident, written: &Type) -> Result<Parameter<'a>> {
    let ((target, mutable), span) = (behind_reference(written), written.span());
    let wrapped = |wrapper: &str, ty: &Type| {
        let wrapper = Ident::new(wrapper, ty.span());
        quote_spanned!(ty.span()=> ::oxsolve_kernels::param::#wrapper<#ty>)
    };
    let plain = |kind| Parameter {
        name,
        mutable: false,
        kind,
        ty: Some(target.clone()),
        declared: written.clone(),
        marker: quote!(#target),
        writes: mutable == Some(true),
        length: None,
        is_implicit: false,
        kernel_only: None,
    };
    let block = |ty: Type, unique: bool| Parameter {
        declared: if unique { parse_quote_spanned!(span=> &mut #ty) } else { parse_quote_spanned!(span=> &#ty) },
        marker: wrapped(if unique { "BlockOutput" } else { "BlockInput" }, &ty),
        ty: Some(ty),
        ..plain(LocalKind::Block { unique })
    };
    match (target, mutable) {
        (Type::ImplTrait(_), _) => return refuse(written, "name the type: `fn f<T: Real>(x: T)`"),
        (Type::Slice(line), Some(unique)) => {
            let element = &line.elem;
            return Ok(block(parse_quote_spanned!(span=> ::oxsolve_kernels::Block<#element, 1>), unique));
        }
        (Type::Array(array), None)
            if matches!(bare(&array.elem), Type::Reference(_)) || name_of(&array.elem) == "Near" =>
        {
            let (Parameter { kind, marker, writes, kernel_only, .. }, length) =
                (classify(name, &array.elem)?, &array.len);
            let kind = match kind {
                LocalKind::Near(radius) => LocalKind::Nears(radius),
                LocalKind::Shared | LocalKind::Unique if kernel_only.is_none() => LocalKind::References,
                _ => return refuse(&array.elem, "an array of fields holds `&T`, `&mut T` or `Near`; list these apart"),
            };
            let count = if let Expr::Path(_) = length { quote!(#length) } else { quote!({ #length }) };
            let marker = quote_spanned!(span=> ::oxsolve_kernels::param::Each<#marker, #count>);
            return Ok(Parameter { ty: None, marker, writes, length: Some(length.clone()), ..plain(kind) });
        }
        _ => {}
    }
    let element = match generic_argument(target, 0) {
        Some(GenericArgument::Type(element)) => Some(element),
        _ => None,
    };
    let has_axes = generic_argument(target, 1).is_some();
    Ok(match (name_of(target).as_str(), mutable, element) {
        ("Vec" | "Buffer" | "Field", ..) => {
            return refuse(
                written,
                "a kernel sees one point: take `&T` or `&mut T` for its element, \
                 `Near<T, D, R>` for its neighbours, or `Table<T>` to read anywhere",
            );
        }
        (name, Some(true), _) if REDUCTIONS.contains(&name) => {
            Parameter { marker: wrapped("Reduce", target), ..plain(LocalKind::Reduction) }
        }
        (name, ..) if REDUCTIONS.contains(&name) => {
            let generic = if matches!(name, "And" | "Or") { "" } else { "<T>" };
            return refuse(written, format!("a reduction is added to; write `&mut {name}{generic}`"));
        }
        ("Atomic", Some(true), _) => plain(LocalKind::Atomic),
        ("Coloured", Some(true), Some(_)) => {
            Parameter { ty: None, ..plain(LocalKind::Coloured(literal_radius(target))) }
        }
        ("Scattered", Some(true), Some(element)) => Parameter {
            ty: Some(element.clone()),
            declared: parse_quote_spanned!(span=> &mut #element),
            kernel_only: Some("only a kernel takes `&mut Scattered<T>`; take `&mut T` here"),
            ..plain(LocalKind::Unique)
        },
        (name @ ("Atomic" | "Coloured" | "Scattered"), _, Some(_)) => {
            return refuse(written, format!("this is updated; write `&mut {name}<..>`"));
        }
        ("Block", Some(unique), _) if has_axes => block(target.clone(), unique),
        ("Block", None, _) if has_axes => return refuse(written, "write `&Block<T, D>` or `&mut Block<T, D>`"),
        ("Near", None, _) => Parameter { ty: None, ..plain(LocalKind::Near(literal_radius(target))) },
        ("Table", None, _) if has_axes => plain(LocalKind::Grid),
        ("Table" | "Row", None, _) => plain(LocalKind::Value),
        ("Index", None, _) => {
            check_axes(target)?;
            Parameter { is_implicit: true, ..plain(LocalKind::Value) }
        }
        ("Team", None, None) => Parameter {
            is_implicit: true,
            kernel_only: Some("only a kernel takes a `Team`; run its phases there, and call this function from them"),
            ..plain(LocalKind::Team)
        },
        ("Row", Some(true), _) => {
            return refuse(written, "a `Row` is read-only; take `&mut [T]` to write the point's row");
        }
        ("Table", Some(true), _) => return refuse(written, format!("a `Table` is read-only; {WRITING_MORE}")),
        ("Near", Some(true), _) => {
            return refuse(
                written,
                "neighbours would race; take `&mut Coloured<T, D, R>` and launch one colour at a time, \
                 or write a second field through `&mut T`",
            );
        }
        (name @ ("Near" | "Table" | "Row" | "Index"), Some(_), _) => {
            return refuse(written, format!("`{name}` is read-only and passed by value; remove the reference"));
        }
        ("Scalar", Some(false), Some(element)) => Parameter {
            ty: Some(element.clone()),
            declared: parse_quote_spanned!(span=> &#element),
            kernel_only: Some("only a kernel takes `&Scalar<T>`; take `T` here and pass `*scalar`"),
            ..plain(LocalKind::Shared)
        },
        ("Scalar", ..) => {
            return refuse(written, "write `&Scalar<T>` to read a scalar, or `&mut Sum<T>` to reduce into one");
        }
        (_, Some(true), _) => Parameter { marker: wrapped("Output", target), ..plain(LocalKind::Unique) },
        (_, Some(false), _) => Parameter { marker: wrapped("Input", target), ..plain(LocalKind::Shared) },
        (_, None, _) => Parameter { marker: wrapped("Uniform", target), ..plain(LocalKind::Value) },
    })
}

fn check_axes(index: &Type) -> Result<()> {
    match literal_argument(index, 0) {
        Some(0 | 4..) => refuse(
            generic_argument(index, 0),
            "a launch has one to three axes; loop over the others in the kernel, or make them part of the element",
        ),
        _ => Ok(()),
    }
}

/// Looks through parentheses, and the invisible groups of `macro_rules`.
pub fn bare(ty: &Type) -> &Type {
    match ty {
        Type::Group(group) => bare(&group.elem),
        Type::Paren(paren) => bare(&paren.elem),
        _ => ty,
    }
}

fn last_segment(ty: &Type) -> Option<&syn::PathSegment> {
    match bare(ty) {
        Type::Path(path) => path.path.segments.last(),
        _ => None,
    }
}

fn name_of(ty: &Type) -> String {
    last_segment(ty).map(|segment| segment.ident.to_string()).unwrap_or_default()
}

fn generic_argument(ty: &Type, position: usize) -> Option<&GenericArgument> {
    match &last_segment(ty)?.arguments {
        PathArguments::AngleBracketed(list) => list.args.get(position),
        _ => None,
    }
}

fn literal_argument(ty: &Type, position: usize) -> Option<u64> {
    match generic_argument(ty, position)? {
        GenericArgument::Const(Expr::Lit(syn::ExprLit { lit: Lit::Int(value), .. })) => value.base10_parse().ok(),
        _ => None,
    }
}

fn literal_radius(near: &Type) -> Option<u64> {
    literal_argument(near, 2)
}
