//! What `DATA` stands for: a data set, its parts, or a source that is imported once into the cache.

use std::fs;
use std::path::{Path, PathBuf};

use graphmill_base::durable;
use graphmill_cluster::{check_part_count, facts_of};
use graphmill_dataset::{Dataset, Parts, TaskKind};
use graphmill_features::{Footprint, spare_memory};
use graphmill_import::{Earlier, ImportJob, Imported, Source, TaskType};
use xxhash_rust::xxh3::{Xxh3, xxh3_64};

use super::info::Info;
use crate::runtime::Context;
use crate::{Error, Result};
use crate::{ImportOptions, Tables};

/// Sources keep their files within a few levels; the limit also ends a loop of links.
const MAX_DEPTH: usize = 9;

/// Converts `source` into a data set at `out`. It is a folder or an archive in a known layout, a
/// schema of tables, the name of a data set to download, or that of a demo (`docs/data.md`).
/// For a task on links, it may also be a data set (`docs/link-data.md`).
///
/// A data set that is already there is replaced; any other contents are refused. A failure leaves
/// `out` as it was.
pub fn import(
    context: &Context,
    source: &Path,
    out: &Path,
    options: &ImportOptions,
) -> Result<Info> {
    Ok(Info::of(&convert(context, &Source::detect(source)?, out, options, Purpose::Kept)?))
}

/// As [`import`], for a table of edges and perhaps one of nodes.
pub fn import_tables(
    context: &Context,
    tables: &Tables,
    out: &Path,
    options: &ImportOptions,
) -> Result<Info> {
    let mut options = options.clone();
    options.edges = None;
    Ok(Info::of(&convert(context, &Source::tables(tables), out, &options, Purpose::Kept)?))
}

/// What an import is for.
#[derive(Clone, Copy)]
enum Purpose<'a> {
    /// The user keeps it.
    Kept,
    /// It lies in the cache, perhaps encoded as the data of a run was.
    Cached(Option<&'a Earlier>),
}

fn convert(
    context: &Context,
    source: &Source,
    out: &Path,
    options: &ImportOptions,
    purpose: Purpose<'_>,
) -> Result<Dataset> {
    let (keep_existing, trained) = match purpose {
        Purpose::Kept => (false, None),
        Purpose::Cached(trained) => (true, trained),
    };
    let earlier = options.like.as_ref().map(|path| Data::open(context, path)).transpose()?;
    let downloads = context.cache().ok().map(|cache| cache.join("downloads"));
    let spare = spare_memory(None, Footprint::NONE).bytes;
    let memory = Some(context.storage().memory.map_or(spare, |budget| budget.min(spare)));
    let Imported { dataset, notes, direction } = context.monitored(|monitor| {
        let (downloads, like) = (downloads.as_deref(), earlier.as_ref().map(|it| &it.dataset));
        let announce = &|text: &str| context.note(text);
        source.import(
            options,
            ImportJob { out, keep_existing, downloads, like, trained, memory, monitor, announce },
        )
    })?;
    notes.iter().chain([&direction]).for_each(|note| context.note(note));
    dataset.warnings().iter().for_each(|warning| context.warn(warning));
    Ok(dataset)
}

/// An open data set.
pub(crate) struct Data {
    pub dataset: Dataset,
    /// What opens it again from any working folder.
    pub origin: PathBuf,
    /// The files and folders that it was imported from, if it was just now or is cached.
    pub source_parts: Vec<PathBuf>,
}

/// How a source is imported so that it suits an earlier run.
#[derive(Clone, Copy, Default)]
pub(crate) struct AsTrained<'a> {
    pub undirected: Option<bool>,
    pub deduplicate: bool,
    /// Release 0.1.0 took labels with fractions for classes, and its runs need them so again.
    pub has_classes: bool,
    /// The tables of a run with views. Newer ones would otherwise be encoded by a later period.
    pub tables: Option<&'a Earlier>,
}

impl Data {
    pub fn open(context: &Context, path: &Path) -> Result<Self> {
        Self::open_as(context, path, AsTrained::default())
    }

    pub fn open_as(context: &Context, path: &Path, trained: AsTrained<'_>) -> Result<Self> {
        let ranks = context.ranks();
        let data = ranks.in_turn(|| Self::open_alone(context, path, trained))?;
        ranks.compare_facts(&facts_of(&data.dataset)).map(|()| data)
    }

    fn open_alone(context: &Context, path: &Path, trained: AsTrained<'_>) -> Result<Self> {
        let stored = |dataset| {
            let origin = path.canonicalize().unwrap_or_else(|_| path.into());
            Self { dataset, origin, source_parts: Vec::new() }
        };
        durable::restore(path);
        if Parts::is_at(path) {
            return open_part(context, path).map(stored);
        }
        if Dataset::is_at(path) {
            return Ok(stored(Dataset::open(path)?));
        }
        let source = Source::detect(path)?;
        let mut options = ImportOptions::default();
        options.undirected = trained.undirected.or(source.is_undirected_by_default());
        if source.has_triples() {
            // Asking for the reverses, which they get anyway, would cost them their direction.
            options.undirected = options.undirected.filter(|&is_undirected| !is_undirected);
        }
        options.deduplicate = trained.deduplicate;
        let data = Self::cached(context, path, &source, &options, trained.tables)?;
        let has_amounts = data.dataset.task().is_some_and(|it| it.kind == TaskKind::Regression);
        if trained.has_classes && has_amounts {
            options.task = Some(TaskType::Classification);
            return Self::cached(context, path, &source, &options, trained.tables);
        }
        Ok(data)
    }

    /// The import of `source` in the cache, which is made if it is not there.
    fn cached(
        context: &Context,
        path: &Path,
        source: &Source,
        options: &ImportOptions,
        trained: Option<&Earlier>,
    ) -> Result<Self> {
        let (origin, source_parts) = (source.origin().to_owned(), source.parts());
        let name = source.name();
        let mut key = cache_key(source, &origin, &source_parts, options);
        if let Some(trained) = trained {
            key = format!("{:016x}", xxh3_64(format!("{key} {trained:?}").as_bytes()));
        }
        let folder = context.cache()?.join("data").join(format!("{name:.40}-{key}"));
        let folder = under_another_spelling(&folder, source, options).unwrap_or(folder);
        // Asked first: a folder that appears later is another process's finished import.
        if folder.exists() {
            if let Ok(dataset) = Dataset::open(&folder) {
                return Ok(Self { dataset, origin, source_parts });
            }
            // It is damaged, and the cache is ours.
            let _ = fs::remove_dir_all(&folder);
        }
        context.note(format!("importing {} into {}", path.display(), folder.display()));
        Ok(Self {
            dataset: context.ranks().patiently(|| {
                convert(context, source, &folder, options, Purpose::Cached(trained))
            })?,
            origin,
            source_parts,
        })
    }
}

fn open_part(context: &Context, path: &Path) -> Result<Dataset> {
    let ranks = context.ranks().all();
    check_part_count(path, Parts::count(path)?, ranks.size())
        .map_err(|problem| Error::usage(problem + " (for a run, as --data)"))?;
    Ok(Dataset::open_part(path, ranks.rank())?)
}

/// Release 0.1.0 cached a download under its name as it was typed, such as `ogbn-papers100m`.
/// Finds such an import of `source`, if there is none at `folder`.
fn under_another_spelling(
    folder: &Path,
    source: &Source,
    options: &ImportOptions,
) -> Option<PathBuf> {
    let origin = source.origin();
    if folder.exists() || origin.is_absolute() {
        return None;
    }
    let is_same_import = |path: &PathBuf| {
        let name_and_key = path.file_name().and_then(|it| it.to_str()?.rsplit_once('-'));
        name_and_key.is_some_and(|(name, key)| {
            origin.as_os_str().eq_ignore_ascii_case(name)
                && key == cache_key(source, name.as_ref(), &[], options)
        })
    };
    let imports = fs::read_dir(folder.parent()?).ok()?.flatten().map(|entry| entry.path());
    imports.filter(is_same_import).min()
}

/// Changes when a file of the source does. Other things in its folder, such as runs, do not count.
fn cache_key(source: &Source, origin: &Path, parts: &[PathBuf], options: &ImportOptions) -> String {
    let mut digest = Xxh3::new();
    digest.update(&source.import_version().to_le_bytes());
    digest.update(&[options.undirected.map_or(2, u8::from), options.deduplicate.into()]);
    digest.update(options.task.map(|task| task.to_string()).unwrap_or_default().as_bytes());
    digest.update(origin.as_os_str().as_encoded_bytes());
    parts.iter().for_each(|part| add_stamps(&mut digest, part, MAX_DEPTH));
    format!("{:016x}", digest.digest())
}

fn add_stamps(digest: &mut Xxh3, path: &Path, depth: usize) {
    let Ok(metadata) = fs::metadata(path) else { return };
    if metadata.is_file() {
        let stamp = (path, metadata.len(), metadata.modified().ok());
        digest.update(format!("{stamp:?}").as_bytes());
    } else if let (Ok(entries), 1..) = (fs::read_dir(path), depth) {
        let mut paths: Vec<_> = entries.flatten().map(|entry| entry.path()).collect();
        paths.sort();
        paths.iter().for_each(|path| add_stamps(digest, path, depth - 1));
    }
}
