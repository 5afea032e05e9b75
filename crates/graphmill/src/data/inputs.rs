//! The input rows of each node type, in memory, on disk or with other ranks.

use std::sync::{Mutex, MutexGuard, PoisonError};

use graphmill_base::Buffer;
use graphmill_cluster::Owners;
use graphmill_dataset::{Dataset, Scaling, Table};
use graphmill_features::{
    Copied, DiskFeatures, Footprint, Foresight, Hits, Place, RemoteFeatures, Scaled, Spare,
    choose_policy, make_sparse_if_worthwhile, spare_memory,
};
use graphmill_kernels::Device;
use graphmill_models::{NodeSpec, RelationSpec, Schema};

use super::encoding::{Encoding, derive_tables, stored_tables};
use crate::config::{Featureless, Settings};
use crate::runtime::Context;
use crate::{Error, Result};

/// A table on the host, and the row in it of each of some nodes.
pub(crate) type Indexed = (Table, Vec<u32>);

/// A table on a device, and the row in it of each of some nodes.
pub(crate) type Loaded<D> = (<D as Device>::Features, <D as Device>::Index);

/// Where a model's output is read: at the nodes of one type, in rows of `width` values.
#[derive(Clone, Copy)]
pub(crate) struct Readout {
    pub node_type: usize,
    pub width: usize,
}

/// Where the features of `dataset` are read from.
pub(crate) fn place<'a>(
    context: &'a Context,
    dataset: &'a Dataset,
    settings: &Settings,
) -> Result<Place<'a>> {
    if let Some(folder) = context.storage().temp_dir.as_ref().filter(|it| !it.is_dir()) {
        return Err(Error::usage(format!("--temp-dir {}: no such folder", folder.display())));
    }
    let derives = settings.featureless != Some(Featureless::Embedding);
    let (storage, ranks) = (context.storage(), context.ranks());
    let footprint = Footprint::of(dataset, derives, ranks.on_machine());
    let (on_disk, parts) =
        (footprint.is_on_disk(storage).map_err(Error::usage)?, ranks.parts(dataset));
    let has_features = dataset.node_types().iter().any(|it| it.features.is_some());
    if storage.remote_cache_size.is_some() && !(parts.is_some() && has_features) {
        return Err(Error::usage(
            "--remote-cache-size keeps other ranks' features, so it needs the parts of a graph that has some",
        ));
    }
    Ok(Place { on_disk, parts })
}

pub(crate) struct Disk {
    pub features: DiskFeatures,
    /// The memory that is left beside the cache, however little of that is filled yet.
    beside_cache: u64,
}

impl Disk {
    /// Replaces the cache by an empty one of `bytes`.
    pub fn set_cache(&mut self, bytes: u64, beside_cache: u64) -> Result {
        self.beside_cache = beside_cache;
        Ok(self.features.resize_cache(bytes)?)
    }
}

/// The feature rows of each node type that has any, and the schema that goes with them.
pub(crate) struct Inputs {
    types: Vec<Option<Scaled>>,
    /// One thread at a time reads, so the lock is never waited for.
    disk: Option<Mutex<Disk>>,
    /// Likewise. On parts, the tables above have only this rank's rows.
    remote: Option<Mutex<RemoteFeatures>>,
    /// The size of what is read through mappings.
    mapped: Footprint,
    pub schema: Schema,
}

impl Inputs {
    /// `encodings` has an entry per node type of `dataset`, which need not be the one that they
    /// were chosen for.
    pub fn open(
        context: &Context,
        dataset: &Dataset,
        encodings: &[Encoding],
        readout: Readout,
        place: Place<'_>,
    ) -> Result<Self> {
        let policy = choose_policy(context.storage(), dataset).map_err(Error::usage)?;
        let mut tables = stored_tables(dataset, encodings)?;
        derive_tables(context, dataset, encodings, &mut tables, place)?;
        let mut node_types = Vec::new();
        for ((nodes, encoding), table) in
            dataset.node_types().iter().zip(encodings).zip(&mut tables)
        {
            let width = match (&table, encoding) {
                (Some(it), _) => it.table.width(),
                (None, Encoding::Embedding { width }) => *width,
                (None, _) => {
                    let problem = format!("'{}' has no neighbours with features", nodes.name);
                    return Err(Error::in_file(dataset.path(), problem));
                }
            };
            let (name, count) = (nodes.name.clone(), nodes.count);
            let nonzeros = match table {
                Some(Scaled { table, scaling: None }) => context.monitored(|monitor| {
                    make_sparse_if_worthwhile(node_types.len(), table, place, monitor)
                })?,
                _ => None,
            };
            node_types.push(NodeSpec { name, count, width, nonzeros, learned: table.is_none() });
        }
        let relations = (dataset.graph().relations.iter())
            .map(|it| RelationSpec {
                source: it.source,
                name: it.name.into(),
                destination: it.destination,
            })
            .collect();
        let schema =
            Schema { node_types, relations, target: readout.node_type, classes: readout.width };
        let mapped = Footprint::of(dataset, false, context.ranks().on_machine());
        let mut inputs = Self { types: tables, disk: None, remote: None, mapped, schema };
        inputs.mapped.features = if place.on_disk { 0 } else { inputs.bytes() };
        inputs.remote = place.parts.map(|_| RemoteFeatures::new(inputs.tables()).into());
        if place.on_disk {
            // The cache gets its size once it is known what training leaves.
            let features = DiskFeatures::open(inputs.tables(), 0, policy)?;
            inputs.disk = Some(Disk { features, beside_cache: u64::MAX }.into());
        }
        Ok(inputs)
    }

    /// The whole table of each node type that has one.
    pub fn tables(&self) -> Vec<Option<Table>> {
        self.types.iter().map(|it| Some(it.as_ref()?.table.clone())).collect()
    }

    pub fn bytes(&self) -> u64 {
        self.types.iter().flatten().map(|it| it.table.bytes().len() as u64).sum()
    }

    pub fn row_bytes(&self, node_type: usize) -> Option<usize> {
        self.types[node_type].as_ref().map(|it| it.table.row_bytes())
    }

    /// What a batch holds for each of its nodes of a type: a fetched row, or an embedding's gradient.
    pub fn copied_bytes(&self, node_type: usize) -> usize {
        let learned = self.schema.node_types[node_type].width * size_of::<f32>();
        let copies = usize::from(self.is_on_disk()) + usize::from(self.remote.is_some());
        self.row_bytes(node_type).map_or(learned, |bytes| copies * bytes)
    }

    pub fn scaling(&self, node_type: usize) -> Option<&Scaling> {
        self.types[node_type].as_ref()?.scaling.as_ref()
    }

    pub fn is_on_disk(&self) -> bool {
        self.disk.is_some()
    }

    pub fn disk(&self) -> Option<MutexGuard<'_, Disk>> {
        self.disk.as_ref().map(|it| it.lock().unwrap_or_else(PoisonError::into_inner))
    }

    pub fn remote(&self) -> Option<MutexGuard<'_, RemoteFeatures>> {
        self.remote.as_ref().map(|it| it.lock().unwrap_or_else(PoisonError::into_inner))
    }

    /// The memory that is left beside the data set and the cache.
    pub fn spare_memory(&self, context: &Context) -> Spare {
        let spare = spare_memory(context.storage().memory, self.mapped);
        Spare {
            bytes: self.disk().map_or(spare.bytes, |it| it.beside_cache.min(spare.bytes)),
            ..spare
        }
    }

    /// Frees the caches of rows from disk and from other ranks.
    pub fn drop_caches(&self) -> Result {
        self.remote().iter_mut().for_each(|it| it.drop_cache());
        self.disk().map_or(Ok(()), |mut it| it.set_cache(0, u64::MAX))
    }

    /// Frees the buffers of earlier batches.
    pub fn release_buffers(&self) {
        self.disk().iter_mut().for_each(|it| it.features.release_buffers());
        self.remote().iter_mut().for_each(|it| it.release_buffers());
    }

    /// The cache's hits and misses since the last call.
    pub fn take_hits(&self) -> Hits {
        self.disk().map(|mut it| it.features.take_hits()).unwrap_or_default()
    }

    /// Those of the cache of other ranks' rows.
    pub fn take_remote_hits(&self) -> Hits {
        self.remote().map(|mut it| it.take_hits()).unwrap_or_default()
    }

    /// A table with the rows of `nodes`, and where each is in it. A mapped table lends itself, so
    /// no row is copied before a kernel reads it.
    fn table(&self, node_type: usize, nodes: &[u32], read: Option<Copied>) -> Option<Indexed> {
        let whole = &self.types[node_type].as_ref()?.table;
        let Some((rows, index)) = read else { return Some((whole.clone(), nodes.to_vec())) };
        let table = Table::from_buffer(rows, whole.dtype(), whole.width());
        // A sparse product rounds differently, so it is used wherever the rows lie.
        let is_sparse = self.schema.node_types[node_type].nonzeros.is_some();
        Some((if is_sparse { table.with_sparse_copy() } else { table }, index))
    }

    /// As [`fetch`](Self::fetch), for one type that has features.
    pub fn fetch_type(
        &self,
        parts: Option<Owners<'_>>,
        node_type: usize,
        nodes: &[u32],
    ) -> Result<Indexed> {
        let mut lists = vec![&[][..]; self.types.len()];
        lists[node_type] = nodes;
        Ok(self.fetch(parts, &lists, None)?.swap_remove(node_type).expect("it has features"))
    }

    /// The features of `nodes`, a list per node type: a table for each type that has any, and where
    /// each node is in it. A batch of training comes with its step. Without `parts`, the lists name
    /// rows of this rank's own tables.
    pub fn fetch(
        &self,
        parts: Option<Owners<'_>>,
        lists: &[&[u32]],
        step: Option<(u64, Foresight<'_, Error>)>,
    ) -> Result<Vec<Option<Indexed>>> {
        let mut disk = self.disk();
        let disk = disk.as_mut().map(|it| &mut it.features);
        let remote = parts.and_then(|owners| Some((self.remote()?, owners)));
        let mut read = match (remote, disk, step) {
            (Some((mut remote, owners)), disk, _) => remote.fetch(owners, lists, disk)?,
            (None, Some(disk), Some((step, foresee))) => {
                in_order(disk.fetch_step(step, lists, foresee)?, lists)
            }
            (None, Some(disk), None) => in_order(disk.fetch(lists)?, lists),
            (None, None, _) => Vec::new(),
        };
        read.resize_with(lists.len(), || None);
        let types = lists.iter().zip(read).enumerate();
        Ok(types.map(|(node_type, (nodes, read))| self.table(node_type, nodes, read)).collect())
    }
}

fn in_order(read: Vec<Option<Buffer>>, nodes: &[&[u32]]) -> Vec<Option<Copied>> {
    let indices = nodes.iter().map(|it| (0..it.len() as u32).collect());
    read.into_iter().zip(indices).map(|(rows, index)| Some((rows?, index))).collect()
}
