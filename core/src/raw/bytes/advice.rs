//! The errors for a field that is not data.
//!
//! Each module has a trait `DataField`, which stands for `Data` but gives its own advice when a type does not implement
//! it. `#[data]` picks the module by how the field's type is written.

macro_rules! advice {
    ($($module:ident: $label:literal,)*) => {$(
        pub mod $module {
            #[diagnostic::on_unimplemented(
                message = "`{Self}` is not data that the host and the device can share",
                label = $label
            )]
            pub trait DataField {
                const LAYOUT: &'static crate::raw::Layout;

                /// # Safety
                ///
                /// As for `Bytes::copy_live`, once `offset` is added to both pointers.
                unsafe fn copy_field<const IS_KEY: bool>(from: *const u8, to: *mut u8, offset: usize);

                /// # Safety
                ///
                /// As for `Bytes::is_value`, once `offset` is added to the pointer.
                unsafe fn is_field_valid(bytes: *const u8, offset: usize) -> bool;
            }

            #[diagnostic::do_not_recommend]
            impl<T: crate::Data> DataField for T {
                const LAYOUT: &'static crate::raw::Layout = <T as crate::Data>::LAYOUT;

                #[inline(always)]
                unsafe fn copy_field<const IS_KEY: bool>(from: *const u8, to: *mut u8, offset: usize) {
                    // SAFETY: at `offset`, `from` has a `T`, and `to` has writable zeros for one.
                    unsafe { crate::raw::copy_live_elements::<T, IS_KEY>(from.add(offset), to.add(offset), 1) };
                }

                #[inline(always)]
                unsafe fn is_field_valid(bytes: *const u8, offset: usize) -> bool {
                    // SAFETY: at `offset`, `bytes` has as many bytes as a `T`.
                    unsafe { crate::raw::are_valid::<T>(bytes.add(offset), 1) }
                }
            }
        }
    )*};
}

advice! {
    option: "use `Optional<T>`, which converts to and from `Option<T>`",
    size: "use an integer of a fixed width, such as `u32` or `u64`",
    character: "use a `u32`, or a `FixedString<4>`",
    string: "use `FixedString<N>`, which holds up to N bytes",
    vector: "use `FixedVec<T, N>`, or a `Buffer<T>` for a large array",
    queue: "use `FixedRing<T, N>`, which keeps the last N values",
    reference: "store the value itself: text as a `FixedString<N>`, a slice as a `FixedVec<T, N>` or a `Buffer<T>`",
    tuple: "use an array, or a struct marked `#[data]`",
    other: "mark your own struct or enum `#[data]`, or use fixed-width numbers, `bool`, arrays, `Optional`, `FixedVec`, `FixedRing` or `FixedString`",
}
