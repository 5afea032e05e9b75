//! The columns of a table in JSON Lines: every key that some row has, in the order first seen.

use std::collections::{BTreeSet, HashMap};
use std::ops::Bound::{Included, Unbounded};

use serde_json::Value;

use super::recognise::{NODE_LINK, WRITE_LINES};
use super::row::Row;
use crate::tables::heading::{Declared, Heading};

const MAX_COLUMNS: usize = 1 << 14;
/// Every row gets a cell for every key. So that a small file cannot stand for a vast table, one of
/// more cells than this must fill one in [`MAX_CELLS_PER_VALUE`].
const FEW_CELLS: u64 = 1 << 24;
const MAX_CELLS_PER_VALUE: u64 = 256;
const KEYS_ARE_DATA: &str = "keys must name columns, so put what varies in a list";

#[derive(Default)]
pub(in crate::tables) struct Keys {
    keys: Vec<Key>,
    places: HashMap<String, usize>,
    rows: u64,
    values: u64,
}

/// What has been seen under one name.
#[derive(Default)]
struct Key {
    name: String,
    has_value: bool,
    has_list: bool,
    has_text_in_list: bool,
    /// What it holds in some row, if that is nothing that a cell can.
    unreadable: Option<&'static str>,
}

impl Keys {
    pub(super) fn add_row(&mut self, row: &Row) -> Result<(), String> {
        self.rows += 1;
        row.each_value(|name, value| {
            self.values += 1;
            let key = self.key(name)?;
            key.has_value |= !value.is_null();
            key.has_list |= value.is_array();
            for item in value.as_array().into_iter().flatten() {
                match item {
                    Value::Array(_) => key.unreadable = Some("lists of lists"),
                    Value::Object(_) => key.unreadable = Some("lists of objects"),
                    Value::String(_) => key.has_text_in_list = true,
                    _ => {}
                }
            }
            Ok(())
        })
    }

    /// Adds what was seen in the rows that follow these.
    pub(super) fn append(&mut self, later: Self) -> Result<(), String> {
        self.rows += later.rows;
        self.values += later.values;
        for seen in later.keys {
            let key = self.key(&seen.name)?;
            key.has_value |= seen.has_value;
            key.has_list |= seen.has_list;
            key.has_text_in_list |= seen.has_text_in_list;
            key.unreadable = key.unreadable.or(seen.unreadable);
        }
        Ok(())
    }

    fn key(&mut self, name: &str) -> Result<&mut Key, String> {
        if let Some(&place) = self.places.get(name) {
            return Ok(&mut self.keys[place]);
        }
        if self.keys.len() == MAX_COLUMNS {
            return Err(format!(
                "over the limit of {MAX_COLUMNS} keys; {KEYS_ARE_DATA}; {WRITE_LINES}"
            ));
        }
        self.places.insert(name.into(), self.keys.len());
        self.keys.push(Key { name: name.into(), ..Key::default() });
        Ok(self.keys.last_mut().expect("it was just added"))
    }

    /// The table's columns, once all its rows have been added.
    pub fn headings(&self) -> Result<Vec<Heading>, String> {
        self.refuse_a_document()?;
        let cells = self.rows.saturating_mul(self.keys.len() as u64);
        if cells > FEW_CELLS && cells / MAX_CELLS_PER_VALUE > self.values {
            return Err(format!(
                "of its {} keys, the rows have less than one in {MAX_CELLS_PER_VALUE}, which is \
                 the limit; {KEYS_ARE_DATA}",
                self.keys.len()
            ));
        }
        // A `null` in the place of an object is a gap in the object's columns, and not a column.
        let names: BTreeSet<_> = self.keys.iter().map(|key| key.name.as_str()).collect();
        let is_parent = |key: &Key| {
            let prefix = format!("{}.", key.name);
            let mut from_prefix = names.range::<str, _>((Included(prefix.as_str()), Unbounded));
            from_prefix.next().is_some_and(|name| name.starts_with(&prefix))
        };
        let columns = self.keys.iter().filter(|key| key.has_value || !is_parent(key));
        let heading = |key: &Key| Heading {
            declared: key.has_text_in_list.then_some(Declared::TextLists),
            unreadable: key.unreadable,
            ..Heading::named(&key.name)
        };
        let headings: Vec<_> = columns.map(heading).collect();
        if headings.is_empty() {
            return Err("the table has no columns".into());
        }
        Ok(headings)
    }

    /// A whole table in one object, as `json.dump` writes it, also passes for a table of one row.
    fn refuse_a_document(&self) -> Result<(), String> {
        if self.rows != 1 {
            return Ok(());
        }
        let has = |name: &str| self.places.get(name).is_some_and(|&it| self.keys[it].has_list);
        let is_nested = |key: &Key| key.has_list || key.name.contains('.');
        if has("nodes") && (has("links") || has("edges")) {
            Err(NODE_LINK.into())
        } else if self.keys.iter().all(is_nested)
            || self.keys.iter().any(|it| it.unreadable.is_some())
        {
            Err(format!("the file is a JSON document, and not JSON Lines; {WRITE_LINES}"))
        } else {
            Ok(())
        }
    }
}
