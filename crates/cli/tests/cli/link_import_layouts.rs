//! Tasks on links as OGB and GraphBolt keep them (`tests/foreign/write_links.py`).

use graphmill_dataset::{Dataset, End, Split};

use crate::downloads::{Server, part};
use crate::graphs::{edges, foreign, imported, row};
use crate::link_import::{named, split_pairs, triplets};
use crate::sandbox::Sandbox;

const PATH: [&str; 5] = ["0 1", "1 2", "2 3", "3 4", "4 5"];
const VALID: [&str; 2] = ["5 2", "0 3"];
/// The second is a training pair too.
const TEST: [&str; 2] = ["6 1", "2 1"];
const WRONG: [[u32; 3]; 2] = [[7, 6, 4], [4, 7, 7]];

fn with_archives() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.copy_in(&foreign("links"), ".");
    sandbox
}

fn wrong_ends(dataset: &Dataset, end: End) -> Option<[&[u32]; 2]> {
    let wrong = dataset.links().unwrap().wrong_ends(Split::Test, end)?;
    Some([0, 1].map(|pair| wrong.of(pair).unwrap()))
}

#[test]
fn collab_keeps_ogb_s_held_out_pairs_and_shared_negatives() {
    let sandbox = with_archives();
    let dataset = imported(&sandbox, "collab.zip");
    let links = dataset.links().unwrap();
    assert_eq!(split_pairs(&dataset), [&PATH[..], &VALID, &TEST]);
    assert_eq!(named(&dataset, links.negatives(Split::Valid).unwrap()), ["7 0", "7 1", "6 7"]);
    assert_eq!(links.metric.as_deref(), Some("hits@50"));
    assert_eq!(row(&dataset, 0, 3), [3.0, 1.5]);
    for (flags, cause) in [
        ("--directed", "ogbl-collab is undirected"),
        ("--split-ratio 0.8,0.1,0.1", "lists its held-out pairs itself"),
        ("--task regression", "is on links"),
    ] {
        sandbox.fails(&format!("import collab.zip {flags} --out data"), 2, &[cause]);
    }
}

#[test]
fn ogb_s_binary_layout_has_all_splits_in_one_file() {
    let dataset = imported(&with_archives(), "ogb-binary.zip");
    assert_eq!(split_pairs(&dataset), [&PATH[..], &VALID, &TEST]);
}

#[test]
fn citation2_is_downloaded_by_name_and_has_wrong_destinations() {
    let archive = std::fs::read(foreign("links/citation-v2.zip")).unwrap();
    let server = Server::start(move |_, start| part(&archive, "a", start, usize::MAX));
    let sandbox = Sandbox::new();
    let (is_ok, notes) = server.run(&sandbox, "import ogbl-citation2 --out data", &[]);
    assert!(is_ok && notes.contains("by mrr"), "{notes}");
    assert!(server.requests()[0].starts_with("get /citation-v2.zip"));
    let dataset = Dataset::open(&sandbox.path("data")).unwrap();
    assert_eq!(split_pairs(&dataset), [&PATH[..], &VALID, &TEST]);
    assert_eq!(wrong_ends(&dataset, End::Destination).unwrap(), WRONG);
    assert_eq!(wrong_ends(&dataset, End::Source), None);
    assert_eq!(sandbox.ok("info ogbl-citation2").last()["negatives_per_pair"], 3);
}

#[test]
fn ogb_s_knowledge_graphs_have_a_relation_for_each_number_and_wrong_ends_on_both_sides() {
    let sandbox = with_archives();
    let wiki = imported(&sandbox, "wikikg-v2.zip");
    let [train, valid, _] = split_pairs(&wiki);
    assert_eq!(train, ["0 0 1", "2 0 3", "4 0 5", "1 1 0", "1 1 2", "3 1 4"]);
    assert_eq!(valid, ["5 0 2", "0 1 3"]);

    let bio = imported(&sandbox, "biokg.zip");
    assert_eq!(split_pairs(&bio)[2], ["6 binds 1", "2 meets 1"]);
    assert_eq!(triplets(&bio)[2..], ["drug:rev_meets:drug", "protein:rev_binds:drug"]);
    for dataset in [wiki, bio] {
        assert_eq!(wrong_ends(&dataset, End::Source).unwrap(), [[6, 5, 3], [3, 6, 6]]);
        assert_eq!(wrong_ends(&dataset, End::Destination).unwrap(), WRONG);
    }
}

#[test]
fn graphbolt_s_held_out_pairs_leave_the_graph_in_both_directions() {
    let sandbox = with_archives();
    sandbox.ok("import graphbolt-plain.zip --out data").says("--task-name picks another");
    let import = "import graphbolt-plain.zip --task-name other --out data";
    sandbox.fails(import, 2, &["the tasks are [classes, links]"]);
    for flags in ["--task-name links", "--task link"] {
        let dataset = imported(&sandbox, &format!("graphbolt-plain.zip {flags}"));
        assert_eq!(split_pairs(&dataset), [&["0 1", "2 3", "3 4", "4 5"][..], &VALID, &TEST]);
        assert_eq!(wrong_ends(&dataset, End::Destination).unwrap(), WRONG);
    }
}

#[test]
fn graphbolt_s_reverse_relation_is_found_under_any_name() {
    let dataset = imported(&with_archives(), "graphbolt-typed.zip --task-name links");
    let train = ["0 1", "1 0", "1 2", "2 3", "3 4", "4 5"];
    assert_eq!(split_pairs(&dataset), [&train[..], &VALID, &TEST]);
    let reverse = dataset.links().unwrap().relations[0].reverse.unwrap();
    assert_eq!(dataset.triplet(reverse), "item:sold_to:user");
    assert_eq!(edges(&dataset, "user:knows:user").len(), 6);
}
