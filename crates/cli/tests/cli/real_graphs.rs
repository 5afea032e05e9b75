//! Accuracy on public graphs against PyG 2.7's. `GRAPHMILL_TEST_GRAPHS` names the folder that has them.

use std::collections::HashMap;
use std::path::Path;

use graphmill_dataset::{Dataset, Labels, TimeScale};

use crate::sandbox::Sandbox;

/// The settings that PyG's figures were measured with.
const REFERENCE: &str =
    "--hidden 64 --num-neighbors 10,10 --dropout 0.5 --lr 0.01 --weight-decay 5e-4 --epochs 30";

fn with_graph(name: &str) -> Sandbox {
    let graphs = std::env::var_os("GRAPHMILL_TEST_GRAPHS").expect("GRAPHMILL_TEST_GRAPHS is set");
    let sandbox = Sandbox::new();
    std::os::unix::fs::symlink(Path::new(&graphs).join(name), sandbox.path("graph")).unwrap();
    sandbox
}

fn percent(sandbox: &Sandbox, flags: &str) -> f64 {
    100.0 * sandbox.ok(&format!("train graph {flags}")).test_score()
}

/// `figures` are PyG's test accuracies, SAGE's first.
fn check(name: &str, figures: &[(&str, f64)]) {
    let sandbox = with_graph(name);
    for (model, figure) in figures {
        let found = percent(&sandbox, &format!("--model {model} {REFERENCE} --runs 5"));
        assert!(found >= figure - 1.5, "{name}, {model}: {found:.1} against {figure}");
    }
    let found = percent(&sandbox, "");
    assert!(found >= figures[0].1 - 2.0, "{name} with no flags: {found:.1}");
}

#[test]
#[ignore = "needs the public graphs"]
fn cora() {
    check("cora", &[("sage", 78.4), ("gcn", 80.7), ("gat", 79.1)]);
}

#[test]
#[ignore = "needs the public graphs"]
fn citeseer() {
    check("citeseer", &[("sage", 67.1)]);
}

#[test]
#[ignore = "needs the public graphs"]
fn pubmed() {
    check("pubmed", &[("sage", 76.2), ("gcn", 78.0), ("gat", 76.8)]);
}

#[test]
#[ignore = "needs the public graphs"]
fn amazon_computers() {
    check("amazon-computers", &[("sage", 88.0)]);
}

#[test]
#[ignore = "needs the public graphs"]
fn acm() {
    check("acm", &[("sage", 89.6)]);
}

#[test]
#[ignore = "needs the public graphs"]
fn imdb() {
    check("imdb", &[("sage", 55.9)]);
}

#[test]
#[ignore = "needs the public graphs"]
fn coauthor_physics_comes_near_its_published_figure_with_no_flags() {
    let sandbox = with_graph("coauthor-physics");
    assert!(percent(&sandbox, "") >= 97.2 - 2.0);
}

#[test]
#[ignore = "needs the public graphs"]
fn pcg_beats_a_model_that_ignores_edges() {
    let sandbox = with_graph("pcg");
    let [with, without] =
        ["--runs 3", "--runs 3 --num-neighbors 0,0"].map(|flags| percent(&sandbox, flags));
    assert!(with > without + 1.0, "ROC AUC {with:.1} with edges, {without:.1} without");
}

/// Imports published tables in one command, trains with no flags, and compares the predictions
/// with the table, whose rows have the id first and the label last.
fn check_tables(name: &str, nodes: &str, flags: &str, least: f64) {
    let sandbox = with_graph(&format!("tables/{name}"));
    let imported = sandbox.ok(&format!("import --nodes graph/{nodes} {flags} --out data"));
    assert_eq!(imported.warnings(), [""; 0]);
    let found = 100.0 * sandbox.ok("train data --out run").test_score();
    assert!(found >= least, "{name}: {found:.1}");
    sandbox.ok("predict run --out labels.csv");
    let (table, predicted) = (sandbox.text(&format!("graph/{nodes}")), sandbox.table("labels.csv"));
    let rows: Vec<Vec<_>> = table
        .lines()
        .filter(|it| !it.starts_with("id,"))
        .map(|it| it.split([',', '\t']).collect())
        .collect();
    assert!(rows.iter().map(|it| it[0]).eq(predicted[1..].iter().map(|it| &it[0])));
    let right =
        rows.iter().zip(&predicted[1..]).filter(|(row, it)| row[row.len() - 1] == it[1]).count();
    assert!(100.0 * right as f64 >= least * rows.len() as f64);
}

#[test]
#[ignore = "needs the public graphs"]
fn tables_of_cora() {
    check_tables("cora-linqs", "cora.content", "--edges graph/cora.cites --label -1", 85.0);
}

#[test]
#[ignore = "needs the public graphs"]
fn tables_of_facebook() {
    let flags =
        "--edges graph/facebook_edges.csv --node-features graph/facebook.json --label page_type";
    check_tables("facebook-musae", "facebook_target.csv", flags, 90.0);
}

#[test]
#[cfg(feature = "gpu")]
#[ignore = "needs the public graphs"]
fn cora_trains_on_a_gpu_to_the_accuracy_of_the_cpu() {
    let sandbox = with_graph("cora");
    let flags =
        "train graph --model gcn --hidden 64 --num-neighbors 10,10 --epochs 30 --eval-every 0";
    let [on_cpu, on_gpu] =
        ["", crate::sandbox::gpu()].map(|it| sandbox.ok(&format!("{flags} {it}")).test_score());
    assert!(on_cpu > 0.75 && (on_gpu - on_cpu).abs() <= 0.005, "{on_gpu} against {on_cpu}");
}

#[test]
#[ignore = "needs the public graphs"]
fn no_public_graph_gets_a_warning() {
    let names =
        ["acm", "amazon-computers", "citeseer", "cora", "imdb", "minesweeper", "pcg", "pubmed"];
    for name in names {
        assert_eq!(with_graph(name).ok("import graph --out data").warnings(), [""; 0], "{name}");
    }
}

/// A full-batch SAGE gets an R² of 0.59 on this split.
#[test]
#[ignore = "needs the public graphs"]
fn county_elections() {
    let sandbox = with_graph("tables/county");
    sandbox.ok(
        "import --nodes graph/nodes_2012.csv --edges graph/edges.csv --label election --out data",
    );
    let found = sandbox.ok("train data --runs 3").test_score();
    assert!(found >= 0.57, "{found}");
}

#[test]
#[ignore = "needs the public graphs"]
fn links_of_cora() {
    let tables =
        "--edges graph/links/cora/edges.csv.gz --negatives graph/links/cora/negatives.csv.gz";
    let sandbox = with_graph("");
    sandbox.ok(&format!("import graph/cora {tables} --task link --out data"));
    let found = sandbox.ok("train data").test_score();
    assert!(found >= 0.923, "{found}");
}

#[test]
#[ignore = "needs the public graphs"]
fn a_relbench_folder_is_forecast_with_no_flags() {
    let sandbox = with_graph("databases/f1-relbench3");
    sandbox.ok("import graph --task-name driver-top3 --out data");
    assert!(sandbox.ok("train data --max-steps 60 --out run").test_score() >= 0.88);
    assert!(sandbox.ok("evaluate run --as-of 2010-01-01").test_score() >= 0.755);
}

#[test]
#[ignore = "needs the public graphs"]
fn a_forecast_has_the_labels_of_relbench() {
    let sandbox = with_graph("databases/f1");
    let schema = r#"
        valid-from = 2005-01-01
        test-from = 2010-01-01
        nodes = [
            { type = "drivers", file = "graph/db/drivers.csv.gz", id = "driverId" },
            { type = "results", file = "graph/db/results.csv.gz", time = "date", foreign-keys = { driverId = "drivers" } },
        ]
        forecast = { type = "drivers", events = "results", target = "mean(positionOrder)", horizon = "60d" }
    "#;
    sandbox.write("f1.toml", schema);
    sandbox.ok("import f1.toml --out data");
    let dataset = Dataset::open(&sandbox.path("data")).unwrap();
    let task = dataset.task().unwrap();
    let timed = task.examples.timed().unwrap();
    let Labels::Amounts { values, .. } = task.labels() else {
        panic!("the labels are not amounts");
    };
    let key = |at: usize| {
        [timed.nodes()[at].to_string(), TimeScale::Calendar.show(timed.times.values()[at])]
    };
    let made: HashMap<_, _> = (0..values.len()).map(|at| (key(at), values[at])).collect();
    let theirs = sandbox.table("graph/tasks/driver-position.csv").split_off(1);
    assert_eq!(theirs.len(), 8712);
    for row in theirs {
        let ours = made[&[row[0].clone(), row[1].clone()]];
        assert!((ours - row[2].parse::<f64>().unwrap()).abs() < 1e-9, "{row:?}: {ours}");
    }
}

#[test]
#[ignore = "needs the public graphs"]
fn the_signs_of_bitcoin_alpha() {
    let sandbox = with_graph("links/bitcoin-alpha");
    sandbox.ok(
        "import --edges graph/ratings.csv.gz --edge-label sign --edge-features rating --out data",
    );
    assert!(sandbox.ok("train data --epochs 3").test_score() >= 0.903);
}
