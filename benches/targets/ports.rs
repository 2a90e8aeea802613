//! The examples' kernels, which are written as a user would: beside the triad on a GPU, and beside C on the CPU.

use crate::measure::{Yardstick, agree, launch_seconds};
use crate::{Result, Table};
use ndarray::Array2;
use oxsolve_kernels::Boundary::{Fixed, Odd};
use oxsolve_kernels::comm::Domain;
use oxsolve_kernels::vector::fill;
use oxsolve_kernels::{Blocks, Colour, Field, Queue, Stencil, Stop};
use std::ops::ControlFlow::Continue;

/// Includes an example as a module, for its kernel.
macro_rules! examples {
    ($($name:ident $file:literal)*) => {$(
        #[allow(dead_code)]
        #[path = $file]
        pub mod $name;
    )*};
}

examples! {
    plain "../../examples/05_matrix_multiply.rs"
    wave "../../examples/15_wave.rs"
    lattice "../../examples/18_lattice_boltzmann.rs"
    red_black "../../examples/19_red_black.rs"
    tridiagonal "../../examples/20_tridiagonal.rs"
    tiles "../../examples/21_tiles.rs"
}

/// The steps of each timed run on the CPU.
const STEPS: u64 = 10;
/// On a GPU a run is one whole batch of sweeps, as most of a long one is.
const LATTICE_BATCH: u64 = 96;
const WAVE_BATCH: u64 = 18;
/// Those of `launch_seconds`, with its warm-up.
const RUNS: u64 = 8;

/// The seconds of one step or launch, and a value of the result that the C program prints too.
pub type Timed = Result<[f64; 2]>;

pub fn gpu(table: &mut Table, queue: &Queue) -> Result<()> {
    let triad = Yardstick::for_gpu("stream.cu")?.run("")?.number("triad", " GB/s")?;
    let (host, case) = (Queue::cpu(None)?, "Lattice Boltzmann, 4096² f32, against the triad");
    let [seconds, speed] = lattice_boltzmann(queue, 4096, LATTICE_BATCH)?;
    // The far edges have yet to be felt, so the CPU's smaller grids give the same values.
    agree(case, speed, lattice_boltzmann(&host, 1024, LATTICE_BATCH)?[1], 0.0)?;
    table.rate(case, "GB/s", 73e-9 * 4096_f64.powi(2) / seconds, triad, 0.9);
    let (case, [seconds, pressure]) =
        ("Eighth-order wave, 768³ f32, against the triad", sound(queue, 768, WAVE_BATCH)?);
    agree(case, pressure, sound(&host, 128, WAVE_BATCH)?[1], 1e-6 * pressure.abs())?;
    table.rate(case, "GB/s", 16e-9 * 768_f64.powi(3) / seconds, triad, 0.8);
    Ok(())
}

pub fn cpu(table: &mut Table, queue: &Queue) -> Result<()> {
    type Case = (&'static str, &'static str, usize, fn(&Queue, usize) -> Timed);
    let cases: [Case; 6] = [
        ("Matrix multiply, 768² f64", "multiply", 768, |queue, side| multiply(queue, side, false)),
        ("The same, in tiles", "tiles", 768, |queue, side| multiply(queue, side, true)),
        ("Lattice Boltzmann, 1536² f32", "lattice", 1536, |queue, side| lattice_boltzmann(queue, side, STEPS)),
        ("Eighth-order wave, 256³ f32", "wave", 256, |queue, side| sound(queue, side, STEPS)),
        ("Red-black sweep, 4096² f64", "red_black", 4096, red_black),
        ("65,536 tridiagonal systems of 128", "tridiagonal", 65_536, tridiagonal),
    ];
    let yardstick = Yardstick::build("cc", "ports.c", "-O3 -march=native -ffast-math -fopenmp -lm")?;
    for (case, name, size, ours) in cases {
        let ([seconds, value], theirs) = (ours(queue, size)?, yardstick.run(&format!("{name} {size}"))?);
        agree(case, value, theirs.number_after("value ")?, 1e-4 * value.abs())?;
        table.listed(case, seconds, theirs.last_number()?);
    }
    Ok(())
}

fn element<const D: usize, T: oxsolve_kernels::Real>(field: &Field<T, D>, at: [usize; D]) -> Result<f64> {
    Ok(field.view().slice(at.map(|index| index..index + 1))?.to_vec()?[0].as_f64())
}

pub fn multiply(queue: &Queue, side: usize, in_tiles: bool) -> Timed {
    let sawtooth = Array2::from_shape_fn([side; 2], |(i, j)| ((i * side + j) % 13) as f64);
    let (a, b) = (Field::from_array(queue, &sawtooth, 0)?, Field::from_array(queue, &sawtooth, 0)?);
    let mut c = Field::zeros(queue, [side; 2], 0)?;
    let seconds = launch_seconds(queue, || match in_tiles {
        true => {
            queue.launch([side.div_ceil(tiles::TILE); 2], tiles::multiply(Blocks::of(&mut c, [tiles::TILE; 2]), &a, &b))
        }
        false => queue.launch([side; 2], plain::multiply(&mut c, &a, &b)),
    })?;
    Ok([seconds, element(&c, [side - 1; 2])?])
}

pub fn lattice_boltzmann(queue: &Queue, side: usize, steps: u64) -> Timed {
    let mut stencil = lattice::at_rest(queue, [side; 2], Fixed)?;
    let seconds = launch_seconds(queue, || stencil.run(Stop::after(steps), |_| Continue(())).map(drop))?;
    let [east, west] = [1, 3].map(|q| element(&stencil.field()[q], [side - 2, 100]));
    Ok([seconds / steps as f64, east? - west?])
}

pub fn sound(queue: &Queue, side: usize, steps: u64) -> Timed {
    let (mut courant2, wavelet) =
        (Field::zeros(queue, [side; 3], 0)?, queue.upload(&vec![1.0; (RUNS * steps) as usize])?);
    queue.launch([side; 3], fill(&mut courant2, 0.0625))?;
    let (still, edges) = (Field::zeros(queue, [side; 3], 4)?, [[Odd, Fixed], [Fixed; 2], [Fixed; 2]]);
    let mut stencil = Stencil::<f32, 3>::with_clock(Domain::whole([side; 3])?, still, edges, |next, p, _, clock| {
        wave::wave(next, p, &courant2, &wavelet, clock.step)
    })?;
    let seconds = launch_seconds(queue, || stencil.run(Stop::after(steps), |_| Continue(())).map(drop))?;
    Ok([seconds / steps as f64, element(stencil.field(), [10, 32, 32])?])
}

pub fn red_black(queue: &Queue, side: usize) -> Timed {
    let (mut u, mut source) = (Field::zeros(queue, [side; 2], 1)?, Field::zeros(queue, [side; 2], 0)?);
    queue.launch([side; 2], fill(&mut source, 1.0))?;
    let mut half_sweep = |colour| queue.launch([side; 2], red_black::relax(Colour::of(&mut u, colour), &source, 1.5));
    Ok([launch_seconds(queue, || (0..2).try_for_each(&mut half_sweep))?, element(&u, [3, 4])?])
}

/// Each run solves for what the last one left.
pub fn tridiagonal(queue: &Queue, systems: usize) -> Timed {
    let (mut x, mut diagonal) = (Field::zeros(queue, [systems, 128], 0)?, Field::zeros(queue, [systems, 128], 0)?);
    queue.launch([systems, 128], fill(&mut x, 1.0))?;
    let seconds = launch_seconds(queue, || {
        queue.launch([systems, 128], fill(&mut diagonal, 3.0))?;
        queue.launch(systems, tridiagonal::solve(&mut x, &mut diagonal))
    })?;
    Ok([seconds, element(&x, [systems - 1, 2])?])
}
