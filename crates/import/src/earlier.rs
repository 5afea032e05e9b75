//! What an earlier import made of the tables, which a newer version of them follows.

use std::collections::BTreeMap;

use graphmill_dataset::{Column, Dataset, NodeColumns, TaskKind};

/// The encoding of each table, and the relations that came of them.
#[derive(Debug, Default)]
pub struct Earlier {
    /// By the name of a node type, or the triplet of a table of edges.
    pub(crate) tables: BTreeMap<String, NodeColumns>,
    /// Their triplets.
    pub(crate) relations: Vec<String>,
    pub(crate) labels: Option<EarlierLabels>,
}

/// What the labels were.
#[derive(Debug)]
pub struct EarlierLabels {
    /// Classes, sets of them, or amounts.
    pub kind: TaskKind,
    /// Of each class or target.
    pub names: Vec<String>,
}

impl Earlier {
    /// As a run has recorded them: the features of each of some `tables`, all `relations`, and any `labels`.
    pub fn of_run<'a>(
        tables: impl Iterator<Item = (&'a String, &'a Vec<Column>)>,
        relations: Vec<String>,
        labels: Option<EarlierLabels>,
    ) -> Self {
        let table = |(name, features): (&String, &Vec<Column>)| {
            (name.clone(), NodeColumns { features: features.clone(), ..NodeColumns::default() })
        };
        Self { tables: tables.map(table).collect(), relations, labels }
    }

    pub(crate) fn of_dataset(dataset: &Dataset) -> Self {
        let of_nodes = dataset.node_types().iter().map(|it| (&it.name, &it.columns));
        let of_edges = dataset.edge_tables().iter().map(|it| (&it.name, &it.columns));
        let tables = of_nodes.chain(of_edges);
        Self {
            tables: tables.filter_map(|(name, it)| Some((name.clone(), it.clone()?))).collect(),
            relations: (0..dataset.graph().relations.len()).map(|it| dataset.triplet(it)).collect(),
            labels: dataset
                .task()
                .map(|task| EarlierLabels { kind: task.kind, names: task.names() }),
        }
    }
}
