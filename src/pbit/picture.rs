//! Spins as a picture.

use std::fs;
use std::path::Path;

use anyhow::Result;

/// A smaller lattice is enlarged by a whole factor, to at least this many pixels across.
const LEAST_WIDTH: usize = 512;

/// Lays the spins out row by row in a square: +1 white, −1 black, and places left over grey.
pub fn save(path: &Path, spins: &[i8]) -> Result<()> {
    let side = (spins.len() - 1).isqrt() + 1;
    let scale = LEAST_WIDTH.div_ceil(side);
    let width = side * scale;
    let shade = |pixel| match spins.get(pixel / width / scale * side + pixel % width / scale) {
        Some(1) => 255,
        Some(_) => 0,
        None => 128,
    };
    let mut bytes = Vec::new();
    let mut writer = png::Encoder::new(&mut bytes, width as u32, width as u32).write_header()?;
    writer.write_image_data(&Vec::from_iter((0..width * width).map(shade)))?;
    writer.finish()?;
    Ok(fs::write(path, bytes)?)
}
