//! One pass over the seed nodes, made by threads of its own while the caller does other things.

use std::io;
use std::sync::Arc;
use std::sync::mpsc::{Receiver, RecvTimeoutError, SyncSender, TrySendError, sync_channel};
use std::task::Poll;
use std::thread::{self, JoinHandle};
use std::time::Duration;

use graphmill_cluster::Owners;

use super::batch::Batch;
use super::error::{Error, Result};
use super::gather::Column;
use super::job::{ENDING_INTERVAL, LoaderJob, Seat};
use super::loader::Loader;
use super::maker::ArrayMaker;
use super::sharing::GivenBatches;
use crate::epochs::Epochs;
use crate::stream::{Stream, StreamError, Threads};

/// Batches here hold their features, so fewer are kept under way than in the engine.
const MAX_PRODUCERS: usize = 3;

/// What fixes the order and the samples of one epoch.
#[derive(Clone, Copy, Default)]
pub struct EpochKey {
    /// The loader's seed.
    pub seed: u64,
    /// The epoch's number.
    pub epoch: u64,
}

/// What one epoch is to yield.
pub struct EpochPlan {
    /// Whose epoch it is.
    pub loader: Arc<Loader>,
    /// Its randomness.
    pub key: EpochKey,
    /// Its batches, unless they are the loader's own.
    pub batches: Option<GivenBatches>,
    /// What each batch brings the rows of.
    pub columns: Vec<Column>,
    /// How many threads make the batches.
    pub threads: usize,
}

impl EpochPlan {
    fn epochs<'a>(&'a self, parts: Option<Owners<'a>>) -> Epochs<'a> {
        let own = self.loader.epochs(self.key, parts);
        Epochs {
            examples: self.batches.as_ref().map_or(own.examples, GivenBatches::examples),
            ..own
        }
    }

    fn steps(&self) -> u64 {
        self.epochs(None).steps_per_epoch()
    }
}

/// All that the thread of an epoch needs.
struct Driver {
    plan: Arc<EpochPlan>,
    first: u64,
    threads: Threads,
    seat: Option<Seat>,
}

impl Driver {
    fn run(&self, sender: &SyncSender<Result<Batch>>) -> Result<()> {
        let plan = &*self.plan;
        let loader = &*plan.loader;
        let parts = self.seat.as_ref().map(|seat| loader.owners(seat)).transpose()?;
        let source = loader.sample_source(parts);
        let maker = ArrayMaker::new(loader, &source, plan.epochs(parts), &plan.columns)?;
        let stream =
            Stream { threads: &self.threads, waits: maker.waits(), max_producers: MAX_PRODUCERS };
        stream.drive(self.first..plan.steps(), &maker, &mut |batch| {
            let is_taken = match &self.seat {
                Some(seat) => hand_over(sender, batch, seat.job),
                None => sender.send(Ok(batch)).is_ok(),
            };
            if is_taken { Ok(()) } else { Err(StreamError::Abandoned.into()) }
        })
    }
}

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
    plan: Arc<EpochPlan>,
    next: u64,
    job: Option<&'static LoaderJob>,
    workers: Option<Workers>,
}

impl Epoch {
    /// Starts making the batches of `plan`. On parts it needs a `seat`.
    pub fn start(plan: EpochPlan, seat: Option<Seat>) -> Result<Self> {
        let job = seat.as_ref().map(|it| it.job);
        let mut this = Self { plan: Arc::new(plan), next: 0, job, workers: None };
        let workers = this.spawn(seat).inspect_err(|error| {
            job.inspect(|it| it.fail(&error.to_string(), 1));
        });
        this.workers = Some(workers?);
        Ok(this)
    }

    fn spawn(&self, seat: Option<Seat>) -> Result<Workers> {
        let EpochPlan { loader, columns, threads, .. } = &*self.plan;
        columns.iter().try_for_each(|column| loader.check_column(column))?;
        if seat.is_none() && loader.topology.is_part() {
            return Err(Error::Invalid("an epoch on parts needs all ranks".into()));
        }
        let (sender, batches) = sync_channel(seat.is_some().into());
        let driver = Driver {
            plan: Arc::clone(&self.plan),
            first: self.next,
            threads: Threads::for_batches_alone(*threads)?,
            seat,
        };
        let running = self.job.map(LoaderJob::running_epoch);
        let driver = thread::Builder::new().spawn(move || {
            let result = driver.run(&sender);
            if let (Err(error), Some(seat)) = (&result, &driver.seat) {
                // The other ranks are in the middle of an exchange that this one has left.
                seat.job.fail(&error.to_string(), 1);
            }
            // The seat is given up before MPI may be finalised.
            drop(driver);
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
        if self.next >= self.plan.steps() {
            self.stop();
            return Ok(Poll::Ready(None));
        }
        self.job.map(LoaderJob::check_process).transpose()?;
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
        self.next = if batch.is_ok() { self.next + 1 } else { self.plan.steps() };
        batch.map(|batch| Poll::Ready(Some(batch)))
    }
}

/// Returns whether `batch` was taken. A program may end without dropping its epochs, and the other
/// ranks would then wait for a thread that is stuck in `send`.
fn hand_over(sender: &SyncSender<Result<Batch>>, batch: Batch, job: &LoaderJob) -> bool {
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
