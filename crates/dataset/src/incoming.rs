//! Visiting all the neighbour lists of a node, at a cost that follows its edges where lists are merged.

use crate::merged::Merged;
use crate::{Graph, NodeSet, Relation};

/// The neighbours of one node in one relation.
#[derive(Clone, Copy, Debug)]
pub struct List<'a> {
    /// The relation's number.
    pub relation: usize,
    /// The node type of the neighbours.
    pub source_type: usize,
    /// There is at least one. They have not been checked against the number of nodes.
    pub sources: &'a [u32],
}

/// A node is not held, or the arrays that say where its lists lie are damaged.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct DamagedList {
    /// A relation that is stored in those arrays.
    pub relation: usize,
}

/// Some of the relations that point to one node type.
#[derive(Clone, Debug)]
pub struct Incoming<'a>(Form<'a>);

#[derive(Clone, Debug)]
enum Form<'a> {
    /// Each relation with its number.
    Separate(Vec<(usize, Relation<'a>)>),
    Merged(MergedForm<'a>),
}

#[derive(Clone, Debug)]
struct MergedForm<'a> {
    lists: Merged<'a>,
    held: Option<&'a NodeSet>,
    /// Per relation of the graph.
    roles: Vec<Role>,
    damaged: DamagedList,
}

#[derive(Clone, Copy, Debug)]
enum Role {
    Taken {
        source_type: usize,
    },
    PassedOver,
    /// It points to another node type, so sound lists never name it.
    Foreign,
}

impl<'a> Graph<'a> {
    /// The relations that point to `node_type`, and whose numbers pass `is_taken`.
    pub fn incoming(&self, node_type: usize, is_taken: impl Fn(usize) -> bool) -> Incoming<'a> {
        let role_of = |(number, relation): (usize, &Relation<'_>)| match relation.destination {
            destination if destination != node_type => Role::Foreign,
            _ if is_taken(number) => Role::Taken { source_type: relation.source },
            _ => Role::PassedOver,
        };
        let numbered = self.relations.iter().enumerate();
        let taken = numbered.clone().filter(|&it| matches!(role_of(it), Role::Taken { .. }));
        if let Some((number, first)) = taken.clone().next()
            && let Some(lists) = first.lists.merged()
        {
            let roles = numbered.clone().map(role_of).collect();
            let damaged = DamagedList { relation: number };
            return Incoming(Form::Merged(MergedForm { lists, held: first.held, roles, damaged }));
        }
        Incoming(Form::Separate(taken.map(|(number, relation)| (number, *relation)).collect()))
    }
}

impl<'a> Incoming<'a> {
    /// Shows `visit` each list of `node` that is not empty, in the order of the relations.
    #[inline]
    pub fn for_each_list(
        &self,
        node: u32,
        mut visit: impl FnMut(List<'a>),
    ) -> Result<(), DamagedList> {
        let relations = match &self.0 {
            Form::Separate(relations) => relations,
            Form::Merged(merged) => return merged.for_each_list(node, visit).ok_or(merged.damaged),
        };
        for (number, relation) in relations {
            let sources = relation.neighbors(node).ok_or(DamagedList { relation: *number })?;
            if !sources.is_empty() {
                visit(List { relation: *number, source_type: relation.source, sources });
            }
        }
        Ok(())
    }

    /// The same for lists that have been checked, or where damage will show elsewhere.
    #[inline]
    pub fn for_each_sound_list(&self, node: u32, visit: impl FnMut(List<'a>)) {
        let _ = self.for_each_list(node, visit);
    }

    /// The number of edges into `node`, as far as its lists are sound.
    #[inline]
    pub fn degree(&self, node: u32) -> usize {
        let mut degree = 0;
        self.for_each_sound_list(node, |list| degree += list.sources.len());
        degree
    }
}

impl<'a> MergedForm<'a> {
    #[inline]
    fn for_each_list(&self, node: u32, mut visit: impl FnMut(List<'a>)) -> Option<()> {
        let row = self.held.map_or(Some(node), |held| held.find(node))?;
        for (relation, sources) in self.lists.lists_of(row)? {
            match *self.roles.get(relation)? {
                Role::Taken { source_type } => visit(List { relation, source_type, sources }),
                Role::PassedOver => {}
                Role::Foreign => return None,
            }
        }
        Some(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Csc, Lists};

    /// The relations of the lists into node 0 of type 0. Relation 2 points to another type.
    fn visited(offsets: &[u64], relations: &[u32]) -> Result<Vec<usize>, DamagedList> {
        let merged = Merged { csc: Csc { offsets, sources: &[0; 3] }, relations };
        let relation = |number| Relation {
            name: "to",
            source: 0,
            destination: usize::from(number == 2),
            has_self_loops: true,
            lists: Lists::within(merged, number, 0),
            held: None,
        };
        let graph = Graph { node_counts: vec![1, 1], relations: (0..3).map(relation).collect() };
        let mut found = Vec::new();
        graph.incoming(0, |_| true).for_each_list(0, |list| found.push(list.relation))?;
        Ok(found)
    }

    /// Opening a data set does not read large arrays, so such damage gets this far.
    #[test]
    fn damaged_merged_lists_are_an_error() {
        let damaged = Err(DamagedList { relation: 0 });
        assert_eq!(visited(&[0, 3], &[0, 0, 1]), Ok(vec![0, 1]));
        assert_eq!(visited(&[0, 4], &[0, 0, 1]), damaged);
        assert_eq!(visited(&[2, 1], &[0, 0, 1]), damaged);
        assert_eq!(visited(&[0, 3], &[1, 0, 1]), damaged);
        assert_eq!(visited(&[0, 3], &[0, 1, 2]), damaged);
        assert_eq!(visited(&[0, 3], &[0, 1, u32::MAX]), damaged);
    }
}
