//! Columns that need an encoding of their own: lists, text, times and amounts.

use graphmill_dataset::Dataset;

use crate::graphs::*;
use crate::sandbox::{Sandbox, assert_same_cells};
use crate::tables::{FILES, refuses, table_of, with_columns};

fn rows<const N: usize>(sandbox: &Sandbox, flags: &str, nodes: [u32; N]) -> [Vec<f32>; N] {
    let dataset = imported(sandbox, &format!("{FILES} {flags}"));
    nodes.map(|node| row(&dataset, 0, node))
}

fn ones(row: &[f32]) -> Vec<usize> {
    (0..row.len()).filter(|&at| row[at] == 1.0).collect()
}

fn summary(sandbox: &Sandbox) -> String {
    sandbox.ok(&format!("import {FILES} --out data")).notes
}

#[test]
fn lists_of_categories_take_a_flag_that_the_summary_suggests() {
    let cells = ["Drama|War", "Comedy", "War | Drama", ""];
    let sandbox = with_columns("genres", 40, |row| cells[row as usize % 4].into());
    assert!(
        summary(&sandbox).contains("3 categories, one-hot; 10 empty, filled with zeros (--lists")
    );
    let expected = [[0.0, 1.0, 1.0], [1.0, 0.0, 0.0], [0.0, 1.0, 1.0], [0.0; 3]];
    assert_eq!(rows(&sandbox, "--lists genres", [0, 1, 2, 3]), expected);
}

#[test]
fn the_separator_of_lists_is_that_of_most_cells_and_may_first_show_in_newer_data() {
    let cell = |row: u32| if row == 0 { "a; b".into() } else { "\"a, b\"".into() };
    assert_eq!(rows(&with_columns("tags", 30, cell), "--lists tags", [1]), [[1.0, 0.0, 1.0]]);

    let sandbox = with_columns("tags", 2, |row| ["a", "b"][row as usize].into());
    imported(&sandbox, &format!("{FILES} --lists tags"));
    sandbox.write("nodes", "id,tags\n0,a;b\n1,b\n");
    sandbox.ok(&format!("import {FILES} --like data --out newer"));
    assert_eq!(row(&Dataset::open(&sandbox.path("newer")).unwrap(), 0, 0), [1.0, 1.0]);
}

#[test]
fn counting_the_values_of_many_columns_stays_within_the_budget() {
    let names: Vec<_> = (0..20).map(|column| format!("c{column}")).collect();
    let sandbox =
        with_columns(&names.join(","), 40_000, |row| vec![format!("v{row}"); 20].join(","));
    for flag in ["--commonest", "--categories"] {
        let words = format!("{FILES} {flag} {} --memory 224MiB", names.join(","));
        refuses(&sandbox, &words, 1, &["needs", "--memory"]);
    }
}

#[test]
fn lists_need_no_flag_where_the_format_says_that_they_are_lists() {
    let sandbox = Sandbox::new();
    sandbox.write("nodes", "1::Drama|War\n2::Comedy\n3::Drama|War\n");
    sandbox.write("edges", "1::2\n");
    let expected = [[0.0, 1.0, 1.0], [1.0, 0.0, 0.0]];
    assert_eq!(rows(&sandbox, "--delimiter :: --edges-header no", [0, 1]), expected);

    sandbox.write("nodes", "{\"id\":1,\"g\":[\"War\",\"Drama\"]}\n{\"id\":2,\"g\":[\"Comedy\"]}\n");
    sandbox.write("edges", "src,dst\n1,2\n");
    assert_eq!(rows(&sandbox, "", [0, 1]), expected);
}

#[test]
fn lists_of_indices_among_single_ones_need_no_flag() {
    let cell = |row: u32| {
        if row.is_multiple_of(5) { format!("\"11,{},4\"", row % 3) } else { (row % 11).to_string() }
    };
    let [list, single] = rows(&with_columns("words", 40, cell), "", [5, 7]);
    assert_eq!((list.len(), ones(&list), ones(&single)), (12, vec![2, 4, 11], vec![7]));
}

#[test]
fn a_number_or_a_vector_with_a_flaw_is_not_taken_for_a_list() {
    let numbers =
        with_columns("age", 40, |row| if row == 9 { "\"1,2,3\"".into() } else { row.to_string() });
    refuses(&numbers, FILES, 1, &["line 11", "is not a number"]);
    let vector = |row| if row == 9 { "7".into() } else { format!("\"[{row}, 50, 60]\"") };
    refuses(&with_columns("vector", 40, vector), FILES, 1, &["line 11", "--lists"]);
}

#[test]
fn lists_of_different_lengths_are_left_out_until_the_flag_takes_them() {
    let sandbox =
        with_columns("words", 20, |row| ["[3]", "\"[0, 2]\"", "[]"][row as usize % 3].into());
    assert!(summary(&sandbox).contains("--lists takes their items as indices"));
    let expected = [[0.0, 0.0, 0.0, 1.0], [1.0, 0.0, 1.0, 0.0], [0.0; 4]];
    assert_eq!(rows(&sandbox, "--lists words", [0, 1, 2]), expected);
}

#[test]
fn lists_of_large_ids_or_of_very_many_items_become_the_commonest() {
    let sandbox =
        with_columns("bought", 900, |row| format!("9000000001;{}", 9_000_001_000 + u64::from(row)));
    let [early, late] = rows(&sandbox, "--lists bought", [0, 899]);
    assert_eq!((early.len(), ones(&early), ones(&late)), (257, vec![0, 1], vec![0, 256]));
}

#[test]
fn of_many_categories_the_commonest_get_a_feature_and_the_others_share_one() {
    // The cities from 100 to 355 come three times, and the hundred before them twice.
    let city = |row: u32| if row < 712 { row % 356 } else { row - 612 };
    let sandbox = with_columns("city", 968, |row| format!("c{:03}", city(row)));
    assert!(summary(&sandbox).contains("unused: over 256 different values (--commonest"));
    let [rare, first, last] = rows(&sandbox, "--commonest city", [99, 100, 355]);
    assert_eq!(
        (rare.len(), ones(&rare), ones(&first), ones(&last)),
        (257, vec![256], vec![0], vec![255])
    );
    assert_eq!(rows(&sandbox, "--categories city", [0])[0].len(), 356);
}

#[test]
fn text_becomes_its_words_whatever_their_case_order_and_punctuation() {
    let cells =
        ["\"Graphs, and more graphs!\"", "MORE and graphs", "图网", "网 图", "other words", ""];
    let sandbox = with_columns("bio", 6, |row| cells[row as usize].into());
    assert!(summary(&sandbox).contains("--text takes its words"));
    let [a, b, c, d, other, empty] = rows(&sandbox, "--text bio", [0, 1, 2, 3, 4, 5]);
    assert_eq!((a.len(), ones(&a).len(), ones(&c).len(), ones(&empty).len()), (1024, 3, 2, 0));
    assert!(a == b && c == d && a != other);
    assert_eq!(rows(&sandbox, "--text bio --text-width 16", [0])[0].len(), 16);
    refuses(&sandbox, &format!("{FILES} --text-width 16"), 2, &["--text-width needs --text"]);
    refuses(&sandbox, &format!("{FILES} --text bio --text-width 0"), 2, &["from 1 to"]);
}

#[test]
fn a_model_learns_a_label_from_text() {
    let topics = ["goal match striker", "vote party senate"];
    let cells = |row: u32| format!("the {} of day{row},{}", topics[row as usize % 2], row % 2);
    let sandbox = with_columns("post,label", 200, cells);
    imported(&sandbox, &format!("{FILES} --text post"));
    assert_eq!(sandbox.ok("train data --epochs 20").test_score(), 1.0);
}

#[test]
fn a_missing_number_gets_a_flag_on_request() {
    let sandbox =
        with_columns("age,plan", 4, |row| ["30,a", ",b", "50,a", "NA,a"][row as usize].into());
    assert!(summary(&sandbox).contains("2 empty, filled with the mean, 40 (--mark-missing"));
    let expected = [[30.0, 0.0, 1.0, 0.0], [40.0, 1.0, 0.0, 1.0], [40.0, 1.0, 1.0, 0.0]];
    assert_eq!(rows(&sandbox, "--mark-missing age", [0, 1, 3]), expected);
    sandbox.write("edges", "src,dst\n0,stranger\n");
    assert_eq!(
        rows(&sandbox, "--mark-missing age --unknown-nodes add", [4]),
        [[40.0, 1.0, 0.0, 0.0]]
    );
    refuses(
        &sandbox,
        &format!("{FILES} --mark-missing plan"),
        1,
        &["\"plan\"", "not hold numbers"],
    );
}

#[test]
fn a_mark_for_empty_cells_does_not_make_amounts_of_codes() {
    let sandbox = with_columns("zip", 30, |row| ["10115", "80331", ""][row as usize % 3].into());
    refuses(&sandbox, &format!("{FILES} --mark-missing zip"), 1, &["categories"]);
}

#[test]
fn skewed_amounts_become_their_logarithm() {
    let cell = |row: u32| if row == 20 { String::new() } else { (3_i64.pow(row) - 1).to_string() };
    let sandbox = with_columns("amount", 21, cell);
    assert!(summary(&sandbox).contains("--skewed suits its long tail"));
    let logarithms = rows(&sandbox, "--skewed amount", [0, 10, 20]).map(|row| row[0] / 3_f32.ln());
    for (found, expected) in logarithms.into_iter().zip([0.0, 10.0, 9.5]) {
        assert!((found - expected).abs() < 1e-5, "{found}, expected {expected}");
    }
    refuses(&sandbox, &format!("{FILES} --skewed amount --center amount"), 2, &["another use"]);
}

#[test]
fn unix_and_compact_times_become_the_days_that_dates_do() {
    let cells = |row: u32| {
        let (day, seconds) = (1 + row, 1_704_067_200 + 86_400 * u64::from(row));
        format!("2024-01-{day:02},{seconds},{seconds}000,{seconds}000000000,202401{day:02}")
    };
    let sandbox = with_columns("date,seconds,millis,nanos,digits", 28, cells);
    let notes = summary(&sandbox);
    assert!(notes.contains("--times reads them as Unix times in milliseconds"), "{notes}");
    assert!(notes.contains("--times reads them as dates such as 20241231"), "{notes}");
    let times = "--times seconds,millis,nanos,digits";
    assert_eq!(rows(&sandbox, times, [0, 27]), [[19_723.0; 5], [19_750.0; 5]]);

    let wrong = with_columns("day", 5, |row| (20_240_227 + row).to_string());
    refuses(&wrong, &format!("{FILES} --times day"), 1, &["line 5", "20240230", "Unix time"]);
}

const EVERY_ENCODING: &str = "--lists tags --commonest city --text bio --text-width 32 --times seen \
    --skewed spent --center serial --mark-missing spent --unlabelled unknown";

fn users(rows: impl Iterator<Item = u32>) -> String {
    let mut table = String::from("id,tags,city,bio,seen,spent,serial,label\n");
    for row in rows {
        let tags = ["a|b", "b", "c|a"][row as usize % 3];
        let spent = if row % 7 == 0 { String::new() } else { row.pow(3).to_string() };
        let label = ["no", "yes", "no", "unknown"][row as usize % 4];
        let (seen, serial) = (1_700_000_000 + 5000 * row, 4_000_000_000 + row % 11);
        table += &format!(
            "{row},{tags},c{},likes w{},{seen},{spent},{serial},{label}\n",
            row % 5,
            row % 6
        );
    }
    table
}

#[test]
fn newer_data_is_encoded_in_every_way_as_the_earlier_was() {
    let sandbox = Sandbox::new();
    sandbox.write("nodes", users(0..60));
    sandbox.write("edges", table_of("src,dst", 60, |row| format!("{row},{}", row * 7 % 60)));
    let earlier = imported(&sandbox, &format!("{FILES} {EVERY_ENCODING}"));
    sandbox.ok("train data --epochs 2 --out run");
    sandbox.ok("predict run --probabilities --out old.csv");

    sandbox.write("nodes", users(0..60) + "60,d|a,new,brand new,1800000000,,4000009000,unknown\n");
    let printed = sandbox.ok(&format!("import {FILES} --like data --out newer"));
    printed
        .says("3 items; 1 unseen")
        .says("1 are \"other\"")
        .says("2 classes; 16 rows are unlabelled");
    let newer = Dataset::open(&sandbox.path("newer")).unwrap();
    assert!((0..60).all(|node| row(&newer, 0, node) == row(&earlier, 0, node)));
    sandbox.ok("predict run --data newer --probabilities --out new.csv");
    assert_same_cells(&sandbox.table("new.csv")[..61].concat(), &sandbox.table("old.csv").concat());

    sandbox.ok(&format!("import {FILES} {EVERY_ENCODING} --out unlike"));
    sandbox.fails("predict run --data unlike --out new.csv", 1, &["encoded differently"]);
    refuses(&sandbox, &format!("{FILES} --like data --text bio"), 2, &["--text has no effect"]);
}

#[test]
fn a_schema_has_a_key_for_each_encoding() {
    let sandbox = Sandbox::new();
    sandbox.write("nodes", users((0..60).chain([7])));
    sandbox.write("edges", "src,dst\n0,1\n");
    let by_flags =
        imported(&sandbox, &format!("{FILES} {EVERY_ENCODING} --keep-first")).fingerprint();
    let schema = "keep-first = true\ntask = 'classification'
        [[nodes]]\nfile = 'nodes'\nunlabelled = ['unknown']\nlists = ['tags']\ncommonest = ['city']
        text = ['bio']\ntext-width = 32\ntimes = ['seen']\nskewed = ['spent']\ncenter = [7]
        mark-missing = ['spent']
        [[edges]]\nfile = 'edges'\n";
    sandbox.write("graph.toml", schema);
    assert_eq!(imported(&sandbox, "graph.toml").fingerprint(), by_flags);
}

#[test]
fn only_what_the_first_release_would_misread_is_of_version_2() {
    let sandbox = Sandbox::new();
    sandbox.write("nodes", users(0..60));
    sandbox.write("edges", "src,dst\n0,1\n");
    for (flags, version) in [("--times seen", 1), ("--skewed spent", 2), ("--lists tags", 2)] {
        imported(&sandbox, &format!("{FILES} {flags}"));
        sandbox.ok("partition data --parts 2 --out parts");
        let run = format!("run{}", flags.replace(' ', "-"));
        sandbox.ok(&format!("train data --max-steps 1 --out {run}"));
        for file in ["data/manifest.json", "parts/common/manifest.json", &format!("{run}/run.json")]
        {
            let stored: serde_json::Value = serde_json::from_str(&sandbox.text(file)).unwrap();
            assert_eq!(stored["version"], version, "{file} with {flags}");
        }
    }
}

#[test]
fn a_schema_serves_newer_data_that_has_no_labels_yet() {
    let sandbox = with_columns("joined,age,churned", 20, |row| {
        format!("{},{},{}", 2000 + row, row % 7, row % 2)
    });
    let schema = "split-by = 'joined'\n[[nodes]]\nfile = 'nodes'\nlabel = 'churned'\n[[edges]]\nfile = 'edges'\n";
    sandbox.write("graph.toml", schema);
    imported(&sandbox, "graph.toml");
    sandbox.write("nodes", "id,joined,age\n0,2030,3\n1,2031,4\n");
    sandbox.ok("import graph.toml --like data --out newer");
    assert_eq!(row(&Dataset::open(&sandbox.path("newer")).unwrap(), 0, 1), [4.0]);
    refuses(&sandbox, "graph.toml --like data --seed 3", 2, &["has no effect", "without labels"]);
    refuses(&sandbox, "graph.toml --like data --label other", 2, &["no such column"]);
}
