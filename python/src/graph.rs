//! The graph that the loaders sample.

use std::sync::Arc;

use graphmill::internal::monitored;
use graphmill_base::Monitor;
use graphmill_batches::arrays::{self, EdgeList, EdgeOrder, Indices, Topology};
use numpy::PyReadonlyArray1;
use pyo3::prelude::*;

use crate::calls::{loader_exception, long_call};
use crate::dataset::Dataset;
use crate::memory::optional_slice;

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
pub struct Graph(pub Arc<Topology>);

#[pymethods]
impl Graph {
    #[staticmethod]
    fn of_dataset(
        py: Python<'_>,
        dataset: &Dataset,
        by_time: bool,
        by_weight: bool,
        threads: usize,
    ) -> PyResult<Self> {
        let order = EdgeOrder { by_time, by_weight };
        Self::build(py, threads, |monitor| {
            Topology::of_dataset(Arc::clone(&dataset.inner), order, monitor)
        })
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
                weights: optional_slice(&it.weights)?,
                times: optional_slice(&it.times)?,
            })
        });
        let lists = lists.collect::<PyResult<Vec<_>>>()?;
        Self::build(py, threads, |monitor| Topology::of_edges(&node_counts, &lists, monitor))
    }
}

impl Graph {
    fn build(
        py: Python<'_>,
        threads: usize,
        topology: impl FnOnce(Monitor<'_>) -> arrays::Result<Topology> + Send,
    ) -> PyResult<Self> {
        long_call(py, Some(threads), None, |context| {
            Ok(Self(Arc::new(monitored(context, topology).map_err(loader_exception)?)))
        })
    }
}
