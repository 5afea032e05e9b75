//! Real ranks under mpiexec. Each is this program, started again to play one of the [`roles`].

mod faults;
mod joining;
mod operations;
mod roles;

use std::process::Command;
use std::{env, thread};

use graphmill_testing::mpi::{Launcher, Outcome};

/// The command of a rank that plays `role`.
fn rank(role: &str) -> Command {
    let mut command = Command::new(env::current_exe().unwrap());
    command.args(["--exact", "roles::play", "--ignored", "--nocapture", "--quiet"]);
    command.env("ROLE", role).env_remove("GRAPHMILL_MPI_LIB");
    command
}

/// Runs `test` with both MPIs at once, since the tests mostly wait.
fn with_each_mpi(test: impl Fn(&Launcher) + Sync) {
    let launchers = Launcher::all();
    thread::scope(|scope| launchers.iter().for_each(|it| drop(scope.spawn(|| test(it)))));
}

fn errors(outcome: &Outcome) -> Vec<&str> {
    outcome.stderr.lines().filter(|it| it.starts_with("error: ")).collect()
}

#[track_caller]
fn assert_all_ended_well(outcome: &Outcome, ranks: usize) {
    assert_eq!(outcome.status, Some(0), "{outcome:#?}");
    assert_eq!(outcome.stdout.matches("ended with 0").count(), ranks, "{outcome:#?}");
    assert_eq!(outcome.stderr, "");
}

#[track_caller]
fn assert_failed_saying(outcome: &Outcome, parts: &[&str]) {
    assert!(outcome.status.is_some_and(|it| it != 0), "{outcome:#?}");
    let says_all = |line: &&str| parts.iter().all(|it| line.contains(it));
    assert!(errors(outcome).iter().any(says_all), "{parts:?} is not in {outcome:#?}");
}
