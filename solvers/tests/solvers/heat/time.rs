//! Steps in time, against closed forms.

use super::insulated;
use super::nonlinear::SIGMA;
use crate::{assert_close, is_stand_in};
use ndarray::Array2;
use oxsolve_solvers::Outcome::{Completed, LimitReached};
use oxsolve_solvers::laplace::{
    Conductivity, Curve, Edge, Energy, Exchange, Fill, Moment, Problem, Region, Shape, Timing, Transient,
};
use oxsolve_solvers::{Progress, Queue, Result, Stop};
use oxsolve_testkit::{Outcome, first_of, on_every_backend, on_ranks};
use std::f64::consts::PI;
use std::ops::ControlFlow;

fn carry_on(_: Progress<Moment>) -> ControlFlow<()> {
    ControlFlow::Continue(())
}

/// The steps and the energy of a run that must reach its end.
fn follow(queue: &Queue, problem: &Problem<2>, timing: Timing, ranks: usize) -> Result<(Vec<Moment>, Energy)> {
    first_of(on_ranks(ranks, |ranks| -> Result<_> {
        let (mut solver, mut moments) = (Transient::<f64, 2>::on_ranks(queue, problem, timing, ranks)?, vec![]);
        let report = solver.run(Stop::after(5000), |step| {
            moments.extend_from_slice(step.values);
            ControlFlow::Continue(())
        })?;
        assert_eq!((report.outcome, report.value), (Completed, timing.end));
        Ok(Some((moments, solver.energy())))
    }))
}

/// The slowest mode of a unit square with cold edges, and the rate at which it decays on that grid.
fn mode(cells: usize) -> (Problem<'static, 2>, f64) {
    let (mut problem, width) = (insulated([cells; 2]), 1.0 / cells as f64);
    let wave = |cell: usize| (PI * (cell as f64 + 0.5) * width).sin();
    problem.edges = [(); 2].map(|()| [Edge::Face(0.0.into()), Edge::Face(0.0.into())]);
    (problem.spacing, problem.capacity, problem.probes) = ([width; 2], Some(2.0.into()), vec![[0.5; 2]]);
    problem.initial = Array2::from_shape_fn([cells; 2], |(i, j)| wave(i) * wave(j)).into();
    (problem, (2.0 * (0.5 * PI * width).sin() / width).powi(2))
}

fn fixed_steps_are_of_second_order(queue: &Queue) -> Outcome {
    let (mut problem, rate) = mode(if is_stand_in(queue) { 7 } else { 45 });
    // The second has stored links.
    for capacity in [2.0.into(), Array2::from_elem(problem.size, 2.0).into()] {
        problem.capacity = Some(capacity);
        let error = |steps: usize| -> Result<f64> {
            let (moments, _) = follow(queue, &problem, Timing::new(0.2).step(0.2 / steps as f64), 1)?;
            assert_eq!(moments.len(), steps);
            Ok(moments[steps - 1].probes[0] - (-0.2 * rate).exp())
        };
        let order = (error(40)? / error(80)?).log2();
        assert!((1.9..2.1).contains(&order), "{order}");
    }
    Ok(())
}

#[test]
fn chosen_steps_meet_their_tolerance_and_long_ones_damp() -> Outcome {
    let (problem, rate) = mode(21);
    for (tolerance, most) in [(1e-5, 5e-4), (1e-8, 5e-6)] {
        let (moments, _) = follow(&Queue::serial(), &problem, Timing::new(0.5).tolerance(tolerance), 2)?;
        assert!(moments.iter().all(|at| (at.probes[0] - (-rate * at.time).exp()).abs() < most));
        assert!((moments.len() as f64) < 40.0 + 4.0 / tolerance.cbrt(), "{}", moments.len());
    }
    let (moments, _) = follow(&Queue::serial(), &problem, Timing::new(4e6).step(1e6), 1)?;
    assert!(moments.iter().all(|at| at.probes[0].abs() < 1e-5) && moments[3].probes[0].abs() < 1e-7, "{moments:?}");
    Ok(())
}

/// A pulse of 1 ms in a run of 10 s, into a block whose surface cuts cells.
fn pulsed() -> Problem<'static, 2> {
    let mut problem = insulated([24, 20]);
    let pulse = Curve::new([3.3, 3.3001, 3.301, 3.3011], [0.0, 1.0, 1.0, 0.0]);
    let block = Shape::Sphere { center: [11.3, 9.1], radius: 5.0 };
    let corner = Shape::Box { from: [0.0; 2], to: [3.5; 2] };
    problem.capacity = Some(0.01.into());
    problem.regions = vec![
        Region::new(block, Fill::Heated(7000.0)).conductivity(30.0).capacity(0.03).power_in_time(pulse),
        Region::new(corner, Fill::Void),
    ];
    (problem.probes, problem.initial) = (vec![[20.0, 3.0]], 300.0.into());
    problem
}

#[test]
fn no_pulse_is_missed_and_its_energy_is_kept() -> Outcome {
    let capacity = 0.01 * (480.0 - 12.25) + 0.02 * 25.0 * PI;
    for (timing, ranks) in [(Timing::new(30.0), 1), (Timing::new(30.0).step(1.0), 3)] {
        let (moments, energy) = follow(&Queue::serial(), &pulsed(), timing, ranks)?;
        assert_close(energy.given, 7.0, if timing.step.is_some() { 1e-9 } else { 1e-4 });
        assert_close(energy.stored, energy.given, 1e-9);
        assert_close(moments.last().unwrap().probes[0] - 300.0, 7.0 / capacity, 1e-3);
    }
    Ok(())
}

#[test]
fn a_low_pulse_counts_beside_a_tall_one() -> Outcome {
    let mut problem = insulated([1, 4]);
    let pulses = Curve::new([0.0, 1e-6, 2e-6, 50.2, 50.3, 50.7, 50.8], [0.0, 1e6, 0.0, 0.0, 4.0, 4.0, 0.0]);
    problem.edges[1][0] = Edge::Exchange(Exchange { flux: pulses.into(), ..Exchange::default() });
    problem.capacity = Some(1.0.into());
    for timing in [Timing::new(1000.0), Timing::new(100.0).step(1.0)] {
        assert_close(follow(&Queue::serial(), &problem, timing, 1)?.1.stored, 3.0, 1e-3);
    }
    Ok(())
}

#[test]
fn a_perfect_conductor_on_a_fixed_edge_reaches_its_steady_flow() -> Outcome {
    let mut problem = insulated([1, 20]);
    problem.edges[1] = [Edge::Face(301.0.into()), Edge::Face(300.0.into())];
    (problem.capacity, problem.initial) = (Some(1.0.into()), 300.0.into());
    let half = Region::new(Shape::Box { from: [0.0; 2], to: [1.0, 10.0] }, Fill::Solid);
    problem.regions = vec![half.conductivity(Conductivity::Perfect)];
    let mut solver = Transient::<f32, 2>::new(&Queue::serial(), &problem, Timing::new(2000.0))?;
    assert_eq!(solver.run(Stop::after(5000), carry_on)?.outcome, Completed);
    assert_close(solver.summary()?.heat_flow[1][1], -0.1, 2e-3);
    Ok(())
}

fn energy_adds_up_through_every_kind_of_boundary(queue: &Queue) -> Outcome {
    let (mut problem, ramp) = (pulsed(), || Curve::new([0.0, 1.0], [300.0, 350.0]));
    let surface = Exchange {
        h: Curve::new([0.0, 1.0], [0.0, 3.0]).into(),
        ambient: ramp().into(),
        flux: 2.0.into(),
        emissivity: 0.4.into(),
    };
    (problem.edges[1], problem.absolute_zero) = ([Edge::Face(ramp().into()), Edge::Exchange(surface)], Some(0.0));
    problem.regions.push(Region::new(Shape::Sphere { center: [22.0, 15.0], radius: 2.2 }, Fill::Fixed(280.0)));
    let (_, Energy { given, entered, stored, .. }) = follow(queue, &problem, Timing::new(1.5).step(0.25), 2)?;
    assert!(stored > 10.0);
    assert_close(given + entered, stored, 1e-9);
    Ok(())
}

/// A very good conductor that radiates into space has `T⁻³ = T₀⁻³ + 3 ε σ t / (c L)`.
#[test]
fn a_radiating_slab_cools_as_a_lump() -> Outcome {
    let mut problem = insulated([1, 6]);
    problem.edges[1][1] = Edge::Exchange(Exchange { emissivity: 0.8.into(), ..Exchange::default() });
    (problem.conductivity, problem.capacity, problem.initial) = (1e9.into(), Some(500.0.into()), 1500.0.into());
    (problem.absolute_zero, problem.probes) = (Some(0.0), vec![[0.5, 0.0]]);
    let (moments, _) = follow(&Queue::serial(), &problem, Timing::new(1000.0), 1)?;
    // It is no lump until the cold has crossed it.
    for Moment { time, probes, .. } in moments.into_iter().filter(|moment| moment.time > 1e-2) {
        let exact = (1500.0_f64.powi(-3) + 2.4 * SIGMA * time / 3000.0).cbrt().recip();
        assert!((probes[0] - exact).abs() < 5e-4 * (1500.0 - exact) + 1e-5, "{time}: {probes:?}, {exact}");
    }
    Ok(())
}

fn a_restored_run_goes_on_bit_for_bit(queue: &Queue) -> Outcome {
    let (mut problem, steps) = (pulsed(), if is_stand_in(queue) { 4 } else { 60 });
    problem.edges[0][1] = Edge::Face(Curve::new([0.0, 1.0], [310.0, 350.0]).into());
    for conductivity in [1.0.into(), Curve::new([300.0, 350.0], [1.0, 3.0]).into()] {
        problem.conductivity = conductivity;
        let [mut unbroken, mut first, mut second] =
            [(); 3].map(|()| Transient::<f64, 2>::new(queue, &problem, Timing::new(9.0)).unwrap());
        assert_eq!(first.run(Stop::after(steps), carry_on)?.outcome, LimitReached);
        let state = first.state();
        let fields: Vec<_> = state.fields.iter().map(|field| field.to_array().unwrap().into()).collect();
        second.restore(steps, &first.temperature().to_array()?.into(), (&state.numbers, &fields))?;
        assert_eq!(unbroken.run(Stop::after(2 * steps), carry_on)?, second.run(Stop::after(steps), carry_on)?);
        let [one, other] = [&unbroken, &second]
            .map(|solver| Vec::from_iter(solver.temperature().to_vec().unwrap().into_iter().map(f64::to_bits)));
        assert!(one == other && unbroken.energy() == second.energy());
    }
    Ok(())
}

on_every_backend!(
    fixed_steps_are_of_second_order,
    energy_adds_up_through_every_kind_of_boundary,
    a_restored_run_goes_on_bit_for_bit,
);
