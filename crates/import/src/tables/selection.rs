//! Which columns of a table of nodes become features, once the first pass has profiled them.

use graphmill_dataset::{ColumnEncoding, MAX_WIDTH, Split};
use rayon::prelude::*;

use super::choose::{Choice, Chooser};
use super::feature::Feature;
use super::hints::Hints;
use super::ids::IdTable;
use super::names;
use super::profile::Profile;
use super::readings::Readings;
use super::request::Request;
use super::roles::Roles;
use super::rows::{NodeRows, Row};
use super::table::Table;
use super::vocabulary::Vocabulary;
use super::wish::{Candidate, Wish};
use crate::builder::Builder;
use crate::{Error, FeatureDtype, Result, invalid, shown};

const DEFAULT_TEXT_WIDTH: usize = 1024;

/// Those rows of a table that decide how its columns are encoded.
#[derive(Clone, Copy)]
pub(super) struct SeenRows<'a> {
    pub rows: &'a NodeRows,
    pub ids: &'a IdTable,
    /// Of all rows.
    pub count: u32,
    pub is_seen: &'a (dyn Fn(u32) -> bool + Sync),
}

impl SeenRows<'_> {
    pub fn read(
        &self,
        wanted: &[usize],
        builder: &Builder<'_>,
        stage: &str,
        mut take: impl FnMut(&[Row<'_>]) -> Result<()> + Send,
    ) -> Result<()> {
        let mut numbers = 0..;
        self.rows.read(wanted, self.ids, self.count, builder.monitor(), stage, |rows| {
            let seen = rows.iter().zip(&mut numbers).filter(|&(_, number)| (self.is_seen)(number));
            take(&seen.map(|(&row, _)| row).collect::<Vec<_>>())
        })
    }
}

/// A table whose columns have been profiled.
pub(super) struct Selection<'a> {
    pub request: &'a Request<'a>,
    pub rows: SeenRows<'a>,
    pub readings: &'a Readings<'a>,
    /// One for each candidate of the roles.
    pub profiles: &'a [Profile],
}

/// A feature, and what it was made from.
struct Chosen<'a> {
    feature: Feature,
    candidate: Candidate<'a>,
    profile: &'a Profile,
}

impl<'a> Selection<'a> {
    /// The features. The fates of all other candidates are written into `roles`.
    pub fn features<'b: 'a>(
        &self,
        roles: &mut Roles<'b>,
        builder: &mut Builder<'_>,
    ) -> Result<Vec<Feature>> {
        let mut chosen = self.choose(roles)?;
        // With a constant as its only feature, a type would learn no embeddings either.
        let has_side_file =
            self.request.spec.node_features.is_some() && self.rows.rows.joined.is_none();
        if !has_side_file && chosen.iter().all(Chosen::is_idle) {
            for Chosen { feature, .. } in chosen.drain(..) {
                let fate = format!("unused: all its cells have one value{}", feature.hint);
                roles.fates[feature.column] = fate;
            }
        }
        let dtype = self.request.options.feature_dtype.unwrap_or(FeatureDtype::F32);
        for Chosen { feature, profile, .. } in chosen.iter().filter(|_| self.request.like.is_none())
        {
            let Some(problem) = self.hints(profile).of_rounding(feature, dtype) else { continue };
            builder.warnings.push(format!("{} {problem}", self.table().title(feature.column)));
            builder.flattened.push(feature.stored.name.clone());
        }
        let mut features: Vec<_> = chosen.into_iter().map(|chosen| chosen.feature).collect();
        if self.request.like.is_none() {
            self.count_values(&mut features, builder)?;
        }
        Ok(features)
    }

    fn table(&self) -> &'a Table {
        &self.rows.rows.table
    }

    fn hints(&self, profile: &'a Profile) -> Hints<'a> {
        Hints { profile, schema: self.request.schema }
    }

    fn text_width(&self) -> Result<usize> {
        let flag = |key| self.request.schema.flag(key);
        let problem = match self.request.spec.text_width {
            None => return Ok(DEFAULT_TEXT_WIDTH),
            Some(_) if self.request.like.is_some() && self.request.schema.origin.is_none() => {
                "has no effect with --like, which decides the features".into()
            }
            Some(_) if self.request.spec.text.is_empty() => format!("needs {}", flag("text")),
            Some(width @ 1..=MAX_WIDTH) => return Ok(width),
            Some(_) => format!("is from 1 to {MAX_WIDTH}"),
        };
        Err(Error::Usage(format!("{} {problem}", flag("text-width"))))
    }

    fn choose<'b: 'a>(&self, roles: &mut Roles<'b>) -> Result<Vec<Chosen<'a>>> {
        let table = self.table();
        let text_width = self.text_width()?;
        let marks_gaps = self.request.schema.has_times() || self.request.spec.is_of_others;
        let mut chosen = Vec::new();
        for (&candidate, profile) in roles.candidates.iter().zip(self.profiles) {
            let Candidate { column, wish, .. } = candidate;
            if holds_a_split(profile) && !matches!(wish, Wish::Like(_)) {
                let is_taken = !roles.labels.is_empty()
                    && !self.request.defers_features()
                    && roles.split_column.is_none()
                    && !self.request.options.makes_split();
                roles.fates[column] =
                    if is_taken { "the split" } else { "unused: it holds a split" }.into();
                roles.split_column = roles.split_column.or(is_taken.then_some(column));
                continue;
            }
            if !candidate.is_asked() && names::is_split(&table.names[column]) {
                roles.fates[column] =
                    "unused: it may hold a split, but not as train, valid and test".into();
                continue;
            }
            let (readings, hints) = (self.readings, self.hints(profile));
            match (Chooser { table, readings, hints, profile, candidate, text_width, marks_gaps })
                .choose()?
            {
                Choice::Leave(_)
                    if profile.filled == 0 && profile.rows < self.rows.count.into() =>
                {
                    roles.fates[column] = "unused: it is empty in the training period".into();
                }
                Choice::Leave(reason) => roles.fates[column] = format!("unused: {reason}"),
                Choice::Use(feature) => chosen.push(Chosen { feature, candidate, profile }),
            }
        }
        Ok(chosen)
    }

    /// Finds the values of lists and of the commonest categories, in a pass of their own.
    fn count_values(&self, features: &mut [Feature], builder: &Builder<'_>) -> Result<()> {
        use ColumnEncoding::{Commonest, Tags};
        let mut counted: Vec<_> = features
            .iter_mut()
            .filter(|feature| matches!(feature.stored.encoding, Commonest { .. } | Tags { .. }))
            .map(|feature| (feature, Vocabulary::default()))
            .collect();
        if counted.is_empty() {
            return Ok(());
        }
        let table = self.table();
        let wanted: Vec<_> = counted.iter().map(|(feature, _)| feature.column).collect();
        let stage = "counting categories";
        let budget = builder.budget();
        self.rows.read(&wanted, builder, stage, |rows| {
            let results = counted.par_iter_mut().map(|(feature, vocabulary)| {
                rows.iter().try_for_each(|row| {
                    let cell = row.cell(feature.column);
                    vocabulary.add(cell, feature).map_err(|problem| {
                        let (cell, title) = (shown(&cell.text()), table.title(feature.column));
                        row.error(feature.column, format!("{cell} in {title} {problem}"))
                    })
                })
            });
            results.collect::<Vec<_>>().into_iter().collect::<Result<()>>()?;
            let held: u64 = counted.iter().map(|(_, vocabulary)| vocabulary.bytes()).sum();
            budget.spare(self.rows.ids.bytes() + held, "counting the categories").map(drop)
        })?;
        for (feature, vocabulary) in counted {
            vocabulary.complete(&mut feature.stored.encoding);
            if feature.stored.width() == 0 {
                let problem = format!("all lists in {} are empty", table.title(feature.column));
                return Err(invalid(table.path_of(feature.column), problem));
            }
        }
        Ok(())
    }
}

impl Chosen<'_> {
    /// Whether it is the same for all nodes, and the user has not asked for it.
    fn is_idle(&self) -> bool {
        let tally = &self.profile.tallies[self.feature.reading as usize];
        let is_constant = match &self.feature.stored.encoding {
            ColumnEncoding::Number { .. } | ColumnEncoding::Time { .. } => {
                tally.least == tally.greatest
            }
            ColumnEncoding::Categories { values } => values.len() == 1 && self.profile.nulls == 0,
            _ => false,
        };
        is_constant && !self.candidate.is_asked() && !self.feature.stored.marks_missing
    }
}

/// Whether the values of a column are the names of splits.
fn holds_a_split(profile: &Profile) -> bool {
    let Some(values) = &profile.categories else { return false };
    let splits: Vec<_> = values.iter().filter_map(|it| names::split(it)).collect();
    splits.len() >= 2 && values.len() - splits.len() <= 1 && splits.contains(&Split::Train)
}
