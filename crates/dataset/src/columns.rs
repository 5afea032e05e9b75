//! What import made of a table's columns, kept so that a newer table can be encoded the same way.

use serde::{Deserialize, Serialize};

/// How the table of one node type was read.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct NodeColumns {
    /// The column of ids, if there was a table.
    pub id: Option<String>,
    /// The column of labels.
    pub label: Option<String>,
    /// The sources of the features, from left to right.
    pub features: Vec<Column>,
}

/// One column, or a side file, as a run of features.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Column {
    /// Its name in the header, or its number from 1; empty for a side file.
    pub name: String,
    /// How a cell becomes features.
    #[serde(flatten)]
    pub encoding: ColumnEncoding,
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
    /// A row of a side file.
    Array { width: usize },
    /// 1 at each position that a side file lists.
    Indices { width: usize },
}

impl ColumnEncoding {
    /// The number of features.
    pub fn width(&self) -> usize {
        match self {
            Self::Number { .. } | Self::Time { .. } => 1,
            Self::List { fill } => fill.len(),
            Self::Categories { values } => values.len(),
            Self::Array { width } | Self::Indices { width } => *width,
        }
    }

    /// Whether it stands for a side file, and not for a column.
    pub fn is_side_file(&self) -> bool {
        matches!(self, Self::Array { .. } | Self::Indices { .. })
    }
}

impl Column {
    /// How `newer` would mislead a model that was trained on `trained`, if it would.
    pub fn difference(trained: &[Self], newer: &[Self]) -> Option<String> {
        use ColumnEncoding::{Categories, List, Number, Time};
        let title = |column: Option<&Self>| match column {
            Some(column) if column.encoding.is_side_file() => "the side file".into(),
            Some(column) => format!("'{}'", column.name),
            None => "nothing".into(),
        };
        (0..trained.len().max(newer.len())).find_map(|at| {
            let (old, new) = match (trained.get(at), newer.get(at)) {
                (Some(old), Some(new)) if old.name.to_lowercase() == new.name.to_lowercase() => {
                    (old, new)
                }
                (old, new) => {
                    return Some(format!("{} stands in place of {}", title(new), title(old)));
                }
            };
            let problem = match (&old.encoding, &new.encoding) {
                (old, new) if old == new => return None,
                (old, new) if old.width() != new.width() && !matches!(old, Categories { .. }) => {
                    "has another width"
                }
                (Number { .. }, Number { .. })
                | (Time { .. }, Time { .. })
                | (List { .. }, List { .. }) => match new.imputed {
                    0 => return None,
                    _ => "has its empty cells filled with another value",
                },
                (Categories { .. }, Categories { .. }) => "has other categories",
                _ => "is of another kind",
            };
            Some(format!("{} {problem}", title(Some(new))))
        })
    }
}
