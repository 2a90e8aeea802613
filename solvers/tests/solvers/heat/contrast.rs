//! Random fields of high contrast, against a direct solve.

use super::insulated;
use crate::{carry_on, is_stand_in};
use fastrand::Rng;
use ndarray::{ArrayD, Dimension};
use oxsolve_solvers::Outcome::Converged;
use oxsolve_solvers::laplace::{Edge, Fill, Multigrid, Problem, Region, Shape, Summary};
use oxsolve_solvers::{Queue, Real, Report, Result, Stop};
use oxsolve_testkit::{Outcome, first_of, on_every_backend, on_ranks};

/// Conductivities of 1 and `1 / contrast`, or all between.
fn random_field(random: &mut Rng, size: &[usize], contrast: f64, kind: u64) -> ArrayD<f64> {
    let two = |is_good: bool| if is_good { 1.0 } else { contrast.recip() };
    // Near the share at which the good conductor percolates, there are islands of every size.
    let share = if size.len() == 2 { 0.55 } else { 0.3 };
    let balls = 0..size.iter().product::<usize>() / if size.len() == 2 { 22 } else { 130 };
    let centres: Vec<Vec<_>> = balls.map(|_| size.iter().map(|&side| side as f64 * random.f64()).collect()).collect();
    let distance =
        |at: &[usize], centre: &[f64]| at.iter().zip(centre).map(|(&i, x)| i as f64 - x).fold(0.0, f64::hypot);
    ArrayD::from_shape_fn(size, |at| match kind % 4 {
        0 => two(random.f64() < share),
        1 => two(centres.iter().any(|centre| distance(at.slice(), centre) < 2.3)),
        2 => contrast.powf(-random.f64()),
        _ => two(at[0] % 2 == 1 && random.f64() < 0.9),
    })
}

/// The field between faces at 1 and 0 along the last axis, and the heat that it passes.
///
/// It is banded elimination in which each pivot is the sum of its row's links, so nothing cancels at any contrast.
fn solve_directly(conductivity: &ArrayD<f64>) -> (Vec<f64>, f64) {
    let (k, size) = (conductivity.as_slice().unwrap(), conductivity.shape());
    let (count, band, length) = (k.len(), k.len() / size[0], size[size.len() - 1]);
    let (mut links, mut sinks, mut b) = (vec![vec![0.0; band]; count], vec![0.0; count], vec![0.0; count]);
    for (cell, (at, _)) in conductivity.indexed_iter().enumerate() {
        for axis in (0..size.len()).filter(|&axis| at[axis] + 1 < size[axis]) {
            let apart = conductivity.strides()[axis] as usize;
            links[cell][apart - 1] = 2.0 / (k[cell].recip() + k[cell + apart].recip());
        }
        b[cell] = if cell % length == 0 { 2.0 * k[cell] } else { 0.0 };
        sinks[cell] = b[cell] + if (cell + 1) % length == 0 { 2.0 * k[cell] } else { 0.0 };
    }
    for cell in 0..count {
        let pivot = sinks[cell] + links[cell].iter().sum::<f64>();
        let own = links[cell].clone();
        for (offset, later) in (0..band).zip(cell + 1..count) {
            sinks[later] += own[offset] / pivot * sinks[cell];
            b[later] += own[offset] / pivot * b[cell];
            links[later].iter_mut().zip(&own[offset + 1..]).for_each(|(link, far)| *link += own[offset] / pivot * far);
        }
        b[cell] /= pivot;
        links[cell].iter_mut().for_each(|link| *link /= pivot);
    }
    for cell in (0..count).rev() {
        b[cell] += links[cell].iter().zip(&b[cell + 1..]).map(|(share, t)| share * t).sum::<f64>();
    }
    let flow = (length - 1..count).step_by(length).map(|cell| 2.0 * k[cell] * b[cell]).sum();
    (b, flow)
}

/// At the default tolerance.
fn solve<T: Real, const D: usize>(
    queue: &Queue,
    problem: &Problem<D>,
    ranks: usize,
) -> Result<(Report, Summary<D>, Vec<f64>)> {
    first_of(on_ranks(ranks, |ranks| -> Result<_> {
        let mut solver = Multigrid::<T, D>::on_ranks(queue, problem, ranks)?;
        let report = solver.run(Stop::at_tolerance(Multigrid::<T, D>::default_tolerance(), 300), carry_on)?;
        let (summary, values) = (solver.summary()?, solver.domain().gather(&solver.temperature())?);
        Ok(values.map(|values| (report, summary, values.into_iter().map(T::as_f64).collect())))
    }))
}

/// Whether it converged, in which case the field and both flows are right.
fn converges<T: Real, const D: usize>(queue: &Queue, size: [usize; D], contrast: f64, seed: u64) -> Result<bool> {
    let mut random = Rng::with_seed(seed);
    let (conductivity, mut problem) = (random_field(&mut random, &size, contrast, seed), insulated(size));
    let (exact, flow) = solve_directly(&conductivity);
    (problem.conductivity, problem.edges[D - 1]) = (conductivity.into(), [1.0, 0.0].map(|t| Edge::Face(t.into())));
    let (report, summary, field) = solve::<T, D>(queue, &problem, random.usize(1..=4))?;
    let error = field.iter().zip(exact).map(|(found, exact)| (found - exact).abs()).fold(0.0, f64::max);
    let [entering, leaving] = summary.heat_flow[D - 1].map(|found| found / flow);
    let is_right = error < 1e-5 && (entering - 1.0).abs() < 1e-5 && (leaving + 1.0).abs() < 1e-5;
    let case =
        format!("{size:?} at {contrast:e}, seed {seed}: {report:?}, error {error:e}, flows {entering}, {leaving}");
    let most = if contrast <= 1e8 { 40 } else { 100 };
    assert!(report.outcome != Converged || (is_right && report.iterations <= most), "{case}");
    println!("{case}");
    Ok(report.outcome == Converged)
}

fn any_field_is_right_up_to_a_contrast_of_1e12(queue: &Queue) -> Outcome {
    let contrasts: &[_] = if is_stand_in(queue) { &[1e12] } else { &[1e2, 1e4, 1e6, 1e8, 1e12] };
    for (round, &contrast) in (0..).zip(contrasts) {
        for seed in (4 * round..).take(if is_stand_in(queue) { 1 } else { 4 }) {
            assert!(converges::<f64, 2>(queue, [75, 62], contrast, seed)?);
            assert!(is_stand_in(queue) || converges::<f64, 3>(queue, [23, 13, 15], contrast, seed)?);
        }
    }
    Ok(())
}

#[test]
fn beyond_that_a_field_is_right_or_does_not_converge() -> Outcome {
    for (seed, contrast) in (0..).zip([1e14, 1e16, 1e18, 1e20, 1e24, 1e26, 1e28, 1e30 / 2.0]) {
        let has_converged = converges::<f64, 2>(&Queue::serial(), [40, 33], contrast, seed)?;
        assert!(has_converged || contrast > 1e16);
    }
    Ok(())
}

#[test]
fn f32_reaches_its_default_tolerance() -> Outcome {
    for (seed, contrast) in (0..).zip([1.0, 1e2, 1e4, 1e6, 1e7, 1e12]) {
        assert!(converges::<f32, 2>(&Queue::serial(), [40, 33], contrast, seed)? || contrast > 1e7);
    }
    Ok(())
}

/// Rounding in the good layers holds the imbalance up, but cancels in the heat that passes through them.
#[test]
fn f32_converges_on_layers_whose_flow_is_right() -> Outcome {
    for (seed, contrast) in (0..).zip([1e8, 1e9, 1e9, 1e10]) {
        let (mut random, mut problem) = (Rng::with_seed(seed), insulated([16, 64]));
        let layers: Vec<f64> = (0..64).map(|_| if random.bool() { 1.0 } else { 1.0 / contrast }).collect();
        problem.conductivity = ndarray::Array2::from_shape_fn([16, 64], |(_, at)| layers[at]).into();
        problem.edges[1] = [1.0, 0.0].map(|t| Edge::Face(t.into()));
        let (report, summary, _) = solve::<f32, 2>(&Queue::serial(), &problem, 1)?;
        let flow = 16.0 / layers.iter().map(|k| k.recip()).sum::<f64>();
        assert!(report.outcome == Converged && summary.imbalance > 1e-6, "{contrast:e}: {report:?}, {summary:?}");
        assert!(summary.heat_flow[1].iter().all(|found| (found.abs() / flow - 1.0).abs() < 1e-5), "{summary:?}");
    }
    Ok(())
}

/// The bar takes in and gives back far more heat than the edge's net flow. That flow has a limit as the bar improves.
#[test]
fn a_conductor_along_a_ramp_leaves_the_net_flows_right() -> Outcome {
    fn flows<T: Real>(contrast: f64, ranks: usize) -> Result<(Report, [[f64; 2]; 2])> {
        let mut problem = Problem::heated_plate([50, 50]);
        let bar = Shape::Box { from: [40.0, 30.0], to: [50.0, 35.0] };
        problem.regions.push(Region::new(bar, Fill::Solid).conductivity(contrast));
        solve::<T, 2>(&Queue::serial(), &problem, ranks).map(|(report, summary, _)| (report, summary.heat_flow))
    }
    let [[top, _], [left, right]] = flows::<f64>(1e7, 1)?.1;
    let is_right = |found: [[f64; 2]; 2], share: f64| (found[0][1] / (top + left + right) + 1.0).abs() < share;
    for (contrast, ranks, share) in [(1e7, 1, 1e-5), (1e9, 2, 1e-5), (1e10, 1, 1e-4), (1e12, 1, 1e-3), (1e12, 3, 1e-3)]
    {
        let (report, found) = flows::<f64>(contrast, ranks)?;
        assert!(report.outcome == Converged && is_right(found, share), "{contrast:e}: {report:?}, {found:?}");
    }
    for (report, found) in [flows::<f64>(1e16, 1)?, flows::<f32>(1e7, 1)?, flows::<f32>(1e12, 1)?] {
        assert!(report.outcome != Converged || is_right(found, 1e-2), "{report:?}, {found:?}");
    }
    Ok(())
}

/// The whole body is then an island: its level is the power over the conductance of the film.
#[test]
fn a_barely_cooled_body_finds_its_level() -> Outcome {
    for h in [1e-4, 1e-8, 1e-12, 1e-15] {
        let mut problem = insulated([33, 50]);
        problem.edges[0][0] = Edge::Convective { h, ambient: 300.0 };
        problem.regions.push(Region::new(Shape::Sphere { center: [20.0; 2], radius: 5.0 }, Fill::Heated(1000.0 * h)));
        let (report, summary, field) = solve::<f64, 2>(&Queue::serial(), &problem, 1)?;
        let rise = field[..50].iter().sum::<f64>() / 50.0 - 300.0;
        assert!(
            report.outcome == Converged && (rise / (20.0 + 10.0 * h) - 1.0).abs() < 1e-8,
            "{h}: {report:?}, {rise}"
        );
        assert!((summary.heat_flow[0][0] / (1000.0 * h) + 1.0).abs() < 1e-8);
    }
    Ok(())
}

#[test]
fn uniform_and_floating_fields_converge_at_any_contrast() -> Outcome {
    for contrast in [1.0, 1e4, 1e12] {
        let mut problem = insulated([30, 24]);
        problem.conductivity = random_field(&mut Rng::with_seed(1), &[30, 24], contrast, 1).into();
        for level in [0.0, 293.15] {
            (problem.edges[1][0], problem.initial) = (Edge::Face(level.into()), 5.0.into());
            let (report, _, field) = solve::<f64, 2>(&Queue::serial(), &problem, 1)?;
            assert!(report.outcome == Converged && field.iter().all(|t| (t - level).abs() < 1e-12), "{report:?}");
        }
        // Layers in series, between equal fluxes.
        let layers = ndarray::Array2::from_shape_fn([30, 24], |(_, at)| if at / 3 % 2 == 0 { contrast } else { 1.0 });
        (problem.conductivity, problem.edges[1]) = (layers.into(), [Edge::Flux(0.1), Edge::Flux(-0.1)]);
        let (report, summary, _) = solve::<f64, 2>(&Queue::serial(), &problem, 2)?;
        let drop = (summary.max - summary.min) / (1.15 * (1.0 + 1.0 / contrast));
        assert!(report.outcome == Converged && (drop - 1.0).abs() < 1e-5, "{contrast:e}: {report:?}, {drop}");
        assert!((summary.sum / 720.0 - 5.0).abs() < 1e-9);
    }
    Ok(())
}

on_every_backend!(any_field_is_right_up_to_a_contrast_of_1e12);
