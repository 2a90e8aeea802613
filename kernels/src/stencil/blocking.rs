//! Whether a stencil's sweeps can share a pass over memory, and the launch that does it.

use super::sweep::{Sweep, is_whole};
use crate::base::{Boundary, three_axes};
use crate::grid::{Domain, Halo};
use crate::lang::{Fold, Module};
use crate::launch::{Axis, Binding, Iterated, Launch, Pass, PassArguments, Reach, Role, Twins};
use crate::memory::RawView;
use std::array::from_fn;
use std::hash::{DefaultHasher, Hash, Hasher};

/// The threads that the host's tiles are cut for, if a float sum depends on the cut.
const NOMINAL_THREADS: usize = 64;

/// A pair of sweeps that can be blocked in time.
pub struct TimeBlocking<'a, const D: usize> {
    pub domain: &'a Domain<D>,
    pub sweeps: &'a [Sweep<D>; 2],
    pub parts: PassArguments,
    pub fold: Option<Fold>,
    pub radius: usize,
}

impl<'a, const D: usize> TimeBlocking<'a, D> {
    /// The error says what the kernel does that rules it out.
    pub fn new(domain: &'a Domain<D>, sweeps: &'a [Sweep<D>; 2], monitor: &RawView) -> Result<Self, &'static str> {
        let [parts, back] = [0, 1].map(|from| parts(&sweeps[from], &sweeps[1 - from], monitor));
        let (parts, [launch, other]) = (parts?, sweeps.each_ref().map(|sweep| &sweep.launch));
        let takes_turns = |position: &usize| parts.is_iterated(*position) || parts.steps.contains(position);
        let mut others = (0..launch.bindings.len()).filter(|position| !takes_turns(position));
        if back? != parts
            || (launch.kernel.id)() != (other.kernel.id)()
            || !others.all(|position| is_same(&launch.bindings[position], &other.bindings[position]))
        {
            return Err("is bound differently for odd and even sweeps");
        }
        let role = |position: usize| launch.bindings[position].role;
        let fold = parts.monitor.and_then(|position| role(position).fold());
        let blocking = Self { domain, sweeps, parts, fold, radius: sweeps[0].radius() };
        // A rank computes some of its neighbours' points, and has to do so from their data.
        if domain.communicator().size() > 1 {
            let is_looked_up = |role: Role| matches!(role.reach, Reach::Any | Reach::Scalar) && !role.reduces();
            if (0..launch.bindings.len()).any(|n| is_looked_up(role(n)) && !blocking.parts.steps.contains(&n)) {
                return Err("takes a `Table` or a `Scalar`, which may differ between ranks");
            } else if blocking.read_only().any(|position| role(position).radius() > 0) {
                return Err("reads a second field through `Near`, whose halo may differ from the next rank's points");
            }
        }
        Ok(blocking)
    }

    pub fn launch(&self) -> &Launch {
        &self.sweeps[0].launch
    }

    /// The positions of the arrays beside the iterated fields.
    pub fn read_only(&self) -> impl Iterator<Item = usize> {
        self.parts.beside(self.launch())
    }

    /// Whether the kernel has reductions that a pass drops.
    pub fn drops_reductions(&self) -> bool {
        self.launch().reductions().count() > usize::from(self.fold.is_some())
    }

    pub fn rounds(&self) -> bool {
        self.fold.is_some_and(|fold| fold.rounds)
    }

    pub fn threads(&self) -> usize {
        if self.rounds() { NOMINAL_THREADS } else { self.sweeps[0].now().queue().device().threads }
    }

    /// Stands for the kernel's code, its values and the kinds of its other arguments, to compare between ranks.
    pub fn fingerprint(&self) -> u64 {
        let (launch, mut module, mut hasher) = (self.launch(), Module::default(), DefaultHasher::new());
        (launch.kernel.define)(&mut module);
        for binding in &launch.bindings {
            let kind = (binding.role.reach, binding.role.writes(), (binding.spelling)(&mut module));
            (kind, &binding.value).hash(&mut hasher);
        }
        (module.finish(), &self.parts).hash(&mut hasher);
        hasher.finish()
    }

    /// How far a pass may reach: no further than the next block, or once around a periodic axis.
    pub fn most_reach(&self) -> usize {
        let (partition, boundaries) = (self.domain.partition(), self.sweeps[0].halo().boundaries);
        let thinnest = partition.block(self.domain.communicator().size() - 1).shape();
        let is_crossed =
            |&axis: &usize| partition.ranks_per_axis()[axis] > 1 || boundaries[axis][0] == Boundary::Periodic;
        (0..D).filter(is_crossed).map(|axis| thinnest[axis]).min().unwrap_or(usize::MAX)
    }

    /// A pass of `depth` sweeps over the block, `from` one of the pair of fields. It needs a log.
    /// Within its reach of another rank, the arrays must be replaced by ones that go on into that rank's block.
    pub fn pass(&self, from: usize, depth: usize) -> Launch {
        self.pass_reaching(from, depth, self.radius * depth)
    }

    /// A pass that sees the grid go on for `reach` points towards other ranks, and end at a fixed edge there.
    pub fn pass_reaching(&self, from: usize, depth: usize, reach: usize) -> Launch {
        let halo = self.sweeps[from].halo();
        let (shared, boundaries) = (halo.shared_sides(self.domain), halo.sources());
        let own_axis = |axis: usize, length: isize| {
            let [below, above] = shared[axis].map(|is_shared| if is_shared { reach as isize } else { 0 });
            let ends = from_fn(|side| if shared[axis][side] { Boundary::Fixed } else { boundaries[axis][side] });
            let period = (boundaries[axis][0] == Boundary::Periodic).then_some(self.domain.partition().shape()[axis]);
            Axis { radius: self.radius, grid: -below..length + above, ends, period }
        };
        let mut launch = Launch { twins: Twins::default(), ..self.sweeps[from].launch.clone() };
        for reduction in launch.bindings.iter_mut().filter(|binding| binding.role.reduces()) {
            reduction.raw = None;
        }
        let axes = from_fn(|axis| match (axis + D).checked_sub(3) {
            Some(own) => own_axis(own, launch.extent[axis] as isize),
            None => Axis { radius: 0, grid: 0..1, ends: [Boundary::Fixed; 2], period: None },
        });
        let (parts, threads) = (self.parts.clone(), self.threads());
        let multiprocessors = self.sweeps[0].now().queue().tuning().multiprocessors.unwrap_or(1);
        let negate = halo.negator().ok().map(|negator| negator.in_place);
        let pass = Pass { sweeps: depth, depth, parts, axes, negate, threads, multiprocessors };
        Launch { pass: Some(Box::new(pass)), ..launch }
    }
}

/// The parts of the arguments of a `sweep`, which writes the fields that `back` reads.
fn parts<const D: usize>(sweep: &Sweep<D>, back: &Sweep<D>, monitor: &RawView) -> Result<PassArguments, &'static str> {
    let (launch, role) = (&sweep.launch, |position: usize| sweep.launch.bindings[position].role);
    let over = |array: &RawView| -> Vec<usize> {
        let shares = |binding: &Binding| binding.raw.as_ref().is_some_and(|raw| raw.shares_storage(array));
        (0..launch.bindings.len()).filter(|&position| shares(&launch.bindings[position])).collect()
    };
    let is_taken_whole = |Halo { field, .. }: &Halo<D>| {
        over(field).into_iter().all(|position| is_whole(&role(position), launch.bindings[position].memory(), field))
    };
    let readings: Vec<_> = sweep.halos.iter().map(|halo| over(&halo.field)).collect();
    let (monitors, steps) = (over(monitor), sweep.steps.as_ref().map_or(vec![], |[own, _]| over(own)));
    if launch.memory().filter(|(role, _)| role.writes() && !role.reduces()).count() > readings.len() {
        Err("writes a second array")
    } else if launch.has(|role| matches!(role.reach, Reach::Row | Reach::Block | Reach::Team)) {
        Err("takes a `Row`, a line, a block or a `Team`")
    } else if !readings.iter().flatten().any(|&position| role(position).is_near()) {
        Err("does not read the current field through `Near`")
    } else if readings.iter().any(Vec::is_empty) {
        Err("does not take one of the current fields")
    } else if !sweep.halos.iter().chain(&back.halos).all(is_taken_whole) {
        Err("takes a view of the iterated field in place of the whole")
    } else if launch.overwritten().count() != readings.len() {
        Err("may use what the next field held before")
    } else if !launch.is_dense() {
        Err("takes an array that is strided along its rows")
    } else if monitors.iter().any(|&position| !role(position).reduces()) {
        Err("reads the monitor")
    } else if steps.iter().any(|&position| role(position).reach != Reach::Scalar) {
        Err("takes a view of the step number in place of its value")
    } else {
        let iterated = |(now, (halo, next)): (Vec<usize>, (&Halo<D>, &Halo<D>))| {
            let is_odd = three_axes(halo.boundaries.map(|ends| ends.map(|end| end == Boundary::Odd)), [false; 2]);
            Iterated { next: over(&next.field)[0], now, is_odd }
        };
        let fields = readings.into_iter().zip(sweep.halos.iter().zip(&back.halos)).map(iterated).collect();
        Ok(PassArguments { fields, monitor: monitors.first().copied(), steps })
    }
}

fn is_same(a: &Binding, b: &Binding) -> bool {
    let place = |binding: &Binding| binding.raw.as_ref().map(|raw| (raw.address, raw.strides, raw.shape));
    place(a) == place(b) && a.value == b.value
}
