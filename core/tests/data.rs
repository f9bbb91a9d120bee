//! What `#[data]` accepts, and how values turn into bytes and back.

#![forbid(unsafe_code)]

use std::collections::VecDeque;
use std::fmt::{Debug, Write};

use proptest::prelude::*;
use warpring_core::prelude::*;
use warpring_core::raw::{
    Tag, canonical_bytes, from_bytes, to_bytes, with_canonical_bytes, zeroed,
};
use warpring_core::{CapacityError, Data};
use zerocopy::{FromBytes, Immutable, IntoBytes, KnownLayout};

#[data]
#[derive(Clone, Copy, Debug, PartialEq)]
enum Shape {
    Empty,
    Flag(bool),
    #[cfg(any())]
    Absent(u64),
    Line {
        width: u8,
        #[cfg(any())]
        absent: u128,
        length: u64,
    },
    Label(FixedString<5>),
}

#[data]
#[derive(Clone, Copy, Debug, PartialEq)]
struct Drawing<T, const N: usize> {
    is_shown: bool,
    shapes: FixedVec<T, N>,
    sizes: FixedRing<Optional<u16>, 3>,
    corners: [T; 2],
}

#[data]
#[derive(Clone, Copy, Debug, PartialEq)]
#[repr(packed)]
struct Packed(u8, Shape);

#[data]
#[derive(Clone, Copy, Debug, PartialEq)]
enum Status {
    Below = -2,
    Fine = 0,
    Error = 404,
}

fn bytes<T: Data>(value: &T) -> Vec<u8> {
    let mut bytes = vec![0xAA; size_of::<T>()];
    to_bytes(value, &mut bytes).unwrap();
    bytes
}

#[test]
fn canonical_bytes_have_the_c_layout_and_zeros_elsewhere() {
    let line = Shape::Line { width: 7, length: 0x0102 };
    assert_eq!(bytes(&line), [2, 7, 0, 0, 0, 0, 0, 0, 2, 1, 0, 0, 0, 0, 0, 0]);
    assert_eq!(bytes(&Packed(9, line)), [&[9], &bytes(&line)[..]].concat());
    assert_eq!(bytes(&Shape::Flag(true))[..3], [1, 1, 0]);
    assert_eq!(bytes(&Shape::Label("a".parse().unwrap()))[..10], [3, 0, 0, 0, 1, 0, 0, 0, b'a', 0]);
    assert_eq!(bytes(&Optional::Some(5_u16)), [1, 0, 5, 0]);
    assert_eq!(bytes(&Status::Below), (-2_i32).to_le_bytes());
    assert_eq!(bytes(&FixedString::<3>::truncated("abé")), [2, 0, 0, 0, b'a', b'b', 0, 0]);
    let mut ring: FixedRing<u8, 3> = (1..=5).collect();
    ring.pop_back();
    assert_eq!(bytes(&ring), [2, 0, 0, 0, 0, 0, 0, 0, 3, 4, 0, 0]);
    assert_eq!((zeroed(), zeroed()), (Shape::Empty, Status::Fine));
}

#[test]
fn invalid_bytes_are_refused_with_the_place_and_the_reason() {
    fn problem<T: Data>(bytes: &[u8]) -> String {
        assert!(from_bytes::<T>(bytes).is_none());
        T::LAYOUT.validate(bytes).unwrap_err().to_string()
    }
    assert_eq!(problem::<[bool; 2]>(&[1, 2]), "the `bool` at byte 1 is neither 0 nor 1");
    assert_eq!(problem::<Optional<bool>>(&[1, 2]), "the `bool` at byte 1 is neither 0 nor 1");
    assert_eq!(problem::<Status>(&[0xFE, 0xFF, 0, 0]), "the `Status` at byte 0 has an unknown tag");
    assert_eq!(problem::<u32>(&[0; 3]), "the `u32` at byte 0 is cut short");
    assert!(problem::<FixedVec<u8, 4>>(&[5, 0, 0, 0, 0, 0, 0, 0]).ends_with("its capacity"));
    assert!(problem::<FixedVec<bool, 4>>(&[0, 0, 0, 0, 0, 0, 0, 2]).contains("byte 7"));
    assert!(problem::<FixedRing<u32, 1>>([0_u32, 1, 0].as_bytes()).ends_with("its capacity"));
    assert!(problem::<FixedString<4>>(&[1, 0, 0, 0, 0xC3, 0xA9, 0, 0]).ends_with("not UTF-8"));
    assert_eq!(from_bytes(&[0, 2]), Some(Optional::<bool>::None));
}

#[test]
fn a_visit_reaches_the_live_values_alone_in_their_order() {
    let mut ring: FixedRing<Optional<u16>, 3> =
        [Some(1), Some(2), None, Some(4)].into_iter().map(Optional::from).collect();
    let mut stored = bytes(&ring);
    // The same ring as it lies in memory, with a stale value in the `None`.
    stored[8..].rotate_right(4);
    (stored[4], stored[18]) = (1, 9);
    let mut seen = Vec::new();
    FixedRing::<Optional<u16>, 3>::LAYOUT.visit(&mut stored, &mut |layout, bytes| {
        if layout.name == "u16" {
            seen.push(bytes[0]);
            bytes[0] += 10;
        }
    });
    assert_eq!(seen, [2, 4]);
    ring.iter_mut().filter_map(Optional::as_mut).for_each(|value| *value += 10);
    assert_eq!(from_bytes(&stored), Some(ring));
}

#[test]
fn an_enum_without_fields_is_a_faults_code() {
    assert_eq!(Fault::from(Status::Error), Fault::new(404));
    for status in [Status::Below, Status::Fine, Status::Error] {
        assert_eq!(Status::try_from(Fault::from(status)), Ok(status));
    }
    let full = Fault::from(CapacityError(()));
    assert_eq!(Status::try_from(full), Err(full));
    assert_eq!(full.to_string(), "a fault: a container of fixed capacity has no room");
}

/// `Accepts` makes its tag in a constant, where these panics fail the build.
#[test]
fn a_tag_can_name_only_its_own_message() {
    #[data]
    struct Switch;
    impl<M: Data> Handler<M> for Switch {
        type Reply = ();

        fn handle(&mut self, _: M, _: &mut Context<'_>) -> Result<(), Fault> {
            Ok(())
        }
    }
    actor!(Switch: bool, u8);

    let is_tag = |position| std::panic::catch_unwind(|| Tag::<Switch, u8>::new(position)).is_ok();
    assert_eq!([0, 1, 2].map(is_tag), [false, true, false]);
}

#[test]
fn a_struct_is_plain_unless_it_has_padding_or_invalid_values() {
    #[data]
    struct Dense(u32, [u16; 2], Addr<Self>);
    #[data]
    struct Padded(u32, u16);
    #[data]
    struct Flagged(bool);
    #[data]
    struct Row<T, const N: usize>([T; N]);
    #[data]
    struct Pair<T>(T, T);
    #[data]
    struct Tagged<T = u8>(u8, T);
    #[data]
    struct Counted<T>(u32, T);
    #[data]
    #[repr(align(8))]
    struct Aligned<T>(T);
    #[data]
    struct Words<const N: usize>([u32; N]);
    #[data]
    #[repr(packed)]
    struct Linked<T>
    where
        T: Copy,
    {
        value: T,
        #[cfg(any())]
        absent: bool,
        next: Addr<Self>,
    }
    // A user's own type may have the name of one that is refused.
    #[data]
    struct Vec(f32, f32);
    #[data]
    struct Segment(Vec, Vec);

    macro_rules! are_plain {
        ($($type:ty),*) => { [$(<$type>::LAYOUT.is_plain),*] };
    }
    let dense = are_plain!(Dense, Row<u32, 3>, Pair<u64>, Tagged, Words<2>, Linked<u8>, Segment);
    assert_eq!(dense, [true; 7]);
    let padded = are_plain!(Padded, Row<Padded, 1>, Tagged<u16>, Counted<u8>, Aligned<u8>);
    assert_eq!(padded, [false; 5]);
    assert_eq!(are_plain!(Flagged, Pair<bool>, Drawing<u8, 1>), [false; 3]);
}

#[test]
fn a_plain_struct_can_derive_zerocopys_traits() {
    #[data]
    #[derive(FromBytes, IntoBytes, Immutable, KnownLayout)]
    struct Link(u16, u16, u32, Addr<()>);

    let bytes: Vec<u8> = (0..24).map(|byte| if byte < 20 { byte } else { 0 }).collect();
    let link = Link::read_from_bytes(&bytes).unwrap();
    assert_eq!((link.1, link.as_bytes()), (0x0302, &bytes[..]));
}

#[test]
fn text_is_cut_only_between_characters() {
    let mut text = FixedString::<6>::new();
    write!(text, "{}é", 12).unwrap();
    assert_eq!((text.push_str("abc"), &*text), (Err(CapacityError(())), "12é"));
    assert!(write!(text, "{}", 1000).is_err());
    text.push('ü').unwrap();
    text.truncate(5);
    assert_eq!((text.pop(), format!("{text:>3}{text:?}")), (Some('é'), " 12\"12\"".into()));
    assert!("1234567".parse::<FixedString<6>>().is_err());
}

/// The two ways to canonical bytes, by type and by layout, agree on any valid bytes. So do the two checks.
fn check_bytes<T: Data + Copy + Debug + PartialEq>(mut stored: Vec<u8>) {
    // Lowers each byte that is found at fault, until they are all valid.
    while let Err(invalid) = T::LAYOUT.validate(&stored) {
        assert_eq!(from_bytes::<T>(&stored), None);
        stored[invalid.offset..].iter_mut().take(8).for_each(|byte| *byte /= 2);
    }
    let mut value: T = from_bytes(&stored).unwrap();
    T::LAYOUT.canonicalize(&mut stored);
    let canonical = &stored[..size_of::<T>()];
    assert_eq!(from_bytes(canonical), Some(value));
    assert_eq!(bytes(&value), canonical);
    assert_eq!(with_canonical_bytes(&value, <[u8]>::to_vec), canonical);
    assert_eq!(canonical_bytes(&mut value), canonical);
}

proptest! {
    #[test]
    fn types_and_layouts_agree(
        bytes in prop::collection::vec(prop_oneof![3 => Just(0), 1 => 1..4_u8], 160),
    ) {
        check_bytes::<Drawing<Shape, 3>>(bytes.clone());
        check_bytes::<Drawing<u64, 0>>(bytes.clone());
        check_bytes::<FixedRing<u128, 3>>(bytes.clone());
        check_bytes::<FixedRing<(), 3>>(bytes.clone());
        check_bytes::<Packed>(bytes);
    }

    #[test]
    fn a_vector_acts_as_a_vec(steps in prop::collection::vec((0..12, any::<u8>()), 0..60)) {
        let (mut vector, mut model) = (FixedVec::<u8, 5>::new(), Vec::new());
        for (step, value) in steps {
            let (index, room) = (usize::from(value) % model.len().max(1), 5 - model.len());
            match step {
                0 => assert_eq!(vector.pop(), model.pop()),
                1 if room < 5 => assert_eq!(vector.remove(index), model.remove(index)),
                2 if room < 5 => assert_eq!(vector.swap_remove(index), model.swap_remove(index)),
                3 => _ = (vector.retain(|&it| it > value), model.retain(|&it| it > value)),
                4 => _ = (vector.truncate(index + 1), model.truncate(index + 1)),
                5 if room < 2 => assert!(vector.extend_from_slice(&[value, 1]).is_err()),
                5 => _ = (vector.extend_from_slice(&[value, 1]).unwrap(), model.extend([value, 1])),
                _ if room == 0 => assert_eq!(vector.push(value), Err(CapacityError(value))),
                6 | 7 => _ = (vector.insert(index, value).unwrap(), model.insert(index, value)),
                _ => _ = (vector.push(value).unwrap(), model.push(value)),
            }
            assert_eq!(Vec::from_iter(vector), model);
            assert_eq!(bytes(&vector), bytes(&FixedVec::<u8, 5>::try_from(&model[..]).unwrap()));
        }
    }

    #[test]
    fn a_ring_acts_as_a_deque(steps in prop::collection::vec((0..6, any::<u8>()), 0..60)) {
        let (mut ring, mut model) = (FixedRing::<u8, 3>::new(), VecDeque::new());
        for (step, value) in steps {
            match step {
                0 => assert_eq!(ring.pop_front(), model.pop_front()),
                1 => assert_eq!(ring.pop_back(), model.pop_back()),
                _ => {
                    model.push_back(value);
                    assert_eq!(ring.push(value), model.drain(..model.len().saturating_sub(3)).next());
                }
            }
            assert!(ring.iter().eq(&model) && ring.iter_mut().eq(&mut model));
            assert_eq!((ring.front(), ring.back()), (model.front(), model.back()));
            assert!((0..5).all(|index| ring.get(index) == model.get(index)));
            let unrotated: FixedRing<u8, 3> = model.iter().copied().collect();
            assert_eq!((ring, bytes(&ring)), (unrotated, bytes(&unrotated)));
        }
        assert_eq!(FixedRing::<u8, 0>::new().push(1), Some(1));
    }
}
