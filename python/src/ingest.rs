//! Writing a data set from arrays, or from tables.

use std::ffi::OsString;
use std::path::PathBuf;

use graphmill::Context;
use graphmill_cli::Import;
use graphmill_import::arrays::{Array, Arrays, Edges, Labelled, NodeIds, Nodes};
use numpy::PyReadonlyArray1;
use pyo3::exceptions::{PyTypeError, PyValueError};
use pyo3::prelude::*;

use crate::calls::{exception, long_call, long_call_in};
use crate::memory::{Bytes, Held};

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

#[derive(IntoPyObject)]
pub struct ImportFlag {
    name: String,
    is_switch: bool,
    is_list: bool,
}

#[pyfunction]
pub fn import_flags() -> Vec<ImportFlag> {
    let convert = |graphmill_cli::ImportFlag { name, is_switch, is_list }| ImportFlag {
        name,
        is_switch,
        is_list,
    };
    Import::flags().into_iter().map(convert).collect()
}

/// Runs `graphmill import` with these `words`.
#[pyfunction]
pub fn import_tables(
    py: Python<'_>,
    words: Vec<OsString>,
    observer: &Bound<'_, PyAny>,
) -> PyResult<()> {
    let import = Import::of_words(words).map_err(PyValueError::new_err)?;
    let context = Context::new(None).map_err(exception)?.with_storage(import.storage());
    long_call_in(py, context, Some(observer), |context| {
        import.run(context).map(drop).map_err(exception)
    })
}

#[pyfunction]
pub fn schema_as_toml(schema: &str) -> PyResult<String> {
    graphmill_import::schema_as_toml(schema).map_err(PyTypeError::new_err)
}
