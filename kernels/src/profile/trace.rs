//! A profile's calls in Chrome's trace format.

use super::Profile;
use super::recorder::Track;
use crate::comm::{Communicator, OneProcess};
use std::collections::BTreeSet;
use std::fmt;
use std::io::{self, BufWriter, Write};

impl Profile {
    /// Writes JSON that Perfetto and `chrome://tracing` open: a process for each device with a track for each
    /// queue, and the host's threads with their ranges. Only a [tracing](super::Profiler::tracing) profiler
    /// has calls to write.
    pub fn write_trace(&self, out: impl Write) -> io::Result<()> {
        self.write_trace_of_ranks(&OneProcess, out)
    }

    /// The same for every rank's profile, into rank zero's `out`. Each rank's time counts from when its profiler
    /// was made.
    pub fn write_trace_of_ranks(&self, ranks: &dyn Communicator, out: impl Write) -> io::Result<()> {
        let rank = (ranks.size() > 1).then_some(ranks.rank());
        let mut events = vec![];
        if ranks.rank() > 0 {
            self.write_events(&mut events, rank)?;
        }
        let lengths = ranks.gather(events.len()).map_err(io::Error::other)?;
        if ranks.rank() > 0 {
            return ranks.send(0, &events).map_err(io::Error::other);
        }
        let mut out = BufWriter::new(out);
        let mut written = writeln!(out, "{{\"displayTimeUnit\":\"ms\",\"traceEvents\":[");
        written = written.and_then(|()| self.write_events(&mut out, rank));
        // Every rank is heard, even after an error.
        for (rank, &length) in lengths.iter().enumerate().skip(1) {
            events.resize(length, 0);
            ranks.receive(rank, &mut events).map_err(io::Error::other)?;
            written = written.and_then(|()| out.write_all(b",\n")).and_then(|()| out.write_all(&events));
        }
        written.and_then(|()| writeln!(out, "\n]}}")).and_then(|()| out.flush())
    }

    fn write_events(&self, out: &mut impl Write, rank: Option<usize>) -> io::Result<()> {
        let place = |track| place(track, rank.unwrap_or(0));
        let name = |what: &str, (process, thread): (usize, usize), name: &str| {
            format!(
                r#"{{"ph":"M","name":"{what}_name","pid":{process},"tid":{thread},"args":{{"name":{}}}}}"#,
                Json(name)
            )
        };
        let of_rank = |title: &str| rank.map_or(title.to_owned(), |rank| format!("rank {rank}: {title}"));
        write!(out, "{}", name("process", (place(Track::Thread(0)).0, 0), &of_rank("host")))?;
        for (device, title) in self.devices.iter().enumerate() {
            write!(out, ",\n{}", name("process", place(Track::Queue { device, number: 0 }), &of_rank(title)))?;
        }
        for track in self.spans.iter().map(|span| span.track).collect::<BTreeSet<_>>() {
            let title = match track {
                Track::Thread(number) => format!("thread {number}"),
                Track::Queue { number, .. } => format!("queue {number}"),
            };
            write!(out, ",\n{}", name("thread", place(track), &title))?;
        }
        for span in &self.spans {
            let (entry, (process, thread)) = (&self.rows[span.row], place(span.track));
            let (name, category, start, length) =
                (Json(&entry.name), span.category, 1e6 * span.start, 1e6 * span.length);
            write!(
                out,
                ",\n{{\"ph\":\"X\",\"name\":{name},\"cat\":\"{category}\",\"pid\":{process},\"tid\":{thread},"
            )?;
            write!(out, r#""ts":{start:.3},"dur":{length:.3},"args":{{"bytes":{}"#, span.bytes)?;
            entry.source.iter().try_for_each(|source| write!(out, r#","source":{}"#, Json(source)))?;
            write!(out, "}}}}")?;
        }
        Ok(())
    }
}

/// A track's process and thread. Viewers treat zero, and a thread's number in two processes, specially.
fn place(track: Track, rank: usize) -> (usize, usize) {
    let (process, thread) = match track {
        Track::Thread(number) => (1, 5_000 + number),
        Track::Queue { device, number } => (2 + device, 100 * (1 + device) + number),
    };
    (100 * rank + process, 10_000 * rank + thread)
}

struct Json<'a>(&'a str);

impl fmt::Display for Json<'_> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "\"")?;
        for letter in self.0.chars() {
            match letter {
                '"' | '\\' | '\0'..' ' => write!(formatter, "\\u{:04x}", letter as u32)?,
                _ => write!(formatter, "{letter}")?,
            }
        }
        write!(formatter, "\"")
    }
}
