//! `--relation`: a relation for each value of a column, in tasks on links and on nodes.

use graphmill_dataset::{Dataset, Split};

use crate::graphs::{edges, imported};
use crate::link_import::{LINKS, named, split_pairs, triplets, with_edges, write_rows};
use crate::sandbox::Sandbox;

const TRIPLES: &str = "head,relation,tail,split\nann,likes,bob,train\nbob,likes,ann,test\n\
                       cat,knows,ann,train\nann,knows,bob,valid\n";

#[test]
fn triples_keep_their_direction_unless_an_undirected_graph_is_asked_for() {
    let sandbox = with_edges(TRIPLES);
    let flags = format!("{LINKS} --relation relation");
    let dataset = imported(&sandbox, &flags);
    let names = ["knows", "likes", "rev_knows", "rev_likes"].map(|it| format!("node:{it}:node"));
    assert_eq!(triplets(&dataset), names);
    let expected =
        [&["cat knows ann", "ann likes bob"][..], &["ann knows bob"], &["bob likes ann"]];
    assert_eq!(split_pairs(&dataset), expected);

    let directed = imported(&sandbox, &format!("{flags} --directed"));
    assert_eq!(triplets(&directed), names[..2]);
    assert_eq!(split_pairs(&directed), expected);

    let undirected = imported(&sandbox, &format!("{flags} --undirected"));
    assert_eq!(triplets(&undirected), names[..2]);
    assert!(split_pairs(&undirected)[2].is_empty());

    // A schema that is imported into the cache gets the same default.
    let schema = "task = 'link'\n[[edges]]\nfile = 'edges.csv'\nrelation = 'relation'\n";
    sandbox.write("triples.toml", schema);
    assert_eq!(sandbox.ok("info triples.toml").last()["test"], 1);
}

#[test]
fn negatives_and_newer_tables_can_only_name_the_known_relations() {
    let sandbox = with_edges(TRIPLES);
    let flags = format!("{LINKS} --relation relation --negatives wrong.csv");
    sandbox.write("wrong.csv", "head,relation,tail,split\ncat,likes,bob,test\n");
    sandbox.ok(&format!("import {flags} --out earlier"));
    let earlier = Dataset::open(&sandbox.path("earlier")).unwrap();
    let negatives = earlier.links().unwrap().negatives(Split::Test).unwrap();
    assert_eq!(named(&earlier, negatives), ["cat likes bob"]);
    sandbox.write("wrong.csv", "head,relation,tail,split\ncat,hates,bob,test\n");
    sandbox.fails(
        &format!("import {flags} --out data"),
        1,
        &["line 2", "\"hates\"", "no relation"],
    );

    let like = "--edges edges.csv --like earlier";
    sandbox.write("edges.csv", "head,relation,tail\ndan,likes,ann\n");
    sandbox.fails(&format!("import {like} --out data"), 2, &["--relation"]);
    let newer = imported(&sandbox, &format!("{like} --relation relation"));
    assert_eq!(triplets(&newer), triplets(&earlier));
    assert_eq!(split_pairs(&newer)[0], ["dan likes ann"]);
    sandbox.write("edges.csv", "head,relation,tail\ndan,hates,ann\n");
    let import = format!("import {like} --relation relation --out data");
    sandbox.fails(&import, 1, &["no relation of the earlier data set"]);
}

#[test]
fn a_task_on_nodes_keeps_every_edge_of_every_relation() {
    let sandbox = with_edges("src,dst,kind\n0,1,10\n0,1,10\n1,2,9\n2,1,9.0\n2,2,9\n");
    sandbox.write("nodes.csv", "id,label\n0,a\n1,b\n2,a\n");
    let flags = "--nodes nodes.csv --edges edges.csv --relation kind";
    let dataset = imported(&sandbox, flags);
    assert!(dataset.task().is_some() && dataset.links().is_none());
    assert_eq!(triplets(&dataset), ["node:9:node", "node:10:node"]);
    assert_eq!(edges(&dataset, "node:9:node"), [(1, 2), (2, 1), (2, 2)]);
    assert_eq!(edges(&dataset, "node:10:node"), [(0, 1), (0, 1), (1, 0), (1, 0)]);

    let typed = imported(&sandbox, &format!("{flags} --src-type a --dst-type b --deduplicate"));
    assert_eq!(triplets(&typed), ["a:9:b", "a:10:b", "b:rev_9:a", "b:rev_10:a"]);
    assert_eq!(edges(&typed, "b:rev_10:a"), [(0, 0)]);
}

#[test]
fn a_value_becomes_a_name_without_colons_and_no_two_become_one() {
    let sandbox = with_edges("src,dst,kind\n0,1,rdf:type\n0,1,/film/genre\n0,1,x\n1,2,rev_x\n");
    let flags = format!("{LINKS} --relation kind --split-ratio 1,0,0");
    let dataset = imported(&sandbox, &flags);
    let graph = dataset.graph();
    let names: Vec<_> = graph.relations.iter().map(|relation| relation.name).collect();
    assert_eq!(names[..4], ["/film/genre", "rdf_type", "rev_x", "x"]);
    assert_eq!(names[6..], ["rev_rev_x", "rev_rev_rev_x"]);

    let import = format!("import {flags} --out data");
    sandbox.write("edges.csv", "src,dst,kind\n0,1,a:b\n0,1,a_b\n");
    sandbox.fails(&import, 1, &["line 3", "would both be the relation \"a_b\""]);
    sandbox.write("edges.csv", "src,dst,kind\n0,1,a\n0,1,\n");
    sandbox.fails(&import, 1, &["line 3", "the edge has no relation"]);
}

#[test]
fn info_lists_only_the_first_of_many_relations() {
    let sandbox = Sandbox::new();
    let rows: Vec<_> = (0..30).map(|row| format!("{row},{},{row}", row + 1)).collect();
    write_rows(&sandbox, "edges.csv", "src,dst,kind", &rows);
    sandbox.ok(&format!("import {LINKS} --relation kind --split-ratio 1,0,0 --out data"));
    let text = String::from_utf8(sandbox.command("info data").output().unwrap().stdout).unwrap();
    assert!(
        text.contains("40 more relations") && text.contains("node:3:node and 26 more"),
        "{text}"
    );
    assert_eq!(sandbox.ok("info data").last()["relations"].as_array().unwrap().len(), 60);
}
