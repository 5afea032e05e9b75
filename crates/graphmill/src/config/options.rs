//! What the user asked for, from flags, a recipe or a file.

use std::collections::BTreeMap;
use std::path::Path;

use graphmill_base::durable;
use graphmill_base::settings::{Declared, choice, count, parsed, repeated, switch, toggle, value};
use serde::{Deserialize, Serialize};

use super::choices::{
    Activation, Aggregation, ClassWeights, Decoder, Eval, Featureless, Loss, Model,
    NegativeSampler, Norm, Optimizer, Sampler, Schedule, Standardize,
};
use super::metric::Metric;
use crate::{Error, Result};

const RECIPES: [(&str, &str); 8] = [
    ("sage", include_str!("../../recipes/sage.toml")),
    ("sage-wide", include_str!("../../recipes/sage-wide.toml")),
    ("gcn", include_str!("../../recipes/gcn.toml")),
    ("gat", include_str!("../../recipes/gat.toml")),
    ("rgcn", include_str!("../../recipes/rgcn.toml")),
    ("rgat", include_str!("../../recipes/rgat.toml")),
    ("deep", include_str!("../../recipes/deep.toml")),
    ("link", include_str!("../../recipes/link.toml")),
];

const MODEL: &str = "Model";
const LINKS: &str = "Links (where all defaults follow from the kind of graph)";
const DEEP: &str = "Deep models";
/// The heading of the help under which the options of sampling stand.
pub const SAMPLING: &str = "Sampling";
const TRAINING: &str = "Training";
const EVALUATION: &str = "Evaluation";
/// That of the options which say what training reports on its way.
pub const LOGGING: &str = "Logging";

graphmill_base::settings! {
    /// The options of training. Each is a flag of `graphmill train` and a key of a configuration
    /// file; `docs/training.md` has the details. One that is `None` is chosen to suit the data.
    #[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
    #[serde(rename_all = "kebab-case", deny_unknown_fields)]
    #[non_exhaustive]
    pub struct Options {
        /// The family of layers; gcn and gat need a plain graph, and lightgcn and embedding are for links.
        model: Model = choice("MODEL", Model::NAMES).under(MODEL).by_default("sage"),
        /// The whole width of a hidden layer.
        hidden: usize = count("N").under(MODEL).also(&["hidden-channels", "num-hidden"]),
        /// The attention heads of gat and rgat, which share that width.
        heads: usize = count("N").under(MODEL).by_default("4"),
        /// The share of hidden values that training drops.
        dropout: f64 = value("P").under(MODEL).by_default("0.5"),
        /// The share of input values that training drops.
        input_dropout: f64 = value("P").under(MODEL).by_default("0"),
        /// The non-linearity of hidden layers.
        activation: Activation =
            choice("NAME", Activation::NAMES).under(MODEL).by_default("the model's own"),
        /// How sage and rgcn combine a node's neighbours.
        aggregation: Aggregation =
            choice("HOW", Aggregation::NAMES).under(MODEL).by_default("mean").also(&["aggr"]),
        /// The normalisation in hidden layers.
        norm: Norm = choice("NORM", Norm::NAMES).under(MODEL).by_default("none"),
        /// When to give numeric columns mean 0 and deviation 1.
        standardize: Standardize = choice("WHEN", Standardize::NAMES)
            .under(MODEL)
            .by_default("auto, if they look raw")
            .also(&["standardise"]),
        /// The input of node types without features: their neighbours' mean, or learned.
        featureless: Featureless = choice("HOW", Featureless::NAMES).under(MODEL).by_default("auto"),
        /// The width of learned embeddings.
        embedding_dim: usize = count("N").under(MODEL).by_default("64"),

        /// Put a dense layer before the first convolution.
        encoder: bool = toggle().under(DEEP),
        /// Add each hidden convolution's result to its input, which lets many layers train.
        residual: bool = toggle().under(DEEP),
        /// Follow each hidden convolution by two dense layers.
        feed_forward: bool = toggle().under(DEEP),
        /// End in a linear layer, and not in a convolution.
        linear_head: bool = toggle().under(DEEP),
        /// Give the encoder each node's number of neighbours.
        degree_inputs: bool = toggle().under(DEEP),
        /// Give the encoder the labels of the training nodes, but for those of the batch itself.
        label_inputs: bool = toggle().under(DEEP),

        /// How a pair is scored from the outputs of its two nodes.
        decoder: Decoder = choice("NAME", Decoder::NAMES).under(LINKS),
        /// What the cosine decoder divides by.
        temperature: f64 = value("X").under(LINKS),
        /// How much a finished cosine between two node types favours popular destinations.
        popularity: f64 = value("X").under(LINKS),
        /// Tell the decoder how many neighbours the two nodes share.
        common_neighbors: bool = toggle().under(LINKS).also(&["common-neighbours"]),
        /// What training minimises.
        loss: Loss = choice("LOSS", Loss::NAMES).under(LINKS),
        /// Where the negatives of training come from.
        negative_sampler: NegativeSampler = choice("HOW", NegativeSampler::NAMES).under(LINKS),
        /// How many each edge is compared with.
        num_negatives: u32 = count("N").under(LINKS),

        /// A fan-out per layer, from the seed nodes outwards; -1 is every neighbour.
        num_neighbors: Vec<i32> = parsed("N,...", parse_fanouts).list().under(SAMPLING),
        /// Repeat a single fan-out for this many layers.
        num_layers: usize = count("L").under(SAMPLING),
        /// Other fan-outs for one relation, named alone or as source:name:destination; repeatable.
        relation_neighbors: BTreeMap<String, Vec<i32>> =
            repeated("RELATION=N,...", add_relation_fanouts).under(SAMPLING),
        /// How neighbours are drawn; labor reads fewer nodes, weighted follows the edges' weights,
        /// and latest their times.
        sampler: Sampler = choice("SAMPLER", Sampler::NAMES)
            .under(SAMPLING)
            .by_default("neighbor; with times, latest"),
        /// With times, how far back the counts and means of a node's past reach, as in 7d,30d; or none.
        windows: String = value("LENGTH,...").under(SAMPLING).by_default("1, 4 and 16 horizons"),
        /// LABOR: use the same random numbers at every hop.
        layer_dependency: bool = switch().under(SAMPLING),
        /// LABOR: keep each node's random number for K batches.
        batch_dependency: u32 = count("K").under(SAMPLING).by_default("1"),

        /// Seed nodes, or edges to predict, per batch, which several ranks share out.
        batch_size: usize = count("N").under(TRAINING).by_default("1024"),
        /// Seed nodes per batch and rank, so that the batch grows with the job.
        batch_size_per_rank: usize = count("N").under(TRAINING),
        /// Skip an epoch's last training batch if it is short.
        drop_last: bool = switch().under(TRAINING),
        /// Passes over the training nodes.
        epochs: u32 = count("N").under(TRAINING).also(&["num-epochs"]),
        /// Stop after this many batches in all.
        max_steps: u64 = count("N").under(TRAINING),
        /// Stop after this many validations without a better score.
        patience: u32 = count("N").under(TRAINING),
        /// Adam's learning rate.
        lr: f64 = value("X").under(TRAINING),
        /// Adam's L2 penalty, or AdamW's decay.
        weight_decay: f64 = value("X").under(TRAINING),
        /// How the weights are updated.
        optimizer: Optimizer =
            choice("NAME", Optimizer::NAMES).under(TRAINING).by_default("adam").also(&["optimiser"]),
        /// Raise the learning rate from nothing over this many batches.
        warmup_steps: u64 = count("STEPS").under(TRAINING).by_default("0"),
        /// What the learning rate does after that.
        schedule: Schedule = choice("SHAPE", Schedule::NAMES).under(TRAINING).by_default("constant"),
        /// Scale the gradients down whenever their joint norm is above this; 0 is never.
        clip_norm: f64 = value("X").under(TRAINING).by_default("0"),
        /// Whether all classes weigh the same in the loss.
        class_weights: ClassWeights = choice("HOW", ClassWeights::NAMES)
            .under(TRAINING)
            .by_default("balanced if one of two is rare"),
        /// Fixes the first weights, the order of the nodes, the samples and the dropout.
        seed: u64 = count("N").under(TRAINING).by_default("0"),
        /// Train N models on consecutive seeds, and print the mean and deviation of their scores.
        runs: u32 = count("N").under(TRAINING),

        /// The score that is reported, and that picks the best model: accuracy, macro-f1, roc-auc,
        /// average-precision, mae, rmse, r2, mrr, hits@K, recall@K, ndcg@K or map@K.
        metric: Metric = parsed("METRIC", str::parse).under(EVALUATION),
        /// Validate with every neighbour, or with the fan-outs of training; links, on all pairs or some.
        eval: Eval = choice("EVAL", Eval::NAMES).under(EVALUATION),
        /// Epochs between validations; 0 is never.
        eval_every: u32 = count("EPOCHS").under(EVALUATION).by_default("1"),
        /// Fit the probabilities to the validation labels at the end; no predicted label changes.
        calibrate: bool = toggle().under(EVALUATION),
        /// Skip the exact test score at the end.
        no_test: bool = switch().under(EVALUATION),
        /// Batches between checkpoints, besides the one per epoch.
        checkpoint_every: u64 = count("STEPS").under(TRAINING).by_default("five minutes' worth"),

        /// Report the loss, the training score and the time of every so many batches.
        log_every: u64 = count("STEPS").under(LOGGING),
        /// Add the exact test score to every so many epochs; it never picks the model.
        test_every: u32 = count("EPOCHS").under(LOGGING),
    }
}

/// Reads a list such as `15,10,5`.
pub fn parse_fanouts(text: &str) -> Result<Vec<i32>, String> {
    let numbers = text.trim_matches(['[', ']']).split(',').map(|number| number.trim().parse());
    let expected = "expected a whole number per layer, such as 15,10,5; -1 is every neighbour";
    numbers.collect::<Result<_, _>>().map_err(|_| expected.into())
}

fn add_relation_fanouts(all: &mut BTreeMap<String, Vec<i32>>, text: &str) -> Result<(), String> {
    let (relation, list) =
        text.rsplit_once('=').ok_or("expected a relation and its fan-outs, such as cites=10,5")?;
    all.insert(relation.into(), parse_fanouts(list)?);
    Ok(())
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
        if flags.model.is_some_and(|model| !model.attends()) {
            base.heads = None;
        }
        if flags.model.is_some_and(|model| !model.has_aggregation()) {
            base.aggregation = None;
        }
        if flags.encoder == Some(false) {
            (base.degree_inputs, base.label_inputs) = (None, None);
        }
        if flags.decoder.is_some_and(|decoder| decoder != Decoder::Cosine) {
            (base.temperature, base.popularity) = (None, None);
        }
        if flags.negative_sampler == Some(NegativeSampler::InBatch) {
            base.num_negatives = None;
        }
        if flags.model == Some(Model::Embedding) {
            (base.num_neighbors, base.num_layers, base.relation_neighbors) = (None, None, None);
        }
        if flags.sampler.is_some_and(|sampler| sampler != Sampler::Labor) {
            (base.layer_dependency, base.batch_dependency) = (None, None);
        }
        if flags.featureless == Some(Featureless::Mean) {
            base.embedding_dim = None;
        }
        if flags.num_neighbors.as_ref().is_some_and(|list| list.len() > 1) {
            base.num_layers = None;
        }
        // A recipe's list of fan-outs would contradict another number of layers.
        if let (Some(layers), None, Some(list)) =
            (flags.num_layers, &flags.num_neighbors, &mut base.num_neighbors)
            && list.iter().all(|&fanout| fanout == list[0])
            && list.len() != layers
        {
            list.truncate(1);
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
        flags.clone().or(base)
    }
}

/// An option's value as it is typed on the command line.
pub(crate) fn as_typed(value: &serde_json::Value) -> String {
    value.to_string().replace(['"', '[', ']'], "")
}
