//! The passes of one rank among several, with one deep exchange of halos for each.
//!
//! The block's inner part needs no other rank's points, and is swept while they travel. The rim is swept from patches.

use super::blocking::Blocking;
use super::exchanging::merge;
use super::passes::{Advance, Setback};
use super::pieces::Pieces;
use crate::comm::{Communicator, Halos, Patches, values_of};
use crate::kernel::Fold;
use crate::profile::Phase;
use crate::zone::Zone;
use crate::{Buffer, Error, Graph, Launch, Number, Queue, Region, Result, Scalar};
use std::sync::Arc;

/// A narrower rim along the contiguous axis would take as long.
const RIM_COLUMNS: usize = 32;

pub struct ExchangingPasses<M> {
    communicator: Arc<dyn Communicator>,
    /// From each of the pair of fields.
    steps: [Step; 2],
    /// Fills the patches of the arrays that are only read.
    read_only: Option<Halos>,
    fold: Option<Fold>,
    depth: usize,
    overlaps: bool,
    /// For each piece, a value for each sweep.
    log: Buffer<M>,
}

struct Step {
    halos: Halos,
    early: Graph,
    late: Graph,
}

impl<M: Number> ExchangingPasses<M> {
    /// Nothing is sent. `skip` holds `false`: with it, a GPU reuses the kernel that it compiled to choose the depth.
    pub fn new<const D: usize>(blocking: &Blocking<D>, depth: usize, skip: &Scalar<bool>) -> Result<Self> {
        let (domain, queue, reach) = (blocking.domain, skip.queue(), blocking.radius * depth);
        let (grid, field) = (&blocking.sweeps[0].halo, &blocking.sweeps[0].now);
        let columns = if D == 3 { RIM_COLUMNS / 2 } else { RIM_COLUMNS };
        let Pieces { early, late } =
            Pieces::with_rim(domain.block().shape(), reach, columns, grid.shared_sides(domain));
        let rims: Vec<Zone> = late.iter().map(|&piece| piece.into()).collect();

        let iterated = Patches::new(domain, grid, field, &rims, [reach, blocking.radius])?;
        let (mut beside, mut shipments) = (vec![], vec![]);
        for position in blocking.read_only() {
            let array = blocking.launch().bindings[position].memory();
            let patches = Patches::new(domain, grid, array, &rims, [reach, 0])?;
            shipments.push(patches.shipment(domain, grid, array));
            beside.push((position, patches));
        }
        let read_only =
            (!shipments.is_empty()).then(|| Halos::shipping(domain, queue, vec![], &shipments)).transpose()?;

        let log = queue.zeros::<M>((early.len() + late.len()) * depth)?.named("monitored values");
        let step = |from: usize| -> Result<Step> {
            let piece = |number: usize, piece: Region<D>| {
                let values = log.view().slice(Region::new([number * depth], [depth]))?;
                blocking.pass(from, depth).logging_to(&values.window).part(piece.in_three_axes()).unless(skip)
            };
            let rim = |(number, zone): (usize, &Zone)| -> Result<Launch> {
                let mut launch = piece(early.len() + number, late[number])?;
                let now = blocking.parts.now.iter().map(|&position| (position, &iterated));
                for (position, patches) in now.chain(beside.iter().map(|(position, patches)| (*position, patches))) {
                    launch.bindings[position].window = Some(patches.window(number, zone));
                }
                Ok(launch)
            };
            Ok(Step {
                halos: iterated.exchange_of(domain, &blocking.sweeps[from].halo)?,
                early: queue.record(
                    early
                        .iter()
                        .enumerate()
                        .map(|(number, &inner)| piece(number, inner))
                        .collect::<Result<Vec<_>>>()?,
                )?,
                late: queue.record(rims.iter().enumerate().map(rim).collect::<Result<Vec<_>>>()?)?,
            })
        };
        let steps = [step(0)?, step(1)?];
        Ok(Self {
            communicator: domain.shared_communicator(),
            steps,
            read_only,
            fold: blocking.fold,
            depth,
            log,
            overlaps: domain.overlaps(),
        })
    }

    /// Does passes of these `lengths`, up to the first that any rank has a setback in.
    pub fn run(&mut self, from: usize, lengths: &[usize], threshold: f64) -> Result<Advance> {
        // Their owner may have changed them since the last batch.
        self.read_only.iter_mut().try_for_each(Halos::exchange)?;
        let mut advance = Advance::default();
        for (number, &sweeps) in lengths.iter().enumerate() {
            let mine = match self.pass((from + number) % 2, sweeps)? {
                Err(Error::Fault { .. }) => None,
                values => Some(values?),
            };
            match self.gather(mine, sweeps)? {
                Some(values) if advance.take(&values, threshold) => continue,
                Some(_) => {}
                None => advance.setback = Some(Setback::Fault),
            }
            break;
        }
        Ok(advance)
    }

    /// The log of a pass. The outer error is the exchange's, and the inner one the kernel's.
    fn pass(&mut self, from: usize, sweeps: usize) -> Result<Result<Vec<M>>> {
        let (Step { halos, early, late }, queue, depth) = (&mut self.steps[from], self.log.queue(), self.depth);
        let compute = |pieces: &Graph| queue.phase(Phase::Compute, || run_shortened(queue, pieces, sweeps, depth));
        let early = if self.overlaps {
            halos.exchange_while(|| compute(early))?
        } else {
            halos.exchange().map(|()| compute(early))?
        };
        Ok(early.and_then(|()| compute(late)).and_then(|()| self.log.to_vec()))
    }

    /// The whole grid's values, unless some rank has had a fault.
    fn gather(&self, log: Option<Vec<M>>, sweeps: usize) -> Result<Option<Vec<f64>>> {
        let merged = |sweep| log.as_ref().map_or(M::ZERO, |log| merge(self.fold, log, sweep, self.depth));
        let mine: Vec<M> = (0..sweeps).map(merged).chain([if log.is_some() { M::ZERO } else { M::ONE }]).collect();
        let gather = || self.communicator.all_gather_while(bytemuck::cast_slice(&mine), &mut || ());
        let all = values_of::<M>(&self.log.queue().phase(Phase::Reduce, gather)?);
        let is_sound = all.chunks(mine.len()).all(|theirs| theirs[sweeps] == M::ZERO);
        Ok(is_sound.then(|| (0..sweeps).map(|sweep| merge(self.fold, &all, sweep, mine.len()).convert()).collect()))
    }
}

fn run_shortened(queue: &Queue, passes: &Graph, sweeps: usize, depth: usize) -> Result<()> {
    if sweeps == depth {
        return passes.replay();
    }
    queue.run(passes.launches().iter().map(|pass| pass.clone().shortened(sweeps)).collect::<Vec<_>>())
}
