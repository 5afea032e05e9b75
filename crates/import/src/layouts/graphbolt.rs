//! GraphBolt's `OnDiskDataset` folder, before or after DGL preprocesses it.

use std::path::{Path, PathBuf};

use graphmill_dataset::Split;
use serde::Deserialize;

use super::fused_csc::FusedCsc;
use super::read_yaml;
use crate::builder::{Builder, DEFAULT_NODE_TYPE, DEFAULT_RELATION};
use crate::edge_arrays::NamedArrays;
use crate::files::{ArrayFile, Numbers, TorchFile};
use crate::label_rows::LabelRows;
use crate::labels::{TaskParts, add_task};
use crate::splits::{SplitNodes, read_listed};
use crate::{Error, ImportOptions, Result, TaskType, invalid};

const METADATA: &str = "metadata.yaml";
const PREPROCESSED: &str = "preprocessed";
/// What a set may call its pairs. Older releases of DGL have the second name.
pub(super) const PAIR_NAMES: [&str; 2] = ["seeds", "node_pairs"];

// Lists are optional because writers leave keys out or set them to null.
#[derive(Deserialize)]
pub(super) struct Metadata {
    graph: Option<Graph>,
    graph_topology: Option<Topology>,
    feature_data: Option<Vec<Entry>>,
    tasks: Option<Vec<Task>>,
}

#[derive(Deserialize)]
struct Graph {
    nodes: Vec<Nodes>,
    edges: Option<Vec<Entry>>,
}

#[derive(Deserialize)]
struct Topology {
    path: PathBuf,
}

#[derive(Deserialize)]
struct Nodes {
    r#type: Option<String>,
    num: u64,
}

/// An array on disk: edges, a feature, or part of a set.
#[derive(Deserialize)]
pub(super) struct Entry {
    domain: Option<String>,
    r#type: Option<String>,
    name: Option<String>,
    format: String,
    path: PathBuf,
}

#[derive(Deserialize)]
pub(super) struct Task {
    name: Option<String>,
    num_classes: Option<u64>,
    train_set: Option<Vec<Set>>,
    validation_set: Option<Vec<Set>>,
    test_set: Option<Vec<Set>>,
}

#[derive(Deserialize)]
pub(super) struct Set {
    pub r#type: Option<String>,
    data: Vec<Entry>,
}

struct Reader<'a, 'b> {
    root: &'a Path,
    metadata: PathBuf,
    builder: &'a mut Builder<'b>,
    /// What an entry without a type refers to: the node type, if there is just one.
    only_type: Option<String>,
    named: NamedArrays,
}

impl Entry {
    pub fn open(&self, root: &Path) -> Result<Numbers> {
        let path = root.join(&self.path);
        match self.format.as_str() {
            "numpy" => Numbers::npy(&path),
            "csv" => Numbers::text(&path),
            "torch" => TorchFile::open(&path)?.root_array().map(Numbers::Array),
            other => Err(invalid(path, format!("the format '{other}' is not numpy, torch or csv"))),
        }
    }
}

impl Set {
    /// Its array that has one of `names`.
    pub fn named(&self, names: &[&str]) -> Option<&Entry> {
        self.data.iter().find(|entry| names.contains(&entry.name.as_deref().unwrap_or("")))
    }
}

impl Task {
    pub fn sets(&self, split: Split) -> &[Set] {
        let sets = [&self.train_set, &self.validation_set, &self.test_set][split as usize];
        sets.as_deref().unwrap_or_default()
    }

    /// Whether its seeds are pairs. A file that cannot be read is left for a reader to report.
    fn is_on_links(&self, root: &Path) -> bool {
        let first = Split::ALL.into_iter().find_map(|split| self.sets(split).first());
        let seeds = first.and_then(|set| set.named(&PAIR_NAMES));
        seeds.is_some_and(|seeds| matches!(seeds.open(root).and_then(|mut it| it.width()), Ok(2)))
    }
}

impl Metadata {
    /// The task that `options` name, or else the first, or the first on links if those are asked for.
    pub fn task(&self, root: &Path, options: &ImportOptions) -> Result<Option<&Task>> {
        let mut tasks = self.tasks.iter().flatten();
        let Some(name) = &options.task_name else {
            let wants_links = options.task == Some(TaskType::Link);
            return Ok(tasks.find(|task| !wants_links || task.is_on_links(root)));
        };
        let names: Vec<_> = tasks.clone().filter_map(|task| task.name.as_deref()).collect();
        let unknown =
            || Error::Usage(format!("--task-name {name}: the tasks are [{}]", names.join(", ")));
        tasks.find(|task| task.name.as_ref() == Some(name)).map(Some).ok_or_else(unknown)
    }

    /// Says which `task` is taken, if there was a choice that `options` left open.
    pub fn note_on_choice(&self, task: &Task, options: &ImportOptions) -> Option<String> {
        let tasks = self.tasks.as_deref().unwrap_or_default();
        if tasks.len() < 2 || options.task_name.is_some() {
            return None;
        }
        let which = if std::ptr::eq(task, &tasks[0]) { "the first" } else { "the first on links" };
        Some(format!("{which} of {} tasks is taken; --task-name picks another", tasks.len()))
    }

    /// Every file that it names.
    fn files(&self) -> impl Iterator<Item = &Path> {
        let tasks = self.tasks.iter().flatten();
        let sets = tasks.flat_map(|it| [&it.train_set, &it.validation_set, &it.test_set]);
        let edges = self.graph.iter().flat_map(|graph| &graph.edges);
        let entries =
            edges.chain(&self.feature_data).chain(sets.flatten().flatten().map(|set| &set.data));
        let topology = self.graph_topology.iter().map(|it| it.path.as_path());
        entries.flatten().map(|entry| entry.path.as_path()).chain(topology)
    }
}

pub(super) fn is_at(folder: &Path) -> bool {
    folder.join(METADATA).exists() || folder.join(PREPROCESSED).join(METADATA).exists()
}

/// The folder that paths start from, the metadata to read, and where that lies. The raw files come
/// first if they are all there, since they may have changed after DGL last saw them.
pub(super) fn choose(folder: &Path) -> Result<(PathBuf, Metadata, PathBuf)> {
    let (own, preprocessed) = (folder.join(METADATA), folder.join(PREPROCESSED).join(METADATA));
    let is_whole = |it: &Metadata| it.files().all(|path| folder.join(path).exists());
    let (metadata, path) = match read_yaml::<Metadata>(&own) {
        Ok(metadata) if is_whole(&metadata) => (metadata, own),
        _ if preprocessed.exists() => (read_yaml(&preprocessed)?, preprocessed),
        metadata => (metadata?, own),
    };
    let is_inside = folder.canonicalize().is_ok_and(|it| it.ends_with(PREPROCESSED));
    let root =
        if is_inside && metadata.graph.is_none() { folder.join("..") } else { folder.into() };
    Ok((root, metadata, path))
}

pub(super) fn parts(folder: &Path) -> Vec<PathBuf> {
    let Ok((root, metadata, path)) = choose(folder) else { return Vec::new() };
    metadata.files().map(|file| root.join(file)).chain([path]).collect()
}

/// Whether the task that `options` pick is one on links.
pub(super) fn is_task_on_links(folder: &Path, options: &ImportOptions) -> Result<bool> {
    let (root, metadata, _) = choose(folder)?;
    Ok(metadata.task(&root, options)?.is_some_and(|task| task.is_on_links(&root)))
}

pub(super) fn read(folder: &Path, builder: &mut Builder<'_>) -> Result<()> {
    builder.options.refuse(&["--label", "--split-name"], "a GraphBolt folder")?;
    let (root, metadata, path) = choose(folder)?;
    let (node_types, topology) = match (&metadata.graph, &metadata.graph_topology) {
        (Some(graph), _) => {
            let name = |it: &Nodes| it.r#type.as_deref().unwrap_or(DEFAULT_NODE_TYPE).to_owned();
            (graph.nodes.iter().map(|it| (name(it), it.num)).collect(), None)
        }
        (None, Some(topology)) => {
            let graph = FusedCsc::open(&root.join(&topology.path))?;
            (graph.node_types(), Some(graph))
        }
        (None, None) => return Err(invalid(path, "there is no 'graph' and no 'graph_topology'")),
    };
    let names: Vec<_> = node_types.iter().map(|(name, _)| name.as_str()).collect();
    if names.is_empty() {
        return Err(invalid(path, "graph.nodes is empty"));
    }
    for (name, count) in &node_types {
        builder.add_node_type(name, *count, &path)?;
    }

    let only_type = (names.len() == 1).then(|| names[0].to_owned());
    if topology.is_some() {
        let flags = ["--edge-features", "--edge-weight", "--edge-time"];
        builder.options.refuse(&flags, "a GraphBolt folder that lacks its raw edges")?;
    }
    let named = NamedArrays::of(&builder.options)?;
    let mut reader = Reader { root: &root, metadata: path, builder, only_type, named };
    let features = metadata.feature_data.as_deref().unwrap_or_default();
    reader.features(features, &names)?;
    let task = metadata.task(&root, &reader.builder.options)?;
    if let Some(task) = task.filter(|_| reader.builder.staged.is_none()) {
        reader.builder.notes.extend(metadata.note_on_choice(task, &reader.builder.options));
        reader.task(task, features)?;
    }
    let mut edges = metadata.graph.iter().flat_map(|graph| graph.edges.iter().flatten());
    edges.try_for_each(|entry| reader.edges(entry, features))?;
    reader.named.check_found()?;
    topology.map_or(Ok(()), |graph| graph.add_relations(builder))
}

impl Reader<'_, '_> {
    fn error(&self, problem: impl Into<String>) -> Error {
        invalid(&self.metadata, problem)
    }

    fn node_type(&self, name: &Option<String>) -> Result<usize> {
        let name = name.as_ref().or(self.only_type.as_ref());
        let name =
            name.ok_or_else(|| self.error("in a typed graph, every entry needs a 'type'"))?;
        self.builder.node_type(name, &self.metadata)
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
            let open = |name: &str| open_named(entries.iter().copied(), name, self.root);
            self.named.add_times(node_type, &open, self.builder)?;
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
            self.builder.add_features(node_type, chosen.open(self.root)?)?;
            left_out.extend(entries);
        }
        left_out.retain(|entry| !entry.name.as_ref().is_some_and(|name| self.named.includes(name)));
        if !left_out.is_empty() {
            let mut note = format!("left out of feature_data: {}", names_of(&left_out));
            if left_out.iter().any(|entry| entry.domain.as_deref() == Some("edge")) {
                note +=
                    " (import --edge-features, --edge-weight and --edge-time take those of edges)";
            }
            self.builder.notes.push(note);
        }
        Ok(())
    }

    fn edges(&mut self, entry: &Entry, features: &[Entry]) -> Result<()> {
        let names: Vec<&str> = match (&entry.r#type, &self.only_type) {
            (Some(triplet), _) => triplet.split(':').collect(),
            (None, Some(only)) => vec![only, DEFAULT_RELATION, only],
            (None, None) => Vec::new(),
        };
        let names = names
            .try_into()
            .map_err(|_| self.error("each edge 'type' must be source:relation:destination"))?;
        let triplet = self.builder.triplet(names, &self.metadata)?;
        let table = match entry.open(self.root)? {
            Numbers::Array(array) => ArrayFile::edges_in_columns(array)?.into(),
            text => text,
        };
        let own = features
            .iter()
            .filter(|it| it.domain.as_deref() == Some("edge") && it.r#type == entry.r#type);
        let data = self.named.of_edges(&|name| open_named(own.clone(), name, self.root))?;
        self.builder.add_edges_with(triplet, table, data)
    }

    /// The feature that `--split-by` names.
    fn times(&self, node_type: usize, features: &[Entry]) -> Result<Option<Numbers>> {
        let Some(name) = &self.builder.options.split_by else { return Ok(None) };
        let is_own = |it: &&Entry| {
            it.domain.as_deref() == Some("node")
                && self.node_type(&it.r#type).ok() == Some(node_type)
        };
        let own: Vec<_> = features.iter().filter(is_own).collect();
        match own.iter().find(|it| it.name.as_ref() == Some(name)) {
            Some(entry) => entry.open(self.root).map(Some),
            None => Err(Error::Usage(format!(
                "--split-by {name}: the features are [{}]",
                names_of(&own)
            ))),
        }
    }

    fn task(&mut self, task: &Task, features: &[Entry]) -> Result<()> {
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
            let seeds = set.named(&["seeds", "seed_nodes"]).ok_or_else(|| {
                self.error("a set has no 'seeds'; only tasks on nodes or on links can be read")
            })?;
            *split = read_listed(seeds.open(self.root)?, node_type, self.builder)?;

            let Some(entry) = set.named(&["labels"]) else { continue };
            let (path, rows) = (
                self.root.join(&entry.path),
                LabelRows::read(entry.open(self.root)?, self.builder)?,
            );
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
            let bytes_per_node = rows.bytes() / rows.rows() as u64;
            self.builder.budget().spare(count as u64 * bytes_per_node, "holding the labels")?;
            let all = labels.get_or_insert_with(|| rows.blank(count));
            if all.kind != rows.kind && all.width == rows.width {
                let problem = "only some sets have labels with fractions; set --task to regression";
                return Err(invalid(path, problem));
            }
            if all.width != rows.width {
                return Err(invalid(
                    path,
                    format!("{} label columns, but an earlier set has {}", rows.width, all.width),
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
        let (times, task) =
            (self.times(node_type, features)?, TaskParts::new(node_type, labels, Some(splits)));
        add_task(self.builder, TaskParts { declared, times, ..task })
    }
}

fn open_named<'a>(
    mut entries: impl Iterator<Item = &'a Entry>,
    name: &str,
    root: &Path,
) -> Result<Option<Numbers>> {
    entries.find(|it| it.name.as_deref() == Some(name)).map(|it| it.open(root)).transpose()
}

fn names_of(entries: &[&Entry]) -> String {
    let names = entries.iter().map(|entry| format!("{:?}", entry.name.as_deref().unwrap_or("")));
    names.collect::<Vec<_>>().join(", ")
}
