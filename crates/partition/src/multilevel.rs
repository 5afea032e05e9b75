//! The whole method: cluster, divide the clusters with METIS, and refine.

use std::io;
use std::path::Path;

use graphmill_base::{IoContext, Key, Monitor, Purpose, Result};
use graphmill_dataset::{Dataset, MAX_NODES};

use crate::balance::Balance;
use crate::cluster::Clusters;
use crate::coarse::Coarse;
use crate::error::Error;
use crate::links::{Links, Undirected};
use crate::metis_call::{Metis, Scheme};
use crate::refine::Assignment;
use crate::{random_owners, reverse};

/// A cluster is at most this share of a part, so that METIS has enough of them to balance with.
const CLUSTER_BULK: f64 = 1.0 / 32.0;
const SAMPLES: u64 = 1 << 21;
const SAMPLES_PER_PART: u64 = 1 << 11;
/// With fewer, the sample says too little of each cluster, and they are merged further.
const SAMPLES_PER_CLUSTER: u64 = 16;
/// A small graph is divided several times, and the lowest cut is kept.
const MAX_TRIES: u64 = 8;

/// At most, for the arrays here and for all of METIS's levels.
const BYTES_PER_NODE: u64 = 56;
const BYTES_PER_SAMPLE: u64 = 128;

/// What decides the assignment.
#[derive(Clone, Copy, Debug)]
pub struct Multilevel {
    /// The number of parts: at least 1, and at most the number of nodes.
    pub parts: usize,
    /// The seed of every random choice.
    pub seed: u64,
    /// About the most edges that METIS is given. A graph with no more is not clustered.
    pub samples: u64,
}

/// What the work may use. None of it changes the assignment, nor do the threads.
#[derive(Clone, Copy)]
pub struct Resources<'a> {
    /// A folder for the reversed edges of a directed graph, which are removed again.
    pub scratch: &'a Path,
    /// The memory to reverse them in; less takes more passes.
    pub buffer_bytes: u64,
    /// Takes the progress, and stops the work.
    pub monitor: Monitor<'a>,
}

fn count_nodes(dataset: &Dataset) -> u64 {
    dataset.node_types().iter().map(|it| u64::from(it.count)).sum()
}

fn count_edges(dataset: &Dataset) -> u64 {
    (0..dataset.graph().relations.len()).map(|it| dataset.edge_count(it)).sum()
}

impl Multilevel {
    /// The method as `graphmill partition` uses it.
    pub fn new(parts: usize, seed: u64) -> Self {
        Self { parts, seed, samples: SAMPLES.max(SAMPLES_PER_PART * parts as u64) }
    }

    /// The memory that [`owners`](Self::owners) may take, beside its buffer and the mapped files.
    pub fn memory(&self, dataset: &Dataset) -> u64 {
        let nodes = count_nodes(dataset);
        let samples = self.samples.min(2 * count_edges(dataset) + nodes);
        BYTES_PER_NODE * nodes + BYTES_PER_SAMPLE * samples
    }

    /// Per node type, the part of each node.
    pub fn owners(
        &self,
        dataset: &Dataset,
        resources: Resources<'_>,
    ) -> Result<Vec<Vec<u16>>, Error> {
        let Resources { scratch, buffer_bytes, monitor } = resources;
        let nodes = count_nodes(dataset);
        // There is nothing to choose.
        if self.parts == 1 || self.parts as u64 >= nodes || count_edges(dataset) == 0 {
            return Ok(random_owners(dataset, self.parts, self.seed)?);
        }
        let refuse = |problem| Error::Metis { path: dataset.path().into(), problem };
        if nodes > MAX_NODES {
            return Err(refuse(format!("METIS takes {MAX_NODES} nodes of all types")));
        }
        let one_way = reverse::one_way_relations(dataset, monitor)?;
        let folder = tempfile::tempdir_in(scratch).cannot("write to", scratch)?;
        let write =
            || reverse::write_reversed(dataset, &one_way, folder.path(), buffer_bytes, monitor);
        let reversed = (!one_way.is_empty()).then(write).transpose()?;
        let links = Links::new(dataset, reversed.as_ref());
        let balance = Balance::new(dataset, &links, self.parts)?;

        let key = Key::new(Purpose::Split, self.seed).with_name("metis");
        let (clusters, coarse) = self.coarsen(&links, &balance, key.with(0), monitor)?;
        let failed = |cause: io::Error| match monitor.check() {
            Ok(()) => refuse(format!("METIS failed, perhaps for lack of memory: {cause}")),
            Err(stopped) => stopped.into(),
        };
        let of_nodes = || clusters.of_node.iter().map(|&cluster| cluster as usize);
        let loads = balance.loads(of_nodes(), clusters.count as usize);
        let metis = Metis::new(coarse, &loads, &balance).map_err(failed)?;
        drop(loads);
        let tries = (2 * SAMPLES / (links.entries() + nodes)).clamp(1, MAX_TRIES);
        let mut best = (u64::MAX, Vec::new());
        let schemes = [Scheme::KWay, Scheme::Bisection].into_iter().cycle();
        for (key, scheme) in (1..=tries).map(|number| key.with(number)).zip(schemes) {
            let parts = metis.divide(scheme, key, monitor).map_err(failed)?;
            let owners = of_nodes().map(|cluster| parts[cluster]).collect();
            let mut assignment = Assignment::new(&links, &balance, owners);
            let cut = assignment.improve(key, monitor)?;
            best = best.min((cut, assignment.owners));
        }
        Ok(links.by_type(&best.1))
    }

    /// Merges nodes, and then clusters, until a sample can stand for the links between them.
    fn coarsen(
        &self,
        links: &Links<'_>,
        balance: &Balance<'_>,
        key: Key,
        monitor: Monitor<'_>,
    ) -> Result<(Clusters, Coarse)> {
        if links.entries() + u64::from(links.nodes()) <= self.samples {
            let clusters = Clusters::singletons(links.nodes());
            let coarse = Coarse::sample(links, &clusters, self.samples, key, monitor)?;
            return Ok((clusters, coarse));
        }
        let mut clusters =
            Clusters::find(links, |it| balance.bulk(it), CLUSTER_BULK, key, monitor)?;
        loop {
            let key = key.with(clusters.count.into());
            let coarse = Coarse::sample(links, &clusters, self.samples, key, monitor)?;
            if u64::from(clusters.count) <= self.samples / SAMPLES_PER_CLUSTER {
                return Ok((clusters, coarse));
            }
            let mut bulks = vec![0.0; clusters.count as usize];
            for (&cluster, node) in clusters.of_node.iter().zip(0..) {
                bulks[cluster as usize] += balance.bulk(node);
            }
            let coarser =
                Clusters::find(&coarse, |it| bulks[it as usize], CLUSTER_BULK, key, monitor)?;
            // The clusters are about as large as they may be.
            if coarser.count >= clusters.count - clusters.count / 10 {
                return Ok((clusters, coarse));
            }
            clusters.merge(&coarser);
        }
    }
}
