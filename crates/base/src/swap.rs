//! Putting a folder in the place of another, so that a kill at any moment loses neither.

use std::ffi::OsString;
use std::fs::{self, File, TryLockError};
use std::io;
use std::path::{Path, PathBuf};

use crate::location::{is_same, resolved};
use crate::{Error, Result};

/// Unlike a partial file, a folder with this mark may be the only copy, and is never swept away.
const SET_ASIDE_MARK: &str = ".graphmill-replaced-";
const MAX_OPENINGS: usize = 10;

/// Moves the folder `new` to `place`. The folder that was there ends up at `new`, to be deleted.
pub(crate) fn swap(new: &Path, place: &Path) -> io::Result<()> {
    // File systems without an exchange, such as NFS, refuse it with various errors. Any other
    // cause of failure will stop the plain renames too.
    exchange(new, place).or_else(|_| swap_in_steps(new, place))
}

#[cfg(any(target_os = "linux", target_os = "macos"))]
fn exchange(a: &Path, b: &Path) -> io::Result<()> {
    use rustix::fs::{CWD, RenameFlags, renameat_with};

    Ok(renameat_with(CWD, a, CWD, b, RenameFlags::EXCHANGE)?)
}

#[cfg(not(any(target_os = "linux", target_os = "macos")))]
fn exchange(_: &Path, _: &Path) -> io::Result<()> {
    Err(io::ErrorKind::Unsupported.into())
}

fn swap_in_steps(new: &Path, place: &Path) -> io::Result<()> {
    // The lock tells `restore` that the place is empty on purpose.
    let old = File::open(place)?;
    let _ = old.try_lock();
    let aside = aside_of(place);
    // An earlier swap was killed after its new folder had arrived, so this one is outdated.
    if aside.exists() {
        fs::remove_dir_all(&aside)?;
    }
    fs::rename(place, &aside)?;
    if let Err(error) = fs::rename(new, place) {
        let _ = fs::rename(&aside, place);
        return Err(error);
    }
    // It is deleted under another name, so that half a folder is never restored.
    let _ = fs::rename(&aside, new);
    Ok(())
}

/// Where the folder at `place` waits while a new one is moved in.
pub(crate) fn aside_of(place: &Path) -> PathBuf {
    let mut name = OsString::from(SET_ASIDE_MARK);
    name.push(place.file_name().unwrap_or_default());
    place.with_file_name(name)
}

/// Puts back the folder at `place`, if a process was killed halfway through replacing it.
pub fn restore(place: &Path) {
    let place = resolved(place);
    let aside = aside_of(&place);
    if !aside.is_dir() {
        return;
    }
    let Ok(old) = File::open(&aside) else { return };
    if !matches!(old.try_lock(), Err(TryLockError::WouldBlock)) {
        // This fails, as it should, if the new folder did arrive.
        let _ = fs::rename(&aside, &place);
    }
}

/// Runs `open`, which opens several files of `folder` by their paths. If the folder is replaced
/// meanwhile, some would be old and some new, so it is run again.
pub fn open_whole<T>(folder: &Path, open: impl Fn() -> Result<T>) -> Result<T> {
    for _ in 0..MAX_OPENINGS {
        // While the folder is held open, no later one can be given its number.
        let Some(Ok(held)) = folder.is_dir().then(|| File::open(folder)) else { return open() };
        let opened = open();
        if let Ok(before) = held.metadata()
            && let Ok(after) = fs::metadata(folder)
            && is_same(&before, &after)
        {
            return opened;
        }
    }
    Err(Error::invalid(folder, "the folder is replaced again and again while it is being opened"))
}
