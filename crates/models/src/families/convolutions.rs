//! The terms of each family's convolution.

use graphmill_kernels::Weighting;
use graphmill_sample::Fanout;

use super::layer::LayerBuilder;
use crate::parameter::Initial;
use crate::spec::{Aggregation, Architecture, Schema};
use crate::stage::ParameterId;
use crate::stage::conv::{Attention, Conv, Output, Path};
use crate::torch::{TorchClass, TorchUse};

pub(super) fn convolution(layer: &mut LayerBuilder<'_>) -> Conv {
    let spec = layer.spec;
    // R-GAT's last convolution goes straight into its head.
    let last_activated_hop = if spec.architecture == Architecture::Rgat { 2 } else { 1 };
    let conv = layer.first_stage((layer.hop >= last_activated_hop).then(|| spec.activation()));
    let number = layer.block() - spec.extras.input_layers();
    let module_names = spec.schema.module_names();
    let mut builder = ConvBuilder { layer, schema: &spec.schema, module_names, number, conv };
    for node_type in 0..spec.schema.node_types.len() {
        builder.add_output(node_type);
    }
    builder.conv
}

fn glorot(rows: usize, columns: usize) -> Initial {
    Initial::Uniform((6.0 / (rows + columns) as f32).sqrt())
}

struct ConvBuilder<'a, 'b> {
    layer: &'a mut LayerBuilder<'b>,
    schema: &'b Schema,
    /// Per relation.
    module_names: Vec<String>,
    /// Among the model's convolutions, from 0 at the input.
    number: usize,
    conv: Conv,
}

impl ConvBuilder<'_, '_> {
    /// Types that are not computed still get their parameters, which PyG's model expects to load.
    fn add_output(&mut self, node_type: usize) {
        let spec = self.layer.spec;
        let is_computed = self.layer.is_computed[node_type];
        let incoming = self.schema.incoming(node_type);
        if incoming.is_empty() && !is_computed {
            return;
        }
        let first_parameter = self.layer.parameters.len();
        let mut output = Output::new(node_type);
        match spec.architecture {
            Architecture::Sage => self.sage(&incoming, &mut output),
            Architecture::Gcn => self.gcn(&mut output),
            Architecture::Gat => self.gat(&mut output),
            Architecture::Rgcn => self.rgcn(&incoming, &mut output),
            Architecture::Rgat => self.rgat(&incoming, &mut output),
            Architecture::Light => unreachable!("its layers are no convolutions"),
        }
        if spec.layer_norm && self.conv.function.is_some() {
            let path = self.layer.of_type(&format!("norms.{}", self.number), node_type);
            let class = TorchClass::LayerNorm { width: self.conv.width };
            self.layer.module(&path, class, TorchUse::Norm(node_type));
            output.norm = Some(self.layer.affine(&path));
        }
        if is_computed {
            self.conv.outputs.push(output);
        } else {
            self.layer.mark_unused(first_parameter);
        }
    }

    /// The `weight` and the parameters of any `attention` must be the last that were declared.
    fn add_path(&mut self, relation: usize, weight: ParameterId, attention: Option<Attention>) {
        let spec = self.layer.spec;
        let ends = &self.schema.relations[relation];
        let has_self_loops =
            matches!(spec.weighting(relation), Weighting::Degree | Weighting::Attention);
        let has_edges = spec.fanouts[self.layer.hop][relation] != Fanout::AtMost(0);
        if !(self.layer.is_computed[ends.destination] && (has_self_loops || has_edges)) {
            return self.layer.mark_unused(weight);
        }
        self.conv.paths.push(Path {
            relation,
            source: ends.source,
            destination: ends.destination,
            weight,
            projected_width: self.layer.parameters[weight].shape[0],
            attention,
            takes_max: spec.extras.aggregation == Aggregation::Max,
        });
    }

    /// The name of the module of `relation`, as `to_hetero` gives it.
    fn module_of(&self, relation: usize) -> String {
        if self.schema.is_homogeneous() {
            return format!("convs.{}", self.number);
        }
        format!("convs.{}.{}", self.number, self.module_names[relation])
    }

    /// `to_hetero` fails on a type that only sends. Here it passes on its own row.
    fn add_root_if_alone(&mut self, incoming: &[usize], output: &mut Output) {
        if incoming.is_empty() {
            let name = &self.schema.node_types[output.node_type].name;
            self.layer.add_root(&format!("roots.{}.{name}", self.number), &self.conv, output);
        }
    }

    /// `SAGEConv`; on a typed graph one per relation, summed, as `to_hetero` builds it.
    fn sage(&mut self, incoming: &[usize], output: &mut Output) {
        let outputs = self.conv.width;
        let own_inputs = self.conv.input_widths[output.node_type];
        for &relation in incoming {
            let module = self.module_of(relation);
            let source_inputs = self.conv.input_widths[self.schema.relations[relation].source];
            let class = TorchClass::SageConv { source_inputs, own_inputs, outputs };
            self.layer.module(&module, class, TorchUse::Messages(relation));

            let of_neighbors = format!("{module}.lin_l");
            let weight = self.layer.linear_weight(&of_neighbors, source_inputs, outputs);
            self.add_path(relation, weight, None);
            output.biases.push(self.layer.linear_bias(&of_neighbors, source_inputs, outputs));
            let of_root = format!("{module}.lin_r");
            output.roots.push(self.layer.linear_weight(&of_root, own_inputs, outputs));
        }
        self.add_root_if_alone(incoming, output);
    }

    /// `GCNConv`. The node's own row arrives through its self-loop.
    fn gcn(&mut self, output: &mut Output) {
        let module = self.module_of(0);
        let inputs = self.conv.input_widths[0];
        let outputs = self.conv.width;
        self.layer.module(&module, TorchClass::GcnConv { inputs, outputs }, TorchUse::Messages(0));
        let weight = self.glorot_weight(&format!("{module}.lin"), inputs, outputs);
        self.add_path(0, weight, None);
        output.biases.push(self.zero_bias(&module));
    }

    /// `GATConv` plus a linear skip.
    fn gat(&mut self, output: &mut Output) {
        self.add_attention(0, output);
        self.layer.add_root(&format!("skips.{}", self.number), &self.conv, output);
    }

    /// A `GATConv` per relation, summed.
    fn rgat(&mut self, incoming: &[usize], output: &mut Output) {
        for &relation in incoming {
            self.add_attention(relation, output);
        }
        self.add_root_if_alone(incoming, output);
    }

    /// A `GATConv` on `relation`. The model's last layer averages its heads; the others concatenate.
    fn add_attention(&mut self, relation: usize, output: &mut Output) {
        let module = self.module_of(relation);
        let source = self.schema.relations[relation].source;
        let source_inputs = self.conv.input_widths[source];
        let own_inputs = self.conv.input_widths[output.node_type];
        let heads = self.layer.spec.heads;
        let concatenates = self.layer.hop > 0;
        let per_head = if concatenates { self.conv.width / heads } else { self.conv.width };
        let class = TorchClass::GatConv {
            source_inputs,
            own_inputs,
            per_head,
            heads,
            concatenates,
            has_self_loops: source == output.node_type,
        };
        self.layer.module(&module, class, TorchUse::Messages(relation));

        let mut weight_of = |name: &str, inputs: usize| {
            self.glorot_weight(&format!("{module}.{name}"), inputs, heads * per_head)
        };
        let [weight, destination_weight] = if source_inputs == own_inputs {
            [weight_of("lin", source_inputs); 2]
        } else {
            [weight_of("lin_src", source_inputs), weight_of("lin_dst", own_inputs)]
        };
        let vectors = ["att_src", "att_dst"].map(|name| {
            let initial = glorot(heads, per_head);
            self.layer.parameter(format!("{module}.{name}"), &[1, heads, per_head], initial)
        });
        let scale = if concatenates { 1.0 } else { 1.0 / heads as f32 };
        let attention = Attention { vectors, heads, scale, destination_weight };
        self.add_path(relation, weight, Some(attention));
        output.biases.push(self.zero_bias(&module));
    }

    /// A weight per relation, and a linear map of the node's own row per node type.
    fn rgcn(&mut self, incoming: &[usize], output: &mut Output) {
        let number = self.number;
        let outputs = self.conv.width;
        for &relation in incoming {
            let module = format!("layers.{number}.weight.{}", self.schema.triplet(relation, ":"));
            let inputs = self.conv.input_widths[self.schema.relations[relation].source];
            let class = TorchClass::Linear { inputs, outputs, has_bias: false };
            self.layer.module(&module, class, TorchUse::Messages(relation));
            let weight = self.layer.linear_weight(&module, inputs, outputs);
            self.add_path(relation, weight, None);
        }
        let name = &self.schema.node_types[output.node_type].name;
        self.layer.add_root(&format!("layers.{number}.loop_weights.{name}"), &self.conv, output);
    }

    fn glorot_weight(&mut self, path: &str, inputs: usize, outputs: usize) -> ParameterId {
        self.layer.parameter(format!("{path}.weight"), &[outputs, inputs], glorot(outputs, inputs))
    }

    fn zero_bias(&mut self, path: &str) -> ParameterId {
        self.layer.parameter(format!("{path}.bias"), &[self.conv.width], Initial::Constant(0.0))
    }
}
