//! Everything that training decides before its first step, and how it tells the user.

use graphmill_dataset::{Split, Task};
use graphmill_kernels::Device;
use graphmill_models::{Model, Role};
use graphmill_sample::{Draw, Fanout, Key, Purpose};

use crate::batch::Schedule;
use crate::config::{ClassWeights, Eval, Norm, Options, Settings};
use crate::data::{Data, Problem, choose_encodings, place};
use crate::run::Record;
use crate::runtime::Context;
use crate::task::{ClassCounts, Objective};
use crate::{Error, Result};

/// At most this many training nodes are checked for incoming edges.
const CHECKED_NODES: usize = 10_000;

/// A [`Problem`] with its labels and settings.
pub(crate) struct Setup<'a, D: Device> {
    pub problem: Problem<'a, D>,
    pub record: Record,
    pub task: &'a Task,
    pub objective: Objective<'a>,
    train: &'a [u32],
}

impl<'a, D: Device> Setup<'a, D> {
    /// `approve` sees the settings before any long work starts.
    pub fn new(
        context: &'a Context,
        device: &'a D,
        data: &'a Data,
        options: &Options,
        approve: impl FnOnce(&Settings) -> Result,
    ) -> Result<Self> {
        let dataset = &data.dataset;
        let nothing_to_learn =
            |why| Error::in_file(&data.origin, format!("{why}, so there is nothing to train on"));
        let task = dataset.task().ok_or_else(|| nothing_to_learn("the graph has no labels"))?;
        let train = task.split(Split::Train)?;
        if train.is_empty() {
            return Err(nothing_to_learn("the training split is empty"));
        }
        let counts = ClassCounts::new(task, train);
        let settings = Settings::resolve(
            options,
            dataset,
            task,
            counts.rare_class().is_some(),
            context.ranks().size(),
        )?;
        if settings.drop_last && train.len() < settings.batch_size {
            return Err(Error::usage(format!(
                "--drop-last leaves no batch: there are {} training nodes; lower --batch-size",
                train.len()
            )));
        }
        if context.storage().temp_dir.is_some()
            && settings.no_test
            && settings.eval != Some(Eval::Exact)
        {
            return Err(Error::usage(
                "--temp-dir is for exact inference; this run has no test and no exact validation",
            ));
        }
        approve(&settings)?;
        let place = place(context, dataset, &settings)?;
        let encodings = choose_encodings(context, dataset, &settings, place)?;
        let objective = Objective::new(task, &counts, settings.class_weights);
        let record = Record::new(data, task, settings, encodings, counts.rare_class());
        let problem = Problem::placed(context, device, dataset, &record, place)?;
        let setup = Self { problem, record, task, objective, train };
        setup.warn_of_oddities(options)?;
        if counts.occurring() < 2 {
            context
                .warn("all training nodes have the same label, so there is nothing to tell apart");
        }
        Ok(setup)
    }

    pub fn settings(&self) -> &Settings {
        &self.record.settings
    }

    pub fn steps_per_epoch(&self) -> u64 {
        let (nodes, size) = (self.train.len(), self.settings().batch_size);
        (if self.settings().drop_last { nodes / size } else { nodes.div_ceil(size) }) as u64
    }

    /// The step at which training ends, unless patience runs out first.
    pub fn last_step(&self) -> u64 {
        let of_epochs = self.settings().epochs.unwrap_or(u32::MAX) as u64 * self.steps_per_epoch();
        of_epochs.min(self.settings().max_steps.unwrap_or(u64::MAX))
    }

    /// Refuses a `--log-every` or `--test-every` that the run is too short for. One that is kept in
    /// a folder can be made longer, so it only gets a warning.
    pub fn check_intervals(&self, is_kept: bool) -> Result {
        let check = |flag: &str, every: Option<u64>, length: u64, unit: &str| {
            let Some(every) = every.filter(|&every| every > length) else { return Ok(()) };
            let length = counted(length, unit);
            let problem = format!("{flag} {every} has no effect on a run of {length}");
            if !is_kept {
                return Err(Error::usage(problem));
            }
            self.problem.context.warn(format!("{problem}, until --resume makes it longer"));
            Ok(())
        };
        let steps = self.last_step();
        let epochs = steps.div_ceil(self.steps_per_epoch());
        check("--log-every", self.settings().log_every, steps, "step")?;
        check("--test-every", self.settings().test_every.map(u64::from), epochs, "epoch")
    }

    /// The training nodes in the order of one epoch, counted from 0.
    pub fn shuffled(&self, epoch: u64) -> Vec<u32> {
        let mut nodes = self.train.to_vec();
        Key::new(Purpose::Shuffle, self.settings().seed).with(epoch).shuffle(&mut nodes);
        nodes
    }

    /// The batches of one epoch.
    pub fn schedule(&self, epoch: u64) -> Schedule<'_, D> {
        Schedule::new(&self.problem, self.shuffled(epoch), self.settings().batch_size)
    }

    /// The randomness of a step's sample.
    pub fn draw(&self, step: u64) -> Draw {
        Draw { key: Key::new(Purpose::Sample, self.settings().seed), step }
    }

    fn warn_of_oddities(&self, options: &Options) -> Result {
        let Problem { context, spec, .. } = &self.problem;
        let checked = self.train.iter().step_by(self.train.len().div_ceil(CHECKED_NODES));
        let degrees = self.problem.in_degrees(&checked.copied().collect::<Vec<_>>())?;
        let percent = 100 * degrees.iter().filter(|&&it| it == 0).count() / degrees.len();
        if percent > 50 {
            context.warn(format!(
                "{percent}% of the training nodes have no incoming edge, so the model sees only \
                 their own features; if the edges point away from them, import with --undirected"
            ));
        }
        for split in [Split::Valid, Split::Test] {
            let nodes = self.task.split(split).unwrap_or_default();
            let shared = self.train.iter().filter(|node| nodes.binary_search(node).is_ok()).count();
            if shared > 0 {
                context.warn(format!(
                    "{shared} {split} nodes are training nodes too, which flatters that score"
                ));
            }
        }
        let shapes_hidden_layers =
            options.hidden.is_some() || options.dropout.is_some() || options.norm.is_some();
        if spec.fanouts.len() == 1 && shapes_hidden_layers {
            context.warn("one fan-out makes one layer, so there is no hidden layer for --hidden, --dropout or --norm");
        }
        Ok(())
    }

    pub fn announce_model(&self, model: &Model<D>) {
        let (context, settings) = (self.problem.context, self.settings());
        let Settings { hidden, dropout, .. } = settings;
        let used = model.parameters().iter().filter(|it| it.role != Role::Unused);
        let parameters: usize = used.map(|it| it.size()).sum();
        let mut line = format!("model     {}", settings.model);
        let has_hidden = model.depth() > 1;
        add(
            &mut line,
            Some(match has_hidden {
                true => format!("{} layers, hidden {hidden}", model.depth()),
                false => "1 layer".into(),
            }),
        );
        add(&mut line, settings.heads.map(|heads| format!("{heads} heads")));
        add(&mut line, (has_hidden && settings.norm == Norm::Layer).then(|| "layer norm".into()));
        add(&mut line, has_hidden.then(|| format!("dropout {dropout}")));
        context.note(format!("{line}: {parameters} parameters"));

        let mut line = format!("sampler   {}", settings.sampler);
        add(
            &mut line,
            (settings.layer_dependency == Some(true)).then(|| "layer dependency".into()),
        );
        add(
            &mut line,
            settings
                .batch_dependency
                .filter(|&it| it > 1)
                .map(|it| format!("batch dependency {it}")),
        );
        context.note(format!("{line}: {}", self.hops().join(", ")));

        if let ranks @ 2.. = context.ranks().size() {
            let data = if self.problem.parts().is_some() { "one part" } else { "the whole graph" };
            let share = settings.batch_size.div_ceil(ranks);
            context.note(format!(
                "ranks     {ranks}, each with {data} and up to {share} seed nodes per batch"
            ));
        }
    }

    pub fn announce_training(&self) {
        let (context, settings) = (self.problem.context, self.settings());
        let Settings { batch_size, lr, weight_decay, seed, metric, .. } = settings;
        let (steps, epochs) =
            (self.steps_per_epoch(), self.last_step().div_ceil(self.steps_per_epoch()));
        let (epochs, steps) = (counted(epochs, "epoch"), counted(steps, "step"));
        let mut line = format!("training  {epochs}, {steps} per epoch, batch size {batch_size}");
        add(&mut line, settings.max_steps.map(|it| format!("at most {it} steps")));
        add(&mut line, settings.patience.map(|it| format!("patience {it}")));
        add(
            &mut line,
            (settings.class_weights == ClassWeights::Balanced)
                .then(|| "balanced class weights".into()),
        );
        let threads = counted(context.threads() as u64, "thread");
        let each = if context.ranks().size() > 1 { " per rank" } else { "" };
        context.note(format!(
            "{line}, lr {lr}, weight decay {weight_decay}, seed {seed}, {threads}{each}"
        ));
        context.note(match (settings.eval, settings.eval_every) {
            (None, _) => format!("metric    {metric}, no validation"),
            (Some(eval), 1) => format!("metric    {metric}, {eval} validation each epoch"),
            (Some(eval), every) => {
                format!("metric    {metric}, {eval} validation every {every} epochs")
            }
        });
    }

    /// Which hop gets which fan-out, in words.
    fn hops(&self) -> Vec<String> {
        let Problem { dataset, spec, .. } = &self.problem;
        let count = |fanout| match fanout {
            Fanout::All => "all".into(),
            Fanout::AtMost(most) => most.to_string(),
        };
        let hops = spec.fanouts.iter().zip(&self.settings().num_neighbors).enumerate();
        let describe = |(hop, (fanouts, &usual)): (usize, (&Vec<Fanout>, &i32))| {
            let usual = u32::try_from(usual).map_or(Fanout::All, Fanout::AtMost);
            let others = fanouts.iter().enumerate().filter(|(_, it)| **it != usual);
            let others: Vec<_> =
                others.map(|(id, &it)| format!("{} {}", dataset.triplet(id), count(it))).collect();
            let others =
                if others.is_empty() { String::new() } else { format!(" ({})", others.join(", ")) };
            match hop {
                0 => format!("{} neighbours{others} of the seed nodes", count(usual)),
                _ => format!("{}{others} at hop {}", count(usual), hop + 1),
            }
        };
        hops.map(describe).collect()
    }
}

fn add(line: &mut String, part: Option<String>) {
    line.extend(part.map(|part| format!(", {part}")));
}

fn counted(count: u64, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}
