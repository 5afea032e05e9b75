//! What a model of links is when the user does not say. It follows from the kind and the size of
//! the graph, and from the options that are given; `docs/links.md` has the table.

use std::num::NonZeroU32;

use graphmill_dataset::{Dataset, End, LinkTask, Split, TargetRelation};

use super::choices::{Decoder, Eval, Featureless, Loss, Model, NegativeSampler, Schedule};
use super::links::{end_types, is_bipartite};
use super::metric::Metric;
use super::options::Options;

/// Sampled validation takes about this many pairs or nodes, and is the default beyond that.
pub(crate) const SAMPLED_VALIDATION: usize = 25_000;
/// Below this many training pairs, wide embeddings learn them by heart.
const SMALL: usize = 100_000;
/// Beyond this many training pairs, a step cannot afford every neighbour.
const LARGE: usize = 2_000_000;
/// With this many features, a model of a small graph learns its nodes by heart unless some are dropped.
const MANY_FEATURES: usize = 256;
const RECOMMENDATIONS: NonZeroU32 = NonZeroU32::new(20).unwrap();

/// What the defaults go by.
struct Facts {
    pairs: usize,
    has_relations: bool,
    has_two_types: bool,
    is_bipartite: bool,
    /// Whether a pair can have its two ends the other way round, and is then another pair.
    has_direction: bool,
    /// The nodes of the types at the ends.
    nodes: u64,
    /// The most features that a node at an end has.
    widest: usize,
}

impl Facts {
    fn of(dataset: &Dataset, task: &LinkTask) -> Self {
        let types = end_types(task);
        let width_of = |&node_type: &usize| {
            dataset.node_types()[node_type].features.as_ref().map_or(0, |table| table.width())
        };
        Self {
            pairs: task.pairs(Split::Train).len(),
            has_relations: task.relations.len() > 1,
            has_two_types: types.len() > 1,
            is_bipartite: is_bipartite(task),
            has_direction: task.relations.iter().any(TargetRelation::needs_direction),
            nodes: types.iter().map(|&it| u64::from(dataset.node_types()[it].count)).sum(),
            widest: types.iter().map(width_of).max().unwrap_or(0),
        }
    }

    fn model(&self) -> Model {
        match self {
            Self { has_relations: true, .. } => Model::Embedding,
            Self { has_two_types: true, .. } | Self { widest: 0, .. } => Model::LightGcn,
            _ => Model::Sage,
        }
    }

    fn decoder(&self) -> Decoder {
        match self {
            Self { has_relations: true, .. } | Self { has_direction: true, .. } => Decoder::Complex,
            Self { has_two_types: true, .. } => Decoder::Cosine,
            _ => Decoder::Mlp,
        }
    }
}

fn default_metric(task: &LinkTask, facts: &Facts) -> Metric {
    let of_makers = task.metric.as_ref().and_then(|name| name.parse().ok());
    let has_own_negatives = task.wrong_ends(Split::Test, End::Destination).is_some();
    let has_shared_negatives = task.negatives(Split::Test).is_some();
    match of_makers {
        Some(metric) => metric,
        None if facts.has_relations || has_own_negatives => Metric::Mrr,
        None if facts.has_two_types && !has_shared_negatives => Metric::Recall(RECOMMENDATIONS),
        None => Metric::RocAuc,
    }
}

impl Options {
    /// These options, with every gap filled in whose default differs from that of a task on nodes.
    pub(super) fn completed_for_links(&self, dataset: &Dataset, task: &LinkTask) -> Self {
        let facts = Facts::of(dataset, task);
        let mut options = self.clone();
        let model = options.complete_model(&facts);
        options.complete_decoder(&facts, model);
        options.complete_training(&facts, model);
        options.metric.get_or_insert(default_metric(task, &facts));
        if task.pairs(Split::Valid).len() > SAMPLED_VALIDATION && options.eval_every != Some(0) {
            options.eval.get_or_insert(Eval::Sampled);
        } else if !task.pairs(Split::Valid).is_empty() && options.eval_every != Some(0) {
            options.eval.get_or_insert(Eval::Exact);
        }
        let lacks_features = dataset.node_types().iter().any(|nodes| nodes.features.is_none());
        if model.is_light() && lacks_features {
            options.featureless.get_or_insert(Featureless::Embedding);
        }
        options
    }

    fn complete_model(&mut self, facts: &Facts) -> Model {
        // Whoever asks for layers wants messages.
        let wants_layers = self.num_neighbors.is_some() || self.num_layers.is_some();
        let default = match facts.model() {
            Model::Embedding if wants_layers => Model::Rgcn,
            model => model,
        };
        let model = *self.model.get_or_insert(default);
        let width = match model {
            // Its width is all that it has, and takes memory for every node.
            Model::Embedding if facts.nodes <= 10_000 => 1024,
            Model::Embedding if facts.nodes <= 100_000 => 512,
            Model::Embedding => 128,
            Model::LightGcn if facts.pairs >= SMALL && facts.nodes <= 200_000 => 256,
            Model::LightGcn => 64,
            _ => 128_usize.next_multiple_of(self.heads.unwrap_or(1)),
        };
        let given_width = self.embedding_dim.filter(|_| model.is_light());
        self.hidden.get_or_insert(given_width.unwrap_or(width));
        if model.is_light() {
            self.encoder.get_or_insert(facts.widest > 0 || self.degree_inputs == Some(true));
        }

        let listed = self.relation_neighbors.iter().flatten().next().map(|(_, list)| list.len());
        let layers = self.num_layers.or(listed).unwrap_or(2);
        self.num_neighbors.get_or_insert(match model {
            Model::Embedding => vec![0],
            Model::LightGcn if facts.pairs <= LARGE => vec![-1; layers],
            _ => vec![if facts.pairs <= LARGE { 20 } else { 10 }; layers],
        });
        model
    }

    fn complete_decoder(&mut self, facts: &Facts, model: Model) {
        let default = if self.temperature.is_some() { Decoder::Cosine } else { facts.decoder() };
        let decoder = *self.decoder.get_or_insert(default);
        if decoder == Decoder::Cosine {
            self.temperature.get_or_insert(0.08);
        }
        if decoder == Decoder::Cosine && facts.is_bipartite {
            self.popularity.get_or_insert(0.3);
        }
        let can_count = !facts.has_two_types && !facts.has_relations;
        let counts = *self.common_neighbors.get_or_insert(decoder == Decoder::Mlp && can_count);

        // Many negatives are cheap only where all their scores are one product of matrices.
        let is_bilinear = decoder != Decoder::Mlp && !counts;
        let ranks_well = is_bilinear && (model.is_light() || decoder != Decoder::Dot);
        let loss = *self.loss.get_or_insert(if ranks_well { Loss::Softmax } else { Loss::Binary });
        let shares = is_bilinear && loss == Loss::Softmax;
        let default = if shares { NegativeSampler::Shared } else { NegativeSampler::Uniform };
        let count = match *self.negative_sampler.get_or_insert(default) {
            NegativeSampler::InBatch => return,
            NegativeSampler::Shared if is_bilinear => 2048,
            NegativeSampler::Uniform if loss != Loss::Softmax => 1,
            _ => 16,
        };
        self.num_negatives.get_or_insert(count);
    }

    fn complete_training(&mut self, facts: &Facts, model: Model) {
        let has_hidden_rows = !model.is_light() || self.decoder == Some(Decoder::Mlp);
        self.dropout.get_or_insert(if has_hidden_rows { 0.3 } else { 0.0 });
        self.input_dropout.get_or_insert(match model {
            Model::Embedding => 0.1,
            Model::LightGcn => 0.0,
            _ if facts.widest >= MANY_FEATURES && facts.pairs <= LARGE => 0.5,
            _ => 0.0,
        });
        self.weight_decay.get_or_insert(if model == Model::Embedding { 3e-5 } else { 0.0 });
        // Free embeddings gain the most as the rate falls. A given length may yet be extended,
        // which a cosine would forbid, so it only comes with a length of our own.
        let is_open_ended =
            self.epochs.is_none() && self.max_steps.is_none() && self.patience.is_none();
        let is_large_lightgcn = model == Model::LightGcn && facts.pairs >= SMALL;
        let anneals = is_open_ended && (model == Model::Embedding || is_large_lightgcn);
        let default = if anneals { Schedule::Cosine } else { Schedule::Constant };
        if *self.schedule.get_or_insert(default) == Schedule::Cosine && anneals {
            let is_quick = model == Model::Embedding && facts.pairs <= LARGE;
            self.epochs = Some(if is_quick { 40 } else { 12 });
        }
        self.lr.get_or_insert(match model {
            _ if is_large_lightgcn => 0.02,
            _ if model.is_light() => 0.01,
            _ => 0.003,
        });

        // A step of LightGCN reads most of the graph however few its edges are, so it takes many.
        let steps_per_epoch = if model == Model::LightGcn { 100 } else { 1000 };
        let batch_size = (facts.pairs / steps_per_epoch).next_power_of_two().clamp(512, 8192);
        // A batch's own edges are hidden from it, so it must leave most of a small graph.
        let batch_size = batch_size.min(facts.pairs.div_ceil(8));
        if self.batch_size_per_rank.is_none() {
            self.batch_size.get_or_insert(batch_size);
        }
    }
}
