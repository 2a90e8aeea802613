use crate::assert_refused;
use ndarray::{Array, Array3, Axis, s};
use oxsolve_kernels::vector::{copy, fill};
use oxsolve_kernels::{Bytes, Field, Queue, Region};
use oxsolve_testkit::{Outcome, on_every_backend};

fn counting(shape: [usize; 3]) -> Array3<f32> {
    Array::from_iter((0..shape.iter().product()).map(|i: usize| i as f32 + 1.0)).into_shape_with_order(shape).unwrap()
}

fn arrays_round_trip_in_any_memory_order(queue: &Queue) -> Outcome {
    // The last shape takes more than one staging buffer.
    for (shape, halo) in [([1, 1, 1], 0), ([3, 4, 5], 2), ([2, 0, 3], 1), ([7, 1, 1], 1), ([3, 611, 613], 1)] {
        let array = counting(shape);
        for view in [array.view(), array.t(), array.slice(s![..;-1, .., ..;2])] {
            let field = Field::from_array(queue, &view, halo)?;
            assert_eq!(field.to_array()?, view);
            let padded = field.try_clone()?.view().with_halo().to_vec()?;
            assert_eq!(padded.iter().filter(|&&value| value != 0.0).count(), view.len(), "the halo stays zero");
        }
    }
    Ok(())
}

fn views_select_what_ndarray_selects(queue: &Queue) -> Outcome {
    let mut random = fastrand::Rng::with_seed(7);
    for _ in 0..60 {
        let shape = [(); 3].map(|()| random.usize(1..12));
        let mut array = counting(shape);
        let mut field = Field::from_array(queue, &array, random.usize(..3))?;
        let ranges = shape.map(|length| {
            let start = random.usize(..length);
            start..random.usize(start..=length)
        });
        let (steps, axis) = ([(); 3].map(|()| random.usize(1..4)), random.usize(..3));

        let [z, y, x] = ranges.clone();
        let mut expected = array.slice_mut(s![z;steps[0], y;steps[1], x;steps[2]]);
        expected.invert_axis(Axis(axis));
        let mut view = field.view_mut().slice(ranges)?.step_by(steps)?.reversed(axis)?;
        assert_eq!(view.to_array()?, expected);

        let replacement = -counting(view.shape());
        view.assign(&replacement)?;
        expected.assign(&replacement);
        assert_eq!(field.to_array()?, array);
    }
    Ok(())
}

fn one_kernel_reads_and_writes_halves_of_a_field(queue: &Queue) -> Outcome {
    let mut buffer = queue.upload(&[1, 2, 3, 0, 0, 0])?;
    let (front, back) = buffer.view_mut().split_at(0, 3)?;
    queue.launch(3, copy(back.reversed(0)?, &front))?;
    assert_eq!(buffer.to_vec()?, [1, 2, 3, 3, 2, 1]);
    Ok(())
}

fn a_row_is_broadcast_without_copies(queue: &Queue) -> Outcome {
    let row = queue.upload(&[1, 2])?;
    assert_eq!(row.view().broadcast([3, 2])?.to_vec()?, [1, 2, 1, 2, 1, 2]);
    assert_refused!(row.view().broadcast([2, 3]), "row of 2", "[2, 3]");
    Ok(())
}

fn transfers_are_counted_exactly(queue: &Queue) -> Outcome {
    let mut field = Field::<f64, 2>::zeros(queue, [10, 10], 1)?;
    queue.launch([10, 10], fill(&mut field, 1.0))?;
    field.view_mut().slice([0..2, 0..3])?.write(&[2.0; 6])?;
    field.view().step_by([5, 2])?.to_vec()?;
    let expected = if queue.device().separate_memory { (48, 80) } else { (0, 0) };
    assert_eq!((queue.transfers().to_device_bytes, queue.transfers().to_host_bytes), expected);
    Ok(())
}

fn bad_shapes_are_refused(queue: &Queue) -> Outcome {
    assert_refused!(queue.zeros::<f64>(1 << 50), "9.0 PB of memory is needed", "available");
    assert_refused!(Field::<f32, 3>::zeros(queue, [usize::MAX; 3], usize::MAX), "of memory is needed");
    assert_refused!(Field::<f32, 3>::zeros(queue, [0, usize::MAX, 9], 0), "of memory is needed");
    let mut field = Field::<f32, 2>::zeros(queue, [2, 3], 1)?;
    assert_refused!(queue.zeros::<f64>(1)?.view().broadcast([1 << 59, 1])?.to_vec(), "of memory is needed");
    assert_refused!(field.write(&[0.0; 5]), "5 values", "[2, 3]");
    assert_refused!(field.assign(&ndarray::Array2::zeros([3, 2])), "[3, 2]", "[2, 3]");
    assert_refused!(field.view().slice([0..2, 1..4]), "[2, 4]", "[2, 3]");
    assert_refused!(field.view().slice(Region::new([usize::MAX, 0], [2, 1])), "shrink the slice");
    assert_refused!(field.view().step_by([1, 0]), "zero");
    assert_refused!(field.view().reversed(2), "no axis 2");
    assert_refused!(field.view().split_at(0, 3), "shrink the slice");
    Ok(())
}

#[test]
fn padding_adds_at_most_a_sixteenth() {
    for columns in 1..600 {
        let Bytes(needed) = Field::<f32, 2>::bytes_needed([998, columns], 1);
        let unpadded = 4 * 1000 * (columns as u128 + 2);
        assert!((unpadded..=unpadded + unpadded / 16 + 128).contains(&needed), "{columns} columns");
    }
}

#[test]
fn chunks_cover_a_region_in_c_order() {
    let mut random = fastrand::Rng::with_seed(8);
    let points = |region: Region<3>| {
        let [z, y, x] = region.start();
        ndarray::indices(region.shape()).into_iter().map(move |(i, j, k)| [z + i, y + j, x + k])
    };
    for _ in 0..300 {
        let region = Region::new([(); 3].map(|()| random.usize(..3)), [(); 3].map(|()| random.usize(..7)));
        let most = random.usize(1..80);
        assert!(region.chunks(most).all(|chunk| (1..=most).contains(&chunk.len())));
        assert!(region.chunks(most).flat_map(points).eq(points(region)), "{region:?} by {most}");
    }
}

on_every_backend!(
    arrays_round_trip_in_any_memory_order,
    views_select_what_ndarray_selects,
    one_kernel_reads_and_writes_halves_of_a_field,
    a_row_is_broadcast_without_copies,
    transfers_are_counted_exactly,
    bad_shapes_are_refused,
);
