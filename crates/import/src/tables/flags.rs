//! The flags that describe one table of edges and one of nodes, and the schema that they stand for.

use std::path::PathBuf;

use super::schema::{ColumnName, Decimal, EdgeTable, NodeTable, Schema};
use crate::builder::{DEFAULT_NODE_TYPE, DEFAULT_RELATION};

/// A table of edges, and perhaps one of nodes. Each field is a flag of `graphmill import`
/// (`docs/tables.md`). A column is given by its name, or by its number from 1; -1 is the last.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Tables {
    /// A row per edge.
    pub edges: PathBuf,
    /// A row per node. Without it, the nodes are those of the edges.
    pub nodes: Option<PathBuf>,
    /// The column of the nodes' ids.
    pub id: Option<String>,
    /// The only columns that become features; by default, all that are fit.
    pub features: Option<Vec<String>>,
    /// Columns that do not.
    pub ignore: Vec<String>,
    /// Columns that are numbers, though they look like keys.
    pub numbers: Vec<String>,
    /// Columns that are categories, though they look like numbers or names.
    pub categories: Vec<String>,
    /// Columns of which the 256 commonest categories get a feature each, and all others share one.
    pub commonest: Vec<String>,
    /// Columns whose cells list categories or indices.
    pub lists: Vec<String>,
    /// Columns of free text, which become hashed words.
    pub text: Vec<String>,
    /// The number of features of each of those.
    pub text_width: Option<usize>,
    /// Columns of Unix times, or of dates such as 20241231.
    pub times: Vec<String>,
    /// Columns of amounts with a long tail, which become their logarithm.
    pub skewed: Vec<String>,
    /// Columns of numbers or times that become their distance from the mean.
    pub center: Vec<String>,
    /// Columns of numbers that get one more feature, which is 1 where the cell is empty.
    pub mark_missing: Vec<String>,
    /// More features: a table with the ids, an array with a row per node, or JSON from id to
    /// feature indices.
    pub node_features: Option<PathBuf>,
    /// The column of the ids in the table of `node_features`.
    pub node_features_id: Option<String>,
    /// The column of the edges' sources.
    pub src: Option<String>,
    /// The column of their destinations.
    pub dst: Option<String>,
    /// The node type of the sources, which are those that `nodes` lists.
    pub src_type: Option<String>,
    /// The node type of the destinations.
    pub dst_type: Option<String>,
    /// A column of the edges whose values each make a relation.
    pub relation: Option<String>,
    /// For a task on links, pairs that are not edges, with the columns of `edges` and a split.
    pub negatives: Option<PathBuf>,
    /// Whether the table of nodes has a header.
    pub nodes_header: Option<bool>,
    /// Whether the table of edges has one.
    pub edges_header: Option<bool>,
    /// Whether the table of `node_features` has one.
    pub node_features_header: Option<bool>,
    /// What separates the cells: a character, several such as `::`, `tab` or `space`.
    pub delimiter: Option<String>,
    /// What stands before the fraction of a number.
    pub decimal: Option<Decimal>,
    /// The encoding of text that is not Unicode, such as `windows-1252`.
    pub encoding: Option<String>,
}

impl Schema {
    pub fn of(tables: &Tables) -> Self {
        let Tables { delimiter, encoding, .. } = tables.clone();
        let one = |name: &Option<String>| name.clone().map(ColumnName);
        let many = |names: &Vec<String>| names.iter().cloned().map(ColumnName).collect();
        let nodes = NodeTable {
            r#type: tables.src_type.clone(),
            file: tables.nodes.clone(),
            id: one(&tables.id),
            features: tables.features.as_ref().map(many),
            ignore: many(&tables.ignore),
            numbers: many(&tables.numbers),
            categories: many(&tables.categories),
            commonest: many(&tables.commonest),
            lists: many(&tables.lists),
            text: many(&tables.text),
            text_width: tables.text_width,
            times: many(&tables.times),
            skewed: many(&tables.skewed),
            center: many(&tables.center),
            mark_missing: many(&tables.mark_missing),
            node_features: tables.node_features.clone(),
            node_features_id: one(&tables.node_features_id),
            node_features_header: tables.node_features_header,
            header: tables.nodes_header,
            delimiter: delimiter.clone(),
            decimal: tables.decimal,
            encoding: encoding.clone(),
            ..NodeTable::default()
        };
        let types = [&tables.src_type, &tables.dst_type];
        let [source, destination] = types.map(|name| name.as_deref().unwrap_or(DEFAULT_NODE_TYPE));
        let has_types = types.iter().any(|name| name.is_some());
        let edges = EdgeTable {
            r#type: has_types.then(|| format!("{source}:{DEFAULT_RELATION}:{destination}")),
            file: tables.edges.clone(),
            src: one(&tables.src),
            dst: one(&tables.dst),
            relation: one(&tables.relation),
            negatives: tables.negatives.clone(),
            header: tables.edges_header,
            delimiter,
            encoding,
            ..EdgeTable::default()
        };
        Self { nodes: vec![nodes], edges: vec![edges], ..Self::default() }
    }
}
