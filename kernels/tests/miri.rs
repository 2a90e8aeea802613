//! The unsafe code of the `serial` and `cpu` backends, at sizes that Miri can run. `scripts/miri` does so.
//!
//! Each test checks its answer too, so it also runs as an ordinary one.

use ndarray::{Array2, s};
use oxsolve_kernels::comm::{Domain, Ghosts};
use oxsolve_kernels::vector::{copy, fill, sum};
use oxsolve_kernels::{
    ArgMax, Atomic, Blocks, Boundary, Callable, Colour, Coloured, DeviceFn, Distinct, Error, Field, Index, Launch,
    Located, Max, Near, Or, Pipeline, Plain, Queue, Result, Row, Rows, Scattered, Schedule, Script, Stencil, Stop, Sum,
    Table, apply, device, kernel, scope,
};
use oxsolve_testkit::{Outcome, on_ranks};
use std::ops::ControlFlow;

/// Enough for a wide block, a narrow one and a single point.
const POINTS: usize = 21;

/// Runs each test alone, on three threads, and on a device with memory of its own.
macro_rules! on_the_host {
    ($($test:ident),+ $(,)?) => {$(
        mod $test {
            oxsolve_testkit::on_every_backend!(@one $test serial);
            oxsolve_testkit::on_every_backend!(@one $test cpu);
            oxsolve_testkit::on_every_backend!(@one $test deferred);
        }
    )+};
}

on_the_host!(
    threads_share_steps_and_reductions,
    padded_values_and_strided_views_move,
    tables_rows_and_atomics_stay_in_bounds,
    points_write_their_own_parts,
    host_arrays_are_lent_and_given_back,
    passes_agree_with_single_sweeps,
    ranks_exchange_ghosts,
);

fn tiles_of(points: usize) -> Schedule {
    Schedule::new().tile([points])
}

#[kernel]
fn count(x: &mut f64, at: Index, total: &mut Sum<f64>, best: &mut ArgMax<f64>, any: &mut Or) {
    *x += at[0] as f64;
    total.add(*x);
    best.add(*x, at[0]);
    any.add(*x > 100.0);
}

fn threads_share_steps_and_reductions(queue: &Queue) -> Outcome {
    let (mut x, mut total) = (queue.zeros::<f64>(3 * POINTS)?, queue.scalar(0.0)?);
    let (mut best, mut any) = (queue.scalar(Located::default())?, queue.scalar(false)?);
    let step = Launch::new(x.len(), count(&mut x, &mut total, &mut best, &mut any).with(tiles_of(POINTS)))?;
    let graph = queue.record([step.clone(), step.clone(), step.unless(&any)?])?;
    graph.replay()?;
    assert_eq!((total.read()?, best.read()?.index, any.read()?), (62.0 * 63.0, 62, true));
    // Another queue has a thread of its own, and must wait for this one.
    queue.numbered(1)?.launch(x.len(), fill(&mut x, 1.0).with(tiles_of(POINTS)))?;
    queue.launch(x.len(), sum(&x, &mut total))?;
    assert_eq!(total.read()?, 63.0);
    Ok(())
}

#[derive(Debug, Clone, Copy, PartialEq, Plain)]
#[repr(C)]
struct Padded {
    is_on: bool,
    slope: f64,
}

fn padded_values_and_strided_views_move(queue: &Queue) -> Outcome {
    let value = Padded { is_on: true, slope: 2.0 };
    let (mut a, mut b) = (Field::zeros(queue, [2, POINTS], 1)?, Field::<Padded, 2>::zeros(queue, [2, 11], 0)?);
    queue.launch([2, 1], fill(&mut a, value))?;
    queue.launch([2, 11], copy(&mut b, a.view().reversed(1)?.step_by([1, 2])?))?;
    assert_eq!(b.view().slice([0..2, 10..11])?.to_vec()?, [value; 2]);
    assert_eq!(a.view().with_halo().to_vec()?.iter().filter(|each| each.is_on).count(), 2);
    Ok(())
}

#[device]
fn look_up(by: Padded, place: (Table<f64>, usize)) -> f64 {
    by.slope * place.0[place.1]
}

impl Callable for Padded {
    type Input = (Table<f64>, usize);
    type Output = f64;
    const FUNCTION: DeviceFn<Self> = DeviceFn::new(look_up::call);
}

#[kernel]
fn gather(y: &mut f64, columns: Row<u32>, x: Table<f64>, by: Padded, visits: &mut Atomic<u32>) {
    *y = columns.sum(|j| apply(by, (x, columns[j] as usize)));
    visits.add(0, 1);
}

fn tables_rows_and_atomics_stay_in_bounds(queue: &Queue) -> Outcome {
    let (columns, offsets) = (queue.upload(&[1_u32; 20])?, queue.upload(&[0_u32, 0, 1, 20])?);
    let (mut y, mut visits, by) = ([0.0; 3], [0], Padded { is_on: true, slope: 2.0 });
    let mut run = |x: &[f64]| {
        queue.launch(3, gather(&mut y, Rows::new(&columns, &offsets), x, by, &mut visits).with(tiles_of(1)))
    };
    assert!(matches!(run(&[5.0]), Err(Error::Fault { .. })));
    run(&[5.0, 1.5])?;
    assert!(y == [0.0, 3.0, 57.0] && visits[0] >= 3);
    Ok(())
}

fn points_write_their_own_parts(queue: &Queue) -> Outcome {
    #[kernel]
    fn spread(line: &mut [u16], to: &mut Scattered<u16>, pair: [&mut u16; 2]) {
        line[line.len() - 1] += 1;
        (*to, *pair[0], *pair[1]) = (line.len() as u16, 5, 6);
    }
    #[kernel]
    fn relax(u: &mut Coloured<u16, 1, 1>) {
        *u += u[[-1]] + u[[1]];
    }
    let (mut lines, mut to, mut pair) = ([0; 5], [0; 4], [[0; 3]; 2]);
    let places = Distinct::new(queue, &[3_u32, 0, 1], 4)?;
    queue.launch(3, spread(Blocks::of(&mut lines, [2]), places.scatter(&mut to), &mut pair).with(tiles_of(1)))?;
    queue.launch(1..4, relax(Colour::of(&mut lines, 0)).with(tiles_of(1)))?;
    assert_eq!((lines, to, pair), ([0, 1, 2, 1, 1], [2, 1, 0, 2], [[5; 3], [6; 3]]));
    Ok(())
}

fn host_arrays_are_lent_and_given_back(queue: &Queue) -> Outcome {
    let mut grid = Array2::<u16>::zeros([3, 4]);
    queue.data("strided", |data| {
        let mut part = data.copy("part", grid.slice_mut(s![..;-1, ..;2]))?;
        queue.launch([3, 2], fill(&mut part, 7))?;
        part.on_host([0..1, 0..1], |mut corner| corner.fill(1))?;
        assert_eq!(part.update_host(..)?.sum(), 36);
        Ok(())
    })?;
    assert_eq!((grid[[2, 0]], grid.sum()), (1, 36));

    let (mut pinned, mut back, mut device) = (queue.pinned::<u16>(12)?, [0; 12], queue.zeros(12)?);
    Pipeline::new(queue).queues(2).chunk(5).run(12, copy(&mut pinned, grid.as_slice().unwrap()))?;
    let upload = queue.numbered(1)?.start_upload(device.view_mut(), pinned)?;
    scope(|scope| scope.download(&queue.numbered(2)?, &mut back, device.view()))?;
    assert_eq!([&back[..], &upload.wait()?], [grid.as_slice().unwrap(); 2]);
    Ok(())
}

#[kernel]
fn smooth(next: [&mut f64; 2], u: [Near<f64, 2, 1>; 2], source: &f64, at: Index<2>, step: u64, largest: &mut Max<f64>) {
    for q in 0..2 {
        *next[q] = 0.5 * (u[q][[-1, -1]] + u[1 - q][[1, 1]]) + *source + (at[0] * at[1] + q + step as usize) as f64;
        largest.add(*next[q]);
    }
}

fn passes_agree_with_single_sweeps(queue: &Queue) -> Outcome {
    let solve = |ranks: usize, depth: usize| {
        let blocks = on_ranks(ranks, |communicator| -> Result<_> {
            let domain = Domain::split([6, 5], communicator)?;
            let edges = [Boundary::Mirror, Boundary::Odd].map(|low| [[Boundary::Periodic; 2], [low, Boundary::Fixed]]);
            let [source, u, v] = [0, 1, 1].map(|halo| Field::<f64, 2>::zeros(queue, domain.block().shape(), halo));
            let (source, schedule) = (source?, Schedule::new().sweeps_per_pass(depth));
            let mut stencil = Stencil::with_clock(domain, [u?, v?], edges, |next, u, largest, clock| {
                smooth(next, u, &source, clock.step, largest).with(schedule)
            })?;
            assert_eq!(stencil.sweeps_per_pass(), depth);
            stencil.run(Stop::after(4), |_| ControlFlow::Continue(()))?;
            stencil.field()[1].to_vec()
        });
        blocks.into_iter().collect::<Result<Vec<_>>>().map(|blocks| blocks.concat())
    };
    // One rank would record whole batches of sweeps, which takes Miri minutes.
    assert_eq!(solve(2, 2)?, solve(2, 1)?);
    Ok(())
}

fn ranks_exchange_ghosts(queue: &Queue) -> Outcome {
    let found = on_ranks(2, |ranks| -> Result<_> {
        let mut ghosts = Ghosts::new(queue, ranks.clone(), 1, &[1 - ranks.rank()], false)?;
        let (own, mut script) = (queue.upload(&[7 + ranks.rank() as u8])?, Script::new(queue, ranks));
        ghosts.exchange(&own, &mut script, |_| Result::<()>::Ok(()))?;
        script.compile()?.run()?;
        ghosts.values().to_vec()
    });
    assert_eq!(found.into_iter().collect::<Result<Vec<_>>>()?, [[8], [7]]);
    Ok(())
}
