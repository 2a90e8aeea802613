//! Foreign code works on our arrays, and we on its.

use crate::assert_refused;
use oxsolve_kernels::cuda::{Arguments, CudaKernel, Grid};
use oxsolve_kernels::vector::{fill, sum};
use oxsolve_kernels::{Field, Loan, Pipeline, Queue};
use oxsolve_testkit::{Outcome, on_every_backend};
use std::sync::Arc;

fn an_adopted_pointer_is_used_in_place_and_then_let_go(queue: &Queue) -> Outcome {
    let mut original = queue.upload(&[1, 2, 3, 4, 5, 6, 7])?;
    let first = queue.lend("address", &[Loan::write(&mut original)], |foreign| foreign.pointers[0].cast::<i32>())?;
    let (original, mut total) = (Arc::new(original), 0);
    // SAFETY: six of the buffer's points, which are idle, and left alone until the field has gone.
    let mut field = unsafe { Field::adopt(queue, first.wrapping_add(1), [2, 3], original.clone()) }?;
    queue.launch([2, 3], sum(&field, &mut total))?;
    queue.numbered(1)?.launch([1..2, 0..3], fill(&mut field, 0))?;
    drop(field);
    queue.wait_for([1])?;
    assert_eq!((total, original.to_vec()?, Arc::strong_count(&original)), (27, vec![1, 2, 3, 4, 0, 0, 0], 1));
    // SAFETY: both are refused before the pointer is used.
    unsafe {
        assert_refused!(Field::adopt(queue, first.wrapping_byte_add(1), [1], ()), "aligned to 4");
        assert_refused!(Field::adopt(queue, first, [usize::MAX, 2], ()), "cannot be addressed");
    }
    Ok(())
}

fn a_loan_refuses_what_would_hang(queue: &Queue) -> Outcome {
    let (x, far) = (queue.zeros::<u8>(3)?, Queue::serial().zeros::<u8>(3)?.named("far"));
    queue.lend("nested", &[], |_| {
        assert_refused!(x.to_vec(), "inside `lend`");
        assert_refused!(queue.wait(), "inside `lend`");
        assert_refused!(Pipeline::new(queue).chunk(1).run(3, fill(&mut [0; 3], 1)), "inside `lend`");
    })?;
    assert_refused!(queue.lend("", &[Loan::read(&far)], |_| ()), "`far`", "another device");
    assert!(
        std::panic::catch_unwind(std::panic::AssertUnwindSafe(
            || queue.lend("", &[], |_| std::panic::resume_unwind(Box::new(())))
        ))
        .is_err()
    );
    assert_eq!(x.to_vec()?, [0; 3]);
    Ok(())
}

const REVERSE: &str = r#"
extern "C" __global__ void reverse(float* y, const float* x, float scale) {
  extern __shared__ float tile[];
  unsigned first = blockIdx.x * blockDim.x;
  tile[threadIdx.x] = x[first + threadIdx.x];
  __syncthreads();
  y[first + threadIdx.x] = scale * tile[blockDim.x - 1 - threadIdx.x];
}"#;

fn hand_written_cuda_runs_in_order_with_ours(queue: &Queue) -> Outcome {
    if queue.device().backend != "cuda" {
        assert_refused!(CudaKernel::compile(queue, REVERSE, "reverse"), "`reverse`", "open a GPU");
        return Ok(());
    }
    assert_refused!(CudaKernel::compile(queue, REVERSE, "missing"), "missing", "extern");
    assert_refused!(CudaKernel::compile(queue, "int x = ;", "x"), "kernel.cu(1)");
    let (kernel, side) = (CudaKernel::compile(queue, REVERSE, "reverse")?, queue.numbered(4)?);
    let (mut x, mut y, mut grid) = (queue.zeros(1 << 20)?, queue.zeros::<f32>(1 << 20)?, Grid::new(1 << 14, 64));
    grid.shared_bytes = 4 * 64;
    queue.launch(1 << 14, fill(x.view_mut().step_by([64])?, 1.0_f32))?;
    // SAFETY: the arguments are the function's, and the grid has a thread for each element.
    unsafe { kernel.launch(&side, grid, Arguments::new().write(&mut y).read(&x).value(3.0_f32)) }?;
    queue.launch(1 << 20, fill(&mut x, 9.0))?;
    assert!(y.to_vec()?.iter().enumerate().all(|(i, &y)| y == if i % 64 == 63 { 3.0 } else { 0.0 }));
    Ok(())
}

on_every_backend!(
    an_adopted_pointer_is_used_in_place_and_then_let_go,
    a_loan_refuses_what_would_hang,
    hand_written_cuda_runs_in_order_with_ours,
);
