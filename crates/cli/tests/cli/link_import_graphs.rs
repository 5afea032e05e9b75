//! `--task link` on a source that has no such task: a data set, another layout, or a name.

use graphmill_dataset::{Dataset, Split};

use crate::graphs::{edges, ids, imported, row, with_foreign_files};
use crate::link_import::{named, ring_rows, split_pairs, split_sizes, triplets, write_rows};
use crate::sandbox::Sandbox;

/// With the data set `whole`: a labelled ring of 200 pairs, imported with `flags`.
fn with_ring(flags: &str) -> Sandbox {
    let sandbox = Sandbox::new();
    let people: Vec<_> = (0..40).map(|node| format!("n{node},{node}.5,{}", node % 2)).collect();
    write_rows(&sandbox, "nodes.csv", "id,age,label", &people);
    write_rows(&sandbox, "edges.csv", "src,dst", &[ring_rows(), ring_rows()].concat());
    sandbox.ok(&format!("import --nodes nodes.csv --edges edges.csv {flags} --out whole"));
    sandbox
}

#[test]
fn a_data_set_keeps_its_nodes_and_has_its_pairs_split() {
    for (flags, reverse) in
        [("", Some(0)), ("--directed", None), ("--src-type a --dst-type b", Some(1))]
    {
        let sandbox = with_ring(flags);
        let whole = Dataset::open(&sandbox.path("whole")).unwrap();
        let dataset = imported(&sandbox, "whole --task link");
        assert_eq!(split_sizes(&dataset), [170, 10, 20], "{flags}");
        assert_eq!(dataset.links().unwrap().relations[0].reverse, reverse, "{flags}");
        assert_eq!(ids(&dataset, 0), ids(&whole, 0));
        assert_eq!(row(&dataset, 0, 7), [7.5]);
        let features = |it: &Dataset| it.node_types()[0].columns.clone().unwrap().features;
        assert_eq!(features(&dataset), features(&whole));
        assert_eq!(dataset.edge_columns(0), whole.edge_columns(0));
    }
}

#[test]
fn a_data_set_can_lend_its_features_and_hold_nothing_out() {
    let sandbox = with_ring("");
    let dataset = imported(&sandbox, "whole --task link --link --split-ratio 1,0,0");
    assert_eq!(split_sizes(&dataset), [200, 0, 0]);
    assert_eq!(row(&dataset, 0, 7), [7.5]);
    assert!(!sandbox.path("data/nodes-0.features.npy").exists());
}

#[test]
fn what_cannot_be_done_to_a_source_is_an_error() {
    let sandbox = with_ring("");
    sandbox.ok("import whole --task link --out links");
    sandbox.fails("import whole --out data", 1, &["a data set already", "--task link"]);
    sandbox.fails("import links --task link --out data", 1, &["a task on links already"]);
    sandbox.fails("import whole --task link --out whole", 2, &["would replace"]);
    for (flags, cause) in [
        ("--task link --directed", "--directed has no effect on a data set"),
        ("--task link --split-by age", "--split-by has no effect"),
        ("--task link --target buys", "the relations are node:to:node"),
        ("--task link --negatives edges.csv", "no effect without --edges"),
        ("--task link --edges edges.csv --nodes nodes.csv", "cannot be used with"),
        ("--edges edges.csv", "only with --task link"),
    ] {
        sandbox.fails(&format!("import whole {flags} --out data"), 2, &[cause]);
    }
}

#[test]
fn a_table_replaces_the_edges_of_a_source() {
    let sandbox = with_foreign_files();
    sandbox.write("edges.csv", "src,dst,split\n7,3,train\n3,4,valid\n0,11,test\n");
    sandbox.write("wrong.csv", "src,dst,split\n9,2,test\n");
    let flags = "--task link --edges edges.csv --negatives wrong.csv";
    sandbox.ok("import graphbolt-plain --out whole");
    for source in ["whole", "graphbolt-plain", "ogb-binary.zip"] {
        let dataset = imported(&sandbox, &format!("{source} {flags}"));
        assert_eq!(split_pairs(&dataset), [["3 7"], ["3 4"], ["0 11"]], "{source}");
        let negatives = dataset.links().unwrap().negatives(Split::Test).unwrap();
        assert_eq!(named(&dataset, negatives), ["9 2"]);
        assert_eq!(row(&dataset, 0, 4), [4.0, 2.0, -3.0]);
    }
    let import = format!("import graphbolt-typed {flags} --out data");
    sandbox.fails(&import, 2, &["--src-type and --dst-type"]);
    sandbox.fails(&format!("{import} --src-type author --dst-type paper"), 1, &["line 2", "\"7\""]);
}

#[test]
fn a_typed_layout_loses_the_held_out_pairs_of_its_target_and_of_the_reverse() {
    let sandbox = with_foreign_files();
    let import = "import graphbolt-typed --task link --out data";
    sandbox.fails(import, 2, &["--target", "author:writes:paper"]);
    for source in ["graphbolt-typed", "pyg-typed", "dgl-csv", "mag240m_kddcup2021"] {
        let flags = "--task link --target writes --undirected --split-ratio 0.5,0.25,0.25";
        let dataset = imported(&sandbox, &format!("{source} {flags}"));
        assert_eq!(split_sizes(&dataset), [6, 3, 3], "{source}");
        let reverse = dataset.links().unwrap().relations[0].reverse.unwrap();
        assert_eq!(dataset.triplet(reverse), "paper:rev_writes:author");
        assert_eq!(edges(&dataset, "paper:cites:paper").len(), 48, "{source}");
    }
}

#[test]
fn a_graph_that_is_stored_both_ways_has_pairs_without_a_direction() {
    let sandbox = Sandbox::new();
    sandbox.write("edges.csv", "src,dst\n0,1\n1,0\n1,2\n2,1\n2,3\n3,2\n3,0\n0,3\n");
    sandbox.ok("import --edges edges.csv --directed --out whole");
    let dataset = imported(&sandbox, "whole --task link --split-ratio 0.5,0.25,0.25");
    assert!(dataset.links().unwrap().relations[0].is_symmetric());
    assert_eq!(split_sizes(&dataset), [2, 1, 1]);
}

#[test]
fn demo_links_has_users_who_buy_items() {
    let dataset = imported(&Sandbox::new(), "demo-links");
    assert_eq!(triplets(&dataset), ["user:buys:item", "item:rev_buys:user"]);
    assert_eq!(dataset.graph().node_counts, [600, 400]);
    assert_eq!(split_sizes(&dataset), [9883, 580, 1163]);
}
