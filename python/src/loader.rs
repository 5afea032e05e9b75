//! The loaders' graph, their settings, and their batches as arrays of bytes.

use std::num::NonZeroU32;
use std::sync::{Arc, Mutex, PoisonError, TryLockError};
use std::task::Poll;

use graphmill::internal::monitored;
use graphmill_batches::arrays::{
    Buffer, Column, EdgeList, EpochKey, Facts, Indices, LoaderJob, RowsOf, Sampling, SeedNodes,
    Sharing, SubgraphOptions, Topology,
};
use graphmill_sample::{LaborSampler, NeighborSampler};
use numpy::PyReadonlyArray1;
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

use crate::calls::{SIGNAL_INTERVAL, loader_exception, long_call};
use crate::dataset::Dataset;
use crate::job::with_ranks;
use crate::memory::{Bytes, Held, give};
use crate::storage::StorageArgument;

#[derive(FromPyObject)]
enum IndexArray<'py> {
    I64(PyReadonlyArray1<'py, i64>),
    I32(PyReadonlyArray1<'py, i32>),
}

impl IndexArray<'_> {
    fn view(&self) -> PyResult<Indices<'_>> {
        Ok(match self {
            Self::I64(ids) => Indices::I64(ids.as_slice()?),
            Self::I32(ids) => Indices::I32(ids.as_slice()?),
        })
    }
}

#[derive(FromPyObject)]
#[pyo3(from_item_all)]
pub struct EdgesArgument<'py> {
    name: String,
    types: [usize; 2],
    ends: [IndexArray<'py>; 2],
    weights: Option<PyReadonlyArray1<'py, f64>>,
    times: Option<PyReadonlyArray1<'py, i64>>,
}

#[pyclass(frozen, module = "graphmill._native")]
pub struct Graph(Arc<Topology>);

#[pymethods]
impl Graph {
    #[staticmethod]
    fn of_dataset(dataset: &Dataset) -> PyResult<Self> {
        let labels_edges = dataset.inner.task().is_some_and(|it| it.examples.edges().is_some());
        if dataset.inner.time_scale().is_some() || labels_edges {
            return Err(PyValueError::new_err(
                "a loader cannot take a data set with times or labelled edges, whose examples each \
                 see a part of their own; graphmill.train can",
            ));
        }
        Ok(Self(Arc::new(Topology::of_dataset(Arc::clone(&dataset.inner)))))
    }

    #[staticmethod]
    fn of_edges(
        py: Python<'_>,
        node_counts: Vec<u64>,
        relations: Vec<EdgesArgument<'_>>,
        threads: usize,
    ) -> PyResult<Self> {
        let lists = relations.iter().map(|it| {
            Ok(EdgeList {
                name: &it.name,
                types: it.types,
                ends: [it.ends[0].view()?, it.ends[1].view()?],
                weights: it.weights.as_ref().map(|it| it.as_slice()).transpose()?,
                times: it.times.as_ref().map(|it| it.as_slice()).transpose()?,
            })
        });
        let lists = lists.collect::<PyResult<Vec<_>>>()?;
        long_call(py, Some(threads), None, |context| {
            let topology =
                monitored(context, |monitor| Topology::of_edges(&node_counts, &lists, monitor));
            Ok(Self(Arc::new(topology.map_err(loader_exception)?)))
        })
    }
}

#[derive(FromPyObject)]
pub enum SamplingArgument {
    #[pyo3(from_item_all)]
    Subgraph { replace: bool, disjoint: bool, latest: bool, induced: bool },
    #[pyo3(from_item_all)]
    Blocks { labor: Option<(bool, NonZeroU32)> },
}

#[derive(FromPyObject)]
pub struct ScheduleArgument {
    batch_size: usize,
    shuffle: bool,
    drop_last: bool,
    rank: usize,
    ranks: usize,
}

#[pyclass(frozen, module = "graphmill._native")]
pub struct Loader(Arc<graphmill_batches::arrays::Loader>);

#[pymethods]
impl Loader {
    /// On parts, `meeting` has what all ranks must agree on, and the threads to prepare with.
    #[new]
    #[pyo3(signature = (graph, seeds, fanouts, sampling, schedule, storage, meeting=None))]
    fn new(
        graph: &Graph,
        seeds: (usize, PyReadonlyArray1<'_, i64>, Option<PyReadonlyArray1<'_, i64>>),
        fanouts: Vec<Vec<i64>>,
        sampling: SamplingArgument,
        schedule: ScheduleArgument,
        storage: StorageArgument,
        meeting: Option<(Facts, usize)>,
    ) -> PyResult<Self> {
        let (py, storage) = (seeds.1.py(), storage.parsed()?);
        let times = seeds.2.as_ref().map(|it| it.as_slice()).transpose()?;
        let seeds = SeedNodes { node_type: seeds.0, nodes: seeds.1.as_slice()?, times };
        let sampling = match sampling {
            SamplingArgument::Subgraph { replace, disjoint, latest, induced } => {
                Sampling::Subgraph(SubgraphOptions { replace, disjoint, latest, induced })
            }
            SamplingArgument::Blocks { labor: None } => Sampling::Blocks(Arc::new(NeighborSampler)),
            SamplingArgument::Blocks { labor: Some((layer_dependency, batch_dependency)) } => {
                Sampling::Blocks(Arc::new(LaborSampler { layer_dependency, batch_dependency }))
            }
        };
        let ScheduleArgument { batch_size, shuffle, drop_last, rank, ranks } = schedule;
        let sharing = Sharing { batch_size, shuffle, drop_last, rank, ranks };
        let loader = graphmill_batches::arrays::Loader::new(
            Arc::clone(&graph.0),
            seeds,
            &fanouts,
            sampling,
            sharing,
            &storage,
        );
        let mut loader = loader.map_err(loader_exception)?;
        let Some((facts, threads)) = meeting else { return Ok(Self(Arc::new(loader))) };
        with_ranks(py, move || {
            let cache_bytes = storage.remote_cache_size.unwrap_or(0);
            loader.meet(LoaderJob::join(None)?, facts, cache_bytes, threads)?;
            Ok(Self(Arc::new(loader)))
        })
    }

    fn __len__(&self) -> usize {
        self.0.steps() as usize
    }

    fn hit_rate(&self) -> Option<f64> {
        self.0.hit_rate()
    }

    fn remote_hit_rate(&self) -> Option<f64> {
        self.0.remote_hit_rate()
    }

    /// A column is what its rows belong to, the number of that type, its bytes and a row's size.
    /// On parts, all ranks must come with the same `facts`.
    #[pyo3(signature = (key, first, columns, threads, facts=None))]
    fn epoch(
        &self,
        py: Python<'_>,
        key: [u64; 2],
        first: u64,
        columns: Vec<(String, usize, Bytes<'_>, usize)>,
        threads: usize,
        facts: Option<Facts>,
    ) -> PyResult<Epoch> {
        let columns = columns.into_iter().map(|(kind, number, bytes, row_bytes)| {
            let rows_of = match kind.as_str() {
                "nodes" => RowsOf::Nodes(number),
                "features" => RowsOf::Features(number),
                "edges" => RowsOf::Edges(number),
                _ => RowsOf::Seeds,
            };
            Ok(Column { rows_of, bytes: Held::new(&bytes)?, row_bytes })
        });
        let columns = columns.collect::<PyResult<_>>()?;
        let meet =
            |facts| with_ranks(py, move || LoaderJob::join(None)?.meet("a new epoch", facts));
        let seat = facts.map(meet).transpose()?;
        let loader = Arc::clone(&self.0);
        let key = EpochKey { seed: key[0], epoch: key[1] };
        let epoch =
            graphmill_batches::arrays::Epoch::start(loader, key, first, columns, threads, seat);
        Ok(Epoch(Mutex::new(epoch.map_err(loader_exception)?)))
    }
}

#[derive(IntoPyObject)]
pub struct Sample<'py> {
    nodes: Vec<Bytes<'py>>,
    nodes_per_hop: Vec<Vec<usize>>,
    owners: Vec<Bytes<'py>>,
    edge_index: Vec<Bytes<'py>>,
    edge_ids: Vec<Bytes<'py>>,
    edges_per_hop: Vec<Vec<usize>>,
}

#[derive(IntoPyObject)]
pub struct Batch<'py> {
    places: Bytes<'py>,
    loss_weight: f64,
    samples: Vec<Sample<'py>>,
    columns: Vec<Bytes<'py>>,
}

impl<'py> Batch<'py> {
    fn new(py: Python<'py>, batch: graphmill_batches::arrays::Batch) -> PyResult<Self> {
        let all = |buffers: Vec<Buffer>| {
            buffers.into_iter().map(|it| give(py, it)).collect::<PyResult<_>>()
        };
        let samples = batch.samples.into_iter().map(|sample| {
            Ok(Sample {
                nodes: all(sample.nodes)?,
                nodes_per_hop: sample.nodes_per_hop,
                owners: all(sample.owners)?,
                edge_index: all(sample.edge_index)?,
                edge_ids: all(sample.edge_ids)?,
                edges_per_hop: sample.edges_per_hop,
            })
        });
        Ok(Self {
            places: give(py, batch.places)?,
            loss_weight: batch.loss_weight,
            samples: samples.collect::<PyResult<_>>()?,
            columns: all(batch.columns)?,
        })
    }
}

#[pyclass(frozen, module = "graphmill._native")]
pub struct Epoch(Mutex<graphmill_batches::arrays::Epoch>);

#[pymethods]
impl Epoch {
    fn __iter__(this: Py<Self>) -> Py<Self> {
        this
    }

    fn __next__<'py>(&self, py: Python<'py>) -> PyResult<Option<Batch<'py>>> {
        loop {
            // Never waited for: after a fork, its holder may not exist.
            let polled = py.detach(|| match self.0.try_lock() {
                Err(TryLockError::WouldBlock) => {
                    Err(PyValueError::new_err("another thread is reading this iterator"))
                }
                Err(TryLockError::Poisoned(lock)) => {
                    PoisonError::into_inner(lock).poll(SIGNAL_INTERVAL).map_err(loader_exception)
                }
                Ok(mut epoch) => epoch.poll(SIGNAL_INTERVAL).map_err(loader_exception),
            });
            match polled? {
                Poll::Ready(batch) => return batch.map(|batch| Batch::new(py, batch)).transpose(),
                Poll::Pending => py.check_signals()?,
            }
        }
    }
}
