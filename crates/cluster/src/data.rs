//! What must hold of the data before ranks can work on it together.

use std::path::Path;

use graphmill_dataset::Dataset;

use crate::Facts;

/// Refuses the `parts` in `folder`, with the reason, unless each has one of the `ranks`.
pub fn check_part_count(folder: &Path, parts: usize, ranks: usize) -> Result<(), String> {
    let found = match ranks {
        _ if ranks == parts => return Ok(()),
        1 => "this process is alone".into(),
        _ => format!("the job has {ranks}"),
    };
    Err(format!(
        "{}: each of the {parts} parts needs a rank, and {found}; start with mpiexec -n {parts}, \
         or give the whole data set, which any number of ranks can use",
        folder.display()
    ))
}

/// What shows that all ranks have one data set, or parts of one partitioning of it.
pub fn facts_of(dataset: &Dataset) -> Facts {
    let mut facts = vec![("the data set's fingerprint".into(), dataset.fingerprint())];
    facts.extend(dataset.part().map(|it| ("the partitioning".into(), it.digest().into())));
    facts
}
