//! The user's ids of one node type, numbered in the order that they come.

use graphmill_dataset::{DatasetWriter, MAX_NODES};
use hashbrown::HashTable;
use xxhash_rust::xxh3::xxh3_128;

use crate::Result;

/// 96 bits of an id's hash stand for it, so a lookup reads the table and never the text. Among the
/// most nodes that a type can have, two share a digest with a chance of one in 10^10.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Digest([u32; 3]);

impl Digest {
    #[inline]
    pub fn of(id: &str) -> Self {
        let hash = xxh3_128(id.as_bytes());
        Self([0, 32, 64].map(|shift| (hash >> shift) as u32))
    }

    #[inline]
    fn hash(self) -> u64 {
        u64::from(self.0[0]) | u64::from(self.0[1]) << 32
    }
}

/// The value of a whole number as pandas, NumPy and R write floats.
fn whole_float(id: &str) -> Option<i64> {
    let value: f64 = (id.ends_with(".0") || id.contains("e+")).then(|| id.parse().ok())??;
    (value.fract() == 0.0 && value.abs() < 2_f64.powi(53)).then_some(value as i64)
}

#[derive(Default)]
pub(super) struct IdTable {
    nodes: HashTable<(Digest, u32)>,
    text: String,
    ends: Vec<usize>,
}

impl IdTable {
    pub fn len(&self) -> u32 {
        self.ends.len() as u32
    }

    /// The memory that it holds, and will for a moment while it grows.
    pub fn bytes(&self) -> u64 {
        (2 * self.nodes.allocation_size() + self.text.capacity() + 8 * self.ends.capacity()) as u64
    }

    #[inline]
    pub fn find(&self, digest: Digest) -> Option<u32> {
        self.nodes.find(digest.hash(), |entry| entry.0 == digest).map(|entry| entry.1)
    }

    pub fn node(&self, id: &str) -> Option<u32> {
        self.find(Digest::of(id))
    }

    /// Adds an id that is not there yet, unless the type is full.
    pub fn add(&mut self, id: &str) -> Result<u32, String> {
        if u64::from(self.len()) == MAX_NODES {
            return Err(format!("over the limit of {MAX_NODES} nodes of one type"));
        }
        let (digest, node) = (Digest::of(id), self.len());
        self.nodes.insert_unique(digest.hash(), (digest, node), |entry| entry.0.hash());
        self.text.push_str(id);
        self.ends.push(self.text.len());
        Ok(node)
    }

    /// The node with this id, or with the same whole number written another way, as `2.0` or `2e+00`.
    pub fn node_however_written(&self, id: &str) -> Option<u32> {
        self.node(id)
            .or_else(|| self.node(itoa::Buffer::new().format(whole_float(id.trim())?)))
            .or_else(|| self.node(id.trim()))
    }

    /// As [`add`](Self::add), and a whole number that is written as a float answers to its digits too.
    pub fn add_node(&mut self, id: &str) -> Result<u32, String> {
        let node = self.add(id)?;
        let plain = whole_float(id).map(|it| Digest::of(itoa::Buffer::new().format(it)));
        if let Some(digest) = plain.filter(|&it| self.find(it).is_none()) {
            self.nodes.insert_unique(digest.hash(), (digest, node), |entry| entry.0.hash());
        }
        Ok(node)
    }

    pub fn id(&self, node: u32) -> &str {
        let start = node.checked_sub(1).map_or(0, |before| self.ends[before as usize]);
        &self.text[start..self.ends[node as usize]]
    }

    pub fn iter(&self) -> impl Iterator<Item = &str> {
        (0..self.len()).map(|node| self.id(node))
    }

    /// Stores the ids as numbers if they all come back from numbers unchanged, and else as text.
    pub fn store(&self, node_type: usize, writer: &mut DatasetWriter) -> Result<()> {
        let number =
            |id: &str| id.parse::<i64>().ok().filter(|&it| itoa::Buffer::new().format(it) == id);
        match self.iter().map(number).collect::<Option<Vec<_>>>() {
            Some(numbers) if numbers.iter().copied().eq(0..self.len().into()) => Ok(()),
            Some(numbers) => Ok(writer.set_integer_ids(node_type, &numbers)?),
            None => Ok(writer.set_text_ids(node_type, self.iter())?),
        }
    }
}
