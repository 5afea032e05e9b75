//! `train`: from options and a place for the run to one model, or to several over seeds.

use std::path::Path;

use serde_json::json;

use super::backend::Backend;
use super::plan::TrainingPlan;
use super::training_run::TrainingRun;
use crate::config::{Options, Settings};
use crate::data::Data;
use crate::run::{RunFolder, RunRecord, SeedFolders};
use crate::runtime::{Context, Event, Outcome, on_device};
use crate::{Error, Result};

/// Where training keeps its run.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub enum Output<'a> {
    /// Nowhere: only the scores remain.
    Discard,
    /// In a folder that is new or empty.
    New(&'a Path),
    /// In a folder that may hold a checkpoint, to go on from it. Options that are not given are
    /// then the run's own.
    Resume(&'a Path),
}

/// Trains on `data`: a data set, or anything that [`import`](crate::import) takes.
pub fn train(
    context: &Context,
    data: &Path,
    options: &Options,
    output: Output<'_>,
) -> Result<Outcome> {
    let (ranks, keeps) = (context.ranks(), !matches!(output, Output::Discard));
    let resumes = matches!(output, Output::Resume(_));
    ranks.compare(
        "--",
        &json!({"out": keeps.then_some("given"), "resume": resumes.then_some("given")}),
    )?;
    context.compare_options(options)?;
    options.check_values()?;
    on_device!(context, |device| train_all(context, &device, data, options, output))
}

fn train_all<D: Backend>(
    context: &Context,
    device: &D,
    data: &Path,
    options: &Options,
    output: Output<'_>,
) -> Result<Outcome> {
    let ranks = context.ranks();
    let (folder, resume) = match output {
        Output::Discard => (None, false),
        Output::New(folder) => (Some(folder), false),
        Output::Resume(folder) => (Some(folder), true),
    };
    if folder.is_none() && options.checkpoint_every.is_some() {
        return Err(Error::usage("--checkpoint-every needs --out, a folder to keep the run in"));
    }
    if folder.is_none() && options.calibrate == Some(true) {
        return Err(Error::usage("--calibrate needs --out, a folder to keep the run in"));
    }
    let runs = u64::from(options.runs.unwrap_or(1));
    if runs == 1 {
        return train_one(context, device, data, options, folder, resume);
    }

    let claim = || folder.map(|folder| SeedFolders::claim(folder, resume)).transpose();
    let folders = ranks.on_first(claim)?.flatten();
    // Runs that have not begun follow the earlier ones, in case the options are left to those.
    let first_run = || Ok(folders.as_ref().and_then(SeedFolders::first_run));
    let shared = ranks.asking_first(first_run)?.map(|record| record.settings);
    let first = options.seed.or(shared.as_ref().map(|it| it.seed)).unwrap_or(0);
    let mut outcomes = Vec::new();
    for seed in first..first + runs {
        let folder = folder.map(|path| SeedFolders::of(path, seed));
        let mut options = shared
            .as_ref()
            .map_or_else(|| options.clone(), |it| resumed_options(context, it, options));
        options.seed = Some(seed);
        let outcome = train_one(context, device, data, &options, folder.as_deref(), resume)?;
        context.emit(Event::Run { seed, outcome: &outcome });
        outcomes.push(outcome);
    }
    Ok(Outcome::over(&outcomes))
}

fn train_one<D: Backend>(
    context: &Context,
    device: &D,
    data: &Path,
    options: &Options,
    folder: Option<&Path>,
    resume: bool,
) -> Result<Outcome> {
    let mut folder =
        folder.map(|path| RunFolder::claim(context.ranks(), path, resume)).transpose()?;
    let earlier = folder.as_mut().and_then(RunFolder::take_earlier);
    let options = earlier
        .as_ref()
        .map_or_else(|| options.clone(), |it| resumed_options(context, &it.settings, options));
    options.check()?;

    let trained = earlier.as_ref().map(RunRecord::as_trained).unwrap_or_default();
    let data = Data::open_as(context, data, trained)?;
    if let Some(earlier) =
        earlier.as_ref().filter(|it| it.fingerprint != data.dataset.fingerprint())
    {
        return Err(Error::new(
            crate::ErrorKind::Data,
            format!(
                "cannot resume: the run was trained on the data set '{}' ({}), and '{}' ({}) holds other data",
                earlier.data_name,
                earlier.data,
                data.dataset.name(),
                data.origin.display()
            ),
        ));
    }
    let plan = TrainingPlan::new(context, device, &data, &options, |settings| {
        match earlier.as_ref().map(|earlier| settings.changes_from(&earlier.settings)) {
            Some(changes) if !changes.is_empty() => Err(Error::usage(format!(
                "cannot resume with other settings: {}; choose another --out for a new run",
                changes.join("; ")
            ))),
            _ => Ok(()),
        }
    })?;
    TrainingRun::start(&plan, folder.as_ref())?.run()
}

/// The options with which a run of these `settings` goes on under `flags`.
fn resumed_options(context: &Context, settings: &Settings, flags: &Options) -> Options {
    let ranks = context.ranks().size();
    let size = settings.batch_size;
    if let Some(each) = flags.batch_size_per_rank
        && size.is_multiple_of(each)
        && each.saturating_mul(ranks) != size
    {
        context.note(format!("the run keeps its global batch of {size}, shared among {ranks} now"));
    }
    settings.resumed_with(flags)
}
