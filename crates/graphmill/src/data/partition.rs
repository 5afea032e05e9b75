//! Dividing a data set into a part per rank.

use std::path::Path;

use graphmill_dataset::{Dataset, MAX_PARTS, PartSummary, Parts, PartsWriter, Size};
use graphmill_features::{Footprint, Spare, spare_memory};
use graphmill_partition::{Multilevel, Resources, random_owners};
use serde::Serialize;

use super::info::Info;
use super::open::Data;
use crate::runtime::Context;
use crate::{Error, ErrorKind, Result};

/// What writing one part at a time takes, beside the owners.
const MIN_BUFFER_BYTES: u64 = 48 << 20;
/// The owners, and the copies that are made of them.
const RANDOM_BYTES_PER_NODE: u64 = 6;
/// Beyond this, fewer passes are not worth more memory.
const MAX_BUFFER_BYTES: u64 = 1 << 30;
/// A part that is this far above the mean earns a warning.
const UNEVEN: f64 = 1.25;

graphmill_dataset::choices! {
    /// How nodes are given to parts.
    PartitionMethod {
        /// So that few edges join two parts: clustering by passes over the edges, then METIS.
        Metis = "metis",
        /// At random, as a baseline.
        Random = "random",
    }
}

/// The choices of [`partition`].
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct PartitionOptions {
    /// By default, [`PartitionMethod::Metis`].
    pub method: Option<PartitionMethod>,
    /// The seed of every random choice; by default 0.
    pub seed: Option<u64>,
}

/// How a data set is divided.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Partitioning {
    /// The edges, of all relations, whose ends lie in different parts.
    pub cut_edges: u64,
    /// Their share of all edges, from 0 to 1.
    pub cut: f64,
    /// The most nodes that a part has, over the mean; 1 is even.
    pub node_balance: f64,
    /// The same for edges, each of which belongs to the part of its destination.
    pub edge_balance: f64,
    /// The same for training nodes.
    pub train_balance: f64,
    /// Each part.
    pub parts: Vec<PartInfo>,
}

/// What one part holds.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct PartInfo {
    /// Nodes of all types.
    pub nodes: u64,
    /// The nodes of each type, in the order of [`Info::node_types`].
    pub nodes_per_type: Vec<u64>,
    /// The edges into them.
    pub edges: u64,
    /// Those of the edges that come from another part.
    pub cut_edges: u64,
    /// Training nodes.
    pub train: u64,
    /// Its size on disk.
    pub bytes: u64,
    /// Whether its folder is here. A machine needs only those of its own ranks.
    pub present: bool,
}

/// Divides `data` into `parts` parts at `out`, importing it first if it is not a data set
/// (`docs/partitioning.md`). The result has [`Info::partitioning`].
///
/// Parts that are already there are replaced; any other contents are refused. A failure leaves `out`
/// as it was.
pub fn partition(
    context: &Context,
    data: &Path,
    parts: usize,
    out: &Path,
    options: &PartitionOptions,
) -> Result<Info> {
    if !(1..=MAX_PARTS).contains(&parts) {
        return Err(Error::usage(format!("--parts must be from 1 to {MAX_PARTS}, not {parts}")));
    }
    if Parts::is_at(data) {
        return Err(Error::in_file(data, "these are parts already; partition the whole data set"));
    }
    let Data { dataset, source_parts, .. } = Data::open(context, data)?;
    source_parts.iter().try_for_each(|input| PartsWriter::check_outside(out, input))?;
    let nodes = Info::of(&dataset).nodes;
    if parts as u64 > nodes {
        return Err(Error::usage(format!("--parts {parts} is more than the {nodes} nodes")));
    }
    let seed = options.seed.unwrap_or(0);
    let multilevel =
        (options.method != Some(PartitionMethod::Random)).then(|| Multilevel::new(parts, seed));
    let buffer_bytes = buffer_bytes(context, &dataset, nodes, multilevel)?;
    let written = context.monitored(|monitor| {
        let writer = PartsWriter::create(&dataset, parts, out)?.within(buffer_bytes);
        let resources = Resources { scratch: writer.scratch_folder(), buffer_bytes, monitor };
        let owners = match multilevel {
            Some(method) => method.owners(&dataset, resources)?,
            None => random_owners(&dataset, parts, seed)?,
        };
        writer.finish(&owners, monitor)
    })?;
    let info = Info { path: out.into(), ..Info::of_parts(&written)? };
    info.partitioning.iter().for_each(|it| it.warn_if_uneven(context, &info));
    Ok(info)
}

/// The memory for buffers, once the method has what it needs.
fn buffer_bytes(
    context: &Context,
    dataset: &Dataset,
    nodes: u64,
    multilevel: Option<Multilevel>,
) -> Result<u64> {
    let Spare { bytes, bound } = spare_memory(context.storage().memory, Footprint::NONE);
    let needed = multilevel.map_or(RANDOM_BYTES_PER_NODE * nodes, |it| it.memory(dataset));
    if bytes < needed + MIN_BUFFER_BYTES {
        let (needed, left) = (Size(needed + MIN_BUFFER_BYTES), Size(bytes));
        let other_way = if multilevel.is_some() { ", or use --method random" } else { "" };
        let message = format!(
            "partitioning {nodes} nodes needs {needed} of memory, but {bound} leaves {left}; \
             allow more{other_way}"
        );
        return Err(Error::new(ErrorKind::OutOfMemory, message));
    }
    Ok(((bytes - needed) / 2).clamp(MIN_BUFFER_BYTES, MAX_BUFFER_BYTES))
}

impl Partitioning {
    pub(crate) fn of(stored: &Parts) -> Result<Self> {
        let present = stored.present()?;
        let describe = |(number, it): (usize, &PartSummary)| PartInfo {
            nodes: it.nodes.iter().copied().map(u64::from).sum(),
            nodes_per_type: it.nodes.iter().copied().map(u64::from).collect(),
            edges: it.edges,
            cut_edges: it.cut_edges,
            train: it.train.into(),
            bytes: it.bytes,
            present: present.binary_search(&number).is_ok(),
        };
        let parts: Vec<_> = stored.summaries().iter().enumerate().map(describe).collect();
        let total = |of: fn(&PartInfo) -> u64| parts.iter().map(of).fold(0, u64::saturating_add);
        let balance = |of: fn(&PartInfo) -> u64| {
            let most = parts.iter().map(of).max().unwrap_or(0);
            (most as f64 * parts.len() as f64 / total(of).max(1) as f64).max(1.0)
        };
        let cut_edges = total(|it| it.cut_edges);
        Ok(Self {
            cut_edges,
            cut: cut_edges as f64 / total(|it| it.edges).max(1) as f64,
            node_balance: balance(|it| it.nodes),
            edge_balance: balance(|it| it.edges),
            train_balance: balance(|it| it.train),
            parts,
        })
    }

    fn warn_if_uneven(&self, context: &Context, info: &Info) {
        let without = self.parts.iter().filter(|it| it.train == 0).count();
        if info.train > 0 && without > 0 {
            context.warn(format!(
                "{without} of the {} parts own none of the {} training nodes; consider fewer --parts",
                self.parts.len(),
                info.train
            ));
        }
        if self.edge_balance > UNEVEN {
            context.warn(format!(
                "one part has {:.1} times the mean of edges, since a node's in-edges stay together",
                self.edge_balance
            ));
        }
    }
}
