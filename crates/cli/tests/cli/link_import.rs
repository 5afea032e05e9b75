//! Importing a task on links from tables.

use std::collections::BTreeSet;

use graphmill_dataset::{Dataset, Pair, Pairs, Split};

use crate::graphs::{edges, ids, imported, row};
use crate::sandbox::Sandbox;

pub const LINKS: &str = "--edges edges.csv --task link";
const SHOP: &str = "--edges edges.csv --task link --src-type user --dst-type item";

/// Each of `pairs` as its two ids, with the relation between them if there are several.
pub fn named(dataset: &Dataset, pairs: Pairs<'_>) -> Vec<String> {
    let targets = &dataset.links().unwrap().relations;
    let graph = dataset.graph();
    let id = |node_type: usize, node| dataset.node_types()[node_type].ids.get(node).unwrap();
    let name = |pair: Pair| {
        let target = &targets[pair.relation as usize];
        let source = id(target.source, pair.source);
        let destination = id(target.destination, pair.destination);
        match targets.len() {
            1 => format!("{source} {destination}"),
            _ => format!("{source} {} {destination}", graph.relations[target.relation].name),
        }
    };
    pairs.iter().map(|pair| name(pair.unwrap())).collect()
}

/// The training, validation and test pairs, once the graph is known to have just the first.
#[track_caller]
pub fn split_pairs(dataset: &Dataset) -> [Vec<String>; 3] {
    assert!(dataset.task().is_none());
    let links = dataset.links().unwrap();
    let train: Vec<_> = links.pairs(Split::Train).iter().map(Result::unwrap).collect();
    for (number, target) in (0..).zip(&links.relations) {
        let own = train.iter().filter(|pair| pair.relation == number);
        let mut forwards: Vec<_> = own.map(|pair| (pair.source, pair.destination)).collect();
        let mut backwards: Vec<_> = forwards.iter().map(|&(from, to)| (to, from)).collect();
        backwards.sort();
        if target.is_symmetric() {
            forwards.extend(backwards.iter().filter(|(from, to)| from != to));
        } else if let Some(reverse) = target.reverse {
            assert_eq!(edges(dataset, &dataset.triplet(reverse)), backwards);
        }
        forwards.sort();
        assert!(forwards.windows(2).all(|two| two[0] != two[1]), "a training pair repeats");
        assert_eq!(edges(dataset, &dataset.triplet(target.relation)), forwards);
    }
    Split::ALL.map(|split| named(dataset, links.pairs(split)))
}

/// The sizes of the splits, once no pair is known to be in two.
#[track_caller]
pub fn split_sizes(dataset: &Dataset) -> [usize; 3] {
    let splits = split_pairs(dataset);
    let different: BTreeSet<_> = splits.iter().flatten().collect();
    assert_eq!(different.len(), splits.iter().flatten().count());
    splits.map(|pairs| pairs.len())
}

pub fn triplets(dataset: &Dataset) -> Vec<String> {
    (0..dataset.graph().relations.len()).map(|relation| dataset.triplet(relation)).collect()
}

pub fn write_rows(sandbox: &Sandbox, file: &str, header: &str, rows: &[String]) {
    sandbox.write(file, format!("{header}\n{}\n", rows.join("\n")));
}

pub fn with_edges(table: &str) -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write("edges.csv", table);
    sandbox
}

/// 200 different pairs among 40 nodes, none of which is the reverse of another.
pub fn ring_rows() -> Vec<String> {
    (0..200).map(|row| format!("n{},n{}", row % 40, (row % 40 + 1 + row / 40) % 40)).collect()
}

#[test]
fn both_directions_and_repeats_of_a_pair_are_one_pair_in_its_earliest_split() {
    let sandbox = with_edges(
        "src,dst,split\n0,1,test\n1,0,train\n0,1,valid\n2,1,test\n1,2,valid\n3,2,test\n0,3,\n",
    );
    let printed = sandbox.ok(&format!("import {LINKS} --out data"));
    printed.says("2 pairs have rows in several splits").says("1 rows are in no split");
    let dataset = Dataset::open(&sandbox.path("data")).unwrap();
    assert_eq!(split_pairs(&dataset), [["0 1"], ["1 2"], ["2 3"]]);
    assert!(dataset.links().unwrap().relations[0].is_symmetric());

    let directed = imported(&sandbox, &format!("{LINKS} --directed"));
    assert_eq!(split_pairs(&directed), [&["1 0"][..], &["0 1", "1 2"], &["2 1", "3 2"]]);
    assert_eq!(directed.links().unwrap().relations[0].reverse, None);
}

#[test]
fn a_drawn_split_follows_the_seed_and_not_the_order_or_direction_of_the_rows() {
    let sandbox = Sandbox::new();
    let rows = ring_rows();
    write_rows(&sandbox, "edges.csv", "src,dst", &rows);
    let first = imported(&sandbox, LINKS);
    assert_eq!(split_sizes(&first), [170, 10, 20]);
    assert_ne!(imported(&sandbox, &format!("{LINKS} --seed 1")).fingerprint(), first.fingerprint());
    let halves = imported(&sandbox, &format!("{LINKS} --split-ratio 0.5,0,0.25"));
    assert_eq!(split_sizes(&halves), [100, 0, 50]);

    let reversed = |row: &String| row.rsplit(',').collect::<Vec<_>>().join(",");
    let both_ways: Vec<_> = rows.iter().rev().map(reversed).chain(rows.clone()).collect();
    write_rows(&sandbox, "edges.csv", "src,dst", &both_ways);
    assert_eq!(imported(&sandbox, LINKS).fingerprint(), first.fingerprint());
}

#[test]
fn a_held_out_purchase_is_in_neither_the_relation_nor_its_reverse() {
    let sandbox = with_edges("item,user_id,split\n7,1,train\n1,2,train\n1,1,valid\n7,2,test\n");
    let dataset = imported(&sandbox, SHOP);
    assert_eq!(triplets(&dataset), ["user:to:item", "item:rev_to:user"]);
    assert_eq!([ids(&dataset, 0), ids(&dataset, 1)], [["1", "2"], ["1", "7"]]);
    assert_eq!(dataset.links().unwrap().relations[0].reverse, Some(1));
    assert_eq!(split_pairs(&dataset), [&["1 7", "2 1"][..], &["1 1"], &["2 7"]]);
}

#[test]
fn a_split_by_time_goes_by_the_first_row_of_each_pair() {
    let sandbox = with_edges(
        "a,b,day\n3,4,2024-03-01\n1,0,2024-05-01\n0,1,2024-01-01\n1,2,2024-01-02\n2,3,2024-02-01\n",
    );
    let dataset = imported(&sandbox, &format!("{LINKS} --split-by day --split-ratio .5,.25,.25"));
    assert_eq!(split_pairs(&dataset), [&["0 1", "1 2"][..], &["2 3"], &["3 4"]]);
    sandbox.write("edges.csv", "a,b,day\n0,1,2024-01-01\n1,2,soon\n");
    sandbox.fails(&format!("import {LINKS} --split-by day --out data"), 1, &["line 3", "soon"]);
}

#[test]
fn validation_pairs_are_carved_from_training_and_leave_every_node_a_pair() {
    let sandbox = Sandbox::new();
    let lone = (0..200).map(|node| format!("lone{node},n0"));
    let mut rows: Vec<_> = ring_rows().into_iter().chain(lone).map(|it| it + ",train").collect();
    rows.push("n0,n20,test".into());
    write_rows(&sandbox, "edges.csv", "src,dst,split", &rows);
    sandbox.ok(&format!("import {LINKS} --out data")).says("20 of the training pairs");
    let dataset = Dataset::open(&sandbox.path("data")).unwrap();
    assert_eq!(split_sizes(&dataset), [380, 20, 1]);
    let [_, valid, _] = split_pairs(&dataset);
    assert!(valid.iter().all(|pair| !pair.contains("lone")), "{valid:?}");
    assert_ne!(split_pairs(&imported(&sandbox, &format!("{LINKS} --seed 1")))[1], valid);
}

#[test]
fn the_test_rows_change_no_byte_that_training_reads() {
    let sandbox = Sandbox::new();
    let train = |(row, pair): (usize, &String)| format!("{pair},r{},train", row % 3);
    let known: Vec<_> = ring_rows().iter().enumerate().map(train).collect();
    let tests = |rows: &[&str]| rows.iter().map(|row| format!("{row},test")).collect::<Vec<_>>();
    let first = [tests(&["n30,new1,r2", "new2,n7,r1", "n9,n1,r0"]), known.clone()].concat();
    let second = [known, tests(&["new2,n0,r0", "n0,n1,r0", "n5,new1,r1", "n3,n9,other"])].concat();
    for flags in ["", "--directed", "--relation kind", "--src-type a --dst-type b --relation kind"]
    {
        for (out, rows) in [("first", &first), ("second", &second)] {
            write_rows(&sandbox, "edges.csv", "src,dst,kind,split", rows);
            sandbox.ok(&format!("import {LINKS} {flags} --out {out}"));
        }
        assert_eq!(sandbox.list("first"), sandbox.list("second"));
        let differs = |file: &String| {
            sandbox.read(&format!("first/{file}")) != sandbox.read(&format!("second/{file}"))
        };
        let changed: Vec<_> = sandbox.list("first").into_iter().filter(differs).collect();
        assert_eq!(changed, ["manifest.json", "test.pairs.npy"], "{flags}");
    }
}

#[test]
fn a_split_without_pairs_is_an_error_for_training_and_a_note_otherwise() {
    let sandbox = with_edges("src,dst,split\n0,1,valid\n1,2,test\n");
    let import = format!("import {LINKS} --out data");
    sandbox.fails(&import, 2, &["the training split has no pairs"]);
    sandbox.write("edges.csv", "src,dst,split\n");
    sandbox.fails(&import, 2, &["the training split has no pairs"]);
    sandbox.write("edges.csv", "src,dst,split\n0,1,train\n");
    sandbox.ok(&import).says("the valid split has no pairs").says("the test split has no pairs");
    sandbox.write("edges.csv", "src,dst,split\n0,1,train\n1,2,later\n");
    sandbox.fails(&import, 1, &["line 3", "\"later\" is not train, valid, test"]);
}

#[test]
fn negatives_keep_their_order_and_must_be_among_the_nodes() {
    let sandbox = with_edges("user,item,split\nann,tea,train\nbob,jam,valid\nann,egg,test\n");
    let flags = format!("{SHOP} --negatives wrong.csv");
    let import = format!("import {flags} --out data");
    let rows = "split,item,user\ntest,tea,bob\nvalid,jam,ann\ntest,egg,bob\ntrain,egg,bob\n";
    sandbox.write("wrong.csv", rows);
    let dataset = imported(&sandbox, &flags);
    let links = dataset.links().unwrap();
    assert_eq!(named(&dataset, links.negatives(Split::Test).unwrap()), ["bob tea", "bob egg"]);
    assert!(links.negatives(Split::Train).is_none());

    let printed = sandbox.ok("info data");
    let info = printed.last();
    assert_eq!(info["task"], "link");
    assert_eq!(info["target_relations"][0], "user:to:item");
    let counts = ["train", "valid", "test", "valid_negatives", "test_negatives"];
    assert_eq!(counts.map(|key| info[key].as_u64().unwrap()), [1, 1, 1, 1, 2]);

    sandbox.write("wrong.csv", "user,item,split\nbob,tea,test\nbob,ann,test\nann,tea,test\n");
    sandbox.fails(&import, 1, &["wrong.csv", "line 3", "\"ann\" is no node of type 'item'"]);
    let printed = sandbox.ok(&format!("{import} --unknown-nodes skip"));
    assert_eq!(printed.says("1 of the negatives are edges too").last()["test_negatives"], 2);
    sandbox.write("wrong.csv", "user,item\nbob,tea\n");
    sandbox.fails(&import, 1, &["negatives need a column \"split\""]);
}

#[test]
fn a_flag_that_cannot_take_effect_is_an_error() {
    let sandbox = with_edges("src,dst,split\n0,1,train\n1,2,valid\n");
    for (flags, cause) in [
        ("--task link --label split", "--label has no effect on a task on links"),
        ("--task link --seed 1", "--seed has no effect on a stored split"),
        ("--task link --split-by src", "is the source already"),
        ("--task link --split-column fold", "no such column"),
        ("--task link --target other", "--target must name one of"),
        ("--task link --task-name first", "--task-name has no effect"),
        ("--negatives edges.csv", "--negatives needs --task link"),
        ("--target to", "--target has no effect"),
    ] {
        sandbox.fails(&format!("import --edges edges.csv {flags} --out data"), 2, &[cause]);
    }
}

#[test]
fn a_schema_predicts_its_target_and_keeps_every_other_edge() {
    let sandbox = with_edges("user,item,split\nann,tea,train\nbob,jam,valid\nann,jam,test\n");
    sandbox.write("friends.csv", "src,dst,split\nbob,cat,test\n");
    let schema = "task = 'link'\n[[edges]]\ntype = 'user:knows:user'\nfile = 'friends.csv'\n\
                  [[edges]]\ntype = 'user:buys:item'\nfile = 'edges.csv'\n";
    sandbox.write("shop.toml", schema);
    sandbox.fails("import shop.toml --out data", 2, &["`target = true`", "user:buys:item"]);
    let by_flag = imported(&sandbox, "shop.toml --target buys");

    sandbox.write("shop.toml", format!("{schema}target = true\n"));
    let dataset = imported(&sandbox, "shop.toml");
    assert_eq!(dataset.fingerprint(), by_flag.fingerprint());
    assert_eq!(split_pairs(&dataset), [["ann tea"], ["bob jam"], ["ann jam"]]);
    assert_eq!(edges(&dataset, "user:knows:user"), [(0, 1), (1, 0)]);

    let reverse = "[[edges]]\ntype = 'item:sold_to:user'\nfile = 'edges.csv'\n";
    sandbox.write("shop.toml", format!("{schema}target = true\n{reverse}"));
    sandbox.fails("import shop.toml --out data", 2, &["item:sold_to:user", "held-out pairs"]);
}

#[test]
fn another_relation_that_has_the_test_pairs_is_warned_of() {
    let sandbox = Sandbox::new();
    write_rows(&sandbox, "edges.csv", "src,dst", &ring_rows());
    let schema = "task = 'link'\n[[edges]]\ntype = 'buys'\nfile = 'edges.csv'\ntarget = true\n\
                  [[edges]]\ntype = 'pays'\nfile = 'edges.csv'\n";
    sandbox.write("shop.toml", schema);
    sandbox.ok("import shop.toml --out data").says("node:pays:node has 100% of the test pairs");
}

#[test]
fn newer_tables_keep_the_held_out_pairs_and_train_on_the_new_ones() {
    let sandbox = Sandbox::new();
    let mut people: Vec<_> = (0..40).map(|node| format!("n{node},{node}.5")).collect();
    let mut rows = ring_rows();
    write_rows(&sandbox, "nodes.csv", "id,age", &people);
    write_rows(&sandbox, "edges.csv", "src,dst", &rows);
    sandbox.ok(&format!("import --nodes nodes.csv {LINKS} --seed 3 --out earlier"));
    let earlier = split_pairs(&Dataset::open(&sandbox.path("earlier")).unwrap());

    people.push("new,7.25".into());
    rows.extend((0..30).map(|node| format!("new,n{node}")));
    write_rows(&sandbox, "nodes.csv", "id,age", &people);
    write_rows(&sandbox, "edges.csv", "src,dst", &rows);
    let like = "--nodes nodes.csv --edges edges.csv --like earlier";
    let newer = imported(&sandbox, like);
    assert_eq!(split_pairs(&newer)[1..], earlier[1..]);
    assert_eq!(split_sizes(&newer), [200, 10, 20]);
    assert_eq!(row(&newer, 0, 40), [7.25]);
    let whole = imported(&sandbox, &format!("{like} --split-ratio 1,0,0"));
    assert_eq!(split_sizes(&whole), [230, 0, 0]);
}
