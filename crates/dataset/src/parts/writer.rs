//! Writing parts: the data set is read in order, and its rows and lists are dealt to their owners.

use std::fs;
use std::ops::Range;
use std::path::{Path, PathBuf};

use graphmill_base::durable::{self, StagedFolder};
use graphmill_base::{Error, IoContext, Monitor, Result, require_disk};

use super::manifest::{CommonManifest, PartSummary, digest};
use super::{MAX_PARTS, Parts, place};
use crate::RowsOf;
use crate::array::Array;
use crate::manifest::relation_file;
use crate::merged::{MergedEntry, MergedWriter};
use crate::npy::{DATA_OFFSET, Element};
use crate::part::{ListsEntry, PartManifest};
use crate::part_files::{COMMON_FOLDER, COMMON_FORMAT, PART_FORMAT, owners_file, part_folder};
use crate::{ArrayEntry, ArrayWriter, Dataset, MANIFEST_FILE};
use crate::{Graph, Split, Table};

/// Each file being written has a thread and buffers, so more parts take further passes.
const MAX_PARTS_PER_PASS: usize = 32;
/// The most that the buffers of one part take.
const BUFFER_BYTES_PER_PART: u64 = 48 << 20;
const NODES_PER_REPORT: u32 = 1 << 16;

/// Splits a data set. Dropping it before [`finish`](Self::finish) leaves nothing behind.
pub struct PartsWriter<'a> {
    dataset: &'a Dataset,
    folder: StagedFolder,
    count: usize,
    parts_per_pass: usize,
}

/// One pass over the data set, which writes the parts `numbers`.
struct Pass<'a> {
    dataset: &'a Dataset,
    owners: &'a [Vec<u16>],
    staging: &'a Path,
    numbers: Range<usize>,
    monitor: Monitor<'a>,
}

impl<'a> PartsWriter<'a> {
    /// Starts `count` parts that will appear at `out`, which must be new, empty or parts, and have
    /// the room. All that is checked here, before any time goes into choosing owners.
    pub fn create(dataset: &'a Dataset, count: usize, out: &Path) -> Result<Self> {
        if dataset.part().is_some() {
            return Err(Error::invalid(dataset.path(), "only a whole data set can be partitioned"));
        }
        if dataset.has_history() || dataset.has_weights() {
            let problem = "a graph with times, or with data on its edges, cannot be divided into \
                           parts; give each rank the whole data set";
            return Err(Error::invalid(dataset.path(), problem));
        }
        if !(1..=MAX_PARTS).contains(&count) {
            return Err(Error::invalid(out, format!("{count} parts; expected 1 to {MAX_PARTS}")));
        }
        place::check_parts_outside(out, dataset.path())?;
        dataset.files().into_iter().try_for_each(|file| place::check_parts_outside(out, file))?;
        place::check_replaceable(out)?;
        let folder = StagedFolder::create(out)?;
        let nodes: u64 = dataset.node_types().iter().map(|it| u64::from(it.count)).sum();
        // A header and a partly filled block for each file.
        let overhead = (count + 1) * (dataset.manifest().arrays().len() + 1) * 2 * DATA_OFFSET;
        let bytes = dataset.bytes() + nodes * size_of::<u16>() as u64 + overhead as u64;
        require_disk(folder.staging_path(), bytes, "partitioning")?;
        Ok(Self { dataset, folder, count, parts_per_pass: MAX_PARTS_PER_PASS })
    }

    /// A place for temporary files, on the same disk. It must be left empty.
    pub fn scratch_folder(&self) -> &Path {
        self.folder.staging_path()
    }

    /// Keeps the buffers within about `bytes`, at the price of more passes.
    pub fn within(self, bytes: u64) -> Self {
        let fitting = (bytes / BUFFER_BYTES_PER_PART).clamp(1, MAX_PARTS_PER_PASS as u64);
        Self { parts_per_pass: fitting as usize, ..self }
    }

    /// Gives node `i` of type `t` to part `owners[t][i]`, and moves the parts into place. All that is
    /// copied is compared with its checksum, since the copies get new ones.
    pub fn finish(self, owners: &[Vec<u16>], monitor: Monitor<'_>) -> Result<Parts> {
        let (dataset, staging) = (self.dataset, self.folder.staging_path());
        let mut manifest = self.write_common_arrays(owners, monitor)?;
        for first in (0..self.count).step_by(self.parts_per_pass) {
            let numbers = first..self.count.min(first + self.parts_per_pass);
            let pass = Pass { dataset, owners, staging, numbers: numbers.clone(), monitor };
            pass.write(&manifest.digest, &mut manifest.parts[numbers])?;
        }
        let format = durable::Format { version: manifest.whole.format_version(), ..COMMON_FORMAT };
        let text = format.to_json(&manifest);
        durable::write(&staging.join(COMMON_FOLDER).join(MANIFEST_FILE), text.as_bytes())?;
        // Whatever they replace is only deleted once they are known to open.
        Parts::open(staging)?.present()?;
        monitor.check()?;
        let out = self.folder.final_path().to_owned();
        place::check_replaceable(&out)?;
        self.folder.commit(true)?;
        Parts::open(&out)
    }

    /// Returns their manifest, whose summaries still lack what the passes count.
    fn write_common_arrays(
        &self,
        owners: &[Vec<u16>],
        monitor: Monitor<'_>,
    ) -> Result<CommonManifest> {
        let parts = self.count_nodes(owners)?;
        let folder = self.folder.staging_path().join(COMMON_FOLDER);
        fs::create_dir(&folder).cannot("create", &folder)?;
        let mut whole = self.dataset.manifest().clone();
        for entry in whole.node_types.iter_mut().flat_map(|it| &mut it.features) {
            entry.link = None;
        }
        for array in self.dataset.id_and_task_arrays() {
            let entry = &array.entry;
            let mut copy = ArrayWriter::create(folder.join(&entry.file))?;
            array.stream(1, |bytes| monitor.check().and_then(|()| copy.append(bytes)))?;
            copy.finish_as(entry.dtype, entry.shape.clone())?;
        }
        let write_owners = |(node_type, owners): (usize, &Vec<u16>)| {
            let mut array = ArrayWriter::create(folder.join(owners_file(node_type)))?;
            array.append(owners)?;
            array.finish(None)
        };
        let owners = owners.iter().enumerate().map(write_owners).collect::<Result<Vec<_>>>()?;
        Ok(CommonManifest { digest: digest(&whole, &owners, self.count), owners, parts, whole })
    }

    fn count_nodes(&self, owners: &[Vec<u16>]) -> Result<Vec<PartSummary>> {
        let types = self.dataset.node_types();
        if !owners.iter().map(Vec::len).eq(types.iter().map(|it| it.count as usize))
            || owners.iter().flatten().any(|&owner| usize::from(owner) >= self.count)
        {
            let problem = format!("every node needs one owner, below {}", self.count);
            return Err(Error::invalid(self.folder.final_path(), problem));
        }
        let empty = PartSummary { nodes: vec![0; types.len()], ..PartSummary::default() };
        let mut parts = vec![empty; self.count];
        for (node_type, owners) in owners.iter().enumerate() {
            owners.iter().for_each(|&owner| parts[usize::from(owner)].nodes[node_type] += 1);
        }
        if let Some(task) = self.dataset.task() {
            for &node in task.split(Split::Train)? {
                parts[usize::from(owners[task.node_type][node as usize])].train += 1;
            }
        }
        Ok(parts)
    }
}

impl Pass<'_> {
    fn write(&self, digest: &str, summaries: &mut [PartSummary]) -> Result<()> {
        let mut manifests = Vec::new();
        for (number, folder) in self.numbers.clone().zip(self.folders()) {
            fs::create_dir(&folder).cannot("create", &folder)?;
            let features = vec![None; self.owners.len()];
            manifests.push(PartManifest {
                digest: digest.into(),
                number,
                features,
                relations: vec![],
                merged: vec![None; self.dataset.manifest().merged.len()],
            });
        }
        for (node_type, nodes) in self.dataset.node_types().iter().enumerate() {
            let Some(features) = nodes.features.as_ref().and_then(Table::array) else { continue };
            for (manifest, rows) in manifests.iter_mut().zip(self.deal_rows(node_type, features)?) {
                manifest.features[node_type] = Some(rows);
            }
        }
        let graph = self.dataset.graph();
        for (number, relation) in graph.relations.iter().enumerate() {
            let node_type = relation.destination;
            if !graph.is_merged() {
                let lists = self.deal_lists(number, summaries)?;
                manifests.iter_mut().zip(lists).for_each(|(it, lists)| it.relations.push(lists));
            } else if manifests[0].merged[node_type].is_none() {
                // The first relation into a node type brings the lists of all the others.
                self.verify_once(number)?;
                let lists = self.deal_merged(&graph, node_type, summaries)?;
                for (manifest, lists) in manifests.iter_mut().zip(lists) {
                    manifest.merged[node_type] = Some(lists);
                }
            }
        }
        for ((manifest, summary), folder) in manifests.iter().zip(summaries).zip(self.folders()) {
            summary.bytes = manifest.arrays().into_iter().map(ArrayEntry::file_bytes).sum();
            durable::write(&folder.join(MANIFEST_FILE), PART_FORMAT.to_json(manifest).as_bytes())?;
        }
        Ok(())
    }

    fn folders(&self) -> impl Iterator<Item = PathBuf> {
        self.numbers.clone().map(|number| part_folder(self.staging, number))
    }

    /// Starts `file` in each part.
    fn create<T: Element>(&self, file: &str) -> Result<Vec<ArrayWriter<T>>> {
        self.folders().map(|folder| ArrayWriter::create(folder.join(file))).collect()
    }

    /// Where `owner` is among the parts of this pass, if it is.
    fn position(&self, owner: u16) -> Option<usize> {
        self.numbers.contains(&owner.into()).then(|| usize::from(owner) - self.numbers.start)
    }

    fn deal_rows(&self, node_type: usize, features: &Array) -> Result<Vec<ArrayEntry>> {
        let entry = &features.entry;
        let (owners, width) = (&self.owners[node_type], entry.shape[1]);
        let row_bytes = width as usize * entry.dtype.size();
        let mut files = self.create::<u8>(&RowsOf::Nodes(node_type).file("features"))?;
        let (mut rows, mut done) = (vec![0; files.len()], 0);
        features.stream(row_bytes, |chunk| {
            for (row, &owner) in chunk.chunks(row_bytes).zip(&owners[done..]) {
                if let Some(at) = self.position(owner) {
                    files[at].append(row)?;
                    rows[at] += 1;
                }
            }
            done += chunk.len() / row_bytes;
            self.monitor.advance("writing features", done as u64, owners.len() as u64)
        })?;
        let files = files.into_iter().zip(rows);
        files.map(|(file, rows)| file.finish_as(entry.dtype, vec![rows, width])).collect()
    }

    /// In the first pass, compares the arrays of `relation` with their checksums.
    fn verify_once(&self, relation: usize) -> Result<()> {
        if self.numbers.start == 0 {
            for array in self.dataset.relation_arrays(relation) {
                array.stream(1, |_| self.monitor.check())?;
            }
        }
        Ok(())
    }

    fn deal_merged(
        &self,
        graph: &Graph<'_>,
        node_type: usize,
        summaries: &mut [PartSummary],
    ) -> Result<Vec<MergedEntry>> {
        let incoming = graph.incoming(node_type, |_| true);
        let owners = &self.owners[node_type];
        let files = self.folders().map(|folder| MergedWriter::create(&folder, node_type));
        let mut files = files.collect::<Result<Vec<_>>>()?;
        let damaged = |relation| self.dataset.damaged_relation(relation);
        let mut lists = Vec::new();
        for (node, &owner) in (0_u32..).zip(owners) {
            if node.is_multiple_of(NODES_PER_REPORT) {
                self.monitor.advance("writing edges", node.into(), owners.len() as u64)?;
            }
            let Some(at) = self.position(owner) else { continue };
            let found = incoming.for_each_list(node, |list| lists.push(list));
            found.map_err(|list| damaged(list.relation))?;
            for list in lists.drain(..) {
                for &source in list.sources {
                    let sender = self.owners[list.source_type].get(source as usize);
                    let sender = sender.ok_or_else(|| damaged(list.relation))?;
                    summaries[at].cut_edges += u64::from(*sender != owner);
                    files[at].push(list.relation, source)?;
                }
                summaries[at].edges += list.sources.len() as u64;
            }
            files[at].end_row()?;
        }
        files.into_iter().map(MergedWriter::finish).collect()
    }

    fn deal_lists(&self, number: usize, summaries: &mut [PartSummary]) -> Result<Vec<ListsEntry>> {
        self.verify_once(number)?;
        let relation = self.dataset.relation(number);
        let (senders, owners) = (&self.owners[relation.source], &self.owners[relation.destination]);
        let damaged = || self.dataset.damaged_relation(number);
        let mut offsets = self.create::<u64>(&relation_file(number, "offsets"))?;
        let mut sources = self.create::<u32>(&relation_file(number, "sources"))?;
        offsets.iter_mut().try_for_each(|file| file.append(&[0]))?;
        let mut ends = vec![0; offsets.len()];
        for (node, &owner) in (0_u32..).zip(owners) {
            if node.is_multiple_of(NODES_PER_REPORT) {
                self.monitor.advance("writing edges", node.into(), owners.len() as u64)?;
            }
            let Some(at) = self.position(owner) else { continue };
            let list = relation.neighbors(node).ok_or_else(damaged)?;
            for &source in list {
                let sender = senders.get(source as usize).ok_or_else(damaged)?;
                summaries[at].cut_edges += u64::from(*sender != owner);
            }
            summaries[at].edges += list.len() as u64;
            ends[at] += list.len() as u64;
            offsets[at].append(&[ends[at]])?;
            sources[at].append(list)?;
        }
        let finish = |(offsets, sources): (ArrayWriter<u64>, ArrayWriter<u32>)| {
            Ok(ListsEntry { offsets: offsets.finish(None)?, sources: sources.finish(None)? })
        };
        offsets.into_iter().zip(sources).map(finish).collect()
    }
}
