//! The disk that a download needs, from its first byte to the end of its import.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use graphmill_base::{Result, require_disk};

use super::unpack::MAX_RATIO;

const PURPOSE: &str = "downloading, unpacking and importing";

/// The least that a download leaves on disk, in bytes. Zero stands for not known.
#[derive(Clone, Copy, Debug)]
pub(super) struct Kept {
    pub unpacked: u64,
    pub imported: u64,
}

impl Kept {
    pub const UNKNOWN: Self = Self { unpacked: 0, imported: 0 };
}

/// What a download is to leave, and where.
pub(super) struct Room<'a> {
    pub kept: Kept,
    pub downloads: &'a Path,
    /// Where the data set goes.
    pub out: &'a Path,
}

impl Room<'_> {
    /// Fails unless the disks can take the whole job, for an archive of `bytes` of which `held`
    /// are there already. Returns the least that the job still needs.
    pub fn require(&self, held: u64, bytes: u64) -> Result<u64> {
        // A mirror may have a small sample under the name, to which the makers' figures do not apply.
        let is_sample = bytes.saturating_mul(MAX_RATIO) < self.kept.unpacked;
        let kept = if is_sample { Kept::UNKNOWN } else { self.kept };
        let unpacked = kept.unpacked.max(bytes);

        let while_unpacking = unpacked.saturating_add(bytes).saturating_sub(held);
        // By then the archive is deleted.
        let while_importing = unpacked.saturating_add(kept.imported).saturating_sub(held);
        let needed = while_unpacking.max(while_importing);

        let out = self.out.ancestors().find(|it| it.exists()).unwrap_or(".".as_ref());
        if disk_of(out) == disk_of(self.downloads) {
            require_disk(self.downloads, needed, PURPOSE)?;
        } else {
            require_disk(self.downloads, while_unpacking, "downloading and unpacking")?;
            require_disk(out, kept.imported, "importing the download")?;
        }
        Ok(needed)
    }
}

fn disk_of(path: &Path) -> Option<u64> {
    fs::metadata(path).ok().map(|it| it.dev())
}
