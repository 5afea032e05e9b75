//! The input rows of each node type, in memory or on disk.

use std::sync::{Mutex, MutexGuard, PoisonError};

use graphmill_dataset::{Buffer, Dataset, Scaling, Table};
use graphmill_features::{
    DiskFeatures, Footprint, Foresight, Hits, RowCache, Scaled, Spare, make_sparse_if_worthwhile,
    plan_derivations, spare_memory,
};
use graphmill_kernels::Device;
use graphmill_models::{NodeSpec, RelationSpec, Schema};
use xxhash_rust::xxh3::xxh3_64;

use crate::encoding::Encoding;
use crate::settings::Settings;
use crate::{CachePolicy, Context, Error, Featureless, Result};

/// Whether the features of `dataset` are read from disk.
pub(crate) fn are_on_disk(
    context: &Context,
    dataset: &Dataset,
    settings: &Settings,
) -> Result<bool> {
    if let Some(folder) = context.storage().temp_dir.as_ref().filter(|it| !it.is_dir()) {
        return Err(Error::usage(format!("--temp-dir {}: no such folder", folder.display())));
    }
    let derives = settings.featureless != Some(Featureless::Embedding);
    Footprint::of(dataset, derives).is_on_disk(context.storage()).map_err(Error::usage)
}

struct Disk {
    features: DiskFeatures,
    /// The memory that is left beside the cache, however little of that is filled yet.
    beside_cache: u64,
}

/// The feature rows of each node type that has any, and the schema that goes with them.
pub(crate) struct Inputs {
    types: Vec<Option<Scaled>>,
    /// One thread at a time reads, so the lock is never waited for.
    disk: Option<Mutex<Disk>>,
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
        (target, classes): (usize, usize),
        on_disk: bool,
    ) -> Result<Self> {
        let mut tables = stored_tables(dataset, encodings)?;
        derive_tables(context, dataset, encodings, &mut tables, on_disk)?;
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
                Some(Scaled { table, scaling: None }) => context
                    .monitored(|monitor| make_sparse_if_worthwhile(table, on_disk, monitor))?,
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
        let (schema, mapped) = (
            Schema { node_types, relations, target, classes },
            Footprint { features: 0, ..Footprint::of(dataset, false) },
        );
        let mut inputs = Self { types: tables, disk: None, mapped, schema };
        match on_disk {
            true => {
                inputs.disk = Some(
                    Disk {
                        features: DiskFeatures::open(inputs.tables(), 0, None)?,
                        beside_cache: u64::MAX,
                    }
                    .into(),
                )
            }
            false => inputs.mapped.features = inputs.bytes(),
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

    /// What a batch holds for each of its nodes of a type: a row from disk, or an embedding's gradient.
    pub fn copied_bytes(&self, node_type: usize) -> usize {
        let learned = self.schema.node_types[node_type].width * size_of::<f32>();
        self.row_bytes(node_type).map_or(learned, |bytes| if self.is_on_disk() { bytes } else { 0 })
    }

    pub fn scaling(&self, node_type: usize) -> Option<&Scaling> {
        self.types[node_type].as_ref()?.scaling.as_ref()
    }

    pub fn is_on_disk(&self) -> bool {
        self.disk.is_some()
    }

    fn disk(&self) -> Option<MutexGuard<'_, Disk>> {
        self.disk.as_ref().map(|it| it.lock().unwrap_or_else(PoisonError::into_inner))
    }

    /// The memory that is left beside the data set and the cache.
    pub fn spare_memory(&self, context: &Context) -> Spare {
        let spare = spare_memory(context.storage().memory, self.mapped);
        Spare {
            bytes: self.disk().map_or(spare.bytes, |it| it.beside_cache.min(spare.bytes)),
            ..spare
        }
    }

    /// A size of cache that is sure to hold every row. Where types differ in width, a row is cut
    /// into cells of which the last is padded.
    pub fn cached_bytes(&self, policy: CachePolicy) -> u64 {
        let tables = || self.types.iter().flatten().map(|it| &it.table);
        let (rows, widest) =
            (tables().map(|it| it.rows() as u64).sum(), tables().map(Table::row_bytes).max());
        let is_uniform = tables().all(|it| Some(it.row_bytes()) == widest);
        RowCache::budget_for(rows, widest.unwrap_or(0), policy) * if is_uniform { 1 } else { 2 }
    }

    /// What a cache of `bytes` takes beyond those, with batches of `rows` rows.
    pub fn window_bytes(&self, bytes: u64, policy: CachePolicy, rows: u64) -> Result<u64> {
        let features =
            self.is_on_disk().then(|| DiskFeatures::open(self.tables(), bytes, Some(policy)));
        Ok(features.transpose()?.map_or(0, |it| it.window_bytes(rows)))
    }

    /// Replaces the cache of features on disk, and says how they are read.
    pub fn set_cache(&self, bytes: u64, policy: CachePolicy, beside_cache: u64) -> Result<String> {
        let Some(mut disk) = self.disk() else { return Ok(String::new()) };
        *disk = Disk {
            features: DiskFeatures::open(self.tables(), bytes, Some(policy))?,
            beside_cache,
        };
        Ok(disk.features.method()?)
    }

    /// Frees the buffers of earlier batches.
    pub fn release_buffers(&self) {
        self.disk().iter_mut().for_each(|it| it.features.release_buffers());
    }

    /// The cache's hits and misses since the last call.
    pub fn take_hits(&self) -> Hits {
        self.disk().map(|mut it| it.features.take_hits()).unwrap_or_default()
    }

    /// A table with the rows of `nodes`, and where each is in it. A mapped table lends itself, so
    /// no row is copied before a kernel reads it.
    fn table(
        &self,
        node_type: usize,
        nodes: &[u32],
        read: Option<Buffer>,
    ) -> Option<(Table, Vec<u32>)> {
        let whole = &self.types[node_type].as_ref()?.table;
        let Some(rows) = read else { return Some((whole.clone(), nodes.to_vec())) };
        let table = Table::from_buffer(rows, whole.dtype(), whole.width());
        // A sparse product rounds differently, so it is used wherever the rows lie.
        Some((
            if self.schema.node_types[node_type].nonzeros.is_some() {
                table.with_sparse_copy()
            } else {
                table
            },
            (0..nodes.len() as u32).collect(),
        ))
    }

    /// The rows of `nodes` of one type, which has features.
    pub fn fetch_one(&self, node_type: usize, nodes: &[u32]) -> Result<(Table, Vec<u32>)> {
        let lists: Vec<_> =
            (0..self.types.len()).map(|it| if it == node_type { nodes } else { &[] }).collect();
        let read = self.disk().map(|mut it| it.features.fetch(&lists)).transpose()?;
        Ok(self
            .table(node_type, nodes, read.and_then(|mut it| it[node_type].take()))
            .expect("it has features"))
    }

    /// Makes the features of `nodes`, a list per node type, readable on `device`. A batch of
    /// training comes with its step.
    #[allow(clippy::type_complexity)]
    pub fn load<D: Device>(
        &self,
        device: &D,
        nodes: &[Vec<u32>],
        step: Option<(u64, Foresight<'_, Error>)>,
    ) -> Result<Vec<Option<(D::Features, D::Index)>>> {
        let lists: Vec<_> = nodes.iter().map(Vec::as_slice).collect();
        let mut read = match (self.disk(), step) {
            (None, _) => Vec::new(),
            (Some(mut disk), None) => disk.features.fetch(&lists)?,
            (Some(mut disk), Some((step, foresee))) => {
                disk.features.fetch_step(step, &lists, foresee)?
            }
        };
        let load = |(node_type, nodes)| {
            let fetched =
                self.table(node_type, nodes, read.get_mut(node_type).and_then(Option::take));
            let load = |(table, index)| {
                Ok((
                    device.load_features(table, self.scaling(node_type))?,
                    device.load_index(index)?,
                ))
            };
            fetched.map(load).transpose()
        };
        lists.into_iter().enumerate().map(load).collect()
    }
}

fn stored_tables(dataset: &Dataset, encodings: &[Encoding]) -> Result<Vec<Option<Scaled>>> {
    let types = dataset.node_types().iter().zip(encodings);
    let tables = types.map(|(nodes, encoding)| match (encoding, &nodes.features) {
        (Encoding::Features { width, scaling }, Some(table)) if table.width() == *width => {
            Ok(Some(Scaled { table: table.clone(), scaling: scaling.clone() }))
        }
        (Encoding::Features { width, .. }, table) => {
            let (name, found) = (&nodes.name, table.as_ref().map_or(0, |it| it.width()));
            let problem =
                format!("'{name}' has {found} features, and the model was trained on {width}");
            Err(Error::in_file(dataset.path(), problem))
        }
        _ => Ok(None),
    });
    tables.collect()
}

fn derive_tables(
    context: &Context,
    dataset: &Dataset,
    encodings: &[Encoding],
    tables: &mut [Option<Scaled>],
    on_disk: bool,
) -> Result {
    if !encodings.contains(&Encoding::NeighborMean) {
        return Ok(());
    }
    let plan = plan_derivations(dataset, &tables.iter().map(Option::is_some).collect::<Vec<_>>());
    let key = xxh3_64(format!("{} {encodings:?} {plan:?}", dataset.fingerprint()).as_bytes());
    for derivation in plan {
        let name = format!("{key:016x}-{}", derivation.node_type);
        let folder = context.cache()?.join("derived").join(name);
        let table = context.monitored(|monitor| {
            derivation.open_or_compute(dataset, tables, (&folder, on_disk), monitor)
        })?;
        tables[derivation.node_type] = Some(Scaled { table, scaling: None });
    }
    Ok(())
}
