//! Sources, spacings and every kind of edge, against closed forms and a plain loop.

use crate::{assert_close, carry_on};
use ndarray::{Array, Array1, Array2, Array3, Axis, s};
use oxsolve_solvers::comm::OneProcess;
use oxsolve_solvers::laplace::{Edge, Jacobi, Problem};
use oxsolve_solvers::{Error, Outcome as End, Queue, Schedule, Stop};
use oxsolve_testkit::{Outcome, first_of, on_every_backend, on_ranks};
use std::f64::consts::PI;
use std::sync::Arc;

fn a_heated_wall_is_a_parabola_and_its_heat_leaves_by_the_fixed_edge(queue: &Queue) -> Outcome {
    // Fixed at x = 0, and insulated half a spacing beyond the last of n points.
    let (n, h, f) = (10, 0.25, 3.0);
    let mut problem = Problem::new([3, n]);
    problem.edges = [[Edge::Periodic, Edge::Periodic], [Edge::fixed(5.0), Edge::Insulated]];
    (problem.spacing, problem.source) = ([0.5, h], f.into());
    let mut jacobi = Jacobi::<f64, 2>::new(queue, &problem)?;
    assert_eq!(jacobi.summary()?.relative_residual, 1.0);
    assert_eq!(jacobi.run(Stop::at_tolerance(1e-14, 100_000), carry_on)?.outcome, End::Converged);

    let exact = |j: usize| 5.0 + f * h * (j + 1) as f64 * ((n as f64 + 0.5) * h - 0.5 * h * (j + 1) as f64);
    for ((_, j), &found) in jacobi.temperature().to_array()?.indexed_iter() {
        assert_close(found, exact(j), 1e-12);
    }
    let summary = jacobi.summary()?;
    assert!(summary.relative_residual < 1e-12);
    assert_eq!((summary.max_at, summary.heat_flow[0], summary.heat_flow[1][1]), ([0, n - 1], [0.0; 2], 0.0));
    assert_close(summary.heat_flow[1][0], -f * (3.0 * 0.5) * (n as f64 * h), 1e-11);
    assert_close(summary.min, exact(0), 1e-12);
    Ok(())
}

fn a_closed_box_loses_its_checkerboard_and_keeps_its_mean(queue: &Queue) -> Outcome {
    // The source is an eigenvector of the discrete operator.
    let mode =
        Array2::from_shape_fn([6, 8], |(i, j)| (PI * (i as f64 + 0.5) / 6.0).cos() * (2.0 * PI * j as f64 / 8.0).sin());
    let eigenvalue = 4.0 * (PI / 12.0).sin().powi(2) + 4.0 * (PI / 8.0).sin().powi(2);
    let mut problem = Problem::new([6, 8]);
    problem.edges = [[Edge::Insulated, Edge::Insulated], [Edge::Periodic, Edge::Periodic]];
    // Off balance by as little as rounding in a file would be.
    problem.source = (&mode + 1e-8).into();
    problem.initial = Array2::from_shape_fn([6, 8], |(i, j)| [30.0, 10.0][(i + j) % 2]).into();
    let mut jacobi = Jacobi::<f64, 2>::new(queue, &problem)?;
    assert_eq!(jacobi.run(Stop::at_tolerance(1e-13, 10_000), carry_on)?.outcome, End::Converged);
    for (&found, mode) in jacobi.temperature().to_array()?.iter().zip(&mode) {
        assert_close(found, 20.0 + mode / eigenvalue, 1e-12);
    }
    Ok(())
}

/// `A T - b` for a 3-D problem whose fixed edges hold `faces`, written as plainly as can be.
fn plain_residual(
    problem: &Problem<3>,
    faces: &[[Array2<f64>; 2]; 3],
    source: &Array3<f64>,
    t: &Array3<f64>,
) -> Array3<f64> {
    Array3::from_shape_fn(t.raw_dim(), |(i, j, k)| {
        let here = [i, j, k];
        let flux = |axis: usize, side: usize| {
            let (n, mut there) = (problem.size[axis], here);
            there[axis] = (here[axis] + [n - 1, 1][side]) % n;
            let neighbour = match &problem.edges[axis][side] {
                _ if here[axis] != side * (n - 1) => t[there],
                Edge::Periodic => t[there],
                Edge::Insulated => t[here],
                _ => faces[axis][side][[[j, k], [i, k], [i, j]][axis]],
            };
            (neighbour - t[here]) / problem.spacing[axis].powi(2)
        };
        source[here] + (0..3).map(|axis| flux(axis, 0) + flux(axis, 1)).sum::<f64>()
    })
}

fn random_problems_match_a_plain_loop_on_any_ranks(queue: &Queue) -> Outcome {
    let mut random = fastrand::Rng::with_seed(1);
    for case in 0..24 {
        let size = [random.usize(3..7), random.usize(1..6), random.usize(1..20)];
        let mut noise = || Array3::from_shape_simple_fn(size, || random.f64() - 0.5);
        let (mut source, mut expected) = (noise(), noise());
        source -= source.mean().unwrap();
        let faces = [0, 1, 2].map(|axis| [(); 2].map(|()| noise().index_axis_move(Axis(axis), 0)));

        let mut problem = Problem::new(size);
        (problem.source, problem.initial) = ((&source).into(), expected.clone().into());
        problem.spacing = [(); 3].map(|()| 0.5 + random.f64());
        for (ends, [low, high]) in problem.edges.iter_mut().zip(&faces) {
            *ends = match random.usize(..if case % 4 == 0 { 2 } else { 5 }) {
                0 => [Edge::Periodic, Edge::Periodic],
                1 => [Edge::Insulated, Edge::Insulated],
                2 => [Edge::fixed(low), Edge::Insulated],
                3 => [Edge::Insulated, Edge::fixed(high)],
                _ => [Edge::fixed(low), Edge::fixed(high)],
            };
        }
        let damping = if problem.edges.iter().flatten().any(|edge| matches!(edge, Edge::Fixed(_))) { 1.0 } else { 0.8 };
        let diagonal: f64 = problem.spacing.iter().map(|h| 2.0 / (h * h)).sum();
        let residual = |t: &Array3<f64>| plain_residual(&problem, &faces, &source, t);
        for _ in 0..7 {
            expected = &expected + residual(&expected) * (damping / diagonal);
        }
        let relative = (residual(&expected).pow2().sum() / residual(&Array3::zeros(size)).pow2().sum()).sqrt();

        let solve = |ranks| {
            let blocks = on_ranks(ranks, |communicator| -> oxsolve_solvers::Result<_> {
                let mut jacobi = Jacobi::<f64, 3>::on_ranks(queue, &problem, communicator)?;
                jacobi.run(Stop::after(7), carry_on)?;
                let summary = jacobi.summary()?;
                assert_close(summary.relative_residual, relative, 1e-11);
                assert!(expected.iter().all(|&t| t <= expected[summary.max_at] && t >= summary.min - 1e-14));
                // What does not enter or arise inside is what the next sweep would still move.
                let volume: f64 = problem.spacing.iter().product();
                let inflow: f64 = summary.heat_flow.iter().flatten().sum();
                assert!((inflow - residual(&expected).sum() * volume).abs() < 1e-11);
                Ok(jacobi.domain().gather(&jacobi.temperature())?)
            });
            first_of(blocks)
        };
        let found = solve(1)?;
        assert!(found.iter().zip(&expected).all(|(found, expected)| (found - expected).abs() < 1e-14), "{problem:?}");
        assert_eq!(solve(2 + case % 2)?, found);
    }
    Ok(())
}

#[test]
fn ranks_share_the_checks_of_a_large_source_and_agree_on_them() -> Outcome {
    // It is short of balancing by rounding, so each sweep takes off a mean that every block has added to.
    let mut random = fastrand::Rng::with_seed(8);
    let mut source = Array2::from_shape_simple_fn([1100, 1000], || random.f64());
    source -= source.mean().unwrap() - 1e-9;
    let solve = |source: &Array2<f64>, ranks| {
        let mut problem = Problem::new([1100, 1000]);
        (problem.edges, problem.source) = ([(); 2].map(|()| [Edge::Insulated, Edge::Insulated]), source.into());
        on_ranks(ranks, |communicator| -> oxsolve_solvers::Result<_> {
            let mut jacobi = Jacobi::<f64, 2>::on_ranks(&Queue::serial(), &problem, communicator)?;
            jacobi.run(Stop::after(2), carry_on)?;
            Ok(jacobi.domain().gather(&jacobi.temperature())?)
        })
    };
    assert!(first_of(solve(&source, 1))? == first_of(solve(&source, 3))?);
    source[[400, 7]] = f64::NAN;
    assert!(solve(&source, 3).into_iter().all(|rank| rank.is_err_and(|error| error.to_string().contains("[400, 7]"))));
    Ok(())
}

fn a_large_field_from_a_strided_array_arrives_whole(queue: &Queue) -> Outcome {
    let array = Array::from_shape_fn([1401, 610], |(i, j)| (1000 * i + j) as f32);
    let mut problem = Problem::new([610, 701]);
    problem.initial = array.slice(s![..;2, ..]).reversed_axes().into();
    let single_sweeps = Schedule::new().sweeps_per_pass(1);
    let jacobi = Jacobi::<f32, 2>::with_schedule(queue, &problem, Arc::new(OneProcess), single_sweeps)?;
    assert!(jacobi.temperature().to_array()? == array.slice(s![..;2, ..]).t());
    Ok(())
}

fn extreme_temperatures_are_measured_or_reported(queue: &Queue) -> Outcome {
    let sweep = |temperature: f64| -> oxsolve_solvers::Result<_> {
        let mut problem = Problem::new([4, 4]);
        problem.edges[0] = [Edge::fixed(temperature), Edge::fixed(temperature)];
        problem.initial = temperature.into();
        let mut jacobi = Jacobi::<f64, 2>::new(queue, &problem)?;
        Ok((jacobi.run(Stop::at_tolerance(0.0, 9), carry_on)?.outcome, jacobi.summary()?.relative_residual))
    };
    assert_close(sweep(1e250)?.1, sweep(1.0)?.1, 1e-12);
    assert_close(sweep(1e-250)?.1, sweep(1.0)?.1, 1e-12);
    assert_eq!(sweep(0.0)?, (End::Converged, 0.0));
    assert_eq!(sweep(1e308)?.0, End::NotFinite);
    Ok(())
}

#[test]
fn bad_problems_name_their_setting() {
    let refused = |change: &dyn Fn(&mut Problem<2>), name: &str, words: &str| {
        let mut problem = Problem::heated_plate([2, 3]);
        change(&mut problem);
        match Jacobi::<f32, 2>::new(&Queue::serial(), &problem).err() {
            Some(Error::Problem { setting, problem }) if setting == name && problem.contains(words) => {}
            other => panic!("{name}: {other:?}"),
        }
    };
    refused(&|problem| problem.size = [0, 3], "size", "no points");
    refused(&|problem| problem.spacing = [1.0, f64::NAN], "spacing", "NaN");
    refused(&|problem| problem.initial = 1e39.into(), "initial", "f32");
    refused(&|problem| problem.source = Array2::<f64>::zeros([3, 2]).into(), "source", "[3, 2], but [2, 3]");
    refused(
        &|problem| problem.source = ndarray::array![[0.0, 0.0, 0.0], [0.0, 0.0, f64::NAN]].into(),
        "source",
        "[1, 2] is NaN",
    );
    refused(&|problem| problem.edges[1][0] = Edge::fixed(Array1::<f64>::zeros(3)), "left", "[2] is needed");
    refused(&|problem| problem.edges[0][1] = Edge::Periodic, "bottom", "`top` is not");
    refused(&|problem| problem.edges[0][0] = Edge::Ramp { from: 0.0, to: f64::INFINITY }, "top", "inf");
    let closed = |problem: &mut Problem<2>| {
        problem.edges = [(); 2].map(|()| [Edge::Insulated, Edge::Insulated]);
        problem.source = 1e-30.into();
    };
    refused(&closed, "source", "balance");
    let huge = Jacobi::<f64, 3>::new(&Queue::serial(), &Problem::heated_plate([1 << 40; 3]));
    assert!(matches!(huge.err(), Some(Error::Kernels(oxsolve_kernels::Error::OutOfMemory { .. }))));
}

on_every_backend!(
    a_heated_wall_is_a_parabola_and_its_heat_leaves_by_the_fixed_edge,
    a_closed_box_loses_its_checkerboard_and_keeps_its_mean,
    random_problems_match_a_plain_loop_on_any_ranks,
    a_large_field_from_a_strided_array_arrives_whole,
    extreme_temperatures_are_measured_or_reported,
);
