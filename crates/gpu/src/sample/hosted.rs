//! A graph that stays on the host. Each hop copies its frontier's lists to the device, but for
//! those in the cache.

use std::num::NonZeroU32;
use std::ops::Range;
use std::sync::Mutex;

use foldhash::HashMap;
use graphmill_dataset::{Graph, Relation};
use graphmill_features::Hits;
use graphmill_kernels::Result;
use graphmill_sample::{NeighborSampler, Sampler};

use super::lists::{Directory, Neighborhoods, PLACE};
use crate::parallel::NONE;
use crate::runtime::cuda::Pinned;
use crate::runtime::{Gpu, Words, lock};
use crate::{CopyAllowance, Error, Placement};

/// Neighbour lists kept on the device. As in GraphBolt, none is ever evicted.
#[derive(Clone, Copy, Debug)]
pub struct GraphCache {
    /// Room for this many edges, over all relations.
    pub edges: u64,
    /// A list is kept once it has been fetched this many times.
    pub threshold: NonZeroU32,
}

enum Known {
    Fetched(u32),
    /// In this buffer, from this word on.
    Kept([u32; 2]),
}

struct Cache {
    threshold: u32,
    buffers: Vec<Words>,
    /// The words in use in each.
    filled: Vec<usize>,
    /// By relation and node.
    known: HashMap<(u32, u32), Known>,
    hits: Hits,
}

impl Cache {
    fn new(gpu: &Gpu, edges: usize, threshold: u32) -> Result<Self> {
        gpu.check_room(edges)?;
        let buffer = |first: usize| gpu.lasting_words(gpu.buffer_words().min(edges - first));
        let buffers =
            (0..edges).step_by(gpu.buffer_words()).map(buffer).collect::<Result<Vec<_>>>()?;
        let filled = vec![0; buffers.len()];
        Ok(Self { threshold, buffers, filled, known: HashMap::default(), hits: Hits::default() })
    }

    fn find(&mut self, key: (u32, u32)) -> Option<[u32; 2]> {
        let Some(&Known::Kept(place)) = self.known.get(&key) else {
            self.hits.misses += 1;
            return None;
        };
        self.hits.hits += 1;
        Some(place)
    }

    /// Counts a miss, and returns the buffer that now has room set aside for the list, if any.
    fn admit(&mut self, key: (u32, u32), len: usize) -> Option<usize> {
        let mut buffers = self.buffers.iter().zip(&self.filled);
        let buffer = buffers.position(|(words, filled)| filled + len <= words.len())?;
        let Known::Fetched(times) = self.known.entry(key).or_insert(Known::Fetched(0)) else {
            return None;
        };
        *times = times.saturating_add(1);
        if *times < self.threshold {
            return None;
        }
        self.filled[buffer] += len;
        Some(buffer)
    }
}

/// Lists that travel together, to lie end to end in one buffer.
#[derive(Default)]
struct Shipment {
    /// Where they will start in it.
    first: usize,
    len: usize,
    /// Where they lie among the relation's sources.
    spans: Vec<Range<usize>>,
}

impl Shipment {
    /// Returns where the list will start.
    fn add(&mut self, span: Range<usize>) -> u32 {
        let start = self.first + self.len;
        self.len += span.len();
        self.spans.push(span);
        start as u32
    }
}

pub struct Hosted<'a> {
    /// Per relation, its sources if the device can read them where they are.
    pinned: Vec<Option<Pinned<&'a [u32]>>>,
    cache: Mutex<Cache>,
}

impl<'a> Hosted<'a> {
    pub fn new(
        gpu: &Gpu,
        graph: &Graph<'a>,
        placement: Placement,
        cache: Option<GraphCache>,
        copies: &CopyAllowance,
    ) -> Result<Self, Error> {
        let pin = |relation: &Relation<'a>| match placement {
            Placement::Pinned => Pinned::new(gpu, relation.lists.stored_sources(), copies),
            _ => Ok(None),
        };
        let all: usize = graph.relations.iter().map(|it| it.lists.edge_count() as usize).sum();
        let (edges, threshold) = cache.map_or((0, 1), |it| (it.edges, it.threshold.get()));
        Ok(Self {
            pinned: graph.relations.iter().map(pin).collect::<Result<_, _>>()?,
            cache: Mutex::new(Cache::new(gpu, edges.min(all as u64) as usize, threshold)?),
        })
    }

    pub fn take_hits(&self) -> Hits {
        std::mem::take(&mut lock(&self.cache).hits)
    }

    fn ship(&self, gpu: &Gpu, id: usize, sources: &[u32], shipment: &Shipment) -> Result<Words> {
        if let Some(pinned) = &self.pinned[id] {
            return pinned.gather_spans(&shipment.spans);
        }
        let mut words = Vec::with_capacity(shipment.len);
        shipment.spans.iter().for_each(|span| words.extend_from_slice(&sources[span.clone()]));
        gpu.send(&words)
    }

    pub fn fetch(
        &self,
        gpu: &Gpu,
        id: usize,
        relation: &Relation<'_>,
        frontier: &Words,
    ) -> Result<Neighborhoods, Error> {
        let nodes = gpu.receive(frontier)?;
        let csc = relation.lists.separate().ok_or(Error::ManyRelations)?;
        let mut cache = lock(&self.cache);
        // One for each of the cache's buffers, and then those for this hop alone.
        let start_at = |&first: &usize| Shipment { first, ..Shipment::default() };
        let mut shipments: Vec<_> = cache.filled.iter().map(start_at).collect();
        shipments.push(Shipment::default());
        let (mut places, mut admitted) = (Vec::with_capacity(PLACE * nodes.len()), Vec::new());
        let mut longest = 0;
        for &node in nodes.iter().take_while(|&&node| node != NONE) {
            let list =
                csc.neighbors(node).ok_or(graphmill_sample::Error::Damaged { relation: id })?;
            let (key, start) = ((id as u32, node), csc.offsets[node as usize] as usize);
            let (span, len) = (start..start + list.len(), list.len());
            let [buffer, start] = if len == 0 {
                [0, 0]
            } else if let Some(place) = cache.find(key) {
                place
            } else if let Some(buffer) = cache.admit(key, len) {
                let place = [buffer as u32, shipments[buffer].add(span)];
                admitted.push((key, Known::Kept(place)));
                place
            } else {
                if shipments.last().is_some_and(|last| last.len + len > gpu.buffer_words()) {
                    shipments.push(Shipment::default());
                }
                let buffer = shipments.len() - 1;
                [buffer as u32, shipments[buffer].add(span)]
            };
            places.extend([buffer, start, len as u32]);
            longest = longest.max(len);
        }
        places.resize(PLACE * nodes.len(), 0);

        let mut buffers = cache.buffers.clone();
        let (to_keep, passing) = shipments.split_at(buffers.len());
        for (shipment, buffer) in to_keep.iter().zip(&buffers).filter(|(it, _)| it.len > 0) {
            gpu.copy(&self.ship(gpu, id, csc.sources, shipment)?, buffer, shipment.first);
        }
        // Only now that their copies are queued may another hop find them.
        cache.known.extend(admitted);
        drop(cache);
        for shipment in passing {
            buffers.push(self.ship(gpu, id, csc.sources, shipment)?);
        }
        let directory = Directory::Places(gpu.send(&places)?);
        Ok(Neighborhoods { nodes: frontier.clone(), directory, buffers, longest })
    }
}

/// Each node's in-degree without self-loops, and as stored. No list needs to travel for these.
pub fn degrees(
    gpu: &Gpu,
    id: usize,
    relation: &Relation<'_>,
    nodes: &Words,
) -> Result<[Words; 2], Error> {
    let degrees = NeighborSampler.degrees(id, relation, &gpu.receive(nodes)?)?;
    let (stored, without_loops): (Vec<_>, Vec<_>) =
        degrees.into_iter().map(<(u32, u32)>::from).unzip();
    Ok([gpu.send(&without_loops)?, gpu.send(&stored)?])
}
