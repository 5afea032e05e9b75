//! The checks and conventions that every source shares: node types, relations, disk and memory.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use graphmill_base::{Monitor, require_disk};
use graphmill_dataset::{CscWriter, DatasetWriter, FEW_RELATIONS, MAX_NODES, TimeScale};

use crate::budget::Budget;
use crate::edges::{EdgeSorter, Rules, Tally, write_held};
use crate::files::Numbers;
use crate::inspect::{Extremes, Inspection};
use crate::links::{StagedGraph, abridged, leak_warning};
use crate::options::Wording;
use crate::{Error, ImportJob, ImportOptions, Imported, Result, invalid, shown};

/// The names that a homogeneous graph's one node type and one relation get.
pub(crate) const DEFAULT_NODE_TYPE: &str = "node";
pub(crate) const DEFAULT_RELATION: &str = "to";
pub(crate) const HOMOGENEOUS: [&str; 3] = [DEFAULT_NODE_TYPE, DEFAULT_RELATION, DEFAULT_NODE_TYPE];

/// A relation with more edges goes through a sorter, which keeps to the budget of memory.
const MOST_SORTED_IN_MEMORY: usize = 1 << 19;

/// The ends and the name of a relation.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) struct Triplet {
    pub source: usize,
    pub name: String,
    pub destination: usize,
}

type Deferred<'a> = Box<dyn FnOnce(&mut Builder<'a>) -> Result<()> + 'a>;

pub(crate) struct Builder<'a> {
    pub writer: DatasetWriter,
    pub options: ImportOptions,
    pub job: ImportJob<'a>,
    pub notes: Vec<String>,
    /// What is probably not meant. They are kept with the data set.
    pub warnings: Vec<String>,
    /// The columns that one of those says are flattened by rounding.
    pub flattened: Vec<String>,
    /// How the user gives the options that a message suggests.
    pub wording: Wording,
    /// Of each node type whose features are written.
    pub extremes: Vec<Extremes>,
    node_types: Vec<(String, u32)>,
    declared: HashSet<Triplet>,
    /// Those that are written, with their numbers of edges.
    pub relations: Vec<(Triplet, u64)>,
    /// Those of them that have their reverse already, or must not get one.
    pub settled: HashSet<usize>,
    /// The names of the reverse relations that have been added.
    added_reverses: Vec<String>,
    /// What was done about the direction of the edges, where the usual words would not do.
    pub direction: Option<String>,
    /// While it is set, relations are written there, and labels nowhere.
    pub staged: Option<StagedGraph>,
    tally: Tally,
    /// The long work, which waits until the disk is known to have room for all of it.
    deferred: Vec<Deferred<'a>>,
    /// What that needs at least: for good, and while the largest relation is sorted.
    disk: (u64, u64),
    pub has_task: bool,
    pub has_features: bool,
    /// What the times count, and the first file that had any.
    pub time_scale: Option<(TimeScale, PathBuf)>,
    pub has_used_cutoffs: bool,
}

impl<'a> Builder<'a> {
    pub fn new(name: &str, options: ImportOptions, job: ImportJob<'a>) -> Result<Self> {
        let builder = Self {
            writer: DatasetWriter::create(job.out, name)?,
            options,
            job,
            notes: Vec::new(),
            warnings: Vec::new(),
            flattened: Vec::new(),
            wording: Wording::Flags,
            extremes: Vec::new(),
            node_types: Vec::new(),
            declared: HashSet::new(),
            relations: Vec::new(),
            settled: HashSet::new(),
            added_reverses: Vec::new(),
            direction: None,
            staged: None,
            tally: Tally::default(),
            deferred: Vec::new(),
            disk: (0, 0),
            has_task: false,
            has_features: false,
            time_scale: None,
            has_used_cutoffs: false,
        };
        builder.budget().spare(0, "importing")?;
        Ok(builder)
    }

    pub fn monitor(&self) -> Monitor<'a> {
        self.job.monitor
    }

    pub fn is_undirected(&self) -> bool {
        self.options.undirected == Some(true)
    }

    pub fn budget(&self) -> Budget {
        Budget(self.job.memory.unwrap_or(u64::MAX))
    }

    /// Adds a node type that the file at `origin` declares.
    pub fn add_node_type(&mut self, name: &str, count: u64, origin: &Path) -> Result<usize> {
        check_name(name, origin)?;
        if self.node_types.iter().any(|(known, _)| known == name) {
            return Err(invalid(origin, format!("node type '{name}' is listed twice")));
        }
        if count > MAX_NODES {
            let problem =
                format!("{count} nodes of type '{name}' is over the limit of {MAX_NODES}");
            return Err(invalid(origin, problem));
        }
        self.node_types.push((name.into(), count as u32));
        if let Some(staged) = &mut self.staged {
            staged.writer.add_node_type(name, count as u32);
        }
        Ok(self.writer.add_node_type(name, count as u32))
    }

    pub fn node_type(&self, name: &str, origin: &Path) -> Result<usize> {
        let names = || self.node_types.iter().map(|(name, _)| name.as_str());
        names().position(|known| known == name).ok_or_else(|| {
            let known = names().collect::<Vec<_>>().join(", ");
            invalid(origin, format!("there is no node type '{name}'; the types are {known}"))
        })
    }

    pub fn count(&self, node_type: usize) -> u32 {
        self.node_types[node_type].1
    }

    /// Checks that the file at `path` had a row for each node of a type.
    pub fn expect_rows(&self, node_type: usize, rows: u64, path: &Path) -> Result<()> {
        match &self.node_types[node_type] {
            (_, count) if u64::from(*count) == rows => Ok(()),
            (name, count) => Err(invalid(
                path,
                format!("{rows} rows, but there are {count} nodes of type '{name}'"),
            )),
        }
    }

    /// Puts off `work`, which will write at least `bytes`.
    pub fn defer(&mut self, bytes: u64, work: impl FnOnce(&mut Self) -> Result<()> + 'a) {
        self.disk.0 = self.disk.0.saturating_add(bytes);
        self.deferred.push(Box::new(work));
    }

    /// Checks the disk, and does the work that was put off.
    pub fn run_deferred(&mut self) -> Result<()> {
        let (lasting, passing) = std::mem::take(&mut self.disk);
        require_disk(self.writer.scratch_folder(), lasting.saturating_add(passing), "importing")?;
        std::mem::take(&mut self.deferred).into_iter().try_for_each(|work| work(self))
    }

    /// Resolves a relation that the file at `origin` declares.
    pub fn triplet(
        &mut self,
        [source, name, destination]: [&str; 3],
        origin: &Path,
    ) -> Result<Triplet> {
        check_name(name, origin)?;
        let triplet = Triplet {
            source: self.node_type(source, origin)?,
            name: name.into(),
            destination: self.node_type(destination, origin)?,
        };
        self.declare(triplet, origin)
    }

    /// Reserves the name of a relation that the file at `origin` declares.
    pub fn declare(&mut self, triplet: Triplet, origin: &Path) -> Result<Triplet> {
        if self.declared.insert(triplet.clone()) {
            return Ok(triplet);
        }
        Err(invalid(origin, format!("relation {} is listed twice", self.full_name(&triplet))))
    }

    /// As `source:name:destination`.
    pub fn full_name(&self, triplet: &Triplet) -> String {
        let [source, destination] =
            [triplet.source, triplet.destination].map(|node_type| &self.node_types[node_type].0);
        format!("{source}:{}:{destination}", triplet.name)
    }

    /// Records that so many `edges` are only the reverses of others.
    pub fn count_added(&mut self, edges: u64) {
        self.tally.added += edges;
    }

    /// Reserves a name for the reverse of `triplet`: its own after `rev_`, as often as that takes.
    pub fn declare_reverse(&mut self, triplet: &Triplet) -> Triplet {
        let name = format!("rev_{}", triplet.name);
        let mut reverse =
            Triplet { source: triplet.destination, name, destination: triplet.source };
        while !self.declared.insert(reverse.clone()) {
            reverse.name.insert_str(0, "rev_");
        }
        self.added_reverses.push(reverse.name.clone());
        reverse
    }

    /// Stores a table of `source, destination` rows.
    pub fn add_edges(&mut self, triplet: Triplet, table: Numbers) {
        let counts = self.ends(&triplet);
        self.add_relation(triplet, table.rows().unwrap_or(0), move |sorter, monitor| {
            table.read_edges(counts, monitor, |a, b| Ok(sorter.push(a, b)?)).map(drop)
        });
    }

    /// The numbers of sources and of destinations.
    pub fn ends(&self, triplet: &Triplet) -> [u32; 2] {
        [triplet.source, triplet.destination].map(|node_type| self.count(node_type))
    }

    /// Stores the edges that `fill` pushes, which will be `edges` or more.
    pub fn add_relation(
        &mut self,
        triplet: Triplet,
        edges: u64,
        fill: impl FnOnce(&mut EdgeSorter, Monitor<'_>) -> Result<()> + 'a,
    ) {
        let (within_type, mirrors) =
            (triplet.source == triplet.destination, 1 + u64::from(self.is_undirected()));
        let keys = if within_type { edges.saturating_mul(mirrors) } else { edges };
        self.disk.1 = self.disk.1.max(keys.saturating_mul(8));
        let offsets = 8 * u64::from(self.count(triplet.destination));
        self.defer(edges.saturating_mul(4 * mirrors).saturating_add(offsets), move |builder| {
            let mut sorter = builder.sorter(within_type)?;
            fill(&mut sorter, builder.monitor())?;
            builder.add_sorted(triplet, sorter, None)
        });
    }

    pub fn sorter(&self, within_type: bool) -> Result<EdgeSorter> {
        self.sorter_within(within_type, self.budget().spare(0, "sorting the edges")?)
    }

    /// A sorter that holds at most `memory` bytes.
    pub fn sorter_within(&self, within_type: bool, memory: u64) -> Result<EdgeSorter> {
        Ok(EdgeSorter::new(self.rules(within_type), memory as usize, self.writer.scratch_folder())?)
    }

    /// What the options ask for the edges of a relation.
    pub fn rules(&self, within_type: bool) -> Rules {
        let symmetric = self.is_undirected() && within_type;
        Rules { symmetric, deduplicate: self.options.deduplicate }
    }

    /// The data set that takes the relations.
    pub fn graph_writer(&self) -> &DatasetWriter {
        self.staged.as_ref().map_or(&self.writer, |staged| &staged.writer)
    }

    /// Ends the staging, and forgets the relations that were staged.
    pub fn take_staged(&mut self) -> Option<StagedGraph> {
        self.relations.clear();
        self.declared.clear();
        self.settled.clear();
        self.added_reverses.clear();
        self.tally.added = 0;
        self.staged.take()
    }

    pub fn start_relation(
        &self,
        triplet: &Triplet,
        columns: Option<[String; 2]>,
    ) -> Result<CscWriter> {
        let Triplet { source, name, destination } = triplet;
        let mut relation = self.graph_writer().relation(*source, name, *destination)?;
        relation.columns = columns;
        Ok(relation)
    }

    fn end_relation(&mut self, triplet: Triplet, relation: CscWriter) -> Result<usize> {
        self.relations.push((triplet, relation.edges()));
        let writer = self.staged.as_mut().map_or(&mut self.writer, |staged| &mut staged.writer);
        Ok(writer.add_relation(relation)?)
    }

    /// Writes a relation now. `columns` are those of the table that it came from.
    pub fn add_sorted(
        &mut self,
        triplet: Triplet,
        sorter: EdgeSorter,
        columns: Option<[String; 2]>,
    ) -> Result<()> {
        let mut relation = self.start_relation(&triplet, columns)?;
        let destinations = self.count(triplet.destination);
        self.tally.add(sorter.finish(destinations, &mut relation, self.monitor())?);
        self.end_relation(triplet, relation).map(drop)
    }

    /// Completes a relation whose reverse, if it needs one, is the caller's concern.
    pub fn add_settled(&mut self, triplet: Triplet, relation: CscWriter) -> Result<usize> {
        let number = self.end_relation(triplet, relation)?;
        self.settled.insert(number);
        Ok(number)
    }

    /// Writes such a relation from `edges`, which are among the `held` bytes of the caller.
    pub fn add_held(
        &mut self,
        triplet: Triplet,
        edges: impl ExactSizeIterator<Item = [u32; 2]>,
        rules: Rules,
        columns: Option<[String; 2]>,
        held: u64,
    ) -> Result<usize> {
        self.monitor().check()?;
        let mut relation = self.start_relation(&triplet, columns)?;
        let destinations = self.count(triplet.destination);
        let tally = if edges.len() <= MOST_SORTED_IN_MEMORY {
            write_held(edges, rules, destinations, &mut relation)?
        } else {
            let memory = self.budget().spare(held, "sorting the edges")?;
            let mut sorter = EdgeSorter::new(rules, memory as usize, self.writer.scratch_folder())?;
            for [source, destination] in edges {
                sorter.push(source, destination)?;
            }
            sorter.finish(destinations, &mut relation, self.monitor())?
        };
        self.tally.add(tally);
        self.add_settled(triplet, relation)
    }

    /// Adds the reverse relations that are still missing, and says what was done about direction.
    pub fn settle_direction(&mut self) -> Result<String> {
        if !self.is_undirected() {
            return Ok(
                "edges are taken as stored (import --undirected adds the missing reverses)".into()
            );
        }
        let edges = self.tally.added;
        self.add_reverse_relations()?;
        let relations: Vec<_> =
            self.added_reverses.iter().map(|name| format!("the relation {name}")).collect();
        let mut added = Vec::from_iter((!relations.is_empty()).then(|| abridged(&relations)));
        added.extend((edges > 0).then(|| format!("{edges} reverse edges")));
        Ok(match &added[..] {
            [] => "undirected: every edge already had its reverse".into(),
            added => format!(
                "made undirected by adding {} (import --directed does not)",
                added.join(", ")
            ),
        })
    }

    pub fn finish(mut self) -> Result<Imported> {
        if !self.has_task {
            let flags = [
                "--split-ratio",
                "--split-by",
                "--split-column",
                "--seed",
                "--unlabelled",
                "--task",
            ];
            self.options.refuse(&flags, "a graph without labels")?;
        }
        if !self.has_features {
            self.options.refuse(&["--feature-dtype", "--link"], "a graph without features")?;
        }
        if !self.has_used_cutoffs {
            self.options.refuse(&["--valid-from", "--test-from"], "labels that have no times")?;
        }
        self.run_deferred()?;
        let usual_direction = self.settle_direction()?;
        if self.writer.has_edge_data() && self.relations.len() > FEW_RELATIONS {
            return Err(Error::Usage(format!(
                "a graph whose edges carry data has {FEW_RELATIONS} relations at most, and with the \
                 reverses this has {}; make the kind of an edge one of its features",
                self.relations.len()
            )));
        }
        let direction = self.direction.take().unwrap_or(usual_direction);
        self.writer.set_conventions(self.is_undirected(), self.options.deduplicate);
        let preview = self.writer.preview()?;
        if preview.links().is_none() {
            self.options.refuse(&["--target"], "a task that is not on links; add --task link")?;
        }
        // The pairs of a task on links never repeat, and have a note of their own.
        if self.options.deduplicate && (preview.links().is_none() || self.tally.dropped > 0) {
            self.notes.push(format!("{} repeated edges are dropped", self.tally.dropped));
        }
        self.warnings.extend(leak_warning(&preview)?);
        let inspection = Inspection {
            dataset: &preview,
            wording: self.wording,
            flattened: &self.flattened,
            follows_earlier: self.job.follows_earlier(),
        };
        self.warnings.extend(inspection.warnings(&self.extremes)?);
        self.writer.set_warnings(self.warnings);
        let dataset = self.writer.finish(!self.job.keep_existing)?;
        Ok(Imported { dataset, notes: self.notes, direction })
    }
}

/// Names are joined with colons, looked up as folders and printed on terminals.
pub(crate) fn check_name(name: &str, origin: &Path) -> Result<()> {
    let is_forbidden = |letter: char| letter.is_control() || ":/\\".contains(letter);
    if name.is_empty() || name.len() > 200 || name == ".." || name.contains(is_forbidden) {
        let problem = format!(
            "{} cannot name a type: use 1 to 200 bytes, without ':' or slashes",
            shown(name)
        );
        return Err(invalid(origin, problem));
    }
    Ok(())
}
