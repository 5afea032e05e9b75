//! The training loop itself, which `train` and `bench` share.

use std::ops::Range;
use std::sync::{Arc, Mutex, PoisonError};

use graphmill_dataset::Split;
use graphmill_features::Hits;
use graphmill_kernels::{Block, Device};
use graphmill_models::{Adam, Model, Orders, Workspace};
use graphmill_sample::{BlockBuilder, Draw, Key, Purpose};

use super::backend::{Backend, Resident};
use super::budget::share_memory;
use super::needs::Plan;
use super::plan::Setup;
use super::unread::Unread;
use crate::batch::{Loader, Request, Schedule, fetch, sampler};
use crate::runtime::Profile;
use crate::task::Scorer;
use crate::{ErrorKind, Result};

/// A GPU's results are read this many steps late.
const GPU_LAG: usize = 8;

/// A model and its optimiser.
pub(crate) struct Trainer<'a, D: Device> {
    pub setup: &'a Setup<'a, D>,
    pub model: Model<D>,
    pub adam: Adam<D>,
    pub workspace: Workspace<D>,
    /// The gradients on their way to the other ranks.
    pub summands: Vec<f32>,
    pub resident: Option<Arc<dyn Resident<D> + 'a>>,
    orders: Orders,
}

/// A step that has been taken.
#[derive(Default)]
pub(crate) struct Step<'a> {
    /// Whether the model has taken no later one, and so can be saved.
    pub is_latest: bool,
    /// From 0 at the start of the run.
    pub number: u64,
    /// Those of all ranks.
    pub seeds: &'a [u32],
    /// On rank 0, a row per seed node, from before the update.
    pub logits: Vec<f32>,
    /// The weighted sum of the nodes' losses, and the sum of the weights.
    pub loss: f64,
    pub weight: f64,
    /// These two are this rank's own.
    pub input_nodes: usize,
    pub hits: Hits,
    /// From the end of the step before, or from when the first of these steps was asked for.
    pub seconds: f64,
}

/// What the observer of a step wants next.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Then {
    GoOn,
    /// To see all steps up to the latest before another is taken, so that the model can be saved.
    CatchUp,
}

/// Samples later steps for the cache, which only wants their input nodes.
struct Scout<'a, D: Device> {
    setup: &'a Setup<'a, D>,
    builder: BlockBuilder<'a>,
    epoch: Option<(u64, Schedule<'a, D>)>,
}

impl<D: Device> Scout<'_, D> {
    fn input_nodes(&mut self, step: u64) -> Result<Option<Vec<Vec<u32>>>> {
        let (setup, per_epoch) = (self.setup, self.setup.steps_per_epoch());
        if step >= setup.last_step() {
            return Ok(None);
        }
        setup.problem.context.check_stop()?;
        let epoch = step / per_epoch;
        self.epoch.take_if(|it| it.0 != epoch);
        let (_, schedule) = self.epoch.get_or_insert_with(|| (epoch, setup.schedule(epoch)));
        let mut blocks = schedule.sample(&mut self.builder, step % per_epoch, setup.draw(step))?;
        Ok(Some(blocks.swap_remove(0).nodes))
    }
}

impl<'a, D: Device> Trainer<'a, D> {
    /// `scores` is the memory that the caller's metric will take. Nothing large is allocated before
    /// all is known to fit.
    pub fn new(setup: &'a Setup<'a, D>, scores: u64) -> Result<Self>
    where
        D: Backend,
    {
        let (problem, settings) = (&setup.problem, setup.settings());
        let ranks = problem.context.ranks();
        let mut model = problem.unallocated_model();
        let relations = 0..problem.graph.relations.len();
        let edge_counts: Vec<_> = relations.map(|it| problem.dataset.edge_count(it)).collect();
        let orders = Orders::for_batches(&model, settings.batch_size, &edge_counts);
        let needed = share_memory(&Plan { setup, model: &model, orders: &orders, scores })?;

        model.allocate(problem.device)?;
        ranks.patiently(|| model.initialize(problem.device, settings.seed))?;
        let adam = Adam::new(problem.device, &model, settings.lr, settings.weight_decay)?;
        let workspace = Workspace::new(problem.device, &model, &orders)?;
        let resident = ranks.agree(D::place(setup, needed))?;
        Ok(Self { setup, model, adam, workspace, summands: Vec::new(), resident, orders })
    }

    /// The share that came from a GPU's caches since the last call: of rows, and of neighbourhoods.
    pub fn take_gpu_hit_rates(&self) -> [Option<f64>; 2] {
        self.resident.as_ref().map(|it| it.take_hits()).unwrap_or_default().map(Hits::rate)
    }

    /// Takes the `steps`, which lie within one epoch, and shows each to `after`.
    pub fn take_steps(
        &mut self,
        steps: Range<u64>,
        after: impl FnMut(&Self, Step<'_>) -> Result<Then>,
    ) -> Result<Profile> {
        let setup = self.setup;
        let (problem, per_epoch) = (&setup.problem, setup.steps_per_epoch());
        let (schedule, ranks) = (setup.schedule(steps.start / per_epoch), problem.context.ranks());
        let request = |step| Request {
            node_type: problem.spec.schema.target,
            seeds: schedule.own(step % per_epoch),
            draw: setup.draw(step),
            fanouts: &problem.spec.fanouts,
            first_layer: 0,
        };
        let (sampler, mut own, scout) = (sampler(setup), Profile::default(), Mutex::new(None));
        let foresee = |step| {
            let builder = || BlockBuilder::new(&problem.graph, &*sampler, false);
            let mut scout = scout.lock().unwrap_or_else(PoisonError::into_inner);
            scout
                .get_or_insert_with(|| Scout { setup, builder: builder(), epoch: None })
                .input_nodes(step)
        };
        let resident = self.resident.clone();
        let fetch = |step, block: &Block<D>| {
            let fetched = fetch(problem, resident.as_deref(), block, Some((step, &mut &foresee)))?;
            let (seeds, mut targets) = (schedule.own(step % per_epoch), D::Buffer::default());
            let classes = problem.spec.schema.classes;
            problem.device.upload(&setup.objective.targets(seeds), classes, &mut targets)?;
            Ok((fetched, problem.inputs.take_hits(), targets))
        };
        let loader = Loader::new(problem, &*sampler, &self.model, Some(&self.orders))
            .with(resident.as_deref());
        let mut unread = Unread::new(after);
        let end = steps.end;
        let lag = if resident.is_some() { GPU_LAG } else { 0 };
        let ahead =
            loader.for_each(steps, request, fetch, |number, blocks, (fetched, hits, targets)| {
                let (seeds, waited) = (schedule.global(number % per_epoch), ranks.seconds());
                let (weight, input_nodes) =
                    (setup.objective.weight(seeds), blocks[0].sources.iter().sum());
                let results = self.step(number, (blocks, fetched), (&targets, weight), &mut own)?;
                own.exchange += ranks.seconds() - waited;
                let step = Step { number, seeds, weight, input_nodes, hits, ..Step::default() };
                unread.push(step, results);
                let every = setup.settings().checkpoint_every;
                let is_saved = every.is_some_and(|every| (number + 1).is_multiple_of(every));
                unread.read(self, if is_saved || number + 1 == end { 0 } else { lag })?;
                problem.context.check_stop_together()
            });
        // What is saved after an interruption must count every step.
        if ahead.as_ref().is_err_and(|it| it.kind() == ErrorKind::Interrupted) {
            unread.read(self, 0)?;
        }
        let ahead = ahead?;
        Ok(Profile { sample: ahead.sample, load: ahead.load, wait: ahead.wait, ..own })
    }

    /// Adds the validation nodes to rank 0's `scorer`, sampled as in training but the same way each time.
    pub fn validate_sampled(&mut self, scorer: &mut Scorer) -> Result {
        let (setup, problem, settings) = (self.setup, &self.setup.problem, self.setup.settings());
        let nodes = setup.task.split(Split::Valid)?.to_vec();
        let schedule = Schedule::new(problem, nodes, settings.batch_size);
        let request = |number| Request {
            node_type: problem.spec.schema.target,
            seeds: schedule.own(number),
            // One step for all batches: a node's sample then does not depend on the batch size.
            draw: Draw { key: Key::new(Purpose::Validate, settings.seed), step: 0 },
            fanouts: &problem.spec.fanouts,
            first_layer: 0,
        };
        let (sampler, batches) = (sampler(setup), schedule.batches());
        let resident = self.resident.clone();
        Loader::new(problem, &*sampler, &self.model, None).with(resident.as_deref()).for_each(
            0..batches,
            request,
            |_, block| fetch(problem, resident.as_deref(), block, None),
            |number, blocks, fetched| {
                let logits = self.forward(blocks, fetched)?;
                scorer.add(schedule.global(number), &logits, setup.task.labels());
                problem.context.advance("validating", number + 1, batches, None)?;
                problem.context.check_stop_together()
            },
        )?;
        Ok(())
    }
}
