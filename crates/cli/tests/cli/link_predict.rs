//! What a model of links predicts: the scores of pairs, the best candidates, and embeddings.

use std::collections::{BTreeSet, HashMap};

use graphmill::{Context, Predictor};

use crate::link_graphs::{ITEMS, SHOP, USERS, add_facts, add_papers, purchases, with_shop};
use crate::link_import::write_rows;
use crate::sandbox::{Sandbox, assert_same_cells};

fn with_run() -> Sandbox {
    let sandbox = with_shop();
    sandbox.ok("train shop --epochs 3 --out run");
    sandbox
}

fn number(cell: &str) -> f32 {
    cell.parse().unwrap()
}

#[test]
fn the_best_candidates_are_the_best_of_all_new_pairs_by_their_own_scores() {
    let sandbox = with_run();
    let all = (0..USERS).flat_map(|user| (0..ITEMS).map(move |item| format!("u{user},{item}")));
    write_rows(&sandbox, "pairs.csv", "src,dst", &all.collect::<Vec<_>>());
    sandbox.ok("predict run --pairs pairs.csv --out scores.csv");
    let scores = sandbox.table("scores.csv");
    assert_eq!(scores[0], ["src", "dst", "score"]);
    let known: BTreeSet<_> = purchases().into_iter().filter(|row| !row.ends_with("test")).collect();
    let is_new = |row: &&Vec<String>| {
        ["train", "valid"]
            .iter()
            .all(|split| !known.contains(&format!("{},{},{split}", row[0], row[1])))
    };

    assert_eq!(sandbox.ok("predict run --top 5 --out top.csv").last()["rows"], 5 * USERS);
    let top = sandbox.table("top.csv");
    assert_eq!(top[0], ["src", "rank", "dst", "score"]);
    for list in top[1..].chunks(5) {
        let mut own: Vec<_> =
            scores[1..].iter().filter(|row| row[0] == list[0][0]).filter(is_new).collect();
        own.sort_by(|a, b| number(&b[2]).total_cmp(&number(&a[2])));
        for ((found, expected), rank) in list.iter().zip(own).zip(1..) {
            assert_eq!(found[..3], [expected[0].clone(), rank.to_string(), expected[1].clone()]);
            assert!((number(&found[3]) - number(&expected[2])).abs() < 1e-4);
        }
    }
}

#[test]
fn a_score_is_the_dot_product_of_the_embeddings_of_both_types() {
    let sandbox = with_run();
    sandbox.ok("predict run --embeddings --out rows.csv");
    let table = sandbox.table("rows.csv");
    assert_eq!(table[0][..3], ["id", "type", "e_0"]);
    assert_eq!(table.len() as u64, 1 + USERS + ITEMS);
    let rows: HashMap<_, _> =
        table.iter().map(|row| (format!("{} {}", row[1], row[0]), &row[2..])).collect();
    let dot: f32 =
        rows["user u3"].iter().zip(rows["item 7"]).map(|(a, b)| number(a) * number(b)).sum();

    // As a spreadsheet saves it, with the columns of the table that was imported.
    sandbox.write("pairs.csv", "\u{feff}note;Item;User\r\nx;7.0;u3\r\n");
    sandbox.ok("predict run --pairs pairs.csv --out scores.csv");
    let scores = sandbox.table("scores.csv");
    assert_eq!(scores[1][..2], ["u3", "7"]);
    assert!((number(&scores[1][2]) - dot).abs() < 1e-4);

    sandbox.fails("predict run --embeddings --out rows.npy", 2, &["--node-type"]);
    sandbox.ok("predict run --embeddings --node-type item --out rows.npy");
    assert_eq!(sandbox.read("rows.npy").len() as u64, 4096 + ITEMS * 64 * 4);
    sandbox.ok("predict run --embeddings --out rows.parquet");
}

#[test]
fn popularity_adds_the_logarithm_of_an_items_training_pairs_to_its_score() {
    let sandbox = with_shop();
    sandbox.write("pairs.csv", "src,dst\nu3,7\n");
    let score_with = |weight: u32| {
        sandbox.ok(&format!("train shop --epochs 1 --popularity {weight} --out run-{weight}"));
        sandbox.ok(&format!("predict run-{weight} --pairs pairs.csv --out scores.csv"));
        number(&sandbox.table("scores.csv")[1][2])
    };
    let buyers = purchases().iter().filter(|row| row.ends_with(",7,train")).count();
    assert!(buyers > 0);
    assert!((score_with(2) - score_with(0) - 2.0 * (buyers as f32).ln_1p()).abs() < 1e-4);
}

#[test]
fn recommendations_in_parquet_can_be_read_back_as_pairs() {
    let sandbox = with_run();
    sandbox.write("ids.txt", "u9\nu2\n");
    sandbox.ok("predict run --top 3 --ids ids.txt --out top.parquet");
    sandbox.ok("predict run --top 3 --ids ids.txt --out top.csv");
    sandbox.ok("predict run --pairs top.parquet --out scores.csv");
    let without_rank = |row: Vec<String>| [&row[..1], &row[2..]].concat();
    let expected: Vec<_> = sandbox.table("top.csv").into_iter().flat_map(without_rank).collect();
    assert_eq!(expected[3], "u9");
    assert_same_cells(&sandbox.table("scores.csv").concat(), &expected);
}

#[test]
fn a_list_holds_every_candidate_that_there_is_and_a_node_linked_to_everything_has_none() {
    let sandbox = Sandbox::new();
    let mut rows = purchases();
    rows.extend((0..ITEMS).map(|item| format!("=all,{item},train")));
    write_rows(&sandbox, "shop.csv", "user,item,split", &rows);
    sandbox.ok(&format!("import {SHOP} --out shop"));
    sandbox.ok("train shop --epochs 1 --out run");
    let printed = sandbox.ok("predict run --top 99999999999 --out top.csv");
    printed.says("61 of the 61 lists are shorter");
    assert_eq!(printed.last()["rows"], USERS * (ITEMS - 7));
    assert!(!sandbox.text("top.csv").contains("all"));

    sandbox.write("pairs.csv", "src,dst\n=all,3\n");
    sandbox.ok("predict run --pairs pairs.csv --out scores.csv");
    assert_eq!(sandbox.table("scores.csv")[1][0], "'=all");
}

#[test]
fn a_node_is_never_its_own_candidate_and_a_pair_without_a_direction_has_one_score() {
    let sandbox = Sandbox::new();
    add_papers(&sandbox);
    sandbox.ok("train papers --epochs 1 --hidden 16 --out run");
    sandbox.ok("predict run --top 150 --out top.csv");
    let top = sandbox.table("top.csv");
    let scores: HashMap<_, _> = top[1..].iter().map(|row| ([&row[0], &row[2]], &row[3])).collect();
    assert!(scores.len() > 150 * 130);
    for (&[source, destination], score) in &scores {
        assert_ne!(source, destination);
        assert_eq!(scores[&[destination, source]], *score);
    }
}

#[test]
fn many_relations_are_named_in_both_directions_of_a_file() {
    let sandbox = Sandbox::new();
    add_facts(&sandbox);
    sandbox.ok("train facts --epochs 1 --hidden 8 --out run");
    assert_eq!(sandbox.ok("predict run --top 2 --out all.csv").last()["rows"], 2 * 2 * 48);
    sandbox.ok("predict run --top 2 --relation resembles --out top.csv");
    let top = sandbox.table("top.csv");
    assert_eq!(top[0], ["src", "relation", "rank", "dst", "score"]);
    assert_eq!(top[1..], sandbox.table("all.csv")[1 + 2 * 48..]);

    sandbox.ok("predict run --pairs all.csv --out scores.csv");
    let reordered = |row: Vec<String>| [0, 3, 1, 4].map(|at| row[at].clone());
    let expected: Vec<_> = sandbox.table("all.csv").into_iter().flat_map(reordered).collect();
    assert_same_cells(&sandbox.table("scores.csv").concat(), &expected);

    sandbox.write("pairs.csv", "src,dst\ne1,e2\n");
    sandbox.fails("predict run --pairs pairs.csv --out x.csv", 1, &["no column 'relation'"]);
    sandbox.write("pairs.csv", "src,dst,relation\ne1,e2,hates\n");
    sandbox.fails(
        "predict run --pairs pairs.csv --out x.csv",
        1,
        &["line 2", "\"hates\"", "follows"],
    );
}

#[test]
fn a_new_item_with_features_and_no_edges_is_recommended_to_its_group() {
    let sandbox = Sandbox::new();
    write_rows(&sandbox, "shop.csv", "user,item,split", &purchases());
    let schema = "task = 'link'\n[[nodes]]\ntype = 'item'\nfile = 'items.csv'\n\
                  [[edges]]\ntype = 'user:buys:item'\nfile = 'shop.csv'\ntarget = true\n";
    sandbox.write("shop.toml", schema);
    let write_items = |count: u64| {
        let row =
            |item| format!("{item},{}", ["toys", "tools", "books", "food"][item as usize % 4]);
        write_rows(&sandbox, "items.csv", "id,shelf", &(0..count).map(row).collect::<Vec<_>>());
    };
    write_items(ITEMS);
    sandbox.ok("import shop.toml --out shop");
    sandbox.ok("train shop --epochs 8 --eval-every 0 --out run").says("encoder");

    write_items(ITEMS + 4);
    sandbox.ok("import shop.toml --like shop --out newer");
    let new_items: Vec<_> = (ITEMS..ITEMS + 4).map(|item| format!("u6,{item}")).collect();
    write_rows(&sandbox, "pairs.csv", "src,dst", &new_items);
    sandbox.ok("predict run --data newer --pairs pairs.csv --out scores.csv");
    let scores = sandbox.table("scores.csv");
    let best = scores[1..].iter().max_by(|a, b| number(&a[2]).total_cmp(&number(&b[2])));
    assert_eq!(best.unwrap()[1], (ITEMS + 2).to_string());
}

#[test]
fn a_predictor_answers_as_the_command_does() {
    let sandbox = with_run();
    sandbox.write("ids.txt", "u9\n");
    sandbox.ok("predict run --top 3 --ids ids.txt --out top.csv");
    let context = Context::new(Some(2)).unwrap();
    let predictor = Predictor::open(&context, &sandbox.path("run"), None).unwrap();
    let best = predictor.top(&context, None, ["u9"], 3).unwrap().concat();
    let found: Vec<_> = best.iter().map(|it| (it.id.clone(), it.score)).collect();
    let row = |row: &Vec<String>| (row[2].clone(), number(&row[3]));
    assert_eq!(found, sandbox.table("top.csv")[1..].iter().map(row).collect::<Vec<_>>());

    let score = predictor.scores(&context, None, [("u9", &best[0].id)]).unwrap()[0];
    let user = predictor.embeddings(&context, Some("user"), ["u9"]).unwrap().concat();
    let item = predictor.embeddings(&context, Some("item"), [&best[0].id]).unwrap().concat();
    let dot: f32 = user.iter().zip(item).map(|(a, b)| a * b).sum();
    assert!((score - best[0].score).abs() < 1e-4 && (dot - score).abs() < 1e-4);
    let error = predictor.embeddings(&context, None, ["u9"]).unwrap_err();
    assert!(error.to_string().contains("several node types"), "{error}");
}

#[test]
fn a_wrong_request_names_its_cause_and_writes_nothing() {
    let sandbox = with_run();
    add_papers(&sandbox);
    sandbox.ok("train labelled --epochs 1 --out of-nodes");
    sandbox.write("pairs.csv", "src,dst\nu1,2\nu1,777\n");
    sandbox.write("other.csv", "src,dst,relation\nu1,2,sells\n");
    sandbox.write("empty.csv", "src,dst\n");
    for (words, status, cause) in [
        ("run --pairs pairs.csv", 1, "line 3: no 'item' has the id \"777\""),
        ("run --pairs other.csv", 1, "no relation \"sells\""),
        ("run --pairs empty.csv", 1, "empty.csv"),
        ("run", 2, "--top"),
        ("run --top 0", 2, "at least 1"),
        ("run --top 2 --embeddings", 2, "only one of"),
        ("run --top 2 --relation sells", 2, "no relation \"sells\""),
        ("run --embeddings --node-type shop", 2, "the types are user, item"),
        ("run --top 2 --data papers", 1, "its node types are"),
        ("of-nodes --top 2", 2, "--top needs a model of links"),
    ] {
        sandbox.fails(&format!("predict {words} --out x.csv"), status, &[cause]);
    }
    assert!(!sandbox.path("x.csv").exists());
    sandbox.fails("predict run --pairs pairs.csv --out pairs.csv", 2, &["is an input"]);
}
