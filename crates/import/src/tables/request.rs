//! All that has been said about the nodes of one type, and the columns that this names.

use graphmill_dataset::NodeColumns;

use super::heading::Declared;
use super::names;
use super::schema::{NodeTable, Schema};
use super::table::Table;
use crate::{EarlierLabels, ImportOptions, Result, TaskType, invalid, shown};

pub(super) struct Request<'a> {
    pub schema: &'a Schema,
    pub spec: &'a NodeTable,
    pub options: &'a ImportOptions,
    pub like: Option<&'a NodeColumns>,
    /// Those of an earlier import, of whichever table.
    pub earlier_labels: Option<&'a EarlierLabels>,
    /// Whether a column named `label` is the label, for want of any other.
    pub may_guess_label: bool,
    /// The columns that another reader has put to use, such as the ends of edges.
    pub taken: Vec<Taken>,
}

pub(super) struct Taken {
    pub column: usize,
    pub role: &'static str,
}

impl<'a> Request<'a> {
    /// For the table that `spec` describes, with no earlier one to follow.
    pub fn new(schema: &'a Schema, spec: &'a NodeTable, options: &'a ImportOptions) -> Self {
        Self {
            schema,
            spec,
            options,
            like: None,
            earlier_labels: None,
            may_guess_label: false,
            taken: Vec::new(),
        }
    }

    /// How the user gives the option `key` of this table.
    pub fn flag(&self, key: &str) -> String {
        match key {
            "label" | "features" | "time" if self.spec.is_of_others => {
                self.schema.flag(&format!("edge-{key}"))
            }
            "time" => self.schema.flag("node-time"),
            _ => self.schema.flag(key),
        }
    }

    /// Whether its features are chosen later, from those rows that training can see.
    pub fn defers_features(&self) -> bool {
        self.spec.time.is_some() || self.spec.takes_times || self.spec.is_of_others
    }

    /// The column of each foreign key, with the node type that it points to.
    pub fn key_columns(&self, table: &Table) -> Result<Vec<(usize, &'a str)>> {
        let flag = self.flag("foreign-keys");
        self.spec
            .foreign_keys
            .iter()
            .map(|(name, other)| Ok((table.column(name, &flag)?, &**other)))
            .collect()
    }

    /// Every column that has been named.
    pub fn names(&self) -> Vec<&'a str> {
        let listed = self.spec.column_lists().into_iter().flat_map(|list| list.names);
        let own = self.spec.id.iter().chain(&self.spec.label).chain(&self.spec.time).chain(listed);
        let splits = self.options.split_by.iter().chain(&self.options.split_column);
        let splits_others =
            self.options.task == Some(TaskType::Link) || self.schema.has_other_labels();
        let splits = splits.filter(|_| !splits_others).chain(self.spec.foreign_keys.keys());
        let earlier =
            self.like.iter().flat_map(|it| it.id.iter().chain(&it.label).chain(&it.more_labels));
        let labels = self.spec.label.iter().map(|it| &it.0);
        let whole = own.map(|it| &it.0).chain(splits).chain(earlier).map(String::as_str);
        whole.chain(labels.flat_map(|names| names.split(','))).collect()
    }

    pub fn column(&self, table: &Table, name: Option<&String>, key: &str) -> Result<Option<usize>> {
        name.map(|name| table.column(name, &self.flag(key))).transpose()
    }

    /// One column, or none. A regression may have several, whose names are joined by commas.
    pub fn label_columns(&self, table: &Table) -> Result<Vec<usize>> {
        if self.options.task == Some(TaskType::Link) {
            return Ok(Vec::new());
        }
        let earlier = self.like.map(NodeColumns::label_names).unwrap_or_default();
        match self.spec.label.as_ref().map(|it| &it.0) {
            // Newer data may have no labels yet, though its schema still names them.
            Some(given) if !earlier.is_empty() && names::same(&earlier.join(","), given) => {
                find_again(table, &earlier)
            }
            Some(given)
                if earlier.is_empty()
                    && self.earlier_labels.is_some()
                    && table.column(given, "").is_err() =>
            {
                find_again(table, &label_names(table, given))
            }
            Some(given) => {
                let flag = self.flag("label");
                label_names(table, given).iter().map(|name| table.column(name, &flag)).collect()
            }
            None if self.may_guess_label => Ok(table.named("label").into_iter().collect()),
            None => find_again(table, &earlier),
        }
    }

    /// The column of ids of a table that nothing has been joined to yet. Events, which point to
    /// other rows and are not pointed to, need none.
    pub fn id_column(&self, table: &Table) -> Result<Option<usize>> {
        // A label that is not here may be in the table that will be joined.
        let mut others = self.label_columns(table).unwrap_or_default();
        others.extend(self.spec.time.as_ref().and_then(|time| table.named(&time.0)));
        others.extend(self.spec.foreign_keys.keys().filter_map(|key| table.named(key)));
        let earlier = self.like.and_then(|it| table.named(it.id.as_ref()?));
        if let Some(given) =
            self.column(table, self.spec.id.as_ref().map(|it| &it.0), "id")?.or(earlier)
        {
            return Ok(Some(given));
        }
        let mut columns = (0..table.names.len()).filter(|it| !others.contains(it));
        let named =
            columns.clone().find(|&it| names::is_id(&table.names[it], self.spec.type_name()));
        // The index that pandas writes has no name, and is the id only if nothing better follows.
        let is_index = table.names[0].is_empty()
            && table.names.get(1).is_some_and(|it| names::is_key(it, true));
        let declared = columns.clone().find(|&it| is_named_index(table, it));
        let spec = self.spec;
        let needs_ids = spec.foreign_keys.is_empty()
            || spec.label.is_some()
            || spec.node_features.is_some()
            || self.schema.refers_to(spec);
        if named.is_none() && !needs_ids {
            return Ok(None);
        }
        let found = named.or(declared).or_else(|| columns.nth(is_index.into()));
        let missing =
            || invalid(&table.path, format!("there is no column for the ids; {}", table.listing()));
        table.readable(found.ok_or_else(missing)?).map(Some)
    }
}

/// The columns of an earlier data set's labels: all of them, or none.
fn find_again(table: &Table, names: &[&str]) -> Result<Vec<usize>> {
    let found: Vec<_> = names.iter().filter_map(|name| table.named(name)).collect();
    match names.iter().find(|name| table.named(name).is_none()) {
        Some(missing) if !found.is_empty() => {
            let problem = format!(
                "the earlier data set also has the label {}; add that column, even if it is empty",
                shown(missing)
            );
            Err(invalid(&table.path, problem))
        }
        _ => Ok(found),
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
