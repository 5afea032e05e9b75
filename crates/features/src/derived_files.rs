//! Derived features on disk: they are computed once, and opened from then on.

use std::path::Path;

use graphmill_base::durable::{self, Format, StagedFolder};
use graphmill_base::{Error, Monitor, Result, require_disk};
use graphmill_dataset::npy::Dtype;
use graphmill_dataset::{ArrayWriter, Dataset, MAX_WIDTH, Table};
use half::{bf16, f16};
use xxhash_rust::xxh3::xxh3_64;

use crate::means::Means;
use crate::{Derivation, Place, Scaled, plan_derivations};

const FORMAT: Format = Format { name: "graphmill-derived-features", version: 1 };
const MANIFEST_FILE: &str = "derived.json";

/// Where the means of one data set are kept.
#[derive(Clone, Copy)]
pub struct MeansCache<'a> {
    /// graphmill's cache folder.
    pub folder: &'a Path,
    /// Any text that differs whenever the tables that are averaged are read differently.
    pub reading: &'a str,
}

/// Fills the gaps in `tables`, which has an entry per node type, with the means of neighbours. They
/// are computed once, and opened from then on.
pub fn derive_means(
    dataset: &Dataset,
    tables: &mut [Option<Scaled>],
    cache: MeansCache<'_>,
    place: Place<'_>,
    monitor: Monitor<'_>,
) -> Result<()> {
    let plan = plan_derivations(dataset, &tables.iter().map(Option::is_some).collect::<Vec<_>>());
    let part =
        dataset.part().map(|it| format!(" {} {}", it.digest(), it.number)).unwrap_or_default();
    let key = format!("{} {} {plan:?}{part}", dataset.fingerprint(), cache.reading);
    let key = xxh3_64(key.as_bytes());
    for derivation in plan {
        let width = derivation.width(tables);
        if width > MAX_WIDTH {
            let problem = format!(
                "the neighbours' features would take {width} columns, over the limit of \
                 {MAX_WIDTH}; use --featureless embedding"
            );
            return Err(Error::invalid(dataset.path(), problem));
        }
        let name = format!("{key:016x}-{}", derivation.node_type);
        let folder = cache.folder.join("derived").join(name);
        let table = derivation.open_or_compute(dataset, tables, &folder, place, monitor)?;
        tables[derivation.node_type] = Some(Scaled { table, scaling: None });
    }
    Ok(())
}

impl Derivation {
    /// Opens the features kept in `folder`, after computing them if they are not there.
    /// `tables` has an entry per node type, and those of the neighbouring types are present.
    fn open_or_compute(
        &self,
        dataset: &Dataset,
        tables: &[Option<Scaled>],
        folder: &Path,
        place: Place<'_>,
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
