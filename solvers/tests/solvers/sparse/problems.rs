//! Matrices of the kinds that finite differences and elements give.

use super::{Host, from_entries};
use std::array::from_fn;

/// On a square of `n × n` points with zero beyond its edges, minus the Laplacian, less a `shift`, plus an upwinded
/// vortex of this `wind`.
pub fn square(n: usize, shift: f64, wind: f64) -> Host {
    let mut entries = vec![];
    for (i, j) in (0..n * n).map(|row| (row / n, row % n)) {
        let [x, y] = [i, j].map(|index| (2 * index + 1) as f64 / n as f64 - 1.0);
        let [u, v] = [2.0 * y * (1.0 - x * x), -2.0 * x * (1.0 - y * y)].map(|speed| wind * speed);
        entries.push((i * n + j, i * n + j, 4.0 - shift + u.abs() + v.abs()));
        let sides = [(i.wrapping_sub(1), j, u), (i + 1, j, -u), (i, j.wrapping_sub(1), v), (i, j + 1, -v)];
        let inside = sides.into_iter().filter(|&(k, l, _)| k < n && l < n);
        entries.extend(inside.map(|(k, l, inflow)| (i * n + j, k * n + l, -1.0 - inflow.max(0.0))));
    }
    from_entries(n * n, entries)
}

/// The first `count` rows of `a` become those of the identity, and their columns stay.
pub fn with_unit_rows(a: &Host, count: usize) -> Host {
    let kept = a.iter().map(|(&value, (row, column))| (row as usize, column as usize, value));
    from_entries(a.rows(), kept.filter(|entry| entry.0 >= count).chain((0..count).map(|row| (row, row, 1.0))))
}

/// Stokes flow in `n × n` staggered cells: two velocities, and then the pressures but the first.
pub fn stokes(n: usize) -> Host {
    let (faces, mut entries) = (n * (n - 1), vec![]);
    for (axis, i, j) in (0..2 * faces).map(|row| (row / faces, row % faces / n, row % n)) {
        let face = |i: usize, j: usize| axis * faces + i * n + j;
        entries.push((face(i, j), face(i, j), if j == 0 || j == n - 1 { 5.0 } else { 4.0 }));
        let beside = [(i.wrapping_sub(1), j), (i + 1, j), (i, j.wrapping_sub(1)), (i, j + 1)];
        entries.extend(
            beside.into_iter().filter(|&(k, l)| k < n - 1 && l < n).map(|(k, l)| (face(i, j), face(k, l), -1.0)),
        );
        for (k, sign) in [(i, -1.0), (i + 1, 1.0)] {
            if let Some(cell) = [k * n + j, j * n + k][axis].checked_sub(1) {
                entries.extend([(face(i, j), 2 * faces + cell, sign), (2 * faces + cell, face(i, j), sign)]);
            }
        }
    }
    from_entries(2 * faces + n * n - 1, entries)
}

/// `a`, with its unknowns numbered at random.
pub fn shuffled(a: &Host, seed: u64) -> Host {
    let mut order: Vec<_> = (0..a.rows()).collect();
    fastrand::Rng::with_seed(seed).shuffle(&mut order);
    from_entries(a.rows(), a.iter().map(|(&value, (row, column))| (order[row as usize], order[column as usize], value)))
}

/// A beam of `n × n × 2n` trilinear bricks with Poisson's ratio 0.3, free or clamped at one end, and its rigid-body modes.
pub fn beam(n: usize, is_clamped: bool) -> (Host, Vec<Vec<f64>>) {
    let (lambda, mu, corner) =
        (0.3 / (1.3 * 0.4), 1.0 / 2.6, |number: usize| from_fn::<_, 3, _>(|axis| number >> axis & 1));
    let mut brick = [[0.0; 24]; 24];
    for point in (0..8).map(|number| corner(number).map(|side| 0.5 + (side as f64 - 0.5) / 3.0_f64.sqrt())) {
        let slope = |node: usize, along: usize| -> f64 {
            let factor = |axis: usize| match (axis == along, corner(node)[axis]) {
                (true, side) => 2.0 * side as f64 - 1.0,
                (false, 0) => 1.0 - point[axis],
                (false, _) => point[axis],
            };
            (0..3).map(factor).product()
        };
        for (row, column) in (0..24 * 24).map(|at| (at / 24, at % 24)) {
            let (a, i, b, j) = (row / 3, row % 3, column / 3, column % 3);
            let shear: f64 = (0..3).filter(|_| i == j).map(|axis| slope(a, axis) * slope(b, axis)).sum();
            brick[row][column] += (lambda * slope(a, i) * slope(b, j) + mu * (slope(a, j) * slope(b, i) + shear)) / 8.0;
        }
    }
    let (side, mut entries) = (n + 1, vec![]);
    for cell in (0..2 * n * n * n).map(|at| [at % n, at / n % n, at / (n * n)]) {
        let unknown = |local: usize| {
            let [x, y, z] = from_fn(|axis| cell[axis] + corner(local / 3)[axis]);
            z.checked_sub(is_clamped.into()).map(|z| 3 * ((z * side + y) * side + x) + local % 3)
        };
        let entry = |at: usize| Some((unknown(at / 24)?, unknown(at % 24)?, brick[at / 24][at % 24]));
        entries.extend((0..24 * 24).filter_map(entry));
    }
    let rows = 3 * (2 * n + usize::from(!is_clamped)) * side * side;
    let value = |mode: usize, row: usize| {
        let place = [row / 3 % side, row / 3 / side % side, row / 3 / (side * side)].map(|index| index as f64);
        match (mode < 3, (row + 3 - mode % 3) % 3) {
            (true, 0) => 1.0,
            (false, 1) => -place[(mode + 2) % 3],
            (false, 2) => place[(mode + 1) % 3],
            _ => 0.0,
        }
    };
    (from_entries(rows, entries), (0..6).map(|mode| (0..rows).map(|row| value(mode, row)).collect()).collect())
}

/// So many separate grids with no fixed edge.
pub fn floating_grids(copies: usize, shape: &[usize]) -> Host {
    let (count, mut entries) = (copies * shape.iter().product::<usize>(), vec![]);
    for (row, axis) in (0..count).flat_map(|row| (0..shape.len()).map(move |axis| (row, axis))) {
        let apart: usize = shape[..axis].iter().product();
        if !(row / apart).is_multiple_of(shape[axis]) {
            let other = row - apart;
            entries.extend([(row, row, 1.0), (other, other, 1.0), (row, other, -1.0), (other, row, -1.0)]);
        }
    }
    from_entries(count, entries)
}
