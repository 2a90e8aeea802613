//! Pausing a solve, and taking it up again.

use super::Multigrid;
use super::convergence::{Convergence, Movement};
use super::nonlinear::Rounds;
use super::preconditioner::{CycleKind, with_workspace};
use crate::support::{Data, Result, refuse};
use oxsolve_kernels::comm::Domain;
use oxsolve_kernels::{Field, Real, View};

/// What a paused [`Multigrid`] or [`Transient`](crate::laplace::Transient) needs, beside the temperature, to go on as if there had been no pause.
#[non_exhaustive]
pub struct State<'a, T, const D: usize> {
    /// The solver's scalars, which every rank has alike.
    pub numbers: Vec<f64>,
    /// This rank's part of the last direction of descent, of what rounding has left out of the temperature if that is kept,
    /// and of the temperatures at which a nonlinear problem is linearised. In time, they are the two fields before the last.
    pub fields: Vec<StateField<'a, T, D>>,
}

/// One field of a [`State`], still on the device.
pub enum StateField<'a, T, const D: usize> {
    /// In the solver's own precision.
    Own(View<'a, T, D>),
    /// In `f32`.
    Single(View<'a, f32, D>),
    /// In `f64`.
    Double(View<'a, f64, D>),
}

impl<T: Real, const D: usize> StateField<'_, T, D> {
    /// A copy on the host, which loses nothing.
    pub fn to_array(&self) -> Result<ndarray::ArrayD<f64>> {
        let (shape, values) = match self {
            Self::Own(view) => (view.shape(), view.to_vec()?.into_iter().map(T::as_f64).collect()),
            Self::Single(view) => (view.shape(), view.to_vec()?.into_iter().map(f64::from).collect()),
            Self::Double(view) => (view.shape(), view.to_vec()?),
        };
        Ok(ndarray::ArrayD::from_shape_vec(&shape[..], values).expect("a view has a value for each point"))
    }
}

impl<T: Real, const D: usize> Multigrid<T, D> {
    /// What a checkpoint must hold beside the temperature.
    pub fn state(&self) -> State<'_, T, D> {
        let direction = match self.method.as_ref().expect("there is a cycle") {
            CycleKind::Geometric(work) => StateField::Single(work.direction.view()),
            CycleKind::Algebraic(work) => StateField::Double(work.direction.view()),
        };
        let remainder = self.cg.remainder.as_ref().map(|remainder| StateField::Own(remainder.view()));
        let Convergence { energy, scale, lowest_residual, idle, movement } = self.convergence;
        let mut numbers = vec![energy, scale, lowest_residual, idle];
        if let Some(Movement { change, lowest_change, range, magnitude }) = movement {
            numbers.extend([change, lowest_change, range, magnitude, self.is_algebraic().into()]);
        }
        numbers.extend(self.rounds.filter(|_| movement.is_some()).into_iter().flat_map(Rounds::to_numbers));
        let linearisation = self.cg.equations.scene.linearisation().map(StateField::Double);
        State { numbers, fields: [direction].into_iter().chain(remainder).chain(linearisation).collect() }
    }

    /// Takes up a run of the same problem that had done `iterations` cycles. The arrays are the whole grid's.
    ///
    /// With the numbers and the fields of its [`state`](Self::state), and on the same backend and ranks, it goes on bit
    /// for bit as that run would have. Without them it starts again from the temperature.
    pub fn restore(&mut self, iterations: u64, temperature: &Data, state: Option<(&[f64], &[Data])>) -> Result<()> {
        let parsed = state.map(|(numbers, fields)| {
            let (linearisation, fields) = match fields.split_last() {
                Some((last, rest)) if self.rounds.is_some() => (Some(last), rest),
                _ => (None, fields),
            };
            match (parse(numbers), fields) {
                (Some(numbers), [direction, remainder @ ..]) => Ok((numbers, direction, remainder, linearisation)),
                _ => {
                    refuse!("state", "these are not the numbers and fields of a multigrid solve; pass those of `state`")
                }
            }
        });
        let parsed = parsed.transpose()?;
        let was_algebraic = parsed.is_some_and(|((_, was_algebraic, _), ..)| was_algebraic);
        if was_algebraic && !self.is_algebraic() {
            CycleKind::require_room_for_algebraic(&self.grid)?;
        }
        self.cg.keep_remainder(&self.grid, false)?;
        if self.rounds.is_some() {
            self.rounds = parsed.and_then(|((.., rounds), ..)| rounds).or(self.rounds);
            let at = parsed.and_then(|(.., linearisation)| linearisation).unwrap_or(temperature);
            self.restore_linearisation(at)?;
        }
        if self.rounds.is_some() || was_algebraic && !self.is_algebraic() {
            self.rebuild(0.0, was_algebraic || self.is_algebraic())?;
        }
        self.cg.equations.write(self.cg.temperature.view_mut(), "temperature", temperature)?;
        self.iterations = iterations;
        self.begin()?;
        // If the cycles differ, the direction and the movement are those of the other.
        let Some(((convergence, ..), direction, remainder, _)) =
            parsed.filter(|_| was_algebraic == self.is_algebraic())
        else {
            return Ok(());
        };
        self.cg.keep_remainder(&self.grid, !remainder.is_empty())?;
        let domain = &self.grid.domain;
        with_workspace!(self.method.as_mut(), work => write(&mut work.direction, direction, domain))?;
        if let Some((field, values)) = self.cg.remainder.as_mut().zip(remainder.first()) {
            write(field, values, domain)?;
        }
        self.convergence = convergence;
        self.cg.exchange_halos()?;
        self.take_residual()
    }
}

/// The saved numbers, and whether their cycle was algebraic.
fn parse(numbers: &[f64]) -> Option<(Convergence, bool, Option<Rounds>)> {
    let (&[energy, scale, lowest_residual, idle], rest) = numbers.split_first_chunk()?;
    let (movement, is_algebraic, rounds) = match *rest {
        [] => (None, false, None),
        [change, lowest_change, range, magnitude, method, ref rounds @ ..] => {
            let rounds = if rounds.is_empty() { None } else { Some(Rounds::from_numbers(rounds.try_into().ok()?)) };
            (Some(Movement { change, lowest_change, range, magnitude }), method != 0.0, rounds)
        }
        _ => return None,
    };
    let convergence = Convergence { energy, scale, lowest_residual, idle, movement };
    (scale.is_normal() && scale > 0.0).then_some((convergence, is_algebraic, rounds))
}

fn write<W: Real, const D: usize>(field: &mut Field<W, D>, values: &Data, domain: &Domain<D>) -> Result<()> {
    domain.communicator().agree(values.write(field.view_mut(), "state", domain.partition().shape(), domain.block()))
}
