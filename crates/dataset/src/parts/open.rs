//! Opening one part.

use std::path::Path;

use graphmill_base::{Error, Result, durable};

use super::manifest::CommonManifest;
use super::open_owners;
use crate::part::PartManifest;
use crate::part_files::{COMMON_FOLDER, part_folder, with_way_out};
use crate::{ArrayEntry, Dataset, MANIFEST_FILE, NodeSet, Part};

impl Dataset {
    /// Maps part `number` of the parts in `folder`, which needs only `common/` and that part.
    ///
    /// Counts, ids, labels and the fingerprint are those of the whole graph. Features and neighbour
    /// lists are those of the nodes that the part [holds](Part::held).
    pub fn open_part(folder: &Path, number: usize) -> Result<Self> {
        let open = || {
            let common = CommonManifest::read(folder)?;
            let manifest = read_manifest(folder, number, &common)?;
            let owners = open_owners(folder, &common)?;
            let held = owners.iter().map(|array| {
                let owners = array.values::<u16>();
                NodeSet::filtered(owners.len() as u32, |it| owners[it as usize] as usize == number)
            });
            let (count, held) = (common.parts.len(), held.collect());
            let part =
                Part { number, count, folder: part_folder(folder, number), manifest, owners, held };
            Self::assemble(folder, &folder.join(COMMON_FOLDER), common.whole, Some(part))
        };
        durable::open_whole(folder, open).map_err(with_way_out)
    }
}

/// The manifest of part `number`, once it is known to belong with `common`.
pub(super) fn read_manifest(
    parts: &Path,
    number: usize,
    common: &CommonManifest,
) -> Result<PartManifest> {
    let (folder, count, whole) = (part_folder(parts, number), common.parts.len(), &common.whole);
    if number >= count {
        let problem = format!("there is no part {number}: the parts are 0 to {}", count - 1);
        return Err(Error::invalid(parts, problem));
    }
    let refuse = |problem: &str| {
        let way_out = format!("copy part-{number} from where the folder common came from");
        Err(Error::invalid(&folder, format!("{problem}; {way_out}")))
    };
    if !folder.exists() {
        return refuse("this part is missing");
    }
    let manifest = PartManifest::read(&folder)?;
    if manifest.digest != common.digest {
        return refuse("this part is from another partitioning than the folder common");
    }
    if manifest.number != number {
        return refuse(&format!("this folder holds part {}", manifest.number));
    }
    let row = |it: &Option<ArrayEntry>| it.as_ref().map(|it| (it.dtype, it.shape.get(1).copied()));
    let rows_of_whole = whole.node_types.iter().map(|it| row(&it.features));
    let separate = if whole.merged.is_empty() { whole.relations.len() } else { 0 };
    if manifest.relations.len() != separate
        || manifest.merged.len() != whole.merged.len()
        || !manifest.features.iter().map(row).eq(rows_of_whole)
    {
        let problem = "the features or relations are not those of the whole graph";
        return Err(Error::damaged(folder.join(MANIFEST_FILE), problem));
    }
    Ok(manifest)
}
