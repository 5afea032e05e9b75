//! An order of nodes in which those that share neighbours come together.

use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use graphmill_base::{Key, Purpose, prefetch};
use graphmill_dataset::{Graph, Incoming, NodeSet};
use rayon::prelude::*;

const ROUNDS: usize = 6;
/// The neighbours that a node hears from in one round.
const VOTERS: usize = 16;
/// Nodes whose voters are requested together before any is read.
const GROUP: usize = 16;
const NODES_PER_TASK: usize = 4096;

/// Per node type and node, a label that most nodes of a community share.
///
/// This is label propagation (Raghavan, Albert and Kumara, 2007) among the nodes of `sets`, on a
/// few neighbours at a time. Threads read each other's labels as they change, so the outcome varies
/// from run to run: it is only fit to choose an order of work. The lists have been checked.
pub fn communities(sets: &[NodeSet], graph: &Graph<'_>) -> Vec<Vec<u32>> {
    let key = Key::new(Purpose::Cluster, 0);
    let labels: Vec<Vec<AtomicU32>> = (0..)
        .zip(&graph.node_counts)
        .map(|(node_type, &count)| {
            (0..count).map(|node| key.with(node_type).column(node).into()).collect()
        })
        .collect();
    for round in 0..ROUNDS {
        for (node_type, set) in sets.iter().enumerate() {
            let incoming = graph.incoming(node_type, |_| true);
            set.nodes().par_chunks(NODES_PER_TASK).for_each(|nodes| {
                let mut voters = [const { Vec::new() }; GROUP];
                for nodes in nodes.chunks(GROUP) {
                    for (voters, &node) in voters.iter_mut().zip(nodes) {
                        choose_voters(&incoming, &labels, node, round, voters);
                    }
                    for (voters, &node) in voters.iter().zip(nodes) {
                        if let Some(label) = most_common(voters) {
                            labels[node_type][node as usize].store(label, Relaxed);
                        }
                    }
                }
            });
        }
    }
    labels.into_iter().map(|it| it.into_iter().map(AtomicU32::into_inner).collect()).collect()
}

/// The labels of evenly spaced neighbours, others in each round.
fn choose_voters<'a>(
    incoming: &Incoming<'_>,
    labels: &'a [Vec<AtomicU32>],
    node: u32,
    round: usize,
    voters: &mut Vec<&'a AtomicU32>,
) {
    let step = incoming.degree(node).div_ceil(VOTERS).max(1);
    let mut at = round % step;
    voters.clear();
    incoming.for_each_sound_list(node, |list| {
        let labels = &labels[list.source_type];
        while let Some(&source) = list.sources.get(at) {
            prefetch(labels, source as usize);
            voters.extend(labels.get(source as usize));
            at += step;
        }
        at -= list.sources.len();
    });
}

/// Labels are random, so the largest among equally common ones is a fair draw.
fn most_common(voters: &[&AtomicU32]) -> Option<u32> {
    let mut votes = [0; VOTERS];
    votes.iter_mut().zip(voters).for_each(|(vote, label)| *vote = label.load(Relaxed));
    let mut counts = [0_u32; VOTERS];
    for &vote in &votes[..voters.len()] {
        counts.iter_mut().zip(votes).for_each(|(count, other)| *count += u32::from(vote == other));
    }
    let ranked =
        counts.into_iter().zip(votes).map(|(count, vote)| u64::from(count) << 32 | u64::from(vote));
    ranked.take(voters.len()).max().map(|best| best as u32)
}
