#![no_main]

use std::fs;
use std::path::Path;
use std::sync::LazyLock;

use graphmill_dataset::{Dataset, MANIFEST_FILE, Parts};
use tempfile::TempDir;

const SAMPLES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../crates/cli/tests/samples");
const DATA: &str = "v1/data";
const PARTS: &str = "v1-parts/parts";

/// A copy of a stored data set and of its parts, whose manifests are replaced.
static COPY: LazyLock<TempDir> = LazyLock::new(|| {
    let copy = tempfile::tempdir().unwrap();
    for folder in [DATA.into(), format!("{PARTS}/common"), format!("{PARTS}/part-0")] {
        fs::create_dir_all(copy.path().join(&folder)).unwrap();
        for entry in fs::read_dir(Path::new(SAMPLES).join(&folder)).unwrap().map(Result::unwrap) {
            fs::copy(entry.path(), copy.path().join(&folder).join(entry.file_name())).unwrap();
        }
    }
    copy
});

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    graphmill_import::fuzzing::manifest(&COPY.path().join(DATA), bytes);
    let parts = COPY.path().join(PARTS);
    for folder in ["common", "part-0"] {
        let path = parts.join(folder).join(MANIFEST_FILE);
        let original = fs::read(&path).unwrap();
        fs::write(&path, bytes).unwrap();
        let _ = Dataset::open_part(&parts, 0).and_then(|part| part.verify());
        let _ = Parts::open(&parts).and_then(|parts| parts.verify());
        fs::write(&path, original).unwrap();
    }
});
