//! Problems that have no solution, or that cannot mean what they say.

use super::insulated;
use oxsolve_solvers::laplace::{Edge, Fill, Multigrid, Problem, Region, Shape};
use oxsolve_solvers::{Error, Queue};
use oxsolve_testkit::on_ranks;

fn square(from: f64, to: f64, fill: Fill) -> Region<'static, 2> {
    Region::new(Shape::Box { from: [from; 2], to: [to; 2] }, fill)
}

#[track_caller]
fn assert_refused(change: impl Fn(&mut Problem<2>), words: &[&str]) {
    let mut problem = insulated([4, 6]);
    change(&mut problem);
    let alone = problem.check::<f64>().unwrap_err().to_string();
    assert!(words.iter().all(|word| alone.contains(word)), "{alone}");
    for refusal in on_ranks(3, |ranks| Multigrid::<f64, 2>::on_ranks(&Queue::serial(), &problem, ranks).err()) {
        assert!(refusal.unwrap().to_string().contains(&alone));
    }
}

#[test]
fn bad_regions_are_named() {
    let with =
        |regions: &[Region<'static, 2>], words| assert_refused(|problem| problem.regions = regions.into(), words);
    let (solid, fluid) = (square(0.0, 1.0, Fill::Solid), Fill::Fluid { h: 1.0, ambient: 0.0 });
    with(&[solid.clone(), square(6.6, 7.4, fluid)], &["regions[1]", "covers no cell", "[4.0, 6.0]"]);
    with(&[square(3.0, 1.0, fluid)], &["regions[0]", "low corner first"]);
    with(&[square(0.0, 1.0, Fill::Heated(1.0)), square(0.0, 2.0, fluid)], &["regions[0]", "power would be lost"]);
    with(&[square(0.0, 9.0, fluid)], &["nothing is left"]);
    with(&[square(1.0, 2.0, Fill::Fixed(1.0)), square(0.0, 3.0, Fill::Solid)], &["regions[0]", "erase all of it"]);
    with(&[solid.clone().name("a"), square(2.0, 3.0, fluid).name("a")], &["regions[1]", "also named"]);
    with(&[solid.conductivity(0.0)], &["regions[0]", "conductivity is 0"]);
    with(&[square(0.0, 1.0, Fill::Fluid { h: 0.0, ambient: 0.0 })], &["regions[0]", "h is 0"]);
    with(&[Region::new(Shape::Mask(ndarray::Array2::<f64>::ones([6, 4]).into()), fluid)], &["regions[0]", "shape"]);
}

#[test]
fn bad_materials_and_edges_are_named() {
    let holed = |value: f64| ndarray::Array2::from_shape_fn([4, 6], |at| if at == (2, 5) { value } else { 1.0 });
    assert_refused(|problem| problem.conductivity = holed(-1.0).into(), &["conductivity", "[2, 5] is -1"]);
    assert_refused(|problem| problem.conductivity = holed(1e-40).into(), &["conductivity", "ratio"]);
    assert_refused(|problem| problem.edges[1][0] = Edge::Convective { h: -1.0, ambient: 0.0 }, &["left", "h is -1"]);
    assert_refused(|problem| problem.edges[0][1] = Edge::Flux(f64::NAN), &["bottom", "NaN"]);
    let huge = Multigrid::<f64, 3>::new(&Queue::serial(), &Problem::heated_plate([1 << 40; 3]));
    assert!(matches!(huge.err(), Some(Error::Kernels(oxsolve_kernels::Error::OutOfMemory { .. }))));
}

#[test]
fn powers_and_fluxes_count_in_the_balance_of_a_closed_box() {
    let heat = |problem: &mut Problem<2>| problem.regions = vec![square(0.0, 2.0, Fill::Heated(8.0))];
    assert_refused(heat, &["must balance", "8e0 flows in"]);
    let mut problem = insulated([4, 6]);
    heat(&mut problem);
    problem.edges[1][1] = Edge::Flux(-2.0);
    problem.check::<f64>().unwrap();
}
