//! Archives into a folder: plain files only, inside that folder only, and within stated limits.

use std::fmt::Display;
use std::fs::{self, File};
use std::io::{self, BufReader, Read, Seek, Write};
use std::path::{Component, Path, PathBuf};

use graphmill_base::{IoContext, Monitor, Size, durable, require_disk};
use tar::EntryType;

use crate::files::inflated;
use crate::{Error, Result, invalid, shown};

const MAX_ENTRIES: usize = 100_000;
/// An archive may unpack to this many times its size, or to [`ANY_ARCHIVE_BYTES`].
pub(super) const MAX_RATIO: u64 = 200;
const ANY_ARCHIVE_BYTES: u64 = 1 << 30;
/// What a tar file may hold between two entries: names and other attributes, which are read whole.
const MAX_HEADER_BYTES: u64 = 1 << 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Archive {
    Zip,
    Tar,
}

struct Unpacker<'a> {
    archive: &'a Path,
    /// Shares its position with the archive's reader, which tells the progress.
    file: &'a File,
    length: u64,
    folder: &'a Path,
    monitor: Monitor<'a>,
}

impl Archive {
    pub fn by_name(path: &Path) -> Option<Self> {
        let name = path.file_name()?.to_string_lossy().to_lowercase();
        let is_tar = [".tar", ".tar.gz", ".tgz"].iter().any(|ending| name.ends_with(ending));
        if is_tar { Some(Self::Tar) } else { name.ends_with(".zip").then_some(Self::Zip) }
    }

    /// Whether a download of this kind can start with `bytes`. Those that are tar files are gzipped.
    pub(super) fn can_start_with(self, bytes: &[u8]) -> bool {
        bytes.starts_with(match self {
            Self::Zip => b"PK",
            Self::Tar => b"\x1f\x8b",
        })
    }

    pub fn unpack(self, archive: &Path, folder: &Path, monitor: Monitor<'_>) -> Result<()> {
        let file = &durable::open_file(archive)?;
        let length = file.metadata().cannot("read", archive)?.len();
        fs::create_dir_all(folder).cannot("create", folder)?;
        let unpacker = Unpacker { archive, file, length, folder, monitor };
        if self == Self::Zip { unpacker.zip() } else { unpacker.tar() }
    }
}

/// Fails once more has been read than the caller has allowed.
struct Allowance<'a, R>(R, &'a std::cell::Cell<u64>);

impl<R: Read> Read for Allowance<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.0.read(buffer)?;
        let left = self.1.get().checked_sub(count as u64);
        let limit = || {
            io::Error::other(format!("a header is over the limit of {}", Size(MAX_HEADER_BYTES)))
        };
        self.1.set(left.ok_or_else(limit)?);
        Ok(count)
    }
}

impl Unpacker<'_> {
    fn damaged(&self, cause: impl Display) -> Error {
        invalid(self.archive, format!("the archive is damaged or cut short ({cause})"))
    }

    fn check_limits(&self, entries: usize, bytes: u64) -> Result<()> {
        let limit = self.length.saturating_mul(MAX_RATIO).max(ANY_ARCHIVE_BYTES);
        let problem = if entries > MAX_ENTRIES {
            format!("it has over {MAX_ENTRIES} entries")
        } else if bytes > limit {
            format!(
                "it unpacks to {} or more, over the limit of {} for its size",
                Size(bytes),
                Size(limit)
            )
        } else {
            return Ok(());
        };
        Err(invalid(self.archive, format!("{problem}; if you trust it, unpack it yourself")))
    }

    fn zip(&self) -> Result<()> {
        let mut zip =
            zip::ZipArchive::new(BufReader::new(self.file)).map_err(|it| self.damaged(it))?;
        self.check_limits(zip.len(), 0)?;
        let mut bytes = 0_u64;
        for number in 0..zip.len() {
            bytes = bytes
                .saturating_add(zip.by_index_raw(number).map_err(|it| self.damaged(it))?.size());
        }
        self.check_limits(0, bytes)?;
        require_disk(self.folder, bytes, "unpacking")?;
        for number in 0..zip.len() {
            let entry = zip.by_index(number).map_err(|it| self.damaged(it))?;
            let name = String::from_utf8_lossy(entry.name_raw()).replace('\\', "/");
            if !entry.is_dir() {
                self.extract(name.as_ref(), !entry.is_symlink(), entry.size(), entry)?;
            }
        }
        Ok(())
    }

    fn tar(&self) -> Result<()> {
        let (bytes, _) = self.file.try_clone().and_then(inflated).cannot("read", self.archive)?;
        let (allowance, mut total) = (MAX_HEADER_BYTES.into(), 0_u64);
        let mut tar = tar::Archive::new(Allowance(bytes, &allowance));
        for (number, entry) in (1..).zip(tar.entries().map_err(|it| self.damaged(it))?) {
            let entry = entry.map_err(|it| self.damaged(it))?;
            let (kind, size) = (entry.header().entry_type(), entry.size());
            total = total.saturating_add(size);
            self.check_limits(number, total)?;
            allowance.set(size + MAX_HEADER_BYTES);
            if !matches!(kind, EntryType::Directory | EntryType::XGlobalHeader) {
                require_disk(self.folder, size, "unpacking")?;
                let name = entry.path().map_err(|it| self.damaged(it))?.into_owned();
                self.extract(&name, kind.is_file(), size, entry)?;
            }
        }
        // Gzip's checksum comes after the last entry.
        allowance.set(MAX_HEADER_BYTES);
        io::copy(&mut tar.into_inner(), &mut io::sink()).map(drop).map_err(|it| self.damaged(it))
    }

    fn place(&self, name: &Path, is_file: bool) -> Result<PathBuf> {
        let stays_inside =
            name.components().all(|it| matches!(it, Component::Normal(_) | Component::CurDir));
        let problem = match (stays_inside, is_file) {
            (true, true) => return Ok(self.folder.join(name)),
            (false, _) => "would be written outside the folder",
            (_, false) => "is a link or a device, and not a plain file",
        };
        Err(invalid(
            self.archive,
            format!("the entry {} {problem}", shown(&name.to_string_lossy())),
        ))
    }

    fn extract(
        &self,
        name: &Path,
        is_file: bool,
        size: u64,
        mut contents: impl Read,
    ) -> Result<()> {
        let path = self.place(name, is_file)?;
        fs::create_dir_all(path.parent().unwrap_or(self.folder)).cannot("create", &path)?;
        let mut out = File::create(&path).cannot("create", &path)?;
        let (mut buffer, mut written) = (vec![0; size.clamp(1, 1 << 20) as usize], 0);
        loop {
            self.monitor.advance(
                "unpacking",
                { self.file }.stream_position().unwrap_or(0),
                self.length,
            )?;
            let count = contents.read(&mut buffer).map_err(|it| self.damaged(it))?;
            written += count as u64;
            if written > size || (count == 0 && written < size) {
                return Err(self.damaged("an entry has another size than it states"));
            }
            if count == 0 {
                return Ok(out.sync_all().cannot("write", &path)?);
            }
            out.write_all(&buffer[..count]).cannot("write", &path)?;
        }
    }
}
