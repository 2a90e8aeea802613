//! Each function here is compiled twice: as a device function, and untouched, as the plain Rust that
//! says what it must mean.
#![forbid(unsafe_code)]

use crate::map;
use oxsolve_kernels::{Plain, Queue, Real, Sum, Table, device, kernel};
use oxsolve_testkit::{Outcome, cube, on_every_backend};

#[derive(Clone, Copy, Debug, PartialEq, Plain)]
#[repr(C)]
struct Pair<T> {
    low: T,
    high: T,
}

/// Padded, nested, and named after C++ keywords.
#[derive(Clone, Copy, Debug, PartialEq, Plain)]
#[repr(C)]
struct Record {
    register: u8,
    double: f64,
    r#struct: [Pair<i16>; 2],
    new: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Plain)]
#[repr(C, align(32))]
struct Aligned {
    value: i64,
}

const WEIGHTS: [i64; 3] = [2, -3, 1 << 40];
const TEMPLATE: Record =
    Record { register: 200, double: 0.1, r#struct: [Pair { low: -1, high: 2 }, Pair { low: 3, high: 4 }], new: true };

macro_rules! both_ways {
    (cases: $($case:ident)*; $($function:item)*) => {
        #[allow(clippy::all, unused_assignments)]
        mod plain {
            use super::*;
            $($function)*
        }

        #[allow(clippy::all, unused_assignments)]
        mod translated {
            use super::*;
            $(#[device] $function)*
        }

        $(fn $case(queue: &Queue) -> Outcome {
            #[kernel]
            fn apply(y: &mut i64, x: &i64) {
                *y = translated::$case(*x);
            }
            let inputs: Vec<i64> = (-40..=60).collect();
            let expected: Vec<_> = inputs.iter().map(|&x| plain::$case(x)).collect();
            assert_eq!(map(queue, &inputs, |y, x| apply(y, x))?, expected);
            assert_eq!(inputs.iter().map(|&x| translated::$case(x)).collect::<Vec<_>>(), expected);
            Ok(())
        })*
        on_every_backend!($($case),*);
    };
}

both_ways! {
    cases: shadowing branches ranges jumps inference evaluation_order arrays structs tuples constants;

    pub fn shadowing(x: i64) -> i64 {
        let x = x + 1;
        let int = {
            let x = x * 2;
            let x = x as f64 / 4.0;
            x as i64
        };
        let (fault, größe, t1) = (x, 7, 9);
        for x in 0..3 {
            let _ = x + int;
        }
        int * 1000 + x + fault + größe + t1
    }

    pub fn branches(x: i64) -> i64 {
        if x == 7 {
            return -1;
        }
        let sign = if x < 0 { -1 } else if x == 0 { 0 } else { 1 };
        let halved = if x % 2 == 0 { x / 2 } else { if x > 50 { return 99; } x };
        // The right sides would divide by zero if they ran.
        let guarded = x != 0 && 100 / x > 3 || x == 0 || 100 % x == 1;
        if !guarded { sign * halved } else if x < -30 { return 5; } else { 1000 + halved }
    }

    pub fn ranges(x: i64) -> i64 {
        let mut hash = 0_i64;
        let mut end = x;
        for i in -3..end {
            end = 0;
            hash = hash.wrapping_mul(31).wrapping_add(i);
        }
        for mut i in x..=5 {
            i *= 2;
            hash = hash.wrapping_mul(31).wrapping_add(i);
        }
        for i in (-9..x).rev().step_by(4) {
            hash = hash.wrapping_mul(31).wrapping_add(i);
        }
        for i in (-9..=x as i16).step_by(7).rev() {
            hash = hash.wrapping_mul(31).wrapping_add(i as i64);
        }
        for i in (x as u8)..=255 {
            hash = hash.wrapping_add(i as i64);
        }
        for _ in (i8::MIN..=i8::MAX).rev() {
            hash = hash.wrapping_add(1);
        }
        hash
    }

    pub fn jumps(x: i64) -> i64 {
        let mut total = 0;
        'rows: for i in 0..10 {
            let mut j = 0;
            'columns: while j < 10 {
                j += 1;
                let product = i * j;
                loop {
                    if product == x { break 'rows; }
                    if product % 7 == 3 { continue 'rows; }
                    if j == 2 { continue 'columns; }
                    break;
                }
                if j == 4 { continue; }
                let step = if j > i + 3 { break } else { product };
                total += step;
            }
            let bonus = 1000;
            total += bonus;
        }
        let mut n = x.abs() + 1;
        loop {
            if n == 1 { return total; }
            n = if n % 2 == 0 { n / 2 } else { 3 * n + 1 };
            total += 1;
        }
    }

    pub fn inference(x: i64) -> i64 {
        // In C++, `auto` would make these a double, an int and an int.
        let mut narrow = 0.0;
        let mut wide = 1;
        let mut byte = 250;
        for _ in 0..10 {
            narrow += x as f32 * 0.1 + 1.0 / 3.0;
            wide *= 40;
            byte = (x as u8).wrapping_add(byte);
        }
        let big = 3_000_000_000 as i64 + (1 << 40) + -1_i32 as u32 as i64;
        (narrow as f64 * 1e12) as i64 + wide + byte as i64 + big + i64::from(x as i8) + (0.1 as f32 as f64 * 1e12) as i64
    }

    pub fn bump(counter: &mut i64) -> i64 {
        *counter += 10;
        *counter
    }

    pub fn digits(a: i64, b: i64, c: i64) -> i64 {
        (a * 1000 + b) * 1000 + c
    }

    pub fn evaluation_order(x: i64) -> i64 {
        let mut n = x;
        let sum = n + bump(&mut n) * 2 - n;
        let call = digits(n, bump(&mut n), n);
        let list = [n, { n += 1; n }, n];
        n += bump(&mut n);
        let mut slots = [0, 0, 0];
        let mut at = 0;
        slots[{ at += 1; at }] += { at += 1; 5 };
        let skipped = x > 0 && bump(&mut n) > 0;
        sum + call + digits(list[0], list[1], list[2]) + n + slots[2] * 7 + skipped as i64
    }

    pub fn total<const N: usize>(values: &[i64; N]) -> i64 {
        let mut total = 0;
        for i in 0..values.len() {
            total += values[i] * (i as i64 + 1);
        }
        total
    }

    pub fn swap(values: &mut [i64; 3], a: usize, b: usize) {
        let kept = values[a];
        values[a] = values[b];
        values[b] = kept;
    }

    pub fn arrays(x: i64) -> i64 {
        let mut grid = [[x; 3]; 2];
        let copy = grid;
        let mut order = [2, 0, 1];
        order[order[1]] = x.rem_euclid(3) as usize;
        grid[1][order[0]] *= 5;
        grid[0] = [1, 2, 3];
        swap(&mut grid[0], 0, order[0]);
        bump(&mut grid[1][2]);
        let [first, _, last] = grid[0];
        total(&grid[0]) + total::<3>(&grid[1]) * 100 + total(&copy[1]) + total(&[first, last])
    }

    pub fn widen(pair: &mut Pair<i16>, by: i16) {
        pair.low -= by;
        (*pair).high += by;
    }

    pub fn ordered(a: f32, b: f32) -> Pair<f32> {
        if a < b { Pair { low: a, high: b } } else { Pair { high: a, low: b } }
    }

    pub fn structs(x: i64) -> i64 {
        let double = x as f64;
        let mut record = Record { double, new: x > 0, ..TEMPLATE };
        widen(&mut record.r#struct[(x & 1) as usize], x as i16);
        let [a, b] = record.r#struct;
        let spread = ordered(x as f32, 3.0).high - ordered(x as f32, 3.0).low;
        digits(a.low as i64, b.high as i64, record.register as i64) + (record.double + spread as f64) as i64 + record.new as i64
    }

    pub fn divide(a: i64, b: i64) -> (i64, i64, bool) {
        (a / b, a % b, a < 0)
    }

    pub fn tuples(x: i64) -> i64 {
        let (quotient, mut remainder, negative) = divide(x, 7);
        remainder <<= 2;
        let mut nested = ((quotient, 2.5), [remainder, 1]);
        nested.0.0 ^= 5;
        let ((a, _), [b, c]) = nested;
        digits(a, b, c) + negative as i64 + divide(x, 3).1
    }

    pub fn constants(x: i64) -> i64 {
        use std::f64::consts::PI;
        const LENGTH: usize = 2;
        let scaled = [PI * x as f64; LENGTH];
        let extremes = (i64::MIN / 4 + i64::MAX / 4 + u64::MAX as i64) + (f64::INFINITY > f64::MAX) as i64;
        WEIGHTS[x.rem_euclid(3) as usize] + (scaled[1] * 1e15) as i64 + TEMPLATE.r#struct[1].low as i64 + extremes + b'a' as i64
    }
}

fn structs_keep_their_layout_as_arguments_and_elements(queue: &Queue) -> Outcome {
    #[kernel]
    fn combine(out: &mut Record, tiny: u8, x: &Record, template: Record, flag: bool, aligned: Aligned) {
        *out = template;
        out.r#struct[1] = x.r#struct[0];
        out.register += tiny;
        out.double += x.double + aligned.value as f64;
        out.new = flag ^ x.new;
    }
    let input = Record { double: 2.0, r#struct: [Pair { low: 8, high: 9 }; 2], ..TEMPLATE };
    let r#struct = [TEMPLATE.r#struct[0], input.r#struct[0]];
    let expected = Record { register: 203, double: 0.1 + 7.0, r#struct, new: false };
    let outputs = map(queue, &[input; 5], |out, x| combine(out, 3, x, TEMPLATE, true, Aligned { value: 5 }))?;
    assert_eq!(outputs, [expected; 5]);
    Ok(())
}

mod elsewhere {
    use oxsolve_kernels::{Real, Sum, Table, device};

    #[device]
    pub fn add_row<T: Real>(values: Table<T>, start: usize, total: &mut Sum<T>) {
        for at in start..values.len().min(start + 2) {
            total.add(oxsolve_testkit::cube(values[at]));
        }
    }
}

fn device_functions_cross_modules_crates_and_precisions(queue: &Queue) -> Outcome {
    use elsewhere::add_row as renamed;

    #[kernel]
    fn mixed<T: Real>(y: &mut T, x: &u32, values: Table<T>, total: &mut Sum<T>) {
        renamed(values, *x as usize, total);
        if *x == 0 {
            return;
        }
        *y = cube(x as T) + T::of(cube::<f64>(0.5)) + cube(2.0_f32) as T + T::ONE;
    }
    let (values, mut total) = (queue.upload(&[1.0_f32, 2.0, 3.0])?, queue.scalar(0.0)?);
    assert_eq!(map(queue, &[0, 2], |y, x| mixed(y, x, &values, &mut total))?, [0.0, 17.125]);
    assert_eq!(total.read()?, 1.0 + 8.0 + 27.0);
    Ok(())
}

on_every_backend!(
    structs_keep_their_layout_as_arguments_and_elements,
    device_functions_cross_modules_crates_and_precisions
);
