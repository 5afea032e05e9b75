//! What fixes a model's shape.

use graphmill_kernels::{Function, Weighting};
use graphmill_sample::Fanout;

/// A family of layers. `docs/models.md` has the formulas.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum Architecture {
    Sage,
    Gcn,
    Gat,
    Rgcn,
}

impl Architecture {
    /// The function between its layers.
    pub fn activation(self) -> Function {
        if self == Self::Gat { Function::Elu } else { Function::Relu }
    }

    /// How the model sums a node's neighbours.
    pub fn weighting(self) -> Weighting {
        match self {
            Self::Sage | Self::Rgcn => Weighting::Mean,
            Self::Gcn => Weighting::Degree,
            Self::Gat => Weighting::Attention,
        }
    }
}

/// One node type, as a model sees it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct NodeSpec {
    /// The type's name.
    pub name: String,
    /// The number of nodes.
    pub count: u32,
    /// The width of a node's input row.
    pub width: usize,
    /// How many of its values are not zero, on average, if products can skip the others.
    pub nonzeros: Option<usize>,
    /// Whether that row is a learned embedding rather than a feature.
    pub learned: bool,
}

/// One relation, as a model sees it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct RelationSpec {
    /// The node type that messages come from.
    pub source: usize,
    /// The relation's own name.
    pub name: String,
    /// The node type that messages go to.
    pub destination: usize,
}

/// The types of a graph and the task on it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Schema {
    /// The node types.
    pub node_types: Vec<NodeSpec>,
    /// The relations.
    pub relations: Vec<RelationSpec>,
    /// The labelled node type.
    pub target: usize,
    /// The values that the model puts out for each of its nodes.
    pub outputs: usize,
}

impl Schema {
    /// Whether there is one node type and one relation, which GCN and GAT need.
    pub fn is_homogeneous(&self) -> bool {
        self.node_types.len() == 1 && self.relations.len() == 1
    }

    /// A relation's source type, name and destination type, joined by `separator`.
    pub fn triplet(&self, relation: usize, separator: &str) -> String {
        let RelationSpec { source, name, destination } = &self.relations[relation];
        [self.node_types[*source].name.as_str(), name, &self.node_types[*destination].name]
            .join(separator)
    }

    /// The name that `to_hetero` gives a relation's layer: its triplet, joined by `__`.
    ///
    /// Two relations can come to one such name, as `a:r__x:b` and `a:r:x__b` do. Those are joined
    /// by colons, which no name may hold.
    pub(crate) fn module_name(&self, relation: usize) -> String {
        let name = self.triplet(relation, "__");
        let mut others = (0..self.relations.len()).filter(|&other| other != relation);
        let is_ambiguous = others.any(|other| self.triplet(other, "__") == name);
        if is_ambiguous { self.triplet(relation, ":") } else { name }
    }
}

/// A model's shape.
#[derive(Clone, Debug)]
pub struct Spec {
    /// GCN and GAT need a homogeneous schema.
    pub architecture: Architecture,
    /// The graph's types.
    pub schema: Schema,
    /// `fanouts[hop][relation]`, from the seed nodes outwards; a layer per hop. A relation whose
    /// fan-out is zero is no part of that layer, in inference either.
    pub fanouts: Vec<Vec<Fanout>>,
    /// The whole width of a hidden layer; for GAT, a multiple of `heads`.
    pub hidden: usize,
    /// GAT's heads.
    pub heads: usize,
    /// Whether hidden layers normalise each node's row.
    pub layer_norm: bool,
}

impl Spec {
    /// Whether blocks must carry the whole graph's degrees.
    pub fn needs_degrees(&self) -> bool {
        self.architecture.weighting() == Weighting::Degree
    }

    /// For the seed nodes and then for each hop, the node types that a batch can hold.
    pub fn reached(&self) -> Vec<Vec<bool>> {
        let types = 0..self.schema.node_types.len();
        let mut reached = vec![types.map(|it| it == self.schema.target).collect::<Vec<_>>()];
        for (hop, fanouts) in self.fanouts.iter().enumerate() {
            let mut next = reached[hop].clone();
            for (relation, &fanout) in self.schema.relations.iter().zip(fanouts) {
                next[relation.source] |=
                    reached[hop][relation.destination] && fanout != Fanout::AtMost(0);
            }
            reached.push(next);
        }
        reached
    }
}
