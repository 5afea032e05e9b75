//! The `graphmill` command line, a thin front over the `graphmill` library (internal).

mod arguments;
mod device_flags;
mod display;
mod import_flags;
mod job_flags;
mod launch;
mod signals;
mod storage_flags;
mod training_flags;

use std::ffi::OsString;
use std::io::Write;
use std::sync::Arc;

use clap::{CommandFactory, Parser};
use graphmill::internal::{self, Job};
use graphmill::{DeviceName, Error, ErrorKind, Output, Precision, Result};

use crate::arguments::{Arguments, Command};
use crate::display::Display;

/// Runs the command line `words`, the program's name first, and returns the exit status. `program`
/// is what would start graphmill again.
pub fn run(program: &[OsString], words: Vec<OsString>) -> u8 {
    let arguments = match Arguments::try_parse_from(arguments::with_hyphens(words.clone())) {
        Ok(arguments) => arguments,
        Err(error) => {
            let _ = error.print();
            return if error.use_stderr() { 2 } else { 0 };
        }
    };
    let profile = matches!(arguments.command, Command::Train { profile: true, .. });
    let started = choose_device(&arguments.command, program, &words[1..])
        .and_then(|device| Ok((device, arguments.command.join()?)));
    let job = started.as_ref().map(|it| it.1).unwrap_or_default();
    let display = Arc::new(Display::new(arguments.json, profile, job.is_first()));
    let result = started.and_then(|(device, job)| execute(arguments, job, device, &display));
    let (status, errors) = job.end(result.err().as_ref());
    errors.iter().for_each(|error| display.error(error));
    if status == 0 { display.finish() } else { status }
}

fn usage(message: String) -> Error {
    internal::error(ErrorKind::Usage, message)
}

/// With `--gpus`, this may replace the process.
fn choose_device(
    command: &Command,
    program: &[OsString],
    words: &[OsString],
) -> Result<DeviceName> {
    let Some((flags, placement)) = command.device_flags() else { return Ok(DeviceName::default()) };
    let device = flags.device(placement).map_err(usage)?;
    flags.gpus.map_or(Ok(()), |gpus| launch::start_ranks(gpus, device, program, words))?;
    Ok(device)
}

fn execute(arguments: Arguments, job: Job, device: DeviceName, display: &Arc<Display>) -> Result {
    let observer = Arc::clone(display);
    let storage = arguments.command.storage();
    let precision = arguments.command.device_flags().and_then(|it| it.0.precision);
    let context = job
        .context(arguments.threads)?
        .with_storage(storage)
        .with_device(device)
        .with_precision(precision.unwrap_or(Precision::F32))
        .on_event(move |event| observer.event(event));
    signals::stop_on_signals(context.stop_flag());
    match arguments.command {
        Command::Import { source, out, flags, tables, .. } => display.info(&match source {
            Some(source) => graphmill::import(&context, &source, &out, &flags.options())?,
            None => graphmill::import_tables(&context, &tables.tables(), &out, &flags.options())?,
        }),
        Command::Info { data, verify } => {
            let info = graphmill::info(&context, &data)?;
            if verify {
                graphmill::verify(&context, &data)?;
                display.note("every array matches its checksum");
            }
            match info.partitioning {
                Some(_) => display.info(&info),
                None => display.statistics(&info, &internal::statistics(&context, &data)?),
            }
        }
        Command::Partition { data, parts, out, method, seed, .. } => {
            let mut options = graphmill::PartitionOptions::default();
            (options.method, options.seed) = (method, seed);
            display.info(&graphmill::partition(&context, &data, parts, &out, &options)?);
        }
        Command::Train { data, out, resume, flags, .. } => {
            let output = match &out {
                Some(folder) if resume => Output::Resume(folder),
                Some(folder) => Output::New(folder),
                None => Output::Discard,
            };
            let outcome = graphmill::train(&context, &data, &flags.options()?, output)?;
            display.note(&match out {
                Some(folder) => format!("the run is in {}", folder.display()),
                None => "the model was not kept; --out RUN keeps it".into(),
            });
            display.outcome(&outcome);
        }
        Command::Evaluate { run, data, .. } => {
            display.outcome(&graphmill::evaluate(&context, &run, data.as_deref())?);
        }
        Command::Predict { run, out, flags, .. } => {
            display.predicted(graphmill::predict(&context, &run, &out, &flags.options())?, &out);
        }
        Command::Bench { data, batches, flags, .. } => {
            let options = flags.options()?;
            for flag in flags.beyond_the_steps() {
                display.note(&format!(
                    "warning: {flag} changes nothing here: bench times --batches steps"
                ));
            }
            let model = || options.model.unwrap_or(graphmill::Model::Sage).to_string();
            let workload = flags.recipe.clone().unwrap_or_else(model);
            display.benchmark(&workload, &internal::bench(&context, &data, &options, batches)?);
        }
        Command::Doctor { folder, self_test } => {
            display.findings(&internal::doctor(&context, folder.as_deref())?);
            if self_test {
                internal::self_test(&context, |finding| display.findings(&[finding]))?;
            }
        }
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Arguments::command(), "graphmill", &mut script);
            let _ = std::io::stdout().write_all(&script);
        }
    }
    Ok(())
}
