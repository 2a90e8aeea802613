//! A file that appears whole or not at all.

use std::collections::HashSet;
use std::fmt::Display;
use std::fs::{self, File, OpenOptions, Permissions};
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use tempfile::{NamedTempFile, TempPath};

use super::backup::{Backup, tagged};
use crate::config::NamedFile;
use crate::util::Refusal;

/// The limit that Linux puts on a chain of symbolic links.
const MAX_LINKS: usize = 40;
const SUFFIX: &str = ".tmp";

/// An output's path, known to have been writable before the solve.
#[derive(Clone, Debug)]
pub struct Destination {
    named: NamedFile,
    folder: PathBuf,
    /// The real file, in `folder`. Renaming onto a symbolic link would replace the link.
    target: PathBuf,
    /// That of the file that was there, which its successor takes even if it has been renamed since.
    mode: Option<Permissions>,
    backup: Option<Keeping>,
}

/// When the file that is replaced becomes a [`Backup`].
#[derive(Clone, Debug)]
struct Keeping {
    is_wanted: fn(&Path) -> bool,
    /// The names that it cannot take.
    reserved: Arc<HashSet<PathBuf>>,
}

impl Destination {
    /// Finds where `named` really is.
    pub fn locate(named: &NamedFile) -> Result<Self, Refusal> {
        let unwritable = |error| unwritable(named, error);
        let path = follow_links(&named.path).map_err(unwritable)?;
        let ends_as_folder = |path: &Path| {
            let text = path.to_string_lossy();
            text.ends_with('/') || text.ends_with("/.") || path.is_dir()
        };
        let Some(name) = path.file_name().filter(|_| !ends_as_folder(&path)) else {
            return Err(named.refuse("is a directory; name a file"));
        };
        let folder = folder_of(&path);
        let folder = folder.canonicalize().map_err(|error| match error.kind() {
            io::ErrorKind::NotFound => {
                named.refuse(format_args!("the folder {} does not exist; create it first", folder.display()))
            }
            _ => unwritable(error),
        })?;
        let (target, existing) = (folder.join(name), fs::metadata(&path).ok());
        if existing.as_ref().is_some_and(|existing| !existing.is_file()) {
            return Err(named.refuse("is not a regular file; choose another path"));
        }
        Ok(Self { named: named.clone(), target, folder, mode: existing.map(|it| it.permissions()), backup: None })
    }

    /// Checks that `named` can be written, and leaves nothing behind.
    pub fn probe(named: &NamedFile) -> Result<Self, Refusal> {
        let (destination, unwritable) = (Self::locate(named)?, |error| unwritable(named, error));
        match fs::metadata(&destination.target) {
            // A rename would succeed, but whoever protected the file meant it to stay.
            Ok(existing) if existing.permissions().readonly() => {
                return Err(named.refuse("is read-only; make it writable or choose another path"));
            }
            Ok(_) => drop(OpenOptions::new().write(true).open(&destination.target).map_err(unwritable)?),
            Err(error) if error.kind() == io::ErrorKind::NotFound => {}
            Err(error) => return Err(unwritable(error)),
        }
        // One byte also finds a disk or quota that is already full.
        let trial = destination.temporary().and_then(|mut file| file.write_all(b"\n"));
        trial.map_err(unwritable)?;
        Ok(destination)
    }

    /// Like [`probe`](Self::probe), but also refuses a path that HDF5 cannot take as text.
    pub fn probe_for_hdf5(named: &NamedFile) -> Result<Self, Refusal> {
        let destination = Self::probe(named)?;
        if destination.folder.to_str().is_none() {
            return Err(named.refuse("HDF5 cannot write in a folder whose name is not UTF-8; choose another"));
        }
        Ok(destination)
    }

    /// The file as the job names it.
    pub fn named(&self) -> &NamedFile {
        &self.named
    }

    /// The real file, whatever links lead to it.
    pub fn target(&self) -> &Path {
        &self.target
    }

    /// `NAME.partial.EXT`, beside the name that the job gives.
    pub fn partial(&self) -> Self {
        let named = NamedFile { path: partial_path(&self.named.path), place: self.named.place.clone() };
        let folder = folder_of(&named.path).canonicalize().unwrap_or_else(|_| self.folder.clone());
        let target = folder.join(named.path.file_name().unwrap_or_default());
        Self { named, folder, target, mode: self.mode.clone(), backup: None }
    }

    /// This destination, set to keep the file that it replaces as a [`Backup`].
    pub fn with_backup(&self, reserved: &Arc<HashSet<PathBuf>>) -> Self {
        self.with_backup_if(|_| true, reserved)
    }

    /// This destination, set to keep the file that it replaces if that `is_wanted` when the time comes.
    pub fn with_backup_if(&self, is_wanted: fn(&Path) -> bool, reserved: &Arc<HashSet<PathBuf>>) -> Self {
        Self { backup: Some(Keeping { is_wanted, reserved: reserved.clone() }), ..self.clone() }
    }

    /// Makes a [`Backup`] of the file that is there, and leaves the file too.
    pub fn copy_to_backup(&self, reserved: &HashSet<PathBuf>) -> io::Result<Backup> {
        let mut copy = self.temporary()?;
        io::copy(&mut File::open(&self.target)?, copy.as_file_mut())?;
        self.pass_mode_to(copy.as_file());
        copy.as_file().sync_all()?;
        Backup::make_from(copy.path(), &self.target, reserved)
    }

    /// Whether writing this would replace the file at `path`.
    pub fn replaces(&self, path: &Path) -> bool {
        path.canonicalize().is_ok_and(|real| real == self.target)
    }

    /// A nameless file on the same disk, which vanishes even if the process is killed.
    pub fn scratch(&self) -> io::Result<File> {
        tempfile::tempfile_in(&self.folder)
    }

    /// Has `fill` write a temporary file, syncs it, and renames it into place.
    pub fn write(&self, fill: impl FnOnce(&mut BufWriter<&File>) -> io::Result<()>) -> io::Result<()> {
        let (temporary, ()) = self.begin(|_, file| {
            let mut out = BufWriter::with_capacity(1 << 18, file);
            fill(&mut out).and_then(|()| out.flush())
        })?;
        let (file, path) = temporary.into_parts();
        self.install(&file, path)
    }

    /// Has `fill` write a [`temporary`](Self::temporary) file, given its path too.
    pub fn begin<T>(&self, fill: impl FnOnce(&Path, &File) -> io::Result<T>) -> io::Result<(NamedTempFile, T)> {
        let temporary = self.temporary()?;
        let filled = fill(temporary.path(), temporary.as_file());
        check_present(temporary.path()).and(filled).map(|result| (temporary, result))
    }

    /// Syncs a [`temporary`](Self::temporary) file, and renames it into place.
    pub fn install(&self, file: &File, path: TempPath) -> io::Result<()> {
        check_present(&path)?;
        self.pass_mode_to(file);
        file.sync_all()?;
        if let Some(Keeping { reserved, .. }) = self.backup.as_ref().filter(|it| (it.is_wanted)(&self.target)) {
            Backup::make(&self.target, reserved)?.into_iter().for_each(Backup::announce);
        }
        path.persist(&self.target)?;
        // Makes the rename durable, on the file systems that can sync a folder.
        let _ = File::open(&self.folder).and_then(|folder| folder.sync_all());
        Ok(())
    }

    /// Opens the file that is there, to read it and change it in place.
    pub fn reopen(&self) -> io::Result<File> {
        OpenOptions::new().read(true).write(true).open(&self.target)
    }

    fn pass_mode_to(&self, successor: &File) {
        let existing = fs::metadata(&self.target).ok();
        if let Some(mode) = existing.map(|existing| existing.permissions()).or(self.mode.clone()) {
            // Some file systems have no modes, which is no reason to lose the result.
            let _ = successor.set_permissions(mode);
        }
    }

    /// The path that was written, or a message.
    pub fn describe(&self, outcome: io::Result<()>) -> Result<PathBuf, String> {
        outcome.map(|()| self.named.path.clone()).map_err(|error| self.failure(error))
    }

    /// The message for a failure to write.
    pub fn failure(&self, error: impl Display) -> String {
        let NamedFile { path, place } = &self.named;
        format!("{place}: cannot write {}: {error}", path.display())
    }

    /// Removes this file's temporary files, which runs that were killed as they wrote have left behind.
    pub fn remove_leftovers(&self) {
        let prefix = self.temporary_prefix();
        for entry in fs::read_dir(&self.folder).into_iter().flatten().flatten() {
            if entry.file_name().to_str().is_some_and(|name| name.starts_with(&prefix) && name.ends_with(SUFFIX)) {
                // One that stays only takes room.
                let _ = fs::remove_file(entry.path());
            }
        }
    }

    /// The file that a running job locks in place of this one.
    pub fn lock_path(&self) -> PathBuf {
        self.folder.join(self.temporary_prefix() + "lock")
    }

    /// The file's own name may be too long to add to.
    fn temporary_prefix(&self) -> String {
        format!(".oxsolve-{:08x}-", crc32fast::hash(self.target.file_name().unwrap_or_default().as_encoded_bytes()))
    }

    /// An empty file beside this one, which is removed unless it is installed.
    pub fn temporary(&self) -> io::Result<NamedTempFile> {
        // Created like any other file, so the umask sets its mode, not tempfile's 0600.
        let prefix = self.temporary_prefix();
        tempfile::Builder::new().prefix(&prefix).suffix(SUFFIX).make_in(&self.folder, |path| File::create_new(path))
    }
}

/// Where the output `path` goes if the run stops early.
pub fn partial_path(path: &Path) -> PathBuf {
    tagged(path, "partial")
}

fn folder_of(path: &Path) -> &Path {
    path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

fn check_present(temporary: &Path) -> io::Result<()> {
    let gone = "its temporary file has gone, perhaps because another job uses this file";
    if temporary.exists() { Ok(()) } else { Err(io::Error::other(gone)) }
}

fn unwritable(named: &NamedFile, error: io::Error) -> Refusal {
    named.refuse(format_args!("cannot be written: {error}; choose another path"))
}

/// Follows links at the end of `path`, even to a file that does not exist yet.
fn follow_links(path: &Path) -> io::Result<PathBuf> {
    let mut path = path.to_owned();
    for _ in 0..=MAX_LINKS {
        if !path.is_symlink() {
            return Ok(path);
        }
        // Replacing the file behind /dev/stdout would lose the log that it is.
        let folder = path.parent().and_then(|folder| folder.canonicalize().ok());
        if folder.is_some_and(|folder| folder.starts_with("/proc")) {
            return Err(io::Error::other("it is an open stream, not a file"));
        }
        let link = fs::read_link(&path)?;
        path.pop();
        path.push(link);
    }
    Err(io::Error::other("its symbolic links form a loop"))
}
