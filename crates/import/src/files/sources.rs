//! The files that an import reads. They are opened when it starts and kept until it ends, so that
//! every pass over a table sees the same rows, whatever takes the table's path meanwhile.
//!
//! Readers get their files from [`open_source`]. It finds the running import through its thread,
//! so a reader opens a file before it hands work to other threads.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::fs::{self, File, Metadata};
use std::path::{Path, PathBuf};

use graphmill_base::location::{is_same, lies_in};
use graphmill_base::{IoContext, KeptFile, durable};
use tempfile::NamedTempFile;

use super::listing::list_files;
use super::streams::Pipe;
use crate::{Error, Result, invalid};

thread_local! {
    static RUNNING: RefCell<Option<Sources>> = const { RefCell::new(None) };
}

struct SourceFile {
    /// A table can have more files than a process may hold open. One that is not kept is only
    /// recognised, and it is an error if another takes its place.
    kept: Option<KeptFile>,
    /// As it was first seen.
    metadata: Metadata,
    /// A folder may also hold files that no reader wants, and those are free to change.
    is_read: bool,
}

struct Sources {
    /// The folder that the import will replace.
    out: PathBuf,
    files: BTreeMap<PathBuf, SourceFile>,
    /// The files below each folder among the parts of the source.
    listings: BTreeMap<PathBuf, Vec<PathBuf>>,
    /// What has come through each pipe.
    spools: BTreeMap<Pipe, NamedTempFile>,
}

/// Keeps the sources of the import on this thread until it is dropped.
pub(crate) struct KeptSources {
    /// A thread that waits within one import may be given another to run meanwhile.
    outer: Option<Sources>,
}

impl KeptSources {
    /// Opens `parts`, which are files and folders, for an import that will replace `out`.
    pub fn open(parts: &[PathBuf], out: &Path) -> Result<Self> {
        let mut sources = Sources {
            out: out.into(),
            files: BTreeMap::new(),
            listings: BTreeMap::new(),
            spools: BTreeMap::new(),
        };
        for part in parts {
            sources.check_outside(part)?;
        }
        // Single files come first, so that a folder of many cannot crowd them out.
        let (folders, files): (Vec<_>, Vec<_>) = parts.iter().partition(|part| part.is_dir());
        for file in files {
            // What cannot be opened is left for its reader to report.
            let _ = sources.note(file);
        }
        for folder in folders {
            let mut files = Vec::new();
            if list_files(folder, 0, &mut files).is_ok() {
                files.iter().for_each(|file| drop(sources.note(file)));
                sources.listings.insert(folder.clone(), files);
            }
        }
        Ok(Self { outer: RUNNING.replace(Some(sources)) })
    }

    /// Fails if a file that was read has been written to since the import began.
    pub fn check_unchanged(&self) -> Result<()> {
        RUNNING.with_borrow(|running| {
            let files = running.iter().flat_map(|sources| &sources.files);
            for (path, source) in files.filter(|(_, source)| source.is_read) {
                source.check_unchanged(path)?;
            }
            Ok(())
        })
    }
}

impl Drop for KeptSources {
    fn drop(&mut self) {
        RUNNING.set(self.outer.take());
    }
}

/// Refuses a part of the source that would be swept away as soon as the writing of `out` starts.
pub(crate) fn refuse_leftovers(parts: &[PathBuf], out: &Path) -> Result<()> {
    match parts.iter().find(|part| durable::lies_in_leftover(part, out)) {
        Some(part) => Err(Error::Usage(format!(
            "{} was left by a killed command, and this import would delete it; move it elsewhere \
             first",
            part.display()
        ))),
        None => Ok(()),
    }
}

/// If `path` stands for a pipe, copies it to `scratch`, where [`open_source`] finds it from now on.
pub(crate) fn keep_if_piped(path: &Path, scratch: &Path) -> Result<()> {
    let Some(pipe) = Pipe::at(path) else { return Ok(()) };
    RUNNING.with_borrow_mut(|running| {
        if let Some(sources) = running.as_mut().filter(|it| !it.spools.contains_key(&pipe)) {
            sources.spools.insert(pipe, pipe.spool(path, scratch)?);
        }
        Ok(())
    })
}

/// Opens the file that was at `path` when the import began.
pub(crate) fn open_source(path: &Path) -> Result<File> {
    RUNNING.with_borrow_mut(|running| match running {
        Some(sources) => sources.open(path),
        None => Ok(durable::open_file(path)?),
    })
}

/// The files that were below `folder` when the import began, in the order of their names.
pub(crate) fn source_files_in(folder: &Path) -> Result<Vec<PathBuf>> {
    let listed = RUNNING.with_borrow(|running| running.as_ref()?.listings.get(folder).cloned());
    if let Some(files) = listed {
        return Ok(files);
    }
    let mut files = Vec::new();
    list_files(folder, 0, &mut files)?;
    Ok(files)
}

/// Fails if `path` no longer leads to the file that was read, as a link to it must.
pub(crate) fn check_still_in_place(path: &Path) -> Result<()> {
    RUNNING.with_borrow(|running| match running.as_ref().and_then(|it| it.files.get(path)) {
        Some(source) => source.compare(&fs::metadata(path).cannot("open", path)?, path),
        None => Ok(()),
    })
}

impl Sources {
    fn check_outside(&self, path: &Path) -> Result<()> {
        if !lies_in(path, &self.out) {
            return Ok(());
        }
        Err(Error::Usage(format!(
            "{} lies in {}, which this import would replace; choose another --out, or copy the \
             source elsewhere",
            path.display(),
            self.out.display()
        )))
    }

    fn note(&mut self, path: &Path) -> Result<&mut SourceFile> {
        if !self.files.contains_key(path) {
            let file = KeptFile::open(path)?;
            let metadata = file.metadata()?;
            let kept = (self.files.len() < KeptFile::most_at_once()).then_some(file);
            self.files.insert(path.into(), SourceFile { kept, metadata, is_read: false });
        }
        Ok(self.files.get_mut(path).expect("it was just added"))
    }

    fn open(&mut self, path: &Path) -> Result<File> {
        if let Some(spool) = Pipe::at(path).and_then(|pipe| self.spools.get(&pipe)) {
            return Ok(spool.reopen().cannot("read", path)?);
        }
        self.check_outside(path)?;
        let source = self.note(path)?;
        source.is_read = true;
        let file = match &source.kept {
            Some(kept) => kept.reopen()?,
            None => durable::open_file(path)?,
        };
        source.compare(&file.metadata().cannot("read", path)?, path)?;
        Ok(file)
    }
}

impl SourceFile {
    fn check_unchanged(&self, path: &Path) -> Result<()> {
        let now = match &self.kept {
            Some(kept) => Some(kept.metadata()?),
            // Once it has been read for the last time, it may be replaced or removed.
            None => fs::metadata(path).ok().filter(|now| is_same(now, &self.metadata)),
        };
        now.map_or(Ok(()), |now| self.compare(&now, path))
    }

    fn compare(&self, now: &Metadata, path: &Path) -> Result<()> {
        let before = &self.metadata;
        let what = if !is_same(now, before) {
            "replaced"
        } else if now.len() != before.len() || now.modified().ok() != before.modified().ok() {
            "changed"
        } else {
            return Ok(());
        };
        let way_out = "import it again once nothing is writing to it";
        Err(invalid(path, format!("the file was {what} while it was being imported; {way_out}")))
    }
}
