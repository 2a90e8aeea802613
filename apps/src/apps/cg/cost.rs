//! What a job costs: its memory at the peak, and its flops and bytes as if the matrix were plain CSR.

use oxsolve_kernels::Bytes;
use oxsolve_solvers::is_narrow;
use oxsolve_solvers::sparse::{Amg, MAX_ROWS, Matrix, Method, Preconditioning, Solver, System};
use oxsolve_solvers::{Error, Real, Result};
use serde_json::Value;

use super::job::{Settings, methods};
use crate::formats::fields::Source;
use crate::model::{Footprint, Summary, Work};

/// The recorded launches of GMRES take about this many bytes, times the square of its restart.
const GMRES_LAUNCH_BYTES: u128 = 1300;
/// For each of its entries, a rank that reads a share of a file holds what it has parsed and what it has been sent.
const SHARING_BYTES: u128 = 32;
/// The products on each level of a cycle of AMG.
const PRODUCTS_A_LEVEL: f64 = 4.0;
/// The vectors that a step of smoothing reads or writes.
const VECTORS_A_SMOOTHING: f64 = 4.0;

pub fn footprint<T: Real>(settings: &Settings, ranks: usize) -> Result<Footprint> {
    let (rows, entries) = (settings.rows.div_ceil(ranks), settings.entries.div_ceil(ranks as u128));
    let (vector, wide_vector) = (Bytes::of::<T>(rows).0, Bytes::of::<f64>(rows).0);
    let csr = |value: usize| entries.saturating_mul(value as u128 + 4).saturating_add(wide_vector);
    let is_file = !settings.matrices().is_empty();
    // A narrow precision also holds what it rounds off a file's values. A grid's rows share their column indices.
    let matrix = match Matrix::<T>::bytes_needed(rows, entries).0 {
        whole if is_file => whole * (1 + u128::from(is_narrow::<T>())),
        whole => whole - entries.saturating_mul(4).min(whole / 2),
    };
    if rows > MAX_ROWS {
        let problem = format!(
            "a rank would have {rows} rows and need {} of memory, and the limit is 2^32 - 1 rows; use more ranks, or a smaller matrix",
            Bytes(matrix)
        );
        return Err(Error::Problem { setting: "matrix", problem });
    }
    let polynomial = if let Some(Preconditioning::Chebyshev { .. }) = settings.preconditioner { 2 * vector } else { 0 };
    let wide_residual = if is_narrow::<T>() { 5 * vector } else { 0 };
    // A choice that is left open is taken for the usual one, and any factorisation for a hierarchy.
    let (method, on_device) = (settings.method.unwrap_or(Method::Cg), csr(size_of::<f64>()));
    let ahead = if settings.shares_reads() { System::<T>::bytes_ahead(rows, entries).0 } else { 0 };
    let vectors = Solver::<T>::bytes_needed(rows, method).0 + ahead + wide_vector + vector + polynomial + wide_residual;
    let [hierarchy, building] = match settings.preconditioner {
        Some(Preconditioning::None | Preconditioning::Jacobi | Preconditioning::Chebyshev { .. }) => [0; 2],
        _ => Amg::<T>::bytes_needed(rows, entries).map(|bytes| bytes.0 + on_device),
    };

    // The host's copy of the matrix is gone before its layout comes, and what set-up needs before the vectors do.
    let on_host = csr(if is_file { size_of::<f64>() } else { size_of::<T>() });
    let placing = (on_host + on_device).saturating_sub(matrix).max(on_device + entries * 4) + wide_vector;
    let sharing = if is_file && ranks > 1 { entries.saturating_mul(SHARING_BYTES).saturating_sub(matrix) } else { 0 };
    let placing = placing.max(sharing).max(building + wide_vector).saturating_sub(hierarchy);
    let launches = if let Method::Gmres { restart } = method { GMRES_LAUNCH_BYTES * restart.pow(2) as u128 } else { 0 };
    let columns = settings.columns() as u128;
    let (rhs, solutions) = (wide_vector * columns, vector * (columns - u128::from(settings.initial.is_none())));
    let reading = |source: Option<_>, kept: u128| {
        source.map_or(0, |source: &Source| source.bytes_to_open().0.max(source.bytes_while_open().0 + kept))
    };
    let waiting =
        reading(settings.rhs.first(), rhs).max(rhs + reading(settings.initial.as_ref(), solutions).max(solutions));
    Ok(Footprint {
        ranks: vec![ranks],
        points: vec![rows],
        bytes: Bytes(matrix + hierarchy),
        host_bytes: Bytes(placing.max(vectors + launches + waiting)),
        staging_bytes: Bytes(vectors.max(placing.saturating_sub(wide_vector))),
    })
}

/// Over the whole cycles and the last one.
fn twice_mean_basis(restart: f64, iterations: f64) -> f64 {
    let last = iterations % restart;
    ((iterations - last) * restart + last * last) / iterations.max(1.0)
}

/// `value` is the size of one.
pub fn work(settings: &Settings, summary: &Summary, value: f64) -> Work {
    let size = |matrix: &Value| ["rows", "nonzeros"].map(|key| matrix[key].as_f64().unwrap_or_default());
    let product = |[rows, nonzeros]: [f64; 2]| nonzeros * (value + 4.0) + rows * 4.0;
    let smoothing = |size: [f64; 2]| product(size) + VECTORS_A_SMOOTHING * value * size[0];
    let whole @ [rows, nonzeros] = size(&summary.result);
    let method = methods(settings.restart).into_iter().find(|(name, _)| summary.result["method"] == *name);
    // An iteration's products, and the other flops and the vectors for each row.
    let (products, flops, vectors) = match method.and_then(|(_, method)| method) {
        Some(Method::BiCgStab) => (2.0, 20.0, 20.0),
        Some(Method::OneSumCg) => (1.0, 18.0, 19.0),
        Some(Method::MinRes) => (1.0, 20.0, 21.0),
        Some(Method::Gmres { restart }) => {
            let basis = twice_mean_basis(restart as f64, summary.iterations as f64 / settings.columns() as f64);
            (1.0, 2.0 * basis + 5.0, basis + 6.0)
        }
        _ => (1.0, 10.0, 12.0),
    };
    let levels = summary.result["levels"].as_array().into_iter().flatten();
    let further = if let Some(Preconditioning::Chebyshev { degree }) = settings.preconditioner {
        degree as f64 - 1.0
    } else {
        0.0
    };
    let preconditioner =
        further * smoothing(whole) + levels.map(|level| PRODUCTS_A_LEVEL * smoothing(size(level))).sum::<f64>();
    let iterations = summary.iterations as f64;
    let bytes = iterations * (products * (product(whole) + preconditioner) + vectors * value * rows);
    if !matches!(
        settings.preconditioner,
        Some(Preconditioning::None | Preconditioning::Jacobi | Preconditioning::Chebyshev { .. })
    ) {
        return Work::of_unknowns(rows * settings.columns() as f64, bytes);
    }
    Work::new("GFLOP/s", iterations * (products * (1.0 + further) * 2.0 * nonzeros + flops * rows) / 1e9, bytes)
}
