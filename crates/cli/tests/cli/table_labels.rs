//! Labels that are lists, and values that mean "no label".

use graphmill_dataset::{Dataset, Labels};

use crate::graphs::*;
use crate::sandbox::Sandbox;
use crate::tables::{FILES, refuses, with_columns};

fn with_labels(cells: &[&str]) -> Sandbox {
    with_columns("label", cells.len() as u32, |row| format!("\"{}\"", cells[row as usize]))
}

fn flags(dataset: &Dataset) -> Vec<&[i8]> {
    let Labels::Flags { values, width } = dataset.task().unwrap().labels() else {
        panic!("one class per node")
    };
    values.chunks(width).collect()
}

#[test]
fn lists_of_classes_are_several_labels_in_any_order() {
    for cells in [["1,2", "2,1", "0", "", "0,1"], ["[1, 2]", "[2,1]", "[0]", "NA", "{0,1}"]] {
        let dataset = imported(&with_labels(&cells), FILES);
        assert_eq!(flags(&dataset), [[0, 1, 1], [0, 1, 1], [1, 0, 0], [-1; 3], [1, 1, 0]]);
    }
    let dataset = imported(&with_labels(&["30,10,20", "[]", "10"]), FILES);
    assert_eq!(flags(&dataset), [[1, 1, 1], [0, 0, 0], [1, 0, 0]]);
    assert_eq!(dataset.task().unwrap().class_names.as_ref().unwrap(), &["10", "20", "30"]);
}

#[test]
fn words_between_bars_are_one_class_until_the_task_says_otherwise() {
    let sandbox = with_labels(&["Drama|War", "War", "Comedy", "War|Drama", "Comedy"]);
    let printed = sandbox.ok(&format!("import {FILES} --out data"));
    printed.says("4 classes").says("\"Drama|War\" is taken as one class; set --task to multilabel");
    assert!(
        sandbox
            .ok(&format!("import {FILES} --task classification --out data"))
            .warnings()
            .is_empty()
    );

    let dataset = imported(&sandbox, &format!("{FILES} --task multilabel"));
    assert_eq!(flags(&dataset)[..4], [[0, 1, 1], [0, 0, 1], [1, 0, 0], [0, 1, 1]]);
    sandbox.ok("train data --epochs 1 --out run");
    sandbox.ok("predict run --probabilities --out out.csv");
    assert!(sandbox.table("out.csv")[0].iter().any(|name| name.contains("Drama")));

    sandbox.write("nodes", "id,label\n0,War\n1,Western|Comedy\n");
    sandbox.ok(&format!("import {FILES} --like data --out newer")).says("1 unseen");
    assert_eq!(flags(&Dataset::open(&sandbox.path("newer")).unwrap()), [[0, 0, 1], [1, 0, 0]]);
}

#[test]
fn flags_with_a_flaw_are_an_error_and_not_lists_of_classes() {
    refuses(&with_labels(&["0,1,1", "1,0,0", "0,1"]), FILES, 1, &["line 4", "3 zeros and ones"]);
    refuses(&with_labels(&["[0,1,1]", "[2,0,0]"]), FILES, 1, &["line 3", "--task"]);
}

#[test]
fn a_value_that_means_no_label_is_warned_of_until_the_flag_names_it() {
    for placeholder in ["unknown", "Unlabeled", "?", "-1", "-999"] {
        let sandbox = with_labels(&["a", placeholder, "b", "a"]);
        let printed = sandbox.ok(&format!("import {FILES} --out data"));
        let [warning] = printed.warnings()[..] else { panic!("{}", printed.notes) };
        assert!(warning.contains(&format!("\"{placeholder}\" is taken as a class")), "{warning}");
        assert!(warning.contains("--unlabelled"), "{warning}");

        let printed = sandbox.ok(&format!("import {FILES} --unlabelled {placeholder} --out data"));
        assert!(printed.says("2 classes; 1 rows are unlabelled").warnings().is_empty());
        assert_eq!(classes(&Dataset::open(&sandbox.path("data")).unwrap()), [0, -1, 1, 0]);
    }
}

#[test]
fn all_values_that_may_mean_no_label_are_named_at_once_and_in_lists_too() {
    let import =
        |sandbox: &Sandbox, flags| sandbox.ok(&format!("import {FILES} {flags} --out data"));
    import(&with_labels(&["0", "1", "-1", "-99", "999"]), "").says("--unlabelled -99,-1,999");
    import(&with_labels(&["a|b", "b", "unknown"]), "--task multilabel")
        .says("--unlabelled unknown");
    assert!(import(&with_labels(&["-1", "0", "1"]), "--task classification").warnings().is_empty());
    refuses(
        &with_labels(&["a", "b"]),
        &format!("{FILES} --unlabelled --keep-first"),
        2,
        &["not a flag"],
    );
}

#[test]
fn pairs_that_may_be_decimals_stay_classes_with_a_warning() {
    let printed = with_labels(&["1", "1,5", "2", "2,5"]).ok(&format!("import {FILES} --out data"));
    printed.says("4 classes").says("set --task to multilabel if it lists several");
}

#[test]
fn minus_one_and_one_are_two_classes() {
    let printed = with_labels(&["-1", "1", "1"]).ok(&format!("import {FILES} --out data"));
    assert!(printed.says("2 classes").warnings().is_empty());
}

#[test]
fn a_node_that_is_said_to_have_no_label_leaves_its_split() {
    let cells = ["1,train", "-1.0,train", "0,train", "1,test"];
    let sandbox = with_columns("label,split", 4, |row| cells[row as usize].into());
    let dataset = imported(&sandbox, &format!("{FILES} --unlabelled -1"));
    assert_eq!(splits(&dataset), [&[0, 2][..], &[], &[3]]);
    sandbox.ok(&format!("import {FILES} --unlabelled -1,unkown --out data")).says("is \"unkown\"");
}

#[test]
fn options_of_labels_are_refused_where_there_are_none() {
    let sandbox = with_columns("age", 3, |row| row.to_string());
    for flag in ["--unlabelled x", "--task multilabel"] {
        refuses(&sandbox, &format!("{FILES} {flag}"), 2, &["has no effect"]);
        refuses(&sandbox, &format!("demo {flag}"), 2, &["has no effect"]);
    }
}
