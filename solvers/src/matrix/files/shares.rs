//! Reading a matrix on many ranks, none of which holds it whole.
//!
//! Whoever has parsed an entry sends it to the rank that has its row, in equal runs of rows. Entries arrive in file
//! order, so duplicates add up to the same bits on any ranks. The rows are then moved to even out the work.

use super::assemble::Assembler;
use super::layout::{Entry, Layout, Sink, Symmetry};
use super::read::{read_entries, read_matrix};
use super::text::open_coordinates;
use crate::matrix::ranks::rebalanced;
use crate::text::{Parsed, PlainText, reserve};
use crate::{Error, Result};
use oxsolve_kernels::Sum;
use oxsolve_kernels::comm::Communicator;
use sprs::CsMatI;
use std::collections::BTreeMap;
use std::path::Path;
use std::sync::mpsc::{SyncSender, sync_channel};

/// The entries that rank zero reads before it deals them out.
const BATCH: usize = 1 << 19;

/// Reads this rank's [share](crate::sparse::split_rows) of the rows that [`read_matrix`] would give. Every rank calls it.
///
/// # Cost
/// Of a plain Matrix Market file in the coordinate form, each rank parses one range of bytes. Any other file can only be
/// read from its start, so rank zero does that, and deals the entries out as it goes. At the peak a rank holds 32 to 48
/// bytes for each entry of an equal run of the rows, and rank zero also the indices of a binary file.
///
/// # Errors
/// Those of [`read_matrix`], on every rank.
pub fn read_share(path: impl AsRef<Path>, ranks: &dyn Communicator, threads: usize) -> Result<CsMatI<f64, u32, usize>> {
    let path = path.as_ref();
    if ranks.size() == 1 {
        return read_matrix(path, threads);
    }
    // Only a reader that starts at the top knows which fault is the first, and on which line.
    let own = by_bytes(path, ranks, threads)?.map_or_else(|| from_first_rank(path, ranks, threads), Ok)?;
    let own = own.transpose().map(|assembler| assembler?.finish(threads));
    let problem = own.as_ref().and_then(|own| own.as_ref().err());
    match (ranks.first_text(problem.map(String::as_str))?, own) {
        (None, Some(Ok(own))) => rebalanced(ranks, own),
        (first, _) => Err(Error::File { path: path.to_owned(), problem: first.unwrap_or_default().1 }),
    }
}

/// A rank's rows so far. There are none if the reading has failed on another rank.
type Arrivals = Parsed<Option<Assembler>>;

/// Entries by the rank that has their row, or that of their mirror image.
struct Mail {
    layout: Layout,
    rows_each: u32,
    lists: Vec<Vec<Entry>>,
}

impl Mail {
    fn new(layout: Layout, ranks: usize) -> Self {
        Self { layout, rows_each: (layout.rows as usize).div_ceil(ranks).max(1) as u32, lists: vec![vec![]; ranks] }
    }

    /// Every rank calls it, and takes its part even if its `arrivals` have failed.
    fn deliver(self, ranks: &dyn Communicator, arrivals: &mut Arrivals) -> Result<()> {
        let Self { layout, rows_each, lists } = self;
        let mut lists: BTreeMap<_, _> = lists.into_iter().enumerate().filter(|(_, list)| !list.is_empty()).collect();
        let own = lists.remove_entry(&ranks.rank());
        let mut arrived = ranks.exchange_lists(&lists)?;
        drop(lists);
        arrived.extend(own);
        if let Ok(assembler) = arrivals {
            let start = |rank: usize| (rank * rows_each as usize).min(layout.rows as usize) as u32;
            let assembler = assembler
                .get_or_insert_with(|| Assembler::of_rows(layout, start(ranks.rank())..start(ranks.rank() + 1)));
            if let Err(problem) = arrived.into_values().try_for_each(|entries| assembler.extend(&entries)) {
                *arrivals = Err(problem);
            }
        }
        Ok(())
    }
}

impl Sink for Mail {
    fn extend(&mut self, entries: &[Entry]) -> Parsed<()> {
        for &entry in entries {
            let [rank, mirror] = [entry.row, entry.column].map(|row| (row / self.rows_each) as usize);
            let is_mirrored = self.layout.symmetry != Symmetry::General && mirror != rank;
            for rank in [rank].into_iter().chain(is_mirrored.then_some(mirror)) {
                reserve(&mut self.lists[rank], 1, self.layout.listed)?;
                self.lists[rank].push(entry);
            }
        }
        Ok(())
    }
}

/// Nothing, unless the file is of the plain kind and sound.
fn by_bytes(path: &Path, ranks: &dyn Communicator, threads: usize) -> Result<Option<Arrivals>> {
    let own = parse_own_bytes(path, ranks, threads).ok().flatten();
    let [readers, found] = ranks.reduce::<Sum<[u64; 2]>>(own.as_ref().map_or([0; 2], |&(_, count)| [1, count]))?;
    let whole = own.filter(|(mail, _)| readers == ranks.size() as u64 && found == mail.layout.listed);
    let (Some((mail, _)), mut arrivals) = (whole, Ok(None)) else { return Ok(None) };
    mail.deliver(ranks, &mut arrivals).map(|()| Some(arrivals))
}

/// The entries in this rank's range of bytes, and their number.
fn parse_own_bytes(path: &Path, ranks: &dyn Communicator, threads: usize) -> Parsed<Option<(Mail, u64)>> {
    let Some(text) = PlainText::open(path) else { return Ok(None) };
    let mut head = text.source(text.bytes())?;
    let Some(market) = head.ahead().starts_with(b"%").then(|| open_coordinates(&mut head)).transpose()?.flatten()
    else {
        return Ok(None);
    };
    let (entries, mut mail) =
        (text.bytes().start + head.line_end..text.bytes().end, Mail::new(market.layout, ranks.size()));
    let count = market.read_part(&mut text.own_source(entries, ranks)?, threads, &mut mail)?;
    Ok(Some((mail, count)))
}

/// Hands batches from the thread that reads to the one that may call MPI.
struct Outbox {
    mail: Mail,
    waiting: usize,
    batches: SyncSender<Mail>,
}

impl Outbox {
    fn send(&mut self) -> Parsed<()> {
        let empty = Mail::new(self.mail.layout, self.mail.lists.len());
        self.waiting = 0;
        self.batches.send(std::mem::replace(&mut self.mail, empty)).map_err(|_| "the ranks have stopped".into())
    }
}

impl Sink for Outbox {
    fn extend(&mut self, entries: &[Entry]) -> Parsed<()> {
        self.mail.extend(entries)?;
        self.waiting += entries.len();
        if self.waiting < BATCH { Ok(()) } else { self.send() }
    }
}

fn from_first_rank(path: &Path, ranks: &dyn Communicator, threads: usize) -> Result<Arrivals> {
    std::thread::scope(|scope| {
        let ((sender, batches), size, mut arrivals) = (sync_channel(0), ranks.size(), Ok(None));
        let read = move || {
            let open = |layout| Outbox { mail: Mail::new(layout, size), waiting: 0, batches: sender.clone() };
            let problem_of = |error| if let Error::File { problem, .. } = error { problem } else { error.to_string() };
            read_entries(path, threads, open).map_err(problem_of)?.send()
        };
        let reader = (ranks.rank() == 0).then(move || scope.spawn(read));
        loop {
            let batch: Option<Mail> = batches.recv().ok();
            let words = batch.as_ref().map(|Mail { layout, .. }| {
                [layout.rows.into(), layout.columns.into(), layout.listed, layout.symmetry as u64]
            });
            let [[rows, columns, listed, symmetry]] = ranks.broadcast(0, words.as_slice())?[..] else { break };
            let symmetry = [Symmetry::General, Symmetry::Symmetric, Symmetry::Skew][symmetry as usize];
            let layout = Layout { rows: rows as u32, columns: columns as u32, symmetry, listed, line: 0 };
            batch.unwrap_or_else(|| Mail::new(layout, size)).deliver(ranks, &mut arrivals)?;
        }
        let outcome =
            reader.map_or(Ok(()), |reader| reader.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)));
        Ok(outcome.and(arrivals))
    })
}
