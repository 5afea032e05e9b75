//! Claiming a folder for a run, and writing to it.

use std::cell::Cell;
use std::fs;
use std::path::{Path, PathBuf};

use graphmill_base::{IoContext, durable};
use graphmill_kernels::Device;
use graphmill_models::Model;

use super::checkpoint::ModelState;
use super::checkpoint::{read_checkpoint, write_checkpoint, write_model};
use super::embeddings;
use super::file_lock::FileLock;
use super::files::{
    CHECKPOINT_FILE, CONFIG_FILE, LOCK_FILE, LOG_SUFFIX, METRICS_FILE, MODEL_FILE, RECORD_FILE,
    REPORT_FILE, SEARCH_FILE,
};
use super::progress::Progress;
use super::record::RunRecord;
use super::search_record::SearchRecord;
use crate::data::BoundData;
use crate::runtime::{Context, Epoch, Outcome, Ranks};
use crate::{Error, ErrorKind, Result};

const SEED_PREFIX: &str = "seed-";

/// The names in a folder that anyone would miss, logs aside, in order. A folder that does not exist
/// has none.
pub(super) fn contents(path: &Path) -> Result<Vec<String>> {
    if !path.exists() {
        return Ok(Vec::new());
    }
    if !path.is_dir() {
        return Err(Error::in_file(path, "this is a file; --out takes a new or empty folder"));
    }
    let mut names = Vec::new();
    for entry in fs::read_dir(path).cannot("read", path)? {
        let name = entry.cannot("read", path)?.file_name();
        let is_log = name.to_string_lossy().ends_with(LOG_SUFFIX);
        if name != LOCK_FILE && !is_log && !durable::is_partial(&name) {
            names.push(name.to_string_lossy().into_owned());
        }
    }
    names.sort();
    Ok(names)
}

fn seed_of(name: &str) -> Option<u64> {
    name.strip_prefix(SEED_PREFIX)?.parse().ok()
}

/// The folders of `--runs` within `path`.
pub(super) fn seed_folders(path: &Path) -> Vec<String> {
    let names = contents(path).unwrap_or_default().into_iter();
    names
        .filter(|name| seed_of(name).is_some() && path.join(name).join(RECORD_FILE).exists())
        .collect()
}

pub(super) fn not_ours(path: &Path, name: &str) -> Error {
    let bound = format!(
        "the folder holds '{name}', and is not graphmill's; choose a new or empty one for --out"
    );
    Error::in_file(path, bound)
}

fn holds_a_run(path: &Path, flags: &str) -> Error {
    Error::in_file(
        path,
        format!("this holds an earlier run; go on with {flags}, or choose another --out"),
    )
}

pub(super) fn holds_a_search(path: &Path) -> Error {
    Error::in_file(path, "this holds a search that has not ended; go on with tune --resume")
}

/// The record of the run in `path`, unless it never got as far as saving anything.
fn earlier_run(path: &Path) -> Result<Option<RunRecord>> {
    let names = contents(path)?;
    let Some(first) = names.first() else { return Ok(None) };
    if !path.join(RECORD_FILE).exists() {
        return Err(match seed_folders(path).len() {
            0 if path.join(SEARCH_FILE).exists() => holds_a_search(path),
            0 => not_ours(path, first),
            _ => holds_a_run(path, "--resume and --runs N"),
        });
    }
    let has_saved = names.iter().any(|name| name == CHECKPOINT_FILE || name == MODEL_FILE);
    Ok(Some(RunRecord::read(path)?).filter(|_| has_saved))
}

/// A folder that only this process may write. The system releases it however the process ends.
pub(super) struct Lock {
    folder: PathBuf,
    _file: FileLock,
    made_folder: bool,
}

impl Lock {
    pub fn take(folder: &Path) -> Result<Self> {
        let (made_folder, path) = (!folder.exists(), folder.join(LOCK_FILE));
        fs::create_dir_all(folder).cannot("create", folder)?;
        let Some(file) = FileLock::take(&path).cannot("create", &path)? else {
            let message = format!("{}: another process is writing this run", folder.display());
            return Err(Error::new(ErrorKind::Io, message));
        };
        Ok(Self { folder: folder.into(), _file: file, made_folder })
    }
}

impl Drop for Lock {
    /// A command that failed before it wrote anything leaves nothing.
    fn drop(&mut self) {
        if contents(&self.folder).is_ok_and(|names| names.is_empty()) {
            let _ = fs::remove_file(self.folder.join(LOCK_FILE));
            if self.made_folder {
                let _ = fs::remove_dir(&self.folder);
            }
        }
    }
}

/// The folder of one run, locked for writing. Only rank 0 touches it, so no other need see it.
pub(crate) struct RunFolder {
    path: PathBuf,
    _lock: Option<Lock>,
    earlier: Option<RunRecord>,
    /// The step whose weights are in the model file.
    published: Cell<Option<u64>>,
}

impl RunFolder {
    pub fn claim(ranks: &Ranks, path: &Path, resume: bool) -> Result<Self> {
        // Once before the lock, so as to put no file in a stranger's folder, and once under it.
        let lock = ranks.on_first(|| earlier_run(path).and_then(|_| Lock::take(path)))?;
        let earlier = ranks.asking_first(|| earlier_run(path))?;
        if earlier.is_some() && !resume {
            return Err(holds_a_run(path, "--resume"));
        }
        Ok(Self { path: path.into(), _lock: lock, earlier, published: Cell::new(None) })
    }

    fn file(&self, name: &str) -> PathBuf {
        self.path.join(name)
    }

    /// The record of the run that is being resumed.
    pub fn take_earlier(&mut self) -> Option<RunRecord> {
        self.earlier.take()
    }

    /// Loads the checkpoint into `state` and `progress`, and returns whether there is one.
    pub fn restore<D: Device>(
        &self,
        bound: &BoundData<'_, D>,
        state: &mut ModelState<D>,
        progress: &mut Progress<'_>,
        steps_per_epoch: u64,
    ) -> Result<bool> {
        let ranks = bound.context.ranks();
        let path = self.file(CHECKPOINT_FILE);
        let has_checkpoint = ranks.asking_first(|| Ok(path.exists()))?;
        if has_checkpoint {
            read_checkpoint(&path, bound, state, progress, steps_per_epoch)?;
        } else {
            ranks.on_first(|| self.set_model_aside(bound.context))?;
        }
        Ok(has_checkpoint)
    }

    /// The checkpoint is written first, so it was deleted; starting afresh must not lose the model.
    fn set_model_aside(&self, context: &Context) -> Result {
        let model = self.file(MODEL_FILE);
        let mut places = (1..).map(|number| self.file(&format!("earlier-{number}.{MODEL_FILE}")));
        if let Some(place) = places.find(|place| !place.exists()).filter(|_| model.exists()) {
            fs::rename(&model, &place).cannot("move", &model)?;
            let text = format!(
                "there is no checkpoint, so training starts afresh; the earlier model is now {}",
                place.display()
            );
            context.warn(text);
        }
        Ok(())
    }

    /// Writes what stays the same throughout training.
    pub fn begin<D: Device>(&self, record: &RunRecord, bound: &BoundData<'_, D>) -> Result {
        // A report tells of a run that has ended, and this one goes on.
        let report = self.file(REPORT_FILE);
        if report.exists() {
            fs::remove_file(&report).cannot("remove", &report)?;
        }
        // The record comes first: it is what marks the folder as a run.
        record.write(&self.path)?;
        durable::write(&self.file(CONFIG_FILE), record.settings.to_toml().as_bytes())?;
        embeddings::write_ids(&self.path, bound)
    }

    /// Writes a checkpoint, and then the files that are views of it.
    pub fn save<D: Device>(
        &self,
        bound: &BoundData<'_, D>,
        state: &ModelState<D>,
        progress: &Progress<'_>,
    ) -> Result {
        write_checkpoint(&self.file(CHECKPOINT_FILE), bound, state, progress)?;
        self.publish(bound, &state.model, progress)
    }

    /// Brings the model and the metrics up to date.
    pub fn publish<D: Device>(
        &self,
        bound: &BoundData<'_, D>,
        model: &Model<D>,
        progress: &Progress<'_>,
    ) -> Result {
        if self.published.get() != Some(progress.kept_step()) {
            write_model(&self.file(MODEL_FILE), bound, model, progress)?;
            self.published.set(Some(progress.kept_step()));
        }
        let ranks = bound.context.ranks();
        ranks.on_first(|| self.write_metrics(&progress.position.history, None)).map(drop)
    }

    /// Replaces the record that [`begin`](Self::begin) wrote by one that holds a calibration.
    pub fn write_record(&self, record: &RunRecord) -> Result {
        record.write(&self.path)
    }

    pub fn write_metrics(&self, history: &[Epoch], outcome: Option<&Outcome>) -> Result {
        let lines =
            history.iter().map(serde_json::to_string).chain(outcome.map(serde_json::to_string));
        let text: String = lines.map(|line| line.expect("plain data serialises") + "\n").collect();
        Ok(durable::write(&self.file(METRICS_FILE), text.as_bytes())?)
    }

    /// The search that has chosen this run, if one has.
    pub fn search(&self) -> Result<Option<SearchRecord>> {
        SearchRecord::read(&self.path)
    }

    pub fn write_report(&self, page: &str) -> Result {
        Ok(durable::write(&self.file(REPORT_FILE), page.as_bytes())?)
    }
}

/// The folder of `--runs`, with a run per seed within it.
pub(crate) struct SeedFolders(Lock);

impl SeedFolders {
    pub fn claim(path: &Path, resume: bool) -> Result<Self> {
        let names = contents(path)?;
        if path.join(RECORD_FILE).exists() {
            return Err(holds_a_run(path, "--resume and no --runs"));
        }
        if let Some(name) = names.iter().find(|name| seed_of(name).is_none())
            && seed_folders(path).is_empty()
        {
            return Err(not_ours(path, name));
        }
        let folders = Self(Lock::take(path)?);
        match folders.first_run() {
            Some(_) if !resume => Err(holds_a_run(path, "--resume")),
            _ => Ok(folders),
        }
    }

    /// The folder within `path` for one seed.
    pub fn of(path: &Path, seed: u64) -> PathBuf {
        path.join(format!("{SEED_PREFIX}{seed}"))
    }

    /// Of the runs that have saved something, that of the lowest seed.
    pub fn first_run(&self) -> Option<RunRecord> {
        let runs = seed_folders(&self.0.folder)
            .into_iter()
            .map(|name| earlier_run(&self.0.folder.join(name)));
        runs.flatten().flatten().min_by_key(|record| record.settings.seed)
    }
}
