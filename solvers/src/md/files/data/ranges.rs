//! Reading a plain data file by ranges of bytes.
//!
//! The ranks first look for the headings between them. Each then reads its share of `Atoms` and of `Velocities`, and
//! all of the other sections.

use super::{Reader, Row, Section, joined};
use crate::md::files::Options;
use crate::md::files::contents::unclosed;
use crate::text::{Parsed, PlainText, Source, agreed, failed, unreadable};
use oxsolve_kernels::comm::{Communicator, OneProcess};
use oxsolve_kernels::{Or, Sum};
use std::ops::Range;

/// What a rank finds in its share of the lines.
#[derive(Default)]
struct Survey {
    /// Where each starts.
    headings: Vec<u64>,
    lines: u64,
    is_unclosed: bool,
}

impl Survey {
    fn of(text: &PlainText, body: Range<u64>, ranks: &dyn Communicator) -> Parsed<Self> {
        let own = text.share(body, ranks).map_err(unreadable)?;
        let (mut source, mut survey, mut start) = (text.source(own.clone())?, Self::default(), own.start);
        while let Some(line) = source.line()? {
            if line.text.trim_ascii_start().first().is_some_and(u8::is_ascii_alphabetic) {
                let row = Row::new(line.number, line.text);
                if row.is_heading() {
                    Section::named(&joined(row.words()))?;
                    survey.headings.push(start);
                }
            }
            survey.is_unclosed = !line.closed && Row::new(line.number, line.text).count > 0;
            (survey.lines, start) = (line.number, own.start + source.line_end);
        }
        Ok(survey)
    }
}

impl Reader {
    /// Every rank calls it, and all fail together. A problem's line and count mean nothing.
    pub fn of_share(text: &PlainText, options: &Options, ranks: &dyn Communicator) -> Parsed<Self> {
        let start = || {
            let mut top = text.source(text.bytes())?;
            let (reader, body) = (Self::new(&mut top)?, text.bytes().start + top.line_end..text.bytes().end);
            Ok((reader, Survey::of(text, body.clone(), ranks)?, body))
        };
        let (mut reader, survey, body) = agreed(ranks, start())?;
        let headings = ranks.gather_lists(&survey.headings).map_err(failed)?.concat();
        let starts = [&[body.start], &headings[..], &[body.end]].concat();
        agreed(ranks, starts.windows(2).try_for_each(|part| reader.take_part(text, part[0]..part[1], options, ranks)))?;

        for (_, _, rows) in reader.sections.iter_mut().filter(|(section, ..)| section.is_of_atoms()) {
            *rows = ranks.reduce::<Sum<u64>>(*rows).map_err(failed)?;
        }
        let last_line = 1 + ranks.reduce::<Sum<u64>>(survey.lines).map_err(failed)?;
        reader.remarks.extend(ranks.reduce::<Or>(survey.is_unclosed).map_err(failed)?.then(|| unclosed(last_line)));
        Ok(reader)
    }

    /// The header, or one section.
    fn take_part(
        &mut self,
        text: &PlainText,
        part: Range<u64>,
        options: &Options,
        ranks: &dyn Communicator,
    ) -> Parsed<()> {
        let mut source = text.source(part.clone())?;
        if let Some(line) = source.line()? {
            self.take(&Row::new(line.number, line.text), options, &OneProcess)?;
        }
        let rows = part.start + source.line_end..part.end;
        match self.sections.last() {
            Some(&(section, ..)) if section.is_of_atoms() => {
                if section == Section::Atoms
                    && let Some((line, first)) = source.line_unless(|line| Row::new(0, line).count == 0)?
                {
                    self.atoms.style_for(&Row::new(line, &first), &mut self.remarks)?;
                }
                self.take_all(&mut text.own_source(rows, ranks)?, options)
            }
            _ => self.take_all(&mut source, options),
        }
    }

    fn take_all(&mut self, source: &mut Source, options: &Options) -> Parsed<()> {
        while let Some(line) = source.line()? {
            self.take(&Row::new(line.number, line.text), options, &OneProcess)?;
        }
        Ok(())
    }
}
