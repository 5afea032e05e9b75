//! The scores that a finished model is judged by, and what a trivial predictor gets beside them.

use std::collections::BTreeMap;

use graphmill_dataset::{Split, Time};
use graphmill_kernels::Device;
use graphmill_models::Model;

use super::evaluation::Evaluation;
use crate::Result;
use crate::config::Metric;
use crate::data::BoundData;
use crate::runtime::{Context, Outcome, shown_score};
use crate::task::{Baseline, BaselineKind, Task, TaskRecord};

/// A metric that nobody has asked for is left out if its scores would take more than this.
const MAX_BYTES_UNASKED: u64 = 64 << 20;

/// The metrics that the test split is scored by beside the one that was asked for.
pub(crate) struct OtherMetrics {
    metrics: Vec<Metric>,
    /// The memory that they take together.
    pub bytes: u64,
}

impl OtherMetrics {
    pub fn beside(asked: Metric, task: &dyn Task, record: &TaskRecord) -> Self {
        // A damaged split is reported by whatever scores it.
        let test = task.examples(Split::Test).unwrap_or_default();
        let labelled = test.iter().filter(|&&example| task.is_labelled(example)).count();
        let bytes_of = |&metric: &Metric| task.scorer(metric).bytes_for(labelled);
        let mut metrics = record.usual_metrics().to_vec();
        metrics.retain(|metric| *metric != asked && bytes_of(metric) <= MAX_BYTES_UNASKED);
        Self { bytes: metrics.iter().map(bytes_of).sum(), metrics }
    }
}

/// The exact scores of the test split and perhaps the validation split, in one pass.
pub(crate) struct FinalScores<'a, D: Device> {
    evaluation: Evaluation<'a, D>,
    others: Vec<Metric>,
}

impl<'a, D: Device> FinalScores<'a, D> {
    pub fn new(
        bound: &'a BoundData<'a, D>,
        task: &'a dyn Task,
        record: &TaskRecord,
        metric: Metric,
        splits: &[Split],
    ) -> Result<Self> {
        let mut evaluation = Evaluation::new(bound, task, metric, splits)?;
        let others = OtherMetrics::beside(metric, task, record);
        evaluation.reserve(others.bytes);
        Ok(Self { evaluation, others: others.metrics })
    }

    /// Has inference leave that many more `bytes` for whoever observes it.
    pub fn reserve(&mut self, bytes: u64) {
        self.evaluation.reserve(bytes);
    }

    /// The memory that the scores take on this rank.
    pub fn bytes(&self) -> u64 {
        self.evaluation.reserved()
    }

    /// Scores `model`, and shows rank 0's `observe` each split's examples with their outputs. The
    /// outcome has no baseline yet.
    pub fn take(
        self,
        model: &Model<D>,
        purpose: &str,
        mut observe: impl FnMut(Split, u32, &[f32]),
    ) -> Result<Outcome> {
        let Evaluation { context, task, metric, .. } = self.evaluation;
        let mut valid = task.scorer(metric);
        let metrics = [metric].into_iter().chain(self.others);
        let mut test: Vec<_> = metrics.map(|metric| (metric, task.scorer(metric))).collect();
        self.evaluation.for_each(model, purpose, |split, example, output| {
            observe(split, example, output);
            match split {
                Split::Test => test.iter_mut().for_each(|(_, it)| it.add(&[example], output)),
                _ => valid.add(&[example], output),
            }
            Ok(())
        })?;

        let ranks = context.ranks();
        let valid = ranks.asking_first(|| Ok(context.compute(|| valid.score())))?;
        let score_all = || -> BTreeMap<String, f64> {
            let defined =
                test.iter_mut().filter_map(|(metric, it)| Some((metric.to_string(), it.score()?)));
            defined.collect()
        };
        let scores = ranks.asking_first(|| Ok(context.compute(score_all)))?;
        let test = scores.get(&metric.to_string()).copied();
        Ok(Outcome { test, scores, ..Outcome::of_validation(metric, valid) })
    }
}

/// A model's score beside that of a trivial predictor.
#[derive(Clone, Copy)]
pub(crate) struct Comparison {
    /// The test split, or the validation split if only that has a score.
    pub split: Split,
    pub baseline: Baseline,
    pub is_model_better: bool,
}

impl Comparison {
    fn of(task: &dyn Task, outcome: &Outcome, as_of: Option<Time>) -> Result<Option<Self>> {
        let (split, score) = match (outcome.test, outcome.valid) {
            (Some(score), _) => (Split::Test, score),
            (None, Some(score)) => (Split::Valid, score),
            (None, None) => return Ok(None),
        };
        let Some(baseline) = Baseline::of(task, outcome.metric, split, as_of)? else {
            return Ok(None);
        };
        let is_model_better = task.scorer(outcome.metric).is_better(score, baseline.score);
        Ok(Some(Self { split, baseline, is_model_better }))
    }

    /// What the trivial predictor does, and what it gets.
    pub fn sentence(&self) -> String {
        let Baseline { answer, score, kind, noun } = self.baseline;
        let scores = format!("scores {} on the {}", shown_score(score), self.examples());
        match kind {
            BaselineKind::Ranking => format!("ranking by {answer} {scores}"),
            BaselineKind::OwnPast => format!("answering with {answer} {scores}"),
            BaselineKind::Constant => {
                format!("always answering {answer} of the training {noun} {scores}")
            }
        }
    }

    /// Such as "test nodes".
    pub fn examples(&self) -> String {
        let split = if self.split == Split::Test { "test" } else { "validation" };
        format!("{split} {}", self.baseline.noun)
    }

    /// Warns if the model does no better, and says what an [`Outcome`] has no place for.
    pub fn announce(&self, context: &Context) {
        if !self.is_model_better {
            context.warn(format!("the model is no better than a trivial one: {}", self.sentence()));
        } else if self.split != Split::Test {
            context.note(self.sentence());
        }
    }
}

/// Fills in the baseline of `outcome`, and warns if the model does no better. Only rank 0 gets the
/// comparison.
pub(crate) fn compare_with_baseline<D: Device>(
    bound: &BoundData<'_, D>,
    task: &dyn Task,
    outcome: &mut Outcome,
) -> Result<Option<Comparison>> {
    let context = bound.context;
    let ranks = context.ranks();
    let as_of = bound.times.as_of;
    let compare = || ranks.patiently(|| context.compute(|| Comparison::of(task, outcome, as_of)));
    let comparison = ranks.on_first(compare)?.flatten();
    let of_test = comparison.filter(|it| it.split == Split::Test).map(|it| it.baseline.score);
    outcome.baseline = ranks.asking_first(|| Ok(of_test))?;
    match comparison {
        Some(comparison) => comparison.announce(context),
        None if outcome.test.is_some() && ranks.is_first() => {
            context.note("there is no baseline, since this graph has no training nodes");
        }
        _ => {}
    }
    Ok(comparison)
}
