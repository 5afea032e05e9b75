//! What the user has said about the columns of a table of nodes.

use std::collections::{HashMap, HashSet};

use super::request::Request;
use super::schema::ColumnName;
use super::table::Table;
use super::wish::{Candidate, Demand, Wish};
use crate::{Error, Result};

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
            let flag = request.flag(list.key);
            // One schema serves the first import and the later ones, so its keys are passed over.
            match request.like {
                Some(_) if names.is_empty() || request.schema.origin.is_some() => continue,
                // The flags of edges are given again, to say that they carry data.
                Some(_) if request.spec.is_of_others => continue,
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
