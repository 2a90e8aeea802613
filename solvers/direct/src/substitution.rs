//! The dense steps of a triangular solve. A panel is some columns of a factor, from the diagonal down.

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

/// Copies some `places` of a vector into `local`.
pub fn gather(vector: &[f64], places: impl Iterator<Item = usize>, local: &mut Vec<f64>) {
    local.clear();
    local.extend(places.map(|place| vector[place]));
}

/// Copies the start of `local` back to those `places`.
pub fn scatter(vector: &mut [f64], places: impl Iterator<Item = usize>, local: &[f64]) {
    places.enumerate().for_each(|(at, place)| vector[place] = local[at]);
}

/// Forward substitution with a panel as high as `local`, whose diagonal counts as one.
pub fn forward(panel: &[f64], local: &mut [f64]) {
    for (pivot, column) in panel.chunks_exact(local.len()).enumerate() {
        let (known, rest) = local.split_at_mut(pivot + 1);
        subtract(rest, known[pivot], &column[pivot + 1..]);
    }
}
