//! A layout's couplings in 16 bits, with a bound on what the rounding does to each site's field.

use warpring::Kernel;
use warpring_actors::pbit::{Link, Outline, Quad, Replicas, Sketch};

use crate::Error;
use crate::layout::Layout;

/// The largest field that 16 bits hold.
const LARGEST: f64 = i16::MAX as f64;

/// The contents of a [`Sketch`].
pub(crate) struct Rounded {
    pub outlines: Vec<Outline>,
    pub quads: Vec<Quad>,
    pub unit: f64,
    pub narrow: u16,
}

impl Rounded {
    /// None if some site has thousands of links, whose errors overflow [`Outline::error`].
    pub fn of(layout: &Layout) -> Option<Self> {
        let (scale, is_narrow) = scale(layout);
        let mut rounded = Self {
            outlines: Vec::with_capacity(layout.sites.len()),
            quads: Vec::with_capacity(layout.links.len() / 4 + layout.sites.len()),
            unit: f64::from(layout.quantum) / scale,
            narrow: if is_narrow { 2 * scale as u16 } else { 0 },
        };
        for site in &layout.sites {
            let links = &layout.links[site.start as usize..site.end as usize];
            let (mut centre, error) = centre_and_error(links, scale);
            let room = LARGEST - 1.0 - f64::from(site.reach) * scale - error;
            let lift = if is_narrow { site.negative as u16 } else { 0 };
            centre += f64::from(lift) * 2.0 * scale;
            let start = rounded.quads.len() as u32;
            let factor = if is_narrow { 1.0 } else { 2.0 * scale };
            rounded.quads.extend(links.chunks(4).map(|links| quad(links, factor)));
            // The extra 1 covers the rounding of `f32`, both here and in the full update rule.
            let error = (error * f64::from(Outline::GRAIN)).ceil() as u64 + 1;
            rounded.outlines.push(Outline {
                start,
                end: rounded.quads.len() as u32,
                middle: centre as i64 as u16,
                room: (room >= 0.0).then_some(room as u16)?,
                error: error.try_into().ok()?,
                lift: lift * 0x0101,
            });
        }
        Some(rounded)
    }

    pub async fn upload(&self, kernel: &Kernel<Replicas>) -> Result<Sketch, Error> {
        Ok(Sketch {
            outlines: kernel.shared_buffer(&self.outlines).await?,
            quads: kernel.shared_buffer(&self.quads).await?,
            unit: self.unit,
            narrow: self.narrow.into(),
            error: self.outlines.iter().map(|outline| outline.error.into()).max().unwrap_or(0),
        })
    }
}

fn whole(link: &Link, factor: f64) -> f64 {
    (f64::from(link.weight) * factor).round()
}

fn quad(links: &[Link], factor: f64) -> Quad {
    let mut quad = Quad::default();
    for (number, link) in links.iter().enumerate() {
        quad.places[number] = link.site * Quad::STRIDE;
        quad.weights[number] = whole(link, factor) as i64 as u16;
    }
    quad
}

/// Returns the integer to subtract from a site's rounded sum to get its field, and a bound on the
/// error that remains. The field is `Σ 2·weight·up − Σ weight`. Rounding the weights shifts the
/// first sum by half of the total of their errors, give or take half of the errors' magnitudes.
fn centre_and_error(links: &[Link], scale: f64) -> (f64, f64) {
    let (mut centre, mut error) = (0.0, 0.0);
    for link in links {
        let rounded = whole(link, 2.0 * scale);
        centre += rounded / 2.0;
        error += (rounded - 2.0 * scale * f64::from(link.weight)).abs() / 2.0;
    }
    (centre.round(), error + (centre - centre.round()).abs())
}

/// How many units a quantum is, so that every field fits, and whether the sketch is narrow. A bias
/// beyond the largest reach does not count: its site alone takes the exact path.
fn scale(layout: &Layout) -> (f64, bool) {
    let reach = f64::from(layout.reach().max(1));
    let bias = |bias: &f32| f64::from(bias.abs() / layout.quantum).min(reach);
    let sites = layout.sites.iter().zip(&layout.biases);
    let widest = sites.map(|(site, own)| f64::from(site.reach) + bias(own)).fold(reach, f64::max);
    if widest < LARGEST {
        // An integer scale needs no rounding. This one leaves room for biases that are set later.
        return ((LARGEST / 4.0 / widest).floor().max(1.0), reach <= u8::MAX.into());
    }
    let degree = layout.sites.iter().map(|site| site.end - site.start).max().unwrap_or(0);
    let error = (f64::from(degree) / 4.0 + 2.0).min(f64::from(u16::MAX / Outline::GRAIN));
    ((LARGEST - error) / widest, false)
}
