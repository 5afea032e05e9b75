//! `--label-inputs`: the labels of the training nodes as evidence.

use graphmill_testing::Papers;

use crate::sandbox::Sandbox;

const NODES: usize = 600;
const FLAGS: &str = "--label-inputs --hidden 16 --dropout 0.1 --epochs 30";

fn split_of(node: usize) -> &'static str {
    ["train", "train", "valid", "train", "test"][node % 5]
}

/// Rings of twenty nodes that share a label, with a feature that says nothing of it.
fn import(sandbox: &Sandbox, name: &str, labels: &str, cells: impl Fn(usize) -> String) {
    let row =
        |node: usize| format!("{node},0.{},{},{}\n", node * 7 % 10, split_of(node), cells(node));
    let nodes: String = (0..NODES).map(row).collect();
    let edge = |node: usize| format!("{node},{}\n", node / 20 * 20 + (node + 1) % 20);
    sandbox.write("nodes.csv", format!("id,noise,split,{labels}\n{nodes}"));
    sandbox.write("edges.csv", format!("src,dst\n{}", (0..NODES).map(edge).collect::<String>()));
    sandbox
        .ok(&format!("import --nodes nodes.csv --edges edges.csv --label {labels} --out {name}"));
}

/// A column of labels, and its cell in the ring with a given number.
struct Task {
    labels: &'static str,
    cells: fn(usize) -> String,
}

const TASKS: [Task; 3] = [
    Task { labels: "class", cells: |number| ["a", "b", "c"][number % 3].into() },
    Task { labels: "flags", cells: |number| format!("\"[{}, {}]\"", number % 2, number / 2 % 2) },
    Task { labels: "amount", cells: |number| format!("{}.5", 1000 + number % 4) },
];

#[test]
fn a_label_is_read_off_the_neighbours_where_the_features_say_nothing() {
    for Task { labels, cells } in TASKS {
        let sandbox = Sandbox::new();
        import(&sandbox, "data", labels, |node| cells(node / 20));
        let without = sandbox.ok("train data --encoder --hidden 16 --epochs 30").test_score();
        let with = sandbox.ok(&format!("train data {FLAGS} --out run")).test_score();
        assert!(without < 0.6 && with > 0.9, "{labels}: {without} and {with}");
        assert_eq!(sandbox.ok("evaluate run").test_score(), with);
    }
}

#[test]
fn no_held_out_label_reaches_a_weight_or_a_prediction() {
    for Task { labels, cells } in TASKS {
        let sandbox = Sandbox::new();
        import(&sandbox, "data", labels, |node| cells(node / 20));
        let shift = |node| usize::from(split_of(node) != "train");
        import(&sandbox, "changed", labels, |node| cells(node / 20 + shift(node)));
        for data in ["data", "changed"] {
            sandbox.ok(&format!("train {data} {FLAGS} --epochs 3 --eval-every 0 --out {data}-run"));
            sandbox.ok(&format!("predict {data}-run --out {data}.csv"));
        }
        assert!(sandbox.weights("data-run") == sandbox.weights("changed-run"), "{labels}");
        assert!(sandbox.read("data.csv") == sandbox.read("changed.csv"), "{labels}");
    }
}

/// Were a node's own label shown in training, that would be learned perfectly.
#[test]
fn a_training_node_cannot_read_its_own_label() {
    let sandbox = Sandbox::new();
    import(&sandbox, "data", "class", |node| (TASKS[0].cells)(node * node / 7 + node / 11));
    let printed = sandbox.ok(&format!("train data {FLAGS} --num-neighbors 0,0"));
    let score = printed.epochs().last().unwrap()["train"].as_f64().unwrap();
    assert!(score < 0.55, "{score}");
}

#[test]
fn another_graph_gives_its_own_labels_or_a_warning() {
    let sandbox = Sandbox::with(&Papers::new(100));
    sandbox.add("unlabelled", &Papers { labelled: false, ..Papers::new(100) });
    sandbox.add("amounts", &Papers { targets: 1, ..Papers::new(100) });
    sandbox.add("larger", &Papers::new(150));
    sandbox.ok("train data --label-inputs --epochs 2 --out run");
    assert!(sandbox.ok("predict run --data larger --out a.csv").warnings().is_empty());
    sandbox.ok("predict run --data unlabelled --out b.csv").says("this graph has none");
    sandbox.fails("predict run --data amounts --out c.csv", 1, &["reads the training labels"]);
}

#[test]
fn one_batch_of_all_training_nodes_would_see_no_label_and_is_refused() {
    let sandbox = Sandbox::with(&Papers::new(100));
    sandbox.fails("train data --label-inputs --batch-size 100", 2, &["lower --batch-size"]);
}
