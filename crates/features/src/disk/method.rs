//! Finding the fastest way to read a file, by trying them.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::Path;
use std::{env, fmt};

use graphmill_base::durable;

use super::threads::THREADS;

const VARIABLE: &str = "GRAPHMILL_IO";
/// Every disk's own block size divides this one.
const SAFE_BLOCK: usize = 4096;

/// The fastest way of reading that may be tried.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Fastest {
    IoUring,
    Threads,
    Buffered,
}

impl Fastest {
    pub fn from_environment() -> Result<Self, String> {
        match &*env::var_os(VARIABLE).unwrap_or_default().to_string_lossy() {
            "" | "auto" => Ok(Self::IoUring),
            "threads" => Ok(Self::Threads),
            "buffered" => Ok(Self::Buffered),
            other => Err(format!("{VARIABLE} is '{other}'; expected auto, threads or buffered")),
        }
    }
}

/// How a file is read. It prints as what is used, and why a faster way is missing.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Method {
    /// The unit of direct reads; none if reads go through the page cache.
    block: Option<usize>,
    /// Why io_uring is not used.
    obstacle: Option<String>,
}

impl Method {
    /// Readies `file` for the fastest way that works.
    pub(super) fn set_up(file: &File, fastest: Fastest) -> Self {
        let block = match fastest {
            Fastest::Buffered => Err(format!("{VARIABLE}=buffered")),
            _ => bypass_page_cache(file).map_err(|why| format!("no direct reads here: {why}")),
        };
        let block = match block {
            Ok(block) => block,
            Err(obstacle) => {
                // Read-ahead would fetch rows that nobody wants. Only a hint.
                #[cfg(target_os = "linux")]
                let _ = rustix::fs::fadvise(file, 0, None, rustix::fs::Advice::Random);
                return Self::buffered(obstacle);
            }
        };
        let obstacle = match fastest {
            #[cfg(target_os = "linux")]
            Fastest::IoUring => {
                let tried = super::queue::try_out(file, block);
                tried.err().map(|why| format!("io_uring is not available: {why}"))
            }
            #[cfg(not(target_os = "linux"))]
            Fastest::IoUring => Some("only Linux has io_uring".into()),
            _ => Some(format!("{VARIABLE}=threads")),
        };
        Self { block: Some(block), obstacle }
    }

    fn buffered(obstacle: String) -> Self {
        Self { block: None, obstacle: Some(obstacle) }
    }

    /// Whether reads go through io_uring, the fastest way, rather than threads.
    pub fn uses_io_uring(&self) -> bool {
        self.obstacle.is_none()
    }

    /// Reads start and end at multiples of this.
    pub fn block_bytes(&self) -> usize {
        self.block.unwrap_or(1)
    }

    /// The most reads in flight.
    pub fn depth(&self) -> usize {
        #[cfg(target_os = "linux")]
        if self.uses_io_uring() {
            return super::queue::DEPTH;
        }
        THREADS
    }
}

impl fmt::Display for Method {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(if self.uses_io_uring() { "io_uring" } else { "threads" })?;
        match self.block {
            Some(block) => write!(f, " with direct reads of {block}-byte blocks")?,
            None => f.write_str(" reading through the page cache")?,
        }
        self.obstacle.iter().try_for_each(|obstacle| write!(f, " ({obstacle})"))
    }
}

/// What a [`RowFile`](super::RowFile) in `folder` would use. The folder need not exist yet, and
/// need not be writable if it holds a file.
pub fn probe(folder: &Path) -> Method {
    let folder = folder.ancestors().find(|it| it.is_dir()).unwrap_or(Path::new("."));
    let tried = Fastest::from_environment().and_then(|fastest| match file_in(folder) {
        Ok(file) => Ok(Method::set_up(&file, fastest)),
        Err(why) => Err(format!("cannot try a file in {}: {why}", folder.display())),
    });
    tried.unwrap_or_else(Method::buffered)
}

fn file_in(folder: &Path) -> io::Result<File> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    // A link may lead to another disk.
    let mut files = entries
        .filter(|entry| entry.metadata().is_ok_and(|it| it.is_file() && it.len() > 0))
        .filter_map(|entry| durable::open_file(&entry.path()).ok());
    if let Some(file) = files.next() {
        return Ok(file);
    }
    let mut file = tempfile::tempfile_in(folder)?;
    file.write_all(&[0; SAFE_BLOCK])?;
    Ok(file)
}

/// Turns direct reads on, and gives their unit.
#[cfg(target_os = "linux")]
fn bypass_page_cache(file: &File) -> io::Result<usize> {
    use std::os::unix::fs::FileExt;

    use rustix::fs::{AtFlags, OFlags, StatxFlags, fcntl_getfl, fcntl_setfl, statx};

    let block = match statx(file, "", AtFlags::EMPTY_PATH, StatxFlags::DIOALIGN) {
        Ok(found) if found.stx_mask & StatxFlags::DIOALIGN.bits() != 0 => {
            // A resumed read starts a whole number of blocks into its buffer.
            found.stx_dio_offset_align.max(found.stx_dio_mem_align) as usize
        }
        _ => SAFE_BLOCK,
    };
    if block == 0 {
        return Err(io::Error::other("the file system has none"));
    }
    let (flags, mut buffer) = (fcntl_getfl(file)?, memmap2::MmapMut::map_anon(block)?);
    fcntl_setfl(file, flags | OFlags::DIRECT)?;
    // Some file systems take the flag and refuse the reads.
    if let Err(refusal) = file.read_at(&mut buffer, 0) {
        fcntl_setfl(file, flags)?;
        return Err(refusal);
    }
    Ok(block)
}

#[cfg(target_os = "macos")]
fn bypass_page_cache(file: &File) -> io::Result<usize> {
    rustix::fs::fcntl_nocache(file, true)?;
    Ok(SAFE_BLOCK)
}

#[cfg(not(any(target_os = "linux", target_os = "macos")))]
fn bypass_page_cache(_: &File) -> io::Result<usize> {
    Err(io::ErrorKind::Unsupported.into())
}
