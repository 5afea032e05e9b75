//! What import made of a table's columns, kept so that a newer table can be encoded the same way.

use std::ops::Not;

use serde::{Deserialize, Serialize};

use crate::Table;

/// How the table of one node type, or a table of edges, was read.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct NodeColumns {
    /// The column of ids, if there was a table.
    pub id: Option<String>,
    /// Whether its rows have no ids, so that their numbers stand for nothing.
    #[serde(default, skip_serializing_if = "Not::not")]
    pub unnamed: bool,
    /// The column of times.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub time: Option<String>,
    /// The column of labels.
    pub label: Option<String>,
    /// Any further ones, of a regression.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub more_labels: Vec<String>,
    /// The values of that column that mean "no label".
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub unlabelled: Vec<String>,
    /// The sources of the features, from left to right.
    pub features: Vec<Column>,
    /// The columns that were put to no use.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub unused: Vec<UnusedColumn>,
}

impl NodeColumns {
    /// All columns of labels, in order.
    pub fn label_names(&self) -> Vec<&str> {
        self.label.iter().chain(&self.more_labels).map(String::as_str).collect()
    }
}

/// A column that import left out.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct UnusedColumn {
    /// Its name in the header, or its number from 1.
    pub name: String,
    /// Why, in words.
    pub reason: String,
}

/// One column, or a side file, as a run of features.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Column {
    /// Its name in the header, or its number from 1; empty for a side file.
    pub name: String,
    /// How a cell becomes features.
    #[serde(flatten)]
    pub encoding: ColumnEncoding,
    /// What is done to a number or a time before it is rounded. `fill` has been through it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub transform: Option<Transform>,
    /// Whether one more feature follows, which is 1 where the cell is empty.
    #[serde(default, skip_serializing_if = "Not::not")]
    pub marks_missing: bool,
    /// The number of empty cells that were filled.
    pub imputed: u64,
}

/// How a cell becomes features. An empty one becomes `fill`, or else zeros.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "lowercase")]
#[allow(missing_docs)]
pub enum ColumnEncoding {
    /// One feature.
    Number { fill: f32 },
    /// One feature, the days since 1970.
    Time { fill: f32 },
    /// A feature per item.
    List { fill: Vec<f32> },
    /// A feature per category, 1 for the cell's own.
    Categories { values: Vec<String> },
    /// The same, and a last feature for every other category.
    Commonest { values: Vec<String> },
    /// A feature per value, 1 for each that the cell lists; with `has_other`, one for all others.
    /// It has no `separator` if no cell showed one.
    Tags { values: Vec<String>, separator: Option<char>, has_other: bool },
    /// 1 at the hash of each word.
    Words { width: usize },
    /// A row of a side file.
    Array { width: usize },
    /// 1 at each position that a side file lists.
    Indices { width: usize },
}

/// A change of scale, which is made in double precision.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Transform {
    /// `ln(1 + |x|)`, with the sign of `x`.
    Log,
    /// The distance from this value.
    Center(f64),
}

impl Transform {
    /// What `value` becomes.
    pub fn apply(self, value: f64) -> f64 {
        match self {
            Self::Log => value.abs().ln_1p().copysign(value),
            Self::Center(center) => value - center,
        }
    }
}

impl ColumnEncoding {
    /// The number of features.
    pub fn width(&self) -> usize {
        match self {
            Self::Number { .. } | Self::Time { .. } => 1,
            Self::List { fill } => fill.len(),
            Self::Categories { values } => values.len(),
            Self::Commonest { values } => values.len() + 1,
            Self::Tags { values, has_other, .. } => values.len() + usize::from(*has_other),
            Self::Words { width } | Self::Array { width } | Self::Indices { width } => *width,
        }
    }

    /// Whether it stands for a side file, and not for a column.
    pub fn is_side_file(&self) -> bool {
        matches!(self, Self::Array { .. } | Self::Indices { .. })
    }

    /// Whether its features are amounts. Those of all other kinds are 0 or 1.
    pub fn is_numeric(&self) -> bool {
        use ColumnEncoding::{Array, List, Number, Time};
        matches!(self, Number { .. } | Time { .. } | List { .. } | Array { .. })
    }

    fn has_categories(&self) -> bool {
        matches!(self, Self::Categories { .. } | Self::Commonest { .. } | Self::Tags { .. })
    }
}

impl Column {
    /// A column with no transform and no mark.
    pub fn new(name: String, encoding: ColumnEncoding) -> Self {
        Self { name, encoding, transform: None, marks_missing: false, imputed: 0 }
    }

    /// The number of features.
    pub fn width(&self) -> usize {
        self.encoding.width().saturating_add(self.marks_missing.into())
    }

    /// A name for each of its features, such as `age`, `plan=team` or `vector[3]`.
    pub fn feature_names(&self) -> Vec<String> {
        use ColumnEncoding::{Categories, Commonest, Number, Tags, Time};
        let name = if self.encoding.is_side_file() { "features" } else { &self.name };
        let name_of = |at: usize| match &self.encoding {
            Number { .. } | Time { .. } => name.to_owned(),
            Categories { values } | Commonest { values } | Tags { values, .. } => {
                format!("{name}={}", values.get(at).map_or("(other)", String::as_str))
            }
            _ => format!("{name}[{at}]"),
        };
        let mark = self.marks_missing.then(|| format!("{name} is missing"));
        (0..self.encoding.width()).map(name_of).chain(mark).collect()
    }

    /// Whether `columns`, if they are known, make just the `features` that are stored.
    pub(crate) fn add_up_to(columns: Option<&NodeColumns>, features: Option<&Table>) -> bool {
        let width =
            |it: &NodeColumns| it.features.iter().map(Self::width).fold(0, usize::saturating_add);
        columns.is_none_or(|columns| width(columns) == features.map_or(0, Table::width))
    }

    /// The version to give a file that describes `columns`: the oldest that can, so that an older
    /// release opens the file if it would read it rightly, and refuses it if not.
    pub fn format_version<'a>(columns: impl IntoIterator<Item = &'a Self>) -> u32 {
        use ColumnEncoding::{Commonest, Tags, Words};
        let needs_version_2 = |column: &Self| {
            let is_new_kind =
                matches!(column.encoding, Commonest { .. } | Tags { .. } | Words { .. });
            is_new_kind || column.transform.is_some() || column.marks_missing
        };
        if columns.into_iter().any(needs_version_2) { 2 } else { 1 }
    }

    /// How `newer` would mislead a model that was trained on `trained`, if it would.
    pub fn difference(trained: &[Self], newer: &[Self]) -> Option<String> {
        let title = |column: Option<&Self>| match column {
            Some(column) if column.encoding.is_side_file() => "the side file".into(),
            Some(column) => format!("'{}'", column.name),
            None => "nothing".into(),
        };
        (0..trained.len().max(newer.len())).find_map(|at| match (trained.get(at), newer.get(at)) {
            (Some(old), Some(new)) if old.name.to_lowercase() == new.name.to_lowercase() => {
                Some(format!("{} {}", title(Some(new)), new.change_from(old)?))
            }
            (old, new) => Some(format!("{} stands in place of {}", title(new), title(old))),
        })
    }

    /// The end of a sentence on how its features differ from those of `old`.
    fn change_from(&self, old: &Self) -> Option<&'static str> {
        let is_same_kind =
            std::mem::discriminant(&self.encoding) == std::mem::discriminant(&old.encoding);
        if self.transform != old.transform {
            Some("is on another scale")
        } else if self.marks_missing != old.marks_missing {
            Some("has its empty cells marked in only one of them")
        } else if self.encoding == old.encoding {
            None
        } else if self.width() != old.width() && !old.encoding.has_categories() {
            Some("has another width")
        } else if !is_same_kind {
            Some("is of another kind")
        } else if old.encoding.has_categories() {
            Some("has other categories")
        } else {
            // Only the value for empty cells is left, which does no harm if there are none.
            (self.imputed > 0).then_some("has its empty cells filled with another value")
        }
    }
}
