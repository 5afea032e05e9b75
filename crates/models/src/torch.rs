//! A model as modules of torch and PyG, so that Python can build it without knowing its family.

use graphmill_kernels::Function;

use crate::spec::SideKind;

/// The class of a module, and the arguments that it is made with.
#[derive(Clone, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum TorchClass {
    Embedding {
        rows: usize,
        width: usize,
    },
    Linear {
        inputs: usize,
        outputs: usize,
        has_bias: bool,
    },
    LayerNorm {
        width: usize,
    },
    SageConv {
        source_inputs: usize,
        own_inputs: usize,
        outputs: usize,
    },
    GcnConv {
        inputs: usize,
        outputs: usize,
    },
    GatConv {
        source_inputs: usize,
        own_inputs: usize,
        per_head: usize,
        heads: usize,
        concatenates: bool,
        has_self_loops: bool,
    },
    /// Adds to its input: `norm`, if it has one, `up`, the activation with dropout, and `down`.
    FeedForward {
        width: usize,
        inner_width: usize,
        has_norm: bool,
    },
}

/// What a module is applied to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TorchUse {
    /// It is the input of this node type.
    Input(usize),
    /// The input rows of this node type, as a term of their own result.
    OwnRows(usize),
    /// This side input of this node type, as a term of its result.
    Side(SideKind, usize),
    /// The edges of this relation. `SageConv` combines them by the model's aggregation, and a linear
    /// module is applied to that.
    Messages(usize),
    /// The sum of this node type's terms, before the activation.
    Norm(usize),
    /// This node type's result, after the activation and any residual.
    FeedForward(usize),
    /// This node type's result, after all else.
    LastNorm(usize),
}

/// One module, whose parameters are those whose names begin with its `path`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct TorchModule {
    /// Its place in the `state_dict`.
    pub path: String,
    /// What it is.
    pub class: TorchClass,
    /// What it is applied to.
    pub applied_to: TorchUse,
}

/// One layer of a model.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct TorchLayer {
    /// Its modules. Embeddings belong to the first layer.
    pub modules: Vec<TorchModule>,
    /// What follows the sum of its terms and their normalisation, together with dropout.
    pub function: Option<Function>,
    /// Whether its input is added after that.
    pub is_residual: bool,
}

impl TorchLayer {
    /// Whether the activation and dropout are applied anywhere in it.
    pub fn is_activated(&self) -> bool {
        let is_feed_forward = |it: &TorchModule| matches!(it.applied_to, TorchUse::FeedForward(_));
        self.function.is_some() || self.modules.iter().any(is_feed_forward)
    }

    /// Whether rows are normalised anywhere in it.
    pub fn has_norm(&self) -> bool {
        self.modules.iter().any(|module| {
            matches!(
                module.class,
                TorchClass::LayerNorm { .. } | TorchClass::FeedForward { has_norm: true, .. }
            )
        })
    }
}
