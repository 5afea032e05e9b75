//! A lock on a file that a forked child does not inherit.
//!
//! A lock of `flock` lasts while any process has the file open, so a child that Python forks during
//! training would hold it after training has ended, or was killed. A lock of `fcntl` belongs to one
//! process. It does not keep that process's own threads apart, so a list does that.

use std::fs::{self, File, TryLockError};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::sync::{Mutex, MutexGuard, PoisonError};

use rustix::fs::{FlockOperation, fcntl_lock};
use rustix::io::Errno;

/// Who holds a lock, and in which folder.
#[derive(Clone, Copy, PartialEq)]
struct Holder {
    /// A forked child has a copy of the list, and none of the locks in it.
    process: u32,
    device: u64,
    folder: u64,
}

fn holders() -> MutexGuard<'static, Vec<Holder>> {
    static HOLDERS: Mutex<Vec<Holder>> = Mutex::new(Vec::new());
    HOLDERS.lock().unwrap_or_else(PoisonError::into_inner)
}

/// An entry in the list, for as long as this lives.
struct Entry(Holder);

impl Entry {
    fn add(holder: Holder) -> Option<Self> {
        let mut holders = holders();
        if holders.contains(&holder) {
            return None;
        }
        holders.push(holder);
        Some(Self(holder))
    }
}

impl Drop for Entry {
    fn drop(&mut self) {
        holders().retain(|holder| *holder != self.0);
    }
}

/// The lock of one folder. The system releases it however the process ends.
pub(super) struct FileLock {
    // Closing any handle on the file releases the process's lock. So the file is only open while
    // the entry is there, and is dropped before it.
    _file: File,
    _entry: Entry,
}

impl FileLock {
    /// Makes the file at `path` if it is missing, and locks it; `None` if another has the lock.
    pub fn take(path: &Path) -> io::Result<Option<Self>> {
        let folder = fs::metadata(path.with_file_name("."))?;
        let holder =
            Holder { process: std::process::id(), device: folder.dev(), folder: folder.ino() };
        let Some(entry) = Entry::add(holder) else { return Ok(None) };
        let file = File::options().create(true).append(true).open(path)?;
        if is_held_by_an_older_release(&file) {
            return Ok(None);
        }
        match fcntl_lock(&file, FlockOperation::NonBlockingLockExclusive) {
            Err(Errno::AGAIN | Errno::ACCESS) => Ok(None),
            // Some cluster file systems have no locks, which is no reason to refuse to train.
            _ => Ok(Some(Self { _file: file, _entry: entry })),
        }
    }
}

/// Release 0.1.0 took the lock of `flock`, which Linux keeps apart from that of `fcntl`.
fn is_held_by_an_older_release(file: &File) -> bool {
    let is_held = matches!(file.try_lock(), Err(TryLockError::WouldBlock));
    let _ = file.unlock();
    is_held
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_lock_keeps_out_the_same_process_until_it_is_dropped() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("lock");
        let first = FileLock::take(&path).unwrap();
        assert!(first.is_some());
        assert!(FileLock::take(&path).unwrap().is_none());
        drop(first);
        assert!(FileLock::take(&path).unwrap().is_some());
    }

    #[test]
    fn the_lock_of_an_older_release_is_respected() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("lock");
        let older = File::create(&path).unwrap();
        older.lock().unwrap();
        assert!(FileLock::take(&path).unwrap().is_none());
    }
}
