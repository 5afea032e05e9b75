//! Each model's stages, under the names, shapes and initial distributions that PyG gives them.
//!
//! `convolutions` has what differs between the families, and `dense` the encoder, the feed-forward
//! stages and the head. This file puts a layer together from those.

mod convolutions;
mod dense;
mod layer;

use std::sync::Arc;

use graphmill_kernels::Device;

use self::layer::LayerBuilder;
use crate::pairs::DecoderShape;
use crate::parameter::Parameter;
use crate::spec::{Architecture, Spec};
use crate::stage::Stage;
use crate::stage::chain::then;
use crate::stage::propagation::Propagation;
use crate::stage::residual::Residual;
use crate::torch::TorchLayer;

/// A model's stages, one for each layer, and what they learn.
pub(crate) struct Built<D: Device> {
    pub stages: Vec<Arc<dyn Stage<D>>>,
    pub parameters: Vec<Parameter>,
    pub torch_layers: Vec<TorchLayer>,
    pub decoder: Option<DecoderShape>,
}

/// The model that `spec` describes.
pub(crate) fn build<D: Device>(spec: &Spec) -> Built<D> {
    let reached = spec.reached();
    let convolution_hops = spec.convolution_hops();
    let mut built = Built {
        stages: Vec::new(),
        parameters: Vec::new(),
        torch_layers: Vec::new(),
        decoder: None,
    };
    for hop in (0..spec.fanouts.len()).rev() {
        let mut layer = LayerBuilder::new(spec, hop, &reached, &mut built.parameters);
        if layer.is_first() {
            layer.add_embeddings();
        }
        let is_light = spec.architecture == Architecture::Light;
        built.stages.push(if hop >= convolution_hops.end && is_light {
            Arc::new(dense::light_encoder(&mut layer))
        } else if spec.views_block() == Some(layer.block()) {
            Arc::new(dense::views(&mut layer))
        } else if hop >= convolution_hops.end {
            Arc::new(dense::encoder(&mut layer))
        } else if hop < convolution_hops.start {
            Arc::new(dense::head(&mut layer))
        } else if is_light {
            Arc::new(Propagation::new(spec, hop, &reached[hop]))
        } else {
            convolution_layer(&mut layer)
        });
        built.torch_layers.push(layer.torch);
    }
    let declare =
        |decoder| DecoderShape::declare(decoder, spec.schema.outputs, &mut built.parameters);
    built.decoder = spec.extras.decoder.clone().map(declare);
    built
}

/// A convolution, and all that follows it on its block.
fn convolution_layer<D: Device>(layer: &mut LayerBuilder<'_>) -> Arc<dyn Stage<D>> {
    let spec = layer.spec;
    let mut stage: Arc<dyn Stage<D>> = Arc::new(convolutions::convolution(layer));
    if layer.hop == 0 {
        return stage;
    }
    if spec.extras.residual && !layer.is_first() {
        layer.torch.is_residual = true;
        stage = Arc::new(Residual { branch: stage, is_computed: layer.is_computed.to_vec() });
    }
    if spec.extras.feed_forward {
        stage = then(stage, dense::feed_forward(layer));
    }
    // Rows that are added to grow from layer to layer, so they are normalised for the output layer.
    let adds_up = spec.extras.residual || spec.extras.feed_forward;
    if adds_up && spec.layer_norm && layer.hop == 1 {
        stage = then(stage, Arc::new(dense::last_norm(layer)));
    }
    stage
}
