//! Our kernels, hand-written CUDA C and cuBLAS on the same arrays, in order and with no copy between them.
//!
//! In OpenACC: `host_data use_device`, with `acc_get_cuda_stream`. Without a GPU this only says that it skipped.
//!
//! `cargo run --release --example 10_cuda_interop`

use libloading::Library;
use oxsolve_kernels::cuda::{Arguments, CudaKernel, Grid};
use oxsolve_kernels::{Choice, Index, Loan, Queue, kernel};
use std::ffi::c_void;

const N: u32 = 100_000;

#[kernel]
fn ramp(x: &mut f64, at: Index) {
    *x = at[0] as f64;
}

const REVERSE: &str = r#"
extern "C" __global__ void reverse(double* y, const double* x, unsigned n) {
  unsigned i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < n) y[i] = x[n - 1 - i];
}"#;

type Pointer = *mut c_void;
type Create = unsafe extern "C" fn(*mut Pointer) -> i32;
type SetStream = unsafe extern "C" fn(Pointer, Pointer) -> i32;
type Daxpy = unsafe extern "C" fn(Pointer, i32, *const f64, Pointer, i32, Pointer, i32) -> i32;
type Destroy = unsafe extern "C" fn(Pointer) -> i32;

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let queue = match Queue::open(Choice::Cuda, None) {
        Err(why) if std::env::var_os("OXSOLVE_REQUIRE_GPU").is_none_or(|value| value != "1") => {
            println!("SKIPPED: {why}");
            return Ok(());
        }
        queue => queue?,
    };
    let (mut x, mut y) = (queue.zeros::<f64>(N as usize)?, queue.zeros::<f64>(N as usize)?);
    queue.launch(x.len(), ramp(&mut x))?;

    let reverse = CudaKernel::compile(&queue, REVERSE, "reverse")?;
    // SAFETY: these are the function's parameters, and each thread writes one element below `n`.
    unsafe {
        reverse.launch(&queue, Grid::new(N.div_ceil(256), 256), Arguments::new().write(&mut y).read(&x).value(N))
    }?;

    // Loaded at run time so that this builds without a CUDA toolkit. Linking it works just as well.
    // SAFETY: the functions have these types, and get two arrays of `N` elements and the stream that orders them.
    let statuses = unsafe {
        let cublas = Library::new("libcublas.so.13").or_else(|_| Library::new("libcublas.so.12"))?;
        let (create, destroy) = (cublas.get::<Create>("cublasCreate_v2")?, cublas.get::<Destroy>("cublasDestroy_v2")?);
        let (set_stream, daxpy) =
            (cublas.get::<SetStream>("cublasSetStream_v2")?, cublas.get::<Daxpy>("cublasDaxpy_v2")?);
        queue.lend("cublasDaxpy", &[Loan::read(&x), Loan::write(&mut y)], |foreign| {
            let (mut handle, [x, y]) = (std::ptr::null_mut(), [foreign.pointers[0], foreign.pointers[1]]);
            [
                create(&mut handle),
                set_stream(handle, foreign.stream),
                daxpy(handle, N as i32, &1.0, x, 1, y, 1),
                destroy(handle),
            ]
        })?
    };
    assert_eq!(statuses, [0; 4], "cuBLAS failed");

    println!("{:?} before the result was read", queue.transfers());
    assert!(y.to_vec()?.iter().all(|&y| y == f64::from(N - 1)));
    println!("reverse(x) + x is {} everywhere", N - 1);
    Ok(())
}
