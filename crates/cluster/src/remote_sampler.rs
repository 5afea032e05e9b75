//! Sampling a partitioned graph: the owner of each node draws its neighbours.

use std::sync::Arc;

use graphmill_dataset::{Graph, Relation};
use graphmill_sample::{Edges, Error, Fanout, Hop, ListedEdges, MAX_EDGES, Sampler};

use crate::{Owners, Request, listed_replies};

/// Draws what `local` would draw from the whole graph, since a draw is keyed by ids in that. All
/// ranks sample together, hop for hop, each for a frontier of its own.
pub struct RemoteSampler<'a> {
    /// Who is asked.
    pub owners: Owners<'a>,
    /// What each owner draws with.
    pub local: Arc<dyn Sampler + Send>,
}

fn is_taken(hop: &&Hop<'_>) -> bool {
    hop.fanout != Fanout::AtMost(0)
}

impl RemoteSampler<'_> {
    /// Tells the owners of those `frontiers` that any of `hops` picks for.
    fn request(&self, hops: &[Hop<'_>], frontiers: &[Vec<u32>]) -> Vec<Request> {
        let mut wanted = vec![&[][..]; frontiers.len()];
        for node_type in hops.iter().filter(is_taken).map(|it| it.relation.destination) {
            wanted[node_type] = &frontiers[node_type];
        }
        self.owners.request(&wanted, |_, _| false)
    }
}

/// Adds to each rank's reply the `lists` of the nodes that it asked for: their lengths, then their sources.
fn answer(request: &Request, lists: &Edges, replies: &mut [Vec<u32>]) {
    let Edges { offsets, sources, .. } = lists;
    for (reply, nodes) in replies.iter_mut().zip(&request.askers) {
        reply.extend(nodes.clone().map(|at| offsets[at + 1] - offsets[at]));
        reply.extend(&sources[offsets[nodes.start] as usize..offsets[nodes.end] as usize]);
    }
}

impl Sampler for RemoteSampler<'_> {
    fn expand(&self, hop: &Hop<'_>, frontier: &[u32]) -> Result<Edges, Error> {
        let mut frontiers = vec![Vec::new(); hop.relation.destination];
        frontiers.push(frontier.to_vec());
        Ok(self.expand_all(&[*hop], &frontiers)?.swap_remove(0))
    }

    fn expand_all(&self, hops: &[Hop<'_>], frontiers: &[Vec<u32>]) -> Result<Vec<Edges>, Error> {
        let requests = self.request(hops, frontiers);

        // Per relation, a reply has the number of picks of each node, and then the picks.
        let mut replies = vec![Vec::new(); self.owners.ranks.size()];
        for hop in hops.iter().filter(is_taken) {
            let request = &requests[hop.relation.destination];
            answer(request, &self.local.expand(hop, &request.asked)?, &mut replies);
        }
        let replies = self.owners.ranks.all_to_all::<u32>(&replies);
        let mut unread: Vec<_> = replies.iter().map(Vec::as_slice).collect();
        let edges = |hop: &Hop<'_>| match (is_taken(&hop), hop.relation.destination) {
            (true, node_type) => merge(&requests[node_type], &mut unread),
            (false, node_type) => Ok(Edges::none_into(frontiers[node_type].len())),
        };
        hops.iter().map(edges).collect()
    }

    fn expand_listed(
        &self,
        graph: &Graph<'_>,
        hops: &[Hop<'_>],
        frontiers: &[Vec<u32>],
    ) -> Result<Vec<ListedEdges>, Error> {
        let requests = self.request(hops, frontiers);
        let asked: Vec<_> = requests.iter().map(|request| request.asked.clone()).collect();
        let for_others = self.local.expand_listed(graph, hops, &asked)?;
        let mut replies = vec![Vec::new(); self.owners.ranks.size()];
        for (node_type, request) in requests.iter().enumerate() {
            let words = listed_replies::encode(hops, &for_others, node_type, request.asked.len())?;
            answer(request, &words, &mut replies);
        }
        let replies = self.owners.ranks.all_to_all::<u32>(&replies);
        let mut unread: Vec<_> = replies.iter().map(Vec::as_slice).collect();
        let mut picked = vec![ListedEdges::default(); hops.len()];
        for request in &requests {
            listed_replies::decode(&merge(request, &mut unread)?, &mut picked);
        }
        Ok(picked)
    }

    fn degrees(
        &self,
        relation_id: usize,
        relation: &Relation<'_>,
        nodes: &[u32],
    ) -> Result<Vec<[u32; 2]>, Error> {
        let describe = |asked: &[u32]| self.local.degrees(relation_id, relation, asked);
        self.owners.ask(relation.destination, nodes, describe)
    }
}

/// Takes one [`answer`] off the front of each owner's reply, into the order of the frontier.
fn merge(request: &Request, replies: &mut [&[u32]]) -> Result<Edges, Error> {
    let (mut lists, mut total) = (Vec::with_capacity(request.places.len()), 0);
    for (reply, nodes) in replies.iter_mut().zip(&request.answers) {
        let mut take = |count| reply.split_off(..count).expect("the counts add up");
        for &picks in take(nodes.len()) {
            lists.push(take(picks as usize));
            total += u64::from(picks);
        }
    }
    if total > MAX_EDGES {
        return Err(Error::TooManyEdges);
    }
    let mut offsets = Vec::with_capacity(lists.len() + 1);
    let mut sources = Vec::with_capacity(total as usize);
    offsets.push(0);
    for &place in &request.places {
        sources.extend_from_slice(lists[place as usize]);
        offsets.push(sources.len() as u32);
    }
    Ok(Edges::new(offsets, sources))
}
