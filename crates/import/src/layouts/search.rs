//! Finding the layout of a file, or the only one in or below a folder.

use std::fs;
use std::path::{Path, PathBuf};

use super::{Layout, NO_LAYOUT, graph_file, planetoid, subfolders};
use crate::files::foreign::{self, Format};
use crate::{Result, invalid};

/// How many folders deep a layout is looked for.
const MAX_DEPTH: usize = 4;
/// A folder with more folders below it, or more files in it, is not a wrapper around one data set.
const MAX_SEARCHED: usize = 64;

/// A layout, and its folder or file.
type Found = (Layout, PathBuf);

impl Layout {
    /// The layout at `path`, or the only one below it, and its place.
    pub fn find(path: &Path) -> Result<Found> {
        let as_a_folder = |folder: &Path| Self::at(folder).map(|it| (it, folder.to_owned()));
        // Folders come first, since they have files inside that would pass for a graph.
        if let Some(found) = nearest(path, as_a_folder)? {
            return Ok(found);
        }
        if let Some(found) = nearest(path, graph_files_in)? {
            return Ok(found);
        }
        for file in files_in(path) {
            if let Ok(Some(Format::Other(other))) = foreign::recognise(&file) {
                return Err(other.refusal(&file));
            }
        }
        Err(invalid(path, NO_LAYOUT))
    }

    /// The layout of a file that the user named. A format that is not read is an error.
    pub fn of_file(path: &Path) -> Result<Option<Self>> {
        if planetoid::is_one_of_its_files(path) {
            return Ok(Some(Self::Planetoid));
        }
        let extension = path.extension().unwrap_or_default().to_ascii_lowercase();
        match (foreign::recognise(path)?, extension.to_str()) {
            // The name counts where the content says nothing, so that a reader reports the damage.
            (Some(Format::Npz), _) | (None, Some("npz")) => Ok(Some(Self::Npz)),
            (Some(Format::Torch), _) | (None, Some("pt" | "pth")) => Ok(Some(Self::Torch)),
            (Some(other), _) => Err(foreign::refusal(other, path)),
            (None, _) => Ok(None),
        }
    }
}

/// What `look` finds in the folders that are nearest to `path`. Finding several is an error.
fn nearest<I: IntoIterator<Item = Found>>(
    path: &Path,
    look: impl Fn(&Path) -> I,
) -> Result<Option<Found>> {
    let mut level = vec![path.to_owned()];
    for _ in 0..=MAX_DEPTH {
        let found: Vec<_> = level.iter().flat_map(|folder| look(folder)).collect();
        match &found[..] {
            [] => {}
            [only] => return Ok(Some(only.clone())),
            [(_, a), (_, b), ..] => {
                let (a, b) = (a.display(), b.display());
                let problem = format!("it holds several data sets; give one, such as {a} or {b}");
                return Err(invalid(path, problem));
            }
        }
        let below = |folder: &PathBuf| {
            subfolders(folder).into_iter().map(|name| folder.join(name)).collect::<Vec<_>>()
        };
        level = level.iter().flat_map(below).collect();
        if level.len() > MAX_SEARCHED {
            break;
        }
    }
    Ok(None)
}

/// The files in `folder` that hold a graph, or stand for one of Planetoid's.
fn graph_files_in(folder: &Path) -> Vec<Found> {
    // A data set of PyG has its graph twice. Its users train on the processed one.
    let processed = folder.join("processed/data.pt");
    if processed.is_file() {
        return vec![(Layout::Torch, processed)];
    }
    let with_layout = |file: PathBuf| {
        let layout = Layout::of_file(&file).ok()??;
        let holds_a_graph = match layout {
            Layout::Npz => graph_file::npz_has_edges(&file),
            Layout::Torch => graph_file::torch_has_edges(&file),
            _ => planetoid::is_its_graph(&file),
        };
        holds_a_graph.then_some((layout, file))
    };
    files_in(folder).into_iter().filter_map(with_layout).collect()
}

/// The files in `folder` that are not hidden, in order; none if there are too many to search.
fn files_in(folder: &Path) -> Vec<PathBuf> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    let visible = entries.filter(|entry| !entry.file_name().as_encoded_bytes().starts_with(b"."));
    let paths = visible.map(|entry| entry.path()).filter(|path| path.is_file());
    let mut files: Vec<_> = paths.take(MAX_SEARCHED + 1).collect();
    files.sort();
    if files.len() > MAX_SEARCHED { Vec::new() } else { files }
}
