//! Delta, Iceberg and Hudi tables. Their folders keep the files of rows that were deleted or
//! rewritten, so to read every file would bring those rows back.
//!
//! Delta's log is replayed to find the live files. Iceberg and Hudi are refused.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};

use graphmill_base::IoContext;
use percent_encoding::percent_decode_str;
use serde::Deserialize;
use serde::de::IgnoredAny;

use crate::files::{Lines, source_files_in};
use crate::{Error, Result, invalid};

const DELTA_LOG: &str = "_delta_log";
/// Features of Delta that change nothing for us, or that are refused where they are put to use.
const KNOWN_FEATURES: [&str; 6] = [
    "columnMapping",
    "deletionVectors",
    "timestampNtz",
    "typeWidening",
    "v2Checkpoint",
    "vacuumProtocolCheck",
];

/// A line of Delta's log. It has one of these keys, or one that says nothing about the rows.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Action {
    add: Option<DataFile>,
    remove: Option<DataFile>,
    meta_data: Option<Settings>,
    protocol: Option<Protocol>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct DataFile {
    /// From the table's folder, encoded as in a URL.
    path: String,
    /// Marks some of the file's rows as deleted.
    deletion_vector: Option<IgnoredAny>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Settings {
    partition_columns: Vec<String>,
    configuration: BTreeMap<String, Option<String>>,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Protocol {
    min_reader_version: u32,
    reader_features: Option<Vec<String>>,
}

/// A Delta table as its latest commit left it.
#[derive(Default)]
struct Snapshot {
    /// By their decoded paths.
    files: BTreeMap<PathBuf, DataFile>,
    settings: Settings,
    protocol: Protocol,
}

/// The files that hold the rows of a table.
pub(super) struct LiveFiles {
    pub files: Vec<PathBuf>,
    /// Whether a Delta log chose them. Their names are then random, and their columns may differ.
    pub are_of_delta: bool,
}

pub(super) fn live_files_in(folder: &Path) -> Result<LiveFiles> {
    let mut are_of_delta = false;
    let mut files = source_files_in(folder)?;
    let real_folder = folder.canonicalize().cannot("open", folder)?;
    let real = |file: &Path| real_folder.join(file.strip_prefix(folder).unwrap_or(file));
    for root in possible_roots(&real_folder, files.iter().map(|file| real(file))) {
        refuse_iceberg_and_hudi(&root)?;
        if !root.join(DELTA_LOG).is_dir() {
            continue;
        }
        are_of_delta = true;
        let mut live = Snapshot::read(&root)?.live_files(&root)?;
        live.retain(|file| file.starts_with(&real_folder));
        files.retain(|file| !real(file).starts_with(&root) || live.remove(&real(file)));
        if let Some(missing) = live.first() {
            let problem =
                format!("its log names {}, which is missing or hidden", missing.display());
            return Err(refuse_delta(&root, &problem));
        }
    }
    Ok(LiveFiles { files, are_of_delta })
}

/// Where such a table could start: in `folder`, below it, or above it if it is one of its parts.
fn possible_roots(folder: &Path, files: impl Iterator<Item = PathBuf>) -> BTreeSet<PathBuf> {
    let mut roots = BTreeSet::from([folder.to_owned()]);
    for file in files {
        let between = file.ancestors().skip(1).take_while(|parent| *parent != folder);
        roots.extend(between.map(Path::to_owned));
    }
    let is_part = |path: &&Path| {
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        name.contains('=') || name == "data"
    };
    roots.extend(
        folder.ancestors().take_while(is_part).filter_map(Path::parent).map(Path::to_owned),
    );
    roots
}

fn refuse_iceberg_and_hudi(root: &Path) -> Result<()> {
    let mut metadata = fs::read_dir(root.join("metadata")).into_iter().flatten().flatten();
    let (name, export) = if root.join(".hoodie").is_dir() {
        ("a Hudi", "`spark.read.format(\"hudi\").load(FOLDER).write.parquet(OUT)`")
    } else if metadata.any(|it| it.file_name().to_string_lossy().contains(".metadata.json")) {
        ("an Iceberg", "`spark.table(NAME).write.parquet(OUT)`")
    } else {
        return Ok(());
    };
    let problem = format!(
        "this is {name} table, whose files may hold rows that were deleted; export it with {export}"
    );
    Err(invalid(root, problem))
}

pub(super) fn refuse_delta(root: &Path, problem: &str) -> Error {
    let export = "export it with `polars.read_delta(FOLDER).write_parquet(OUT)`, or in Spark with \
                  `spark.read.format(\"delta\").load(FOLDER).write.parquet(OUT)`";
    invalid(root, format!("this Delta table cannot be read, since {problem}; {export}"))
}

/// The number of the commit that a file of the log is, or sums up, and the rest of its name.
fn split_version(file: &Path) -> Option<(u64, &str)> {
    let (number, ending) = file.file_name()?.to_str()?.split_once('.')?;
    Some((number.parse().ok()?, ending))
}

impl Snapshot {
    fn read(root: &Path) -> Result<Self> {
        let log = source_files_in(&root.join(DELTA_LOG))?;
        let versions = log.iter().filter_map(|file| Some((file, split_version(file)?)));
        let commits: BTreeMap<_, _> = versions
            .clone()
            .filter(|(_, (_, ending))| *ending == "json")
            .map(|(file, (version, _))| (version, file))
            .collect();
        // Old commits are deleted once a checkpoint sums them up, and checkpoints are not read.
        let latest = versions.map(|(_, (version, _))| version).max();
        if latest.is_none() || latest != (commits.len() as u64).checked_sub(1) {
            return Err(refuse_delta(root, "its log no longer has every commit"));
        }
        let mut snapshot = Self::default();
        for commit in commits.values() {
            snapshot.apply(commit)?;
        }
        Ok(snapshot)
    }

    fn apply(&mut self, commit: &Path) -> Result<()> {
        let decoded =
            |file: &DataFile| PathBuf::from(&*percent_decode_str(&file.path).decode_utf8_lossy());
        let mut lines = Lines::open(commit, None)?;
        let mut block = Vec::new();
        let mut added = Vec::new();
        while lines.next_block(&mut block)? {
            for action in serde_json::Deserializer::from_slice(&block).into_iter::<Action>() {
                let action = action
                    .map_err(|error| invalid(commit, format!("not a commit of Delta: {error}")))?;
                if let Some(removed) = action.remove {
                    self.files.remove(&decoded(&removed));
                }
                added.extend(action.add);
                if let Some(settings) = action.meta_data {
                    self.settings = settings;
                }
                if let Some(protocol) = action.protocol {
                    self.protocol = protocol;
                }
            }
            block.clear();
        }
        // A commit's actions are in no order, and it may remove a file only to add it again.
        self.files.extend(added.into_iter().map(|file| (decoded(&file), file)));
        Ok(())
    }

    /// Its files under `root`, if to read those is to read the table.
    fn live_files(&self, root: &Path) -> Result<BTreeSet<PathBuf>> {
        match self.obstacle() {
            Some(problem) => Err(refuse_delta(root, &problem)),
            None => Ok(self.files.keys().map(|file| root.join(file)).collect()),
        }
    }

    fn obstacle(&self) -> Option<String> {
        let mut features = self.protocol.reader_features.iter().flatten();
        let mapping = self.settings.configuration.get("delta.columnMapping.mode");
        let is_outside = |file: &DataFile| file.path.starts_with('/') || file.path.contains(":/");
        let lacks_partitions = |file: &PathBuf| {
            let folders = file.parent().into_iter().flatten();
            let named = folders.filter(|folder| folder.to_string_lossy().contains('=')).count();
            named != self.settings.partition_columns.len()
        };
        let problem =
            if let Some(feature) = features.find(|it| !KNOWN_FEATURES.contains(&it.as_str())) {
                return Some(format!("it has the feature {}", crate::shown(feature)));
            } else if self.protocol.min_reader_version > 3 {
                "it needs a newer reader"
            } else if mapping.and_then(Option::as_deref).is_some_and(|mode| mode != "none") {
                "its columns have other names in its files"
            } else if self.files.values().any(|file| file.deletion_vector.is_some()) {
                "it marks deleted rows with deletion vectors"
            } else if self.files.values().any(is_outside) {
                "it has files in other places"
            } else if self.files.keys().any(lacks_partitions) {
                "its folders do not name its partitions"
            } else {
                return None;
            };
        Some(problem.into())
    }
}
