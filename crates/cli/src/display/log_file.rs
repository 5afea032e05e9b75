//! `--log-file`: a copy of what is printed. It is only ever added to.

use std::ffi::OsString;
use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use graphmill::internal::{self, LOG_SUFFIX};
use graphmill::{Error, ErrorKind, Result};
use graphmill_base::location::resolved;

use super::printable;
use crate::usage;

/// Each command's lines follow one that starts like this, which tells a log from any other file.
const HEADING: &str = "# graphmill ";

pub struct LogFile {
    path: PathBuf,
    file: File,
    /// The first failure to write. It does not stop the training.
    failure: OnceLock<io::Error>,
}

fn cannot_write(path: &Path, cause: &io::Error) -> Error {
    internal::error(ErrorKind::Io, format!("--log-file: cannot write {}: {cause}", path.display()))
}

fn refusal(path: &Path, problem: &str) -> Error {
    usage(format!("--log-file {}: {problem}", path.display()))
}

/// Whether `path` leads to a file directly in `folder`. Neither needs to exist yet.
fn is_directly_in(path: &Path, folder: &Path) -> bool {
    resolved(path).parent() == Some(&resolved(folder))
}

fn is_empty_or_a_log(file: &File) -> io::Result<bool> {
    let mut start = Vec::new();
    file.take(HEADING.len() as u64).read_to_end(&mut start)?;
    Ok(start.is_empty() || start == HEADING.as_bytes())
}

impl LogFile {
    /// Opens the log of a command that has these `arguments`, and keeps its run in `run_folder`.
    pub fn open(path: &Path, run_folder: Option<&Path>, arguments: &[OsString]) -> Result<Self> {
        let failed = |cause| cannot_write(path, &cause);
        if let Some(folder) = run_folder.filter(|folder| is_directly_in(path, folder)) {
            // Any other name could be one that the run is about to write.
            if !resolved(path).to_string_lossy().ends_with(LOG_SUFFIX) {
                let problem = format!("within --out, the name must end in {LOG_SUFFIX}");
                return Err(refusal(path, &problem));
            }
            fs::create_dir_all(folder).map_err(failed)?;
        }
        // A named pipe without a reader would block for ever.
        if path.exists() && !path.is_file() {
            return Err(refusal(path, "this is not a regular file"));
        }
        let opened = File::options().read(true).append(true).create(true).open(path);
        let mut file = opened.map_err(failed)?;
        if !is_empty_or_a_log(&file).map_err(failed)? {
            return Err(refusal(path, "this exists and is not a log of graphmill; choose another"));
        }
        let words: Vec<_> = arguments.iter().map(|word| word.to_string_lossy()).collect();
        let heading = format!("{HEADING}{}\n", printable(&words.join(" ")));
        file.write_all(heading.as_bytes()).map_err(failed)?;
        Ok(Self { path: path.into(), file, failure: OnceLock::new() })
    }

    /// Adds a line in one unbuffered write, so that a job that is killed loses none.
    pub fn add(&self, line: &str) {
        if let Err(error) = (&self.file).write_all(format!("{line}\n").as_bytes()) {
            let _ = self.failure.set(error);
        }
    }

    /// Why some lines are missing, if they are.
    pub fn failure(&self) -> Option<Error> {
        self.failure.get().map(|cause| cannot_write(&self.path, cause))
    }
}
