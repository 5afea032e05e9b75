//! Labels of a table that are amounts.

use graphmill_dataset::Dataset;

use crate::graphs::*;
use crate::sandbox::Sandbox;
use crate::tables::{FILES, refuses, with_columns, with_tables};
use crate::warnings::{assert_silent, noise, only_warning};

fn with_labels(cells: &[&str]) -> Sandbox {
    with_columns("label", cells.len() as u32, |row| format!("\"{}\"", cells[row as usize]))
}

#[test]
fn a_fraction_makes_a_regression_unless_the_task_says_otherwise() {
    let sandbox = with_labels(&["2", "-1", "", "0.5", "NA", "1e3"]);
    let printed = sandbox.ok(&format!("import {FILES} --out data"));
    printed.says("a number to predict, from -1 to 1000; 2 rows are unlabelled").says("at random");
    let info = printed.last();
    assert!(info["task"] == "regression" && info["targets"] == 1 && info["classes"] == 0);
    assert_eq!(amounts(&imported(&sandbox, FILES)), ["2", "-1", "NaN", "0.5", "NaN", "1000"]);
    let of_classes = imported(&sandbox, &format!("{FILES} --task classification"));
    assert_eq!(classes(&of_classes), [2, 0, -1, 1, -1, 3]);

    let whole = with_labels(&["2.0", "1", "0"]);
    assert_eq!(classes(&imported(&whole, FILES)), [2, 1, 0]);
    assert_eq!(amounts(&imported(&whole, &format!("{FILES} --task regression"))), ["2", "1", "0"]);
}

#[test]
fn amounts_are_read_as_spreadsheets_show_them() {
    let dressed = with_labels(&["$1,200.50", "-$3", "12%"]);
    assert_eq!(amounts(&imported(&dressed, FILES)), ["1200.5", "-3", "0.12"]);
    let german = with_tables("id;label\n0;1.200,5\n1;3\n2;-0,25\n", "src;dst\n0;1\n");
    assert_eq!(amounts(&imported(&german, FILES)), ["1200.5", "3", "-0.25"]);
    let thousandths = with_tables("id;label\n0;3,250\n1;1,125\n", "src;dst\n0;1\n");
    assert_eq!(
        amounts(&imported(&thousandths, &format!("{FILES} --decimal comma"))),
        ["3.25", "1.125"]
    );
    let unclear = with_tables("id;label\n0;1.200\n1;3\n", "src;dst\n0;1\n");
    refuses(&unclear, FILES, 1, &["fraction or thousands", "--decimal"]);
    // Single precision could not tell these apart.
    let large = ["1700000000.25", "1700000000.5"];
    assert_eq!(amounts(&imported(&with_labels(&large), FILES)), large);
}

#[test]
fn several_targets_are_several_columns_or_lists() {
    let sandbox = with_columns("rent,age,price", 3, |row| {
        ["1.5,30,7", ",40,8", "2,50,"][row as usize].into()
    });
    let dataset = imported(&sandbox, &format!("{FILES} --label price,rent"));
    assert_eq!(amounts(&dataset), ["7 1.5", "8 NaN", "NaN 2"]);
    assert_eq!(dataset.task().unwrap().class_names.as_ref().unwrap(), &["price", "rent"]);
    assert_eq!(row(&dataset, 0, 1), [40.0]);
    refuses(&sandbox, &format!("{FILES} --label price,age"), 2, &["several columns", "--task"]);
    refuses(&sandbox, &format!("{FILES} --label rent,rent"), 2, &["given twice"]);
    refuses(&sandbox, &format!("{FILES} --label rent,cost"), 2, &["cost", "no such column"]);

    let lists = with_labels(&["[1.5, -2]", "", "[0, NaN]"]);
    assert_eq!(amounts(&imported(&lists, FILES)), ["1.5 -2", "NaN NaN", "0 NaN"]);
    let ragged = with_labels(&["[1.5, 2]", "[1, 2, 3]"]);
    refuses(&ragged, FILES, 1, &["--task to multilabel"]);
    refuses(&ragged, &format!("{FILES} --task regression"), 1, &["line 3", "3 items, not 2"]);

    let comma = with_tables("id,\"price, net\"\n0,1.5\n1,2\n", "src,dst\n0,1\n");
    let import =
        comma.command(&format!("import {FILES} --out data")).arg("--label=price, net").output();
    assert!(import.unwrap().status.success());
    assert_eq!(amounts(&Dataset::open(&comma.path("data")).unwrap()), ["1.5", "2"]);
}

#[test]
fn labels_that_cannot_be_amounts_are_refused_with_their_line() {
    let as_regression = format!("{FILES} --task regression");
    for cell in ["inf", "-Infinity", "1e300"] {
        refuses(&with_labels(&["0.5", cell]), FILES, 1, &["line 3", "infinite or beyond"]);
    }
    refuses(&with_labels(&["", "NaN"]), &as_regression, 1, &["no label at all"]);
    let sandbox = with_labels(&["0.5", "secret", "2"]);
    refuses(&sandbox, &as_regression, 1, &["line 3", "not a number", "--unlabelled"]);
    let dataset = imported(&sandbox, &format!("{FILES} --unlabelled secret"));
    assert_eq!(amounts(&dataset), ["0.5", "NaN", "2"]);

    refuses(&with_labels(&["(0.31)", "(2)"]), &as_regression, 1, &["line 2", "not a number"]);

    let prices = with_columns("label", 60, |row| (1000 + 37 * row).to_string());
    refuses(&prices, FILES, 1, &["nearly unique", "set --task to regression"]);
}

#[test]
fn a_placeholder_a_constant_and_a_leak_are_warned_of() {
    let amount = |row| f64::from(noise(row, 1000)) / 8.0;
    for placeholder in ["-1", "-999", "9999"] {
        let cell =
            |row| if row % 9 == 0 { format!("{placeholder}.00") } else { amount(row).to_string() };
        let sandbox = with_columns("label", 90, cell);
        assert!(only_warning(&sandbox, FILES).contains(&format!("{placeholder} stands apart")));
        assert_silent(&sandbox, &format!("{FILES} --unlabelled {placeholder}"));
    }
    assert_silent(&with_labels(&["-1", "-1", "-0.5", "0.7", "1"]), FILES);
    let spoilt = with_labels(&["1", "1.5", "2", "#DIV/0!", "2.5", "3"]);
    assert!(only_warning(&spoilt, FILES).contains("\"#DIV/0!\" is no number"));
    for negative in ["(2.5)", "2.5-"] {
        assert!(only_warning(&with_labels(&["1.5", negative]), FILES).contains("is no number"));
    }
    assert!(only_warning(&with_labels(&["0.5", "0.5"]), FILES).contains("is always 0.5"));

    let with_tax =
        |row| format!("{}.5,{},{}", noise(row + 999, 50), 1.2 * amount(row), amount(row));
    let sandbox = with_columns("size,gross,label", 200, with_tax);
    assert!(only_warning(&sandbox, FILES).ends_with("--ignore gross"));
}

#[test]
fn a_training_row_without_an_amount_is_left_out_and_a_test_row_keeps_its_split() {
    let cells = ["1.5,train", ",train", "2,train", "1,valid", ",test"];
    let sandbox = with_columns("label,split", 5, |row| cells[row as usize].into());
    sandbox.ok(&format!("import {FILES} --out data")).says("1 training nodes have no label");
    assert_eq!(splits(&imported(&sandbox, FILES)), [&[0, 2][..], &[3], &[4]]);
}

#[test]
fn newer_tables_stay_a_regression_of_the_same_targets() {
    let sandbox = with_columns("a,b,age", 4, |row| format!("{row}.5,{row},{}", 20 + row % 2));
    sandbox.ok(&format!("import {FILES} --label b,a --out first"));
    sandbox.write("nodes", "id,age,a,b\n0,20,1,2\n1,21,,\n");
    assert_eq!(amounts(&imported(&sandbox, &format!("{FILES} --like first"))), ["2 1", "NaN NaN"]);
    let as_classes = format!("{FILES} --like first --task classification");
    refuses(&sandbox, &as_classes, 2, &["that of --like is regression"]);
    refuses(&sandbox, &format!("{FILES} --like first --label a"), 1, &["has 2"]);
    refuses(&sandbox, &format!("{FILES} --like first --label a,b"), 1, &["another order", "b,a"]);
    sandbox.write("nodes", "id,age,a\n0,20,1\n1,21,2\n");
    refuses(&sandbox, &format!("{FILES} --like first"), 1, &["also has the label \"b\""]);
    sandbox.write("nodes", "id,age\n0,20\n1,21\n");
    assert!(imported(&sandbox, &format!("{FILES} --like first")).task().is_none());
}
