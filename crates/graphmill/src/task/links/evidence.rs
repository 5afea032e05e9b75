//! The neighbours that two nodes share, which their separate embeddings cannot tell.

use graphmill_dataset::{End, Split};
use graphmill_kernels::Device;
use graphmill_sample::{Edge, LeftOut};

use super::lists::Lists;
use super::queries::{Answered, Links};
use crate::Result;
use crate::config::LinkSettings;
use crate::data::BoundData;

/// From this ratio of two lists' lengths on, the longer is searched and not walked.
const SEARCH_RATIO: usize = 16;

/// Each node's neighbours in the training pairs, whatever their relation and direction. Every rank
/// has them all, since a part holds the whole task.
pub(crate) struct Neighbors(Lists<u32>);

/// Some training pairs that [`Neighbors`] is to overlook.
#[derive(Default)]
pub(crate) struct Hidden(LeftOut);

impl Hidden {
    pub fn new(pairs: &[Answered]) -> Self {
        let mut edges = Vec::new();
        for pair in pairs.iter().filter(|pair| pair.query.node != pair.answer) {
            edges.push(Edge { relation: 0, destination: pair.answer, source: pair.query.node });
            edges.push(Edge { relation: 0, destination: pair.query.node, source: pair.answer });
        }
        Self(LeftOut::new(edges))
    }

    fn at(&self, node: u32) -> &[Edge] {
        self.0.into_node(0, node)
    }
}

impl Neighbors {
    pub fn new(links: &Links<'_>) -> Result<Self> {
        let lists = Lists::new(links.place_count(), |add| {
            links.for_each(&[Split::Train], &[End::Source, End::Destination], |pair| {
                if pair.query.node != pair.answer {
                    add(pair.query.node, pair.answer);
                }
            })
        });
        lists.map(Self)
    }

    /// Those of `links`, if the decoder of the `bound` model takes them as evidence.
    pub fn if_read<D: Device>(bound: &BoundData<'_, D>, links: &Links<'_>) -> Result<Option<Self>> {
        let is_read = bound.spec.extras.decoder.as_ref().is_some_and(|it| it.evidence > 0);
        let is_read = is_read && !links.stored.is_timed();
        let count = || {
            bound.inputs.require_memory(
                bound.context,
                Self::bytes_for(links),
                "--common-neighbors",
            )?;
            bound.context.ranks().patiently(|| bound.context.compute(|| Self::new(links)))
        };
        bound.context.ranks().agree(is_read.then(count).transpose())
    }

    pub fn bytes_for(links: &Links<'_>) -> u64 {
        Lists::<u32>::bytes_for(links.place_count(), 2 * links.stored.pairs(Split::Train).len())
    }

    /// The number of neighbours that two nodes share.
    pub fn in_common(&self, [one, other]: [u32; 2]) -> u32 {
        let mut count = 0;
        for_each_common(self.0.of(one), self.0.of(other), |_| count += 1);
        count
    }

    /// What a decoder is told of a pair: its common neighbours, plainly and weighted as by
    /// Adamic-Adar and by resource allocation, and its smaller and its larger degree. Each is the
    /// logarithm of one more than that.
    pub fn evidence(&self, ends: [u32; 2], hidden: &Hidden) -> [f32; LinkSettings::EVIDENCE] {
        let degree = |node: u32| (self.0.of(node).len() - hidden.at(node).len()) as f32;
        let hidden_at_ends = ends.map(|node| hidden.at(node));
        let is_hidden = |shared: u32| {
            let has_it =
                |edges: &&[Edge]| edges.binary_search_by_key(&shared, |it| it.source).is_ok();
            hidden_at_ends.iter().any(has_it)
        };
        let mut count = 0.0;
        let mut adamic_adar = 0.0;
        let mut resources = 0.0;
        for_each_common(self.0.of(ends[0]), self.0.of(ends[1]), |shared| {
            if !is_hidden(shared) {
                // It is 1 only where both ends are one node.
                let degree = degree(shared).max(2.0);
                count += 1.0;
                adamic_adar += degree.ln().recip();
                resources += degree.recip();
            }
        });
        let [one, other] = ends.map(degree);
        [count, adamic_adar, resources, one.min(other), one.max(other)].map(f32::ln_1p)
    }
}

/// Shows `visit` the values that two ascending lists share, in their order.
fn for_each_common(one: &[u32], other: &[u32], mut visit: impl FnMut(u32)) {
    let (short, mut long) = if one.len() <= other.len() { (one, other) } else { (other, one) };
    let is_searched = long.len() > SEARCH_RATIO * short.len();
    for &value in short {
        let smaller = match is_searched {
            true => long.partition_point(|&it| it < value),
            false => long.iter().take_while(|&&it| it < value).count(),
        };
        long = &long[smaller..];
        if long.first() == Some(&value) {
            visit(value);
        }
    }
}
