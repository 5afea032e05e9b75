//! Sampling batches before their time, only to learn which rows they will read.

use graphmill_base::{Key, Purpose};
use graphmill_features::{Demand, InputNodes};
use graphmill_sample::{Draw, Seeds};

use crate::epochs::Epochs;
use crate::schedule::Schedule;

/// An epoch that no training reaches.
const TRIAL_EPOCH: u64 = u64::MAX;

type SampleInputs<'a, E> = Box<dyn FnMut(&Seeds, Draw) -> Result<InputNodes, E> + Send + 'a>;

/// Tells caches what the batches of some [`Epochs`] read.
pub struct Scout<'a, E> {
    epochs: Epochs<'a>,
    sample: SampleInputs<'a, E>,
    /// The epoch that it last looked into, with its schedule.
    current: Option<(u64, Schedule)>,
}

impl<'a, E> Scout<'a, E> {
    /// `sample` draws a batch as the real one will be drawn, and gives the nodes that it reads.
    pub fn new(
        epochs: Epochs<'a>,
        sample: impl FnMut(&Seeds, Draw) -> Result<InputNodes, E> + Send + 'a,
    ) -> Self {
        Self { epochs, sample: Box::new(sample), current: None }
    }

    /// The nodes that `step` will read. The cache on disk keeps the rows that are read soonest.
    pub fn input_nodes(&mut self, step: u64) -> Result<InputNodes, E> {
        let Self { epochs, sample, current } = self;
        let epoch = epochs.epoch_of(step);
        current.take_if(|(earlier, _)| *earlier != epoch);
        let (_, schedule) = current.get_or_insert_with(|| (epoch, epochs.schedule(epoch)));
        let share = schedule.share(epochs.batch_of(step), epochs.draw(step));
        sample(&epochs.meaning.seeds(share), share.draw)
    }

    /// Adds some trial batches to `demand`. On parts, all ranks call this together. There must be at
    /// least one batch in an epoch.
    pub fn try_out<'o>(&mut self, mut demand: Demand<'o>) -> Result<Demand<'o>, E> {
        // Without shuffling, the first batches would say little about the later ones.
        let schedule = Epochs { shuffle: true, ..self.epochs }.schedule(TRIAL_EPOCH);
        for trial in 0..Demand::BATCHES {
            // Training never makes this draw.
            let draw = Draw { key: Key::new(Purpose::Foresee, trial), step: 0 };
            let seeds = self.epochs.meaning.seeds(schedule.share(trial % schedule.batches(), draw));
            demand.add(&(self.sample)(&seeds, draw)?);
        }
        Ok(demand)
    }
}
