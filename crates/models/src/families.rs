//! Each model's terms, under the names, shapes and initial distributions that PyG gives them.

use graphmill_sample::Fanout;

use crate::parameter::{Initial, Parameter, Role};
use crate::spec::{Architecture, NodeSpec, Spec};
use crate::stage::ParameterId;
use crate::stage::conv::{Attention, Conv, Output, Path};
use crate::torch::{TorchClass, TorchModule, TorchUse};

/// A model's stages, and what they learn.
#[derive(Default)]
pub(crate) struct Built {
    pub convs: Vec<Conv>,
    pub parameters: Vec<Parameter>,
    pub modules: Vec<TorchModule>,
}

/// The model that `spec` describes.
pub(crate) fn build(spec: &Spec) -> Built {
    let reached = spec.reached();
    let depth = spec.fanouts.len();
    let mut built = Built::default();
    for (node_type, nodes) in spec.schema.node_types.iter().enumerate() {
        if nodes.learned && reached[depth][node_type] {
            built.add_embedding(node_type, nodes);
        }
    }
    for hop in (0..depth).rev() {
        let layer = without_terms(spec, hop, &reached[hop + 1]);
        let mut builder = LayerBuilder { spec, hop, layer, built: &mut built, is_computed: false };
        for (node_type, &is_computed) in reached[hop].iter().enumerate() {
            builder.add_output(node_type, is_computed);
        }
        let layer = builder.layer;
        built.convs.push(layer);
    }
    built
}

impl Built {
    fn add_embedding(&mut self, node_type: usize, nodes: &NodeSpec) {
        let path = format!("embeddings.{}", nodes.name);
        let rows = nodes.count as usize;
        self.parameters.push(Parameter {
            name: format!("{path}.weight"),
            shape: vec![rows, nodes.width],
            role: Role::Embedding(node_type),
            held: None,
            initial: linear(nodes.width),
        });
        let class = TorchClass::Embedding { rows, width: nodes.width };
        self.modules.push(TorchModule {
            path,
            class,
            stage: 0,
            applied_to: TorchUse::Input(node_type),
        });
    }
}

/// The widths and the activation of the layer of `hop`. `is_read` says which types its block can hold.
fn without_terms(spec: &Spec, hop: usize, is_read: &[bool]) -> Conv {
    let number = spec.fanouts.len() - 1 - hop;
    let is_first = number == 0;
    let is_last = hop == 0;
    let types = || spec.schema.node_types.iter();
    let learns_before =
        |(nodes, &is_read): (&NodeSpec, &bool)| is_read && (!is_first || nodes.learned);
    Conv {
        number,
        input_widths: types().map(|it| if is_first { it.width } else { spec.hidden }).collect(),
        nonzeros: types().map(|it| it.nonzeros.filter(|_| is_first)).collect(),
        passes_gradient: types().zip(is_read).map(learns_before).collect(),
        width: if is_last { spec.schema.outputs } else { spec.hidden },
        function: (!is_last).then_some(spec.architecture.activation()),
        outputs: Vec::new(),
        paths: Vec::new(),
    }
}

/// `torch.nn.Linear`'s.
fn linear(inputs: usize) -> Initial {
    Initial::Uniform(1.0 / (inputs as f32).sqrt())
}

fn glorot(rows: usize, columns: usize) -> Initial {
    Initial::Uniform((6.0 / (rows + columns) as f32).sqrt())
}

struct LayerBuilder<'a> {
    spec: &'a Spec,
    hop: usize,
    layer: Conv,
    built: &'a mut Built,
    /// Whether the node type being added is computed in this layer.
    is_computed: bool,
}

impl LayerBuilder<'_> {
    fn parameter(&mut self, name: String, shape: &[usize], initial: Initial) -> ParameterId {
        let role = if self.is_computed { Role::Dense } else { Role::Unused };
        self.built.parameters.push(Parameter {
            name,
            shape: shape.into(),
            role,
            held: None,
            initial,
        });
        self.built.parameters.len() - 1
    }

    /// Records that the parameters under `path` are those of a torch module.
    fn module(&mut self, path: &str, class: TorchClass, applied_to: TorchUse) {
        let stage = self.layer.number;
        self.built.modules.push(TorchModule { path: path.into(), class, stage, applied_to });
    }

    /// A `torch.nn.Linear` from `node_type`'s input to the layer's output.
    fn linear_class(&self, node_type: usize, has_bias: bool) -> TorchClass {
        let inputs = self.layer.input_widths[node_type];
        TorchClass::Linear { inputs, outputs: self.layer.width, has_bias }
    }

    /// The weight of a linear map from `node_type`'s input to the layer's output.
    fn linear_weight(&mut self, name: String, node_type: usize) -> ParameterId {
        let inputs = self.layer.input_widths[node_type];
        self.parameter(format!("{name}.weight"), &[self.layer.width, inputs], linear(inputs))
    }

    fn linear_bias(&mut self, name: String, node_type: usize) -> ParameterId {
        self.parameter(
            format!("{name}.bias"),
            &[self.layer.width],
            linear(self.layer.input_widths[node_type]),
        )
    }

    fn add_root(&mut self, name: String, output: &mut Output) {
        let class = self.linear_class(output.node_type, true);
        self.module(&name, class, TorchUse::OwnRows(output.node_type));
        output.roots.push(self.linear_weight(name.clone(), output.node_type));
        output.biases.push(self.linear_bias(name, output.node_type));
    }

    fn add_path(&mut self, relation: usize, weight: ParameterId, attention: Option<Attention>) {
        let ends = &self.spec.schema.relations[relation];
        let has_self_loops =
            matches!(self.spec.architecture, Architecture::Gcn | Architecture::Gat);
        if self.is_computed
            && (has_self_loops || self.spec.fanouts[self.hop][relation] != Fanout::AtMost(0))
        {
            self.layer.paths.push(Path {
                relation,
                source: ends.source,
                destination: ends.destination,
                weight,
                projected_width: self.built.parameters[weight].shape[0],
                attention,
            });
        } else {
            self.built.parameters[weight].role = Role::Unused;
        }
    }

    /// Types that are not computed still get their parameters, which PyG's model expects to load.
    fn add_output(&mut self, node_type: usize, is_computed: bool) {
        self.is_computed = is_computed;
        let schema = &self.spec.schema;
        let number = self.layer.number;
        let relations = 0..schema.relations.len();
        let incoming: Vec<_> =
            relations.filter(|&it| schema.relations[it].destination == node_type).collect();
        let mut output = Output { node_type, roots: Vec::new(), biases: Vec::new(), norm: None };
        if incoming.is_empty() && !is_computed {
            return;
        }
        match self.spec.architecture {
            Architecture::Sage => self.sage(&incoming, &mut output),
            Architecture::Gcn => self.gcn(&mut output),
            Architecture::Gat => self.gat(&mut output),
            Architecture::Rgcn => self.rgcn(&incoming, &mut output),
        }
        if self.spec.layer_norm && self.layer.function.is_some() {
            let suffix = if schema.is_homogeneous() {
                String::new()
            } else {
                format!(".{}", schema.node_types[node_type].name)
            };
            let path = format!("norms.{number}{suffix}");
            let class = TorchClass::LayerNorm { width: self.layer.width };
            self.module(&path, class, TorchUse::Norm(node_type));
            output.norm = Some([("weight", 1.0), ("bias", 0.0)].map(|(part, value)| {
                self.parameter(
                    format!("{path}.{part}"),
                    &[self.layer.width],
                    Initial::Constant(value),
                )
            }));
        }
        if is_computed {
            self.layer.outputs.push(output);
        }
    }

    /// `SAGEConv`; on a typed graph one per relation, summed, as `to_hetero` builds it.
    fn sage(&mut self, incoming: &[usize], output: &mut Output) {
        let schema = &self.spec.schema;
        let number = self.layer.number;
        for &relation in incoming {
            let conv = if schema.is_homogeneous() {
                format!("convs.{number}")
            } else {
                format!("convs.{number}.{}", schema.module_name(relation))
            };
            let source = schema.relations[relation].source;
            let class = TorchClass::SageConv {
                source_inputs: self.layer.input_widths[source],
                own_inputs: self.layer.input_widths[output.node_type],
                outputs: self.layer.width,
            };
            self.module(&conv, class, TorchUse::Messages(relation));
            let weight = self.linear_weight(format!("{conv}.lin_l"), source);
            self.add_path(relation, weight, None);
            output.biases.push(self.linear_bias(format!("{conv}.lin_l"), source));
            output.roots.push(self.linear_weight(format!("{conv}.lin_r"), output.node_type));
        }
        // `to_hetero` fails on a type that only sends. Here it passes on its own row.
        if incoming.is_empty() {
            self.add_root(
                format!("roots.{number}.{}", schema.node_types[output.node_type].name),
                output,
            );
        }
    }

    /// `GCNConv`. The node's own row arrives through its self-loop.
    fn gcn(&mut self, output: &mut Output) {
        let Conv { number, width, .. } = self.layer;
        let inputs = self.layer.input_widths[0];
        let class = TorchClass::GcnConv { inputs, outputs: width };
        self.module(&format!("convs.{number}"), class, TorchUse::Messages(0));
        let weight = self.parameter(
            format!("convs.{number}.lin.weight"),
            &[width, inputs],
            glorot(width, inputs),
        );
        self.add_path(0, weight, None);
        output.biases.push(self.parameter(
            format!("convs.{number}.bias"),
            &[width],
            Initial::Constant(0.0),
        ));
    }

    /// `GATConv` plus a linear skip. The last layer averages its heads; the others concatenate.
    fn gat(&mut self, output: &mut Output) {
        let Conv { number, width, function, .. } = self.layer;
        let inputs = self.layer.input_widths[0];
        let heads = self.spec.heads;
        let concatenates = function.is_some();
        let (each, scale) =
            if concatenates { (width / heads, 1.0) } else { (width, 1.0 / heads as f32) };
        let class = TorchClass::GatConv { inputs, per_head: each, heads, concatenates };
        self.module(&format!("convs.{number}"), class, TorchUse::Messages(0));
        let name = |part: &str| format!("convs.{number}.{part}");
        let weight = self.parameter(
            name("lin.weight"),
            &[heads * each, inputs],
            glorot(heads * each, inputs),
        );
        let vectors = ["att_src", "att_dst"]
            .map(|it| self.parameter(name(it), &[1, heads, each], glorot(heads, each)));
        self.add_path(0, weight, Some(Attention { vectors, heads, scale }));
        output.biases.push(self.parameter(name("bias"), &[width], Initial::Constant(0.0)));
        self.add_root(format!("skips.{number}"), output);
    }

    /// A weight per relation, and a linear map of the node's own row per node type.
    fn rgcn(&mut self, incoming: &[usize], output: &mut Output) {
        let schema = &self.spec.schema;
        let number = self.layer.number;
        for &relation in incoming {
            let name = format!("layers.{number}.weight.{}", schema.triplet(relation, ":"));
            let source = schema.relations[relation].source;
            self.module(&name, self.linear_class(source, false), TorchUse::Messages(relation));
            let weight = self.linear_weight(name, source);
            self.add_path(relation, weight, None);
        }
        self.add_root(
            format!("layers.{number}.loop_weights.{}", schema.node_types[output.node_type].name),
            output,
        );
    }
}
