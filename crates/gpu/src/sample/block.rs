//! A block that was sampled on the device.

use graphmill_kernels::{Block, Result, Weighting};
use graphmill_sample::{Degrees, Edges};

use crate::ops::Picks;
use crate::{Gpu, Index};

/// A [`graphmill_sample::Block`] on a GPU.
#[derive(Debug)]
pub struct SampledBlock {
    /// Per node type, the ids of the source nodes. The destinations come first.
    pub nodes: Vec<Index>,
    /// Per node type, how many of `nodes` are destinations.
    pub destinations: Vec<usize>,
    pub(super) edges: Vec<Picks>,
    /// Per relation.
    pub(super) source_types: Vec<usize>,
}

impl SampledBlock {
    /// The edges of all relations.
    pub fn edge_count(&self) -> usize {
        self.edges.iter().map(|edges| edges.sources.len()).sum()
    }

    /// Makes it fit for a model, without a visit to the host. The two lists say for each relation
    /// how its edges are summed, and whether a gradient will flow back over them.
    pub fn prepare(
        self,
        gpu: &Gpu,
        weightings: &[Weighting],
        reversible: &[bool],
    ) -> Result<Block<Gpu>> {
        let gpu = &gpu.for_batches();
        let Self { nodes, destinations, edges, source_types } = self;
        let prepare = |(relation, picks): (usize, Picks)| {
            let sources = &nodes[source_types[relation]].words;
            picks
                .prepare(gpu, sources, weightings[relation])?
                .reversed_if(gpu, reversible[relation])
        };
        let edges = edges.into_iter().enumerate().map(prepare).collect::<Result<_>>()?;
        let sources = nodes.iter().map(Index::len).collect();
        Ok(Block { sources, nodes, destinations, edges, bundles: Vec::new() })
    }

    /// A copy on the host.
    pub fn download(&self, gpu: &Gpu) -> Result<graphmill_sample::Block> {
        let edges = |picks: &Picks| {
            let degrees = picks.degrees.as_ref().map(|[without_loops, stored]| {
                Ok(Degrees {
                    without_loops: gpu.receive(without_loops)?,
                    stored: gpu.receive(stored)?,
                })
            });
            let (offsets, sources) = (gpu.receive(&picks.offsets)?, gpu.receive(&picks.sources)?);
            Ok(Edges { degrees: degrees.transpose()?, ..Edges::new(offsets, sources) })
        };
        Ok(graphmill_sample::Block {
            nodes: self.nodes.iter().map(|nodes| nodes.download(gpu)).collect::<Result<_>>()?,
            destinations: self.destinations.clone(),
            edges: self.edges.iter().map(edges).collect::<Result<_>>()?,
            listed: None,
        })
    }
}
