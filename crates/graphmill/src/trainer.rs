//! The training loop itself, which `train` and `bench` share.

use std::ops::Range;
use std::sync::{Mutex, PoisonError};

use graphmill_dataset::Split;
use graphmill_features::Hits;
use graphmill_kernels::Device;
use graphmill_models::{Adam, Batch, Model, Noise, Orders, Workspace};
use graphmill_sample::{Block, BlockBuilder, Draw, Key, Purpose};

use crate::batches::{Loader, Reached, Request, sampler};
use crate::budget::share_memory;
use crate::metrics::Scorer;
use crate::results::timed;
use crate::setup::Setup;
use crate::{Error, Profile, Result};

/// A model and its optimiser.
pub(crate) struct Trainer<'a, D: Device> {
    pub setup: &'a Setup<'a, D>,
    pub model: Model<D>,
    pub adam: Adam<D>,
    orders: Orders,
    workspace: Workspace<D>,
}

/// A step that has been taken.
pub(crate) struct Step<'a> {
    /// From 0 at the start of the run.
    pub number: u64,
    pub seeds: &'a [u32],
    /// A row per seed node, from before the update.
    pub logits: Vec<f32>,
    /// The weighted sum of the nodes' losses, and the sum of the weights.
    pub loss: f64,
    pub weight: f64,
    pub input_nodes: usize,
    pub hits: Hits,
}

fn batch_of(nodes: &[u32], size: usize, number: u64) -> &[u32] {
    nodes.chunks(size).nth(number as usize).unwrap_or_default()
}

fn draw<D: Device>(setup: &Setup<'_, D>, step: u64) -> Draw {
    Draw { key: Key::new(Purpose::Sample, setup.settings().seed), step }
}

fn sample<D: Device>(
    setup: &Setup<'_, D>,
    builder: &mut BlockBuilder<'_>,
    seeds: &[u32],
    step: u64,
) -> Result<Vec<Block>> {
    let spec = &setup.problem.spec;
    let blocks = builder.sample(spec.schema.target, seeds, &spec.fanouts, draw(setup, step));
    blocks.map_err(|error| Error::from_sampling(error, setup.problem.dataset))
}

/// Samples later steps for the cache, which only wants their input nodes.
struct Scout<'a, D: Device> {
    setup: &'a Setup<'a, D>,
    builder: BlockBuilder<'a>,
    /// An epoch, and its order of the training nodes.
    order: Option<(u64, Vec<u32>)>,
}

impl<D: Device> Scout<'_, D> {
    fn input_nodes(&mut self, step: u64) -> Result<Option<Vec<Vec<u32>>>> {
        let (setup, epoch) = (self.setup, step / self.setup.steps_per_epoch());
        if step >= setup.last_step() {
            return Ok(None);
        }
        setup.problem.context.check_stop()?;
        self.order.take_if(|order| order.0 != epoch);
        let (_, order) = self.order.get_or_insert_with(|| (epoch, setup.shuffled(epoch)));
        let seeds = batch_of(order, setup.settings().batch_size, step % setup.steps_per_epoch());
        Ok(Some(sample(setup, &mut self.builder, seeds, step)?.swap_remove(0).nodes))
    }
}

impl<'a, D: Device> Trainer<'a, D> {
    pub fn new(setup: &'a Setup<'a, D>) -> Result<Self> {
        let (problem, settings) = (&setup.problem, setup.settings());
        let mut model = Model::zeroed(problem.device, problem.spec.clone())?;
        model.initialize(problem.device, settings.seed)?;
        let relations = problem.graph.relations.iter();
        let edge_counts: Vec<_> = relations.map(|it| it.csc.sources.len() as u64).collect();
        let orders = Orders::for_batches(&model, settings.batch_size, &edge_counts);
        let trainer = Self {
            setup,
            adam: Adam::new(problem.device, &model, settings.lr, settings.weight_decay)?,
            workspace: Workspace::new(problem.device, &model, &orders)?,
            model,
            orders,
        };
        share_memory(&trainer)?;
        Ok(trainer)
    }

    /// The blocks of the first step, were its batch of `size`.
    pub fn first_batch(&self, size: usize) -> Result<Vec<Block>> {
        let (setup, sampler) = (self.setup, sampler(self.setup.settings()));
        let mut builder = BlockBuilder::new(&setup.problem.graph, &*sampler, false);
        sample(setup, &mut builder, batch_of(&setup.shuffled(0), size, 0), 0)
    }

    pub fn activation_bytes(&self, blocks: &[Block]) -> u64 {
        self.workspace.bytes_for(&self.model, blocks)
    }

    /// Takes the `steps`, which lie within one epoch, and calls `after` between them.
    pub fn take_steps(
        &mut self,
        steps: Range<u64>,
        mut after: impl FnMut(&Self, Step<'_>) -> Result,
    ) -> Result<Profile> {
        let setup = self.setup;
        let (problem, settings, per_epoch) =
            (&setup.problem, setup.settings(), setup.steps_per_epoch());
        let order = setup.shuffled(steps.start / per_epoch);
        let seeds = |step| batch_of(&order, settings.batch_size, step % per_epoch);
        let request = |step| Request {
            node_type: problem.spec.schema.target,
            seeds: seeds(step),
            draw: draw(setup, step),
            fanouts: &problem.spec.fanouts,
            first_layer: 0,
        };
        let (sampler, mut own, scout) = (sampler(settings), Profile::default(), Mutex::new(None));
        let foresee = |step| {
            let builder = || BlockBuilder::new(&problem.graph, &*sampler, false);
            let mut scout = scout.lock().unwrap_or_else(PoisonError::into_inner);
            scout
                .get_or_insert_with(|| Scout { setup, builder: builder(), order: None })
                .input_nodes(step)
        };
        let fetch = |step, reached: Reached<'_>| {
            let features =
                problem.inputs.load(problem.device, reached.nodes, Some((step, &mut &foresee)))?;
            let ((targets, weight), mut buffer) =
                (setup.objective.targets(seeds(step)), D::Buffer::default());
            problem.device.upload(&targets, problem.spec.schema.classes, &mut buffer)?;
            Ok((features, problem.inputs.take_hits(), buffer, weight))
        };
        let loader = Loader::new(problem, &*sampler, &self.model, Some(&self.orders));
        let ahead = loader.for_each(
            steps,
            request,
            fetch,
            |number, blocks, (features, hits, targets, weight)| {
                let batch = Batch { blocks, features };
                let (logits, loss) = problem
                    .context
                    .compute(|| self.step(number, &batch, (&targets, weight), &mut own))?;
                let input_nodes = batch.blocks[0].sources.iter().sum();
                drop(batch);
                after(
                    self,
                    Step { number, seeds: seeds(number), logits, loss, weight, input_nodes, hits },
                )
            },
        )?;
        Ok(Profile { sample: ahead.sample, load: ahead.load, wait: ahead.wait, ..own })
    }

    /// Returns the logits and the summed loss. The weights stay as they were if that is not finite.
    fn step(
        &mut self,
        number: u64,
        batch: &Batch<D>,
        (targets, weight): (&D::Buffer, f64),
        profile: &mut Profile,
    ) -> Result<(Vec<f32>, f64)> {
        let Self { setup, model, adam, workspace, .. } = self;
        let (device, settings) = (setup.problem.device, setup.settings());
        let key = Key::new(Purpose::Dropout, settings.seed).with(number);
        let noise = Noise { dropout: settings.dropout as f32, key };
        let (logits, losses) = timed(&mut profile.forward, || -> Result<_> {
            let logits =
                device.download(workspace.forward(device, model, batch, Some(noise))?)?;
            let scale = weight.recip() as f32;
            let losses = workspace.loss(device, model, setup.objective.loss(), targets, scale)?;
            Ok((logits, device.download(losses)?))
        })?;
        let loss: f64 = losses.into_iter().map(f64::from).sum();
        if !loss.is_finite() {
            let (step, epoch) = (number + 1, number / setup.steps_per_epoch() + 1);
            let what = if loss.is_nan() { "NaN" } else { "infinite" };
            return Err(setup
                .problem
                .diverged(&format!("the loss turned {what} at step {step}, in epoch {epoch}")));
        }
        let gradients =
            timed(&mut profile.backward, || workspace.backward(device, model, batch, noise))?;
        timed(&mut profile.update, || adam.step(device, model, batch, gradients, number))?;
        Ok((logits, loss))
    }

    /// Adds the validation nodes to `scorer`, sampled as in training but the same way each time.
    pub fn validate_sampled(&mut self, scorer: &mut Scorer) -> Result {
        let Self { setup, model, workspace, .. } = self;
        let (problem, settings, nodes) =
            (&setup.problem, setup.settings(), setup.task.split(Split::Valid)?);
        let seeds = |number| batch_of(nodes, settings.batch_size, number);
        let request = |number| Request {
            node_type: problem.spec.schema.target,
            seeds: seeds(number),
            // One step for all batches: a node's sample then does not depend on the batch size.
            draw: Draw { key: Key::new(Purpose::Validate, settings.seed), step: 0 },
            fanouts: &problem.spec.fanouts,
            first_layer: 0,
        };
        let (sampler, batches) =
            (sampler(settings), nodes.len().div_ceil(settings.batch_size) as u64);
        let loader = Loader::new(problem, &*sampler, model, None);
        let (context, device) = (problem.context, problem.device);
        loader.for_each(
            0..batches,
            request,
            |_, reached| problem.inputs.load(device, reached.nodes, None),
            |number, blocks, features| {
                let batch = Batch { blocks, features };
                let logits = context
                    .compute(|| device.download(workspace.forward(device, model, &batch, None)?))?;
                problem.check_output(&logits)?;
                scorer.add(seeds(number), &logits, setup.task.labels());
                context.advance("validating", number + 1, batches, None)
            },
        )?;
        Ok(())
    }
}
