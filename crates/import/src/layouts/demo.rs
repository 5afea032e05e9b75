//! The built-in graph. A node's own features barely hint at its class, but most of its neighbours
//! share that class, so a model must use the edges to do well.

use graphmill_base::{Key, Purpose};
use graphmill_dataset::RowsOf;
use graphmill_dataset::npy::Dtype;

use crate::Result;
use crate::builder::{Builder, DEFAULT_NODE_TYPE, HOMOGENEOUS};
use crate::features::FeatureWriter;
use crate::label_rows::LabelRows;
use crate::labels::{TaskParts, add_task};
use crate::splits::SplitNodes;

const NODES: u32 = 20_000;
const CLASSES: u32 = 8;
const WIDTH: usize = 32;
const EDGES_PER_NODE: u64 = 6;
const PERCENT_WITHIN_CLASS: u64 = 65;
/// The size of a class's centre, against noise of size 1.
const SIGNAL: f32 = 0.25;

pub(crate) fn generate(builder: &mut Builder<'_>) -> Result<()> {
    builder.options.refuse(&super::TABLE_FLAGS, "demo")?;
    builder
        .options
        .refuse(&["--label", "--task", "--task-name", "--split-name", "--link"], "demo")?;
    builder.options.undirected.get_or_insert(true);
    let key = |part| Key::new(Purpose::Generate, 0).with_name(part);
    let origin = std::path::Path::new("demo");
    let class_of = |node: u32| node % CLASSES;
    let node_type = builder.add_node_type(DEFAULT_NODE_TYPE, NODES.into(), origin)?;

    let dtype = builder.stored_dtype(Dtype::F32);
    let mut features = FeatureWriter::new(builder, RowsOf::Nodes(node_type), dtype)?;
    for node in 0..NODES {
        let (centre, noise) =
            (key("centre").with(class_of(node).into()), key("noise").with(node.into()));
        let value = |column: usize| {
            SIGNAL * bell(centre.with(column as u64)) + bell(noise.with(column as u64))
        };
        features.append(&std::array::from_fn::<f32, WIDTH, _>(value), WIDTH)?;
    }
    features.finish(builder, WIDTH)?;

    let triplet = builder.triplet(HOMOGENEOUS, origin)?;
    let mut sorter = builder.sorter(true)?;
    for edge in 0..u64::from(NODES) * EDGES_PER_NODE {
        let draw = |part, bound: u32| key("edges").with(edge).with(part).below(bound.into()) as u32;
        let (node, other) = (draw(0, NODES), draw(1, NODES));
        let is_within = u64::from(draw(2, 100)) < PERCENT_WITHIN_CLASS;
        let other = if is_within { other - class_of(other) + class_of(node) } else { other };
        if node != other {
            sorter.push(other, node)?;
        }
    }
    builder.add_sorted(triplet, sorter, None)?;

    let classes: Vec<i32> = (0..NODES).map(|node| class_of(node) as i32).collect();
    let nodes: Vec<u32> = (0..NODES).collect();
    let (train, rest) = nodes.split_at(nodes.len() / 4);
    let (valid, test) = rest.split_at(nodes.len() / 4);
    let splits =
        [train, valid, test].map(|it| SplitNodes { nodes: it.into(), path: origin.into() });
    let labels = LabelRows::of_classes(classes);
    add_task(builder, TaskParts::new(node_type, labels, Some(splits)))
}

/// Close to a standard normal, with no library function whose rounding could differ by platform.
fn bell(key: Key) -> f32 {
    (0..3).map(|part| key.with(part).signed_unit()).sum()
}
