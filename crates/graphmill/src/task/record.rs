//! What a run stores of its task, so that the model's output can be read without the labels.

use std::borrow::Cow;

use graphmill_dataset::{Dataset, MAX_CLASSES, Task as StoredTask, TaskKind};
use serde::{Deserialize, Serialize};

use super::calibration::Calibration;
use crate::config::{ClassWeights, Metric, Options};
use crate::data::TargetScale;
use crate::{Error, Result};

/// The part of `run.json` that says what the model predicts.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct TaskRecord {
    pub node_type: String,
    pub kind: TaskKind,
    /// The number of classes, or of a regression's targets.
    pub classes: usize,
    pub class_names: Option<Vec<String>>,
    /// Of two classes, the one that the ranking metrics look for.
    pub positive_class: Option<usize>,
    /// Of a regression, one for each target.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub scales: Vec<TargetScale>,
    /// Once a run with `--calibrate` has ended.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub calibration: Option<Calibration>,
}

impl TaskRecord {
    /// What can be said of `stored` without reading its labels.
    pub fn of(dataset: &Dataset, stored: &StoredTask) -> Self {
        Self {
            node_type: dataset.node_types()[stored.node_type].name.clone(),
            kind: stored.kind,
            classes: stored.classes,
            class_names: stored.class_names.clone(),
            positive_class: None,
            scales: Vec::new(),
            calibration: None,
        }
    }

    /// How many values the model puts out for one example.
    pub fn output_width(&self) -> usize {
        self.classes
    }

    pub fn is_regression(&self) -> bool {
        self.kind == TaskKind::Regression
    }

    /// The metrics that can score it.
    pub fn metrics(&self) -> &'static [Metric] {
        use Metric::{Accuracy, AveragePrecision, MacroF1, Mae, R2, Rmse, RocAuc};
        match self.kind {
            TaskKind::Multiclass | TaskKind::Multilabel => {
                &[Accuracy, MacroF1, RocAuc, AveragePrecision]
            }
            TaskKind::Regression => &[Mae, Rmse, R2],
        }
    }

    /// Those that are worth reporting unasked. Few people rank each of many classes against the rest.
    pub fn usual_metrics(&self) -> &'static [Metric] {
        let has_many_classes = self.kind == TaskKind::Multiclass && self.positive_class.is_none();
        if has_many_classes { &[Metric::Accuracy, Metric::MacroF1] } else { self.metrics() }
    }

    pub fn check_metric(&self, metric: Metric) -> Result {
        if self.metrics().contains(&metric) {
            return Ok(());
        }
        let labels = if self.is_regression() { "amounts" } else { "classes" };
        let names: Vec<_> = self.metrics().iter().map(Metric::to_string).collect();
        Err(Error::usage(format!(
            "--metric {metric} cannot score labels that are {labels}; choose from {}",
            names.join(", ")
        )))
    }

    /// Refuses the options that are for another kind of task.
    pub fn check_options(&self, options: &Options) -> Result {
        if self.is_regression() && options.class_weights == Some(ClassWeights::Balanced) {
            return Err(Error::usage("--class-weights needs classes, and the labels are amounts"));
        }
        if self.is_regression() && options.calibrate == Some(true) {
            return Err(Error::usage("--calibrate needs classes, and the labels are amounts"));
        }
        options.metric.map_or(Ok(()), |metric| self.check_metric(metric))
    }

    /// The logits that give the probabilities: the model's own, after any calibration.
    pub fn calibrated<'a>(&self, logits: &'a [f32]) -> Cow<'a, [f32]> {
        self.calibration.as_ref().map_or(logits.into(), |it| it.apply(logits).into())
    }

    /// Whether a node can have several labels.
    pub fn is_multilabel(&self) -> bool {
        self.kind == TaskKind::Multilabel
    }

    /// The user's name for a class, or for a target.
    pub fn class_name(&self, class: usize) -> String {
        self.class_names.as_ref().map_or_else(|| class.to_string(), |names| names[class].clone())
    }

    /// Whether the fields agree with each other, as they do unless the file is damaged.
    pub fn is_consistent(&self) -> bool {
        let is_usable = |it: &TargetScale| it.mean.is_finite() && it.deviation.is_normal();
        self.scales.len() == if self.is_regression() { self.classes } else { 0 }
            && self.scales.iter().all(is_usable)
            && self.calibration.as_ref().is_none_or(|it| it.fits(self.classes))
            && (1..=MAX_CLASSES).contains(&self.classes)
            && self.class_names.iter().all(|names| names.len() == self.classes)
            && self.positive_class.is_none_or(|class| class < self.classes)
    }

    /// Says how the labels of `dataset` fail to mean what those of training meant, if they do.
    pub fn difference(&self, dataset: &Dataset, stored: &StoredTask) -> Option<String> {
        let Self { node_type, kind, classes, class_names, .. } = self;
        let labelled = &dataset.node_types()[stored.node_type].name;
        // A newer graph may lack the last classes, but a row of labels must be as long as it was.
        let classes_fit = if *kind == TaskKind::Multiclass {
            stored.classes <= *classes
        } else {
            stored.classes == *classes
        };
        let what = if self.is_regression() { "targets" } else { "classes" };
        if labelled != node_type {
            Some(format!("its labels are on '{labelled}', and the model predicts '{node_type}'"))
        } else if stored.kind != *kind {
            Some(
                format!("its task is {:?}, and the model's is {kind:?}", stored.kind)
                    .to_lowercase(),
            )
        } else if !classes_fit {
            Some(format!("it has {} {what}, and the model has {classes}", stored.classes))
        } else if stored.class_names != *class_names {
            Some(format!(
                "its {what} have other names, or another order, than those that the model was \
                 trained on"
            ))
        } else {
            None
        }
    }
}
