//! A trained model's modules, weights and inputs, for Python to build the same model in torch.

use std::path::{Path, PathBuf};

use graphmill_dataset::Table;
use graphmill_kernels::{Cpu, Device, Function};
use graphmill_models::TorchModule;
use graphmill_sample::Fanout;

use crate::Result;
use crate::run::StoredRun;
use crate::runtime::Context;

/// One entry of a `state_dict`.
pub struct ExportedParameter {
    /// Its key.
    pub name: String,
    /// Its shape.
    pub shape: Vec<usize>,
    /// Its values, row after row.
    pub values: Vec<f32>,
}

/// A trained model, taken apart for another framework. Node types and relations are numbered as in
/// its data set.
pub struct Exported {
    /// What it has learned.
    pub parameters: Vec<ExportedParameter>,
    /// The modules that hold the parameters.
    pub modules: Vec<TorchModule>,
    /// The function between its layers, as `torch.nn.functional` names it.
    pub activation: &'static str,
    /// Each relation, as `source:name:destination`.
    pub relations: Vec<String>,
    /// Per layer, the input layer's first, the relations that it sums over.
    pub summed: Vec<Vec<usize>>,
    /// Per node type, its features or neighbour means, before any standardisation.
    pub inputs: Vec<Option<Table>>,
    /// The folder of that data set.
    pub dataset: PathBuf,
}

/// The model of `run`, fitted to `data` or else to the data of training.
pub fn export(context: &Context, run: &Path, data: Option<&Path>) -> Result<Exported> {
    let device = Cpu::default();
    let run = StoredRun::open(context, run)?;
    let data = run.open_data(context, data)?;
    let bound = run.record.bind(context, &device, &data.dataset)?;
    let model = run.load_model(&bound)?;

    let mut parameters = Vec::new();
    for (parameter, values) in model.parameters().iter().zip(model.values()) {
        parameters.push(ExportedParameter {
            name: parameter.name.clone(),
            shape: parameter.shape.clone(),
            values: device.download(values)?,
        });
    }
    let relations = || 0..bound.graph.relations.len();
    let summed =
        |fanouts: &Vec<_>| relations().filter(|&id| fanouts[id] != Fanout::AtMost(0)).collect();
    Ok(Exported {
        parameters,
        modules: model.torch_modules().to_vec(),
        activation: match bound.spec.architecture.activation() {
            Function::Relu => "relu",
            Function::Elu => "elu",
        },
        relations: relations().map(|id| data.dataset.triplet(id)).collect(),
        summed: bound.spec.fanouts.iter().rev().map(summed).collect(),
        inputs: bound.inputs.store.tables().to_vec(),
        dataset: data.dataset.path().into(),
    })
}
