//! Passes over a set of examples: the order of each, and the randomness of each step.

use graphmill_base::{Key, Purpose};
use graphmill_cluster::Owners;
use graphmill_sample::{Draw, Seeds};

use crate::schedule::{Batching, Schedule, Share};

/// What batches are made of. An example is named by a number, whose meaning only this knows.
pub trait Examples: Sync {
    /// The nodes that sampling starts from for this rank's `share` of a batch.
    fn seeds(&self, share: Share<'_>) -> Seeds;

    /// On parts, the rank that holds most of what `example` needs.
    fn owner(&self, example: u32, owners: Owners<'_>) -> usize;
}

/// The numbers of some examples.
#[derive(Clone, Copy)]
pub enum ExampleList<'a> {
    /// These.
    Listed(&'a [u32]),
    /// All below this one, which take no memory.
    Below(u32),
    /// These, which someone else has put in order and cut into batches.
    Batched {
        /// One batch after another.
        examples: &'a [u32],
        /// Where each batch ends among them, ascending.
        ends: &'a [usize],
    },
}

impl ExampleList<'_> {
    /// How many there are.
    pub fn count(self) -> usize {
        match self {
            Self::Listed(examples) | Self::Batched { examples, .. } => examples.len(),
            Self::Below(end) => end as usize,
        }
    }
}

/// The batches of epoch after epoch. Steps are counted from the start of `first_epoch`.
#[derive(Clone, Copy)]
pub struct Epochs<'a> {
    /// Which seed nodes an example stands for.
    pub meaning: &'a dyn Examples,
    /// The examples that each epoch goes through.
    pub examples: ExampleList<'a>,
    /// How they are dealt out.
    pub batching: Batching,
    /// Whether each epoch has a random order.
    pub shuffle: bool,
    /// It fixes those orders, and every sample.
    pub seed: u64,
    /// The number of the epoch that step 0 lies in.
    pub first_epoch: u64,
    /// On parts, the owners of the nodes. Examples then go to their owners where they can.
    pub parts: Option<Owners<'a>>,
}

impl Epochs<'_> {
    /// The batches in one epoch.
    pub fn steps_per_epoch(&self) -> u64 {
        match self.examples {
            ExampleList::Batched { ends, .. } => ends.len() as u64,
            examples => self.batching.batches(examples.count()),
        }
    }

    /// The examples in the order of one epoch.
    pub fn order(&self, epoch: u64) -> Vec<u32> {
        let mut order = match self.examples {
            ExampleList::Listed(examples) => examples.to_vec(),
            ExampleList::Below(end) => (0..end).collect(),
            ExampleList::Batched { examples, .. } => return examples.to_vec(),
        };
        if self.shuffle {
            Key::new(Purpose::Shuffle, self.seed).with(epoch).shuffle(&mut order);
        }
        order
    }

    /// The batches of one epoch.
    pub fn schedule(&self, epoch: u64) -> Schedule {
        let mut schedule = Schedule::new(self.order(epoch), self.batching);
        if let ExampleList::Batched { ends, .. } = self.examples {
            return schedule.cut_at(ends);
        }
        if let Some(owners) = self.parts {
            schedule.arrange(|example| self.meaning.owner(example, owners));
        }
        schedule
    }

    /// The epoch that `step` lies in.
    pub fn epoch_of(&self, step: u64) -> u64 {
        self.first_epoch.wrapping_add(step / self.steps_per_epoch())
    }

    /// Which batch of its epoch `step` takes.
    pub fn batch_of(&self, step: u64) -> u64 {
        step % self.steps_per_epoch()
    }

    /// The randomness of the sample of `step`.
    pub fn draw(&self, step: u64) -> Draw {
        let earlier_steps = self.first_epoch.wrapping_mul(self.steps_per_epoch());
        Draw { key: Key::new(Purpose::Sample, self.seed), step: earlier_steps.wrapping_add(step) }
    }
}
