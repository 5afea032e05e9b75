//! Edges with weights, features and labels.

use graphmill_base::{Key, Purpose};

use crate::ranks::assert_close;
use crate::sandbox::{Sandbox, assert_same_cells};
use crate::time_graphs::{AS_EDGES, SMALL, shop};

const NODES: u64 = 200;

fn draw(name: &str, number: u64, bound: u64) -> u64 {
    Key::new(Purpose::Generate, number).with_name(name).below(bound)
}

/// With a table of nodes, whose label is their parity.
fn with_nodes() -> Sandbox {
    let sandbox = Sandbox::new();
    let rows: String =
        (0..NODES).map(|node| format!("{node},{}.5,{}\n", draw("x", node, 9), node % 2)).collect();
    sandbox.write("nodes.csv", format!("id,x,label\n{rows}"));
    sandbox
}

#[test]
fn a_whole_weight_counts_as_that_many_edges() {
    let sandbox = with_nodes();
    let mut weighted = String::from("src,dst,w\n");
    let mut repeated = String::from("src,dst\n");
    for edge in 0..3 * NODES {
        // No pair comes twice, in either direction.
        let (source, weight) = (edge % NODES, 1 + draw("weight", edge, 4));
        let pair = format!(
            "{source},{}",
            (source + 1 + edge / NODES * 20 + draw("end", edge, 20)) % NODES
        );
        weighted += &format!("{pair},{weight}\n");
        repeated += &format!("{pair}\n").repeat(weight as usize);
    }
    sandbox.write("weighted.csv", weighted);
    sandbox.write("repeated.csv", repeated);
    sandbox.ok("import --nodes nodes.csv --edges weighted.csv --edge-weight w --out weighted");
    sandbox.ok("import --nodes nodes.csv --edges repeated.csv --out repeated");
    for (number, model) in ["sage", "sage --aggregation sum", "gcn"].into_iter().enumerate() {
        let runs = ["weighted", "repeated"].map(|data| {
            let run = format!("{data}-{number}");
            sandbox.ok(&format!(
                "train {data} {SMALL} --model {model} --num-neighbors -1,-1 --out {run}"
            ));
            sandbox.ok(&format!("predict {run} --probabilities --out {data}-out.csv"));
            run
        });
        assert_close(&sandbox, [&runs[0], &runs[1]], "model/", 1e-4);
        assert_same_cells(
            &sandbox.table("weighted-out.csv").concat(),
            &sandbox.table("repeated-out.csv").concat(),
        );
    }
    sandbox
        .ok(&format!("train weighted {SMALL} --sampler weighted --num-neighbors 2,2"))
        .says("weighted");
    sandbox.fails("predict weighted-0 --data repeated --out out.csv", 1, &["weighted relations"]);
}

#[test]
fn a_label_that_only_the_features_of_edges_tell_is_learned() {
    let sandbox = with_nodes();
    let edge = |edge: u64| {
        let to = edge % NODES;
        format!("{},{to},{}\n", draw("from", edge, NODES), 6 * (to % 2) + draw("amount", edge, 10))
    };
    sandbox.write(
        "edges.csv",
        format!("src,dst,amount\n{}", (0..8 * NODES).map(edge).collect::<String>()),
    );
    sandbox.ok("import --nodes nodes.csv --edges edges.csv --edge-features amount --out data");
    assert!(sandbox.ok("train data --hidden 16 --epochs 10 --metric roc-auc").test_score() > 0.95);
    // A command of the first release still makes the model that it made then.
    let printed = sandbox.ok("import --nodes nodes.csv --edges edges.csv --out plain");
    assert!(printed.last()["relations"][0].get("features").is_none());
}

#[test]
fn a_column_helps_to_predict_its_own_edge_only_if_it_is_known() {
    let sandbox = with_nodes();
    let edge = |edge: u64| {
        let amount = draw("amount", edge, 100);
        format!(
            "{},{},{amount},{}.5\n",
            draw("from", edge, NODES),
            draw("to", edge, NODES),
            2 * amount
        )
    };
    sandbox.write(
        "edges.csv",
        format!("src,dst,amount,fee\n{}", (0..1000).map(edge).collect::<String>()),
    );
    let score = |flag: &str| {
        sandbox.ok(&format!(
            "import --edges edges.csv --edge-label fee --numbers amount {flag} amount --out data"
        ));
        sandbox.ok("train data --hidden 16 --epochs 10 --metric r2").test_score()
    };
    assert!(score("--edge-features") < 0.1);
    assert!(score("--edge-known") > 0.8);
}

#[test]
fn edges_that_are_listed_both_ways_with_one_label_are_warned_of() {
    let sandbox = Sandbox::new();
    let pair = |node: u64| format!("{node},{0},{1}\n{0},{node},{1}\n", node + 1, node % 3);
    sandbox.write("edges.csv", format!("src,dst,kind\n{}", (0..40).map(pair).collect::<String>()));
    sandbox
        .ok("import --edges edges.csv --edge-label kind --out data")
        .says("listed in both directions");
}

#[test]
fn data_of_edges_that_cannot_be_used_is_refused() {
    let sandbox = shop();
    for (flags, status, cause) in [
        ("--edge-weight kind", 1, "line 2"),
        ("--edge-features nothing", 2, "--edge-features \"nothing\""),
        ("--edge-label late --edge-features late", 2, "is the label"),
        ("--edge-label amount --edge-weight amount", 2, "names the label"),
        ("--edge-known amount", 2, "needs --edge-label"),
        ("--edge-features amount --deduplicate", 2, "cannot choose among edges"),
        ("--edge-features amount --relation kind", 2, "does not go with edges that carry data"),
        ("--edge-features amount --task link", 2, "need --edge-time"),
        ("--edge-label late --nodes users.csv --node-time joined", 2, "need --edge-time too"),
    ] {
        sandbox.fails(&format!("import {AS_EDGES} {flags} --out data"), status, &[cause]);
    }
    sandbox.write("signed.csv", "src,dst,w\n1,2,1\n2,3,-1\n");
    sandbox.fails(
        "import --edges signed.csv --edge-weight w --out data",
        1,
        &["line 3", "is no weight"],
    );
    sandbox.fails("import demo --edge-weight w --out data", 2, &["--edge-weight has no effect"]);
}

#[test]
fn the_arrays_of_ogb_and_graphbolt_become_data_of_edges_when_they_are_named() {
    let sandbox = Sandbox::new();
    let rows = |row: fn(u64) -> String| (0..6).map(row).collect::<Vec<_>>().join("\n");
    sandbox.write("ogb/raw/num-node-list.csv", "6");
    sandbox.write("ogb/raw/node-feat.csv", rows(|node| format!("{node}")));
    sandbox.write("ogb/raw/node_year.csv", rows(|node| format!("{}", 2010 + node)));
    sandbox.write("ogb/raw/edge.csv", rows(|node| format!("{node},{}", (node + 1) % 6)));
    sandbox.write("ogb/raw/edge-feat.csv", rows(|edge| format!("{edge},1")));
    sandbox.write("ogb/raw/edge_weight.csv", rows(|edge| format!("{edge}.5")));
    let entry = |domain: &str, name: &str| {
        format!("- {{domain: {domain}, name: {name}, format: csv, path: raw/{name}.csv}}\n")
    };
    let features =
        entry("edge", "edge-feat") + &entry("edge", "edge_weight") + &entry("node", "node_year");
    sandbox.copy_in(&sandbox.path("ogb"), "bolt");
    let graph = "graph: {nodes: [{num: 6}], edges: [{format: csv, path: raw/edge.csv}]}";
    sandbox.write("bolt/metadata.yaml", format!("{graph}\nfeature_data:\n{features}"));
    for source in ["ogb", "bolt"] {
        sandbox.ok(&format!("import {source} --out data")).says("import --edge-features");
        let flags = "--edge-features edge-feat --edge-weight edge_weight --node-time node_year";
        let printed = sandbox.ok(&format!("import {source} {flags} --out data"));
        let relation = &printed.last()["relations"][0];
        assert_eq!((&relation["features"], &relation["weighted"]), (&2.into(), &true.into()));
        assert_eq!(printed.last()["node_types"][0]["times"]["last"], "2015");
        sandbox.fails(
            &format!("import {source} --edge-time year --out data"),
            2,
            &["no such array"],
        );
    }
}
