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
    }

    /// How neighbours are drawn.
    Sampler {
        /// Uniformly and independently for each node.
        Neighbor = "neighbor",
        /// LABOR-0: uniformly for each node, but so that nodes share their picks.
        Labor = "labor",
    }

    /// How validation sees the graph.
    Eval {
        /// With every neighbour.
        Exact = "exact",
        /// With the fan-outs of training, and the same sample each time.
        Sampled = "sampled",
    }

    /// A score. More is better, except for the two errors of a regression.
    Metric {
        /// The share of nodes with the right class, or with every label right.
        Accuracy = "accuracy",
        /// The mean of the classes' F1 scores.
        MacroF1 = "macro-f1",
        /// The area under the ROC curve.
        RocAuc = "roc-auc",
        /// The area under the precision-recall curve, as a sum of steps.
        AveragePrecision = "average-precision",
        /// The mean absolute error of a regression, in the label's own units.
        Mae = "mae",
        /// The root of its mean squared error, in those units.
        Rmse = "rmse",
        /// R²: the share of the labels' variance that a regression explains.
        R2 = "r2",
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
