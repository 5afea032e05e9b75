//! Features for a node type that has none: the mean of its neighbours' features.

use std::path::Path;

use graphmill_dataset::durable::{self, Format, StagedFolder};
use graphmill_dataset::npy::{Dtype, Element};
use graphmill_dataset::{
    ArrayEntry, ArrayWriter, Csc, CscBuf, Dataset, Error, MAX_WIDTH, Monitor, Result, Scaling,
    Table,
};
use half::{bf16, f16};
use rayon::prelude::*;

const FORMAT: Format = Format { name: "graphmill-derived-features", version: 1 };
const MANIFEST_FILE: &str = "derived.json";
const VALUES_PER_ROUND: usize = 4 << 20;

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
struct Part {
    node_type: usize,
    relations: Vec<usize>,
    /// The relations lead to those neighbours rather than from them.
    is_reversed: bool,
}

/// How one node type gets its features: a mean per neighbouring type, side by side, because the
/// columns of different types mean different things.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Derivation {
    /// The type that gets features.
    pub node_type: usize,
    parts: Vec<Part>,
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
            let part = |&other: &usize| {
                let is_reversed = between(other, own).is_empty();
                let relations = if is_reversed { between(own, other) } else { between(other, own) };
                (!relations.is_empty()).then_some(Part { node_type: other, relations, is_reversed })
            };
            let parts: Vec<_> = types.iter().filter(|&&it| known[it]).filter_map(part).collect();
            (!parts.is_empty()).then_some(Derivation { node_type: own, parts })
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
        self.parts.iter().map(|part| part.node_type)
    }

    /// Opens the features kept in `folder`, after computing them if they are not there.
    /// `tables` has an entry per node type, and those of the neighbouring types are present.
    pub fn open_or_compute(
        &self,
        dataset: &Dataset,
        tables: &[Option<Scaled>],
        folder: &Path,
        monitor: Monitor<'_>,
    ) -> Result<Table> {
        let count = dataset.node_types()[self.node_type].count;
        let open = || Table::open(folder, &FORMAT.read_json(&folder.join(MANIFEST_FILE))?, count);
        let is_damaged = match open() {
            Ok(table) => return Ok(table),
            Err(_) => folder.exists(),
        };
        let staged = StagedFolder::create(folder)?;
        let means = Means::new(self, dataset, tables)?;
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

enum Lists<'a> {
    Stored(Csc<'a>),
    Reversed(CscBuf),
}

struct Neighbors<'a> {
    features: &'a Scaled,
    /// Each with the number of its relation.
    lists: Vec<(usize, Lists<'a>)>,
}

struct Means<'a> {
    dataset: &'a Dataset,
    node_type: usize,
    parts: Vec<Neighbors<'a>>,
    width: usize,
}

fn reversed(csc: Csc<'_>, sources: u32, destinations: u32) -> Option<CscBuf> {
    let mut edges = Vec::with_capacity(csc.sources.len());
    for destination in 0..destinations {
        edges.extend(csc.neighbors(destination)?.iter().map(|&source| (destination, source)));
    }
    edges.iter().all(|edge| edge.1 < sources).then(|| CscBuf::from_edges(sources, edges))
}

impl<'a> Means<'a> {
    fn new(plan: &Derivation, dataset: &'a Dataset, tables: &'a [Option<Scaled>]) -> Result<Self> {
        let graph = dataset.graph();
        let mut parts = Vec::new();
        for part in &plan.parts {
            let lists = part.relations.iter().map(|&id| {
                let csc = graph.relations[id].csc;
                if !part.is_reversed {
                    return Ok((id, Lists::Stored(csc)));
                }
                let [own, other] = [plan.node_type, part.node_type].map(|it| graph.node_counts[it]);
                let lists =
                    reversed(csc, own, other).ok_or_else(|| dataset.damaged_relation(id))?;
                Ok((id, Lists::Reversed(lists)))
            });
            let features = tables[part.node_type].as_ref().expect("derivations run in order");
            parts.push(Neighbors { features, lists: lists.collect::<Result<_>>()? });
        }
        let width = parts.iter().map(|part| part.features.table.width()).sum();
        if width > MAX_WIDTH {
            let problem = format!(
                "the neighbours' features would take {width} columns, over the limit of \
                 {MAX_WIDTH}; use --featureless embedding"
            );
            return Err(Error::invalid(dataset.path(), problem));
        }
        Ok(Self { dataset, node_type: plan.node_type, parts, width })
    }

    /// The neighbours' type where they agree and are not rescaled, so that the means fit in it.
    fn dtype(&self) -> Dtype {
        let first = self.parts[0].features.table.dtype();
        let fits = |it: &Scaled| it.table.dtype() == first && it.scaling.is_none();
        if self.parts.iter().all(|part| fits(part.features)) { first } else { Dtype::F32 }
    }

    fn write<T: Element>(
        &self,
        mut out: ArrayWriter<T>,
        convert: fn(f32) -> T,
        monitor: Monitor<'_>,
    ) -> Result<ArrayEntry> {
        let nodes = &self.dataset.node_types()[self.node_type];
        let (stage, step) =
            (format!("averaging features for '{}'", nodes.name), VALUES_PER_ROUND / self.width);
        for first in (0..nodes.count).step_by(step) {
            monitor.advance(&stage, first.into(), nodes.count.into())?;
            let mut rows = vec![T::zeroed(); step.min((nodes.count - first) as usize) * self.width];
            rows.par_chunks_mut(self.width).enumerate().try_for_each_init(
                || (vec![0.0; self.width], vec![0.0; self.width]),
                |(means, scratch), (at, row)| {
                    self.means_of(first + at as u32, means, scratch)?;
                    row.iter_mut().zip(means).for_each(|(out, mean)| *out = convert(*mean as f32));
                    Ok(())
                },
            )?;
            out.append(&rows)?;
        }
        monitor.advance(&stage, nodes.count.into(), nodes.count.into())?;
        out.finish(Some(self.width))
    }

    fn means_of(&self, node: u32, mut means: &mut [f64], scratch: &mut [f32]) -> Result<()> {
        means.fill(0.0);
        for Neighbors { features: Scaled { table, scaling }, lists } in &self.parts {
            let (sums, later) = means.split_at_mut(table.width());
            let (row, rows, mut count) = (&mut scratch[..table.width()], table.rows(), 0_u64);
            for (relation, lists) in lists {
                let neighbors = match lists {
                    Lists::Stored(csc) => csc.neighbors(node),
                    Lists::Reversed(csc) => csc.view().neighbors(node),
                };
                let sound = neighbors.filter(|list| list.iter().all(|&it| (it as usize) < rows));
                for &neighbor in sound.ok_or_else(|| self.dataset.damaged_relation(*relation))? {
                    table.read_row(neighbor, row);
                    scaling.iter().for_each(|scaling| scaling.apply(row));
                    sums.iter_mut().zip(&*row).for_each(|(sum, &value)| *sum += f64::from(value));
                    count += 1;
                }
            }
            sums.iter_mut().for_each(|sum| *sum /= count.max(1) as f64);
            means = later;
        }
        Ok(())
    }
}
