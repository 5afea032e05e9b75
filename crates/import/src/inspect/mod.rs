//! Looking at the features that an import has made, for what would spoil a model without a word.
//!
//! The checks see the stored values, so they serve every source. They read a sample of the rows,
//! and take the same time on any graph.

mod extremes;
mod hindsight;
mod leaks;
mod outliers;
mod sample;
mod twins;

use std::ops::Range;

use graphmill_dataset::{
    Column, ColumnEncoding, Dataset, Examples, NodeColumns, NodeType, RowsOf, Table,
};

pub(crate) use self::extremes::Extremes;
use self::leaks::Targets;
use self::sample::Sample;
use crate::options::Wording;
use crate::{Result, shown};

/// A warning names this many columns, and counts the rest.
const MAX_NAMED: usize = 8;
/// Among more features than this, a column of zeros is a word that never occurs, and no mistake.
const FEW_FEATURES: usize = 100;

/// Features that are judged together, and that the user knows under one name.
struct Subject<'a> {
    features: Range<usize>,
    /// The column of a table that they come from; none for an array or another side file.
    column: Option<&'a Column>,
}

impl Subject<'_> {
    fn title(&self) -> String {
        match self.column {
            Some(column) if column.name.parse::<u32>().is_ok() => format!("column {}", column.name),
            Some(column) => format!("column {}", shown(&column.name)),
            None => format!("feature {}", self.features.start),
        }
    }

    /// What its empty cells have become, if there are any.
    fn fill(&self) -> Option<f32> {
        match self.column.filter(|column| column.imputed > 0)?.encoding {
            ColumnEncoding::Number { fill } | ColumnEncoding::Time { fill } => Some(fill),
            _ => None,
        }
    }

    /// Whether it is a column that holds one number.
    fn is_number(&self) -> bool {
        self.column.is_some_and(|it| matches!(it.encoding, ColumnEncoding::Number { .. }))
    }
}

/// Each number by itself, and the features of a column of categories together.
fn subjects(columns: Option<&NodeColumns>, width: usize) -> Vec<Subject<'_>> {
    let each_alone = |features: Range<usize>, column| {
        features.map(move |at| Subject { features: at..at + 1, column })
    };
    let Some(columns) = columns else { return each_alone(0..width, None).collect() };
    let mut subjects = Vec::new();
    let mut start = 0;
    for column in &columns.features {
        let features = start..start + column.width();
        start = features.end;
        if column.encoding.is_side_file() {
            subjects.extend(each_alone(features, None));
        } else if column.encoding.is_numeric() {
            subjects.extend(each_alone(features, Some(column)));
        } else {
            subjects.push(Subject { features: features.clone(), column: Some(column) });
            // One word or item may tell what the whole cell, which is rarely repeated, does not.
            if matches!(column.encoding, ColumnEncoding::Tags { .. } | ColumnEncoding::Words { .. })
            {
                subjects.extend(each_alone(features, Some(column)));
            }
        }
    }
    subjects
}

/// `phrases` as a list within a sentence.
fn listed(mut phrases: Vec<String>) -> String {
    phrases.dedup();
    if phrases.len() > MAX_NAMED {
        let others = phrases.len() - MAX_NAMED;
        phrases.truncate(MAX_NAMED);
        phrases.push(format!("{others} more"));
    }
    match phrases.split_last() {
        Some((last, others @ [_, ..])) => format!("{} and {last}", others.join(", ")),
        _ => phrases.concat(),
    }
}

/// A data set that is whole, and not yet in its place.
pub(crate) struct Inspection<'a> {
    pub dataset: &'a Dataset,
    pub wording: Wording,
    /// Columns that rounding may have made constant, and that have a warning already.
    pub flattened: &'a [String],
    /// Under `--like` the columns are settled, and only their new values can be wrong.
    pub follows_earlier: bool,
}

/// One node type's features.
struct Features<'a> {
    node_type: usize,
    nodes: &'a NodeType,
    table: &'a Table,
    extremes: &'a Extremes,
    subjects: Vec<Subject<'a>>,
}

impl Inspection<'_> {
    /// The warnings about each node type that `extremes` has an entry for.
    pub fn warnings(&self, extremes: &[Extremes]) -> Result<Vec<String>> {
        let mut warnings = Vec::new();
        let types = self.dataset.node_types();
        for extremes in extremes {
            let RowsOf::Nodes(node_type) = extremes.rows else { continue };
            let nodes = &types[node_type];
            let Some(table) = nodes.features.as_ref().filter(|_| nodes.count > 1) else { continue };
            let subjects = subjects(nodes.columns.as_ref(), table.width());
            let features = Features { node_type, nodes, table, extremes, subjects };
            let mut found = Vec::new();
            // A model that reads each example's past damps extreme values itself.
            if !self.dataset.has_history() {
                found.push(self.of_outliers(&features)?);
            }
            if !self.follows_earlier {
                found.insert(0, self.of_leaks(&features)?);
                found.push(self.of_constants(&features));
                found.extend(self.of_hindsight(&features)?.into_iter().map(Some));
            }
            let place = if types.len() > 1 { format!("in '{}', ", nodes.name) } else { "".into() };
            warnings.extend(found.into_iter().flatten().map(|text| format!("{place}{text}")));
        }
        if !self.follows_earlier {
            warnings.extend(self.of_late_edge_dates()?);
            warnings.extend(hindsight::of_days(self.dataset));
            warnings.extend(twins::warning(self.dataset));
        }
        Ok(warnings)
    }

    /// The end of a sentence on how to be rid of `subjects`.
    fn removal(&self, subjects: &[&Subject<'_>]) -> String {
        let columns: Option<Vec<_>> = subjects.iter().map(|subject| subject.column).collect();
        let Some(columns) = columns else {
            return "take such a feature out of its file, where they count from 0".into();
        };
        let mut names: Vec<_> = columns.iter().map(|column| column.name.as_str()).collect();
        names.dedup();
        let is_plain = |letter: char| letter.is_alphanumeric() || "_-.:".contains(letter);
        let can_be_typed = names.len() <= MAX_NAMED && names.concat().chars().all(is_plain);
        let mut advice = format!("leave such a column out with {}", self.wording.option("ignore"));
        if can_be_typed && self.wording == Wording::Flags {
            advice += &format!(" {}", names.join(","));
        }
        advice
    }

    fn of_leaks(&self, features: &Features<'_>) -> Result<Option<String>> {
        let task = self.dataset.task().filter(|it| it.node_type == features.node_type);
        let Some(task) = task else { return Ok(None) };
        let mut examples = sample::labelled_nodes(task, features.table)?;
        let nodes = match &task.examples {
            Examples::Edges(_) => return Ok(None),
            Examples::Nodes => examples.clone(),
            Examples::Timed(timed) => {
                // Among many examples of few nodes, a column that tells them apart seems to know all.
                let node = |example: &u32| timed.nodes()[*example as usize];
                examples.sort_by_key(node);
                examples.dedup_by_key(|example| node(example));
                examples.iter().map(node).collect()
            }
        };
        let targets = Targets::of(task, &examples);
        let sample = Sample::read(features.table, &nodes)?;
        let subjects = features.subjects.iter();
        let leaks: Vec<_> =
            subjects.filter(|it| targets.follow_from(&sample.keys(it.features.clone()))).collect();
        Ok((!leaks.is_empty()).then(|| {
            format!(
                "the label is given away by {}, so the scores may be too good; unless it is known \
                 before the label is, {}",
                listed(leaks.iter().map(|subject| subject.title()).collect()),
                self.removal(&leaks)
            )
        }))
    }

    fn of_outliers(&self, features: &Features<'_>) -> Result<Option<String>> {
        let Features { nodes, table, extremes, subjects, .. } = features;
        let sample = Sample::read(table, &sample::any_nodes(nodes.count, table))?;
        let mut phrases = Vec::new();
        let mut are_numbers = true;
        for subject in subjects.iter().filter(|it| it.features.len() == 1) {
            let feature = subject.features.start;
            let mut values = sample.values(feature);
            // An outlier pulls the mean far out too, and empty cells are filled with that.
            let fill = subject.fill();
            values.retain(|&value| Some(value) != fill);
            let Some(outlier) = outliers::find(values, extremes.of(feature), nodes.count) else {
                continue;
            };
            phrases.push(format!("{} (such as {})", subject.title(), legible(outlier)));
            are_numbers &= subject.is_number();
        }
        if phrases.is_empty() {
            return Ok(None);
        }
        let mut warning = format!(
            "extreme values drown the others in {}, so a model will learn little from it; replace \
             any that only stand for \"no value\"",
            listed(phrases)
        );
        if are_numbers && !self.follows_earlier {
            let option = self.wording.option("skewed");
            warning += &format!(" with empty cells, or take the logarithm with {option}");
        }
        Ok(Some(warning))
    }

    fn of_constants(&self, features: &Features<'_>) -> Option<String> {
        let Features { table, extremes, subjects, .. } = features;
        let is_constant = |at: usize| extremes.of(at).least == extremes.of(at).greatest;
        if self.flattened.is_empty() && (0..table.width()).all(is_constant) {
            let warning = "all nodes have the same features; leave them out, so that a model \
                           learns an embedding of each node";
            return Some(warning.into());
        }
        let is_mistake = |subject: &&Subject<'_>| {
            let column = subject.column.filter(|column| !self.flattened.contains(&column.name));
            let Some(column) = column else { return false };
            let is_whole_column = subject.features.len() == column.width();
            let is_unused_word =
                table.width() > FEW_FEATURES && extremes.of(subject.features.start).least == 0.0;
            is_whole_column && !is_unused_word && subject.features.clone().all(is_constant)
        };
        let constants: Vec<_> = subjects.iter().filter(is_mistake).collect();
        if constants.is_empty() {
            return None;
        }
        let mut warning = format!(
            "all nodes have the same value in {}, which teaches a model nothing; mend the table, \
             or {}",
            listed(constants.iter().map(|subject| subject.title()).collect()),
            self.removal(&constants)
        );
        if constants.iter().flat_map(|subject| subject.column).any(|column| column.imputed > 0) {
            let option = self.wording.option("mark-missing");
            warning += &format!("; if it matters which cells are empty, {option} flags them");
        }
        Some(warning)
    }
}

/// A number in few characters, however large it is.
fn legible(value: f32) -> String {
    if value.abs() < 1e9 { value.to_string() } else { format!("{value:.1e}") }
}
