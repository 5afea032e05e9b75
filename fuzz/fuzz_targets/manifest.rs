#![no_main]

use std::fs;
use std::sync::LazyLock;

use tempfile::TempDir;

/// A copy of a stored data set, whose manifest is replaced.
static DATA: LazyLock<TempDir> = LazyLock::new(|| {
    let folder = tempfile::tempdir().unwrap();
    let sample = concat!(env!("CARGO_MANIFEST_DIR"), "/../crates/cli/tests/samples/v1/data");
    for entry in fs::read_dir(sample).unwrap().map(Result::unwrap) {
        fs::copy(entry.path(), folder.path().join(entry.file_name())).unwrap();
    }
    folder
});

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    graphmill_import::fuzzing::manifest(DATA.path(), bytes);
});
