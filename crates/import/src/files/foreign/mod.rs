//! Telling the files of other tools by their first bytes, whatever they are called.

mod advice;
mod tables;

use std::io::Read;
use std::os::unix::fs::FileExt;
use std::path::Path;

use flate2::read::MultiGzDecoder;
use graphmill_base::IoContext;
use graphmill_dataset::npy;
use memchr::memmem;

pub(crate) use self::tables::refusal;
pub(super) use self::tables::{refuse_binary, refuse_markup, refuse_zipped};
use super::{ZipMembers, open_source};
use crate::Result;

/// How much of a file is looked at.
const START_BYTES: usize = 4096;
/// The number that torch pickled first before it wrote zip files, in little-endian order.
const LEGACY_TORCH_MAGIC: &[u8] = b"\x6c\xfc\x9c\x46\xf9\x20\x6a\xa8\x50\x19";
const DGL_MAGIC: [u8; 8] = 0xDD2E_4FF0_46B4_A13F_u64.to_le_bytes();

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Format {
    Npy,
    Npz,
    Torch,
    Other(Unread),
}

/// The formats that are recognised and not read.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Unread {
    Matlab,
    /// MATLAB's version 7.3, which SciPy does not read.
    MatlabHdf5,
    Hdf5,
    MatrixMarket,
    GraphMl,
    Gexf,
    Gml,
    Pajek,
    NodeLinkJson,
    Dgl,
    NetworkxPickle,
    PandasPickle,
    Pickle,
}

/// The format of the file at `path`, if it is a regular file and has one of these.
pub(crate) fn recognise(path: &Path) -> Result<Option<Format>> {
    if !path.is_file() {
        return Ok(None);
    }
    let mut start = vec![0; START_BYTES];
    let length = open_source(path)?.read_at(&mut start, 0).cannot("read", path)?;
    start.truncate(length);
    Ok(match start[..] {
        [b'P', b'K', 3, 4, ..] => of_zip(path),
        [0x1f, 0x8b, ..] => {
            let mut text = Vec::new();
            // The stream is cut short, so this may end in an error, after all that could be read.
            let _ = MultiGzDecoder::new(&start[..]).take(START_BYTES as u64).read_to_end(&mut text);
            of_text(&text).map(Format::Other)
        }
        _ => of_binary(&start).or_else(|| of_text(&start).map(Format::Other)),
    })
}

/// A zip file that cannot be listed is left for its reader to report.
fn of_zip(path: &Path) -> Option<Format> {
    let zip = ZipMembers::open(path).ok()?;
    of_members(&zip.names().collect::<Vec<_>>())
}

/// The format of a zip file whose members have these `names`.
fn of_members(names: &[&str]) -> Option<Format> {
    if names.iter().any(|name| name.ends_with("/data.pkl")) {
        return Some(Format::Torch);
    }
    names.iter().all(|name| name.ends_with(".npy")).then_some(Format::Npz)
}

fn of_binary(start: &[u8]) -> Option<Format> {
    let holds = |word: &[u8]| memmem::find(start, word).is_some();
    let is_pickle = matches!(start, [0x80, 2..=5, ..]);
    // Where a MAT-file's header of 128 bytes ends, it has a version and the byte order.
    let matlab_version = match start.get(124..128) {
        _ if !start.starts_with(b"MATLAB ") => None,
        Some(&[0, version, b'I', b'M'] | &[version, 0, b'M', b'I']) => Some(version),
        _ => None,
    };
    let unread = match start {
        _ if start.starts_with(npy::MAGIC) => return Some(Format::Npy),
        _ if is_pickle && holds(LEGACY_TORCH_MAGIC) && !holds(b"_load_from_bytes") => {
            return Some(Format::Torch);
        }
        _ if is_pickle && holds(b"networkx.classes") => Unread::NetworkxPickle,
        _ if is_pickle && holds(b"pandas") && holds(b"DataFrame") => Unread::PandasPickle,
        _ if is_pickle => Unread::Pickle,
        _ if matlab_version == Some(1) => Unread::Matlab,
        _ if matlab_version == Some(2) => Unread::MatlabHdf5,
        _ if start.starts_with(b"\x89HDF\r\n\x1a\n") => Unread::Hdf5,
        _ if start.starts_with(&DGL_MAGIC) => Unread::Dgl,
        _ => return None,
    };
    Some(Format::Other(unread))
}

fn of_text(start: &[u8]) -> Option<Unread> {
    let text = String::from_utf8_lossy(start).to_ascii_lowercase();
    let text = text.trim_start_matches('\u{feff}').trim_start();
    let is_xml = |root: &str| {
        let opens_as_xml = ["<?xml", "<!", root].iter().any(|opening| text.starts_with(opening));
        opens_as_xml && text.contains(root)
    };
    // Comments, and the lines that GML and Pajek allow before the graph.
    let is_preamble = |line: &&str| {
        ["#", "%", "creator ", "version ", "*network"].iter().any(|word| line.starts_with(word))
    };
    let lines = text.lines().map(str::trim).filter(|line| !line.is_empty());
    let mut words = lines.skip_while(is_preamble).flat_map(str::split_whitespace);
    let unspaced: String = text.split_whitespace().collect();
    Some(match [words.next(), words.next()] {
        _ if text.starts_with("%%matrixmarket") => Unread::MatrixMarket,
        _ if is_xml("<graphml") => Unread::GraphMl,
        _ if is_xml("<gexf") => Unread::Gexf,
        _ if unspaced.starts_with("{\"directed\":") && unspaced.contains(",\"multigraph\":") => {
            Unread::NodeLinkJson
        }
        [Some("graph"), Some("[")] | [Some("graph["), _] => Unread::Gml,
        [Some("*vertices"), _] => Unread::Pajek,
        _ => return None,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn tables_that_mention_a_format_are_not_taken_for_it() {
        for table in [
            "graph,node\n1,2\n",
            "graph node\n1 2\n",
            "% converted from %%MatrixMarket\n1 2\n",
            "id,markup\n1,<graphml>\n",
            "<a> <graphml>\n",
            "MATLAB 5.0 MAT-file,count\n",
            "{\"directed\": true, \"src\": 1, \"dst\": 2}\n",
        ] {
            assert_eq!(of_binary(table.as_bytes()), None, "{table}");
            assert_eq!(of_text(table.as_bytes()), None, "{table}");
        }
    }

    #[test]
    fn gml_and_pajek_are_recognised_after_their_preambles() {
        assert_eq!(of_text(b"Creator \"me\"\ngraph\n[\n  directed 0\n"), Some(Unread::Gml));
        assert_eq!(of_text(b"% made by me\n*Network x\n*Vertices 3\n"), Some(Unread::Pajek));
    }
}
