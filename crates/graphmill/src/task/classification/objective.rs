//! Labels into the targets of the loss, class weights included.

use graphmill_kernels::Loss;

use super::labels::ClassLabels;
use crate::config::ClassWeights;
use crate::task::interface::Objective;

/// Below this share of the training nodes, one of two classes counts as rare.
const RARE_SHARE: f64 = 0.2;

/// How often each class occurs among some nodes: per class, or for each label its
/// negatives and then its positives.
pub(crate) struct ClassCounts {
    counts: Vec<u64>,
    is_multilabel: bool,
}

impl ClassCounts {
    pub fn new(labels: ClassLabels<'_>, classes: usize, nodes: &[u32]) -> Self {
        let is_multilabel = matches!(labels, ClassLabels::Flags { .. });
        let outcomes_per_class = if is_multilabel { 2 } else { 1 };
        let mut counts = vec![0; classes * outcomes_per_class];
        for &node in nodes {
            outcomes(labels, node, |_, outcome, _| counts[outcome] += 1);
        }
        Self { counts, is_multilabel }
    }

    /// The nodes that are in `class`.
    pub fn members(&self, class: usize) -> u64 {
        self.counts[if self.is_multilabel { 2 * class + 1 } else { class }]
    }

    /// The logits of a model that knows only these counts.
    pub fn prior_logits(&self) -> Vec<f32> {
        // One more of each keeps the logarithm finite.
        let log = |count: u64| ((count + 1) as f64).ln() as f32;
        if self.is_multilabel {
            self.counts.chunks(2).map(|outcomes| log(outcomes[1]) - log(outcomes[0])).collect()
        } else {
            self.counts.iter().copied().map(log).collect()
        }
    }

    /// The number of classes, or of outcomes of labels, that occur at all.
    pub fn occurring(&self) -> usize {
        self.counts.iter().filter(|&&count| count > 0).count()
    }

    /// The rare one, if two classes occur and one is rare. They need not be numbered 0 and 1.
    pub fn rare_class(&self) -> Option<usize> {
        let rare_below = RARE_SHARE * self.counts.iter().sum::<u64>() as f64;
        let rare = self.counts.iter().position(|&count| count > 0 && (count as f64) < rare_below);
        rare.filter(|_| !self.is_multilabel && self.occurring() == 2)
    }

    /// As scikit-learn's "balanced": all classes that occur weigh the same in total.
    fn balanced(&self) -> Vec<f32> {
        let groups = self.counts.chunks(if self.is_multilabel { 2 } else { self.counts.len() });
        let weights = groups.flat_map(|counts| {
            let present = counts.iter().filter(|&&count| count > 0).count();
            let share = counts.iter().sum::<u64>() as f64 / present.max(1) as f64;
            counts.iter().map(move |&count| (share / count.max(1) as f64) as f32)
        });
        weights.collect()
    }
}

/// Calls `visit(column, outcome, sign)` for each thing that is known about `node`, where `outcome`
/// is a position in [`ClassCounts`].
fn outcomes(labels: ClassLabels<'_>, node: u32, mut visit: impl FnMut(usize, usize, f32)) {
    match labels {
        ClassLabels::Classes(classes) => {
            if let Ok(class) = usize::try_from(classes[node as usize]) {
                visit(class, class, 1.0);
            }
        }
        ClassLabels::Flags { values, width } => {
            for (column, &flag) in values[node as usize * width..][..width].iter().enumerate() {
                match flag {
                    0 => visit(column, 2 * column, -1.0),
                    1.. => visit(column, 2 * column + 1, 1.0),
                    _ => {}
                }
            }
        }
    }
}

/// The cross-entropy over the classes, or that of each label by itself.
pub(crate) struct CrossEntropy<'a> {
    labels: ClassLabels<'a>,
    classes: usize,
    /// One for each entry of [`ClassCounts`].
    weights: Vec<f32>,
}

impl<'a> CrossEntropy<'a> {
    /// `counts` are those of the training nodes.
    pub fn new(
        labels: ClassLabels<'a>,
        classes: usize,
        counts: &ClassCounts,
        weights: ClassWeights,
    ) -> Self {
        let weights = match weights {
            ClassWeights::None => vec![1.0; counts.counts.len()],
            ClassWeights::Balanced => counts.balanced(),
        };
        Self { labels, classes, weights }
    }
}

impl Objective for CrossEntropy<'_> {
    fn loss(&self) -> Loss {
        match self.labels {
            ClassLabels::Classes(_) => Loss::Softmax,
            ClassLabels::Flags { .. } => Loss::Sigmoid,
        }
    }

    fn targets(&self, nodes: &[u32]) -> Vec<f32> {
        let mut targets = vec![0.0; nodes.len() * self.classes];
        for (&node, row) in nodes.iter().zip(targets.chunks_exact_mut(self.classes)) {
            outcomes(self.labels, node, |column, outcome, sign| {
                row[column] = sign * self.weights[outcome];
            });
        }
        targets
    }

    fn weight(&self, nodes: &[u32]) -> f64 {
        let mut total = 0.0;
        for &node in nodes {
            outcomes(self.labels, node, |_, it, _| total += f64::from(self.weights[it]));
        }
        total
    }
}

#[cfg(test)]
mod tests {
    use super::ClassCounts;

    #[test]
    fn balanced_weights_even_out_classes_or_each_label() {
        let classes = ClassCounts { counts: vec![6, 2, 0, 4], is_multilabel: false };
        assert_eq!([0, 1, 3].map(|class| classes.balanced()[class]), [4.0 / 6.0, 2.0, 1.0]);
        let labels = ClassCounts { counts: vec![8, 2, 5, 5], is_multilabel: true };
        assert_eq!(labels.balanced(), [0.625, 2.5, 1.0, 1.0]);
    }

    #[test]
    fn either_of_two_classes_can_be_the_rare_one() {
        let rare = |counts: &[u64]| {
            ClassCounts { counts: counts.into(), is_multilabel: false }.rare_class()
        };
        assert_eq!([rare(&[99, 1]), rare(&[1, 99])], [Some(1), Some(0)]);
        assert_eq!(rare(&[0, 99, 1]), Some(2));
        assert_eq!([rare(&[60, 40]), rare(&[98, 1, 1])], [None, None]);
    }
}
