//! `--log-file` keeps what is printed, and harms no other file.

use graphmill_testing::Papers;
use graphmill_testing::mpi::Launcher;

use crate::sandbox::{PROGRAM, Sandbox};

#[test]
fn the_log_has_the_command_and_every_line_of_both_streams() {
    let sandbox = Sandbox::with(&Papers::new(100));
    let words = "train data --epochs 2 --log-every 1 --test-every 2 --log-file my.txt";
    let output = sandbox.command(words).output().unwrap();
    let printed = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
    assert!(printed.starts_with("step    1  loss "), "{printed}");
    assert_eq!(printed.matches("  test ").count(), 2, "{printed}");

    let log = sandbox.text("my.txt");
    let (heading, lines) = log.split_once('\n').unwrap();
    assert_eq!(heading, format!("# graphmill {words}"));
    let sorted = |text: &str| {
        let mut lines: Vec<_> = text.lines().map(String::from).collect();
        lines.sort();
        lines
    };
    assert_eq!(sorted(lines), sorted(&printed));
}

#[test]
fn a_log_may_lie_in_a_new_run_and_keeps_errors_and_resumes() {
    let sandbox = Sandbox::with(&Papers::new(100));
    let words = "train data --out run --log-file run/train.log";
    sandbox.fails(&format!("{words} --heads 2"), 2, &["--heads needs"]);
    sandbox.ok(&format!("{words} --epochs 1"));
    let before = sandbox.text("run/train.log");
    assert!(before.contains("error: --heads needs"), "{before}");

    sandbox.ok(&format!("{words} --epochs 2 --resume"));
    let after = sandbox.text("run/train.log");
    assert!(after.strip_prefix(&before).unwrap().contains(r#""epoch":2"#), "{after}");
    sandbox.ok("train data --epochs 1 --runs 2 --out runs --log-file runs/all.log");
}

#[test]
fn a_bad_log_path_fails_before_any_data_is_read_and_changes_no_file() {
    let sandbox = Sandbox::new();
    sandbox.write("folder/notes.txt", "mine");
    for (flags, status, cause) in [
        ("--log-file folder/notes.txt", 2, "is not a log of graphmill"),
        ("--log-file folder/notes.txt --out run --resume", 2, "is not a log of graphmill"),
        ("--log-file folder", 2, "not a regular file"),
        ("--log-file missing/train.log", 1, "cannot write missing/train.log"),
        ("--log-file run/metrics.jsonl --out ./run/", 2, "must end in .log"),
    ] {
        sandbox.fails(&format!("train nowhere {flags}"), status, &["--log-file", cause]);
    }
    assert_eq!(sandbox.list(""), ["folder"]);
    assert_eq!(sandbox.text("folder/notes.txt"), "mine");
}

#[test]
fn a_log_cannot_take_the_name_of_a_runs_file_through_dots_or_a_link() {
    let sandbox = Sandbox::new();
    std::os::unix::fs::symlink("run/metrics.jsonl", sandbox.path("link.log")).unwrap();
    for flags in ["--log-file run/metrics.jsonl --out new/../run", "--log-file link.log --out run"]
    {
        sandbox.fails(&format!("train nowhere {flags}"), 2, &["must end in .log"]);
    }
}

#[test]
fn a_log_that_fills_up_lets_training_end_and_then_fails_the_command() {
    let sandbox = Sandbox::with(&Papers::new(100));
    let script = "ulimit -f 1; exec \"$0\" train data --epochs 40 --log-file train.log";
    let output = sandbox.program("sh").args(["-c", script, &PROGRAM]).output().unwrap();
    let notes = String::from_utf8(output.stderr).unwrap();
    assert_eq!(output.status.code(), Some(1), "{notes}");
    assert!(notes.contains("error: --log-file: cannot write train.log"), "{notes}");
    assert!(String::from_utf8(output.stdout).unwrap().contains("epoch  40"));
}

#[test]
#[ignore = "needs MPI"]
fn of_several_ranks_one_writes_the_log_and_all_end_if_it_cannot() {
    let mpi = Launcher::mpich();
    let sandbox = Sandbox::with(&Papers::new(100));
    sandbox.ok_on(&mpi, 2, "train data --epochs 1 --log-file train.log");
    let log = sandbox.text("train.log");
    for once in ["# graphmill", r#""per_rank""#, r#""done""#] {
        assert_eq!(log.matches(once).count(), 1, "{log}");
    }
    let outcome = mpi.start(2, &sandbox.command("train data --log-file missing/a.log")).finish();
    assert!(outcome.status != Some(0), "{outcome:?}");
    assert!(outcome.stderr.contains("cannot write missing/a.log"), "{outcome:?}");
}
