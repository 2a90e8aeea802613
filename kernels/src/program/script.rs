//! Launches and messages that are written down once and run many times.

use crate::array::{Scalar, ViewMut};
use crate::base::{Error, Region, Result, invalid};
use crate::lang::Number;
use crate::launch::{Call, Launch};
use crate::memory::RawView;
use crate::profile::Phase;
use crate::queue::{Graph, Queue};
use crate::ranks::Communicator;
use std::sync::{Arc, Mutex, PoisonError};

type HostWork = Box<dyn FnMut() -> Result<()> + Send>;

/// A list of launches, with sums and exchanges among ranks between them. Nothing runs while it is written.
///
/// Parts of a solver that know nothing of each other, such as an operator and a preconditioner, can each add to
/// one script. On one rank the communication falls away, and what is left [compiles](Self::compile) to one graph.
///
/// ```
/// use oxsolve_kernels::comm::OneProcess;
/// use oxsolve_kernels::{Queue, Script, vector};
/// use std::sync::Arc;
///
/// let queue = Queue::serial();
/// let (mut x, mut total) = (queue.zeros::<f64>(2)?, queue.zeros::<f64>(1)?);
/// let mut script = Script::new(&queue, Arc::new(OneProcess));
/// script.launch(x.len(), vector::dot(&x, &x, total.view_mut()))?;
/// script.sum_over_ranks(total.view_mut());
/// let mut squares = script.compile()?;
///
/// x.write(&[3.0, 4.0])?;
/// squares.run()?;
/// assert_eq!(total.to_vec()?, [25.0]);
/// # Ok::<(), oxsolve_kernels::Error>(())
/// ```
pub struct Script {
    queue: Queue,
    communicator: Arc<dyn Communicator>,
    pub(super) skip_flag: Option<RawView>,
    segments: Vec<Segment<Vec<Launch>>>,
    bytes: u64,
}

enum Segment<L> {
    Device(L),
    /// The lock is never taken. It lets threads share a solver that holds such work.
    Host(Mutex<HostWork>),
}

/// A compiled [`Script`]. It keeps the memory of its arguments alive.
pub struct Routine {
    queue: Queue,
    segments: Vec<Segment<Graph>>,
    is_shared: bool,
    bytes: u64,
}

impl Script {
    /// An empty script for `queue`. Every rank of the communicator writes and runs its own.
    pub fn new(queue: &Queue, communicator: Arc<dyn Communicator>) -> Self {
        Self { queue: queue.clone(), communicator, skip_flag: None, segments: vec![], bytes: 0 }
    }

    /// Makes each launch that is added later do nothing while `flag` is true on the device. Messages are still sent.
    #[must_use]
    pub fn unless(self, flag: &Scalar<bool>) -> Self {
        Self { skip_flag: Some(flag.raw().clone()), ..self }
    }

    /// The queue that it will run on.
    pub fn queue(&self) -> &Queue {
        &self.queue
    }

    /// Adds a kernel at every point of `region`. Its arrays must be on the queue's device.
    pub fn launch<const D: usize>(&mut self, region: impl Into<Region<D>>, call: Call<'static>) -> Result<()> {
        self.extend([Launch::new(region, call)?])
    }

    /// Adds launches that have been made already.
    ///
    /// # Errors
    /// If both a launch and the script have a flag that skips it.
    pub fn extend(&mut self, launches: impl IntoIterator<Item = Launch>) -> Result<()> {
        for launch in launches {
            if launch.skip_flag.is_some() && self.skip_flag.is_some() {
                invalid!("kernel `{}` can be skipped by one flag only; combine the flags in a kernel", launch.name());
            }
            self.push(launch);
        }
        Ok(())
    }

    /// Adds all of another script, whose launches keep their own flag.
    ///
    /// # Errors
    /// If this script has such a flag too.
    pub fn append(&mut self, other: Self) -> Result<()> {
        for segment in other.segments {
            match segment {
                Segment::Device(launches) => self.extend(launches)?,
                Segment::Host(work) => self.segments.push(Segment::Host(work)),
            }
        }
        Ok(())
    }

    /// Makes the launches that `write` adds do nothing while `flag` is true on the device.
    ///
    /// # Errors
    /// Those of `write`, or if the script has such a flag already.
    pub fn skip_if<E: From<Error>>(
        &mut self,
        flag: &Scalar<bool>,
        write: impl FnOnce(&mut Self) -> Result<(), E>,
    ) -> Result<(), E> {
        if self.skip_flag.is_some() {
            invalid!("a script is skipped by one flag at a time; combine them in a kernel");
        }
        self.skip_flag = Some(flag.raw().clone());
        let written = write(self);
        self.skip_flag = None;
        written
    }

    pub(crate) fn push(&mut self, launch: Launch) {
        let launch = Launch { skip_flag: self.skip_flag.clone().or(launch.skip_flag), ..launch };
        self.bytes = self.bytes.saturating_add(launch.traffic());
        match self.segments.last_mut() {
            Some(Segment::Device(launches)) => launches.push(launch),
            _ => self.segments.push(Segment::Device(vec![launch])),
        }
    }

    /// Adds work on the host, such as an exchange of [`Halos`](crate::comm::Halos). It cuts the graph in two.
    ///
    /// The launches before it have been started when it is called, and what it gives the queue follows them.
    pub fn call(&mut self, work: impl FnMut() -> Result<()> + Send + 'static) {
        self.segments.push(Segment::Host(Mutex::new(Box::new(work))));
    }

    /// Replaces each of `values` by its sum over the ranks, with about log₂ P messages for all of them. Every rank gets the same bits.
    pub fn sum_over_ranks<T: Number>(&mut self, values: ViewMut<T, 1>) {
        if self.communicator.size() == 1 {
            return;
        }
        let (queue, ranks) = (self.queue.clone(), self.communicator.clone());
        let (mut sums, mut values) = (vec![T::ZERO; values.len()], ViewMut::<'static, T, 1>::over(values.raw));
        self.call(move || {
            values.read(&mut sums)?;
            queue.phase(Phase::Reduce, || ranks.combine(&mut sums, T::plus))?;
            values.write(&sums)
        });
    }

    /// Gives every rank the `whole` of a vector, of which it has filled its own run. `starts` are from
    /// [the communicator](trait.Communicator.html#method.starts).
    pub fn join_over_ranks<T: Number>(&mut self, whole: ViewMut<T, 1>, starts: Vec<usize>) {
        let (queue, ranks) = (self.queue.clone(), self.communicator.clone());
        let mut whole = ViewMut::<'static, T, 1>::over(whole.raw);
        self.call(move || {
            let own = starts.get(ranks.rank()..ranks.rank() + 2).map_or(0..0, |run| run[0]..run[1]);
            let own = whole.view().slice(own)?.to_vec()?;
            whole.write(&queue.phase(Phase::Reduce, || ranks.joined(&own, &starts))?)
        });
    }

    /// An empty script with the same queue, ranks and flag.
    pub(super) fn blank(&self) -> Self {
        Self { skip_flag: self.skip_flag.clone(), ..Self::new(&self.queue, self.communicator.clone()) }
    }

    /// The launches since the last work on the host.
    pub(super) fn latest_launches(&self) -> usize {
        if let Some(Segment::Device(launches)) = self.segments.last() { launches.len() } else { 0 }
    }

    /// Compiles what `write` adds to a script like this one, for host work to run. It counts as part of this one.
    pub(crate) fn nest<E: From<Error>>(
        &mut self,
        write: impl FnOnce(&mut Self) -> Result<(), E>,
    ) -> Result<Routine, E> {
        let mut inner = self.blank();
        write(&mut inner)?;
        self.bytes = self.bytes.saturating_add(inner.bytes);
        Ok(inner.compile()?)
    }

    /// Compiles the kernels, and records each run of launches as a graph. It sends nothing.
    pub fn compile(self) -> Result<Routine> {
        let Self { queue, communicator, segments, bytes, .. } = self;
        let record = |segment: Segment<Vec<Launch>>| match segment {
            Segment::Device(launches) => queue.record(launches).map(Segment::Device),
            Segment::Host(work) => Ok(Segment::Host(work)),
        };
        let segments = segments.into_iter().map(record).collect::<Result<_>>()?;
        Ok(Routine { queue, segments, is_shared: communicator.size() > 1, bytes })
    }
}

impl Routine {
    /// Runs it once. Its last launches may still be running when this returns.
    pub fn run(&mut self) -> Result<()> {
        self.run_with(Graph::replay)
    }

    /// Runs it with each of its graphs handed to `start`.
    pub(crate) fn run_with(&mut self, start: impl Fn(&Graph) -> Result<()>) -> Result<()> {
        self.segments.iter_mut().try_for_each(|segment| match segment {
            Segment::Device(graph) if self.is_shared => self.queue.phase(Phase::Compute, || start(graph)),
            Segment::Device(graph) => start(graph),
            Segment::Host(work) => work.get_mut().unwrap_or_else(PoisonError::into_inner)(),
        })
    }

    /// The launches of its first graph.
    pub(super) fn launches(&self) -> &[Launch] {
        if let Some(Segment::Device(graph)) = self.segments.first() { graph.launches() } else { &[] }
    }

    /// Whether it has work on the host, which a flag on the device cannot skip.
    pub(super) fn involves_host(&self) -> bool {
        self.segments.iter().any(|segment| matches!(segment, Segment::Host(_)))
    }

    /// The bytes that a run reads and writes, if each launch touches each element of its arrays once.
    pub fn bytes(&self) -> u64 {
        self.bytes
    }
}
