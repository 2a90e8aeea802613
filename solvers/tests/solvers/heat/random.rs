//! Random problems on random ranks, against a plain loop over each cell's faces.

use super::{By, Solved, solve};
use crate::is_stand_in;
use fastrand::Rng;
use ndarray::{ArrayD, Dimension};
use oxsolve_solvers::comm::Partition;
use oxsolve_solvers::laplace::{Edge, EdgeValue, Fill, Problem, Region, Shape};
use oxsolve_solvers::{Data, Queue};
use oxsolve_testkit::{Outcome, on_every_backend};
use std::array::from_fn;

/// A problem, and what its regions make of each cell.
struct Case<const D: usize> {
    problem: Problem<'static, D>,
    conductivity: ArrayD<f64>,
    source: ArrayD<f64>,
    owner: ArrayD<Option<usize>>,
}

fn random_edges(random: &mut Rng) -> [Edge<'static>; 2] {
    if random.u8(..4) == 0 {
        return [Edge::Periodic, Edge::Periodic];
    }
    [(); 2].map(|()| match (random.u8(..5), 10.0 * random.f64()) {
        (0, value) => Edge::fixed(value),
        (1, value) => Edge::Face(value.into()),
        (2, value) => Edge::Flux(value - 5.0),
        (3, ambient) => Edge::Convective { h: 0.5 + 4.0 * random.f64(), ambient },
        _ => Edge::Insulated,
    })
}

fn random_case<const D: usize>(random: &mut Rng, longest: usize) -> Case<D> {
    let size: [usize; D] =
        from_fn(|_| if random.u8(..6) == 0 { random.usize(1..3) } else { random.usize(3..=longest) });
    let mut problem = Problem::new(size);
    (problem.spacing, problem.edges) = (from_fn(|_| 0.3 + random.f64()), from_fn(|_| random_edges(random)));
    problem.edges[random.usize(..D)] = [Edge::Flux(1.0), Edge::Convective { h: 2.0, ambient: 3.0 }];
    let (source, is_one_material) =
        (ArrayD::from_shape_simple_fn(&size[..], || random.f64() - 0.3), random.u8(..3) == 0);
    let conductivity =
        ArrayD::from_shape_simple_fn(&size[..], || if is_one_material { 2.5 } else { 0.5 + 4.0 * random.f64() });
    problem.conductivity = if is_one_material { 2.5.into() } else { conductivity.clone().into() };
    problem.source = source.clone().into();
    let mut case = Case { problem, conductivity, source, owner: ArrayD::from_elem(&size[..], None) };
    let fills = [Fill::Fixed(4.0), Fill::Fluid { h: 1.5, ambient: -2.0 }, Fill::Solid, Fill::Heated(9.0)];
    for fill in fills.into_iter().skip(if is_one_material { 3 } else { random.usize(..4) }) {
        case.add_region(random, fill, !is_one_material && !matches!(fill, Fill::Heated(_)));
    }
    case
}

impl<const D: usize> Case<D> {
    fn add_region(&mut self, random: &mut Rng, fill: Fill, has_conductivity: bool) {
        let Problem { size, spacing, .. } = self.problem;
        let centre = |at: &[usize]| from_fn::<_, D, _>(|axis| (at[axis] as f64 + 0.5) * spacing[axis]);
        let center = centre(&size.map(|length| random.usize(..length)));
        let (radius, is_box) = (0.3 * size[0] as f64 * random.f64() + 0.01, random.bool());
        let inside = ArrayD::from_shape_fn(&size[..], |at| {
            let offsets = (0..D).map(|axis| (centre(at.slice())[axis] - center[axis]).abs());
            radius > if is_box { offsets.fold(0.0, f64::max) } else { offsets.fold(0.0, f64::hypot) }
        });
        // A region that took all of an earlier one, or all that is solid, would be refused.
        let mut owners = self.owner.iter().zip(&inside);
        if owners.clone().all(|(owner, inside)| *inside || owner.is_some())
            || owners.any(|(owner, inside)| *inside && owner.is_some())
        {
            return;
        }
        let corner =
            |sign: f64| from_fn(|axis| center[axis] + sign * ((radius / spacing[axis]).floor() + 0.5) * spacing[axis]);
        let shape = if is_box {
            Shape::Box { from: corner(-1.0), to: corner(1.0) }
        } else {
            Shape::Mask(inside.mapv(f64::from).into())
        };
        let (mut region, number) = (Region::new(shape, fill), self.problem.regions.len());
        let conductivity = has_conductivity.then(|| 0.2 + 20.0 * random.f64());
        region.conductivity = conductivity.map(Into::into);
        let volume = spacing.iter().product::<f64>() * inside.iter().filter(|&&inside| inside).count() as f64;
        for (at, _) in inside.indexed_iter().filter(|(_, inside)| **inside) {
            self.conductivity[&at] = conductivity.unwrap_or(self.conductivity[&at]);
            self.owner[&at] = matches!(fill, Fill::Fixed(_) | Fill::Fluid { .. }).then_some(number);
            self.source[&at] += if let Fill::Heated(power) = fill { power / volume } else { 0.0 };
        }
        self.problem.regions.push(region);
    }

    /// Every cell's heat must balance, and the flows must be the summary's.
    fn check(&self, Solved { field, summary, .. }: &Solved<D>) {
        let Problem { size, spacing, edges, regions, .. } = &self.problem;
        let (volume, mut by_edge, mut by_region) =
            (spacing.iter().product::<f64>(), [[0.0; 2]; D], vec![0.0; regions.len()]);
        for (at, &t) in field.indexed_iter() {
            if let Some(owner) = self.owner[&at] {
                assert_eq!(t, if let Fill::Fixed(value) = regions[owner].fill { value } else { -2.0 });
                continue;
            }
            let mut total = self.source[&at] * volume;
            for (axis, side) in (0..D).flat_map(|axis| [(axis, 0), (axis, 1)]) {
                let (mut next, half) = (at.clone(), 0.5 * spacing[axis] / self.conductivity[&at]);
                next[axis] = (at[axis] + size[axis] + 2 * side - 1) % size[axis];
                let is_edge = at[axis] == side * (size[axis] - 1);
                let (edge, mut giver) = (if is_edge { &edges[axis][side] } else { &Edge::Periodic }, None);
                let flux = match *edge {
                    Edge::Fixed(EdgeValue::Steady(Data::Uniform(value))) => (value - t) / (2.0 * half),
                    Edge::Face(EdgeValue::Steady(Data::Uniform(value))) => (value - t) / half,
                    Edge::Convective { h, ambient } => (ambient - t) / (half + 1.0 / h),
                    Edge::Flux(flux) => flux,
                    Edge::Insulated => 0.0,
                    _ => {
                        giver = self.owner[&next];
                        let other = match giver.map(|owner| regions[owner].fill) {
                            Some(Fill::Fluid { h, .. }) => 1.0 / h,
                            Some(_) => 0.0,
                            None => 0.5 * spacing[axis] / self.conductivity[&next],
                        };
                        (field[&next] - t) / (half + other)
                    }
                };
                let heat = flux * volume / spacing[axis];
                total += heat;
                giver.into_iter().for_each(|giver| by_region[giver] += heat);
                by_edge[axis][side] += if is_edge && giver.is_none() { heat } else { 0.0 };
            }
            assert!(total.abs() < 1e-8, "{total} at {at:?} of {:?}", self.problem);
        }
        regions
            .iter()
            .zip(&mut by_region)
            .filter(|(region, _)| region.fill == Fill::Heated(9.0))
            .for_each(|(_, flow)| *flow = 9.0);
        let found = summary.heat_flow.as_flattened().iter().chain(&summary.region_heat_flow);
        for (found, expected) in found.zip(by_edge.as_flattened().iter().chain(&by_region)) {
            assert!(
                (found - expected).abs() < 1e-8,
                "{summary:?}, not {by_edge:?} and {by_region:?}, for {:?}",
                self.problem
            );
        }
    }
}

fn check_cases<const D: usize>(queue: &Queue, by: By, longest: usize) -> Outcome {
    for seed in 0..if is_stand_in(queue) { 2 } else { 14 } {
        let mut random = Rng::with_seed(seed);
        let case = random_case::<D>(&mut random, longest);
        let ranks =
            Some(random.usize(1..=6)).filter(|&ranks| Partition::new(case.problem.size, ranks).is_ok()).unwrap_or(1);
        let solved = solve(queue, &case.problem, by, ranks, 1e-11)?;
        case.check(&solved);
        match by {
            By::Multigrid => assert!(solved.report.iterations <= 30, "{:?} for seed {seed}", solved.report),
            By::Jacobi => assert!(solved.field == solve(&Queue::serial(), &case.problem, by, 1, 1e-11)?.field),
        }
    }
    Ok(())
}

fn multigrid_balances_every_cell(queue: &Queue) -> Outcome {
    check_cases::<2>(queue, By::Multigrid, 90)?;
    check_cases::<3>(queue, By::Multigrid, 24)
}

fn jacobi_balances_every_cell_with_the_same_bits_anywhere(queue: &Queue) -> Outcome {
    check_cases::<2>(queue, By::Jacobi, 6)?;
    check_cases::<3>(queue, By::Jacobi, 4)
}

on_every_backend!(multigrid_balances_every_cell, jacobi_balances_every_cell_with_the_same_bits_anywhere);
