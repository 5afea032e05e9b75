//! RelBench's folders: a Parquet file for each table, and three files of labels for each task.
//! Version 3 describes them in manifests. Versions 1 and 2 do so within each file.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::path::{Path, PathBuf};

use graphmill_base::IoContext;
use parquet::file::metadata::ParquetMetaDataReader;
use serde::Deserialize;

use super::{read_yaml, subfolders};
use crate::builder::Builder;
use crate::tables::{self, ColumnName, ExampleTable, NodeTable, Schema};
use crate::{Error, Result, TaskType, invalid};

const MANIFEST: &str = "manifest.yaml";
const SPLIT_FILES: [&str; 3] = ["train.parquet", "val.parquet", "test.parquet"];

#[derive(Deserialize)]
struct Manifest {
    manifest_version: Option<u32>,
    tables: BTreeMap<String, Keys>,
}

#[derive(Deserialize)]
struct Keys {
    pkey: Option<String>,
    time_col: Option<String>,
    fkeys: Option<BTreeMap<String, String>>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Task {
    kind: Option<String>,
    task_type: Option<String>,
    entity_table: Option<String>,
    entity_col: Option<String>,
    time_col: Option<String>,
    target_col: Option<String>,
    timedelta: Option<String>,
    remove_columns: Option<Vec<[String; 2]>>,
}

/// The whole folder, of which `place` may be one task's.
fn root_of(place: &Path) -> PathBuf {
    if place.join(SPLIT_FILES[0]).exists() { place.join("../..") } else { place.into() }
}

/// The file of each table.
fn table_files(root: &Path) -> BTreeMap<String, PathBuf> {
    let paths = fs::read_dir(root.join("db")).into_iter().flatten().flatten().map(|it| it.path());
    let named = |path: PathBuf| {
        let name = path.file_name()?.to_str()?.strip_suffix(".parquet")?.to_owned();
        (!name.starts_with('.')).then_some((name, path))
    };
    paths.filter_map(named).collect()
}

pub(super) fn is_at(folder: &Path) -> bool {
    !table_files(&root_of(folder)).is_empty()
}

pub(super) fn parts(place: &Path) -> Vec<PathBuf> {
    let root = root_of(place);
    let tasks = if root == place { root.join("tasks") } else { place.into() };
    [root.join("db"), root.join(MANIFEST), tasks].into_iter().filter(|it| it.exists()).collect()
}

/// The keys that a file of versions 1 and 2 states, and the names of its columns.
fn described_within(path: &Path) -> Result<(Keys, Vec<String>)> {
    let file = File::open(path).cannot("open", path)?;
    let footer = ParquetMetaDataReader::new().parse_and_finish(&file);
    let footer = footer.map_err(|error| invalid(path, error.to_string()))?;
    let stated = |key: &str| {
        let mut entries = footer.file_metadata().key_value_metadata().into_iter().flatten();
        let text = entries.find(|entry| entry.key == key).and_then(|entry| entry.value.as_deref());
        let problem = || format!("there is no {MANIFEST}, and the file does not state its {key}");
        text.ok_or_else(|| invalid(path, problem()))
    };
    let wrong =
        |error: serde_json::Error| invalid(path, format!("its keys cannot be read: {error}"));
    let keys = Keys {
        pkey: serde_json::from_str(stated("pkey_col")?).map_err(wrong)?,
        time_col: serde_json::from_str(stated("time_col")?).map_err(wrong)?,
        fkeys: serde_json::from_str(stated("fkey_col_to_pkey_table")?).map_err(wrong)?,
    };
    let fields = footer.file_metadata().schema().get_fields();
    Ok((keys, fields.iter().map(|field| field.name().into()).collect()))
}

fn node_tables(root: &Path) -> Result<Vec<NodeTable>> {
    let path = root.join(MANIFEST);
    let tables = if path.exists() {
        let manifest: Manifest = read_yaml(&path)?;
        if let Some(version @ 2..) = manifest.manifest_version {
            return Err(invalid(path, format!("manifest_version {version} is unknown; 1 is read")));
        }
        manifest.tables
    } else {
        let within = |(name, path): (String, PathBuf)| Ok((name, described_within(&path)?.0));
        table_files(root).into_iter().map(within).collect::<Result<_>>()?
    };
    let table = |(name, keys): (String, Keys)| NodeTable {
        file: Some(root.join("db").join(format!("{name}.parquet"))),
        r#type: Some(name),
        id: keys.pkey.map(ColumnName),
        time: keys.time_col.map(ColumnName),
        foreign_keys: keys.fkeys.unwrap_or_default(),
        ..NodeTable::default()
    };
    Ok(tables.into_iter().map(table).collect())
}

/// The folder of the task that is asked for, or else of the first.
fn choose_task(place: &Path, builder: &mut Builder<'_>) -> Result<Option<PathBuf>> {
    if root_of(place) != place {
        builder.options.refuse(&["--task-name"], "the folder of one task")?;
        return Ok(Some(place.into()));
    }
    let names = subfolders(&place.join("tasks"));
    let listed = names.join(", ");
    let name = match builder.options.task_name.take() {
        Some(name) if names.contains(&name) => Some(name),
        Some(name) => {
            return Err(Error::Usage(format!("--task-name {name}: the tasks are [{listed}]")));
        }
        None => {
            let note =
                || format!("the first of the tasks {listed} is taken; --task-name picks another");
            builder.notes.extend((names.len() > 1).then(note));
            names.into_iter().next()
        }
    };
    Ok(name.map(|name| place.join("tasks").join(name)))
}

impl Task {
    fn read(folder: &Path) -> Result<Self> {
        if folder.join(MANIFEST).exists() {
            return read_yaml(&folder.join(MANIFEST));
        }
        let (Keys { time_col, fkeys, .. }, mut columns) =
            described_within(&folder.join(SPLIT_FILES[0]))?;
        let mut keys = fkeys.unwrap_or_default();
        let (entity_col, entity_table) = keys.pop_first().unzip();
        columns.retain(|name| ![&time_col, &entity_col].into_iter().flatten().any(|it| it == name));
        columns.retain(|name| !name.starts_with("__index_level"));
        let task_type = (!keys.is_empty()).then(|| "recommendation".into());
        Ok(Self {
            task_type,
            entity_table,
            entity_col,
            time_col,
            target_col: columns.pop(),
            ..Self::default()
        })
    }

    /// Takes out of `tables` the columns that the model must not see.
    fn remove_columns(&self, tables: &mut [NodeTable]) {
        let mut removed = self.remove_columns.clone().unwrap_or_default();
        if self.kind.as_deref() == Some("autocomplete") {
            removed
                .extend(self.entity_table.clone().zip(self.target_col.clone()).map(<[_; 2]>::from));
        }
        for [table, column] in removed {
            if let Some(table) = tables.iter_mut().find(|it| it.type_name() == table) {
                table.foreign_keys.remove(&column);
                table.ignore.push(ColumnName(column));
            }
        }
    }

    fn examples(self, folder: &Path) -> Result<ExampleTable> {
        let task = match self.task_type.as_deref() {
            None => None,
            Some("regression") => Some(TaskType::Regression),
            Some("binary_classification" | "multiclass_classification") => {
                Some(TaskType::Classification)
            }
            Some("multilabel_classification") => Some(TaskType::Multilabel),
            Some(other) => {
                let problem =
                    format!("a task of the type {other} is not read; classes and amounts are");
                return Err(invalid(folder, problem));
            }
        };
        let files = SPLIT_FILES.map(|name| folder.join(name));
        if let Some(missing) = files.iter().find(|file| !file.exists()) {
            let problem = "there are no such labels; have RelBench make them from the task's query";
            return Err(invalid(missing, problem));
        }
        let required = |value: Option<String>, key: &str| {
            value.ok_or_else(|| invalid(folder, format!("the task does not state its {key}")))
        };
        // An autocompleted cell is known at once, and has a token length of time.
        let is_forecast = self.kind.as_deref().is_none_or(|kind| kind == "forecast");
        Ok(ExampleTable {
            r#type: required(self.entity_table, "entity_table")?,
            file: folder.into(),
            id: ColumnName(required(self.entity_col, "entity_col")?),
            time: ColumnName(required(self.time_col, "time_col")?),
            label: ColumnName(required(self.target_col, "target_col")?),
            task,
            horizon: self.timedelta.filter(|_| is_forecast).map(Into::into),
            split_files: Some(files),
            ..ExampleTable::default()
        })
    }
}

pub(super) fn read(place: &Path, builder: &mut Builder<'_>) -> Result<()> {
    let root = root_of(place);
    let mut nodes = node_tables(&root)?;
    let mut examples = None;
    if let Some(folder) = choose_task(place, builder)? {
        let task = Task::read(&folder)?;
        task.remove_columns(&mut nodes);
        examples = Some(task.examples(&folder)?);
    }
    let origin = Some(root.join(MANIFEST)).filter(|path| path.exists()).unwrap_or(root);
    tables::read(&Schema { origin: Some(origin), nodes, examples, ..Schema::default() }, builder)
}
