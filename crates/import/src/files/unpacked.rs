//! The bytes of a file, out of whatever it is packed in: gzip, zstd or a zip file.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use flate2::bufread::MultiGzDecoder;
use graphmill_base::IoContext;

use super::{ZipMembers, foreign, open_source};
use crate::{Error, Result, invalid, shown};

pub(super) const BUFFER_BYTES: usize = 1 << 16;

pub(super) type Stream = Box<dyn BufRead + Send + Sync>;

/// The outermost layer around a file's contents.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Packing {
    None,
    Gzip,
    Zstd,
    Zip,
}

/// The contents of a file, as a stream.
pub(crate) struct Unpacked {
    pub bytes: Stream,
    pub packing: Packing,
    pub progress: Progress,
}

/// How much of a file has been read.
pub(crate) struct Progress {
    done: Arc<AtomicU64>,
    total: u64,
}

/// Adds the bytes that pass through it to a [`Progress`].
struct Counted<R> {
    inner: R,
    done: Arc<AtomicU64>,
}

impl<R: Read> Read for Counted<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.inner.read(buffer)?;
        self.done.fetch_add(count as u64, Relaxed);
        Ok(count)
    }
}

impl Progress {
    /// Bytes read so far, and in all.
    pub fn get(&self) -> (u64, u64) {
        (self.done.load(Relaxed).min(self.total), self.total)
    }
}

fn buffered(reader: impl Read + Send + Sync + 'static) -> Stream {
    Box::new(BufReader::with_capacity(BUFFER_BYTES, reader))
}

/// The bytes of a file, inflated if it is gzipped, and whether it is.
pub(crate) fn inflated(file: File) -> io::Result<(Stream, bool)> {
    let mut raw = buffered(file);
    Ok(match Packing::of(raw.fill_buf()?) {
        Packing::Gzip => (buffered(MultiGzDecoder::new(raw)), true),
        _ => (raw, false),
    })
}

impl Packing {
    fn of(start: &[u8]) -> Self {
        match start {
            [0x1f, 0x8b, ..] => Self::Gzip,
            // The second is a frame to be skipped, which is how `pzstd` starts its files.
            [0x28, 0xb5, 0x2f, 0xfd, ..] | [0x50..=0x5f, 0x2a, 0x4d, 0x18, ..] => Self::Zstd,
            [b'P', b'K', 3, 4, ..] => Self::Zip,
            _ => Self::None,
        }
    }

    /// Puts a failure to read the file at `path`, which is packed in this way, into words.
    pub fn read_error(self, path: &Path, error: io::Error) -> Error {
        let name = match self {
            Self::None => return invalid(path, error.to_string()),
            Self::Gzip => "gzip",
            Self::Zstd => "zstd",
            Self::Zip => "zip",
        };
        let problem = match error.kind() {
            _ if error.raw_os_error().is_some() => error.to_string(),
            io::ErrorKind::UnexpectedEof => format!("the {name} file is cut short"),
            // zstd refuses a window of over 128 MiB, which only `zstd --long` makes.
            _ if error.to_string().contains("too much memory") => {
                "its zstd window is over the limit of 128 MiB; unpack it first".into()
            }
            _ => format!("damaged {name} file: {error}"),
        };
        invalid(path, problem)
    }
}

impl Unpacked {
    /// Opens the file at `path`. Of a zip file, it opens the only member, which may be compressed.
    pub fn open(path: &Path) -> Result<Self> {
        let file = open_source(path)?;
        let length = file.metadata().cannot("read", path)?.len();
        let mut unpacked = Self::over(file, length, Packing::None);
        if unpacked.next_layer(path)? == Packing::Zip {
            unpacked = Self::only_member(path)?;
        }
        let compression = unpacked.next_layer(path)?;
        unpacked.bytes = match compression {
            Packing::Gzip => buffered(MultiGzDecoder::new(unpacked.bytes)),
            Packing::Zstd => {
                buffered(zstd::Decoder::with_buffer(unpacked.bytes).cannot("read", path)?)
            }
            Packing::None | Packing::Zip => unpacked.bytes,
        };
        if unpacked.packing == Packing::None {
            unpacked.packing = compression;
        }
        Ok(unpacked)
    }

    fn over(reader: impl Read + Send + Sync + 'static, total: u64, packing: Packing) -> Self {
        let done = Arc::new(AtomicU64::new(0));
        let bytes = buffered(Counted { inner: reader, done: Arc::clone(&done) });
        Self { bytes, packing, progress: Progress { done, total } }
    }

    /// The start of what is left, without reading it.
    pub fn peek(&mut self, path: &Path) -> Result<&[u8]> {
        self.bytes.fill_buf().map_err(|error| self.packing.read_error(path, error))
    }

    fn next_layer(&mut self, path: &Path) -> Result<Packing> {
        self.peek(path).map(Packing::of)
    }

    fn only_member(path: &Path) -> Result<Self> {
        let zip = ZipMembers::open(path).map_err(|error| match error {
            Error::Data(graphmill_base::Error::Invalid { problem, .. }) => {
                invalid(path, format!("{problem}; unpack a zip file, and save a workbook as CSV"))
            }
            other => other,
        })?;
        let names: Vec<_> = zip.names().filter(|name| holds_data(name)).collect();
        foreign::refuse_zipped(path, &names)?;
        let problem = match names[..] {
            [only] => {
                let member = zip.get(only).expect("it was listed");
                return Ok(Self::over(member.reader(), member.size, Packing::Zip));
            }
            [] => "the zip file is empty".into(),
            [first, second, ..] => format!(
                "the zip file holds {} files, such as {} and {}; unpack it, and name the table's \
                 file or folder",
                names.len(),
                shown(first),
                shown(second)
            ),
        };
        Err(invalid(path, problem))
    }
}

/// Whether a member of a zip file is more than a folder, or the litter that macOS adds.
fn holds_data(name: &str) -> bool {
    let file_name = name.rsplit('/').next().unwrap_or(name);
    !file_name.is_empty() && !file_name.starts_with('.') && !name.starts_with("__MACOSX/")
}
