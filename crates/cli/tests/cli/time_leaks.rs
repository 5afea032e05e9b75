//! No prediction depends on anything that its example must not see. Each test changes the hidden
//! thing, and gets the same bytes.

use crate::sandbox::Sandbox;
use crate::time_graphs::{AS_EDGES, END, FORECAST, Order, SMALL, TABLES, orders, shop, write_shop};

const NOW: u64 = 83;

/// Writes the shop without all that follows `last`, and with it changed.
fn write_other_futures(sandbox: &Sandbox, last: u64) {
    let mut past = orders();
    past.retain(|order| order.time <= last);
    write_shop(sandbox, "deleted", &past, last);
    let changed = |it: Order| match it.time > last {
        true => Order {
            user: it.user / 2,
            item: 11 - it.item,
            amount: 900,
            kind: "new",
            is_late: !it.is_late,
            ..it
        },
        false => it,
    };
    let more = Order { time: END - 1, ..changed(Order { time: END, ..past[0].clone() }) };
    let orders: Vec<_> = [more].into_iter().chain(orders().into_iter().map(changed)).collect();
    write_shop(sandbox, "changed", &orders, END);
}

#[test]
fn deleting_or_changing_everything_after_a_time_changes_no_forecast_at_it() {
    let sandbox = shop();
    write_other_futures(&sandbox, NOW);
    for sampler in ["latest", "neighbor"] {
        sandbox.ok(&format!(
            "train shop.toml {SMALL} --sampler {sampler} --num-neighbors 2,2,2 --out {sampler}"
        ));
        let predict = |flags: &str| {
            sandbox.ok(&format!("predict {sampler} {flags} --out out.csv"));
            sandbox.table("out.csv")
        };
        let expected = predict(&format!("--at {NOW}"));
        assert_eq!(expected[0], ["id", "time", "prediction", "split"]);
        assert_eq!(expected.len(), 1 + 28, "two users are yet to join");
        for folder in ["deleted", "changed"] {
            assert_eq!(
                predict(&format!("--at {NOW} --data {folder}/shop.toml")),
                expected,
                "{folder}"
            );
        }
        let numbers =
            |table: &[Vec<String>]| table.iter().map(|row| row[2].clone()).collect::<Vec<_>>();
        assert_eq!(numbers(&predict(&format!("--at 95 --as-of {NOW}"))), numbers(&expected));
        assert_ne!(numbers(&predict("--at 95")[..29]), numbers(&expected));
    }
}

#[test]
fn nothing_after_the_validation_labels_changes_the_model() {
    let sandbox = shop();
    write_other_futures(&sandbox, 80);
    for folder in [".", "changed"] {
        sandbox.ok(&format!("train {folder}/shop.toml {SMALL} --out {folder}/run"));
    }
    assert!(sandbox.weights("run") == sandbox.weights("changed/run"));
}

#[test]
fn a_category_that_training_never_saw_is_unknown() {
    let sandbox = shop();
    write_other_futures(&sandbox, 60);
    let printed = sandbox.ok("import changed/shop.toml --out data");
    let later = 1 + orders().iter().filter(|order| order.time > 60).count();
    printed.says(&format!("2 categories, one-hot; {later} unseen, left as zeros"));
}

/// Trains on the orders as edges with `flags`, and predicts some pairs on each version of the shop.
fn predictions(sandbox: &Sandbox, flags: &str, asked: &str) -> [Vec<Vec<String>>; 3] {
    sandbox.ok(&format!("import {AS_EDGES} {flags} --out data"));
    sandbox.ok(&format!("train data {SMALL} --num-neighbors 3,3 --out run"));
    [".", "deleted", "changed"].map(|folder| {
        let edges = AS_EDGES.replace("orders.csv", &format!("{folder}/orders.csv"));
        sandbox.ok(&format!("import {edges} {flags} --like data --out newer"));
        sandbox.ok(&format!("predict run --data newer {asked} --out out.csv"));
        sandbox.table("out.csv")
    })
}

#[test]
fn a_timed_edge_or_link_sees_only_what_is_strictly_earlier() {
    for (task, header) in [
        ("--edge-label late --edge-known amount", "src,dst,time,prediction,confidence,split"),
        ("--task link", "src,dst,time,score"),
    ] {
        let sandbox = shop();
        assert!(orders().iter().any(|order| order.time == NOW));
        write_other_futures(&sandbox, NOW - 1);
        let pair = |user: u64| format!("u{user},i{},{NOW},{}\n", user % 12, user % 7);
        sandbox.write(
            "pairs.csv",
            format!("src,dst,time,amount\n{}", (0..20).map(pair).collect::<String>()),
        );
        let flags = format!("{task} --edge-time time --edge-features kind,amount");
        let [whole, deleted, changed] = predictions(&sandbox, &flags, "--pairs pairs.csv");
        assert_eq!((whole[0].join(","), whole.len()), (header.into(), 21));
        assert_eq!([&deleted, &changed], [&whole; 2], "{task}");
    }
}

#[test]
fn recommendations_at_a_time_know_nothing_later() {
    let sandbox = shop();
    write_other_futures(&sandbox, 50);
    // The split of the later rows differs, and all earlier ones are for training.
    let flags = "--task link --edge-time time --valid-from 51 --test-from 90";
    let [whole, deleted, changed] = predictions(&sandbox, flags, "--top 3 --at 50");
    assert!(whole.len() > 60);
    let is_recommended = |it: &Order| {
        whole
            .iter()
            .any(|row| row[0] == format!("u{}", it.user) && row[2] == format!("i{}", it.item))
    };
    assert!(!orders().iter().any(|order| order.time <= 50 && is_recommended(order)));
    assert_eq!([&deleted, &changed], [&whole; 2]);
}

#[test]
fn without_times_an_edge_sees_neither_its_own_columns_nor_any_held_out_edge() {
    let sandbox = Sandbox::new();
    let rating = |row: u64, value: u64| {
        let split = ["train", "train", "train", "valid", "test"][row as usize % 5];
        format!("{},{},{value},{},{split}\n", row % 17, 17 + row * 7 % 13, value > 4)
    };
    let predict = |name: &str, value: &dyn Fn(u64) -> u64| {
        let rows: String = (0..150).map(|row| rating(row, value(row))).collect();
        sandbox.write("edges.csv", format!("src,dst,rating,good,split\n{rows}"));
        let like = if name == "data" { "" } else { "--like data" };
        sandbox.ok(&format!(
            "import --edges edges.csv --edge-label good --edge-features rating {like} --out {name}"
        ));
        if name == "data" {
            sandbox.ok(&format!("train data {SMALL} --out run"));
        }
        sandbox.ok(&format!("predict run --data {name} --probabilities --out out.csv"));
        sandbox.table("out.csv").split_off(1)
    };
    let usual = |row: u64| row * row % 10;
    let expected = predict("data", &usual);
    assert_eq!(
        predict("held-out", &|row| if row % 5 >= 3 { 9 - usual(row) } else { usual(row) }),
        expected
    );
    let with_another_first = predict("own", &|row| if row == 0 { 9 } else { usual(row) });
    assert_eq!(with_another_first[0], expected[0]);
    assert_ne!(with_another_first, expected, "the other edges of its nodes do see it");
}

#[test]
fn labels_and_degrees_of_the_whole_graph_are_refused_as_inputs() {
    let sandbox = shop();
    for flag in ["--label-inputs", "--degree-inputs", "--featureless mean"] {
        sandbox.fails(&format!("train shop.toml {flag}"), 2, &["what it must not see"]);
    }
}

#[test]
fn the_lines_of_an_order_are_not_there_before_it() {
    let sandbox = shop();
    let lines = "[[nodes]]\ntype = 'lines'\nfile = 'lines.csv'\nforeign-keys = { order = 'orders', user = 'users' }\n";
    let write = |last: u64| {
        let rows = |row: fn(usize, &Order) -> String, last: u64| -> String {
            orders()
                .iter()
                .enumerate()
                .filter(|(_, it)| it.time <= last)
                .map(|(id, it)| row(id, it))
                .collect()
        };
        let order =
            |id, it: &Order| format!("{id},u{},i{},{},{},\n", it.user, it.item, it.time, it.amount);
        sandbox
            .write("orders.csv", format!("id,user,item,time,amount,late\n{}", rows(order, last)));
        // The lines of the orders that an export lacks are still in it.
        let line = |id, it: &Order| format!("{id},u{},{}\n", it.user, it.amount % 3);
        sandbox.write("lines.csv", format!("order,user,pieces\n{}", rows(line, END)));
    };
    sandbox.write("s.toml", format!("{TABLES}{lines}{FORECAST}"));
    write(END);
    sandbox
        .ok(&format!("train s.toml {SMALL} --out run"))
        .says("each row takes that of the latest row");
    let predict = || {
        sandbox.ok(&format!("predict run --data s.toml --at {NOW} --out out.csv"));
        sandbox.text("out.csv")
    };
    let expected = predict();
    write(NOW);
    assert_eq!(predict(), expected);
}

#[test]
fn a_row_that_is_yet_to_come_shows_none_of_its_keys() {
    let sandbox = shop();
    write_other_futures(&sandbox, NOW);
    let tables = TABLES.replace("ignore = [\"late\"]", "label = 'late'\nid = 'id'");
    for folder in [".", "changed"] {
        // The changed shop has one more order, which comes first.
        let text = sandbox.text(&format!("{folder}/orders.csv"));
        let rows: Vec<_> = text.lines().skip(1).collect();
        let rows: String = rows[rows.len() - 200..]
            .iter()
            .zip(0..)
            .map(|(row, id)| format!("{id},{row}\n"))
            .collect();
        sandbox.write(
            &format!("{folder}/orders.csv"),
            format!("id,{}\n{rows}", text.lines().next().unwrap()),
        );
        sandbox.write(&format!("{folder}/s.toml"), &tables);
    }
    sandbox.ok(&format!("train s.toml {SMALL} --out run"));
    let [expected, changed] = [".", "changed"].map(|folder| {
        sandbox.ok(&format!("predict run --data {folder}/s.toml --as-of {NOW} --out out.csv"));
        sandbox.text("out.csv")
    });
    assert_eq!(changed, expected);
}

#[test]
fn an_edge_without_its_time_is_in_no_split_and_sees_nothing() {
    let sandbox = shop();
    write_other_futures(&sandbox, NOW);
    for folder in [".", "deleted", "changed"] {
        let name = format!("{folder}/orders.csv");
        let text =
            sandbox.text(&name).replace('\n', ",train\n").replacen("late,train", "late,split", 1);
        sandbox.write(&name, text + "u1,i1,,3,web,true,train\n");
    }
    let last_rows = predictions(&sandbox, "--edge-label late --edge-time time", "")
        .map(|mut it| it.pop().unwrap());
    assert!(last_rows.iter().all(|row| *row == last_rows[0] && row[5].is_empty()), "{last_rows:?}");
}
