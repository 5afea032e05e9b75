//! The models that a search starts from. A design is a model's options, without a length of training.

use super::facts::Facts;
use crate::config::{Activation, Featureless, Model, Norm, Optimizer, Options, Schedule};
use crate::train::counted;

/// With more edges to a node than these, neighbours are sampled even on a small graph.
const MAX_DEGREE_UNSAMPLED: f64 = 12.0;
/// If fewer of the nodes are training nodes, too few have a neighbour whose label they could read.
const MIN_SHARE_FOR_LABEL_INPUTS: f64 = 0.05;
const USUAL_BATCH_SIZE: usize = 1024;
/// On a small graph, a batch costs about the same whatever its size, so an epoch has only this many.
const BATCHES_ON_A_SMALL_GRAPH: usize = 4;

pub(super) fn batch_size(facts: Facts, has_label_inputs: bool) -> usize {
    let share = facts.training_nodes.div_ceil(BATCHES_ON_A_SMALL_GRAPH);
    if facts.training_nodes <= USUAL_BATCH_SIZE && !has_label_inputs {
        USUAL_BATCH_SIZE
    } else if facts.is_small {
        share
    } else {
        share.min(USUAL_BATCH_SIZE)
    }
}

/// A switch that is off is left out, so that equal designs compare equal.
pub(super) fn switch(is_on: bool) -> Option<bool> {
    is_on.then_some(true)
}

/// In the order in which they are tried.
pub(super) fn starts(facts: Facts) -> Vec<Options> {
    let fanout = match (facts.is_small, facts.edges_per_node <= MAX_DEGREE_UNSAMPLED) {
        (true, true) => -1,
        (true, false) => 15,
        (false, _) => 10,
    };
    let plain = Options {
        model: Some(Model::Sage),
        hidden: Some(128),
        dropout: Some(0.5),
        num_neighbors: Some(vec![fanout]),
        num_layers: Some(2),
        batch_size: Some(batch_size(facts, false)),
        lr: Some(if facts.is_small { 0.01 } else { 0.003 }),
        weight_decay: Some(if facts.is_small { 5e-4 } else { 0.0 }),
        schedule: Some(Schedule::Cosine),
        ..Options::default()
    };
    let residual = Options {
        dropout: Some(0.3),
        activation: Some(Activation::Gelu),
        norm: Some(Norm::Layer),
        encoder: Some(true),
        residual: Some(true),
        linear_head: Some(true),
        lr: Some(0.005),
        weight_decay: Some(0.01),
        optimizer: Some(Optimizer::AdamW),
        clip_norm: Some(1.0),
        ..plain.clone()
    };
    let has_labels = facts.labelled_share >= MIN_SHARE_FOR_LABEL_INPUTS;
    let informed = Options {
        label_inputs: switch(has_labels),
        batch_size: Some(batch_size(facts, has_labels)),
        input_dropout: Some(0.25),
        ..residual.clone()
    };
    let attention = Options { model: Some(facts.attention()), ..informed.clone() };
    let deep = Options {
        hidden: Some(if facts.is_small { 32 } else { 128 }),
        num_layers: Some(if facts.is_small { 6 } else { 3 }),
        feed_forward: Some(true),
        dropout: Some(0.1),
        input_dropout: None,
        lr: Some(if facts.is_small { 0.01 } else { 0.003 }),
        ..informed.clone()
    };
    // With few labels, little is to be learned and much is gained by averaging widely.
    let mut smooth = Options {
        num_layers: Some(3),
        dropout: Some(0.7),
        input_dropout: Some(0.5),
        ..plain.clone()
    };
    if facts.is_plain {
        smooth.model = Some(Model::Gcn);
        smooth.input_dropout = Some(0.75);
        smooth.lr = Some(0.005);
        smooth.weight_decay = smooth.weight_decay.map(|decay| 10.0 * decay);
    }
    vec![plain, residual, informed, deep, smooth, attention]
}

/// A few words for `design`.
pub(super) fn describe(design: &Options) -> String {
    let layers = design.num_layers.or(design.num_neighbors.as_ref().map(Vec::len)).unwrap_or(1);
    let layers = counted(layers as u64, "layer");
    let mut words = vec![design.model.unwrap_or(Model::Sage).to_string()];
    words.extend(design.hidden.map(|width| format!("{layers} of {width}")));
    let switches = [
        ("residuals", design.residual),
        ("feed-forward", design.feed_forward),
        ("label inputs", design.label_inputs),
    ];
    words.extend(
        switches.iter().filter(|(_, it)| *it == Some(true)).map(|(name, _)| name.to_string()),
    );
    words.extend(design.dropout.map(|share| format!("dropout {share}")));
    words.extend(design.input_dropout.map(|share| format!("input dropout {share}")));
    words.join(", ")
}

/// `design`, with all that the user has `fixed` in place of its own choices, and with what that needs.
pub(super) fn constrained(design: &Options, fixed: &Options, facts: Facts) -> Options {
    let mut design = design.clone();
    if let Some(fanouts) = fixed.relation_neighbors.iter().flat_map(|it| it.values()).next() {
        design.num_layers = Some(fanouts.len());
    }
    // The two optimisers take their decay on different scales.
    let own_optimizer = design.optimizer.unwrap_or(Optimizer::Adam);
    if fixed.optimizer.is_some_and(|optimizer| optimizer != own_optimizer) {
        design.weight_decay = Some(if own_optimizer == Optimizer::Adam { 0.01 } else { 5e-4 });
    }
    if fixed.label_inputs == Some(true) {
        design.batch_size = Some(batch_size(facts, true));
    }
    // A batch of all training nodes would hide every label.
    if fixed.batch_size.is_some_and(|size| size >= facts.training_nodes) {
        design.label_inputs = None;
    }
    if let Some(heads) = fixed.heads {
        design.model = Some(facts.attention());
        design.hidden = design.hidden.map(|width| width.next_multiple_of(heads));
    }
    design.overridden_by(fixed)
}

/// The same model, for nodes that see no neighbour.
pub(super) fn without_edges(options: &Options, facts: Facts) -> Options {
    let fanouts = options.num_neighbors.as_ref().map_or(1, Vec::len);
    // With only its self-loop, GCN or attention is a dense layer, and so is SAGE with no neighbour.
    let model = options.model.filter(|&model| model == Model::Rgcn).unwrap_or(Model::Sage);
    let has_side_inputs = [options.label_inputs, options.degree_inputs].contains(&Some(true));
    Options {
        model: Some(model),
        heads: None,
        encoder: options.encoder.or(switch(has_side_inputs)),
        linear_head: options.linear_head.or(switch(options.model == Some(Model::Rgat))),
        degree_inputs: None,
        label_inputs: None,
        num_neighbors: Some(vec![0; fanouts]),
        relation_neighbors: None,
        // The other kind of input for such nodes is made from their neighbours.
        featureless: facts.lacks_features.then_some(Featureless::Embedding),
        log_every: None,
        ..options.clone()
    }
}
