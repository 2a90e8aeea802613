//! A point writes its own line, block, colour or scattered element, and nothing else.

use crate::assert_refused;
use ndarray::{Array2, Array3, Axis, s};
use oxsolve_kernels::{Block, Blocks, Colour, Coloured, Distinct, Field, Index, Near, Pipeline, Queue, Region, Row};
use oxsolve_kernels::{Scattered, Schedule, Sum, Table, device, kernel};
use oxsolve_testkit::{Outcome, on_every_backend};
use std::array::from_fn;

#[device]
fn accumulate(line: &mut [i64]) {
    for k in 1..line.len() {
        line[k] += line[k - 1];
    }
}

#[kernel]
fn add_and_accumulate(line: &mut [i64], more: &[i64]) {
    for (value, added) in line.iter_mut().zip(more) {
        *value += *added;
    }
    accumulate(line);
}

fn numbered(shape: [usize; 3]) -> Array3<i64> {
    Array3::from_shape_fn(shape, |(z, y, x)| (10_000 * z + 100 * y + x) as i64)
}

fn lines_run_along_any_axis(queue: &Queue) -> Outcome {
    let start = numbered([5, 70, 9]);
    for axis in 0..3 {
        let (mut field, more) = (Field::from_array(queue, &start, 1)?, Field::from_array(queue, &start, 0)?);
        let (lines, more) = (field.view_mut().swap_axes(axis, 2)?, more.view().swap_axes(axis, 2)?);
        let [planes, rows, _] = lines.shape();
        queue.launch([planes, rows], add_and_accumulate(lines, more))?;
        let mut expected = 2 * &start;
        expected.accumulate_axis_inplace(Axis(axis), |before, value| *value += before);
        assert_eq!(field.to_array()?, expected);
    }
    // Part of a host array's lines, and one line that all of them read.
    let mut matrix = Array2::zeros([4, 3]);
    queue.launch(1..3, add_and_accumulate(&mut matrix, &[1, 2, 3]))?;
    assert_eq!(matrix, ndarray::array![[0, 0, 0], [1, 3, 6], [1, 3, 6], [0, 0, 0]]);
    assert_refused!(queue.launch(5, add_and_accumulate(&mut matrix, &[1])), "`line`", "[4] lines");
    assert_refused!(queue.launch([4, 3], add_and_accumulate(&mut matrix, &[1])), "one more axis");
    assert_refused!(queue.launch(2, add_and_accumulate(&mut [1, 2], &[1])), "`Blocks::of`");
    assert_refused!(queue.launch(2, add_and_accumulate(&mut Array2::zeros([2, 0]), &[1])), "no elements");
    Ok(())
}

fn a_line_beside_a_shared_row_is_written_once(queue: &Queue) -> Outcome {
    #[kernel]
    fn add_total(line: &mut [i64], row: Row<i64>) {
        line[1] += row.sum(|j| row[j]);
    }
    let mut lines = Array2::zeros([3, 2]);
    queue.launch(3, add_total(&mut lines, &Array2::ones([3, 500])))?;
    assert_eq!(lines.column(1).to_vec(), [500; 3]);
    assert_refused!(queue.launch(3, add_total(&mut Array2::zeros([3, 1]), &lines)), "index 1 on a length of 1");
    Ok(())
}

fn blocks_are_smaller_at_the_far_ends(queue: &Queue) -> Outcome {
    #[kernel]
    fn flip(to: &mut Block<i64, 3>, from: &Block<i64, 3>, elements: &mut Sum<usize>) {
        let [planes, rows, columns] = from.shape();
        for z in 0..planes {
            for y in 0..rows {
                for x in 0..columns {
                    to[[z, y, x]] = from[[planes - 1 - z, y, columns - 1 - x]];
                }
            }
        }
        elements.add(to.len());
    }
    let (from, shape, mut elements) = (numbered([7, 11, 30]), [2, 4, 7], 0);
    let mut expected = from.clone();
    for (z, x) in (0..7).step_by(2).flat_map(|z| (0..30).step_by(7).map(move |x| (z, x))) {
        let (z, x) = (z..7.min(z + 2), x..30.min(x + 7));
        expected.slice_mut(s![z.clone(), .., x.clone()]).assign(&from.slice(s![z;-1, .., x;-1]));
    }
    let (mut to, counts) = (Array3::zeros(from.dim()), Blocks::of(&from, shape).counts());
    queue.launch(counts, flip(Blocks::of(&mut to, shape), Blocks::of(&from, shape), &mut elements))?;
    assert_eq!((&to, elements, counts), (&expected, from.len(), [4, 3, 5]));

    to.fill(0);
    let call = flip(Blocks::of(&mut to, shape), Blocks::of(&from, shape), &mut elements);
    Pipeline::new(queue).chunk(5).run(counts, call)?;
    assert_eq!((&to, elements), (&expected, from.len()));

    let mut run = |region, shape| {
        queue.launch(region, flip(Blocks::of(&mut to, shape), Blocks::of(&from, [3; 3]), &mut elements))
    };
    assert_refused!(run([5, 1, 1], shape), "`to`", "[4, 3, 5] blocks");
    assert_refused!(run([1, 1, 1], [1, 0, 1]), "empty blocks");
    assert_refused!(run([1, 1, 1], shape), "index 2 on a length of 2");
    Ok(())
}

fn colours_are_updated_in_place_one_at_a_time(queue: &Queue) -> Outcome {
    #[kernel]
    fn relax<const COLOURS: usize>(
        u: &mut Coloured<i64, 2, 1, COLOURS>,
        mark: &mut u8,
        points: &mut Sum<u32>,
        dy: isize,
    ) {
        *u = (3 * *u + u[[-1, 0]] - u[[0, -1]] + 2 * u[[dy, 1]] + u[[1, 0]]) % 1000;
        *mark = 1;
        points.add(1);
    }
    fn check<const COLOURS: usize>(queue: &Queue, dy: isize, schedule: Schedule) -> Outcome {
        let mut expected = numbered([1, 40, 75]).remove_axis(Axis(0));
        let (mut u, mut points) = (Field::from_array(queue, &expected, 0)?, 0);
        let region = Region::from([2..39, 1..74]).with_origin([5, 2]);
        for colour in 0..COLOURS {
            let colour_of = |i: usize, j: usize| (COLOURS / 2 * (i + 5) + j + 2) % COLOURS;
            let own = Array2::from_shape_fn([40, 75], |(i, j)| {
                u8::from((2..39).contains(&i) && (1..74).contains(&j) && colour_of(i, j) == colour)
            });
            for ((i, j), _) in own.indexed_iter().filter(|(_, is_own)| **is_own == 1) {
                let v = &expected;
                let around = v[[i - 1, j]] - v[[i, j - 1]] + 2 * v[[i + dy as usize, j + 1]] + v[[i + 1, j]];
                expected[[i, j]] = (3 * v[[i, j]] + around) % 1000;
            }
            let mut marks = Array2::from_elem([40, 75], 7);
            queue.launch(
                region,
                relax::<COLOURS>(Colour::of(&mut u, colour), &mut marks, &mut points, dy).with(schedule),
            )?;
            assert_eq!(points, own.iter().map(|&is_own| u32::from(is_own)).sum::<u32>());
            assert_eq!((u.to_array()?, marks), (expected.clone(), 7 - 6 * own));
        }
        Ok(())
    }
    check::<2>(queue, 0, Schedule::new())?;
    check::<4>(queue, 1, Schedule::new().tile([3, 5]))?;
    assert_refused!(check::<2>(queue, 1, Schedule::new()), "`relax`", "its own colour");

    let (mut u, mut marks) = (Array2::zeros([3, 3]), Array2::zeros([3, 3]));
    let mut run =
        |region: [_; 2], colour| queue.launch(region, relax::<2>(Colour::of(&mut u, colour), &mut marks, &mut 0, 0));
    assert_refused!(run([1..2, 1..2], 2), "2 colours");
    assert_refused!(run([0..2, 1..2], 0), "halo");
    let mut points = 0;
    let call = relax::<2>(Colour::of(&mut u, 0), &mut marks, &mut points, 0);
    assert_refused!(Pipeline::new(queue).run([1..2, 1..2], call), "in place");
    Ok(())
}

fn a_scatter_needs_distinct_indices(queue: &Queue) -> Outcome {
    #[kernel]
    fn place(to: &mut Scattered<[u8; 3]>, from: &u8) {
        *to = [*from, to[0], 2];
    }
    let mut indices: Vec<u32> = (0..3000).collect();
    fastrand::Rng::with_seed(5).shuffle(&mut indices);
    let (indices, from) = (&indices[..2000], (0..2000).map(|k| k as u8).collect::<Vec<_>>());
    let (mut to, mut expected) = (vec![[9; 3]; 3000], vec![[9; 3]; 3000]);
    (100..2000).for_each(|k| expected[indices[k] as usize] = [from[k], 9, 2]);
    let distinct = Distinct::new(queue, indices, 3000)?;
    queue.launch(100..2000, place(distinct.scatter(&mut to), &from))?;
    assert_eq!(to, expected);

    let (mut strided, wide) = (queue.zeros(6)?, Distinct::new(queue, &queue.upload(&[2_i64, 0])?, 3)?);
    queue.launch(2, place(wide.scatter(strided.view_mut().step_by([2])?), &[5, 6]))?;
    assert_eq!(strided.to_vec()?.iter().map(|element| element[0]).collect::<Vec<_>>(), [6, 0, 0, 0, 5, 0]);

    assert_refused!(queue.launch(3, place(wide.scatter(&mut to), &from)), "2 indices");
    assert_refused!(queue.launch(2, place(wide.scatter(&mut to[..2]), &from)), "checked for 3");
    assert_refused!(Distinct::new(queue, &[4_u32, 1, 7, 4], 8), "index 4 is listed twice");
    assert_refused!(Distinct::new(queue, &[0_u32, 8], 8), "index 8, at place 1");
    assert_refused!(Distinct::new(queue, &[-1_i64], 8), "index -1");
    Ok(())
}

fn arrays_of_fields_are_indexed_like_arrays(queue: &Queue) -> Outcome {
    const STEPS: [[i32; 2]; 3] = [[0, 1], [-1, 0], [1, 1]];
    #[kernel]
    fn stream<const N: usize>(next: [&mut i64; N], f: [Near<i64, 2, 1>; N], more: [&i64; 2], choice: usize) {
        for q in 0..next.len() {
            *next[q] += f[N - 1 - q][STEPS[q]] + *more[choice];
        }
    }
    // Enough points for a GPU's wide loads.
    for shape @ [rows, columns] in [[3, 21], [512, 516]] {
        let all = numbered([3, rows + 2, columns + 2]);
        let inner = |q: usize, [y, x]: [usize; 2]| all.slice(s![q, y..y + rows, x..x + columns]);
        let mut f = from_fn::<_, 3, _>(|_| Field::zeros(queue, shape, 1).unwrap());
        f.iter_mut().zip(all.outer_iter()).try_for_each(|(f, plane)| f.view_mut().with_halo().assign(&plane))?;
        let mut next = from_fn::<_, 3, _>(|q| Field::from_array(queue, &inner(q, [0, 0]), 1).unwrap());
        queue.launch(shape, stream::<3>(&mut next, &f, [&f[2], &f[0]], 1))?;
        for (q, step) in STEPS.into_iter().enumerate() {
            assert!(
                next[q].to_array()?
                    == &inner(q, [0, 0]) + &inner(2 - q, step.map(|by| (by + 1) as usize)) + inner(0, [1, 1])
            );
        }
        let outcome = queue.launch(shape, stream::<3>(&mut next, &f, [&f[2], &f[0]], 2)).and_then(|()| queue.wait());
        assert_refused!(outcome, "index 2 on a length of 2");
    }
    Ok(())
}

fn an_array_of_fields_may_be_empty(queue: &Queue) -> Outcome {
    #[kernel]
    fn add_all<const N: usize>(total: &mut i64, own: [&i64; N], f: [Near<i64, 1, 1>; N], count: usize, last: i64) {
        *total = last + (own.len() + f.len()) as i64;
        for q in 0..count {
            *total += *own[q] + f[q][[1]];
        }
    }
    let (mut total, none): (_, [&Field<i64, 1>; 0]) = (queue.zeros(3)?, []);
    queue.launch(3, add_all::<0>(&mut total, none, none, 0, 7))?;
    assert_eq!(total.to_vec()?, [7; 3]);
    let outcome = queue.launch(3, add_all::<0>(&mut total, none, none, 1, 7)).and_then(|()| queue.wait());
    assert_refused!(outcome, "index 0 on a length of 0");
    Ok(())
}

fn tables_have_up_to_three_axes(queue: &Queue) -> Outcome {
    #[kernel]
    fn look_up(y: &mut i64, at: Index<3>, cube: Table<i64, 3>, plane: Table<i64, 2>) {
        *y = cube[at] + cube.len() as i64;
        for k in 0..plane.shape()[0] {
            *y += plane[[k, at[1]]];
        }
    }
    let (cube, plane) = (numbered([2, 3, 4]), ndarray::array![[1, 2, 3], [10, 20, 30]]);
    let (mut y, on_device) = (Array3::zeros([2, 3, 5]), Field::from_array(queue, &cube, 2)?);
    queue.launch([2, 3, 4], look_up(&mut y, &on_device, &plane))?;
    assert!(cube.indexed_iter().all(|((i, j, k), value)| y[[i, j, k]] == value + 24 + 11 * (j as i64 + 1)));
    // The element lies within the array's memory, but not within its row.
    assert_refused!(queue.launch([1, 1, 5], look_up(&mut y, &on_device, &plane)), "index 4 on a length of 4");
    assert_refused!(
        queue.launch([1, 3, 1], look_up(&mut y, &cube, plane.slice(s![.., ..2]))),
        "index 2 on a length of 2"
    );
    assert_refused!(queue.launch([1, 1, 1], look_up(&mut y, &cube, plane.t())), "contiguous");
    Ok(())
}

on_every_backend!(
    lines_run_along_any_axis,
    a_line_beside_a_shared_row_is_written_once,
    blocks_are_smaller_at_the_far_ends,
    colours_are_updated_in_place_one_at_a_time,
    a_scatter_needs_distinct_indices,
    arrays_of_fields_are_indexed_like_arrays,
    an_array_of_fields_may_be_empty,
    tables_have_up_to_three_axes
);
