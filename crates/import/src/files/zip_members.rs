//! Where the members of a zip file lie, which is what `.npz` and torch files are.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, BufReader, Read};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use flate2::CrcReader;
use flate2::bufread::DeflateDecoder;
use graphmill_base::IoContext;
use zip::{CompressionMethod, ZipArchive};

use super::open_source;
use crate::{Result, invalid};

const MAX_MEMBERS: usize = 100_000;
/// No deflated stream inflates further.
const MAX_RATIO: u64 = 1032;
/// What torch writes as the checksum after `torch.serialization.set_crc32_options(False)`.
const NO_CRC: u32 = 0;

pub(crate) struct ZipMembers {
    pub path: PathBuf,
    members: BTreeMap<String, Member>,
}

#[derive(Clone)]
pub(crate) struct Member {
    pub file: Arc<File>,
    pub start: u64,
    /// Its size when inflated.
    pub size: u64,
    pub is_deflated: bool,
    crc: u32,
}

impl ZipMembers {
    pub fn open(path: &Path) -> Result<Self> {
        let file = Arc::new(open_source(path)?);
        let length = file.metadata().cannot("read", path)?.len();
        let damaged = |error| invalid(path, format!("not a whole zip file: {error}"));
        let mut archive = ZipArchive::new(BufReader::new(&*file)).map_err(damaged)?;
        if archive.len() > MAX_MEMBERS {
            return Err(invalid(path, format!("over the limit of {MAX_MEMBERS} members")));
        }
        let mut members = BTreeMap::new();
        for number in 0..archive.len() {
            let entry = archive.by_index_raw(number).map_err(damaged)?;
            let name = String::from_utf8_lossy(entry.name_raw()).into_owned();
            let is_deflated = entry.compression() == CompressionMethod::DEFLATE;
            if entry.encrypted()
                || !(is_deflated || entry.compression() == CompressionMethod::STORE)
            {
                return Err(invalid(path, format!("{name:?} is encrypted, or packed unusually")));
            }
            let (start, size) = (entry.data_start().unwrap_or(length), entry.size());
            let room = length.saturating_sub(start);
            if size > room.saturating_mul(if is_deflated { MAX_RATIO } else { 1 }) {
                return Err(invalid(
                    path,
                    format!("{name:?} claims more bytes than the file holds"),
                ));
            }
            let (file, crc) = (Arc::clone(&file), entry.crc32());
            members.insert(name, Member { file, start, size, is_deflated, crc });
        }
        Ok(Self { path: path.into(), members })
    }

    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.members.keys().map(String::as_str)
    }

    pub fn get(&self, name: &str) -> Option<&Member> {
        self.members.get(name)
    }
}

/// Reads a file from some place on, without moving the position that other readers share.
struct At(Arc<File>, u64);

impl Read for At {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.0.read_at(buffer, self.1)?;
        self.1 += count as u64;
        Ok(count)
    }
}

/// The bytes of a member. The read that reaches its end checks the checksum.
pub(crate) struct MemberReader {
    bytes: CrcReader<Box<dyn Read + Send + Sync>>,
    pub position: u64,
    size: u64,
    crc: u32,
}

impl Member {
    pub fn reader(&self) -> MemberReader {
        let raw = BufReader::with_capacity(1 << 16, At(Arc::clone(&self.file), self.start));
        let bytes: Box<dyn Read + Send + Sync> = match self.is_deflated {
            true => Box::new(DeflateDecoder::new(raw).take(self.size)),
            false => Box::new(raw.take(self.size)),
        };
        MemberReader { bytes: CrcReader::new(bytes), position: 0, size: self.size, crc: self.crc }
    }
}

impl Read for MemberReader {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.bytes.read(buffer)?;
        self.position += count as u64;
        let has_ended = self.position == self.size || (count == 0 && !buffer.is_empty());
        let matches_checksum = self.crc == NO_CRC || self.crc == self.bytes.crc().sum();
        if has_ended && !(self.position == self.size && matches_checksum) {
            return Err(io::Error::other("the contents do not match their checksum"));
        }
        Ok(count)
    }
}
