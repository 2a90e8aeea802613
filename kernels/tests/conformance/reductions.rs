use oxsolve_kernels::vector::{dot, sum};
use oxsolve_kernels::{
    And, ArgMax, ArgMin, Field, Index, Located, Max, Min, Number, Or, Product, Queue, Scalar, Sum, kernel,
};
use oxsolve_testkit::{Outcome, on_every_backend};

/// Empty, single, either side of a block's edge, and primes that span many blocks and unroll.
const LENGTHS: [usize; 10] = [0, 1, 15, 17, 255, 256, 257, 100_003, 1 << 18, 300_007];

fn dot_is_exact_on_small_integers(queue: &Queue) -> Outcome {
    let mut total = queue.scalar(f64::NAN)?;
    for n in LENGTHS {
        let ramp: Vec<f64> = (1..=n).map(|i| i as f64).collect();
        queue.launch(n, dot(&queue.upload(&ramp)?, &queue.upload(&vec![2.0; n])?, &mut total))?;
        assert_eq!(total.read()?, (n * (n + 1)) as f64, "n = {n}");
    }
    Ok(())
}

#[kernel]
fn extremes<T: Number>(x: &T, least: &mut Min<T>, count: &mut Sum<u32>, most: &mut Max<T>) {
    least.add(*x);
    most.add(*x);
    count.add(1);
    count.add(2);
}

fn least_and_most<T: Number>(queue: &Queue, values: &[T]) -> oxsolve_kernels::Result<(T, T)> {
    let (mut least, mut count, mut most) = (queue.scalar(T::ONE)?, queue.scalar(9)?, queue.scalar(T::ONE)?);
    queue.launch(values.len(), extremes(&queue.upload(values)?, &mut least, &mut count, &mut most))?;
    assert_eq!(count.read()? as usize, 3 * values.len());
    Ok((least.read()?, most.read()?))
}

fn extremes_are_found_anywhere(queue: &Queue) -> Outcome {
    let mut random = fastrand::Rng::with_seed(4);
    for n in LENGTHS {
        // All of one sign as well, which would expose a zero taken for the identity.
        for shift in [-1.0, -0.5, 0.25] {
            let values: Vec<f64> = (0..n).map(|_| random.f64() + shift).collect();
            let least = values.iter().copied().fold(f64::INFINITY, f64::min);
            let most = values.iter().copied().fold(f64::NEG_INFINITY, f64::max);
            assert_eq!(least_and_most(queue, &values)?, (least, most), "n = {n}");
            let narrow: Vec<f32> = values.iter().map(|&value| value as f32).collect();
            assert_eq!(least_and_most(queue, &narrow)?, (least as f32, most as f32), "n = {n}");
        }
    }
    // These differ in their last 32 bits only.
    let close: Vec<f64> = (0..1000).map(|i| f64::from_bits(1.0_f64.to_bits() + (i * 7919 + 5) % 1000)).collect();
    assert_eq!(least_and_most(queue, &close)?, (1.0, 1.0 + 999.0 * f64::EPSILON));
    assert_eq!(least_and_most::<i16>(queue, &[-5, -300, -7])?, (-300, -5));
    assert_eq!(least_and_most::<u64>(queue, &[u64::MAX - 1, 1 << 63])?, (1 << 63, u64::MAX - 1));
    Ok(())
}

fn extremes_keep_a_nan(queue: &Queue) -> Outcome {
    let mut random = fastrand::Rng::with_seed(5);
    for n in &LENGTHS[1..] {
        for (place, nan) in [(0, f64::NAN), (n - 1, -f64::NAN), (random.usize(..n), f64::NAN)] {
            let mut values: Vec<f64> = (0..*n).map(|i| [1.0, f64::INFINITY, f64::NEG_INFINITY][i % 3]).collect();
            values[place] = nan;
            let (least, most) = least_and_most(queue, &values)?;
            assert!(least.is_nan() && most.is_nan(), "NaN at {place} of {n}");
            let (least, most) = least_and_most(queue, &values.iter().map(|&value| value as f32).collect::<Vec<_>>())?;
            assert!(least.is_nan() && most.is_nan(), "f32 NaN at {place} of {n}");
        }
    }
    Ok(())
}

fn a_launch_needs_no_arrays_and_may_be_long(queue: &Queue) -> Outcome {
    #[kernel]
    fn triangle(at: Index, total: &mut Sum<u64>) {
        total.add(at[0] as u64);
    }
    // Long enough that a GPU's threads go round more than once.
    let (start, end) = (5_000_000_000_usize, 5_040_000_003);
    let mut total = queue.scalar(0)?;
    queue.launch(start..end, triangle(&mut total))?;
    assert_eq!(total.read()? as usize, (start + end - 1) * (end - start) / 2);
    Ok(())
}

fn a_result_feeds_the_next_kernel_without_a_transfer(queue: &Queue) -> Outcome {
    #[kernel]
    fn normalise(x: &mut f64, total: &Scalar<f64>, offset: f64) {
        *x = *x / *total + offset;
    }
    let (mut x, mut total, ten) = (queue.upload(&[1.0, 3.0, 4.0])?, queue.scalar(0.0)?, queue.scalar(10.0)?);
    let before = queue.transfers();
    queue.launch(3, sum(&x, &mut total))?;
    queue.launch(3, normalise(&mut x, &total, &ten))?;
    assert_eq!(queue.transfers(), before);
    assert_eq!(x.to_vec()?, [10.125, 10.375, 10.5]);
    Ok(())
}

fn products_and_logic_match_plain_rust(queue: &Queue) -> Outcome {
    #[kernel]
    fn survey(x: &u32, product: &mut Product<u32>, all: &mut And, any: &mut Or) {
        product.add(*x);
        all.add(*x != 7);
        any.add(*x == 7);
    }
    let mut random = fastrand::Rng::with_seed(7);
    for (n, planted) in LENGTHS.into_iter().flat_map(|n| [(n, false), (n, n > 0)]) {
        // Odd, so that the product never wraps to zero.
        let mut values: Vec<u32> = (0..n).map(|_| random.u32(8..) | 1).collect();
        if planted {
            values[random.usize(..n)] = 7;
        }
        let (mut product, mut all, mut any) = (0, planted, queue.scalar(!planted)?);
        queue.launch(n, survey(&values, &mut product, &mut all, &mut any))?;
        assert_eq!((product, all, any.read()?), (values.iter().copied().fold(1, u32::wrapping_mul), !planted, planted));
    }
    Ok(())
}

fn the_first_of_the_best_values_is_located(queue: &Queue) -> Outcome {
    #[kernel]
    fn locate(x: &f32, at: Index, most: &mut ArgMax<f32>, least: &mut ArgMin<f32>) {
        most.add(*x, at[0]);
        least.add(*x, at[0]);
    }
    let search = |values: &[f32]| {
        let (mut most, mut least) = (Located::default(), queue.scalar(Located::default())?);
        queue.launch(values.len(), locate(values, &mut most, &mut least))?;
        least.read().map(|least| [most, least])
    };
    let mut random = fastrand::Rng::with_seed(8);
    for &n in &LENGTHS[1..] {
        // So few different values that each is tied many times.
        let mut values: Vec<f32> = (0..n).map(|_| f32::from(random.i16(-900..-100))).collect();
        let first = |value: f32| Located { index: values.iter().position(|&x| x == value).unwrap(), value };
        let best = [f32::max, f32::min].map(|pick| first(values.iter().copied().reduce(pick).unwrap()));
        assert_eq!(search(&values)?, best, "n = {n}");
        (values[n / 2], values[n - 1]) = (f32::NAN, f32::NAN);
        assert!(search(&values)?.iter().all(|found| found.index == n / 2 && found.value.is_nan()), "n = {n}");
    }
    assert_eq!(search(&[])?.map(|found| found.index), [usize::MAX; 2]);
    assert_eq!(search(&[f32::NEG_INFINITY; 40])?.map(|found| found.index), [0; 2]);
    Ok(())
}

/// The sum of values that round differently in almost any other order.
fn rough_sum(queue: &Queue) -> oxsolve_kernels::Result<u32> {
    let mut random = fastrand::Rng::with_seed(6);
    let values: Vec<f32> = (0..400_009).map(|_| (random.f32() - 0.5) * 10_f32.powi(random.i32(-3..4))).collect();
    let (values, mut total) = (queue.upload(&values)?, queue.scalar(0.0)?);
    queue.launch(values.len(), sum(&values, &mut total))?;
    Ok(total.read()?.to_bits())
}

fn sums_repeat_bit_for_bit(queue: &Queue) -> Outcome {
    let first = rough_sum(queue)?;
    for _ in 0..5 {
        assert_eq!(rough_sum(queue)?, first);
    }
    Ok(())
}

#[test]
fn sums_do_not_depend_on_threads_or_simd_level() -> Outcome {
    let baseline = rough_sum(&Queue::serial())?;
    for threads in [1, 2, 3, 7, 64] {
        assert_eq!(rough_sum(&Queue::cpu(Some(threads))?)?, baseline, "{threads} threads");
    }
    Ok(())
}

#[kernel]
fn count_visits(visits: &mut f64, total: &mut Sum<f64>) {
    *visits += 1.0;
    total.add(*visits);
}

/// These have too many blocks for one merge, so a GPU's threads go round again, also those at the end of an odd row.
fn a_large_grid_of_odd_rows_is_reduced_whole(queue: &Queue) -> Outcome {
    for shape in [[1, 270_001, 33], [4501, 65, 35]] {
        let (mut visits, mut total) = (Field::<f64, 3>::zeros(queue, shape, 0)?, 0.0);
        queue.launch(shape, count_visits(&mut visits, &mut total))?;
        assert_eq!(total, visits.len() as f64, "{shape:?}");
    }
    Ok(())
}

on_every_backend!(
    a_large_grid_of_odd_rows_is_reduced_whole,
    dot_is_exact_on_small_integers,
    extremes_are_found_anywhere,
    extremes_keep_a_nan,
    a_launch_needs_no_arrays_and_may_be_long,
    a_result_feeds_the_next_kernel_without_a_transfer,
    products_and_logic_match_plain_rust,
    the_first_of_the_best_values_is_located,
    sums_repeat_bit_for_bit,
);
