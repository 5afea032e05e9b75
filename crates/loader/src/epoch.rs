//! One pass over the seed nodes, made by threads of its own while the caller does other things.

use std::io;
use std::sync::Arc;
use std::sync::mpsc::{Receiver, RecvTimeoutError, sync_channel};
use std::task::Poll;
use std::thread::{self, JoinHandle};
use std::time::Duration;

use crate::{Batch, Column, Error, Loader, Result};

struct Workers {
    process: u32,
    batches: Receiver<Result<Batch>>,
    driver: JoinHandle<()>,
}

/// The batches of one epoch. Dropping it stops its threads, and waits for them.
///
/// No thread outlives an epoch and none is shared between two, so a fork finds nothing global in
/// a half-way state. A child that goes on with an inherited epoch starts threads of its own.
pub struct Epoch {
    loader: Arc<Loader>,
    /// The seed, and the epoch's number.
    key: [u64; 2],
    columns: Vec<Column>,
    threads: usize,
    next: usize,
    workers: Option<Workers>,
}

impl Epoch {
    /// Starts making epoch number `epoch` of `seed` at step `first`, with the rows of `columns` in each batch.
    pub fn start(
        loader: Arc<Loader>,
        [seed, epoch]: [u64; 2],
        first: usize,
        columns: Vec<Column>,
        threads: usize,
    ) -> Result<Self> {
        columns.iter().try_for_each(|column| loader.check_column(column))?;
        let mut this =
            Self { loader, key: [seed, epoch], columns, threads, next: first, workers: None };
        this.workers = Some(this.spawn()?);
        Ok(this)
    }

    fn spawn(&self) -> Result<Workers> {
        let pool = rayon::ThreadPoolBuilder::new()
            .num_threads(self.threads)
            .build()
            .map_err(io::Error::other)?;
        let (loader, columns, key) = (Arc::clone(&self.loader), self.columns.clone(), self.key);
        let ((sender, batches), steps) = (sync_channel(0), self.next..loader.steps());
        let driver = thread::Builder::new().spawn(move || {
            let abandoned = |_| graphmill_dataset::Error::Interrupted.into();
            if let Err(error) = loader.produce(&pool, key, steps, &columns, |batch| {
                sender.send(Ok(batch)).map_err(abandoned)
            }) {
                let _ = sender.send(Err(error));
            }
        })?;
        Ok(Workers { process: std::process::id(), batches, driver })
    }

    fn stop(&mut self) {
        match self.workers.take() {
            Some(Workers { process, batches, driver }) if process == std::process::id() => {
                drop(batches);
                let _ = driver.join();
            }
            // After a fork the threads are not there, and what they had locked stays locked.
            inherited => std::mem::forget(inherited),
        }
    }

    /// The next batch, or `None` after the last; or pending, if it takes longer than `patience`.
    pub fn poll(&mut self, patience: Duration) -> Result<Poll<Option<Batch>>> {
        if self.next >= self.loader.steps() {
            self.stop();
            return Ok(Poll::Ready(None));
        }
        let workers = match &self.workers {
            Some(workers) if workers.process == std::process::id() => workers,
            _ => {
                self.stop();
                self.workers.insert(self.spawn()?)
            }
        };
        let batch = match workers.batches.recv_timeout(patience) {
            Ok(batch) => batch,
            Err(RecvTimeoutError::Timeout) => return Ok(Poll::Pending),
            Err(RecvTimeoutError::Disconnected) => {
                Err(Error::Threads(io::Error::other("one has died")))
            }
        };
        // An error ends the epoch.
        self.next = if batch.is_ok() { self.next + 1 } else { self.loader.steps() };
        batch.map(|batch| Poll::Ready(Some(batch)))
    }
}

impl Drop for Epoch {
    fn drop(&mut self) {
        self.stop();
    }
}
