//! Molecular dynamics, against NIST, LAMMPS, direct sums and closed forms.

mod conservation;
mod dynamics;
mod flat;
mod force_fields;
mod forces;
mod groups;
mod pressure;
mod ranks;
mod references;
mod refusals;
mod shares;
mod terms;

use crate::is_stand_in;
use oxsolve_kernels::{Queue, Real};
use oxsolve_solvers::Result;
use oxsolve_solvers::md::*;
use std::ops::ControlFlow;

const EXACT: Method = Method::Lists { skin: 0.3, interval: None };

fn setup_of(method: Method) -> Setup {
    let mut setup = Setup::default();
    setup.method = method;
    setup
}

fn hot(method: Method, temperature: f64) -> Setup {
    let mut setup = setup_of(method);
    setup.velocities = Some(Velocities::new(temperature, 7));
    setup
}

fn plain<T: Real>(cutoff: f64) -> ForceField<LennardJones<T>> {
    ForceField::new(1, |_, _| (LennardJones::new(1.0, 1.0), cutoff))
}

fn kob_andersen<T: Real>() -> ForceField<LennardJones<T>> {
    ForceField::new(2, |a, b| {
        let [epsilon, sigma, cutoff] = [[1.0, 1.0, 2.5], [1.5, 0.8, 2.0], [0.5, 0.88, 2.2]][a + b];
        (LennardJones::new(epsilon, sigma), cutoff)
    })
}

/// Four parts light to one part heavy.
fn mixture(cells: [usize; 3], density: f64) -> Lattice {
    let mut lattice = Lattice::new(Crystal::Fcc, cells, density);
    lattice.mixture = [(1.0, 0.8), (3.0, 0.2)].map(|(mass, share)| (Species::new(None, mass), share)).into();
    lattice
}

fn with_bath(bath: Option<Bath>, temperature: f64) -> Dynamics {
    let mut dynamics = Dynamics::new(0.005);
    dynamics.thermostat = bath.map(|bath| Thermostat::new(bath, temperature, 0.5));
    dynamics
}

/// The reports of a run.
fn run(simulation: &mut Simulation, dynamics: &Dynamics, steps: u64) -> Result<Vec<Thermo>> {
    let mut all = vec![];
    let keep = |_, reports: &[Thermo]| {
        all.extend(reports);
        ControlFlow::Continue(())
    };
    simulation.run(dynamics, steps, keep).map(|_| all)
}

/// What `work` makes of a simulation on rank zero of `ranks`.
fn on_ranks<'a, T: Real, P: Potential<T>, R: Send>(
    queue: &Queue,
    ranks: usize,
    (start, field, setup): (impl Into<Start<'a>>, &ForceField<P>, &Setup),
    work: impl Fn(&mut Simulation) -> Result<R> + Sync,
) -> Result<R> {
    let start = start.into();
    let each = |ranks| work(&mut Simulation::on_ranks(queue, start, field, setup, ranks)?);
    Ok(oxsolve_testkit::on_ranks(ranks, each).into_iter().collect::<Result<Vec<_>>>()?.remove(0))
}

#[track_caller]
fn assert_within(found: f64, expected: f64, tolerance: f64, what: impl std::fmt::Debug) {
    assert!((found - expected).abs() <= tolerance, "{what:?}: {found} is not within {tolerance:e} of {expected}");
}
