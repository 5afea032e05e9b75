//! Declaring the parameters and the torch modules of one layer.

use graphmill_kernels::Function;

use crate::parameter::{Initial, Parameter, Role};
use crate::spec::Spec;
use crate::stage::conv::{Conv, Output};
use crate::stage::{ParameterId, Site};
use crate::torch::{TorchClass, TorchLayer, TorchModule, TorchUse};

pub(super) struct LayerBuilder<'a> {
    pub spec: &'a Spec,
    pub hop: usize,
    /// Per node type, whether the layer computes it.
    pub is_computed: &'a [bool],
    /// Per node type, whether the layer's block can hold it.
    is_read: &'a [bool],
    /// Those of the whole model so far.
    pub parameters: &'a mut Vec<Parameter>,
    pub torch: TorchLayer,
}

/// `torch.nn.Linear`'s.
fn linear(inputs: usize) -> Initial {
    Initial::Uniform(1.0 / (inputs as f32).sqrt())
}

impl<'a> LayerBuilder<'a> {
    /// `reached` is that of `spec`.
    pub fn new(
        spec: &'a Spec,
        hop: usize,
        reached: &'a [Vec<bool>],
        parameters: &'a mut Vec<Parameter>,
    ) -> Self {
        let is_computed = &reached[hop];
        let is_read = &reached[hop + 1];
        Self { spec, hop, is_computed, is_read, parameters, torch: TorchLayer::default() }
    }

    /// The number of its block, from 0 at the input.
    pub fn block(&self) -> usize {
        self.spec.fanouts.len() - 1 - self.hop
    }

    pub fn is_first(&self) -> bool {
        self.block() == 0
    }

    /// The node types that it computes.
    pub fn node_types(&self) -> impl Iterator<Item = usize> + use<'a> {
        let is_computed = self.is_computed;
        (0..is_computed.len()).filter(move |&node_type| is_computed[node_type])
    }

    /// `path`, and on a typed graph the name of `node_type` after it.
    pub fn of_type(&self, path: &str, node_type: usize) -> String {
        let schema = &self.spec.schema;
        if schema.is_homogeneous() {
            return path.into();
        }
        format!("{path}.{}", schema.node_types[node_type].name)
    }

    /// The stage that reads the layer's input and ends in `function`, with no terms yet.
    pub fn first_stage(&mut self, function: Option<Function>) -> Conv {
        let Spec { schema, hidden, extras, .. } = self.spec;
        self.torch.function = function;
        let width = if self.hop == 0 { schema.outputs } else { *hidden };
        let mut conv = Conv { function, ..self.inner_stage(*hidden, width) };
        if self.is_first() {
            for (node_type, nodes) in schema.node_types.iter().enumerate() {
                conv.input_widths[node_type] = nodes.width;
                conv.nonzeros[node_type] = nodes.nonzeros;
                conv.passes_gradient[node_type] &= nodes.learned;
            }
            conv.has_dropped_inputs = extras.drops_inputs;
        }
        conv
    }

    /// A stage from computed rows of `inputs` values to rows of `width`, with no terms yet.
    pub fn inner_stage(&self, inputs: usize, width: usize) -> Conv {
        let types = self.is_read.len();
        Conv {
            site: Site::Layer(self.block()),
            input_widths: vec![inputs; types],
            nonzeros: vec![None; types],
            passes_gradient: self.is_read.to_vec(),
            has_dropped_inputs: false,
            has_many_relations: self.spec.schema.has_many_relations(),
            width,
            function: None,
            outputs: Vec::new(),
            paths: Vec::new(),
        }
    }

    pub fn parameter(&mut self, name: String, shape: &[usize], initial: Initial) -> ParameterId {
        let role = Role::Dense;
        self.parameters.push(Parameter { name, shape: shape.into(), role, held: None, initial });
        self.parameters.len() - 1
    }

    /// Says that the parameters from number `first` on have no effect.
    pub fn mark_unused(&mut self, first: ParameterId) {
        self.parameters[first..].iter_mut().for_each(|parameter| parameter.role = Role::Unused);
    }

    /// Records that the parameters under `path` are those of a torch module.
    pub fn module(&mut self, path: &str, class: TorchClass, applied_to: TorchUse) {
        self.torch.modules.push(TorchModule { path: path.into(), class, applied_to });
    }

    pub fn linear_weight(&mut self, path: &str, inputs: usize, outputs: usize) -> ParameterId {
        self.parameter(format!("{path}.weight"), &[outputs, inputs], linear(inputs))
    }

    pub fn linear_bias(&mut self, path: &str, inputs: usize, outputs: usize) -> ParameterId {
        self.parameter(format!("{path}.bias"), &[outputs], linear(inputs))
    }

    /// Gives `output` a weight on its own rows, and a bias.
    pub fn add_own_term(&mut self, path: &str, conv: &Conv, output: &mut Output) {
        let inputs = conv.input_widths[output.node_type];
        output.roots.push(self.linear_weight(path, inputs, conv.width));
        output.biases.push(self.linear_bias(path, inputs, conv.width));
    }

    /// The same, as a torch module of its own.
    pub fn add_root(&mut self, path: &str, conv: &Conv, output: &mut Output) {
        let inputs = conv.input_widths[output.node_type];
        let class = TorchClass::Linear { inputs, outputs: conv.width, has_bias: true };
        self.module(path, class, TorchUse::OwnRows(output.node_type));
        self.add_own_term(path, conv, output);
    }

    /// The weight and the bias of a normalisation of hidden rows.
    pub fn affine(&mut self, path: &str) -> [ParameterId; 2] {
        let shape = [self.spec.hidden];
        let weight = self.parameter(format!("{path}.weight"), &shape, Initial::Constant(1.0));
        [weight, self.parameter(format!("{path}.bias"), &shape, Initial::Constant(0.0))]
    }

    /// The learned input of each type that has one, if the layer reads it.
    pub fn add_embeddings(&mut self) {
        for (node_type, nodes) in self.spec.schema.node_types.iter().enumerate() {
            if !(nodes.learned && self.is_read[node_type]) {
                continue;
            }
            let path = format!("embeddings.{}", nodes.name);
            let rows = nodes.count as usize;
            let id = self.linear_weight(&path, nodes.width, rows);
            self.parameters[id].role = Role::Embedding(node_type);
            let class = TorchClass::Embedding { rows, width: nodes.width };
            self.module(&path, class, TorchUse::Input(node_type));
        }
    }
}
