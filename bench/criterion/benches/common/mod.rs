//! A graph that is larger than the caches, and batches from it.

use graphmill_base::{Key, Purpose};
use graphmill_dataset::{CscBuf, Graph};
use graphmill_sample::{Block, BlockBuilder, Draw, Fanout, Seeds};

pub const NODES: u32 = 1_000_000;
const EDGES: u64 = 30_000_000;

/// Both ends of an edge favour low ids, which makes those hubs.
pub fn edges() -> CscBuf {
    let key = Key::new(Purpose::Generate, 0);
    let node = |key: Key| key.with(1).below(key.below(NODES.into()) + 1) as u32;
    CscBuf::from_edges(
        NODES,
        (0..EDGES).map(|it| (node(key.with(2 * it)), node(key.with(2 * it + 1)))),
    )
}

pub fn graph(edges: &CscBuf) -> Graph<'_> {
    Graph::homogeneous(edges.view())
}

/// The blocks of batch number `step`, with the fan-outs of the recipe `sage`.
pub fn batch(builder: &mut BlockBuilder<'_>, seeds: u64, step: u64) -> Vec<Block> {
    let key = Key::new(Purpose::Shuffle, step);
    let seeds: Vec<_> = (0..seeds).map(|it| key.with(it).below(NODES.into()) as u32).collect();
    let fanouts = [5, 10, 15].map(|it| vec![Fanout::AtMost(it)]);
    let draw = Draw { key: Key::new(Purpose::Sample, 0), step };
    builder.sample(&Seeds::of_type(0, seeds), &fanouts, draw).expect("the graph is sound")
}
