//! The CSV layout of the Open Graph Benchmark's node property sets, homogeneous and typed.

use std::fs;
use std::path::{Path, PathBuf};

use graphmill_dataset::Split;

use crate::builder::{Builder, DEFAULT_NODE_TYPE, DEFAULT_RELATION};
use crate::labels::{LabelRows, SplitNodes, add_task};
use crate::numbers::Numbers;
use crate::text_file::TextFile;
use crate::{Error, Options, Result, invalid};

pub(crate) fn read(root: &Path, builder: &mut Builder<'_>, options: &Options) -> Result<()> {
    let split = choose_split(root, options.split_name.as_deref())?;
    let raw = root.join("raw");
    if raw.join("data.npz").exists() {
        return Err(invalid(root, "this is OGB's binary layout; only its CSV layout can be read"));
    }
    match find(&raw, "num-node-dict") {
        Some(counts) => read_typed(&raw, &counts, split.as_deref(), builder),
        None => read_homogeneous(&raw, split.as_deref(), builder),
    }
}

fn read_homogeneous(raw: &Path, split: Option<&Path>, builder: &mut Builder<'_>) -> Result<()> {
    let counts = require(raw, "num-node-list")?;
    let node_type = builder.add_node_type(DEFAULT_NODE_TYPE, read_count(&counts)?, &counts)?;
    read_features(raw, node_type, builder)?;
    read_task(raw, split, node_type, builder)?;
    read_relation(raw, [DEFAULT_NODE_TYPE, DEFAULT_RELATION, DEFAULT_NODE_TYPE], &counts, builder)
}

fn read_typed(
    raw: &Path,
    counts: &Path,
    split: Option<&Path>,
    builder: &mut Builder<'_>,
) -> Result<()> {
    let rows = TextFile::open(counts.into())?.cells()?;
    let (names, numbers) = match &rows[..] {
        [names, numbers] if names.len() == numbers.len() => (names, numbers),
        _ => {
            return Err(invalid(
                counts,
                "expected a line of node types and a line of their counts",
            ));
        }
    };
    let mut labelled = Vec::new();
    for (name, number) in names.iter().zip(numbers) {
        let node_type = builder.add_node_type(name, parse_count(number, counts)?, counts)?;
        read_features(&raw.join("node-feat").join(name), node_type, builder)?;
        if find(&raw.join("node-label").join(name), "node-label").is_some() {
            labelled.push((node_type, name));
        }
    }
    // Several types may have labels; the task is on the one that has a split.
    labelled.sort_by_key(|(_, name)| !split.is_some_and(|split| split.join(name).is_dir()));
    match labelled.first() {
        Some(&(node_type, name)) => {
            if labelled.len() > 1 {
                builder
                    .notes
                    .push(format!("several node types have labels; those of '{name}' are taken"));
            }
            let split = split.map(|split| split.join(name));
            read_task(&raw.join("node-label").join(name), split.as_deref(), node_type, builder)?;
        }
        None if split.is_some() => {
            return Err(invalid(
                raw.join("node-label"),
                "there is a split, but no node type has labels here",
            ));
        }
        None => {}
    }

    let list = require(raw, "triplet-type-list")?;
    for row in TextFile::open(list.clone())?.cells()? {
        let [source, name, destination] = &row[..] else {
            return Err(invalid(
                list,
                "expected source type, relation and destination type on each line",
            ));
        };
        let folder = raw.join("relations").join(row.join("___"));
        read_relation(&folder, [source, name, destination], &list, builder)?;
    }
    Ok(())
}

fn read_features(folder: &Path, node_type: usize, builder: &mut Builder<'_>) -> Result<()> {
    match find(folder, "node-feat") {
        Some(path) => builder.add_features(node_type, Numbers::text(path)?),
        None => Ok(()),
    }
}

fn read_relation(
    folder: &Path,
    names: [&str; 3],
    origin: &Path,
    builder: &mut Builder<'_>,
) -> Result<()> {
    let triplet = builder.triplet(names, origin)?;
    let path = require(folder, "edge")?;
    let declared = find(folder, "num-edge-list").map(|path| read_count(&path)).transpose()?;
    let edges = builder.add_edges(triplet, Numbers::text(path.clone())?)?;
    if find(folder, "edge-feat").is_some() {
        builder.notes.push(format!("the edge features of {} are left out", names.join(":")));
    }
    match declared {
        Some(declared) if declared != edges => {
            Err(invalid(path, format!("{edges} edges, but num-edge-list says {declared}")))
        }
        _ => Ok(()),
    }
}

fn read_task(
    folder: &Path,
    split: Option<&Path>,
    node_type: usize,
    builder: &mut Builder<'_>,
) -> Result<()> {
    if split.is_none() && find(folder, "node-label").is_none() {
        return Ok(());
    }
    let path = require(folder, "node-label")?;
    let labels = LabelRows::read(Numbers::text(path.clone())?, builder)?;
    builder.expect_rows(node_type, labels.rows() as u64, &path)?;
    if labels.ends_in_an_empty_column() {
        return Err(invalid(
            path,
            "the last column has no label at all; remove it, or the comma that ends each line",
        ));
    }
    let mut splits: [SplitNodes; 3] = Default::default();
    if let Some(folder) = split {
        for (split, nodes) in Split::ALL.into_iter().zip(&mut splits) {
            *nodes = SplitNodes::read(
                Numbers::text(require(folder, split.name())?)?,
                node_type,
                builder,
            )?;
        }
    }
    add_task(builder, node_type, &labels, splits, None, None)
}

fn choose_split(root: &Path, wanted: Option<&str>) -> Result<Option<PathBuf>> {
    let folder = root.join("split");
    let entries = fs::read_dir(&folder).into_iter().flatten().flatten();
    let mut names: Vec<String> = entries
        .filter(|entry| entry.path().is_dir())
        .map(|entry| entry.file_name().to_string_lossy().into_owned())
        .filter(|name| !name.starts_with('.'))
        .collect();
    names.sort();
    let (place, known) = (folder.display(), names.join(", "));
    match (wanted, &names[..]) {
        (None, []) => Ok(None),
        (None, [only]) => Ok(Some(folder.join(only))),
        (None, _) => Err(Error::Usage(format!(
            "{place} holds several splits ({known}); choose one with `graphmill import --split-name`"
        ))),
        (Some(name), _) if names.iter().any(|known| known == name) => Ok(Some(folder.join(name))),
        (Some(name), _) => {
            Err(Error::Usage(format!("--split-name {name}: the splits in {place} are [{known}]")))
        }
    }
}

/// OGB gzips every table; people unpack them to have a look.
fn find(folder: &Path, stem: &str) -> Option<PathBuf> {
    let mut candidates =
        ["csv.gz", "csv"].into_iter().map(|it| folder.join(format!("{stem}.{it}")));
    candidates.find(|path| path.symlink_metadata().is_ok())
}

fn require(folder: &Path, stem: &str) -> Result<PathBuf> {
    let missing = || {
        invalid(
            folder.join(format!("{stem}.csv.gz")),
            "the file is missing, and OGB's layout needs it",
        )
    };
    find(folder, stem).ok_or_else(missing)
}

fn read_count(path: &Path) -> Result<u64> {
    match &TextFile::open(path.into())?.cells()?.concat()[..] {
        [count] => parse_count(count, path),
        cells => Err(invalid(
            path,
            format!("expected one count, for one graph, but found {} values", cells.len()),
        )),
    }
}

fn parse_count(text: &str, path: &Path) -> Result<u64> {
    let whole = <i64 as crate::numbers::Number>::from_text(text);
    let count = whole.and_then(|count| u64::try_from(count).ok());
    count.ok_or_else(|| {
        invalid(path, format!("{:?} is not a count", text.chars().take(40).collect::<String>()))
    })
}
