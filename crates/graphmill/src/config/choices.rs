//! Options whose value is one of a few names, spelled the same in flags and in files.

graphmill_base::choices! {
    /// A family of layers.
    Model {
        /// GraphSAGE with the mean; on a typed graph, a layer per relation, summed.
        Sage = "sage",
        /// GCN, normalised by the whole graph's degrees.
        Gcn = "gcn",
        /// GAT with linear skips and ELU.
        Gat = "gat",
        /// R-GCN.
        Rgcn = "rgcn",
        /// R-GAT: attention within each relation, summed, and a linear head.
        Rgat = "rgat",
        /// LightGCN, for links: learned embeddings, summed over neighbours with no weights.
        LightGcn = "lightgcn",
        /// For links: learned embeddings alone, with no messages.
        Embedding = "embedding",
    }

    /// The non-linearity of hidden layers.
    Activation {
        /// The value if it is positive, and else zero.
        Relu = "relu",
        /// The exponential linear unit.
        Elu = "elu",
        /// ReLU with a slope of 0.01 below zero.
        LeakyRelu = "leaky-relu",
        /// The Gaussian error linear unit.
        Gelu = "gelu",
    }

    /// How a layer combines the rows of a node's neighbours.
    Aggregation {
        /// Their mean.
        Mean = "mean",
        /// Their sum, which tells how many there are.
        Sum = "sum",
        /// The largest value in each column.
        Max = "max",
    }

    /// How the weights are updated.
    Optimizer {
        /// Adam, whose weight decay is a term of the gradient.
        Adam = "adam",
        /// AdamW, whose weight decay shrinks the weights directly.
        AdamW = "adamw",
    }

    /// What the learning rate does after any warm-up.
    Schedule {
        /// It stays.
        Constant = "constant",
        /// It falls along half a cosine, to zero at the end of the run.
        Cosine = "cosine",
    }

    /// How neighbours are drawn.
    Sampler {
        /// Uniformly and independently for each node.
        Neighbor = "neighbor",
        /// LABOR-0: uniformly for each node, but so that nodes share their picks.
        Labor = "labor",
        /// In proportion to the weights of the edges.
        Weighted = "weighted",
        /// The latest that an example can see.
        Latest = "latest",
    }

    /// How validation sees the graph.
    Eval {
        /// With every neighbour.
        Exact = "exact",
        /// With the fan-outs of training, and the same sample each time.
        Sampled = "sampled",
    }

    /// How a model of links scores a pair from the outputs of its two nodes.
    Decoder {
        /// Their dot product.
        Dot = "dot",
        /// Their cosine, over a temperature.
        Cosine = "cosine",
        /// A network with one hidden layer, on their product value by value.
        Mlp = "mlp",
        /// Their dot product, weighted by a vector for each relation and direction.
        DistMult = "distmult",
        /// The same in complex numbers.
        Complex = "complex",
    }

    /// What a model of links minimises.
    Loss {
        /// The binary cross-entropy of edges and negatives.
        Binary = "binary",
        /// Bayesian personalised ranking: each negative against its edge.
        Bpr = "bpr",
        /// The cross-entropy of choosing the edge from among its negatives.
        Softmax = "softmax",
    }

    /// Where the negatives of training come from.
    NegativeSampler {
        /// Each edge draws its own.
        Uniform = "uniform",
        /// One draw serves all edges of a batch.
        Shared = "shared",
        /// The other edges of the batch lend their ends.
        InBatch = "in-batch",
    }

    /// How much each class counts in the loss.
    ClassWeights {
        /// Every node counts the same.
        None = "none",
        /// Every class counts the same.
        Balanced = "balanced",
    }

    /// The normalisation in hidden layers.
    Norm {
        /// There is none.
        None = "none",
        /// Each node's row is normalised.
        Layer = "layer",
    }

    /// When numeric feature columns are shifted and scaled to mean 0 and deviation 1.
    Standardize {
        /// Where a node type's columns look like raw measurements.
        Auto = "auto",
        /// For every node type.
        Always = "always",
        /// Features are used as stored.
        Never = "never",
    }

    /// The input of a node type that has no features.
    Featureless {
        /// The mean where a chain of relations leads to features, and else an embedding.
        Auto = "auto",
        /// The mean of its neighbours' features.
        Mean = "mean",
        /// A learned row per node.
        Embedding = "embedding",
    }
}

impl Model {
    /// Whether it weighs neighbours by attention, and so has heads.
    pub(crate) fn attends(self) -> bool {
        matches!(self, Self::Gat | Self::Rgat)
    }

    /// Whether the way in which it combines neighbours can be chosen.
    pub(crate) fn has_aggregation(self) -> bool {
        matches!(self, Self::Sage | Self::Rgcn)
    }

    /// Whether its layers have no weights, so that it learns little but its embeddings.
    pub(crate) fn is_light(self) -> bool {
        matches!(self, Self::LightGcn | Self::Embedding)
    }

    /// Whether it needs one node type and one relation.
    pub(crate) fn needs_plain_graph(self) -> bool {
        matches!(self, Self::Gcn | Self::Gat)
    }
}
