//! Each model's terms, under the names, shapes and initial distributions that PyG gives them.

use graphmill_kernels::Function;
use graphmill_sample::Fanout;

use crate::layer::{Attention, Layer, Output, ParameterId, Path};
use crate::model::Initial;
use crate::{Architecture, Parameter, Role, Spec};

/// The layers of `spec`, and all their parameters.
pub(crate) fn build(spec: &Spec) -> (Vec<Layer>, Vec<Parameter>) {
    let (reached, depth) = (spec.reached(), spec.fanouts.len());
    let mut parameters = Vec::new();
    for (node_type, nodes) in spec.schema.node_types.iter().enumerate() {
        if nodes.learned && reached[depth][node_type] {
            parameters.push(Parameter {
                name: format!("embeddings.{}.weight", nodes.name),
                shape: vec![nodes.count as usize, nodes.width],
                role: Role::Embedding(node_type),
                held: None,
                initial: linear(nodes.width),
            });
        }
    }
    let layers = (0..depth).map(|number| {
        let hop = depth - 1 - number;
        let (is_first, is_last) = (number == 0, hop == 0);
        let function =
            if spec.architecture == Architecture::Gat { Function::Elu } else { Function::Relu };
        let types = || spec.schema.node_types.iter().zip(&reached[hop + 1]);
        let layer = Layer {
            number,
            input_widths: types()
                .map(|(it, _)| if is_first { it.width } else { spec.hidden })
                .collect(),
            nonzeros: types().map(|(it, _)| it.nonzeros.filter(|_| is_first)).collect(),
            passes_gradient: types()
                .map(|(it, &is_read)| is_read && (!is_first || it.learned))
                .collect(),
            width: if is_last { spec.schema.classes } else { spec.hidden },
            function: (!is_last).then_some(function),
            outputs: Vec::new(),
            paths: Vec::new(),
        };
        let mut builder =
            LayerBuilder { spec, hop, layer, parameters: &mut parameters, is_computed: false };
        for (node_type, &is_computed) in reached[hop].iter().enumerate() {
            builder.add_output(node_type, is_computed);
        }
        builder.layer
    });
    (layers.collect(), parameters)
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
    layer: Layer,
    parameters: &'a mut Vec<Parameter>,
    /// Whether the node type being added is computed in this layer.
    is_computed: bool,
}

impl LayerBuilder<'_> {
    fn parameter(&mut self, name: String, shape: &[usize], initial: Initial) -> ParameterId {
        let role = if self.is_computed { Role::Dense } else { Role::Unused };
        self.parameters.push(Parameter { name, shape: shape.into(), role, held: None, initial });
        self.parameters.len() - 1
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
            let (source, destination, projected_width) =
                (ends.source, ends.destination, self.parameters[weight].shape[0]);
            self.layer.paths.push(Path {
                relation,
                source,
                destination,
                weight,
                projected_width,
                attention,
            });
        } else {
            self.parameters[weight].role = Role::Unused;
        }
    }

    /// Types that are not computed still get their parameters, which PyG's model expects to load.
    fn add_output(&mut self, node_type: usize, is_computed: bool) {
        self.is_computed = is_computed;
        let (schema, number) = (&self.spec.schema, self.layer.number);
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
            output.norm = Some([("weight", 1.0), ("bias", 0.0)].map(|(part, value)| {
                self.parameter(
                    format!("norms.{number}{suffix}.{part}"),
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
        let (schema, number) = (&self.spec.schema, self.layer.number);
        for &relation in incoming {
            let conv = if schema.is_homogeneous() {
                format!("convs.{number}")
            } else {
                format!("convs.{number}.{}", schema.module_name(relation))
            };
            let source = schema.relations[relation].source;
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
        let Layer { number, width, .. } = self.layer;
        let inputs = self.layer.input_widths[0];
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
        let Layer { number, width, function, .. } = self.layer;
        let (inputs, heads) = (self.layer.input_widths[0], self.spec.heads);
        let (each, scale) =
            if function.is_some() { (width / heads, 1.0) } else { (width, 1.0 / heads as f32) };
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
        let (schema, number) = (&self.spec.schema, self.layer.number);
        for &relation in incoming {
            let name = format!("layers.{number}.weight.{}", schema.triplet(relation, ":"));
            let weight = self.linear_weight(name, schema.relations[relation].source);
            self.add_path(relation, weight, None);
        }
        self.add_root(
            format!("layers.{number}.loop_weights.{}", schema.node_types[output.node_type].name),
            output,
        );
    }
}
