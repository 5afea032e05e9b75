//! Features for a node type that has none: the mean of its neighbours' features.

use graphmill_dataset::{Dataset, Scaling, Table};

/// A table, and what is applied to its rows as they are read.
#[derive(Clone, Debug)]
pub struct Scaled {
    /// The stored values.
    pub table: Table,
    /// Their standardisation, if any.
    pub scaling: Option<Scaling>,
}

/// The neighbours of one other type.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Group {
    pub node_type: usize,
    pub relations: Vec<usize>,
    /// The relations lead to those neighbours rather than from them.
    pub is_reversed: bool,
}

/// How one node type gets its features: a mean per neighbouring type, side by side, because the
/// columns of different types mean different things.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Derivation {
    /// The type that gets features.
    pub node_type: usize,
    pub(crate) groups: Vec<Group>,
}

/// The derivations that spread outwards from the types with features, each after those it reads.
/// A type that no chain of relations links to any features has none.
pub fn plan_derivations(dataset: &Dataset, has_features: &[bool]) -> Vec<Derivation> {
    let (graph, mut known, mut plan) = (dataset.graph(), has_features.to_vec(), Vec::new());
    // By name, so that the columns are the same in a data set that lists its types differently.
    let mut types: Vec<usize> = (0..known.len()).collect();
    types.sort_by_key(|&it| &dataset.node_types()[it].name);
    let between = |source: usize, destination: usize| -> Vec<usize> {
        let ends = graph.relations.iter().map(|it| (it.source, it.destination)).enumerate();
        ends.filter(|(_, ends)| *ends == (source, destination)).map(|(id, _)| id).collect()
    };
    loop {
        let derive = |&own: &usize| {
            let group = |&other: &usize| {
                let is_reversed = between(other, own).is_empty();
                let relations = if is_reversed { between(own, other) } else { between(other, own) };
                (!relations.is_empty()).then_some(Group {
                    node_type: other,
                    relations,
                    is_reversed,
                })
            };
            let groups: Vec<_> = types.iter().filter(|&&it| known[it]).filter_map(group).collect();
            (!groups.is_empty()).then_some(Derivation { node_type: own, groups })
        };
        let round: Vec<_> = types.iter().filter(|&&it| !known[it]).filter_map(derive).collect();
        if round.is_empty() {
            return plan;
        }
        round.iter().for_each(|it| known[it.node_type] = true);
        plan.extend(round);
    }
}

impl Derivation {
    /// The node types whose features are averaged, in the order of the columns.
    pub fn neighbor_types(&self) -> impl Iterator<Item = usize> {
        self.groups.iter().map(|group| group.node_type)
    }

    /// The number of columns, given the `tables` of the neighbouring types.
    pub fn width(&self, tables: &[Option<Scaled>]) -> usize {
        let neighbors = self.neighbor_types().filter_map(|node_type| tables[node_type].as_ref());
        neighbors.map(|scaled| scaled.table.width()).sum()
    }
}
