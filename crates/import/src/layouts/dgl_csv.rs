//! DGL's `CSVDataset`: tables, whose schema is a `meta.yaml`.

use std::path::{Path, PathBuf};

use serde::Deserialize;

use super::read_yaml;
use crate::Result;
use crate::builder::{Builder, DEFAULT_NODE_TYPE, DEFAULT_RELATION};
use crate::tables::{self, ColumnName, Decimal, EdgeTable, NodeTable, Schema};

const META: &str = "meta.yaml";

#[derive(Deserialize)]
struct Meta {
    separator: Option<String>,
    node_data: Vec<Nodes>,
    edge_data: Vec<Edges>,
}

#[derive(Deserialize)]
struct Nodes {
    file_name: PathBuf,
    ntype: Option<String>,
    node_id_field: Option<String>,
    graph_id_field: Option<String>,
}

#[derive(Deserialize)]
struct Edges {
    file_name: PathBuf,
    etype: Option<[String; 3]>,
    src_id_field: Option<String>,
    dst_id_field: Option<String>,
}

pub(super) fn is_at(folder: &Path) -> bool {
    folder.join(META).exists()
}

fn schema(folder: &Path) -> Result<Schema> {
    let origin = folder.join(META);
    let Meta { separator, node_data, edge_data } = read_yaml(&origin)?;
    let delimiter = Some(separator.unwrap_or_else(|| ",".into()));
    let column =
        |given: Option<String>, usual: &str| ColumnName(given.unwrap_or_else(|| usual.into()));
    let renamed = |name: Option<String>| match name.as_deref() {
        None | Some("_V") => DEFAULT_NODE_TYPE.into(),
        Some("_E") => DEFAULT_RELATION.into(),
        Some(name) => name.to_owned(),
    };
    let nodes = node_data.into_iter().map(|it| NodeTable {
        r#type: Some(renamed(it.ntype)),
        file: Some(folder.join(it.file_name)),
        id: Some(column(it.node_id_field, "node_id")),
        dgl_graph_column: Some(column(it.graph_id_field, "graph_id")),
        header: Some(true),
        delimiter: delimiter.clone(),
        decimal: Some(Decimal::Point),
        ..NodeTable::default()
    });
    let edges = edge_data.into_iter().map(|it| EdgeTable {
        r#type: it.etype.map(|names| names.map(|name| renamed(Some(name))).join(":")),
        file: folder.join(it.file_name),
        src: Some(column(it.src_id_field, "src_id")),
        dst: Some(column(it.dst_id_field, "dst_id")),
        header: Some(true),
        delimiter: delimiter.clone(),
        ..EdgeTable::default()
    });
    let (nodes, edges) = (nodes.collect(), edges.collect());
    Ok(Schema { origin: Some(origin), directed: Some(true), nodes, edges, ..Schema::default() })
}

pub(super) fn parts(folder: &Path) -> Vec<PathBuf> {
    schema(folder).iter().flat_map(Schema::files).chain([folder.join(META)]).collect()
}

pub(super) fn read(folder: &Path, builder: &mut Builder<'_>) -> Result<()> {
    tables::read(&schema(folder)?, builder)
}
