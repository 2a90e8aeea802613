//! Shapes that cut cells, against closed forms.

use super::{By, insulated, solve};
use crate::{assert_close, carry_on, is_stand_in};
use fastrand::Rng;
use oxsolve_solvers::laplace::{Conductivity, Contact, Edge, Fill, Grading, Multigrid, Problem, Region, Shape};
use oxsolve_solvers::{Queue, Result, Stop};
use oxsolve_testkit::{Outcome, on_every_backend};
use std::f64::consts::{PI, TAU};

fn slab(from: f64, to: f64, fill: Fill) -> Region<'static, 2> {
    Region::new(Shape::Box { from: [-9.0, from], to: [9.0, to] }, fill)
}

/// Nearly in the middle of the unit square, and on no line of its grid.
fn disc(radius: f64, fill: Fill) -> Region<'static, 2> {
    Region::new(Shape::Sphere { center: [0.5013; 2], radius }, fill)
}

fn unit_square(cells: usize, regions: Vec<Region<'static, 2>>) -> Problem<'static, 2> {
    let mut problem = insulated([cells; 2]);
    (problem.spacing, problem.regions) = ([1.0 / cells as f64; 2], regions);
    problem
}

/// Layers of any thickness across a unit square of unequal cells, each as its ends and its conductivity.
fn random_layers(random: &mut Rng) -> (Problem<'static, 2>, Vec<[f64; 3]>) {
    let mut problem = insulated([random.usize(2..6), random.usize(2..12)]);
    problem.widths = problem.size.map(|cells| {
        let widths: Vec<_> = (0..cells).map(|_| 0.1 + random.f64()).collect();
        widths.iter().map(|width| width / widths.iter().sum::<f64>()).collect()
    });
    let mut ends: Vec<_> =
        (0..random.usize(1..12)).map(|_| 1e-6 + 0.999 * random.f64().powi(3)).chain([0.0, 1.0]).collect();
    ends.sort_by(f64::total_cmp);
    let layers: Vec<_> = ends.windows(2).map(|ends| [ends[0], ends[1], 1e5_f64.powf(random.f64())]).collect();
    let layer = |(number, &[from, to, k]): (usize, &[f64; 3])| {
        slab(from, to, Fill::Solid).conductivity(k).name(&number.to_string())
    };
    problem.regions = layers.iter().enumerate().map(layer).collect();
    (problem, layers)
}

fn layers_of_any_thickness_are_exact(queue: &Queue) -> Outcome {
    for seed in 0..if is_stand_in(queue) { 2 } else { 40 } {
        let mut random = Rng::with_seed(seed);
        let ((mut problem, layers), ranks) = (random_layers(&mut random), 1 + seed as usize % 2);
        problem.edges[0] = [Edge::Face(1.0.into()), Edge::Face(0.0.into())];
        let in_parallel = layers.iter().map(|[from, to, k]| (to - from) * k).sum();
        assert_close(solve(queue, &problem, By::Multigrid, ranks, 1e-11)?.summary.heat_flow[0][0], in_parallel, 1e-9);

        let joint = 1e-3 * random.f64();
        problem.contacts.push(Contact::new(["0", "1"], joint));
        problem.edges =
            [[Edge::Insulated, Edge::Insulated], [Edge::Face(1.0.into()), Edge::Convective { h: 50.0, ambient: 0.0 }]];
        let up_to = |x: f64| {
            let within = layers.iter().map(|[from, to, k]| (x.clamp(*from, *to) - from) / k);
            within.sum::<f64>() + if x > layers[0][1] { joint } else { 0.0 }
        };
        // Inside, on an interface, and on both edges.
        let places = [random.f64(), layers[1][1], 0.0, 1.0];
        problem.probes = places.map(|x| [random.f64(), x]).into();
        let (summary, flow) = (solve(queue, &problem, By::Multigrid, ranks, 1e-11)?.summary, 1.0 / (up_to(1.0) + 0.02));
        assert_close(summary.heat_flow[1][0], flow, 1e-9);
        summary.probes.iter().zip(places).for_each(|(&found, x)| assert_close(found, 1.0 - flow * up_to(x), 1e-6));
        for ([from, to, _], found) in layers.iter().zip(&summary.regions) {
            // A layer that has its cell's node away from the centre may differ from that by its own drop.
            let (middle, drop) = (1.0 - flow * up_to(0.5 * (from + to)), flow * (up_to(*to) - up_to(from + 1e-12)));
            assert!((found.unwrap().mean - middle).abs() < 0.5 * drop + 0.02, "{seed}: {found:?}, {middle}");
        }
    }
    Ok(())
}

/// They may be thinner than a cell, or have no centre between them.
fn electrodes_and_fluids_hold_at_their_surfaces(queue: &Queue) -> Outcome {
    for seed in 0..if is_stand_in(queue) { 2 } else { 40 } {
        let mut random = Rng::with_seed(seed);
        let [gap, thickness] = [0.4, 0.1].map(|most| most * random.f64().powi(2));
        let (start, h) = (0.2 + 0.2 * random.f64(), if seed % 2 == 0 { f64::INFINITY } else { 7.0 });
        let cold = if h.is_finite() { Fill::Fluid { h, ambient: 0.0 } } else { Fill::Fixed(0.0) };
        let mut problem =
            unit_square(10, vec![slab(start - thickness, start, Fill::Fixed(1.0)), slab(start + gap, 0.9, cold)]);
        problem.probes = vec![[0.3, start], [0.7, start + 0.5 * gap]];
        let (summary, flow) =
            (solve(queue, &problem, By::Multigrid, 1 + seed as usize % 3, 1e-12)?.summary, 1.0 / (gap + 1.0 / h));
        assert_close(summary.region_heat_flow[0], flow, 1e-8);
        assert_close(summary.region_heat_flow[1], -flow, 1e-8);
        assert_close(summary.probes[0], 1.0, 1e-9);
        assert_close(summary.probes[1], 1.0 - 0.5 * gap * flow, 1e-6);
    }
    Ok(())
}

#[test]
fn a_layer_within_one_cell_has_its_own_temperature() -> Outcome {
    let mut problem = unit_square(10, vec![slab(0.41, 0.42, Fill::Solid).conductivity(1e-3).name("paste")]);
    problem.edges[1] = [Edge::Face(1.0.into()), Edge::Face(0.0.into())];
    let summary = solve(&Queue::serial(), &problem, By::Multigrid, 1, 1e-12)?.summary;
    assert_close(summary.regions[0].unwrap().mean, 1.0 - 5.41 / 10.99, 1e-9);
    Ok(())
}

#[test]
fn a_power_stays_on_its_side_of_a_thin_gap() -> Outcome {
    let mut problem = unit_square(10, vec![slab(0.43, 0.44, Fill::Void), slab(0.39, 0.43, Fill::Heated(1.0))]);
    problem.edges[1] = [Edge::Face(0.0.into()), Edge::Face(0.0.into())];
    assert_close(solve(&Queue::serial(), &problem, By::Multigrid, 2, 1e-12)?.summary.heat_flow[1][0], -1.0, 1e-5);
    // No node can take these.
    for region in [slab(0.4, 0.43, Fill::Heated(1.0)), slab(0.61, 0.62, Fill::Heated(1.0)).conductivity(1e-3)] {
        problem.regions[1] = region;
        assert!(problem.check::<f64>().unwrap_err().to_string().contains("thinner than the cells"));
    }
    Ok(())
}

#[test]
fn two_fluids_on_one_face_each_give_their_heat() -> Outcome {
    let fluid = |from, to, ambient| {
        Region::new(Shape::Box { from: [from, 0.0], to: [to, 2.0] }, Fill::Fluid { h: 1e-4, ambient })
    };
    let mut problem = insulated([1, 10]);
    problem.regions = vec![fluid(0.0, 0.4, 100.0), fluid(0.4, 1.0, 0.0)];
    let summary = solve(&Queue::serial(), &problem, By::Multigrid, 1, 1e-12)?.summary;
    assert_close(summary.region_heat_flow[0], 0.4e-4 * 60.0, 1e-3);
    assert_close(summary.region_heat_flow[1], -summary.region_heat_flow[0], 1e-9);
    Ok(())
}

#[test]
fn three_electrodes_between_two_centres_are_refused() {
    let plates = [(0.0, 0.46, 1.0), (0.47, 0.48, 0.0), (0.495, 0.8, 0.0)];
    let problem = unit_square(10, plates.map(|(from, to, value)| slab(from, to, Fill::Fixed(value))).into());
    let refusal = Multigrid::<f64, 2>::new(&Queue::serial(), &problem).err().unwrap().to_string();
    assert!(refusal.contains("between two other"), "{refusal}");
}

#[test]
fn a_thin_wire_is_joined_to_round_electrodes_at_any_angle() -> Outcome {
    for degrees in [0.0, 10.0, 30.0, 45.0, 71.0_f64] {
        let (from, (sine, cosine)) = ([0.113, 0.107], degrees.to_radians().sin_cos());
        let to = [from[0] + 0.75 * cosine, from[1] + 0.75 * sine];
        let electrode = |center, value| Region::new(Shape::Sphere { center, radius: 0.06 }, Fill::Fixed(value));
        let wire = Region::new(Shape::Cylinder { from, to, radius: 0.004 }, Fill::Solid).conductivity(1e6);
        let problem = unit_square(50, vec![wire, electrode(from, 1.0), electrode(to, 0.0)]);
        let summary = solve(&Queue::serial(), &problem, By::Multigrid, 1, 1e-8)?.summary;
        assert_close(summary.region_heat_flow[1], 8e3 / 0.63, 0.15);
    }
    Ok(())
}

/// The joint lies off the planes of the grid, and the lower block reaches beyond the upper one.
#[test]
fn no_heat_passes_around_the_end_of_a_joint() -> Outcome {
    let mut exact = 0;
    for seed in 0..150 {
        let mut random = Rng::with_seed(seed);
        let [height, left, right] = [0.5, 0.3, 0.65].map(|least| least + 0.05 * random.f64());
        let [upper, lower] = [(); 2].map(|()| 1e4 * 10_f64.powf(random.f64()));
        let block = |from, to, k: f64| Region::new(Shape::Box { from, to }, Fill::Solid).conductivity(k);
        let die = block([0.0, left], [height, right], upper).name("die");
        let mut problem = unit_square(20, vec![block([height, 0.0], [1.0, 1.0], lower).name("sink"), die]);
        (problem.conductivity, problem.edges[0]) = (1e-6.into(), [Edge::Face(1.0.into()), Edge::Face(0.0.into())]);
        match seed % 3 {
            0 => problem.contacts.push(Contact::new(["die", "sink"], 1.0)),
            1 => problem.regions.push(block([height, left], [height + 5e-3, right], 5e-3)),
            _ => problem.regions.push(block([height - 5e-3, left], [height, right], 5e-3)),
        }
        let flow = solve(&Queue::serial(), &problem, By::Multigrid, 1, 1e-8)?.summary.heat_flow[0][0];
        // A short would carry thousands, and a cell at each end carries 0.1.
        assert!((flow - (right - left)).abs() < 0.1, "{seed}: {flow}, and not {}", right - left);
        exact += usize::from((flow - (right - left)).abs() < 1e-3);
    }
    assert!(exact >= 135, "{exact}");
    Ok(())
}

#[test]
fn conductors_that_the_cells_cannot_tell_apart_are_refused() {
    let foil = |from, to| Region::new(Shape::Box { from, to }, Fill::Solid).conductivity(1e3);
    let refusal = |regions| {
        let mut problem = unit_square(10, regions);
        problem.edges[1] = [Edge::Face(1.0.into()), Edge::Face(0.0.into())];
        Multigrid::<f64, 2>::new(&Queue::serial(), &problem).err().unwrap().to_string()
    };
    assert!(refusal(vec![foil([0.21, 0.0], [0.23, 0.7]), foil([0.26, 0.3], [0.28, 1.0])]).contains("would short"));
    assert!(refusal(vec![disc(0.02, Fill::Fixed(1.0))]).contains("radius"));
}

#[test]
fn a_contact_leaves_a_curved_film_as_it_is() -> Outcome {
    let (air, sheath) = (disc(9.0, Fill::Fluid { h: 0.1, ambient: 0.0 }), disc(0.4, Fill::Solid).name("sheath"));
    let mut problem = unit_square(40, vec![air, sheath.conductivity(0.02), disc(0.3, Fill::Heated(1.0)).name("core")]);
    problem.regions[2].conductivity = Some(40.0.into());
    problem.contacts.push(Contact::new(["sheath", "core"], 1.0));
    problem.probes = vec![[0.5013; 2], [0.5013, 0.9013]];
    let (probes, film) = (solve(&Queue::serial(), &problem, By::Multigrid, 1, 1e-8)?.summary.probes, 25.0 / TAU);
    assert_close(probes[0], film + ((4.0_f64 / 3.0).ln() / 0.02 + 1.0 / 0.3) / TAU, 1e-2);
    assert_close(probes[1], film, 2e-2);
    Ok(())
}

/// Rayleigh's series, as Perrins, McKenzie and McPhedran extended it, for cylinders that fill 0.35 of a square array.
#[test]
fn an_array_of_cylinders_has_its_conductivity_at_any_contrast() -> Outcome {
    let (share, radius) = (0.35_f64, (0.35 / PI).sqrt());
    let solid = disc(radius, Fill::Solid);
    let cases = [0.001, 0.3, 3.0, 10.0, 1000.0].map(|k| (k, solid.clone().conductivity(k)));
    for (k, region) in cases
        .into_iter()
        .chain([(0.0, disc(radius, Fill::Void)), (1e12, solid.clone().conductivity(Conductivity::Perfect))])
    {
        let b = (k + 1.0) / (k - 1.0);
        let higher = 0.305827 * share.powi(4) * b / (b * b - 1.402958 * share.powi(8)) + 0.013362 * share.powi(8) / b;
        let mut problem = unit_square(80, vec![region]);
        (problem.edges, problem.gradient) = ([(); 2].map(|()| [Edge::Periodic, Edge::Periodic]), [-3.0, 4.0]);
        let mut solver = Multigrid::<f64, 2>::new(&Queue::serial(), &problem)?;
        assert_eq!(solver.run(Stop::at_tolerance(1e-8, 40), carry_on)?.outcome, oxsolve_solvers::Outcome::Converged);
        assert_close(solver.effective_conductivity()?.unwrap(), 1.0 + 2.0 * share / (b - share - higher), 2e-3);
    }
    Ok(())
}

#[test]
fn a_coaxial_line_is_of_second_order() -> Outcome {
    let error = |cells| -> Result<f64> {
        let regions = vec![disc(9.0, Fill::Fixed(0.0)), disc(0.45, Fill::Solid), disc(0.15, Fill::Fixed(1.0))];
        let charges =
            solve(&Queue::serial(), &unit_square(cells, regions), By::Multigrid, 2, 1e-10)?.summary.region_heat_flow;
        assert_close(charges[0], -charges[2], 1e-8);
        Ok(charges[2] * 3.0_f64.ln() / TAU - 1.0)
    };
    let (coarse, fine) = (error(40)?, error(160)?);
    assert!(fine.abs() < 1e-4 && coarse / fine > 12.0, "{coarse}, {fine}");
    Ok(())
}

/// A staircase would have 4 / π of the area.
fn films_and_contacts_have_the_area_of_a_curved_surface(queue: &Queue) -> Outcome {
    let core = disc(0.25, Fill::Heated(1.0)).conductivity(2.0).name("core");
    let mut cooled = unit_square(60, vec![disc(9.0, Fill::Fluid { h: 0.1, ambient: 0.0 }), core.clone()]);
    cooled.probes.push([0.5013; 2]);
    let rise = 1.0 / (8.0 * PI) + 10.0 / (TAU * 0.25);
    assert_close(solve(queue, &cooled, By::Multigrid, 1, 1e-8)?.summary.probes[0], rise, 1e-3);

    let mut joined = unit_square(60, vec![disc(9.0, Fill::Fixed(0.0)), disc(0.45, Fill::Solid).name("ring"), core]);
    joined.contacts.push(Contact::new(["ring", "core"], 10.0));
    let ring = |radius: f64| (0..12).map(move |n| [f64::cos, f64::sin].map(|of| 0.5013 + radius * of(n as f64)));
    joined.probes = ring(0.2499).chain(ring(0.2501)).collect();
    let (summary, outside) = (solve(queue, &joined, By::Multigrid, 1, 1e-8)?.summary, 1.8_f64.ln() / TAU);
    let (core, inside) = (summary.regions[2].unwrap(), outside + 10.0 / (TAU * 0.25));
    assert_close(core.max, rise + outside, 1e-2);
    summary.probes[..12].iter().chain([&core.min]).for_each(|&found| assert_close(found, inside, 1e-2));
    assert!(summary.probes[12..].iter().all(|found| (found - outside).abs() < 0.015), "{:?}", summary.probes);
    Ok(())
}

/// Each would be off by orders of magnitude if a cut cell's node were in the wrong material.
#[test]
fn thin_conductors_conduct_and_thin_barriers_do_not_leak() -> Outcome {
    let solved =
        |problem: &Problem<2>| solve(&Queue::serial(), problem, By::Multigrid, 1, 1e-8).map(|solved| solved.summary);
    let strip = Shape::Cylinder { from: [0.0, -1.0], to: [0.9, 2.0], radius: 0.01 };
    let mut problem = unit_square(20, vec![Region::new(strip, Fill::Solid).conductivity(1e7)]);
    problem.edges[1] = [Edge::Face(1.0.into()), Edge::Face(0.0.into())];
    assert_close(solved(&problem)?.heat_flow[1][0], 2e5 / 1.0_f64.hypot(0.3), 0.05);

    let block = |margin: f64, fill| {
        Region::new(Shape::Box { from: [0.213 - margin, 0.307 - margin], to: [0.713 + margin, 0.757 + margin] }, fill)
    };
    problem.regions =
        vec![block(0.002, Fill::Solid).conductivity(2e-6), block(0.0, Fill::Heated(1.0)).conductivity(1.0)];
    assert_close(solved(&problem)?.max, 1000.0 / 1.908, 0.06);

    // A heated wire in still air, whose edges cut cells.
    problem.regions =
        vec![Region::new(Shape::Box { from: [0.41, 0.0], to: [0.607, 1.0] }, Fill::Heated(1.0)).conductivity(1.0)];
    (problem.conductivity, problem.edges[1][0]) = (1e-6.into(), Edge::Face(0.0.into()));
    assert_close(solved(&problem)?.max, 0.125 / 0.197, 1e-3);
    Ok(())
}

fn voids_hold_nan_and_so_do_the_islands_in_them(queue: &Queue) -> Outcome {
    let band = |from: f64, to: f64, fill| Region::new(Shape::Box { from: [from, 0.0], to: [to, 1.0] }, fill);
    let mut problem = unit_square(20, vec![band(0.23, 1.0, Fill::Void), disc(0.1, Fill::Solid)]);
    problem.edges[1] = [Edge::Face(1.0.into()), Edge::Flux(-2.0)];
    for ranks in [1, 4] {
        let solved = solve(queue, &problem, By::Multigrid, ranks, 1e-10)?;
        assert_close(solved.summary.heat_flow[1][0], 0.46, 1e-8);
        assert!(solved.field.indexed_iter().all(|(at, t)| t.is_nan() == (at[0] > 4)));
        assert_close(solved.summary.min, -0.95, 1e-8);
    }
    problem.regions[1].fill = Fill::Heated(1.0);
    let refusal = Multigrid::<f64, 2>::new(queue, &problem).err().unwrap().to_string();
    assert!(refusal.contains("no steady state"), "{refusal}");
    Ok(())
}

#[test]
fn a_fitted_grid_has_a_plane_on_every_face_and_keeps_its_limits() -> Outcome {
    for seed in 0..50 {
        let mut random = Rng::with_seed(seed);
        let (mut problem, layers) = random_layers(&mut random);
        let least = 0.02 * 0.01_f64.powf(random.f64());
        problem.fit_grid(Grading { extent: [2.0, 1.0], min_spacing: [least; 2], max_spacing: [0.1, 0.02] })?;
        let widths = &problem.widths[1];
        let planes: Vec<f64> = (0..=widths.len()).map(|count| widths[..count].iter().sum()).collect();
        assert!(layers.iter().all(|[_, end, _]| planes.iter().any(|plane| (plane - end).abs() < 2e-9)));
        assert!(widths.iter().all(|&width| width <= 0.02 * (1.0 + 1e-8)) && problem.size[1] == widths.len());
        let across = &problem.widths[0];
        assert!(across[0] < 1.3 * least && across.windows(2).all(|pair| pair[1] < 1.21 * pair[0]), "{across:?}");
        assert_close(problem.extent()[0], 2.0, 1e-12);
    }
    Ok(())
}

on_every_backend!(
    layers_of_any_thickness_are_exact,
    electrodes_and_fluids_hold_at_their_surfaces,
    films_and_contacts_have_the_area_of_a_curved_surface,
    voids_hold_nan_and_so_do_the_islands_in_them,
);
