//! A trained model, taken apart for `Run.to_pyg`.

use std::path::PathBuf;

use graphmill::internal::{self, TorchClass, TorchModule, TorchUse};
use numpy::{IntoPyArray, PyArray1};
use pyo3::prelude::*;

use crate::calls::{exception, long_call};
use crate::dataset::lend_table;
use crate::memory::Bytes;
use crate::runs::RunArgument;

#[derive(IntoPyObject)]
struct Module {
    path: String,
    /// The name of its class in torch or PyG.
    kind: &'static str,
    /// Its sizes, as the first arguments of that class.
    sizes: Vec<usize>,
    /// A linear module's `bias`, or a `GATConv`'s `concat`.
    switch: bool,
    stage: usize,
    role: &'static str,
    /// The number of the node type or the relation that `role` is about.
    subject: usize,
}

impl From<TorchModule> for Module {
    fn from(module: TorchModule) -> Self {
        let (kind, sizes) = match module.class {
            TorchClass::Embedding { rows, width } => ("Embedding", vec![rows, width]),
            TorchClass::Linear { inputs, outputs, .. } => ("Linear", vec![inputs, outputs]),
            TorchClass::LayerNorm { width } => ("LayerNorm", vec![width]),
            TorchClass::SageConv { source_inputs, own_inputs, outputs } => {
                ("SAGEConv", vec![source_inputs, own_inputs, outputs])
            }
            TorchClass::GcnConv { inputs, outputs } => ("GCNConv", vec![inputs, outputs]),
            TorchClass::GatConv { inputs, per_head, heads, .. } => {
                ("GATConv", vec![inputs, per_head, heads])
            }
        };
        let switch = matches!(
            module.class,
            TorchClass::Linear { has_bias: true, .. }
                | TorchClass::GatConv { concatenates: true, .. }
        );
        let (role, subject) = match module.applied_to {
            TorchUse::Input(node_type) => ("input", node_type),
            TorchUse::OwnRows(node_type) => ("own", node_type),
            TorchUse::Messages(relation) => ("messages", relation),
            TorchUse::Norm(node_type) => ("norm", node_type),
        };
        Self { path: module.path, kind, sizes, switch, stage: module.stage, role, subject }
    }
}

#[derive(IntoPyObject)]
pub struct Exported<'py> {
    parameters: Vec<(String, Vec<usize>, Bound<'py, PyArray1<f32>>)>,
    modules: Vec<Module>,
    activation: &'static str,
    relations: Vec<String>,
    summed: Vec<Vec<usize>>,
    inputs: Vec<Option<(Bytes<'py>, String, usize)>>,
    dataset: PathBuf,
}

#[pyfunction]
pub fn export<'py>(
    py: Python<'py>,
    run: RunArgument,
    observer: &Bound<'_, PyAny>,
) -> PyResult<Exported<'py>> {
    let RunArgument(run, data, threads) = run;
    let export = |context: &_| internal::export(context, &run, data.as_deref()).map_err(exception);
    let exported = long_call(py, threads, Some(observer), export)?;
    let parameters = exported.parameters.into_iter();
    let tables = exported.inputs.iter().map(Option::as_ref);
    let inputs = tables.map(|table| table.map(|table| lend_table(py, table)).transpose());
    Ok(Exported {
        parameters: parameters.map(|it| (it.name, it.shape, it.values.into_pyarray(py))).collect(),
        modules: exported.modules.into_iter().map(Module::from).collect(),
        activation: exported.activation,
        relations: exported.relations,
        summed: exported.summed,
        inputs: inputs.collect::<PyResult<_>>()?,
        dataset: exported.dataset,
    })
}
