//! The dense steps of a triangular solve. A panel is some columns of a factor, from the diagonal down.

/// So many right-hand sides share one read of the factors.
pub const MOST_SIDES: usize = 8;

/// Subtracts `factor` times `x` from `y`.
pub fn subtract(y: &mut [f64], factor: f64, x: &[f64]) {
    y.iter_mut().zip(x).for_each(|(y, x)| *y -= factor * x);
}

/// Of slices of one length. Four sums let the additions overlap.
pub fn dot(x: &[f64], y: &[f64]) -> f64 {
    let ((x, x_rest), (y, y_rest)) = (x.as_chunks::<4>(), y.as_chunks::<4>());
    let mut sums = [0.0; 4];
    for (x, y) in x.iter().zip(y) {
        (0..4).for_each(|lane| sums[lane] += x[lane] * y[lane]);
    }
    x_rest.iter().zip(y_rest).fold((sums[0] + sums[2]) + (sums[1] + sums[3]), |sum, (x, y)| sum + x * y)
}

/// Copies the given places of each side, of length `n`, into `local`.
pub fn gather(sides: &[f64], n: usize, places: impl Iterator<Item = usize> + Clone, local: &mut Vec<f64>) {
    local.clear();
    sides.chunks_exact(n).for_each(|side| local.extend(places.clone().map(|place| side[place])));
}

/// Copies the start of each part of `local`, of length `height`, back to the given places.
pub fn scatter(sides: &mut [f64], n: usize, places: impl Iterator<Item = usize> + Clone, local: &[f64], height: usize) {
    for (side, local) in sides.chunks_exact_mut(n).zip(local.chunks_exact(height)) {
        let mut at = 0;
        places.clone().for_each(|place| (side[place], at) = (local[at], at + 1));
    }
}

/// Forward substitution with a panel whose diagonal counts as one.
pub fn forward(panel: &[f64], height: usize, local: &mut [f64]) {
    for (pivot, column) in panel.chunks_exact(height).enumerate() {
        for side in local.chunks_mut(height) {
            let (known, rest) = side.split_at_mut(pivot + 1);
            subtract(rest, known[pivot], &column[pivot + 1..]);
        }
    }
}
