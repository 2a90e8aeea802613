//! Sums, gathers and exchanges on any number of ranks, and the messages that they take.

use oxsolve_kernels::comm::{Communicator, Domain, deal};
use oxsolve_kernels::{Max, Region, Result, Sum};
use oxsolve_testkit::{Logging, on_ranks};
use std::collections::BTreeMap;

fn sizes() -> impl Iterator<Item = usize> {
    (1..=13).chain([31, 64])
}

#[test]
fn a_sum_has_the_same_bits_everywhere_keeps_a_nan_and_takes_log_p_messages() {
    for size in sizes() {
        let sums = on_ranks(size, |ranks| {
            let (logging, rank) = (Logging::new(ranks.clone()), ranks.rank());
            let sum =
                (&*logging as &dyn Communicator).reduce::<Sum<f64>>(1.0 / ((rank + 1) * (rank + 2)) as f64).unwrap();
            assert!(logging.take().len() <= size.ilog2() as usize + 1);
            assert!(ranks.reduce::<Max<f64>>(if rank == size / 3 { f64::NAN } else { 1.0 }).unwrap().is_nan());
            // Joining runs does not commute.
            let mut run = [[rank, rank + 1]];
            ranks.combine(&mut run, |a, b| if a[1] == b[0] { [a[0], b[1]] } else { [usize::MAX, 0] }).unwrap();
            assert_eq!(run, [[0, size]]);
            sum
        });
        assert!(sums.iter().all(|sum| sum.to_bits() == sums[0].to_bits()));
        assert!((sums[0] - size as f64 / (size + 1) as f64).abs() < 1e-15);
    }
}

#[test]
fn lists_of_any_length_reach_every_rank() {
    for size in sizes() {
        let list_of = |rank: usize| vec![rank; rank * 7 % 4];
        on_ranks(size, |ranks| {
            let mine = list_of(ranks.rank());
            assert_eq!(ranks.gather_lists(&mine).unwrap(), (0..size).map(list_of).collect::<Vec<_>>());
            assert_eq!(ranks.broadcast(size / 2, &mine).unwrap(), list_of(size / 2));
            let text = (ranks.rank() >= size / 2).then(|| ranks.rank().to_string());
            assert_eq!(ranks.first_text(text.as_deref()).unwrap(), Some((size / 2, (size / 2).to_string())));
            assert_eq!(ranks.first_text(None).unwrap(), None);
        });
    }
}

#[test]
fn ranks_learn_who_writes_to_them_in_log_p_messages() {
    for size in sizes() {
        let lists_of = |rank: usize| {
            let mut random = fastrand::Rng::with_seed((rank * size) as u64);
            (0..random.usize(..4))
                .map(|_| (random.usize(..size), vec![rank; random.usize(..5)]))
                .collect::<BTreeMap<_, _>>()
        };
        on_ranks(size, |ranks| {
            let (logging, me) = (Logging::new(ranks.clone()), ranks.rank());
            let expected = (0..size).filter_map(|sender| Some((sender, lists_of(sender).remove(&me)?))).collect();
            assert_eq!((&*logging as &dyn Communicator).exchange_lists(&lists_of(me)).unwrap(), expected);
            assert!(logging.take().len() <= lists_of(me).len() + 2 * (size.ilog2() as usize + 1));
        });
    }
}

#[test]
fn items_for_every_rank_are_routed_in_log_p_messages() {
    for size in 1..=19_usize {
        on_ranks(size, |ranks| {
            let (logging, me) = (Logging::new(ranks.clone()), ranks.rank());
            let items = (0..2 * size).map(|at| [me, at]).collect();
            let mut arrived = (&*logging as &dyn Communicator).route(items, |&[_, at]| at / 2).unwrap();
            arrived.sort_unstable();
            assert!(arrived.into_iter().eq((0..size).flat_map(|sender| [[sender, 2 * me], [sender, 2 * me + 1]])));
            assert!(logging.take().len() <= 2 * (size.ilog2() as usize + 1));
        });
    }
}

#[test]
fn each_taker_is_dealt_one_run_of_an_array() {
    let mut random = fastrand::Rng::with_seed(2);
    for size in (1..=8).cycle().take(40) {
        let shape = [random.usize(8..12), random.usize(8..12), random.usize(8..12)];
        let (takers, most) = (random.usize(1..=size), random.usize(1..300));
        let runs = on_ranks(size, |ranks| -> Result<_> {
            let (block, mut run) = (Domain::split(shape, ranks.clone())?.block(), vec![]);
            let read = |part: Region<3>, _| {
                let along =
                    move |axis: usize| (part.start()[axis]..part.end()[axis]).map(move |at| at + block.start()[axis]);
                let rows = along(0).flat_map(|i| along(1).map(move |j| i * shape[1] + j));
                Ok(rows.flat_map(|row| along(2).map(move |k| row * shape[2] + k)).collect())
            };
            deal(&*ranks, (shape, block), read, (takers, most), |first, values: Vec<usize>| {
                assert!(values[0] == first && values.len() <= most && ranks.rank() < takers);
                run.extend(values);
            })?;
            Ok(run)
        });
        assert!(runs.into_iter().flat_map(Result::unwrap).eq(0..shape.iter().product()));
    }
}
