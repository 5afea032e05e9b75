//! Relations whose edges have weights: picks that bring theirs along, and draws that follow them.

use graphmill_base::Key;
use graphmill_dataset::Relation;
use rayon::prelude::*;

use crate::{Edges, Error, Fanout, Hop, MAX_EDGES, NeighborSampler, Sampler, Weights};

const NODES_PER_TASK: usize = 512;

/// Draws without replacement, each time in proportion to the weights of the edges that are left,
/// and never takes a weight of zero. It draws uniformly in a relation without weights.
#[derive(Clone, Copy, Debug, Default)]
pub struct WeightedSampler;

impl Sampler for WeightedSampler {
    fn expand(&self, hop: &Hop<'_>, frontier: &[u32]) -> Result<Edges, Error> {
        if hop.relation.lists.stored_weights().is_none() || hop.fanout == Fanout::AtMost(0) {
            return NeighborSampler.expand(hop, frontier);
        }
        let key = hop.key();
        expand_by(hop, frontier, |arrivals, node, list, picks| {
            picks.by_weight(list, hop.fanout, key.with(node.into()), arrivals);
        })
    }
}

/// The edges into one node.
#[derive(Clone, Copy)]
pub(crate) struct WeightedList<'a> {
    pub sources: &'a [u32],
    weights: &'a [f32],
}

impl<'a> WeightedList<'a> {
    /// `None` if the relation has no weights, or its offsets are damaged.
    fn of(relation: &Relation<'a>, node: u32) -> Option<Self> {
        let span = relation.lists.span(relation.row(node)?)?;
        let weights = &relation.lists.stored_weights()?[span.clone()];
        Some(Self { sources: &relation.lists.stored_sources()[span], weights })
    }
}

/// When an edge comes up, in a race in which each waits for a time that is exponentially
/// distributed with its weight as the rate (Efraimidis and Spirakis, 2006).
#[derive(Clone, Copy)]
pub(crate) struct Arrival {
    time: f64,
    position: u32,
}

/// The picks of some consecutive nodes.
#[derive(Default)]
pub(crate) struct Picks {
    counts: Vec<u32>,
    sources: Vec<u32>,
    weights: Vec<f32>,
}

impl Picks {
    /// Adds picks that are all equally likely. `choose` writes their positions, if there is a choice.
    pub fn equally_likely(
        &mut self,
        list: WeightedList<'_>,
        fanout: Fanout,
        choose: impl FnOnce(&mut [u32]),
    ) {
        let degree = list.sources.len();
        let count = fanout.picks(degree);
        let first = self.sources.len();
        self.sources.extend(0..count as u32);
        if count < degree {
            choose(&mut self.sources[first..]);
        }
        for pick in &mut self.sources[first..] {
            self.weights.push(list.weights[*pick as usize] * (degree as f32 / count as f32));
            *pick = list.sources[*pick as usize];
        }
        self.counts.push(count as u32);
    }

    /// Adds the edges that arrive first. Given when the next one does, each pick had the chance of
    /// arriving before that, and is weighted by the reciprocal (Cohen and Kaplan, 2008).
    fn by_weight(
        &mut self,
        list: WeightedList<'_>,
        fanout: Fanout,
        key: Key,
        arrivals: &mut Vec<Arrival>,
    ) {
        arrivals.clear();
        for (position, &weight) in (0..).zip(list.weights).filter(|(_, weight)| **weight > 0.0) {
            let uniform =
                ((key.with(position.into()).bits() >> 11) + 1) as f64 / (1_u64 << 53) as f64;
            arrivals.push(Arrival { time: -uniform.ln() / f64::from(weight), position });
        }
        let count = fanout.picks(arrivals.len());
        let mut deadline = f64::INFINITY;
        if count < arrivals.len() {
            deadline =
                arrivals.select_nth_unstable_by(count, |a, b| a.time.total_cmp(&b.time)).1.time;
            arrivals.truncate(count);
            arrivals.sort_unstable_by_key(|arrival| arrival.position);
        }
        for &Arrival { position, .. } in &*arrivals {
            let weight = f64::from(list.weights[position as usize]);
            let chance = -(-weight * deadline).exp_m1();
            self.sources.push(list.sources[position as usize]);
            self.weights.push((weight / chance) as f32);
        }
        self.counts.push(count as u32);
    }
}

/// Expands `frontier` in a relation with weights. `pick(scratch, node, list, picks)` adds the picks
/// of one node.
pub(crate) fn expand_by<S: Default>(
    hop: &Hop<'_>,
    frontier: &[u32],
    pick: impl Fn(&mut S, u32, WeightedList<'_>, &mut Picks) + Sync,
) -> Result<Edges, Error> {
    let pick_for = |nodes: &[u32]| {
        let mut scratch = S::default();
        let mut picks = Picks::default();
        for &node in nodes {
            pick(&mut scratch, node, WeightedList::of(hop.relation, node)?, &mut picks);
        }
        picks.sources.iter().all(|&source| source < hop.source_count).then_some(picks)
    };
    let pieces: Option<Vec<_>> = frontier.par_chunks(NODES_PER_TASK).map(pick_for).collect();
    let pieces = pieces.ok_or(Error::Damaged { relation: hop.relation_id })?;
    if pieces.iter().map(|picks| picks.sources.len() as u64).sum::<u64>() > MAX_EDGES {
        return Err(Error::TooManyEdges);
    }

    let mut edges = Edges::none_into(0);
    let mut weights = Weights::default();
    for picks in pieces {
        edges.add_lists(&picks.counts, picks.sources);
        weights.picked.extend(picks.weights);
    }
    Ok(Edges { weights: Some(weights), ..edges })
}

/// The sum of the weights of the edges into each of `nodes`, but for self-loops. It is `None` if
/// the relation has no weights, or a list is damaged.
pub(crate) fn totals(relation: &Relation<'_>, nodes: &[u32]) -> Option<Vec<f32>> {
    let total = |&node: &u32| {
        let list = WeightedList::of(relation, node)?;
        let edges = list.sources.iter().zip(list.weights);
        let others = edges.filter(|&(&source, _)| !(relation.has_self_loops && source == node));
        Some(others.map(|(_, &weight)| f64::from(weight)).sum::<f64>() as f32)
    };
    nodes.par_iter().with_min_len(NODES_PER_TASK).map(total).collect()
}

#[cfg(test)]
mod tests {
    use graphmill_base::Purpose;
    use graphmill_dataset::{CscBuf, Lists};

    use super::*;
    use crate::{BlockBuilder, Draw, Seeds};

    #[test]
    fn one_pick_follows_the_weights_and_never_takes_a_zero() {
        const NODES: u32 = 4000;
        let edges = (0..NODES).flat_map(|node| (0..4).map(move |source| (source, node)));
        let lists = CscBuf::from_edges(NODES, edges);
        let weights = [1.0, 0.0, 3.0, 6.0].repeat(NODES as usize);
        let mut graph = graphmill_dataset::Graph::homogeneous(lists.view());
        graph.relations[0].lists = Lists::from(lists.view()).with_weights(Some(&weights));
        let seeds = Seeds::of_type(0, (0..NODES).collect::<Vec<_>>());
        let draw = Draw { key: Key::new(Purpose::Sample, 0), step: 0 };
        let mut builder = BlockBuilder::new(&graph, &WeightedSampler, false);
        let blocks = builder.sample(&seeds, &[vec![Fanout::AtMost(1)]], draw).unwrap();
        let picks = &blocks[0].edges[0].sources;
        let share = |source| picks.iter().filter(|&&it| it == source).count() as f32 / NODES as f32;
        assert_eq!(share(1), 0.0);
        for (source, expected) in [(0, 0.1), (2, 0.3), (3, 0.6)] {
            assert!((share(source) - expected).abs() < 0.025, "{source}: {}", share(source));
        }
    }
}
