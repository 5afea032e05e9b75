//! `--calibrate`: probabilities that are fitted to the validation labels.

use graphmill_testing::Papers;

use crate::sandbox::Sandbox;

/// Each node's predicted label, and the mean probability of class 1 among the test nodes.
fn predictions(sandbox: &Sandbox) -> (Vec<String>, f64) {
    sandbox.ok("predict run --probabilities --out scores.csv");
    let rows = sandbox.table("scores.csv");
    assert_eq!(rows[0], ["id", "prediction", "confidence", "split", "p_0", "p_1"]);
    let test: Vec<f64> =
        rows.iter().filter(|row| row[3] == "test").map(|row| row[5].parse().unwrap()).collect();
    (rows.iter().map(|row| row[1].clone()).collect(), test.iter().sum::<f64>() / test.len() as f64)
}

#[test]
fn it_undoes_class_weights_and_changes_no_label_and_no_score() {
    let sandbox = Sandbox::with(&Papers { one_in: Some(33), ..Papers::new(6000) });
    let flags = "--num-neighbors 0,0 --hidden 8 --epochs 5 --out run";
    let before = sandbox.ok(&format!("train data {flags}"));
    before.says("balanced class weights");
    let (labels, overstated) = predictions(&sandbox);
    let report = sandbox.text("run/report.html");

    let after = sandbox.ok("train data --out run --resume --calibrate");
    assert_eq!(after.says("are calibrated").last(), before.last());
    let (same_labels, calibrated) = predictions(&sandbox);
    assert!(overstated > 0.2 && (calibrated - 0.03).abs() < 0.01, "{overstated}, {calibrated}");
    assert!(labels == same_labels);
    let thresholds = |page: &str| page.split("id=\"thresholds\"").nth(1).unwrap()[..900].to_owned();
    assert_ne!(thresholds(&report), thresholds(&sandbox.text("run/report.html")));

    sandbox.ok("train data --out run --resume --calibrate=false");
    assert_eq!(predictions(&sandbox).1, overstated);
}

#[test]
fn it_is_refused_where_it_would_have_no_effect() {
    let sandbox = Sandbox::with(&Papers::new(60));
    sandbox.add("amounts", &Papers { targets: 1, ..Papers::new(60) });
    sandbox.fails("train data --calibrate", 2, &["--calibrate needs --out"]);
    sandbox.fails("train amounts --calibrate --out run", 2, &["--calibrate needs classes"]);
}
