//! Training on amounts, and predicting them.

use graphmill_dataset::npy::{DATA_OFFSET, Dtype, Header};
use graphmill_testing::Papers;

use crate::predict::parquet;
use crate::report::{between, page, rows};
use crate::sandbox::Sandbox;
use crate::tables::{FILES, table_of, with_columns};
use crate::warnings::noise;

fn papers(targets: usize) -> Papers {
    let names = ["price", "<b>rent"].map(String::from);
    Papers { targets, class_names: Some(names[..targets].into()), ..Papers::new(400) }
}

/// The label and the prediction of each test node that has a label for `target`.
fn test_pairs(table: &[Vec<String>], papers: &Papers, target: usize) -> Vec<[f64; 2]> {
    let tested = table.iter().filter(|row| row.last().unwrap() == "test");
    let pair = |row: &Vec<String>| {
        [papers.amount(row[0].parse().unwrap(), target), row[1 + target].parse().unwrap()]
    };
    tested.map(pair).filter(|[label, _]| !label.is_nan()).collect()
}

fn mean(values: impl ExactSizeIterator<Item = f64>) -> f64 {
    let count = values.len();
    values.sum::<f64>() / count as f64
}

/// The MAE, the RMSE and R².
fn scores(pairs: &[[f64; 2]]) -> [f64; 3] {
    let centre = mean(pairs.iter().map(|pair| pair[0]));
    let variance = mean(pairs.iter().map(|pair| (pair[0] - centre).powi(2)));
    let squared = mean(pairs.iter().map(|[label, found]| (label - found).powi(2)));
    let absolute = mean(pairs.iter().map(|[label, found]| (label - found).abs()));
    [absolute, squared.sqrt(), 1.0 - squared / variance]
}

#[test]
fn each_metric_learns_and_its_scores_are_those_of_the_predictions() {
    for (targets, metric) in [(1, "r2"), (1, "mae"), (2, "rmse")] {
        let papers = papers(targets);
        let sandbox = Sandbox::with(&papers);
        let printed = sandbox.ok(&format!("train data --metric {metric} --hidden 32 --out run"));
        assert_eq!(printed.warnings(), [""; 0]);
        let done = printed.last();
        assert!(done["scores"]["r2"].as_f64().unwrap() > 0.6, "{done}");
        assert_eq!(done["test"], done["scores"][metric]);
        assert_eq!(sandbox.ok("evaluate run").last(), done);

        // The model that is kept is the best, whichever way the metric runs.
        let valid = printed.epochs().into_iter().map(|epoch| epoch["valid"].as_f64().unwrap());
        let best = valid.reduce(if metric == "r2" { f64::max } else { f64::min });
        assert_eq!(done["valid"].as_f64(), best);

        sandbox.ok("predict run --out out.csv");
        let table = sandbox.table("out.csv");
        let each: Vec<_> =
            (0..targets).map(|it| scores(&test_pairs(&table, &papers, it))).collect();
        for (at, name) in ["mae", "rmse", "r2"].into_iter().enumerate() {
            let expected = mean(each.iter().map(|scores| scores[at]));
            assert!((done["scores"][name].as_f64().unwrap() - expected).abs() < 1e-9, "{name}");
        }
    }
}

#[test]
fn the_units_of_a_label_do_not_change_what_is_learned() {
    let r2 = |shift: f64, scale: f64| {
        let cells = |row| {
            let size = f64::from(noise(row, 64));
            format!("{size}.5,{}", shift + scale * (size + f64::from(noise(row + 500, 16))))
        };
        let sandbox = with_columns("size,label", 200, cells);
        sandbox.ok(&format!("import {FILES} --task regression --out data"));
        sandbox.ok("train data --epochs 30 --hidden 16").test_score()
    };
    let plain = r2(0.0, 1.0);
    assert!(plain > 0.7, "{plain}");
    for (shift, scale) in [(1e12, 1.0), (0.0, 1e-9), (-5e20, 1e19)] {
        assert!((r2(shift, scale) - plain).abs() < 1e-3, "{shift} + {scale} x");
    }
}

#[test]
fn the_loss_follows_the_metric_to_the_median_or_to_the_mean() {
    // Nothing tells the nodes apart. One label in five is 100, and the others are 0.
    let sandbox =
        with_columns("same,label", 200, |row| format!("1,{}", 100 * u32::from(row % 5 == 0)));
    sandbox.write("edges", table_of("src,dst", 200, |row| format!("{row},{row}")));
    sandbox.ok(&format!(
        "import {FILES} --task regression --numbers same --split-ratio 1,0,0 --out data"
    ));
    for (metric, expected) in [("mae", 0.0), ("rmse", 20.0)] {
        sandbox.ok(&format!(
            "train data --metric {metric} --epochs 150 --num-neighbors 0 --out {metric}"
        ));
        sandbox.ok(&format!("predict {metric} --out out.csv"));
        let found: f64 = sandbox.table("out.csv")[1][1].parse().unwrap();
        assert!((found - expected).abs() < 2.0, "{metric}: {found}");
    }
}

#[test]
fn every_kind_of_file_has_the_same_amounts() {
    for (targets, columns) in [(1, "prediction"), (2, "prediction_price,prediction_<b>rent")] {
        let sandbox = Sandbox::with(&papers(targets));
        sandbox.ok("train data --epochs 1 --hidden 4 --out run");
        sandbox.ok("predict run --out out.csv");
        let table = sandbox.table("out.csv");
        assert_eq!(table[0].join(","), format!("id,{columns},split"));
        assert_eq!(parquet(&sandbox, ""), table);

        sandbox.ok("predict run --out out.npy");
        let bytes = sandbox.read("out.npy");
        let header = Header::read(&bytes[..], bytes.len() as u64).unwrap();
        assert_eq!((header.dtype, &header.shape[..]), (Dtype::F64, &[400, 2][..targets]));
        let cells = table[1..].iter().flat_map(|row| &row[1..=targets]);
        let expected: Vec<f64> = cells.map(|cell| cell.parse().unwrap()).collect();
        assert_eq!(bytemuck::pod_collect_to_vec::<u8, f64>(&bytes[DATA_OFFSET..]), expected);

        sandbox.ok("predict run --embeddings --out out.csv");
        assert_eq!(sandbox.table("out.csv")[0].join(","), "id,split,e_0,e_1,e_2,e_3");
    }
}

#[test]
fn what_is_for_another_task_is_refused() {
    let sandbox = Sandbox::with(&papers(1));
    sandbox.add("classes", &Papers::new(400));
    sandbox.fails("train data --metric accuracy", 2, &["amounts", "mae, rmse, r2"]);
    sandbox.fails("train classes --metric mae", 2, &["classes", "accuracy, macro-f1"]);
    sandbox.fails("train data --class-weights balanced", 2, &["needs classes"]);
    sandbox.ok("train data --recipe sage --epochs 1 --hidden 4 --out run");
    sandbox.fails("evaluate run --metric roc-auc", 2, &["mae, rmse, r2"]);
    sandbox.fails("evaluate run --data classes", 1, &["the model's is regression"]);
    sandbox.fails("predict run --probabilities --out out.csv", 2, &["needs classes"]);

    let record = sandbox.text("run/run.json");
    for (sound, damaged) in [("\"r2\"", "\"accuracy\""), ("\"scales\"", "\"lost\"")] {
        sandbox.write("run/run.json", record.replace(sound, damaged));
        sandbox.fails("evaluate run", 1, &["damaged"]);
    }
}

#[test]
fn a_target_that_training_cannot_learn_is_named() {
    let cells = ["0.1,1,,train", "0.1,2,,train", "0.1,4,,train", "0.2,3,5.5,test"];
    let sandbox = with_columns("same,good,gone,split", 4, |row| cells[row as usize].into());
    for (labels, cause) in [
        ("same", "all training nodes have the label 0.1, so"),
        ("good,same", "the label 0.1 for \"same\""),
        ("good,gone", "no training node has a label for \"gone\""),
    ] {
        sandbox.ok(&format!("import {FILES} --label {labels} --out data"));
        sandbox.fails("train data", 1, &[cause, "nothing to learn"]);
    }
}

#[test]
fn held_out_labels_change_no_prediction() {
    let predictions = |held_out: f64| {
        let cells = |row| match row % 4 {
            0 => format!("{row}.5,{},test", held_out * f64::from(row)),
            _ => format!("{row}.5,{}.5,train", noise(row, 9)),
        };
        let sandbox = with_columns("size,label,split", 40, cells);
        sandbox.ok(&format!("import {FILES} --out data"));
        sandbox.ok("train data --epochs 3 --out run");
        sandbox.ok("predict run --out out.csv");
        sandbox.read("out.csv")
    };
    assert_eq!(predictions(1.0), predictions(-1e6));
}

#[test]
fn the_report_plots_predicted_against_true_and_scores_each_target() {
    let papers = papers(2);
    let sandbox = Sandbox::with(&papers);
    sandbox.ok("train data --epochs 3 --hidden 8 --out run");
    sandbox.ok("predict run --out out.csv");
    let page = page(&sandbox, "run");
    assert!(page.contains("2 targets") && !page.contains("<b>") && !page.contains("Confusion"));
    for (target, row) in rows(&page, "targets").iter().enumerate() {
        let pairs = test_pairs(&sandbox.table("out.csv"), &papers, target);
        assert_eq!(row[1..], scores(&pairs).map(graphmill::internal::shown_score));
        let plot = between(&page, &format!("id=\"predicted-{target}\""), "</section>");
        assert_eq!(plot.matches("<circle").count(), pairs.len());
    }
    assert_eq!(rows(&page, "targets").len(), 2);
}

#[test]
fn info_gives_the_range_of_each_target() {
    let sandbox = with_columns("label", 4, |row| ["1.5", "", "-2", "3.5"][row as usize].into());
    sandbox.ok(&format!("import {FILES} --out data"));
    let printed = sandbox.ok("info data");
    let expected = serde_json::json!([{"name": "label", "nodes": 3, "least": -2.0, "mean": 1.0, "greatest": 3.5}]);
    assert!(printed.last()["target_statistics"] == expected && printed.last()["unlabelled"] == 1);
}
