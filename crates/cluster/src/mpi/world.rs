//! The job as its ranks see it: joining, comparing and ending.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Mutex, OnceLock};
use std::time::Duration;
use std::{fmt, thread};

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::communicator::Communicator;
use super::differences::{differences, distinct_messages};
use super::job::{LongWork, MpiJob};
use super::launcher::{Launch, Launcher, is_launched};
use super::lifetime::MainThread;
use super::machine::{Machine, Seat, share_out};
use super::search::load_library;
use super::system::text_before_nul;
use super::watchdog::{Failure, Watchdog};
use super::{Error, lock};
use crate::Collective;

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(300);
/// For rank 0 to print why the job failed: a launcher may kill it once another rank has exited.
const LAST_WORD: Duration = Duration::from_millis(200);

/// Names and values that must be the same on all ranks.
pub type Facts = Vec<(String, String)>;

/// How a job ended that all ranks saw to its end.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Ending {
    /// The highest exit status of any rank.
    pub status: u8,
    /// On rank 0, the distinct failures, each after its ranks unless all gave the same.
    pub messages: Vec<String>,
}

/// The ranks that a launcher started together.
pub struct World {
    job: &'static MpiJob,
    main_thread: MainThread,
    meeting: Meeting,
    ending: OnceLock<Ending>,
}

/// What the ranks set up together.
struct Meeting {
    common: Communicator,
    /// Apart from `common`, since a rank may end while the others are in any operation.
    farewell: Communicator,
    machine: Machine,
    watchdog: Watchdog,
}

impl World {
    /// Joins the job, or returns `None` if no launcher started several copies. Called again, it
    /// gives the same world, with the new `timeout` if there is one.
    ///
    /// From here on, a rank that dies or stalls ends the whole job within `timeout`. A timeout of
    /// less than ten heartbeats (0.75 s, or 10 ms per rank) is taken as that.
    pub fn join(timeout: Option<Duration>) -> Result<Option<&'static Self>, Error> {
        static JOINED: Mutex<Option<Result<Option<&World>, Error>>> = Mutex::new(None);
        if timeout.is_some() && !is_launched() {
            return Err(Error::NeedlessTimeout);
        }
        let mut joined = lock(&JOINED);
        if joined.is_none() {
            let start = |launch| Self::start(launch, timeout.unwrap_or(DEFAULT_TIMEOUT));
            *joined = Launch::of_this_process().map(start);
        }
        let world = joined.clone().transpose()?.flatten();
        if let Some((world, timeout)) = world.zip(timeout) {
            *lock(&world.job.timeout) = timeout;
        }
        Ok(world)
    }

    /// Returns `None` if the launcher stated no size, and MPI says that this is the only copy.
    fn start(launch: Launch, timeout: Duration) -> Result<Option<&'static Self>, Error> {
        if let Launch { launcher: Launcher::Torchrun, size: Some(size), .. } = launch {
            return Err(Error::NoMpiLauncher { size });
        }
        let mpi = match load_library(launch.launcher) {
            // A single copy must work without MPI. If there are others, they fail here and say why.
            Err(Error::NoLibrary { .. }) if launch.rank == 0 && launch.size.is_none() => {
                return Ok(None);
            }
            loaded => &*Box::leak(Box::new(loaded?)),
        };
        let (main_thread, meeting) = MainThread::start(mpi, launch, timeout, move || {
            let (rank, size) = mpi.rank_and_size();
            if size == 1 {
                return Ok(None);
            }
            let job = Box::leak(Box::new(MpiJob::new(mpi, rank, size, timeout)));
            meet(job).map(Some)
        })?;
        let Some(meeting) = meeting else {
            // A launcher takes it for a failure if a process exits with MPI still initialised.
            main_thread.finalise(|| ());
            return Ok(None);
        };
        let job = meeting.common.job;
        Ok(Some(Box::leak(Box::new(Self { job, main_thread, meeting, ending: OnceLock::new() }))))
    }

    /// This rank's number.
    pub fn rank(&self) -> usize {
        self.job.rank
    }

    /// The number of ranks.
    pub fn size(&self) -> usize {
        self.job.size
    }

    /// This rank's place on its machine.
    pub fn machine(&self) -> Machine {
        self.meeting.machine
    }

    /// A new sequence of operations, which may run beside the others on another thread. All ranks
    /// call this and [`Self::compare`] in the same order.
    pub fn collective(&self) -> Box<dyn Collective> {
        Box::new(self.meeting.common.duplicate())
    }

    /// Tells the ranks that wait for this one that it is getting on. Cheap.
    pub fn progressed(&self) {
        self.job.progressed();
    }

    /// Marks work, such as an import or a save, for which the others wait however long it takes.
    pub fn long_work(&self) -> LongWork {
        self.job.long_work()
    }

    /// Fails on every rank unless all give the same `facts`, which are names and values.
    pub fn compare(&self, facts: &[(String, String)]) -> Result<(), Error> {
        let lines = ask_rank_0(&self.meeting.common, facts.to_vec(), |all| {
            vec![differences(&all); all.len()]
        });
        if lines.is_empty() { Ok(()) } else { Err(Error::Differences(lines)) }
    }

    /// Returns at once. Unless all ranks reach [`Self::end`] within two seconds (or a third of
    /// the timeout), `message` is printed and the job aborted. The first failure is the one kept.
    pub fn fail_soon(&self, message: &str, status: u8) {
        self.meeting.watchdog.fail_soon(message, status);
    }

    /// Waits for the other ranks and leaves the job. A `failure` is as for [`Self::fail_soon`].
    pub fn end(&self, failure: Option<(&str, u8)>) -> Ending {
        if let Some((message, status)) = failure {
            self.fail_soon(message, status);
        }
        self.ending.get_or_init(|| self.leave()).clone()
    }

    fn leave(&self) -> Ending {
        let (job, watchdog) = (self.job, &self.meeting.watchdog);
        let own = watchdog.failure().unwrap_or_default();
        if job.mpi.is_finalised() {
            return Ending { status: own.1, messages: distinct_messages(&[&own.0]) };
        }
        job.ending.store(true, Relaxed);
        let (status, messages) = ask_rank_0(&self.meeting.farewell, own, |all: Vec<Failure>| {
            let status = all.iter().map(|it| it.1).max().unwrap_or(0);
            let mut answers = vec![(status, Vec::new()); all.len()];
            answers[0].1 = distinct_messages(&all.iter().map(|it| &*it.0).collect::<Vec<_>>());
            answers
        });
        let heart = watchdog.stop();
        self.main_thread.finalise(move || {
            heart.map(thread::JoinHandle::join);
            job.close();
        });
        if status != 0 && job.rank != 0 {
            thread::sleep(LAST_WORD);
        }
        Ending { status, messages }
    }
}

impl fmt::Debug for World {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "rank {} of {}", self.rank(), self.size())
    }
}

fn meet(job: &'static MpiJob) -> Result<Meeting, Error> {
    let common = Communicator::of_world(job);
    compare_releases(&common)?;
    let (machine, hosts) = ask_rank_0(&common, Seat::of_this_process(), |seats| {
        let places = share_out(&seats).into_iter();
        let mut answers: Vec<_> = places.map(|it| (it, vec![seats[0].host.clone()])).collect();
        answers[0].1 = seats.into_iter().map(|it| it.host).collect();
        answers
    });
    let farewell = common.duplicate();
    let watchdog = Watchdog::start(common.duplicate(), hosts)?;
    Ok(Meeting { common, farewell, machine, watchdog })
}

/// Every release must begin alike, so that any two can tell that they differ: one `MPI_Comm_idup`
/// of the world, and on it one `MPI_Iallgather` of the version, padded with zeros to 64 bytes.
fn compare_releases(common: &Communicator) -> Result<(), Error> {
    let (version, mut record) = (env!("CARGO_PKG_VERSION"), [0; 64]);
    record[..version.len()].copy_from_slice(version.as_bytes());
    let fact = |record: &[u8; 64]| vec![("graphmill's version".into(), text_before_nul(record))];
    let lines = differences(&common.gather_records(&record).iter().map(fact).collect::<Vec<_>>());
    if lines.is_empty() { Ok(()) } else { Err(Error::Differences(lines)) }
}

/// Rank 0 hears each rank's `question`, and `answer` gives it an answer for each.
fn ask_rank_0<Q: Serialize + DeserializeOwned, A: Serialize + DeserializeOwned>(
    group: &Communicator,
    question: Q,
    answer: impl FnOnce(Vec<Q>) -> Vec<A>,
) -> A {
    let ranks: &dyn Collective = group;
    let ask = || {
        let questions = ranks.gather(&serde_json::to_vec(&question)?);
        let mut answers = vec![Vec::new(); ranks.size()];
        if ranks.rank() == 0 {
            let questions = questions.iter().map(|it| serde_json::from_slice(it));
            let typed = answer(questions.collect::<Result<_, _>>()?);
            answers = typed.iter().map(serde_json::to_vec).collect::<Result<_, _>>()?;
        }
        serde_json::from_slice(&ranks.all_to_all(&answers)[0])
    };
    ask().unwrap_or_else(|error| {
        group.job.fail(&format!("another rank runs another build of graphmill ({error})"), 1)
    })
}
