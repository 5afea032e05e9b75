//! What `info` counts, on graphs small enough to count by hand.

use graphmill_dataset::{Csc, CscBuf, DatasetWriter, Labels, NewTask};
use graphmill_testing::Papers;
use serde_json::{Value, json};

use crate::sandbox::Sandbox;

/// Seven people and three shops. Person 4 only sends, 5 only buys, and 6 and shop 2 have no edge.
fn people(labels: Labels<'_>, names: [&str; 2]) -> Sandbox {
    let sandbox = Sandbox::new();
    let mut writer = DatasetWriter::create(&sandbox.path("data"), "people").unwrap();
    let (person, shop) = (writer.add_node_type("person", 7), writer.add_node_type("shop", 3));
    let knows = [(1, 0), (1, 0), (2, 0), (4, 0), (0, 0), (0, 1), (3, 2), (0, 2)];
    for (name, destination, edges) in [
        ("knows", person, CscBuf::from_edges(7, knows)),
        ("buys", shop, CscBuf::from_edges(3, [(0, 0), (5, 1)])),
    ] {
        let mut relation = writer.relation(person, name, destination).unwrap();
        relation.append(edges.view()).unwrap();
        writer.add_relation(relation).unwrap();
    }
    let class_names = Some(names.map(String::from).into());
    let splits = [&[0][..], &[1], &[2]];
    writer
        .set_task(NewTask { node_type: person, classes: 2, class_names, labels, splits })
        .unwrap();
    writer.finish(true).unwrap();
    sandbox
}

const CLASSES: Labels<'_> = Labels::Classes(&[0, 0, 1, 1, -1, 1, -1]);

fn for_people(sandbox: &Sandbox) -> String {
    String::from_utf8(sandbox.command("info data").output().unwrap().stdout).unwrap()
}

#[test]
fn every_count_is_right_and_in_one_line() {
    let printed = people(CLASSES, ["no", "yes"]).ok("info data");
    let [info] = &printed.lines[..] else { panic!("{:?}", printed.lines) };
    assert_eq!(["nodes", "edges", "classes", "unlabelled"].map(|key| &info[key]), [10, 10, 2, 2]);
    assert_eq!([0, 1].map(|at| &info["node_types"][at]["isolated"]), [1, 1]);
    assert_eq!(
        info["class_counts"],
        json!([{"name": "no", "nodes": 2}, {"name": "yes", "nodes": 3}])
    );
    // Six edges join different labelled people; four leave class 0, and four enter it.
    let knows = json!({
        "name": "person:knows:person", "edges": 8, "self_loops": 1, "repeated_edges": 1,
        "degree_histogram": [4, 1, 1, 1], "median_degree": 0, "mean_degree": 8.0 / 7.0,
        "max_degree": 5, "homophily": 4.0 / 6.0, "chance_homophily": 20.0 / 36.0,
    });
    let buys = json!({
        "name": "person:buys:shop", "edges": 2, "self_loops": 0, "repeated_edges": 0,
        "degree_histogram": [1, 2], "median_degree": 1, "mean_degree": 2.0 / 3.0,
        "max_degree": 1, "homophily": null, "chance_homophily": null,
    });
    assert_eq!(info["relations"], json!([knows, buys]));
}

#[test]
fn people_get_bars_and_names_that_cannot_steer_the_terminal() {
    let text = for_people(&people(CLASSES, ["\x1b[2J\nno", &"y".repeat(500)]));
    for line in [
        "  person: 7, with no features; 1 isolated",
        "    self-loops 1, repeated edges 1",
        "    homophily 0.667, by chance 0.556",
        "    in-degree: median 0, mean 1.1, max 5",
        "      4-7  1   14.3%  ######",
        "labels   2 classes on 'person'; 2 unlabelled",
        "  yyyyyyyyyyyyyyyyyyyyyyyyy...  3   60.0%  ########################",
        r"  \u{1b}[2J\nno                 2   40.0%  ################",
    ] {
        assert!(text.lines().any(|it| it == line), "no '{line}' in:\n{text}");
    }
}

#[test]
fn several_labels_are_counted_by_their_positives() {
    let values = &[1, 1, 1, 0, 0, 0, 1, -1, -1, -1, 0, 0, -1, -1];
    let printed = people(Labels::Flags { values, width: 2 }, ["a", "b"]).ok("info data");
    let info = printed.last();
    assert_eq!([0, 1].map(|at| &info["class_counts"][at]["nodes"]), [3, 1]);
    assert_eq!(
        (&info["unlabelled"], &info["relations"][0]["homophily"]),
        (&json!(2), &Value::Null)
    );
}

#[test]
fn a_graph_without_labels_has_no_balance_and_no_homophily() {
    let printed = Sandbox::with(&Papers { labelled: false, ..Papers::new(50) }).ok("info data");
    let info = printed.last();
    assert_eq!(info["class_counts"], json!([]));
    assert!(info["unlabelled"].is_null() && info["relations"][0]["homophily"].is_null());
}

#[test]
fn a_large_graph_is_counted_alike_by_any_threads_and_its_classes_are_shortened() {
    let papers = Papers { classes: 1000, connected: 139_000, ..Papers::new(140_000) };
    let sandbox = Sandbox::with(&papers);
    let [one, four] = [1, 4].map(|it| sandbox.ok(&format!("info data --threads {it}")).lines);
    assert_eq!(one, four);
    assert_eq!(one[0]["node_types"][0]["isolated"], 1000);
    assert_eq!(one[0]["relations"][0]["mean_degree"], 8.0 * 139.0 / 140.0);
    let text = for_people(&sandbox);
    assert!(text.contains("... 980 more") && text.lines().count() < 40, "{text}");
}

#[test]
fn damaged_lists_and_labels_end_in_a_message() {
    let sandbox = Sandbox::new();
    // A source beyond the last node, a list out of order, and offsets that go back.
    for (offsets, sources) in
        [([0, 1, 2, 2], [0, 3]), ([0, 2, 2, 2], [9, 0]), ([0, 2, 1, 2], [0, 1])]
    {
        let mut writer = DatasetWriter::create(&sandbox.path("data"), "damaged").unwrap();
        let [from, to] = ["from", "to"].map(|name| writer.add_node_type(name, 3));
        let mut relation = writer.relation(from, "links", to).unwrap();
        relation.append(Csc { offsets: &offsets, sources: &sources }).unwrap();
        writer.add_relation(relation).unwrap();
        writer.finish(true).unwrap();
        sandbox.fails("info data", 1, &["relation-0.sources.npy", "damaged"]);
    }
    let sandbox = people(Labels::Classes(&[0, 0, 1, 2, 0, 0, 0]), ["no", "yes"]);
    sandbox.fails("info data", 1, &["node 3 is not one of the 2 classes", "damaged"]);
}
