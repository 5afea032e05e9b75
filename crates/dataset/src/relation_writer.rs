//! Writing the relations of a data set. The first few get files of their own. If more follow, all of
//! them are spilled, and [merged](crate::merged) at the end.

use std::fs::{self, File};
use std::io::{BufReader, Read, Seek, SeekFrom};

use graphmill_base::{Error, IoContext, Result};

use crate::manifest::{Manifest, RelationEntry, relation_file};
use crate::merged::{MergedWriter, Spill, SpillWriter};
use crate::npy::DATA_OFFSET;
use crate::{ArrayEntry, ArrayWriter, Csc, DatasetWriter, FEW_RELATIONS};

/// Streams one relation, destination after destination.
pub struct CscWriter {
    /// The columns of the table that the edges came from.
    pub columns: Option<[String; 2]>,
    source_type: usize,
    name: String,
    destination_type: usize,
    sink: Sink,
    destinations: u32,
    edges: u64,
    self_loops: u64,
}

enum Sink {
    Files(Box<Files>),
    Spill(SpillWriter),
}

struct Files {
    offsets: ArrayWriter<u64>,
    sources: ArrayWriter<u32>,
}

impl CscWriter {
    /// Adds the next destinations. `part.offsets` starts at 0, and each list is ascending.
    pub fn append(&mut self, part: Csc<'_>) -> Result<()> {
        let lists = part.offsets.windows(2).map(|it| &part.sources[it[0] as usize..it[1] as usize]);
        let lists = (self.destinations..).zip(lists);
        if self.source_type == self.destination_type {
            for (node, list) in lists.clone() {
                self.self_loops += list.iter().filter(|&&source| source == node).count() as u64;
            }
        }
        match &mut self.sink {
            Sink::Files(files) => {
                let ends: Vec<u64> = part.offsets[1..].iter().map(|end| self.edges + end).collect();
                files.offsets.append(&ends)?;
                files.sources.append(part.sources)?;
            }
            Sink::Spill(spill) => {
                for (node, list) in lists {
                    list.iter().try_for_each(|&source| spill.push(source, node))?;
                }
            }
        }
        self.destinations += part.offsets.len() as u32 - 1;
        self.edges += part.sources.len() as u64;
        Ok(())
    }

    /// Adds sources to the next destination's list, which a later call goes on with and ends.
    pub fn extend(&mut self, sources: &[u32]) -> Result<()> {
        let node = self.destinations;
        if self.source_type == self.destination_type {
            self.self_loops += sources.iter().filter(|&&source| source == node).count() as u64;
        }
        self.edges += sources.len() as u64;
        match &mut self.sink {
            Sink::Files(files) => files.sources.append(sources),
            Sink::Spill(spill) => sources.iter().try_for_each(|&source| spill.push(source, node)),
        }
    }

    /// Ends the lists of all destinations before `destination`.
    pub fn skip_to(&mut self, destination: u32) -> Result<()> {
        const LISTS_AT_ONCE: usize = 64;
        if let Sink::Files(files) = &mut self.sink {
            let ends = [self.edges; LISTS_AT_ONCE];
            for first in (self.destinations..destination).step_by(LISTS_AT_ONCE) {
                files.offsets.append(&ends[..LISTS_AT_ONCE.min((destination - first) as usize)])?;
            }
        }
        self.destinations = self.destinations.max(destination);
        Ok(())
    }

    /// The number of edges so far.
    pub fn edges(&self) -> u64 {
        self.edges
    }
}

impl DatasetWriter {
    /// Starts the next relation; [`add_relation`](Self::add_relation) ends it.
    pub fn relation(&self, source: usize, name: &str, destination: usize) -> Result<CscWriter> {
        let number = self.manifest.relations.len();
        let sink = match &self.spill {
            Some(spill) => Sink::Spill(spill.start_run()),
            None => {
                let mut offsets = self.array(relation_file(number, "offsets"))?;
                offsets.append(&[0])?;
                let sources = self.array(relation_file(number, "sources"))?;
                Sink::Files(Box::new(Files { offsets, sources }))
            }
        };
        Ok(CscWriter {
            columns: None,
            source_type: source,
            name: name.into(),
            destination_type: destination,
            sink,
            destinations: 0,
            edges: 0,
            self_loops: 0,
        })
    }

    /// Completes a relation and returns its number.
    pub fn add_relation(&mut self, edges: CscWriter) -> Result<usize> {
        let number = self.manifest.relations.len();
        let mut entry = RelationEntry {
            source: self.manifest.node_types[edges.source_type].name.clone(),
            name: edges.name,
            destination: self.manifest.node_types[edges.destination_type].name.clone(),
            self_loops: edges.self_loops,
            offsets: None,
            sources: None,
            edges: None,
            columns: edges.columns,
            rows: None,
            weights: None,
            single: false,
        };
        match edges.sink {
            Sink::Files(files) => {
                entry.offsets = Some(files.offsets.finish(None)?);
                entry.sources = Some(files.sources.finish(None)?);
            }
            Sink::Spill(run) => {
                entry.edges = Some(edges.edges);
                self.spill_mut().add_run(number, run)?;
            }
        }
        self.manifest.relations.push(entry);
        if number == FEW_RELATIONS {
            self.start_spilling()?;
        }
        Ok(number)
    }

    fn spill_mut(&mut self) -> &mut Spill {
        self.spill.as_mut().expect("a run belongs to the spill of its data set")
    }

    /// Moves the relations so far out of their files.
    fn start_spilling(&mut self) -> Result<()> {
        let folder = self.scratch_folder().to_owned();
        let mut spill = Spill::create(&folder)?;
        for relation in 0..self.manifest.relations.len() {
            let mut run = spill.start_run();
            self.for_each_edge(relation, |source, destination| run.push(source, destination))?;
            spill.add_run(relation, run)?;
            let entry = &mut self.manifest.relations[relation];
            entry.edges = Some(entry.edge_count());
            for array in [entry.offsets.take(), entry.sources.take()].into_iter().flatten() {
                let path = folder.join(array.file);
                fs::remove_file(&path).cannot("remove", &path)?;
            }
        }
        self.spill = Some(spill);
        Ok(())
    }

    /// Calls `visit(source, destination)` for each edge of a relation that is already written. The
    /// files are read and not mapped, so that the process stays small.
    pub fn for_each_edge<E: From<Error>>(
        &self,
        relation: usize,
        mut visit: impl FnMut(u32, u32) -> Result<(), E>,
    ) -> Result<(), E> {
        if let Some(spill) = &self.spill {
            return spill.for_each_edge(relation, visit);
        }
        let folder = self.scratch_folder();
        let arrays = self.manifest.relations[relation].arrays();
        let [offsets, sources] = arrays.expect("a relation that is not spilled has files");
        let destinations = offsets.shape[0] as u32 - 1;
        let open = |entry: &ArrayEntry, skip: usize| {
            let mut file = File::open(folder.join(&entry.file))?;
            file.seek(SeekFrom::Start((DATA_OFFSET + skip) as u64))?;
            Ok(BufReader::with_capacity(1 << 20, file))
        };
        let mut offsets = open(offsets, size_of::<u64>()).cannot("read", folder)?;
        let mut sources = open(sources, 0).cannot("read", folder)?;
        let mut start = 0;
        for destination in 0..destinations {
            let mut end = [0; size_of::<u64>()];
            offsets.read_exact(&mut end).cannot("read", folder)?;
            for _ in start..u64::from_le_bytes(end) {
                let mut source = [0; size_of::<u32>()];
                sources.read_exact(&mut source).cannot("read", folder)?;
                visit(u32::from_le_bytes(source), destination)?;
            }
            start = u64::from_le_bytes(end);
        }
        Ok(())
    }

    /// The manifest of all that has been written. This merges any relations that are spilled.
    pub(crate) fn whole_manifest(&self) -> Result<Manifest> {
        let mut manifest = self.manifest.clone();
        let Some(spill) = &self.spill else { return Ok(manifest) };
        for (node_type, nodes) in self.manifest.node_types.iter().enumerate() {
            let all = &self.manifest.relations;
            let relations: Vec<_> =
                (0..all.len()).filter(|&it| all[it].destination == nodes.name).collect();
            let merge = || {
                let out = MergedWriter::create(self.scratch_folder(), node_type)?;
                spill.merge(&relations, nodes.count, out)
            };
            manifest.merged.push((!relations.is_empty()).then(merge).transpose()?);
        }
        Ok(manifest)
    }
}
