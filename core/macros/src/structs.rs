//! `#[data]` on a struct.

use proc_macro2::TokenStream;
use quote::quote;
use syn::{DataStruct, DeriveInput};

use crate::fields::{self, Field};
use crate::{Options, implement};

pub fn expand(
    item: &DeriveInput,
    body: &DataStruct,
    Options { name, version, .. }: &Options,
) -> syn::Result<TokenStream> {
    let [from, to, _] = fields::variables();
    let (mut described, mut copies, mut checks) = (Vec::new(), Vec::new(), Vec::new());
    for Field { conditions, member, label, as_data, .. } in fields::parse(&body.fields)? {
        let offset = quote!(::core::mem::offset_of!(Self, #member));
        described.push(quote! {
            #conditions ::warpring_core::raw::Field::new(#label, #offset, #as_data::LAYOUT)
        });
        copies.push(quote!(#conditions #as_data::copy_field::<__IS_KEY>(#from, #to, #offset);));
        checks.push(
            quote!(#conditions if !#as_data::is_field_valid(#from, #offset) { return false; }),
        );
    }
    let layout = quote! {
        ::warpring_core::raw::Layout::of_struct::<Self>(#name, #version, &[#(#described),*])
    };
    let implementations = implement(item, &layout, &quote!(#(#copies)*), &quote!(#(#checks)* true));
    Ok(quote! {
        #[repr(C)]
        #item

        #implementations
    })
}
