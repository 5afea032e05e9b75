//! Which column of a table of nodes is the id, the label or the split, and which may be features.

use graphmill_dataset::{NodeColumns, Split};

use super::choose::Wish;
use super::names;
use super::schema::{ColumnName, NodeTable, Schema};
use super::table::Table;
use crate::{Error, ImportOptions, Result, invalid};

#[derive(Default)]
pub(super) struct Roles<'a> {
    pub id: usize,
    /// Whether that is only the first column of a table with a header.
    pub is_id_a_guess: bool,
    pub label: Option<usize>,
    pub split_column: Option<usize>,
    pub split_by: Option<usize>,
    pub masks: Vec<(usize, Split)>,
    /// The columns that may become features, in that order.
    pub candidates: Vec<(usize, Wish<'a>)>,
    /// What became of each column.
    pub fates: Vec<String>,
}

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
        let NodeTable { id, label, features, ignore, numbers, categories, .. } = self.spec;
        let own = id
            .iter()
            .chain(label)
            .chain(features.iter().flatten())
            .chain(ignore)
            .chain(numbers)
            .chain(categories);
        let splits = self.options.split_by.iter().chain(&self.options.split_column);
        let earlier = self.like.iter().flat_map(|it| it.id.iter().chain(&it.label));
        own.map(|it| &it.0).chain(splits).chain(earlier).map(String::as_str).collect()
    }

    fn column(&self, table: &Table, name: Option<&String>, key: &str) -> Result<Option<usize>> {
        name.map(|name| table.column(name, &self.schema.flag(key))).transpose()
    }

    fn id_column(&self, table: &Table, label: Option<usize>) -> Result<usize> {
        let earlier = self.like.and_then(|it| table.named(it.id.as_ref()?));
        if let Some(given) =
            self.column(table, self.spec.id.as_ref().map(|it| &it.0), "id")?.or(earlier)
        {
            return Ok(given);
        }
        let mut columns = (0..table.names.len()).filter(|&it| Some(it) != label);
        let named =
            columns.clone().find(|&it| names::is_id(&table.names[it], self.spec.type_name()));
        // The index that pandas writes has no name, and is the id only if nothing better follows.
        let is_index = table.names[0].is_empty()
            && table.names.get(1).is_some_and(|it| names::is_key(it, true));
        let found = named.or_else(|| columns.nth(is_index.into()));
        table.readable(found.ok_or_else(|| {
            invalid(&table.path, format!("there is no column for the ids; {}", table.listing()))
        })?)
    }

    pub fn roles(&self, table: &Table) -> Result<Roles<'a>> {
        let earlier = self.like.and_then(|it| table.named(it.label.as_ref()?));
        let label =
            self.column(table, self.spec.label.as_ref().map(|it| &it.0), "label")?.or(earlier);
        let label = label.or_else(|| {
            table.named("label").filter(|_| self.may_guess_label && self.like.is_none())
        });
        let of_task = |name: &Option<String>, key| {
            self.column(table, name.as_ref().filter(|_| label.is_some()), key)
        };
        let mut roles = Roles {
            id: self.id_column(table, label)?,
            is_id_a_guess: false,
            label: label.map(|it| table.readable(it)).transpose()?,
            split_column: of_task(&self.options.split_column, "split-column")?,
            split_by: of_task(&self.options.split_by, "split-by")?,
            masks: (0..table.names.len())
                .filter_map(|it| Some((it, names::mask(&table.names[it])?)))
                .collect(),
            candidates: Vec::new(),
            fates: vec![String::new(); table.names.len()],
        };
        let is_named = self.spec.id.is_some()
            || self.like.is_some()
            || names::is_id(&table.names[roles.id], self.spec.type_name());
        roles.is_id_a_guess = table.has_header && !is_named;
        // A lone `is_valid` is a fact about the node, and not a split.
        if !roles.masks.iter().any(|it| it.1 == Split::Train) {
            roles.masks.retain(|it| table.names[it.0].to_lowercase().contains("mask"));
        }
        let taken = [
            (Some(roles.id), "the id"),
            (roles.label, "the label"),
            (roles.split_column, "the split"),
        ];
        for (column, role) in taken.into_iter().filter_map(|(column, role)| Some((column?, role))) {
            let earlier = &roles.fates[column];
            if !earlier.is_empty() {
                return Err(Error::Usage(format!(
                    "{} cannot be both {earlier} and {role}",
                    table.title(column)
                )));
            }
            roles.fates[column] = role.into();
        }
        self.find_candidates(table, &mut roles)?;
        Ok(roles)
    }

    /// What the user has said of each column, and the columns in the order that they were named.
    fn wishes(
        &self,
        table: &Table,
        only: Option<&[ColumnName]>,
        fates: &[String],
    ) -> Result<(Vec<Option<Wish<'a>>>, Vec<usize>)> {
        let spec = self.spec;
        let lists = [
            ("features", only.unwrap_or_default(), Wish::Feature),
            ("numbers", &spec.numbers, Wish::Number),
            ("categories", &spec.categories, Wish::Category),
            ("ignore", &spec.ignore, Wish::None),
        ];
        let (mut wishes, mut order) = (vec![None; table.names.len()], Vec::new());
        for (key, names, wish) in lists {
            let flag = self.schema.flag(key);
            if self.like.is_some() && !names.is_empty() && self.schema.origin.is_none() {
                return Err(Error::Usage(format!(
                    "{flag} has no effect with --like, which decides the features"
                )));
            }
            for name in names.iter().filter(|_| self.like.is_none()) {
                let unreadable = table.named(&name.0).filter(|_| wish == Wish::None);
                let column = unreadable.map_or_else(|| table.column(&name.0, &flag), Ok)?;
                let (title, role) = (table.title(column), &fates[column]);
                match wishes[column].replace(wish) {
                    _ if !role.is_empty() && wish != Wish::None => {
                        return Err(Error::Usage(format!(
                            "{flag}: {title} is {role}, so it cannot be a feature"
                        )));
                    }
                    None => order.push(column),
                    Some(earlier)
                        if earlier == wish || (earlier == Wish::Feature && wish != Wish::None) => {}
                    Some(_) => {
                        return Err(Error::Usage(format!(
                            "{flag}: {title} is given another use too"
                        )));
                    }
                }
            }
        }
        Ok((wishes, order))
    }

    fn find_candidates(&self, table: &Table, roles: &mut Roles<'a>) -> Result<()> {
        let spec = self.spec;
        let has_dgl_features = spec.dgl_graph_column.is_some() && table.named("feat").is_some();
        let feat = [ColumnName("feat".into())];
        let only = spec.features.as_deref().or(has_dgl_features.then_some(&feat[..]));
        let (wishes, mut order) = self.wishes(table, only, &roles.fates)?;
        let mut used = vec![false; table.names.len()];
        if let Some(like) = self.like {
            for column in like.features.iter().filter(|it| !it.encoding.is_side_file()) {
                let is_free = |it: usize| roles.fates[it].is_empty() && !used[it];
                let found = find_again(table, &column.name, is_free)?;
                used[found] = true;
                roles.candidates.push((found, Wish::Like(&column.encoding)));
            }
        } else if only.is_none() {
            order = (0..table.names.len()).collect();
        }

        let graph = spec.dgl_graph_column.as_ref().and_then(|it| table.named(&it.0));
        for (column, wish) in wishes.iter().enumerate() {
            let unreadable = table.unreadable.iter().find(|it| it.0 == column);
            let is_asked = wish.is_some_and(|it| it != Wish::None);
            roles.fates[column] = match unreadable {
                _ if !roles.fates[column].is_empty() || is_asked || used[column] => continue,
                _ if roles.split_by == Some(column) => "the order of the split".into(),
                _ if roles.masks.iter().any(|it| it.0 == column) => {
                    "unused: it marks a split".into()
                }
                _ if self.like.is_some() => "unused: no feature of the earlier data set".into(),
                _ if wish.is_some() || graph == Some(column) => "unused: ignored".into(),
                _ if only.is_some() => "unused: not among the features".into(),
                _ if roles.label.is_some_and(|it| {
                    names::is_form_of(&table.names[column], &table.names[it])
                }) =>
                {
                    "unused: by its name, the label in another form".into()
                }
                Some((_, what)) => format!("unused: it holds {what}"),
                None => continue,
            };
        }
        let open = order.into_iter().filter(|&it| roles.fates[it].is_empty());
        roles.candidates.extend(open.map(|it| (it, wishes[it].unwrap_or(Wish::None))));
        Ok(())
    }
}

/// The column of an earlier data set's feature, among those that are free: several may share a name.
fn find_again(table: &Table, name: &str, is_free: impl Fn(usize) -> bool) -> Result<usize> {
    let other =
        || (0..table.names.len()).find(|&it| is_free(it) && names::same(&table.names[it], name));
    match table.named(name).filter(|&it| is_free(it)).or_else(other) {
        Some(column) => table.readable(column),
        None => Err(invalid(
            &table.path,
            format!("the earlier data set has the feature '{name}', and {}", table.listing()),
        )),
    }
}
