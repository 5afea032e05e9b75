//! The labels and splits among a node type's arrays.

use graphmill_dataset::Split;

use super::store::{Store, listed};
use crate::builder::Builder;
use crate::files::{ArrayFile, Matrix, Numbers};
use crate::label_rows::LabelRows;
use crate::labels::{TaskParts, add_task};
use crate::splits::{SplitNodes, read_listed};
use crate::{Error, Result, TaskType, invalid, shown};

/// A label, a place in a split, and the room that their vectors grow into.
const BYTES_PER_NODE: u64 = 16;

/// The names that the array of a split can have, by what it holds.
struct SplitNames {
    masks: Vec<String>,
    ids: Vec<String>,
}

impl SplitNames {
    fn of(split: Split) -> Self {
        let words: &[&str] = match split {
            Split::Train => &["train"],
            Split::Valid => &["val", "valid"],
            Split::Test => &["test"],
        };
        let spelled = |patterns: &[&str]| {
            let of_word = |word| patterns.iter().map(move |pattern| pattern.replace('*', word));
            words.iter().copied().flat_map(of_word).collect()
        };
        Self {
            masks: spelled(&["*_mask", "*_masks"]),
            ids: spelled(&["*_idx", "idx_*", "*_index", "*_indices", "*_ids"]),
        }
    }
}

/// The array of one split.
enum SplitArray {
    Ids(ArrayFile),
    /// A row per node, and a column for each of the file's ways to split.
    MaskColumns(ArrayFile),
    /// A row for each way to split.
    MaskRows(ArrayFile),
}

pub(super) fn has_split(store: &Store<'_>) -> bool {
    let names = SplitNames::of(Split::Train);
    store.find(&names.masks).or(store.find(&names.ids)).is_some()
}

/// MATLAB has no vectors, so labels may come as a matrix of one row.
pub(super) fn as_rows_per_node(labels: Matrix) -> Matrix {
    match &labels {
        Matrix::Dense(array) if matches!(array.shape[..], [1, (2..)]) => {
            array.row(0).map_or(labels, Matrix::from)
        }
        _ => labels,
    }
}

/// Stores `labels` as the task on a node type, with the split that `store` has for it.
pub(super) fn read(
    store: &Store<'_>,
    labels: Matrix,
    node_type: usize,
    builder: &mut Builder<'_>,
) -> Result<()> {
    let labels = labels.into_dense(builder.writer.scratch_folder(), builder.monitor())?;
    let (rows, width) = labels.size()?;
    builder.expect_rows(node_type, rows, &labels.path)?;
    let bytes = rows.saturating_mul(BYTES_PER_NODE + 2 * width as u64);
    builder.budget().spare(bytes, "reading the labels and the split")?;
    let mut labels = LabelRows::read(labels.into(), builder)?;
    let are_flags = builder.options.task == Some(TaskType::Multilabel);
    if let Some(classes) = one_hot_classes(&labels).filter(|_| !are_flags) {
        let note = "each node has exactly one of the labels, so they are taken as classes";
        builder.notes.push(note.into());
        labels = LabelRows::of_classes(classes);
    }
    let splits = read_splits(store, node_type, builder)?;
    let times = read_times(store, builder)?;
    add_task(builder, TaskParts { times, ..TaskParts::new(node_type, labels, splits) })
}

/// The column of each row's 1, if every row is a single 1 among zeros.
fn one_hot_classes(labels: &LabelRows) -> Option<Vec<i32>> {
    if labels.flags.is_empty() {
        return None;
    }
    let class_of = |row: &[i8]| {
        let has_one_set = row.iter().filter(|&&flag| flag != 0).count() == 1;
        let column = row.iter().position(|&flag| flag == 1)?;
        has_one_set.then_some(column as i32)
    };
    labels.flags.chunks(labels.width).map(class_of).collect()
}

/// The array that `--split-by` names.
fn read_times(store: &Store<'_>, builder: &mut Builder<'_>) -> Result<Option<Numbers>> {
    let Some(wanted) = &builder.options.split_by else { return Ok(None) };
    let Some(name) = store.find(&[wanted]) else {
        let names = listed(store.names());
        return Err(Error::Usage(format!("--split-by {wanted}: the arrays are {names}")));
    };
    let times = store.open_dense(name, builder)?;
    let (rows, width) = times.size()?;
    builder.budget().spare(rows.saturating_mul(16 * width as u64), "reading the times")?;
    Ok(Some(times.into()))
}

/// The stored split that is chosen, unless there is none or another is to be made.
fn read_splits(
    store: &Store<'_>,
    node_type: usize,
    builder: &mut Builder<'_>,
) -> Result<Option<[SplitNodes; 3]>> {
    if builder.options.makes_split() {
        return Ok(None);
    }
    let mut arrays = Vec::new();
    for split in Split::ALL {
        arrays.push(SplitArray::open(store, split, node_type, builder)?);
    }
    if arrays.iter().all(Option::is_none) {
        builder.options.refuse(&["--split-name"], "a graph that has no stored split")?;
        return Ok(None);
    }
    if arrays[Split::Train as usize].is_none() {
        let problem = "its split has no training nodes; add a train_mask, or draw a split with \
                       `graphmill import --split-ratio 0.6,0.2,0.2`";
        return Err(invalid(store.path, problem));
    }
    // One array can serve all ways to split, as the test mask of WikiCS does.
    let counts: Vec<_> = arrays.iter().flatten().map(SplitArray::ways).collect();
    let ways = counts.iter().copied().max().unwrap_or(1);
    if counts.iter().any(|&count| count != 1 && count != ways) {
        let problem = format!("its masks hold different numbers of splits: {counts:?}");
        return Err(invalid(store.path, problem));
    }
    let chosen = choose(ways, builder)?;
    let mut splits = <[SplitNodes; 3]>::default();
    for (array, split) in arrays.into_iter().zip(&mut splits) {
        if let Some(array) = array {
            *split = array.read(chosen, node_type, builder)?;
        }
    }
    Ok(Some(splits))
}

/// Which of the file's `ways` to split is taken: that of `--split-name`, or the first.
fn choose(ways: u64, builder: &mut Builder<'_>) -> Result<u64> {
    let last = ways - 1;
    let Some(name) = &builder.options.split_name else {
        if ways > 1 {
            builder.notes.push(format!(
                "the first of {ways} stored splits is taken (import --split-name picks one, from \
                 0 to {last})"
            ));
        }
        return Ok(0);
    };
    name.parse().ok().filter(|&number| number < ways).ok_or_else(|| {
        Error::Usage(format!("--split-name {name}: the splits are numbered from 0 to {last}"))
    })
}

impl SplitArray {
    fn open(
        store: &Store<'_>,
        split: Split,
        node_type: usize,
        builder: &mut Builder<'_>,
    ) -> Result<Option<Self>> {
        let names = SplitNames::of(split);
        let count = u64::from(builder.count(node_type));
        let Some(name) = store.find(&names.masks) else {
            let Some(name) = store.find(&names.ids) else { return Ok(None) };
            let ids = store.open_dense(name, builder)?;
            let ids = ids.row(0).filter(|_| ids.shape[0] == 1).unwrap_or(ids);
            if ids.size()?.0 > count {
                return Err(invalid(ids.path, format!("it lists more than the {count} nodes")));
            }
            return Ok(Some(Self::Ids(ids)));
        };
        let mask = store.open_dense(name, builder)?;
        // Where both axes fit, a name in the plural has the splits in rows, and PyG's in columns.
        let is_plural = name.ends_with(['s', 'S']);
        Ok(Some(match mask.shape[..] {
            [(1..), columns] if columns == count && is_plural => Self::MaskRows(mask),
            [rows] | [rows, (1..)] if rows == count => Self::MaskColumns(mask),
            [(1..), columns] if columns == count => Self::MaskRows(mask),
            _ => {
                let problem = format!(
                    "a mask has a value for each of the {count} nodes, and this has shape {:?}; \
                     name a list of ids {}",
                    mask.shape,
                    shown(&names.ids[0])
                );
                return Err(invalid(&mask.path, problem));
            }
        }))
    }

    /// How many ways to split it holds.
    fn ways(&self) -> u64 {
        match self {
            Self::Ids(_) => 1,
            Self::MaskColumns(mask) => mask.shape.get(1).copied().unwrap_or(1),
            Self::MaskRows(mask) => mask.shape[0],
        }
    }

    fn read(self, chosen: u64, node_type: usize, builder: &Builder<'_>) -> Result<SplitNodes> {
        let way = chosen.min(self.ways() - 1);
        let (mask, column) = match self {
            Self::Ids(ids) => return read_listed(ids.into(), node_type, builder),
            Self::MaskColumns(mask) => (mask, way as usize),
            Self::MaskRows(mask) => {
                (mask.row(way).ok_or_else(|| invalid(&mask.path, "the mask is damaged"))?, 0)
            }
        };
        let mut split = SplitNodes { nodes: Vec::new(), path: mask.path.clone() };
        Numbers::Array(mask).read::<f64>(builder.monitor(), "reading splits", |chunk| {
            let places = (column..chunk.values.len()).step_by(chunk.width);
            for (node, at) in (chunk.first_row as u32..).zip(places) {
                match chunk.values[at] {
                    0.0 => {}
                    1.0 => split.nodes.push(node),
                    other => {
                        return Err(chunk.error(at, format!("a mask holds 0 or 1, not {other}")));
                    }
                }
            }
            Ok(())
        })?;
        Ok(split)
    }
}
