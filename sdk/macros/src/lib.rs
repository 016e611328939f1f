//! The `#[step]` attribute. Use it through `stepwell-sdk`.

use proc_macro::TokenStream;
use quote::quote;
use syn::ext::IdentExt;
use syn::{Attribute, Error, Expr, ExprLit, ItemFn, Lit, LitStr, Meta, parse_macro_input};

/// Makes a function a step. The docs of `stepwell-sdk` describe the forms it may take.
#[proc_macro_attribute]
pub fn step(options: TokenStream, item: TokenStream) -> TokenStream {
    let function = parse_macro_input!(item as ItemFn);
    let mut name = function.sig.ident.unraw().to_string().replace('_', "-");
    let parser = syn::meta::parser(|option| {
        if !option.path.is_ident("name") {
            return Err(option.error("the only option is `name = \"...\"`"));
        }
        name = option.value()?.parse::<LitStr>()?.value();
        Ok(())
    });
    parse_macro_input!(options with parser);
    expand(&function, &name).unwrap_or_else(Error::into_compile_error).into()
}

fn expand(function: &ItemFn, name: &str) -> syn::Result<proc_macro2::TokenStream> {
    let signature = &function.sig;
    if let Some(keyword) = signature.asyncness {
        return Err(Error::new_spanned(keyword, "a step is not async: its effects block"));
    }
    if !signature.generics.params.is_empty() {
        let message = "a step cannot be generic: its schemas come from its types";
        return Err(Error::new_spanned(&signature.generics, message));
    }
    let constructor = match signature.inputs.len() {
        0 => quote!(without_input),
        1 => quote!(one_round),
        2 => quote!(many_rounds),
        _ => {
            let message = "a step takes `(input)`, or `(input, state: Option<_>)` if it is long";
            return Err(Error::new_spanned(&signature.inputs, message));
        }
    };
    let (ident, visibility) = (&signature.ident, &function.vis);
    let summary = first_paragraph(&function.attrs);
    // A braced struct lives among types only, so it can share the function's name, and one
    // `use` brings both to `export!`.
    Ok(quote! {
        #function

        #[doc(hidden)]
        #[allow(non_camel_case_types)]
        #visibility struct #ident {}

        impl ::stepwell_sdk::__private::Declared for #ident {
            fn step() -> ::stepwell_sdk::__private::Step {
                ::stepwell_sdk::__private::Step::#constructor(#name, #summary, #ident)
            }
        }
    })
}

fn first_paragraph(attributes: &[Attribute]) -> String {
    let lines = attributes.iter().filter_map(|attribute| match &attribute.meta {
        Meta::NameValue(doc) if doc.path.is_ident("doc") => match &doc.value {
            Expr::Lit(ExprLit { lit: Lit::Str(line), .. }) => Some(line.value().trim().to_owned()),
            _ => None,
        },
        _ => None,
    });
    lines.take_while(|line| !line.is_empty()).collect::<Vec<_>>().join(" ")
}
