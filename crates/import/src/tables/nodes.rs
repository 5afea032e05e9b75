//! The nodes of one type: the first pass over their table, which decides the features.

use graphmill_dataset::{Column, ColumnEncoding, MAX_WIDTH, Split};
use rayon::prelude::*;

use super::choose::{Choice, Chooser, MAX_CATEGORIES, Wish};
use super::ids::IdTable;
use super::names;
use super::profile::Profile;
use super::roles::{Request, Roles};
use super::side_file::SideFile;
use super::table::Table;
use super::text::{Clues, Format};
use super::values::Reading;
use crate::builder::Builder;
use crate::{Error, Result, invalid, shown};

const COLUMNS_PER_TASK: usize = 16;

/// A column that is a feature.
pub(super) struct Feature {
    pub column: usize,
    pub reading: Reading,
    pub stored: Column,
}

pub(super) struct Listed<'a> {
    pub table: Table,
    pub roles: Roles<'a>,
    pub features: Vec<Feature>,
    /// How the column of `--split-by` is read.
    pub time_reading: Reading,
}

pub(super) struct Nodes<'a> {
    pub request: Request<'a>,
    pub ids: IdTable,
    /// How many of them the table or the side file lists. The others come from edges.
    pub rows: u32,
    pub listed: Option<Listed<'a>>,
    pub side: Option<(SideFile, ColumnEncoding)>,
}

impl<'a> Nodes<'a> {
    pub fn read(request: Request<'a>, builder: &Builder<'_>) -> Result<Self> {
        let (spec, scratch) = (request.spec, builder.writer.scratch_folder());
        let mut nodes =
            Self { request, ids: IdTable::default(), rows: 0, listed: None, side: None };
        if let Some(path) = &spec.file {
            let schema = nodes.request.schema;
            let format =
                Format::new(spec.header, spec.delimiter.as_deref(), spec.encoding.as_deref())?;
            let clues = Clues {
                columns: nodes.request.names(),
                is_id: &|_| Some(false),
                header_key: "nodes-header",
                flag: &|key| schema.flag(key),
            };
            nodes.listed =
                Some(nodes.read_table(Table::open(path, format, &clues, scratch)?, builder)?);
        } else if nodes
            .request
            .like
            .is_some_and(|it| it.features.iter().any(|it| !it.encoding.is_side_file()))
        {
            return Err(Error::Usage(format!(
                "--like: the earlier data set has a table of '{}' nodes",
                spec.type_name()
            )));
        }
        nodes.open_side_file(builder)?;
        nodes.rows = nodes.ids.len();
        if nodes.width() > MAX_WIDTH {
            let path =
                spec.file.iter().chain(&spec.node_features).next().expect("features have a file");
            return Err(invalid(
                path,
                format!("{} features is over the limit of {MAX_WIDTH}", nodes.width()),
            ));
        }
        Ok(nodes)
    }

    pub fn name(&self) -> &'a str {
        self.request.spec.type_name()
    }

    /// Whether something other than the edges says which nodes there are.
    pub fn is_listed(&self) -> bool {
        self.listed.is_some() || matches!(self.side, Some((SideFile::Array(_), _)))
    }

    pub fn encodings(&self) -> impl Iterator<Item = &ColumnEncoding> {
        let columns = self.listed.iter().flat_map(|it| &it.features).map(|it| &it.stored.encoding);
        columns.chain(self.side.iter().map(|it| &it.1))
    }

    pub fn width(&self) -> usize {
        self.encodings().map(ColumnEncoding::width).fold(0, usize::saturating_add)
    }

    fn read_table(&mut self, table: Table, builder: &Builder<'_>) -> Result<Listed<'a>> {
        let (schema, mut roles) = (self.request.schema, self.request.roles(&table)?);
        let profile =
            |&(column, wish): &(usize, Wish<'_>)| Profile::new(column, wish.most_categories());
        let mut profiles: Vec<_> = roles.candidates.iter().map(profile).collect();
        profiles.extend(roles.split_by.map(|column| Profile::new(column, MAX_CATEGORIES)));
        let candidates = profiles.len();
        profiles.extend(roles.is_id_a_guess.then(|| Profile::new(roles.id, 0)));
        let wanted: Vec<_> = profiles.iter().map(|it| it.column).chain([roles.id]).collect();
        let (ids, budget) = (&mut self.ids, builder.budget());
        table.read(&wanted, builder.monitor(), "reading nodes", |batches| {
            let rows =
                || batches.iter().flat_map(|batch| (0..batch.rows()).map(move |row| (batch, row)));
            let add_ids = || {
                rows().try_for_each(|(batch, row)| {
                    let id = batch.cell(row, roles.id).text();
                    let problem = match ids.node(&id) {
                        _ if id.is_empty() => "the id is empty".into(),
                        Some(_) => format!("the id {} is that of an earlier row too", shown(&id)),
                        None => {
                            return ids.add_node(&id).map(drop).map_err(|it| batch.error(row, it));
                        }
                    };
                    let (title, flag) = (table.title(roles.id), schema.flag("id"));
                    Err(batch.error(
                        row,
                        format!("{problem}; the ids are {title}, and {flag} names another"),
                    ))
                })
            };
            let add_cells = |own: &mut [Profile]| {
                rows().for_each(|(batch, row)| own.iter_mut().for_each(|it| it.add(batch, row)))
            };
            rayon::join(add_ids, || profiles.par_chunks_mut(COLUMNS_PER_TASK).for_each(add_cells))
                .0?;
            budget.spare(ids.bytes(), "holding the ids").map(drop)
        })?;
        if self.ids.len() == 0 {
            return Err(invalid(&table.path, "the table has no rows"));
        }

        if let [others @ .., id] = &profiles[..]
            && let Some(rival) =
                others.iter().find(|it| roles.is_id_a_guess && it.is_reordering_of(id))
        {
            let ([a, b], flag) = ([id, rival].map(|it| table.title(it.column)), schema.flag("id"));
            return Err(Error::Usage(format!(
                "{}: {a} and {b} could both be the ids; name one with {flag}",
                table.path.display()
            )));
        }
        profiles.truncate(candidates);

        let (chooser, mut features) =
            (Chooser::new(&table, schema, self.request.spec.decimal, &profiles), Vec::new());
        for (&(column, wish), profile) in roles.candidates.iter().zip(&profiles) {
            if holds_a_split(profile) && !matches!(wish, Wish::Like(_)) {
                let is_taken = roles.label.is_some()
                    && roles.split_column.is_none()
                    && !self.request.options.makes_split();
                roles.fates[column] =
                    if is_taken { "the split" } else { "unused: it holds a split" }.into();
                roles.split_column = roles.split_column.or(is_taken.then_some(column));
                continue;
            }
            if wish == Wish::None && names::is_split(&table.names[column]) {
                roles.fates[column] =
                    "unused: it may hold a split, but not as train, valid and test".into();
                continue;
            }
            match chooser.choose(profile, wish)? {
                Choice::Leave(reason) => roles.fates[column] = format!("unused: {reason}"),
                Choice::Use(encoding, reading) => {
                    let stored = Column { name: table.names[column].clone(), encoding, imputed: 0 };
                    features.push(Feature { column, reading, stored });
                }
            }
        }
        let time_reading = match profiles.last().filter(|_| roles.split_by.is_some()) {
            Some(it) => chooser.order_reading(it)?,
            None => Reading::Point,
        };
        Ok(Listed { table, roles, features, time_reading })
    }

    fn open_side_file(&mut self, builder: &Builder<'_>) -> Result<()> {
        let (flag, like) = (self.request.schema.flag("node-features"), self.request.like);
        let earlier = like
            .and_then(|it| it.features.last())
            .map(|it| &it.encoding)
            .filter(|it| it.is_side_file());
        let Some(path) = &self.request.spec.node_features else {
            let missing = |_| {
                Err(Error::Usage(format!("--like: the earlier data set has features from {flag}")))
            };
            return earlier.map_or(Ok(()), missing);
        };
        let file = SideFile::open(path, builder.writer.scratch_folder())?;
        let encoding = match (file.encoding()?, earlier) {
            (own, None) if like.is_none() => own,
            (ColumnEncoding::Indices { .. }, Some(earlier @ ColumnEncoding::Indices { .. })) => {
                earlier.clone()
            }
            (own, Some(earlier)) if own == *earlier => own,
            _ => {
                return Err(invalid(
                    path,
                    "the earlier data set has no side file of this kind and width",
                ));
            }
        };
        if let SideFile::Array(array) = &file {
            let rows = array.size()?.0;
            if self.listed.is_none() {
                builder.budget().spare(rows.saturating_mul(64), "holding the ids")?;
                let mut digits = itoa::Buffer::new();
                (0..rows)
                    .try_for_each(|id| self.ids.add(digits.format(id)).map(drop))
                    .map_err(|it| invalid(path, it))?;
            } else if rows != u64::from(self.ids.len()) {
                return Err(invalid(
                    path,
                    format!("{rows} rows, but the table of nodes has {}", self.ids.len()),
                ));
            }
        }
        self.side = Some((file, encoding));
        Ok(())
    }
}

/// Whether the values of a column are the names of splits.
fn holds_a_split(profile: &Profile) -> bool {
    let Some(values) = &profile.categories else { return false };
    let splits: Vec<_> = values.iter().filter_map(|it| names::split(it)).collect();
    splits.len() >= 2 && values.len() - splits.len() <= 1 && splits.contains(&Split::Train)
}
