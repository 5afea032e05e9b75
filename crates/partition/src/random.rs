//! The baseline: nodes are dealt out like cards.

use graphmill_base::{Key, Purpose, Result};
use graphmill_dataset::{Dataset, Split};

/// Per node type, a random owner below `count` for each node. The parts differ by at most one in
/// their nodes of each type, in all their nodes, and in their training nodes.
pub fn random_owners(dataset: &Dataset, count: usize, seed: u64) -> Result<Vec<Vec<u16>>> {
    let key = Key::new(Purpose::Split, seed).with_name("parts");
    let mut turns = (0..count).map(|part| part as u16).cycle();
    let mut deal = |nodes: usize, key: Key| {
        let mut owners: Vec<_> = turns.by_ref().take(nodes).collect();
        key.shuffle(&mut owners);
        owners.into_iter()
    };
    let mut owners = Vec::new();
    for (node_type, nodes) in dataset.node_types().iter().map(|it| it.count).enumerate() {
        let task = dataset.task().filter(|task| task.node_type == node_type);
        let train = task.map_or(Ok(&[][..]), |task| task.split(Split::Train))?;
        let key = key.with(node_type as u64);
        let mut of_train = deal(train.len(), key.with(0));
        let mut of_others = deal(nodes as usize - train.len(), key.with(1));
        let mut train = train.iter().peekable();
        let owner = |node| match train.next_if_eq(&&node) {
            Some(_) => of_train.next(),
            None => of_others.next(),
        };
        owners.push((0..nodes).filter_map(owner).collect());
    }
    Ok(owners)
}
