//! The score and the loss of one validation, from the outputs as they come.

use graphmill_kernels::{Cpu, Device};
use serde::{Deserialize, Serialize};

use crate::Result;
use crate::runtime::Context;
use crate::task::{Objective, Scorer};

/// The loss is computed whenever about this many outputs have come.
const VALUES_AT_ONCE: usize = 1 << 16;

/// What one validation has found. Either is `None` if the labels do not define it.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub(crate) struct Validated {
    pub score: Option<f64>,
    pub loss: Option<f64>,
}

pub(crate) struct ValidationTally<'a> {
    context: &'a Context,
    objective: &'a dyn Objective,
    scorer: Box<dyn Scorer + 'a>,
    /// The examples whose loss is yet to be computed, and their outputs.
    examples: Vec<u32>,
    outputs: Vec<f32>,
    loss: f64,
    weight: f64,
}

impl<'a> ValidationTally<'a> {
    pub fn new(
        context: &'a Context,
        objective: &'a dyn Objective,
        scorer: Box<dyn Scorer + 'a>,
    ) -> Self {
        let (examples, outputs) = (Vec::new(), Vec::new());
        Self { context, objective, scorer, examples, outputs, loss: 0.0, weight: 0.0 }
    }

    pub fn add(&mut self, example: u32, output: &[f32]) -> Result {
        self.scorer.add(&[example], output);
        self.examples.push(example);
        self.outputs.extend(output);
        if self.outputs.len() >= VALUES_AT_ONCE { self.add_up_losses() } else { Ok(()) }
    }

    pub fn finish(mut self) -> Result<Validated> {
        self.add_up_losses()?;
        let loss = Some(self.loss / self.weight).filter(|loss| loss.is_finite());
        Ok(Validated { score: self.context.compute(|| self.scorer.score()), loss })
    }

    /// The outputs are on the host already, so the CPU does this whatever the model's device.
    fn add_up_losses(&mut self) -> Result {
        let Some(width) = self.outputs.len().checked_div(self.examples.len()) else {
            return Ok(());
        };
        let losses = self.context.compute(|| {
            let cpu = Cpu::default();
            let [mut outputs, mut targets, mut losses, mut gradient] = Default::default();
            cpu.upload(&self.outputs, width, &mut outputs)?;
            cpu.upload(&self.objective.targets(&self.examples), width, &mut targets)?;
            cpu.loss(self.objective.loss(), [&outputs, &targets], 1.0, &mut losses, &mut gradient)?;
            cpu.download(&losses)
        })?;
        self.loss += losses.into_iter().map(f64::from).sum::<f64>();
        self.weight += self.objective.weight(&self.examples);
        self.examples.clear();
        self.outputs.clear();
        Ok(())
    }
}
