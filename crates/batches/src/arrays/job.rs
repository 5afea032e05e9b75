//! This process as one rank of a job whose program is the user's, and may do anything at any time.

use std::path::Path;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::sync::{Mutex, OnceLock, PoisonError};
use std::time::Duration;

use graphmill_cluster::{Alone, Collective, Facts, World, check_part_count, facts_of};
use graphmill_dataset::{Dataset, Parts};

use super::error::{Error, Result};

/// How often a thread that waits for this rank's own program looks whether that has ended.
pub(crate) const ENDING_INTERVAL: Duration = Duration::from_millis(20);

static JOB: OnceLock<LoaderJob> = OnceLock::new();

/// The ranks that read parts together. A single part needs no launcher.
pub struct LoaderJob {
    world: Option<&'static World>,
    process: u32,
    /// Keeps the meetings of two threads apart.
    turn: Mutex<()>,
    running_epochs: AtomicUsize,
    is_ending: AtomicBool,
}

/// This rank's place in one sequence of exchanges.
pub struct Seat {
    pub(crate) job: &'static LoaderJob,
    pub(crate) ranks: Box<dyn Collective>,
}

/// Held by the thread of an epoch. MPI is not finalised while there is one.
pub(crate) struct RunningEpoch(&'static AtomicUsize);

impl LoaderJob {
    /// Joins the other ranks, unless that is done. A `timeout` replaces the job's.
    pub fn join(timeout: Option<Duration>) -> Result<&'static Self> {
        if let Some(job) = JOB.get() {
            job.check_process()?;
            if timeout.is_none() {
                return Ok(job);
            }
        }
        let world = World::join(timeout)?;
        Ok(JOB.get_or_init(|| Self {
            world,
            process: std::process::id(),
            turn: Mutex::default(),
            running_epochs: 0.into(),
            is_ending: false.into(),
        }))
    }

    /// Whether only joining can tell how many copies the launcher started.
    pub fn is_size_unstated() -> bool {
        graphmill_cluster::is_size_unstated()
    }

    /// The job that this very process has joined: a forked child has none.
    pub fn joined() -> Option<&'static Self> {
        JOB.get().filter(|job| job.check_process().is_ok())
    }

    pub(crate) fn check_process(&self) -> Result<()> {
        let problem = "a forked child is not a rank of the job, so it cannot read parts";
        if self.process == std::process::id() {
            Ok(())
        } else {
            Err(Error::Invalid(problem.into()))
        }
    }

    /// This rank's number, and the number of ranks.
    pub fn place(&self) -> (usize, usize) {
        self.world.map_or((0, 1), |it| (it.rank(), it.size()))
    }

    /// This rank's share of the cores of its machine, if there are other ranks.
    pub fn threads(&self) -> Option<usize> {
        self.world.map(|it| it.machine().threads)
    }

    pub(crate) fn ranks_on_machine(&self) -> usize {
        self.world.map_or(1, |it| it.machine().size)
    }

    /// Opens this rank's part, once all ranks are known to have parts of one partitioning.
    pub fn open_part(&'static self, folder: &Path) -> Result<Dataset> {
        let (rank, ranks) = self.place();
        check_part_count(folder, Parts::count(folder)?, ranks).map_err(Error::Invalid)?;
        let dataset = Dataset::open_part(folder, rank)?;
        self.meet("graphmill.open", facts_of(&dataset))?;
        Ok(dataset)
    }

    /// Waits for all ranks, which must have come to the same `call` with the same `facts`.
    pub fn meet(&'static self, call: &str, facts: Facts) -> Result<Seat> {
        self.check_process()?;
        let _turn = self.turn.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(world) = self.world {
            // By itself, since the facts of two different calls would bury the cause.
            world.compare(&[("where the program is".into(), call.into())])?;
            world.compare(&facts)?;
        }
        let ranks = self.world.map_or(Box::new(Alone) as _, World::collective);
        Ok(Seat { job: self, ranks })
    }

    pub(crate) fn running_epoch(&'static self) -> RunningEpoch {
        self.running_epochs.fetch_add(1, SeqCst);
        RunningEpoch(&self.running_epochs)
    }

    /// Has the whole job end within seconds, whatever the program does meanwhile.
    pub fn fail(&self, message: &str, status: u8) {
        self.world.inspect(|it| it.fail_soon(message, status));
    }

    pub(crate) fn is_ending(&self) -> bool {
        self.is_ending.load(SeqCst)
    }

    /// Ends with the other ranks, as the program exits with `status`. Returns the errors to print.
    pub fn end(&'static self, status: u8) -> Vec<String> {
        let Some(world) = self.world.filter(|_| !self.is_ending.swap(true, SeqCst)) else {
            return Vec::new();
        };
        if status != 0 {
            self.fail(&format!("the program exited with status {status}"), status);
        } else if self.meet("its end", Vec::new()).is_err() {
            self.fail("the program ended while other ranks still needed its part", 1);
        }
        // Those that go on are serving or awaiting other ranks, so the timeout bounds this.
        while self.running_epochs.load(SeqCst) > 0 {
            std::thread::sleep(ENDING_INTERVAL / 4);
        }
        world.end(None).messages
    }
}

impl Drop for RunningEpoch {
    fn drop(&mut self) {
        self.0.fetch_sub(1, SeqCst);
    }
}
