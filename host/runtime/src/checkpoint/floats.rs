//! Gives the stored keys that have floats their canonical form. Before version 5, a key was stored with the bits that
//! it had.

use std::collections::BTreeMap;

use warpring_core::raw::Layout;

use super::format::{Body, Keyed};

/// Makes each keyed kernel's keys canonical. A file has only the fingerprint of a key's type, so that type must be
/// among the `known`.
pub(super) fn unify_keys(body: &mut Body, known: impl Iterator<Item = &'static Layout>) {
    let known = Vec::from_iter(known.filter(|layout| layout.has_floats));
    for keyed in body.kernels.iter_mut().filter_map(|kernel| kernel.growth.keyed.as_mut()) {
        let is_its_key = |it: &&&Layout| {
            (it.fingerprint, it.size) == (keyed.key_fingerprint, keyed.key_size as usize)
        };
        known.iter().find(is_its_key).into_iter().for_each(|layout| unify(keyed, layout));
    }
}

/// Makes one kernel's keys canonical. If several keys have the same canonical form, the actor that already has that
/// form gets the messages, or else the first. The others keep their keys, so that reads of the states still show them.
fn unify(keyed: &mut Keyed, layout: &'static Layout) {
    let canonicalize = |key: &mut [u8]| {
        if layout.validate(key).is_ok() {
            layout.canonicalize_key(key);
        }
    };
    keyed.message_keys.iter_mut().for_each(|key| canonicalize(key));
    // For each canonical key that is to replace an old one: the block and the offset of its actor's old key.
    let (mut heirs, mut canonical) = (BTreeMap::new(), vec![0; layout.size]);
    for (number, block) in keyed.blocks.iter().enumerate() {
        for (at, key) in block.keys.chunks_exact(layout.size).enumerate() {
            canonical.copy_from_slice(key);
            canonicalize(&mut canonical);
            if canonical != key {
                heirs.entry(canonical.clone()).or_insert((number, at * layout.size));
            }
        }
    }
    let keys = keyed.blocks.iter().flat_map(|block| block.keys.chunks_exact(layout.size));
    keys.for_each(|taken| _ = heirs.remove(taken));
    for (key, (number, offset)) in heirs {
        keyed.blocks[number].keys[offset..][..layout.size].copy_from_slice(&key);
    }
}

#[cfg(test)]
mod tests {
    use warpring_core::Data;
    use zerocopy::IntoBytes;

    use super::{Keyed, unify};
    use crate::checkpoint::format::KeyBlock;

    #[test]
    fn a_stored_key_gets_its_canonical_form_unless_another_actor_has_that() {
        let block =
            |keys: [[u32; 2]; 2]| KeyBlock { keys: keys.as_bytes().into(), ..KeyBlock::default() };
        let (minus, one, nan) = ((-0f32).to_bits(), 1f32.to_bits(), 0x7fc0_0000);
        let blocks = vec![block([[minus, 0], [minus, one]]), block([[0, 0], [one, u32::MAX]])];
        let mut keyed = Keyed {
            blocks,
            message_keys: vec![[minus, one].as_bytes().into()],
            ..Keyed::default()
        };
        unify(&mut keyed, <[f32; 2]>::LAYOUT);
        assert_eq!(keyed.blocks, [block([[minus, 0], [0, one]]), block([[0, 0], [one, nan]])]);
        assert_eq!(keyed.message_keys, [[0, one].as_bytes()]);
    }
}
