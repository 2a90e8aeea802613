//! Atom files, and what their tests share.

mod bonded;
mod containers;
mod data;
mod forms;
mod potentials;
mod random;
mod shares;
mod writing;
mod xyz;

use crate::support::{file, refusal};
use oxsolve_solvers::Result;
use oxsolve_solvers::md::files::{Contents, Format, Frame, Options, read, write};
use oxsolve_solvers::md::{Configuration, Units};
use std::path::{Path, PathBuf};

fn fixture(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../tests/fixtures/atom-forms").join(name)
}

fn text(name: &str) -> String {
    std::fs::read_to_string(fixture(name)).unwrap()
}

/// A fixture's text with the first `from` replaced.
#[track_caller]
fn edited(name: &str, from: &str, to: &str) -> String {
    let text = text(name);
    assert!(text.contains(from), "{name} lacks {from:?}");
    text.replacen(from, to, 1)
}

fn options(change: impl FnOnce(&mut Options)) -> Options {
    let mut options = Options::default();
    change(&mut options);
    options
}

/// Through a file with no extension, so the content decides the format.
fn parse(bytes: impl AsRef<[u8]>, options: &Options) -> Result<Contents> {
    read(file(bytes), options)
}

#[track_caller]
fn parsed(bytes: impl AsRef<[u8]>) -> Contents {
    parse(bytes, &Options::default()).unwrap()
}

#[track_caller]
fn refused(bytes: impl AsRef<[u8]>, facts: &[&str]) {
    refusal(parse(bytes, &Options::default()), facts);
}

#[track_caller]
fn assert_remark(contents: &Contents, fact: &str) {
    assert!(contents.remarks.iter().any(|remark| remark.contains(fact)), "{:?} lack {fact:?}", contents.remarks);
}

fn frame(configuration: &Configuration) -> Frame {
    let Configuration { bounds, species, atoms, .. } = configuration.clone();
    let mut frame = Frame::new(bounds, species, Units::Lj, atoms.len() as u64);
    (frame.step, frame.time, frame.forces) = (20, 0.1, true);
    frame
}

fn written(configuration: &Configuration, format: Format) -> String {
    let mut bytes = Vec::new();
    write(&mut bytes, format, &frame(configuration), &configuration.atoms).unwrap();
    String::from_utf8(bytes).unwrap()
}
