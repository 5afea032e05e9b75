//! Which tables make a graph, and what their columns are for: from flags, or from a TOML file.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use graphmill_base::{durable, location};
use serde::Deserialize;

use super::side_file::SideFile;
use super::wish::{Demand, Scale, Wish};
use crate::builder::{DEFAULT_NODE_TYPE, DEFAULT_RELATION, check_name};
use crate::files::is_pipe;
use crate::options::Wording;
use crate::{Error, ImportOptions, Result, TaskType, UnknownNodes, invalid};

graphmill_base::choices! {
    /// What stands between the whole part of a number and its fraction.
    Decimal {
        /// As in 1,234.5.
        Point = "point",
        /// As in 1.234,5.
        Comma = "comma",
    }
}

/// A column's name, or its number.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(from = "NameOrNumber")]
pub(crate) struct ColumnName(pub String);

#[derive(Deserialize)]
#[serde(untagged, expecting = "expected a name or a whole number")]
enum NameOrNumber {
    Name(String),
    Number(i64),
}

impl From<NameOrNumber> for ColumnName {
    fn from(given: NameOrNumber) -> Self {
        match given {
            NameOrNumber::Name(name) => Self(name),
            NameOrNumber::Number(number) => Self(number.to_string()),
        }
    }
}

fn texts_or_numbers<'de, D: serde::Deserializer<'de>>(values: D) -> Result<Vec<String>, D::Error> {
    Ok(Vec::<ColumnName>::deserialize(values)?.into_iter().map(|value| value.0).collect())
}

/// An option that names columns of a table of nodes.
pub(super) struct ColumnList<'a> {
    pub key: &'static str,
    pub names: &'a [ColumnName],
    pub demand: Demand,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub(crate) struct Schema {
    /// The file that it came from; none if it came from flags.
    #[serde(skip)]
    pub origin: Option<PathBuf>,
    pub directed: Option<bool>,
    pub deduplicate: bool,
    #[serde(alias = "unknown_nodes")]
    pub unknown_nodes: Option<UnknownNodes>,
    #[serde(alias = "split_ratio")]
    pub split_ratio: Option<[f64; 3]>,
    #[serde(alias = "split_by")]
    pub split_by: Option<ColumnName>,
    #[serde(alias = "split_column")]
    pub split_column: Option<ColumnName>,
    pub seed: Option<u64>,
    pub task: Option<TaskType>,
    #[serde(alias = "keep_first")]
    pub keep_first: bool,
    #[serde(alias = "valid_from")]
    pub valid_from: Option<Typed>,
    #[serde(alias = "test_from")]
    pub test_from: Option<Typed>,
    pub nodes: Vec<NodeTable>,
    pub edges: Vec<EdgeTable>,
    pub examples: Option<ExampleTable>,
    pub forecast: Option<Forecast>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub(crate) struct NodeTable {
    pub r#type: Option<String>,
    pub file: Option<PathBuf>,
    pub id: Option<ColumnName>,
    #[serde(alias = "node-time", alias = "node_time")]
    pub time: Option<ColumnName>,
    /// The node type that each of some columns names a node of.
    #[serde(alias = "foreign_keys")]
    pub foreign_keys: BTreeMap<String, String>,
    pub label: Option<ColumnName>,
    #[serde(deserialize_with = "texts_or_numbers")]
    pub unlabelled: Vec<String>,
    pub features: Option<Vec<ColumnName>>,
    pub ignore: Vec<ColumnName>,
    pub numbers: Vec<ColumnName>,
    pub categories: Vec<ColumnName>,
    pub commonest: Vec<ColumnName>,
    pub lists: Vec<ColumnName>,
    pub text: Vec<ColumnName>,
    #[serde(alias = "text_width")]
    pub text_width: Option<usize>,
    pub times: Vec<ColumnName>,
    pub skewed: Vec<ColumnName>,
    pub center: Vec<ColumnName>,
    #[serde(alias = "mark_missing")]
    pub mark_missing: Vec<ColumnName>,
    #[serde(alias = "node_features")]
    pub node_features: Option<PathBuf>,
    #[serde(alias = "node_features_id")]
    pub node_features_id: Option<ColumnName>,
    #[serde(alias = "node_features_header")]
    pub node_features_header: Option<bool>,
    pub header: Option<bool>,
    pub delimiter: Option<String>,
    pub decimal: Option<Decimal>,
    pub encoding: Option<String>,
    /// Set for DGL's tables, where this column is never a feature, and `feat` is the only one.
    #[serde(skip)]
    pub dgl_graph_column: Option<ColumnName>,
    /// Set if it has no times of its own, and takes those of the rows that its keys name.
    #[serde(skip)]
    pub takes_times: bool,
    /// Set if its rows are no nodes, but edges or examples.
    #[serde(skip)]
    pub is_of_others: bool,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub(crate) struct EdgeTable {
    /// `source:name:destination`.
    pub r#type: Option<String>,
    pub file: PathBuf,
    pub src: Option<ColumnName>,
    pub dst: Option<ColumnName>,
    /// Its values take the place of the name in `type`.
    pub relation: Option<ColumnName>,
    /// Whether its edges are those that a task on links predicts.
    #[serde(default)]
    pub target: bool,
    pub negatives: Option<PathBuf>,
    #[serde(alias = "edge-label", alias = "edge_label")]
    pub label: Option<ColumnName>,
    #[serde(default, deserialize_with = "texts_or_numbers")]
    pub unlabelled: Vec<String>,
    #[serde(default, alias = "edge-features", alias = "edge_features")]
    pub features: Vec<ColumnName>,
    #[serde(default, alias = "edge-known", alias = "edge_known")]
    pub known: Vec<ColumnName>,
    #[serde(alias = "edge-weight", alias = "edge_weight")]
    pub weight: Option<ColumnName>,
    #[serde(alias = "edge-time", alias = "edge_time")]
    pub time: Option<ColumnName>,
    #[serde(default)]
    pub numbers: Vec<ColumnName>,
    #[serde(default)]
    pub categories: Vec<ColumnName>,
    #[serde(default)]
    pub commonest: Vec<ColumnName>,
    #[serde(default)]
    pub lists: Vec<ColumnName>,
    #[serde(default)]
    pub text: Vec<ColumnName>,
    #[serde(default)]
    pub times: Vec<ColumnName>,
    #[serde(default)]
    pub skewed: Vec<ColumnName>,
    #[serde(default)]
    pub center: Vec<ColumnName>,
    #[serde(alias = "text_width")]
    pub text_width: Option<usize>,
    pub header: Option<bool>,
    pub delimiter: Option<String>,
    pub decimal: Option<Decimal>,
    pub encoding: Option<String>,
    /// Its label, time and features, which are read as those of nodes are.
    #[serde(skip)]
    pub rows: NodeTable,
}

/// A time or a length of time, which TOML may have as a date or a number too.
#[derive(Clone, Debug, Deserialize)]
#[serde(from = "toml::Value")]
pub(crate) struct Typed(pub String);

impl From<toml::Value> for Typed {
    fn from(value: toml::Value) -> Self {
        match value {
            toml::Value::String(text) => Self(text),
            toml::Value::Datetime(date) => Self(date.to_string()),
            toml::Value::Integer(number) => Self(number.to_string()),
            toml::Value::Float(number) => Self(number.to_string()),
            other => Self(other.type_str().into()),
        }
    }
}

impl From<String> for Typed {
    fn from(text: String) -> Self {
        Self(text)
    }
}

/// Labels that the user has made, each of a node at some time.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub(crate) struct ExampleTable {
    pub r#type: String,
    pub file: PathBuf,
    pub id: ColumnName,
    pub time: ColumnName,
    pub label: ColumnName,
    #[serde(alias = "split_column")]
    pub split_column: Option<ColumnName>,
    pub task: Option<TaskType>,
    pub horizon: Option<Typed>,
    #[serde(default, deserialize_with = "texts_or_numbers")]
    pub unlabelled: Vec<String>,
    pub delimiter: Option<String>,
    pub encoding: Option<String>,
    /// A file for each split, within the folder `file`.
    #[serde(skip)]
    pub split_files: Option<[PathBuf; 3]>,
    /// Its label and time, which are read as those of nodes are.
    #[serde(skip)]
    pub rows: NodeTable,
}

/// Labels that are made from what happened next.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub(crate) struct Forecast {
    pub r#type: String,
    pub events: String,
    pub key: Option<String>,
    pub target: String,
    pub horizon: Typed,
    #[serde(alias = "active_within")]
    pub active_within: Option<Typed>,
}

impl NodeTable {
    pub fn type_name(&self) -> &str {
        self.r#type.as_deref().unwrap_or(DEFAULT_NODE_TYPE)
    }

    pub(super) fn column_lists(&self) -> [ColumnList<'_>; 11] {
        let list = |key, names, demand| ColumnList { key, names, demand };
        let features = self.features.as_deref().unwrap_or_default();
        [
            list("features", features, Demand::Read(Wish::Feature)),
            list("numbers", &self.numbers, Demand::Read(Wish::Number)),
            list("categories", &self.categories, Demand::Read(Wish::Category)),
            list("commonest", &self.commonest, Demand::Read(Wish::Commonest)),
            list("lists", &self.lists, Demand::Read(Wish::Lists)),
            list("text", &self.text, Demand::Read(Wish::Text)),
            list("times", &self.times, Demand::Read(Wish::Time)),
            list("skewed", &self.skewed, Demand::Scale(Scale::Log)),
            list("center", &self.center, Demand::Scale(Scale::Center)),
            list("mark-missing", &self.mark_missing, Demand::MarkMissing),
            list("ignore", &self.ignore, Demand::Ignore),
        ]
    }

    /// The file of more features, if it is an array or lists of indices.
    pub(super) fn side_file(&self) -> Option<&Path> {
        self.node_features.as_deref().filter(|path| SideFile::is_at(path))
    }

    /// The same, if it is a table.
    pub(super) fn joined_table(&self) -> Option<&Path> {
        self.node_features.as_deref().filter(|path| !SideFile::is_at(path))
    }

    /// Refuses a key that cannot take effect. A table of features with nothing to be joined to
    /// becomes the table of nodes.
    fn settle_files(&mut self, wording: Wording) -> Result<()> {
        let needs = |key: &str, what: &str| {
            Err(Error::Usage(format!("{} needs {what}", wording.option(key))))
        };
        if self.node_features_header.is_some() && self.joined_table().is_none() {
            return needs("node-features-header", "a table of features");
        }
        if self.node_features_id.is_some() && self.joined_table().is_none() {
            return needs("node-features-id", "a table of features");
        }
        if self.file.is_none() && self.joined_table().is_some() {
            self.id = self.node_features_id.take().or(self.id.take());
            self.file = self.node_features.take();
            self.header = self.header.or(self.node_features_header.take());
        }
        let single_keys = [
            ("id", self.id.is_some()),
            ("label", self.label.is_some()),
            ("node-time", self.time.is_some()),
            ("foreign-keys", !self.foreign_keys.is_empty()),
            ("features", self.features.is_some()),
            ("text-width", self.text_width.is_some()),
            ("decimal", self.decimal.is_some()),
            ("nodes-header", self.header.is_some()),
        ];
        let lists = self.column_lists().map(|list| (list.key, !list.names.is_empty()));
        match single_keys.into_iter().chain(lists).find(|(_, is_given)| *is_given) {
            Some((key, _)) if self.file.is_none() => needs(key, "a table of nodes"),
            _ => Ok(()),
        }
    }
}

impl EdgeTable {
    pub(super) fn is_at(&self, path: &Path) -> bool {
        location::resolved(&self.file) == location::resolved(path)
    }

    /// Whether the user has said which types its ends have.
    pub(super) fn has_types(&self) -> bool {
        self.r#type.as_ref().is_some_and(|name| name.contains(':'))
    }
}

/// The TOML file for a `schema` that is given as JSON; or what is wrong with its keys.
pub fn schema_as_toml(schema: &str) -> Result<String, String> {
    let table: toml::Table = serde_json::from_str(schema).map_err(|error| error.to_string())?;
    Schema::deserialize(table.clone()).map_err(|error| error.message().to_owned())?;
    Ok(table.to_string())
}

impl Schema {
    pub fn read(path: &Path) -> Result<Self> {
        let schema = toml::from_str::<Self>(&durable::read_text(path)?);
        let mut schema = schema.map_err(|error| {
            invalid(path, format!("not a schema of tables: {}", error.to_string().trim()))
        })?;
        let folder = path.parent().unwrap_or(path);
        let of_nodes =
            schema.nodes.iter_mut().flat_map(|it| it.file.iter_mut().chain(&mut it.node_features));
        let of_edges =
            schema.edges.iter_mut().flat_map(|it| it.negatives.iter_mut().chain([&mut it.file]));
        let of_examples = schema.examples.iter_mut().map(|examples| &mut examples.file);
        for file in of_nodes.chain(of_edges).chain(of_examples) {
            // An import of a schema is cached until its files change, which a pipe does not show.
            if is_pipe(file) {
                return Err(invalid(path, "a schema cannot name a pipe; save the table to a file"));
            }
            *file = folder.join(&*file);
        }
        if schema.edges.is_empty() && !schema.has_keys() {
            let problem =
                "not a schema of tables: there is no [[edges]], and no table has foreign-keys";
            return Err(invalid(path, problem));
        }
        Ok(Self { origin: Some(path.into()), ..schema })
    }

    pub fn files(&self) -> impl Iterator<Item = PathBuf> {
        let of_nodes = self.nodes.iter().flat_map(|it| it.file.iter().chain(&it.node_features));
        let of_edges = self.edges.iter().flat_map(|it| [&it.file].into_iter().chain(&it.negatives));
        of_nodes.chain(of_edges).chain(self.examples.iter().map(|it| &it.file)).cloned()
    }

    /// Whether it predicts the links of several relations, and says nothing on their direction.
    pub fn has_triples(&self) -> bool {
        let is_target = |edges: &EdgeTable| edges.target || self.edges.len() == 1;
        let has_column = self.edges.iter().any(|it| is_target(it) && it.relation.is_some());
        has_column && self.task == Some(TaskType::Link) && self.directed.is_none()
    }

    pub fn wording(&self) -> Wording {
        if self.origin.is_some() { Wording::Schema } else { Wording::Flags }
    }

    /// How the user gives the option `key`.
    pub fn flag(&self, key: &str) -> String {
        self.wording().option(key)
    }

    /// The source type, name and destination type of a table of edges.
    pub fn triplet<'a>(&'a self, edges: &'a EdgeTable) -> Result<[&'a str; 3]> {
        let origin = self.origin.as_deref().unwrap_or(&edges.file);
        let parts: Vec<_> =
            edges.r#type.as_deref().unwrap_or(DEFAULT_RELATION).split(':').collect();
        let names = match (&parts[..], &self.nodes[..]) {
            (&[source, name, destination], _) => [source, name, destination],
            (&[name], []) => [DEFAULT_NODE_TYPE, name, DEFAULT_NODE_TYPE],
            (&[name], [only]) => [only.type_name(), name, only.type_name()],
            _ => {
                return Err(invalid(
                    origin,
                    "each table of edges needs a type = \"source:name:destination\"",
                ));
            }
        };
        names.iter().try_for_each(|name| check_name(name, origin)).map(|()| names)
    }

    /// Fills the gaps in `options` from the file, and gives `--label` to the table that it is for.
    pub fn merged_with(&self, options: &mut ImportOptions) -> Result<Self> {
        let mut schema = self.clone();
        options.undirected = options.undirected.or(self.directed.map(|it| !it));
        options.deduplicate |= self.deduplicate;
        options.keep_first |= self.keep_first;
        options.task = options.task.or(self.examples.as_ref().and_then(|it| it.task)).or(self.task);
        if !options.makes_split() {
            options.valid_from =
                options.valid_from.take().or(self.valid_from.clone().map(|it| it.0));
            options.test_from = options.test_from.take().or(self.test_from.clone().map(|it| it.0));
        }
        options.unknown_nodes = options.unknown_nodes.or(self.unknown_nodes);
        if options.split_by.is_none() && options.split_column.is_none() {
            options.split_by = self.split_by.clone().map(|it| it.0);
            let of_examples = self.examples.as_ref().and_then(|it| it.split_column.clone());
            options.split_column = of_examples
                .or(self.split_column.clone())
                .map(|it| it.0)
                .filter(|_| !options.makes_split());
        }
        // Beside a column of splits, a seed can still choose the pairs that are for validation.
        if options.task == Some(TaskType::Link) {
            options.seed = options.seed.or(self.seed);
        }
        if options.split_column.is_none()
            || self.split_column.is_some() && self.split_ratio.is_some()
        {
            options.split_ratio = options.split_ratio.or(self.split_ratio);
            options.seed = options.seed.or(self.seed);
        }
        options.check()?;
        schema.split_by = options.split_by.clone().map(ColumnName);
        schema.split_column = options.split_column.clone().map(ColumnName);
        schema.settle_target(options)?;

        let labelled: Vec<_> =
            (0..self.nodes.len()).filter(|&it| self.nodes[it].label.is_some()).collect();
        match (&options.label, &labelled[..], self.nodes.len()) {
            (_, [_, _, ..], _) => {
                return Err(Error::Usage(
                    "several tables of nodes have a `label`; graphmill trains on one".into(),
                ));
            }
            (None, ..) => {}
            (Some(label), &[table], _) => {
                schema.nodes[table].label = Some(ColumnName(label.clone()))
            }
            (Some(label), [], 1) => schema.nodes[0].label = Some(ColumnName(label.clone())),
            (Some(_), ..) => {
                return Err(Error::Usage(
                    "--label cannot tell which table of nodes is meant; give `label` in the schema"
                        .into(),
                ));
            }
        }
        schema.settle_data(options)?;
        schema.nodes.iter_mut().try_for_each(|nodes| nodes.settle_files(self.wording()))?;
        schema.check_database(options)?;
        Ok(schema)
    }
}
