//! The one place where the kind of a data set's labels chooses an implementation of [`Task`].

use graphmill_dataset::{Dataset, Task as StoredTask, TaskKind};

use super::classification::Classification;
use super::interface::{Task, TaskSurvey};
use super::record::TaskRecord;
use crate::Result;

/// Looks at the training examples of `dataset`, whose labels are `stored`.
pub(crate) fn survey_task(dataset: &Dataset, stored: &StoredTask) -> Result<TaskSurvey> {
    match stored.kind {
        TaskKind::Multiclass | TaskKind::Multilabel => Classification::survey(dataset, stored),
    }
}

/// The task of a run, on labels that do not [differ](TaskRecord::difference) from its `record`.
pub(crate) fn open_task<'a>(record: &TaskRecord, stored: &'a StoredTask) -> Box<dyn Task + 'a> {
    match record.kind {
        TaskKind::Multiclass | TaskKind::Multilabel => {
            Box::new(Classification::new(record, stored))
        }
    }
}
