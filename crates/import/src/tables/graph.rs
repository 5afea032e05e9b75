//! All tables of a schema on their way into a data set, step by step.

use graphmill_base::require_disk;
use graphmill_dataset::{Period, RowsOf, Time};

use super::edges::EdgeRows;
use super::examples::TimedTask;
use super::forecast::{self, Database};
use super::goal::Goal;
use super::held_edges::{HeldEdges, date_added_nodes};
use super::keys::{Key, pass_times_on};
use super::messages::Messages;
use super::nodes::Nodes;
use super::request::Request;
use super::schema::{EdgeTable, NodeTable, Schema};
use super::side_file::SideFile;
use super::task::Task;
use super::time_column::Zones;
use super::{ends, link_task};
use crate::builder::Builder;
use crate::times::RowTimes;
use crate::{Earlier, Error, ImportOptions, Result, UnknownNodes, invalid, shown};

pub(super) struct Graph<'a> {
    schema: &'a Schema,
    options: &'a ImportOptions,
    earlier: Option<&'a Earlier>,
    nodes: Vec<Nodes<'a>>,
    messages: Vec<Messages<'a>>,
    held: Vec<HeldEdges<'a>>,
    keys: Vec<Key>,
    goal: Option<Goal>,
}

impl<'a> Graph<'a> {
    pub fn new(
        schema: &'a Schema,
        options: &'a ImportOptions,
        earlier: Option<&'a Earlier>,
    ) -> Self {
        Self {
            schema,
            options,
            earlier,
            nodes: Vec::new(),
            messages: Vec::new(),
            held: Vec::new(),
            keys: Vec::new(),
            goal: None,
        }
    }

    pub fn has_goal(&self) -> bool {
        self.goal.is_some()
    }

    /// For the table that `spec` describes, which follows any earlier one of its name.
    fn request(&self, spec: &'a NodeTable) -> Request<'a> {
        Request {
            like: self.earlier.and_then(|earlier| earlier.tables.get(spec.type_name())),
            earlier_labels: self.earlier.and_then(|earlier| earlier.labels.as_ref()),
            ..Request::new(self.schema, spec, self.options)
        }
    }

    pub fn read_nodes(&mut self, builder: &mut Builder<'_>) -> Result<()> {
        let schema = self.schema;
        let names_labels =
            schema.has_other_labels() || schema.nodes.iter().any(|it| it.label.is_some());
        for spec in &schema.nodes {
            let name = spec.type_name();
            let request = self.request(spec);
            if let Some(earlier) = builder.job.like.filter(|_| request.like.is_none()) {
                let problem = match earlier.node_types().iter().any(|it| it.name == name) {
                    true => "was not imported from tables".into(),
                    false => format!("has no node type '{name}'"),
                };
                return Err(Error::Usage(format!(
                    "--like: {} {problem}",
                    earlier.path().display()
                )));
            }
            let may_guess_label = self.goal.is_none()
                && !names_labels
                && !schema.has_keys()
                && builder.job.like.is_none();
            let mut own = Nodes::read(Request { may_guess_label, ..request }, builder)?;
            if let Some(task) = Task::read(&mut own, None, builder)? {
                self.goal = Some(Goal::Nodes(self.nodes.len(), task));
            }
            self.nodes.push(own);
        }
        self.refuse_unused_options()?;
        self.check_disk(builder)
    }

    fn refuse_unused_options(&self) -> Result<()> {
        let Self { schema, options, nodes, .. } = self;
        let has_negatives = schema.edges.iter().any(|spec| spec.negatives.is_some());
        if options.unknown_nodes == Some(UnknownNodes::Error)
            && !has_negatives
            && !nodes.iter().any(Nodes::is_listed)
        {
            options.refuse(&["--unknown-nodes"], "edges without a table of nodes")?;
        }
        if nodes.iter().all(|own| own.listed.is_none()) {
            options.refuse(&["--keep-first"], "edges without a table of nodes")?;
        }
        let is_labelled =
            |at: usize| matches!(self.goal, Some(Goal::Nodes(labelled, _)) if labelled == at);
        let lacks_label = |at: usize| !schema.nodes[at].unlabelled.is_empty() && !is_labelled(at);
        if self.earlier.is_none() && (0..nodes.len()).any(lacks_label) {
            return Err(Error::Usage(format!("{} needs a label", schema.flag("unlabelled"))));
        }
        Ok(())
    }

    /// The rows of all tables but those of plain edges.
    fn tables(&self) -> impl Iterator<Item = &Nodes<'a>> + Clone {
        self.nodes.iter().chain(self.held.iter().map(|edges| &edges.rows))
    }

    /// Refuses a disk without room for the features that have been chosen so far.
    fn check_disk(&self, builder: &mut Builder<'_>) -> Result<()> {
        let mut bytes = 0;
        for own in self.tables().filter(|it| it.width() > 0 && !self.options.link) {
            bytes += u64::from(own.rows)
                * (own.width() * builder.stored_dtype(own.dtype()).size()) as u64;
        }
        Ok(require_disk(builder.writer.scratch_folder(), bytes, "storing the features")?)
    }

    fn open_edges(&self, spec: &'a EdgeTable, builder: &Builder<'_>) -> Result<EdgeRows<'a>> {
        let earlier = ends::earlier_ends(builder.job.like, spec, self.schema.triplet(spec)?);
        EdgeRows::open(self.schema, spec, earlier, &self.nodes, builder)
    }

    /// `asks_symmetry` says whether the user has asked for an undirected graph.
    pub fn read_edges(&mut self, asks_symmetry: bool, builder: &mut Builder<'_>) -> Result<()> {
        let mut specs: Vec<_> = self.schema.edges.iter().collect();
        // The nodes that only the target names are numbered last.
        specs.sort_by_key(|spec| spec.target);
        for spec in specs {
            let rows = self.open_edges(spec, builder)?;
            if spec.has_data() {
                let held =
                    HeldEdges::read(rows, self.request(&spec.rows), &mut self.nodes, builder)?;
                self.held.push(held);
            } else if spec.target {
                let links = link_task::read(rows, asks_symmetry, &mut self.nodes, builder)?;
                self.goal = Some(Goal::Links(links.into()));
            } else {
                self.messages.push(Messages::read(rows, &mut self.nodes, builder)?);
            }
        }
        self.nodes.iter_mut().try_for_each(|own| settle_side_ids(own, builder))?;
        date_added_nodes(&mut self.nodes, &self.held, builder);
        for (place, edges) in self.held.iter_mut().enumerate() {
            self.goal = Goal::of_edges(place, edges, &self.nodes, builder)?.or(self.goal.take());
        }
        Ok(())
    }

    pub fn read_keys_and_examples(&mut self, builder: &mut Builder<'_>) -> Result<()> {
        let schema = self.schema;
        self.keys = Key::read_all(&self.nodes, builder)?;
        pass_times_on(&self.keys, &mut self.nodes, builder);
        let period =
            self.tables().filter_map(|rows| rows.times.as_ref()?.period()).reduce(Period::joined);
        let Some(period) = period else {
            return match schema.has_times() {
                true => Err(invalid(schema.place(), "the tables that have times have no rows")),
                false => Ok(()),
            };
        };
        if let Some(spec) = &schema.examples {
            let request = Request { like: None, ..self.request(&spec.rows) };
            self.goal =
                TimedTask::read(spec, request, &self.nodes, period, builder)?.map(Goal::Timed);
        }
        if let Some(spec) = &schema.forecast {
            let database =
                Database { schema, nodes: &self.nodes, edges: &self.held, keys: &self.keys };
            self.goal = Some(Goal::Timed(forecast::make(spec, database, period, builder)?));
        }
        builder.warnings.extend(self.zone_warning());
        Ok(())
    }

    fn zone_warning(&self) -> Option<String> {
        let [local, unstated] = [Zones::Local, Zones::Unstated].map(|zones| {
            self.tables().find(|rows| rows.zones == zones).map(|rows| rows.table().path.display())
        });
        Some(format!(
            "the times of {} have their zones, and those of {} have none and are taken as UTC; if \
             they are local times, rows are hours out of order, so give them their zones too",
            local?, unstated?
        ))
    }

    /// Settles all that follows from the training period: which keys are followed, and how the
    /// columns of rows with times and of edges are encoded.
    fn settle_by_training(&mut self, builder: &mut Builder<'_>) -> Result<()> {
        let goal = self.goal.as_ref();
        let end =
            goal.and_then(|goal| goal.training_end(&self.nodes, &self.held)).unwrap_or(Time::MAX);
        self.keys.retain(|key| key.settle(&mut self.nodes, end, self.earlier, builder));

        let edges = self
            .held
            .iter_mut()
            .enumerate()
            .map(|(at, it)| (&mut it.rows, goal.and_then(|it| it.training_rows(at))));
        for (rows, training_rows) in self.nodes.iter_mut().map(|nodes| (nodes, None)).chain(edges) {
            if !rows.request.defers_features() {
                continue;
            }
            let times = rows.times.take();
            let is_unseen =
                |times: &RowTimes| times.period().is_some_and(|period| period.first > end);
            if self.earlier.is_none() && times.as_ref().is_some_and(is_unseen) {
                builder.warnings.push(format!(
                    "all rows of '{}' come after the last training example, so a model cannot learn \
                     what they mean; leave that table out, or train on a later period",
                    rows.name()
                ));
            }
            let is_seen = |row: u32| match (training_rows, &times) {
                (Some(training), _) => training.binary_search(&row).is_ok(),
                (None, times) => {
                    times.as_ref().is_none_or(|times| times.values[row as usize] <= end)
                }
            };
            rows.choose_features(&is_seen, builder)?;
            rows.times = times;
        }
        self.check_disk(builder)
    }

    pub fn store(mut self, builder: &mut Builder<'_>) -> Result<()> {
        self.settle_by_training(builder)?;
        let Self { schema, nodes, messages, mut held, keys, goal, .. } = self;
        let origin = schema.place();
        let first_note = builder.notes.len();
        goal.iter().for_each(|goal| goal.report(&nodes, &held, builder));
        let notes_on_splits = builder.notes.split_off(first_note);
        nodes.into_iter().try_for_each(|own| store_nodes(own, builder))?;
        match goal {
            Some(goal) => goal.store(&mut held, schema, builder)?,
            None if builder.job.follows_earlier() || builder.staged.is_some() => {}
            None => builder.notes.push(format!(
                "there are no labels to train on; {} names their column",
                schema.flag("label")
            )),
        }
        builder.notes.extend(notes_on_splits);
        messages.into_iter().try_for_each(|table| table.store(origin, builder))?;
        held.into_iter().try_for_each(|edges| edges.store(None, origin, builder).map(drop))?;
        keys.into_iter().try_for_each(|key| key.store(origin, builder))
    }
}

fn store_nodes(own: Nodes<'_>, builder: &mut Builder<'_>) -> Result<()> {
    let name = own.name();
    let added = own.count() - own.rows;
    let is_listed = own.is_listed();
    let node_type = builder.add_node_type(name, own.count().into(), own.request.schema.place())?;
    own.store(RowsOf::Nodes(node_type), builder)?;
    match (is_listed, added) {
        (true, 0) => {}
        (true, _) => {
            builder.notes.push(format!("{added} nodes of type '{name}' are added, without a label"))
        }
        (false, _) => {
            builder.notes.push(format!("the {added} nodes of type '{name}' are those of the edges"))
        }
    }
    Ok(())
}

/// Deals with the ids that only a side file has, as with those of edges.
fn settle_side_ids(nodes: &mut Nodes<'_>, builder: &mut Builder<'_>) -> Result<()> {
    let (Some((SideFile::Indices(side), _)), Some(path)) =
        (&nodes.side, &nodes.request.spec.node_features)
    else {
        return Ok(());
    };
    let strangers: Vec<_> = side.ids.iter().filter(|id| nodes.ids.node(id).is_none()).collect();
    match (builder.options.unknown_nodes, strangers.first()) {
        (_, None) => {}
        (Some(UnknownNodes::Skip), _) => {
            builder.notes.push(format!(
                "{} ids of {} are no nodes, and are left out",
                strangers.len(),
                path.display()
            ));
        }
        (None | Some(UnknownNodes::Error), Some(id)) if nodes.listed.is_some() => {
            let flag = nodes.request.schema.flag("unknown-nodes");
            return Err(invalid(
                path,
                format!(
                    "the id {} is not in the table of nodes; {flag} can skip or add such ids",
                    shown(id)
                ),
            ));
        }
        _ => strangers
            .iter()
            .try_for_each(|id| nodes.ids.add(id).map(drop))
            .map_err(|it| invalid(path, it))?,
    }
    Ok(())
}
