//! Which column of a table of nodes is the id, the label or the split, and which may be features.

use graphmill_dataset::Split;

use super::names::{self, USUAL_SPLIT_COLUMN};
use super::request::{Request, is_named_index};
use super::rows::NodeRows;
use super::schema::ColumnName;
use super::table::Table;
use super::unlabelled::Unlabelled;
use super::wish::{Candidate, Wish};
use super::wishes::Wishes;
use crate::{Error, Result, invalid};

#[derive(Default)]
pub(super) struct Roles<'a> {
    /// Whether the id is only the first column of a table with a header.
    pub is_id_a_guess: bool,
    /// Only a regression has more than one.
    pub labels: Vec<usize>,
    pub unlabelled: Unlabelled<'a>,
    pub time: Option<usize>,
    pub split_column: Option<usize>,
    pub split_by: Option<usize>,
    pub masks: Vec<(usize, Split)>,
    /// The columns that may become features, in that order.
    pub candidates: Vec<Candidate<'a>>,
    /// What became of each column.
    pub fates: Vec<String>,
}

impl<'a> Request<'a> {
    /// The values that are given, or else those of the earlier data set.
    fn unlabelled(&self) -> Unlabelled<'a> {
        let earlier = self.like.map_or(&[][..], |it| &it.unlabelled);
        let ways = [&self.options.unlabelled[..], &self.spec.unlabelled, earlier];
        Unlabelled { values: ways.into_iter().find(|it| !it.is_empty()).unwrap_or_default() }
    }

    pub fn roles(&self, rows: &NodeRows) -> Result<Roles<'a>> {
        let NodeRows { table, id, .. } = rows;
        let labels = self.label_columns(table)?;
        let of_task = |name: &Option<String>, key| {
            self.column(table, name.as_ref().filter(|_| !labels.is_empty()), key)
        };
        let mut roles = Roles {
            is_id_a_guess: false,
            labels: labels.iter().map(|&it| table.readable(it)).collect::<Result<_>>()?,
            unlabelled: self.unlabelled(),
            time: self.column(table, self.spec.time.as_ref().map(|it| &it.0), "time")?,
            split_column: of_task(&self.options.split_column, "split-column")?,
            split_by: of_task(&self.options.split_by, "split-by")?,
            masks: (0..table.names.len())
                .filter_map(|it| Some((it, names::mask(&table.names[it])?)))
                .collect(),
            candidates: Vec::new(),
            fates: vec![String::new(); table.names.len()],
        };
        let is_named = |id: usize| {
            self.spec.id.is_some()
                || self.like.is_some()
                || is_named_index(table, id)
                || names::is_id(&table.names[id], self.spec.type_name())
        };
        roles.is_id_a_guess = table.has_header && !id.is_none_or(is_named);
        // Any other table's column of splits is found by its cells, along with the features.
        let asks_split = self.options.makes_split() || self.options.has_cutoffs();
        if self.defers_features() && !labels.is_empty() && !asks_split {
            roles.split_column = roles.split_column.or(table.named(USUAL_SPLIT_COLUMN));
        }
        // A lone `is_valid` is a fact about the node, and not a split.
        if !roles.masks.iter().any(|it| it.1 == Split::Train) {
            roles.masks.retain(|it| table.names[it.0].to_lowercase().contains("mask"));
        }
        let mut taken = Vec::from_iter(id.map(|id| (id, "the id")));
        taken.extend(self.taken.iter().map(|it| (it.column, it.role)));
        taken.extend(roles.time.map(|column| (column, "the time")));
        // A table that extends another has that one's ids.
        let keys = self.key_columns(table)?.into_iter().filter(|&(column, _)| Some(column) != *id);
        taken.extend(keys.map(|(column, _)| (column, "a key")));
        taken.extend(labels.iter().map(|&column| (column, "the label")));
        taken.extend(roles.split_column.map(|column| (column, "the split")));
        for (column, role) in taken {
            let earlier = &roles.fates[column];
            if earlier == role {
                return Err(Error::Usage(format!(
                    "{} is given twice as {role}",
                    table.title(column)
                )));
            }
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

    fn find_candidates(&self, table: &Table, roles: &mut Roles<'a>) -> Result<()> {
        let spec = self.spec;
        let has_dgl_features = spec.dgl_graph_column.is_some() && table.named("feat").is_some();
        let feat = [ColumnName("feat".into())];
        let only = spec.features.as_deref().or(has_dgl_features.then_some(&feat[..]));
        let wishes = Wishes::of(self, table, only.unwrap_or_default(), &roles.fates)?;
        let mut asked: Vec<Candidate<'a>> = wishes.asked;
        let mut is_asked = vec![false; table.names.len()];
        asked.iter().for_each(|candidate| is_asked[candidate.column] = true);
        let earlier = self.like.iter().flat_map(|like| &like.features);
        for column in earlier.filter(|it| !it.encoding.is_side_file()) {
            let is_free = |it: usize| roles.fates[it].is_empty() && !is_asked[it];
            let found = find_again(table, &column.name, is_free)?;
            is_asked[found] = true;
            asked.push(Candidate::new(found, Wish::Like(column)));
        }

        let graph = spec.dgl_graph_column.as_ref().and_then(|it| table.named(&it.0));
        let is_form_of_label = |name: &str| {
            roles.labels.iter().any(|&label| names::is_form_of(name, &table.names[label]))
        };
        for (column, is_asked) in is_asked.into_iter().enumerate() {
            if !roles.fates[column].is_empty() || is_asked {
                continue;
            }
            let unreadable = table.unreadable.iter().find(|it| it.0 == column);
            roles.fates[column] = if roles.split_by == Some(column) {
                "the order of the split".into()
            } else if roles.masks.iter().any(|it| it.0 == column) {
                "unused: it marks a split".into()
            } else if self.like.is_some() {
                "unused: no feature of the earlier data set".into()
            } else if wishes.ignored.contains(&column) || graph == Some(column) {
                "unused: ignored".into()
            } else if spec.is_of_others && spec.r#type.is_some() {
                format!("unused: not given to {}", self.flag("features"))
            } else if only.is_some() {
                "unused: not among the features".into()
            } else if is_form_of_label(&table.names[column]) {
                "unused: by its name, the label in another form".into()
            } else if let Some((_, what)) = unreadable {
                format!("unused: it holds {what}")
            } else {
                asked.push(Candidate::new(column, Wish::None));
                continue;
            };
        }
        if only.is_none() && self.like.is_none() {
            asked.sort_by_key(|candidate| candidate.column);
        }
        roles.candidates = asked;
        Ok(())
    }
}

/// The column of an earlier data set's feature, among those that are free: several may share a name.
fn find_again(table: &Table, name: &str, is_free: impl Fn(usize) -> bool) -> Result<usize> {
    match table.all_named(name).find(|&column| is_free(column)) {
        Some(column) => table.readable(column),
        None => Err(invalid(
            &table.path,
            format!(
                "the earlier data set has the feature '{name}', and {}; if it came from a second \
                 table, give that again too",
                table.listing()
            ),
        )),
    }
}
