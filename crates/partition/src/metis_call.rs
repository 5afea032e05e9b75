//! Hands the graph of the clusters to METIS.

use std::io;

use graphmill_base::{Key, Monitor};
use metis::option::Seed;

use crate::balance::{Balance, Load, QUANTITIES};
use crate::coarse::{Coarse, MAX_TOTAL_WEIGHT};
use crate::isolated;

/// METIS's two methods. The first keeps the balance better; the second often cuts less.
#[derive(Clone, Copy)]
pub(crate) enum Scheme {
    KWay,
    Bisection,
}

/// METIS's arguments, in its own types.
pub(crate) struct Metis {
    parts: i32,
    offsets: Vec<i32>,
    neighbors: Vec<i32>,
    link_weights: Vec<i32>,
    /// Per cluster, a weight for each of the quantities that have a tolerance.
    node_weights: Vec<i32>,
    tolerances: Vec<f32>,
}

impl Metis {
    /// `loads` has an entry per node of `graph`.
    pub fn new(graph: Coarse, loads: &[Load], balance: &Balance<'_>) -> io::Result<Self> {
        let Balance { parts, totals, limits, .. } = balance;
        if graph.links.len().max(loads.len() * QUANTITIES) as u64 > MAX_TOTAL_WEIGHT {
            return Err(io::Error::other("the clusters are too many for its 32-bit indices"));
        }
        // With less than one for each part, METIS would give up cut for a balance that cannot be had.
        let quantities: Vec<_> =
            (0..QUANTITIES).filter(|&it| totals[it] >= *parts as u64).collect();
        let scaled =
            |load: &Load, it: usize| load[it].div_ceil(totals[it].div_ceil(MAX_TOTAL_WEIGHT));
        let tolerance =
            |&it: &usize| (limits[it] as f32 * *parts as f32 / totals[it] as f32).max(1.01);
        Ok(Self {
            parts: *parts as i32,
            offsets: graph.offsets.iter().map(|&it| it as i32).collect(),
            neighbors: graph.links.iter().map(|it| it.0 as i32).collect(),
            link_weights: graph.links.iter().map(|it| it.1 as i32).collect(),
            node_weights: (loads.iter())
                .flat_map(|load| quantities.iter().map(|&it| scaled(load, it) as i32))
                .collect(),
            tolerances: quantities.iter().map(tolerance).collect(),
        })
    }

    /// A part for each cluster.
    pub fn divide(&self, scheme: Scheme, key: Key, monitor: Monitor<'_>) -> io::Result<Vec<u16>> {
        let quantities = self.tolerances.len() as i32;
        let graph = metis::Graph::new(quantities, self.parts, &self.offsets, &self.neighbors)
            .map_err(io::Error::other)?
            .set_vwgt(&self.node_weights)
            .set_adjwgt(&self.link_weights)
            .set_ubvec(&self.tolerances)
            .set_option(Seed(key.below(i32::MAX as u64) as i32));
        let mut parts = vec![0; self.offsets.len() - 1];
        let is_wanted = || monitor.advance("dividing the clusters", 0, 1).is_ok();
        let work = |parts: &mut [i32]| match scheme {
            Scheme::KWay => graph.part_kway(parts).is_ok(),
            Scheme::Bisection => graph.part_recursive(parts).is_ok(),
        };
        isolated::fill(&mut parts, work, is_wanted)?;
        if parts.iter().any(|part| !(0..self.parts).contains(part)) {
            return Err(io::Error::other("it named a part that does not exist"));
        }
        Ok(parts.into_iter().map(|part| part as u16).collect())
    }
}
