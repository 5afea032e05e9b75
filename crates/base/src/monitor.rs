use std::sync::atomic::{AtomicBool, Ordering};

use crate::{Error, Result};

/// How far a long piece of work has come.
#[derive(Clone, Copy, Debug)]
pub struct Progress<'a> {
    /// What is being done, such as "reading edges".
    pub stage: &'a str,
    /// Units finished.
    pub done: u64,
    /// Units in all.
    pub total: u64,
}

/// The link from long work to its caller: progress goes out, a request to stop comes in.
#[derive(Clone, Copy)]
pub struct Monitor<'a> {
    report: &'a (dyn Fn(Progress<'_>) + Sync),
    stop: &'a AtomicBool,
}

impl<'a> Monitor<'a> {
    /// Sends progress to `report`, and ends the work once `stop` is set.
    pub fn new(report: &'a (dyn Fn(Progress<'_>) + Sync), stop: &'a AtomicBool) -> Self {
        Self { report, stop }
    }

    /// Reports nothing and never stops.
    pub fn silent() -> Monitor<'static> {
        static NEVER: AtomicBool = AtomicBool::new(false);
        Monitor { report: &|_| {}, stop: &NEVER }
    }

    /// Reports progress; fails with [`Error::Interrupted`] if the caller wants the work to end.
    pub fn advance(&self, stage: &str, done: u64, total: u64) -> Result<()> {
        (self.report)(Progress { stage, done, total });
        self.check()
    }

    /// Fails with [`Error::Interrupted`] if the caller wants the work to end.
    pub fn check(&self) -> Result<()> {
        if self.stop.load(Ordering::Relaxed) { Err(Error::Interrupted) } else { Ok(()) }
    }
}
