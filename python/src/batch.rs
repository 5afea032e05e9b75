//! An epoch of a loader, and its batches as arrays of bytes.

use std::sync::{Mutex, PoisonError, TryLockError};
use std::task::Poll;

use graphmill_batches::arrays::{self, Buffer, CacheLookup};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

use crate::calls::{SIGNAL_INTERVAL, loader_exception};
use crate::memory::{Bytes, give};

#[derive(IntoPyObject)]
pub struct Sample<'py> {
    nodes: Vec<Bytes<'py>>,
    nodes_per_hop: Vec<Vec<usize>>,
    owners: Vec<Bytes<'py>>,
    times: Vec<Bytes<'py>>,
    edge_index: Vec<Bytes<'py>>,
    edge_ids: Vec<Bytes<'py>>,
    edges_per_hop: Vec<Vec<usize>>,
}

#[derive(IntoPyObject)]
pub struct Batch<'py> {
    places: Bytes<'py>,
    loss_weight: f64,
    samples: Vec<Sample<'py>>,
    ends: Vec<Bytes<'py>>,
    columns: Vec<Bytes<'py>>,
    lookups: Vec<Lookup<'py>>,
}

#[derive(IntoPyObject)]
pub struct Lookup<'py> {
    slots: Bytes<'py>,
    missed: Bytes<'py>,
}

impl<'py> Batch<'py> {
    fn new(py: Python<'py>, batch: arrays::Batch) -> PyResult<Self> {
        let all = |buffers: Vec<Buffer>| {
            buffers.into_iter().map(|it| give(py, it)).collect::<PyResult<_>>()
        };
        let samples = batch.samples.into_iter().map(|sample| {
            Ok(Sample {
                nodes: all(sample.nodes)?,
                nodes_per_hop: sample.nodes_per_hop,
                owners: all(sample.owners)?,
                times: all(sample.times)?,
                edge_index: all(sample.edge_index)?,
                edge_ids: all(sample.edge_ids)?,
                edges_per_hop: sample.edges_per_hop,
            })
        });
        let lookup = |it: CacheLookup| {
            Ok(Lookup { slots: give(py, it.slots)?, missed: give(py, it.missed)? })
        };
        Ok(Self {
            places: give(py, batch.places)?,
            loss_weight: batch.loss_weight,
            samples: samples.collect::<PyResult<_>>()?,
            ends: all(batch.ends)?,
            columns: all(batch.columns)?,
            lookups: batch.lookups.into_iter().map(lookup).collect::<PyResult<_>>()?,
        })
    }
}

#[pyclass(frozen, module = "graphmill._native")]
pub struct Epoch(pub Mutex<arrays::Epoch>);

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
