use oxsolve_kernels::{Queue, Result};

fn writes_what_was_only_copied_in(queue: &Queue, x: &[f64]) -> Result<()> {
    queue.data("", |data| data.copy_in("x", x)?.on_host(1, |mut x| x.fill(0.0)))
}

fn main() {}
