use oxsolve_kernels::vector::fill;
use oxsolve_kernels::{Launch, Queue, Result, scope};

fn reads_a_stale_host_copy(queue: &Queue, mut y: Vec<f64>) -> Result<f64> {
    queue.data("", |data| {
        queue.launch(1, fill(&mut data.copy("y", &mut y)?, 1.0))?;
        Ok(y[0])
    })
}

fn keeps_a_view_while_it_goes_stale(queue: &Queue, mut y: Vec<f64>) -> Result<f64> {
    queue.data("", |data| {
        let mut y = data.copy("y", &mut y)?;
        let seen = y.update_host(1)?;
        queue.launch(1, fill(&mut y, 1.0))?;
        Ok(seen[0])
    })
}

fn takes_a_handle_out_of_its_region(queue: &Queue, x: &[f64]) {
    let _handle = queue.data("", |data| data.copy_in("x", x));
}

fn records_a_host_array(mut y: Vec<f64>) -> Result<Launch> {
    Launch::new(1, fill(&mut y, 1.0))
}

fn frees_a_slice_during_its_transfer(queue: &Queue) -> Result<()> {
    let mut device = queue.zeros(1)?;
    scope(|scope| {
        let short_lived = vec![1.0];
        scope.upload(queue, device.view_mut(), &short_lived)
    })
}

fn main() {}
