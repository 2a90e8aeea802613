//! The Himeno benchmark. The values come from independent C and NumPy programs, with no fused
//! multiply-add and with sums in extended precision.

use crate::{assert_close, carry_on};
use ndarray::Array3;
use oxsolve_solvers::comm::collect;
use oxsolve_solvers::himeno::{Coefficients, Himeno, Problem, SIZES};
use oxsolve_solvers::{Queue, Real, Stop};
use oxsolve_testkit::{Outcome, first_of, on_every_backend, on_ranks};

/// The size and the iteration, then gosa and the sum of p, each in `f32` and in `f64`.
const STANDARD: [(&str, u64, [f64; 2], [f64; 2]); 7] = [
    ("XS", 3, [6.229796414519e-03, 6.2293425090705e-03], [2.224315522317e+04, 2.2243153830809e+04]),
    ("XS", 100, [2.317158918159e-03, 2.3170336551824e-03], [2.324074872721e+04, 2.3240720436673e+04]),
    ("S", 3, [3.296793930779e-03, 3.2954476634321e-03], [1.762463137989e+05, 1.7624629984722e+05]),
    ("S", 100, [2.147504499036e-03, 2.1470927402423e-03], [1.788486238833e+05, 1.7884835040796e+05]),
    ("M", 3, [1.693458808768e-03, 1.6921737826314e-03], [1.403804780075e+06, 1.4038046734385e+06]),
    ("M", 100, [1.384431809113e-03, 1.3835119942370e-03], [1.409695207944e+06, 1.4096917762021e+06]),
    ("L", 3, [8.606862321312e-04, 8.5710360764235e-04], [1.120714659625e+07, 1.1207145460376e+07]),
];

fn gosa_and_sum<T: Real>(queue: &Queue, problem: &Problem, iterations: u64) -> oxsolve_solvers::Result<(f64, f64)> {
    let mut himeno = Himeno::<T>::new(queue, problem)?;
    Ok((himeno.run(Stop::after(iterations), carry_on)?.value, himeno.sum()?))
}

fn standard_data_meets_every_reference_value(queue: &Queue) -> Outcome {
    let count = match queue.device().backend {
        "cpu" | "cuda" => STANDARD.len(),
        "emulated" => 1,
        _ => 4,
    };
    for (name, iterations, gosa, sum) in STANDARD.into_iter().take(count) {
        let problem = Problem::new(SIZES.iter().find(|(known, _)| *known == name).unwrap().1);
        let found =
            [gosa_and_sum::<f32>(queue, &problem, iterations)?, gosa_and_sum::<f64>(queue, &problem, iterations)?];
        for precision in 0..2 {
            assert_close(found[precision].0, gosa[precision], 1e-11);
            assert_close(found[precision].1, sum[precision], 1e-11);
        }
    }
    Ok(())
}

fn variable(size: [usize; 3]) -> Problem<'static> {
    let mut problem = Problem::new(size);
    problem.coefficients = Coefficients::Variable;
    problem
}

fn variable_data_meets_every_reference_value(queue: &Queue) -> Outcome {
    let problem = variable([17, 19, 23]);
    let mut himeno = Himeno::<f64>::new(queue, &problem)?;
    assert_eq!((himeno.sum()?, himeno.pressure()?.to_array()?[[1, 2, 3]]), (3421.265625, 0.84375));
    let rows = [
        (1, 415.29987293616784, 3142.90722823143, [0.37636804580688477, 0.5044994354248047]),
        (4, 3.6649860538058987, 2555.241261563094, [0.25303694094504764, 0.3567257914403529]),
    ];
    for (more, gosa, sum, corners) in rows {
        assert_close(himeno.run(Stop::after(more), carry_on)?.value, gosa, 1e-13);
        assert_close(himeno.sum()?, sum, 1e-13);
        let p = himeno.pressure()?.to_array()?;
        assert_eq!([p[[1, 1, 1]], p[[15, 17, 21]]], corners);
    }
    assert_close(gosa_and_sum::<f32>(queue, &problem, 5)?.0, 3.66498593, 2e-9);
    Ok(())
}

fn odd_sizes_have_the_same_bits_on_any_backend_and_ranks(queue: &Queue) -> Outcome {
    for (size, ranks) in
        [([3, 3, 3], 1), ([9, 4, 38], 7), ([67, 70, 73], 1), ([67, 70, 73], 3), ([21, 20, 23], 8), ([45, 51, 128], 1)]
    {
        let mut alone = Himeno::<f32>::new(&Queue::serial(), &variable(size))?;
        let gosa = alone.run(Stop::after(3), carry_on)?.value;
        let blocks = on_ranks(ranks, |communicator| -> oxsolve_solvers::Result<_> {
            let mut himeno = Himeno::<f32>::on_ranks(queue, &variable(size), communicator)?;
            assert_close(himeno.run(Stop::after(3), carry_on)?.value, gosa, 1e-13);
            assert_close(himeno.sum()?, alone.sum()?, 1e-13);
            let pressure = himeno.pressure()?;
            let read = |part, _| pressure.view().slice(part)?.to_vec();
            Ok(collect(himeno.domain().communicator(), himeno.owned(), read, |p| p.fetch(size, [1; 3]))?.transpose()?)
        });
        assert!(first_of(blocks)? == alone.pressure()?.to_vec()?, "{size:?}");
    }
    Ok(())
}

fn given_arrays_and_a_restored_pressure_go_on_as_the_standard_data_does(queue: &Queue) -> Outcome {
    let size = [7, 9, 11];
    let mut standard = Himeno::<f64>::new(&Queue::serial(), &Problem::new(size))?;
    let start = standard.pressure()?.to_array()?;
    standard.run(Stop::after(3), carry_on)?;
    let saved = standard.pressure()?.to_array()?;
    standard.run(Stop::after(2), carry_on)?;

    let values = [1.0, 1.0, 1.0, 1.0 / 6.0, 0.0, 0.0, 0.0, 1.0, 1.0, 1.0, 0.0, 1.0];
    let array = |number: usize| values.get(number).map_or(start.clone(), |&value| Array3::from_elem(size, value));
    let mut problem = Problem::new(size);
    problem.coefficients = Coefficients::Given(Box::new(std::array::from_fn(|number| array(number).into())));
    let mut given = Himeno::<f64>::new(queue, &problem)?;
    assert_eq!(given.pressure()?.to_array()?, start);
    given.restore(3, &(&saved).into())?;
    assert_eq!(given.run(Stop::after(2), carry_on)?.iterations, 5);
    assert_eq!(given.pressure()?.to_array()?, standard.pressure()?.to_array()?);
    Ok(())
}

#[test]
fn sizes_are_checked_and_flops_counted() {
    let refusal = Himeno::<f32>::new(&Queue::serial(), &Problem::new([9, 2, 9])).err().unwrap();
    assert!(refusal.to_string().contains("at least 3"));
    assert_eq!(Problem::new(SIZES[4].1).flops_per_iteration(), 34.0 * 265_822_200.0);
}

on_every_backend!(
    given_arrays_and_a_restored_pressure_go_on_as_the_standard_data_does,
    standard_data_meets_every_reference_value,
    variable_data_meets_every_reference_value,
    odd_sizes_have_the_same_bits_on_any_backend_and_ranks,
);
