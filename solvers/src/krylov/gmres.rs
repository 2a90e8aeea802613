//! Restarted GMRES, preconditioned on the right.
//!
//! Each step makes `A M⁻¹ v` orthogonal to the basis by classical Gram-Schmidt, done twice. That is as sound as the
//! modified form, and takes two rounds of sums where that takes one for each vector. Givens rotations keep the
//! Hessenberg matrix triangular, and give the residual. The host solves the triangle when `x` is wanted.
//! Inner products are weighted.

use super::monitor::{Control, Monitor, counted, halt, slot};
use super::recurrence::{Advance, RecordedSteps, Recurrence, Workspace};
use super::residual::rescale;
use super::weights::{Weights, weight};
use crate::support::{Result, refuse, slots};
use oxsolve_kernels::vector::fill;
use oxsolve_kernels::{Atomic, Buffer, Plain, Real, Routine, Scalar, Script, Sum, Table, kernel};
use std::array::from_fn;

/// The longest cycle of GMRES. The launches to record grow with its square.
pub const MAX_RESTART: usize = 500;
/// The basis vectors that one pass takes.
const GROUP: usize = 8;

/// Those of a group's vectors, and last a factor for the result.
type Factors<T> = [T; GROUP + 1];

#[derive(Debug, Clone, Copy, Default, Plain)]
#[repr(C)]
struct Arnoldi {
    /// The norm of the scaled residual.
    remaining: f64,
    /// The longest column so far, against which a pivot is small.
    longest: f64,
}

#[kernel]
fn gmres_project<T: Real>(
    w: &T,
    size: &T,
    row_weights: &Scalar<Weights>,
    v0: &T,
    v1: &T,
    v2: &T,
    v3: &T,
    v4: &T,
    v5: &T,
    v6: &T,
    v7: &T,
    h0: &mut Sum<f64>,
    h1: &mut Sum<f64>,
    h2: &mut Sum<f64>,
    h3: &mut Sum<f64>,
    h4: &mut Sum<f64>,
    h5: &mut Sum<f64>,
    h6: &mut Sum<f64>,
    h7: &mut Sum<f64>,
) {
    let weight = weight(*size, *row_weights);
    let w = w.as_f64() * weight * weight;
    h0.add(w * v0.as_f64());
    h1.add(w * v1.as_f64());
    h2.add(w * v2.as_f64());
    h3.add(w * v3.as_f64());
    h4.add(w * v4.as_f64());
    h5.add(w * v5.as_f64());
    h6.add(w * v6.as_f64());
    h7.add(w * v7.as_f64());
}

#[kernel]
fn gmres_weigh<T: Real>(weights: &mut [T; GROUP + 1], sums: Table<f64>, factor: &Scalar<f64>) {
    for at in 0..GROUP {
        weights[at] = T::of(if at < sums.len() { sums[at] } else { 0.0 });
    }
    weights[GROUP] = T::of(*factor);
}

/// A vector with no weight may hold anything.
#[kernel]
fn gmres_subtract<T: Real>(
    w: &mut T,
    v0: &T,
    v1: &T,
    v2: &T,
    v3: &T,
    v4: &T,
    v5: &T,
    v6: &T,
    v7: &T,
    weights: &Scalar<[T; GROUP + 1]>,
) {
    let (v, weights) = ([*v0, *v1, *v2, *v3, *v4, *v5, *v6, *v7], *weights);
    for at in 0..GROUP {
        *w -= if weights[at] == T::of(0.0) { weights[at] } else { weights[at] * v[at] };
    }
    *w *= weights[GROUP];
}

/// `first` and `second` are the projections of the two passes. The second ends with the square of what it was given.
#[kernel]
fn gmres_rotate(
    column: &mut Atomic<f64>,
    rotation: &mut [f64; 2],
    earlier: Table<[f64; 2]>,
    first: Table<f64>,
    second: Table<f64>,
    state: &mut Arnoldi,
    normaliser: &mut f64,
    epsilon: f64,
    control: &mut Control,
    halted: &mut bool,
    log: &mut Atomic<f64>,
) {
    let step = earlier.len();
    let (mut pivot, mut squared) = (first[0] + second[0], second[step + 1] - second[0] * second[0]);
    let mut length = pivot * pivot;
    for row in 0..step {
        let ([cosine, sine], below) = (earlier[row], first[row + 1] + second[row + 1]);
        column.store(row, cosine * pivot + sine * below);
        pivot = cosine * below - sine * pivot;
        squared -= second[row + 1] * second[row + 1];
        length += below * below;
    }
    squared = if squared < 0.0 { 0.0 } else { squared };
    let (norm, radius) = (squared.sqrt(), (pivot * pivot + squared).sqrt());
    state.longest = state.longest.max((length + squared).sqrt());
    if !radius.is_finite() {
        control.halt = halt::NOT_FINITE;
    } else if radius <= 4.0 * epsilon * state.longest {
        control.halt = halt::BREAKDOWN;
    } else {
        column.store(step, radius);
        *rotation = [pivot / radius, norm / radius];
        *normaliser = 1.0 / norm;
        state.remaining *= norm / radius;
        *control = counted(*control, state.remaining, halt::NONE);
        log.store(slot(*control), control.residual);
    }
    *halted = control.halt != halt::NONE;
}

pub struct Gmres<T: Real> {
    space: KrylovSpace<T>,
    /// Of the residual when the cycle began.
    norm: Scalar<f64>,
    begin: Routine,
    correct: Routine,
    /// The host's copies of the triangle and the rotations, and the solution of the triangle.
    on_host: (Vec<f64>, Vec<[f64; 2]>, Vec<f64>),
}

struct KrylovSpace<T: Real> {
    basis: Vec<Buffer<T>>,
    preconditioned: Buffer<T>,
    /// Of each pass, with room for a whole group at the end.
    projections: [Buffer<f64>; 2],
    weights: Vec<Scalar<Factors<T>>>,
    /// Column after column, each as long as its number.
    triangle: Buffer<f64>,
    rotations: Buffer<[f64; 2]>,
    state: Scalar<Arnoldi>,
    normaliser: Scalar<f64>,
    one: Scalar<f64>,
}

fn column_start(column: usize) -> usize {
    column * (column + 1) / 2
}

impl<T: Real> Gmres<T> {
    pub fn new(work: &mut Workspace<T>, restart: usize) -> Result<Self> {
        if !(1..=MAX_RESTART).contains(&restart) {
            refuse!("restart", "it cannot be {restart}; give 1 to {MAX_RESTART}");
        }
        let (queue, rows, room) = (work.queue, work.x.len(), (restart + 1).next_multiple_of(GROUP));
        let mut space = KrylovSpace {
            basis: (0..=restart).map(|_| work.vector("basis")).collect::<Result<_>>()?,
            preconditioned: work.vector("z")?,
            projections: [queue.zeros(room)?, queue.zeros(room)?],
            weights: (0..room / GROUP).map(|_| queue.scalar([T::ZERO; GROUP + 1])).collect::<Result<_, _>>()?,
            triangle: queue.zeros(column_start(restart))?,
            rotations: queue.zeros(restart)?,
            state: queue.scalar(Arnoldi::default())?,
            normaliser: queue.scalar(1.0)?,
            one: queue.scalar(1.0)?,
        };
        let norm = queue.scalar(1.0)?;

        let mut begin = work.script();
        begin.launch(rows, rescale(&mut space.basis[0], &*work.scratch, &space.normaliser))?;

        let mut correct = work.script();
        let KrylovSpace { basis, preconditioned, projections, weights, one, .. } = &mut space;
        correct.launch(rows, fill(&mut *work.scratch, T::ZERO))?;
        subtract(work.scratch, &basis[..restart], &projections[0], weights, [one, one], &mut correct)?;
        work.precondition(None, preconditioned, &mut correct)?;
        correct.launch(rows, rescale(&mut *work.x, &*preconditioned, &norm))?;

        let on_host = (vec![0.0; space.triangle.len()], vec![[0.0; 2]; restart], vec![0.0; room]);
        Ok(Self { space, norm, begin: begin.compile()?, correct: correct.compile()?, on_host })
    }
}

/// The vectors of each group. The last repeats a vector to make up the number, which costs no more traffic.
fn groups<T>(vectors: &[Buffer<T>]) -> impl ExactSizeIterator<Item = [&Buffer<T>; GROUP]> {
    vectors.chunks(GROUP).map(|group| from_fn(|at| &group[at.min(group.len() - 1)]))
}

fn project<T: Real>(
    work: &Workspace<T>,
    w: &Buffer<T>,
    onto: &[Buffer<T>],
    sums: &mut Buffer<f64>,
    script: &mut Script,
) -> Result<()> {
    let (sizes, weights) = (work.sizes.or(work.operator, w), &work.monitor.weights);
    for (group, [v0, v1, v2, v3, v4, v5, v6, v7]) in groups(onto).enumerate() {
        let [h0, h1, h2, h3, h4, h5, h6, h7] = slots(sums, group * GROUP)?;
        let call = gmres_project(w, sizes, weights, v0, v1, v2, v3, v4, v5, v6, v7, h0, h1, h2, h3, h4, h5, h6, h7);
        script.launch(w.len(), call)?;
    }
    script.sum_over_ranks(sums.view_mut().slice(0..onto.len())?);
    Ok(())
}

/// Takes `sums` times `vectors` from `w`. Each group's pass multiplies it by `one`, but the last by `factor`.
fn subtract<T: Real>(
    w: &mut Buffer<T>,
    vectors: &[Buffer<T>],
    sums: &Buffer<f64>,
    weights: &mut [Scalar<Factors<T>>],
    [one, factor]: [&Scalar<f64>; 2],
    script: &mut Script,
) -> Result<()> {
    for (first, weights) in (0..vectors.len()).step_by(GROUP).zip(&mut *weights) {
        let end = vectors.len().min(first + GROUP);
        let factor = if end == vectors.len() { factor } else { one };
        script.launch(1, gmres_weigh(weights, sums.view().slice(first..end)?, factor))?;
    }
    for ([v0, v1, v2, v3, v4, v5, v6, v7], weights) in groups(vectors).zip(&*weights) {
        script.launch(w.len(), gmres_subtract(&mut *w, v0, v1, v2, v3, v4, v5, v6, v7, weights))?;
    }
    Ok(())
}

impl<T: Real> KrylovSpace<T> {
    /// Adds the vector after that of `step` to the basis.
    fn extend(&mut self, work: &mut Workspace<T>, step: usize, script: &mut Script) -> Result<()> {
        let Self { basis, preconditioned, projections: [first, second], weights, normaliser, one, .. } = self;
        let (old, [w, ..]) = basis.split_at_mut(step + 1) else { unreachable!("the basis has a vector to spare") };
        work.precondition(Some(&old[step]), preconditioned, script)?;
        work.operator.apply(preconditioned, w, script)?;
        project(work, w, old, first, script)?;
        subtract(w, old, first, weights, [one, one], script)?;
        project(work, &basis[step + 1], &basis[..=step + 1], second, script)?;

        let column = self.triangle.view_mut().slice(column_start(step)..column_start(step + 1))?;
        let (earlier, rotation) = self.rotations.view_mut().split_at(0, step)?;
        let (Monitor { control, halted, log, .. }, epsilon) = (&mut *work.monitor, T::EPSILON.as_f64());
        let (state, scale) = (&mut self.state, &mut *normaliser);
        let rotate =
            gmres_rotate(column, rotation, &earlier, &*first, &*second, state, scale, epsilon, control, halted, log);
        script.launch(1, rotate)?;
        let (old, new) = basis.split_at_mut(step + 1);
        subtract(&mut new[0], old, second, weights, [one, normaliser], script)
    }
}

impl<T: Real> Recurrence<T> for Gmres<T> {
    fn record_steps(&mut self, work: &mut Workspace<T>) -> Result<Box<dyn Advance>> {
        let restart = self.space.rotations.len();
        Ok(Box::new(RecordedSteps::new(work, restart, |work, step, script| self.space.extend(work, step, script))?))
    }

    fn begin(&mut self, norm: f64, scale: f64) -> Result<()> {
        self.norm.write(norm)?;
        self.space.normaliser.write(1.0 / norm)?;
        self.space.state.write(Arnoldi { remaining: norm * scale, longest: 0.0 })?;
        Ok(self.begin.run()?)
    }

    fn update_solution(&mut self, control: Control) -> Result<()> {
        let ((triangle, rotations, y), steps) = (&mut self.on_host, control.steps as usize);
        self.space.triangle.read(triangle)?;
        self.space.rotations.read(rotations)?;
        // The sign is turned, since the kernel subtracts.
        let mut remaining = -1.0;
        y.fill(0.0);
        for (y, [cosine, sine]) in y.iter_mut().zip(&rotations[..steps]) {
            *y = cosine * remaining;
            remaining *= -sine;
        }
        for step in (0..steps).rev() {
            let column = &triangle[column_start(step)..column_start(step + 1)];
            y[step] /= column[step];
            (0..step).for_each(|row| y[row] -= column[row] * y[step]);
        }
        self.space.projections[0].write(y)?;
        Ok(self.correct.run()?)
    }

    fn period(&self) -> u64 {
        self.space.rotations.len() as u64
    }

    fn vectors(&self, steps: u64) -> Vec<&Buffer<T>> {
        self.space.basis[..=steps as usize].iter().collect()
    }

    fn vectors_mut(&mut self, steps: u64) -> Vec<&mut Buffer<T>> {
        self.space.basis[..=steps as usize].iter_mut().collect()
    }

    fn numbers(&self) -> Result<Vec<f64>> {
        let Arnoldi { remaining, longest } = self.space.state.read()?;
        let (rotations, triangle) = (self.space.rotations.to_vec()?.into_flattened(), self.space.triangle.to_vec()?);
        // An earlier solve that overflowed may have left some beyond this cycle's steps.
        let finite = triangle.into_iter().map(|value| if value.is_finite() { value } else { 0.0 });
        Ok([self.norm.read()?, remaining, longest].into_iter().chain(rotations).chain(finite).collect())
    }

    fn set_numbers(&mut self, numbers: &[f64]) -> Result<()> {
        let (rotations, triangle) = numbers[3..].split_at(2 * self.space.rotations.len());
        self.norm.write(numbers[0])?;
        self.space.state.write(Arnoldi { remaining: numbers[1], longest: numbers[2] })?;
        self.space.rotations.write(rotations.as_chunks().0)?;
        Ok(self.space.triangle.write(triangle)?)
    }
}
