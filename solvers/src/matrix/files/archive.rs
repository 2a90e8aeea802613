//! The tar archives of the SuiteSparse Matrix Collection: a folder `NAME` with `NAME.mtx` or `NAME.rb`, and its b.

use super::binary::Wanted;
use super::raw::{check_unpacked, damaged, failed, most_unpacked, skip};
use crate::text::{Parsed, Source, open_file, quote, unpack};
use std::io::{self, Read};
use std::path::Path;

/// A header has this size, and a member is padded to a multiple of it.
const BLOCK: u64 = 512;

/// Gives `parse` the member that is `wanted`, in one pass. Also says whether the archive has a b.
pub(super) fn read<T>(path: &Path, wanted: Wanted, parse: impl Fn(&mut Source) -> Parsed<T>) -> Parsed<(T, bool)> {
    let (file, file_bytes) = open_file(path)?;
    let mut reader = unpack(file)?.0;
    let (mut unpacked, mut found, mut system, mut roles) = (0, None, None, Vec::new());
    while let Some((name, bytes)) = next_member(&mut reader)? {
        let padded = u128::from(bytes).next_multiple_of(BLOCK.into());
        unpacked += u128::from(BLOCK) + padded;
        check_unpacked(unpacked, file_bytes)?;
        let mut member = reader.by_ref().take(padded as u64);
        if let Some((folder, role)) = role(&name) {
            if roles.contains(&role) || system.get_or_insert_with(|| folder.to_owned()) != folder {
                let name = quote(name.as_bytes());
                return Err(format!(
                    "it is ambiguous, as {name} is of a second system; unpack it with `tar xf` and name one"
                ));
            }
            roles.push(role);
            if role == wanted {
                let parsed = Source::member(&mut member, bytes).and_then(|mut source| parse(&mut source));
                // A fault in the text waits, since damage to the archive may prove to be its cause.
                found = Some(parsed.map_err(|fault| format!("{}: {fault}", quote(name.as_bytes()))));
            }
        }
        let left = member.limit();
        skip(member, left)?;
    }
    expect_end(reader, most_unpacked(file_bytes))?;
    let name = if wanted == Wanted::Matrix { "NAME/NAME" } else { "NAME/NAME_b" };
    let missing =
        || format!("this tar archive has no {name}.mtx or {name}.rb; unpack it with `tar xf` and name a file in it");
    Ok((found.ok_or_else(missing)??, roles.contains(&Wanted::Vectors)))
}

/// Reads a header, and gives the member's path and size.
fn next_member(reader: impl Read) -> Parsed<Option<(String, u64)>> {
    let mut archive = tar::Archive::new(reader);
    // Unless it is raw, a long name of any size is read into memory.
    let entry = archive.entries().map_err(failed)?.raw(true).next().transpose().map_err(failed)?;
    Ok(entry.map(|entry| {
        let path = if entry.header().entry_type().is_file() { entry.path_bytes() } else { Default::default() };
        (String::from_utf8_lossy(&path).into_owned(), entry.size())
    }))
}

/// The folder and the role of a member that has one.
fn role(path: &str) -> Option<(&str, Wanted)> {
    let (folder, file) = path.rsplit_once('/')?;
    match file.strip_prefix(folder.rsplit('/').next()?)? {
        ".mtx" | ".rb" => Some((folder, Wanted::Matrix)),
        "_b.mtx" | "_b.rb" => Some((folder, Wanted::Vectors)),
        _ => None,
    }
}

/// Two blocks of zeros end an archive, and one has been read. The checksum of gzip comes after any padding.
fn expect_end(reader: impl Read, most: u64) -> Parsed<()> {
    let rest = io::copy(&mut reader.take(most), &mut io::sink()).map_err(failed)?;
    if (BLOCK..most).contains(&rest) { Ok(()) } else { Err(damaged("it does not end as a tar archive does")) }
}
