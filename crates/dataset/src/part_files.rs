//! What the files of a partitioned data set are called, and how to know them at a glance.

use std::fs;
use std::path::{Path, PathBuf};

use graphmill_base::Error;
use graphmill_base::durable::{self, Format};

use crate::MANIFEST_FILE;

pub(crate) const COMMON_FOLDER: &str = "common";
pub(crate) const COMMON_FORMAT: Format = Format { name: "graphmill-parts", version: 3 };
pub(crate) const PART_FORMAT: Format = Format { name: "graphmill-part", version: 1 };

pub(crate) fn part_folder(parts: &Path, number: usize) -> PathBuf {
    parts.join(format!("part-{number}"))
}

pub(crate) fn owners_file(node_type: usize) -> String {
    format!("nodes-{node_type}.owners.npy")
}

/// Whether the manifest in `folder` names `format`, sound or not.
fn claims(folder: &Path, format: Format) -> bool {
    let text = durable::read_text(&folder.join(MANIFEST_FILE));
    text.is_ok_and(|text| text.contains(&format!("\"format\": \"{}\"", format.name)))
}

/// Whether `folder` claims to hold parts, sound and complete or not.
pub(crate) fn holds_parts(folder: &Path) -> bool {
    let common = folder.join(COMMON_FOLDER);
    let is_part = |entry: fs::DirEntry| {
        entry.file_name().as_encoded_bytes().starts_with(b"part-")
            && claims(&entry.path(), PART_FORMAT)
    };
    common.join(owners_file(0)).exists()
        || claims(&common, COMMON_FORMAT)
        || fs::read_dir(folder).is_ok_and(|entries| entries.flatten().any(is_part))
}

/// Damage to parts is not mended by importing again.
pub(crate) fn with_way_out(error: Error) -> Error {
    let Error::Damaged { path, problem } = error else { return error };
    Error::invalid(path, problem + "; the parts are damaged, so copy them or partition again")
}

/// Says what `folder` is, if it is `common/` or a part.
pub(crate) fn describe_member(folder: &Path) -> Option<&'static str> {
    if claims(folder, COMMON_FORMAT) {
        Some("this is the common folder of a partitioned data set; name the folder above it")
    } else if claims(folder, PART_FORMAT) {
        Some("this is one part of a partitioned data set; name the folder above it")
    } else {
        None
    }
}
