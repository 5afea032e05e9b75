//! [`Options`] with every gap filled in to suit the data.

use std::collections::BTreeMap;

use graphmill_dataset::{Dataset, Split, Task};
use graphmill_models::{Architecture, Schema, Spec};
use graphmill_sample::Fanout;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::choices::{ClassWeights, Eval, Featureless, Metric, Model, Norm, Sampler, Standardize};
use super::options::{Options, as_typed};
use crate::{Error, Result};

/// From this many training nodes on, a model underfits sooner than it overfits.
const LARGE_TRAINING_SET: usize = 50_000;
/// Beyond this, exact validation can take as long as the epoch.
const MAX_EDGES_FOR_EXACT_VALIDATION: u64 = 20_000_000;
pub(crate) const DEFAULT_EMBEDDING_DIM: usize = 64;

/// The defaults that depend on the labels, which the task chooses.
#[derive(Clone, Copy)]
pub(crate) struct TaskDefaults {
    pub metric: Metric,
    pub class_weights: ClassWeights,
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
    pub num_neighbors: Vec<i32>,
    pub relation_neighbors: Option<BTreeMap<String, Vec<i32>>>,
    pub sampler: Sampler,
    pub layer_dependency: Option<bool>,
    pub batch_dependency: Option<u32>,
    pub batch_size: usize,
    pub drop_last: bool,
    pub epochs: Option<u32>,
    pub max_steps: Option<u64>,
    pub patience: Option<u32>,
    pub lr: f64,
    pub weight_decay: f64,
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
        let options = options.clone();
        let is_large = task.split_len(Split::Train) >= LARGE_TRAINING_SET;
        let edges: u64 =
            (0..dataset.graph().relations.len()).map(|it| dataset.edge_count(it)).sum();
        let has_validation = task.split_len(Split::Valid) > 0;
        let needs_validation = [
            ("--patience", options.patience.is_some()),
            ("--eval", options.eval.is_some()),
            ("--eval-every", options.eval_every.is_some_and(|it| it > 0)),
        ];
        if let Some((flag, _)) = needs_validation.iter().find(|it| it.1 && !has_validation) {
            return Err(Error::usage(format!("{flag} needs validation nodes, and there are none")));
        }
        let lacks_features = dataset.node_types().iter().any(|it| it.features.is_none());
        if !lacks_features && options.featureless.is_some_and(|it| it != Featureless::Auto) {
            return Err(Error::usage("--featureless has no effect: every node type has features"));
        }

        let model = options.model.unwrap_or(Model::Sage);
        let is_labor = options.sampler == Some(Sampler::Labor);
        let heads = (model == Model::Gat).then(|| options.heads.unwrap_or(4));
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
        let patience = (is_open_ended && eval_every > 0).then_some(if is_large { 5 } else { 20 });
        let of_all_ranks =
            options.batch_size_per_rank.map(|it| it.saturating_mul(ranks).min(u32::MAX as usize));
        let settings = Self {
            model,
            hidden: options.hidden.unwrap_or(hidden),
            heads,
            dropout: options.dropout.unwrap_or(0.5),
            norm: options.norm.unwrap_or(Norm::None),
            standardize: options.standardize.unwrap_or(Standardize::Auto),
            featureless: lacks_features.then(|| options.featureless.unwrap_or(Featureless::Auto)),
            embedding_dim: options.embedding_dim,
            num_neighbors,
            relation_neighbors: options.relation_neighbors.filter(|it| !it.is_empty()),
            sampler: options.sampler.unwrap_or(Sampler::Neighbor),
            layer_dependency: is_labor.then(|| options.layer_dependency.unwrap_or(false)),
            batch_dependency: is_labor.then(|| options.batch_dependency.unwrap_or(1)),
            batch_size: options.batch_size.or(of_all_ranks).unwrap_or(1024),
            drop_last: options.drop_last.unwrap_or(false),
            epochs: options.epochs.or(epochs),
            max_steps: options.max_steps,
            patience: options.patience.or(patience),
            lr: options.lr.unwrap_or(if is_large { 0.003 } else { 0.01 }),
            weight_decay: options.weight_decay.unwrap_or(if is_large { 0.0 } else { 5e-4 }),
            class_weights: options.class_weights.unwrap_or(defaults.class_weights),
            seed: options.seed.unwrap_or(0),
            metric: options.metric.unwrap_or(defaults.metric),
            eval: (eval_every > 0).then(|| options.eval.unwrap_or(eval)),
            eval_every,
            no_test: options.no_test.unwrap_or(false),
            checkpoint_every: options.checkpoint_every,
            log_every: options.log_every,
            test_every: options.test_every,
        };
        settings.check_shape(dataset)?;
        Ok(settings)
    }

    /// Refuses a model that cannot be built for `dataset`.
    pub fn check_shape(&self, dataset: &Dataset) -> Result {
        let (types, relations) = (dataset.node_types().len(), dataset.graph().relations.len());
        if matches!(self.model, Model::Gcn | Model::Gat) && (types, relations) != (1, 1) {
            return Err(Error::usage(format!(
                "{} needs one node type and one relation, and '{}' has {types} and {relations}; \
                 --model sage and --model rgcn can take a typed graph",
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
        self.fanouts(dataset).map(drop)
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

    pub fn spec(&self, dataset: &Dataset, schema: Schema) -> Result<Spec> {
        Ok(Spec {
            architecture: match self.model {
                Model::Sage => Architecture::Sage,
                Model::Gcn => Architecture::Gcn,
                Model::Gat => Architecture::Gat,
                Model::Rgcn => Architecture::Rgcn,
            },
            schema,
            fanouts: self.fanouts(dataset)?,
            hidden: self.hidden,
            heads: self.heads.unwrap_or(1),
            layer_norm: self.norm == Norm::Layer,
        })
    }

    /// The options that resolve to these settings.
    pub fn to_options(&self) -> Options {
        serde_json::from_value(self.to_value()).expect("every setting is an option")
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
        toml::to_string(self).expect("checked settings fit TOML")
    }

    fn to_value(&self) -> Value {
        serde_json::to_value(self).expect("plain data serialises")
    }

    /// Each setting that would give other weights or another best model than `earlier` did.
    pub fn changes_from(&self, earlier: &Self) -> Vec<String> {
        // These may change.
        let now = Self {
            epochs: earlier.epochs,
            max_steps: earlier.max_steps,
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
        let fields = now.as_object().into_iter().flatten();
        let changed = fields.filter(|(key, value)| earlier[key] != **value);
        changed
            .map(|(key, it)| format!("--{key} was {}, not {}", show(&earlier[key]), show(it)))
            .collect()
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
        });
        let settings = serde_json::from_value::<Settings>(stored).unwrap().to_value();
        let names = Options::settings().into_iter().map(|option| option.name);
        let without: Vec<_> =
            names.filter(|name| settings.get(name.replace('_', "-")).is_none()).collect();
        assert_eq!(without, ["num_layers", "batch_size_per_rank", "runs"]);
    }
}
