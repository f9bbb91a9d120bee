//! Writes a run as an animation, and dots as a picture.

use std::borrow::Cow;
use std::fs::File;
use std::io::{BufWriter, Write};
use std::path::Path;

use anyhow::{Context, Result};

/// An animation has about this many frames at most.
const MAX_FRAMES: u64 = 500;

/// White, black, blue and orange.
const COLOURS: [u8; 12] = [255, 255, 255, 0, 0, 0, 31, 119, 180, 255, 127, 14];

pub struct Picture(BufWriter<File>);

impl Picture {
    /// This comes before the run, so that a bad path wastes none.
    pub fn create(path: &Path) -> Result<Self> {
        let file =
            File::create(path).with_context(|| format!("cannot write {}", path.display()))?;
        Ok(Self(BufWriter::new(file)))
    }

    /// Writes points of the unit square as dark dots. Where several meet, they are darker.
    pub fn write_dots(mut self, points: impl Iterator<Item = [f32; 2]>, side: usize) -> Result<()> {
        let mut pixels = vec![255u8; side * side];
        for point in points.filter(|point| point.iter().all(|along| (0.0..1.0).contains(along))) {
            let [x, y] = point.map(|along| (along * (side - 1) as f32) as usize);
            for corner in [0, 1, side, side + 1] {
                pixels[y * side + x + corner] /= 3;
            }
        }
        let mut writer = png::Encoder::new(&mut self.0, side as u32, side as u32).write_header()?;
        writer.write_image_data(&pixels)?;
        writer.finish()?;
        Ok(self.0.flush()?)
    }
}

pub struct Animation {
    encoder: gif::Encoder<BufWriter<File>>,
    side: usize,
    /// How many pixels wide a cell is.
    scale: usize,
}

impl Animation {
    pub fn new(Picture(file): Picture, side: u16) -> Result<Self> {
        let scale = (512 / side).max(1);
        let mut encoder = gif::Encoder::new(file, side * scale, side * scale, &COLOURS)?;
        encoder.set_repeat(gif::Repeat::Infinite)?;
        Ok(Self { encoder, side: side.into(), scale: scale.into() })
    }

    /// The rounds after which an animation of this many gets a frame.
    pub fn frames(rounds: u64) -> impl Iterator<Item = u64> {
        (0..rounds).step_by(rounds.div_ceil(MAX_FRAMES).max(1) as usize).chain([rounds])
    }

    /// Adds a frame, with a number in `COLOURS` for each cell.
    pub fn add(&mut self, board: &[u8]) -> Result<()> {
        let (side, scale, width) = (self.side, self.scale, self.side * self.scale);
        let pixels =
            (0..width * width).map(|at| board[at / width / scale * side + at % width / scale]);
        let (width, height, buffer) = (width as u16, width as u16, Cow::Owned(pixels.collect()));
        Ok(self.encoder.write_frame(&gif::Frame {
            width,
            height,
            buffer,
            delay: 5,
            ..gif::Frame::default()
        })?)
    }

    pub fn finish(self) -> Result<()> {
        Ok(self.encoder.into_inner()?.flush()?)
    }
}
