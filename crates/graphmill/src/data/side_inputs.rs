//! What an encoder reads of a node beside its own input: its degrees, its label if that may be seen,
//! and its features if that input is an embedding. All are made for each batch, and never stored.

use graphmill_cluster::Owners;
use graphmill_dataset::{Dataset, Table};
use graphmill_features::Scaled;
use graphmill_models::{SideInput, SideKind};

use super::encoding::{Encoding, features_of};
use super::inputs::Indexed;
use super::shown_labels::{LabelForm, ShownLabels};
use crate::config::Settings;
use crate::runtime::Context;
use crate::{Error, Result};

enum Side {
    /// The logarithm of one more than the in-degree, for each of these relations.
    Degrees {
        relations: Vec<usize>,
    },
    Labels(ShownLabels),
    Features(Scaled),
}

/// The side inputs of a model, each with its node type.
pub(crate) struct SideInputs(Vec<(usize, Side)>);

impl SideInputs {
    /// `target` is the labelled node type.
    pub fn new(
        context: &Context,
        dataset: &Dataset,
        settings: &Settings,
        encodings: &[Encoding],
        target: usize,
        labels: LabelForm<'_>,
    ) -> Result<Self> {
        let mut sides = Vec::new();
        if settings.extras.degree_inputs {
            let all = dataset.graph().relations;
            for node_type in 0..dataset.node_types().len() {
                let mut relations: Vec<_> =
                    (0..all.len()).filter(|&id| all[id].destination == node_type).collect();
                // By name, since a newer graph may list its relations in another order.
                relations.sort_by_cached_key(|&id| dataset.triplet(id));
                if !relations.is_empty() {
                    sides.push((node_type, Side::Degrees { relations }));
                }
            }
        }
        if settings.extras.label_inputs {
            let labels = ShownLabels::new(dataset, target, labels)?;
            if labels.is_empty() {
                context.warn(
                    "the model reads the labels of training nodes (--label-inputs), and this graph \
                     has none, so it predicts worse; import it with the labels that are known",
                );
            }
            sides.push((target, Side::Labels(labels)));
        }
        for (node_type, (nodes, encoding)) in dataset.node_types().iter().zip(encodings).enumerate()
        {
            if let Encoding::EmbeddingAndFeatures { features, scaling, .. } = encoding {
                let table = features_of(dataset, nodes, *features)?.clone();
                sides.push((node_type, Side::Features(Scaled { table, scaling: scaling.clone() })));
            }
        }
        Ok(Self(sides))
    }

    /// Their shapes, in the order of their [`rows`](Self::rows).
    pub fn shapes(&self) -> Vec<SideInput> {
        let shape = |&(node_type, ref side): &(usize, Side)| match side {
            Side::Degrees { relations } => {
                SideInput { kind: SideKind::Degrees, node_type, width: relations.len() }
            }
            Side::Labels(labels) => {
                SideInput { kind: SideKind::Labels, node_type, width: labels.width }
            }
            Side::Features(Scaled { table, .. }) => {
                SideInput { kind: SideKind::Features, node_type, width: table.width() }
            }
        };
        self.0.iter().map(shape).collect()
    }

    /// The rows of `nodes`, a list per node type, in each side input. The labels of the `hidden`
    /// nodes are left out. With `parts`, all ranks must call this together.
    pub fn rows(
        &self,
        dataset: &Dataset,
        parts: Option<Owners<'_>>,
        nodes: &[&[u32]],
        hidden: &[u32],
    ) -> Result<Vec<Indexed>> {
        let rows = |(node_type, side): &(usize, Side)| match side {
            Side::Degrees { relations } => {
                degree_rows(dataset, parts, relations, nodes[*node_type])
            }
            Side::Labels(labels) => Ok(labels.rows(dataset, nodes[*node_type], hidden)),
            Side::Features(features) => {
                feature_rows(dataset, parts, features, *node_type, nodes[*node_type])
            }
        };
        self.0.iter().map(rows).collect()
    }
}

/// The standardised `features` of `nodes`. Without `parts`, this rank holds them all.
///
/// A row is scaled down to a length of 1 at most. A step of Adam then moves what it adds to an
/// embedding about as far as it moves that embedding, however many features there are.
fn feature_rows(
    dataset: &Dataset,
    parts: Option<Owners<'_>>,
    features: &Scaled,
    node_type: usize,
    nodes: &[u32],
) -> Result<Indexed> {
    let Scaled { table, scaling } = features;
    let own_rows = |nodes: &[u32]| -> Result<Indexed> {
        let held = dataset.part().map(|part| part.held(node_type));
        let row_of = |&node: &u32| held.map_or(node, |held| held.rank(node));
        Ok((table.clone(), nodes.iter().map(row_of).collect()))
    };
    let in_order: Vec<_> = (0..nodes.len() as u32).collect();
    let (found, rows) = match parts {
        Some(owners) => {
            (owners.fetch(node_type, nodes, table.row_bytes(), own_rows)?, in_order.clone())
        }
        None => own_rows(nodes)?,
    };
    let mut values = vec![0.0; nodes.len() * table.width()];
    for (out, row) in values.chunks_exact_mut(table.width()).zip(rows) {
        found.read_row(row, out);
        scaling.iter().for_each(|scaling| scaling.apply(out));
        let length = out.iter().map(|value| value * value).sum::<f32>().sqrt().max(1.0);
        out.iter_mut().for_each(|value| *value /= length);
    }
    Ok((Table::from_values(&values, table.width()), in_order))
}

fn degree_rows(
    dataset: &Dataset,
    parts: Option<Owners<'_>>,
    relations: &[usize],
    nodes: &[u32],
) -> Result<Indexed> {
    let graph = dataset.graph();
    let mut values = vec![0.0; nodes.len() * relations.len()];
    for (column, &id) in relations.iter().enumerate() {
        let relation = &graph.relations[id];
        let damaged =
            || Error::from_sampling(graphmill_sample::Error::Damaged { relation: id }, dataset);
        let describe = |nodes: &[u32]| -> Result<Vec<f32>> {
            let degree =
                |&node: &u32| relation.neighbors(node).map(<[u32]>::len).ok_or_else(damaged);
            nodes.iter().map(|node| Ok((degree(node)? as f32).ln_1p())).collect()
        };
        let of_relation = match parts {
            Some(owners) => owners.ask(relation.destination, nodes, describe)?,
            None => describe(nodes)?,
        };
        for (row, value) in values.chunks_exact_mut(relations.len()).zip(of_relation) {
            row[column] = value;
        }
    }
    Ok((Table::from_values(&values, relations.len()), (0..nodes.len() as u32).collect()))
}
