//! Derived features on disk: they are computed once, and opened from then on.

use std::path::Path;

use graphmill_base::durable::{self, Format, StagedFolder};
use graphmill_base::{Monitor, Result, require_disk};
use graphmill_dataset::npy::Dtype;
use graphmill_dataset::{ArrayWriter, Dataset, Table};
use half::{bf16, f16};

use crate::means::Means;
use crate::{Derivation, Place, Scaled};

const FORMAT: Format = Format { name: "graphmill-derived-features", version: 1 };
const MANIFEST_FILE: &str = "derived.json";

impl Derivation {
    /// Opens the features kept in `folder`, after computing them if they are not there.
    /// `tables` has an entry per node type, and those of the neighbouring types are present.
    pub fn open_or_compute(
        &self,
        dataset: &Dataset,
        tables: &[Option<Scaled>],
        (folder, place): (&Path, Place<'_>),
        monitor: Monitor<'_>,
    ) -> Result<Table> {
        let means = Means::new(self, dataset, tables, place);
        let open_files =
            || Table::open(folder, &FORMAT.read_json(&folder.join(MANIFEST_FILE))?, means.count());
        let open = || durable::open_whole(folder, open_files);
        // The ranks of a partitioned graph compute together, or not at all.
        let found = open();
        if place.most(found.is_err().into()) == 0 {
            return found;
        }
        let (is_damaged, staged) =
            (found.is_err() && folder.exists(), StagedFolder::create(folder)?);
        require_disk(staged.staging_path(), means.bytes(), "averaging features")?;
        let path = staged.staging_path().join("features.npy");
        let entry = match means.dtype() {
            Dtype::F16 => means.write(ArrayWriter::create(path)?, f16::from_f32, monitor)?,
            Dtype::Bf16 => means.write(ArrayWriter::create(path)?, bf16::from_f32, monitor)?,
            _ => means.write(ArrayWriter::create(path)?, |value| value, monitor)?,
        };
        let manifest = FORMAT.to_json(&entry);
        durable::write(&staged.staging_path().join(MANIFEST_FILE), manifest.as_bytes())?;
        staged.commit(is_damaged)?;
        open()
    }
}
