//! The rows that training would fetch, batch by batch.

use std::error::Error;
use std::num::NonZeroUsize;

use graphmill_base::{Key, Purpose};
use graphmill_dataset::{Dataset, Split};
use graphmill_sample::{BlockBuilder, Draw, Fanout, Sampler, Seeds};

pub type Result<T> = std::result::Result<T, Box<dyn Error>>;
/// The distinct nodes of one batch, per type.
pub type Batch = Vec<Vec<u32>>;

#[derive(clap::Args)]
pub struct Sampling {
    /// Fan-outs, from the seed nodes outwards
    #[arg(long, value_delimiter = ',', default_value = "5,10,15")]
    pub num_neighbors: Vec<u32>,
    /// Seed nodes per batch
    #[arg(long, default_value = "256")]
    pub batch_size: NonZeroUsize,
}

impl Sampling {
    /// The first `batches` batches, over as many epochs as that takes.
    pub fn trace(
        &self,
        data: &Dataset,
        sampler: &dyn Sampler,
        batches: usize,
    ) -> Result<Vec<Batch>> {
        let task = data.task().ok_or("the data set has no training nodes")?;
        let mut seeds = task.split(Split::Train)?.to_vec();
        if seeds.is_empty() {
            return Err("the data set has no training nodes".into());
        }
        let graph = data.graph();
        let per_relation = |&most: &u32| vec![Fanout::AtMost(most); graph.relations.len()];
        let fanouts: Vec<_> = self.num_neighbors.iter().map(per_relation).collect();
        let mut builder = BlockBuilder::new(&graph, sampler, false);
        let mut trace = Vec::new();
        while trace.len() < batches {
            Key::new(Purpose::Shuffle, 0).with(trace.len() as u64).shuffle(&mut seeds);
            for seeds in seeds.chunks(self.batch_size.get()).take(batches - trace.len()) {
                let draw = Draw { key: Key::new(Purpose::Sample, 0), step: trace.len() as u64 };
                let blocks =
                    builder.sample(&Seeds::of_type(task.node_type, seeds), &fanouts, draw)?;
                // A copy has none of the spare room that sampling leaves.
                trace.push(blocks.first().ok_or("there is no fan-out")?.nodes.clone());
            }
        }
        Ok(trace)
    }
}
