//! What a loader is, and how it makes the batches of an epoch.

use std::ops::Range;
use std::sync::Arc;

use crate::pipeline;
use graphmill_base::{Key, Purpose};
use graphmill_features::Storage;
use graphmill_sample::{BlockBuilder, Draw, Fanout, Sampler, check_seed};
use rayon::ThreadPool;

use crate::arrays::buffer::Pool;
use crate::arrays::disk::DiskStage;
use crate::arrays::parts::Remote;
use crate::arrays::subgraph::SubgraphBuilder;
use crate::arrays::{
    Batch, Column, Error, Result, RowsOf, Schedule, SubgraphOptions, Topology, blocks,
};

/// Batches here hold their features, so fewer are kept under way than in the engine.
const MAX_PRODUCERS: usize = 3;

/// The shape of a sample.
pub enum Sampling {
    /// A block per layer, exactly as `graphmill train` draws them. It needs a data set.
    Blocks(Arc<dyn Sampler + Send>),
    /// One subgraph, as PyG draws it.
    Subgraph(SubgraphOptions),
}

/// The nodes that an epoch goes through.
pub struct Seeds<'a> {
    /// Their type.
    pub node_type: usize,
    /// Their ids, which may repeat.
    pub nodes: &'a [i64],
    /// In temporal sampling, the time of each.
    pub times: Option<&'a [i64]>,
}

/// Makes batches from one graph and one set of seed nodes.
pub struct Loader {
    pub(crate) topology: Arc<Topology>,
    pub(crate) seed_type: usize,
    seeds: Vec<u32>,
    seed_times: Vec<i64>,
    /// `[hop][relation]`.
    pub(crate) fanouts: Vec<Vec<Fanout>>,
    pub(crate) sampling: Sampling,
    pub(crate) schedule: Schedule,
    pub(crate) buffers: Pool,
    pub(crate) disk: Option<DiskStage>,
    /// On parts, once the ranks have [met](Self::meet).
    pub(crate) remote: Option<Remote>,
}

impl Loader {
    /// `fanouts[hop][relation]` starts at the seed nodes; -1 is every neighbour.
    pub fn new(
        topology: Arc<Topology>,
        seeds: Seeds<'_>,
        fanouts: &[Vec<i64>],
        sampling: Sampling,
        schedule: Schedule,
        storage: &Storage,
    ) -> Result<Self> {
        schedule.check()?;
        if storage.gpu_flag().is_some() {
            return Err(Error::Invalid(
                "a loader's features_on is 'auto', 'cpu' or 'disk'; device= moves its batches"
                    .into(),
            ));
        }
        let invalid = |problem: &str| Err(Error::Invalid(problem.into()));
        let is_temporal = topology.relations().iter().any(|it| it.times.is_some());
        match sampling {
            Sampling::Blocks(_) if topology.dataset().is_none() || fanouts.is_empty() => {
                return invalid("blocks need a data set, and num_neighbors a fan-out per layer");
            }
            Sampling::Subgraph(options) if options.induced && options.disjoint => {
                return invalid(
                    "subgraph_type='induced' cannot be combined with disjoint or time_attr",
                );
            }
            Sampling::Subgraph(options)
                if is_temporal && !(options.disjoint && seeds.times.is_some()) =>
            {
                return invalid("time_attr needs a time for each seed node; give input_time");
            }
            _ if seeds.times.is_some_and(|times| times.len() != seeds.nodes.len()) => {
                return invalid("input_time must have a time for each of input_nodes");
            }
            _ => {}
        }
        let fanout = |&count: &i64| match (count, u32::try_from(count)) {
            (-1, _) => Ok(Fanout::All),
            (_, Ok(most)) => Ok(Fanout::AtMost(most)),
            _ => Err(Error::Invalid(format!(
                "num_neighbors takes numbers from 0 to 2^32, or -1 for every neighbour, not {count}"
            ))),
        };
        let count = topology.node_counts[seeds.node_type];
        let checked =
            seeds.nodes.iter().map(|&id| check_seed(id, count).map_err(|it| topology.explain(it)));
        Ok(Self {
            seed_type: seeds.node_type,
            seeds: checked.collect::<Result<_>>()?,
            seed_times: seeds.times.unwrap_or_default().to_vec(),
            fanouts: fanouts
                .iter()
                .map(|hop| hop.iter().map(fanout).collect())
                .collect::<Result<_>>()?,
            disk: DiskStage::of(topology.dataset(), storage)?,
            topology,
            sampling,
            schedule,
            buffers: Pool::default(),
            remote: None,
        })
    }

    /// The batches in an epoch, the same on every rank.
    pub fn steps(&self) -> usize {
        self.schedule.steps(self.seeds.len())
    }

    pub(crate) fn check_column(&self, column: &Column) -> Result<()> {
        let rows = match (column.rows_of, &self.sampling) {
            // The rows come from their owners.
            (RowsOf::Features(_), _) if self.remote.is_some() => return Ok(()),
            (RowsOf::Seeds, _) => self.topology.node_counts[self.seed_type] as usize,
            (RowsOf::Nodes(node_type) | RowsOf::Features(node_type), _) => {
                self.topology.node_counts[node_type] as usize
            }
            (RowsOf::Edges(relation), Sampling::Subgraph(_)) => self.topology.edge_counts[relation],
            (RowsOf::Edges(_), Sampling::Blocks(_)) => {
                return Err(Error::Invalid("blocks have no edge ids".into()));
            }
        };
        match rows.checked_mul(column.row_bytes) == Some((*column.bytes).as_ref().len()) {
            true => Ok(()),
            false => Err(Error::Invalid(format!(
                "an attribute no longer has the {rows} rows of the graph; make a new loader"
            ))),
        }
    }

    /// The places of the seed nodes, in the order of one epoch.
    pub(crate) fn order(&self, [seed, epoch]: [u64; 2]) -> Vec<i64> {
        let mut order: Vec<i64> = (0..self.seeds.len() as i64).collect();
        if self.schedule.shuffle {
            Key::new(Purpose::Shuffle, seed).with(epoch).shuffle(&mut order);
        }
        order
    }

    pub(crate) fn seeds_at(&self, places: &[i64]) -> Vec<u32> {
        places.iter().map(|&at| self.seeds[at as usize]).collect()
    }

    /// Gives `consume` the batches at `steps` of one epoch, in order.
    pub(crate) fn produce(
        &self,
        threads: &ThreadPool,
        key: [u64; 2],
        steps: Range<usize>,
        columns: &[Column],
        mut consume: impl FnMut(Batch) -> Result<()>,
    ) -> Result<()> {
        let order = self.order(key);
        let graph = self.topology.dataset().map(|dataset| dataset.graph());
        let new_producer = |columns| {
            let mut builder = match (&self.sampling, &graph) {
                (Sampling::Blocks(sampler), Some(graph)) => {
                    Builder::Blocks(BlockBuilder::new(graph, &**sampler, false))
                }
                (Sampling::Subgraph(options), _) => {
                    Builder::Subgraph(SubgraphBuilder::new(&self.topology, *options))
                }
                (Sampling::Blocks(_), None) => {
                    unreachable!("`new` refuses blocks without a data set")
                }
            };
            let order = &order;
            move |step: u64| {
                let places = &order[self.schedule.share(order.len(), step as usize).0];
                let seeds = self.seeds_at(places);
                self.batch(&mut builder, (&seeds, places), key, step as usize, columns)
            }
        };
        let steps = steps.start as u64..steps.end as u64;
        let reads_disk = columns.iter().any(Column::is_features);
        let (mut disk, end) = (
            self.disk.as_ref().filter(|_| reads_disk).map(DiskStage::begin).transpose()?,
            steps.end,
        );
        let mut scout = None;
        let mut foresee = |step| {
            let batch = (step < end)
                .then(|| scout.get_or_insert_with(|| new_producer(&[]))(step))
                .transpose()?;
            Ok(batch.as_ref().map(Batch::input_nodes))
        };
        pipeline::run(
            threads,
            MAX_PRODUCERS,
            steps,
            || new_producer(columns),
            |step, mut batch: Batch| {
                if let Some(disk) = &mut disk {
                    threads.install(|| disk.fill(step, &mut batch, columns, &mut foresee))?;
                }
                consume(batch)
            },
        )?
    }

    /// The share of the latest epoch's rows that came from the cache, if features are on disk.
    pub fn hit_rate(&self) -> Option<f64> {
        self.disk.as_ref()?.hits.rate()
    }

    pub(crate) fn batch(
        &self,
        builder: &mut Builder<'_>,
        (seeds, places): (&[u32], &[i64]),
        [seed, epoch]: [u64; 2],
        step: usize,
        columns: &[Column],
    ) -> Result<Batch> {
        let (_, loss_weight) = self.schedule.share(self.seeds.len(), step);
        let step = epoch.wrapping_mul(self.steps() as u64).wrapping_add(step as u64);
        let draw = Draw { key: Key::new(Purpose::Sample, seed), step };
        let samples = match builder {
            Builder::Blocks(builder) => {
                let blocks = builder.sample(self.seed_type, seeds, &self.fanouts, draw);
                let blocks = blocks.map_err(|error| self.topology.explain(error))?;
                blocks
                    .iter()
                    .map(|block| blocks::to_sample(block, &self.buffers))
                    .collect::<Result<_>>()?
            }
            Builder::Subgraph(builder) => {
                let times: Vec<_> = places
                    .iter()
                    .filter_map(|&at| self.seed_times.get(at as usize).copied())
                    .collect();
                let key = draw.key.with(draw.step).with(self.schedule.rank as u64);
                vec![builder.sample(
                    (self.seed_type, seeds, &times),
                    &self.fanouts,
                    key,
                    &self.buffers,
                )?]
            }
        };
        let gather = |column: &Column| {
            let rows = match column.rows_of {
                RowsOf::Seeds => {
                    &samples[0].nodes[self.seed_type][..seeds.len() * size_of::<i64>()]
                }
                // The stage that reads the disk, or asks the other ranks, fills it in.
                RowsOf::Features(_) if self.disk.is_some() || self.remote.is_some() => {
                    return self.buffers.take(0, 0);
                }
                RowsOf::Nodes(node_type) | RowsOf::Features(node_type) => {
                    &samples[0].nodes[node_type]
                }
                RowsOf::Edges(relation) => &samples[0].edge_ids[relation],
            };
            column.gather(bytemuck::cast_slice(rows), &self.buffers)
        };
        let columns = columns.iter().map(gather).collect::<Result<_>>()?;
        Ok(Batch {
            places: self.buffers.indices([places].into_iter())?,
            loss_weight,
            samples,
            columns,
        })
    }
}

pub(crate) enum Builder<'a> {
    Blocks(BlockBuilder<'a>),
    Subgraph(SubgraphBuilder<'a>),
}
