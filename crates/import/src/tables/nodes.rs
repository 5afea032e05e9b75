//! The nodes of one type: their ids, and where their features come from.

use graphmill_dataset::{Column, ColumnEncoding, MAX_WIDTH};

use super::first_pass::{self, Listed};
use super::ids::IdTable;
use super::joined::Joined;
use super::request::Request;
use super::side_file::SideFile;
use crate::builder::Builder;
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
}

impl<'a> Nodes<'a> {
    pub fn read(request: Request<'a>, builder: &mut Builder<'_>) -> Result<Self> {
        let spec = request.spec;
        let mut nodes = Self {
            request,
            ids: IdTable::default(),
            rows: 0,
            listed: None,
            side: None,
            is_of_source: false,
        };
        if let Some(path) = &spec.file {
            nodes.listed = Some(first_pass::read(path, &nodes.request, &mut nodes.ids, builder)?);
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

    pub fn of_source(request: Request<'a>, ids: IdTable) -> Self {
        Self { request, rows: ids.len(), ids, listed: None, side: None, is_of_source: true }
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
