//! The plainest forecast: that a node's next label is the mean of its earlier ones.

use std::collections::HashMap;

use graphmill_dataset::{Labels, Split, Time};

use super::interface::Task;
use crate::Result;
use crate::config::training_period;

/// Each node has a sum for each class or target, so there must be few.
const MAX_WIDTH: usize = 64;

/// The sum and the number of some known labels, for each class or target.
#[derive(Clone)]
struct Sums(Vec<(f64, f64)>);

impl Sums {
    fn add(&mut self, labels: Labels<'_>, example: u32) {
        let first = example as usize * self.0.len();
        for (place, (sum, count)) in self.0.iter_mut().enumerate() {
            let value = match labels {
                Labels::Classes(classes) => {
                    Some(f64::from(classes[example as usize] as usize == place))
                }
                Labels::Flags { values, .. } => {
                    Some(f64::from(values[first + place])).filter(|&it| it >= 0.0)
                }
                Labels::Amounts { values, .. } => {
                    Some(values[first + place]).filter(|it| !it.is_nan())
                }
            };
            *sum += value.unwrap_or(0.0);
            *count += f64::from(value.is_some());
        }
    }

    fn mean(&self, place: usize) -> Option<f64> {
        let (sum, count) = self.0[place];
        (count > 0.0).then(|| sum / count)
    }
}

/// Answers for timed examples. A label counts once its horizon has passed, whatever its split. A
/// node that has none by then gets the mean of all.
pub(crate) struct PastMeans<'a> {
    task: &'a dyn Task,
    labels: Labels<'a>,
    width: usize,
    /// How long after its time a label is known.
    delay: Time,
    as_of: Option<Time>,
}

impl<'a> PastMeans<'a> {
    /// `None` unless the examples of `task` are timed ones. No label that is known only after
    /// `as_of` counts.
    pub fn of(task: &'a dyn Task, as_of: Option<Time>) -> Result<Option<Self>> {
        let is_fit = |it: &&graphmill_dataset::Task| {
            it.examples.timed().is_some() && it.classes <= MAX_WIDTH
        };
        let Some(stored) = task.dataset().task().filter(is_fit) else { return Ok(None) };
        // The unit is the horizon, or else the usual gap between the examples' times.
        let delay = training_period(task.dataset())?.map(|training| training.unit);
        Ok(delay.map(|delay| Self {
            task,
            labels: stored.labels(),
            width: stored.classes,
            delay,
            as_of,
        }))
    }

    /// Shows `visit` each labelled example of `split`, and its answer in the form of a model's output.
    pub fn for_each(&self, split: Split, mut visit: impl FnMut(u32, &[f32])) -> Result {
        let meaning = self.task.meaning();
        let time = |&example: &u32| meaning.time(example).unwrap_or(Time::MAX);
        let labelled = |splits: &[Split]| -> Result<Vec<u32>> {
            let mut examples = Vec::new();
            for &split in splits {
                examples.extend(
                    self.task.examples(split)?.iter().filter(|&&it| self.task.is_labelled(it)),
                );
            }
            examples.sort_by_key(time);
            Ok(examples)
        };
        let nothing = Sums(vec![(0.0, 0.0); self.width]);
        let mut of_all = nothing.clone();
        let mut of_nodes = HashMap::new();
        let mut earlier = labelled(&Split::ALL)?.into_iter().peekable();
        for example in labelled(&[split])? {
            let now = time(&example).min(self.as_of.unwrap_or(Time::MAX));
            while let Some(known) = earlier.next_if(|it| time(it).saturating_add(self.delay) <= now)
            {
                of_all.add(self.labels, known);
                of_nodes
                    .entry(meaning.node(known))
                    .or_insert_with(|| nothing.clone())
                    .add(self.labels, known);
            }
            let own = of_nodes.get(&meaning.node(example)).unwrap_or(&nothing);
            let mean = |place| own.mean(place).or(of_all.mean(place)).unwrap_or(0.0);
            visit(
                example,
                &self.task.output_of_means(&(0..self.width).map(mean).collect::<Vec<_>>()),
            );
        }
        Ok(())
    }
}
