//! What `train`, `evaluate` and `bench` do with good input.

use graphmill_testing::{Features, Papers};
use serde_json::{Value, json};

use crate::sandbox::Sandbox;

fn keys(line: &Value) -> Vec<&str> {
    line.as_object().unwrap().keys().map(String::as_str).collect()
}

#[test]
fn on_the_demo_the_edges_matter() {
    let sandbox = Sandbox::new();
    assert!(sandbox.ok("train demo --epochs 10").test_score() > 0.95);
    assert!(sandbox.ok("train demo --epochs 10 --num-neighbors 0,0").test_score() < 0.6);
    assert_eq!(sandbox.list(""), ["cache"]);
}

#[test]
fn a_run_keeps_its_best_model_and_evaluate_repeats_its_last_line() {
    let sandbox = Sandbox::with(&Papers::new(600));
    let flags = "data --lr 0.2 --num-neighbors 3,2 --batch-size 100 --hidden 16";
    let printed = sandbox.ok(&format!("train {flags} --epochs 12 --out run"));
    printed
        .says("3 neighbours of the seed nodes, 2 at hop 2")
        .says("499 parameters")
        .says("steps per epoch");
    let of_an_epoch =
        ["event", "epoch", "loss", "train", "valid", "valid_loss", "seconds", "timing"];
    assert_eq!(keys(&printed.lines[0]), of_an_epoch);
    assert_eq!(keys(printed.last()), ["event", "metric", "valid", "test", "baseline", "scores"]);
    assert_eq!(sandbox.ok("evaluate run").lines, [printed.last().clone()]);
    assert_eq!(sandbox.metrics("run").len(), 13);

    let scores: Vec<f64> =
        printed.epochs().iter().map(|it| it["valid"].as_f64().unwrap()).collect();
    let best = scores.iter().position(|score| scores.iter().all(|other| other <= score)).unwrap();
    assert!(best < 11, "the test needs a best epoch that is not the last: {scores:?}");
    assert_eq!(printed.last()["valid"], scores[best]);
    sandbox.ok(&format!("train {flags} --epochs {} --eval-every 0 --out shorter", best + 1));
    assert_eq!(sandbox.weights("run"), sandbox.weights("shorter"));

    sandbox.ok("train data --config run/config.toml --out again");
    sandbox.assert_same_run("run", "again");
}

#[test]
fn every_recipe_learns() {
    let sandbox = Sandbox::with(&Papers::new(400));
    for (recipe, shape) in [
        ("sage", "sage, 3 layers, hidden 256, dropout 0.5"),
        ("sage-wide", "15 neighbours of the seed nodes, 10 at hop 2, 5 at hop 3"),
        ("gcn", "gcn, 2 layers, hidden 256, dropout 0:"),
        ("gat", "gat, 3 layers, hidden 512, 4 heads"),
        ("rgcn", "rgcn, 2 layers, hidden 1024"),
    ] {
        let printed =
            sandbox.ok(&format!("train data --recipe {recipe} --epochs 4 --batch-size 32"));
        assert!(printed.says(shape).test_score() > 0.85, "{recipe}: {}", printed.last());
    }
}

#[test]
fn validation_follows_its_schedule_and_patience_ends_training() {
    let sandbox = Sandbox::with(&Papers::new(300));
    let printed = sandbox.ok("train data --epochs 5 --eval-every 2 --no-test");
    let validated: Vec<_> = printed.epochs().iter().map(|it| !it["valid"].is_null()).collect();
    assert_eq!(validated, [false, true, false, true, true]);
    assert!(printed.last()["test"].is_null() && !printed.last()["valid"].is_null());
    assert!(sandbox.ok("train data --epochs 1 --eval-every 0").last()["valid"].is_null());
    // So slow that the first validation stays the best.
    assert_eq!(sandbox.ok("train data --epochs 50 --patience 3 --lr 1e-12").epochs().len(), 4);
}

#[test]
fn sampled_validation_with_every_neighbour_is_exact() {
    let sandbox = Sandbox::with(&Papers::new(300));
    let scores = |flags: &str| -> Vec<Value> {
        let printed = sandbox.ok(&format!(
            "train data --epochs 3 --lr 0.001 --batch-size 31 --metric macro-f1 {flags}"
        ));
        printed.epochs().iter().map(|it| it["valid"].clone()).collect()
    };
    assert_eq!(
        scores("--num-neighbors -1,-1 --eval sampled"),
        scores("--num-neighbors -1,-1 --eval exact")
    );
    assert_ne!(
        scores("--num-neighbors 1,1 --eval sampled"),
        scores("--num-neighbors 1,1 --eval exact")
    );
}

#[test]
fn with_one_percent_positives_the_default_is_not_accuracy_and_flags_them() {
    let papers = Papers { one_in: Some(100), ..Papers::new(8000) };
    let sandbox = Sandbox::with(&papers);
    let printed = sandbox.ok("train data --epochs 15 --out run");
    assert_eq!(printed.says("balanced class weights").last()["metric"], "average-precision");
    assert!(printed.test_score() > 0.9, "{}", printed.last());
    sandbox.ok("predict run --out labels.csv");
    let rows = sandbox.table("labels.csv");
    let found =
        (0..8000).filter(|&paper| papers.class(paper) == 1 && rows[paper as usize + 1][1] == "1");
    assert!(found.count() >= 72);
}

#[test]
fn several_labels_per_node_are_learned_under_every_metric() {
    let sandbox = Sandbox::with(&Papers { multilabel: true, ..Papers::new(600) });
    assert_eq!(sandbox.ok("train data --epochs 1").last()["metric"], "roc-auc");
    for metric in ["accuracy", "macro-f1", "roc-auc", "average-precision --class-weights balanced"]
    {
        assert!(
            sandbox.ok(&format!("train data --epochs 20 --metric {metric}")).test_score() > 0.9,
            "{metric}"
        );
    }
}

#[test]
fn raw_columns_are_standardised_without_being_asked() {
    let sandbox = Sandbox::with(&Papers { features: Features::Raw, ..Papers::new(600) });
    assert!(sandbox.ok("train data --epochs 10").says("standardised").test_score() > 0.9);
    assert!(sandbox.ok("train data --epochs 10 --standardize never").test_score() < 0.7);
}

#[test]
fn types_without_features_get_a_mean_or_an_embedding_and_are_told_so() {
    let sandbox = Sandbox::with(&Papers { typed: true, ..Papers::new(600) });
    let printed = sandbox.ok("train data --epochs 10 --num-layers 3");
    printed.says("'author' has no features, so it takes the mean of its 'paper' neighbours");
    assert!(
        printed
            .says("'institute' has no features, so it takes the mean of its 'author'")
            .test_score()
            > 0.9
    );
    let kept = |folder: &String| {
        sandbox.path(&format!("cache/derived/{folder}")).metadata().unwrap().modified().unwrap()
    };
    let before: Vec<_> = sandbox.list("cache/derived").iter().map(kept).collect();
    sandbox.ok("train data --epochs 1 --model rgcn --featureless mean");
    assert_eq!(sandbox.list("cache/derived").iter().map(kept).collect::<Vec<_>>(), before);

    sandbox.ok("train data --epochs 2 --featureless embedding --embedding-dim 5 --out run");
    assert_eq!(sandbox.weights("run")["embeddings.author.weight"].0, [90, 5]);

    sandbox.add("bare", &Papers { features: Features::None, ..Papers::new(600) });
    assert!(
        sandbox.ok("train bare --model gcn").says("--featureless embedding").test_score() > 0.85
    );
    sandbox.fails("train bare --featureless mean", 2, &["use --featureless embedding"]);
}

#[test]
fn each_relation_can_have_its_own_fan_out() {
    let sandbox = Sandbox::with(&Papers { typed: true, ..Papers::new(600) });
    let nodes = |flags: &str| {
        let words = format!(
            "bench data --batches 3 --batch-size 10 --drop-last --num-neighbors 0,0 {flags}"
        );
        sandbox.ok(&words).last()["input_nodes"].as_u64().unwrap()
    };
    assert_eq!(nodes(""), 10);
    // Institutes are two hops from a paper, so the first hop cannot sample them.
    assert_eq!(nodes("--relation-neighbors employs=9,0"), 10);
    assert!((11..=20).contains(&nodes("--relation-neighbors author:writes:paper=1,0")));
}

#[test]
fn labor_reads_fewer_nodes_and_bench_prints_the_peers_keys() {
    let sandbox = Sandbox::new();
    let bench = |flags: &str| {
        sandbox
            .ok(&format!("bench demo --recipe sage --hidden 8 --batch-size 64 --batches 5 {flags}"))
    };
    let printed = bench("");
    let expected = [
        "peer",
        "workload",
        "threads",
        "batch_s",
        "batch_s_std",
        "load_s",
        "step_s",
        "serial_share",
        "input_nodes",
        "first_batch_s",
        "last_loss",
        "peak_gib",
    ];
    assert_eq!(keys(printed.last()), expected);
    assert!(printed.last()["batch_s_std"].as_f64() > Some(0.0));
    let serial_share = printed.last()["serial_share"].as_f64().unwrap();
    assert!(serial_share > 0.0 && serial_share <= 1.0, "{serial_share}");
    let nodes = ["", "--sampler labor", "--sampler labor --layer-dependency"].map(|flags| {
        bench(&format!("--num-neighbors 3,3,3 --batch-size 512 {flags}")).last()["input_nodes"]
            .as_u64()
    });
    assert!(nodes[0] > nodes[1] && nodes[1] > nodes[2], "{nodes:?}");
}

#[test]
fn several_runs_give_a_mean_and_a_deviation() {
    let sandbox = Sandbox::with(&Papers::new(300));
    let printed = sandbox.ok("train data --epochs 1 --runs 2 --seed 5 --out runs");
    let [a, b] =
        [5, 6].map(|seed| sandbox.ok(&format!("train data --epochs 1 --seed {seed}")).test_score());
    assert_eq!((&printed.last()["runs"], printed.test_score()), (&json!(2), (a + b) / 2.0));
    let deviation = printed.last()["test_std"].as_f64().unwrap();
    assert!(a != b && (deviation - (a - b).abs() / 2_f64.sqrt()).abs() < 1e-12);
    assert_eq!(sandbox.ok("evaluate runs/seed-6").test_score(), b);
    sandbox.fails("evaluate runs", 1, &["several runs", "seed-5"]);

    sandbox.ok("train data --runs 3 --out runs --resume");
    assert_eq!(sandbox.metrics("runs/seed-7").len(), 2);
}

#[test]
fn profile_gives_the_time_of_each_stage() {
    let sandbox = Sandbox::with(&Papers::new(300));
    let printed = sandbox.ok("train data --epochs 1 --profile --out run");
    for stage in ["sample", "load", "wait", "forward", "backward", "update", "validate", "save"] {
        assert!(printed.lines[0]["profile"][stage].as_f64().unwrap() > 0.0, "{stage}");
    }
    assert_eq!(printed.lines[0]["profile"]["peak_gib"].is_number(), cfg!(target_os = "linux"));
}

#[test]
fn labor_learns_as_well_as_neighbour_sampling() {
    let sandbox = Sandbox::new();
    let score = |flags| {
        sandbox
            .ok(&format!("train demo --epochs 10 --hidden 32 --num-neighbors 4,4 {flags}"))
            .test_score()
    };
    let usual = score("");
    for flags in ["--sampler labor", "--sampler labor --layer-dependency --batch-dependency 4"] {
        assert!(score(flags) > usual - 0.005, "{flags}");
    }
}
