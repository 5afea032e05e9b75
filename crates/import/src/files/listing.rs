//! The files of a table that is a folder.

use std::fs;
use std::path::{Path, PathBuf};

use graphmill_base::IoContext;

use crate::{Result, invalid};

const MAX_DEPTH: usize = 8;
const MAX_PARTS: usize = 1 << 20;
/// The digits of the greatest number of 64 bits.
const NUMBER_WIDTH: usize = 20;

/// `name` with its numbers padded to one width, so that `part-2` sorts before `part-10`.
fn with_padded_numbers(name: &str) -> Vec<u8> {
    let mut padded = Vec::new();
    let words =
        name.as_bytes().chunk_by(|a, b| a.is_ascii_alphanumeric() && b.is_ascii_alphanumeric());
    for word in words {
        let is_random = is_hash(word);
        for run in word.chunk_by(|a, b| a.is_ascii_digit() && b.is_ascii_digit()) {
            if run[0].is_ascii_digit() && !is_random {
                padded.resize(padded.len() + NUMBER_WIDTH.saturating_sub(run.len()), b'0');
            }
            padded.extend_from_slice(run);
        }
    }
    padded
}

/// Whether `word` is like the random names that pyarrow gives its parts. Their digits count
/// nothing, so they stay in the order of the alphabet, in which pandas reads them too.
fn is_hash(word: &[u8]) -> bool {
    word.len() >= 8
        && word.iter().all(u8::is_ascii_hexdigit)
        && !word.iter().all(u8::is_ascii_digit)
}

/// The files below `folder`, less the markers and checksums that Spark and its kin leave.
pub(super) fn list_files(folder: &Path, depth: usize, files: &mut Vec<PathBuf>) -> Result<()> {
    if depth > MAX_DEPTH || files.len() > MAX_PARTS {
        return Err(invalid(
            folder,
            format!("a table has at most {MAX_PARTS} files, {MAX_DEPTH} folders deep"),
        ));
    }
    let entries = fs::read_dir(folder).and_then(|it| it.collect::<Result<Vec<_>, _>>());
    let mut entries = entries.cannot("read", folder)?;
    entries.sort_by_cached_key(|entry| {
        let name = entry.file_name();
        (with_padded_numbers(&name.to_string_lossy()), name)
    });
    for entry in
        entries.iter().filter(|it| !it.file_name().to_string_lossy().starts_with(['.', '_']))
    {
        match entry.path() {
            path if path.is_dir() => list_files(&path, depth + 1, files)?,
            path => files.push(path),
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::with_padded_numbers;

    #[test]
    fn numbers_in_names_sort_by_value_and_hashes_by_the_alphabet() {
        for names in [
            ["part-2.csv", "part-10.csv", "part-0011.csv"],
            ["month=9", "month=10", "month=x"],
            ["data2_10", "data10_2", "data10_10"],
            ["12ab34cd-2.parquet", "12ab34cd-10.parquet", "3fab34cd-0.parquet"],
        ] {
            assert!(names.map(with_padded_numbers).is_sorted(), "{names:?}");
        }
    }
}
