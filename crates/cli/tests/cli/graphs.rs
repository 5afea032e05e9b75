//! Looking into a data set that the program has written.

use std::io::Write;
use std::path::{Path, PathBuf};

use graphmill_dataset::npy::{Element, Header};
use graphmill_dataset::{Dataset, Labels, Split};

use crate::sandbox::Sandbox;

/// A file that another library wrote (`tests/foreign/write.py`).
pub fn foreign(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/foreign").join(name)
}

/// A sandbox with a copy of all those files.
pub fn with_foreign_files() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.copy_in(&foreign(""), ".");
    sandbox
}

pub fn gzip(bytes: impl AsRef<[u8]>) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), Default::default());
    encoder.write_all(bytes.as_ref()).unwrap();
    encoder.finish().unwrap()
}

pub fn npy<T: Element>(shape: &[u64], values: &[T]) -> Vec<u8> {
    [&Header::encode(T::DTYPE, shape), bytemuck::cast_slice(values)].concat()
}

#[track_caller]
pub fn imported(sandbox: &Sandbox, words: &str) -> Dataset {
    sandbox.ok(&format!("import {words} --out data"));
    Dataset::open(&sandbox.path("data")).unwrap()
}

pub fn lists(dataset: &Dataset, relation: usize) -> Vec<Vec<u32>> {
    let lists = dataset.relation(relation).lists;
    (0..lists.rows()).map(|node| lists.neighbors(node).unwrap().to_vec()).collect()
}

/// The sorted `(source, destination)` pairs of a relation.
pub fn edges(dataset: &Dataset, triplet: &str) -> Vec<(u32, u32)> {
    let relation = (0..dataset.graph().relations.len()).find(|&it| dataset.triplet(it) == triplet);
    let lists = (0..).zip(lists(dataset, relation.expect(triplet)));
    let mut edges: Vec<_> =
        lists.flat_map(|(node, list)| list.into_iter().map(move |it| (it, node))).collect();
    edges.sort();
    edges
}

pub fn row(dataset: &Dataset, node_type: usize, node: u32) -> Vec<f32> {
    let table = dataset.node_types()[node_type].features.as_ref().unwrap();
    let mut row = vec![0.0; table.width()];
    table.read_row(node, &mut row);
    row
}

pub fn ids(dataset: &Dataset, node_type: usize) -> Vec<String> {
    let nodes = &dataset.node_types()[node_type];
    (0..nodes.count).map(|node| nodes.ids.get(node).unwrap().to_string()).collect()
}

pub fn classes(dataset: &Dataset) -> &[i32] {
    let Labels::Classes(classes) = dataset.task().unwrap().labels() else {
        panic!("several labels")
    };
    classes
}

/// Each node's amounts as text, in which NaN equals itself.
pub fn amounts(dataset: &Dataset) -> Vec<String> {
    let Labels::Amounts { values, width } = dataset.task().unwrap().labels() else {
        panic!("classes")
    };
    let text = |row: &[f64]| row.iter().map(f64::to_string).collect::<Vec<_>>().join(" ");
    values.chunks(width).map(text).collect()
}

pub fn splits(dataset: &Dataset) -> [&[u32]; 3] {
    Split::ALL.map(|split| dataset.task().unwrap().split(split).unwrap())
}
