//! The built-in graph for link prediction: users who buy items. Each user mostly buys within one
//! group of items, and a few items of each group are far more popular than the rest. A model must
//! therefore find the groups to do better than recommending the best sellers.

use std::path::Path;

use graphmill_base::{Key, Purpose};

use crate::builder::Builder;
use crate::{Error, Result, TaskType, links};

const USERS: u32 = 600;
const ITEMS: u32 = 400;
const GROUPS: u32 = 10;
/// How often a user buys. Some of these purchases repeat, which leaves about 20 pairs a user.
const PURCHASES: std::ops::Range<u32> = 12..42;
const PERCENT_WITHIN_GROUP: u32 = 85;

pub(crate) const NAME: &str = "demo-links";

pub(crate) fn generate(builder: &mut Builder<'_>) -> Result<()> {
    let task = *builder.options.task.get_or_insert(TaskType::Link);
    if task != TaskType::Link {
        return Err(Error::Usage(format!("--task {task}: {NAME} has no labels")));
    }
    links::of_graph(builder, add_purchases)
}

fn add_purchases(builder: &mut Builder<'_>) -> Result<()> {
    builder.options.undirected.get_or_insert(true);
    let origin = Path::new(NAME);
    builder.add_node_type("user", USERS.into(), origin)?;
    builder.add_node_type("item", ITEMS.into(), origin)?;
    let triplet = builder.triplet(["user", "buys", "item"], origin)?;
    let mut sorter = builder.sorter(false)?;
    for user in 0..USERS {
        let key = Key::new(Purpose::Generate, 0).with_name(NAME).with(user.into());
        let purchases = PURCHASES.start + key.below(PURCHASES.len() as u64) as u32;
        for purchase in 0..purchases {
            sorter.push(user, bought_item(user, key.with(purchase.into())))?;
        }
    }
    builder.add_sorted(triplet, sorter, None)
}

/// An item's number is its group, plus the number of groups times its place within the group.
fn bought_item(user: u32, key: Key) -> u32 {
    let draw = |part: u64, bound: u32| key.with(part).below(bound.into()) as u32;
    let is_within = draw(0, 100) < PERCENT_WITHIN_GROUP;
    let group = if is_within { user % GROUPS } else { draw(1, GROUPS) };
    // The lower of two draws favours the first places.
    let place = draw(2, ITEMS / GROUPS).min(draw(3, ITEMS / GROUPS));
    group + GROUPS * place
}
