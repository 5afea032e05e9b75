//! The nodes of one type: their ids, and where their features come from. The rows of a table of
//! edges or of examples are read in the same way, without ids.

use graphmill_dataset::{ALWAYS, Column, ColumnEncoding, MAX_WIDTH, Time};

use super::first_pass::{self, Listed};
use super::ids::IdTable;
use super::joined::Joined;
use super::readings::Readings;
use super::request::Request;
use super::rows::{NodeRows, Row};
use super::selection::{SeenRows, Selection};
use super::side_file::SideFile;
use super::survey::Survey;
use super::table::Table;
use super::time_column::{TimeColumn, Zones};
use crate::builder::Builder;
use crate::times::RowTimes;
use crate::{Error, Result, invalid};

pub(super) struct Nodes<'a> {
    pub request: Request<'a>,
    pub ids: IdTable,
    /// How many of them the table or the side file lists. The others come from edges.
    pub rows: u32,
    pub listed: Option<Listed<'a>>,
    pub side: Option<(SideFile, ColumnEncoding)>,
    /// Whether they are those of another source, whose edges a table replaces.
    pub is_of_source: bool,
    pub times: Option<RowTimes>,
    pub zones: Zones,
}

impl<'a> Nodes<'a> {
    pub fn read(request: Request<'a>, builder: &mut Builder<'_>) -> Result<Self> {
        let spec = request.spec;
        let mut nodes = Self::new(request, IdTable::default());
        if let Some(path) = &spec.file {
            nodes.read_table(first_pass::open_rows(path, &nodes.request, builder)?, builder)?;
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
        nodes.rows = nodes.count();
        nodes.check_width().map(|()| nodes)
    }

    fn new(request: Request<'a>, ids: IdTable) -> Self {
        Self {
            request,
            rows: ids.len(),
            ids,
            listed: None,
            side: None,
            is_of_source: false,
            times: None,
            zones: Zones::Plain,
        }
    }

    pub fn of_source(request: Request<'a>, ids: IdTable) -> Self {
        Self { is_of_source: true, ..Self::new(request, ids) }
    }

    /// All lines of a `table` of edges or of examples.
    pub fn of_lines(request: Request<'a>, table: Table, builder: &mut Builder<'_>) -> Result<Self> {
        let mut lines = Self::new(request, IdTable::default());
        lines.read_table(NodeRows::new(table, None, None, None), builder).map(|()| lines)
    }

    fn read_table(&mut self, rows: NodeRows, builder: &mut Builder<'_>) -> Result<()> {
        let listed = first_pass::read(rows, &self.request, &mut self.ids, builder)?;
        let time = listed.roles.time;
        self.rows = listed.count;
        self.listed = Some(listed);
        if let Some(column) = time {
            let TimeColumn { times, fate, zones } = TimeColumn::read(self, column, builder)?;
            self.set_fate(column, fate);
            self.times = Some(times);
            self.zones = zones;
        }
        Ok(())
    }

    fn check_width(&self) -> Result<()> {
        if self.width() <= MAX_WIDTH {
            return Ok(());
        }
        let spec = self.request.spec;
        let path =
            spec.file.iter().chain(&spec.node_features).next().expect("features have a file");
        Err(invalid(path, format!("{} features is over the limit of {MAX_WIDTH}", self.width())))
    }

    /// Chooses the features that were put off, from the rows that are seen in training.
    pub fn choose_features(
        &mut self,
        is_seen: &(dyn Fn(u32) -> bool + Sync),
        builder: &mut Builder<'_>,
    ) -> Result<()> {
        let Some(listed) = self.listed.as_mut().filter(|it| !it.roles.candidates.is_empty()) else {
            return Ok(());
        };
        // Where the encoding is settled, all rows show how their numbers are written.
        let is_seen = if self.request.like.is_some() { &|_| true } else { is_seen };
        let rows = SeenRows { rows: &listed.rows, ids: &self.ids, count: self.rows, is_seen };
        let mut survey = Survey::default();
        survey.add_candidates(&listed.roles);
        let budget = builder.budget();
        rows.read(&survey.columns().collect::<Vec<_>>(), builder, "reading columns", |rows| {
            survey.add(rows);
            budget.spare(survey.bytes(), "holding the values of the columns").map(drop)
        })?;
        let readings = &Readings::new(&listed.rows, &self.request, survey.profiles());
        let selection =
            Selection { request: &self.request, rows, readings, profiles: &survey.candidates };
        listed.features = selection.features(&mut listed.roles, builder)?;
        self.check_width()
    }

    /// Their number, with those that edges have added.
    pub fn count(&self) -> u32 {
        self.rows.max(self.ids.len())
    }

    /// That of one `row`, which is [`ALWAYS`] if they have none.
    pub fn time(&self, row: u32) -> Time {
        self.times.as_ref().map_or(ALWAYS, |times| times.values[row as usize])
    }

    pub fn listed(&self) -> &Listed<'a> {
        self.listed.as_ref().expect("only a table has columns")
    }

    pub fn table(&self) -> &Table {
        &self.listed().rows.table
    }

    /// Says what has become of a column of that table.
    pub fn set_fate(&mut self, column: usize, fate: String) {
        self.listed.as_mut().expect("only a table has columns").roles.fates[column] = fate;
    }

    /// Gives `take` all rows of that table, in order.
    pub fn read_rows(
        &self,
        wanted: &[usize],
        builder: &Builder<'_>,
        stage: &str,
        take: impl FnMut(&[Row<'_>]) -> Result<()> + Send,
    ) -> Result<()> {
        self.listed().rows.read(wanted, &self.ids, self.rows, builder.monitor(), stage, take)
    }

    pub fn name(&self) -> &'a str {
        self.request.spec.type_name()
    }

    /// Whether something other than the edges says which nodes there are.
    pub fn is_listed(&self) -> bool {
        self.is_of_source
            || self.listed.is_some()
            || matches!(self.side, Some((SideFile::Array(_), _)))
    }

    pub fn encodings(&self) -> impl Iterator<Item = &ColumnEncoding> {
        let columns = self.listed.iter().flat_map(|it| &it.features).map(|it| &it.stored.encoding);
        columns.chain(self.side.iter().map(|it| &it.1))
    }

    /// The number of features that the table's columns make.
    pub fn own_width(&self) -> usize {
        let columns = self.listed.iter().flat_map(|it| &it.features).map(|it| &it.stored);
        columns.map(Column::width).fold(0, usize::saturating_add)
    }

    pub fn width(&self) -> usize {
        self.own_width().saturating_add(self.side.as_ref().map_or(0, |it| it.1.width()))
    }

    /// The memory that its ids take.
    pub fn bytes(&self) -> u64 {
        let joined = self.listed.as_ref().and_then(|listed| listed.rows.joined.as_ref());
        self.ids.bytes() + joined.map_or(0, Joined::bytes)
    }

    fn open_side_file(&mut self, builder: &Builder<'_>) -> Result<()> {
        let (flag, like) = (self.request.schema.flag("node-features"), self.request.like);
        let earlier = like
            .and_then(|it| it.features.last())
            .map(|it| &it.encoding)
            .filter(|it| it.is_side_file());
        let Some(path) = self.request.spec.side_file() else {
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
            } else if self.listed.as_ref().is_some_and(|listed| !listed.rows.table.has_row_order) {
                let problem = "an array follows the rows of the table of nodes, and those of a \
                               Delta table have no order; give the features as a table with the ids";
                return Err(invalid(path, problem));
            } else if self.listed.as_ref().is_some_and(|listed| listed.rows.repeated > 0) {
                let problem = "an array follows the rows of the table of nodes, and some of those \
                               are left out as repeated; remove them from both, or give the \
                               features as a table with the ids";
                return Err(invalid(path, problem));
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
