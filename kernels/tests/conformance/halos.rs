//! Halo exchanges against the index that each halo point should mirror, wrap to or keep.

use crate::assert_refused;
use Boundary::{Fixed, Mirror, Periodic};
use ndarray::Array3;
use oxsolve_kernels::comm::{Domain, Halo, Halos, Split};
use oxsolve_kernels::{Boundary, Field, Plain, Queue, Result};
use oxsolve_testkit::{Outcome, on_every_backend, on_ranks};
use std::array::from_fn;

type Ends = [[Boundary; 2]; 3];

/// A rank's block with its halo, from a `label` for each global index. Until it is `exchanged`, a point that
/// is filled from elsewhere has the label -1.
fn padded<T: Plain>(
    domain: &Domain<3>,
    (halo, ends): (usize, Ends),
    label: impl Fn(i64) -> T,
    exchanged: bool,
) -> Array3<T> {
    let (shape, block) = (domain.partition().shape(), domain.block());
    Array3::from_shape_fn(block.shape().map(|length| length + 2 * halo), |local| {
        let index: [i64; 3] =
            from_fn(|axis| (block.start()[axis] + <[usize; 3]>::from(local)[axis]) as i64 - halo as i64);
        let source: [i64; 3] = from_fn(|axis| match (ends[axis], index[axis], shape[axis] as i64) {
            ([Mirror, _], index, _) if index < 0 => -1 - index,
            ([_, Mirror], index, length) if index >= length => 2 * length - 1 - index,
            ([Periodic, _], index, length) => index.rem_euclid(length),
            (_, index, _) => index,
        });
        let is_own = (0..3).all(|axis| {
            let inside = source[axis].clamp(0, shape[axis] as i64 - 1) as usize;
            index[axis] == source[axis] && (block.start()[axis]..block.end()[axis]).contains(&inside)
        });
        label(if exchanged || is_own { source.iter().fold(0, |label, index| 31 * label + index + 4) } else { -1 })
    })
}

fn fields_of_any_type_radius_and_edges_travel_together(queue: &Queue) -> Outcome {
    let mut random = fastrand::Rng::with_seed(21);
    let choices =
        [[Fixed, Fixed], [Fixed, Mirror], [Mirror, Fixed], [Mirror, Mirror], [Periodic, Periodic], [Periodic; 2]];
    let cases = if matches!(queue.device().backend, "serial" | "deferred" | "cuda") { 60 } else { 8 };
    for case in 0..cases {
        let grid = if case == 0 { [2; 3] } else { from_fn(|_| random.usize(1..=3)) };
        let shape = grid.map(|ranks| random.usize(3 * ranks..3 * ranks + 8));
        let [wide, narrow] =
            [3, 1].map(|most| (random.usize(most / 3..=most), from_fn(|_| choices[random.usize(..6)])));
        // The test's communicator can read the memory of the stand-ins, but not a GPU's.
        let gpu_aware = case % 2 == 1 && queue.device().backend != "cuda";

        let outcomes = on_ranks(grid.iter().product(), |communicator| -> Result<()> {
            let domain = Domain::split(shape, Split::new(communicator).ranks_per_axis(grid).gpu_aware(gpu_aware))?;
            let mut doubles = Field::zeros(queue, domain.block().shape(), wide.0)?;
            let mut triples = Field::zeros(queue, domain.block().shape(), narrow.0)?;
            let mut halos = Halos::new(&domain, &[Halo::of(&mut triples, narrow.1), Halo::of(&mut doubles, wide.1)])?;
            for round in 1..=2 {
                let (double, triple) = (|label| (round * label) as f64, |label| [label as i16, round as i16, 7]);
                doubles.view_mut().with_halo().assign(&padded(&domain, wide, double, false))?;
                triples.view_mut().with_halo().assign(&padded(&domain, narrow, triple, false))?;
                assert_eq!(halos.exchange_while(|| round)?, round);
                let found = (doubles.view().with_halo().to_array()?, triples.view().with_halo().to_array()?);
                let expected = (padded(&domain, wide, double, true), padded(&domain, narrow, triple, true));
                assert!(found == expected, "{shape:?} as {grid:?}, with {wide:?} and {narrow:?}");
            }
            Ok(())
        });
        outcomes.into_iter().collect::<Result<()>>()?;
    }
    Ok(())
}

#[test]
fn only_the_faces_cross_the_bus_and_nothing_if_the_library_takes_device_memory() -> Outcome {
    for (gpu_aware, bytes) in [(false, 8 * 64), (true, 0)] {
        let outcomes = on_ranks(2, |communicator| -> Result<()> {
            let queue = oxsolve_testkit::deferred().unwrap();
            let domain = Domain::split([100, 62], Split::new(communicator).gpu_aware(gpu_aware))?;
            let mut field = Field::<f64, 2>::zeros(&queue, [50, 62], 1)?;
            let mut halos = Halos::new(&domain, &[Halo::of(&mut field, [[Fixed; 2]; 2])])?;
            crate::moving(&queue, [bytes; 2], || halos.exchange())
        });
        outcomes.into_iter().collect::<Result<()>>()?;
    }
    Ok(())
}

#[test]
fn nested_exchanges_keep_apart_between_a_gpu_and_a_host() -> Outcome {
    let outcomes = on_ranks(2, |communicator| -> Result<()> {
        let queue = if communicator.rank() == 0 { Queue::serial() } else { oxsolve_testkit::deferred().unwrap() };
        let domain = Domain::split([2], communicator)?;
        let (mut u, mut v) = (Field::zeros(&queue, [1], 1)?, Field::zeros(&queue, [1], 1)?);
        u.write(&[1]).and(v.write(&[2]))?;
        let [outer, inner] = [&mut u, &mut v].map(|field| Halos::new(&domain, &[Halo::of(field, [[Periodic; 2]])]));
        outer?.exchange_while(|| inner?.exchange())??;
        assert_eq!((u.view().with_halo().to_vec()?, v.view().with_halo().to_vec()?), (vec![1; 3], vec![2; 3]));
        Ok(())
    });
    Ok(outcomes.into_iter().collect::<Result<()>>()?)
}

#[test]
fn a_block_thinner_than_its_halo_is_refused_on_every_rank() {
    on_ranks(3, |communicator| {
        let domain = Domain::split([8], communicator).unwrap();
        let mut field = Field::<f32, 1>::zeros(&Queue::serial(), domain.block().shape(), 3).unwrap();
        assert_refused!(Halos::new(&domain, &[Halo::of(&mut field, [[Fixed; 2]])]), "2 points thick", "halo of 3");
        assert_refused!(Halos::new(&domain, &[]), "no fields");
        let mut field = Field::<f32, 1>::zeros(&Queue::serial(), domain.block().shape(), 1).unwrap();
        assert_refused!(Halos::new(&domain, &[(); 2].map(|()| Halo::of(&mut field, [[Fixed; 2]]))), "twice");
    });
}

on_every_backend!(fields_of_any_type_radius_and_edges_travel_together);
