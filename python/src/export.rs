//! A trained model, taken apart for `Run.to_pyg`.

use std::collections::BTreeMap;
use std::path::PathBuf;

use graphmill::internal::{
    self, Aggregation, ExportedLayer, ExportedSide, SideKind, TorchClass, TorchModule, TorchUse,
};
use numpy::{IntoPyArray, PyArray1};
use pyo3::prelude::*;

use crate::calls::{exception, long_call};
use crate::dataset::lend_table;
use crate::memory::Bytes;
use crate::runs::RunArgument;

#[derive(IntoPyObject)]
struct Module {
    path: String,
    /// The name of its class.
    kind: &'static str,
    /// Its sizes, as the first arguments of that class.
    sizes: Vec<usize>,
    /// The keywords of that class that are true or false.
    switches: BTreeMap<&'static str, bool>,
    role: &'static str,
    /// The number of the node type or the relation that `role` is about.
    subject: usize,
}

fn role_of(kind: SideKind) -> &'static str {
    match kind {
        SideKind::Degrees => "degrees",
        SideKind::Labels => "labels",
        SideKind::Features => "features",
        SideKind::History => "history",
    }
}

impl From<TorchModule> for Module {
    fn from(module: TorchModule) -> Self {
        let mut switches = BTreeMap::new();
        let (kind, sizes) = match module.class {
            TorchClass::Embedding { rows, width } => ("Embedding", vec![rows, width]),
            TorchClass::Linear { inputs, outputs, has_bias } => {
                switches.insert("bias", has_bias);
                ("Linear", vec![inputs, outputs])
            }
            TorchClass::LayerNorm { width } => ("LayerNorm", vec![width]),
            TorchClass::SageConv { source_inputs, own_inputs, outputs } => {
                ("SAGEConv", vec![source_inputs, own_inputs, outputs])
            }
            TorchClass::GcnConv { inputs, outputs } => ("GCNConv", vec![inputs, outputs]),
            TorchClass::GatConv {
                source_inputs,
                own_inputs,
                per_head,
                heads,
                concatenates,
                has_self_loops,
            } => {
                switches.extend([("concat", concatenates), ("add_self_loops", has_self_loops)]);
                ("GATConv", vec![source_inputs, own_inputs, per_head, heads])
            }
            TorchClass::FeedForward { width, inner_width, has_norm } => {
                switches.insert("has_norm", has_norm);
                ("FeedForward", vec![width, inner_width])
            }
        };
        let (role, subject) = match module.applied_to {
            TorchUse::Input(node_type) => ("input", node_type),
            TorchUse::OwnRows(node_type) => ("own", node_type),
            TorchUse::Side(kind, node_type) => (role_of(kind), node_type),
            TorchUse::Messages(relation) => ("messages", relation),
            TorchUse::Norm(node_type) => ("norm", node_type),
            TorchUse::FeedForward(node_type) => ("feed_forward", node_type),
            TorchUse::LastNorm(node_type) => ("last_norm", node_type),
        };
        Self { path: module.path, kind, sizes, switches, role, subject }
    }
}

#[derive(IntoPyObject)]
struct Layer {
    modules: Vec<Module>,
    summed: Vec<usize>,
    is_activated: bool,
    is_residual: bool,
}

impl From<ExportedLayer> for Layer {
    fn from(layer: ExportedLayer) -> Self {
        let ExportedLayer { modules, summed, is_activated, is_residual } = layer;
        let modules = modules.into_iter().map(Module::from).collect();
        Self { modules, summed, is_activated, is_residual }
    }
}

#[derive(IntoPyObject)]
struct Side<'py> {
    /// That of the module that reads it.
    role: &'static str,
    node_type: usize,
    table: (Bytes<'py>, String, usize),
    index: Bound<'py, PyArray1<u32>>,
}

impl<'py> Side<'py> {
    fn new(py: Python<'py>, side: ExportedSide) -> PyResult<Self> {
        Ok(Self {
            role: role_of(side.kind),
            node_type: side.node_type,
            table: lend_table(py, &side.table)?,
            index: side.index.into_pyarray(py),
        })
    }
}

#[derive(IntoPyObject)]
pub struct Exported<'py> {
    parameters: Vec<(String, Vec<usize>, Bound<'py, PyArray1<f32>>)>,
    layers: Vec<Layer>,
    activation: &'static str,
    aggregation: &'static str,
    relations: Vec<String>,
    inputs: Vec<Option<(Bytes<'py>, String, usize)>>,
    sides: Vec<Side<'py>>,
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
        layers: exported.layers.into_iter().map(Layer::from).collect(),
        activation: exported.activation,
        aggregation: match exported.aggregation {
            Aggregation::Mean => "mean",
            Aggregation::Sum => "sum",
            Aggregation::Max => "max",
        },
        relations: exported.relations,
        inputs: inputs.collect::<PyResult<_>>()?,
        sides: exported
            .sides
            .into_iter()
            .map(|side| Side::new(py, side))
            .collect::<PyResult<_>>()?,
        dataset: exported.dataset,
    })
}
