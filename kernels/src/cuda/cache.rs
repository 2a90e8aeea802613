//! Compiled kernels, kept on disk between runs.
//!
//! The cache only ever saves time: a folder that cannot be used, or a damaged entry, means compiling again.

use super::target::Target;
use crate::base::Result;
use sha2::{Digest, Sha256};
use std::fs;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

/// The machine code or PTX for `source`, from the cache if it is there.
pub fn image(source: &str, target: &Target) -> Result<Vec<u8>> {
    let name = name_of(source, target);
    let folder = folder();
    if let Some(image) = folder.as_ref().and_then(|folder| load(&folder.join(&name))) {
        return Ok(image);
    }
    let image = target.compile(source)?;
    if let Some(folder) = folder {
        let _ = store(&folder, &name, &image);
    }
    Ok(image)
}

/// Whether there is an entry, which may yet prove damaged.
pub fn has(source: &str, target: &Target) -> bool {
    folder().is_some_and(|folder| folder.join(name_of(source, target)).exists())
}

/// Whether there is no entry at all, as in a first run.
pub fn is_empty() -> bool {
    folder().and_then(|folder| fs::read_dir(folder).ok()?.next()).is_none()
}

fn name_of(source: &str, target: &Target) -> String {
    let recipe = format!("{}\n{source}", target.recipe());
    Sha256::digest(recipe).iter().map(|byte| format!("{byte:02x}")).collect()
}

fn folder() -> Option<PathBuf> {
    let variable = |name| std::env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from);
    let of_user = || variable("XDG_CACHE_HOME").or_else(|| Some(variable("HOME")?.join(".cache")));
    variable("OXSOLVE_CACHE").or_else(|| Some(of_user()?.join("oxsolve")))
}

/// An entry is a checksum and then the code. The driver trusts what it is given to load.
fn load(path: &Path) -> Option<Vec<u8>> {
    let entry = fs::read(path).ok()?;
    let (checksum, image) = entry.split_at_checked(Sha256::output_size())?;
    (Sha256::digest(image)[..] == *checksum).then(|| image.to_vec())
}

/// Renaming lets many processes store the same entry at once.
fn store(folder: &Path, name: &str, image: &[u8]) -> io::Result<()> {
    fs::create_dir_all(folder)?;
    let mut file = tempfile::NamedTempFile::new_in(folder)?;
    file.write_all(&Sha256::digest(image))?;
    file.write_all(image)?;
    file.persist(folder.join(name))?;
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_entry_loads_whole_or_not_at_all() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("new/entry");
        assert_eq!(load(&path), None);
        store(path.parent().unwrap(), "entry", b"machine code").unwrap();
        assert_eq!(load(&path).unwrap(), b"machine code");

        let entry = fs::read(&path).unwrap();
        for length in 0..entry.len() {
            fs::write(&path, &entry[..length]).unwrap();
            assert_eq!(load(&path), None, "cut to {length} bytes");
        }
    }
}
