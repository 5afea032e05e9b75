//! All that has been said about the nodes of one type, and the columns that this names.

use graphmill_dataset::NodeColumns;

use super::heading::Declared;
use super::names;
use super::schema::{NodeTable, Schema};
use super::table::Table;
use crate::{ImportOptions, Result, invalid};

pub(super) struct Request<'a> {
    pub schema: &'a Schema,
    pub spec: &'a NodeTable,
    pub options: &'a ImportOptions,
    pub like: Option<&'a NodeColumns>,
    /// Whether a column named `label` is the label, for want of any other.
    pub may_guess_label: bool,
}

impl<'a> Request<'a> {
    /// Every column that has been named.
    pub fn names(&self) -> Vec<&'a str> {
        let listed = self.spec.column_lists().into_iter().flat_map(|list| list.names);
        let own = self.spec.id.iter().chain(&self.spec.label).chain(listed);
        let splits = self.options.split_by.iter().chain(&self.options.split_column);
        let earlier = self.like.iter().flat_map(|it| it.id.iter().chain(&it.label));
        let labels = self.spec.label.iter().map(|it| &it.0).chain(earlier.clone());
        let whole = own.map(|it| &it.0).chain(splits).chain(earlier).map(String::as_str);
        whole.chain(labels.flat_map(|names| names.split(','))).collect()
    }

    pub fn column(&self, table: &Table, name: Option<&String>, key: &str) -> Result<Option<usize>> {
        name.map(|name| table.column(name, &self.schema.flag(key))).transpose()
    }

    /// One column, or none. A regression may have several, whose names are joined by commas.
    pub fn label_columns(&self, table: &Table) -> Result<Vec<usize>> {
        let earlier = self.like.and_then(|it| it.label.as_ref());
        let of_earlier = || {
            let names = earlier.map_or(Vec::new(), |names| label_names(table, names));
            names.into_iter().map(|name| table.named(name)).collect::<Option<_>>()
        };
        match self.spec.label.as_ref().map(|it| &it.0) {
            // Newer data may have no labels yet, though its schema still names them.
            Some(given) if earlier.is_some_and(|name| names::same(name, given)) => {
                Ok(of_earlier().unwrap_or_default())
            }
            Some(given) => {
                let flag = self.schema.flag("label");
                label_names(table, given).iter().map(|name| table.column(name, &flag)).collect()
            }
            None if self.may_guess_label && self.like.is_none() => {
                Ok(table.named("label").into_iter().collect())
            }
            None => Ok(of_earlier().unwrap_or_default()),
        }
    }

    /// The column of ids of a table that nothing has been joined to yet.
    pub fn id_column(&self, table: &Table) -> Result<usize> {
        // A label that is not here may be in the table that will be joined.
        let labels = self.label_columns(table).unwrap_or_default();
        let earlier = self.like.and_then(|it| table.named(it.id.as_ref()?));
        if let Some(given) =
            self.column(table, self.spec.id.as_ref().map(|it| &it.0), "id")?.or(earlier)
        {
            return Ok(given);
        }
        let mut columns = (0..table.names.len()).filter(|it| !labels.contains(it));
        let named =
            columns.clone().find(|&it| names::is_id(&table.names[it], self.spec.type_name()));
        // The index that pandas writes has no name, and is the id only if nothing better follows.
        let is_index = table.names[0].is_empty()
            && table.names.get(1).is_some_and(|it| names::is_key(it, true));
        let declared = columns.clone().find(|&it| is_named_index(table, it));
        let found = named.or(declared).or_else(|| columns.nth(is_index.into()));
        table.readable(found.ok_or_else(|| {
            invalid(&table.path, format!("there is no column for the ids; {}", table.listing()))
        })?)
    }
}

/// The names that `given` lists, unless it is the name of one column, commas and all.
fn label_names<'a>(table: &Table, given: &'a str) -> Vec<&'a str> {
    if table.named(given).is_some() { vec![given] } else { given.split(',').collect() }
}

/// Whether it is a frame's index that the user has named. One without a name may be just what a
/// filter has left of the row numbers.
pub(super) fn is_named_index(table: &Table, column: usize) -> bool {
    let name = &table.names[column];
    let is_named = !name.is_empty() && !name.starts_with("__index_level");
    is_named && table.declared(column) == Some(Declared::Index)
}
