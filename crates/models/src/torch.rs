//! A model as modules of torch and PyG, so that Python can build it without knowing its family.

/// The class of a module, and the arguments that it is made with.
#[derive(Clone, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum TorchClass {
    Embedding { rows: usize, width: usize },
    Linear { inputs: usize, outputs: usize, has_bias: bool },
    LayerNorm { width: usize },
    SageConv { source_inputs: usize, own_inputs: usize, outputs: usize },
    GcnConv { inputs: usize, outputs: usize },
    GatConv { inputs: usize, per_head: usize, heads: usize, concatenates: bool },
}

/// What a module is applied to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TorchUse {
    /// It is the input of this node type.
    Input(usize),
    /// The input rows of this node type, as a term of their own result.
    OwnRows(usize),
    /// The edges of this relation. A linear module is applied to the mean over them.
    Messages(usize),
    /// The sum of this node type's terms, before the activation.
    Norm(usize),
}

/// One module, whose parameters are those whose names begin with its `path`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct TorchModule {
    /// Its place in the `state_dict`.
    pub path: String,
    /// What it is.
    pub class: TorchClass,
    /// The stage that it belongs to. An embedding belongs to the first.
    pub stage: usize,
    /// What it is applied to.
    pub applied_to: TorchUse,
}
