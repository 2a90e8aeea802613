//! Counter-based random numbers.

use crate::device;
use crate::lang::{Plain, Real};
use std::f64::consts::{LN_2, PI, SQRT_2};

/// A stream of random numbers that a kernel makes for itself, with the same bits on every backend and any number of ranks.
///
/// Its numbers depend on its seed, stream and step alone, so no state is stored between launches. Give each point its
/// own stream, such as its global index, and each launch its own step. The generator is Philox4x32-10 (Salmon, Moraes,
/// Dror and Shaw, 2011). It is not for cryptography.
///
/// ```
/// use oxsolve_kernels::{Index, Queue, Random, kernel};
///
/// #[kernel]
/// fn diffuse(x: &mut f64, at: Index, seed: u64, step: u64) {
///     *x += Random::new(seed, at[0] as u64, step).normal::<f64>();
/// }
///
/// let mut x = vec![0.0; 10_000];
/// for step in 0..25 {
///     Queue::serial().launch(x.len(), diffuse(&mut x, 7, step))?;
/// }
/// let variance = x.iter().map(|x| x * x).sum::<f64>() / 10_000.0;
/// let standard_error = 25.0 * f64::sqrt(2.0 / 10_000.0);
/// assert!((variance - 25.0).abs() < 4.0 * standard_error);
/// # Ok::<(), oxsolve_kernels::Error>(())
/// ```
#[derive(Debug, Clone, Copy, PartialEq, Plain)]
#[repr(C)]
pub struct Random {
    key: [u32; 2],
    /// The stream and the step have 48 bits each, and the draws 32.
    counter: [u32; 4],
}

#[device]
impl Random {
    /// The start of a stream, which gives 2³² draws before it repeats. It is a [`Fault`](crate::Fault) for `stream` or
    /// `step` to reach 2⁴⁸.
    pub fn new(seed: u64, stream: u64, step: u64) -> Self {
        assert!((stream | step) >> 48 == 0, "a random stream and its step must each be less than 2^48");
        let high_halves = (stream >> 32 | step >> 32 << 16) as u32;
        Self { key: [seed as u32, (seed >> 32) as u32], counter: [0, stream as u32, step as u32, high_halves] }
    }

    /// The next draw whole: 128 random bits. Each other method takes one draw.
    pub fn bits(&mut self) -> [u32; 4] {
        let bits = Self::philox(self.counter, self.key);
        self.counter[0] += 1;
        bits
    }

    /// Uniform between zero and one, and never either.
    pub fn uniform<T: Real>(&mut self) -> T {
        let [high, low, ..] = self.bits();
        fraction(high, low)
    }

    /// Uniform over `0..bound`, to within a part in 2³².
    pub fn below(&mut self, bound: u32) -> u32 {
        assert!(bound > 0, "no random number lies below 0");
        let [high, low, ..] = self.bits();
        ((high as u64 * bound as u64 + (low as u64 * bound as u64 >> 32)) >> 32) as u32
    }

    /// Normal, with a mean of zero and a variance of one, by the Box-Muller transform in `f64`.
    pub fn normal<T: Real>(&mut self) -> T {
        let [a, b, c, d] = self.bits();
        T::of((-2.0 * ln(fraction(a, b))).sqrt() * sin(PI * (fraction::<f64>(c, d) - 0.5)))
    }

    /// Two independent normal numbers from two uniform ones, which must lie strictly between 0 and 1.
    pub fn box_muller(radial: f64, turn: f64) -> [f64; 2] {
        let (radius, from_half) = ((-2.0 * ln(radial)).sqrt(), 0.5 - turn);
        let from_quarter = from_half.abs() - 0.25;
        [
            radius * sin(2.0 * PI * from_quarter),
            radius * sin(2.0 * PI * (0.25 - from_quarter.abs())).copysign(from_half),
        ]
    }

    /// The generator itself, for a caller that lays out its own counter: 128 bits that depend on the two arguments alone.
    pub fn philox(mut counter: [u32; 4], mut key: [u32; 2]) -> [u32; 4] {
        for _ in 0..10 {
            let (first, second) = (0xd251_1f53 * counter[0] as u64, 0xcd9e_8d57 * counter[2] as u64);
            let (first_high, second_high) = ((first >> 32) as u32, (second >> 32) as u32);
            counter =
                [second_high ^ counter[1] ^ key[0], second as u32, first_high ^ counter[3] ^ key[1], first as u32];
            key = [key[0] + 0x9e37_79b9, key[1] + 0xbb67_ae85];
        }
        counter
    }
}

/// The middle of one of the `1 / EPSILON` equal parts of the unit interval, which `T` holds exactly.
#[device]
fn fraction<T: Real>(high: u32, low: u32) -> T {
    let parts = T::EPSILON.recip() as u64;
    let part = ((high as u64) << 32 | low as u64) >> (parts.leading_zeros() + 1);
    (part as T + T::of(0.5)) * T::EPSILON
}

/// Of a positive normal number. The libraries' logarithms differ in their last bit, and this series does not.
#[device]
fn ln(x: f64) -> f64 {
    let exponent = ((x * SQRT_2).to_bits() >> 52) as i64 - 1023;
    let near_one = f64::from_bits(x.to_bits() - (exponent << 52) as u64);
    let (s, mut series) = ((near_one - 1.0) / (near_one + 1.0), 0.0);
    for term in (0..11).rev() {
        series = series * (s * s) + 1.0 / (2 * term + 1) as f64;
    }
    // AVX2 converts only 32-bit integers.
    exponent as i32 as f64 * LN_2 + 2.0 * s * series
}

/// Of an angle within a quarter turn of zero, by a series for the same reason.
#[device]
fn sin(x: f64) -> f64 {
    let mut series = 1.0;
    for term in (1..11).rev() {
        series = 1.0 - series * (x * x) * (1.0 / (2 * term * (2 * term + 1)) as f64);
    }
    x * series
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn box_muller_is_a_point_on_a_circle() {
        for step in 1..200 {
            let (radial, turn) = (f64::from(step).powi(-3) * 0.99, f64::from(step) / 200.0);
            let ([x, y], (sin, cos)) = (Random::box_muller(radial, turn), (2.0 * PI * turn).sin_cos());
            let radius = (-2.0 * radial.ln()).sqrt();
            assert!((x - radius * cos).abs() + (y - radius * sin).abs() < 2e-14, "{radial}, {turn}");
        }
    }

    #[test]
    fn philox_gives_the_published_answers() {
        assert_eq!(Random::philox([0; 4], [0; 2]), [0x6627_e8d5, 0xe169_c58d, 0xbc57_ac4c, 0x9b00_dbd8]);
        assert_eq!(Random::philox([u32::MAX; 4], [u32::MAX; 2]), [0x408f_276d, 0x41c8_3b0e, 0xa20b_c7c6, 0x6d54_51fd]);
        let (counter, key) = ([0x243f_6a88, 0x85a3_08d3, 0x1319_8a2e, 0x0370_7344], [0xa409_3822, 0x299f_31d0]);
        assert_eq!(Random::philox(counter, key), [0xd16c_fe09, 0x94fd_cceb, 0x5001_e420, 0x2412_6ea1]);
    }

    #[test]
    fn a_fraction_is_never_zero_or_one() {
        assert_eq!(
            [fraction::<f32>(0, 0), fraction(u32::MAX, u32::MAX)],
            [f32::EPSILON / 2.0, 1.0 - f32::EPSILON / 2.0]
        );
        assert_eq!(
            [fraction::<f64>(0, 0), fraction(u32::MAX, u32::MAX)],
            [f64::EPSILON / 2.0, 1.0 - f64::EPSILON / 2.0]
        );
    }

    #[test]
    fn the_series_are_right_to_rounding() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..10_000 {
            let (x, angle) = (random.f64().powi(random.i32(1..8)).max(1e-16), PI * (random.f64() - 0.5));
            assert!((ln(x) - x.ln()).abs() <= 4.0 * f64::EPSILON * x.ln().abs(), "{x}");
            assert!((sin(angle) - angle.sin()).abs() <= 4.0 * f64::EPSILON * angle.sin().abs(), "{angle}");
        }
    }
}
