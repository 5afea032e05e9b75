//! What the first pass over a table of nodes finds out about its cells.

use rayon::prelude::*;

use super::label_form::LabelSigns;
use super::profile::Profile;
use super::request::Request;
use super::roles::Roles;
use super::rows::Row;
use super::table::Table;
use super::unlabelled::Unlabelled;
use super::wish::MAX_CATEGORIES;
use super::wish::Scale;
use crate::{Error, Result};

const COLUMNS_PER_TASK: usize = 16;

#[derive(Default)]
pub(super) struct Survey<'a> {
    /// One for each candidate of the roles.
    pub candidates: Vec<Profile>,
    /// Of the column that a split follows.
    pub order: Option<Profile>,
    /// Of the ids, if they are only a guess.
    guessed_id: Option<Profile>,
    /// One for each column of labels, without the cells that mean "no label".
    pub labels: Vec<Profile>,
    unlabelled: Unlabelled<'a>,
    pub label_signs: LabelSigns,
}

impl<'a> Survey<'a> {
    /// Of all columns but the candidates.
    pub fn new(roles: &Roles<'a>, id: Option<usize>) -> Self {
        Self {
            order: roles.split_by.map(|column| Profile::new(column, MAX_CATEGORIES)),
            guessed_id: id.filter(|_| roles.is_id_a_guess).map(|id| Profile::new(id, 0)),
            labels: roles.labels.iter().map(|&column| Profile::new(column, 0)).collect(),
            unlabelled: roles.unlabelled,
            ..Self::default()
        }
    }

    pub fn add_candidates(&mut self, roles: &Roles<'_>) {
        for candidate in &roles.candidates {
            let mut profile = Profile::new(candidate.column, candidate.most_categories());
            profile.keeps_logs = candidate.scale == Some(Scale::Log);
            self.candidates.push(profile);
        }
    }

    /// Those of the candidates, and of the order.
    pub fn profiles(&self) -> impl Iterator<Item = &Profile> + Clone {
        self.candidates.iter().chain(&self.order)
    }

    /// The columns that it looks at, beside the ids.
    pub fn columns(&self) -> impl Iterator<Item = usize> {
        self.profiles().chain(&self.labels).map(|profile| profile.column)
    }

    /// About the memory that it holds.
    pub fn bytes(&self) -> u64 {
        self.profiles().map(Profile::bytes).sum()
    }

    pub fn add(&mut self, rows: &[Row<'_>]) {
        self.candidates.par_chunks_mut(COLUMNS_PER_TASK).for_each(|profiles| {
            for &row in rows {
                profiles.iter_mut().for_each(|profile| profile.add(row));
            }
        });
        for profile in self.order.iter_mut().chain(&mut self.guessed_id) {
            rows.iter().for_each(|&row| profile.add(row));
        }
        for profile in &mut self.labels {
            for &row in rows {
                let cell = row.cell(profile.column);
                if self.unlabelled.find(cell).is_none() {
                    profile.add(row);
                    self.label_signs.add(cell);
                }
            }
        }
    }

    /// Refuses to take the first column for the ids if another has the same numbers.
    pub fn check_guessed_id(&self, table: &Table, request: &Request<'_>) -> Result<()> {
        let Some(id) = &self.guessed_id else { return Ok(()) };
        let mut own = self.profiles().filter(|profile| !table.is_joined(profile.column));
        let Some(rival) = own.find(|other| other.is_reordering_of(id)) else { return Ok(()) };
        Err(Error::Usage(format!(
            "{}: {} and {} could both be the ids; name one with {}",
            table.path.display(),
            table.title(id.column),
            table.title(rival.column),
            request.schema.flag("id")
        )))
    }
}
