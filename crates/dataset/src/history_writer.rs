//! Writing times, the data of edges, and examples that are not simply nodes.

use std::ops::Range;

use graphmill_base::Result;

use crate::manifest::{EdgeRowsEntry, EdgeTableEntry, ExamplesEntry, TimesEntry, relation_file};
use crate::{DatasetWriter, Period, Split, Time, TimeScale};

/// The nodes of one type, or the rows of one table of edges.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum RowsOf {
    Nodes(usize),
    Edges(usize),
}

impl RowsOf {
    /// The name of the file of their `part`, such as their features.
    pub(crate) fn file(self, part: &str) -> String {
        match self {
            Self::Nodes(node_type) => format!("nodes-{node_type}.{part}.npy"),
            Self::Edges(table) => format!("edges-{table}.{part}.npy"),
        }
    }
}

impl DatasetWriter {
    /// Adds a table of `count` edges, which is known by the triplet of their relation.
    pub fn add_edge_table(&mut self, name: &str, count: u32) -> usize {
        let entry =
            EdgeTableEntry { name: name.into(), count, features: None, columns: None, times: None };
        self.manifest.edge_tables.push(entry);
        self.manifest.edge_tables.len() - 1
    }

    /// What the times so far count, if there are any.
    pub fn time_scale(&self) -> Option<TimeScale> {
        self.manifest.time_scale
    }

    fn times(&self, file: String, times: &[Time]) -> Result<TimesEntry> {
        let period = Period::of(times.iter().copied());
        Ok(TimesEntry { values: self.whole(file, times, None)?, period })
    }

    /// Gives each of some `rows` a time. All times of a data set have one `scale`.
    pub fn set_times(&mut self, rows: RowsOf, times: &[Time], scale: TimeScale) -> Result<()> {
        let entry = Some(self.times(rows.file("times"), times)?);
        match rows {
            RowsOf::Nodes(node_type) => self.manifest.node_types[node_type].times = entry,
            RowsOf::Edges(table) => self.manifest.edge_tables[table].times = entry,
        }
        self.manifest.time_scale = Some(scale);
        Ok(())
    }

    /// Says which row of `table` each edge of `relation` is, in the order of its lists.
    pub fn set_edge_rows(&mut self, relation: usize, table: usize, rows: &[u32]) -> Result<()> {
        let values = self.whole(relation_file(relation, "rows"), rows, None)?;
        self.manifest.relations[relation].rows = Some(EdgeRowsEntry { table, values });
        Ok(())
    }

    /// Gives each edge of `relation` a weight, in the order of its lists.
    pub fn set_edge_weights(&mut self, relation: usize, weights: &[f32]) -> Result<()> {
        let entry = self.whole(relation_file(relation, "weights"), weights, None)?;
        self.manifest.relations[relation].weights = Some(entry);
        Ok(())
    }

    /// Records that `relation` follows a key, so that no destination has more than one source.
    pub fn set_single(&mut self, relation: usize) {
        self.manifest.relations[relation].single = true;
    }

    /// Whether any relation so far has weights, or rows of a table.
    pub fn has_edge_data(&self) -> bool {
        self.manifest.relations.iter().any(|relation| relation.has_edge_data())
    }

    fn set_examples(&mut self, entry: ExamplesEntry) {
        self.manifest.task.as_mut().expect("the labels come first").examples = Some(entry);
    }

    /// Says that the labels which have been written are those of `nodes` at `times`.
    pub fn set_timed_examples(
        &mut self,
        nodes: &[u32],
        times: &[Time],
        horizon: Option<Time>,
    ) -> Result<()> {
        let nodes = self.whole("examples.nodes.npy".into(), nodes, None)?;
        let times = self.times("examples.times.npy".into(), times)?;
        self.set_examples(ExamplesEntry::Timed { nodes, times, horizon });
        Ok(())
    }

    /// Says that they are those of the rows of the table of `relation`, which have these `ends`.
    pub fn set_edge_examples(
        &mut self,
        relation: usize,
        ends: &[[u32; 2]],
        known: Vec<Range<usize>>,
    ) -> Result<()> {
        let ends = self.whole("examples.ends.npy".into(), ends.as_flattened(), Some(2))?;
        let relation = self.manifest.relations[relation].triplet();
        self.set_examples(ExamplesEntry::Edges { relation, ends, known });
        Ok(())
    }

    /// Gives each pair of one `split` of the task on links, which has been written, its time.
    pub fn set_link_times(&mut self, split: Split, times: &[Time]) -> Result<()> {
        let entry = self.whole(format!("{split}.times.npy"), times, None)?;
        let links = self.manifest.links.as_mut().expect("the pairs come first");
        [&mut links.train, &mut links.valid, &mut links.test][split as usize].times = Some(entry);
        Ok(())
    }
}
