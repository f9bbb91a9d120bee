//! The derives of `Combine` and `Push`, which treat each field of a struct by itself.

use proc_macro2::TokenStream;
use quote::quote;
use syn::{Data, DeriveInput, Error, Member, Type, parse_quote};

/// Implements a trait of `warpring_core::rounds`, whose items `body` makes from the fields' names and types.
fn implement(
    mut item: DeriveInput,
    name: &TokenStream,
    body: impl FnOnce(&[Member], &[&Type]) -> TokenStream,
) -> TokenStream {
    let Data::Struct(data) = &item.data else {
        let text = format!("only a struct can derive `{name}`");
        return Error::new(item.ident.span(), text).into_compile_error();
    };
    let types = Vec::from_iter(data.fields.iter().map(|field| &field.ty));
    let body = body(&Vec::from_iter(data.fields.members()), &types);
    for parameter in item.generics.type_params_mut() {
        parameter.bounds.push(parse_quote!(::warpring_core::rounds::#name));
    }
    let (ident, (parameters, arguments, bounds)) = (&item.ident, item.generics.split_for_impl());
    quote!(impl #parameters ::warpring_core::rounds::#name for #ident #arguments #bounds { #body })
}

pub fn combine(item: DeriveInput) -> TokenStream {
    let combine = quote!(::warpring_core::rounds::Combine);
    implement(item, &quote!(Combine), |members, types| {
        quote! {
            const IDENTITY: Self = Self { #(#members: <#types as #combine>::IDENTITY),* };
            const IS_EXACT: bool = true #(&& <#types as #combine>::IS_EXACT)*;

            #[inline(always)]
            fn combine(self, other: Self) -> Self {
                Self { #(#members: #combine::combine(self.#members, other.#members)),* }
            }
        }
    })
}

pub fn push(item: DeriveInput) -> TokenStream {
    let push = quote!(::warpring_core::rounds::Push);
    implement(item, &quote!(Push), |members, types| {
        quote! {
            type Letter = ();
            const WORDS: usize = 0 #(+ ::warpring_core::rounds::words_of::<#types>())*;

            #[inline(always)]
            fn encode(self, each: &mut impl FnMut(::warpring_core::rounds::Code)) {
                #(#push::encode(self.#members, each);)*
            }

            #[inline(always)]
            fn decode(next: &mut impl FnMut() -> u64) -> Self {
                Self { #(#members: #push::decode(next)),* }
            }
        }
    })
}
