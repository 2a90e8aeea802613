//! Recording a stencil's steps, for a lone rank or for one of several.

use super::blocking::TimeBlocking;
use super::exchanging::{Exchanging, Monitor, Step};
use super::pieces::{Pieces, PointBytes};
use super::sweep::Sweep;
use crate::array::{Scalar, ViewMut};
use crate::base::{Region, Result, SignedRegion};
use crate::exchange::Exchange;
use crate::grid::{DeepHalo, Domain, Halo, exchange_of, plan_exchange};
use crate::kernel;
use crate::lang::{Fold, Number, Table};
use crate::launch::Launch;
use crate::memory::RawView;
use crate::program::{Batch, BatchShape, Batches, Script};
use crate::queue::Queue;

/// A narrower rim of a pass along the contiguous axis would take as long.
const RIM_COLUMNS: usize = 32;

/// Runs batches of single sweeps, or of passes.
pub enum Engine<M> {
    /// Whole batches stay on the device.
    Alone(Box<Batches<M>>),
    /// The host drives each step.
    OnRanks(Box<Exchanging<M>>),
}

#[kernel]
fn keep_monitor<M: Number>(last_monitor: &mut M, log: Table<M>) {
    *last_monitor = log[0];
}

impl<M: Number> Engine<M> {
    /// Runs a batch, and returns its monitored values up to any that ends the run.
    pub fn run(&mut self, batch: Batch) -> Result<Vec<f64>> {
        match self {
            Self::Alone(batches) => batches.run(batch),
            Self::OnRanks(exchanging) => exchanging.run(batch),
        }
    }

    /// Whether it can tell which step of a batch has faulted. Ranks always can, so all of them cut a run into the same
    /// batches, and send the same messages, even if only some are profiled.
    pub fn locates_faults(&self) -> bool {
        match self {
            Self::Alone(batches) => batches.locates_faults(),
            Self::OnRanks(_) => true,
        }
    }

    /// An engine for batches of so many single sweeps, which reduce into `monitor` by `fold`. Nothing is sent.
    pub fn of_sweeps<const D: usize>(
        domain: &Domain<D>,
        sweeps: &[Sweep<D>; 2],
        (monitor, fold): (&RawView, Option<Fold>),
        steps: usize,
    ) -> Result<Self> {
        let (queue, first, ranks) = (monitor.queue(), &sweeps[0], domain.shared_communicator());
        let may_lag = (0..2).all(|from| sweeps[from].may_lag(&sweeps[1 - from], fold.is_some()));
        if ranks.size() == 1 {
            // A profile shows the launches one at a time, and should count the sweeps that the report does.
            let shape =
                BatchShape { steps, depth: 1, lags: may_lag && queue.tuning().is_gpu() && !queue.is_observed() };
            return Self::alone(domain, sweeps, shape, |from, log| sweeps[from].logging_to(monitor, log));
        }
        let shape = domain.block().shape();
        let pieces = if domain.overlaps() && first.can_be_cut(fold.is_some()) {
            let swept = first.launch.traffic() as usize / first.launch.points() / first.halos.len();
            let on_host = (!queue.tuning().is_gpu()).then_some(swept);
            let (width, shared) = first.rim(domain);
            Pieces::new(shape, width, shared, PointBytes { sent: first.now().element_bytes, on_host })
        } else {
            Pieces::whole(shape)
        };
        let log = Monitor::new(queue, ranks, fold, pieces.count(), 1)?;
        let [even, odd] = sweeps.each_ref().map(|sweep| {
            let exchange = exchange_of(domain, &sweep.halos)?.0;
            step(domain, queue, exchange, &pieces, sweep.counting(1)?, |number, piece| {
                let whole = sweep.logging_to(monitor, &log.log_of(number));
                Ok(if piece.shape() == shape { whole } else { whole.part(piece.in_three_axes()) })
            })
        });
        let (steps, last_monitor) = ([even?, odd?], first.last_monitor.clone().map(ViewMut::over));
        Ok(Self::OnRanks(Box::new(Exchanging { steps, read_only: None, monitor: log, last_monitor, lags: may_lag })))
    }

    /// An engine for batches of so many passes, each of `depth` sweeps. Nothing is sent.
    ///
    /// `skip` holds `false`: with it, a GPU reuses the kernel that it compiled to choose the depth.
    pub fn of_passes<const D: usize>(
        blocking: &TimeBlocking<D>,
        depth: usize,
        steps: usize,
        skip: &Scalar<bool>,
    ) -> Result<Self> {
        let TimeBlocking { domain, sweeps, radius, .. } = *blocking;
        if domain.communicator().size() == 1 {
            let shape = BatchShape { steps, depth, lags: false };
            return Self::alone(domain, sweeps, shape, |from, log| blocking.pass(from, depth).logging_to(log));
        }
        // The rim is swept from deep halos, and the rest in place.
        let (queue, reach, grid) = (skip.queue(), radius * depth, sweeps[0].halo());
        let columns = if D == 3 { RIM_COLUMNS / 2 } else { RIM_COLUMNS };
        let mut pieces = Pieces::with_rim(domain.block().shape(), reach, columns, grid.shared_sides(domain));
        let (inner, rims) =
            (pieces.early.len(), pieces.late.iter().map(|&piece| piece.into()).collect::<Vec<SignedRegion>>());
        if !domain.overlaps() {
            pieces.late.splice(..0, pieces.early.drain(..));
        }
        let deepen = |halo: &Halo<D>| DeepHalo::new(domain, grid, &halo.field, &rims, [reach, radius]);
        let iterated = sweeps[0].halos.iter().map(deepen).collect::<Result<Vec<_>>>()?;
        let (mut beside, mut transfers) = (vec![], vec![]);
        for position in blocking.read_only() {
            let array = blocking.launch().bindings[position].memory();
            let deep_halo = DeepHalo::new(domain, grid, array, &rims, [reach, 0])?;
            transfers.push(deep_halo.transfer(domain, grid, array));
            beside.push((position, deep_halo));
        }
        let read_only =
            (!transfers.is_empty()).then(|| plan_exchange(domain, queue, vec![], &transfers)).transpose()?;
        let fields = blocking.parts.fields.iter().zip(&iterated);
        let now = fields.flat_map(|(field, deep_halo)| field.now.iter().map(move |&position| (position, deep_halo)));
        let deep_halos = now.chain(beside.iter().map(|(position, deep_halo)| (*position, deep_halo)));

        let log = Monitor::new(queue, domain.shared_communicator(), blocking.fold, pieces.count(), depth)?;
        let [even, odd] = [0, 1].map(|from| {
            let exchange = DeepHalo::exchange_of(domain, &iterated, &sweeps[from].halos)?;
            step(domain, queue, exchange, &pieces, sweeps[from].counting(depth)?, |number, piece| {
                let mut pass = blocking.pass(from, depth).logging_to(&log.log_of(number)).part(piece.in_three_axes());
                if let Some(rim) = number.checked_sub(inner) {
                    for (position, deep_halo) in deep_halos.clone() {
                        pass.bindings[position].raw = Some(deep_halo.view(rim, &rims[rim]));
                    }
                }
                pass.unless(skip)
            })
        });
        let steps = [even?, odd?];
        Ok(Self::OnRanks(Box::new(Exchanging { steps, read_only, monitor: log, last_monitor: None, lags: false })))
    }

    /// Each step is the `launch` from one time level, and then what refreshes the halos of the other.
    fn alone<const D: usize>(
        domain: &Domain<D>,
        sweeps: &[Sweep<D>; 2],
        shape: BatchShape,
        launch: impl Fn(usize, &RawView) -> Launch,
    ) -> Result<Self> {
        let refreshes = [sweeps[1].refresh(domain)?, sweeps[0].refresh(domain)?];
        let step = |from: usize, log: ViewMut<M, 1>| {
            // Counting first lets a GPU do it in the kernel that tests the step before.
            let mut launches = Vec::from_iter(sweeps[from].counting(shape.depth)?);
            launches.push(launch(from, &log.raw));
            launches.extend_from_slice(&refreshes[from]);
            if let Some(last_monitor) = sweeps[from].last_monitor.clone() {
                launches.push(Launch::new(1, keep_monitor(ViewMut::<M, 1>::over(last_monitor), log.view()))?);
            }
            Ok(launches)
        };
        Ok(Self::Alone(Box::new(Batches::new(sweeps[0].now().queue(), shape, step)?)))
    }
}

/// Records the `launch` of each piece, given its number and its points, and then any launch that counts the step.
fn step<const D: usize>(
    domain: &Domain<D>,
    queue: &Queue,
    exchange: Exchange,
    pieces: &Pieces<D>,
    count_step: Option<Launch>,
    launch: impl Fn(usize, Region<D>) -> Result<Launch>,
) -> Result<Step> {
    let [mut early, mut late] = [(); 2].map(|()| Script::new(queue, domain.shared_communicator()));
    for (number, &piece) in pieces.early.iter().enumerate() {
        if number > 0 {
            // Most MPI libraries move a large message only inside a call.
            let ranks = domain.shared_communicator();
            early.call(move || {
                ranks.progress();
                Ok(())
            });
        }
        early.push(launch(number, piece)?);
    }
    for (number, &piece) in (pieces.early.len()..).zip(&pieces.late) {
        late.push(launch(number, piece)?);
    }
    late.extend(count_step)?;
    Ok(Step { exchange, early: early.compile()?, late: late.compile()? })
}
