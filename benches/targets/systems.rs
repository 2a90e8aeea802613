//! Whole sparse jobs, from a matrix in the host's memory to a checked `x` there.

use crate::footprint::device_bytes;
use crate::measure::{Yardstick, agree, medians, output};
use crate::sparse::{csr_and_vectors, cube, petsc};
use crate::{Result, Table};
use oxsolve_kernels::{Outcome, Queue};
use oxsolve_solvers::sparse::sprs::{CsMatI, TriMatI, kronecker_product};
use oxsolve_solvers::sparse::{Criterion, Method, Preconditioning, Settings, System, files, row_sums};
use std::ops::ControlFlow;
use std::path::Path;
use std::process::Command;
use std::time::Instant;
use tempfile::TempDir;

type Host = CsMatI<f64, u32, usize>;

/// AmgX at 3188dce on an H200: upload, set-up and solve of Poisson 256³.
const AMGX_SECONDS: f64 = 0.74;

/// The systems of `gallery.py`, and whether each is symmetric and definite as it stands.
const GALLERY: [(&str, bool); 9] = [
    ("poisson", true),
    ("identity", false),
    ("penalty", true),
    ("jump", true),
    ("anisotropic", true),
    ("elasticity", true),
    ("convection", false),
    ("stokes", false),
    ("helmholtz", false),
];
/// PETSc's LU, GAMG and ILU. Each is given up after so many times oxsolve's time, and counts as that.
const PETSC: [&str; 3] =
    ["-ksp_type preonly -pc_type lu -pc_factor_mat_solver_type mumps", "-pc_type gamg", "-pc_type bjacobi"];
const PATIENCE: f64 = 8.0;

/// CG to the plain residual of 1e-8, at which the peers stop.
fn plainly(preconditioner: Preconditioning) -> Settings {
    Settings::default().method(Method::Cg).preconditioner(preconditioner).criterion(Criterion::Residual).tolerance(1e-8)
}

/// The seconds that `work` takes, and its result.
fn timed<R>(work: impl FnOnce() -> oxsolve_solvers::Result<R>) -> Result<(f64, R)> {
    let start = Instant::now();
    Ok(work().map(|result| (start.elapsed().as_secs_f64(), result))?)
}

/// The seconds of a solve that converges, from zero, and its `x`.
fn solve(system: &mut System, b: &[f64]) -> Result<(f64, Vec<f64>)> {
    let mut x = b.to_vec();
    x.fill(0.0);
    match timed(|| system.solve(b, &mut x))? {
        (seconds, report) if report.outcome == Outcome::Converged => Ok((seconds, x)),
        (_, report) => Err(format!("a solve ended with {report:?}").into()),
    }
}

/// As a share of the largest element. It is infinite if one is NaN.
fn error(x: &[f64], right: &[f64]) -> f64 {
    let errors = x.iter().zip(right).map(|(x, right)| (x - right).abs().min(f64::INFINITY));
    errors.fold(0.0, f64::max) / right.iter().fold(0.0, |largest, value| value.abs().max(largest))
}

/// Set-up and solve on a GPU that has just been opened, and then both again for twice the matrix.
fn on_gpu(a: &Host, settings: &Settings) -> Result<[f64; 4]> {
    let (b, twice, ones) = (row_sums(a.view(), 2), a.map(|value| 2.0 * value), vec![1.0; a.rows()]);
    medians(|| {
        let queue = Queue::cuda(0)?;
        let (set_up, mut system) = timed(|| System::new(&queue, a.view(), settings.clone()))?;
        let (first, x) = solve(&mut system, &b)?;
        let (renewal, ()) = timed(|| system.set_values(twice.view()))?;
        let (second, half) = solve(&mut system, &b)?;
        agree("the error", error(&x, &ones), 0.0, 1e-4)?;
        agree("half of x", half[a.rows() / 2], 0.5, 1e-4)?;
        Ok([set_up, first, renewal, second])
    })
}

/// The seconds that four right-hand sides take by default when they share the matrix's reads, and in turn. The matrix
/// has three coupled unknowns at each node of a [`mesh`].
fn four_sides(queue: &Queue, side: usize) -> Result<[f64; 2]> {
    let coupling =
        Host::new((3, 3), vec![0, 3, 6, 9], [0, 1, 2].repeat(3), [4.0, 1.0, 1.0, 1.0].repeat(3)[..9].to_vec());
    let a = kronecker_product(mesh(side, &Vec::from_iter(0..side.pow(3))).view(), coupling.view());
    let b = row_sums(a.view(), 2);
    let new = |shares| System::<f64>::new(queue, a.view(), Settings::default().share_reads(shares));
    let (mut shared, mut alone) = (new(true)?, new(false)?);
    medians(|| {
        let [together, in_turn] = [&mut shared, &mut alone].map(|system| {
            let mut seconds = timed(|| system.look_ahead([(&b[..], &[][..]); 3]))?.0 + solve(system, &b)?.0;
            for _ in 0..3 {
                seconds += match system.take_next() {
                    true => {
                        let (seconds, x) = timed(|| {
                            system.run(9999, |_| ControlFlow::Continue(()))?;
                            Ok(system.solution().to_vec()?)
                        })?;
                        agree("x", x[b.len() / 2], 1.0, 1e-6).map(|()| seconds)?
                    }
                    false => solve(system, &b)?.0,
                };
            }
            Result::<_>::Ok(seconds)
        });
        Ok([together?, in_turn?])
    })
}

/// The Laplacian of a cube cut into tetrahedra, with random weights and one face held. Node `i` is row `order[i]`.
fn mesh(side: usize, order: &[usize]) -> Host {
    let (mut random, mut entries) = (fastrand::Rng::with_seed(1), TriMatI::new((order.len(), order.len())));
    let mut diagonal = vec![0.0; order.len()];
    diagonal[..side * side].fill(1.0);
    for (node, step) in (0..order.len()).flat_map(|node| (1..8).map(move |step| (node, step))) {
        let place = [0, 1, 2].map(|axis| node / side.pow(axis) % side + (step >> axis & 1));
        if place.iter().all(|&index| index < side) {
            let (other, weight) = (place[0] + side * (place[1] + side * place[2]), 0.5 + random.f64());
            for [from, to] in [[node, other], [other, node]] {
                diagonal[from] += weight;
                entries.add_triplet(order[from], order[to], -weight);
            }
        }
    }
    order.iter().zip(diagonal).for_each(|(&row, value)| entries.add_triplet(row, row, value));
    entries.to_csr()
}

pub fn gpu(table: &mut Table, queue: &Queue) -> Result<()> {
    let (a, amg) = (cube(256)?, plainly(Preconditioning::Amg));
    let [set_up, solve, renewal, again] = on_gpu(&a, &amg)?;
    let case = format!("AMG-CG, Poisson 256³, of which {:.0} ms are set-up, against AmgX", 1e3 * set_up);
    table.time(&case, set_up + solve, AMGX_SECONDS, 1.2);
    table.time("New values in that pattern, against the first time", renewal + again, set_up + solve, 2.0);
    let used = device_bytes(queue, || System::<f64>::new(queue, a.view(), amg.clone()))?;
    table.at_most("Device memory, AMG-CG, Poisson 256³", "MB", used / 1e6, 5.0 * csr_and_vectors(256) / 1e6);
    let [set_up, solve, ..] = on_gpu(&a, &plainly(Preconditioning::Jacobi))?;
    table.time("Jacobi-CG, Poisson 256³, set-up against solve", set_up, solve, 2.0);

    let mut order: Vec<_> = (0..126_usize.pow(3)).collect();
    let natural = on_gpu(&mesh(126, &order), &amg)?;
    fastrand::Rng::with_seed(2).shuffle(&mut order);
    let random = on_gpu(&mesh(126, &order), &amg)?;
    let [natural, random] = [natural, random].map(|[set_up, solve, ..]| 1e3 * (set_up + solve));
    let case = format!("AMG-CG, a mesh of 2 million nodes, numbered at random ({random:.0} ms) over in order");
    table.at_most(&case, "times", random / natural, 1.3);
    let [together, in_turn] = four_sides(queue, 80)?;
    table.listed("Four right-hand sides, 1.5 million rows of 45 entries, against in turn", together, in_turn);
    Ok(())
}

/// PETSc's binary format, with 32-bit indices.
fn write_petsc(path: &Path, a: &Host, b: &[f64]) -> Result<()> {
    const CLASSES: [usize; 2] = [1_211_216, 1_211_214];
    let integers = |list: Vec<usize>| Vec::from_iter(list.into_iter().flat_map(|it| (it as u32).to_be_bytes()));
    let reals = |list: &[f64]| Vec::from_iter(list.iter().flat_map(|it| it.to_be_bytes()));
    let parts = [
        integers(vec![CLASSES[0], a.rows(), a.cols(), a.nnz()]),
        integers(a.outer_iterator().map(|row| row.nnz()).collect()),
        integers(a.indices().iter().map(|&column| column as usize).collect()),
        reals(a.data()),
        integers(vec![CLASSES[1], b.len()]),
        reals(b),
    ];
    Ok(std::fs::write(path, parts.concat())?)
}

/// The time of PETSc's best run that gets within 1e-5 of `x`, and its options, if one takes under `limit` seconds.
fn best_of_petsc(
    yardstick: &Yardstick,
    folder: &Path,
    x: &[f64],
    is_definite: bool,
    mut limit: f64,
) -> Result<(f64, &'static str)> {
    let ([system, solution], mut best) = (["system", "solution"].map(|name| folder.join(name)), "none in time");
    for options in PETSC {
        let method = if is_definite { "cg" } else { "gmres" };
        let arguments = format!("{} {} -ksp_type {method} {options}", system.display(), solution.display());
        // Starting the ranks and loading the file take a second or two.
        if let Ok(printed) = yardstick.run_within(std::thread::available_parallelism()?.get(), &arguments, limit + 2.0)
        {
            let theirs = std::fs::read(&solution)?;
            let theirs: Vec<_> = theirs[8..].as_chunks().0.iter().map(|&bytes| f64::from_be_bytes(bytes)).collect();
            if error(&theirs, x) <= 1e-5 && printed.last_number()? < limit {
                (limit, best) = (printed.last_number()?, options.rsplit(' ').next().unwrap_or_default());
            }
        }
    }
    Ok((limit, best))
}

pub fn cpu(table: &mut Table, queue: &Queue) -> Result<()> {
    let [together, in_turn] = four_sides(queue, 40)?;
    table.listed("Four right-hand sides, 192,000 rows of 45 entries, against in turn", together, in_turn);
    let case = "The gallery at 200,000 rows, with default settings, against PETSc";
    let Some(yardstick) = petsc("petsc_file.c")? else {
        table.skipped(case, "pkg-config finds no PETSc");
        return Ok(());
    };
    let (folder, mut logarithms) = (TempDir::new()?, [0.0; 2]);
    for (name, is_definite) in GALLERY {
        output(Command::new("python3").args(["benches/yardsticks/gallery.py", name, "200000"]).arg(folder.path()))?;
        let a: Host = files::read_matrix(folder.path().join(format!("{name}.mtx")), 2)?;
        let b = files::read_vectors(folder.path().join(format!("{name}-rhs.mtx")), 2)?.column(0).to_vec();
        let (set_up, mut system) = timed(|| System::new(queue, a.view(), Settings::default()))?;
        let (seconds, x) = solve(&mut system, &b)?;
        let (ours, approach) = (set_up + seconds, system.decision().approach);
        drop(system);
        write_petsc(&folder.path().join("system"), &a, &b)?;
        let (theirs, best) = best_of_petsc(&yardstick, folder.path(), &x, is_definite, PATIENCE * ours)?;
        table.listed(&format!("{name}: {approach}, against {best}"), ours, theirs);
        logarithms = [logarithms[0] + ours.ln(), logarithms[1] + theirs.ln()];
    }
    let [ours, theirs] = logarithms.map(|sum| (sum / GALLERY.len() as f64).exp());
    table.time(&format!("{case}, as a geometric mean"), ours, theirs, 1.5);
    Ok(())
}
