//! What is to be learned from some tables, and storing it with the edges that it concerns.

use graphmill_dataset::{NEVER, Split, Time};

use super::examples::TimedTask;
use super::held_edges::HeldEdges;
use super::nodes::Nodes;
use super::schema::Schema;
use super::task::Task;
use super::{link_task, timed_links};
use crate::Result;
use crate::builder::Builder;
use crate::links::Links;
use crate::splits::Splits;
use crate::time_split::TimedExamples;

pub(super) enum Goal {
    /// Labels of the node type at this place.
    Nodes(usize, Task),
    /// Labels of nodes at given times.
    Timed(TimedTask),
    /// Labels of the held table of edges at this place.
    Edges(usize, Task),
    Links(Box<Links>),
    /// The rows of such a table, which are links with times.
    TimedLinks(usize, Splits),
}

fn examples_of<'a>(rows: &'a Nodes<'_>) -> Option<TimedExamples<'a>> {
    Some(TimedExamples { times: &rows.times.as_ref()?.values, horizon: None })
}

impl Goal {
    /// That of the table at `place`, if it has labels or is the target.
    pub fn of_edges(
        place: usize,
        edges: &mut HeldEdges<'_>,
        nodes: &[Nodes<'_>],
        builder: &mut Builder<'_>,
    ) -> Result<Option<Self>> {
        if edges.spec.target {
            return Ok(Some(Self::TimedLinks(
                place,
                timed_links::split(edges, &nodes[edges.types[1]], builder)?,
            )));
        }
        let read = Task::read(&mut edges.rows, None, builder)?;
        // Newer edges may lack the column, and are still what a model is asked about.
        let earlier = edges.rows.request.earlier_labels.filter(|_| edges.spec.label.is_some());
        let Some(mut task) = read.or_else(|| Some(Task::unlabelled(earlier?, edges.rows.rows)))
        else {
            return Ok(None);
        };
        for split in &mut task.splits {
            split.retain(|&row| edges.is_edge(row) && edges.rows.time(row) != NEVER);
            split.sort_unstable();
        }
        Ok(Some(Self::Edges(place, task)))
    }

    /// The last time of a training example, if they have times.
    pub fn training_end(&self, nodes: &[Nodes<'_>], edges: &[HeldEdges<'_>]) -> Option<Time> {
        match self {
            Self::Nodes(place, task) => examples_of(&nodes[*place])?.training_end(&task.splits),
            Self::Timed(timed) => timed.examples().training_end(&timed.task.splits),
            Self::Edges(place, Task { splits, .. }) | Self::TimedLinks(place, splits) => {
                examples_of(&edges[*place].rows)?.training_end(splits)
            }
            Self::Links(_) => None,
        }
    }

    /// The training rows of the table of edges at `place`, ascending, if it has labels.
    pub fn training_rows(&self, place: usize) -> Option<&[u32]> {
        match self {
            Self::Edges(own, task) if *own == place => Some(&task.splits[Split::Train as usize]),
            _ => None,
        }
    }

    /// Tells the user of the splits, if they are of rows with times.
    pub fn report(&self, nodes: &[Nodes<'_>], edges: &[HeldEdges<'_>], builder: &mut Builder<'_>) {
        let (rows, task) = match self {
            Self::Nodes(place, task) => (&nodes[*place], task),
            Self::Edges(place, task) => (&edges[*place].rows, task),
            _ => return,
        };
        if let Some(examples) = examples_of(rows) {
            examples.report(&task.splits, Some(task.labels.view()), builder);
        }
    }

    /// Stores it once the builder has the node types, and takes out of `edges` any table that it stores.
    pub fn store(
        self,
        edges: &mut Vec<HeldEdges<'_>>,
        schema: &Schema,
        builder: &mut Builder<'_>,
    ) -> Result<()> {
        let origin = schema.place();
        match self {
            Self::Nodes(node_type, mut task) => {
                task.labels.resize(builder.count(node_type) as usize);
                task.store(node_type, origin, builder)
            }
            Self::Timed(timed) => timed.store(schema, builder),
            Self::Links(links) => link_task::store(*links, origin, builder),
            Self::TimedLinks(place, splits) => {
                timed_links::store(edges.remove(place), &splits, origin, builder)
            }
            Self::Edges(place, task) => {
                let edges = edges.remove(place);
                let source_type = edges.types[0];
                let ends = edges.ends.clone();
                let known = edges.known_features()?;
                // Where time does not hide a held-out edge, the graph must lack it.
                let held_out = edges.rows.times.is_none().then_some(&task.splits);
                let relation = edges.store(held_out, origin, builder)?.relation;
                task.store(source_type, origin, builder)?;
                Ok(builder.writer.set_edge_examples(relation, &ends, known)?)
            }
        }
    }
}
