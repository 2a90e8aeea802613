//! Running a launch whose arguments are host arrays, a chunk of its points at a time.

use super::chunks::{Chunks, in_parallel};
use super::packed_on_host;
use super::slots::Slots;
use crate::data::{Finishing, Route, Storage, Window};
use crate::kernel::{Binding, Role, Word};
use crate::queue::Direction::{self, ToDevice, ToHost};
use crate::{Buffer, Graph, Launch, Queue, Region, Result};

/// Each change between copying and computing costs a stream microseconds. So a queue takes small chunks
/// several at a time, up to this many and this much, and does their uploads, kernels and downloads together.
const GROUP_CHUNKS: usize = 4;
const GROUP_BYTES: usize = 1 << 20;

/// Runs a launch on host arrays in one piece, and waits.
///
/// # Safety
/// As for [`Stage::run`].
pub unsafe fn launch(queue: &Queue, launch: &Launch) -> Result<()> {
    let whole = Chunks::new(launch.extent, usize::MAX);
    let stage = Stage::new(vec![queue.clone()], launch, whole, Pace::Whole, &mut Slots::default())?;
    // SAFETY: the caller's promise.
    unsafe { deliver(launch, &[stage.run()?]) }
}

#[derive(Clone, Copy, PartialEq)]
pub enum Pace {
    /// The launch is one chunk, so a reduction into a scalar needs no merging.
    Whole,
    Blocking,
    Overlapping,
}

/// The room for one chunk on the device.
struct Berth {
    queue: Queue,
    /// For each streamed argument.
    slots: Vec<Window>,
    /// The launch of a full chunk, if that is the same for all of them.
    graph: Option<Graph>,
}

/// One device's share of such a launch.
pub struct Stage<'a> {
    queues: Vec<Queue>,
    chunks: Chunks,
    pace: Pace,
    original: &'a Launch,
    /// The same, with everything on the device but the arrays that are streamed.
    launch: Launch,
    /// The positions of the arguments that move a chunk at a time, and of those that move whole.
    streamed: Vec<usize>,
    whole: Vec<usize>,
    /// Each queue's.
    berths: Vec<Vec<Berth>>,
    /// The position of each reduction, and its result for each chunk.
    results: Vec<(usize, Buffer<u8>)>,
}

/// The position of each reduction, and its result for each chunk.
pub type Results = Vec<(usize, Vec<Word>)>;

impl<'a> Stage<'a> {
    /// Allocates for some chunks, on queues of one device.
    pub fn new(queues: Vec<Queue>, original: &'a Launch, chunks: Chunks, pace: Pace, kept: &mut Slots) -> Result<Self> {
        let (queue, mut launch) = (&queues[0], original.clone());
        let (mut streamed, mut whole, mut results) = (vec![], vec![], vec![]);
        for (position, binding) in launch.bindings.iter_mut().enumerate() {
            let splits = binding.splits();
            let Some(window) = &mut binding.window else { continue };
            let is_merged = pace != Pace::Whole || !window.is_on_device() || original.points() == 0;
            if matches!(binding.role, Role::Reduce(_)) && is_merged {
                results.push((position, queue.zeros(chunks.numbers.len() * window.element_bytes)?.named(binding.name)));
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
        let mut stage = Self { queues, chunks, pace, original, launch, streamed, whole, berths: vec![], results };
        stage.berths = stage.allocate_berths(kept)?;
        Ok(stage)
    }

    fn allocate_berths(&self, kept: &mut Slots) -> Result<Vec<Vec<Berth>>> {
        let (device, full) = (&self.queues[0], self.chunks.boxes.largest());
        let streamed = || self.streamed.iter().map(|&position| &self.launch.bindings[position]);
        let arrays: Vec<_> = streamed().filter_map(|binding| binding.footprint(full)).collect();
        let chunk_bytes = arrays.iter().map(Window::bytes).sum::<usize>().max(1);
        let mut group =
            (GROUP_BYTES / chunk_bytes).min(self.chunks.numbers.len() / self.queues.len()).clamp(1, GROUP_CHUNKS);
        if self.pace != Pace::Overlapping || arrays.is_empty() {
            group = 1;
        } else if group > 1 {
            group = group.min(kept.room(device)? / (2 * self.queues.len() * chunk_bytes)).max(1);
        }

        let wanted: Vec<_> =
            arrays.iter().zip(streamed()).map(|(array, binding)| (array.bytes(), binding.spelling as usize)).collect();
        let mut free = kept.provide(device, &wanted.repeat(group * self.queues.len()))?;
        // Storage of its own gives a slot the array's label. No work is left on it from an earlier run.
        let slot = |(array, slot): (&Window, &Window)| {
            let storage = Storage::new(Some(device), Some(Box::new(slot.clone())), array.storage.label.clone());
            Window::at(storage, slot.address, array.element_bytes)
        };
        let varies = |(position, binding): (usize, &Binding)| {
            (binding.splits() && !self.streamed.contains(&position))
                || binding.offsets.is_some()
                || matches!(binding.role, Role::Index { .. } | Role::Reduce(_))
        };
        let repeats = self.chunks.numbers.len() > 1 && !self.launch.bindings.iter().enumerate().any(varies);
        let mut berth = |queue: &Queue| {
            let mut berth =
                Berth { queue: queue.clone(), slots: arrays.iter().zip(&mut free).map(slot).collect(), graph: None };
            berth.graph = repeats.then(|| queue.record([self.launch_of(&berth, 0, full.into())])).transpose()?;
            Ok(berth)
        };
        self.queues.iter().map(|queue| (0..group).map(|_| berth(queue)).collect()).collect()
    }

    /// Compiles the launches of the first chunk and of the last, which may be smaller.
    pub fn compile(&self) -> Result<()> {
        let (berth, numbers) = (&self.berths[0][0], self.chunks.numbers.clone());
        let mut ends = numbers.clone().take(1).chain(numbers.last());
        ends.try_for_each(|number| {
            berth.queue.record([self.launch_of(berth, 0, self.chunks.boxes.get(number))]).map(drop)
        })
    }

    /// The launch of a chunk, whose reductions are this device's number `result`.
    fn launch_of(&self, berth: &Berth, result: usize, chunk: Region<3>) -> Launch {
        let mut launch = self.launch.part(chunk);
        for (&position, slot) in self.streamed.iter().zip(&berth.slots) {
            let binding = &mut launch.bindings[position];
            binding.window = binding.footprint(chunk.shape()).map(|points| {
                let mut packed = slot.packed(points.rank, points.shape);
                packed.advance(packed.margin(binding.role.radius()).map(|width| width as isize));
                packed
            });
        }
        for (position, results) in &self.results {
            let (window, binding) = (&results.window, &mut launch.bindings[*position]);
            let bytes = binding.memory().element_bytes;
            binding.window = Some(Window::at(window.storage.clone(), window.address + result * bytes, bytes));
        }
        launch
    }

    /// Gives each queue a run of the chunks, from a thread of its own, since with small chunks one thread
    /// cannot keep a GPU busy. It waits for them, also on an error or a panic.
    ///
    /// # Safety
    /// The launch's host arrays are borrowed, as its call borrowed them, until this returns, and nothing else
    /// runs these chunks.
    pub unsafe fn run(&self) -> Result<Results> {
        let _before_the_arrays_go = Finishing(&self.queues);
        // SAFETY: the caller's promise, and the queues are finished on every way out. Chunks write
        // different points, and the borrows keep what is written apart from what is read.
        unsafe {
            self.move_whole(ToDevice)?;
            let shares = self.berths.iter().enumerate();
            in_parallel(shares, |(share, berths)| self.stream(berths, &self.chunks.share(share, self.queues.len())))?;
            self.move_whole(ToHost)?;
        }
        self.queues[0].wait_for(self.queues.iter().map(Queue::number))?;
        self.original.accesses().try_for_each(|access| access.storage.fault())?;
        self.note_spared_moves();
        self.results
            .iter()
            .map(|(position, results)| Ok((*position, self.words(*position, &results.to_vec()?))))
            .collect()
    }

    unsafe fn stream(&self, berths: &[Berth], chunks: &Chunks) -> Result<()> {
        for first in chunks.numbers.clone().step_by(berths.len()) {
            let group = || {
                berths
                    .iter()
                    .zip(first..chunks.numbers.end)
                    .map(|(berth, number)| (berth, number, chunks.boxes.get(number)))
            };
            let transfer = |direction| {
                // SAFETY: as `run` was promised.
                group().try_for_each(|(berth, _, chunk)| unsafe { self.move_chunk(direction, berth, chunk) })
            };
            transfer(ToDevice)?;
            for (berth, number, chunk) in group() {
                match berth.graph.as_ref().filter(|_| chunk.shape() == chunks.boxes.largest()) {
                    Some(graph) => graph.replay()?,
                    None => berth.queue.run([self.launch_of(berth, number - self.chunks.numbers.start, chunk)])?,
                }
            }
            transfer(ToHost)?;
            if self.pace == Pace::Blocking {
                berths[0].queue.wait()?;
            }
        }
        Ok(())
    }

    /// Whether the kernel's signature says that an argument must go in this direction.
    fn moves(&self, position: usize, direction: Direction) -> bool {
        if direction == ToDevice { self.launch.reads(position) } else { self.launch.bindings[position].role.writes() }
    }

    fn route<'q>(&self, position: usize, direction: Direction, queue: &'q Queue) -> Option<Route<'q>> {
        let copier = self.launch.bindings[position].copier.filter(|_| self.moves(position, direction))?;
        Some(Route { queue, direction, copier })
    }

    unsafe fn move_whole(&self, direction: Direction) -> Result<()> {
        for &position in &self.whole {
            let [device, host] = [&self.launch, self.original].map(|launch| launch.bindings[position].memory());
            if let Some(route) = self.route(position, direction, &self.queues[0]) {
                // SAFETY: as `run` was promised.
                unsafe { route.start(device, host) }?;
            }
        }
        Ok(())
    }

    unsafe fn move_chunk(&self, direction: Direction, berth: &Berth, chunk: Region<3>) -> Result<()> {
        for (&position, slot) in self.streamed.iter().zip(&berth.slots) {
            let Some(route) = self.route(position, direction, &berth.queue) else { continue };
            let mut binding = self.launch.bindings[position].clone();
            binding.advance(chunk.start());
            if let Some(host) = binding.footprint(chunk.shape()) {
                // SAFETY: as `run` was promised.
                unsafe { route.start(&slot.packed(host.rank, host.shape), &host) }?;
            }
        }
        Ok(())
    }

    fn note_spared_moves(&self) {
        let queue = &self.queues[0];
        if queue.device().separate_memory || self.chunks.numbers.start > 0 || !queue.context.watch.is_on() {
            return;
        }
        for (position, binding) in
            self.original.bindings.iter().enumerate().filter(|(_, binding)| binding.copier.is_some())
        {
            for direction in [ToDevice, ToHost].into_iter().filter(|&direction| self.moves(position, direction)) {
                binding
                    .footprint(self.original.extent)
                    .iter()
                    .for_each(|points| queue.context.watch.spare(direction, points));
            }
        }
    }

    fn words(&self, position: usize, bytes: &[u8]) -> Vec<Word> {
        let word = |bytes: &[u8]| {
            let mut word = Word::default();
            bytemuck::bytes_of_mut(&mut word)[..bytes.len()].copy_from_slice(bytes);
            word
        };
        bytes.chunks_exact(self.launch.bindings[position].memory().element_bytes).map(word).collect()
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
