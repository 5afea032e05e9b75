//! What the user asked for, from flags, a recipe or a file, and the checks that need no data.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::ops::RangeInclusive;
use std::path::Path;

use graphmill_base::durable;
use serde::{Deserialize, Serialize};

use super::choices::{ClassWeights, Eval, Featureless, Metric, Model, Norm, Sampler, Standardize};
use crate::{Error, Result};

const RECIPES: [(&str, &str); 5] = [
    ("sage", include_str!("../../recipes/sage.toml")),
    ("sage-wide", include_str!("../../recipes/sage-wide.toml")),
    ("gcn", include_str!("../../recipes/gcn.toml")),
    ("gat", include_str!("../../recipes/gat.toml")),
    ("rgcn", include_str!("../../recipes/rgcn.toml")),
];
const MAX_LAYERS: usize = 64;
const MAX_WIDTH: u64 = 16_384;
/// TOML's integers are signed.
const MAX_INTEGER: u64 = i64::MAX as u64;
const MAX_RUNS: u64 = 1000;

/// The options of training. Each is a flag of `graphmill train` and a key of a configuration
/// file; `docs/training.md` has the details. One that is `None` is chosen to suit the data.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case", deny_unknown_fields)]
#[non_exhaustive]
pub struct Options {
    /// The family of layers.
    pub model: Option<Model>,
    /// The whole width of a hidden layer.
    pub hidden: Option<usize>,
    /// GAT's attention heads, which share that width.
    pub heads: Option<usize>,
    /// The share of hidden values that training drops.
    pub dropout: Option<f64>,
    /// The normalisation in hidden layers.
    pub norm: Option<Norm>,
    /// When feature columns are standardised.
    pub standardize: Option<Standardize>,
    /// The input of node types without features.
    pub featureless: Option<Featureless>,
    /// The width of learned embeddings.
    pub embedding_dim: Option<usize>,
    /// A fan-out per layer, from the seed nodes outwards; -1 is every neighbour.
    pub num_neighbors: Option<Vec<i32>>,
    /// Repeats a single fan-out for this many layers.
    pub num_layers: Option<usize>,
    /// Other fan-outs for some relations, by name or by `source:name:destination`.
    pub relation_neighbors: Option<BTreeMap<String, Vec<i32>>>,
    /// How neighbours are drawn.
    pub sampler: Option<Sampler>,
    /// Whether LABOR uses the same random numbers at every hop.
    pub layer_dependency: Option<bool>,
    /// For how many batches LABOR keeps a node's random number.
    pub batch_dependency: Option<u32>,
    /// Seed nodes per batch, which several ranks share out.
    pub batch_size: Option<usize>,
    /// In its place, seed nodes per batch and rank.
    pub batch_size_per_rank: Option<usize>,
    /// Whether training skips an epoch's last batch if it is short.
    pub drop_last: Option<bool>,
    /// Passes over the training nodes.
    pub epochs: Option<u32>,
    /// Ends training after this many batches in all.
    pub max_steps: Option<u64>,
    /// Ends training after this many validations without a better score.
    pub patience: Option<u32>,
    /// Adam's learning rate.
    pub lr: Option<f64>,
    /// Adam's L2 penalty.
    pub weight_decay: Option<f64>,
    /// How much each class counts in the loss.
    pub class_weights: Option<ClassWeights>,
    /// Fixes the first weights, the order of the nodes, the samples and the dropout.
    pub seed: Option<u64>,
    /// Trains this many models, on consecutive seeds.
    pub runs: Option<u32>,
    /// The score that is reported, and that picks the best model.
    pub metric: Option<Metric>,
    /// How validation sees the graph.
    pub eval: Option<Eval>,
    /// Epochs between validations; 0 is never.
    pub eval_every: Option<u32>,
    /// Whether to skip the test score.
    pub no_test: Option<bool>,
    /// Batches between checkpoints, besides the one per epoch; by default, five minutes' worth.
    pub checkpoint_every: Option<u64>,
    /// Batches between reports of [`Event::Steps`](crate::Event::Steps); by default there are none.
    pub log_every: Option<u64>,
    /// Epochs between exact test scores, which are reported and never pick the model.
    pub test_every: Option<u32>,
}

impl Options {
    /// The names of the built-in recipes.
    pub fn recipe_names() -> impl Iterator<Item = &'static str> {
        RECIPES.iter().map(|(name, _)| *name)
    }

    /// A built-in recipe.
    pub fn recipe(name: &str) -> Result<Self> {
        let Some((_, text)) = RECIPES.iter().find(|(known, _)| *known == name) else {
            let names = Self::recipe_names().collect::<Vec<_>>().join(", ");
            return Err(Error::usage(format!("there is no recipe '{name}'; choose from {names}")));
        };
        Self::from_toml(text).map_err(Error::usage)
    }

    /// Reads a TOML file, such as the `config.toml` of a run.
    pub fn from_file(path: &Path) -> Result<Self> {
        Self::from_toml(&durable::read_text(path)?)
            .map_err(|problem| Error::usage(format!("{}: {problem}", path.display())))
    }

    fn from_toml(text: &str) -> Result<Self, String> {
        Self::from_table(text.parse().map_err(|error| format!("{error}"))?)
    }

    pub(crate) fn from_table(table: toml::Table) -> Result<Self, String> {
        let mut hyphenated = toml::Table::new();
        for (key, value) in table {
            if hyphenated.insert(key.replace('_', "-"), value).is_some() {
                return Err(format!("'{key}' is given twice"));
            }
        }
        hyphenated.try_into().map_err(|error| error.to_string().trim().replace('\n', " "))
    }

    /// These options, with each one that `flags` gives replaced. Those that a replacement leaves
    /// without a meaning, such as GAT's heads under another model, are dropped.
    pub fn overridden_by(&self, flags: &Self) -> Self {
        let mut base = self.clone();
        if flags.model.is_some_and(|model| model != Model::Gat) {
            base.heads = None;
        }
        if flags.sampler == Some(Sampler::Neighbor) {
            (base.layer_dependency, base.batch_dependency) = (None, None);
        }
        if flags.featureless == Some(Featureless::Mean) {
            base.embedding_dim = None;
        }
        if flags.num_neighbors.as_ref().is_some_and(|list| list.len() > 1) {
            base.num_layers = None;
        }
        if flags.batch_size.is_some() || flags.batch_size_per_rank.is_some() {
            (base.batch_size, base.batch_size_per_rank) = (None, None);
        }
        if flags.eval_every == Some(0) {
            (base.eval, base.patience) = (None, None);
        }
        if flags.no_test == Some(true) {
            base.test_every = None;
        }
        if flags.test_every.is_some() {
            base.no_test = None;
        }
        // Every field is listed, so a new one cannot be forgotten.
        macro_rules! first_given {
            ($($field:ident),*) => { Self { $($field: flags.$field.clone().or(base.$field)),* } };
        }
        first_given! {
            model, hidden, heads, dropout, norm, standardize, featureless, embedding_dim,
            num_neighbors, num_layers, relation_neighbors, sampler, layer_dependency, batch_dependency,
            batch_size, batch_size_per_rank, drop_last, epochs, max_steps, patience, lr, weight_decay, class_weights,
            seed, runs, metric, eval, eval_every, no_test, checkpoint_every, log_every, test_every
        }
    }

    /// Refuses values that are wrong whatever the data and the other options.
    pub(crate) fn check_values(&self) -> Result {
        let wide = |value: Option<usize>| value.map(|it| it as u64);
        within("hidden", wide(self.hidden), 1..=MAX_WIDTH)?;
        within("heads", wide(self.heads), 1..=256)?;
        within("embedding-dim", wide(self.embedding_dim), 1..=MAX_WIDTH)?;
        within("num-layers", self.num_layers, 1..=MAX_LAYERS)?;
        within("batch-size", wide(self.batch_size), 1..=u32::MAX.into())?;
        within("batch-size-per-rank", wide(self.batch_size_per_rank), 1..=u32::MAX.into())?;
        if self.batch_size.is_some() && self.batch_size_per_rank.is_some() {
            return Err(Error::usage("give --batch-size or --batch-size-per-rank, not both"));
        }
        within("batch-dependency", self.batch_dependency, 1..=u32::MAX)?;
        within("epochs", self.epochs, 1..=u32::MAX)?;
        within("patience", self.patience, 1..=u32::MAX)?;
        within("max-steps", self.max_steps, 1..=MAX_INTEGER)?;
        within("checkpoint-every", self.checkpoint_every, 1..=MAX_INTEGER)?;
        within("log-every", self.log_every, 1..=MAX_INTEGER)?;
        within("test-every", self.test_every, 1..=u32::MAX)?;
        if self.test_every.is_some() && self.no_test == Some(true) {
            return Err(Error::usage("--test-every contradicts --no-test; give one of them"));
        }
        within("runs", self.runs.map(u64::from), 1..=MAX_RUNS)?;
        within("seed", self.seed, 0..=MAX_INTEGER - u64::from(self.runs.unwrap_or(1) - 1))?;
        let number =
            |flag: &str, value: Option<f64>, is_fine: fn(f32) -> bool, expected: &str| match value
                .filter(|&it| !(is_fine(it as f32) && (it as f32).is_finite()))
            {
                Some(it) => Err(Error::usage(format!("--{flag} must be {expected}, not {it:?}"))),
                None => Ok(()),
            };
        number("dropout", self.dropout, |it| (0.0..1.0).contains(&it), "from 0 to below 1")?;
        number("lr", self.lr, |it| it > 0.0, "a finite number above 0")?;
        number("weight-decay", self.weight_decay, |it| it >= 0.0, "a finite number from 0 up")?;

        let per_relation = self.relation_neighbors.iter().flat_map(BTreeMap::values);
        let lists = self.num_neighbors.iter().map(|list| ("num-neighbors", list));
        for (flag, list) in lists.chain(per_relation.map(|list| ("relation-neighbors", list))) {
            if !(1..=MAX_LAYERS).contains(&list.len()) {
                let found = list.len();
                return Err(Error::usage(format!(
                    "--{flag} takes a fan-out per layer, from 1 to {MAX_LAYERS} of them, not {found}"
                )));
            }
            if let Some(wrong) = list.iter().find(|&&fanout| fanout < -1) {
                return Err(Error::usage(format!(
                    "--{flag} takes numbers from 0 up, or -1 for every neighbour, not {wrong}"
                )));
            }
        }
        Ok(())
    }

    /// Refuses wrong values, and options that the others leave without effect.
    pub(crate) fn check(&self) -> Result {
        self.check_values()?;
        if let (Some(layers), Some(found @ 2..)) =
            (self.num_layers, self.num_neighbors.as_ref().map(Vec::len))
            && layers != found
        {
            return Err(Error::usage(format!(
                "--num-layers is {layers}, but there are {found} fan-outs; give --num-neighbors one, or one per layer"
            )));
        }
        let is_labor = self.sampler == Some(Sampler::Labor);
        let validates = self.eval_every != Some(0);
        let needs = [
            ("heads", self.heads.is_some(), self.model == Some(Model::Gat), "--model gat"),
            ("layer-dependency", self.layer_dependency == Some(true), is_labor, "--sampler labor"),
            ("batch-dependency", self.batch_dependency.is_some(), is_labor, "--sampler labor"),
            ("patience", self.patience.is_some(), validates, "an --eval-every above 0"),
            ("eval", self.eval.is_some(), validates, "an --eval-every above 0"),
            (
                "embedding-dim",
                self.embedding_dim.is_some(),
                self.featureless != Some(Featureless::Mean),
                "--featureless embedding",
            ),
        ];
        match needs.iter().find(|(_, is_given, is_met, _)| *is_given && !is_met) {
            Some((flag, .., needed)) => Err(Error::usage(format!("--{flag} needs {needed}"))),
            None => Ok(()),
        }
    }
}

/// An option's value as it is typed on the command line.
pub(crate) fn as_typed(value: &serde_json::Value) -> String {
    value.to_string().replace(['"', '[', ']'], "")
}

fn within<T: PartialOrd + Display>(
    flag: &str,
    value: Option<T>,
    range: RangeInclusive<T>,
) -> Result {
    let Some(value) = value.filter(|value| !range.contains(value)) else { return Ok(()) };
    let bound = if value < *range.start() {
        format!("at least {}", range.start())
    } else {
        format!("at most {}", range.end())
    };
    Err(Error::usage(format!("--{flag} must be {bound}, not {value}")))
}
