//! The columns of a Parquet file as its writer meant them, and the stored ones that each is made of.

use parquet::basic::{LogicalType, Type as Physical};
use parquet::file::metadata::FileMetaData;
use parquet::schema::types::ColumnDescPtr;

use super::cells::holds_lists_of_text;
use super::footer::{Footer, RangeIndex, TimeCount};
use super::vectors;
use crate::tables::heading::Declared;

pub(super) struct Column {
    pub name: String,
    pub origin: Origin,
    pub declared: Option<Declared>,
    /// What it holds, if that is nothing that a cell can.
    pub unreadable: Option<&'static str>,
    /// Whether it only serves a table whose first file has a column of this name.
    pub is_hidden: bool,
}

/// Where a column's cells come from. A leaf is a stored column, which is given by its number.
pub(super) enum Origin {
    Leaf(usize),
    Counted {
        leaf: usize,
        count: TimeCount,
    },
    /// The four leaves from this one on.
    SparkVector(usize),
    Range(RangeIndex),
}

/// The columns of a file, in order. An index that is not stored comes last, as a stored one does.
pub(super) fn columns_of(file: &FileMetaData) -> Vec<Column> {
    let footer = Footer::of(file);
    let leaves = file.schema_descr().columns();
    let mut columns = Vec::new();
    let mut next_leaf = 0;
    while next_leaf < leaves.len() {
        if let Some(name) = vectors::name_of_vector(&leaves[next_leaf..]) {
            let origin = Origin::SparkVector(next_leaf);
            columns.push(Column {
                name,
                origin,
                declared: None,
                unreadable: None,
                is_hidden: false,
            });
            next_leaf += vectors::FIELDS.len();
        } else {
            columns.push(stored_column(next_leaf, &leaves[next_leaf], &footer));
            next_leaf += 1;
        }
    }
    // An index that was made with `drop=False` is stored as an ordinary column as well.
    if let Some(range) = footer.range
        && let name = range.name()
        && columns.iter().all(|column| column.name != name)
    {
        columns.push(range_column(range, file.num_rows().max(0) as u64));
    }
    columns
}

fn range_column(range: RangeIndex, rows: u64) -> Column {
    let fits = range.fits(rows);
    Column {
        name: range.name(),
        declared: Some(Declared::Index),
        unreadable: (!fits).then_some("an index that pandas noted for other rows than this file's"),
        is_hidden: range.is_default() || !(fits || range.is_named()),
        origin: Origin::Range(range),
    }
}

fn stored_column(number: usize, leaf: &ColumnDescPtr, footer: &Footer) -> Column {
    let name = name_of(leaf);
    let is_marked_as_time =
        matches!(leaf.logical_type_ref(), Some(LogicalType::Timestamp { .. } | LogicalType::Date));
    let is_bare = leaf.physical_type() == Physical::INT64 && !is_marked_as_time;
    let count = footer.counts.get(&name).copied().filter(|_| is_bare);
    let origin = match count {
        Some(count) => Origin::Counted { leaf: number, count },
        None => Origin::Leaf(number),
    };
    let is_single = leaf.physical_type() == Physical::FLOAT
        || matches!(leaf.logical_type_ref(), Some(LogicalType::Float16));
    // A level of a MultiIndex, or a time, orders the rows and does not name them.
    let is_time = is_marked_as_time || count.is_some_and(|it| it.is_instant);
    let may_name_rows = footer.indexes.len() == 1 && !is_time;
    let is_float = is_single || leaf.physical_type() == Physical::DOUBLE;
    let declared = match leaf.max_rep_level() {
        1 if holds_lists_of_text(leaf) => Some(Declared::TextLists),
        1.. => None,
        _ if may_name_rows && footer.indexes.contains(&name) => Some(Declared::Index),
        _ if !is_float && footer.categories.contains(&name) => Some(Declared::Category),
        _ if count.is_some_and(|it| !it.is_instant) => Some(Declared::Duration),
        _ => is_single.then_some(Declared::Single),
    };
    let unreadable = match leaf.max_rep_level() {
        2.. => Some("lists of lists"),
        1 if leaf.path().parts().iter().any(|it| it == "key_value") => Some("maps"),
        _ => None,
    };
    Column { name, origin, declared, unreadable, is_hidden: false }
}

/// A struct's fields are `parent.child`; the levels that only wrap a list's items have no name.
fn name_of(leaf: &ColumnDescPtr) -> String {
    let parts = leaf.path().parts();
    let is_plain_list =
        leaf.max_rep_level() == 1 && parts.len() >= 3 && parts[parts.len() - 2] == "list";
    parts[..parts.len() - if is_plain_list { 2 } else { 0 }].join(".")
}
