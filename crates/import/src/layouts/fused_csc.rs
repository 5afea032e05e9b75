//! GraphBolt's preprocessed graph: one CSC over all node types, pickled by torch.

use std::ops::Range;
use std::path::Path;
use std::rc::Rc;

use graphmill_base::Monitor;

use crate::builder::{Builder, DEFAULT_NODE_TYPE, HOMOGENEOUS};
use crate::edges::EdgeSorter;
use crate::files::{ArrayFile, Object, TorchFile};
use crate::{Error, Result, invalid};

const TENSORS: &str = "independent_tensors";
const CHUNK: u64 = 1 << 20;
const MAX_TYPES: u64 = 1 << 16;

pub(super) struct FusedCsc {
    file: TorchFile,
    /// Each with its ids in the numbering of the whole graph.
    node_types: Vec<(String, Range<u64>)>,
    /// Each `source:name:destination`, with its number; none in a homogeneous graph.
    relations: Option<Vec<(u64, String)>>,
}

/// The entries of a dict from name to number, by number.
fn numbered(file: &TorchFile, dict: Object<'_>) -> Result<Vec<(u64, String)>> {
    let entries = dict
        .entries()
        .map(|(name, it)| Ok((file.count(it)?, name.text().unwrap_or_default().into())));
    let mut entries = entries.collect::<Result<Vec<_>>>()?;
    entries.sort();
    Ok(entries)
}

impl FusedCsc {
    pub fn open(path: &Path) -> Result<Self> {
        let mut graph =
            Self { file: TorchFile::open(path)?, node_types: Vec::new(), relations: None };
        let (nodes, state) =
            (graph.tensor("indptr")?.shape[0].saturating_sub(1), graph.file.dict_with(TENSORS)?);
        let (Some(types), Some(relations)) =
            (state.get("node_type_to_id"), state.get("edge_type_to_id"))
        else {
            graph.node_types.push((DEFAULT_NODE_TYPE.into(), 0..nodes));
            return Ok(graph);
        };
        let starts = graph.tensor("node_type_offset")?.into_vec::<i64>(MAX_TYPES)?;
        for (number, name) in numbered(&graph.file, types)? {
            match starts.get(number as usize..) {
                Some(&[start, end, ..]) if (0..=end).contains(&start) && end as u64 <= nodes => {
                    graph.node_types.push((name, start as u64..end as u64));
                }
                _ => return Err(graph.damaged("node_type_offset")),
            }
        }
        graph.relations = Some(numbered(&graph.file, relations)?);
        Ok(graph)
    }

    fn damaged(&self, key: &str) -> Error {
        invalid(&self.file.path, format!("'{key}' does not fit the rest of the graph"))
    }

    fn tensor(&self, key: &str) -> Result<ArrayFile> {
        let tensors = self.file.get(self.file.dict_with(TENSORS)?, TENSORS)?;
        Some(self.file.array_at(tensors, key)?)
            .filter(|it| it.shape.len() == 1)
            .ok_or_else(|| self.damaged(key))
    }

    pub fn node_types(&self) -> Vec<(String, u64)> {
        self.node_types.iter().map(|(name, ids)| (name.clone(), ids.end - ids.start)).collect()
    }

    /// The builder has the [`node_types`](Self::node_types), and no others.
    pub fn add_relations(self, builder: &mut Builder<'_>) -> Result<()> {
        let relations: Vec<_> = match &self.relations {
            Some(all) => {
                all.iter().map(|(number, name)| (Some(*number as i64), name.clone())).collect()
            }
            None => vec![(None, HOMOGENEOUS.join(":"))],
        };
        let (mean_edges, graph) =
            (self.tensor("indices")?.shape[0] / relations.len().max(1) as u64, Rc::new(self));
        for (number, name) in relations {
            let names = name.split(':').collect::<Vec<_>>().try_into();
            let triplet = builder
                .triplet(names.map_err(|_| graph.damaged("edge_type_to_id"))?, &graph.file.path)?;
            let (graph, ends) = (Rc::clone(&graph), [triplet.source, triplet.destination]);
            builder.add_relation(triplet, mean_edges, move |sorter, monitor| {
                graph.push_edges(number, ends, sorter, monitor)
            });
        }
        Ok(())
    }

    fn push_edges(
        &self,
        relation: Option<i64>,
        ends: [usize; 2],
        sorter: &mut EdgeSorter,
        monitor: Monitor<'_>,
    ) -> Result<()> {
        let [sources, destinations] = ends.map(|node_type| self.node_types[node_type].1.clone());
        let (mut indptr, mut indices) = (self.tensor("indptr")?, self.tensor("indices")?);
        let mut types = relation.map(|_| self.tensor("type_per_edge")).transpose()?;
        let (mut bounds, mut ids, mut kinds) =
            (Vec::<i64>::new(), Vec::<i64>::new(), Vec::<i64>::new());
        for first in destinations.clone().step_by(CHUNK as usize) {
            bounds.resize((destinations.end - first).min(CHUNK) as usize + 1, 0);
            indptr.read_rows(first, &mut bounds)?;
            let (start, end, mut at) = (bounds[0], bounds[bounds.len() - 1], 0);
            if start < 0 || !bounds.is_sorted() {
                return Err(self.damaged("indptr"));
            }
            for first_edge in (start..end).step_by(CHUNK as usize) {
                monitor.advance("reading edges", first_edge as u64, indices.shape[0])?;
                ids.resize((end - first_edge).min(CHUNK as i64) as usize, 0);
                kinds.resize(ids.len(), 0);
                indices.read_rows(first_edge as u64, &mut ids)?;
                types.as_mut().map(|it| it.read_rows(first_edge as u64, &mut kinds)).transpose()?;
                for ((edge, &source), &kind) in (first_edge..).zip(&ids).zip(&kinds) {
                    while bounds[at + 1] <= edge {
                        at += 1;
                    }
                    if relation.is_some_and(|relation| relation != kind) {
                        continue;
                    }
                    if !sources.contains(&(source as u64)) {
                        return Err(self.damaged("indices"));
                    }
                    let destination = first - destinations.start + at as u64;
                    sorter.push((source as u64 - sources.start) as u32, destination as u32)?;
                }
            }
        }
        Ok(())
    }
}
