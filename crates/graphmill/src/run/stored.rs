//! Reading a run back, to evaluate or to predict.

use std::path::{Path, PathBuf};

use graphmill_kernels::Device;
use graphmill_models::{Model, Parameter, Role};

use super::checkpoint::{MODEL_FORMAT, ModelOrigin};
use super::embeddings::{Refitted, Trained};
use super::files::{MODEL_FILE, RECORD_FILE, SEARCH_FILE};
use super::folder::{holds_a_search, seed_folders};
use super::record::RunRecord;
use super::tensors::{OnFirst, TensorFile};
use crate::data::{AsTrained, BoundData, Data};
use crate::runtime::Context;
use crate::{Error, ErrorKind, Result};

pub(crate) struct StoredRun {
    folder: PathBuf,
    pub record: RunRecord,
}

impl StoredRun {
    pub fn open(context: &Context, folder: &Path) -> Result<Self> {
        let record = context.ranks().asking_first(|| Self::read_record(folder))?;
        Ok(Self { folder: folder.into(), record })
    }

    fn read_record(folder: &Path) -> Result<RunRecord> {
        if !folder.join(RECORD_FILE).exists() {
            let problem = match seed_folders(folder).first() {
                Some(run) => format!(
                    "this holds several runs; choose one, such as {}",
                    folder.join(run).display()
                ),
                None if folder.join(SEARCH_FILE).exists() => return Err(holds_a_search(folder)),
                None if folder.exists() => {
                    format!("not a run: there is no {RECORD_FILE}; give the --out of train")
                }
                None => {
                    return Err(Error::new(
                        ErrorKind::NotFound,
                        format!("{}: no such folder", folder.display()),
                    ));
                }
            };
            return Err(Error::in_file(folder, problem));
        }
        if !folder.join(MODEL_FILE).exists() {
            return Err(Error::in_file(
                folder,
                format!("there is no {MODEL_FILE} yet; train on with --resume"),
            ));
        }
        RunRecord::read(folder)
    }

    /// Opens `data`, or else what the run was trained on.
    pub fn open_data(&self, context: &Context, data: Option<&Path>) -> Result<Data> {
        if let Some(path) = data {
            let tables = self.record.tables();
            let newer = AsTrained {
                tables: tables.as_ref(),
                undirected: Some(self.record.undirected),
                deduplicate: self.record.deduplicated,
                ..self.record.as_trained()
            };
            return Data::open_as(context, path, newer);
        }
        let path = Path::new(&self.record.data);
        match Data::open_as(context, path, self.record.as_trained()) {
            Ok(data) if data.dataset.fingerprint() == self.record.fingerprint => Ok(data),
            Ok(_) => Err(Error::in_file(
                path,
                "this has changed since training; to use it as it is now, give it as --data",
            )),
            Err(error) if error.kind() == ErrorKind::Interrupted || path.exists() => Err(error),
            Err(_) => Err(Error::in_file(
                path,
                "the run's data is no longer here; say where it is with --data",
            )),
        }
    }

    pub fn load_model<D: Device>(&self, bound: &BoundData<'_, D>) -> Result<Model<D>> {
        let ranks = bound.context.ranks();
        let file = OnFirst::open(ranks, &self.folder.join(MODEL_FILE))?;
        // This checks the version and the checksum. Weights that PyTorch has saved have neither.
        ranks.on_first(|| ranks.patiently(|| file.get().about::<ModelOrigin>(MODEL_FORMAT)))?;
        let mut model = bound.unallocated_model();
        ranks.agree(require_memory_to_infer(bound, &model))?;
        model.allocate(bound.device)?;
        for (id, parameter) in model.parameters().to_vec().into_iter().enumerate() {
            let refit = || ranks.patiently(|| self.refitted(file.get(), &parameter, bound));
            let refitted = ranks.on_first(refit)?.flatten();
            bound.load_parameter(&mut model, id, |rows| match &refitted {
                Some(embedding) => embedding.read(rows),
                None => file.get().weights(&parameter.name, &parameter.shape, rows),
            })?;
        }
        Ok(model)
    }

    /// On another graph than that of training, an embedding's rows for its nodes.
    fn refitted<'a, D: Device>(
        &self,
        file: &'a TensorFile,
        parameter: &'a Parameter,
        bound: &BoundData<'_, D>,
    ) -> Result<Option<Refitted<'a>>> {
        let is_training_data = bound.dataset.fingerprint() == self.record.fingerprint;
        let (Role::Embedding(node_type), false) = (parameter.role, is_training_data) else {
            return Ok(None);
        };
        let nodes = &bound.dataset.node_types()[node_type];
        let record = self.record.node_types.iter().find(|it| it.name == nodes.name);
        let count = record.map_or(0, |it| it.count as usize);
        let trained = Trained { file, name: &parameter.name, count, width: parameter.width() };
        let refitted = Refitted::new(&self.folder, trained, nodes, bound)?;
        if let unseen @ 1.. = refitted.unseen() {
            bound.context.warn(format!(
                "{unseen} of the {} '{}' ids were not seen in training, and get the mean embedding",
                nodes.count, nodes.name
            ));
        }
        Ok(Some(refitted))
    }
}

/// Fails unless the host has room for `model`, and for the copies that inference makes of it.
fn require_memory_to_infer<D: Device>(bound: &BoundData<'_, D>, model: &Model<D>) -> Result {
    let parameters = || model.parameters().iter();
    let held: u64 = if bound.computes_on_host() {
        let dense = parameters().filter(|it| it.role == Role::Dense);
        // A layer packs the weights of a node's own row and of its neighbours for its products.
        let packed = 2 * dense.map(Parameter::bytes).max().unwrap_or(0);
        parameters().map(Parameter::bytes).sum::<u64>() + packed
    } else {
        // They pass through the host one at a time.
        parameters().map(Parameter::bytes).max().unwrap_or(0)
    };
    // Other ranks read this one's embeddings from a copy.
    let shared: u64 = parameters().filter(|it| it.held.is_some()).map(Parameter::bytes).sum();
    let learns_inputs = parameters().any(|it| matches!(it.role, Role::Embedding(_)));
    let purpose = if learns_inputs { "the model, with its embeddings," } else { "the model" };
    bound.inputs.require_memory(bound.context, held + shared, purpose)
}
