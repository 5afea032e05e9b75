//! Opening a data set, and lending its arrays.

use std::path::PathBuf;
use std::sync::Arc;

use graphmill_batches::arrays::LoaderJob;
use graphmill_dataset::{
    Column, Csc, CscBuf, Examples, Id, Labels, Parts, Split, Table, TimeScale, Times,
};
use numpy::{IntoPyArray, PyArray1};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

use crate::calls::{exception, long_call};
use crate::job::with_ranks;
use crate::memory::{Bytes, lend};

#[pyclass(frozen, module = "graphmill._native")]
pub struct Dataset {
    pub inner: Arc<graphmill_dataset::Dataset>,
    /// What `graphmill info --json` prints.
    #[pyo3(get)]
    info: String,
}

/// A table's bytes, type and width.
pub fn lend_table<'py>(py: Python<'py>, table: &Table) -> PyResult<(Bytes<'py>, String, usize)> {
    let bytes = lend(py, &Arc::new(table.clone()), |table| Ok(table.bytes()))?;
    Ok((bytes, table.dtype().to_string(), table.width()))
}

fn task(dataset: &graphmill_dataset::Dataset) -> PyResult<&graphmill_dataset::Task> {
    dataset.task().ok_or_else(|| PyValueError::new_err("the data set has no labels and no splits"))
}

fn split_named(name: &str) -> PyResult<Split> {
    let unknown = || {
        PyValueError::new_err(format!("the splits are 'train', 'valid' and 'test', not '{name}'"))
    };
    Split::ALL.into_iter().find(|it| it.name() == name).ok_or_else(unknown)
}

/// What the edges of one relation carry. Only the `weights` and the `rows` go by edge; the others go
/// by those rows.
#[derive(IntoPyObject)]
struct EdgeData<'py> {
    weights: Option<Bytes<'py>>,
    rows: Option<Bytes<'py>>,
    features: Option<(Bytes<'py>, String, usize)>,
    times: Option<Bytes<'py>>,
}

/// A relation whose pairs are examples.
#[derive(IntoPyObject)]
struct Target {
    relation: usize,
    /// The relation that has them the other way round, if the data set says so.
    reverse: Option<usize>,
}

/// The pairs of one split of a task on links, in one of its relations.
#[derive(IntoPyObject)]
struct LinkPairs<'py> {
    sources: Bound<'py, PyArray1<i64>>,
    destinations: Bound<'py, PyArray1<i64>>,
    times: Option<Bound<'py, PyArray1<i64>>>,
}

type Stored = graphmill_dataset::Dataset;

impl Dataset {
    /// The array that `find` gives, if it gives one.
    fn lend_any<'py, T: bytemuck::Pod>(
        &self,
        py: Python<'py>,
        find: impl Fn(&Stored) -> Option<&[T]>,
    ) -> PyResult<Option<Bytes<'py>>> {
        let lent = || lend(py, &self.inner, |it| Ok(bytemuck::cast_slice(find(it).unwrap_or(&[]))));
        find(&self.inner).is_some().then(lent).transpose()
    }
}

#[pymethods]
impl Dataset {
    #[new]
    fn open(py: Python<'_>, path: PathBuf, observer: &Bound<'_, PyAny>) -> PyResult<Self> {
        let folder = Parts::is_at(&path).then(|| path.clone());
        let part = folder.map(|it| with_ranks(py, move || LoaderJob::join(None)?.open_part(&it)));
        let part = part.transpose()?;
        long_call(py, None, Some(observer), |context| {
            let (dataset, info) = match part {
                Some(part) => (part, graphmill::info(context, &path).map_err(exception)?),
                None => {
                    let dataset = graphmill::internal::open(context, &path).map_err(exception)?;
                    let info = graphmill::internal::describe(&dataset);
                    (dataset, info)
                }
            };
            Ok(Self { inner: Arc::new(dataset), info: serde_json::json!(info).to_string() })
        })
    }

    fn fingerprint(&self) -> String {
        self.inner.fingerprint()
    }

    fn features<'py>(
        &self,
        py: Python<'py>,
        node_type: usize,
    ) -> PyResult<Option<(Bytes<'py>, String, usize)>> {
        self.inner.node_types()[node_type]
            .features
            .as_ref()
            .map(|it| lend_table(py, it))
            .transpose()
    }

    fn labels<'py>(&self, py: Python<'py>) -> PyResult<Bytes<'py>> {
        lend(py, &self.inner, |dataset| match task(dataset)?.labels() {
            Labels::Classes(values) => Ok(bytemuck::cast_slice(values)),
            Labels::Flags { values, .. } => Ok(bytemuck::cast_slice(values)),
            Labels::Amounts { values, .. } => Ok(bytemuck::cast_slice(values)),
        })
    }

    fn class_names(&self) -> Option<Vec<String>> {
        self.inner.task()?.class_names.clone()
    }

    fn split<'py>(&self, py: Python<'py>, name: &str) -> PyResult<Bytes<'py>> {
        let split = split_named(name)?;
        lend(py, &self.inner, |dataset| {
            Ok(bytemuck::cast_slice(task(dataset)?.split(split).map_err(exception)?))
        })
    }

    fn feature_names(&self, node_type: usize) -> Option<Vec<String>> {
        let columns = self.inner.node_types()[node_type].columns.as_ref()?;
        Some(columns.features.iter().flat_map(Column::feature_names).collect())
    }

    /// Whether its times are dates, if it has any.
    fn has_dates(&self) -> Option<bool> {
        self.inner.time_scale().map(|scale| scale == TimeScale::Calendar)
    }

    fn node_times<'py>(&self, py: Python<'py>, node_type: usize) -> PyResult<Option<Bytes<'py>>> {
        self.lend_any(py, |it| it.node_types()[node_type].times.as_ref().map(Times::values))
    }

    fn edge_data<'py>(&self, py: Python<'py>, relation: usize) -> PyResult<EdgeData<'py>> {
        let table = self.inner.edge_rows(relation).map(|rows| rows.table);
        let features = table.and_then(|table| self.inner.edge_tables()[table].features.as_ref());
        Ok(EdgeData {
            weights: self.lend_any(py, |it| it.relation(relation).lists.stored_weights())?,
            rows: self.lend_any(py, |it| Some(it.edge_rows(relation)?.rows))?,
            features: features.map(|it| lend_table(py, it)).transpose()?,
            times: self
                .lend_any(py, |it| Some(it.edge_tables()[table?].times.as_ref()?.values()))?,
        })
    }

    /// The node of each timed example, or both ends of each labelled edge.
    fn example_nodes<'py>(&self, py: Python<'py>) -> PyResult<Option<Bytes<'py>>> {
        self.lend_any(py, |dataset| match &dataset.task()?.examples {
            Examples::Nodes => None,
            Examples::Timed(timed) => Some(timed.nodes()),
            Examples::Edges(edges) => Some(edges.ends().as_flattened()),
        })
    }

    /// The time of each of those.
    fn example_times<'py>(&self, py: Python<'py>) -> PyResult<Option<Bytes<'py>>> {
        self.lend_any(py, |dataset| match &dataset.task()?.examples {
            Examples::Nodes => None,
            Examples::Timed(timed) => Some(timed.times.values()),
            Examples::Edges(edges) => {
                Some(dataset.edge_tables()[edges.table].times.as_ref()?.values())
            }
        })
    }

    /// The relations whose links or labels are predicted.
    fn targets(&self) -> Vec<Target> {
        let of_links = self.inner.links().into_iter().flat_map(|links| &links.relations);
        let of_links = of_links.map(|it| Target { relation: it.relation, reverse: it.reverse });
        let labelled = self.inner.task().and_then(|task| task.examples.edges());
        of_links.chain(labelled.map(|it| Target { relation: it.relation, reverse: None })).collect()
    }

    /// `target` is a place among the `targets`.
    fn link_pairs<'py>(
        &self,
        py: Python<'py>,
        split: &str,
        target: u32,
    ) -> PyResult<LinkPairs<'py>> {
        let split = split_named(split)?;
        let no_links = || PyValueError::new_err("the data set has no task on links");
        let links = self.inner.links().ok_or_else(no_links)?;
        let mut sources = Vec::new();
        let mut destinations = Vec::new();
        let mut times = Vec::new();
        for (at, pair) in links.pairs(split).iter().enumerate() {
            let pair = pair.map_err(exception)?;
            if pair.relation == target {
                sources.push(i64::from(pair.source));
                destinations.push(i64::from(pair.destination));
                times.extend(links.times(split).map(|all| all[at]));
            }
        }
        Ok(LinkPairs {
            sources: sources.into_pyarray(py),
            destinations: destinations.into_pyarray(py),
            times: links.is_timed().then(|| times.into_pyarray(py)),
        })
    }

    fn ids<'py>(&self, py: Python<'py>, node_type: usize) -> PyResult<Bound<'py, PyAny>> {
        let (nodes, mut integers, mut texts) =
            (&self.inner.node_types()[node_type], Vec::new(), Vec::new());
        for node in 0..nodes.count {
            match nodes.ids.get(node).map_err(exception)? {
                Id::Integer(id) => integers.push(id),
                Id::Text(id) => texts.push(id),
            }
        }
        if nodes.ids.are_text() {
            texts.into_pyobject(py)
        } else {
            Ok(integers.into_pyarray(py).into_any())
        }
    }

    /// The offsets and the sources of a relation. They are a copy if its lists are merged with others.
    fn csc<'py>(&self, py: Python<'py>, relation: usize) -> PyResult<(Bytes<'py>, Bytes<'py>)> {
        let lists = self.inner.relation(relation).lists;
        if lists.separate().is_some() {
            let stored = "the lists are separate";
            return lend_csc(py, &self.inner, |it| {
                it.relation(relation).lists.separate().expect(stored)
            });
        }
        let damaged = || exception(self.inner.damaged_relation(relation));
        lend_csc(py, &Arc::new(lists.to_separate().ok_or_else(damaged)?), CscBuf::view)
    }
}

/// The offsets and the sources of the lists that `csc` finds in `whole`.
fn lend_csc<'py, T: Send + Sync + 'static>(
    py: Python<'py>,
    whole: &Arc<T>,
    csc: impl Fn(&T) -> Csc<'_>,
) -> PyResult<(Bytes<'py>, Bytes<'py>)> {
    let offsets = lend(py, whole, |it| Ok(bytemuck::cast_slice(csc(it).offsets)))?;
    let sources = lend(py, whole, |it| Ok(bytemuck::cast_slice(csc(it).sources)))?;
    Ok((offsets, sources))
}
