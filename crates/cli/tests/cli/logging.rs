//! What training reports on its way: steps, test scores, its speed, and the work of each rank.

use graphmill_testing::Papers;
use graphmill_testing::mpi::Launcher;
use serde_json::Value;

use crate::ranks::{assert_same_metrics, with_parts};
use crate::sandbox::{Printed, Sandbox};

/// Every batch is full, so the mean over some steps is the mean of their means.
const FLAGS: &str = "--hidden 8 --num-neighbors 3,3 --batch-size 30 --drop-last";

fn steps(printed: &Printed) -> Vec<&Value> {
    printed.lines.iter().filter(|line| line["event"] == "step").collect()
}

fn numbers(lines: &[&Value], key: &str) -> Vec<f64> {
    lines.iter().map(|line| line[key].as_f64().unwrap()).collect()
}

fn mean(numbers: &[f64]) -> f64 {
    numbers.iter().sum::<f64>() / numbers.len() as f64
}

fn deviation(numbers: &[f64]) -> f64 {
    let squares: f64 = numbers.iter().map(|it| (it - mean(numbers)).powi(2)).sum();
    (squares / (numbers.len() - 1) as f64).sqrt()
}

#[track_caller]
fn assert_near(found: &[f64], expected: &[f64], tolerance: f64) {
    let is_near = found.iter().zip(expected).all(|(a, b)| (a - b).abs() <= tolerance);
    assert!(is_near && found.len() == expected.len(), "{found:?}, expected {expected:?}");
}

fn tested_epochs(printed: &Printed) -> Vec<u64> {
    let tested = printed.epochs().into_iter().filter(|line| line.get("test").is_some());
    tested.map(|line| line["epoch"].as_u64().unwrap()).collect()
}

#[test]
fn a_step_line_covers_the_steps_since_the_one_before_also_across_epochs() {
    let sandbox = Sandbox::with(&Papers::new(300));
    let train =
        |every| sandbox.ok(&format!("train data {FLAGS} --max-steps 22 --log-every {every}"));
    let each = train(1);
    let every_fourth = train(4);
    let keys: Vec<_> = each.lines[0].as_object().unwrap().keys().collect();
    assert_eq!(keys, ["event", "step", "loss", "train", "seconds"]);
    assert_eq!(numbers(&steps(&every_fourth), "step"), [4.0, 8.0, 12.0, 16.0, 20.0]);

    let per_epoch = each.lines.iter().position(|line| line["event"] == "epoch").unwrap();
    assert!(per_epoch > 4 && per_epoch % 4 != 0, "no line spans two epochs of {per_epoch} steps");
    for key in ["loss", "train"] {
        let singles = numbers(&steps(&each), key);
        let of_four: Vec<_> = singles.chunks_exact(4).map(mean).collect();
        assert_near(&numbers(&steps(&every_fourth), key), &of_four, 1e-9);
        assert_near(&[mean(&singles[..per_epoch])], &numbers(&each.epochs()[..1], key), 1e-9);
    }
}

#[test]
fn test_every_scores_the_model_of_each_such_epoch_exactly() {
    let sandbox = Sandbox::with(&Papers::new(600));
    let flags = format!("data {FLAGS} --lr 0.0003 --metric roc-auc");
    let printed = sandbox.ok(&format!("train {flags} --epochs 5 --test-every 2 --out run"));
    assert_eq!(tested_epochs(&printed), [2, 4]);
    for epoch in [2, 4] {
        let shorter = sandbox.ok(&format!("train {flags} --epochs {epoch} --eval-every 0"));
        assert_eq!(printed.epochs()[epoch - 1]["test"], shorter.test_score());
        assert_eq!(sandbox.metrics("run")[epoch - 1]["test"], shorter.test_score());
    }
    assert_ne!(printed.epochs()[1]["test"], printed.epochs()[3]["test"]);
}

#[test]
fn logging_and_testing_change_neither_the_weights_nor_the_model_that_is_kept() {
    let sandbox = Sandbox::with(&Papers::new(600));
    let flags = format!("data {FLAGS} --epochs 8 --lr 0.2 --metric roc-auc --eval sampled");
    for (name, storage) in [("memory", ""), ("disk", "--cpu-cache-size 8KiB")] {
        sandbox.ok(&format!("train {flags} {storage} --out plain-{name}"));
        sandbox.ok(&format!("train {flags} {storage} --log-every 3 --test-every 1 --out {name}"));
        let plain = format!("plain-{name}");
        assert_eq!(sandbox.position(name)["best"], sandbox.position(&plain)["best"]);
        assert!(sandbox.weights(name) == sandbox.weights(&plain));
        for (tensor, (_, values)) in sandbox.tensors(name, "checkpoint") {
            let expected = &sandbox.tensors(&plain, "checkpoint")[&tensor].1;
            assert!(values == *expected, "{tensor} differs");
        }
    }
}

#[test]
fn test_scores_pick_no_model_where_there_is_no_validation() {
    let sandbox = Sandbox::with(&Papers::new(300));
    sandbox.ok(&format!("train data {FLAGS} --epochs 3 --eval-every 0 --test-every 1 --out run"));
    assert!(sandbox.position("run")["best"].is_null());
}

#[test]
fn the_intervals_are_kept_with_a_run_and_may_change_on_resume() {
    let sandbox = Sandbox::with(&Papers::new(300));
    sandbox.ok(&format!("train data {FLAGS} --epochs 1 --out run"));
    // An earlier release refuses a config.toml with a key that it does not know.
    for file in ["run/run.json", "run/config.toml"] {
        let text = sandbox.text(file);
        assert!(!text.contains("log-every") && !text.contains("test-every"), "{text}");
    }
    let resume = |flags| sandbox.ok(&format!("train data --out run --resume {flags}"));
    let changed = resume("--epochs 3 --log-every 2 --test-every 3");
    assert!(tested_epochs(&changed) == [3] && !steps(&changed).is_empty());
    let kept = resume("--epochs 6");
    assert!(tested_epochs(&kept) == [6] && !steps(&kept).is_empty());
    assert!(tested_epochs(&resume("--epochs 9 --no-test")).is_empty());

    sandbox.ok(&format!("train data {FLAGS} --epochs 9 --out unbroken"));
    assert!(sandbox.weights("run") == sandbox.weights("unbroken"));
}

#[test]
fn an_interval_that_cannot_take_effect_is_refused() {
    let sandbox = Sandbox::with(&Papers::new(60));
    for (flags, cause) in [
        ("--log-every 0", "--log-every must be at least 1"),
        ("--log-every 18446744073709551615", "--log-every must be at most"),
        ("--log-every -1", "--log-every"),
        ("--test-every 0", "--test-every must be at least 1"),
        ("--test-every 99999999999", "--test-every"),
        ("--test-every 1 --no-test", "contradicts --no-test"),
        ("--log-every 4 --max-steps 3", "no effect on a run of 3 steps"),
        ("--test-every 2 --epochs 1", "no effect on a run of 1 epoch"),
    ] {
        sandbox.fails(&format!("train data {flags}"), 2, &[cause]);
    }
    sandbox.fails("bench data --log-every 1", 2, &["--log-every"]);
    sandbox.ok("train data --test-every 2 --epochs 1 --out run").says("until --resume");

    sandbox.write("nodes.csv", "id,x,label,split\na,1,0,train\nb,2,1,train\nc,3,0,valid\n");
    sandbox.write("edges.csv", "src,dst\na,b\nb,c\n");
    sandbox.ok(
        "import --nodes nodes.csv --edges edges.csv --label label --split-column split --out few",
    );
    sandbox.fails("train few --test-every 1", 2, &["needs labelled test nodes"]);
}

#[test]
fn timing_is_that_of_the_steps_and_whole_epochs_after_the_warm_up() {
    let sandbox = Sandbox::with(&Papers::new(300));
    let printed = sandbox.ok(&format!("train data {FLAGS} --max-steps 53 --log-every 1"));
    printed.says(" per step, ").says(" per epoch\n");
    let per_epoch = printed.lines.iter().position(|line| line["event"] == "epoch").unwrap();
    assert!(53 % per_epoch != 0, "the last epoch should be short");

    let of_steps = numbers(&steps(&printed), "seconds");
    let of_epochs: Vec<f64> = of_steps.chunks_exact(per_epoch).map(|it| it.iter().sum()).collect();
    let last_epoch = *printed.epochs().last().unwrap();
    let timing = &last_epoch["timing"];
    for (key, counted) in [("step_seconds", &of_steps[20..]), ("epoch_seconds", &of_epochs[1..])] {
        let found = [key, &format!("{key}_std")].map(|key| timing[key].as_f64().unwrap());
        assert_near(&found, &[mean(counted), deviation(counted)], 1e-9);
    }
    assert!(timing.get("peak_gpu_gib").is_none() && last_epoch.get("per_rank").is_none());
}

#[test]
fn a_run_of_one_step_has_a_time_per_step_and_no_deviation() {
    let sandbox = Sandbox::with(&Papers::new(300));
    let printed = sandbox.ok(&format!("train data {FLAGS} --max-steps 1"));
    let timing = &printed.says(" per step\n").lines[0]["timing"];
    assert!(timing["step_seconds"].as_f64() > Some(0.0));
    assert!(timing["step_seconds_std"].is_null() && timing["epoch_seconds"].is_null());
}

#[test]
#[ignore = "needs MPI"]
fn several_ranks_log_the_steps_and_tests_of_one_process() {
    let mpi = Launcher::mpich();
    let sandbox = with_parts(&Papers::new(300), &[2]);
    let flags = format!("{FLAGS} --epochs 2 --log-every 3 --test-every 1");
    let one = sandbox.ok(&format!("train data {flags} --out one"));
    for data in ["data", "parts-2"] {
        let two = sandbox.ok_on(&mpi, 2, &format!("train {data} {flags} --out two-{data}"));
        assert_eq!(tested_epochs(&two), [1, 2]);
        assert_same_metrics(&sandbox, [&format!("two-{data}"), "one"]);
        for key in ["step", "loss", "train"] {
            assert_near(&numbers(&steps(&two), key), &numbers(&steps(&one), key), 1e-4);
        }
    }
}

#[test]
#[ignore = "needs MPI"]
fn each_rank_reports_its_own_share_of_an_epoch() {
    let mpi = Launcher::mpich();
    let sandbox = Sandbox::with(&Papers::new(300));
    let examples = sandbox.ok("info data").last()["train"].as_f64().unwrap();
    // An odd batch gives the ranks unequal shares.
    let words = "train data --hidden 8 --batch-size 31 --epochs 2";
    for epoch in sandbox.ok_on(&mpi, 2, words).epochs() {
        let ranks: Vec<_> = epoch["per_rank"].as_array().unwrap().iter().collect();
        assert_eq!(numbers(&ranks, "rank"), [0.0, 1.0]);
        let shares = numbers(&ranks, "examples");
        assert!(shares[0] + shares[1] == examples && shares[0] != shares[1], "{shares:?}");
        assert!(numbers(&ranks, "input_nodes")[1] > shares[1]);
        for stage in ["sample", "load", "compute", "batch_wait", "rank_wait"] {
            let seconds = numbers(&ranks, &format!("{stage}_seconds"));
            assert!(seconds.iter().all(|&it| it > 0.0), "{stage}: {seconds:?}");
        }
        assert_eq!(ranks[1]["peak_gib"].is_number(), cfg!(target_os = "linux"));
    }
    let readable = mpi.start(2, &sandbox.command(&format!("{words} --profile"))).finish();
    assert_eq!(readable.stdout.matches("\n  rank 1: ").count(), 2, "{readable:?}");
}
