//! GraphBolt's `OnDiskDataset` folder, as it is before DGL preprocesses it.

use std::path::{Path, PathBuf};

use graphmill_dataset::durable;
use serde::Deserialize;

use crate::builder::{Builder, DEFAULT_NODE_TYPE, DEFAULT_RELATION};
use crate::labels::{LabelRows, SplitNodes, add_task};
use crate::npy_file::NpyFile;
use crate::numbers::Numbers;
use crate::{Result, invalid};

pub(crate) const METADATA: &str = "metadata.yaml";

// Lists are optional because writers leave keys out or set them to null.
#[derive(Deserialize)]
struct Metadata {
    graph: Option<Graph>,
    feature_data: Option<Vec<Entry>>,
    tasks: Option<Vec<Task>>,
}

#[derive(Deserialize)]
struct Graph {
    nodes: Vec<Nodes>,
    edges: Option<Vec<Entry>>,
}

#[derive(Deserialize)]
struct Nodes {
    r#type: Option<String>,
    num: u64,
}

/// An array on disk: edges, a feature, or part of a set.
#[derive(Deserialize)]
struct Entry {
    domain: Option<String>,
    r#type: Option<String>,
    name: Option<String>,
    format: String,
    path: PathBuf,
}

#[derive(Deserialize)]
struct Task {
    num_classes: Option<u64>,
    train_set: Option<Vec<Set>>,
    validation_set: Option<Vec<Set>>,
    test_set: Option<Vec<Set>>,
}

#[derive(Deserialize)]
struct Set {
    r#type: Option<String>,
    data: Vec<Entry>,
}

struct Reader<'a, 'b> {
    root: &'a Path,
    metadata: PathBuf,
    builder: &'a mut Builder<'b>,
    /// What an entry without a type refers to: the node type, if there is just one.
    only_type: Option<String>,
}

fn read_metadata(path: &Path) -> Result<Metadata> {
    serde_saphyr::from_str(&durable::read_text(path)?)
        .map_err(|error| invalid(path, error.without_snippet().to_string()))
}

/// The metadata, and every file that it names.
pub(crate) fn parts(root: &Path) -> Vec<PathBuf> {
    let mut parts = vec![root.join(METADATA)];
    if let Ok(Metadata { graph, feature_data, tasks }) = read_metadata(&parts[0]) {
        let sets = tasks
            .into_iter()
            .flatten()
            .flat_map(|it| [it.train_set, it.validation_set, it.test_set]);
        let entries = [graph.and_then(|graph| graph.edges), feature_data].into_iter().flatten();
        let entries = entries.chain(sets.flatten().flatten().map(|set| set.data));
        parts.extend(entries.flatten().map(|entry| root.join(entry.path)));
    }
    parts
}

pub(crate) fn read(root: &Path, builder: &mut Builder<'_>) -> Result<()> {
    let path = root.join(METADATA);
    let metadata = read_metadata(&path)?;
    let Some(graph) = metadata.graph else {
        return Err(invalid(
            path,
            "there is no 'graph' with raw edges; preprocessed folders cannot be read",
        ));
    };
    let names: Vec<_> =
        graph.nodes.iter().map(|it| it.r#type.as_deref().unwrap_or(DEFAULT_NODE_TYPE)).collect();
    if names.is_empty() {
        return Err(invalid(path, "graph.nodes is empty"));
    }
    for (name, nodes) in names.iter().zip(&graph.nodes) {
        builder.add_node_type(name, nodes.num, &path)?;
    }

    let only_type = (names.len() == 1).then(|| names[0].to_owned());
    let mut reader = Reader { root, metadata: path, builder, only_type };
    reader.features(&metadata.feature_data.unwrap_or_default(), &names)?;
    let tasks = metadata.tasks.unwrap_or_default();
    if tasks.len() > 1 {
        reader.builder.notes.push(format!("the first of {} tasks is taken", tasks.len()));
    }
    tasks.first().map_or(Ok(()), |task| reader.task(task))?;
    graph.edges.iter().flatten().try_for_each(|entry| reader.edges(entry))
}

impl Reader<'_, '_> {
    fn error(&self, problem: impl Into<String>) -> crate::Error {
        invalid(&self.metadata, problem)
    }

    fn node_type(&self, name: &Option<String>) -> Result<usize> {
        let name = name.as_ref().or(self.only_type.as_ref());
        let name =
            name.ok_or_else(|| self.error("in a typed graph, every entry needs a 'type'"))?;
        self.builder.node_type(name, &self.metadata)
    }

    fn open(&self, entry: &Entry) -> Result<Numbers> {
        let path = self.root.join(&entry.path);
        match entry.format.as_str() {
            "numpy" => Numbers::npy(path),
            "csv" => Numbers::text(path),
            other => Err(invalid(
                path,
                format!(
                    "format '{other}' cannot be read; save it with numpy.save, as format 'numpy'"
                ),
            )),
        }
    }

    fn features(&mut self, entries: &[Entry], type_names: &[&str]) -> Result<()> {
        let mut by_type = vec![Vec::new(); type_names.len()];
        let mut left_out = Vec::new();
        for entry in entries {
            match entry.domain.as_deref() {
                Some("node") => by_type[self.node_type(&entry.r#type)?].push(entry),
                _ => left_out.push(entry),
            }
        }
        for (node_type, mut entries) in by_type.into_iter().enumerate() {
            let chosen = match entries.iter().position(|it| it.name.as_deref() == Some("feat")) {
                Some(at) => entries.remove(at),
                None if entries.is_empty() => continue,
                // Any other name could be the labels, which must never become the input.
                None => {
                    let (name, found) = (type_names[node_type], names_of(&entries));
                    let note = format!(
                        "'{name}' has no feature named 'feat', so it has none; rename one of {found} to use it"
                    );
                    self.builder.notes.push(note);
                    continue;
                }
            };
            self.builder.add_features(node_type, self.open(chosen)?)?;
            left_out.extend(entries);
        }
        if !left_out.is_empty() {
            self.builder.notes.push(format!("left out of feature_data: {}", names_of(&left_out)));
        }
        Ok(())
    }

    fn edges(&mut self, entry: &Entry) -> Result<()> {
        let names: Vec<&str> = match (&entry.r#type, &self.only_type) {
            (Some(triplet), _) => triplet.split(':').collect(),
            (None, Some(only)) => vec![only, DEFAULT_RELATION, only],
            (None, None) => Vec::new(),
        };
        let names = names
            .try_into()
            .map_err(|_| self.error("each edge 'type' must be source:relation:destination"))?;
        let triplet = self.builder.triplet(names, &self.metadata)?;
        let table = match self.open(entry)? {
            Numbers::Npy(file) if matches!(file.header.shape[..], [2, _]) => {
                Numbers::Npy(file.transposed())
            }
            Numbers::Npy(NpyFile { path, header, .. }) => {
                return Err(invalid(
                    path,
                    format!("expected edges of shape (2, E), found {:?}", header.shape),
                ));
            }
            text => text,
        };
        self.builder.add_edges(triplet, table).map(drop)
    }

    fn task(&mut self, task: &Task) -> Result<()> {
        let mut target = None;
        let mut labels: Option<LabelRows> = None;
        let mut splits: [SplitNodes; 3] = Default::default();
        for (sets, split) in
            [&task.train_set, &task.validation_set, &task.test_set].into_iter().zip(&mut splits)
        {
            let sets = sets.as_deref().unwrap_or_default();
            let Some(set) = sets.first() else { continue };
            let node_type = self.node_type(&set.r#type)?;
            if sets.len() > 1 || *target.get_or_insert(node_type) != node_type {
                return Err(
                    self.error("the task is on several node types; graphmill trains on one")
                );
            }
            let named = |names: &[&str]| {
                set.data.iter().find(|it| names.contains(&it.name.as_deref().unwrap_or("")))
            };
            let seeds = named(&["seeds", "seed_nodes"]).ok_or_else(|| {
                self.error("a set has no 'seeds'; only node classification tasks can be read")
            })?;
            *split = SplitNodes::read(self.open(seeds)?, node_type, self.builder)?;

            let Some(entry) = named(&["labels"]) else { continue };
            let (path, rows) =
                (self.root.join(&entry.path), LabelRows::read(self.open(entry)?, self.builder)?);
            if rows.rows() != split.nodes.len() {
                return Err(invalid(
                    path,
                    format!("{} labels for {} seeds", rows.rows(), split.nodes.len()),
                ));
            }
            if rows.rows() == 0 {
                continue;
            }
            let count = self.builder.count(node_type) as usize;
            let all = labels.get_or_insert_with(|| LabelRows::unknown(count, rows.width()));
            if all.width() != rows.width() {
                return Err(invalid(
                    path,
                    format!(
                        "{} label columns, but an earlier set has {}",
                        rows.width(),
                        all.width()
                    ),
                ));
            }
            if let Some(node) = all.assign(&split.nodes, &rows) {
                return Err(invalid(path, format!("node {node} is given two different labels")));
            }
        }
        let Some(node_type) = target else { return Ok(()) };
        let labels =
            labels.unwrap_or_else(|| LabelRows::unknown(self.builder.count(node_type) as usize, 1));
        let declared = task.num_classes.map(|count| (count, self.metadata.as_path()));
        add_task(self.builder, node_type, &labels, splits, declared, None)
    }
}

fn names_of(entries: &[&Entry]) -> String {
    let names = entries.iter().map(|entry| format!("{:?}", entry.name.as_deref().unwrap_or("")));
    names.collect::<Vec<_>>().join(", ")
}
