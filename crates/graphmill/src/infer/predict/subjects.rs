//! What the rows of a prediction are about: nodes, nodes at given times, or edges.

use graphmill_dataset::{Dataset, EdgeExamples, Id, NodeType, Split, Time};
use graphmill_history::Pairs;

use crate::Result;
use crate::data::Meaning;
use crate::run::{ExamplesRecord, RunRecord};

#[derive(Clone, Copy)]
pub(super) struct Subjects<'a> {
    dataset: &'a Dataset,
    pub meaning: Meaning<'a>,
    /// Those of each row, if they are edges.
    ends: Option<&'a [[u32; 2]]>,
    /// Whether they are the examples of the data set's task, and so have splits.
    are_stored: bool,
}

/// A column that says what a row is about.
pub(super) struct KeyColumn {
    pub name: &'static str,
    pub has_integers: bool,
}

impl<'a> Subjects<'a> {
    /// The examples of the data set's task.
    pub fn stored(dataset: &'a Dataset) -> Option<Self> {
        let meaning = Meaning::of_task(dataset, dataset.task()?);
        Some(Self {
            dataset,
            meaning,
            ends: Pairs::stored(dataset).map(|it| it.ends),
            are_stored: true,
        })
    }

    /// Nodes of the `target` type, `at` one time. Without one they are as the model of `record`
    /// had them, or else `now`, which is at the data's end.
    pub fn nodes(
        record: &RunRecord,
        dataset: &'a Dataset,
        target: usize,
        at: Option<Time>,
        now: Option<Time>,
    ) -> Self {
        let had_given_times =
            record.history.as_ref().is_some_and(|it| it.examples == ExamplesRecord::Timed);
        if at.is_some() || had_given_times {
            return Self::at(dataset, target, at.or(now));
        }
        let are_stored = dataset.task().is_some_and(|task| task.node_type == target);
        Self { dataset, meaning: Meaning::of_nodes(dataset, target), ends: None, are_stored }
    }

    /// The nodes of one type, all at one `time` if the graph has times.
    pub fn at(dataset: &'a Dataset, node_type: usize, time: Option<Time>) -> Self {
        Self { dataset, meaning: Meaning::at(node_type, time), ends: None, are_stored: false }
    }

    /// Some `pairs` that the data set need not have.
    pub fn pairs(dataset: &'a Dataset, pairs: Pairs<'a>) -> Self {
        Self {
            dataset,
            meaning: Meaning::of_pairs(dataset, pairs.times),
            ends: Some(pairs.ends),
            are_stored: false,
        }
    }

    /// The numbers of all of them. Nodes that come after `now` are left out, if that is given.
    pub fn all(&self, now: Option<Time>) -> Vec<u32> {
        if let Some(ends) = self.ends {
            return (0..ends.len() as u32)
                .filter(|&row| ends[row as usize][0] != EdgeExamples::NO_NODE)
                .collect();
        }
        if let Some(task) = self.dataset.task().filter(|_| self.are_stored) {
            return (0..task.example_count()).collect();
        }
        let nodes = self.node_types()[0];
        let times = nodes.times.as_ref().zip(now);
        let exists =
            |&node: &u32| times.is_none_or(|(times, now)| times.values()[node as usize] <= now);
        (0..nodes.count).filter(exists).collect()
    }

    /// That of a row's node, or those of its two.
    pub fn node_types(&self) -> Vec<&'a NodeType> {
        let types = self.dataset.node_types();
        match self
            .dataset
            .task()
            .and_then(|task| task.examples.edges())
            .filter(|_| self.ends.is_some())
        {
            Some(edges) => {
                let relation = self.dataset.relation(edges.relation);
                vec![&types[relation.source], &types[relation.destination]]
            }
            None => vec![&types[self.meaning.node_type]],
        }
    }

    /// Whether a row's place tells all that its keys do.
    pub fn are_positions(&self) -> bool {
        self.ends.is_none() && !self.meaning.is_timed() && self.node_types()[0].ids.are_positions()
    }

    pub fn key_columns(&self) -> Vec<KeyColumn> {
        let names: &[_] = if self.ends.is_some() { &["src", "dst"] } else { &["id"] };
        let of_ids = names.iter().zip(self.node_types());
        let of_ids =
            of_ids.map(|(name, nodes)| KeyColumn { name, has_integers: !nodes.ids.are_text() });
        of_ids
            .chain(
                self.meaning.is_timed().then_some(KeyColumn { name: "time", has_integers: false }),
            )
            .collect()
    }

    /// What those columns hold for each row that it is given.
    pub fn keys(self) -> impl Fn(u32, &mut Vec<Id<'a>>) -> Result {
        let types = self.node_types();
        move |row, keys| {
            let nodes = self.ends.map_or([self.meaning.node(row); 2], |ends| ends[row as usize]);
            keys.clear();
            for (nodes, node) in types.iter().zip(nodes) {
                keys.push(nodes.ids.get(node)?);
            }
            if let Some(scale) = self.dataset.time_scale().filter(|_| self.meaning.is_timed()) {
                let time = self.meaning.time(row).map(|time| scale.show(time));
                keys.push(Id::Text(time.unwrap_or_default().into()));
            }
            Ok(())
        }
    }

    /// The rows of each split, if they have any. This reads all splits, to check them.
    pub fn splits(&self) -> Result<Vec<(Split, &'a [u32])>> {
        let Some(task) = self.dataset.task().filter(|_| self.are_stored) else {
            return Ok(Vec::new());
        };
        Split::ALL.into_iter().map(|split| Ok((split, task.split(split)?))).collect()
    }
}
