//! [`Options`] with every gap filled in to suit the data.

use std::collections::BTreeMap;

use graphmill_dataset::{Dataset, LinkTask, Split, Task, Time};
use graphmill_models::{AdamSettings, Architecture, Extras, Schedule, Schema, SideInput, Spec};
use graphmill_sample::Fanout;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::choices::{
    ClassWeights, Eval, Featureless, Model, Norm, Optimizer, Sampler, Standardize,
};
use super::extras::{ModelExtras, is_default};
use super::history::read_windows;
use super::links::LinkSettings;
use super::metric::Metric;
use super::optimization::Optimization;
use super::options::{Options, as_typed};
use crate::{Error, Result};

/// From this many training nodes on, a model underfits sooner than it overfits.
const LARGE_TRAINING_SET: usize = 50_000;
/// Beyond this, exact validation can take as long as the epoch.
const MAX_EDGES_FOR_EXACT_VALIDATION: u64 = 20_000_000;
const DEFAULT_BATCH_SIZE: usize = 1024;
/// A batch's own labels are hidden from it. With label inputs, there are by default at least this
/// many batches to an epoch, so that training sees nearly as many labels as prediction does.
const BATCHES_WITH_LABEL_INPUTS: usize = 4;
pub(crate) const DEFAULT_EMBEDDING_DIM: usize = 64;

/// The defaults that depend on the labels, which the task chooses.
#[derive(Clone, Copy)]
pub(crate) struct TaskDefaults {
    pub metric: Metric,
    pub class_weights: ClassWeights,
}

/// How many examples a task has, and what they are called.
struct Examples {
    train: usize,
    valid: usize,
    noun: &'static str,
}

/// The fields of [`Options`]. Here `None` means that an option is off or does not apply.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) struct Settings {
    pub model: Model,
    pub hidden: usize,
    pub heads: Option<usize>,
    pub dropout: f64,
    pub norm: Norm,
    pub standardize: Standardize,
    pub featureless: Option<Featureless>,
    pub embedding_dim: Option<usize>,
    #[serde(flatten)]
    pub extras: ModelExtras,
    #[serde(flatten)]
    pub links: Option<LinkSettings>,
    pub num_neighbors: Vec<i32>,
    pub relation_neighbors: Option<BTreeMap<String, Vec<i32>>>,
    pub sampler: Sampler,
    /// Every run on a graph with times or tables of edges has this, and no other.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub windows: Option<String>,
    pub layer_dependency: Option<bool>,
    pub batch_dependency: Option<u32>,
    pub batch_size: usize,
    pub drop_last: bool,
    pub epochs: Option<u32>,
    pub max_steps: Option<u64>,
    pub patience: Option<u32>,
    pub lr: f64,
    pub weight_decay: f64,
    #[serde(flatten)]
    pub optimization: Optimization,
    pub class_weights: ClassWeights,
    pub seed: u64,
    pub metric: Metric,
    pub eval: Option<Eval>,
    pub eval_every: u32,
    pub no_test: bool,
    pub checkpoint_every: Option<u64>,
    // Left out when they are off, so that such a run is stored as earlier releases stored it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub log_every: Option<u64>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub test_every: Option<u32>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub calibrate: bool,
}

impl Settings {
    /// `options` have passed their own checks.
    pub fn resolve(
        options: &Options,
        dataset: &Dataset,
        task: &Task,
        defaults: TaskDefaults,
        ranks: usize,
    ) -> Result<Self> {
        options.check_for_nodes()?;
        options.check_for_graph(dataset)?;
        let [train, valid, _] = Split::ALL.map(|split| task.split_len(split));
        let examples = Examples { train, valid, noun: task.examples.noun() };
        let options = match dataset.has_history() {
            true => options.completed_for_history(dataset, train)?,
            false => options.clone(),
        };
        Self::fill_in(options, dataset, examples, defaults, ranks)
    }

    /// The same for a task on links.
    pub fn resolve_for_links(
        options: &Options,
        dataset: &Dataset,
        task: &LinkTask,
        ranks: usize,
    ) -> Result<Self> {
        options.check_for_graph(dataset)?;
        let [train, valid, _] = Split::ALL.map(|split| task.pairs(split).len());
        let options = match dataset.has_history() {
            true => options.completed_for_history(dataset, train)?,
            false => options.completed_for_links(dataset, task),
        };
        options.check()?;
        options.check_for_links(task)?;
        let examples = Examples { train, valid, noun: "pairs" };
        let defaults = TaskDefaults { metric: Metric::RocAuc, class_weights: ClassWeights::None };
        let settings = Self::fill_in(options, dataset, examples, defaults, ranks)?;
        let edges = settings.batch_size.min(train);
        settings.links.iter().try_for_each(|links| links.check_size(edges))?;
        Ok(settings)
    }

    fn fill_in(
        options: Options,
        dataset: &Dataset,
        examples: Examples,
        defaults: TaskDefaults,
        ranks: usize,
    ) -> Result<Self> {
        let is_large = examples.train >= LARGE_TRAINING_SET;
        let edges: u64 =
            (0..dataset.graph().relations.len()).map(|it| dataset.edge_count(it)).sum();
        let has_validation = examples.valid > 0;
        let needs_validation = [
            ("--patience", options.patience.is_some()),
            ("--calibrate", options.calibrate == Some(true)),
            ("--eval", options.eval.is_some()),
            ("--eval-every", options.eval_every.is_some_and(|it| it > 0)),
        ];
        if let Some((flag, _)) = needs_validation.iter().find(|it| it.1 && !has_validation) {
            return Err(Error::usage(format!(
                "{flag} needs validation {}, and there are none",
                examples.noun
            )));
        }
        let lacks_features = dataset.node_types().iter().any(|it| it.features.is_none());
        if !lacks_features && options.featureless.is_some_and(|it| it != Featureless::Auto) {
            return Err(Error::usage("--featureless has no effect: every node type has features"));
        }

        let model = options.model.unwrap_or(Model::Sage);
        let extras = ModelExtras::resolve(&options);
        let links = LinkSettings::of(&options);
        let optimization = Optimization::resolve(&options);
        let is_labor = options.sampler == Some(Sampler::Labor);
        let heads = model.attends().then(|| options.heads.unwrap_or(4));
        let hidden = if is_large { 256_usize } else { 128 }.next_multiple_of(heads.unwrap_or(1));
        let listed = || options.relation_neighbors.iter().flatten().next().map(|(_, it)| it.len());
        let num_neighbors = match (options.num_neighbors, options.num_layers.or_else(listed)) {
            (Some(list), _) if list.len() == 1 => list.repeat(options.num_layers.unwrap_or(1)),
            (Some(list), _) => list,
            (None, None | Some(3)) if is_large => vec![15, 10, 5],
            (None, layers) => vec![10; layers.unwrap_or(2)],
        };
        let eval_every = options.eval_every.unwrap_or(has_validation.into());
        let eval = if edges > MAX_EDGES_FOR_EXACT_VALIDATION { Eval::Sampled } else { Eval::Exact };
        // Whoever gives the length of training gets all of it.
        let is_open_ended = options.epochs.is_none() && options.max_steps.is_none();
        let epochs = is_open_ended.then_some(if is_large { 20 } else { 100 });
        // A cosine schedule gains the most in its last part, so it is not cut short unasked.
        let may_stop_early = is_open_ended && eval_every > 0 && !optimization.is_cosine();
        let patience = may_stop_early.then_some(if is_large { 5 } else { 20 });
        let of_all_ranks =
            options.batch_size_per_rank.map(|it| it.saturating_mul(ranks).min(u32::MAX as usize));
        let mut batch_size = DEFAULT_BATCH_SIZE;
        if extras.label_inputs {
            let share = examples.train.div_ceil(BATCHES_WITH_LABEL_INPUTS);
            batch_size = batch_size.min(share);
        }
        let settings = Self {
            model,
            hidden: options.hidden.unwrap_or(hidden),
            heads,
            dropout: options.dropout.unwrap_or(0.5),
            norm: options.norm.unwrap_or(Norm::None),
            standardize: options.standardize.unwrap_or(Standardize::Auto),
            featureless: lacks_features.then(|| options.featureless.unwrap_or(Featureless::Auto)),
            embedding_dim: options.embedding_dim,
            extras,
            links,
            num_neighbors,
            relation_neighbors: options.relation_neighbors.filter(|it| !it.is_empty()),
            sampler: options.sampler.unwrap_or(Sampler::Neighbor),
            windows: options.windows,
            layer_dependency: is_labor.then(|| options.layer_dependency.unwrap_or(false)),
            batch_dependency: is_labor.then(|| options.batch_dependency.unwrap_or(1)),
            batch_size: options.batch_size.or(of_all_ranks).unwrap_or(batch_size),
            drop_last: options.drop_last.unwrap_or(false),
            epochs: options.epochs.or(epochs),
            max_steps: options.max_steps,
            patience: options.patience.or(patience),
            lr: options.lr.unwrap_or(if is_large { 0.003 } else { 0.01 }),
            weight_decay: options.weight_decay.unwrap_or(if is_large { 0.0 } else { 5e-4 }),
            optimization,
            class_weights: options.class_weights.unwrap_or(defaults.class_weights),
            seed: options.seed.unwrap_or(0),
            metric: options.metric.unwrap_or(defaults.metric),
            eval: (eval_every > 0).then(|| options.eval.unwrap_or(eval)),
            eval_every,
            no_test: options.no_test.unwrap_or(false),
            checkpoint_every: options.checkpoint_every,
            log_every: options.log_every,
            test_every: options.test_every,
            calibrate: options.calibrate.unwrap_or(false),
        };
        settings.check_shape(dataset)?;
        Ok(settings)
    }

    /// Refuses a model that cannot be built for `dataset`.
    pub fn check_shape(&self, dataset: &Dataset) -> Result {
        let (types, relations) = (dataset.node_types().len(), dataset.graph().relations.len());
        if self.model.needs_plain_graph() && (types, relations) != (1, 1) {
            return Err(Error::usage(format!(
                "{} needs one node type and one relation, and '{}' has {types} and {relations}; \
                 --model sage, rgcn and rgat can take a typed graph",
                self.model,
                dataset.name()
            )));
        }
        if let Some(heads) = self.heads.filter(|&heads| !self.hidden.is_multiple_of(heads)) {
            return Err(Error::usage(format!(
                "--hidden is the width of all heads together, so {} must be a multiple of --heads {heads}",
                self.hidden
            )));
        }
        if self.has_history() != dataset.has_history() {
            let problem =
                "either it or the graph of training has times or edge features, and not both";
            return Err(Error::in_file(dataset.path(), problem));
        }
        self.extras.check(self.num_neighbors.len())?;
        self.fanouts(dataset).map(drop)
    }

    /// Whether they are for a graph with times or tables of edges.
    pub fn has_history(&self) -> bool {
        self.windows.is_some()
    }

    /// How far back the windows reach, in the times of `dataset`.
    pub fn window_lengths(&self, dataset: &Dataset) -> Result<Vec<Time>> {
        self.windows.as_ref().map_or(Ok(Vec::new()), |text| read_windows(text, dataset))
    }

    /// The layers of the model, with its encoder, its views and its head.
    pub fn layers(&self) -> usize {
        self.extras.layers(self.num_neighbors.len()) + usize::from(self.has_history())
    }

    /// The first version of `run.json` that can hold them. The release before would ignore the
    /// settings that it does not know, and so build or train another model.
    pub fn format_version(&self) -> u32 {
        let is_plain = is_default(&self.extras) && is_default(&self.optimization);
        match self.links {
            _ if self.has_history() => 4,
            Some(_) => 3,
            None if is_plain && !self.calibrate => 1,
            None => 2,
        }
    }

    /// How the weights are updated in a run of that many `steps`.
    pub fn adam(&self, steps: u64) -> AdamSettings {
        let Optimization { optimizer, warmup_steps, clip_norm, .. } = self.optimization;
        let cosine_until = self.optimization.is_cosine().then_some(steps);
        AdamSettings {
            learning_rate: self.lr,
            schedule: Schedule { warmup_steps, cosine_until },
            weight_decay: self.weight_decay,
            is_decoupled: optimizer == Some(Optimizer::AdamW),
            decays_embeddings: self.model.is_light(),
            clip_norm: clip_norm.map(|limit| limit as f32),
        }
    }

    /// `[hop][relation]`, from the seed nodes outwards.
    pub fn fanouts(&self, dataset: &Dataset) -> Result<Vec<Vec<Fanout>>> {
        let relations = dataset.graph().relations;
        let mut lists = vec![None; relations.len()];
        for (name, list) in self.relation_neighbors.iter().flatten() {
            let fail = |problem| Error::usage(format!("--relation-neighbors {name}: {problem}"));
            let is_named = |&id: &usize| relations[id].name == name || dataset.triplet(id) == *name;
            let named: Vec<_> = (0..relations.len()).filter(is_named).collect();
            if named.is_empty() {
                let known: Vec<_> = (0..relations.len()).map(|id| dataset.triplet(id)).collect();
                return Err(fail(format!("no such relation; there are {}", known.join(", "))));
            }
            if list.len() != self.num_neighbors.len() {
                let (found, layers) = (list.len(), self.num_neighbors.len());
                return Err(fail(format!("{found} fan-outs for a model of {layers} layers")));
            }
            if let Some(id) = named.into_iter().find(|&id| lists[id].replace(list).is_some()) {
                return Err(fail(format!("{} is given twice", dataset.triplet(id))));
            }
        }
        let fanout = |list: &Option<&Vec<i32>>, hop: usize| {
            u32::try_from(list.unwrap_or(&self.num_neighbors)[hop])
                .map_or(Fanout::All, Fanout::AtMost)
        };
        let hops = 0..self.num_neighbors.len();
        Ok(hops.map(|hop| lists.iter().map(|list| fanout(list, hop)).collect()).collect())
    }

    pub fn spec(&self, dataset: &Dataset, schema: Schema, sides: Vec<SideInput>) -> Result<Spec> {
        let mut fanouts = self.fanouts(dataset)?;
        let stored_relations = fanouts[0].len();
        if schema.relations.len() > stored_relations {
            // A pair hears from its two ends in a layer of its own, after all others.
            let mut of_pairs = vec![Fanout::AtMost(0); stored_relations];
            of_pairs.resize(schema.relations.len(), Fanout::All);
            fanouts.iter_mut().for_each(|hop| hop.resize(of_pairs.len(), Fanout::AtMost(0)));
            fanouts.insert(0, of_pairs);
        }
        let plain = Spec {
            architecture: match self.model {
                Model::Sage => Architecture::Sage,
                Model::Gcn => Architecture::Gcn,
                Model::Gat => Architecture::Gat,
                Model::Rgcn => Architecture::Rgcn,
                Model::Rgat => Architecture::Rgat,
                Model::LightGcn | Model::Embedding => Architecture::Light,
            },
            schema,
            fanouts,
            hidden: self.hidden,
            heads: self.heads.unwrap_or(1),
            layer_norm: self.norm == Norm::Layer,
            extras: Extras::default(),
        };
        let decoder = self.links.zip(dataset.links()).map(|(links, task)| links.decoder_spec(task));
        let mut extras =
            Extras { decoder, views: self.has_history(), ..self.extras.of_model(sides) };
        // The inputs of views come with their dropout.
        extras.drops_inputs &= !extras.views;
        Ok(plain.with_extras(extras))
    }

    /// Whether a setting that is off, and so is not stored, may be on by default.
    fn has_other_defaults(&self) -> bool {
        self.links.is_some() || self.has_history()
    }

    /// The options that resolve to these settings.
    pub fn to_options(&self) -> Options {
        let mut options: Options =
            serde_json::from_value(self.to_value()).expect("every setting is an option");
        if self.has_history() {
            options.residual = Some(self.extras.residual);
            options.feed_forward = Some(self.extras.feed_forward);
            options.optimizer.get_or_insert(Optimizer::Adam);
        }
        if self.has_other_defaults() {
            options.encoder = Some(self.extras.encoder);
            options.input_dropout = Some(self.extras.input_dropout);
            options.schedule.get_or_insert(super::choices::Schedule::Constant);
        }
        options
    }

    /// The options of a resumed run: its own, overridden by `flags`. A length among those replaces
    /// the run's, whether in epochs or in steps, and the test is only skipped if they say so.
    /// A batch per rank may come with another number of ranks, and the global batch then stays.
    pub fn resumed_with(&self, flags: &Options) -> Options {
        let mut flags = flags.clone();
        flags.batch_size_per_rank.take_if(|&mut each| self.batch_size.is_multiple_of(each));
        let mut own = Options { no_test: None, ..self.to_options() };
        if flags.epochs.is_some() || flags.max_steps.is_some() {
            (own.epochs, own.max_steps) = (None, None);
        }
        own.overridden_by(&flags)
    }

    pub fn to_toml(&self) -> String {
        let text = match self.has_other_defaults() {
            true => toml::to_string(&self.to_options()),
            false => toml::to_string(self),
        };
        text.expect("checked settings fit TOML")
    }

    fn to_value(&self) -> Value {
        serde_json::to_value(self).expect("plain data serialises")
    }

    /// Each setting that would give other weights or another best model than `earlier` did.
    pub fn changes_from(&self, earlier: &Self) -> Vec<String> {
        // These may change. The length may not if the learning rate has followed it.
        let length = if earlier.optimization.is_cosine() { self } else { earlier };
        let now = Self {
            epochs: length.epochs,
            max_steps: length.max_steps,
            calibrate: earlier.calibrate,
            patience: earlier.patience,
            no_test: earlier.no_test,
            checkpoint_every: earlier.checkpoint_every,
            log_every: earlier.log_every,
            test_every: earlier.test_every,
            ..self.clone()
        };
        let (now, earlier) = (now.to_value(), earlier.to_value());
        let show = |value: &Value| match value {
            Value::Null => "not set".into(),
            value => as_typed(value),
        };
        // A setting that is off may be missing from either.
        let of_now = now.as_object().into_iter().flatten();
        let of_earlier = earlier.as_object().into_iter().flatten();
        let keys = of_now.chain(of_earlier.filter(|(key, _)| now.get(key).is_none()));
        let changed = keys.map(|(key, _)| key).filter(|&key| earlier[key] != now[key]);
        let describe = |key: &String| {
            let is_length = ["epochs", "max-steps"].contains(&key.as_str());
            let reason = if is_length { ", and the cosine schedule has followed that" } else { "" };
            format!("--{key} was {}, not {}{reason}", show(&earlier[key]), show(&now[key]))
        };
        changed.map(describe).collect()
    }
}

#[cfg(test)]
mod tests {
    use graphmill_base::settings::Declared;

    use super::*;

    /// An option that had no setting would be accepted, and then neither used nor stored.
    #[test]
    fn every_option_is_a_setting_or_is_folded_into_one() {
        let stored = serde_json::json!({
            "model": "sage", "hidden": 1, "dropout": 0, "norm": "none", "standardize": "auto",
            "num-neighbors": [1], "sampler": "neighbor", "batch-size": 1, "drop-last": false,
            "lr": 1, "weight-decay": 0, "class-weights": "none", "seed": 0, "metric": "accuracy",
            "eval-every": 1, "no-test": false, "log-every": 1, "test-every": 1,
            "input-dropout": 0.1, "activation": "gelu", "aggregation": "max", "encoder": true,
            "residual": true, "feed-forward": true, "linear-head": true, "degree-inputs": true,
            "label-inputs": true, "optimizer": "adamw", "warmup-steps": 1, "schedule": "cosine",
            "clip-norm": 1, "calibrate": true, "decoder": "dot", "common-neighbors": false,
            "windows": "7d", "loss": "bpr", "negative-sampler": "shared",
        });
        let settings = serde_json::from_value::<Settings>(stored).unwrap().to_value();
        let names = Options::settings().into_iter().map(|option| option.name);
        let without: Vec<_> =
            names.filter(|name| settings.get(name.replace('_', "-")).is_none()).collect();
        assert_eq!(without, ["num_layers", "batch_size_per_rank", "runs"]);
    }
}
