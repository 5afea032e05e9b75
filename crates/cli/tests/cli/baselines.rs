//! A score never stands alone: the trivial predictor, the other metrics, and the validation loss.

use graphmill_testing::Papers;
use serde_json::Value;

use crate::report::{between, page, rows};
use crate::sandbox::Sandbox;
use crate::tables::{FILES, with_columns};

/// A node for each of `cells`, which are its label and its split. Its one feature tells nothing.
fn imported(cells: &[&str]) -> Sandbox {
    let row = |row: u32| format!("1,note {row},{}", cells[row as usize]);
    let sandbox = with_columns("same,remark,label,split", cells.len() as u32, row);
    sandbox.ok(&format!("import {FILES} --numbers same --ignore remark --out data"));
    sandbox
}

#[track_caller]
fn assert_near(found: &Value, expected: f64) {
    assert!((found.as_f64().unwrap() - expected).abs() < 1e-5, "{found}, expected {expected}");
}

fn names(scores: &Value) -> Vec<&str> {
    scores.as_object().unwrap().keys().map(String::as_str).collect()
}

#[test]
fn the_baseline_of_classes_answers_the_commonest_of_training() {
    let sandbox =
        imported(&["a,train", "b,train", "b,train", "a,test", "a,test", "a,test", "b,test"]);
    let printed = sandbox.ok("train data --epochs 30 --num-neighbors 0 --out run");
    assert_eq!(
        names(&printed.last()["scores"]),
        ["accuracy", "average-precision", "macro-f1", "roc-auc"]
    );
    printed.says("no better than a trivial one: always answering the commonest class");
    assert!(page(&sandbox, "run").contains("no better than a trivial one"));
    for (metric, expected) in
        [("accuracy", 0.25), ("macro-f1", 0.2), ("roc-auc", 0.5), ("average-precision", 0.25)]
    {
        let done = sandbox.ok(&format!("evaluate run --metric {metric}")).last().clone();
        assert!(done["metric"] == metric && done["test"] == printed.last()["scores"][metric]);
        assert_near(&done["baseline"], expected);
    }
}

#[test]
fn the_baseline_of_amounts_answers_the_median_or_the_mean_of_training() {
    let sandbox = imported(&["0.5,train", "1,train", "7.5,train", "2,test", "6,test"]);
    sandbox.ok("train data --epochs 1 --out run");
    for (metric, expected) in [("mae", 3.0), ("rmse", 5.0_f64.sqrt()), ("r2", -0.25)] {
        assert_near(
            &sandbox.ok(&format!("evaluate run --metric {metric}")).last()["baseline"],
            expected,
        );
    }
    let page = page(&sandbox, "run");
    let baselines: Vec<_> = rows(&page, "metrics").iter().map(|row| row[2]).collect();
    assert_eq!(baselines, ["3.0000", "2.2361", "-0.2500"]);
    assert!(between(&page, "id=\"label\"", "</p>").contains("<bdi>label</bdi>"));
    assert_eq!(
        rows(&page, "columns"),
        [["same", "used: 1 feature"], ["remark", "dropped: ignored"]]
    );
}

#[test]
fn a_model_that_learns_gets_no_warning_and_one_without_a_test_is_compared_on_validation() {
    let sandbox = Sandbox::with(&Papers::new(300));
    let printed = sandbox.ok("train data --epochs 10 --hidden 16 --runs 2");
    let done = printed.last();
    assert_eq!(printed.warnings(), [""; 0]);
    assert!(done["baseline"].as_f64().unwrap() < 0.5 && done["scores"]["accuracy"] == done["test"]);
    assert_eq!(names(&done["scores"]), ["accuracy", "macro-f1"]);

    let printed = sandbox.ok("train data --epochs 10 --hidden 16 --no-test");
    assert!(printed.says("on the validation nodes").last()["baseline"].is_null());
    assert_eq!(printed.warnings(), [""; 0]);
}

#[test]
fn a_class_that_training_never_sees_is_warned_of() {
    let sandbox = imported(&["a,train", "b,train", "c,valid", "d,test", "a,test"]);
    sandbox.ok("train data --epochs 1").says("the class \"c\" and 1 more, and no training node is");
}

#[test]
fn the_validation_loss_is_that_of_the_probabilities_whether_exact_or_sampled() {
    let papers = Papers::new(300);
    let sandbox = Sandbox::with(&papers);
    for eval in ["exact", "sampled"] {
        let train =
            format!("train data --epochs 1 --num-neighbors=-1,-1 --eval {eval} --out {eval}");
        let printed = sandbox.ok(&train);
        sandbox.ok(&format!("predict {eval} --probabilities --out out.csv"));
        let table = sandbox.table("out.csv");
        let loss = |row: &Vec<String>| {
            let class = papers.class(row[0].parse().unwrap()) as usize;
            -row[4 + class].parse::<f64>().unwrap().ln()
        };
        let losses: Vec<_> = table.iter().filter(|row| row[3] == "valid").map(loss).collect();
        assert_near(
            &printed.epochs()[0]["valid_loss"],
            losses.iter().sum::<f64>() / losses.len() as f64,
        );
        assert!(between(&page(&sandbox, eval), "id=\"loss\"", "</section>").contains("validation"));
    }
}

#[test]
fn the_thresholds_of_two_classes_count_what_the_probabilities_flag() {
    let papers = Papers { one_in: Some(8), ..Papers::new(600) };
    let sandbox = Sandbox::with(&papers);
    sandbox.ok("train data --epochs 6 --hidden 8 --out run");
    sandbox.ok("predict run --probabilities --out out.csv");
    let table = sandbox.table("out.csv");
    let page = page(&sandbox, "run");
    assert!(between(&page, "id=\"curve\"", "</section>").contains("<polyline"));
    let listed = rows(&page, "thresholds");
    assert_eq!(listed.len(), 12);
    for row in listed {
        let threshold: f64 = row[0].parse().unwrap();
        let tested = || table.iter().filter(|it| it[3] == "test");
        let is_flagged = |it: &&Vec<String>| it[5].parse::<f64>().unwrap() >= threshold;
        let is_positive = |it: &&Vec<String>| papers.class(it[0].parse().unwrap()) == 1;
        let found = tested().filter(is_flagged).filter(is_positive).count() as f64;
        let recall = found / tested().filter(is_positive).count() as f64;
        assert_eq!(row[1], tested().filter(is_flagged).count().to_string());
        assert_eq!(row[3], format!("{recall:.4}"));
    }
}
