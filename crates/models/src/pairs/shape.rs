//! What a decoder is, and what it learns.

use graphmill_kernels::Multiplication;

use crate::parameter::{Initial, Parameter, Role};

/// How two rows become a score.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum DecoderForm {
    /// Their dot product. With relation vectors, this is DistMult.
    Dot,
    /// The cosine of the two rows, each less its own mean, over a temperature.
    Cosine {
        /// Scores lie between minus and plus its reciprocal.
        temperature: f32,
    },
    /// A network with one hidden layer, on the product of the rows.
    Mlp,
    /// ComplEx: the real part of the query times its relation times the conjugate of the answer.
    Complex,
}

/// A decoder's shape.
#[derive(Clone, Debug)]
pub struct DecoderSpec {
    /// How two rows become a score.
    pub form: DecoderForm,
    /// The node types that a pair can have at an end, ascending.
    pub end_types: Vec<usize>,
    /// The number of relation vectors, which may be zero.
    pub relation_vectors: usize,
    /// The number of values that are known of a pair beside its two rows, which may be zero.
    pub evidence: usize,
    /// What a finished model adds to a score for each unit of the logarithm of the answer's number
    /// of training pairs. Training leaves it out.
    pub popularity: f32,
}

impl DecoderSpec {
    /// Whether a score is a dot product, so that one product of matrices scores all pairs of two lists.
    pub fn is_bilinear(&self) -> bool {
        self.form != DecoderForm::Mlp && self.evidence == 0
    }

    /// How a query is multiplied by its relation, and how the gradient of that is.
    pub(super) fn multiplications(&self) -> [Multiplication; 2] {
        match self.form {
            DecoderForm::Complex => [Multiplication::Complex, Multiplication::Conjugate],
            _ => [Multiplication::Real; 2],
        }
    }
}

/// The places of a linear layer's parameters among those of the decoder.
#[derive(Clone, Copy)]
pub(super) struct Linear {
    pub weight: usize,
    pub bias: usize,
}

/// A decoder with its parameters, which are the last of its model's.
#[derive(Clone)]
pub(crate) struct DecoderShape {
    pub(super) spec: DecoderSpec,
    /// That of a node's row, and of the hidden layer.
    pub(super) width: usize,
    /// The number of the model's parameters that come before its own.
    pub first_parameter: usize,
    pub(super) relations: Option<usize>,
    /// The weight of the evidence: into the hidden layer if there is one, or else into the score.
    pub(super) evidence: Option<usize>,
    /// The hidden and the output layer.
    pub(super) mlp: Option<[Linear; 2]>,
}

impl DecoderShape {
    /// Adds the parameters of a decoder for rows of `width` values.
    pub fn declare(spec: DecoderSpec, width: usize, parameters: &mut Vec<Parameter>) -> Self {
        let first_parameter = parameters.len();
        let mut add = |name: &str, shape: &[usize], inputs: usize| {
            parameters.push(Parameter {
                name: format!("decoder.{name}"),
                shape: shape.into(),
                role: Role::Dense,
                held: None,
                initial: Initial::Uniform(1.0 / (inputs as f32).sqrt()),
            });
            parameters.len() - 1 - first_parameter
        };
        let DecoderSpec { relation_vectors, evidence, .. } = spec;
        let is_mlp = spec.form == DecoderForm::Mlp;
        let relations =
            (relation_vectors > 0).then(|| add("relations.weight", &[relation_vectors, width], 1));
        let outputs = if is_mlp { width } else { 1 };
        let evidence =
            (evidence > 0).then(|| add("evidence.weight", &[outputs, evidence], evidence));
        let mut linear = |name: &str, outputs: usize| Linear {
            weight: add(&format!("{name}.weight"), &[outputs, width], width),
            bias: add(&format!("{name}.bias"), &[outputs], width),
        };
        let mlp = is_mlp.then(|| [linear("hidden", width), linear("output", 1)]);
        Self { spec, width, first_parameter, relations, evidence, mlp }
    }
}
