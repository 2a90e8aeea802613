//! Reading a frame of a plain XYZ file by ranges of bytes.

use super::species::Groups;
use super::{Head, Reader, Role, is_blank_or_comment, remark_on_frames};
use crate::md::files::Options;
use crate::md::files::contents::unclosed;
use crate::text::{Parsed, PlainText, agreed, failed};
use oxsolve_kernels::comm::Communicator;
use oxsolve_kernels::{Or, Sum};

/// Where a frame starts in the text.
#[derive(Clone, Copy)]
pub struct Place {
    pub frame: u64,
    pub bytes_before: u64,
    pub lines_before: u64,
}

impl Reader {
    /// Every rank calls it, and all fail together. A problem's line and count mean nothing.
    pub fn of_share(text: &PlainText, place: Place, options: &Options, ranks: &dyn Communicator) -> Parsed<Self> {
        let rest = text.bytes().start + place.bytes_before..text.bytes().end;
        let open = || {
            let mut source = text.source(rest.clone())?;
            let head = Head::next(&mut source, place.frame)?.ok_or("there is no such frame")?;
            let mut reader = Self::new(&mut source, head, options)?;
            let (start, lines) = (rest.start + source.line_end, place.lines_before + source.line);
            // The first row may decide the columns, and is a guide to the length of the others.
            let (_, first) = source.line_unless(is_blank_or_comment)?.ok_or("the frame has no rows")?;
            reader.columns.parse(&first, 1)?;
            Ok((reader, start, lines, head.atoms.saturating_mul(first.len() as u64 + 2)))
        };
        let (mut reader, start, lines_before, guess) = agreed(ranks, open())?;
        let end =
            text.end_of_rows(start, reader.head.atoms as usize, guess, |line| !is_blank_or_comment(line), ranks)?;

        let mut read_own = || {
            let (mut source, mut first_rows, mut is_unclosed) = (text.own_source(start..end, ranks)?, vec![], false);
            while let Some(line) = source.line()? {
                if !is_blank_or_comment(line.text) {
                    let groups = reader.groups.count();
                    reader.take(&line, reader.atoms.len() as u64, true)?;
                    first_rows.extend(line.text.iter().chain(b"\n").filter(|_| reader.groups.count() > groups));
                    is_unclosed = !line.closed;
                }
            }
            let has_more = Head::next(&mut text.source(end..rest.end)?, place.frame + 1)?.is_some();
            Ok((first_rows, source.line, is_unclosed, has_more))
        };
        let (first_rows, lines, is_unclosed, has_more) = agreed(ranks, read_own())?;

        reader.merge_groups(&first_rows, ranks)?;
        let rows_before = ranks.starts(reader.atoms.len()).map_err(failed)?[ranks.rank()] as u64;
        if !reader.columns.has(Role::Id) {
            reader.atoms.iter_mut().for_each(|atom| atom.id += rows_before);
        }
        let last_line = lines_before + ranks.reduce::<Sum<u64>>(lines).map_err(failed)?;
        reader.remarks.extend(ranks.reduce::<Or>(is_unclosed).map_err(failed)?.then(|| unclosed(last_line)));
        reader.on_frames = remark_on_frames(place.frame, has_more, options);
        Ok(reader)
    }

    /// Gives every rank the groups of all, by reading the first row of each again in the file's order.
    fn merge_groups(&mut self, first_rows: &[u8], ranks: &dyn Communicator) -> Parsed<()> {
        let (mut all, mut indices) = (Groups::default(), vec![]);
        for (rank, rows) in ranks.gather_lists(first_rows).map_err(failed)?.iter().enumerate() {
            for row in rows.split_inclusive(|&byte| byte == b'\n') {
                let index = all.join(self.columns.parse(row, 1)?.1, 0)?;
                indices.extend((rank == ranks.rank()).then_some(index));
            }
        }
        self.atoms.iter_mut().for_each(|atom| atom.kind = indices[atom.kind as usize]);
        self.groups = all;
        Ok(())
    }
}
