//! A trained model's weights and inputs, for Python to build the same model in torch.

use std::path::{Path, PathBuf};

use graphmill_dataset::Table;
use graphmill_kernels::{Cpu, Device};
use graphmill_sample::Fanout;

use crate::Result;
use crate::run::StoredRun;
use crate::runtime::Context;

/// A trained model, taken apart for another framework.
pub struct Exported {
    /// Each parameter's name, shape and values.
    pub parameters: Vec<(String, Vec<usize>, Vec<f32>)>,
    /// Per layer, the input layer's first, the relations that it sums over.
    pub relations: Vec<Vec<String>>,
    /// Per node type of the data, its features or neighbour means, before any standardisation.
    pub inputs: Vec<Option<Table>>,
    /// The folder of that data set.
    pub dataset: PathBuf,
}

/// The model of `run`, fitted to `data` or else to the data of training.
pub fn export(context: &Context, run: &Path, data: Option<&Path>) -> Result<Exported> {
    let (run, device) = (StoredRun::open(context, run)?, Cpu::default());
    let data = run.open_data(context, data)?;
    let bound = run.record.bind(context, &device, &data.dataset)?;
    let model = run.load_model(&bound)?;
    let parameters = model.parameters().iter().zip(model.values());
    let parameters = parameters
        .map(|(it, values)| Ok((it.name.clone(), it.shape.clone(), device.download(values)?)));
    let used = |fanouts: &Vec<_>| {
        let ids = (0..fanouts.len()).filter(|&id| fanouts[id] != Fanout::AtMost(0));
        ids.map(|id| data.dataset.triplet(id)).collect()
    };
    Ok(Exported {
        parameters: parameters.collect::<Result<_>>()?,
        relations: bound.spec.fanouts.iter().rev().map(used).collect(),
        inputs: bound.inputs.tables(),
        dataset: data.dataset.path().into(),
    })
}
