//! Node classification as a [`Task`].

use graphmill_dataset::{Dataset, Split, Task as StoredTask, TaskKind};

use super::labels::ClassLabels;
use super::metrics::ClassScorer;
use super::objective::{ClassCounts, CrossEntropy};
use crate::Result;
use crate::config::{ClassWeights, Metric, Settings, TaskDefaults};
use crate::data::Meaning;
use crate::task::interface::{Objective, Task, TaskSurvey, Trivial};
use crate::task::record::TaskRecord;
use crate::task::scorer::Scorer;

/// The labelled nodes of a data set.
pub(crate) struct Classification<'a> {
    stored: &'a StoredTask,
    meaning: Meaning<'a>,
    dataset: &'a Dataset,
    labels: ClassLabels<'a>,
    /// The model's, of which a newer graph may lack the last.
    classes: usize,
    positive_class: Option<usize>,
}

impl<'a> Classification<'a> {
    pub fn new(
        record: &TaskRecord,
        dataset: &'a Dataset,
        stored: &'a StoredTask,
        labels: ClassLabels<'a>,
    ) -> Self {
        Self {
            stored,
            dataset,
            meaning: Meaning::of_task(dataset, stored),
            labels,
            classes: record.classes,
            positive_class: record.positive_class,
        }
    }

    /// Counts the classes of the training nodes, and chooses the defaults that suit them.
    pub fn survey(
        dataset: &Dataset,
        stored: &StoredTask,
        labels: ClassLabels<'_>,
    ) -> Result<TaskSurvey> {
        let counts = ClassCounts::new(labels, stored.classes, stored.split(Split::Train)?);
        let rare_class = counts.rare_class();
        let is_binary = stored.kind == TaskKind::Multiclass && stored.classes == 2;
        let positive_class = rare_class.or(is_binary.then_some(1));
        let record = TaskRecord { positive_class, ..TaskRecord::of(dataset, stored) };
        let (metric, class_weights) = match rare_class {
            _ if record.is_multilabel() => (Metric::RocAuc, ClassWeights::None),
            // A forecast is used to rank, and its classes' shares drift with time.
            _ if is_binary && dataset.has_history() => (Metric::RocAuc, ClassWeights::None),
            // Always answering with the common class would get a high accuracy.
            Some(_) => (Metric::AveragePrecision, ClassWeights::Balanced),
            None => (Metric::Accuracy, ClassWeights::None),
        };
        let mut warnings = Vec::new();
        if counts.occurring() < 2 {
            warnings.push(
                "all training nodes have the same label, so there is nothing to tell apart".into(),
            );
        } else {
            warnings.extend(unseen_classes(&record, stored, labels, &counts));
        }
        Ok(TaskSurvey { record, defaults: TaskDefaults { metric, class_weights }, warnings })
    }

    fn training_counts(&self) -> Result<ClassCounts> {
        Ok(ClassCounts::new(self.labels, self.classes, self.stored.split(Split::Train)?))
    }
}

/// A warning, if validation or test nodes are in classes that no training node is in.
fn unseen_classes(
    record: &TaskRecord,
    stored: &StoredTask,
    labels: ClassLabels<'_>,
    train: &ClassCounts,
) -> Option<String> {
    let mut unseen: Vec<_> = (0..record.classes).filter(|&it| train.members(it) == 0).collect();
    if unseen.is_empty() {
        return None;
    }
    // A damaged split is reported by whatever scores it.
    let held_out = [Split::Valid, Split::Test]
        .map(|it| ClassCounts::new(labels, record.classes, stored.split(it).unwrap_or_default()));
    unseen.retain(|&class| held_out.iter().any(|counts| counts.members(class) > 0));
    let name = record.class_name(*unseen.first()?);
    let others = match unseen.len() - 1 {
        0 => String::new(),
        more => format!(" and {more} more"),
    };
    Some(format!(
        "validation or test nodes are in the class {name:?}{others}, and no training node is; the \
         model cannot learn to predict that, so import with another split"
    ))
}

impl Task for Classification<'_> {
    fn meaning(&self) -> &Meaning<'_> {
        &self.meaning
    }

    fn dataset(&self) -> &Dataset {
        self.dataset
    }

    /// The logits whose probabilities are those shares, or all but.
    fn output_of_means(&self, shares: &[f64]) -> Vec<f32> {
        let logarithm = |share: f64| (share + 1e-9).ln() as f32;
        let logit = |&share: &f64| match self.labels {
            ClassLabels::Classes(_) => logarithm(share),
            ClassLabels::Flags { .. } => logarithm(share) - logarithm(1.0 - share),
        };
        let mut logits: Vec<_> = shares.iter().map(logit).collect();
        logits.resize(self.classes, logarithm(0.0));
        logits
    }

    fn examples(&self, split: Split) -> Result<&[u32]> {
        Ok(self.stored.split(split)?)
    }

    fn is_labelled(&self, node: u32) -> bool {
        self.labels.is_known(node)
    }

    fn output_width(&self) -> usize {
        self.classes
    }

    fn objective(&self, settings: &Settings) -> Result<Box<dyn Objective + '_>> {
        let counts = self.training_counts()?;
        Ok(Box::new(CrossEntropy::new(self.labels, self.classes, &counts, settings.class_weights)))
    }

    fn scorer(&self, metric: Metric) -> Box<dyn Scorer + '_> {
        Box::new(ClassScorer::new(metric, self.classes, self.positive_class, self.labels))
    }

    fn trivial(&self, _: Metric) -> Result<Trivial> {
        let answer = match self.labels {
            ClassLabels::Classes(_) => "the commonest class",
            ClassLabels::Flags { .. } => "the commoner value of each label",
        };
        Ok(Trivial { answer, output: self.training_counts()?.prior_logits() })
    }
}
