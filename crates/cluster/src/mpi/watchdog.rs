//! The threads that end a job which would otherwise hang.
//!
//! One exchanges heartbeats. The other judges them and never calls MPI before it aborts, so a
//! call that is stuck inside MPI, holding its locks, cannot stop it.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use super::communicator::Communicator;
use super::heartbeat::Line;
use super::job::MpiJob;
use super::judge::Judge;
use super::{Error, lock};

/// How often clocks and heartbeats are looked at.
pub const TICK: Duration = Duration::from_millis(25);
/// How long a failed rank waits for the others to fail as well.
const GRACE: Duration = Duration::from_secs(2);

/// Time that stands still while the process is suspended, as when a scheduler pauses a job.
pub struct Clock(Instant);

impl Clock {
    pub fn start() -> Self {
        Self(Instant::now())
    }

    /// The time since the call before. To be called every [`TICK`].
    pub fn lap(&mut self) -> Duration {
        let before = std::mem::replace(&mut self.0, Instant::now());
        (self.0 - before).min(8 * TICK)
    }
}

/// What this rank has to say, and its exit status.
pub type Failure = (String, u8);

struct Shared {
    judge: Mutex<Judge>,
    failure: Mutex<Option<Failure>>,
    stopped: AtomicBool,
}

pub struct Watchdog {
    shared: Arc<Shared>,
    heart: Mutex<Option<JoinHandle<()>>>,
}

impl Watchdog {
    /// `hosts` holds the host of every rank on rank 0, and rank 0's elsewhere.
    pub fn start(group: Communicator, hosts: Vec<String>) -> Result<Self, Error> {
        let job = group.job;
        let judge = Judge::new(job.rank, hosts).into();
        let shared = Arc::new(Shared { judge, failure: None.into(), stopped: false.into() });
        let (for_heart, for_judge) = (shared.clone(), shared.clone());
        let heart = spawn("mpi-heartbeat", move || beat(&group, &for_heart))?;
        spawn("mpi-watchdog", move || watch(job, &for_judge))?;
        Ok(Self { shared, heart: Some(heart).into() })
    }

    /// Starts the grace, unless an earlier failure has.
    pub fn fail_soon(&self, message: &str, status: u8) {
        lock(&self.shared.failure).get_or_insert_with(|| (message.to_owned(), status));
    }

    pub fn failure(&self) -> Option<Failure> {
        lock(&self.shared.failure).clone()
    }

    /// Returns the thread that ends once the other ranks have stopped their heartbeats too.
    pub fn stop(&self) -> Option<JoinHandle<()>> {
        self.shared.stopped.store(true, Relaxed);
        lock(&self.heart).take().inspect(|it| it.thread().unpark())
    }
}

pub fn spawn(name: &str, run: impl FnOnce() + Send + 'static) -> Result<JoinHandle<()>, Error> {
    thread::Builder::new().name(name.into()).spawn(run).map_err(|error| {
        Error::Start(format!("no thread could be started ({error}); see `ulimit -u`"))
    })
}

/// Rank 0 handles about a thousand beats a second at most. The period does not follow the
/// timeout, which two ranks may change at different times.
fn period(job: &MpiJob) -> Duration {
    Duration::from_millis(job.size.max(75) as u64)
}

fn beat(group: &Communicator, shared: &Shared) {
    let job = group.job;
    let peers = if job.rank == 0 { 1..job.size } else { 0..1 };
    let mut lines: Vec<_> = peers.map(|peer| Line::new(group, peer)).collect();
    let mut due = Instant::now();
    while !job.mpi.is_finalised() {
        let last = shared.stopped.load(Relaxed);
        if last || Instant::now() >= due {
            due = Instant::now() + period(job);
            lines.iter_mut().for_each(|it| it.send(job.report(), last));
        }
        for line in &mut lines {
            if let Some(report) = line.receive() {
                lock(&shared.judge).hear(line.peer, report);
            }
        }
        if lines.iter_mut().all(Line::is_closed) {
            return;
        }
        thread::park_timeout(if last { TICK / 25 } else { period(job) / 3 });
    }
}

fn watch(job: &MpiJob, shared: &Shared) {
    let (mut clock, mut failed_for) = (Clock::start(), Duration::ZERO);
    loop {
        thread::sleep(TICK);
        if shared.stopped.load(Relaxed) || job.mpi.is_finalised() {
            return;
        }
        let (time, timeout) = (clock.lap(), (*lock(&job.timeout)).max(10 * period(job)));
        let mut judge = lock(&shared.judge);
        if job.rank == 0 {
            judge.hear(0, job.report());
        }
        let verdict = judge.pass(time, timeout);
        drop(judge);
        if let Some((message, status)) = lock(&shared.failure).clone() {
            failed_for += time;
            // Soon enough that rank 0 does not take this rank for stalled, and hide the cause.
            if failed_for >= GRACE.min(timeout / 3) || verdict.is_some() {
                job.fail(&message, status);
            }
        } else if let Some(verdict) = verdict {
            job.abort(&verdict, 1);
        }
    }
}
