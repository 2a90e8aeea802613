//! Counter-based random numbers: each is a function of a seed, an atom and a step, and of nothing else.

use oxsolve_kernels::{Random, device};

/// The "steps" of the draws that are made before any step.
pub const FOR_VELOCITIES: u64 = u64::MAX;
pub const FOR_TYPES: u64 = u64::MAX - 16;

const TO_UNIT: f64 = 1.0 / (1_u64 << 32) as f64;

/// 128 random bits. The atom and the step have 64 bits of the counter each, which is more than [`Random::new`] gives.
#[device]
pub fn philox(seed: u64, id: u64, step: u64) -> [u32; 4] {
    let counter = [id as u32, (id >> 32) as u32, step as u32, (step >> 32) as u32];
    Random::philox(counter, [seed as u32, (seed >> 32) as u32])
}

#[device]
fn uniform(word: u32) -> f64 {
    (word as f64 + 0.5) * TO_UNIT
}

/// Three independent standard normal numbers, by Box and Muller's method. None is beyond 6.8.
#[device]
pub fn normals(seed: u64, id: u64, step: u64) -> [f64; 3] {
    let [a, b, c, d] = philox(seed, id, step);
    let [x, y] = Random::box_muller(uniform(a), uniform(b));
    [x, y, Random::box_muller(uniform(c), uniform(d))[0]]
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn philox_gives_its_published_answers() {
        assert_eq!(philox(0, 0, 0), [0x6627_e8d5, 0xe169_c58d, 0xbc57_ac4c, 0x9b00_dbd8]);
        let digits_of_pi = philox(0x299f_31d0_a409_3822, 0x85a3_08d3_243f_6a88, 0x0370_7344_1319_8a2e);
        assert_eq!(digits_of_pi, [0xd16c_fe09, 0x94fd_cceb, 0x5001_e420, 0x2412_6ea1]);
    }
}
