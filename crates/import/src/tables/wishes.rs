//! What the user has said about the columns of a table of nodes.

use std::collections::{HashMap, HashSet};

use graphmill_dataset::Column;

use super::choose::{MAX_ASKED_CATEGORIES, MAX_CATEGORIES};
use super::roles::Request;
use super::schema::ColumnName;
use super::table::Table;
use crate::{Error, Result};

/// What a column is to be read as.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Wish<'a> {
    None,
    /// A feature, of whatever kind suits its cells.
    Feature,
    Number,
    Category,
    Commonest,
    Lists,
    Text,
    Time,
    /// As an earlier data set has it.
    Like(&'a Column),
}

/// How a number is to be transformed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Scale {
    Log,
    Center,
}

/// What one option says about the columns that it names.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Demand {
    Ignore,
    Read(Wish<'static>),
    Scale(Scale),
    MarkMissing,
}

/// A column that may become a feature.
#[derive(Clone, Copy, Debug)]
pub(super) struct Candidate<'a> {
    pub column: usize,
    pub wish: Wish<'a>,
    pub scale: Option<Scale>,
    pub marks_missing: bool,
}

impl<'a> Candidate<'a> {
    pub fn new(column: usize, wish: Wish<'a>) -> Self {
        Self { column, wish, scale: None, marks_missing: false }
    }

    /// Whether the user has said that it is a feature.
    pub fn is_asked(&self) -> bool {
        self.wish != Wish::None || self.scale.is_some() || self.marks_missing
    }

    pub fn most_categories(&self) -> usize {
        match self.wish {
            Wish::Feature | Wish::Category => MAX_ASKED_CATEGORIES,
            _ => MAX_CATEGORIES,
        }
    }

    /// Returns false if `demand` is at odds with an earlier one.
    fn meet(&mut self, demand: Demand) -> bool {
        match demand {
            Demand::Ignore => return false,
            Demand::Read(wish) if self.wish == Wish::None => self.wish = wish,
            Demand::Read(Wish::Feature) => {}
            Demand::Read(wish) if self.wish == Wish::Feature => self.wish = wish,
            Demand::Read(wish) => return self.wish == wish,
            Demand::Scale(scale) => return self.scale.replace(scale).is_none_or(|it| it == scale),
            Demand::MarkMissing => self.marks_missing = true,
        }
        true
    }
}

/// All that is said about one table.
#[derive(Default)]
pub(super) struct Wishes {
    /// The columns that must be features, in the order that they were first named.
    pub asked: Vec<Candidate<'static>>,
    /// The place of each column among those.
    places: HashMap<usize, usize>,
    pub ignored: HashSet<usize>,
}

impl Wishes {
    /// `only` stands for the option `features`. `fates` has the role of each column that has one.
    pub fn of(
        request: &Request<'_>,
        table: &Table,
        only: &[ColumnName],
        fates: &[String],
    ) -> Result<Self> {
        let mut wishes = Self::default();
        for list in request.spec.column_lists() {
            let names = if list.key == "features" { only } else { list.names };
            let flag = request.schema.flag(list.key);
            // One schema serves the first import and the later ones, so its keys are passed over.
            match request.like {
                Some(_) if names.is_empty() || request.schema.origin.is_some() => continue,
                Some(_) => {
                    let problem = "has no effect with --like, which decides the features";
                    return Err(Error::Usage(format!("{flag} {problem}")));
                }
                None => {}
            }
            for ColumnName(name) in names {
                // A column that cannot be read can still be ignored.
                let column = match table.named(name).filter(|_| list.demand == Demand::Ignore) {
                    Some(column) => column,
                    None => table.column(name, &flag)?,
                };
                wishes.add(column, list.demand, &fates[column]).map_err(|problem| {
                    Error::Usage(format!("{flag}: {} {problem}", table.title(column)))
                })?;
            }
        }
        Ok(wishes)
    }

    /// Options that ignore columns come last.
    fn add(&mut self, column: usize, demand: Demand, role: &str) -> Result<(), String> {
        if demand == Demand::Ignore && !self.places.contains_key(&column) {
            self.ignored.insert(column);
            return Ok(());
        }
        if !role.is_empty() {
            return Err(format!("is {role}, so it cannot be a feature"));
        }
        let at = *self.places.entry(column).or_insert_with(|| {
            self.asked.push(Candidate::new(column, Wish::None));
            self.asked.len() - 1
        });
        if self.asked[at].meet(demand) { Ok(()) } else { Err("is given another use too".into()) }
    }
}
