//! Graphs and targets for the tests.

use graphmill_base::{Key, Purpose};
use graphmill_kernels::Function;
use graphmill_models::{Extras, Order};

use crate::harness::{Links, Nodes, Toy};

pub const ORDERS: [Order; 2] = [Order::AggregateFirst, Order::TransformFirst];
pub const CLASSES: usize = 3;

pub fn nodes(name: &str, count: usize, width: usize) -> Nodes {
    let key = Key::new(Purpose::Generate, 0).with_name(name);
    let features = (0..count * width).map(|at| key.with(at as u64).signed_unit());
    (name.into(), [count, width], Some(features.collect()))
}

pub fn links(names: [&str; 3], pairs: &[(u32, u32)]) -> Links {
    (names.map(Into::into), pairs.into())
}

pub fn random_links(names: [&str; 3], [sources, destinations, edges]: [u64; 3]) -> Links {
    let key = Key::new(Purpose::Generate, 1).with_name(names[1]);
    let pair = |edge| {
        (
            key.with(2 * edge).below(sources) as u32,
            key.with(2 * edge + 1).below(destinations) as u32,
        )
    };
    links(names, &(0..edges).map(pair).collect::<Vec<_>>())
}

pub fn plain(count: usize, pairs: &[(u32, u32)]) -> Toy {
    Toy::new(vec![nodes("node", count, 3)], vec![links(["node", "to", "node"], pairs)], CLASSES)
}

pub fn one_hot(rows: usize) -> Vec<f32> {
    (0..rows * CLASSES).map(|at| f32::from(at % CLASSES == at / CLASSES % CLASSES)).collect()
}

/// An encoder, residuals, feed-forward stages and a head, with GELU.
pub fn every_stage() -> Extras {
    Extras {
        activation: Some(Function::Gelu),
        encoder: true,
        residual: true,
        feed_forward: true,
        head: true,
        ..Extras::default()
    }
}
