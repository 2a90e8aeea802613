//! The heated plate. The values come from an independent C program.

use crate::{assert_close, carry_on, is_emulated, is_stand_in};
use oxsolve_solvers::laplace::{Jacobi, Problem};
use oxsolve_solvers::{Outcome as End, Queue, Schedule, Stop};
use oxsolve_testkit::{Outcome, first_of, on_every_backend, on_ranks};
use sha2::{Digest, Sha256};

struct Plate {
    size: [usize; 2],
    /// The iteration, then its largest change, the last three points of the diagonal, and the sum.
    rows: &'static [(u64, [f64; 5])],
    change_before_last: f64,
    sha256: &'static str,
}

const PLATES: [Plate; 3] = [
    Plate {
        size: [64, 48],
        rows: &[
            (100, [0.2938965512967826, 83.55620327559399, 91.14045108364745, 97.30858684840393, 26723.025866514236]),
            (1194, [0.009988659714466053, 90.98197104249712, 94.57362355881676, 98.18759543206467, 70400.74979211419]),
        ],
        change_before_last: 0.010004901184281323,
        sha256: "38ce3fe3f65f48dd2c5182333f89a0d19477b29159768f91707bedc09590860b",
    },
    Plate {
        size: [200, 300],
        rows: &[
            (100, [0.34399317609601354, 87.97279260668195, 94.17919859505129, 98.41708673216354, 126923.03002463857]),
            (2745, [0.00999723985817269, 97.65984663215022, 98.6356757077552, 99.55472491177453, 644680.7972514413]),
        ],
        change_before_last: 0.010000455451319112,
        sha256: "a83d42efe6c2c80c00a90f0b580f555785ac3e161b5d578ecc86251675741e5a",
    },
    Plate {
        size: [1000, 1000],
        rows: &[
            (100, [0.35575234389604304, 88.96734309308994, 94.86347951613783, 98.6667044837657, 514158.1067707351]),
            (3200, [0.010551456704170903, 99.17817528096964, 99.55680956376608, 99.86417877875033, 3046247.270540244]),
            (3300, [0.010221722398675581, 99.18844550373584, 99.56138360103598, 99.86532371462276, 3092638.4493890363]),
            (3372, [0.009995330872591524, 99.19545872902947, 99.56450690628904, 99.8661054899799, 3125576.5620724773]),
        ],
        change_before_last: 0.010000265542323916,
        sha256: "bacb3a33e778f421ca8fec21854fe7e15598b09f97bb0622bd07a9408189fc76",
    },
];

fn sha256(field: &[f64]) -> String {
    let bytes: Vec<u8> = field.iter().flat_map(|value| value.to_le_bytes()).collect();
    Sha256::digest(bytes).iter().map(|byte| format!("{byte:02x}")).collect()
}

fn meets_every_reference_value(queue: &Queue) -> Outcome {
    for plate in &PLATES[..if is_emulated(queue) { 2 } else { 3 }] {
        let [height, width] = plate.size;
        let rows = if is_stand_in(queue) && height > 64 { &plate.rows[..1] } else { plate.rows };
        let mut jacobi = Jacobi::<f64, 2>::new(queue, &Problem::heated_plate(plate.size))?;
        let mut changes = vec![];
        for (row, &(iteration, [change, a, b, c, sum])) in rows.iter().enumerate() {
            let is_last = row + 1 == plate.rows.len();
            let limit = if is_last { 100_000 } else { iteration - changes.len() as u64 };
            let report = jacobi.run(Stop::at_tolerance(0.01, limit), |batch| {
                changes.extend(batch.values);
                carry_on(batch)
            })?;
            let end = if is_last { End::Converged } else { End::LimitReached };
            assert_eq!((report.outcome, report.iterations, report.value), (end, iteration, change));
            let corner = jacobi.temperature().slice([height - 3..height, width - 3..width])?.to_array()?;
            assert_eq!(corner.diag().to_vec(), [a, b, c]);
            assert_close(jacobi.summary()?.sum, sum, 1e-13);
            if is_last {
                assert_eq!(changes.iter().rev().nth(1), Some(&plate.change_before_last));
                assert_eq!(sha256(&jacobi.temperature().to_vec()?), plate.sha256);
            }
        }
    }
    Ok(())
}

fn stopping_is_not_converging(queue: &Queue) -> Outcome {
    // The size, the point (from 1) that is farthest from its steady value, and both values there.
    let cases = [
        ([64, 48], [35, 25], 21.899627, 27.949566),
        ([200, 300], [138, 229], 9.919517, 52.441715),
        ([1000, 1000], [901, 901], 2.658657, 81.099001),
    ];
    for (size, [i, j], stopped, steady) in cases.into_iter().take(if is_stand_in(queue) { 1 } else { 3 }) {
        let mut jacobi = Jacobi::<f64, 2>::new(queue, &Problem::heated_plate(size))?;
        jacobi.run(Stop::at_tolerance(0.01, 100_000), carry_on)?;
        assert!((jacobi.temperature().to_array()?[[i - 1, j - 1]] - stopped).abs() < 1e-6);
        assert!(jacobi.summary()?.relative_residual > 1e-3);
        if size[0] == 64 && !is_emulated(queue) {
            jacobi.run(Stop::at_tolerance(1e-11, 100_000), carry_on)?;
            assert!((jacobi.temperature().to_array()?[[i - 1, j - 1]] - steady).abs() < 1e-6);
        }
    }
    Ok(())
}

fn a_square_and_a_cube_settle_to_their_closed_forms(queue: &Queue) -> Outcome {
    let mut square = Jacobi::<f64, 2>::new(queue, &Problem::heated_plate([12; 2]))?;
    square.run(Stop::at_tolerance(1e-13, 10_000), carry_on)?;
    for ((i, j), found) in square.temperature().to_array()?.indexed_iter() {
        assert_close(*found, 100.0 * ((i + 1) * (j + 1)) as f64 / (12.0 * 13.0), 1e-10);
    }
    let mut cube = Jacobi::<f32, 3>::new(queue, &Problem::heated_plate([6; 3]))?;
    cube.run(Stop::after(300), carry_on)?;
    for ((i, j, k), &found) in cube.temperature().to_array()?.indexed_iter() {
        assert_close(found.into(), 100.0 * ((i + 1) * (j + 1) * (k + 1)) as f64 / (36.0 * 7.0), 1e-5);
    }
    assert_eq!(cube.summary()?.max_at, [5; 3]);
    Ok(())
}

#[test]
fn no_thread_or_rank_count_changes_a_bit() -> Outcome {
    let plate = &PLATES[1];
    let problem = Problem::heated_plate(plate.size);
    for (ranks, threads) in [(1, 1), (1, 2), (1, 5), (1, 16), (2, 1), (6, 1)] {
        let blocks = on_ranks(ranks, |communicator| -> oxsolve_solvers::Result<_> {
            let mut jacobi = Jacobi::<f64, 2>::on_ranks(&Queue::cpu(Some(threads))?, &problem, communicator)?;
            assert_eq!(jacobi.run(Stop::at_tolerance(0.01, 100_000), carry_on)?.iterations, 2745);
            Ok(jacobi.domain().gather(&jacobi.temperature())?)
        });
        assert_eq!(sha256(&first_of(blocks)?), plate.sha256);
    }
    Ok(())
}

/// The depths and ranks under test give the plates' reference bits.
fn settle_in_passes(queue: &Queue, plates: &[Plate], depths: &[usize]) -> Outcome {
    for (plate, &depth) in plates.iter().flat_map(|plate| depths.iter().map(move |depth| (plate, depth))) {
        let (problem, schedule) = (Problem::heated_plate(plate.size), Schedule::new().sweeps_per_pass(depth));
        let &(iterations, [change, ..]) = plate.rows.last().ok_or("a plate has rows")?;
        for ranks in (1..=4).step_by(if is_emulated(queue) { 3 } else { 1 }) {
            let blocks = on_ranks(ranks, |communicator| -> oxsolve_solvers::Result<_> {
                let mut jacobi = Jacobi::<f64, 2>::with_schedule(queue, &problem, communicator, schedule)?;
                let report = jacobi.run(Stop::at_tolerance(0.01, 100_000), carry_on)?;
                assert_eq!((jacobi.sweeps_per_pass(), report.iterations, report.value), (depth, iterations, change));
                Ok(jacobi.domain().gather(&jacobi.temperature())?)
            });
            assert_eq!(sha256(&first_of(blocks)?), plate.sha256, "{:?}, {depth} deep, on {ranks} ranks", plate.size);
        }
    }
    Ok(())
}

fn no_depth_changes_a_bit(queue: &Queue) -> Outcome {
    match queue.device().backend {
        // It compiles each depth anew.
        "emulated" => settle_in_passes(queue, &PLATES[..1], &[8]),
        "cuda" => settle_in_passes(queue, &PLATES, &[1, 2, 3, 4, 5, 6, 7, 8]),
        _ => settle_in_passes(queue, &PLATES[..1], &[1, 2, 3, 4, 5, 6, 7, 8]),
    }
}

#[test]
#[ignore = "takes some minutes"]
fn no_depth_changes_a_bit_of_the_larger_plates() -> Outcome {
    [Queue::serial(), Queue::cpu(None)?]
        .iter()
        .try_for_each(|queue| settle_in_passes(queue, &PLATES[1..], &[1, 2, 3, 4, 5, 6, 7, 8]))
}

fn a_restored_run_goes_on_bit_for_bit_on_other_ranks(queue: &Queue) -> Outcome {
    let (plate, stop) = (&PLATES[0], Stop::at_tolerance(0.01, 100_000));
    let problem = Problem::heated_plate(plate.size);
    let mut first = Jacobi::<f64, 2>::new(&Queue::serial(), &problem)?;
    first.run(Stop::after(1101), carry_on)?;
    let saved = first.temperature().to_array()?;
    for ranks in [1, 4] {
        let blocks = on_ranks(ranks, |communicator| -> oxsolve_solvers::Result<_> {
            let mut jacobi = Jacobi::<f64, 2>::on_ranks(queue, &problem, communicator)?;
            jacobi.restore(1101, &(&saved).into())?;
            assert_close(jacobi.summary()?.relative_residual, first.summary()?.relative_residual, 1e-12);
            assert_eq!(jacobi.run(stop, carry_on)?.iterations, 1194);
            Ok(jacobi.domain().gather(&jacobi.temperature())?)
        });
        assert_eq!(sha256(&first_of(blocks)?), plate.sha256);
    }
    Ok(())
}

on_every_backend!(
    no_depth_changes_a_bit,
    a_restored_run_goes_on_bit_for_bit_on_other_ranks,
    meets_every_reference_value,
    stopping_is_not_converging,
    a_square_and_a_cube_settle_to_their_closed_forms
);
