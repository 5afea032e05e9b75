//! A fault ends the whole job with one message, and slowness does not.

use std::time::Instant;
use std::{fs, thread};

use graphmill_testing::mpi::{Job, Launcher, Outcome};

use crate::roles::TIMEOUT;
use crate::{assert_all_ended_well, assert_failed_saying, errors, rank, with_each_mpi};

fn start(launcher: &Launcher, roles: &[&str]) -> Job {
    let commands: Vec<_> = roles.iter().map(|it| rank(it)).collect();
    launcher.start_each(&commands.iter().collect::<Vec<_>>())
}

/// Does `harm` once all `ranks` run, and sees the job end within the timeout.
fn end_by(mut job: Job, ranks: usize, harm: impl FnOnce(&Job)) -> Outcome {
    (0..ranks).for_each(|rank| job.wait_for(&format!("rank {rank} is running")));
    harm(&job);
    let start = Instant::now();
    let outcome = job.finish();
    assert!(start.elapsed() < TIMEOUT, "it took {:?}: {outcome:#?}", start.elapsed());
    outcome
}

#[track_caller]
fn assert_blamed(outcome: &Outcome, words: &str) {
    assert_failed_saying(outcome, &[words, "--timeout (3 s)"]);
    assert_eq!(errors(outcome).len(), 1, "{outcome:#?}");
}

#[test]
#[ignore = "needs MPI"]
fn failures_that_all_ranks_see_to_the_end_are_reported_once_without_an_abort() {
    with_each_mpi(|launcher| {
        let mixed = ["error: rank 1: no such flag", "error: rank 2: the disk is full"];
        for (roles, status, expected) in [
            (["misuse"; 3], 2, &["error: no such flag"][..]),
            (["succeed", "misuse", "fail"], 3, &mixed),
        ] {
            let outcome = start(launcher, &roles).finish();
            assert_eq!((outcome.status, &*errors(&outcome)), (Some(status), expected));
            assert!(!outcome.stderr.to_lowercase().contains("mpi_abort"), "{outcome:#?}");
        }
    });
}

#[test]
#[ignore = "needs MPI"]
fn a_rank_that_fails_while_others_wait_aborts_the_job_with_its_status() {
    with_each_mpi(|launcher| {
        for job in ["fail", "fail and hang"].map(|role| start(launcher, &["wait", role])) {
            let outcome = job.finish();
            assert_failed_saying(&outcome, &["error: rank 1 (", "): the disk is full"]);
            assert_eq!((outcome.status, errors(&outcome).len()), (Some(3), 1), "{outcome:#?}");
        }
    });
}

#[test]
#[ignore = "needs MPI"]
fn a_killed_rank_ends_the_job() {
    with_each_mpi(|launcher| {
        // These launchers notice before the watchdog does, and say so in their own words.
        let outcome = end_by(start(launcher, &["train"; 2]), 2, |job| job.signal(1, "KILL"));
        assert!(outcome.status.is_some_and(|it| it != 0), "{outcome:#?}");
        assert!((outcome.stdout + &outcome.stderr).contains("Killed"));
    });
}

#[test]
#[ignore = "needs MPI"]
fn a_stopped_rank_is_named() {
    with_each_mpi(|launcher| {
        let outcome = end_by(start(launcher, &["train"; 3]), 3, |job| job.signal(2, "STOP"));
        assert_blamed(&outcome, "rank 0 hears no more from rank 2 (");
    });
}

#[test]
#[ignore = "needs MPI"]
fn a_stopped_rank_0_is_named() {
    with_each_mpi(|launcher| {
        let outcome = end_by(start(launcher, &["train"; 2]), 2, |job| job.signal(0, "STOP"));
        assert_blamed(&outcome, "rank 1 hears no more from rank 0 (");
    });
}

#[test]
#[ignore = "needs MPI"]
fn a_live_rank_that_never_arrives_is_named() {
    with_each_mpi(|launcher| {
        let outcome = end_by(start(launcher, &["train", "stall", "train"]), 3, |_| ());
        assert_blamed(&outcome, "error: rank 1 (");
        assert_blamed(&outcome, ") made no progress while the others waited");
    });
}

#[test]
#[ignore = "needs MPI"]
fn a_cut_link_ends_the_job() {
    let mpich = Launcher::mpich();
    let job = mpich.start_linked([&rank("train"); 2], [&[]; 2]);
    assert_blamed(&end_by(job, 2, Job::cut_link), "rank 0 hears no more from rank 1 (");
}

#[test]
#[ignore = "needs MPI"]
fn long_work_slow_progress_and_a_suspended_job_outlast_the_timeout() {
    with_each_mpi(|launcher| {
        let folder = tempfile::tempdir().unwrap();
        let stop = folder.path().join("stop");
        let mut jobs = ["train", "save", "crawl"].map(|role| {
            let [mut first, mut second] = ["train", role].map(rank);
            launcher.start_each(&[first.env("STOP_FILE", &stop), second.env("STOP_FILE", &stop)])
        });
        (0..2).for_each(|rank| jobs[0].wait_for(&format!("rank {rank} is running")));
        (0..2).for_each(|rank| jobs[0].signal(rank, "STOP"));
        thread::sleep(TIMEOUT);
        (0..2).for_each(|rank| jobs[0].signal(rank, "CONT"));
        thread::sleep(TIMEOUT / 10);
        fs::write(&stop, "").unwrap();
        jobs.into_iter().for_each(|job| assert_all_ended_well(&job.finish(), 2));
    });
}
