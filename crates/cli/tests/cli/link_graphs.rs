//! Small graphs with a task on links, of each kind that has defaults of its own.

use graphmill_base::{Key, Purpose};
use graphmill_testing::Papers;

use crate::link_import::write_rows;
use crate::sandbox::Sandbox;

pub const SHOP: &str = "--edges shop.csv --src-type user --dst-type item --task link";
pub const USERS: u64 = 60;
pub const ITEMS: u64 = 48;

/// Each user buys eight of the twelve items of their own group: six for training, one for
/// validation and one for the test.
pub fn purchases() -> Vec<String> {
    let mut rows = Vec::new();
    for user in 0..USERS {
        let mut items: Vec<_> = (user % 4..ITEMS).step_by(4).collect();
        Key::new(Purpose::Generate, user).shuffle(&mut items);
        let splits = ["train"; 6].into_iter().chain(["valid", "test"]);
        rows.extend(
            items.iter().zip(splits).map(|(item, split)| format!("u{user},{item},{split}")),
        );
    }
    rows
}

/// With the data set `shop`, of users and items without features.
pub fn with_shop() -> Sandbox {
    let sandbox = Sandbox::new();
    write_rows(&sandbox, "shop.csv", "user,item,split", &purchases());
    sandbox.ok(&format!("import {SHOP} --out shop"));
    sandbox
}

/// Adds `facts`: entities in six groups, which follow those of the next group and resemble their own.
pub fn add_facts(sandbox: &Sandbox) {
    let mut rows = Vec::new();
    for head in 0..48 {
        for (relation, shift) in [("follows", 1), ("resembles", 0)] {
            let tails =
                ((head + shift) % 6..48).step_by(6).filter(|tail| (head + tail / 6) % 4 != 0);
            rows.extend(tails.map(|tail| format!("e{head},{relation},e{tail}")));
        }
    }
    write_rows(sandbox, "facts.csv", "head,relation,tail", &rows);
    sandbox.ok("import --edges facts.csv --relation relation --task link --out facts");
}

/// Adds `papers`: one node type with features, whose pairs have no direction.
pub fn add_papers(sandbox: &Sandbox) {
    sandbox.add("labelled", &Papers::new(150));
    sandbox.ok("import labelled --task link --out papers");
}
