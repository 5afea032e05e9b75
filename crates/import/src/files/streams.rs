//! Tables that arrive through a pipe. A table is read several times, so it is copied to disk first.

use std::fs::{self, File};
use std::io::{self, IsTerminal, Read};
use std::os::unix::fs::FileTypeExt;
use std::path::Path;

use graphmill_base::{IoContext, require_disk};
use tempfile::NamedTempFile;

use crate::{Error, Result};

/// The free disk is checked before each step.
const STEP_BYTES: u64 = 16 << 20;

/// What can be read only once.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Pipe {
    StandardInput,
    /// An open descriptor, which is what a shell's `<(command)` gives.
    Descriptor(u32),
}

/// Whether `path` stands for what can be read only once.
pub(crate) fn is_pipe(path: &Path) -> bool {
    Pipe::at(path).is_some()
}

impl Pipe {
    /// The pipe that `path` stands for. A named pipe is none: opening it could block for ever.
    pub fn at(path: &Path) -> Option<Self> {
        let name = path.to_str()?;
        if name == "-" || name == "/dev/stdin" {
            return Some(Self::StandardInput);
        }
        let number = name.strip_prefix("/dev/fd/").or_else(|| name.strip_prefix("/proc/self/fd/"));
        match number?.parse().ok()? {
            0 => Some(Self::StandardInput),
            number => {
                let is_pipe = fs::metadata(path).ok()?.file_type().is_fifo();
                is_pipe.then_some(Self::Descriptor(number))
            }
        }
    }

    /// Copies all that it gives to a new file in `scratch`. Messages call it `path`.
    pub fn spool(self, path: &Path, scratch: &Path) -> Result<NamedTempFile> {
        let mut source: Box<dyn Read> = match self {
            Self::StandardInput if io::stdin().is_terminal() => {
                return Err(Error::Usage(format!(
                    "{} is standard input, which is a terminal; pipe a table into the command",
                    path.display()
                )));
            }
            Self::StandardInput => Box::new(io::stdin().lock()),
            Self::Descriptor(_) => Box::new(File::open(path).cannot("open", path)?),
        };
        let mut copy = NamedTempFile::new_in(scratch).cannot("write to", scratch)?;
        loop {
            require_disk(scratch, STEP_BYTES, "keeping the table that is piped in")?;
            let mut step = source.by_ref().take(STEP_BYTES);
            if io::copy(&mut step, copy.as_file_mut()).cannot("keep a copy of", path)? == 0 {
                return Ok(copy);
            }
        }
    }
}
