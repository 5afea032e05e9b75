//! Tables of nodes and edges.

use graphmill_dataset::{Dataset, Labels};

use crate::graphs::*;
use crate::sandbox::{Sandbox, assert_same_cells};

pub const NODES: &str = "\
id,name,age,city,score,churned
007,Ann Lee,30,Oslo,1.5,yes
b 2,Bo Wu,,Rome,-2.25,no
=c,Cy Ito,50,Oslo,0.5,yes
dé,Di Roy,40,,4,
e,Ed Fox,40,Rome,1,no
";
pub const EDGES: &str = "src,dst\n007,b 2\n=c,dé\ne,007\n";
pub const FILES: &str = "--nodes nodes --edges edges";
pub const BOTH: &str = "--nodes nodes --edges edges --label churned";

pub fn with_tables(nodes: impl AsRef<[u8]>, edges: impl AsRef<[u8]>) -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write("nodes", nodes);
    sandbox.write("edges", edges);
    sandbox
}

/// A table of `rows` lines below `header`.
pub fn table_of(header: &str, rows: u32, line: impl Fn(u32) -> String) -> String {
    (0..rows).fold(format!("{header}\n"), |table, row| table + &line(row) + "\n")
}

/// A table of nodes with the ids 0, 1 and so on before `cells`, and an edge between the first two.
pub fn with_columns(header: &str, rows: u32, cells: impl Fn(u32) -> String) -> Sandbox {
    let nodes = table_of(&format!("id,{header}"), rows, |row| format!("{row},{}", cells(row)));
    with_tables(nodes, "src,dst\n0,1\n")
}

#[track_caller]
pub fn refuses(sandbox: &Sandbox, words: &str, status: i32, causes: &[&str]) {
    sandbox.fails(&format!("import {words} --out refused"), status, causes);
    assert!(!sandbox.list("").iter().any(|name| name == "refused" || name.contains("partial")));
}

#[test]
fn each_column_is_made_into_what_it_holds_and_ids_come_back_as_given() {
    let sandbox = with_tables(NODES, EDGES);
    let printed = sandbox.ok(&format!("import {BOTH} --out data"));
    printed.says("name     unused: nearly unique").says("1 empty, filled with the mean, 40");
    printed.says("2 categories, one-hot; 1 empty").says("2 classes; 1 rows are unlabelled");
    let dataset = Dataset::open(&sandbox.path("data")).unwrap();
    assert_eq!(
        [1, 3].map(|node| row(&dataset, 0, node)),
        [[40.0, 0.0, 1.0, -2.25], [40.0, 0.0, 0.0, 4.0]]
    );
    assert_eq!(classes(&dataset), [1, 0, 1, -1, 0]);
    assert_eq!(lists(&dataset, 0), [&[1, 4][..], &[0], &[3], &[2], &[0]]);
    sandbox.ok("train data --epochs 2 --out run");
    sandbox.ok("predict run --out out.csv");
    let rows = sandbox.table("out.csv");
    assert_eq!(
        rows.iter().map(|it| &*it[0]).collect::<Vec<_>>(),
        ["id", "007", "b 2", "'=c", "dé", "e"]
    );
    assert!(rows[1..].iter().all(|it| it[1] == "yes" || it[1] == "no"));
}

#[test]
fn an_edge_to_an_unknown_node_is_an_error_or_skipped_or_added() {
    let sandbox = with_tables("id,size,label\nx,1,a\ny,3,b\n", "x,y\n\nx,z\n");
    let both = "--nodes nodes --edges edges --directed";
    refuses(&sandbox, both, 1, &["edges", "line 3", "\"z\"", "--unknown-nodes", "skip", "add"]);
    assert_eq!(
        lists(&imported(&sandbox, &format!("{both} --unknown-nodes skip")), 0),
        [&[][..], &[0]]
    );
    let dataset = imported(&sandbox, &format!("{both} --unknown-nodes add"));
    assert_eq!(
        (ids(&dataset, 0), classes(&dataset)),
        (["x", "y", "z"].map(Into::into).into(), &[0, 1, -1][..])
    );
    assert_eq!((row(&dataset, 0, 2), &lists(&dataset, 0)[2]), (vec![2.0], &vec![0]));
}

#[test]
fn without_a_table_of_nodes_the_edges_name_them() {
    let sandbox =
        with_tables("", "# Directed graph\n# FromNodeId\tToNodeId\n30\t10\n10\t20\n30\t10\n");
    let dataset = imported(&sandbox, "--edges edges --directed");
    assert_eq!(
        (ids(&dataset, 0), lists(&dataset, 0)),
        (["30", "10", "20"].map(Into::into).into(), vec![vec![], vec![0, 0], vec![1]])
    );
    assert_eq!(
        lists(&imported(&sandbox, "--edges edges --deduplicate"), 0),
        [&[1][..], &[0, 2], &[1]]
    );
    refuses(&sandbox, "--edges edges --label 2", 2, &["--label needs a table of nodes"]);
    sandbox.write("side.json", r#"{"20": [0, 3], "40": [1]}"#);
    let dataset = imported(&sandbox, "--edges edges --node-features side.json");
    assert_eq!(
        [0, 2, 3].map(|node| row(&dataset, 0, node)),
        [[0.0; 4], [1.0, 0.0, 0.0, 1.0], [0.0, 1.0, 0.0, 0.0]]
    );
}

/// 100 customers, whose plan gives their label away.
fn customers(order: impl Iterator<Item = u32>) -> String {
    let line = |it: u32| {
        let (split, plan) = (
            ["train", "train", "Val", "TEST", ""][it as usize % 5],
            ["basic", "gold", "team"][it as usize % 3],
        );
        let (age, day) = (
            if it.is_multiple_of(9) { String::new() } else { (20 + it % 40).to_string() },
            28 - it / 4,
        );
        format!(
            "u{it},{},{},{age},{plan},\"[{it}, 0.5]\",2024-02-{day:02},{split},c{}\n",
            900_000 + 37 * it,
            it % 2 + 7,
            it % 3
        )
    };
    ["user,account,store_id,age,plan,vector,joined,part,kind\n".into()]
        .into_iter()
        .chain(order.map(line))
        .collect()
}

fn friends() -> String {
    (0..100).map(|it| format!("u{it},u{}\n", (it * 7 + 3) % 100)).collect()
}

#[test]
fn keys_and_splits_never_become_features() {
    let (sandbox, both) =
        (with_tables(customers(0..100), friends()), "--nodes nodes --edges edges --label kind");
    let dataset = imported(&sandbox, both);
    assert_eq!(row(&dataset, 0, 1), [0.0, 1.0, 21.0, 0.0, 1.0, 0.0, 1.0, 0.5, 19781.0]);
    assert_eq!(splits(&dataset).map(|it| (it.len(), it[0])), [(40, 0), (20, 2), (20, 3)]);

    let dataset = imported(&sandbox, &format!("{both} --split-by joined"));
    assert_eq!(
        (row(&dataset, 0, 1).len(), splits(&dataset).map(|it| (it.len(), it[0]))),
        (8, [(60, 40), (20, 20), (20, 0)])
    );
    let dataset =
        imported(&sandbox, &format!("{both} --features age --numbers account --categories age"));
    assert_eq!((row(&dataset, 0, 1).len(), row(&dataset, 0, 1)[40]), (41, 900_037.0));
    assert_eq!(
        row(&imported(&sandbox, &format!("{both} --ignore 3,plan,vector,-3")), 0, 1),
        [21.0]
    );
    refuses(&sandbox, &format!("{both} --features kind"), 2, &["is the label"]);
    refuses(&sandbox, "--nodes nodes --edges edges --label account", 1, &["nearly unique"]);
    refuses(
        &sandbox,
        &format!("{both} --split-column plan"),
        1,
        &["line 2", "basic", "train, valid, test"],
    );

    // A drawn split follows the ids and the seed, and not the order of the rows.
    let tested = |sandbox: &Sandbox, seed: u32| {
        let dataset = imported(sandbox, &format!("{both} --split-ratio 0.5,0.2,0.3 --seed {seed}"));
        let mut ids: Vec<_> = splits(&dataset)[2]
            .iter()
            .map(|&it| ids(&dataset, 0).swap_remove(it as usize))
            .collect();
        ids.sort();
        ids
    };
    assert_eq!(tested(&sandbox, 1), tested(&with_tables(customers((0..100).rev()), friends()), 1));
    assert_ne!(tested(&sandbox, 1), tested(&sandbox, 2));
}

#[test]
fn tomorrow_s_rows_leave_the_old_nodes_scores_unchanged() {
    let sandbox = with_tables(customers(0..100), friends());
    imported(&sandbox, "--nodes nodes --edges edges --label kind --split-ratio 0.6,0.2,0.2");
    sandbox.ok("train data --epochs 3 --out run");
    sandbox.ok("predict run --probabilities --out old.csv");

    let shuffled = customers((0..100).map(|it| it * 37 % 100));
    sandbox.write("newer", shuffled + "new,1,7,999,bronze,\"[5, 5]\",2025-01-01,,\n");
    sandbox.ok("import --nodes newer --edges edges --label kind --out unlike");
    sandbox.fails(
        "predict run --data unlike --out new.csv",
        1,
        &["encoded differently", "'age'", "--like"],
    );
    sandbox
        .ok("import --nodes newer --edges edges --like data --out like")
        .says("3 categories, one-hot; 1 unseen");
    sandbox.ok("predict run --data like --probabilities --out new.csv");
    let (mut old, mut new) = (sandbox.table("old.csv"), sandbox.table("new.csv"));
    assert_eq!(new.pop().unwrap()[0], "new");
    old.sort();
    new.sort();
    assert_same_cells(&new.concat(), &old.concat());

    // Columns may move, and the label may be gone; a feature may not.
    sandbox.write(
        "bare",
        "JOINED,vector,plan,age,store_id,user\n2024-02-28,\"[1, 0.5]\",gold,21,8,u1\n",
    );
    sandbox.write("loop", "u1,u1\n");
    let expected = row(&Dataset::open(&sandbox.path("data")).unwrap(), 0, 1);
    sandbox.ok("import --nodes bare --edges loop --like data --out like");
    assert_eq!(row(&Dataset::open(&sandbox.path("like")).unwrap(), 0, 0), expected);
    sandbox.write("bare", "user,age\nu1,21\n");
    refuses(&sandbox, "--nodes bare --edges loop --like data", 1, &["'store_id'"]);
}

#[test]
fn a_schema_describes_a_typed_graph() {
    let sandbox = Sandbox::new();
    let schema = "split-ratio = [1, 0, 0]
        [[nodes]]\ntype = 'user'\nfile = 'users'\nlabel = -1
        [[nodes]]\ntype = 'item'\nfile = 'items.tsv'\nid = 'sku'\nnode-features = 'items.npy'
        [[edges]]\ntype = 'user:buys:item'\nfile = 'buys.csv'\nsrc = 'buyer'\ndst = 'sku'
        [[edges]]\ntype = 'item:has:tag'\nfile = 'tags.txt'\n";
    sandbox.write("shop/graph.toml", schema);
    sandbox.write("shop/users/part-0.csv", "id,likes\n1,\"[0,1]\"\n");
    sandbox.write("shop/users/part-1.csv.gz", gzip("id,likes\n2,\"[1,1]\"\n"));
    sandbox.write("shop/items.tsv", "price\tsku\n$1,200.50\t2\n3\t1\n");
    sandbox.write("shop/items.npy", npy(&[2], &[7_i32, 8]));
    sandbox.write("shop/buys.csv", "when,sku,buyer\nmonday,2.0,1\nfriday,1.0,1\n");
    sandbox.write("shop/tags.txt", "1   #sale\n2 \t#sale\n");
    let dataset = imported(&sandbox, "shop/graph.toml");
    assert_eq!(edges(&dataset, "user:buys:item"), [(0, 0), (0, 1)]);
    assert_eq!(edges(&dataset, "tag:rev_has:item"), [(0, 0), (0, 1)]);
    assert_eq!((row(&dataset, 1, 0), ids(&dataset, 2)), (vec![1200.5, 7.0], vec!["#sale".into()]));
    assert!(matches!(
        dataset.task().unwrap().labels(),
        Labels::Flags { values: [0, 1, 1, 1], width: 2 }
    ));
    sandbox.ok("train shop/graph.toml --epochs 1").says("importing");
    sandbox.write("shop/tags.txt", "1 new\n");
    sandbox.ok("info shop/graph.toml").says("importing");

    sandbox.write("shop/graph.toml", schema.replace("src = 'buyer'\n", ""));
    refuses(&sandbox, "shop/graph.toml", 2, &["`src`"]);
    sandbox.write("shop/graph.toml", schema.replace("label", "lable"));
    refuses(&sandbox, "shop/graph.toml", 1, &["graph.toml", "line 5", "lable"]);
}

#[test]
fn nothing_that_only_looks_like_a_feature_or_an_id_is_taken_for_one() {
    let table = |header: &str, line: fn(u64) -> String| {
        with_tables(
            (0..60).map(line).fold(format!("{header}\n"), |all, it| all + &it + "\n"),
            "1,2\n",
        )
    };
    let sandbox = table("id,income,mobile,key,split,label_id,label,label,x,x", |it| {
        format!(
            "{it},{},+49 170 {it},0.{it}1,{},{2},{2},{2},5,7",
            20_000 + 977 * it,
            it % 3,
            it % 2
        )
    });
    let dataset = imported(&sandbox, "--nodes nodes --edges edges");
    assert_eq!(row(&dataset, 0, 1), [20_977.0, 5.0, 7.0]);
    sandbox.ok("import --nodes nodes --edges edges --like data --out like");
    assert_eq!(Dataset::open(&sandbox.path("like")).unwrap().fingerprint(), dataset.fingerprint());

    let both = "--nodes nodes --edges edges";
    refuses(
        &table(",paper,label", |it| format!("{it},{},a", it * 7 % 60)),
        both,
        2,
        &["\"paper\"", "--id"],
    );
    let unknown = table("id,age,label", |it| {
        format!("{it},{},a", if it % 4 == 3 { "unknown".into() } else { it.to_string() })
    });
    refuses(&unknown, both, 1, &["line 5", "unknown"]);
    let quotes = table("id,note,label", |it| {
        format!("{it},{},a", ["x", "\"Big", "x", "6 ft 2\""][it as usize % 4])
    });
    refuses(&quotes, both, 1, &["line 3", "joins 3 lines"]);
    let flags =
        table("id,label", |it| format!("{it},{}", ["TRUE", "FALSE", "NA"][it as usize % 3]));
    assert_eq!(classes(&imported(&flags, both))[..3], [1, 0, -1]);
}

#[test]
fn values_that_look_alike_are_pointed_out() {
    let sandbox = with_tables("id,city,label\n1,Oslo,a\n2,Oslo,A\n3,Oslo,a\n4,oslo.,a\n", "1,2\n");
    let printed = sandbox.ok("import --nodes nodes --edges edges --out data");
    printed.says(r#""Oslo" and "oslo." are two of them"#).says(r#""A" and "a" are taken as two"#);
}
