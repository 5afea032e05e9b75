//! The table of `--pairs`, for a model of labelled edges.

use std::path::Path;

use graphmill_dataset::{Dataset, EdgeExamples, Table, Time};
use graphmill_import::read_features;
use serde::{Deserialize, Serialize};

use super::id_list;
use super::pair_table::PairTable;
use crate::Result;
use crate::runtime::Context;

/// The edges whose labels are asked for, in the order of the file.
#[derive(Serialize, Deserialize)]
pub(super) struct EdgeList {
    pub ends: Vec<[u32; 2]>,
    pub times: Option<Vec<Time>>,
    /// A row for each, laid out as the data set's are. Only the known columns are filled in.
    features: Vec<f32>,
}

impl EdgeList {
    /// Without a column of times, they are all `at` one.
    pub fn read(
        context: &Context,
        path: &Path,
        dataset: &Dataset,
        examples: &EdgeExamples,
        at: Option<Time>,
    ) -> Result<Self> {
        let table = PairTable::read(context, path, dataset, examples.relation, false)?;
        let relation = dataset.relation(examples.relation);
        let find = |end: usize, node_type: usize| {
            id_list::find(
                &table.ends[end],
                &dataset.node_types()[node_type],
                None,
                |row, problem| table.error(row, problem),
            )
        };
        let ends = find(0, relation.source)?.into_iter().zip(find(1, relation.destination)?);
        Ok(Self {
            ends: ends.map(Into::into).collect(),
            times: table.times(dataset, at)?,
            features: known_features(context, path, dataset, examples, table.len())?,
        })
    }

    pub fn features(&self) -> Option<Table> {
        let width = self.features.len() / self.ends.len();
        (width > 0).then(|| Table::from_values(&self.features, width))
    }
}

fn known_features(
    context: &Context,
    path: &Path,
    dataset: &Dataset,
    examples: &EdgeExamples,
    rows: usize,
) -> Result<Vec<f32>> {
    let columns = dataset.edge_tables()[examples.table].columns.iter().flat_map(|it| &it.features);
    let mut known = Vec::new();
    let mut starts = Vec::new();
    let mut width = 0;
    for column in columns {
        if examples.known.iter().any(|features| features.contains(&width)) {
            known.push(column);
            starts.push(width);
        }
        width += column.width();
    }
    if known.is_empty() {
        return Ok(Vec::new());
    }
    let values = context.monitored(|monitor| read_features(path, &known, monitor))?;
    let mut features = vec![0.0; rows * width];
    for ((column, start), values) in known.iter().zip(starts).zip(values) {
        for (row, own) in features.chunks_exact_mut(width).zip(values.chunks_exact(column.width()))
        {
            row[start..][..own.len()].copy_from_slice(own);
        }
    }
    Ok(features)
}
