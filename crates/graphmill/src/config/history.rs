//! The options of a graph with times or with tables of edges: their defaults, and those that cannot
//! take effect there. `docs/time.md` has the table.

use graphmill_dataset::{Dataset, Examples, Split, Time, Times};
use graphmill_history::TrainingPeriod;

use super::choices::{
    ClassWeights, Decoder, Eval, Featureless, Loss, Model, NegativeSampler, Norm, Optimizer,
    Sampler, Schedule, Standardize,
};
use super::links::refuse;
use super::metric::Metric;
use super::options::Options;
use crate::{Error, Result};

const NO_WINDOWS: &str = "none";
const MAX_WINDOWS: usize = 16;
/// A run of the default length has this many epochs, unless its steps would be outside that range.
const EPOCHS: usize = 8;
const STEPS: std::ops::RangeInclusive<usize> = 400..=4000;
const MAX_EPOCHS: usize = 50;

/// The times of the training examples of `dataset`, and what follows from them, if it has times.
pub(crate) fn training_period(dataset: &Dataset) -> Result<Option<TrainingPeriod>> {
    let times = match (dataset.task(), dataset.links()) {
        (_, Some(links)) => links.times(Split::Train).unwrap_or_default().to_vec(),
        (Some(task), None) => {
            let of_all = match &task.examples {
                Examples::Nodes => dataset.node_types()[task.node_type].times.as_ref(),
                Examples::Timed(timed) => Some(&timed.times),
                Examples::Edges(edges) => dataset.edge_tables()[edges.table].times.as_ref(),
            };
            let train = task.split(Split::Train)?;
            let of_train = |all: &[Time]| train.iter().map(|&at| all[at as usize]).collect();
            of_all.map(Times::values).map(of_train).unwrap_or_default()
        }
        (None, None) => Vec::new(),
    };
    Ok(TrainingPeriod::of(dataset, times))
}

/// The lengths that `text` lists, ascending.
pub(super) fn read_windows(text: &str, dataset: &Dataset) -> Result<Vec<Time>> {
    if text == NO_WINDOWS {
        return Ok(Vec::new());
    }
    let scale =
        dataset.time_scale().ok_or_else(|| Error::usage("--windows needs a graph with times"))?;
    let read = |length: &str| {
        let wrong = |expected| Error::usage(format!("--windows {length:?}: expected {expected}"));
        scale.read_length(length).map_err(wrong)
    };
    let mut windows = text.split(',').map(read).collect::<Result<Vec<_>>>()?;
    windows.sort_unstable();
    windows.dedup();
    if windows.len() > MAX_WINDOWS {
        return Err(Error::usage(format!("--windows takes {MAX_WINDOWS} lengths at most")));
    }
    Ok(windows)
}

impl Options {
    /// Refuses those that need times or weights, where `dataset` has none.
    pub(super) fn check_for_graph(&self, dataset: &Dataset) -> Result {
        let of_times = [
            (
                "windows",
                self.windows.as_ref().is_some_and(|it| it != NO_WINDOWS || !dataset.has_history()),
            ),
            ("sampler latest", self.sampler == Some(Sampler::Latest)),
        ];
        if dataset.time_scale().is_none() {
            refuse(
                &of_times,
                "needs a graph with times; import --edge-time and --node-time give it some",
            )?;
        }
        let is_weighted = self.sampler == Some(Sampler::Weighted);
        refuse(
            &[("sampler weighted", is_weighted && !dataset.has_weights())],
            "needs edges with weights; import --edge-weight gives them some",
        )?;
        if dataset.has_history() { self.check_for_history() } else { Ok(()) }
    }

    fn check_for_history(&self) -> Result {
        let is_on = |option: Option<bool>| option == Some(true);
        let with = "a graph with times or edge features";
        let model = self.model.filter(|model| !model.has_aggregation());
        let name = model.map(|model| format!("model {model}")).unwrap_or_default();
        refuse(&[(&name, model.is_some())], &format!("cannot take {with}; sage and rgcn can"))?;
        let always_there = [
            ("encoder=false", self.encoder == Some(false)),
            ("linear-head=false", self.linear_head == Some(false)),
            ("standardize", self.standardize.is_some_and(|it| it != Standardize::Auto)),
            ("eval exact", self.eval == Some(Eval::Exact)),
            ("sampler labor", self.sampler == Some(Sampler::Labor)),
            ("sampler weighted", self.sampler == Some(Sampler::Weighted)),
        ];
        refuse(&always_there, &format!("does not go with {with}"))?;
        let of_the_whole_graph = [
            ("degree-inputs", is_on(self.degree_inputs)),
            ("label-inputs", is_on(self.label_inputs)),
            ("featureless mean", self.featureless == Some(Featureless::Mean)),
        ];
        refuse(
            &of_the_whole_graph,
            &format!(
                "would show an example what it must not see; on {with}, the model gets counts and means of its own"
            ),
        )
    }

    /// Refuses those that would compare an edge with nodes at another time than its own.
    pub(super) fn check_for_timed_links(&self) -> Result {
        let sampler = self.negative_sampler.filter(|&it| it != NegativeSampler::Uniform);
        let name = sampler.map(|it| format!("negative-sampler {it}")).unwrap_or_default();
        let of_all_times = [
            (&*name, sampler.is_some()),
            ("common-neighbors", self.common_neighbors == Some(true)),
            ("popularity", self.popularity.is_some()),
        ];
        refuse(
            &of_all_times,
            "does not go with links that have times, each of which sees its own past",
        )?;
        self.metric.map_or(Ok(()), Metric::check_for_timed_links)
    }

    /// These options, with every gap filled in whose default differs from that of a plain graph.
    /// The task has that many training `examples`.
    pub(super) fn completed_for_history(&self, dataset: &Dataset, examples: usize) -> Result<Self> {
        let mut options = self.clone();
        options.model.get_or_insert(Model::Rgcn);
        options.encoder = Some(true);
        options.linear_head = Some(true);
        options.residual.get_or_insert(true);
        options.norm.get_or_insert(Norm::Layer);
        options.hidden.get_or_insert(64);
        options.dropout.get_or_insert(0.1);
        options.class_weights.get_or_insert(ClassWeights::None);
        if self.embedding_dim.is_some() {
            options.featureless.get_or_insert(Featureless::Embedding);
        }
        options.complete_sampling(dataset)?;
        options.complete_length(examples);
        if dataset.links().is_some() {
            options.complete_for_timed_links();
        }
        Ok(options)
    }

    fn complete_sampling(&mut self, dataset: &Dataset) -> Result {
        let training = training_period(dataset)?.zip(dataset.time_scale());
        let usual_windows = training.map_or(NO_WINDOWS.into(), |(training, scale)| {
            let lengths: Vec<_> =
                training.windows().into_iter().map(|it| scale.show_length(it)).collect();
            lengths.join(",")
        });
        read_windows(self.windows.get_or_insert(usual_windows), dataset)?;
        self.sampler.get_or_insert(if training.is_some() {
            Sampler::Latest
        } else {
            Sampler::Neighbor
        });

        // A row of a table is a hop of its own, and a row of edges is not.
        let has_keys = (0..dataset.graph().relations.len()).any(|it| dataset.is_single(it));
        let listed = self.relation_neighbors.iter().flatten().next().map(|(_, list)| list.len());
        let layers = self.num_layers.or(listed).unwrap_or(if has_keys { 2 } else { 1 });
        self.num_neighbors
            .get_or_insert((0..layers).map(|hop| if hop == 0 { 16 } else { 4 }).collect());
        let has_validation = match dataset.links() {
            Some(links) => !links.pairs(Split::Valid).is_empty(),
            None => dataset.task().is_some_and(|task| task.split_len(Split::Valid) > 0),
        };
        if has_validation && self.eval_every != Some(0) {
            self.eval = Some(Eval::Sampled);
        }
        Ok(())
    }

    fn complete_length(&mut self, examples: usize) {
        self.optimizer.get_or_insert(Optimizer::AdamW);
        self.lr.get_or_insert(0.002);
        self.weight_decay.get_or_insert(0.01);
        let usual_batch = (examples / 512).next_power_of_two().clamp(64, 512);
        let batch_size = match self.batch_size_per_rank {
            Some(_) => usual_batch,
            None => *self.batch_size.get_or_insert(usual_batch),
        };
        // A given length may yet be extended, which a cosine would forbid.
        let is_open_ended =
            self.epochs.is_none() && self.max_steps.is_none() && self.patience.is_none();
        let usual = if is_open_ended { Schedule::Cosine } else { Schedule::Constant };
        if *self.schedule.get_or_insert(usual) == Schedule::Cosine && is_open_ended {
            let per_epoch = examples.div_ceil(batch_size).max(1);
            let steps = (EPOCHS * per_epoch).clamp(*STEPS.start(), *STEPS.end());
            self.epochs = Some(steps.div_ceil(per_epoch).min(MAX_EPOCHS) as u32);
        }
    }

    fn complete_for_timed_links(&mut self) {
        let usual = if self.temperature.is_some() { Decoder::Cosine } else { Decoder::Mlp };
        if *self.decoder.get_or_insert(usual) == Decoder::Cosine {
            self.temperature.get_or_insert(0.08);
        }
        self.common_neighbors.get_or_insert(false);
        self.loss.get_or_insert(Loss::Softmax);
        self.negative_sampler.get_or_insert(NegativeSampler::Uniform);
        self.num_negatives.get_or_insert(4);
        self.metric.get_or_insert(Metric::Mrr);
    }
}
