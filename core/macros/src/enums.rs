//! `#[data]` on an enum.
//!
//! An enum with an integer `repr` is laid out as a union of `repr(C)` structs, one for each variant,
//! that all start with the tag.

use proc_macro2::{Ident, TokenStream};
use quote::{format_ident, quote, quote_spanned};
use syn::ext::IdentExt;
use syn::spanned::Spanned;
use syn::{DataEnum, DeriveInput, Error};

use crate::fields::{self, Field, conditions};
use crate::{Options, implement, representations};

const TAGS: [&str; 8] = ["u8", "u16", "u32", "u64", "i8", "i16", "i32", "i64"];

pub fn expand(
    item: &DeriveInput,
    body: &DataEnum,
    Options { name, version, is_builtin }: &Options,
) -> syn::Result<TokenStream> {
    if body.variants.is_empty() {
        return Err(Error::new(item.ident.span(), "a `#[data]` enum needs at least one variant"));
    }
    let own_tag = own_tag(item)?;
    let is_small = body.variants.len() <= 256
        && body.variants.iter().all(|variant| variant.discriminant.is_none());
    let tag = (own_tag.clone())
        .unwrap_or_else(|| format_ident!("{}", if is_small { "u8" } else { "i32" }));
    let representation = own_tag.is_none().then(|| quote!(#[repr(#tag)]));
    let integer = quote!(::core::primitive::#tag);

    let [from, to, offset] = fields::variables();
    let (mut described, mut copies, mut checks) = (Vec::new(), Vec::new(), Vec::new());
    for variant in &body.variants {
        let (ident, variant_conditions) = (&variant.ident, conditions(&variant.attrs));
        let (mut own_fields, mut own_copies, mut own_checks) = (Vec::new(), Vec::new(), Vec::new());
        for Field { conditions, label, ty, as_data, .. } in fields::parse(&variant.fields)? {
            own_fields.push(quote! {
                #conditions ::warpring_core::raw::Field::new(#label, 0, #as_data::LAYOUT)
            });
            // Each field's statement finds its offset, and leaves that of its end for the next.
            let at_field = |statement: TokenStream| {
                quote! {
                    #conditions
                    let #offset = {
                        let #offset = #offset.next_multiple_of(::core::mem::align_of::<#ty>());
                        #statement
                        #offset + ::core::mem::size_of::<#ty>()
                    };
                }
            };
            own_copies
                .push(at_field(quote!(#as_data::copy_field::<__IS_KEY>(#from, #to, #offset);)));
            own_checks.push(at_field(
                quote!(if !#as_data::is_field_valid(#from, #offset) { return false; }),
            ));
        }
        let label = ident.unraw().to_string();
        described.push(quote! {
            #variant_conditions
            ::warpring_core::raw::Field::new(
                #label,
                0,
                &::warpring_core::raw::Layout::of_variant::<Self>(
                    __Tag::#ident as ::core::primitive::i128,
                    &::warpring_core::raw::Field::after_tag::<#integer, _>([#(#own_fields),*]),
                ),
            )
        });
        let if_current = |statements: TokenStream| {
            quote! {
                #variant_conditions
                if #from.cast::<#integer>().read_unaligned() == __Tag::#ident as #integer {
                    let #offset = ::core::mem::size_of::<#integer>();
                    #statements
                }
            }
        };
        if !own_copies.is_empty() {
            copies.push(if_current(quote!(#(#own_copies)*)));
        }
        checks.push(if_current(quote!(#(#own_checks)* return true;)));
    }
    let is_declared = !is_builtin;
    let layout = quote! {
        ::warpring_core::raw::Layout::of_enum::<Self>(#name, #is_declared, #version, &[
            ::warpring_core::raw::Field::new("tag", 0, <#integer as ::warpring_core::Data>::LAYOUT),
            #(#described),*
        ])
    };
    let copy_live = quote! {
        #to.copy_from_nonoverlapping(#from, ::core::mem::size_of::<#integer>());
        #(#copies)*
    };
    let implementations = implement(item, &layout, &copy_live, &quote!(#(#checks)* false));
    let tags = tags(item, body, &tag);
    let is_code = !tag.to_string().ends_with("64")
        && body.variants.iter().all(|variant| variant.fields.is_empty());
    let fault_conversions = is_code.then(|| fault_conversions(item, body));
    Ok(quote! {
        #representation
        #item

        const _: () = {
            #tags
            #implementations
            #fault_conversions
        };
    })
}

/// The integer in the enum's own `repr`.
fn own_tag(item: &DeriveInput) -> syn::Result<Option<Ident>> {
    let mut tag = None;
    for meta in representations(item)? {
        if TAGS.iter().any(|name| meta.path().is_ident(name)) {
            tag = meta.path().get_ident().cloned();
        } else if !meta.path().is_ident("align") {
            let advice = "a `#[data]` enum's `repr` can only be an integer of 8 to 64 bits: \
                          use one such as `u8`, or leave it out";
            return Err(Error::new(meta.span(), advice));
        }
    }
    Ok(tag)
}

/// Declares `__Tag`, which is the enum without its fields, so that `as` gives each discriminant. Checks
/// that one of them is 0.
fn tags(item: &DeriveInput, body: &DataEnum, tag: &Ident) -> TokenStream {
    let conditions: Vec<_> = body.variants.iter().map(|it| conditions(&it.attrs)).collect();
    let idents: Vec<_> = body.variants.iter().map(|variant| &variant.ident).collect();
    let discriminants = (body.variants.iter())
        .map(|variant| variant.discriminant.as_ref().map(|(_, value)| quote!(= #value)));
    let advice = format!(
        "`{}` needs a variant whose discriminant is 0, since states start as zeros",
        item.ident.unraw()
    );
    let refuse = quote_spanned!(item.ident.span()=> ::core::panic!(#advice));
    quote! {
        #[repr(#tag)]
        #[allow(non_camel_case_types)]
        enum __Tag {
            #(#conditions #idents #discriminants),*
        }

        const _: () = 'check: {
            #(
                #conditions
                if __Tag::#idents as ::core::primitive::#tag == 0 {
                    break 'check;
                }
            )*
            #refuse
        };
    }
}

/// A fault's code is the variant's discriminant.
fn fault_conversions(item: &DeriveInput, body: &DataEnum) -> TokenStream {
    let conditions: Vec<_> = body.variants.iter().map(|it| conditions(&it.attrs)).collect();
    let idents: Vec<_> = body.variants.iter().map(|variant| &variant.ident).collect();
    let (name, fault) = (&item.ident, quote!(::warpring_core::Fault));
    let (impl_generics, type_generics, bounds) = item.generics.split_for_impl();
    quote! {
        impl #impl_generics ::core::convert::From<#name #type_generics> for #fault #bounds {
            #[inline]
            fn from(__value: #name #type_generics) -> Self {
                Self::new(match __value {
                    #(#conditions #name::#idents {} => __Tag::#idents as ::core::primitive::u32,)*
                })
            }
        }

        impl #impl_generics ::core::convert::TryFrom<#fault> for #name #type_generics #bounds {
            type Error = #fault;

            #[inline]
            fn try_from(__fault: #fault) -> ::core::result::Result<Self, #fault> {
                #(
                    #conditions
                    if __fault.code() == __Tag::#idents as ::core::primitive::u32 {
                        return ::core::result::Result::Ok(Self::#idents {});
                    }
                )*
                ::core::result::Result::Err(__fault)
            }
        }
    }
}
