//! Whether a layer sums its neighbours before or after multiplying them by its weight.
//!
//! Both give the same result but for rounding. The choice follows from widths, fan-outs and the
//! sizes of the graph and the global batch, so it is the same however the work is shared out.

use graphmill_kernels::Device;
use graphmill_sample::Fanout;

use crate::Model;
use crate::layer::{Layer, Path};

/// Moving one value through the caches costs about as much as this many multiply-adds in a product.
const MOVE_COST: f64 = 12.0;
/// Likewise a multiply-add in a sparse product.
const SPARSE_COST: f64 = 6.0;

/// The order of one relation's two steps.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Order {
    /// One product per destination. Best where sampling makes sources far outnumber destinations.
    AggregateFirst,
    /// One product per source. Best where the layer narrows and sources are shared by many edges.
    TransformFirst,
}

/// An [`Order`] for each relation of each layer.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Orders(pub(crate) Vec<Vec<Order>>);

impl Orders {
    /// The same order everywhere.
    pub fn all<D: Device>(model: &Model<D>, order: Order) -> Self {
        Self(model.layers.iter().map(|layer| vec![order; layer.paths.len()]).collect())
    }

    /// The cheaper orders for batches of `batch_size` seed nodes, given each relation's edge count.
    pub fn for_batches<D: Device>(
        model: &Model<D>,
        batch_size: usize,
        edge_counts: &[u64],
    ) -> Self {
        let schema = &model.spec().schema;
        let count = |node_type: usize| f64::from(schema.node_types[node_type].count.max(1));
        let mut destinations = vec![0.0; schema.node_types.len()];
        destinations[schema.target] = count(schema.target).min(batch_size as f64);
        let mut orders = Vec::new();
        for (layer, fanouts) in model.layers.iter().rev().zip(&model.spec().fanouts) {
            let edges = |path: &Path| {
                let degree = edge_counts[path.relation] as f64 / count(path.destination);
                destinations[path.destination]
                    * match fanouts[path.relation] {
                        Fanout::All => degree,
                        Fanout::AtMost(most) => degree.min(most.into()),
                    }
            };
            let mut sources = destinations.clone();
            for path in &layer.paths {
                // Roughly the number of distinct nodes among that many draws.
                let unseen = count(path.source) - sources[path.source];
                sources[path.source] += unseen * edges(path) / (edges(path) + count(path.source));
            }
            let choose = |path: &Path| {
                cheaper(
                    layer,
                    path,
                    destinations[path.destination],
                    sources[path.source],
                    edges(path),
                )
            };
            orders.insert(0, layer.paths.iter().map(choose).collect());
            destinations = sources;
        }
        Self(orders)
    }
}

fn cheaper(layer: &Layer, path: &Path, destinations: f64, sources: f64, edges: f64) -> Order {
    let (inputs, outputs) = (layer.input_widths[path.source] as f64, path.projected_width as f64);
    let aggregate_first =
        destinations * inputs * outputs + MOVE_COST * edges * inputs * (path.heads() as f64).sqrt();
    let per_source = match layer.nonzeros[path.source] {
        Some(nonzeros) => SPARSE_COST * nonzeros as f64 * outputs,
        None => inputs * outputs + MOVE_COST * inputs,
    };
    let transform_first = sources * per_source + MOVE_COST * edges * outputs;
    if transform_first < aggregate_first { Order::TransformFirst } else { Order::AggregateFirst }
}

/// With every neighbour, the products cost the same either way, so the narrower rows are summed.
pub(crate) fn for_inference(layer: &Layer) -> Vec<Order> {
    let narrows =
        |path: &Path| path.projected_width < path.heads() * layer.input_widths[path.source];
    layer
        .paths
        .iter()
        .map(|it| if narrows(it) { Order::TransformFirst } else { Order::AggregateFirst })
        .collect()
}
