//! Where parts may be written.

use std::path::Path;

use graphmill_base::location::{lies_in, resolved};
use graphmill_base::{Error, Result};

use super::manifest::CommonManifest;
use crate::part::PartManifest;
use crate::part_files::{COMMON_FOLDER, COMMON_FORMAT};
use crate::replace::{self, names_at};
use crate::{ArrayEntry, MANIFEST_FILE};

/// Refuses `out` if it lies within `input`, or if replacing it would delete `input`.
pub fn check_parts_outside(out: &Path, input: &Path) -> Result<()> {
    if resolved(out).starts_with(resolved(input)) {
        let problem = format!("this would write into {}; choose a folder outside", input.display());
        return Err(Error::invalid(out, problem));
    }
    if lies_in(input, out) {
        let problem = format!(
            "replacing this would delete {}, and graphmill will not delete an input; \
                 choose another folder",
            input.display()
        );
        return Err(Error::invalid(out, problem));
    }
    Ok(())
}

/// Refuses a place that holds anything but parts.
pub(super) fn check_replaceable(out: &Path) -> Result<()> {
    let foreign = |name: &str| replace::foreign(out, name, "partition");
    for member in names_at(out)? {
        let ours = listed_files(&out.join(&member), &member).ok_or_else(|| foreign(&member))?;
        if let Some(name) = names_at(&out.join(&member))?.iter().find(|it| !ours.contains(it)) {
            return Err(foreign(&format!("{member}/{name}")));
        }
    }
    Ok(())
}

/// The files that the manifest of `common/` or of a part accounts for.
fn listed_files(folder: &Path, name: &str) -> Option<Vec<String>> {
    let files = |arrays: Vec<&ArrayEntry>| {
        arrays.iter().map(|entry| entry.file.clone()).chain([MANIFEST_FILE.into()]).collect()
    };
    if name == COMMON_FOLDER {
        let manifest: CommonManifest = COMMON_FORMAT.read_json(&folder.join(MANIFEST_FILE)).ok()?;
        return Some(files(manifest.arrays()));
    }
    name.strip_prefix("part-")?.parse::<usize>().ok()?;
    Some(files(PartManifest::read(folder).ok()?.arrays()))
}
