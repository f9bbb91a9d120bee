//! From a position to a cell of a `Nearby` space.

use zerocopy::{FromBytes, Immutable, IntoBytes};

use crate::data;

/// With more cells than this along an axis, an `f32` is too coarse to find a position's cell.
const MAX_NARROW_SIDE: f64 = 65_536.0;
const MAX_SIDE: f64 = (1u32 << 31) as f64;

/// Rounds down, since `core` has no `floor`. It saturates beyond 2⁶³.
#[inline(always)]
fn floor(value: f64) -> f64 {
    let whole = value as i64 as f64;
    if whole > value { whole - 1.0 } else { whole }
}

/// The cells into which a [`Nearby`](crate::rounds::Nearby) space is cut. Each is a little wider than the radius.
///
/// They fix the [order of neighbours](crate::rounds::Round::nearby). So with them, a plain program can repeat a
/// run bit for bit.
#[data]
#[derive(Clone, Copy, Debug, Default, PartialEq, FromBytes, IntoBytes, Immutable)]
pub struct Cells {
    origin: [f32; 3],
    /// The inverse of a cell's side.
    scale: [f32; 3],
    /// The box's size if it wraps round, and else zeros.
    pub(crate) period: [f32; 3],
    pub(crate) radius: f32,
    sides: [u32; 3],
    /// 1 if cells are found in `f64`.
    is_vast: u32,
}

impl Cells {
    /// The cells of the box between two corners, which have two or three coordinates each.
    ///
    /// # Errors
    ///
    /// Says what is wrong with the radius or the box.
    pub fn new(
        radius: f32,
        least: &[f32],
        greatest: &[f32],
        wraps: bool,
    ) -> Result<Self, &'static str> {
        let extents = || least.iter().zip(greatest).map(|(least, greatest)| greatest - least);
        if !(radius > 0.0 && (radius * radius).is_normal()) {
            return Err("the radius must be from about 1e-18 to 1e18");
        } else if !extents().all(|extent| (0.0..=f32::MAX).contains(&extent)) {
            return Err("the space's corners must be finite, and the least must come first");
        } else if wraps && extents().any(|extent| extent <= 2.001 * radius) {
            return Err("a space that wraps round must be more than twice as wide as the radius");
        }
        let longest = f64::from(extents().fold(0.0, f32::max)) / f64::from(radius);
        let is_vast = longest > MAX_NARROW_SIDE;
        // The rounding of a position's cell grows with the number of cells. With this margin, it cannot put two
        // neighbours more than one cell apart.
        let margin = (if is_vast { 4.0 } else { longest + 4.0 }) * 4.0 * f64::from(f32::EPSILON);
        let width = f64::from(radius) * (1.0 + margin);
        let mut cells = Self { radius, sides: [1; 3], is_vast: is_vast.into(), ..Self::default() };
        let axes = (cells.origin.iter_mut().zip(&mut cells.scale))
            .zip(cells.period.iter_mut().zip(&mut cells.sides));
        for (((origin, scale), (period, side)), (&least, &greatest)) in
            axes.zip(least.iter().zip(greatest))
        {
            if wraps {
                (*origin, *period) = (least, greatest - least);
                let count = floor(f64::from(*period) / width).clamp(1.0, MAX_SIDE);
                // Rounding up makes the last cell wider than the others, and never narrower.
                (*side, *scale) = (count as u32, ((count / f64::from(*period)) as f32).next_up());
            } else {
                // Farther from 0 than this, `f32` is so coarse that two different positions are never within the radius.
                // So the cells need not reach there.
                *origin = least.max((-MAX_SIDE / 2.0 * width) as f32).min(greatest);
                let count = -floor(-f64::from(greatest - *origin) / width);
                (*side, *scale) = (count.clamp(1.0, MAX_SIDE) as u32, width.recip() as f32);
            }
        }
        Ok(cells)
    }

    /// How many cells there are along each axis. In a plane the third number is 1.
    #[inline(always)]
    pub fn sides(&self) -> [u32; 3] {
        self.sides
    }

    /// Where others see an actor that has this position. In a space that wraps round, that is within the box.
    #[inline(always)]
    pub fn wrap<const D: usize>(&self, position: [f32; D]) -> [f32; D] {
        if self.period[0] == 0.0 {
            return position;
        }
        each_axis(
            #[inline(always)]
            |axis| {
                let (along, period) = (on_axis(position, axis), on_axis(self.period, axis));
                match along - on_axis(self.origin, axis) {
                    within if (0.0..period).contains(&within) => along,
                    beyond => along - period * floor((beyond / period).into()) as f32,
                }
            },
        )
    }

    /// The cell of a [wrapped](Self::wrap) position. One beyond the box is in the nearest cell, and a NaN in the first.
    #[inline(always)]
    pub fn locate<const D: usize>(&self, position: [f32; D]) -> [u32; 3] {
        let numbers =
            |axis| (on_axis(position, axis), on_axis(self.origin, axis), on_axis(self.scale, axis));
        let cell: [u32; 3] = if self.is_vast == 0 {
            each_axis(|axis| {
                let (along, origin, scale) = numbers(axis);
                ((along - origin) * scale) as u32
            })
        } else {
            core::hint::cold_path();
            each_axis(|axis| {
                let (along, origin, scale) = numbers(axis);
                ((f64::from(along) - f64::from(origin)) * f64::from(scale)) as u32
            })
        };
        let last = |axis| if axis < D { on_axis(self.sides, axis).wrapping_sub(1) } else { 0 };
        each_axis(|axis| on_axis(cell, axis).min(last(axis)))
    }
}

/// Makes an array of up to three values with no loop. A GPU's compiler might not unroll a loop, and would then keep the
/// array on the stack.
#[inline(always)]
pub(crate) fn each_axis<T: Copy, const D: usize>(value: impl Fn(usize) -> T) -> [T; D] {
    let mut values = [value(0); D];
    if let [_, y, rest @ ..] = &mut values[..] {
        *y = value(1);
        if let [z] = rest {
            *z = value(2);
        }
    }
    values
}

/// An element of an array, or 0 beyond it.
#[inline(always)]
pub(crate) fn on_axis<T: Copy + Default, const D: usize>(values: [T; D], axis: usize) -> T {
    values.get(axis).copied().unwrap_or_default()
}

/// The table in which cells keep their actors. If the cells are few, each has a *bucket* of its own. Else distant cells
/// share one, so that empty space costs nothing.
#[data]
#[derive(Clone, Copy, Debug, Default, PartialEq, FromBytes, IntoBytes, Immutable)]
pub struct Buckets {
    pub count: u32,
    /// How many buckets lie between two cells that are beside each other along the second axis, and the third.
    strides: [u32; 2],
    pub(crate) mask: u32,
}

impl Buckets {
    pub fn new(cells: &Cells, slots: u32) -> Self {
        let (room, [width, height, _]) = (slots.max(256), cells.sides);
        let count = cells.sides.into_iter().fold(1u32, u32::saturating_mul);
        if count <= room.saturating_mul(3).min(1 << 30) {
            return Self { count, strides: [width, width * height], mask: u32::MAX };
        }
        // Multiples of these two fractions spread evenly. In a table of 256 buckets or more they also keep the 27 cells
        // of a neighbourhood apart, so that no neighbour is found twice.
        let count = room.next_power_of_two();
        let strides = [0.754_877_666_246_692_7, 0.569_840_290_998_053_2]
            .map(|fraction| (fraction * f64::from(count)) as u32 | 1);
        Self { count, strides, mask: count - 1 }
    }

    #[inline(always)]
    pub(crate) fn of(&self, [x, y, z]: [u32; 3]) -> u32 {
        let row = y.wrapping_mul(self.strides[0]).wrapping_add(z.wrapping_mul(self.strides[1]));
        row.wrapping_add(x) & self.mask
    }
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use super::{Buckets, Cells};

    #[test]
    fn the_cells_of_a_neighbourhood_never_share_a_bucket() {
        let cells = Cells::new(1.0, &[0.0; 3], &[1e5; 3], false).unwrap();
        for power in 0..=30 {
            let buckets = Buckets::new(&cells, 1 << power);
            let around = (0..27).map(|step| buckets.of([step % 3, step / 3 % 3, step / 9]));
            assert_eq!(HashSet::<u32>::from_iter(around).len(), 27, "{power}");
        }
    }
}
