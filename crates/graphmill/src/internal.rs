//! What the command line and the Python package need beyond the public functions. None of it is promised to stay.

use std::path::Path;

use graphmill_dataset::Table;
use graphmill_import::arrays::Arrays;
use graphmill_kernels::{Cpu, Device};

pub use crate::job::Job;
pub use crate::predict::predict_in_memory;
use crate::problem::Problem;
use crate::run::StoredRun;
use crate::{Context, Options, Result};

/// How many GPUs of that name the ranks on this machine could share out.
pub fn count_gpus(name: crate::DeviceName) -> Result<usize> {
    crate::gpu::count(name)
}

/// Writes `arrays` as a data set at `out`.
pub fn import_arrays(context: &Context, arrays: Arrays, out: &Path) -> Result {
    let imported =
        context.monitored(|monitor| arrays.import(graphmill_import::Job::new(out, monitor)))?;
    imported.notes.iter().for_each(|note| context.warn(note));
    Ok(())
}

/// Parses options from the keys of a configuration file.
pub fn options_from_json(text: &str) -> Result<Options> {
    let table = serde_json::from_str(text).map_err(|error| error.to_string());
    table.and_then(Options::from_table).map_err(crate::Error::usage)
}

/// A trained model, taken apart for another framework.
pub struct Exported {
    /// Each parameter's name, shape and values.
    pub parameters: Vec<(String, Vec<usize>, Vec<f32>)>,
    /// Per layer, the input layer's first, the relations that it sums over.
    pub relations: Vec<Vec<String>>,
    /// Per node type of the data, its features or neighbour means, before any standardisation.
    pub inputs: Vec<Option<Table>>,
    /// The folder of that data set.
    pub dataset: std::path::PathBuf,
}

/// The model of `run`, fitted to `data` or else to the data of training.
pub fn export(context: &Context, run: &Path, data: Option<&Path>) -> Result<Exported> {
    let (run, device) = (StoredRun::open(context, run)?, Cpu::default());
    let data = run.open_data(context, data)?;
    let problem = Problem::new(context, &device, &data.dataset, &run.record)?;
    let model = run.load_model(&problem)?;
    let parameters = model.parameters().iter().zip(model.values());
    let parameters = parameters
        .map(|(it, values)| Ok((it.name.clone(), it.shape.clone(), device.download(values)?)));
    let used = |fanouts: &Vec<_>| {
        let ids =
            (0..fanouts.len()).filter(|&id| fanouts[id] != graphmill_sample::Fanout::AtMost(0));
        ids.map(|id| data.dataset.triplet(id)).collect()
    };
    Ok(Exported {
        parameters: parameters.collect::<Result<_>>()?,
        relations: problem.spec.fanouts.iter().rev().map(used).collect(),
        inputs: problem.inputs.tables(),
        dataset: data.dataset.path().into(),
    })
}
