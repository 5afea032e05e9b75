//! Opening a data set, lending its arrays, and writing one from arrays.

use std::path::PathBuf;
use std::sync::Arc;

use graphmill_batches::arrays::LoaderJob;
use graphmill_dataset::{Csc, CscBuf, Id, Labels, Parts, Split, Table};
use graphmill_import::arrays::{Array, Arrays, Edges, Labelled, NodeIds, Nodes};
use numpy::{IntoPyArray, PyReadonlyArray1};
use pyo3::exceptions::{PyTypeError, PyValueError};
use pyo3::prelude::*;

use crate::calls::{exception, long_call};
use crate::job::with_ranks;
use crate::memory::{Bytes, Held, lend};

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
        let unknown = || {
            PyValueError::new_err(format!(
                "the splits are 'train', 'valid' and 'test', not '{name}'"
            ))
        };
        let split = Split::ALL.into_iter().find(|it| it.name() == name).ok_or_else(unknown)?;
        lend(py, &self.inner, |dataset| {
            Ok(bytemuck::cast_slice(task(dataset)?.split(split).map_err(exception)?))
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

/// Its name, its type, its shape and its bytes.
#[derive(FromPyObject)]
pub struct ArrayArgument<'py>(String, String, Vec<u64>, Bytes<'py>);

impl ArrayArgument<'_> {
    fn held(self) -> PyResult<Array> {
        let Self(name, dtype, shape, bytes) = self;
        let unknown = |_| PyTypeError::new_err(format!("{name} is not an array of plain numbers"));
        let dtype = serde_json::from_value(dtype.into()).map_err(unknown)?;
        Ok(Array { name, dtype, shape, bytes: Held::new(&bytes)? })
    }
}

#[derive(FromPyObject)]
pub enum IdsArgument<'py> {
    Integers(PyReadonlyArray1<'py, i64>),
    Texts(Vec<String>),
}

fn held(array: Option<ArrayArgument<'_>>) -> PyResult<Option<Array>> {
    array.map(ArrayArgument::held).transpose()
}

#[derive(FromPyObject)]
pub struct NodesArgument<'py> {
    name: String,
    #[pyo3(attribute("size"))]
    count: u64,
    features: Option<ArrayArgument<'py>>,
    ids: Option<IdsArgument<'py>>,
    times: Option<ArrayArgument<'py>>,
}

#[derive(FromPyObject)]
pub struct EdgesArgument<'py> {
    names: [String; 3],
    ends: ArrayArgument<'py>,
    features: Option<ArrayArgument<'py>>,
    weights: Option<ArrayArgument<'py>>,
    times: Option<ArrayArgument<'py>>,
}

impl EdgesArgument<'_> {
    fn held(self) -> PyResult<Edges> {
        Ok(Edges {
            names: self.names,
            ends: self.ends.held()?,
            features: held(self.features)?,
            weights: held(self.weights)?,
            times: held(self.times)?,
        })
    }
}

#[derive(FromPyObject)]
pub struct LabelsArgument<'py>(
    String,
    ArrayArgument<'py>,
    Option<Vec<String>>,
    Option<String>,
    [ArrayArgument<'py>; 3],
);

#[pyfunction]
pub fn import_arrays(
    py: Python<'_>,
    out: PathBuf,
    nodes: Vec<NodesArgument<'_>>,
    edges: Vec<EdgesArgument<'_>>,
    labelled: Option<LabelsArgument<'_>>,
    undirected: bool,
    observer: &Bound<'_, PyAny>,
) -> PyResult<()> {
    let nodes = nodes.into_iter().map(|NodesArgument { name, count, features, ids, times }| {
        let ids = ids.map(|ids| match ids {
            IdsArgument::Integers(ids) => NodeIds::Integers(ids.as_array().to_vec()),
            IdsArgument::Texts(ids) => NodeIds::Texts(ids),
        });
        Ok(Nodes { name, count, features: held(features)?, ids, times: held(times)? })
    });
    let labelled = labelled.map(|LabelsArgument(node_type, labels, class_names, task, splits)| {
        let [train, valid, test] = splits.map(ArrayArgument::held);
        let task = task.map(|name| name.parse());
        PyResult::Ok(Labelled {
            node_type,
            labels: labels.held()?,
            class_names,
            task: task
                .transpose()
                .map_err(|problem| PyValueError::new_err(format!("task: {problem}")))?,
            splits: [train?, valid?, test?],
        })
    });
    let arrays = Arrays {
        nodes: nodes.collect::<PyResult<_>>()?,
        edges: edges.into_iter().map(EdgesArgument::held).collect::<PyResult<_>>()?,
        labelled: labelled.transpose()?,
        undirected,
    };
    long_call(py, None, Some(observer), |context| {
        graphmill::internal::import_arrays(context, arrays, &out).map_err(exception)
    })
}
