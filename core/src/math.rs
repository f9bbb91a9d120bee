//! Arithmetic that gives the same bits on every back end, but for those of a NaN.
//!
//! A square root and a fused multiply-add take one instruction. Those of `libm` give these bits too, but slowly.
//! On a GPU they are loops. On x86-64 a root is an instruction of SSE, which
//! stalls in the midst of a handler that was compiled for AVX2.

use crate::raw::arch;

/// The square root, correctly rounded, or NaN for a negative number.
///
/// ```
/// assert_eq!(warpring_core::math::sqrt(2.0), core::f64::consts::SQRT_2);
/// ```
#[inline(always)]
pub fn sqrt(value: f64) -> f64 {
    arch::sqrt(value)
}

/// The same for an `f32`.
#[inline(always)]
pub fn sqrtf(value: f32) -> f32 {
    arch::sqrtf(value)
}

/// `a * b + c`, rounded once. The compiler never fuses the two by itself, since that would change results.
///
/// On x86-64 it is one instruction in a handler that is `#[inline(always)]`, and a call in any other.
///
/// ```
/// assert_eq!(warpring_core::math::fma(0.1, 10.0, -1.0), 2f64.powi(-54));
/// ```
#[inline(always)]
pub fn fma(a: f64, b: f64, c: f64) -> f64 {
    arch::fma(a, b, c)
}

/// The same for an `f32`.
#[inline(always)]
pub fn fmaf(a: f32, b: f32, c: f32) -> f32 {
    arch::fmaf(a, b, c)
}

/// `x`, or 0 if it is negative. A NaN stays one, as in PyTorch.
#[inline(always)]
pub fn relu(x: f32) -> f32 {
    if x < 0.0 { 0.0 } else { x }
}

/// `x`, or `slope * x` if it is negative.
#[inline(always)]
pub fn leaky_relu(x: f32, slope: f32) -> f32 {
    if x < 0.0 { slope * x } else { x }
}

/// The logistic function, `1 / (1 + e^-x)`.
#[inline]
pub fn sigmoid(x: f32) -> f32 {
    1.0 / (1.0 + libm::expf(-x))
}

/// The hyperbolic tangent.
#[inline]
pub fn tanh(x: f32) -> f32 {
    libm::tanhf(x)
}

/// `x * sigmoid(x)`, also known as swish.
#[inline]
pub fn silu(x: f32) -> f32 {
    x * sigmoid(x)
}

/// `x` times the normal distribution's probability of a lesser value. It is PyTorch's default, with no approximation.
#[inline]
pub fn gelu(x: f32) -> f32 {
    0.5 * x * (1.0 + libm::erff(x * core::f32::consts::FRAC_1_SQRT_2))
}
