//! The checks and conventions that every layout shares: node types, features and relations.

use std::path::Path;

use graphmill_dataset::npy::{Dtype, Element};
use graphmill_dataset::{Csc, DatasetWriter, MAX_NODES, Monitor};
use graphmill_sample::{Key, Purpose};
use half::{bf16, f16};

use crate::edge_sort::EdgeSorter;
use crate::numbers::Numbers;
use crate::{Imported, Result, invalid};

/// The names that a homogeneous graph's one node type and one relation get.
pub(crate) const DEFAULT_NODE_TYPE: &str = "node";
pub(crate) const DEFAULT_RELATION: &str = "to";

/// The ends and the name of a relation.
#[derive(Clone, PartialEq, Eq)]
pub(crate) struct Triplet {
    pub source: usize,
    pub name: String,
    pub destination: usize,
}

pub(crate) struct Builder<'a> {
    pub writer: DatasetWriter,
    pub monitor: Monitor<'a>,
    pub notes: Vec<String>,
    /// Whether reverse edges are added.
    undirected: bool,
    node_types: Vec<(String, u32)>,
    relations: Vec<Triplet>,
    added_edges: u64,
}

impl<'a> Builder<'a> {
    pub fn new(writer: DatasetWriter, undirected: bool, monitor: Monitor<'a>) -> Self {
        let (notes, node_types, relations) = Default::default();
        Self { writer, monitor, notes, undirected, node_types, relations, added_edges: 0 }
    }

    /// Adds a node type that the file at `origin` declares.
    pub fn add_node_type(&mut self, name: &str, count: u64, origin: &Path) -> Result<usize> {
        check_name(name, origin)?;
        if self.node_types.iter().any(|(known, _)| known == name) {
            return Err(invalid(origin, format!("node type '{name}' is listed twice")));
        }
        if count > MAX_NODES {
            let problem =
                format!("{count} nodes of type '{name}' is over the limit of {MAX_NODES}");
            return Err(invalid(origin, problem));
        }
        self.node_types.push((name.into(), count as u32));
        Ok(self.writer.add_node_type(name, count as u32))
    }

    pub fn node_type(&self, name: &str, origin: &Path) -> Result<usize> {
        let names = || self.node_types.iter().map(|(name, _)| name.as_str());
        names().position(|known| known == name).ok_or_else(|| {
            let known = names().collect::<Vec<_>>().join(", ");
            invalid(origin, format!("there is no node type '{name}'; the types are {known}"))
        })
    }

    pub fn count(&self, node_type: usize) -> u32 {
        self.node_types[node_type].1
    }

    /// Checks that the file at `path` had a row for each node of a type.
    pub fn expect_rows(&self, node_type: usize, rows: u64, path: &Path) -> Result<()> {
        match &self.node_types[node_type] {
            (_, count) if u64::from(*count) == rows => Ok(()),
            (name, count) => Err(invalid(
                path,
                format!("{rows} rows, but there are {count} nodes of type '{name}'"),
            )),
        }
    }

    /// Stores a row of features per node: `f16` and `bf16` as they are, and everything else as `f32`.
    pub fn add_features(&mut self, node_type: usize, table: Numbers) -> Result<()> {
        match &table {
            Numbers::Npy(file) if file.header.dtype == Dtype::F16 => {
                self.copy_features(node_type, table, f16::from_f32)
            }
            Numbers::Npy(file) if file.header.dtype == Dtype::Bf16 => {
                self.copy_features(node_type, table, bf16::from_f32)
            }
            _ => self.copy_features(node_type, table, |value| value),
        }
    }

    fn copy_features<T: Element>(
        &mut self,
        node_type: usize,
        table: Numbers,
        store: impl Fn(f32) -> T,
    ) -> Result<()> {
        let path = table.path().to_owned();
        let mut features = self.writer.features::<T>(node_type)?;
        let (mut width, mut stored) = (1, Vec::new());
        let rows = table.read::<f32>(self.monitor, "reading features", |chunk| {
            width = chunk.width;
            if let Some(at) = chunk.values.iter().position(|value| !value.is_finite()) {
                let (node, value) = (chunk.first_row + (at / width) as u64, chunk.values[at]);
                let what = if value.is_nan() { "NaN" } else { "infinite, or too large for f32" };
                let problem = format!(
                    "the feature of node {node} in column {} is {what}; replace it with a finite number",
                    at % width + 1
                );
                return Err(chunk.error(at, problem));
            }
            stored.clear();
            stored.extend(chunk.values.iter().map(|&value| store(value)));
            Ok(features.append(&stored)?)
        })?;
        self.expect_rows(node_type, rows, &path)?;
        Ok(self.writer.set_features(node_type, features, width)?)
    }

    /// Resolves a relation that the file at `origin` declares.
    pub fn triplet(
        &self,
        [source, name, destination]: [&str; 3],
        origin: &Path,
    ) -> Result<Triplet> {
        check_name(name, origin)?;
        let triplet = Triplet {
            source: self.node_type(source, origin)?,
            name: name.into(),
            destination: self.node_type(destination, origin)?,
        };
        if self.relations.contains(&triplet) {
            return Err(invalid(
                origin,
                format!("relation {source}:{name}:{destination} is listed twice"),
            ));
        }
        Ok(triplet)
    }

    /// Stores a table of `source, destination` rows, and returns how many it had.
    pub fn add_edges(&mut self, triplet: Triplet, table: Numbers) -> Result<u64> {
        let (sources, destinations) = (self.count(triplet.source), self.count(triplet.destination));
        let mut sorter = self.sorter(&triplet)?;
        table.read::<i64>(self.monitor, "reading edges", |chunk| {
            chunk.expect_width(2, "a source and a destination")?;
            for at in (0..chunk.values.len()).step_by(2) {
                sorter.push(chunk.node(at, sources)?, chunk.node(at + 1, destinations)?)?;
            }
            Ok(())
        })?;
        self.add_sorted(triplet, sorter)
    }

    pub fn sorter(&self, triplet: &Triplet) -> Result<EdgeSorter> {
        let symmetric = self.undirected && triplet.source == triplet.destination;
        Ok(EdgeSorter::new(
            self.count(triplet.destination),
            symmetric,
            self.writer.scratch_folder(),
        )?)
    }

    pub fn add_sorted(&mut self, triplet: Triplet, sorter: EdgeSorter) -> Result<u64> {
        let mut relation =
            self.writer.relation(triplet.source, &triplet.name, triplet.destination)?;
        let (edges, added) = sorter.finish(&mut relation, self.monitor)?;
        self.writer.add_relation(relation)?;
        self.relations.push(triplet);
        self.added_edges += added;
        Ok(edges)
    }

    /// Adds `rev_<name>` for each relation between two types whose reverse is not stored already,
    /// under whatever name. Returns the new names.
    fn add_reverse_relations(&mut self) -> Result<Vec<String>> {
        let stored = self.relations.clone();
        let mut added = Vec::new();
        for (id, triplet) in stored.iter().enumerate().filter(|(_, it)| it.source != it.destination)
        {
            let (source, destination) = (triplet.destination, triplet.source);
            let mut is_stored = false;
            for (other, candidate) in stored.iter().enumerate() {
                if (candidate.source, candidate.destination) == (source, destination) {
                    is_stored |= self.edge_digest(other, false)? == self.edge_digest(id, true)?;
                }
            }
            if is_stored {
                continue;
            }
            let mut reverse = Triplet { source, name: triplet.name.clone(), destination };
            while reverse.name == triplet.name || self.relations.contains(&reverse) {
                reverse.name.insert_str(0, "rev_");
            }
            let mut sorter = self.sorter(&reverse)?;
            self.writer
                .with_relation(id, |csc| edges(csc).try_for_each(|(a, b)| sorter.push(b, a)))?;
            added.push(reverse.name.clone());
            self.add_sorted(reverse, sorter)?;
        }
        Ok(added)
    }

    /// A hash of a relation's edges that ignores their order.
    fn edge_digest(&self, relation: usize, reversed: bool) -> Result<u64> {
        let key = Key::new(Purpose::Generate, 0);
        self.writer.with_relation(relation, |csc| {
            let pairs = edges(csc).map(|(a, b)| if reversed { (b, a) } else { (a, b) });
            let hashes = pairs.map(|(a, b)| key.with(u64::from(a) << 32 | u64::from(b)).bits());
            Ok(hashes.fold(0, u64::wrapping_add))
        })
    }

    pub fn finish(mut self, replace: bool) -> Result<Imported> {
        let direction = if self.undirected {
            let mut added = self.add_reverse_relations()?;
            added.iter_mut().for_each(|name| name.insert_str(0, "the relation "));
            added.extend(
                (self.added_edges > 0).then(|| format!("{} reverse edges", self.added_edges)),
            );
            match &added[..] {
                [] => "undirected: every edge already had its reverse".into(),
                added => format!(
                    "made undirected by adding {} (import --directed does not)",
                    added.join(", ")
                ),
            }
        } else {
            "edges are taken as stored (import --undirected adds the missing reverses)".into()
        };
        self.notes.insert(0, direction);
        self.writer.set_undirected(self.undirected);
        Ok(Imported { dataset: self.writer.finish(replace)?, notes: self.notes })
    }
}

fn edges(csc: Csc<'_>) -> impl Iterator<Item = (u32, u32)> {
    (0..csc.offsets.len() as u32 - 1).flat_map(move |node| {
        csc.neighbors(node).unwrap_or_default().iter().map(move |&source| (source, node))
    })
}

/// Names are joined with colons, looked up as folders and printed on terminals.
fn check_name(name: &str, origin: &Path) -> Result<()> {
    let is_forbidden = |letter: char| letter.is_control() || ":/\\".contains(letter);
    if name.is_empty() || name.len() > 200 || name == ".." || name.contains(is_forbidden) {
        let shown: String = name.chars().take(40).collect();
        let problem =
            format!("{shown:?} cannot name a type: use 1 to 200 bytes, without ':' or slashes");
        return Err(invalid(origin, problem));
    }
    Ok(())
}
