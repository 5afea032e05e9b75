//! What a run learns: labels on nodes, or links. The loop of training sees both through this.

use graphmill_batches::{ExampleList, Examples, Share};
use graphmill_dataset::Split;
use graphmill_kernels::{Device, Loss, PairLoss};
use graphmill_models::{Model, PairBatch};

use crate::Result;
use crate::config::Settings;
use crate::data::BoundData;
use crate::infer::Judged;
use crate::run::{Learned, RunRecord};
use crate::task::links::{LinkExamples, Links, Neighbors, Unscored};
use crate::task::{Objective, Scorer, Task, TaskRecord, open_task};

pub(crate) enum Goal<'a> {
    Nodes(NodeGoal<'a>),
    Links(LinkExamples<'a>),
}

pub(crate) struct NodeGoal<'a> {
    pub task: Box<dyn Task + 'a>,
    pub record: TaskRecord,
    /// The training examples, in ascending order.
    pub train: &'a [u32],
}

impl<'a> Goal<'a> {
    /// That of a run, on the data that its `record` was made from.
    pub fn open<D: Device>(record: &RunRecord, bound: &BoundData<'a, D>) -> Result<Self> {
        let dataset = bound.dataset;
        match &record.learned {
            Learned::Nodes(task) => {
                let stored = dataset.task().expect("the record is that of its labels");
                let train = stored.split(Split::Train)?;
                Ok(Self::Nodes(NodeGoal {
                    task: open_task(task, dataset, stored),
                    record: task.clone(),
                    train,
                }))
            }
            Learned::Links(task) => {
                let Settings { links: settings, seed, .. } = record.settings;
                let settings = settings.expect("the settings are those of links");
                let links = Links::new(task, dataset)?;
                let neighbors = Neighbors::if_read(bound, &links)?;
                Ok(Self::Links(LinkExamples::new(links, settings, neighbors, seed)))
            }
        }
    }

    /// `None` if the task is on links.
    pub fn nodes(&self) -> Option<&NodeGoal<'a>> {
        match self {
            Self::Nodes(nodes) => Some(nodes),
            Self::Links(_) => None,
        }
    }

    pub fn meaning(&self) -> &dyn Examples {
        match self {
            Self::Nodes(nodes) => nodes.task.meaning(),
            Self::Links(examples) => examples,
        }
    }

    pub fn training_examples(&self) -> ExampleList<'a> {
        match self {
            Self::Nodes(nodes) => ExampleList::Listed(nodes.train),
            Self::Links(examples) => ExampleList::Below(examples.train().len() as u32),
        }
    }

    /// A scorer of training batches under `settings` that has seen nothing yet.
    pub fn scorer(&self, settings: &Settings) -> Box<dyn Scorer + '_> {
        match self {
            Self::Nodes(nodes) => nodes.task.scorer(settings.metric),
            Self::Links(_) => Box::new(Unscored),
        }
    }

    pub fn teacher(&self, settings: &Settings) -> Result<Teacher<'_>> {
        Ok(match self {
            Self::Nodes(nodes) => Teacher::Labels(nodes.task.objective(settings)?),
            Self::Links(examples) => Teacher::Links(examples),
        })
    }
}

/// `model`, to be scored on the links that `examples` are the training pairs of.
pub(super) fn judged<'a, D: Device>(
    bound: &'a BoundData<'a, D>,
    model: &'a Model<D>,
    examples: &'a LinkExamples<'a>,
) -> Judged<'a, D> {
    Judged { bound, model, links: &examples.links, neighbors: examples.neighbors.as_ref() }
}

/// Says what the outputs of a batch are compared with.
pub(crate) enum Teacher<'a> {
    Labels(Box<dyn Objective + 'a>),
    Links(&'a LinkExamples<'a>),
}

/// What it says of one rank's share of a batch.
pub(crate) enum Targets<D: Device> {
    /// A row for each example.
    Labels(Loss, D::Buffer),
    Pairs(PairLoss, Box<PairBatch<D>>),
}

impl Teacher<'_> {
    /// The sum of the weights of `examples`, by which their summed loss is divided.
    pub fn weight(&self, examples: &[u32]) -> f64 {
        match self {
            Self::Labels(objective) => objective.weight(examples),
            Self::Links(_) => examples.len() as f64,
        }
    }

    pub fn targets<D: Device>(
        &self,
        bound: &BoundData<'_, D>,
        share: Share<'_>,
    ) -> Result<Targets<D>> {
        let BoundData { device, spec, .. } = bound;
        match self {
            Self::Labels(objective) => {
                let mut rows = D::Buffer::default();
                device.upload(&objective.targets(share.own), spec.schema.outputs, &mut rows)?;
                Ok(Targets::Labels(objective.loss(), rows))
            }
            Self::Links(examples) => {
                let decoder = spec.extras.decoder.as_ref().expect("a model of links has a decoder");
                let history = bound.history.as_ref().filter(|_| decoder.evidence > 0);
                let past = history.map(|history| history.past(bound.dataset));
                let pairs =
                    PairBatch::load(*device, decoder, examples.pairs(share, past.as_ref())?)?;
                Ok(Targets::Pairs(examples.settings.pair_loss(), Box::new(pairs)))
            }
        }
    }
}
