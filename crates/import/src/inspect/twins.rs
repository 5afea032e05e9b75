//! Labelled edges that the table lists in both directions, so that each gives the other away.

use std::collections::HashMap;

use graphmill_dataset::{Dataset, Labels};

const SAMPLE: usize = 1000;
const MIN_SAMPLE: usize = 20;
/// People often return a rating in kind, but not this often.
const MIN_SHARE: f64 = 0.98;

fn are_same(labels: Labels<'_>, [a, b]: [usize; 2]) -> bool {
    match labels {
        Labels::Classes(classes) => classes[a] == classes[b],
        Labels::Flags { values, width } => {
            values[a * width..][..width] == values[b * width..][..width]
        }
        Labels::Amounts { values, width } => {
            values[a * width..][..width] == values[b * width..][..width]
        }
    }
}

pub(super) fn warning(dataset: &Dataset) -> Option<String> {
    let task = dataset.task()?;
    let edges = task.examples.edges().filter(|_| dataset.time_scale().is_none())?;
    let relation = dataset.relation(edges.relation);
    if relation.source != relation.destination {
        return None;
    }
    let ends = edges.ends();
    let rows = (0..ends.len()).step_by(ends.len().div_ceil(SAMPLE).max(1));
    let rows =
        rows.filter(|&row| ends[row][0] != ends[row][1] && task.labels().is_known(row as u32));
    let mut without_twin: HashMap<_, _> =
        rows.map(|row| ([ends[row][1], ends[row][0]], row)).collect();
    let sampled = without_twin.len();
    for (row, ends) in ends.iter().enumerate() {
        if without_twin.get(ends).is_some_and(|&other| are_same(task.labels(), [row, other])) {
            without_twin.remove(ends);
        }
    }
    let share = 1.0 - without_twin.len() as f64 / sampled as f64;
    (sampled >= MIN_SAMPLE && share >= MIN_SHARE).then(|| {
        "nearly every labelled edge is listed in both directions with one label, so a model reads a \
         held-out label from its twin; keep one row of each pair"
            .into()
    })
}
