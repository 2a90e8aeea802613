//! Partitions, collectives, and reading a split array.

use crate::assert_refused;
use ndarray::{Array3, Slice};
use oxsolve_kernels::comm::{Communicator, Domain, Incoming, OneProcess, Outgoing, Partition, collect};
use oxsolve_kernels::{Error, Max, Region, Result};
use oxsolve_testkit::{Outcome, on_ranks};
use std::array::from_fn;

#[test]
fn blocks_tile_the_grid_evenly_with_the_least_surface() {
    let mut random = fastrand::Rng::with_seed(5);
    for _ in 0..400 {
        let (shape @ [a, b, c], ranks, halo) =
            (from_fn(|_| random.usize(1..14)), random.usize(1..=36), random.usize(1..3));
        let fits = |split: &[usize; 3]| (0..3).all(|axis| split[axis] == 1 || shape[axis] / split[axis] >= halo);
        let surface = |[p, q, r]: [usize; 3]| (p - 1) * b * c + (q - 1) * a * c + 3 * (r - 1) * a * b;
        let splits = ndarray::indices([14; 3]).into_iter().map(<[usize; 3]>::from);
        let least = splits.filter(|split| split.iter().product::<usize>() == ranks).filter(fits).map(surface).min();
        let partition = Partition::constrained(shape, ranks, [0; 3], halo).ok();
        assert_eq!(partition.map(|partition| surface(partition.ranks_per_axis())), least, "{shape:?} on {ranks}");

        let Some(partition) = partition else { continue };
        let mut owners = Array3::<u8>::zeros(shape);
        for block in (0..ranks).map(|rank| partition.block(rank)) {
            block.chunks(1).for_each(|point| owners[point.start()] += 1);
            assert!((0..3).all(|axis| partition.block(0).shape()[axis] - block.shape()[axis] <= 1));
        }
        assert!(owners.iter().all(|&owners| owners == 1));
    }
}

#[test]
fn partitions_follow_the_user_and_say_why_they_cannot() -> Outcome {
    assert_eq!(Partition::new([100, 100], 2)?.ranks_per_axis(), [2, 1]);
    assert_eq!(Partition::new([100, 100], 4)?.ranks_per_axis(), [2, 2]);
    assert_eq!(Partition::new([512; 3], 8)?.ranks_per_axis(), [2, 2, 2]);
    assert_eq!(Partition::new([126, 126, 254], 2)?.ranks_per_axis(), [2, 1, 1]);
    assert_eq!(Partition::constrained([90; 3], 12, [0, 3, 1], 1)?.ranks_per_axis(), [4, 3, 1]);
    assert_eq!(Partition::new([1 << 20; 3], 1 << 30)?.ranks_per_axis(), [1 << 10; 3]);
    assert_refused!(Partition::constrained([90; 2], 6, [4, 0], 1), "[4, 0]", "cannot make 6");
    assert_refused!(Partition::constrained([3, 9], 4, [4, 1], 1), "thinner than its halo", "[3, 9]");
    assert_refused!(Partition::new([5, 5], 7), "7 ranks", "thinner than its halo");
    assert_refused!(Partition::new([3, 0], 1), "no points");
    assert_refused!(Partition::new([3], 0), "0 ranks");
    Ok(())
}

#[test]
fn rank_zero_fetches_any_section() -> Outcome {
    let array = Array3::from_shape_fn([7, 9, 11], |(i, j, k)| (10_000 * i + 100 * j + k) as u32);
    let section = |region: Region<3>, steps: [usize; 3]| {
        let slice = |axis: usize| Slice::from(region.start()[axis]..region.end()[axis]).step_by(steps[axis] as isize);
        array.slice_each_axis(|along| slice(along.axis.index())).iter().copied().collect::<Vec<_>>()
    };
    for ranks in [1, 2, 7, 12] {
        let outcomes = on_ranks(ranks, |communicator| {
            let block = Domain::split([7, 9, 11], communicator.clone())?.block();
            let global =
                |part: Region<3>| Region::new(from_fn(|axis| block.start()[axis] + part.start()[axis]), part.shape());
            collect(
                &*communicator,
                block,
                |part, steps| Ok(section(global(part), steps)),
                |whole| {
                    let mut random = fastrand::Rng::with_seed(2);
                    for _ in 0..100 {
                        let starts = [7, 9, 11].map(|length| (random.usize(..length), length));
                        let region = Region::from(starts.map(|(start, length)| start..random.usize(start..=length)));
                        let steps = from_fn(|_| random.usize(1..5));
                        assert_eq!(whole.fetch(region, steps).unwrap(), section(region, steps));
                    }
                    assert_refused!(whole.fetch([8, 1, 1], [1; 3]), "do not hold");
                },
            )
        });
        assert_eq!(outcomes.into_iter().collect::<Result<Vec<_>>>()?.iter().flatten().count(), 1);
    }
    Ok(())
}

#[test]
fn ranks_agree_on_errors_and_keep_a_nan() {
    on_ranks(4, |ranks| {
        let rank = ranks.rank();
        assert_eq!(ranks.gather_text(&"é".repeat(rank)).unwrap(), ["", "é", "éé", "ééé"]);
        assert!(ranks.reduce::<Max<f64>>(if rank == 1 { f64::NAN } else { 1.0 }).unwrap().is_nan());
        assert_eq!(ranks.agree(Ok::<_, Error>(rank)).unwrap(), rank);
        let mine = if rank < 2 { Ok(()) } else { Err(Error::Invalid(format!("no {rank}"))) };
        assert_eq!(
            crate::message(ranks.agree(mine)),
            ["rank 2 failed: no 2", "rank 2 failed: no 2", "no 2", "no 3"][rank]
        );
    });
}

#[test]
fn a_lone_process_can_send_to_itself_only() -> Outcome {
    let mut received = [0; 2];
    OneProcess.exchange_while(&[Outgoing::new(0, &[1, 2])], &mut [Incoming::new(0, &mut received)], &mut || ())?;
    assert_eq!(received, [1, 2]);
    assert_refused!((&OneProcess as &dyn Communicator).send(1, &[1]), "lone process");
    Ok(())
}
