//! The one place where the kind of a data set's labels chooses an implementation of [`Task`].

use graphmill_dataset::{Dataset, Labels, Task as StoredTask};

use super::classification::{ByClass, ClassLabels, Classification};
use super::interface::{Task, TaskSurvey};
use super::record::TaskRecord;
use super::regression::{Amounts, ByTarget, Regression};
use crate::Result;

/// A data set's labels, as the task that they are for takes them.
enum Kind<'a> {
    Classification(ClassLabels<'a>),
    Regression(Amounts<'a>),
}

impl<'a> Kind<'a> {
    fn of(stored: &'a StoredTask) -> Self {
        match stored.labels() {
            Labels::Classes(classes) => Self::Classification(ClassLabels::Classes(classes)),
            Labels::Flags { values, width } => {
                Self::Classification(ClassLabels::Flags { values, width })
            }
            Labels::Amounts { values, width } => Self::Regression(Amounts { values, width }),
        }
    }
}

/// Looks at the training examples of `dataset`, whose labels are `stored`.
pub(crate) fn survey_task(dataset: &Dataset, stored: &StoredTask) -> Result<TaskSurvey> {
    match Kind::of(stored) {
        Kind::Classification(labels) => Classification::survey(dataset, stored, labels),
        Kind::Regression(amounts) => Regression::survey(dataset, stored, amounts),
    }
}

/// The task of a run, on labels that do not [differ](TaskRecord::difference) from its `record`.
pub(crate) fn open_task<'a>(
    record: &TaskRecord,
    dataset: &'a Dataset,
    stored: &'a StoredTask,
) -> Box<dyn Task + 'a> {
    match Kind::of(stored) {
        Kind::Classification(labels) => {
            Box::new(Classification::new(record, dataset, stored, labels))
        }
        Kind::Regression(amounts) => Box::new(Regression::new(record, dataset, stored, amounts)),
    }
}

/// What the report shows of the predictions for one kind of task.
pub(crate) enum Detail<'a> {
    Classes(ByClass<'a>),
    Targets(ByTarget<'a>),
}

impl<'a> Detail<'a> {
    /// With nothing predicted yet for `examples`.
    pub(super) fn new(record: &'a TaskRecord, stored: &'a StoredTask, examples: &[u32]) -> Self {
        match Kind::of(stored) {
            Kind::Classification(labels) => Self::Classes(ByClass::new(record, labels, examples)),
            Kind::Regression(amounts) => {
                Self::Targets(ByTarget::new(amounts, &record.scales, examples))
            }
        }
    }

    pub(super) fn add(&mut self, example: u32, output: &[f32]) {
        match self {
            Self::Classes(by_class) => by_class.add(example, output),
            Self::Targets(by_target) => by_target.add(example, output),
        }
    }
}
