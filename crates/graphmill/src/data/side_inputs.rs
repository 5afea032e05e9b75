//! What an encoder reads of a node beside its features: its degrees, and its label if that may be
//! seen. Both are made for each batch, and never stored.

use graphmill_cluster::Owners;
use graphmill_dataset::{Dataset, Table};
use graphmill_models::{SideInput, SideKind};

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
}

/// The side inputs of a model, each with its node type.
pub(crate) struct SideInputs(Vec<(usize, Side)>);

impl SideInputs {
    /// `target` is the labelled node type.
    pub fn new(
        context: &Context,
        dataset: &Dataset,
        settings: &Settings,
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
        };
        self.0.iter().map(rows).collect()
    }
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
