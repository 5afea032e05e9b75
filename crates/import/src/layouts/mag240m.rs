//! MAG240M, of OGB's Large-Scale Challenge.

use std::path::Path;

use super::relation_folders;
use crate::builder::Builder;
use crate::files::{ArrayFile, Numbers, TorchFile};
use crate::label_rows::LabelRows;
use crate::labels::{TaskParts, add_task};
use crate::splits::read_listed;
use crate::{Error, Result, invalid};

pub(super) fn is_at(folder: &Path) -> bool {
    folder.join("meta.pt").exists() && folder.join("processed/paper").is_dir()
}

pub(super) fn read(root: &Path, builder: &mut Builder<'_>) -> Result<()> {
    builder.options.refuse(&["--label", "--split-name"], "MAG240M")?;
    let (meta, papers) = (TorchFile::open(&root.join("meta.pt"))?, root.join("processed/paper"));
    let count = |key| meta.count(meta.get(meta.root(), key)?);
    for name in ["paper", "author", "institution"] {
        builder.add_node_type(name, count(name)?, &meta.path)?;
    }
    let paper = builder.node_type("paper", &meta.path)?;
    builder.add_features(paper, Numbers::npy(&papers.join("node_feat.npy"))?)?;

    let labels = Numbers::npy(&papers.join("node_label.npy"))?;
    let labels = LabelRows::read_per_node(labels, paper, builder)?;
    let file = TorchFile::open(&root.join("split_dict.pt"))?;
    let test = if file.root().get("test-whole").is_some() { "test-whole" } else { "test" };
    let [train, valid, test] = ["train", "valid", test]
        .map(|key| read_listed(file.array_at(file.root(), key)?.into(), paper, builder));
    let times = match builder.options.split_by.as_deref() {
        Some("year" | "node_year") => Some(Numbers::npy(&papers.join("node_year.npy"))?),
        Some(other) => {
            return Err(Error::Usage(format!("--split-by {other}: MAG240M has only 'year'")));
        }
        None => None,
    };
    let task = TaskParts::new(paper, labels, Some([train?, valid?, test?]));
    add_task(
        builder,
        TaskParts { times, declared: Some((count("num_classes")?, &meta.path)), ..task },
    )?;

    let relations = relation_folders(&root.join("processed"), "___");
    if relations.is_empty() {
        return Err(invalid(
            root.join("processed"),
            "there is no folder of edges, such as paper___cites___paper",
        ));
    }
    for (folder, names) in relations {
        let triplet = builder.triplet(names.each_ref().map(String::as_str), &folder)?;
        builder.add_edges(
            triplet,
            ArrayFile::npy(&folder.join("edge_index.npy"))?.edges_in_columns()?.into(),
        );
    }
    Ok(())
}
