//! What `#[kernel]` and `#[device]` make of a function.

use crate::ir::{Function, LocalKind};
use crate::signature::{self, Parameter};
use crate::support::{refuse, support};
use crate::{analysis, cuda, lower, rust};
use proc_macro2::{Span, TokenStream};
use quote::{format_ident, quote, quote_spanned};
use syn::{ItemFn, Result, ReturnType};

/// A function that binds arguments into a `Call`, holding the body in both languages.
pub fn kernel(source: &ItemFn) -> Result<TokenStream> {
    if let ReturnType::Type(_, ty) = &source.sig.output {
        return refuse(ty, "a kernel returns nothing; write through `&mut T`, or reduce into `&mut Sum<T>`");
    }
    let parameters = signature::parameters(&source.sig)?;
    if !parameters.iter().any(|parameter| parameter.writes) {
        return refuse(&source.sig.ident, "this kernel has no effect; give it a `&mut T` or `&mut Sum<T>` parameter");
    }
    let function = lower::function(source, &parameters)?;
    let support = support(Span::call_site());
    let ItemFn { attrs, vis, sig, .. } = source;
    let (name, label) = (&sig.ident, sig.ident.to_string());
    let (impl_generics, type_generics, bounds) = sig.generics.split_for_impl();
    let turbofish = type_generics.as_turbofish();
    let generics = sig.generics.params.iter();

    let (mut inputs, mut bindings) = (vec![], vec![]);
    let (mut list, mut values) = (quote!(()), quote!(()));
    for (Parameter { name, marker, is_implicit, writes, length, .. }, param) in
        parameters.iter().zip(&function.params).rev()
    {
        let argument = if *is_implicit {
            quote!(#support::Implicit)
        } else {
            inputs.insert(0, quote!(#name: impl ::oxsolve_kernels::Argument<'host, #marker>));
            quote!(#name)
        };
        let (label, is_output) =
            (name.to_string(), *writes && matches!(param.local.kind, LocalKind::Unique | LocalKind::References));
        let overwrites = is_output && analysis::overwrites(&function, &param.local, length.as_ref());
        bindings.insert(0, quote!(#support::bind::<#marker>(&mut __ox_bindings, #label, #overwrites, #argument);));
        list = quote!((#marker, #list));
        values = quote!((#name, #values));
    }
    let (names, count) = (parameters.iter().map(|parameter| parameter.name), parameters.len());
    let params = params(&parameters);
    let body = rust::body(&function);
    let instance = instance(source, &function, &params, true);
    let location = quote_spanned!(name.span()=> concat!(file!(), ":", line!()));
    Ok(quote! {
        #(#attrs)*
        #[allow(clippy::too_many_arguments)]
        #vis fn #name<'host, #(#generics),*>(#(#inputs),*) -> ::oxsolve_kernels::Call<'host> #bounds {
            #[inline(always)]
            fn __ox_point #impl_generics(#params) #bounds { #body }
            #instance
            // SAFETY: all of it is derived from the one checked body.
            unsafe impl #impl_generics #support::Body for __OxInstance #type_generics #bounds {
                const LABEL: &'static str = #label;
                const LOCATION: &'static str = #location;
                type Params = #list;
                #[inline(always)]
                fn point(#values: <Self::Params as #support::Params>::Values<'_>) {
                    __ox_point #turbofish(#(#names),*);
                }
            }
            let mut __ox_bindings = ::std::vec::Vec::with_capacity(#count);
            #(#bindings)*
            // SAFETY: the bindings and `Params` are written from the same list of parameters.
            unsafe { #support::call::<__OxInstance #type_generics>(__ox_bindings) }
        }
    })
}

/// The function itself, and a type of the same name that leads from it to its C++.
pub fn device(source: &ItemFn) -> Result<TokenStream> {
    device_beside(source, quote!())
}

/// [`device`], with some `items` that can name the function's translation, as `__OxInstance`.
pub fn device_beside(source: &ItemFn, items: TokenStream) -> Result<TokenStream> {
    let parameters = signature::parameters(&source.sig)?;
    if let Some((name, problem)) =
        parameters.iter().find_map(|parameter| Some((parameter.name, parameter.kernel_only?)))
    {
        return refuse(name, problem);
    }
    let function = lower::function(source, &parameters)?;
    let support = support(Span::call_site());
    let ItemFn { attrs, vis, sig, .. } = source;
    let (name, output) = (&sig.ident, &sig.output);
    let (impl_generics, type_generics, bounds) = sig.generics.split_for_impl();
    let turbofish = type_generics.as_turbofish();
    let types: Vec<_> = parameters.iter().map(|parameter| &parameter.declared).collect();
    let (slot, pointer) = (quote!(#support::Slot<__OxInstance #type_generics>), quote!(fn(#(#types),*) #output));
    let recursion_check = rust::recursion_check(&function);
    let params = params(&parameters);
    let body = rust::body(&function);
    let instance = instance(source, &function, &params, false);
    let inline = (!attrs.iter().any(|attr| attr.path().is_ident("inline"))).then(|| quote!(#[inline(always)]));
    Ok(quote! {
        #(#attrs)*
        #inline
        #vis fn #name #impl_generics(#params) #output #bounds { #body }

        #[doc(hidden)]
        #[allow(non_camel_case_types, dead_code)]
        #vis struct #name {}

        #[allow(warnings, clippy::all)]
        const _: () = {
            pub #instance
            // SAFETY: both name the function that the instance is translated from.
            unsafe impl #impl_generics #support::DeviceFunction<#pointer> for __OxInstance #type_generics #bounds {
                const POINTER: #pointer = #name #turbofish;
                fn item() -> ::core::any::TypeId {
                    ::core::any::Any::type_id(&#name #turbofish)
                }
            }
            impl #name {
                #[doc(hidden)]
                #recursion_check

                #[doc(hidden)]
                pub fn call #impl_generics() -> #slot #bounds {
                    #support::Slot::NEW
                }

                #[doc(hidden)]
                pub fn probe #impl_generics(_: #slot, _: #pointer, _: (#(#types,)*)) #output #bounds {
                    ::core::unreachable!()
                }
            }
            #items
            #name::KERNEL_CODE_CANNOT_RECURSE
        };
    })
}

/// A type for each choice of the function's generics, which can write that choice's C++.
fn instance(source: &ItemFn, function: &Function, params: &TokenStream, is_kernel: bool) -> TokenStream {
    let support = support(Span::call_site());
    let (impl_generics, type_generics, bounds) = source.sig.generics.split_for_impl();
    let types = source.sig.generics.type_params().map(|param| &param.ident);
    let name = cuda::ascii(&source.sig.ident);
    let cuda::Template { text, effort, overlaps_loads } = cuda::template(function, is_kernel);
    let effort = format_ident!("{}", format!("{effort:?}"));
    let probe = rust::probe(function, params, &source.sig.output);
    quote! {
        struct __OxInstance #impl_generics(::core::marker::PhantomData<(#(#types,)*)>) #bounds;
        // SAFETY: the C++ is translated from the same checked body as the Rust.
        unsafe impl #impl_generics #support::Translated for __OxInstance #type_generics #bounds {
            const NAME: &'static str = #name;
            const EFFORT: #support::Effort = #support::Effort::#effort;
            const OVERLAPS_LOADS: bool = #overlaps_loads;
            #[allow(warnings, clippy::all)]
            fn definition(__ox_module: &mut #support::Module, __ox_name: &str) -> ::std::string::String {
                #probe
                __ox_module.fill(#text, __ox_name, &__ox_holes)
            }
        }
    }
}

fn params(parameters: &[Parameter]) -> TokenStream {
    let params = parameters.iter().map(|parameter| {
        let (mutable, name, ty) = (parameter.mutable.then(|| quote!(mut)), parameter.name, &parameter.declared);
        quote!(#mutable #name: #ty)
    });
    quote!(#(#params),*)
}
