//! All that is prepared once for one data set and the scales of one run.

use std::path::Path;

use graphmill_base::{Error, Monitor, Result};
use graphmill_dataset::{Dataset, RowsOf};
use xxhash_rust::xxh3::xxh3_64;

use crate::rows::Rows;
use crate::scales::{Scales, TableScales};
use crate::timeline::{Summed, Timeline};

/// The scales of each table of a data set, and the timeline of each relation. It does not borrow
/// the data set, so whoever keeps both makes a [`Past`](crate::Past) of them for each use.
#[derive(Debug)]
pub struct History {
    pub(crate) scales: Scales,
    /// Per node type.
    pub(crate) nodes: Vec<NodeHistory>,
    /// Per table of edges.
    pub(crate) edges: Vec<TableScales>,
    pub(crate) relations: Vec<RelationHistory>,
}

/// What a view of one node type is told of. The relations are in the order of their names, since
/// a newer graph may list them in another.
#[derive(Debug)]
pub(crate) struct NodeHistory {
    pub scales: TableScales,
    /// The relations that point to it and can have many sources.
    pub summarized: Vec<usize>,
    /// The relations that lead away from it and whose edges have rows.
    pub arrivals: Vec<usize>,
}

#[derive(Debug)]
pub(crate) struct RelationHistory {
    pub summed: Summed,
    /// A relation that follows a key needs none.
    pub timeline: Option<Timeline>,
}

impl History {
    /// The timelines are kept in the folder `cache`, and are computed if they are not there.
    pub fn open(
        dataset: &Dataset,
        scales: &Scales,
        cache: &Path,
        monitor: Monitor<'_>,
    ) -> Result<Self> {
        let mismatch = |problem| Error::invalid(dataset.path(), problem);
        if dataset.time_scale() != scales.time_scale {
            return Err(mismatch(
                "its times are not of the kind that the model was trained on".into(),
            ));
        }
        let tables =
            Rows::all(dataset).map(|rows| scales.of_table(Rows::of(dataset, rows)).cloned());
        let mut tables = tables.collect::<Result<Vec<_>, _>>().map_err(mismatch)?;
        if tables.len() != scales.tables.len() {
            return Err(mismatch("its edges lack data that the model was trained on".into()));
        }
        let edges = tables.split_off(dataset.node_types().len());

        let graph = dataset.graph();
        let fingerprint = dataset.fingerprint();
        let mut relations = Vec::new();
        for (number, relation) in graph.relations.iter().enumerate() {
            if dataset.is_single(number) {
                relations.push(RelationHistory { summed: Summed::default(), timeline: None });
                continue;
            }
            let table = dataset.edge_rows(number).map(|rows| &edges[rows.table]);
            let summed = Summed {
                of_edges: table.map(|table| table.summarized.clone()).unwrap_or_default(),
                of_sources: tables[relation.source].summarized.clone(),
            };
            let key = xxh3_64(format!("{fingerprint} {number} {summed:?}").as_bytes());
            let folder = cache.join(format!("timeline-{key:016x}"));
            let timeline = Timeline::open_or_compute(dataset, number, &summed, &folder, monitor)?;
            relations.push(RelationHistory { summed, timeline: Some(timeline) });
        }

        let mut by_name: Vec<_> = (0..graph.relations.len()).collect();
        by_name.sort_by_cached_key(|&number| dataset.triplet(number));
        let node_history = |(node_type, scales): (usize, TableScales)| {
            let those = |is_meant: &dyn Fn(usize) -> bool| {
                by_name.iter().copied().filter(|&number| is_meant(number)).collect()
            };
            let relation = |number: usize| &graph.relations[number];
            NodeHistory {
                scales,
                summarized: those(&|it| {
                    relation(it).destination == node_type && !dataset.is_single(it)
                }),
                arrivals: those(&|it| {
                    relation(it).source == node_type && dataset.edge_rows(it).is_some()
                }),
            }
        };
        let nodes = tables.into_iter().enumerate().map(node_history).collect();
        Ok(Self { scales: scales.clone(), nodes, edges, relations })
    }

    pub(crate) fn table(&self, rows: RowsOf) -> &TableScales {
        match rows {
            RowsOf::Nodes(node_type) => &self.nodes[node_type].scales,
            RowsOf::Edges(table) => &self.edges[table],
        }
    }
}
