//! Refusing a file that is given as a table and is none that is read, by name and with a way out.

use std::path::Path;

use super::{Format, Unread, advice, of_binary, of_members, of_text};
use crate::{Error, Result, invalid};

const FEATHER: &str = "an Arrow or Feather file; convert it with \
    `pandas.read_feather(FILE).to_parquet(OUT)`";
const WORKBOOK: &str = "a spreadsheet's workbook; save the sheet as CSV";
const UNPACK: &str = "unpack it, or use gzip, zstd or zip";

/// The error for an array or a graph, which says how to import it.
pub(crate) fn refusal(format: Format, path: &Path) -> Error {
    let is_of_planetoid =
        path.file_name().is_some_and(|it| it.as_encoded_bytes().starts_with(b"ind."));
    let what = match format {
        Format::Other(Unread::Pickle) if is_of_planetoid => "one of Planetoid's files",
        Format::Other(other) => return other.refusal(path),
        Format::Npy => return advice::refusal_of_npy(path),
        Format::Npz => "NumPy's .npz",
        Format::Torch => "a file of torch.save",
    };
    let problem = format!(
        "this is {what}, and not a table. If it holds a graph, run `graphmill import {} --out \
         DATA`; an array of features is given as --node-features",
        path.display()
    );
    invalid(path, problem)
}

/// Refuses a file whose first bytes, before any decoding, are those of a binary format.
pub(crate) fn refuse_binary(path: &Path, start: &[u8]) -> Result<()> {
    // As a table, HDF5 is likelier to be pandas' than a graph's arrays.
    if let Some(format) = of_binary(start).filter(|&it| it != Format::Other(Unread::Hdf5)) {
        return Err(refusal(format, path));
    }
    let has_at = |at: usize, mark: &[u8]| start.get(at..).is_some_and(|it| it.starts_with(mark));
    // A mark that is all letters may also start a header, as in ORCID.
    let is_binary = start.iter().take(1024).any(|byte| matches!(byte, 0..=8));
    let packed = |name: &str| format!("packed with {name}; {UNPACK}");
    let what: String = match start {
        [0xff, 0xfe, 0, 0, ..] | [0, 0, 0xfe, 0xff, ..] => "UTF-32; save it as UTF-8".into(),
        [0xd0, 0xcf, 0x11, 0xe0, ..] => WORKBOOK.into(),
        [0xff, 0xff, 0xff, 0xff, ..] => "an Arrow stream; convert it with \
            `pyarrow.ipc.open_stream(FILE).read_pandas().to_parquet(OUT)`"
            .into(),
        [b'P', b'K', 3, 4, ..] => "a zip file within another packed file; unpack it".into(),
        [0x04, 0x22, 0x4d, 0x18, ..] => packed("lz4"),
        _ if has_at(0, b"\xfd7zXZ") => packed("xz"),
        _ if has_at(0, b"7z\xbc\xaf") => packed("7-Zip"),
        _ if has_at(0, b"BZh") && has_at(4, b"1AY&SY") => packed("bzip2"),
        _ if has_at(0, b"\x89HDF") => "HDF5; convert a table of pandas with \
            `pandas.read_hdf(FILE).to_parquet(OUT)`"
            .into(),
        _ if !is_binary => return Ok(()),
        _ if has_at(0, b"ARROW1") || has_at(0, b"FEA1") => FEATHER.into(),
        _ if has_at(0, b"ORC") => {
            "ORC; convert it with `pandas.read_orc(FILE).to_parquet(OUT)`".into()
        }
        _ if has_at(0, b"Obj\x01") => {
            "Avro; convert it with `polars.read_avro(FILE).write_parquet(OUT)`".into()
        }
        _ if has_at(0, b"SQLite format 3\0") => "an SQLite database; export the table with \
            `sqlite3 -header -csv FILE 'select * from NAME' > OUT`"
            .into(),
        _ if has_at(8, b"DUCK") => {
            "a DuckDB database; export the table with `COPY NAME TO 'OUT.parquet'`".into()
        }
        _ if has_at(0, b"PARE") => "encrypted Parquet; write it again without encryption".into(),
        _ if has_at(257, b"ustar") => {
            "a tar archive; unpack it, and name the table's file or folder".into()
        }
        _ => return Ok(()),
    };
    Err(invalid(path, format!("the file is {what}")))
}

/// Refuses text that starts as a language for describing graphs does.
pub(crate) fn refuse_markup(path: &Path, start: &[u8]) -> Result<()> {
    let format = of_text(&start[..start.len().min(super::START_BYTES)]);
    // The entries of a Matrix Market file are a table of edges.
    if let Some(format) = format.filter(|&it| it != Unread::MatrixMarket) {
        return Err(format.refusal(path));
    }
    let start = String::from_utf8_lossy(&start[..start.len().min(1024)]).to_lowercase();
    let start = start.replace('{', " { ");
    let words = start.split_whitespace().skip_while(|&word| word == "strict");
    let words: Vec<_> = words.take(3).collect();
    let what = match words[..] {
        ["<?xml", ..] => "XML; convert it with `pandas.read_xml(FILE).to_csv(OUT)`",
        ["<!doctype", ..] | ["<html" | "<html>", ..] => "a web page; download the table itself",
        ["graph" | "digraph", "{", ..] | ["graph" | "digraph", _, "{"] => {
            "in Graphviz's language; read it with `networkx.nx_pydot.read_dot`, and save \
             `networkx.to_pandas_edgelist(graph)` as CSV"
        }
        _ => return Ok(()),
    };
    Err(invalid(path, format!("the file is {what}")))
}

/// Refuses a zip file whose members, which are `names`, make it a format of its own.
pub(crate) fn refuse_zipped(path: &Path, names: &[&str]) -> Result<()> {
    let has = |ending: &str| names.iter().any(|name| name.ends_with(ending));
    if has("[Content_Types].xml") || has("META-INF/manifest.xml") {
        return Err(invalid(path, format!("the file is {WORKBOOK}")));
    }
    of_members(names).map_or(Ok(()), |format| Err(refusal(format, path)))
}

#[cfg(test)]
mod tests {
    use super::super::LEGACY_TORCH_MAGIC;
    use super::*;

    #[test]
    fn a_graph_file_in_place_of_a_table_is_sent_to_import_and_a_table_passes() {
        let legacy_torch = [b"\x80\x02\x8a\x0a", LEGACY_TORCH_MAGIC].concat();
        for (name, bytes) in [("graph.bin", &legacy_torch[..]), ("ind.cora.graph", b"\x80\x02}.")] {
            let message = refuse_binary(name.as_ref(), bytes).unwrap_err().to_string();
            assert!(message.contains(&format!("graphmill import {name}")), "{message}");
        }
        assert!(refuse_binary("edges.npz".as_ref(), b"src,dst\n1,2\n").is_ok());
    }
}
