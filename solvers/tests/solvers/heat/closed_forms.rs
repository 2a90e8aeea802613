//! Edges and materials against exact solutions.

use super::{By, insulated, solve};
use crate::{assert_close, is_stand_in};
use ndarray::{Array1, Array2};
use oxsolve_solvers::Queue;
use oxsolve_solvers::laplace::{Conductivity, Edge, Exchange, Fill, Problem, Region, Shape};
use oxsolve_testkit::{Outcome, on_every_backend};
use std::f64::consts::{PI, TAU};

/// `T = eˣ sin(2x) + x² (1 − x)² cos(2πy)` with `k = 1 + x` on the unit square, whose left and right edges are uniform.
fn manufactured(cells: usize, kind: &str) -> (Problem<'static, 2>, Array2<f64>) {
    let exact = |x: f64, y: f64| x.exp() * (2.0 * x).sin() + (x * (1.0 - x)).powi(2) * (TAU * y).cos();
    let slope = |x: f64, y: f64| {
        x.exp() * ((2.0 * x).sin() + 2.0 * (2.0 * x).cos()) + 2.0 * x * (1.0 - x) * (1.0 - 2.0 * x) * (TAU * y).cos()
    };
    let curvature = |x: f64, y: f64| {
        let bump = 2.0 - 12.0 * x + 12.0 * x * x - (TAU * x * (1.0 - x)).powi(2);
        x.exp() * (4.0 * (2.0 * x).cos() - 3.0 * (2.0 * x).sin()) + bump * (TAU * y).cos()
    };
    let (size, h) = ([cells + cells / 2, cells], [1.0 / (cells + cells / 2) as f64, 1.0 / cells as f64]);
    let over = |value: &dyn Fn(f64, f64) -> f64| {
        Array2::from_shape_fn(size, |(i, j)| value((j as f64 + 0.5) * h[1], (i as f64 + 0.5) * h[0]))
    };
    let mut problem = insulated(size);
    problem.spacing = h;
    problem.conductivity = over(&|x, _| 1.0 + x).into();
    problem.source = over(&|x, y| -(1.0 + x) * curvature(x, y) - slope(x, y)).into();
    let (value, inflow) = (exact(1.0, 0.0), 2.0 * slope(1.0, 0.0));
    let beyond = Array1::from_shape_fn(size[0], |i| exact(1.0 + 0.5 * h[1], (i as f64 + 0.5) * h[0]));
    problem.edges[1] = [
        Edge::Face(0.0.into()),
        match kind {
            "fixed" => Edge::fixed(beyond),
            "flux" => Edge::Flux(inflow),
            "convective" => Edge::Convective { h: 3.0, ambient: value + inflow / 3.0 },
            _ => Edge::Face(value.into()),
        },
    ];
    if kind == "periodic" {
        problem.edges[0] = [Edge::Periodic, Edge::Periodic];
    }
    (problem, over(&exact))
}

fn every_kind_of_edge_is_of_second_order(queue: &Queue) -> Outcome {
    for kind in ["fixed", "face", "flux", "convective", "periodic"] {
        let error = |cells| -> oxsolve_solvers::Result<f64> {
            let (problem, exact) = manufactured(cells, kind);
            let found = solve(queue, &problem, By::Multigrid, 1, 1e-10)?.field;
            Ok((found - exact).fold(0.0, |largest, error| error.abs().max(largest)))
        };
        let cells = if is_stand_in(queue) { 24 } else { 64 };
        let order = (error(cells)? / error(2 * cells)?).log2();
        println!("{kind}: {order}");
        assert!((1.9..2.1).contains(&order), "{kind}: {order}");
    }
    Ok(())
}

/// One material takes another path through the solver. With no source the field is a straight line.
fn one_material_is_exact_between_any_two_edges(queue: &Queue) -> Outcome {
    let (k, length, flux) = (4.0, 2.5, 6.0);
    let line = |x: f64| 10.0 + flux / k * x;
    let edge = |kind: usize, x: f64, outward: f64| match kind {
        0 => Edge::Face(line(x).into()),
        1 => Edge::fixed(line(x + outward * 0.05)),
        2 => Edge::Convective { h: 0.7, ambient: line(x) + outward * flux / 0.7 },
        _ => Edge::Flux(outward * flux),
    };
    for (low, high) in (0..3).flat_map(|low| (0..4).map(move |high| (low, high))) {
        let mut problem = insulated([25, 7, 6]);
        (problem.spacing, problem.conductivity) = ([0.1, 0.3, 0.2], k.into());
        problem.edges[0] = [edge(low, 0.0, -1.0), edge(high, length, 1.0)];
        let solved = solve(queue, &problem, By::Multigrid, 1 + (low + high) % 2, 1e-13)?;
        solved
            .field
            .indexed_iter()
            .for_each(|(at, &found)| assert_close(found, line(0.1 * at[0] as f64 + 0.05), 1e-10));
        assert_close(solved.summary.heat_flow[0][1], flux * 2.1 * 1.2, 1e-9);
        assert_close(solved.summary.heat_flow[0][0], -flux * 2.1 * 1.2, 1e-9);
    }
    Ok(())
}

fn a_wall_of_two_layers_has_its_resistances_in_series(queue: &Queue) -> Outcome {
    // Brick and foam, from a room at 20 to a wind at -5, which is first an edge and then a fluid.
    let flux = 25.0 / (0.2 / 0.8 + 0.1 / 0.04 + 1.0 / 25.0);
    let exact = |x: f64| 20.0 - flux * (x.min(0.2) / 0.8 + (x - 0.2).max(0.0) / 0.04);
    let slab = |from: f64, to: f64| Shape::Box { from: [0.0, from], to: [9.0, to] };
    for (by, beyond) in [(By::Multigrid, 0), (By::Multigrid, 2), (By::Jacobi, 0), (By::Jacobi, 2)] {
        let mut problem = insulated([if by == By::Jacobi { 2 } else { 90 }, 12 + beyond]);
        (problem.spacing, problem.conductivity) = ([0.05, 0.025], 0.8.into());
        problem.edges[1] = [Edge::Face(20.0.into()), Edge::Convective { h: 25.0, ambient: -5.0 }];
        problem.regions.push(Region::new(slab(0.2, 9.0), Fill::Solid).conductivity(0.04));
        problem
            .regions
            .extend((beyond > 0).then(|| Region::new(slab(0.3, 9.0), Fill::Fluid { h: 25.0, ambient: -5.0 })));
        let solved = solve(queue, &problem, by, 1, 1e-13)?;
        for (at, &found) in solved.field.indexed_iter() {
            assert_close(found, if at[1] < 12 { exact(0.025 * (at[1] as f64 + 0.5)) } else { -5.0 }, 1e-9);
        }
        let (flows, heat) = (solved.summary.heat_flow[1], flux * 0.05 * problem.size[0] as f64);
        assert_close(flows[0], heat, 1e-9);
        assert_close(if beyond > 0 { solved.summary.region_heat_flow[1] } else { flows[1] }, -heat, 1e-9);
    }
    Ok(())
}

/// `T = eˣ cos 2y`, with four times the conductivity along `x` as along `y`.
fn graded_grids_and_their_probes_are_of_second_order(queue: &Queue) -> Outcome {
    let exact = |[y, x]: [f64; 2]| x.exp() * (2.0 * y).cos();
    let errors = |cells: usize| -> oxsolve_solvers::Result<[f64; 2]> {
        let plane = |axis: usize, at: usize| {
            (((1 + axis) as f64 * at as f64 / cells as f64).exp() - 1.0) / ((1 + axis) as f64).exp_m1()
        };
        let centre = |axis: usize, at: usize| 0.5 * (plane(axis, at) + plane(axis, at + 1));
        let along =
            |axis: usize, value: &dyn Fn(f64) -> f64| Array1::from_shape_fn(cells, |at| value(centre(axis, at)));
        let mut problem = insulated([cells; 2]);
        problem.widths = [0, 1].map(|axis| (0..cells).map(|at| plane(axis, at + 1) - plane(axis, at)).collect());
        problem.conductivity = Conductivity::per_axis([1.0, 4.0]);
        let flux = along(1, &|x| -2.0 * x.exp() * 2.0_f64.sin()).into();
        problem.edges[0][1] = Edge::Exchange(Exchange { flux, ..Exchange::default() });
        let (h, ambient) =
            (along(0, &|y| 1.0 + y).into(), along(0, &|y| exact([y, 1.0]) * (1.0 + 4.0 / (1.0 + y))).into());
        problem.edges[1] = [
            Edge::Face(along(0, &|y| exact([y, 0.0])).into()),
            Edge::Exchange(Exchange { h, ambient, ..Exchange::default() }),
        ];
        problem.probes = (0..=100).flat_map(|at| [0.37, 1.0].map(|x| [f64::from(at) / 100.0, x])).collect();
        let solved = solve(queue, &problem, By::Multigrid, 2, 1e-10)?;
        let of_cells = solved.field.indexed_iter().map(|(at, t)| t - exact([centre(0, at[0]), centre(1, at[1])]));
        let of_probes = solved.summary.probes.iter().zip(&problem.probes).map(|(t, &at)| t - exact(at));
        Ok([of_cells.map(f64::abs).fold(0.0, f64::max), of_probes.map(f64::abs).fold(0.0, f64::max)])
    };
    let cells = if is_stand_in(queue) { 12 } else { 40 };
    for (coarse, fine) in errors(cells)?.into_iter().zip(errors(2 * cells)?) {
        assert!((1.8..2.3).contains(&(coarse / fine).log2()), "{coarse}, {fine}");
    }
    Ok(())
}

fn a_closed_box_keeps_the_mean_that_it_starts_with(queue: &Queue) -> Outcome {
    let (n, wave) = (60, |j: usize| (PI * (j as f64 + 0.5) / 60.0).cos());
    let eigenvalue = 2.0 - 2.0 * (PI / n as f64).cos();
    for conductivity in [3.0.into(), Array2::from_elem([37, n], 3.0).into()] {
        let mut problem = insulated([37, n]);
        problem.source = Array2::from_shape_fn([37, n], |(_, j)| 3.0 * eigenvalue * wave(j)).into();
        (problem.conductivity, problem.initial) = (conductivity, 7.0.into());
        let solved = solve(queue, &problem, By::Multigrid, 2, 1e-10)?;
        solved.field.indexed_iter().for_each(|(at, &found)| assert_close(found, 7.0 + wave(at[1]), 1e-9));
    }
    Ok(())
}

on_every_backend!(
    every_kind_of_edge_is_of_second_order,
    one_material_is_exact_between_any_two_edges,
    a_wall_of_two_layers_has_its_resistances_in_series,
    graded_grids_and_their_probes_are_of_second_order,
    a_closed_box_keeps_the_mean_that_it_starts_with,
);
