//! Moves single nodes: out of parts that are too full, and then to where they have more links.

use graphmill_base::{Key, Monitor, Result};

use crate::balance::{self, Balance, EDGES, FIRST_GROUP, Load, QUANTITIES};
use crate::links::{Links, Pass, Undirected};

const MAX_BALANCING_PASSES: u64 = 10;
const MAX_REFINING_PASSES: usize = 32;
/// Refining ends with a pass that lowers the cut by less than one link in this many.
const SETTLED: u64 = 1000;
/// What excess edges count for, in turn. A hub can make it impossible to balance them, and then the
/// nodes and training nodes come first.
const EDGE_IMPORTANCE: [f64; 2] = [1.0, 1e-12];
/// A small excess needs no look at every node: balancing draws this many times the share that has to
/// leave a part, and at least the second number of nodes.
const CANDIDATES_PER_MOVE: f64 = 16.0;
const MIN_CANDIDATES: f64 = 8192.0;

/// An assignment that is being improved.
pub(crate) struct Assignment<'a> {
    links: &'a Links<'a>,
    balance: &'a Balance<'a>,
    pub owners: Vec<u16>,
    loads: Vec<Load>,
}

/// The links of one node into each part.
#[derive(Default)]
struct Ties {
    links: Vec<i64>,
    parts: Vec<u16>,
    around: Vec<u16>,
}

impl Ties {
    fn count(&mut self, assignment: &Assignment<'_>, node: u32) {
        self.links.resize(assignment.loads.len(), 0);
        self.parts.drain(..).for_each(|part| self.links[usize::from(part)] = 0);
        // Gathered first, with no branch on what is read, so that the cache misses overlap.
        let owners = &assignment.owners;
        assignment.links.for_each_neighbor(node, |it, _| self.around.push(owners[it as usize]));
        for part in self.around.drain(..) {
            if self.links[usize::from(part)] == 0 {
                self.parts.push(part);
            }
            self.links[usize::from(part)] += 1;
        }
    }

    fn to(&self, part: u16) -> i64 {
        self.links[usize::from(part)]
    }
}

/// One pass of balancing.
struct Relief {
    edge_importance: f64,
    /// The emptiest part in each quantity, where a node may go without having a link there.
    emptiest: Vec<u16>,
    key: Key,
}

impl<'a> Assignment<'a> {
    pub fn new(links: &'a Links<'a>, balance: &'a Balance<'a>, owners: Vec<u16>) -> Self {
        let loads = balance.loads(owners.iter().map(|&it| it.into()), balance.parts);
        Self { links, balance, owners, loads }
    }

    /// Returns the cut: the links between parts, counted at both ends.
    pub fn improve(&mut self, key: Key, monitor: Monitor<'_>) -> Result<u64> {
        self.fill_empty_parts();
        for edge_importance in EDGE_IMPORTANCE {
            for number in 0..MAX_BALANCING_PASSES {
                if !self.relieve(edge_importance, key.with(number), monitor)? {
                    break;
                }
            }
        }
        let mut cut = self.cut(monitor)?;
        for number in 1..=MAX_REFINING_PASSES {
            let gain =
                2 * self.refine(Pass { stage: &format!("refining, pass {number}"), monitor })?;
            cut = cut.saturating_sub(gain);
            if gain <= cut / SETTLED {
                break;
            }
        }
        Ok(cut)
    }

    fn nodes_in(&self, part: u16) -> u64 {
        self.loads[usize::from(part)][FIRST_GROUP..].iter().sum()
    }

    fn give(&mut self, node: u32, part: u16) {
        let (load, left) = (self.balance.load(node), self.owners[node as usize]);
        self.loads[usize::from(left)].iter_mut().zip(load).for_each(|(sum, it)| *sum -= it);
        balance::add(&mut self.loads[usize::from(part)], &load);
        self.owners[node as usize] = part;
    }

    fn parts(&self) -> impl Iterator<Item = u16> + use<> {
        0..self.loads.len() as u16
    }

    fn fill_empty_parts(&mut self) {
        let mut empty: Vec<_> = self.parts().filter(|&part| self.nodes_in(part) == 0).collect();
        for node in 0..self.links.nodes() {
            if self.nodes_in(self.owners[node as usize]) > 1 {
                let Some(part) = empty.pop() else { break };
                self.give(node, part);
            }
        }
    }

    fn cut(&self, monitor: Monitor<'_>) -> Result<u64> {
        let count = |_: &u64, (): &mut (), node| Some(self.links.leaving(node, &self.owners));
        let (pass, mut cut) = (Pass { stage: "counting the cut", monitor }, 0);
        pass.vote(self.links.nodes(), &mut cut, count, |sum, _, cut| *sum += cut)?;
        Ok(cut)
    }

    /// Returns the links that are no longer cut.
    fn refine(&mut self, pass: Pass<'_>) -> Result<u64> {
        let (mut gained, mut ties) = (0, Ties::default());
        // Asked again, since a neighbour in the same block may have moved.
        let apply = |this: &mut Self, node, _| {
            if let Some((gain, part)) = this.better_part(&mut ties, node) {
                this.give(node, part);
                gained += gain as u64;
            }
        };
        pass.vote(self.links.nodes(), self, Self::better_part, apply)?;
        Ok(gained)
    }

    /// The gain and the part, if another that has room has at least as many of the links of `node`.
    /// In a sparse graph, a misplaced clump only dissolves through moves that gain nothing.
    fn better_part(&self, ties: &mut Ties, node: u32) -> Option<(i64, u16)> {
        ties.count(self, node);
        let own = self.owners[node as usize];
        let has_room = |part: u16| {
            let (load, sums) = (self.balance.load(node), &self.loads[usize::from(part)]);
            (0..QUANTITIES)
                .all(|it| load[it] == 0 || sums[it] + load[it] <= self.balance.limits[it])
        };
        let gains = ties.parts.iter().map(|&part| (ties.to(part) - ties.to(own), part));
        gains
            .filter(|&(gain, part)| {
                gain >= 0 && part != own && self.nodes_in(own) > 1 && has_room(part)
            })
            .max()
    }

    /// Moves nodes out of parts that are too full, the cheapest first. Returns whether any moved.
    fn relieve(&mut self, edge_importance: f64, key: Key, monitor: Monitor<'_>) -> Result<bool> {
        if !self.parts().any(|part| self.is_too_full(part)) {
            return Ok(false);
        }
        let emptiest = (0..QUANTITIES).filter(|&it| self.balance.totals[it] > 0);
        let emptiest = emptiest
            .filter_map(|it| self.parts().min_by_key(|&part| self.loads[usize::from(part)][it]));
        let relief = Relief { edge_importance, emptiest: emptiest.collect(), key };
        let mut candidates = Vec::new();
        let chances: Vec<_> = self.parts().map(|part| self.chance_of_candidacy(part)).collect();
        let propose = |_: &Vec<_>, ties: &mut Ties, node: u32| {
            let lot = key.with(node.into()).with(0).signed_unit().abs();
            let is_drawn = f64::from(lot) <= chances[usize::from(self.owners[node as usize])];
            is_drawn.then(|| self.way_out(&relief, ties, node))?
        };
        let note = |all: &mut Vec<_>, node, (price, _): (f64, u16)| all.push((price as f32, node));
        Pass { stage: "balancing", monitor }.vote(
            self.links.nodes(),
            &mut candidates,
            propose,
            note,
        )?;
        candidates.sort_unstable_by(|a, b| a.0.total_cmp(&b.0).then(a.1.cmp(&b.1)));
        let (mut ties, mut has_moved) = (Ties::default(), false);
        for (_, node) in candidates {
            monitor.check()?;
            if let Some((_, part)) = self.way_out(&relief, &mut ties, node) {
                self.give(node, part);
                has_moved = true;
            }
        }
        Ok(has_moved)
    }

    fn chance_of_candidacy(&self, part: u16) -> f64 {
        let amounts = self.loads[usize::from(part)].iter().zip(self.balance.limits);
        let excess =
            amounts.map(|(&sum, limit)| sum.saturating_sub(limit) as f64 / sum.max(1) as f64);
        CANDIDATES_PER_MOVE * excess.fold(0.0, f64::max)
            + MIN_CANDIDATES / self.nodes_in(part) as f64
    }

    fn is_too_full(&self, part: u16) -> bool {
        self.loads[usize::from(part)]
            .iter()
            .zip(&self.balance.limits)
            .any(|(sum, limit)| sum > limit)
    }

    /// The move of `node` that lowers the excess at the least price in cut, and that price.
    fn way_out(&self, relief: &Relief, ties: &mut Ties, node: u32) -> Option<(f64, u16)> {
        let own = self.owners[node as usize];
        if !self.is_too_full(own) || self.nodes_in(own) == 1 {
            return None;
        }
        let (load, limits) = (self.balance.load(node), &self.balance.limits);
        // Squared, so that a large excess can be traded for a small one, which is then passed on.
        let excess = |quantity: usize, sum: u64| {
            let importance = if quantity == EDGES { relief.edge_importance } else { 1.0 };
            let share = sum.saturating_sub(limits[quantity]) as f64 / limits[quantity] as f64;
            importance * share * share
        };
        let growth = |before: Load| -> f64 {
            let quantities = (0..QUANTITIES).filter(|&it| load[it] > 0);
            quantities.map(|it| excess(it, before[it] + load[it]) - excess(it, before[it])).sum()
        };
        let saved = growth(std::array::from_fn(|it| self.loads[usize::from(own)][it] - load[it]));
        if saved == 0.0 {
            return None;
        }
        ties.count(self, node);
        let any = relief.key.with(node.into()).below(self.loads.len() as u64) as u16;
        let parts = ties.parts.iter().chain(&relief.emptiest).copied().chain([any]);
        let offer = |part: u16| {
            let benefit = saved - growth(self.loads[usize::from(part)]);
            let loss = (ties.to(own) - ties.to(part)) as f64;
            let price = if loss > 0.0 { loss / benefit } else { (loss - 1.0) * benefit };
            (part != own && benefit > 0.0).then_some((price, part))
        };
        parts.filter_map(offer).min_by(|a, b| a.0.total_cmp(&b.0))
    }
}
