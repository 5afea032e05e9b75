//! Where a model is right and wrong, counted during its final evaluation.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use graphmill_dataset::{Labels, Split};
use graphmill_kernels::Device;

use super::metrics::{Scorer, argmax, degree_band};
use crate::Result;
use crate::run::Record;
use crate::train::Setup;

/// The confusion matrix puts the classes beyond the largest so many together.
const MATRIX_CLASSES: usize = 20;

/// Nodes that are in a class, that are predicted to be, and both.
#[derive(Clone, Copy, Default)]
pub(crate) struct ClassTally {
    pub actual: u64,
    pub predicted: u64,
    pub right: u64,
}

/// The predictions for the labelled nodes of one split, by class and by degree.
pub(crate) struct Breakdown<'a> {
    pub split: Split,
    pub classes: Vec<ClassTally>,
    /// The classes with a row and a column of their own, ascending.
    pub matrix_classes: Vec<usize>,
    /// `[actual][predicted]`, with a last row and column for the other classes if there are any.
    pub matrix: Vec<Vec<u64>>,
    /// Per [`degree_band`] that occurs, its nodes and their score.
    pub bands: BTreeMap<usize, (u64, Scorer)>,
    nodes: &'a [u32],
    labels: Labels<'a>,
    /// The edges into each of `nodes`.
    degrees: Vec<u64>,
    record: &'a Record,
}

/// The `most` classes with the most nodes, in ascending order.
pub(crate) fn largest(classes: &[ClassTally], most: usize) -> Vec<usize> {
    let mut chosen: Vec<usize> = (0..classes.len()).collect();
    chosen.sort_by_key(|&class| Reverse(classes[class].actual));
    chosen.truncate(most);
    chosen.sort_unstable();
    chosen
}

impl<'a> Breakdown<'a> {
    /// An empty one, for the first of `splits` whose labels are not all hidden.
    pub fn of_first_labelled<D: Device>(
        setup: &'a Setup<'a, D>,
        splits: &[Split],
    ) -> Result<Option<Self>> {
        for &split in splits {
            let nodes = setup.task.split(split)?;
            if nodes.iter().any(|&node| setup.task.labels().is_known(node)) {
                let is_first = setup.problem.context.ranks().is_first();
                let degrees = setup.problem.in_degrees(if is_first { nodes } else { &[] })?;
                return Ok(Some(Self::new(setup, split, nodes, degrees)));
            }
        }
        Ok(None)
    }

    fn new<D: Device>(
        setup: &'a Setup<'a, D>,
        split: Split,
        nodes: &'a [u32],
        degrees: Vec<u64>,
    ) -> Self {
        let Setup { record, task, .. } = setup;
        let (labels, mut classes) = (task.labels(), vec![ClassTally::default(); task.classes]);
        // Knowing the largest classes beforehand keeps the matrix small, however many there are.
        if let Labels::Classes(actual) = labels {
            for &node in nodes.iter().filter(|&&node| labels.is_known(node)) {
                classes[actual[node as usize] as usize].actual += 1;
            }
        }
        let side = task.classes.min(MATRIX_CLASSES + 1);
        Self {
            split,
            matrix_classes: largest(&classes, MATRIX_CLASSES),
            matrix: vec![vec![0; side]; side],
            classes,
            bands: BTreeMap::new(),
            nodes,
            labels,
            degrees,
            record,
        }
    }

    /// Counts a labelled node, if it is of this split.
    pub fn add(&mut self, node: u32, logits: &[f32]) {
        let Ok(at) = self.nodes.binary_search(&node) else { return };
        let band = degree_band(self.degrees[at]);
        let (nodes, scorer) = self.bands.entry(band).or_insert_with(|| (0, self.record.scorer()));
        *nodes += 1;
        scorer.add(&[node], logits, self.labels);
        match self.labels {
            Labels::Classes(classes) => {
                let (actual, predicted) = (classes[node as usize] as usize, argmax(logits));
                self.classes[predicted].predicted += 1;
                self.classes[predicted].right += u64::from(predicted == actual);
                let [row, column] = [actual, predicted]
                    .map(|it| self.matrix_classes.binary_search(&it).unwrap_or(MATRIX_CLASSES));
                self.matrix[row][column] += 1;
            }
            Labels::Flags { values, width } => {
                let flags = &values[node as usize * width..][..width];
                for ((tally, &logit), &flag) in self.classes.iter_mut().zip(logits).zip(flags) {
                    tally.actual += u64::from(flag > 0);
                    tally.predicted += u64::from(logit > 0.0 && flag >= 0);
                    tally.right += u64::from(logit > 0.0 && flag > 0);
                }
            }
        }
    }
}
