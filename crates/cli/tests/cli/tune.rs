//! `graphmill tune`.

use std::io::{BufRead, BufReader};
use std::process::Stdio;

use graphmill_testing::Papers;
use graphmill_testing::mpi::Launcher;
use serde_json::Value;

use crate::sandbox::{Printed, Sandbox};

/// Short trials of a small model.
const QUICK: &str = "--hidden 8 --epochs 6";

/// Labelled users without features, and the items that they have bought.
const SHOP: &str = r#"
nodes = [
    { type = "user", file = "users.csv", id = "id", label = "y" },
    { type = "item", file = "items.csv", id = "id" },
]
edges = [{ type = "user:bought:item", file = "bought.csv", src = "src", dst = "dst" }]
"#;

fn events<'a>(printed: &'a Printed, event: &str) -> Vec<&'a Value> {
    printed.lines.iter().filter(|line| line["event"] == event).collect()
}

/// The table of a search's trials, without their times.
fn trials(sandbox: &Sandbox, run: &str) -> Vec<Vec<String>> {
    let mut rows = sandbox.table(&format!("{run}/trials.csv"));
    assert_eq!(rows[0][6], "seconds");
    rows.iter_mut().for_each(|row| drop(row.remove(6)));
    rows
}

#[test]
fn it_leaves_the_run_that_its_command_makes() {
    let sandbox = Sandbox::with(&Papers::new(120));
    let printed = sandbox.ok("tune data --trials 4 --hidden 8 --out run");
    let tried = events(&printed, "trial");
    let best = tried.iter().filter_map(|trial| trial["valid"].as_f64()).fold(0.0, f64::max);
    assert_eq!((tried.len(), &printed.last()["valid"]), (4, &best.into()));
    assert!(tried[3]["idea"].as_str().unwrap().ends_with("trained for longer"));
    assert!(printed.last()["baseline"].as_f64() < printed.last()["test"].as_f64());

    let tuned = events(&printed, "tuned")[0];
    assert!(tuned["without_edges"]["test"].as_f64().unwrap() < printed.test_score());
    let command = tuned["command"].as_str().unwrap();
    let again = sandbox.ok(&format!("{} --out again", command.strip_prefix("graphmill ").unwrap()));
    assert_eq!(again.last(), printed.last());
    sandbox.assert_same_run("run", "again");

    assert_eq!(sandbox.ok("evaluate run").last(), printed.last());
    assert_eq!(trials(&sandbox, "run").len(), 5);
    assert!(!sandbox.path("run/trials").exists());
    let report = sandbox.text("run/report.html");
    assert!(report.contains(command) && report.contains("What the graph adds"));
}

#[test]
fn given_flags_stay_fixed_and_poor_trials_are_dropped() {
    let sandbox = Sandbox::with(&Papers { typed: true, ..Papers::new(150) });
    let printed =
        sandbox.ok(&format!("tune data {QUICK} --model rgcn --lr 0.004 --trials 14 --out run"));
    let tried = events(&printed, "trial");
    let mut commands: Vec<_> = tried.iter().map(|trial| trial["flags"].as_str().unwrap()).collect();
    for flags in ["--model rgcn --hidden 8 ", "--epochs 6 --lr 0.004 "] {
        assert!(commands.iter().all(|command| command.contains(flags)), "{commands:?}");
    }
    commands.sort_unstable();
    commands.dedup();
    assert_eq!(commands.len(), 14);
    let dropped = tried.iter().find(|trial| trial["end"] == "dropped").unwrap();
    assert!([3, 12].contains(&dropped["steps"].as_u64().unwrap()), "{dropped}");
}

#[test]
fn an_error_is_made_small_and_not_large() {
    let sandbox = Sandbox::with(&Papers { targets: 1, ..Papers::new(120) });
    let printed = sandbox.ok(&format!("tune data {QUICK} --metric mae --trials 3 --out run"));
    let scores = events(&printed, "trial").into_iter().filter_map(|trial| trial["valid"].as_f64());
    assert_eq!(printed.last()["valid"], scores.fold(f64::INFINITY, f64::min));
}

#[test]
fn the_test_labels_have_no_say() {
    let sandbox = Sandbox::new();
    let edges: String = (0..90).map(|node| format!("{node},{}\n", (node + 6) % 90)).collect();
    sandbox.write("edges.csv", format!("src,dst\n{edges}"));
    for (name, flip) in [("a", 0), ("b", 1)] {
        let row = |node: usize| {
            let split = ["train", "valid", "test"][node / 2 % 3];
            let label = (node + if split == "test" { flip } else { 0 }) % 2;
            format!("{node},{}.{},{split},{label}\n", node % 2, node % 7)
        };
        sandbox
            .write("nodes.csv", format!("id,x,split,y\n{}", (0..90).map(row).collect::<String>()));
        sandbox.ok(&format!("import --nodes nodes.csv --edges edges.csv --label y --out {name}"));
        sandbox.ok(&format!("tune {name} {QUICK} --trials 8 --out {name}-run"));
    }
    assert_eq!(trials(&sandbox, "a-run"), trials(&sandbox, "b-run"));
    assert!(sandbox.weights("a-run") == sandbox.weights("b-run"));
}

#[test]
fn a_search_that_is_killed_or_extended_ends_as_one_that_was_not() {
    let sandbox = Sandbox::with(&Papers::new(300));
    let search = "tune data --hidden 8 --epochs 20 --trials 9";
    sandbox.ok(&format!("{search} --out whole"));

    let mut command = sandbox.command(&format!("{search} --out killed"));
    let mut child = command.stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
    BufReader::new(child.stdout.take().unwrap()).lines().nth(1).unwrap().unwrap();
    child.kill().unwrap();
    child.wait().unwrap();
    sandbox.fails("evaluate killed", 1, &["go on with tune --resume"]);
    sandbox.fails(&format!("{search} --out killed"), 1, &["go on with --resume"]);
    sandbox.fails("tune data --hidden 4 --out killed --resume", 2, &["begun with --hidden 8"]);
    sandbox.ok("tune data --out killed --resume --threads 1").says("resuming after trial");

    sandbox.ok(&format!("{search} --trials 2 --out extended"));
    sandbox.ok("tune data --trials 9 --out extended --resume");
    assert!(events(&sandbox.ok("tune data --out extended --resume"), "trial").is_empty());
    for run in ["killed", "extended"] {
        assert_eq!(trials(&sandbox, run), trials(&sandbox, "whole"));
        sandbox.assert_same_run(run, "whole");
    }
}

#[test]
fn resuming_loses_no_model_and_no_file() {
    let sandbox = Sandbox::with(&Papers::new(120));
    sandbox.ok(&format!("tune data {QUICK} --schedule constant --trials 2 --out run"));
    std::fs::create_dir(sandbox.path("run/trials")).unwrap();
    sandbox.write("run/trials/notes.txt", "mine");
    sandbox.ok("tune data --out run --resume");
    assert_eq!(sandbox.text("run/trials/notes.txt"), "mine");

    sandbox.ok("train data --out run --resume --epochs 9");
    assert!(!sandbox.text("run/report.html").contains("What the graph adds"));
    sandbox.fails("tune data --out run --resume --trials 4", 1, &["has been trained further"]);
    std::fs::remove_file(sandbox.path("run/run.json")).unwrap();
    sandbox.fails("tune data --out run --resume", 1, &["the best so far, is no longer here"]);
}

#[test]
fn a_search_that_had_too_little_memory_goes_on_with_more() {
    let sandbox = Sandbox::with(&Papers::new(60));
    let search = format!("tune data {QUICK} --trials 2 --out run --resume");
    sandbox.fails(&format!("{search} --memory 1MiB"), 1, &["no trial came to its end"]);
    assert_eq!(events(&sandbox.ok(&search), "trial").len(), 2);
}

#[test]
fn the_search_fits_itself_to_the_flags_or_says_what_it_leaves_out() {
    let sandbox = Sandbox::with(&Papers::new(120));
    let tuned =
        |flags: &str, out: &str| sandbox.ok(&format!("tune data --epochs 1 {flags} --out {out}"));
    let of_heads = tuned("--heads 3 --trials 1 --calibrate", "heads");
    let command = events(&of_heads, "tuned")[0]["command"].as_str().unwrap();
    assert!(command.contains("--model gat --hidden 129 --heads 3"), "{command}");
    sandbox.ok(command.strip_prefix("graphmill ").unwrap());

    tuned("--hidden 6 --trials 6", "narrow").says("not tried: gat, 2 layers of 6");
    tuned("--config heads/config.toml --trials 30", "fixed").says("no other model is left to try");
}

#[test]
fn nodes_without_features_learn_nothing_without_edges() {
    let sandbox = Sandbox::new();
    let users: String = (0..120).map(|user| format!("u{user},{}\n", user % 2)).collect();
    let items: String = (0..10).map(|item| format!("i{item},{}.5\n", item % 2)).collect();
    let bought: String = (0..120).map(|user| format!("u{user},i{}\n", user % 10)).collect();
    sandbox.write("users.csv", format!("id,y\n{users}"));
    sandbox.write("items.csv", format!("id,x\n{items}"));
    sandbox.write("bought.csv", format!("src,dst\n{bought}"));
    sandbox.write("shop.toml", SHOP);
    let printed = sandbox.ok("tune shop.toml --hidden 16 --epochs 60 --trials 2 --out run");
    let alone = events(&printed, "tuned")[0]["without_edges"]["test"].as_f64().unwrap();
    assert!(printed.test_score() > 0.95 && alone < 0.75, "{alone}");
}

#[test]
fn a_trial_that_diverges_does_not_end_the_search() {
    let sandbox = Sandbox::with(&Papers::new(120));
    let printed = sandbox.ok("tune data --hidden 8 --epochs 20 --lr 1e6 --trials 5 --out run");
    printed.says("trial 2 is given up, and the search goes on: the ");
    let tried = events(&printed, "trial");
    assert_eq!((tried.len(), &tried[1]["end"]), (5, &"diverged".into()));
    sandbox.ok("predict run --out labels.csv");
    let all = "tune data --hidden 8 --epochs 20 --lr 1e30 --trials 2 --out hopeless";
    sandbox.fails(all, 1, &["no trial came to its end", "lower --lr"]);
}

#[test]
fn what_cannot_be_searched_is_refused_and_leaves_nothing() {
    let sandbox = Sandbox::with(&Papers { typed: true, ..Papers::new(60) });
    sandbox.add("unlabelled", &Papers { labelled: false, ..Papers::new(60) });
    for (flags, cause) in [
        ("--trials 0", "from 1 to 1000"),
        ("--runs 2", "keeps one model"),
        ("--test-every 1", "takes no --test-every"),
        ("--eval-every 0", "chooses by validation"),
        ("--model gcn", "needs one node type"),
        ("--metric r2", "cannot score"),
        ("--gpus 2", "one process"),
    ] {
        sandbox.fails(&format!("tune data --out run {flags}"), 2, &[cause]);
    }
    sandbox.fails("tune unlabelled --out run", 1, &["tune needs labels"]);
    assert!(!sandbox.path("run").exists());

    sandbox.ok("train data --epochs 1 --out run").says("`graphmill tune` searches");
    sandbox.fails("tune data --out run --resume", 1, &["a run of train, and no search"]);
}

#[test]
#[ignore = "needs MPI"]
fn several_ranks_are_refused() {
    let sandbox = Sandbox::with(&Papers::new(60));
    let outcome = Launcher::mpich().start(2, &sandbox.command("tune data --out run")).finish();
    assert!(outcome.stderr.contains("tune is the work of one process"), "{}", outcome.stderr);
    assert_eq!(outcome.status, Some(2));
}
