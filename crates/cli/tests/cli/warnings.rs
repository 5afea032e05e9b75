//! Import looks at what it made.

use graphmill_dataset::Dataset;

use crate::graphs::*;
use crate::sandbox::Sandbox;
use crate::tables::{FILES, table_of, with_columns, with_tables};

/// A number from 0 to below `bound` that has nothing to do with the row's other cells.
pub fn noise(row: u32, bound: u32) -> u32 {
    (row + 1).wrapping_mul(0x9e37_79b9).rotate_left(13).wrapping_mul(0x85eb_ca6b) / 1024 % bound
}

#[track_caller]
pub fn only_warning(sandbox: &Sandbox, flags: &str) -> String {
    let printed = sandbox.ok(&format!("import {flags} --out data"));
    let [warning] = printed.warnings()[..] else { panic!("not one warning:\n{}", printed.notes) };
    warning.into()
}

#[track_caller]
pub fn assert_silent(sandbox: &Sandbox, flags: &str) {
    assert_eq!(sandbox.ok(&format!("import {flags} --out data")).warnings(), [""; 0]);
}

/// One in `rarity` has churned.
fn churn(rows: u32, rarity: u32) -> Sandbox {
    with_columns("age,status,left,y,hint,label", rows, |row| {
        let has_left = row % rarity == 0;
        let (age, y) = (20 + noise(row, 50), u32::from(has_left));
        let status = if has_left { ["closed", "barred"][row as usize / 8 % 2] } else { "open" };
        let left =
            if has_left { format!("{}-03-01", 1950 + noise(row, 70)) } else { String::new() };
        format!("{age},{status},{left},{y},{}.5,{y}", noise(row, 10) + 4 * y)
    })
}

#[test]
fn columns_that_give_the_label_away_are_named_with_the_flag_that_drops_them() {
    for sandbox in [churn(120, 2), churn(30_000, 1000)] {
        let warning = only_warning(&sandbox, FILES);
        let columns = r#"given away by column "status", column "left" and column "y", so"#;
        assert!(
            warning.contains(columns) && warning.ends_with("--ignore status,left,y"),
            "{warning}"
        );
        assert_silent(&sandbox, &format!("{FILES} --ignore status,left,y"));
    }
}

#[test]
fn a_column_that_gives_one_of_several_labels_away_is_named() {
    let cells = |row: u32| format!("{},\"[{}, {}]\"", 7 * (row % 2), noise(row, 2), row % 2);
    assert!(only_warning(&with_columns("copy,label", 60, cells), FILES).contains("\"copy\""));
}

#[test]
fn the_features_of_an_array_are_looked_at_too() {
    let sandbox = with_columns("label", 100, |row| (row % 2).to_string());
    let values = |row| {
        [noise(row, 9) as f32, if row == 7 { 1e30 } else { noise(row, 5) as f32 }, (row % 2) as f32]
    };
    sandbox
        .write("side.npy", npy(&[100, 3], (0..100).map(values).collect::<Vec<_>>().as_flattened()));
    let printed = sandbox.ok(&format!("import {FILES} --node-features side.npy --link --out data"));
    printed.says("given away by feature 2,").says("in feature 1 (such as 1.0e30)");
    sandbox.write("side.npy", npy(&[100], &[1_f32; 100]));
    assert!(
        only_warning(&sandbox, &format!("{FILES} --node-features side.npy"))
            .contains("same features")
    );
}

#[test]
fn warnings_come_last_and_again_in_the_report() {
    let sandbox = churn(120, 2);
    sandbox.write("nodes", sandbox.text("nodes").replace("status", "<b>status"));
    let mut command = sandbox.program("sh");
    let line = format!("\"$0\" import {FILES} --out data 2>&1");
    let output = command.args(["-c", &line, &crate::sandbox::PROGRAM]).output().unwrap();
    let output = String::from_utf8(output.stdout).unwrap();
    assert!(
        output.lines().last().unwrap().starts_with("warning: the label is given away"),
        "{output}"
    );

    sandbox.ok("train data --epochs 1 --out run");
    let report = sandbox.text("run/report.html");
    assert!(
        report.contains("given away by column &quot;&lt;b&gt;status&quot;")
            && !report.contains("<b>")
    );
}

#[test]
fn an_outlier_that_drowns_a_column_is_named_and_the_flag_lets_a_model_learn() {
    let cells = |row: u32| {
        let degree = if row == 7 { i64::MIN } else { (noise(row, 7) + 5 * (row % 2)).into() };
        format!("{degree},{}", row % 2)
    };
    let sandbox = with_columns("degree,label", 2000, cells);
    let warning = only_warning(&sandbox, FILES);
    assert!(warning.contains("\"degree\" (such as -9.2e18)") && warning.ends_with("--skewed"));
    assert!(sandbox.ok("train data --epochs 20").test_score() < 0.6);
    assert_silent(&sandbox, &format!("{FILES} --skewed degree"));
    assert!(sandbox.ok("train data --epochs 20").test_score() > 0.75);
}

#[test]
fn an_outlier_is_found_beside_an_empty_cell_or_a_second_outlier() {
    for other in ["", "9223372036854775807"] {
        let cell = |row: u32| match row {
            7 => i64::MIN.to_string(),
            8 => other.into(),
            _ => (row % 2).to_string(),
        };
        assert!(only_warning(&with_columns("flag", 100, cell), FILES).contains("extreme values"));
    }
}

#[test]
fn one_word_or_item_that_gives_the_label_away_is_found() {
    let cells = |row: u32| format!("w{row} {0},t{row}|{0},{0}", ["kept", "gone"][row as usize % 2]);
    let sandbox = with_columns("note,tags,label", 100, cells);
    let warning = only_warning(&sandbox, &format!("{FILES} --text note --lists tags"));
    assert!(warning.ends_with("--ignore note,tags"), "{warning}");
}

#[test]
fn a_zero_does_not_hide_that_rounding_flattens_the_other_values() {
    let cell = |row: u32| if row == 3 { 0 } else { 1_000_000_000 + row % 9 }.to_string();
    assert!(only_warning(&with_columns("reading", 100, cell), FILES).contains("--center"));
}

#[test]
fn a_column_that_rounding_would_flatten_is_named_and_the_flag_keeps_it_apart() {
    let sandbox = with_columns("reading,age", 41, |row| format!("5000000000.{row:02},{}", row % 5));
    let warning = only_warning(&sandbox, FILES);
    assert!(
        warning.starts_with("column \"reading\" has values so close")
            && warning.contains("--center")
    );
    assert_silent(&sandbox, &format!("{FILES} --center reading"));
    let centered = row(&Dataset::open(&sandbox.path("data")).unwrap(), 0, 21)[0];
    assert!((centered - 0.01).abs() < 1e-4, "{centered}");

    let years = with_columns("year", 60, |row| (2000 + row % 20).to_string());
    assert_silent(&years, FILES);
    assert!(
        only_warning(&years, &format!("{FILES} --feature-dtype bf16")).contains("that bf16 makes")
    );
}

#[test]
fn a_constant_that_is_the_only_feature_is_left_out_so_that_embeddings_are_learned() {
    let sandbox = with_columns("kind,source,label", 20, |row| format!("0,web,{}", row % 2));
    let printed = sandbox.ok(&format!("import {FILES} --out data"));
    assert!(printed.says("kind    unused: all its cells have one value").warnings().is_empty());
    sandbox.ok("train data --max-steps 1").says("--featureless embedding");
}

#[test]
fn a_constant_among_other_features_stays_and_is_named() {
    let sandbox = with_columns("kind,age", 20, |row| format!("3,{}", row % 7));
    assert!(only_warning(&sandbox, FILES).ends_with("--ignore kind"));
    assert_eq!(row(&Dataset::open(&sandbox.path("data")).unwrap(), 0, 1), [3.0, 1.0]);

    let ticks =
        with_columns("tick,age", 20, |row| format!("{},{}", ["1", ""][row as usize % 2], row % 7));
    assert!(only_warning(&ticks, FILES).ends_with("--mark-missing flags them"));
    assert_silent(&ticks, &format!("{FILES} --mark-missing tick"));
}

#[test]
fn a_label_that_looks_like_amounts_is_warned_of_until_the_task_confirms_it() {
    let labels = |label: fn(u32) -> String| with_columns("label", 200, label);
    for sandbox in [
        labels(|row| (700 + 100 * (row % 43)).to_string()),
        labels(|row| (3 * (row % 20)).to_string()),
    ] {
        let warning = only_warning(&sandbox, FILES);
        assert!(warning.contains("looks like amounts") && warning.contains("--task"), "{warning}");
        assert_silent(&sandbox, &format!("{FILES} --task classification"));
        assert_silent(&sandbox, &format!("{FILES} --task regression"));
    }
    assert_silent(&labels(|row| (row % 40).to_string()), FILES);
    assert_silent(&labels(|row| (100 * (row % 5)).to_string()), FILES);
}

#[test]
fn ends_that_are_named_as_two_kinds_are_warned_of_if_they_share_an_id() {
    for header in ["user_id,item_id", "userId,movieId", "CUSTOMERID,Products"] {
        let sandbox = with_tables("", format!("{header}\n1,2\n2,3\n"));
        let warning = only_warning(&sandbox, "--edges edges");
        assert!(
            warning.contains("the id \"2\" is one node in both") && warning.contains("--src-type")
        );
        assert_silent(&sandbox, "--edges edges --src-type a --dst-type b");
        assert_silent(&sandbox, "--edges edges --src-type a --dst-type a");
    }
    assert_silent(&with_tables("", "user_id,item_id\nu1,i1\nu2,i1\n"), "--edges edges");
    for header in ["user_id,friend_id", "PostId,RelatedPostId", "buyer,seller", "txId1,txId2"] {
        assert_silent(&with_tables("", format!("{header}\n1,2\n2,3\n")), "--edges edges");
    }
}

#[test]
fn ends_that_are_numbered_apart_are_warned_of_whatever_their_names() {
    let edges = |items| {
        table_of("src,dst", 2000, move |row| format!("{},{}", 1 + row % 50, 1 + noise(row, items)))
    };
    assert!(
        only_warning(&with_tables("", edges(90)), "--edges edges").contains("two kinds of thing")
    );
    assert_silent(&with_tables("", edges(50)), "--edges edges");
}

#[test]
fn the_built_in_graph_gets_no_warning() {
    assert_silent(&Sandbox::new(), "demo");
}
