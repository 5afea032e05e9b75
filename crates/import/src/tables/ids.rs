//! The user's ids of one node type, numbered in the order that they come.

use graphmill_base::{Buffer, Pool, prefetch_all};
use graphmill_dataset::{DatasetWriter, MAX_NODES};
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
}

/// A digest, and 1 more than its node; zeros if it is free.
type Slot = [u32; 4];

/// Open addressing, by hand so that it can lie on huge pages and be prefetched. Looking ids up is
/// the largest cost of importing edges.
#[derive(Default)]
struct Slots {
    memory: Option<Buffer>,
    used: usize,
}

impl Slots {
    #[inline]
    fn all(&self) -> &[Slot] {
        self.memory.as_deref().map_or(&[[0; 4]], bytemuck::cast_slice)
    }

    #[inline]
    fn home(slots: &[Slot], Digest(words): Digest) -> usize {
        (u64::from(words[0]) | u64::from(words[1]) << 32) as usize & (slots.len() - 1)
    }

    /// The slot that has `digest`, or else the free one where it would go.
    #[inline]
    fn place(slots: &[Slot], digest: Digest) -> usize {
        let mut at = Self::home(slots, digest);
        while slots[at][3] != 0 && slots[at][..3] != digest.0 {
            at = (at + 1) & (slots.len() - 1);
        }
        at
    }

    fn insert(&mut self, digest: Digest, node: u32) -> Result<(), String> {
        let put = |slots: &mut [Slot], slot: Slot| {
            slots[Self::place(slots, Digest([slot[0], slot[1], slot[2]]))] = slot
        };
        if 3 * (self.used + 1) > 2 * self.all().len() {
            // A new pool has nothing to reuse, so this is zeros.
            let grown = Pool::default().take(2 * self.all().len().max(8), size_of::<Slot>());
            let mut grown = grown.map_err(|_| "there is no memory for more ids")?;
            self.all()
                .iter()
                .filter(|it| it[3] != 0)
                .for_each(|&it| put(bytemuck::cast_slice_mut(&mut grown), it));
            self.memory = Some(grown);
        }
        let [a, b, c] = digest.0;
        put(
            bytemuck::cast_slice_mut(self.memory.as_deref_mut().unwrap_or_default()),
            [a, b, c, node + 1],
        );
        self.used += 1;
        Ok(())
    }
}

/// The value of a whole number as pandas, NumPy and R write floats.
fn whole_float(id: &str) -> Option<i64> {
    let value: f64 = (id.ends_with(".0") || id.contains("e+")).then(|| id.parse().ok())??;
    (value.fract() == 0.0 && value.abs() < 2_f64.powi(53)).then_some(value as i64)
}

/// Sorts whole numbers by their value, and before any other text.
pub(super) fn in_id_order(id: &str) -> impl Ord + Send {
    (id.parse::<i64>().map_err(drop), id)
}

#[derive(Default)]
pub(super) struct IdTable {
    nodes: Slots,
    text: String,
    ends: Vec<usize>,
}

impl IdTable {
    pub fn len(&self) -> u32 {
        self.ends.len() as u32
    }

    /// The memory that it holds, and will for a moment while it grows.
    pub fn bytes(&self) -> u64 {
        (3 * size_of_val(self.nodes.all()) / 2 + self.text.capacity() + 8 * self.ends.capacity())
            as u64
    }

    #[inline]
    fn find(&self, digest: Digest) -> Option<u32> {
        let slots = self.nodes.all();
        slots[Slots::place(slots, digest)][3].checked_sub(1)
    }

    /// The node of each digest, or `missing`, with many cache misses in flight.
    pub fn find_all(&self, digests: &[Digest], missing: u32) -> Vec<u32> {
        const AHEAD: usize = 24;
        let slots = self.nodes.all();
        let find = |(at, &digest): (usize, &Digest)| {
            if let Some(&coming) = digests.get(at + AHEAD) {
                prefetch_all(bytemuck::bytes_of(&slots[Slots::home(slots, coming)]));
            }
            slots[Slots::place(slots, digest)][3].checked_sub(1).unwrap_or(missing)
        };
        digests.iter().enumerate().map(find).collect()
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
        self.nodes.insert(digest, node)?;
        self.text.push_str(id);
        self.ends.push(self.text.len());
        Ok(node)
    }

    /// The node with this id, or with the same whole number written another way, as `2.0` or `2e+00`.
    pub fn node_however_written(&self, id: &str) -> Option<u32> {
        self.node(id)
            .or_else(|| self.node(itoa::Buffer::new().format(whole_float(id.trim())?)))
            .or_else(|| self.node(Some(id.trim()).filter(|it| it.len() < id.len())?))
    }

    /// As [`add`](Self::add), and a whole number that is written as a float answers to its digits too.
    pub fn add_node(&mut self, id: &str) -> Result<u32, String> {
        let node = self.add(id)?;
        let plain = whole_float(id).map(|it| Digest::of(itoa::Buffer::new().format(it)));
        if let Some(digest) = plain.filter(|&it| self.find(it).is_none()) {
            self.nodes.insert(digest, node)?;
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

    /// Numbers the nodes from `first` on anew, in the order of their ids. Returns the new number of
    /// every node.
    pub fn sort_from(&mut self, first: u32) -> Vec<u32> {
        let mut order: Vec<u32> = (0..self.len()).collect();
        order[first as usize..].sort_by_cached_key(|&node| in_id_order(self.id(node)));
        let mut new_numbers = vec![0; order.len()];
        let mut text = String::with_capacity(self.text.len());
        let mut ends = Vec::with_capacity(order.len());
        for (new, old) in (0..).zip(order) {
            new_numbers[old as usize] = new;
            text.push_str(self.id(old));
            ends.push(text.len());
        }
        self.text = text;
        self.ends = ends;
        if let Some(memory) = self.nodes.memory.as_deref_mut() {
            let slots: &mut [Slot] = bytemuck::cast_slice_mut(memory);
            for slot in slots.iter_mut().filter(|slot| slot[3] != 0) {
                slot[3] = 1 + new_numbers[slot[3] as usize - 1];
            }
        }
        new_numbers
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
