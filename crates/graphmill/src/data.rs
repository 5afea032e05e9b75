//! What `DATA` stands for: a data set, or a source that is imported once into the cache.

use std::fs;
use std::path::{Path, PathBuf};

use graphmill_dataset::Dataset;
use graphmill_import::{IMPORT_VERSION, Source};
use xxhash_rust::xxh3::Xxh3;

use crate::{Context, Error, Info, Result};

const DEMO: &str = "demo";
/// Sources keep their files within a few levels; the limit also ends a loop of links.
const MAX_DEPTH: usize = 6;

/// The choices that a source leaves open.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct ImportOptions {
    /// Whether to add the missing reverse edges. By default they are added to an OGB folder, and a
    /// GraphBolt folder is taken as stored.
    pub undirected: Option<bool>,
    /// Which of an OGB folder's splits to take, where it has several.
    pub split_name: Option<String>,
}

/// Converts `source`, an OGB or GraphBolt folder or `demo`, into a data set at `out`.
///
/// A data set that is already there is replaced; any other contents are refused. A failure leaves
/// `out` as it was.
pub fn import(
    context: &Context,
    source: &Path,
    out: &Path,
    options: &ImportOptions,
) -> Result<Info> {
    if Dataset::is_at(source) {
        return Err(Error::in_file(source, "this is a data set already; train on it as it is"));
    }
    let ImportOptions { undirected, split_name } = options.clone();
    let options = graphmill_import::Options { undirected, split_name, keep_existing: false };
    Ok(Info::of(&convert(context, &detect(source)?, out, &options)?))
}

fn convert(
    context: &Context,
    source: &Source,
    out: &Path,
    options: &graphmill_import::Options,
) -> Result<Dataset> {
    let imported = context.monitored(|monitor| source.import(out, options, monitor))?;
    imported.notes.iter().for_each(|note| context.note(note));
    Ok(imported.dataset)
}

fn detect(path: &Path) -> Result<Source> {
    match Source::detect(path) {
        Err(_) if path == Path::new(DEMO) => Ok(Source::Demo),
        found => Ok(found?),
    }
}

/// An open data set.
pub(crate) struct Data {
    pub dataset: Dataset,
    /// What opens it again from any working folder.
    pub origin: PathBuf,
}

impl Data {
    pub fn open(context: &Context, path: &Path) -> Result<Self> {
        Self::open_as(context, path, None)
    }

    /// `undirected` applies if `path` is a source; by default, its layout's convention does.
    pub fn open_as(context: &Context, path: &Path, undirected: Option<bool>) -> Result<Self> {
        let absolute = || path.canonicalize().unwrap_or_else(|_| path.into());
        if Dataset::is_at(path) {
            return Ok(Self { dataset: Dataset::open(path)?, origin: absolute() });
        }
        let source = detect(path)?;
        let origin = if source == Source::Demo { DEMO.into() } else { absolute() };
        let name: String = source.name().chars().take(40).collect();
        let undirected = undirected.unwrap_or(source.is_undirected_by_default());
        let folder = context
            .cache()?
            .join("data")
            .join(format!("{name}-{}", cache_key(&origin, undirected)));
        // Asked first: a folder that appears later is another process's finished import.
        if folder.exists() {
            if let Ok(dataset) = Dataset::open(&folder) {
                return Ok(Self { dataset, origin });
            }
            // It is damaged, and the cache is ours.
            let _ = fs::remove_dir_all(&folder);
        }
        context.note(format!("importing {} into {}", path.display(), folder.display()));
        let options = graphmill_import::Options {
            undirected: Some(undirected),
            split_name: None,
            keep_existing: true,
        };
        Ok(Self { dataset: convert(context, &source, &folder, &options)?, origin })
    }

    /// The files and folders that the data set was imported from, if it was just now or is cached.
    pub fn source_parts(&self) -> Vec<PathBuf> {
        source_parts(&self.origin)
    }
}

fn source_parts(origin: &Path) -> Vec<PathBuf> {
    detect(origin).map(|source| source.parts()).unwrap_or_default()
}

/// Changes when a file of the source does. Other things in its folder, such as runs, do not count.
fn cache_key(origin: &Path, undirected: bool) -> String {
    let mut digest = Xxh3::new();
    digest.update(&IMPORT_VERSION.to_le_bytes());
    digest.update(&[undirected.into()]);
    digest.update(origin.as_os_str().as_encoded_bytes());
    source_parts(origin).iter().for_each(|part| add_stamps(&mut digest, part, MAX_DEPTH));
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
