//! What the threads of a rank share: the library, what the rank is doing, and the way to abort.

use std::ffi::c_int;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize};
use std::sync::{Mutex, PoisonError, RwLock};
use std::thread;
use std::time::Duration;

use super::binding::Mpi;
use super::judge::Report;
use super::lock;
use super::system::{exit_now, host_name, print_error};

/// For the launcher to pass a message on, before it is told to kill the job.
const DELIVERY: Duration = Duration::from_millis(100);
const ABORT_LIMIT: Duration = Duration::from_secs(1);
/// For the process to exit, when a thread of it still calls MPI after the end.
const EXIT_LIMIT: Duration = Duration::from_secs(5);

/// This rank's part in the job.
pub struct MpiJob {
    pub mpi: &'static Mpi,
    pub rank: usize,
    pub size: usize,
    pub timeout: Mutex<Duration>,
    /// Whether the rank has finished its work.
    pub ending: AtomicBool,
    progress: AtomicU64,
    waiting: AtomicUsize,
    long_work: AtomicUsize,
    /// Held for reading by each call, so that none overlaps `MPI_Finalize`.
    open: RwLock<bool>,
}

/// Counts for as long as it lives.
#[derive(Debug)]
pub struct Counted(&'static AtomicUsize);

impl Counted {
    fn new(count: &'static AtomicUsize) -> Self {
        count.fetch_add(1, Relaxed);
        Self(count)
    }
}

impl Drop for Counted {
    fn drop(&mut self) {
        self.0.fetch_sub(1, Relaxed);
    }
}

/// While it lives, the other ranks wait for this one without a limit, if it stays alive.
#[derive(Debug)]
#[must_use = "the long work ends when this is dropped"]
pub struct LongWork {
    _counted: Counted,
}

impl MpiJob {
    pub fn new(mpi: &'static Mpi, rank: usize, size: usize, timeout: Duration) -> Self {
        Self {
            mpi,
            rank,
            size,
            timeout: timeout.into(),
            ending: false.into(),
            progress: 0.into(),
            waiting: 0.into(),
            long_work: 0.into(),
            open: true.into(),
        }
    }

    pub fn progressed(&self) {
        self.progress.fetch_add(1, Relaxed);
    }

    pub fn waiting(&'static self) -> Counted {
        Counted::new(&self.waiting)
    }

    pub fn long_work(&'static self) -> LongWork {
        // Work that is over between two heartbeats is progress all the same.
        self.progressed();
        LongWork { _counted: Counted::new(&self.long_work) }
    }

    pub fn report(&self) -> Report {
        Report {
            progress: self.progress.load(Relaxed),
            waiting: self.waiting.load(Relaxed) > 0,
            long_work: self.long_work.load(Relaxed) > 0,
            ending: self.ending.load(Relaxed),
        }
    }

    /// Makes a `call` to MPI unless the job is over, and returns whether it did. If the call
    /// fails, the job ends: MPI may still hold buffers, so there is no way back to the caller.
    pub fn call_if_open(&self, call: impl FnOnce(&Mpi) -> c_int) -> bool {
        let open = self.open.read().unwrap_or_else(PoisonError::into_inner);
        if !*open || self.mpi.is_finalised() {
            return false;
        }
        let code = call(self.mpi);
        if code != 0 {
            let reason = self.mpi.explain(code);
            self.fail(&format!("MPI failed, most often for a lost rank or link: {reason}"), 1);
        }
        true
    }

    /// As [`Self::call_if_open`], but does not return if the job is over.
    pub fn call(&self, call: impl FnOnce(&Mpi) -> c_int) {
        if !self.call_if_open(call) {
            thread::sleep(EXIT_LIMIT);
            self.fail("it needed the other ranks after the MPI job had ended", 1);
        }
    }

    /// Waits for the calls under way, and admits no more.
    pub fn close(&self) {
        *self.open.write().unwrap_or_else(PoisonError::into_inner) = false;
    }

    /// Ends the job for a fault of this rank.
    pub fn fail(&self, message: &str, status: u8) -> ! {
        self.abort(&format!("rank {} ({}): {message}", self.rank, host_name()), status)
    }

    pub fn abort(&self, message: &str, status: u8) -> ! {
        exit_with(message, status, |status| {
            if self.open.try_read().is_ok_and(|open| *open) && !self.mpi.is_finalised() {
                self.mpi.abort(status);
            }
        })
    }
}

/// Prints `message`, runs `last` and ends the process, even if one of those hangs.
pub fn exit_with(message: &str, status: u8, last: impl FnOnce(u8)) -> ! {
    static FIRST: Mutex<()> = Mutex::new(());
    let (_first, status) = (lock(&FIRST), status.max(1));
    let timer = thread::Builder::new().spawn(move || {
        thread::sleep(ABORT_LIMIT);
        exit_now(status)
    });
    print_error(message);
    thread::sleep(DELIVERY);
    if timer.is_ok() {
        last(status);
    }
    exit_now(status)
}
