//! A file that stays what it was when it was opened, whatever takes its path afterwards.

use std::fs::{File, Metadata};
use std::io::Seek;
use std::os::fd::AsRawFd;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use rustix::process::{Resource, getrlimit};

use crate::location::is_same;
use crate::{IoContext, Result, durable};

const MAX_KEPT: u64 = 1024;

/// How many there are in this process.
static COUNT: AtomicUsize = AtomicUsize::new(0);

/// An open file, for those who would otherwise open it again by its path.
#[derive(Debug)]
pub struct KeptFile {
    file: File,
    path: PathBuf,
}

impl KeptFile {
    /// Opens the regular file at `path`.
    pub fn open(path: &Path) -> Result<Self> {
        Ok(Self::over(durable::open_file(path)?, path))
    }

    fn over(file: File, path: &Path) -> Self {
        COUNT.fetch_add(1, Relaxed);
        Self { file, path: path.to_owned() }
    }

    /// The same file, for another owner.
    pub fn try_clone(&self) -> Result<Self> {
        Ok(Self::over(self.reopen()?, &self.path))
    }

    /// Whether the process holds so many that no more should be kept for long.
    pub fn are_many() -> bool {
        COUNT.load(Relaxed) > Self::most_at_once()
    }

    /// How many one piece of work may keep, so as to leave the process most of its open files.
    pub fn most_at_once() -> usize {
        let allowed = getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX);
        (allowed / 4).min(MAX_KEPT) as usize
    }

    /// Where it was when it was opened.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// The open file itself.
    pub fn file(&self) -> &File {
        &self.file
    }

    /// Its size and times as they are now.
    pub fn metadata(&self) -> Result<Metadata> {
        self.file.metadata().cannot("read", &self.path)
    }

    /// Another handle on the same file, at its start.
    ///
    /// A duplicate would share its position, and flags such as that for direct reads, with every
    /// other. So it is the last resort, for a replaced file on a system without `/proc`.
    pub fn reopen(&self) -> Result<File> {
        let kept = self.metadata()?;
        let by_descriptor = PathBuf::from(format!("/proc/self/fd/{}", self.file.as_raw_fd()));
        for path in [&self.path, &by_descriptor] {
            if let Ok(file) = durable::open_file(path)
                && file.metadata().is_ok_and(|found| is_same(&found, &kept))
            {
                return Ok(file);
            }
        }
        let mut duplicate = self.file.try_clone().cannot("open", &self.path)?;
        duplicate.rewind().cannot("read", &self.path)?;
        Ok(duplicate)
    }
}

impl Drop for KeptFile {
    fn drop(&mut self) {
        COUNT.fetch_sub(1, Relaxed);
    }
}
