//! The right answers that some splits have for some queries, which a ranking leaves out.

use graphmill_dataset::{NodeSet, Split};

use super::lists::Lists;
use super::queries::{Answered, Links, Query};
use crate::Result;

#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
struct Partner {
    kind: u32,
    answer: u32,
}

pub(crate) struct Partners {
    /// The places of the queries. Only their answers are kept, so few queries take little memory.
    nodes: NodeSet,
    lists: Lists<Partner>,
}

impl Partners {
    /// The answers in `splits` to `queries`.
    pub fn new(
        links: &Links<'_>,
        splits: &[Split],
        queries: impl Iterator<Item = Query>,
    ) -> Result<Self> {
        let nodes: Vec<_> = queries.map(|query| query.node).collect();
        let nodes = NodeSet::new(links.place_count(), &nodes);
        let lists = Lists::new(nodes.nodes().len() as u32, |add| {
            links.for_each(splits, links.asked_ends(), |Answered { query, answer }| {
                if let Some(key) = nodes.find(query.node) {
                    add(key, Partner { kind: query.kind, answer });
                }
            })
        })?;
        Ok(Self { nodes, lists })
    }

    fn partners(&self, query: Query) -> &[Partner] {
        let all = self.nodes.find(query.node).map_or(&[][..], |key| self.lists.of(key));
        let later = &all[all.partition_point(|it| it.kind < query.kind)..];
        &later[..later.partition_point(|it| it.kind == query.kind)]
    }

    /// The answers to one of its queries, ascending.
    pub fn of(&self, query: Query) -> impl ExactSizeIterator<Item = u32> {
        self.partners(query).iter().map(|partner| partner.answer)
    }

    pub fn has(&self, query: Query, answer: u32) -> bool {
        self.partners(query).binary_search_by_key(&answer, |partner| partner.answer).is_ok()
    }
}
