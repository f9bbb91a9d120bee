//! The `#[data]` attribute. Use it through `warpring_core::prelude`.

use proc_macro::TokenStream;
use quote::{quote, quote_spanned};
use syn::ext::IdentExt;
use syn::spanned::Spanned;
use syn::{Data, DeriveInput, Error, LitInt, LitStr, Member, parse_macro_input, parse_quote};

/// Makes a struct plain data that the host and the device can share.
///
/// The struct becomes `repr(C)`. Its fields must be `Data` too, and it must have no padding.
///
/// Two optional arguments fix the type's identity: `name = "Account"` (by default the struct's own
/// name) and `version = 2` (by default 0). A checkpoint is restored only into types with the same
/// name, version and layout.
///
/// ```
/// use warpring_core::prelude::*;
///
/// #[data(name = "Reading", version = 2)]
/// #[derive(Clone, Copy, Debug)]
/// pub struct Sample {
///     pub value: f64,
///     pub sensor: u32,
///     // Without this, the struct would end in four bytes of padding.
///     pub reserved: u32,
/// }
///
/// assert_eq!(size_of::<Sample>(), 16);
/// ```
#[proc_macro_attribute]
pub fn data(arguments: TokenStream, item: TokenStream) -> TokenStream {
    let item = parse_macro_input!(item as DeriveInput);
    let mut name = item.ident.unraw().to_string();
    let mut version = 0;
    let parser = syn::meta::parser(|meta| {
        if meta.path.is_ident("name") {
            name = meta.value()?.parse::<LitStr>()?.value();
        } else if meta.path.is_ident("version") {
            version = meta.value()?.parse::<LitInt>()?.base10_parse()?;
        } else {
            return Err(meta.error("expected `name = \"...\"` or `version = N`"));
        }
        Ok(())
    });
    parse_macro_input!(arguments with parser);
    expand(&item, &name, version)
        .unwrap_or_else(|error| {
            let error = error.into_compile_error();
            quote!(#error #item)
        })
        .into()
}

fn expand(item: &DeriveInput, name: &str, version: u32) -> syn::Result<proc_macro2::TokenStream> {
    let Data::Struct(body) = &item.data else {
        return Err(Error::new(
            item.ident.span(),
            "`#[data]` needs a struct, since every bit pattern must be a valid value: \
             store an enum as an integer field",
        ));
    };

    // An attribute macro sees its input before `cfg` is applied, so each field's `cfg` is repeated.
    let (mut fields, mut gaps) = (Vec::new(), Vec::new());
    let end = syn::Ident::new("end", proc_macro2::Span::mixed_site());
    for (field, member) in body.fields.iter().zip(body.fields.members()) {
        let conditions: Vec<_> =
            (field.attrs.iter()).filter(|attribute| attribute.path().is_ident("cfg")).collect();
        let label = match &member {
            Member::Named(ident) => ident.unraw().to_string(),
            Member::Unnamed(position) if conditions.is_empty() => position.index.to_string(),
            Member::Unnamed(_) => {
                return Err(Error::new(field.span(), "`cfg` needs named fields here"));
            }
        };
        let ty = &field.ty;
        let layout = quote_spanned!(ty.span()=> <#ty as ::warpring_core::Data>::LAYOUT);
        fields.push(quote! {
            #(#conditions)*
            ::warpring_core::raw::Field::new(#label, ::core::mem::offset_of!(Self, #member), #layout)
        });
        let advice = padding_advice(item, &format!("before its field `{label}`"));
        gaps.push(quote_spanned! {ty.span()=>
            #(#conditions)*
            let #end = {
                ::core::assert!(::core::mem::offset_of!(Self, #member) == #end, #advice);
                #end + ::core::mem::size_of::<#ty>()
            };
        });
    }

    let ident = &item.ident;
    let mut generics = item.generics.clone();
    for parameter in generics.type_params_mut() {
        parameter.bounds.push(parse_quote!(::warpring_core::Data));
    }
    (generics.make_where_clause().predicates).push(parse_quote!(Self: ::warpring_core::raw::Bytes));
    let (impl_generics, type_generics, bounds) = generics.split_for_impl();
    let bounds = bounds.filter(|_| !generics.params.is_empty());

    // zerocopy refuses padding too, but does not say where it is, and its remedies are not `Data`.
    let advice = padding_advice(item, "at its end");
    let padding_check = generics.params.is_empty().then(|| {
        quote! {
            const _: () = {
                trait __Padding {
                    const NONE: ();
                }
                impl __Padding for #ident {
                    const NONE: () = {
                        let #end = 0;
                        #(#gaps)*
                        ::core::assert!(::core::mem::size_of::<Self>() == #end, #advice);
                    };
                }
                <#ident as __Padding>::NONE
            };
        }
    });

    Ok(quote! {
        #[derive(
            ::warpring_core::raw::zerocopy::FromBytes,
            ::warpring_core::raw::zerocopy::IntoBytes,
            ::warpring_core::raw::zerocopy::Immutable,
            ::warpring_core::raw::zerocopy::KnownLayout,
        )]
        #[zerocopy(crate = "warpring_core::raw::zerocopy")]
        #[repr(C)]
        #item

        #padding_check

        impl #impl_generics ::warpring_core::Data for #ident #type_generics #bounds {
            const LAYOUT: &'static ::warpring_core::raw::Layout =
                &::warpring_core::raw::Layout::of_struct::<Self>(#name, #version, &[#(#fields),*]);
        }
    })
}

fn padding_advice(item: &DeriveInput, place: &str) -> String {
    format!(
        "`{}` has padding {place}: widen a small field, or fill the gap with one such as \
         `reserved: [u8; N]`",
        item.ident.unraw()
    )
}
