//! One rank's equations on the device: how they are set up, and how they follow the time and the temperature.
//!
//! A free cell's equation is `heating + Σ link (Tₙ − T) + tie (ambient − T) + shift · capacity (target − T) = 0`. A cell
//! with no link, tie or capacity keeps the temperature that it has, which in a void is NaN.

use super::edge::{sides, wrapping};
use super::kernels::{clear_marked, follow};
use super::links::{Line, Links};
use super::scene::{CROWDED, Probes, Quantity, Reach, SHORTED, Scene};
use super::scheme::{Regime, Scheme};
use super::{Curve, EdgeValue, Fill, Problem};
use crate::support::{Data, Error, Result, refuse, upload};
use oxsolve_kernels::comm::{Domain, Halo, Halos};
use oxsolve_kernels::vector::fill;
use oxsolve_kernels::{Buffer, Bytes, Field, Launch, Max, Queue, Real, Region, Sum, View, ViewMut};
use std::array::from_fn;

/// Radiation starts from its slope at this absolute temperature, since near zero it has none.
pub const FIRST_RADIANT: f64 = 300.0;

/// A number for each cell.
pub enum PerCell<T, const D: usize> {
    /// One row stands for all, and holds this number.
    Uniform(Buffer<T>, f64),
    /// Its halo gives it the strides of the temperature, so that a kernel computes one offset for both.
    Varying(Field<T, D>),
}

/// What a problem has that is not one material.
pub struct Structure<T, const D: usize> {
    /// Each cell's conductance to fixed and fluid regions, and their temperature.
    pub ties: Option<[Field<T, D>; 2]>,
    /// The region, from one, that holds each cell's temperature. It is zero for a free cell.
    pub marks: Field<u16, D>,
    reach: Reach,
    link_halos: Halos,
}

/// The heat that the cells take up in a step of time.
pub struct Storage<T, const D: usize> {
    pub capacity: PerCell<T, D>,
    pub target: Field<T, D>,
    pub shift: f64,
}

/// What is kept of a region.
pub struct Occupant {
    pub fill: Fill,
    /// Whether a summary has its temperatures.
    pub is_measured: bool,
    density: f64,
    in_time: Option<Curve>,
}

/// What gives the cells their heat and their given temperatures.
#[derive(Clone, Copy, PartialEq)]
pub enum Drive {
    /// The problem's own values at this `time`, but for the powers and the fluxes, which have their own.
    Own { time: f64, heated_at: f64 },
    /// This region is at one, and everything else that is given is zero.
    Electrode(usize),
}

pub struct Equations<T, const D: usize> {
    pub domain: Domain<D>,
    pub scene: Scene<D>,
    pub probes: Probes,
    pub links: Links<T, f64, D>,
    pub heating: PerCell<T, D>,
    /// If the links are stored.
    pub structure: Option<Structure<T, D>>,
    pub storage: Option<Storage<T, D>>,
    pub regions: Vec<Occupant>,
    pub wraps: [bool; D],
    pub drive: Drive,
    /// What each equation is multiplied by.
    pub unit: f64,
    /// The heat that the source gives to the solid.
    pub source_heat: f64,
    /// On all ranks: the cells that are solved for, and those left out because no heat can reach them.
    pub free_cells: f64,
    pub stranded_cells: u64,
    pub has_void: bool,
    offset: f64,
    /// The edges that heat may cross, and whether each has a flux.
    open_edges: Vec<([usize; 2], bool)>,
    /// Whether any conductivity follows the temperature.
    has_curves: bool,
    zeros: PerCell<T, D>,
}

impl<T: Real, const D: usize> PerCell<T, D> {
    fn uniform(queue: &Queue, block: [usize; D], value: f64) -> Result<Self> {
        let mut row = queue.zeros(block[D - 1])?;
        if value.to_bits() != 0 {
            queue.launch(row.len(), fill(&mut row, T::of(value)))?;
        }
        Ok(Self::Uniform(row, value))
    }

    pub fn view(&self, block: [usize; D]) -> Result<View<'_, T, D>> {
        match self {
            Self::Uniform(row, _) => Ok(row.view().broadcast(block)?),
            Self::Varying(field) => Ok(field.view()),
        }
    }
}

impl Drive {
    pub fn at(time: f64) -> Self {
        Self::Own { time, heated_at: time }
    }
}

impl Occupant {
    /// What its power is multiplied by.
    pub fn factor(&self, drive: Drive) -> f64 {
        let Drive::Own { heated_at, .. } = drive else { return 0.0 };
        self.in_time.as_ref().map_or(1.0, |curve| curve.at(heated_at))
    }
}

impl<T: Real, const D: usize> Equations<T, D> {
    /// With a temperature that is zero in the free cells, and has the edges' values in its halo.
    ///
    /// If one rank is refused, all are.
    pub fn new(scheme: &Scheme<D>, scene: Scene<D>, domain: Domain<D>, is_stored: bool) -> Result<(Self, Field<T, D>)> {
        let (problem, ranks) = (scheme.problem, domain.shared_communicator());
        let (mut equations, mut temperature) = ranks.agree(Self::allocate(scheme, scene, domain, is_stored))?;
        if problem.is_nonlinear() {
            // Only the halo towards other cells is read.
            equations.write(temperature.view_mut(), "initial", &problem.initial)?;
            Halos::new(&equations.domain, &[Halo::of(&mut temperature, wrapping(equations.wraps))])?.exchange()?;
            equations.follow(&temperature, 1.0)?;
            equations.queue().launch(temperature.shape(), fill(&mut temperature, T::ZERO))?;
        }
        if is_stored {
            equations.assemble(&mut temperature, true, None)?;
            equations.check_reach(problem)?;
            equations.settle_structure(scheme)?;
        } else {
            ranks.agree(write_edges(problem, &mut temperature, &equations.domain))?;
            if problem.has_power() || Scene::holds_source(problem) && problem.uniform_source().is_none() {
                equations.assemble(&mut temperature, false, None)?;
            }
        }
        if let Some(Storage { capacity: PerCell::Varying(capacity), .. }) = &mut equations.storage {
            let (scene, marks) = (&equations.scene, equations.structure.as_ref().map(|structure| &structure.marks));
            scene.queue.run([scene.deposit(
                capacity,
                scene.interior(),
                Quantity::Capacity,
                [0.0, equations.unit],
            )?])?;
            marks.map_or(Ok(()), |marks| scene.queue.launch(marks.shape(), clear_marked(capacity, marks)))?;
        }
        equations.hold(temperature.view_mut())?;
        Ok((equations, temperature))
    }

    fn allocate(
        scheme: &Scheme<D>,
        scene: Scene<D>,
        domain: Domain<D>,
        is_stored: bool,
    ) -> Result<(Self, Field<T, D>)> {
        let (problem, queue, shape) = (scheme.problem, scene.queue.clone(), domain.block().shape());
        let field = |name| Result::<_>::Ok(Field::<T, D>::zeros(&queue, shape, 1)?.named(name));
        let fields = |name, count: usize| (0..count).map(|_| field(name)).collect::<Result<Vec<_>>>();
        let scaled = |source: f64| scheme.gain * (source - scheme.offset);
        let heating = match problem.uniform_source().filter(|_| !is_stored) {
            Some(source) => PerCell::uniform(&queue, shape, scaled(source))?,
            None => {
                let mut heating = field("source")?;
                if !Scene::holds_source(problem) {
                    let read = |chunk| {
                        Ok(problem.source.read("source", problem.size, chunk)?.into_iter().map(scaled).collect())
                    };
                    upload(heating.view_mut(), domain.block(), read)?;
                }
                PerCell::Varying(heating)
            }
        };
        let mut links = Links { lines: scheme.lines(), stored: None };
        let mut structure = None;
        if is_stored {
            let stored: &mut [_; D] = links.stored.insert(fields("conductances", D)?.try_into().expect("there are D"));
            let halos = stored.each_mut().map(|links| Halo::of(links, wrapping(problem.wraps())));
            structure = Some(Structure {
                link_halos: Halos::new(&domain, &halos)?,
                ties: problem.has_ties().then(|| Result::<_>::Ok([field("ties")?, field("ambients")?])).transpose()?,
                marks: Field::zeros(&queue, shape, 1)?.named("regions"),
                reach: scene.reach()?,
            });
            links.lines = links.lines.map(|line| Line { influx: [0.0; 2], ..line });
        }
        let storage = || {
            let capacity = match problem.capacity {
                Some(Data::Uniform(capacity)) if !is_stored => PerCell::uniform(&queue, shape, scheme.gain * capacity)?,
                _ => PerCell::Varying(field("capacity")?),
            };
            Result::<_>::Ok(Storage { capacity, target: field("history")?, shift: 0.0 })
        };
        let occupant = |(region, &density): (&super::Region<D>, _)| Occupant {
            fill: region.fill,
            is_measured: region.name.is_some() || region.conductivity.as_ref().is_some_and(|it| it.curve().is_some()),
            density,
            in_time: region.power_in_time.clone(),
        };
        let open = sides::<D>().zip(problem.conditions()).filter(|(_, condition)| condition.is_open());
        let mut equations = Self {
            probes: Probes::new(&scene, problem)?,
            storage: (scheme.regime == Regime::InTime).then(storage).transpose()?,
            regions: problem.regions.iter().zip(&scheme.densities).map(occupant).collect(),
            wraps: problem.wraps(),
            drive: Drive::at(0.0),
            unit: scheme.unit(),
            source_heat: scheme.source_heat,
            free_cells: problem.size.iter().map(|&length| length as f64).product(),
            stranded_cells: 0,
            has_void: problem.has_void(),
            offset: scheme.offset,
            open_edges: open.map(|(edge, condition)| (edge.into(), !condition.values.flux.is_zero())).collect(),
            has_curves: problem.conductivity_curves().next().is_some(),
            zeros: PerCell::uniform(&queue, shape, 0.0)?,
            domain,
            scene,
            links,
            heating,
            structure,
        };
        equations.scene.set_perfect(scheme.perfect)?;
        equations.scene.set_least_radiant(if scheme.regime == Regime::Steady { FIRST_RADIANT } else { 0.0 });
        equations.set_regions()?;
        Ok((equations, field("temperature")?))
    }

    /// With the temperature.
    pub fn bytes_needed(problem: &Problem<D>, block: [usize; D], is_stored: bool, regime: Regime) -> Bytes {
        let stored = u128::from(is_stored);
        let structure = stored * (D as u128 + 2 * u128::from(problem.has_ties()));
        let storage = if regime == Regime::InTime { 1 + stored } else { 0 };
        let fields = 1 + u128::from(is_stored || problem.uniform_source().is_none()) + structure + storage;
        let parts = [
            Field::<T, D>::bytes_needed(block, 1).0.saturating_mul(fields),
            Field::<u16, D>::bytes_needed(block, 1).0.saturating_mul(stored),
            Scene::bytes_needed(problem, block).0,
        ];
        Bytes(parts.into_iter().fold(0, u128::saturating_add))
    }

    pub fn queue(&self) -> &Queue {
        &self.scene.queue
    }

    /// Each cell's heating, tie, ambient temperature, capacity and target.
    pub fn terms(&self) -> Result<[View<'_, T, D>; 5]> {
        let shape = self.domain.block().shape();
        let zeros = || self.zeros.view(shape);
        let [tie, ambient] = match self.structure.as_ref().and_then(|structure| structure.ties.as_ref()) {
            Some(ties) => ties.each_ref().map(Field::view),
            None => [zeros()?, zeros()?],
        };
        let [capacity, target] = match &self.storage {
            Some(storage) => [storage.capacity.view(shape)?, storage.target.view()],
            None => [zeros()?, zeros()?],
        };
        Ok([self.heating.view(shape)?, tie, ambient, capacity, target])
    }

    /// A field of zeroes, which takes no memory.
    pub fn zeros(&self) -> Result<View<'_, T, D>> {
        self.zeros.view(self.domain.block().shape())
    }

    pub fn shift(&self) -> f64 {
        self.storage.as_ref().map_or(0.0, |storage| storage.shift)
    }

    /// Every table in time, and whether it is a power's or a flux's.
    pub fn curves(&self) -> impl Iterator<Item = (&Curve, bool)> {
        self.regions.iter().filter_map(|region| Some((region.in_time.as_ref()?, true))).chain(self.scene.curves())
    }

    fn set_regions(&mut self) -> Result<()> {
        let Self { scene, regions, drive, .. } = self;
        scene.set_regions(|number| {
            let held = match (regions[number].fill.held_at(), *drive) {
                (None, _) => f64::NAN,
                (Some(value), Drive::Own { .. }) => T::of(value).as_f64(),
                (Some(_), Drive::Electrode(live)) => (number == live).into(),
            };
            [regions[number].density * regions[number].factor(*drive), held]
        })
    }

    /// Writes the heating of some `parts`, or of all, and then the edges. If it `connects`, it first finds the links and ties.
    fn assemble(&mut self, temperature: &mut Field<T, D>, connects: bool, parts: Option<Vec<Region<D>>>) -> Result<()> {
        let Self { scene, links, heating: PerCell::Varying(heating), structure, unit, .. } = self else {
            return Ok(());
        };
        // An edge adds its flux to the heating.
        let fluxes = self.open_edges.iter().filter(|(_, has_flux)| *has_flux && structure.is_some());
        let rims = fluxes.map(|&([axis, side], _)| scene.rim(axis, side));
        let parts = parts.map_or(vec![scene.interior()], |parts| parts.into_iter().chain(rims).collect());
        let deposit = |part| scene.deposit(heating, part, Quantity::Heat, [self.offset, *unit]);
        let mut launches = parts.into_iter().map(deposit).collect::<Result<Vec<Launch>>>()?;
        let (Some(links), Some(Structure { ties, marks, reach, link_halos })) = (&mut links.stored, structure) else {
            return Ok(scene.queue.run(launches)?);
        };
        if connects {
            launches.push(scene.connect((links, ties.as_mut()), marks, reach, *unit)?);
        }
        for &(edge, _) in &self.open_edges {
            launches.push(scene.expose(edge, [&mut links[edge[0]], temperature, heating], marks, *unit)?);
        }
        scene.queue.run(launches)?;
        Ok(if connects { link_halos.exchange() } else { Ok(()) }?)
    }

    /// Refuses a region that the rays miss or cannot tell from its neighbours, and a contact that none crosses.
    fn check_reach(&self, problem: &Problem<D>) -> Result<()> {
        let is_fixed = |region: &Occupant| matches!(region.fill, Fill::Fixed(_));
        let Some(structure) = self.structure.as_ref() else { return Ok(()) };
        if problem.regions.is_empty() {
            return Ok(());
        }
        let all = self.domain.communicator().gather_lists(&structure.reach.read()?)?;
        let flags = |at: usize| all.iter().fold(0, |flags, of_rank| flags | of_rank[at]);
        if let Some(number) = (0..self.regions.len()).find(|&at| is_fixed(&self.regions[at]) && flags(at) == 0) {
            let problem = "no heat can reach it, since it touches no solid or lies between the lines of the cells' \
                           centres; move it, or make the cells there smaller";
            return Err(Error::Region { number, problem: problem.into() });
        } else if let Some(number) = (0..self.regions.len()).find(|&at| flags(at) & CROWDED != 0) {
            let problem = "it lies between two other fixed or fluid regions, with no cell's centre in the solid on \
                           either side; make the cells there smaller, as `grid` does";
            return Err(Error::Region { number, problem: problem.into() });
        } else if let Some(number) = (0..self.regions.len()).find(|&at| flags(at) & SHORTED != 0) {
            let problem = "it shares some of its cells with another conductor, which would short the gap, contact or poor \
                           layer between them; make the cells there smaller, as `grid` does";
            return Err(Error::Region { number, problem: problem.into() });
        }
        let crossed = flags(self.regions.len());
        if let Some((_, contact)) = problem.contacts.iter().enumerate().find(|(at, _)| crossed >> (at % 64) & 1 == 0) {
            let [one, other] = &contact.between;
            refuse!("contact", "{one:?} and {other:?} do not touch; move them together, or name what lies between");
        }
        Ok(())
    }

    /// Refills the halos of the links.
    pub fn exchange_links(&mut self) -> Result<()> {
        Ok(self.structure.iter_mut().try_for_each(|structure| structure.link_halos.exchange())?)
    }

    /// Takes the sources and the given temperatures of another `drive`. The halo of the `temperature` gets the edges'.
    pub fn set_drive(&mut self, drive: Drive, temperature: &mut Field<T, D>) -> Result<()> {
        let last = std::mem::replace(&mut self.drive, drive);
        let (Drive::Own { .. }, Drive::Own { time, heated_at }) = (last, drive) else {
            self.scene.set_drive(matches!(drive, Drive::Own { .. }));
            self.set_regions()?;
            self.assemble(temperature, true, None)?;
            return self.hold(temperature.view_mut());
        };
        let changed = self.regions.iter().enumerate().filter(|(_, region)| region.factor(last) != region.factor(drive));
        let parts: Vec<_> = changed.map(|(number, _)| self.scene.bounds(number, 0)).collect();
        if last == drive || parts.is_empty() && self.scene.curves().next().is_none() {
            return Ok(());
        }
        self.scene.set_time(time, heated_at)?;
        self.set_regions()?;
        self.assemble(temperature, false, Some(parts))
    }

    /// Moves the temperatures of the linearisation by a `share` of the way to these, whose halo is up to date.
    ///
    /// Returns the furthest that any had to go, and the sum of those ways.
    pub fn follow<W: Real>(&mut self, temperature: &Field<W, D>, share: f64) -> Result<[f64; 2]> {
        let (queue, mut furthest, mut drift) = (self.queue().clone(), 0.0, 0.0);
        let (all, inside) = (temperature.view().with_halo(), temperature.shape());
        let call = follow(self.scene.linearisation_mut()?, all.view(), inside, share, &mut furthest, &mut drift);
        queue.launch(all.shape(), call)?;
        Ok([self.domain.reduce::<Max<f64>>(furthest)?, self.domain.reduce::<Sum<f64>>(drift)?])
    }

    /// Linearises anew, as [`follow`](Self::follow) has it.
    pub fn linearise(&mut self, temperature: &mut Field<T, D>, share: f64) -> Result<()> {
        self.follow(temperature, share)?;
        self.reassemble(temperature)
    }

    /// Writes what depends on the temperatures of the linearisation.
    pub fn reassemble(&mut self, temperature: &mut Field<T, D>) -> Result<()> {
        self.assemble(temperature, self.has_curves, Some(vec![]))
    }

    /// Gives the free cells their values in an array of the whole grid. An error is one on every rank.
    pub fn write(&self, mut temperature: ViewMut<T, D>, setting: &'static str, values: &Data) -> Result<()> {
        let (shape, block) = (self.domain.partition().shape(), self.domain.block());
        let written = values.write_around_gaps(temperature.view_mut(), setting, (shape, block), self.has_void);
        self.domain.communicator().agree(written.and_then(|()| self.hold(temperature)))
    }

    fn hold(&self, temperature: ViewMut<T, D>) -> Result<()> {
        match self.structure.as_ref().filter(|_| self.regions.iter().any(|region| !region.fill.is_solid())) {
            Some(structure) => Ok(self.queue().run([self.scene.hold(temperature, &structure.marks)?])?),
            None => Ok(()),
        }
    }

    /// Along each axis, the index of the cells whose low and whose high link leads to a given temperature.
    pub fn outer_ends(&self) -> [[usize; 2]; D] {
        from_fn(|axis| if self.wraps[axis] { [usize::MAX; 2] } else { [0, self.domain.partition().shape()[axis] - 1] })
    }
}

/// Writes the temperatures beyond the edges that this rank's block touches into the halo of a new field.
fn write_edges<T: Real, const D: usize>(
    problem: &Problem<D>,
    field: &mut Field<T, D>,
    domain: &Domain<D>,
) -> Result<()> {
    let block = domain.block();
    for (axis, side) in sides::<D>().filter(|&(axis, side)| domain.touches(axis)[side]) {
        let index = side * (block.shape()[axis] + 1);
        let ghosts =
            field.view_mut().with_halo().slice(Region::new([1; D], block.shape()).along(axis, index..index + 1))?;
        match problem.condition(axis, side).values.ambient {
            EdgeValue::Steady(data) if !data.is_zeroes() => {
                data.write(ghosts, Problem::<D>::edge_names()[axis][side], problem.face(axis), block.along(axis, 0..1))?
            }
            _ => {}
        }
    }
    Ok(())
}
