//! Maxwell's matrix, by a solve for each electrode on the same levels.

use super::Multigrid;
use crate::laplace::equations::Drive;
use crate::laplace::scene::Boundary;
use crate::laplace::{Fill, Problem};
use crate::support::{Error, Result, refuse};
use oxsolve_kernels::vector::{copy, fill};
use oxsolve_kernels::{Field, Outcome, Progress, Real, Report, Stop};
use std::ops::ControlFlow;

impl<const D: usize> Problem<'_, D> {
    /// Finds what [`Multigrid::capacitance`] would refuse.
    pub fn check_electrodes(&self, electrodes: &[usize]) -> Result<()> {
        let is_linear = !self.is_nonlinear() && self.gradient == [0.0; D];
        check(electrodes, |number| self.regions.get(number).map(|region| region.fill), is_linear)
    }
}

fn check(electrodes: &[usize], fill_of: impl Fn(usize) -> Option<Fill>, is_linear: bool) -> Result<()> {
    if let Some(&number) = electrodes.iter().find(|&&number| !matches!(fill_of(number), Some(Fill::Fixed(_)))) {
        return Err(Error::Region { number, problem: "it is not fixed, so it is no electrode; fix it".into() });
    } else if !is_linear && !electrodes.is_empty() {
        refuse!("capacitance", "it needs a linear problem; remove radiation, a gradient and any k that follows T");
    }
    Ok(())
}

impl<T: Real, const D: usize> Multigrid<T, D> {
    /// The flow from each of the fixed regions `electrodes` while one of them is at one, as a row for each in turn.
    ///
    /// Every other given temperature is then zero, and so are all sources, powers and fluxes. The solver's own field is put
    /// back afterwards. The inner error is the report of a solve that did not converge, or that `progress` cancelled.
    ///
    /// # Errors
    /// If a region is not fixed, or the problem is nonlinear or has a mean gradient.
    pub fn capacitance(
        &mut self,
        electrodes: &[usize],
        stop: Stop,
        mut progress: impl FnMut(Progress) -> ControlFlow<()>,
    ) -> Result<Result<Vec<Vec<f64>>, Report>> {
        let (regions, lines) = (&self.cg.equations.regions, self.cg.equations.links.lines);
        let is_linear = self.rounds.is_none() && lines.iter().all(|line| line.jump == 0.0);
        check(electrodes, |number| regions.get(number).map(|region| region.fill), is_linear)?;
        let clone = |field: &Field<T, D>| self.grid.domain.communicator().agree(field.try_clone());
        let (temperature, remainder) =
            (clone(&self.cg.temperature)?, self.cg.remainder.as_ref().map(clone).transpose()?);
        let own = (self.iterations, self.reference_norm, self.is_undriven, self.edge_magnitude, self.given_magnitude);
        let (movement, was_algebraic) = (self.convergence.movement, self.is_algebraic());

        let mut rows = Ok(vec![]);
        for &live in electrodes {
            let Ok(done) = &mut rows else { break };
            let report = self.solve_for(live, stop, &mut progress)?;
            if matches!(report.outcome, Outcome::Converged | Outcome::Completed) {
                let flow = |&other: &usize| self.cg.equations.flow(self.cg.field(), Boundary::Region(other));
                done.push(electrodes.iter().map(flow).collect::<Result<_>>()?);
            } else {
                rows = Err(report);
            }
        }

        (self.iterations, self.reference_norm, self.is_undriven, self.edge_magnitude, self.given_magnitude) = own;
        self.cg.equations.set_drive(Drive::at(0.0), &mut self.cg.temperature)?;
        if was_algebraic != self.is_algebraic() {
            self.rebuild(0.0, was_algebraic)?;
        }
        self.cg.keep_remainder(&self.grid, remainder.is_some())?;
        for (to, from) in [(&mut self.cg.temperature, &temperature)]
            .into_iter()
            .chain(self.cg.remainder.as_mut().zip(remainder.as_ref()))
        {
            self.grid.queue.launch(from.shape(), copy(to, from))?;
        }
        self.begin()?;
        self.convergence.movement = movement;
        Ok(rows)
    }

    fn solve_for(
        &mut self,
        live: usize,
        stop: Stop,
        progress: impl FnMut(Progress) -> ControlFlow<()>,
    ) -> Result<Report> {
        self.cg.keep_remainder(&self.grid, false)?;
        self.grid.queue.launch(self.grid.shape(), fill(&mut self.cg.temperature, T::ZERO))?;
        self.cg.equations.set_drive(Drive::Electrode(live), &mut self.cg.temperature)?;
        self.cg.exchange_halos()?;
        self.reference_norm = self.cg.equations.right_side(&self.cg.temperature)?.norm;
        (self.iterations, self.is_undriven) = (0, self.reference_norm == 0.0);
        (self.edge_magnitude, self.given_magnitude) = (0.0, 1.0);
        self.begin()?;
        self.run(stop, progress)
    }
}
