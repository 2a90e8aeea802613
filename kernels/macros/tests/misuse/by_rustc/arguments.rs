use oxsolve_kernels::{Field, Near, Queue, Result, kernel};

#[kernel]
fn shift(y: &mut f64, t: Near<f64, 2, 1>) {
    *y = t[[0, 1]];
}

fn races(queue: &Queue, mut field: Field<f64, 2>) -> Result<()> {
    queue.launch([4, 4], shift(&mut field, &field))
}

fn writes_through_a_shared_borrow(queue: &Queue, a: &Field<f64, 2>, b: &Field<f64, 2>) -> Result<()> {
    queue.launch([4, 4], shift(a, b))
}

fn passes_three_dimensions(queue: &Queue, a: &mut Field<f64, 2>, b: &Field<f64, 3>) -> Result<()> {
    queue.launch([4, 4], shift(a, b))
}

fn main() {}
