//! Adding up the gradients of all ranks.

use graphmill_cluster::Owners;
use graphmill_kernels::Device;
use graphmill_models::{Model, Parameter, Role};

use crate::Result;
use crate::batch::Loans;
use crate::batch::Resident;
use crate::data::BoundData;

/// Sums gradients over the ranks, through a buffer that every step reuses.
#[derive(Default)]
pub(crate) struct GradientSum {
    /// The dense gradients one after another, on their way to the other ranks and back.
    summands: Vec<f32>,
}

impl GradientSum {
    /// Replaces `gradients`, one for each parameter of `model`, by their sums over all ranks.
    ///
    /// An embedding's gradient goes to the ranks that own its rows, so this returns, per node type,
    /// the rows of this rank that any batch has read. A rank that is alone does nothing.
    pub fn over_ranks<D: Device>(
        &mut self,
        bound: &BoundData<'_, D>,
        model: &Model<D>,
        resident: Option<&dyn Resident<D>>,
        loans: Loans,
        gradients: &mut [D::Buffer],
    ) -> Result<Option<Vec<D::Index>>> {
        let Some(owners) = bound.owners() else { return Ok(None) };
        let all = model.parameters().iter().zip(&mut *gradients);
        let (parameters, mut dense): (Vec<_>, Vec<_>) =
            all.filter(|(parameter, _)| parameter.role == Role::Dense).unzip();
        let is_summed_on_devices = match resident {
            Some(resident) => resident.sum(&mut dense)?,
            None => false,
        };
        if !is_summed_on_devices {
            self.through_host(bound.device, owners, &parameters, dense)?;
        }
        loans.repay(bound, owners, model, gradients).map(Some)
    }

    /// Sums the `gradients` of dense `parameters` in one exchange.
    fn through_host<D: Device>(
        &mut self,
        device: &D,
        owners: Owners<'_>,
        parameters: &[&Parameter],
        gradients: Vec<&mut D::Buffer>,
    ) -> Result {
        self.summands.resize(parameters.iter().map(|it| it.size()).sum(), 0.0);
        let mut start = 0;
        for (parameter, gradient) in parameters.iter().zip(&gradients) {
            device.download_into(gradient, &mut self.summands[start..][..parameter.size()])?;
            start += parameter.size();
        }
        owners.ranks.sum(&mut self.summands);
        let mut start = 0;
        for (parameter, gradient) in parameters.iter().zip(gradients) {
            let sums = &self.summands[start..][..parameter.size()];
            device.upload(sums, parameter.width(), gradient)?;
            start += parameter.size();
        }
        Ok(())
    }
}
