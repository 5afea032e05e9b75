//! The stages that read no edge of the graph: the encoder, the views, the feed-forward stages and the head.

use std::sync::Arc;

use graphmill_kernels::Device;

use super::layer::LayerBuilder;
use crate::parameter::Initial;
use crate::spec::{SideInput, SideKind};
use crate::stage::chain::then;
use crate::stage::conv::{Conv, Output, Path, Side};
use crate::stage::norm::Norm;
use crate::stage::propagation::Propagation;
use crate::stage::residual::Residual;
use crate::stage::views::Views;
use crate::stage::{Site, Stage};
use crate::torch::{TorchClass, TorchUse};

/// The inner rows of a feed-forward stage are this many times as wide as the hidden ones.
const WIDENING: usize = 2;

/// From each type's input rows and side inputs to hidden rows.
pub(super) fn encoder(layer: &mut LayerBuilder<'_>) -> Conv {
    let spec = layer.spec;
    let mut conv = layer.first_stage(Some(spec.activation()));
    for node_type in layer.node_types() {
        let mut output = Output::new(node_type);
        layer.add_root(&layer.of_type("encoder", node_type), &conv, &mut output);
        if !spec.extras.views {
            output.sides = side_terms(layer, node_type);
        }
        conv.outputs.push(output);
    }
    if spec.extras.views {
        conv.site = Site::Nowhere;
    }
    conv
}

/// From the encoded rows, and the side inputs of each view, to the hidden rows of the views.
pub(super) fn views(layer: &mut LayerBuilder<'_>) -> Views {
    let width = layer.spec.hidden;
    let mut conv = layer.first_stage(Some(layer.spec.activation()));
    for node_type in layer.node_types() {
        let path = layer.of_type("row_encoder", node_type);
        conv.paths.push(Path {
            relation: node_type,
            source: node_type,
            destination: node_type,
            weight: layer.linear_weight(&path, width, width),
            projected_width: width,
            attention: None,
            takes_max: false,
        });
        let mut output = Output::new(node_type);
        output.biases.push(layer.linear_bias(&path, width, width));
        output.sides = side_terms(layer, node_type);
        conv.outputs.push(output);
    }
    Views(Arc::new(conv))
}

/// LightGCN's: each embedding as it is, plus the side inputs. Their weights start at zero, so that
/// features which say nothing do not drown the embeddings.
pub(super) fn light_encoder(layer: &mut LayerBuilder<'_>) -> Propagation {
    let mut stage = Propagation::new(layer.spec, layer.hop, layer.is_computed);
    for node_type in layer.node_types() {
        stage.sides[node_type] = side_terms(layer, node_type);
        for side in &stage.sides[node_type] {
            layer.parameters[side.weight].initial = Initial::Constant(0.0);
        }
    }
    stage
}

fn side_terms(layer: &mut LayerBuilder<'_>, node_type: usize) -> Vec<Side> {
    let spec = layer.spec;
    let places = spec.schema.node_types.len()..;
    let own = places.zip(&spec.extras.side_inputs).filter(|(_, side)| side.node_type == node_type);
    own.map(|(input, side)| side_term(layer, input, side)).collect()
}

fn side_term(layer: &mut LayerBuilder<'_>, input: usize, side: &SideInput) -> Side {
    let path = match side.kind {
        SideKind::Degrees => layer.of_type("degree_encoder", side.node_type),
        SideKind::Labels => "label_encoder".into(),
        SideKind::Features => layer.of_type("feature_encoder", side.node_type),
        SideKind::History => layer.of_type("history_encoder", side.node_type),
    };
    let outputs = layer.spec.hidden;
    let class = TorchClass::Linear { inputs: side.width, outputs, has_bias: false };
    layer.module(&path, class, TorchUse::Side(side.kind, side.node_type));
    Side { input, weight: layer.linear_weight(&path, side.width, outputs) }
}

/// From hidden rows to the model's output.
pub(super) fn head(layer: &mut LayerBuilder<'_>) -> Conv {
    let mut conv = layer.first_stage(None);
    let has_one_type = layer.spec.output_types().len() == 1;
    for node_type in layer.node_types() {
        let path = if has_one_type { "head".into() } else { layer.of_type("head", node_type) };
        let mut output = Output::new(node_type);
        layer.add_root(&path, &conv, &mut output);
        conv.outputs.push(output);
    }
    conv
}

/// Adds to each row what two dense layers make of it.
pub(super) fn feed_forward<D: Device>(layer: &mut LayerBuilder<'_>) -> Arc<dyn Stage<D>> {
    let spec = layer.spec;
    let width = spec.hidden;
    let inner_width = WIDENING * width;
    let mut norm = Norm { width, affine: vec![None; layer.is_computed.len()] };
    let mut up = Conv {
        site: Site::FeedForward(layer.block()),
        function: Some(spec.activation()),
        ..layer.inner_stage(width, inner_width)
    };
    let mut down = layer.inner_stage(inner_width, width);

    let number = layer.block() - spec.extras.input_layers();
    for node_type in layer.node_types() {
        let path = layer.of_type(&format!("feed_forward.{number}"), node_type);
        let class = TorchClass::FeedForward { width, inner_width, has_norm: spec.layer_norm };
        layer.module(&path, class, TorchUse::FeedForward(node_type));
        norm.affine[node_type] = spec.layer_norm.then(|| layer.affine(&format!("{path}.norm")));
        for (name, conv) in [("up", &mut up), ("down", &mut down)] {
            let mut output = Output::new(node_type);
            layer.add_own_term(&format!("{path}.{name}"), conv, &mut output);
            conv.outputs.push(output);
        }
    }

    let mut branch = then(Arc::new(up), Arc::new(down));
    if spec.layer_norm {
        branch = then(Arc::new(norm), branch);
    }
    Arc::new(Residual { branch, is_computed: layer.is_computed.to_vec() })
}

/// The normalisation of the rows that the output layer reads.
pub(super) fn last_norm(layer: &mut LayerBuilder<'_>) -> Norm {
    let width = layer.spec.hidden;
    let mut affine = vec![None; layer.is_computed.len()];
    for node_type in layer.node_types() {
        let path = layer.of_type("last_norm", node_type);
        layer.module(&path, TorchClass::LayerNorm { width }, TorchUse::LastNorm(node_type));
        affine[node_type] = Some(layer.affine(&path));
    }
    Norm { width, affine }
}
