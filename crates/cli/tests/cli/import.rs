//! The OGB and GraphBolt readers, and the cache of imports.

use graphmill_dataset::{Dataset, Labels, Split};
use serde_json::json;

use crate::graphs::{gzip, imported, lists, npy, row};
use crate::sandbox::Sandbox;

const OGB: [(&str, &str); 8] = [
    ("raw/num-node-list", "8\n"),
    ("raw/num-edge-list", "4\n"),
    ("raw/edge", "0,1\n2,1\n1,2\n7,7\n"),
    ("raw/node-feat", "0.5,1\n-1,0\n0,0\n1e-1,2\n0,1\n1,1\n2,0\n0,3\n"),
    ("raw/node-label", "0\n1\n0\n1\n0\n1\n0\n1\n"),
    ("split/random/train", "3\n0\n1\n2\n"),
    ("split/random/valid", "4\n5\n"),
    ("split/random/test", "6\n7\n"),
];

/// The folder `ogb`, with each file passed through `save`.
fn ogb_saved(save: impl Fn(&str) -> Vec<u8>) -> Sandbox {
    let sandbox = Sandbox::new();
    OGB.iter().for_each(|(name, text)| sandbox.write(&format!("ogb/{name}.csv"), save(text)));
    sandbox
}

fn ogb() -> Sandbox {
    ogb_saved(|text| text.into())
}

#[test]
fn an_ogb_folder_is_made_undirected_unless_told_not_to() {
    let sandbox = ogb();
    let dataset = imported(&sandbox, "ogb");
    assert_eq!(lists(&dataset, 0), [&[1][..], &[0, 2], &[1], &[], &[], &[], &[], &[7]]);
    assert_eq!(row(&dataset, 0, 3), [0.1, 2.0]);
    assert_eq!(dataset.task().unwrap().split(Split::Train).unwrap(), [0, 1, 2, 3]);
    let info = sandbox.ok("info data");
    assert_eq!(
        ["nodes", "edges", "features", "classes"].map(|key| &info.last()[key]),
        [8, 5, 2, 2]
    );
    assert_eq!(lists(&imported(&sandbox, "ogb --directed"), 0)[..3], [&[][..], &[0, 2], &[1]]);
}

#[test]
fn files_as_people_save_them_give_the_same_data_set() {
    let expected = imported(&ogb(), "ogb").fingerprint();
    let quoted = |text: &str| {
        text.lines().map(|line| format!("\"{}\"\n", line.replace(',', "\",\""))).collect::<String>()
    };
    type Way<'a> = &'a dyn Fn(&str) -> Vec<u8>;
    let ways: [Way<'_>; 8] = [
        &|text| gzip(text),
        &|text| format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect(),
        &|text| format!("\u{feff}{}", text.replace('\n', "\r\n")).into(),
        &|text| text.replace('\n', "\r").into(),
        &|text| text.trim_end().into(),
        &|text| format!("\n{}\n\n", text.replace(',', " , ")).into(),
        &|text| quoted(text).into(),
        &|text| if text.contains('e') { text.into() } else { text.replace('\n', ".0\n").into() },
    ];
    for (number, save) in ways.into_iter().enumerate() {
        assert_eq!(imported(&ogb_saved(save), "ogb").fingerprint(), expected, "way {number}");
    }
}

#[test]
fn a_bad_file_is_named_with_its_cause_and_nothing_is_left() {
    let features =
        |third: &str| format!("0,0\n0,0\n{third}\n0,0\n0,0\n0,0\n0,0\n0,0\n").into_bytes();
    let cases: [(&str, Vec<u8>, &[&str]); 16] = [
        ("raw/edge", "0,1\n2,1\n1,9\n7,7\n".into(), &["line 3", "node 9", "0 to 7"]),
        ("raw/edge", "0,1\n-1,1\n1,2\n7,7\n".into(), &["line 2", "node -1", "0 to 7"]),
        ("raw/edge", "src,dst\n0,1\n".into(), &["line 1", "no header"]),
        ("raw/edge", "0,1\n".into(), &["1 edges", "says 4"]),
        ("raw/edge", gzip("0,1\n2,1\n1,2\n7,7\n")[..20].into(), &["cut short"]),
        ("raw/edge", b"\x93NUMPY\x01\0".into(), &["binary"]),
        ("split/random/train", "0\n9\n".into(), &["line 2", "node 9", "0 to 7"]),
        ("split/random/test", "-1\n".into(), &["node -1", "0 to 7"]),
        ("split/random/valid", "4\n4\n".into(), &["node 4 is listed twice"]),
        ("raw/node-feat", features("0,nan"), &["line 3", "node 2", "column 2", "NaN"]),
        ("raw/node-feat", features("-inf,0"), &["line 3", "infinite"]),
        ("raw/node-feat", features("0"), &["line 3", "1 values"]),
        ("raw/node-feat", "0,0\n".into(), &["1 rows", "8 nodes"]),
        ("raw/node-label", "0\n70000\n".into(), &["line 2", "70000"]),
        ("raw/node-label", "0,\n1,\n".repeat(4).into(), &["the comma that ends each line"]),
        ("raw/num-node-list", "5000000000\n".into(), &["over the limit"]),
    ];
    for (name, contents, causes) in cases {
        let sandbox = ogb();
        sandbox.write(&format!("ogb/{name}.csv"), contents);
        sandbox.fails("import ogb --out data", 1, &[&[name], causes].concat());
        assert_eq!(sandbox.list(""), ["ogb"]);
    }
    let sandbox = ogb();
    std::fs::remove_file(sandbox.path("ogb/raw/edge.csv")).unwrap();
    sandbox.fails("train ogb", 1, &["raw/edge.csv.gz", "missing"]);
    sandbox.fails("train nowhere", 1, &["nowhere", "no such file"]);
}

#[test]
fn float_labels_may_be_nan_but_not_in_the_training_split() {
    let sandbox = ogb();
    sandbox.write("ogb/raw/node-label.csv", "0.0\nNaN\n1.0\nnan\nnan\nnan\nnan\nnan\n");
    sandbox.write("ogb/split/random/train.csv", "0\n2\n");
    assert_eq!(sandbox.ok("info ogb").last()["classes"], 2);
    let printed = sandbox.ok("train ogb --epochs 2");
    assert!(printed.epochs()[1]["loss"].as_f64().unwrap().is_finite());
    assert_eq!(
        *printed.last(),
        json!({"event": "done", "metric": "accuracy", "valid": null, "test": null,
               "baseline": null, "scores": {}})
    );

    sandbox.write("ogb/split/random/train.csv", "0\n1\n2\n");
    sandbox.fails("train ogb", 1, &["train.csv", "node 1 ", "no label"]);
    sandbox.write("ogb/split/random/train.csv", "");
    sandbox.fails("train ogb", 1, &["training split is empty"]);
}

#[test]
fn out_replaces_a_data_set_only_and_only_on_success() {
    let sandbox = ogb();
    sandbox.write("mine/notes.txt", "keep");
    sandbox.fails("import ogb --out mine", 1, &["notes.txt"]);
    sandbox.fails("import ogb --out ogb", 1, &["will not delete"]);
    assert_eq!(sandbox.list("mine"), ["notes.txt"]);

    let before = imported(&sandbox, "ogb").fingerprint();
    sandbox.write("ogb/raw/edge.csv", "0,99\n");
    sandbox.fails("import ogb --out data", 1, &["node 99"]);
    assert_eq!(Dataset::open(&sandbox.path("data")).unwrap().fingerprint(), before);
}

#[test]
fn a_source_is_imported_once_and_again_when_it_changes() {
    let sandbox = ogb();
    sandbox.ok("train ogb --epochs 1 --out ogb/run").says("importing");
    assert!(!sandbox.ok("info ogb").notes.contains("importing"));
    sandbox.write("ogb/split/random/test.csv", "6\n");
    assert_eq!(sandbox.ok("info ogb").says("importing").last()["test"], 1);
    sandbox.fails("evaluate ogb/run", 1, &["changed since training", "--data"]);
    assert_eq!(sandbox.list("ogb"), ["raw", "run", "split"]);
}

#[test]
fn one_of_several_splits_must_be_chosen() {
    let sandbox = ogb();
    sandbox.copy_in(&sandbox.path("ogb/split/random"), "ogb/split/time");
    sandbox.write("ogb/split/time/train.csv", "0\n");
    sandbox.fails("train ogb", 2, &["random, time", "--split-name"]);
    assert_eq!(sandbox.ok("import ogb --split-name time --out data").last()["train"], 1);
}

#[test]
fn a_typed_ogb_folder_gets_reverse_relations() {
    let sandbox = Sandbox::new();
    for (name, text) in [
        ("raw/num-node-dict", "author,paper\n2,3\n"),
        ("raw/triplet-type-list", "author,writes,paper\n"),
        ("raw/relations/author___writes___paper/edge", "0,2\n1,2\n1,0\n"),
        ("raw/node-feat/paper/node-feat", "1\n2\n3\n"),
        ("raw/node-label/paper/node-label", "0,1\n1,1\n0,0\n"),
        ("split/time/paper/train", "0\n"),
        ("split/time/paper/valid", "1\n"),
        ("split/time/paper/test", "2\n"),
    ] {
        sandbox.write(&format!("ogb/{name}.csv.gz"), gzip(text));
    }
    let dataset = imported(&sandbox, "ogb");
    assert_eq!(
        [0, 1].map(|id| dataset.triplet(id)),
        ["author:writes:paper", "paper:rev_writes:author"]
    );
    assert_eq!(lists(&dataset, 0), [&[1][..], &[], &[0, 1]]);
    assert_eq!(lists(&dataset, 1), [&[2][..], &[0, 2]]);
    assert!(matches!(
        dataset.task().unwrap().labels(),
        Labels::Flags { values: [0, 1, 1, 1, 0, 0], width: 2 }
    ));
}

#[test]
fn a_typed_graphbolt_folder_is_taken_as_stored() {
    let sandbox = Sandbox::new();
    let metadata = "\
dataset_name: shop
graph:
  nodes:
  - {type: user, num: 3}
  - {type: item, num: 2}
  edges:
  - {type: 'user:buys:item', format: numpy, path: buys.npy}
  - {type: 'user:follows:user', format: csv, path: follows.csv}
feature_data:
- {domain: node, type: item, name: feat, format: numpy, path: item.npy}
tasks:
- num_classes: 4
  train_set:
  - type: user
    data:
    - {name: seeds, format: numpy, path: seeds.npy}
    - {name: labels, format: numpy, path: labels.npy}
";
    sandbox.write("shop/metadata.yaml", metadata);
    sandbox.write("shop/buys.npy", npy(&[2, 3], &[0_i64, 2, 1, 1, 1, 0]));
    sandbox.write("shop/follows.csv", "0,1\n");
    sandbox.write("shop/item.npy", npy(&[2, 2], &[1.0_f64, 2.0, 3.0, 4.0]));
    sandbox.write("shop/seeds.npy", npy(&[2], &[2_i32, 0]));
    sandbox.write("shop/labels.npy", npy(&[2], &[3_i64, 1]));
    let dataset = imported(&sandbox, "shop");
    assert_eq!(lists(&dataset, 0), [&[1][..], &[0, 2]]);
    assert_eq!(lists(&dataset, 1), [&[][..], &[0], &[]]);
    assert_eq!(row(&dataset, 1, 1), [3.0, 4.0]);
    assert!(matches!(dataset.task().unwrap().labels(), Labels::Classes([1, -1, 3])));

    // Nothing points at the training nodes, and their features can only come against the edges.
    sandbox.ok("train shop --epochs 1").says("100% of the training nodes have no incoming edge");
    let derived = sandbox.list("cache/derived");
    let means = sandbox.read(&format!("cache/derived/{}/features.npy", derived[0]));
    assert_eq!(means, npy(&[3, 2], &[3.0_f32, 4.0, 1.0, 2.0, 3.0, 4.0]));

    sandbox.write("shop/item.npy", &npy(&[2, 2], &[1.0_f64, 2.0, 3.0, 4.0])[..4100]);
    sandbox.fails("train shop", 1, &["item.npy"]);
}

#[test]
fn a_newer_source_is_imported_in_the_direction_of_training() {
    let sandbox = ogb();
    imported(&sandbox, "ogb --directed");
    sandbox.ok("train data --epochs 2 --out run");
    sandbox.ok("info ogb").says("made undirected");
    sandbox.ok("predict run --probabilities --out own.csv");
    sandbox.ok("predict run --probabilities --out newer.csv --data ogb").says("taken as stored");
    assert_eq!(sandbox.text("newer.csv"), sandbox.text("own.csv"));
}

#[test]
fn labels_and_splits_that_spoil_a_score_are_warned_of() {
    let sandbox = ogb();
    sandbox.write("ogb/raw/node-label.csv", "1\n1\n1\n1\n1\n1\n2\n1\n");
    sandbox.ok("train ogb --epochs 1").says("all training nodes have the same label");
    sandbox.write("ogb/split/random/train.csv", "0\n1\n2\n3\n6\n7\n");
    let printed = sandbox.ok("train ogb --epochs 1");
    printed.says("2 test nodes are training nodes too").says("do not define average-precision");
}
