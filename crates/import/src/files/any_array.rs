//! A file of one array, in whichever container.

use std::path::Path;

use graphmill_base::Monitor;

use super::foreign::{self, Format};
use super::{ArrayFile, Npz, TorchFile};
use crate::Result;

/// The one array of an `.npy`, `.npz` or torch file. A sparse one is written out in `scratch`.
pub(crate) fn open_array(path: &Path, scratch: &Path) -> Result<ArrayFile> {
    let extension = path.extension().unwrap_or_default().to_ascii_lowercase();
    let matrix = match (foreign::recognise(path)?, extension.to_str()) {
        (Some(Format::Npy), _) => return ArrayFile::npy(path),
        (Some(Format::Npz), _) | (None, Some("npz")) => Npz::open(path)?.only(scratch)?,
        (Some(Format::Torch), _) | (_, Some("pt" | "pth")) => {
            let file = TorchFile::open(path)?;
            file.matrix(file.root())?
        }
        (Some(Format::Other(other)), _) => return Err(other.refusal_as_array(path)),
        (None, _) => return ArrayFile::npy(path),
    };
    matrix.into_dense(scratch, Monitor::silent())
}
