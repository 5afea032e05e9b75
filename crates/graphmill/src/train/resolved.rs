//! The settings of a run and the record of its task, from the options and a look at the data.

use graphmill_dataset::{LinkTask, Split, Task as StoredTask};

use crate::config::{Decoder, Options, Settings};
use crate::data::Data;
use crate::run::Learned;
use crate::task::links::LinkRecord;
use crate::task::survey_task;
use crate::{Error, Result};

pub(super) struct Resolved {
    pub settings: Settings,
    pub learned: Learned,
    /// What the user should know about the labels.
    pub warnings: Vec<String>,
}

/// For training on that many `ranks`.
pub(super) fn resolve(data: &Data, options: &Options, ranks: usize) -> Result<Resolved> {
    match (data.dataset.task(), data.dataset.links()) {
        (_, Some(links)) => for_links(data, links, options, ranks),
        (Some(labels), None) => for_nodes(data, labels, options, ranks),
        (None, None) => Err(Error::in_file(
            &data.origin,
            "the graph has no labels, so there is nothing to train on; `import --task link` makes \
             its edges the task",
        )),
    }
}

fn check_not_empty(data: &Data, examples: usize) -> Result {
    let problem = "the training split is empty, so there is nothing to train on";
    if examples == 0 { Err(Error::in_file(&data.origin, problem)) } else { Ok(()) }
}

fn check_last_batch(settings: &Settings, examples: usize, noun: &str) -> Result {
    if settings.drop_last && examples < settings.batch_size {
        return Err(Error::usage(format!(
            "--drop-last leaves no batch: there are {examples} training {noun}; lower --batch-size"
        )));
    }
    Ok(())
}

fn for_nodes(
    data: &Data,
    stored: &StoredTask,
    options: &Options,
    ranks: usize,
) -> Result<Resolved> {
    let nodes = stored.split(Split::Train)?.len();
    check_not_empty(data, nodes)?;
    let survey = survey_task(&data.dataset, stored)?;
    survey.record.check_options(options)?;
    let settings = Settings::resolve(options, &data.dataset, stored, survey.defaults, ranks)?;
    check_last_batch(&settings, nodes, stored.examples.noun())?;
    if settings.extras.label_inputs && settings.batch_size >= nodes {
        return Err(Error::usage(format!(
            "--label-inputs hides a batch's own labels, and one batch holds all {nodes} training \
             nodes; lower --batch-size"
        )));
    }
    Ok(Resolved { settings, learned: Learned::Nodes(survey.record), warnings: survey.warnings })
}

fn for_links(data: &Data, stored: &LinkTask, options: &Options, ranks: usize) -> Result<Resolved> {
    let pairs = stored.pairs(Split::Train).len();
    check_not_empty(data, pairs)?;
    let settings = Settings::resolve_for_links(options, &data.dataset, stored, ranks)?;
    check_last_batch(&settings, pairs, "pairs")?;
    let mut warnings = Vec::new();
    let has_messages = settings.num_neighbors.iter().any(|&fanout| fanout != 0);
    if has_messages && settings.batch_size >= pairs && !stored.is_timed() {
        warnings.push(format!(
            "a batch's own edges carry no messages, and one batch holds all {pairs} training \
             pairs; lower --batch-size"
        ));
    }
    let decoder = settings.links.map(|links| links.decoder).filter(|&it| {
        // With times, that network is told the earlier edges of each direction.
        it != Decoder::Complex && !(it == Decoder::Mlp && stored.is_timed())
    });
    if let Some(decoder) =
        decoder.filter(|_| stored.relations.iter().any(|it| it.needs_direction()))
    {
        warnings.push(format!(
            "the pairs have a direction, and --decoder {decoder} gives a pair and its reverse one \
             score; complex tells them apart"
        ));
    }
    let learned = Learned::Links(LinkRecord::of(&data.dataset, stored));
    Ok(Resolved { settings, learned, warnings })
}
