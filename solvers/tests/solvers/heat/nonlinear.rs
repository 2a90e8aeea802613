//! Radiation, and a conductivity that follows the temperature.

use super::{By, insulated, solve};
use crate::{assert_close, carry_on};
use oxsolve_solvers::Outcome::{Converged, Diverged};
use oxsolve_solvers::laplace::{Curve, Edge, Exchange, Failure, Multigrid, Problem};
use oxsolve_solvers::{Queue, Result, Stop};
use oxsolve_testkit::{Outcome, on_every_backend};

pub const SIGMA: f64 = 5.670374419e-8;

fn bar(cells: usize, ends: [Edge<'static>; 2]) -> Problem<'static, 2> {
    let mut problem = insulated([2, cells]);
    (problem.spacing, problem.edges[1], problem.probes) =
        ([0.5, 1.0 / cells as f64], ends, vec![[0.3, 1.0], [0.3, 0.4]]);
    problem
}

/// From a start at absolute zero, where radiation has no slope.
fn radiation_alone_carries_any_power_away(queue: &Queue) -> Outcome {
    for (ranks, (flux, zero)) in (1..).zip([(1e-6, 0.0), (1e3, -273.15), (1e8, 0.0)]) {
        let surface = Exchange { emissivity: 0.5.into(), ambient: zero.into(), ..Exchange::default() };
        let mut problem = bar(12, [Edge::Flux(flux), Edge::Exchange(surface)]);
        (problem.absolute_zero, problem.initial, problem.conductivity) = (Some(zero), zero.into(), 50.0.into());
        let summary = solve(queue, &problem, By::Multigrid, ranks, 1e-8)?.summary;
        assert_close(summary.probes[0] - zero, (flux / 0.5 / SIGMA).powf(0.25), 1e-6);
        assert_close(summary.heat_flow[1][1], -flux, 1e-6);
    }
    Ok(())
}

fn a_surface_balances_convection_radiation_and_a_flux(queue: &Queue) -> Outcome {
    let surface = Exchange { h: 8.0.into(), emissivity: 0.9.into(), ambient: 20.0.into(), flux: 700.0.into() };
    let mut problem = bar(9, [Edge::Face(400.0.into()), Edge::Exchange(surface)]);
    (problem.absolute_zero, problem.conductivity) = (Some(-273.15), 15.0.into());
    let t = solve(queue, &problem, By::Multigrid, 1, 1e-10)?.summary.probes[0];
    let lost = 8.0 * (t - 20.0) + 0.9 * SIGMA * ((t + 273.15).powi(4) - 293.15_f64.powi(4));
    assert_close(15.0 * (400.0 - t) + 700.0, lost, 1e-6);
    Ok(())
}

/// With `k = 1 + 9 T`, Kirchhoff's potential `T + 4.5 T²` is linear.
fn a_conductivity_that_follows_the_temperature_is_of_second_order(queue: &Queue) -> Outcome {
    let error = |cells| -> Result<f64> {
        let mut problem = bar(cells, [Edge::Face(0.0.into()), Edge::Face(1.0.into())]);
        problem.conductivity = Curve::new([0.0, 1.0], [1.0, 10.0]).into();
        let exact = |share: f64| ((1.0 + 99.0 * share).sqrt() - 1.0) / 9.0;
        let summary = solve(queue, &problem, By::Multigrid, 2, 1e-10)?.summary;
        // The faces are exact for a linear k, and the centres are not.
        assert_close(summary.probes[1], exact(0.4), 1e-7);
        Ok(summary.max - exact(1.0 - 0.5 / cells as f64))
    };
    let (coarse, fine) = (error(50)?, error(100)?);
    assert!(fine.abs() < 1e-4 && (3.3..4.5).contains(&(coarse / fine)), "{coarse}, {fine}");
    Ok(())
}

#[test]
fn a_steep_table_converges_whichever_way_it_runs() -> Outcome {
    for (values, potential) in [([1.0, 1000.0], 500.5), ([1000.0, 1.0], 500.5)] {
        let mut problem = bar(300, [Edge::Face(0.0.into()), Edge::Flux(0.9 * potential)]);
        problem.conductivity = Curve::new([0.0, 1.0], values).into();
        let t = solve(&Queue::serial(), &problem, By::Multigrid, 1, 1e-8)?.summary.probes[0];
        assert_close(values[0] * t + 0.5 * (values[1] - values[0]) * t * t, 0.9 * potential, 1e-2);
    }
    Ok(())
}

#[test]
fn drawing_more_than_radiation_supplies_is_a_named_failure() -> Outcome {
    let surface = Exchange { emissivity: 1.0.into(), ambient: 300.0.into(), ..Exchange::default() };
    let mut problem = bar(9, [Edge::Flux(-1000.0), Edge::Exchange(surface)]);
    (problem.absolute_zero, problem.conductivity) = (Some(0.0), 100.0.into());
    let mut solver = Multigrid::<f64, 2>::new(&Queue::serial(), &problem)?;
    assert_eq!(solver.run(Stop::at_tolerance(1e-8, 999), carry_on)?.outcome, Diverged);
    assert!(matches!(solver.failure(), Some(Failure::BelowAbsoluteZero(_))));
    Ok(())
}

#[test]
fn a_restored_run_goes_on_bit_for_bit() -> Outcome {
    let surface = Exchange { emissivity: 0.9.into(), ambient: 300.0.into(), ..Exchange::default() };
    let mut problem = bar(500, [Edge::Flux(1e4), Edge::Exchange(surface)]);
    (problem.absolute_zero, problem.conductivity) = (Some(0.0), Curve::new([300.0, 2000.0], [40.0, 10.0]).into());
    let new = || Multigrid::<f64, 2>::new(&Queue::serial(), &problem);
    let (mut unbroken, stop) = (new()?, Stop::at_tolerance(1e-8, 999));
    let report = unbroken.run(stop, carry_on)?;
    assert_eq!(report.outcome, Converged);
    for pause in 1..6 {
        let (mut first, mut second) = (new()?, new()?);
        first.run(Stop::at_tolerance(1e-8, pause), carry_on)?;
        let state = first.state();
        let fields: Vec<_> = state.fields.iter().map(|field| field.to_array().unwrap().into()).collect();
        second.restore(pause, &first.temperature().to_array()?.into(), Some((&state.numbers, &fields)))?;
        assert_eq!(second.run(stop, carry_on)?, report);
        assert!(second.temperature().to_vec()? == unbroken.temperature().to_vec()?);
    }
    Ok(())
}

on_every_backend!(
    radiation_alone_carries_any_power_away,
    a_surface_balances_convection_radiation_and_a_flux,
    a_conductivity_that_follows_the_temperature_is_of_second_order,
);
