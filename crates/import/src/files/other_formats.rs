//! Formats that are recognised and not read as tables. Each is refused by name, with a way out.

use std::path::Path;

use crate::{Result, invalid};

const FEATHER: &str = "an Arrow or Feather file; convert it with \
    `pandas.read_feather(FILE).to_parquet(OUT)`";
const WORKBOOK: &str = "a spreadsheet's workbook; save the sheet as CSV";
const ARRAY: &str = "a binary array of NumPy or torch, and not a table; save it as text with \
    `numpy.savetxt`, with a row per node or edge";
const UNPACK: &str = "unpack it, or use gzip, zstd or zip";

/// Refuses a file whose first bytes, before any decoding, are those of a binary format.
pub(super) fn refuse_binary(path: &Path, start: &[u8]) -> Result<()> {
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
        [0x80, 2..=5, ..] => "a binary pickle, which cannot be read without running its code; \
            load it in Python, and save the table as CSV or Parquet"
            .into(),
        [b'P', b'K', 3, 4, ..] => "a zip file within another packed file; unpack it".into(),
        [0x04, 0x22, 0x4d, 0x18, ..] => packed("lz4"),
        _ if has_at(0, b"\xfd7zXZ") => packed("xz"),
        _ if has_at(0, b"7z\xbc\xaf") => packed("7-Zip"),
        _ if has_at(0, b"BZh") && has_at(4, b"1AY&SY") => packed("bzip2"),
        _ if has_at(0, b"\x93NUMPY") => ARRAY.into(),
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
        _ if has_at(0, b"MATLAB ") => {
            "a MATLAB file; load it with `scipy.io.loadmat`, and save the table as CSV".into()
        }
        _ if has_at(257, b"ustar") => {
            "a tar archive; unpack it, and name the table's file or folder".into()
        }
        _ => return Ok(()),
    };
    Err(invalid(path, format!("the file is {what}")))
}

/// Refuses text that starts as a language for describing graphs does.
pub(super) fn refuse_markup(path: &Path, start: &[u8]) -> Result<()> {
    let start = String::from_utf8_lossy(&start[..start.len().min(1024)]).to_lowercase();
    let words: Vec<_> = start.split_whitespace().take(3).collect();
    let from_networkx = |name: &str, function: &str| {
        format!(
            "{name}; read it with `networkx.{function}`, and save \
             `networkx.to_pandas_edgelist(graph)` as CSV"
        )
    };
    let is_xml = words.first().is_some_and(|it| ["<?xml", "<graphml", "<gexf"].contains(it));
    let what = match words[..] {
        _ if is_xml && start.contains("<graphml") => from_networkx("GraphML", "read_graphml"),
        _ if is_xml && start.contains("<gexf") => from_networkx("GEXF", "read_gexf"),
        _ if is_xml => "XML; convert it with `pandas.read_xml(FILE).to_csv(OUT)`".into(),
        ["<!doctype", ..] | ["<html" | "<html>", ..] => {
            "a web page; download the table itself".into()
        }
        ["graph", "[", ..] => from_networkx("GML", "read_gml"),
        ["graph" | "digraph", "{", ..] | ["graph" | "digraph", _, "{"] => {
            from_networkx("in Graphviz's language", "nx_pydot.read_dot")
        }
        ["*vertices" | "*network", ..] => from_networkx("in Pajek's format", "read_pajek"),
        _ => return Ok(()),
    };
    Err(invalid(path, format!("the file is {what}")))
}

/// Refuses a zip file whose members, which are `names`, make it a format of its own.
pub(super) fn refuse_zipped(path: &Path, names: &[&str]) -> Result<()> {
    let has = |ending: &str| names.iter().any(|name| name.ends_with(ending));
    let what = if has("[Content_Types].xml") || has("META-INF/manifest.xml") {
        WORKBOOK
    } else if has("/data.pkl") || has(".npy") {
        ARRAY
    } else {
        return Ok(());
    };
    Err(invalid(path, format!("the file is {what}")))
}
