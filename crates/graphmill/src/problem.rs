//! A data set, bound to a model's shape and to the device that it runs on.

use graphmill_dataset::{Dataset, Graph};
use graphmill_kernels::Device;
use graphmill_models::Spec;

use crate::inputs::{Inputs, are_on_disk};
use crate::run::Record;
use crate::{Context, Error, ErrorKind, Result};

/// All that training and inference read, but for the labels and the weights.
pub(crate) struct Problem<'a, D: Device> {
    pub context: &'a Context,
    pub device: &'a D,
    pub dataset: &'a Dataset,
    pub graph: Graph<'a>,
    pub inputs: Inputs,
    pub spec: Spec,
}

impl<'a, D: Device> Problem<'a, D> {
    /// Binds the model of `record` to `dataset`, which must have the same types.
    pub fn new(
        context: &'a Context,
        device: &'a D,
        dataset: &'a Dataset,
        record: &Record,
    ) -> Result<Self> {
        Self::placed(
            context,
            device,
            dataset,
            record,
            are_on_disk(context, dataset, &record.settings)?,
        )
    }

    /// The same, when it has been decided whether the features are `on_disk`.
    pub fn placed(
        context: &'a Context,
        device: &'a D,
        dataset: &'a Dataset,
        record: &Record,
        on_disk: bool,
    ) -> Result<Self> {
        let (encodings, target) = record.match_types(dataset)?;
        record.settings.check_shape(dataset)?;
        let inputs =
            Inputs::open(context, dataset, &encodings, (target, record.task.classes), on_disk)?;
        let spec = record.settings.spec(dataset, inputs.schema.clone())?;
        Ok(Self { context, device, dataset, graph: dataset.graph(), inputs, spec })
    }

    /// Refuses outputs that no score or prediction should be taken from.
    pub fn check_output(&self, values: &[f32]) -> Result {
        match values.iter().all(|value| value.is_finite()) {
            true => Ok(()),
            false => Err(self.diverged("the model's output is NaN or infinite")),
        }
    }

    /// The error for NaN or infinity. Import lets neither into the features, so either they have
    /// been damaged since, or the numbers have outgrown `f32`.
    pub fn diverged(&self, what: &str) -> Error {
        match self.context.compute(|| self.dataset.verify()) {
            Err(damage) => damage.into(),
            Ok(()) => Error::new(
                ErrorKind::Diverged,
                format!(
                    "{what}; train with a lower --lr or, if features are huge, --standardize always"
                ),
            ),
        }
    }
}
