//! Files that survive a crash: written beside their place, synced, renamed, and versioned.

use std::fs::{self, File, Metadata, Permissions};
use std::io::{self, Read, Write};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt, PermissionsExt, fchown};
use std::path::{Path, PathBuf};
use std::time::Duration;

use encoding_rs_io::DecodeReaderBytesBuilder;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tempfile::{NamedTempFile, TempDir};

use crate::location::{lies_in, resolved};
use crate::swap::{aside_of, swap};
pub use crate::swap::{open_whole, restore};
use crate::{Error, IoContext, Result};

/// The largest manifest or settings file that is read.
const MAX_TEXT_BYTES: u64 = 64 << 20;
const PARTIAL_MARK: &str = ".graphmill-partial-";
/// A younger leftover may belong to a process that has not locked it yet.
const LEFTOVER_AGE: Duration = Duration::from_secs(10);

/// Opens a regular file. A named pipe would block for ever, so it is refused first.
pub fn open_file(path: &Path) -> Result<File> {
    if !fs::metadata(path).cannot("open", path)?.is_file() {
        return Err(Error::invalid(path, "expected a regular file"));
    }
    File::open(path).cannot("open", path)
}

/// Reads a small text file. It is UTF-8, unless a byte-order mark says that it is UTF-16.
pub fn read_text(path: &Path) -> Result<String> {
    let file = open_file(path)?;
    let decoded = DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(file);
    let mut bytes = Vec::new();
    decoded.take(MAX_TEXT_BYTES + 1).read_to_end(&mut bytes).cannot("read", path)?;
    if bytes.len() as u64 > MAX_TEXT_BYTES {
        return Err(Error::invalid(path, format!("over the limit of {MAX_TEXT_BYTES} bytes")));
    }
    // UTF-16 without a mark can be valid UTF-8, with a zero beside each letter.
    let text = String::from_utf8(bytes).ok().filter(|text| !text.contains('\0'));
    text.ok_or_else(|| Error::invalid(path, "the file is not UTF-8 text; save it as UTF-8"))
}

/// A stored JSON format: its name, and the newest version that this release knows.
#[derive(Clone, Copy, Debug)]
pub struct Format {
    /// The value of the key `format`.
    pub name: &'static str,
    /// The value of the key `version`.
    pub version: u32,
}

#[derive(Serialize, Deserialize)]
struct Versioned<T> {
    format: String,
    version: u32,
    #[serde(flatten)]
    body: T,
}

impl Format {
    /// `body` as JSON, led by the format's name and version.
    pub fn to_json(self, body: &impl Serialize) -> String {
        let versioned = Versioned { format: self.name.into(), version: self.version, body };
        serde_json::to_string_pretty(&versioned).expect("plain data serialises") + "\n"
    }

    /// Parses `text`, which came from `path`, after checking its format and version.
    pub fn parse_json<T: DeserializeOwned>(self, text: &str, path: &Path) -> Result<T> {
        let malformed = |error| Error::invalid(path, format!("not a valid {}: {error}", self.name));
        let Versioned { format, version, body: () } =
            serde_json::from_str(text).map_err(malformed)?;
        if format != self.name {
            return Err(Error::invalid(path, format!("expected {}, found {format}", self.name)));
        }
        if !(1..=self.version).contains(&version) {
            let problem = format!(
                "format version {version} is unknown to this graphmill, which reads up to {}; \
                 upgrade graphmill",
                self.version
            );
            return Err(Error::invalid(path, problem));
        }
        serde_json::from_str(text).map_err(malformed)
    }

    /// Reads the file at `path`.
    pub fn read_json<T: DeserializeOwned>(self, path: &Path) -> Result<T> {
        self.parse_json(&read_text(path)?, path)
    }
}

fn parent_of(path: &Path) -> &Path {
    path.parent().filter(|parent| !parent.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

/// Whether `name` is that of a file or folder that was still being written.
pub fn is_partial(name: &std::ffi::OsStr) -> bool {
    name.to_string_lossy().starts_with(PARTIAL_MARK)
}

/// Whether `path` lies in what a killed writer left beside `out`, which writing `out` may delete.
pub fn lies_in_leftover(path: &Path, out: &Path) -> bool {
    let out = resolved(out);
    let is_leftover =
        |it: &Path| it.parent() == out.parent() && it.file_name().is_some_and(is_partial);
    resolved(path).ancestors().any(is_leftover) || lies_in(path, &aside_of(&out))
}

/// Makes a rename in `folder` durable.
fn sync_folder(folder: &Path) -> Result<()> {
    File::open(folder).and_then(|it| it.sync_all()).cannot("sync", folder)
}

/// Removes what killed writers left in `folder`. A live writer holds a lock on its own.
fn remove_leftovers(folder: &Path) {
    for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
        let abandoned = || -> io::Result<bool> {
            let age = entry.metadata()?.modified()?.elapsed().unwrap_or_default();
            Ok(age > LEFTOVER_AGE && File::open(entry.path())?.try_lock().is_ok())
        };
        if is_partial(&entry.file_name()) && abandoned().unwrap_or(false) {
            let _ = fs::remove_file(entry.path()).or_else(|_| fs::remove_dir_all(entry.path()));
        }
    }
}

/// Gives `new` the owner, the group and the permissions of what it replaces, as far as this user
/// may. Some file systems have none of them, which is no reason not to write.
fn inherit_access(new: &File, old: &Metadata) {
    const OF_GROUP: u32 = 0o070;
    let _ = fchown(new, Some(old.uid()), None);
    let _ = fchown(new, None, Some(old.gid()));
    let mut mode = old.mode() & 0o777;
    if new.metadata().is_ok_and(|new| new.gid() != old.gid()) {
        // What one group was allowed must not pass to another.
        mode &= !OF_GROUP;
    }
    if old.is_dir() {
        // The folder has yet to be filled, and a shared one hands its group on to its files.
        mode |= 0o700 | (old.mode() & 0o2000);
    }
    let _ = new.set_permissions(Permissions::from_mode(mode));
}

/// A file that appears at its path whole, or not at all.
pub struct StagedFile {
    file: NamedTempFile,
    path: PathBuf,
}

impl StagedFile {
    /// Like [`create`](Self::create), for a path that the user named: if that is a symbolic link, its
    /// target is replaced.
    pub fn create_through_link(path: &Path) -> Result<Self> {
        // DVC and git-annex link to read-only files in their stores, which must never change.
        let is_read_only = fs::metadata(path).is_ok_and(|it| it.permissions().readonly());
        if path.is_symlink() && !is_read_only {
            return Self::create(&resolved(path));
        }
        Self::create(path)
    }

    /// Starts an empty file beside `path`. A file that is there already will keep its permissions. A
    /// symbolic link is itself replaced, since its target may belong to another run.
    pub fn create(path: &Path) -> Result<Self> {
        let path = path.to_owned();
        let old = fs::metadata(&path).ok().filter(|_| !path.is_symlink());
        if old.as_ref().is_some_and(|old| !old.is_file()) {
            return Err(Error::invalid(path, "this is not a regular file, so it is not replaced"));
        }
        remove_leftovers(parent_of(&path));
        // Nobody else may open it before it has the old permissions. A new file gets the usual ones.
        let mode = if old.is_some() { 0o600 } else { 0o666 };
        let mut options = File::options();
        options.read(true).write(true).create_new(true).mode(mode);
        let file = tempfile::Builder::new()
            .prefix(PARTIAL_MARK)
            .make_in(parent_of(&path), |staging| options.open(staging))
            .cannot("create", &path)?;
        let _ = file.as_file().try_lock();
        if let Some(old) = &old {
            inherit_access(file.as_file(), old);
        }
        Ok(Self { file, path })
    }

    /// The file to write to.
    pub fn file(&self) -> &File {
        self.file.as_file()
    }

    /// Syncs the file and renames it over whatever is at its path.
    pub fn commit(self) -> Result<()> {
        self.file().sync_all().cannot("write", &self.path)?;
        self.file.persist(&self.path).map_err(|failed| failed.error).cannot("write", &self.path)?;
        sync_folder(parent_of(&self.path))
    }
}

/// Replaces the file at `path` with `bytes`, all at once.
pub fn write(path: &Path, bytes: &[u8]) -> Result<()> {
    let staged = StagedFile::create(path)?;
    staged.file().write_all(bytes).cannot("write", path)?;
    staged.commit()
}

/// A folder that appears at its path whole, or not at all.
pub struct StagedFolder {
    folder: TempDir,
    _lock: File,
    path: PathBuf,
}

impl StagedFolder {
    /// Starts an empty folder beside `path`, creating the folders above it.
    pub fn create(path: &Path) -> Result<Self> {
        // The real path: `.` and `dir/..` cannot be renamed over, and a link should stay a link.
        let path = resolved(path);
        let parent = parent_of(&path);
        fs::create_dir_all(parent).cannot("create", parent)?;
        restore(&path);
        remove_leftovers(parent);
        let folder = tempfile::Builder::new().prefix(PARTIAL_MARK).tempdir_in(parent);
        let folder = folder.cannot("create", &path)?;
        let lock = File::open(folder.path()).cannot("create", &path)?;
        let _ = lock.try_lock();
        if let Some(old) = fs::metadata(&path).ok().filter(Metadata::is_dir) {
            inherit_access(&lock, &old);
        }
        Ok(Self { folder, _lock: lock, path })
    }

    /// Where the files go until [`commit`](Self::commit).
    pub fn staging_path(&self) -> &Path {
        self.folder.path()
    }

    /// Where the folder will appear.
    pub fn final_path(&self) -> &Path {
        &self.path
    }

    /// Moves the folder into place. A folder already there is deleted if `replace` is set, and is
    /// otherwise kept in place of this one, as suits two processes that fill one cache.
    pub fn commit(mut self, replace: bool) -> Result<()> {
        sync_folder(self.folder.path())?;
        if let Err(error) = fs::rename(self.folder.path(), &self.path) {
            if !self.path.is_dir() {
                return Err(error).cannot("create", &self.path);
            }
            if !replace {
                return Ok(());
            }
            // The old folder takes the staging path, and is deleted when `self` is dropped.
            swap(self.folder.path(), &self.path).cannot("replace", &self.path)?;
        } else {
            self.folder.disable_cleanup(true);
        }
        sync_folder(parent_of(&self.path))
    }
}
