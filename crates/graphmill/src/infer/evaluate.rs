//! `evaluate`: the exact scores of a stored model.

use std::path::Path;

use graphmill_dataset::Split;
use graphmill_kernels::Device;
use serde_json::json;

use super::final_scores::{FinalScores, compare_with_baseline};
use super::links::Judged;
use crate::config::Metric;
use crate::data::{BoundData, Data};
use crate::run::{Learned, StoredRun};
use crate::runtime::{Context, Outcome, check_for_inference, on_device};
use crate::task::links::{Links, Neighbors};
use crate::task::{TaskRecord, open_task};
use crate::{Error, Result};

/// Scores the model in `run` on the validation and test splits of `data`, with every neighbour.
/// By default that is the data it was trained on.
pub fn evaluate(context: &Context, run: &Path, data: Option<&Path>) -> Result<Outcome> {
    evaluate_by(context, run, data, None)
}

/// As [`evaluate`], under another `metric` than the run's own if one is given.
pub fn evaluate_by(
    context: &Context,
    run: &Path,
    data: Option<&Path>,
    metric: Option<Metric>,
) -> Result<Outcome> {
    context.ranks().compare("--", &json!({"metric": metric}))?;
    check_for_inference(context)?;
    let run = StoredRun::open(context, run)?;
    let metric = metric.unwrap_or(run.record.settings.metric);
    match &run.record.learned {
        Learned::Nodes(task) => task.check_metric(metric)?,
        Learned::Links(_) => metric.check_for_links()?,
    }
    on_device!(context, |device| evaluate_on(context, &device, &run, data, metric))
}

fn evaluate_on<D: Device>(
    context: &Context,
    device: &D,
    run: &StoredRun,
    data: Option<&Path>,
    metric: Metric,
) -> Result<Outcome> {
    let data = run.open_data(context, data)?;
    let bound = run.record.bind(context, device, &data.dataset)?;
    match &run.record.learned {
        Learned::Nodes(record) => score_nodes(&bound, run, &data, record, metric),
        Learned::Links(record) => {
            let model = &run.load_model(&bound)?;
            let links = &Links::new(record, &data.dataset)?;
            let neighbors = Neighbors::if_read(&bound, links)?;
            let judged = Judged { bound: &bound, model, links, neighbors: neighbors.as_ref() };
            judged.final_scores(metric, true).map(|(outcome, _)| outcome)
        }
    }
}

fn score_nodes<D: Device>(
    bound: &BoundData<'_, D>,
    run: &StoredRun,
    data: &Data,
    record: &TaskRecord,
    metric: Metric,
) -> Result<Outcome> {
    let context = bound.context;
    let Some(stored) = data.dataset.task() else {
        return Err(Error::in_file(
            &data.origin,
            "the graph has no labels to score against; use predict",
        ));
    };
    if let Some(difference) = record.difference(&data.dataset, stored) {
        return Err(Error::in_file(&data.origin, difference));
    }
    let task = open_task(record, stored);
    let splits = [Split::Valid, Split::Test];
    let scores = FinalScores::new(bound, &*task, record, metric, &splits)?;
    let model = run.load_model(bound)?;
    let purpose = format!("the metric {metric}");
    context.ranks().agree(bound.inputs.require_memory(context, scores.bytes(), &purpose))?;
    let mut outcome = scores.take(&model, "evaluating", |_, _, _| {})?;
    compare_with_baseline(context, &*task, &mut outcome)?;
    Ok(outcome)
}
