//! Node classification as a [`Task`].

use graphmill_batches::Examples;
use graphmill_cluster::Owners;
use graphmill_dataset::{Dataset, Split, Task as StoredTask, TaskKind};
use graphmill_sample::Seeds;

use super::metrics::ClassScorer;
use super::objective::{ClassCounts, CrossEntropy};
use crate::Result;
use crate::config::{ClassWeights, Metric, Settings, TaskDefaults};
use crate::task::interface::{Objective, Task, TaskSurvey};
use crate::task::record::TaskRecord;
use crate::task::scorer::Scorer;

/// The labelled nodes of a data set.
pub(crate) struct Classification<'a> {
    stored: &'a StoredTask,
    /// The model's, of which a newer graph may lack the last.
    classes: usize,
    positive_class: Option<usize>,
}

impl<'a> Classification<'a> {
    pub fn new(record: &TaskRecord, stored: &'a StoredTask) -> Self {
        Self { stored, classes: record.classes, positive_class: record.positive_class }
    }

    /// Counts the classes of the training nodes, and chooses the defaults that suit them.
    pub fn survey(dataset: &Dataset, stored: &StoredTask) -> Result<TaskSurvey> {
        let counts = ClassCounts::new(stored, stored.split(Split::Train)?);
        let rare_class = counts.rare_class();
        let is_binary = stored.kind == TaskKind::Multiclass && stored.classes == 2;
        let record = TaskRecord {
            node_type: dataset.node_types()[stored.node_type].name.clone(),
            kind: stored.kind,
            classes: stored.classes,
            class_names: stored.class_names.clone(),
            positive_class: rare_class.or(is_binary.then_some(1)),
        };
        let (metric, class_weights) = match rare_class {
            _ if record.is_multilabel() => (Metric::RocAuc, ClassWeights::None),
            // Always answering with the common class would get a high accuracy.
            Some(_) => (Metric::AveragePrecision, ClassWeights::Balanced),
            None => (Metric::Accuracy, ClassWeights::None),
        };
        let mut warnings = Vec::new();
        if counts.occurring() < 2 {
            warnings
                .push("all training nodes have the same label, so there is nothing to tell apart");
        }
        Ok(TaskSurvey { record, defaults: TaskDefaults { metric, class_weights }, warnings })
    }
}

impl Examples for Classification<'_> {
    fn seeds(&self, nodes: &[u32]) -> Seeds {
        Seeds::of_type(self.stored.node_type, nodes)
    }

    fn owner(&self, node: u32, owners: Owners<'_>) -> usize {
        owners.of(self.stored.node_type)(node)
    }
}

impl Task for Classification<'_> {
    fn examples(&self, split: Split) -> Result<&[u32]> {
        Ok(self.stored.split(split)?)
    }

    fn is_labelled(&self, node: u32) -> bool {
        self.stored.labels().is_known(node)
    }

    fn output_width(&self) -> usize {
        self.classes
    }

    fn objective(&self, settings: &Settings) -> Result<Box<dyn Objective + '_>> {
        Ok(Box::new(CrossEntropy::new(self.stored, settings.class_weights)?))
    }

    fn scorer(&self, metric: Metric) -> Box<dyn Scorer + '_> {
        Box::new(ClassScorer::new(metric, self.classes, self.positive_class, self.stored.labels()))
    }
}
