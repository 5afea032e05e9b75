//! The scores that a model of links is judged by, its baseline's, and a few of its recommendations.

use std::num::NonZeroU32;

use graphmill_dataset::Split;
use graphmill_kernels::Device;
use graphmill_models::Model;

use super::baseline::LinkBaseline;
use super::protocol::Protocol;
use super::ranking::Ranker;
use super::split_scores::{Scores, SplitScores, earlier_than};
use super::timed::{self, Ranked, TimedScorer};
use super::trained::{ModelScorer, TrainedLinks};
use crate::Result;
use crate::config::Metric;
use crate::data::BoundData;
use crate::infer::final_scores::Comparison;
use crate::runtime::Outcome;
use crate::task::links::{Links, Neighbors, Partners};
use crate::task::{Baseline, BaselineKind};

const TEN: NonZeroU32 = NonZeroU32::new(10).unwrap();
const TWENTY: NonZeroU32 = NonZeroU32::new(20).unwrap();
const USUAL_METRICS: [Metric; 8] = [
    Metric::RocAuc,
    Metric::Mrr,
    Metric::Hits(NonZeroU32::MIN),
    Metric::Hits(TEN),
    Metric::Hits(NonZeroU32::new(100).unwrap()),
    Metric::Recall(TWENTY),
    Metric::Ndcg(TWENTY),
    Metric::Map(TWENTY),
];
const METRICS_OF_FEW_NEGATIVES: [Metric; 4] =
    [Metric::RocAuc, Metric::Mrr, Metric::Hits(NonZeroU32::MIN), Metric::Hits(TEN)];
/// A metric that nobody has asked for is left out if it would take more multiply-adds than this,
/// which is some seconds of a few cores.
const MAX_WORK_UNASKED: f64 = 3e11;
const EXAMPLES: usize = 6;
const ANSWERS_PER_EXAMPLE: usize = 5;

/// A model of links, with all that it is scored on.
pub(crate) struct Judged<'a, D: Device> {
    pub bound: &'a BoundData<'a, D>,
    pub model: &'a Model<D>,
    pub links: &'a Links<'a>,
    /// If its decoder takes them as evidence.
    pub neighbors: Option<&'a Neighbors>,
}

/// One metric of the split that a model is finally scored on.
pub(crate) struct MetricFinding {
    pub metric: Metric,
    pub score: f64,
    pub baseline: Option<f64>,
    /// What the edges were ranked against.
    pub against: &'static str,
}

/// The best candidates of one query, under the user's ids.
pub(crate) struct Example {
    pub source: String,
    /// If there are several.
    pub relation: Option<String>,
    pub answers: Vec<ExampleAnswer>,
}

pub(crate) struct ExampleAnswer {
    pub id: String,
    /// Whether the split has that edge.
    pub is_right: bool,
}

/// What rank 0 knows of a finished model beyond its [`Outcome`].
pub(crate) struct LinkFindings {
    /// The test split, or the validation split if only that has edges.
    pub split: Split,
    pub comparison: Option<Comparison>,
    /// What the baseline ranks by.
    pub baseline: &'static str,
    pub metrics: Vec<MetricFinding>,
    pub examples: Vec<Example>,
}

impl MetricFinding {
    /// With the baseline, which ranks by `answer`.
    fn comparison(&self, answer: &'static str, split: Split) -> Option<Comparison> {
        let baseline =
            Baseline { answer, score: self.baseline?, kind: BaselineKind::Ranking, noun: "pairs" };
        Some(Comparison { split, baseline, is_model_better: self.score > baseline.score })
    }
}

impl LinkFindings {
    fn of_timed(ranked: &Ranked, asked: Metric, split: Split) -> Self {
        let finding = |metric: Metric| {
            let baseline = ranked.by_baseline.score(metric);
            Some(MetricFinding {
                metric,
                score: ranked.by_model.score(metric)?,
                baseline,
                against: timed::AGAINST,
            })
        };
        let others = METRICS_OF_FEW_NEGATIVES.into_iter().filter(|&metric| metric != asked);
        Self {
            split,
            comparison: finding(asked).and_then(|found| found.comparison(timed::BASELINE, split)),
            baseline: timed::BASELINE,
            metrics: std::iter::once(asked).chain(others).filter_map(finding).collect(),
            examples: Vec::new(),
        }
    }
}

impl<D: Device> Judged<'_, D> {
    /// Computes every node's row on all ranks, and then runs `work` on rank 0.
    fn on_first<T>(
        &self,
        purpose: &str,
        work: impl FnOnce(Ranker<'_>) -> Result<T>,
    ) -> Result<Option<T>> {
        let Self { bound, model, links, neighbors } = *self;
        let context = bound.context;
        let trained = TrainedLinks::compute(bound, model, links, purpose)?;
        let stage = &format!("{purpose}, ranking");
        let rank = |trained: &TrainedLinks| {
            let scorer = &ModelScorer { trained, links, neighbors, past: None };
            context.ranks().patiently(|| work(Ranker { context, links, scorer, stage }))
        };
        context.ranks().agree(trained.as_ref().map(rank).transpose())
    }

    fn timed(&self) -> Result<Option<TimedScorer<'_, D>>> {
        TimedScorer::of(self.bound, self.model, self.links)
    }

    /// One score, on every rank. A large split `is_sampled` if that is asked for.
    pub fn score(&self, metric: Metric, split: Split, is_sampled: bool) -> Result<Option<f64>> {
        let purpose = if split == Split::Test { "testing" } else { "validating" };
        let score = match self.timed()? {
            Some(timed) => timed.rank(split, is_sampled, purpose)?.by_model.score(metric),
            None => {
                let take =
                    |ranker: Ranker<'_>| SplitScores { ranker, split, is_sampled }.take(&[metric]);
                self.on_first(purpose, take)?.and_then(|scores| scores.into_values().next())
            }
        };
        self.bound.context.ranks().asking_first(|| Ok(score))
    }

    /// The exact scores of the test split, and of the validation split if that `is_validated`.
    pub fn final_scores(
        &self,
        metric: Metric,
        is_validated: bool,
    ) -> Result<(Outcome, Option<LinkFindings>)> {
        let context = self.bound.context;
        let has_test = !self.links.stored.pairs(Split::Test).is_empty();
        let has_valid = is_validated && !self.links.stored.pairs(Split::Valid).is_empty();
        let mut outcome = Outcome::of_validation(metric, None);
        if !has_test {
            context.note("the test split has no edges, so there is no test score");
        }
        if !(has_test || has_valid) {
            return Ok((outcome, None));
        }
        let split = if has_test { Split::Test } else { Split::Valid };
        let found = match self.timed()? {
            Some(timed) => {
                let findings =
                    LinkFindings::of_timed(&timed.rank(split, false, "testing")?, metric, split);
                let valid =
                    has_valid.then(|| timed.rank(Split::Valid, false, "testing")).transpose()?;
                context
                    .ranks()
                    .is_first()
                    .then(|| (findings, valid.and_then(|it| it.by_model.score(metric))))
            }
            None => self.on_first("testing", |ranker| {
                let findings = self.findings(ranker, metric, split)?;
                let of_valid = SplitScores { ranker, split: Split::Valid, is_sampled: false };
                let valid = if has_valid { of_valid.take(&[metric])? } else { Scores::new() };
                Ok((findings, valid.into_values().next()))
            })?,
        };
        let (findings, valid) = found.unzip();

        let of_test = findings.iter().filter(|_| has_test).flat_map(|it| &it.metrics);
        let scores: Scores = of_test.clone().map(|it| (it.metric.to_string(), it.score)).collect();
        let baseline = of_test.clone().find(|it| it.metric == metric).and_then(|it| it.baseline);
        (outcome.valid, outcome.scores, outcome.baseline) =
            context.ranks().asking_first(|| Ok((valid.flatten(), scores, baseline)))?;
        outcome.test = outcome.scores.get(&metric.to_string()).copied();
        if let Some(comparison) = findings.as_ref().and_then(|it| it.comparison) {
            comparison.announce(context);
        }
        Ok((outcome, findings))
    }

    fn findings(&self, ranker: Ranker<'_>, asked: Metric, split: Split) -> Result<LinkFindings> {
        let Ranker { context, links, .. } = ranker;
        let counted;
        let baseline = match self.neighbors {
            _ if !links.is_plain() => LinkBaseline::popularity(links)?,
            Some(neighbors) => LinkBaseline::CommonNeighbors(neighbors),
            None => {
                self.bound.inputs.require_memory(
                    context,
                    Neighbors::bytes_for(links),
                    "the baseline",
                )?;
                counted = context.compute(|| Neighbors::new(links))?;
                LinkBaseline::CommonNeighbors(&counted)
            }
        };
        let of_baseline = Ranker { scorer: &baseline, stage: "ranking by the baseline", ..ranker };

        let protocol_of = |metric| Protocol::of(links, split, metric);
        let work_per_pair = ranker.scorer.work_per_pair().max(of_baseline.scorer.work_per_pair());
        let is_cheap = |protocol: Protocol| {
            protocol == protocol_of(asked)
                || protocol.extra_pairs(links, split) * work_per_pair <= MAX_WORK_UNASKED
        };
        let others =
            USUAL_METRICS.into_iter().filter(|&it| it != asked && is_cheap(protocol_of(it)));
        let metrics: Vec<_> = std::iter::once(asked).chain(others).collect();
        let of_model = SplitScores { ranker, split, is_sampled: false };
        let scores = of_model.take(&metrics)?;
        let baselines = SplitScores { ranker: of_baseline, ..of_model }.take(&metrics)?;

        let finding = |metric: Metric| {
            let name = metric.to_string();
            let against = protocol_of(metric).in_words();
            Some(MetricFinding {
                metric,
                score: *scores.get(&name)?,
                baseline: baselines.get(&name).copied(),
                against,
            })
        };
        Ok(LinkFindings {
            split,
            comparison: finding(asked).and_then(|found| found.comparison(baseline.name(), split)),
            baseline: baseline.name(),
            metrics: metrics.iter().copied().filter_map(finding).collect(),
            examples: examples(&of_model)?,
        })
    }
}

/// The best candidates of a few queries for destinations, evenly spaced and so not chosen for
/// how well they did.
fn examples(scores: &SplitScores<'_>) -> Result<Vec<Example>> {
    let SplitScores { ranker, split, .. } = *scores;
    let links = ranker.links;
    let mut queries = scores.queries()?;
    queries.retain(|query| query.asks_for_destination());
    let step = queries.len().div_ceil(EXAMPLES).max(1);
    let queries: Vec<_> = queries.into_iter().step_by(step).collect();
    let answers_in =
        |splits| ranker.context.compute(|| Partners::new(links, splits, queries.iter().copied()));
    let seen = answers_in(earlier_than(split))?;
    let wanted = answers_in(&Split::ALL[split as usize..=split as usize])?;

    let mut examples = Vec::new();
    ranker.best(&queries, ANSWERS_PER_EXAMPLE, &seen, |query, best| {
        let mut answers = Vec::new();
        for place in best.into_iter().map(|it| it.place) {
            answers.push(ExampleAnswer {
                id: links.id_at(place)?.to_string(),
                is_right: wanted.has(query, place),
            });
        }
        let relation = links.has_relations().then(|| links.relation_name(query.relation()));
        examples.push(Example { source: links.id_at(query.node)?.to_string(), relation, answers });
        Ok(())
    })?;
    Ok(examples)
}
