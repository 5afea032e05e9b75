//! One pass over the seed nodes, made by threads of its own while the caller does other things.

use std::io;
use std::sync::Arc;
use std::sync::mpsc::{Receiver, RecvTimeoutError, SyncSender, TrySendError, sync_channel};
use std::task::Poll;
use std::thread::{self, JoinHandle};
use std::time::Duration;

use rayon::ThreadPool;

use crate::arrays::job::ENDING_INTERVAL;
use crate::arrays::{Batch, Column, Error, Job, Loader, Result, Seat};

struct Workers {
    process: u32,
    batches: Receiver<Result<Batch>>,
    driver: JoinHandle<()>,
}

/// The batches of one epoch. Dropping it stops its threads, and waits for them.
///
/// No thread outlives an epoch and none is shared between two, so a fork finds nothing global in
/// a half-way state. A child that goes on with an inherited epoch starts threads of its own.
///
/// On parts neither holds: the threads go on answering other ranks until all have left the epoch,
/// and a child gets an error.
pub struct Epoch {
    loader: Arc<Loader>,
    /// The seed, and the epoch's number.
    key: [u64; 2],
    columns: Vec<Column>,
    threads: usize,
    next: usize,
    job: Option<&'static Job>,
    workers: Option<Workers>,
}

impl Epoch {
    /// Starts making epoch number `epoch` of `seed` at step `first`, with the rows of `columns` in each batch.
    /// On parts it needs a `seat`.
    pub fn start(
        loader: Arc<Loader>,
        [seed, epoch]: [u64; 2],
        first: usize,
        columns: Vec<Column>,
        threads: usize,
        seat: Option<Seat>,
    ) -> Result<Self> {
        let job = seat.as_ref().map(|it| it.job);
        let mut this =
            Self { loader, key: [seed, epoch], columns, threads, next: first, job, workers: None };
        let workers = this.spawn(seat).inspect_err(|error| {
            job.inspect(|it| it.fail(&error.to_string(), 1));
        });
        this.workers = Some(workers?);
        Ok(this)
    }

    fn spawn(&self, seat: Option<Seat>) -> Result<Workers> {
        self.columns.iter().try_for_each(|column| self.loader.check_column(column))?;
        if seat.is_none() && self.loader.topology.dataset().is_some_and(|it| it.part().is_some()) {
            return Err(Error::Invalid("an epoch on parts needs all ranks".into()));
        }
        let pool = thread_pool(self.threads)?;
        let (loader, columns, key) = (Arc::clone(&self.loader), self.columns.clone(), self.key);
        let steps = self.next..loader.steps();
        let (sender, batches) = sync_channel(seat.is_some().into());
        let running = self.job.map(Job::running_epoch);
        let driver = thread::Builder::new().spawn(move || {
            let abandoned = |_| graphmill_base::Error::Interrupted.into();
            let result = match seat {
                None => loader.produce(&pool, key, steps, &columns, |batch| {
                    sender.send(Ok(batch)).map_err(abandoned)
                }),
                Some(seat) => loader
                    .produce_together((&seat, &pool), key, steps, &columns, |batch| {
                        hand_over(&sender, batch, seat.job)
                    })
                    // The other ranks are in the middle of an exchange that this one has left.
                    .inspect_err(|error| seat.job.fail(&error.to_string(), 1)),
            };
            drop(running);
            if let Err(error) = result {
                let _ = sender.send(Err(error));
            }
        })?;
        Ok(Workers { process: std::process::id(), batches, driver })
    }

    fn stop(&mut self) {
        match self.workers.take() {
            Some(Workers { process, batches, driver }) if process == std::process::id() => {
                drop(batches);
                driver.thread().unpark();
                if self.job.is_none() {
                    let _ = driver.join();
                }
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
        self.job.map(Job::check_process).transpose()?;
        let workers = match &self.workers {
            Some(workers) if workers.process == std::process::id() => workers,
            _ => {
                self.stop();
                self.workers.insert(self.spawn(None)?)
            }
        };
        let batch = match workers.batches.recv_timeout(patience) {
            Ok(batch) => batch,
            Err(RecvTimeoutError::Timeout) => return Ok(Poll::Pending),
            Err(RecvTimeoutError::Disconnected) => {
                Err(Error::Threads(io::Error::other("one has died")))
            }
        };
        workers.driver.thread().unpark();
        // An error ends the epoch.
        self.next = if batch.is_ok() { self.next + 1 } else { self.loader.steps() };
        batch.map(|batch| Poll::Ready(Some(batch)))
    }
}

pub(crate) fn thread_pool(threads: usize) -> io::Result<ThreadPool> {
    rayon::ThreadPoolBuilder::new().num_threads(threads).build().map_err(io::Error::other)
}

/// Returns whether `batch` was taken. A program may end without dropping its epochs, and the other
/// ranks would then wait for a thread that is stuck in `send`.
fn hand_over(sender: &SyncSender<Result<Batch>>, batch: Batch, job: &Job) -> bool {
    let mut batch = Ok(batch);
    loop {
        match sender.try_send(batch) {
            Err(TrySendError::Full(kept)) if !job.is_ending() => batch = kept,
            result => return result.is_ok(),
        }
        thread::park_timeout(ENDING_INTERVAL);
    }
}

impl Drop for Epoch {
    fn drop(&mut self) {
        self.stop();
    }
}
