use oxsolve_kernels::{Plain, device};

#[device]
fn even(n: u32) -> bool {
    n == 0 || odd(n - 1)
}

#[device]
fn odd(n: u32) -> bool {
    n != 0 && even(n - 1)
}

#[derive(Clone, Copy, Plain)]
#[repr(C)]
struct Wrapper {
    inner: [f64; 3],
}

impl std::ops::Deref for Wrapper {
    type Target = [f64; 3];

    fn deref(&self) -> &[f64; 3] {
        &self.inner
    }
}

fn main() {}
