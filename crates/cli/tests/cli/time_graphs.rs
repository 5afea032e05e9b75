//! A small shop, whose orders serve as rows of a table and as edges.

use graphmill_base::{Key, Purpose};

use crate::sandbox::Sandbox;

pub const USERS: u64 = 30;
/// Times are plain numbers, from 0 to below this.
pub const END: u64 = 100;
/// A quick model.
pub const SMALL: &str = "--hidden 8 --epochs 2";

pub const TABLES: &str = r#"
[[nodes]]
type = "users"
file = "users.csv"
time = "joined"
[[nodes]]
type = "items"
file = "items.csv"
[[nodes]]
type = "orders"
file = "orders.csv"
time = "time"
ignore = ["late"]
foreign-keys = { user = "users", item = "items" }
"#;

pub const FORECAST: &str = r#"
[forecast]
type = "users"
events = "orders"
target = "sum(amount)"
horizon = 10
"#;

/// The flags that make the orders edges.
pub const AS_EDGES: &str =
    "--edges orders.csv --src user --dst item --src-type user --dst-type item";

#[derive(Clone)]
pub struct Order {
    pub user: u64,
    pub item: u64,
    pub time: u64,
    pub amount: u64,
    pub kind: &'static str,
    pub is_late: bool,
}

fn joined(user: u64) -> u64 {
    if user < USERS - 2 { user } else { 85 }
}

/// They are in no order, and many share their time.
pub fn orders() -> Vec<Order> {
    let order = |number: u64| {
        let draw = |name: &str, bound: u64| {
            Key::new(Purpose::Generate, number).with_name(name).below(bound)
        };
        let user = draw("user", USERS);
        let amount = 1 + user % 5 + draw("amount", 4);
        Order {
            user,
            item: (user % 3 * 4 + draw("item", 5)) % 12,
            time: joined(user) + draw("time", END - joined(user)),
            amount,
            kind: ["app", "web"][draw("kind", 2) as usize],
            is_late: amount > 5,
        }
    };
    (0..200).map(order).collect()
}

/// Writes the tables and `shop.toml` into `folder`. No user joins after `last`.
pub fn write_shop(sandbox: &Sandbox, folder: &str, orders: &[Order], last: u64) {
    let write = |name: &str, header: &str, rows: Vec<String>| {
        sandbox.write(&format!("{folder}/{name}"), format!("{header}\n{}\n", rows.join("\n")));
    };
    let users = (0..USERS).filter(|&user| joined(user) <= last);
    let user = |user: u64| format!("u{user},{},{},{}", joined(user), 20 + user % 7, user % 2);
    write("users.csv", "id,joined,age,group", users.map(user).collect());
    write("items.csv", "id,price", (0..12).map(|item| format!("i{item},{item}.5")).collect());
    let row = |it: &Order| {
        format!("u{},i{},{},{},{},{}", it.user, it.item, it.time, it.amount, it.kind, it.is_late)
    };
    write("orders.csv", "user,item,time,amount,kind,late", orders.iter().map(row).collect());
    sandbox.write(
        &format!("{folder}/shop.toml"),
        format!("valid-from = 70\ntest-from = 80\n{TABLES}{FORECAST}"),
    );
}

/// With the shop at its top.
pub fn shop() -> Sandbox {
    let sandbox = Sandbox::new();
    write_shop(&sandbox, ".", &orders(), END);
    sandbox
}
