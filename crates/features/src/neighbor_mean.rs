//! Features for a node type that has none: the mean of its neighbours' features.

use std::path::Path;

use graphmill_base::durable::{self, Format, StagedFolder};
use graphmill_base::{Monitor, Result, require_disk};
use graphmill_dataset::npy::Dtype;
use graphmill_dataset::{ArrayWriter, Dataset, Scaling, Table};
use half::{bf16, f16};

use crate::Place;
use crate::means::Means;

const FORMAT: Format = Format { name: "graphmill-derived-features", version: 1 };
const MANIFEST_FILE: &str = "derived.json";

/// A table, and what is applied to its rows as they are read.
#[derive(Clone, Debug)]
pub struct Scaled {
    /// The stored values.
    pub table: Table,
    /// Their standardisation, if any.
    pub scaling: Option<Scaling>,
}

/// The neighbours of one other type.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Group {
    pub node_type: usize,
    pub relations: Vec<usize>,
    /// The relations lead to those neighbours rather than from them.
    pub is_reversed: bool,
}

/// How one node type gets its features: a mean per neighbouring type, side by side, because the
/// columns of different types mean different things.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Derivation {
    /// The type that gets features.
    pub node_type: usize,
    pub(crate) groups: Vec<Group>,
}

/// The derivations that spread outwards from the types with features, each after those it reads.
/// A type that no chain of relations links to any features has none.
pub fn plan_derivations(dataset: &Dataset, has_features: &[bool]) -> Vec<Derivation> {
    let (graph, mut known, mut plan) = (dataset.graph(), has_features.to_vec(), Vec::new());
    // By name, so that the columns are the same in a data set that lists its types differently.
    let mut types: Vec<usize> = (0..known.len()).collect();
    types.sort_by_key(|&it| &dataset.node_types()[it].name);
    let between = |source: usize, destination: usize| -> Vec<usize> {
        let ends = graph.relations.iter().map(|it| (it.source, it.destination)).enumerate();
        ends.filter(|(_, ends)| *ends == (source, destination)).map(|(id, _)| id).collect()
    };
    loop {
        let derive = |&own: &usize| {
            let group = |&other: &usize| {
                let is_reversed = between(other, own).is_empty();
                let relations = if is_reversed { between(own, other) } else { between(other, own) };
                (!relations.is_empty()).then_some(Group {
                    node_type: other,
                    relations,
                    is_reversed,
                })
            };
            let groups: Vec<_> = types.iter().filter(|&&it| known[it]).filter_map(group).collect();
            (!groups.is_empty()).then_some(Derivation { node_type: own, groups })
        };
        let round: Vec<_> = types.iter().filter(|&&it| !known[it]).filter_map(derive).collect();
        if round.is_empty() {
            return plan;
        }
        round.iter().for_each(|it| known[it.node_type] = true);
        plan.extend(round);
    }
}

impl Derivation {
    /// The node types whose features are averaged, in the order of the columns.
    pub fn neighbor_types(&self) -> impl Iterator<Item = usize> {
        self.groups.iter().map(|group| group.node_type)
    }

    /// The number of columns, given the `tables` of the neighbouring types.
    pub fn width(&self, tables: &[Option<Scaled>]) -> usize {
        let neighbors = self.neighbor_types().filter_map(|node_type| tables[node_type].as_ref());
        neighbors.map(|scaled| scaled.table.width()).sum()
    }

    /// Opens the features kept in `folder`, after computing them if they are not there.
    /// `tables` has an entry per node type, and those of the neighbouring types are present.
    pub fn open_or_compute(
        &self,
        dataset: &Dataset,
        tables: &[Option<Scaled>],
        (folder, place): (&Path, Place<'_>),
        monitor: Monitor<'_>,
    ) -> Result<Table> {
        let means = Means::new(self, dataset, tables, place);
        let open_files =
            || Table::open(folder, &FORMAT.read_json(&folder.join(MANIFEST_FILE))?, means.count());
        let open = || durable::open_whole(folder, open_files);
        // The ranks of a partitioned graph compute together, or not at all.
        let found = open();
        if place.most(found.is_err().into()) == 0 {
            return found;
        }
        let (is_damaged, staged) =
            (found.is_err() && folder.exists(), StagedFolder::create(folder)?);
        require_disk(staged.staging_path(), means.bytes(), "averaging features")?;
        let path = staged.staging_path().join("features.npy");
        let entry = match means.dtype() {
            Dtype::F16 => means.write(ArrayWriter::create(path)?, f16::from_f32, monitor)?,
            Dtype::Bf16 => means.write(ArrayWriter::create(path)?, bf16::from_f32, monitor)?,
            _ => means.write(ArrayWriter::create(path)?, |value| value, monitor)?,
        };
        let manifest = FORMAT.to_json(&entry);
        durable::write(&staged.staging_path().join(MANIFEST_FILE), manifest.as_bytes())?;
        staged.commit(is_damaged)?;
        open()
    }
}
