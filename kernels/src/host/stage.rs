//! Running a launch whose arguments are host arrays, a chunk of its points at a time.

use super::packed_on_host;
use crate::data::{Finishing, Label, Route, Storage, Window};
use crate::kernel::{Binding, Role, Word};
use crate::queue::Direction::{self, ToDevice, ToHost};
use crate::{Buffer, Bytes, Graph, Launch, Queue, Region, Result};

/// Runs a launch on host arrays in one piece, and waits.
///
/// # Safety
/// As for [`Stage::run`].
pub unsafe fn launch(queue: &Queue, launch: &Launch) -> Result<()> {
    let (queues, whole) = (std::slice::from_ref(queue), Region::from(launch.extent));
    let mut stage = Stage::new(queues, launch, whole.shape(), None, &mut Slots::default())?;
    // SAFETY: the caller's promise.
    unsafe { deliver(launch, &[stage.run([whole].into_iter(), false)?]) }
}

/// Device memory for chunks, which is kept from one run to the next.
#[derive(Default)]
pub struct Slots(Vec<Window>);

impl Slots {
    pub fn bytes(&self) -> usize {
        self.0.iter().map(|slot| slot.storage.label.bytes).sum()
    }

    /// Frees the slots unless they have these sizes, and allocates what is missing.
    fn resize(&mut self, queue: &Queue, sizes: &[usize]) -> Result<()> {
        if !self.0.iter().map(|slot| &slot.storage.label.bytes).eq(sizes) {
            self.0.clear();
            for bytes in sizes.iter().map(|&bytes| Bytes(bytes as u128)) {
                self.0.push(Window::allocate(queue, bytes, 1, Label::fresh(bytes))?);
            }
        }
        Ok(())
    }
}

/// One device's share of such a launch.
pub struct Stage<'a> {
    queues: &'a [Queue],
    original: &'a Launch,
    /// The same, with everything on the device but the arrays that are streamed.
    launch: Launch,
    /// The positions of the arguments that move a chunk at a time, and of those that move whole.
    streamed: Vec<usize>,
    whole: Vec<usize>,
    /// Each queue's memory for each streamed argument.
    slots: Vec<Vec<Window>>,
    /// The position of each reduction, and its result for each chunk.
    results: Vec<(usize, Buffer<u8>)>,
    /// Each queue's launch for a full chunk, if that is the same for all of them.
    graphs: Vec<Graph>,
    full: [usize; 3],
}

/// The position of each reduction, and its result for each chunk.
pub type Results = Vec<(usize, Vec<Word>)>;

impl<'a> Stage<'a> {
    /// Allocates and compiles for `chunks` chunks, none larger than `full`, on queues of one device. With
    /// `None` there is one chunk on any device, so a reduction into a scalar needs no merging.
    pub fn new(
        queues: &'a [Queue],
        original: &'a Launch,
        full: [usize; 3],
        chunks: Option<usize>,
        kept: &mut Slots,
    ) -> Result<Self> {
        let (queue, mut launch) = (&queues[0], original.clone());
        let (mut streamed, mut whole, mut results) = (vec![], vec![], vec![]);
        for (position, binding) in launch.bindings.iter_mut().enumerate() {
            let splits = binding.splits();
            let Some(window) = &mut binding.window else { continue };
            if matches!(binding.role, Role::Reduce(_)) && (chunks.is_some() || !window.is_on_device()) {
                results.push((position, queue.zeros(chunks.unwrap_or(1) * window.element_bytes)?.named(binding.name)));
            } else if window.is_on_device() {
                continue;
            } else if !queue.device().separate_memory {
                *window = window.lent_to(queue);
            } else if splits {
                streamed.push(position);
            } else {
                *window = window.twin_on(queue)?;
                whole.push(position);
            }
        }

        let arrays: Vec<_> =
            streamed.iter().filter_map(|&position| launch.bindings[position].footprint(full)).collect();
        kept.resize(queue, &arrays.iter().map(Window::bytes).collect::<Vec<_>>().repeat(queues.len()))?;
        let mut free = kept.0.iter();
        // Storage of its own gives a slot the array's label. No work is left on it from an earlier run.
        let slot = |(array, slot): (&Window, &Window)| {
            let storage = Storage::new(Some(queue), Some(Box::new(slot.clone())), array.storage.label.clone());
            Window::at(storage, slot.address, array.element_bytes)
        };
        let slots = queues.iter().map(|_| arrays.iter().zip(&mut free).map(slot).collect()).collect();

        let moves_on = |(position, binding): (usize, &Binding)| {
            (binding.splits() && !streamed.contains(&position))
                || binding.offsets.is_some()
                || matches!(binding.role, Role::Index { .. } | Role::Reduce(_))
        };
        let repeats = chunks > Some(1) && !launch.bindings.iter().enumerate().any(moves_on);
        let mut stage = Self { queues, original, launch, streamed, whole, slots, results, graphs: vec![], full };
        if repeats {
            stage.graphs = (0..queues.len()).map(|turn| stage.record(turn, full.into())).collect::<Result<_>>()?;
        }
        Ok(stage)
    }

    /// Compiles the launch of a chunk.
    pub fn record(&self, turn: usize, chunk: Region<3>) -> Result<Graph> {
        self.queues[turn].record([self.launch_of(turn, 0, chunk)])
    }

    /// The launch of this device's chunk `number`, on the slots of queue `turn`.
    fn launch_of(&self, turn: usize, number: usize, chunk: Region<3>) -> Launch {
        let mut launch = self.launch.part(chunk);
        for (&position, slot) in self.streamed.iter().zip(&self.slots[turn]) {
            let binding = &mut launch.bindings[position];
            binding.window = binding.footprint(chunk.shape()).map(|points| {
                let mut packed = slot.packed(points.rank, points.shape);
                let radius = if chunk.is_empty() { 0 } else { binding.role.radius() };
                packed.advance(packed.margin(radius).map(|width| width as isize));
                packed
            });
        }
        for (position, results) in &self.results {
            let (window, binding) = (&results.window, &mut launch.bindings[*position]);
            let bytes = binding.memory().element_bytes;
            binding.window = Some(Window::at(window.storage.clone(), window.address + number * bytes, bytes));
        }
        launch
    }

    /// Gives the chunks to the queues in turn, and waits for them, also on an error or a panic.
    ///
    /// # Safety
    /// The launch's host arrays are borrowed, as its call borrowed them, until this returns. The chunks are
    /// those that [`new`](Self::new) was told of, and nothing else runs them.
    pub unsafe fn run(&mut self, chunks: impl Iterator<Item = Region<3>>, wait_each: bool) -> Result<Results> {
        let _before_the_arrays_go = Finishing(self.queues);
        let first = &self.queues[0];
        // SAFETY: the caller's promise, and the queues are finished on every way out. Chunks write
        // different points, and the borrows keep what is written apart from what is read.
        unsafe {
            self.move_whole(ToDevice)?;
            for (number, chunk) in chunks.enumerate() {
                let turn = number % self.queues.len();
                self.move_chunk(ToDevice, turn, chunk)?;
                match self.graphs.get(turn).filter(|_| chunk.shape() == self.full) {
                    Some(graph) => graph.replay()?,
                    None => self.queues[turn].run([self.launch_of(turn, number, chunk)])?,
                }
                self.move_chunk(ToHost, turn, chunk)?;
                if wait_each {
                    self.queues[turn].wait()?;
                }
            }
            self.move_whole(ToHost)?;
        }
        first.wait_for(self.queues.iter().map(Queue::number))?;

        let words = |(position, results): &(usize, Buffer<u8>)| {
            let (bytes, size) = (results.to_vec()?, self.launch.bindings[*position].memory().element_bytes);
            let word = |bytes: &[u8]| {
                let mut word = Word::default();
                bytemuck::bytes_of_mut(&mut word)[..size].copy_from_slice(bytes);
                word
            };
            Ok((*position, bytes.chunks_exact(size).map(word).collect()))
        };
        self.results.iter().map(words).collect()
    }

    /// The way that an argument goes in this direction, if the kernel's signature says that it must.
    fn route(&self, position: usize, direction: Direction, turn: usize) -> Option<Route<'a>> {
        let binding = &self.launch.bindings[position];
        let needed = if direction == ToDevice { self.launch.reads(position) } else { binding.role.writes() };
        Some(Route { queue: &self.queues[turn], direction, copier: binding.copier.filter(|_| needed)? })
    }

    unsafe fn move_whole(&self, direction: Direction) -> Result<()> {
        for &position in &self.whole {
            let [device, host] = [&self.launch, self.original].map(|launch| launch.bindings[position].memory());
            // SAFETY: as `run` was promised.
            self.route(position, direction, 0).map(|route| unsafe { route.start(device, host) }).transpose()?;
        }
        Ok(())
    }

    unsafe fn move_chunk(&self, direction: Direction, turn: usize, chunk: Region<3>) -> Result<()> {
        for (&position, slot) in self.streamed.iter().zip(&self.slots[turn]) {
            let Some(route) = self.route(position, direction, turn) else { continue };
            let mut binding = self.launch.bindings[position].clone();
            binding.advance(chunk.start());
            if let Some(host) = binding.footprint(chunk.shape()) {
                // SAFETY: as `run` was promised.
                unsafe { route.start(&slot.packed(host.rank, host.shape), &host) }?;
            }
        }
        Ok(())
    }
}

/// Merges the reductions of all chunks of all devices, in their order, into the launch's own arguments.
///
/// # Safety
/// As for [`Stage::run`].
pub unsafe fn deliver(launch: &Launch, devices: &[Results]) -> Result<()> {
    for (number, (position, _)) in devices[0].iter().enumerate() {
        let binding = &launch.bindings[*position];
        let (Role::Reduce(fold), target) = (binding.role, binding.memory()) else { continue };
        let words: Vec<Word> = devices.iter().flat_map(|results| &results[number].1).copied().collect();
        let word = fold.tree(0..words.len(), &|chunk| words[chunk]);
        let (from, bytes) = (word.as_ptr().cast::<u8>(), target.element_bytes);
        // SAFETY: the value leads the word, and the target is a scalar or a borrowed variable of its type.
        unsafe {
            if target.is_on_device() {
                let as_bytes = Window { element_bytes: 1, ..target.packed(1, [1, 1, bytes]) };
                Route::new::<u8>(target.queue(), ToDevice).complete(&as_bytes, &packed_on_host(from, [bytes]))?;
            } else {
                from.copy_to_nonoverlapping(std::ptr::with_exposed_provenance_mut(target.address), bytes);
            }
        }
    }
    Ok(())
}
