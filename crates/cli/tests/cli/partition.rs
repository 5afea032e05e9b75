//! `partition`, and `info` on parts. The method has its own tests in `crates/partition`.

use std::fs;

use graphmill::{Context, ErrorKind, Event, PartitionOptions};
use graphmill_testing::Papers;
use serde_json::Value;

use crate::sandbox::Sandbox;

fn typed() -> Sandbox {
    Sandbox::with(&Papers { typed: true, ..Papers::new(300) })
}

fn column(info: &Value, key: &str) -> Vec<Value> {
    info["partitioning"]["parts"].as_array().unwrap().iter().map(|it| it[key].clone()).collect()
}

fn sum(info: &Value, key: &str) -> u64 {
    column(info, key).iter().map(|it| it.as_u64().unwrap()).sum()
}

fn text(sandbox: &Sandbox, words: &str) -> String {
    String::from_utf8(sandbox.command(words).output().unwrap().stdout).unwrap()
}

#[test]
fn the_parts_add_up_are_even_and_cut_less_than_random_ones() {
    let sandbox = typed();
    let whole = sandbox.ok("info data").last().clone();
    let [random, metis] = ["random", "metis"].map(|method| {
        let printed = sandbox.ok(&format!("partition data --parts 3 --out p --method {method}"));
        let info = printed.last();
        assert_eq!((printed.lines.len(), printed.notes.as_str()), (1, ""));
        for key in ["nodes", "edges", "train"] {
            assert_eq!((&info[key], &sum(info, key).into()), (&whole[key], &whole[key]), "{key}");
        }
        assert_eq!(info, sandbox.ok("info p --verify").says("matches its checksum").last());
        ["cut", "node_balance", "train_balance"]
            .map(|key| info["partitioning"][key].as_f64().unwrap())
    });
    assert!(random[0] > 0.6 && metis[0] < 0.2, "{random:?} {metis:?}");
    assert!(random[1..].iter().chain(&metis[1..]).all(|&balance| balance <= 1.03));
    assert_eq!(sandbox.list("p"), ["common", "part-0", "part-1", "part-2"]);
}

#[test]
fn the_seed_decides_and_the_threads_and_memory_do_not() {
    let sandbox = typed();
    let manifest = |flags: &str| {
        sandbox.ok(&format!("partition data --parts 4 --out p {flags}"));
        sandbox.text("p/common/manifest.json")
    };
    let first = manifest("--threads 1");
    assert_eq!(first, manifest("--threads 3 --memory 80MiB --seed 0"));
    assert_ne!(first, manifest("--seed 1"));
}

#[test]
fn info_describes_the_parts_that_are_here() {
    let sandbox = typed();
    let said = text(&sandbox, "partition data --parts 3 --out p");
    assert!(said.contains("edges join two parts") && said.contains("training nodes 1.0"), "{said}");
    fs::remove_dir_all(sandbox.path("p/part-1")).unwrap();
    let printed = sandbox.ok("info p --verify");
    assert_eq!(column(printed.last(), "present"), [true, false, true]);
    let said = text(&sandbox, "info p");
    assert!(said.contains("3, 2 of them here") && said.contains("not here"), "{said}");

    sandbox.fails("info p/common", 1, &["the common folder", "the folder above"]);
    sandbox.fails("info p/part-0", 1, &["one part", "the folder above"]);
    sandbox.fails("partition p --parts 2 --out q", 1, &["parts already"]);
    let mut bytes = sandbox.read("p/part-2/nodes-0.features.npy");
    bytes[4096] ^= 1;
    sandbox.write("p/part-2/nodes-0.features.npy", bytes);
    sandbox.fails("info p --verify", 1, &["part-2/nodes-0.features.npy", "partition again"]);
    let manifest = sandbox.text("p/common/manifest.json");
    sandbox.write("p/common/manifest.json", manifest.replace("\"version\": 1", "\"version\": 99"));
    sandbox.fails("info p", 1, &["version 99", "upgrade"]);
}

#[test]
fn any_count_up_to_the_nodes_works_and_metis_stays_silent() {
    let sandbox = Sandbox::with(&Papers::new(12));
    assert_eq!(sandbox.ok("partition data --parts 1 --out p").last()["partitioning"]["cut"], 0.0);
    for parts in [11, 12] {
        // `ok` parses every line of the output as JSON.
        let printed = sandbox.ok(&format!("partition data --parts {parts} --out p"));
        assert!(!column(printed.says("own none of the").last(), "nodes").contains(&0.into()));
    }
    sandbox.fails("partition data --parts 13 --out p", 2, &["--parts 13", "12 nodes"]);
    sandbox.fails("partition data --parts 0 --out p", 2, &["--parts must be from 1"]);
    sandbox.add("bare", &Papers { labelled: false, connected: 20, ..Papers::new(60) });
    assert_eq!(sum(sandbox.ok("partition bare --parts 2 --out p").last(), "nodes"), 60);
}

#[test]
fn a_wrong_place_or_too_little_memory_is_refused_and_nothing_is_lost() {
    let sandbox = typed();
    sandbox.write("mine/notes.txt", "kept");
    for (flags, cause) in [
        ("--out data", "a folder outside"),
        ("--out data/parts", "a folder outside"),
        ("--out mine", "'notes.txt', which partition will not delete"),
        ("--out mine/notes.txt", "this is a file"),
        ("--out p --memory 1MiB", "--memory leaves"),
    ] {
        sandbox.fails(&format!("partition data --parts 2 {flags}"), 1, &[cause]);
    }
    assert_eq!(sandbox.list("."), ["data", "mine"]);
    assert_eq!(sandbox.text("mine/notes.txt"), "kept");
    sandbox.ok("info data --verify");
}

#[test]
fn a_stop_at_any_stage_leaves_the_earlier_parts() {
    let sandbox = typed();
    sandbox.ok("partition data --parts 3 --out p --method random");
    let before = sandbox.text("p/common/manifest.json");
    for last in ["reversing edges", "dividing the clusters", "refining", "writing features"] {
        let context = Context::new(Some(1)).unwrap();
        let stop = context.stop_flag();
        let context = context.on_event(move |event| {
            if matches!(event, Event::Progress { stage, .. } if stage.starts_with(last)) {
                stop.store(true, std::sync::atomic::Ordering::Relaxed);
            }
        });
        let (data, out) = (sandbox.path("data"), sandbox.path("p"));
        let result = graphmill::partition(&context, &data, 2, &out, &PartitionOptions::default());
        assert_eq!(result.unwrap_err().kind(), ErrorKind::Interrupted, "{last}");
        assert_eq!(sandbox.list("."), ["data", "p"]);
        assert_eq!(sandbox.text("p/common/manifest.json"), before);
    }
}
