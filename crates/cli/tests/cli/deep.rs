//! Deep models, R-GAT and the optimiser's settings.

use graphmill_testing::Papers;
use serde_json::Value;

use crate::sandbox::Sandbox;

#[test]
fn residuals_let_many_layers_learn() {
    let sandbox = Sandbox::with(&Papers::new(400));
    let flags = "--hidden 16 --num-neighbors 2 --num-layers 20 --epochs 40";
    let plain = sandbox.ok(&format!("train data {flags}")).test_score();
    let deep = sandbox.ok(&format!("train data --recipe deep {flags}")).test_score();
    assert!(plain < 0.5 && deep > 0.85, "{plain} and {deep}");
}

#[test]
fn rgat_learns_a_typed_graph_and_has_no_weight_on_a_node_itself() {
    let sandbox = Sandbox::with(&Papers { typed: true, ..Papers::new(400) });
    let flags = "--recipe rgat --hidden 16 --num-neighbors 5,5 --lr 0.02 --epochs 30 --out run";
    assert!(sandbox.ok(&format!("train data {flags}")).test_score() > 0.85);
    let weights = sandbox.weights("run");
    let of_last_layer = weights.keys().filter(|name| name.starts_with("convs.1.author__writes"));
    let parts: Vec<_> = of_last_layer.map(|name| name.splitn(4, '.').last().unwrap()).collect();
    assert_eq!(parts, ["att_dst", "att_src", "bias", "lin.weight"]);
    assert_eq!(weights["head.weight"].0, [3, 16]);
}

#[test]
fn a_stage_of_a_recipe_can_be_turned_off_and_its_layers_counted_anew() {
    let sandbox = Sandbox::with(&Papers::new(60));
    let flags = "--recipe deep --feed-forward=false --num-layers 5 --hidden 4 --max-steps 1";
    sandbox.ok(&format!("train data {flags} --out run")).says("5 layers");
    assert!(!sandbox.weights("run").keys().any(|name| name.starts_with("feed_forward")));
    sandbox.ok("train data --config run/config.toml --out again");
    sandbox.assert_same_run("run", "again");
}

#[test]
fn embeddings_are_what_the_head_reads() {
    let sandbox = Sandbox::with(&Papers::new(60));
    sandbox.ok("train data --recipe deep --hidden 6 --epochs 2 --out run");
    sandbox.ok("predict run --embeddings --out embeddings.csv");
    sandbox.ok("predict run --probabilities --out probabilities.csv");
    let last_cells = |file: &str, count: usize| -> Vec<f32> {
        let row = &sandbox.table(file)[1];
        row[row.len() - count..].iter().map(|cell| cell.parse().unwrap()).collect()
    };
    let embedding = last_cells("embeddings.csv", 6);
    let probabilities = last_cells("probabilities.csv", 3);
    let weights = sandbox.weights("run");
    let logit = |class: usize| {
        let row = &weights["head.weight"].1[6 * class..][..6];
        weights["head.bias"].1[class] + row.iter().zip(&embedding).map(|(a, b)| a * b).sum::<f32>()
    };
    assert!((logit(1) - logit(0) - (probabilities[1] / probabilities[0]).ln()).abs() < 1e-4);
}

#[test]
fn a_cosine_schedule_resumes_exactly_and_keeps_its_length() {
    let sandbox = Sandbox::with(&Papers::new(100));
    let flags = "--recipe deep --hidden 8 --batch-size 20 --epochs 12 --warmup-steps 3";
    sandbox.ok(&format!("train data {flags} --patience 100 --out whole"));
    // No score can beat the one before it for ever, so this stops early.
    sandbox.ok(&format!("train data {flags} --patience 1 --out resumed"));
    assert!(sandbox.position("resumed")["step"] != sandbox.position("whole")["step"]);
    sandbox.fails(
        "train data --out resumed --resume --epochs 20",
        2,
        &["--epochs was 12, not 20, and the cosine"],
    );
    sandbox.fails(
        "train data --out resumed --resume --residual=false",
        2,
        &["--residual was true"],
    );
    sandbox.ok("train data --out resumed --resume --patience 100 --threads 1");
    sandbox.assert_same_run("resumed", "whole");
}

#[test]
fn a_run_that_the_first_release_would_misread_has_a_newer_version() {
    let sandbox = Sandbox::with(&Papers::new(60));
    let versions = [
        ("", 1),
        ("--aggregation mean --optimizer adam --schedule constant --residual=false", 1),
        ("--aggregation sum", 2),
        ("--activation gelu", 2),
        ("--clip-norm 1", 2),
        ("--calibrate", 2),
        ("--model rgat", 2),
    ];
    for (number, (flags, version)) in versions.into_iter().enumerate() {
        sandbox.ok(&format!("train data --max-steps 1 --out run-{number} {flags}"));
        let record: Value =
            serde_json::from_slice(&sandbox.read(&format!("run-{number}/run.json"))).unwrap();
        assert_eq!(record["version"], version, "{flags}");
    }
}

#[test]
fn a_stage_that_has_no_place_in_the_model_is_refused() {
    let sandbox = Sandbox::with(&Papers::new(60));
    for (flags, cause) in [
        ("--residual", "from hidden rows to hidden rows"),
        ("--feed-forward --num-neighbors 5", "needs a hidden convolution"),
        ("--activation gelu --num-neighbors 5", "needs a hidden layer"),
        ("--activation gelu --num-neighbors 5 --model rgat", "needs a hidden layer"),
        ("--model gcn --aggregation max", "needs --model sage or rgcn"),
        ("--model rgat --linear-head=false", "another model than rgat"),
        ("--degree-inputs --encoder=false", "needs the encoder"),
        ("--input-dropout 1", "from 0 to below 1"),
        ("--clip-norm -1", "from 0 up"),
    ] {
        sandbox.fails(&format!("train data {flags}"), 2, &[cause]);
    }
    let one_layer = "train data --num-neighbors 5 --max-steps 1";
    sandbox.ok(&format!("{one_layer} --model rgat --dropout 0.2")).says("--dropout has no effect");
    sandbox.ok(&format!("{one_layer} --encoder --norm layer")).says("--norm has no effect");
    let fitting = sandbox.ok(&format!("{one_layer} --recipe deep --warmup-steps 0 --label-inputs"));
    assert!(fitting.warnings().is_empty(), "{}", fitting.notes);
}

#[test]
fn degrees_and_sums_can_count_neighbours_and_a_mean_cannot() {
    let sandbox = Sandbox::new();
    let degree = |node: usize| 1 + node % 7;
    let nodes: String = (0..300).map(|node| format!("{node},1,{}\n", degree(node))).collect();
    let edges_of =
        |node| (1..=degree(node)).map(move |it| format!("{},{node}\n", (node + it) % 300));
    sandbox.write("nodes.csv", format!("id,one,count\n{nodes}").replacen("0,1,1", "0,0,1", 1));
    sandbox.write(
        "edges.csv",
        format!("src,dst\n{}", (0..300).flat_map(edges_of).collect::<String>()),
    );
    sandbox.ok("import --nodes nodes.csv --edges edges.csv --label count --task regression --directed --out data");
    let score = |flags: &str| {
        sandbox
            .ok(&format!("train data --num-neighbors 2,2 --dropout 0 --epochs 150 {flags}"))
            .test_score()
    };
    assert!(score("") < 0.2);
    assert!(score("--degree-inputs") > 0.9);
    assert!(score("--aggregation sum") > 0.9);
}
