//! Odd and user-defined walls, and structs as elements, against plain loops over the whole grid.

use crate::assert_refused;
use Boundary::{Fixed, Mirror, Odd, Periodic};
use ndarray::{Array2, Array3, Slice, s};
use oxsolve_kernels::comm::{Domain, Halo, Halos, Split};
use oxsolve_kernels::vector::{copy, sum};
use oxsolve_kernels::{Boundary, Field, Index, Max, Near, Plain, Queue, Result, Schedule, Stencil, Stop, Wall};
use oxsolve_kernels::{device, kernel};
use oxsolve_testkit::{Outcome, first_of, on_every_backend, on_ranks};
use std::array::from_fn;
use std::ops::ControlFlow::Continue;

/// No two of these commute, so a corner shows their order.
#[device]
fn shifted(image: i64, at: [i64; 3], by: i64) -> i64 {
    3 * image + 100 * at[0] + 10 * at[1] + at[2] + by
}

#[kernel]
fn shift(ghost: &mut i64, image: &i64, at: Index<3>, by: i64) {
    *ghost = shifted(*image, [at[0] as i64, at[1] as i64, at[2] as i64], by);
}

/// `None` stands for a wall of `shift`.
type Ends = [[Option<Boundary>; 2]; 3];

/// The value at any `index` of the grid or its halo: periodic axes wrap, and the first axis's wall is the outermost.
fn value_at(start: &Array3<i64>, halo: i64, ends: Ends, mut index: [i64; 3]) -> i64 {
    let shape: [i64; 3] = from_fn(|axis| start.shape()[axis] as i64 - 2 * halo);
    for axis in (0..3).filter(|&axis| ends[axis][0] == Some(Periodic)) {
        index[axis] = index[axis].rem_euclid(shape[axis]);
    }
    for axis in (0..3).filter(|&axis| !(0..shape[axis]).contains(&index[axis])) {
        let (side, mut image) = (usize::from(index[axis] >= 0), index);
        image[axis] = [-1, 2 * shape[axis] - 1][side] - index[axis];
        match ends[axis][side] {
            Some(Mirror) => return value_at(start, halo, ends, image),
            Some(Odd) => return -value_at(start, halo, ends, image),
            None => return shifted(value_at(start, halo, ends, image), image, (2 * axis + side) as i64),
            _ => {}
        }
    }
    start[index.map(|index| (index + halo) as usize)]
}

fn walls_fill_faces_edges_and_corners_on_any_ranks(queue: &Queue) -> Outcome {
    let mut random = fastrand::Rng::with_seed(8);
    let choices = [Some(Fixed), Some(Mirror), Some(Odd), None, None];
    let cases = if matches!(queue.device().backend, "serial" | "deferred" | "cuda") { 80 } else { 6 };
    for case in 0..cases {
        let grid: [usize; 3] = if case % 3 == 0 { [1; 3] } else { from_fn(|_| random.usize(1..=2)) };
        let (halo, shape) = (random.usize(1..=2), grid.map(|ranks| random.usize(2 * ranks..2 * ranks + 4)));
        let ends: Ends = from_fn(|_| match random.usize(..4) {
            0 => [Some(Periodic); 2],
            _ => from_fn(|_| choices[random.usize(..choices.len())]),
        });
        let start = Array3::from_shape_simple_fn(shape.map(|length| length + 2 * halo), || random.i64(1..1000));
        let walls: [[Wall<i64, 3>; 2]; 3] = from_fn(|axis| {
            from_fn(|side| match ends[axis][side] {
                Some(boundary) => boundary.into(),
                None => Wall::new(move |ghost, image| shift(ghost, image, (2 * axis + side) as i64)),
            })
        });

        let outcomes = on_ranks(grid.iter().product(), |communicator| -> Result<()> {
            let domain = Domain::split(shape, Split::new(communicator).ranks_per_axis(grid))?;
            let (first, end) = (domain.block().start(), domain.block().end());
            let own = start.slice_each_axis(|along| Slice::from(first[along.axis.0]..end[along.axis.0] + 2 * halo));
            let expected = Array3::from_shape_fn(own.dim(), |local| {
                let index = from_fn(|axis| (first[axis] + <[usize; 3]>::from(local)[axis]) as i64 - halo as i64);
                value_at(&start, halo as i64, ends, index)
            });
            let mut field = Field::zeros(queue, domain.block().shape(), halo)?;
            field.view_mut().with_halo().assign(&own)?;
            let mut halos = Halos::new(&domain, &[Halo::of(&mut field, walls.clone())])?;
            for _ in 0..2 {
                halos.exchange()?;
                assert!(field.view().with_halo().to_array()? == expected, "{shape:?} as {grid:?}, with {ends:?}");
            }
            Ok(())
        });
        outcomes.into_iter().collect::<Result<()>>()?;
    }
    Ok(())
}

#[derive(Debug, Clone, Copy, PartialEq, Plain)]
#[repr(C)]
struct Flow {
    depth: i32,
    down: i32,
    across: i32,
}

#[device]
fn stirred(corner: Flow, opposite: Flow, beside: Flow) -> Flow {
    let depth = (corner.depth + 2 * opposite.down + 3 * beside.across) % 1009;
    Flow { depth, down: (corner.across - beside.depth) % 1009, across: (opposite.across + corner.down) % 1009 }
}

#[kernel]
fn stir(next: &mut Flow, flow: Near<Flow, 2, 1>, deepest: &mut Max<i32>) {
    *next = stirred(flow[[-1, -1]], flow[[1, 1]], flow[[0, 1]]);
    deepest.add(next.depth);
}

#[kernel]
fn reflect(ghost: &mut Flow, image: &Flow, signs: [i32; 2]) {
    *ghost = Flow { depth: image.depth, down: signs[0] * image.down, across: signs[1] * image.across };
}

fn a_struct_is_swept_between_walls_that_flip_one_component(queue: &Queue) -> Outcome {
    let (mut random, [rows, columns]) = (fastrand::Rng::with_seed(9), [7, 50]);
    let mut number = || random.i32(-999..1000);
    let start = Array2::from_shape_simple_fn([rows, columns], || Flow { depth: number(), down: number(), across: 1 });
    let mut expected = start.clone();
    for _ in 0..5 {
        let at = |i: isize, j: isize| {
            let inside = [i.clamp(0, rows as isize - 1), j.clamp(0, columns as isize - 1)];
            let flow = expected[inside.map(|index| index as usize)];
            let [down, across] = [i == inside[0], j == inside[1]].map(|is_inside| if is_inside { 1 } else { -1 });
            Flow { down: down * flow.down, across: across * flow.across, ..flow }
        };
        expected = Array2::from_shape_fn([rows, columns], |(i, j)| {
            let (i, j) = (i as isize, j as isize);
            stirred(at(i - 1, j - 1), at(i + 1, j + 1), at(i, j + 1))
        });
    }
    let [bank, dam] = [[-1, 1], [1, -1]].map(|signs| Wall::new(move |ghost, image| reflect(ghost, image, signs)));
    for grid in [[1, 1], [2, 2]] {
        let blocks = on_ranks(grid[0] * grid[1], |communicator| {
            let domain = Domain::split([rows, columns], Split::new(communicator).ranks_per_axis(grid))?;
            let ([top, left], [bottom, right]) = (domain.block().start(), domain.block().end());
            let field = Field::from_array(queue, &start.slice(s![top..bottom, left..right]), 1)?;
            let mut stencil = Stencil::new(domain, field, [[&bank; 2], [&dam; 2]], |next, flow, deepest| {
                stir(next, flow, deepest).with(Schedule::new().sweeps_per_pass(4))
            })?;
            assert_eq!(stencil.sweeps_per_pass(), 1);
            assert!(stencil.why_fewer_sweeps().unwrap().contains("wall"));
            let report = stencil.run(Stop::after(5), |_| Continue(()))?;
            assert_eq!(report.value, f64::from(expected.iter().map(|flow| flow.depth).max().unwrap()));
            stencil.domain().gather(stencil.field())
        });
        assert!(first_of(blocks)?.iter().eq(&expected), "on {grid:?} ranks");
    }
    Ok(())
}

#[test]
fn a_sine_between_odd_walls_decays_as_its_closed_form() -> Outcome {
    #[kernel]
    fn diffuse(next: &mut f64, u: Near<f64, 1, 1>) {
        *next = 0.25 * u[[-1]] + 0.5 * u[[0]] + 0.25 * u[[1]];
    }
    let angle = std::f64::consts::PI / 20.0;
    let sine = ndarray::Array1::from_shape_fn(20, |i| (angle * (i as f64 + 0.5)).sin());
    let field = Field::from_array(&Queue::serial(), &sine, 1)?;
    let mut stencil = Stencil::<f64, 1>::new(Domain::whole([20])?, field, [[Odd; 2]], |next, u, _| {
        diffuse(next, u).with(Schedule::new().sweeps_per_pass(4))
    })?;
    assert_eq!(stencil.sweeps_per_pass(), 4);
    stencil.run(Stop::after(100), |_| Continue(()))?;
    let errors = stencil.field().to_array()? - sine * (0.5 + 0.5 * angle.cos()).powi(100);
    assert!(errors.iter().all(|error| error.abs() < 1e-13), "{errors}");
    Ok(())
}

#[test]
fn an_element_with_a_bool_and_padding_is_swept_on_a_lone_rank_only() {
    #[derive(Debug, Clone, Copy, PartialEq, Plain)]
    #[repr(C)]
    struct Cell {
        is_wet: bool,
        depth: f64,
    }
    #[kernel]
    fn rotate(next: &mut Cell, cell: Near<Cell, 1, 1>, deepest: &mut Max<f64>) {
        *next = cell[[-1]];
        deepest.add(next.depth);
    }
    let cells = ndarray::Array1::from_shape_fn(4, |i| Cell { is_wet: i == 0, depth: i as f64 });
    let run = |domain: Domain<1>| -> Result<_> {
        let field = Field::from_array(&Queue::serial(), &cells.slice(s![..domain.block().len()]), 1)?;
        let mut stencil = Stencil::new(domain, field, [[Periodic; 2]], |next, cell, top| {
            rotate(next, cell, top).with(Schedule::new().sweeps_per_pass(4))
        })?;
        assert_eq!(stencil.sweeps_per_pass(), 4);
        stencil.run(Stop::after(5), |_| Continue(()))?;
        stencil.domain().gather(stencil.field())
    };
    assert_eq!(run(Domain::whole([4]).unwrap()).unwrap().unwrap(), [3, 0, 1, 2].map(|i| cells[i]));
    on_ranks(2, |communicator| {
        let domain = Domain::split([4], communicator).unwrap();
        let mut flags = Field::<bool, 1>::zeros(&Queue::serial(), [2], 1).unwrap();
        assert_refused!(Halos::new(&domain, &[Halo::of(&mut flags, [[Fixed; 2]])]), "`bool`", "use an integer");
        assert_refused!(domain.gather(&flags), "`bool`", "use an integer");
        assert_refused!(run(domain), "Cell`", "padding");
    });
}

#[test]
fn bad_walls_are_refused() {
    #[kernel]
    fn accumulate(ghost: &mut f64, image: &f64) {
        *ghost += *image;
    }
    #[kernel]
    fn count(ghost: &mut f64, image: &f64, calls: &mut u32) {
        *ghost = *image;
        *calls += 1;
    }
    fn halos<T: Plain>(wall: Wall<T, 1>) -> Result<Halos> {
        let mut field = Field::zeros(&Queue::serial(), [4], 1)?;
        Halos::new(&Domain::whole([4])?, &[Halo::of(&mut field, [[&wall; 2]])])
    }
    assert_refused!(halos::<u32>(Odd.into()), "`u32`", "`Wall::new`");
    assert_refused!(halos::<Flow>(Odd.into()), "Flow`", "`Wall::new`");
    assert_refused!(halos(Wall::new(|ghost, image| accumulate(ghost, image))), "`accumulate`", "`*ghost = *image`");
    let counting = Wall::new(|ghost, image| {
        let mut calls = image.queue().zeros(1).unwrap();
        count(ghost, image, &mut calls)
    });
    assert_refused!(halos(counting), "`count`", "any other output");
    let summing = Wall::<f64, 1>::new(|ghost, image| sum(image, ghost));
    assert_refused!(halos(summing), "`sum`", "assigns the whole ghost");

    on_ranks(2, |communicator| {
        let end = if communicator.rank() == 0 { Mirror.into() } else { Wall::new(|ghost, image| copy(ghost, image)) };
        let (domain, field) = (Domain::split([4], communicator).unwrap(), Field::zeros(&Queue::serial(), [2], 1));
        let stencil = Stencil::<f64, 1>::new(domain, field.unwrap(), [[&end; 2]], |next, now, _| copy(next, now));
        assert_refused!(stencil, "[[Mirror, Mirror]]", "[[Wall, Wall]]");
    });
}

on_every_backend!(
    walls_fill_faces_edges_and_corners_on_any_ranks,
    a_struct_is_swept_between_walls_that_flip_one_component
);
