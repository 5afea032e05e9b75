//! The labels and splits of an OGB folder.

use std::path::{Path, PathBuf};

use graphmill_dataset::Split;

use super::ogb_facts::Facts;
use super::ogb_files::require;
use super::subfolders;
use crate::builder::Builder;
use crate::files::{Numbers, TorchFile};
use crate::label_rows::LabelRows;
use crate::labels::{TaskParts, add_task};
use crate::splits::read_listed;
use crate::{Error, Result, invalid};

pub(super) struct TaskReader<'a> {
    root: &'a Path,
    facts: Option<&'static Facts>,
    /// The folder of the split that is taken.
    pub split: Option<PathBuf>,
}

impl<'a> TaskReader<'a> {
    pub fn new(
        root: &'a Path,
        facts: Option<&'static Facts>,
        builder: &Builder<'_>,
    ) -> Result<Self> {
        let split = choose_split(root, facts.map(|it| it.split), builder)?;
        Ok(Self { root, facts, split })
    }

    /// `column` opens another array of the nodes by its name, if there is one.
    pub fn read(
        &self,
        (node_type, type_name): (usize, Option<&str>),
        labels: Numbers,
        column: impl Fn(&str) -> Result<Option<Numbers>>,
        builder: &mut Builder<'_>,
    ) -> Result<()> {
        let path = labels.path().to_owned();
        let labels = LabelRows::read_per_node(labels, node_type, builder)?;
        if labels.ends_in_an_empty_column() {
            let problem =
                "the last column has no label at all; remove it, or the comma that ends each line";
            return Err(invalid(path, problem));
        }
        let times = builder.options.split_by.as_ref().map(|name| {
            let found =
                column(name)?.map_or_else(|| column(&format!("node_{name}")), |it| Ok(Some(it)))?;
            found.ok_or_else(|| {
                Error::Usage(format!(
                    "--split-by {name}: {} has no such array",
                    self.root.display()
                ))
            })
        });
        let splits = self.split.as_ref().map(|folder| {
            let [train, valid, test] = Split::ALL.map(|split| {
                read_listed(open_split(folder, split, type_name)?, node_type, builder)
            });
            Ok::<_, Error>([train?, valid?, test?])
        });
        let declared = self.facts.map(|facts| (facts.classes, self.root));
        let (times, task) =
            (times.transpose()?, TaskParts::new(node_type, labels, splits.transpose()?));
        add_task(builder, TaskParts { times, declared, ..task })
    }
}

/// The folder of the split that is asked for, or else of the `usual` or the only one.
pub(super) fn choose_split(
    root: &Path,
    usual: Option<&str>,
    builder: &Builder<'_>,
) -> Result<Option<PathBuf>> {
    // PyG's own copy of ogbn-mag has the splits among the raw files.
    let folder = root.join(if root.join("raw/split").is_dir() { "raw/split" } else { "split" });
    let names = if builder.options.makes_split() { Vec::new() } else { subfolders(&folder) };
    let usual = usual.filter(|usual| names.iter().any(|it| it == usual));
    let (place, known) = (folder.display(), names.join(", "));
    let split = match (builder.options.split_name.as_deref().or(usual), &names[..]) {
        (None, []) => None,
        (None, [only]) => Some(folder.join(only)),
        (None, _) => {
            return Err(Error::Usage(format!(
                "{place} holds several splits ({known}); choose one with `graphmill import --split-name`"
            )));
        }
        (Some(name), _) if names.iter().any(|known| known == name) => Some(folder.join(name)),
        (Some(name), _) => {
            return Err(Error::Usage(format!(
                "--split-name {name}: the splits in {place} are [{known}]"
            )));
        }
    };
    Ok(split)
}

fn open_split(folder: &Path, split: Split, node_type: Option<&str>) -> Result<Numbers> {
    let pickled = folder.join("split_dict.pt");
    if !pickled.exists() {
        return Numbers::text(&require(&folder.join(node_type.unwrap_or_default()), split.name())?);
    }
    let file = TorchFile::open(&pickled)?;
    let nodes = file.get(file.root(), split.name())?;
    Ok(file.array(node_type.and_then(|name| nodes.get(name)).unwrap_or(nodes))?.into())
}
