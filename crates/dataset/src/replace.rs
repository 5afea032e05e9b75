//! A data set or parts may take the place of older ones, but never of a file of the user's.

use std::fs;
use std::path::Path;

use graphmill_base::{Error, IoContext, Result};

fn refusal(out: &Path, what: &str) -> Error {
    Error::invalid(out, format!("{what}; choose a new or empty folder"))
}

/// The names of all that a new folder at `out` would take the place of.
pub(crate) fn names_at(out: &Path) -> Result<Vec<String>> {
    if !out.exists() {
        return Ok(Vec::new());
    }
    if !out.is_dir() {
        return Err(refusal(out, "this is a file"));
    }
    let name = |entry: fs::DirEntry| entry.file_name().to_string_lossy().into_owned();
    let entries = fs::read_dir(out).cannot("read", out)?;
    entries.map(|entry| entry.map(name).cannot("read", out)).collect()
}

/// The error for `name` within `out`, which `command` did not write.
pub(crate) fn foreign(out: &Path, name: &str, command: &str) -> Error {
    refusal(out, &format!("the folder holds '{name}', which {command} will not delete"))
}
