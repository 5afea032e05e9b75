//! Whether one column alone tells the label.
//!
//! The rows are put in the order of the column. Rows with one value are given their commonest
//! label, and a row with a value of its own is given that of the rows before it. A column that
//! knows nothing does no better so than always guessing the commonest class.

use graphmill_dataset::{Labels, Task};

/// A column gives the label away if it leaves at most one in this many of the guess's errors.
const ERRORS_REMOVED: usize = 20;
/// With fewer errors to remove, a column could remove them by chance.
const MIN_ERRORS: usize = 10;
/// Of several labels or targets, the first this many are looked at.
const MAX_LABELS: usize = 128;
/// Amounts are cut into this many classes.
const BANDS: usize = 4;

/// A class for each row of a sample. A negative one is unknown.
struct Target {
    classes: Vec<i32>,
    /// How often the class must change along a column that sorts the classes perfectly.
    changes: usize,
    /// The errors of always guessing the commonest class, beyond those changes.
    errors: usize,
}

/// The commonest of `classes` and its count.
fn commonest(classes: &mut [i32]) -> Option<(i32, usize)> {
    classes.sort_unstable();
    classes.chunk_by(i32::eq).map(|run| (run[0], run.len())).max_by_key(|run| run.1)
}

/// Amounts as classes: the number of the equally full band that each lies in.
fn bands(amounts: Vec<f64>) -> Vec<i32> {
    let mut sorted: Vec<_> = amounts.iter().copied().filter(|amount| !amount.is_nan()).collect();
    sorted.sort_unstable_by(f64::total_cmp);
    let band = |amount: f64| {
        if amount.is_nan() {
            return -1;
        }
        (BANDS * sorted.partition_point(|&other| other < amount) / sorted.len()) as i32
    };
    amounts.into_iter().map(band).collect()
}

impl Target {
    /// `None` if the sample has too few rows outside its commonest class to judge by.
    fn new(classes: Vec<i32>) -> Option<Self> {
        let mut known: Vec<_> = classes.iter().copied().filter(|&class| class >= 0).collect();
        let (_, right) = commonest(&mut known)?;
        let changes = known.chunk_by(i32::eq).count() - 1;
        let errors = known.len() - right - changes;
        (errors >= MIN_ERRORS).then_some(Self { classes, changes, errors })
    }

    /// `groups` are the rows of each value of a column, in the order of the values.
    fn follows_from(&self, groups: &[&[usize]]) -> bool {
        let allowed = self.changes + self.errors / ERRORS_REMOVED;
        let mut errors = 0;
        let mut before = None;
        let mut classes = Vec::new();
        for rows in groups {
            classes.clear();
            classes.extend(rows.iter().map(|&row| self.classes[row]).filter(|&class| class >= 0));
            let Some((class, right)) = commonest(&mut classes) else { continue };
            errors += match classes.len() {
                1 => usize::from(before.is_some_and(|before| before != class)),
                rows => rows - right,
            };
            if errors > allowed {
                return false;
            }
            before = Some(class);
        }
        true
    }
}

/// The class of each row of a sample, or each of its labels.
pub(super) struct Targets(Vec<Target>);

impl Targets {
    pub fn of(task: &Task, nodes: &[u32]) -> Self {
        let nodes = nodes.iter().map(|&node| node as usize);
        let targets: Vec<Vec<i32>> = match task.labels() {
            Labels::Classes(classes) => vec![nodes.map(|node| classes[node]).collect()],
            Labels::Flags { values, width } => (0..width.min(MAX_LABELS))
                .map(|label| {
                    nodes.clone().map(|node| values[node * width + label].into()).collect()
                })
                .collect(),
            Labels::Amounts { values, width } => (0..width.min(MAX_LABELS))
                .map(|target| {
                    bands(nodes.clone().map(|node| values[node * width + target]).collect())
                })
                .collect(),
        };
        Self(targets.into_iter().filter_map(Target::new).collect())
    }

    /// Whether any of them follows from a column that has these `keys` in the sample's rows.
    pub fn follow_from(&self, keys: &[f64]) -> bool {
        let mut rows: Vec<_> = (0..keys.len()).collect();
        rows.sort_unstable_by(|&a, &b| keys[a].total_cmp(&keys[b]));
        let groups: Vec<_> = rows.chunk_by(|&a, &b| keys[a] == keys[b]).collect();
        self.0.iter().any(|target| target.follows_from(&groups))
    }
}

#[cfg(test)]
mod tests {
    use graphmill_base::{Key, Purpose};

    use super::*;

    fn targets(classes: impl Iterator<Item = i32>) -> Targets {
        Targets(Target::new(classes.collect()).into_iter().collect())
    }

    #[test]
    fn a_threshold_or_a_renaming_of_the_classes_gives_them_away() {
        let targets = targets((0..90).map(|row| row % 3));
        let keys = |key: fn(i32) -> i32| (0..90).map(|row| key(row).into()).collect::<Vec<f64>>();
        assert!(targets.follow_from(&keys(|row| [7, -2, 4][row as usize % 3])));
        assert!(targets.follow_from(&keys(|row| 1000 * (row % 3) + row)));
        assert!(!targets.follow_from(&keys(|row| row)));
        assert!(!targets.follow_from(&keys(|row| row % 3 / 2)));
    }

    #[test]
    fn noise_never_gives_the_label_away() {
        for (rows, classes) in [(24, 2), (40, 2), (60, 20), (500, 3)] {
            let targets = targets((0..rows).map(|row| row % classes));
            assert_eq!(targets.0.len(), 1);
            for column in 0..200 {
                let key = Key::new(Purpose::Generate, column);
                let values = [2, 5, 30, 1 << 20][column as usize % 4];
                let keys: Vec<_> =
                    (0..rows).map(|row| key.with(row as u64).below(values) as f64).collect();
                assert!(!targets.follow_from(&keys), "{rows} rows, column {column}");
            }
        }
    }
}
