//! What the number of an example stands for.

use graphmill_batches::{Examples, Share};
use graphmill_cluster::Owners;
use graphmill_dataset::{Dataset, Examples as Stored, NEVER, Task, Time, Times};
use graphmill_history::Pairs;
use graphmill_sample::Seeds;

/// Which node each example is about, and when.
#[derive(Clone, Copy)]
pub(crate) struct Meaning<'a> {
    /// For labelled edges, the type that stands for their pairs, which follows those of the graph.
    pub node_type: usize,
    /// Without them, an example is the node of its own number.
    nodes: Option<&'a [u32]>,
    when: When<'a>,
}

#[derive(Clone, Copy)]
enum When<'a> {
    /// The graph has no times.
    Never,
    All(Time),
    Each(&'a [Time]),
}

impl<'a> Meaning<'a> {
    /// The examples of `task`.
    pub fn of_task(dataset: &'a Dataset, task: &'a Task) -> Self {
        match &task.examples {
            Stored::Nodes => Self::of_nodes(dataset, task.node_type),
            Stored::Timed(timed) => Self {
                node_type: task.node_type,
                nodes: Some(timed.nodes()),
                when: When::Each(timed.times.values()),
            },
            Stored::Edges(_) => {
                Self::of_pairs(dataset, Pairs::stored(dataset).and_then(|it| it.times))
            }
        }
    }

    /// The nodes of one type: each at its own time, or else at the last of the graph.
    pub fn of_nodes(dataset: &'a Dataset, node_type: usize) -> Self {
        let own = dataset.node_types()[node_type].times.as_ref().map(Times::values);
        let last = dataset.period().map_or(When::Never, |period| When::All(period.last));
        Self { node_type, nodes: None, when: own.map_or(last, When::Each) }
    }

    /// The nodes of one type, all at one `time` if the graph has times.
    pub fn at(node_type: usize, time: Option<Time>) -> Self {
        Self { node_type, nodes: None, when: time.map_or(When::Never, When::All) }
    }

    /// Some `nodes` of one type, each at one of `times`.
    pub fn of_listed(node_type: usize, nodes: &'a [u32], times: &'a [Time]) -> Self {
        Self { node_type, nodes: Some(nodes), when: When::Each(times) }
    }

    /// Pairs whose label is asked for, with their `times` if edges have any.
    pub fn of_pairs(dataset: &Dataset, times: Option<&'a [Time]>) -> Self {
        let when = times.map_or(When::Never, When::Each);
        Self { node_type: dataset.node_types().len(), nodes: None, when }
    }

    pub fn node(&self, example: u32) -> u32 {
        self.nodes.map_or(example, |nodes| nodes[example as usize])
    }

    pub fn is_timed(&self) -> bool {
        !matches!(self.when, When::Never)
    }

    /// `None` if the graph has no times, or the example's row lacks its own.
    pub fn time(&self, example: u32) -> Option<Time> {
        match self.when {
            When::Never => None,
            When::All(time) => Some(time),
            When::Each(times) => Some(times[example as usize]).filter(|&time| time != NEVER),
        }
    }

    pub fn seeds_of(&self, examples: &[u32]) -> Seeds {
        let nodes: Vec<_> = examples.iter().map(|&example| self.node(example)).collect();
        let seeds = Seeds::of_type(self.node_type, nodes);
        if !self.is_timed() {
            return seeds;
        }
        // Where nothing says when an example is, nothing can be known to come before it.
        let time = |&example: &u32| self.time(example).unwrap_or(-graphmill_dataset::MAX_TIME);
        seeds.with_times(examples.iter().map(time).collect())
    }
}

impl Examples for Meaning<'_> {
    fn seeds(&self, share: Share<'_>) -> Seeds {
        self.seeds_of(share.own)
    }

    fn owner(&self, example: u32, owners: Owners<'_>) -> usize {
        owners.of(self.node_type)(self.node(example))
    }
}
