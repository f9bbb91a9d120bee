//! The Rust source that `include_program!` includes.

use crate::Error;

/// An expression for the PTX and the device's layout fingerprints.
pub(crate) fn embedding(name: &str, ptx: &str) -> Result<String, Error> {
    let table = layout_table(ptx).ok_or(Error::NoLayout)?;
    Ok(format!("(include_str!(\"{name}.ptx\"), &{table:#x?})\n"))
}

/// Reads `.b8 WARPRING_LAYOUT[LENGTH] = {BYTE, ...};`, from which trailing zeros are left out.
fn layout_table(ptx: &str) -> Option<Vec<u64>> {
    let (_, rest) = ptx.split_once(".b8 WARPRING_LAYOUT[")?;
    let (length, rest) = rest.split_once("] = {")?;
    let (bytes, _) = rest.split_once('}')?;
    let bytes = bytes.split(',').map(|byte| byte.trim().parse().ok());
    let mut bytes = bytes.collect::<Option<Vec<u8>>>()?;
    bytes.resize(length.parse().ok()?, 0);
    let (words, _) = bytes.as_chunks();
    Some(words.iter().copied().map(u64::from_le_bytes).collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn trailing_zeros_are_restored() {
        let ptx =
            ".visible .global .align 8 .b8 WARPRING_LAYOUT[16] = {1, 0, 0, 0, 0, 0, 0, 128, 2, 1};";
        assert_eq!(layout_table(ptx), Some(vec![1 << 63 | 1, 258]));
        assert_eq!(layout_table(".b8 WARPRING_LAYOUT[8] = {x};"), None);
    }
}
