//! What a run stores of its task, so that the model's output can be read without the labels.

use graphmill_dataset::{Dataset, MAX_CLASSES, Task as StoredTask, TaskKind};
use serde::{Deserialize, Serialize};

/// The part of `run.json` that says what the model predicts.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct TaskRecord {
    pub node_type: String,
    pub kind: TaskKind,
    pub classes: usize,
    pub class_names: Option<Vec<String>>,
    /// Of two classes, the one that the ranking metrics look for.
    pub positive_class: Option<usize>,
}

impl TaskRecord {
    /// Whether a node can have several labels.
    pub fn is_multilabel(&self) -> bool {
        self.kind == TaskKind::Multilabel
    }

    /// The user's name for a class.
    pub fn class_name(&self, class: usize) -> String {
        self.class_names.as_ref().map_or_else(|| class.to_string(), |names| names[class].clone())
    }

    /// Whether the fields agree with each other, as they do unless the file is damaged.
    pub fn is_consistent(&self) -> bool {
        (1..=MAX_CLASSES).contains(&self.classes)
            && self.class_names.iter().all(|names| names.len() == self.classes)
            && self.positive_class.is_none_or(|class| class < self.classes)
    }

    /// Says how the labels of `dataset` fail to mean what those of training meant, if they do.
    pub fn difference(&self, dataset: &Dataset, stored: &StoredTask) -> Option<String> {
        let Self { node_type, kind, classes, class_names, .. } = self;
        let labelled = &dataset.node_types()[stored.node_type].name;
        // A newer graph may lack the last classes, but a row of labels must be as long as it was.
        let classes_fit = if self.is_multilabel() {
            stored.classes == *classes
        } else {
            stored.classes <= *classes
        };
        if labelled != node_type {
            Some(format!("its labels are on '{labelled}', and the model predicts '{node_type}'"))
        } else if stored.kind != *kind {
            Some(
                format!("its task is {:?}, and the model's is {kind:?}", stored.kind)
                    .to_lowercase(),
            )
        } else if !classes_fit {
            Some(format!("it has {} classes, and the model has {classes}", stored.classes))
        } else if stored.class_names != *class_names {
            let text = "its classes have other names, or another order, than those that the model was trained on";
            Some(text.into())
        } else {
            None
        }
    }
}
