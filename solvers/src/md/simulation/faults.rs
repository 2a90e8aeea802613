//! Why a simulation has stopped.

use super::Simulation;
use super::engine::Engine;
use crate::md::integrators::{Controls, Trouble, find_fastest};
use crate::md::system::AXES;
use crate::support::{Error, Result};
use oxsolve_kernels::Located;

impl Simulation {
    /// What the first term with a fault says of it, on any rank.
    pub(super) fn fault(&self) -> Result<Option<String>> {
        for term in &self.engine.terms.all {
            if let Some((_, fault)) = self.engine.exchange.ranks.first_text(term.fault()?.as_deref())? {
                return Ok(Some(fault));
            }
        }
        Ok(None)
    }

    /// Fails, with the cause or else the fastest atom, if the system has blown up.
    pub(crate) fn require_sound(&self) -> Result<()> {
        let (bounds, cutoff) = (self.bounds(), self.plan.cutoff());
        let broken = |problem| Err(Error::Broken { step: self.clock.step, problem });
        if self.clock.trouble == Trouble::None {
            let Some((axis, width)) = bounds.narrowest().filter(|_| cutoff > bounds.longest_range()) else {
                return Ok(());
            };
            return broken(format!(
                "the box has collapsed to {width:.4} along {}, which is under twice the cutoff; lower the pressure, or \
                 start with more atoms",
                AXES[axis]
            ));
        } else if let Some(fault) = self.fault()? {
            return broken(fault);
        } else if self.clock.trouble == Trouble::Torn {
            return broken(
                "the box has doubled in length, so the atoms cannot bear this tension; raise the pressure".into(),
            );
        } else if self.clock.trouble == Trouble::Collapsed {
            return broken("the box has collapsed or exploded within a step; check the pressure and its units, lengthen the barostat's damping, or shorten the time step".into());
        }
        let Engine { queue, store, exchange, controls: Controls { mobilities, .. }, .. } = &self.engine;
        let (mut fastest, kick) = (Located { index: 0, value: 0.0 }, self.clock.kick);
        let call = find_fastest(&store.fixed_refs, &store.velocities, &store.forces, mobilities, kick, &mut fastest);
        queue.launch(store.slots, call)?;
        let slot = fastest.index;
        let id = if fastest.value > 0.0 { store.ids.view().slice(slot..slot + 1)?.to_vec()?[0] } else { 0 };
        // Floats that are not negative have the order of their bits.
        let [speed2, atom] =
            exchange.ranks.gather([fastest.value.max(0.0).to_bits(), id])?.into_iter().max().unwrap_or_default();
        Err(Error::BlownUp { step: self.clock.step, atom, speed: f64::from_bits(speed2).sqrt() })
    }
}
