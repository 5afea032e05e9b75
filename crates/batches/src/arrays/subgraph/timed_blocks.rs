//! Blocks in a graph with times. A node is in a block once for each time that it is seen at, so
//! examples of one time share their neighbourhoods.

use foldhash::HashMap;
use graphmill_sample::{Draw, Fanout, Seeds};

use super::numbering::Numbering;
use super::{Step, SubgraphBuilder, edge_index};
use crate::arrays::buffer::Pool;
use crate::arrays::seed_list::at_places;
use crate::arrays::{Result, Sample};

impl SubgraphBuilder<'_> {
    /// A block per hop, the input layer's first. Each hop is drawn afresh for all nodes so far.
    pub fn timed_blocks(
        &mut self,
        seeds: &Seeds,
        fanouts: &[Vec<Fanout>],
        draw: Draw,
        pool: &Pool,
    ) -> Result<Vec<Sample>> {
        // The first seed node of each time owns all that is seen at that time.
        let seed_times = seeds.times();
        let mut firsts = HashMap::default();
        let owners = (0..).zip(seed_times).map(|(at, &time)| *firsts.entry(time).or_insert(at));
        self.restart(seeds, owners);

        let mut blocks = Vec::with_capacity(fanouts.len());
        for (depth, fanouts) in fanouts.iter().enumerate() {
            let step = Step { draw, depth, fanouts, is_afresh: true, rank: None, seed_times };
            let mut found = self.pick(step)?;
            self.number(&mut found);
            let counts = |it: &Numbering| {
                let destinations = it.totals[depth + 1];
                vec![destinations, it.nodes.len() - destinations]
            };
            blocks.push(Sample {
                nodes: self.types.iter().map(|it| pool.list(&it.nodes)).collect::<Result<_>>()?,
                nodes_per_hop: self.types.iter().map(counts).collect(),
                edge_index: found.iter().map(|it| edge_index(it, pool)).collect::<Result<_>>()?,
                ..Sample::default()
            });
        }
        blocks.reverse();
        let times = self.types.iter().map(|it| pool.list(&at_places(seed_times, &it.owners)));
        blocks[0].times = times.collect::<Result<_>>()?;
        Ok(blocks)
    }
}
