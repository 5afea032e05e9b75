//! Foreign keys. Each becomes a relation to the table that it points to, and its reverse.

use std::path::Path;

use graphmill_dataset::{ALWAYS, DAY, NEVER, Time};
use rayon::prelude::*;

use super::ids::IdTable;
use super::nodes::Nodes;
use super::request::Request;
use super::rows::Row;
use super::values::is_missing;
use crate::builder::{Builder, Triplet, check_name};
use crate::edges::Rules;
use crate::times::RowTimes;
use crate::{Earlier, Result};

/// What a row whose cell is empty points to, and one whose cell is no id.
const EMPTY: u32 = u32::MAX;
const ABSENT: u32 = u32::MAX - 1;

/// One column that names rows of another table.
pub(super) struct Key {
    /// The places of the two tables among the nodes.
    pub own_type: usize,
    pub other_type: usize,
    pub column: usize,
    /// That of its relation.
    pub name: String,
    /// For each row, the one that it points to.
    others: Vec<u32>,
}

fn look_up(row: Row<'_>, column: usize, ids: &IdTable) -> u32 {
    let id = row.cell(column).text();
    ids.node_however_written(&id).unwrap_or_else(|| if is_missing(&id) { EMPTY } else { ABSENT })
}

impl Key {
    /// Reads those of all tables, once every id is known.
    pub fn read_all(nodes: &[Nodes<'_>], builder: &Builder<'_>) -> Result<Vec<Self>> {
        let mut all = Vec::new();
        let mut held = nodes.iter().map(Nodes::bytes).sum::<u64>();
        for (own_type, own) in nodes.iter().enumerate() {
            if own.request.spec.foreign_keys.is_empty() {
                continue;
            }
            let mut keys = Vec::new();
            for (column, other) in own.request.key_columns(own.table())? {
                held += u64::from(own.rows) * size_of::<u32>() as u64;
                builder.budget().spare(held, "holding the keys")?;
                keys.push(Self {
                    own_type,
                    other_type: nodes
                        .iter()
                        .position(|it| it.name() == other)
                        .expect("it was checked"),
                    column,
                    name: own.table().names[column].replace([':', '/', '\\'], "_"),
                    others: Vec::with_capacity(own.rows as usize),
                });
            }
            let wanted: Vec<_> = keys.iter().map(|key| key.column).collect();
            own.read_rows(&wanted, builder, "reading keys", |rows| {
                for Self { column, other_type, others, .. } in &mut keys {
                    let ids = &nodes[*other_type].ids;
                    others.par_extend(rows.par_iter().map(|&row| look_up(row, *column, ids)));
                }
                Ok(())
            })?;
            all.extend(keys);
        }
        Ok(all)
    }

    /// Each row that points to another, and that other.
    pub fn edges(&self) -> impl Iterator<Item = [u32; 2]> + Clone {
        (0..)
            .zip(&self.others)
            .filter(|(_, other)| **other < ABSENT)
            .map(|(row, &other)| [row, other])
    }

    fn full_name(&self, nodes: &[Nodes<'_>]) -> String {
        format!("{}:{}:{}", nodes[self.own_type].name(), self.name, nodes[self.other_type].name())
    }

    /// Whether most rows up to `end` point to a later one, so that the cell was filled in later.
    fn points_ahead(&self, nodes: &[Nodes<'_>], end: Time) -> bool {
        let Some((own, other)) =
            nodes[self.own_type].times.as_ref().zip(nodes[self.other_type].times.as_ref())
        else {
            return false;
        };
        let slack = if own.are_days_until(end) { DAY } else { 0 };
        let times =
            self.edges().map(|[row, to]| [own.values[row as usize], other.values[to as usize]]);
        let seen = times.filter(|times| times[0] <= end && !times.contains(&NEVER));
        2 * seen.clone().filter(|[own, other]| *other > own + slack).count() > seen.count()
    }

    /// Says what becomes of it, and returns whether it is followed. Training sees up to `end`.
    pub fn settle(
        &self,
        nodes: &mut [Nodes<'_>],
        end: Time,
        earlier: Option<&Earlier>,
        builder: &mut Builder<'_>,
    ) -> bool {
        let (own, other) = (nodes[self.own_type].name(), nodes[self.other_type].name());
        let title = nodes[self.own_type].table().title(self.column);
        let is_followed = match earlier {
            Some(earlier) => earlier.relations.contains(&self.full_name(nodes)),
            None => !self.points_ahead(nodes, end),
        };
        let count = |what: u32| self.others.iter().filter(|&&other| other == what).count();
        let (empty, absent) = (count(EMPTY), count(ABSENT));
        let mut fate = format!("a key to '{other}'");
        fate.extend((empty > 0).then(|| format!("; {empty} empty")));
        fate.extend((absent > 0).then(|| format!("; {absent} to no row")));
        if !is_followed {
            let reason = if earlier.is_some() {
                "no key of the earlier data set"
            } else {
                "a key to later rows"
            };
            fate = format!("unused: {reason}");
        }
        if nodes[self.own_type].listed.as_ref().is_some_and(|it| it.rows.id == Some(self.column)) {
            fate.insert_str(0, "the id, and ");
        }
        nodes[self.own_type].set_fate(self.column, fate);

        if !is_followed && earlier.is_none() {
            builder.warnings.push(format!(
                "in '{own}', {title} seems to be written after its row's time, and is left out: it \
                 mostly points to later rows of '{other}'. If those are known earlier, date them so"
            ));
        } else if absent > 0 && self.edges().next().is_none() {
            builder.warnings.push(format!(
                "in '{own}', no cell of {title} is an id of '{other}'; see that the key points to the \
                 right table, and that its `id` is the right column"
            ));
        }
        is_followed
    }

    /// Writes its two relations, once the builder has the node types.
    pub fn store(self, origin: &Path, builder: &mut Builder<'_>) -> Result<()> {
        let edges: Vec<_> = self.edges().collect();
        let held = size_of_val(&*edges) as u64;
        check_name(&self.name, origin)?;
        let triplet =
            Triplet { source: self.own_type, name: self.name, destination: self.other_type };
        let triplet = builder.declare(triplet, origin)?;
        let reverse = builder.declare_reverse(&triplet);
        let rules = Rules { symmetric: false, deduplicate: false };
        builder.add_held(triplet, edges.iter().copied(), rules, None, held)?;
        let reversed = edges.iter().map(|&[row, other]| [other, row]);
        let reverse = builder.add_held(reverse, reversed, rules, None, held)?;
        builder.writer.set_single(reverse);
        Ok(())
    }
}

/// Dates each row of a table that takes its times from its `keys` by the latest row that they name.
pub(super) fn pass_times_on(keys: &[Key], nodes: &mut [Nodes<'_>], builder: &mut Builder<'_>) {
    for own_type in 0..nodes.len() {
        let Request { schema, spec, .. } = nodes[own_type].request;
        let Some(parent) = schema.timed_parent(spec) else { continue };
        let name = spec.type_name();
        if !spec.takes_times {
            builder.warnings.push(format!(
                "'{name}' has a key to '{parent}' and no `time`, so every example sees all its rows; \
                 give it one, unless its rows were there from the start"
            ));
            continue;
        }
        let mut values = vec![ALWAYS; nodes[own_type].rows as usize];
        for key in keys
            .iter()
            .filter(|key| key.own_type == own_type && nodes[key.other_type].times.is_some())
        {
            for (time, &other) in values.iter_mut().zip(&key.others) {
                *time = match other {
                    EMPTY => *time,
                    // The row that it names may be one that an export did not reach.
                    ABSENT => NEVER,
                    row => nodes[key.other_type].time(row).max(*time),
                };
            }
        }
        values.iter_mut().filter(|time| **time == ALWAYS).for_each(|time| *time = NEVER);
        let undated = values.iter().filter(|&&time| time == NEVER).count();
        let mut note = format!(
            "'{name}' has no `time`, so each row takes that of the latest row that its keys name"
        );
        note.extend(
            (undated > 0).then(|| format!("; {undated} get none, and no example sees them")),
        );
        builder.notes.push(note);
        nodes[own_type].times = Some(RowTimes { values, scale: Some(builder.scale()) });
    }
}
