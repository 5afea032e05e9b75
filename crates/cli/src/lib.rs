//! The `graphmill` command line, a thin front over the `graphmill` library (internal).

#[allow(unsafe_code)]
mod allocator;
mod arguments;
#[allow(unsafe_code)]
mod bus_error;
mod declared_flags;
mod device_flags;
mod display;
mod foreign_flags;
mod import_command;
mod import_flags;
mod job_flags;
mod last_words;
mod launch;
mod log_flags;
#[cfg(test)]
mod released;
mod signals;
mod storage_flags;
mod training_flags;

use std::ffi::OsString;
use std::io::Write;
use std::sync::Arc;

use clap::{CommandFactory, Parser};
use graphmill::internal::{self, Job};
use graphmill::{DeviceName, Error, ErrorKind, Options, Output, Result, TuneOptions};

use crate::arguments::{Arguments, Command};
use crate::display::Display;
pub use crate::import_command::{Import, ImportFlag};

/// Runs the command line `words`, the program's name first, and returns the exit status. `program`
/// is what would start graphmill again.
pub fn run(program: &[OsString], words: Vec<OsString>) -> u8 {
    allocator::prepare_for_limits();
    let arguments = match Arguments::try_parse_from(arguments::with_hyphens(words.clone())) {
        Ok(arguments) => arguments,
        Err(error) => return print_usage(&error),
    };
    let profile = matches!(arguments.command, Command::Train { profile: true, .. });
    let started = choose_device(&arguments.command, program, &words[1..])
        .and_then(|device| Ok((device, arguments.command.join()?)));
    let job = started.as_ref().map(|it| it.1).unwrap_or_default();
    let display = Arc::new(Display::new(arguments.json, profile, job.is_first()));
    let result = started.and_then(|(device, job)| {
        if let Some(path) = arguments.command.log_file() {
            display.copy_to(path, arguments.command.run_folder(), &words[1..])?;
        }
        execute(arguments, job, device, &display)
    });
    let (status, errors) = job.end(result.err().as_ref());
    errors.iter().for_each(|error| display.error(error));
    if status == 0 { display.finish() } else { status }
}

/// Prints the help, or what is wrong with the command line, and returns the exit status.
fn print_usage(error: &clap::Error) -> u8 {
    let _ = match foreign_flags::advice_for(error) {
        Some(advice) => std::io::stderr().write_all(format!("error: {advice}\n").as_bytes()),
        None => error.print(),
    };
    if error.use_stderr() { 2 } else { 0 }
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
    let Some(flags) = command.device_flags() else { return Ok(DeviceName::default()) };
    let device = flags.device(command.mode()).map_err(usage)?;
    if flags.gpus.is_some() && matches!(command, Command::Tune { .. }) {
        return Err(usage(
            "tune is the work of one process, so it takes --device and not --gpus".into(),
        ));
    }
    flags.gpus.map_or(Ok(()), |gpus| launch::start_ranks(gpus, device, program, words))?;
    Ok(device)
}

fn execute(arguments: Arguments, job: Job, device: DeviceName, display: &Arc<Display>) -> Result {
    let observer = Arc::clone(display);
    let storage = arguments.command.storage();
    let precision = arguments.command.device_flags().and_then(|it| it.precision);
    let context = job
        .context(arguments.threads)?
        .with_storage(storage)
        .with_device(device)
        .on_event(move |event| observer.event(event));
    let context = precision.unwrap_or_default().apply_to(context);
    signals::stop_on_signals(context.stop_flag());
    // Only now, since MPI may set a handler of its own when it starts.
    bus_error::explain_bus_errors();
    match arguments.command {
        Command::Import(import) => {
            display.hold_warnings();
            display.info(&import.run(&context)?);
        }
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
        Command::Train { data, out, resume, flags, log, .. } => {
            let output = match &out {
                Some(folder) if resume => Output::Resume(folder),
                Some(folder) => Output::New(folder),
                None => Output::Discard,
            };
            let options = flags.options(log.options())?;
            let outcome = graphmill::train(&context, &data, &options, output)?;
            display.note(&match out {
                Some(folder) => format!("the run is in {}", folder.display()),
                None => "the model was not kept; --out RUN keeps it".into(),
            });
            if flags.leave_the_model_open() && internal::can_be_tuned(&outcome) && !resume {
                display.note("`graphmill tune` searches for a better model and better settings");
            }
            display.outcome(&outcome);
        }
        Command::Tune { data, out, trials, resume, flags, log, .. } => {
            let mut options = TuneOptions::default();
            options.trials = trials;
            options.resume = resume;
            let fixed = flags.options(log.options())?;
            let tuning = graphmill::tune(&context, &data, &out, &fixed, &options)?;
            display.note(&format!("the run and the table of the trials are in {}", out.display()));
            display.tuning(&tuning);
            display.outcome(&tuning.outcome);
        }
        Command::Evaluate { run, data, metric, as_of, .. } => {
            let mut options = graphmill::EvaluateOptions::default();
            options.data = data;
            options.metric = metric;
            options.as_of = as_of;
            display.outcome(&graphmill::evaluate_with(&context, &run, &options)?);
        }
        Command::Predict { run, out, flags, .. } => {
            display.predicted(graphmill::predict(&context, &run, &out, &flags.options())?, &out);
        }
        Command::Bench { data, batches, flags, .. } => {
            let options = flags.options(Options::default())?;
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
