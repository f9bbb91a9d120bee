//! The `#[data]` attribute, and the derives for rounds. Use them through `warpring_core`.

mod combine;
mod enums;
mod fields;
mod structs;

use proc_macro::TokenStream;
use quote::quote;
use syn::ext::IdentExt;
use syn::punctuated::Punctuated;
use syn::{Data, DeriveInput, Error, LitInt, LitStr, Meta, Token, parse_macro_input, parse_quote};

/// Makes a struct or an enum data that the host and the device can share.
///
/// Its fields must be `Data` too. It may have type and const parameters, and padding. A struct
/// becomes `repr(C)`.
///
/// An enum keeps its own integer `repr`. Without one its tag is a `u8`, or an `i32` if it has explicit
/// discriminants or over 256 variants. One variant must have the discriminant 0, since states start as
/// zeros. An enum without fields, whose tag has at most 32 bits, converts into a `Fault` with `?` or
/// `into`, and back with `try_from`.
///
/// Two optional arguments fix the type's identity: `name = "Account"` (by default the type's own
/// name) and `version = 2` (by default 0). A checkpoint is restored into types with the same name,
/// version and layout, and needs a migration for any other.
///
/// ```
/// use warpring_core::prelude::*;
///
/// #[data]
/// #[derive(Clone, Copy, Debug)]
/// pub enum Source {
///     Manual,
///     Sensor { number: u32 },
/// }
///
/// #[data(name = "Reading", version = 2)]
/// #[derive(Clone, Copy, Debug)]
/// pub struct Sample {
///     pub value: Optional<f64>,
///     pub source: Source,
///     pub is_checked: bool,
/// }
///
/// assert_eq!(size_of::<Sample>(), 32);
/// ```
#[proc_macro_attribute]
pub fn data(arguments: TokenStream, item: TokenStream) -> TokenStream {
    let item = parse_macro_input!(item as DeriveInput);
    let mut options =
        Options { name: item.ident.unraw().to_string(), version: 0, is_builtin: false };
    let parser = syn::meta::parser(|meta| {
        if meta.path.is_ident("name") {
            options.name = meta.value()?.parse::<LitStr>()?.value();
        } else if meta.path.is_ident("version") {
            options.version = meta.value()?.parse::<LitInt>()?.base10_parse()?;
        } else if meta.path.is_ident("__builtin") {
            options.is_builtin = true;
        } else {
            return Err(meta.error("expected `name = \"...\"` or `version = N`"));
        }
        Ok(())
    });
    parse_macro_input!(arguments with parser);
    let expanded = match &item.data {
        Data::Struct(body) => structs::expand(&item, body, &options),
        Data::Enum(body) => enums::expand(&item, body, &options),
        Data::Union(_) => Err(Error::new(item.ident.span(), "a union is not data: use an enum")),
    };
    expanded
        .unwrap_or_else(|error| {
            let error = error.into_compile_error();
            quote!(#error #item)
        })
        .into()
}

/// Implements `Combine` for a struct whose fields all have it. Each field is combined by itself.
#[proc_macro_derive(Combine)]
pub fn derive_combine(item: TokenStream) -> TokenStream {
    combine::combine(parse_macro_input!(item)).into()
}

/// Implements `Push` for a struct whose fields all have it. Derive `Combine` too.
#[proc_macro_derive(Push)]
pub fn derive_push(item: TokenStream) -> TokenStream {
    combine::push(parse_macro_input!(item)).into()
}

/// The attribute's arguments.
struct Options {
    name: String,
    version: u32,
    /// Marks an enum of `warpring-core`, such as `Optional`. Layouts spell it as a built-in type.
    is_builtin: bool,
}

/// The arguments of all of the item's `repr` attributes.
fn representations(item: &DeriveInput) -> syn::Result<Vec<Meta>> {
    let mut all = Vec::new();
    for attribute in item.attrs.iter().filter(|attribute| attribute.path().is_ident("repr")) {
        all.extend(attribute.parse_args_with(Punctuated::<Meta, Token![,]>::parse_terminated)?);
    }
    Ok(all)
}

/// Implements `Bytes` and `Data`. `copy_live` and `is_value` are those functions' bodies.
fn implement(
    item: &DeriveInput,
    layout: &proc_macro2::TokenStream,
    copy_live: &proc_macro2::TokenStream,
    is_value: &proc_macro2::TokenStream,
) -> proc_macro2::TokenStream {
    let mut generics = item.generics.clone();
    for parameter in generics.type_params_mut() {
        parameter.bounds.push(parse_quote!(::warpring_core::Data));
    }
    // This leaves the field that has the reference as the only error.
    for parameter in generics.lifetimes_mut() {
        parameter.bounds.push(parse_quote!('static));
    }
    let (ident, [from, to, _]) = (&item.ident, fields::variables());
    let (impl_generics, type_generics, bounds) = generics.split_for_impl();
    // The `unsafe impl` is sound since each field is `Data`, the layout is the compiler's or the one
    // that the `repr` guarantees, and an enum has a variant whose tag is 0.
    quote! {
        unsafe impl #impl_generics ::warpring_core::raw::Bytes for #ident #type_generics #bounds {
            #[inline]
            unsafe fn copy_live<const __IS_KEY: ::core::primitive::bool>(
                #from: *const ::core::primitive::u8,
                #to: *mut ::core::primitive::u8,
            ) {
                unsafe { #copy_live }
            }

            #[inline]
            unsafe fn is_value(#from: *const ::core::primitive::u8) -> ::core::primitive::bool {
                unsafe { #is_value }
            }
        }

        impl #impl_generics ::warpring_core::Data for #ident #type_generics #bounds {
            const LAYOUT: &'static ::warpring_core::raw::Layout = &#layout;
        }
    }
}
