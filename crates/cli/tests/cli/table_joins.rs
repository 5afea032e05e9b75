//! Which rows and ids make the nodes: a second table, repeated rows, one file for all, two types.

use graphmill_dataset::Dataset;

use crate::graphs::*;
use crate::sandbox::Sandbox;
use crate::tables::{FILES, refuses, table_of, with_tables};

const JOINED: &str = "--nodes nodes --edges edges --node-features more";

fn with_second_table(more: &str) -> Sandbox {
    let sandbox = with_tables("tx,age,label\n7,30,a\n8,40,b\n9,50,a\n", "src,dst\n7,8\n");
    sandbox.write("more", more);
    sandbox
}

fn all_rows(dataset: &Dataset) -> Vec<Vec<f32>> {
    (0..dataset.node_types()[0].count).map(|node| row(dataset, 0, node)).collect()
}

#[test]
fn a_table_of_features_is_joined_by_id_in_whatever_order() {
    let expected = [[30.0, 0.5, -1.0], [40.0, 1.5, -2.0], [50.0, 2.5, -3.0]];
    for more in [
        "9,2.5,-3\n7,0.5,-1\n8,1.5,-2\n",
        "x;TX;y\n1.5;8;-2\n2.5;9;-3\n0.5;7;-1\n",
        "id,x,y\n8.0,1.5,-2\n7.0,0.5,-1\n9.0,2.5,-3\n",
    ] {
        assert_eq!(all_rows(&imported(&with_second_table(more), JOINED)), expected, "{more}");
    }
}

#[test]
fn the_row_numbers_that_pandas_writes_are_not_taken_for_the_ids_of_a_joined_table() {
    let sandbox = with_tables("id\n0\n1\n", "src,dst\n0,1\n");
    sandbox.write("more", ",uid,x\n0,1,1.5\n1,0,0.5\n");
    refuses(&sandbox, JOINED, 2, &["numbers of the rows", "--node-features-id"]);
    let dataset = imported(&sandbox, &format!("{JOINED} --node-features-id uid"));
    assert_eq!(all_rows(&dataset), [[0.5], [1.5]]);
}

#[test]
fn each_of_two_tables_has_its_own_decimal_mark() {
    let sandbox = with_tables("id;x\n7;7,25\n8;1,5\n", "src,dst\n7,8\n");
    sandbox.write("more", "id,y\n7,6.125\n8,1.375\n");
    assert_eq!(all_rows(&imported(&sandbox, JOINED)), [[7.25, 6.125], [1.5, 1.375]]);
}

#[test]
fn a_long_table_in_reverse_order_is_joined_row_by_row() {
    const ROWS: u32 = 70_000;
    let sandbox = with_tables(table_of("id", ROWS, |row| format!("u{row}")), "src,dst\nu0,u1\n");
    sandbox.write("more", table_of("id,x", ROWS, |row| format!("u{0},{0}.5", ROWS - 1 - row)));
    let dataset = imported(&sandbox, JOINED);
    assert!((0..ROWS).all(|node| row(&dataset, 0, node) == [node as f32 + 0.5]));
}

#[test]
fn the_flags_and_the_label_can_name_columns_of_the_joined_table() {
    let sandbox = with_second_table("tx,kind,tags,noise\n9,x,p|q,1\n7,y,q,2\n8,y,p,3\n");
    let dataset =
        imported(&sandbox, &format!("{JOINED} --label kind --lists tags --ignore noise,-1"));
    assert_eq!(all_rows(&dataset), [[30.0, 0.0, 1.0], [40.0, 1.0, 0.0], [50.0, 1.0, 1.0]]);
    assert_eq!(classes(&dataset), [1, 1, 0]);
    sandbox.ok(&format!("import {JOINED} --like data --out newer"));
    assert_eq!(Dataset::open(&sandbox.path("newer")).unwrap().fingerprint(), dataset.fingerprint());

    sandbox.write("more", "9,2.5,-3\n7,0.5,-1\n8,1.5,-2\n");
    assert_eq!(
        all_rows(&imported(&sandbox, &format!("{JOINED} --ignore features:2")))[0],
        [30.0, -1.0]
    );
}

#[test]
fn ids_that_only_one_of_the_two_tables_has_are_counted_or_refused() {
    let sandbox = with_second_table("tx,x\n7,1.5\n5,9.5\n8,2.5\n");
    refuses(&sandbox, JOINED, 1, &["more", "line 3", "\"5\"", "--unknown-nodes"]);
    let printed = sandbox.ok(&format!("import {JOINED} --unknown-nodes skip --out data"));
    printed.says("1 nodes have no row here").says("1 rows are of no node");
    let dataset = imported(&sandbox, &format!("{JOINED} --unknown-nodes add"));
    assert_eq!((ids(&dataset, 0)[3].as_str(), classes(&dataset)), ("5", &[0, 1, 0, -1][..]));
    assert_eq!(all_rows(&dataset)[2..], [[50.0, 4.5], [40.0, 9.5]]);
}

#[test]
fn a_fault_in_the_joined_table_is_reported_with_its_file_and_line() {
    refuses(
        &with_second_table("tx,x\n9,1\n7,inf\n8,2\n"),
        JOINED,
        1,
        &["more: line 3", "infinite"],
    );
    refuses(&with_second_table("0,0.5\n1,0.25\n0,0.75\n"), JOINED, 1, &["comes twice", ".npy"]);
}

#[test]
fn a_table_of_features_with_no_table_of_nodes_lists_the_nodes() {
    let sandbox = with_second_table("id,x\n8,1.5\n7,0.5\n");
    let dataset = imported(&sandbox, "--edges edges --node-features more");
    assert_eq!(
        (ids(&dataset, 0), all_rows(&dataset)),
        (vec!["8".into(), "7".into()], vec![vec![1.5], vec![0.5]])
    );
}

#[test]
fn of_repeated_rows_a_flag_keeps_the_first() {
    let sandbox =
        with_tables("id,age,label\nx,1,a\ny,3,b\nx,100,c\nz,,a\ny,3,b\n", "src,dst\nx,z\n");
    refuses(&sandbox, FILES, 1, &["line 4", "--keep-first"]);
    sandbox
        .ok(&format!("import {FILES} --keep-first --out data"))
        .says("2 rows with an earlier row's id");
    let dataset = Dataset::open(&sandbox.path("data")).unwrap();
    assert_eq!(
        (all_rows(&dataset).concat(), classes(&dataset)),
        (vec![1.0, 3.0, 2.0], &[0, 1, 0][..])
    );

    // Nothing says whether its rows are those of the table or those that are kept.
    sandbox.write("side.npy", npy(&[3], &[1_f32, 2.0, 3.0]));
    refuses(&sandbox, &format!("{FILES} --keep-first --node-features side.npy"), 1, &["repeated"]);
    refuses(&sandbox, "--edges edges --keep-first", 2, &["has no effect"]);
}

#[test]
fn one_file_can_hold_the_nodes_and_the_edges_as_neo4j_exports_them() {
    let export =
        "_id,age,risk,_start,_end,_type\n5,20,low,,,\n,,,5,6,KNOWS\n6,30,high,,,\n,,,6,6,IS\n";
    let sandbox = with_tables(export, "");
    let both = "--nodes nodes --edges ./nodes --label risk --directed";
    let dataset = imported(&sandbox, both);
    assert_eq!((all_rows(&dataset).concat(), classes(&dataset)), (vec![20.0, 30.0], &[1, 0][..]));
    assert_eq!(edges(&dataset, "node:to:node"), [(0, 1), (1, 1)]);

    // The edges may have ids of their own.
    sandbox.write("nodes", export.replace(",,,5", "6,,,5").replace(",,,6,6", "9,,,6,6"));
    assert_eq!(imported(&sandbox, both).fingerprint(), dataset.fingerprint());

    // Where each row has ends, it is a node as well.
    sandbox.write("nodes", "id,src,dst,risk\n1,2,2,low\n2,1,2,high\n");
    assert_eq!(ids(&imported(&sandbox, both), 0), ["1", "2"]);

    // A row that is neither is not dropped.
    sandbox.write("nodes", format!("{export},40,low,,,\n"));
    refuses(&sandbox, both, 1, &["line 6", "is empty"]);
}

#[test]
fn a_schema_cannot_name_standard_input() {
    let sandbox = Sandbox::new();
    sandbox.write("graph.toml", "[[edges]]\nfile = '-'\n");
    refuses(&sandbox, "graph.toml", 1, &["cannot name a pipe"]);
}

#[test]
fn the_two_ends_can_be_two_types() {
    let sandbox = with_tables("user_id,label\n1,a\n2,b\n", "user_id,item_id\n1,1\n2,1\n1,7\n");
    let dataset = imported(&sandbox, &format!("{FILES} --src-type user --dst-type item"));
    assert_eq!(ids(&dataset, 1), ["1", "7"]);
    assert_eq!(edges(&dataset, "user:to:item"), [(0, 0), (0, 1), (1, 0)]);
    sandbox.ok(&format!("import {FILES} --like data --out newer"));
    assert_eq!(Dataset::open(&sandbox.path("newer")).unwrap().fingerprint(), dataset.fingerprint());
    let swapped = format!("{FILES} --src item_id --dst user_id --src-type item --dst-type user");
    refuses(&sandbox, &swapped, 2, &["--nodes lists the sources"]);
}

#[test]
fn ids_that_were_printed_as_rounded_floats_are_refused() {
    for id in ["1.2345678901234568e+18", "1.23457E+15"] {
        let sandbox = with_tables(format!("id\n1\n{id}\n"), format!("src,dst\n1,{id}\n"));
        refuses(&sandbox, FILES, 1, &["nodes: line 3", "lost its digits"]);
        refuses(&sandbox, "--edges edges", 1, &["edges: line 2", "lost its digits"]);
    }
}
