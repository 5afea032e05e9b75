//! What a run's `report.html` says.

use graphmill_dataset::{CscBuf, DatasetWriter, Labels, NewTask};
use graphmill_testing::Papers;

use crate::sandbox::Sandbox;

pub fn page(sandbox: &Sandbox, run: &str) -> String {
    sandbox.text(&format!("{run}/report.html"))
}

pub fn between<'a>(text: &'a str, start: &str, end: &str) -> &'a str {
    let (_, rest) = text.split_once(start).unwrap_or_else(|| panic!("no {start}"));
    rest.split_once(end).unwrap().0
}

fn texts(markup: &str) -> Vec<&str> {
    let after_tags = markup.split('<').filter_map(|it| Some(it.split_once('>')?.1));
    after_tags.filter(|it| !it.is_empty()).collect()
}

/// The texts of each row of a section's table, below its header.
pub fn rows<'a>(page: &'a str, id: &str) -> Vec<Vec<&'a str>> {
    let table =
        between(between(page, &format!("id=\"{id}\""), "</section>"), "</thead>", "</table>");
    table.split("<tr>").skip(1).map(texts).collect()
}

fn column<'a>(page: &'a str, id: &str, at: usize) -> Vec<&'a str> {
    rows(page, id).iter().map(|row| row[at]).collect()
}

/// Twelve papers, four per split. Paper n is cited by n mod 4 papers, and the last has five tags.
fn tiny(
    name: &str,
    classes: usize,
    labels: Labels<'_>,
    class_names: Option<Vec<String>>,
) -> Sandbox {
    let sandbox = Sandbox::new();
    let mut writer = DatasetWriter::create(&sandbox.path("data"), name).unwrap();
    let (paper, tag) = (writer.add_node_type("paper", 12), writer.add_node_type("tag", 5));
    let cites = (0..12).flat_map(|to| (0..to % 4).map(move |from| (from, to)));
    for (source, name, edges) in [
        (paper, "cites", CscBuf::from_edges(12, cites)),
        (tag, "<b>tags", CscBuf::from_edges(12, (0..5).map(|from| (from, 11)))),
    ] {
        let mut relation = writer.relation(source, name, paper).unwrap();
        relation.append(edges.view()).unwrap();
        writer.add_relation(relation).unwrap();
    }
    let splits = [&[0, 1, 2, 3][..], &[4, 5, 6, 7], &[8, 9, 10, 11]];
    writer.set_task(NewTask { node_type: paper, classes, class_names, labels, splits }).unwrap();
    writer.finish(true).unwrap();
    sandbox
}

const ALTERNATING: Labels<'_> = Labels::Classes(&[0, 1, 0, 1, 0, 1, 0, 1, 0, 1, 0, 1]);

/// The rows of `predict`'s file for the test nodes.
fn predictions(sandbox: &Sandbox, flags: &str) -> Vec<Vec<String>> {
    sandbox.ok(&format!("predict run --out labels.csv {flags}"));
    sandbox.table("labels.csv").into_iter().filter(|row| row.contains(&"test".into())).collect()
}

fn class_row(class: usize, [actual, predicted, right]: [usize; 3]) -> [String; 5] {
    let ratio = |part: usize, whole: usize| match whole {
        0 => "–".into(),
        _ => format!("{:.4}", part as f64 / whole as f64),
    };
    let f1 = ratio(2 * right, actual + predicted);
    [class.to_string(), actual.to_string(), ratio(right, predicted), ratio(right, actual), f1]
}

#[test]
fn the_matrix_and_the_scores_per_class_are_those_of_the_predictions() {
    let papers = Papers::new(400);
    let sandbox = Sandbox::with(&papers);
    let score = sandbox.ok("train data --epochs 1 --hidden 4 --out run").test_score();
    let mut matrix = [[0; 3]; 3];
    for row in predictions(&sandbox, "") {
        matrix[papers.class(row[0].parse().unwrap()) as usize][row[1].parse::<usize>().unwrap()] +=
            1;
    }
    assert_ne!(matrix[0][1], matrix[1][0], "a transposed matrix would pass");
    let page = page(&sandbox, "run");
    for (class, row) in matrix.iter().enumerate() {
        assert_eq!(rows(&page, "confusion")[class][1..], row.map(|it| it.to_string()));
        let counts = [row.iter().sum(), matrix.iter().map(|it| it[class]).sum(), row[class]];
        assert_eq!(rows(&page, "classes")[class], class_row(class, counts));
    }
    assert_eq!(texts(between(&page, "id=\"headline\"", "</div>"))[1], format!("{score:.4}"));
    assert!(page.contains("<dt>hidden</dt><dd>4</dd>"));
}

#[test]
fn degrees_are_summed_over_the_relations() {
    let sandbox = tiny("tiny", 2, ALTERNATING, None);
    sandbox.ok("train data --epochs 2 --out run");
    let page = page(&sandbox, "run");
    assert_eq!(column(&page, "degrees", 0), ["0", "1", "2–3", "8–15"]);
    assert_eq!(column(&page, "degrees", 1), ["1"; 4]);
    let is_right =
        (0..).zip(predictions(&sandbox, "")).map(|(at, row)| row[1] == (at % 2).to_string());
    let scores: Vec<_> = is_right.map(|it| if it { "1.0000" } else { "0.0000" }).collect();
    assert_eq!(column(&page, "degrees", 2), scores);
}

#[test]
fn several_labels_get_a_row_each_and_no_matrix() {
    let papers = Papers { multilabel: true, ..Papers::new(400) };
    let sandbox = Sandbox::with(&papers);
    sandbox.ok("train data --epochs 3 --hidden 8 --out run");
    let (page, predictions) = (page(&sandbox, "run"), predictions(&sandbox, "--probabilities"));
    for label in 0..4 {
        let mut counts = [0; 3];
        for row in &predictions {
            let class = papers.class(row[0].parse().unwrap()) as usize;
            let actual = if label == 3 { class != 1 } else { class == label };
            let predicted = row[row.len() - 4 + label].parse::<f64>().unwrap() > 0.5;
            for (count, holds) in counts.iter_mut().zip([actual, predicted, actual && predicted]) {
                *count += usize::from(holds);
            }
        }
        assert_eq!(rows(&page, "classes")[label], class_row(label, counts));
    }
    assert!(!page.contains("Confusion"));
}

#[test]
fn without_test_labels_it_falls_back_on_validation_and_says_so() {
    let sandbox =
        tiny("tiny", 2, Labels::Classes(&[0, 1, 0, 1, 0, 1, 1, -1, -1, -1, -1, -1]), None);
    sandbox.ok("train data --epochs 1 --out run");
    let hidden = page(&sandbox, "run");
    assert!(hidden.contains("those of the validation nodes"));
    assert_eq!(column(&hidden, "classes", 1), ["1", "2"]);
    for (run, flags, reason) in
        [("a", "--no-test", "(--no-test)"), ("b", "--eval-every 0", "no validation score")]
    {
        sandbox.ok(&format!("train data --epochs 1 --out {run} {flags}"));
        let page = page(&sandbox, run);
        assert!(between(&page, "class=\"caveat\"", "</p>").contains(reason), "{flags}");
        assert!(page.contains("<circle") && page.contains("Time per stage"), "{flags}");
        assert!(!page.contains("Confusion") && !page.contains("NaN"), "{flags}");
    }
}

#[test]
fn the_page_stays_small_with_the_most_classes_or_thousands_of_epochs() {
    let labels = Labels::Classes(&[0, 1, 2, 3, 0, 1, 2, 3, 65_535, 65_535, 40_000, 0]);
    let sandbox = tiny("tiny", 65_536, labels, None);
    sandbox.ok("train data --epochs 1 --hidden 2 --embedding-dim 2 --out run");
    let wide = page(&sandbox, "run");
    assert!(
        wide.contains("20 largest of 65,536 classes") && wide.contains("100 largest of 65,536")
    );
    assert_eq!(column(&wide, "confusion", 0)[18..], ["40000", "65535", "(others)"]);
    assert_eq!(rows(&wide, "classes")[99][..2], ["65535", "2"]);

    let sandbox = tiny("tiny", 2, ALTERNATING, None);
    sandbox.ok("train data --epochs 1000 --hidden 2 --embedding-dim 2 --out run");
    let long = page(&sandbox, "run");
    assert!(between(&long, "points=\"", "\"").split(' ').count() < 700);
    assert!(wide.len() < 100_000 && long.len() < 100_000);
}

#[test]
fn users_text_stays_text() {
    let names = [
        "\"><img src=x onerror='a()'>&amp;".into(),
        format!("\0\x1b\u{202e}{}", "é".repeat(99_999)),
    ];
    let sandbox = tiny("</title><script>a()</script>", 2, ALTERNATING, Some(names.into()));
    sandbox.ok("train data --epochs 1 --relation-neighbors <b>tags=1,1 --out run");
    let page = page(&sandbox, "run");
    for markup in ["<script", "<img", "<b>", "href", "url(", "\0", "\x1b", "\u{202e}"] {
        assert!(!page.contains(markup), "{markup:?}");
    }
    for text in [
        "&lt;/title&gt;&lt;script&gt;a()&lt;/script&gt;",
        "title=\"&quot;&gt;&lt;img src=x onerror='a()'&gt;&amp;amp;\"",
        "&lt;b&gt;tags",
        r"\u{0}\u{1b}\u{202e}éé",
        "default-src 'none'",
    ] {
        assert!(page.contains(text), "{text}");
    }
    assert!(page.len() < 50_000 && !page.contains(sandbox.path("").to_str().unwrap()));
}

#[test]
fn times_add_up_across_a_resume() {
    let sandbox = Sandbox::with(&Papers::new(200));
    let stages = ["sample", "load", "wait", "forward", "backward", "update", "validate"];
    let mut sums = [0.0; 7];
    for epochs in [3, 5] {
        let printed =
            sandbox.ok(&format!("train data --epochs {epochs} --profile --out run --resume"));
        for (sum, stage) in sums.iter_mut().zip(stages) {
            let epochs = printed.epochs().into_iter();
            *sum = epochs.fold(*sum, |sum, it| sum + it["profile"][stage].as_f64().unwrap());
        }
    }
    let times = &sandbox.position("run")["times"];
    assert_eq!(stages.map(|stage| times[stage].as_f64().unwrap()), sums);
    let page = page(&sandbox, "run");
    assert_eq!(between(&page, "points=\"", "\"").split(' ').count(), 5);
    assert!(column(&page, "times", 0).contains(&"Final test") && page.contains("overlap"));
}

#[test]
fn each_seed_has_its_own_report() {
    let sandbox = Sandbox::with(&Papers::new(100));
    sandbox.ok("train data --epochs 1 --runs 2 --out runs");
    sandbox.ok("train data --epochs 2 --runs 2 --out runs --resume");
    for seed in 0..2 {
        let page = page(&sandbox, &format!("runs/seed-{seed}"));
        assert!(page.contains(&format!("<dt>seed</dt><dd>{seed}</dd>")));
        assert!(page.contains("<dt>epochs</dt><dd>2</dd>"));
    }
}
