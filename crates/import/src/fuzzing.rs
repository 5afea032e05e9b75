//! Each parser of users' files behind one call, for the fuzz targets and the property tests.
//! Whatever the bytes are, a call returns, and says whether they were accepted.

use std::fs;

use graphmill_base::Monitor;
use graphmill_dataset::{Dataset, MANIFEST_FILE};

use crate::files::{ArrayFile, Numbers, TorchFile, open_array};
use crate::{ImportJob, ImportOptions, Result, Source, Tables, TaskType, UnknownNodes};

fn with_file<T>(
    name: &str,
    bytes: &[u8],
    read: impl FnOnce(&std::path::Path) -> Result<T>,
) -> bool {
    let folder = tempfile::tempdir().expect("a temporary folder");
    fs::write(folder.path().join(name), bytes).expect("room for a small file");
    read(&folder.path().join(name)).is_ok()
}

fn read_all(array: ArrayFile) -> Result<u64> {
    Numbers::Array(array).read::<f32>(Monitor::silent(), "", |_| Ok(()))
}

/// An `.npy` file, or an `.npz` file if the bytes start as a zip file does.
pub fn npy(bytes: &[u8]) -> bool {
    let name = if bytes.starts_with(b"PK") { "array.npz" } else { "array.npy" };
    with_file(name, bytes, |path| read_all(open_array(path, path.parent().unwrap_or(path))?))
}

/// A file of `torch.save` that holds an array, or a dict of them.
pub fn torch(bytes: &[u8]) -> bool {
    with_file("file.pt", bytes, |path| {
        let file = TorchFile::open(path)?;
        let values = file.root().entries().map(|(_, value)| value).take(8);
        let read = values.chain([file.root()]).map(|it| file.array(it).and_then(read_all));
        read.reduce(Result::or).expect("the root is there")
    })
}

/// Erases the checksums in a zip file's directory, so that a changed member reaches its reader.
fn without_checksums(bytes: &[u8]) -> Vec<u8> {
    const CRC_IN_ENTRY: usize = 16;
    let mut erased = bytes.to_vec();
    for entry in memchr::memmem::find_iter(bytes, b"PK\x01\x02") {
        erased.iter_mut().skip(entry + CRC_IN_ENTRY).take(4).for_each(|byte| *byte = 0);
    }
    erased
}

fn import_source(path: &std::path::Path) -> Result<crate::Imported> {
    let out = path.with_file_name("data");
    Source::detect(path)?.import(&ImportOptions::default(), ImportJob::new(&out, Monitor::silent()))
}

/// A file that is given as a source: a graph in an `.npz` or torch file, or a format to refuse.
pub fn graph_file(bytes: &[u8]) -> bool {
    with_file("graph", &without_checksums(bytes), import_source)
}

/// What stands between the files in the bytes that [`planetoid`] takes.
pub const PLANETOID_SEPARATOR: &[u8] = b"<next file>";
/// The order of those files.
pub const PLANETOID_PARTS: [&str; 7] = ["allx", "ally", "graph", "test.index", "tx", "ty", "y"];

/// Planetoid's files, each followed by [`PLANETOID_SEPARATOR`].
pub fn planetoid(bytes: &[u8]) -> bool {
    let folder = tempfile::tempdir().expect("a temporary folder");
    let ends = memchr::memmem::find_iter(bytes, PLANETOID_SEPARATOR);
    let mut start = 0;
    for (part, end) in PLANETOID_PARTS.iter().zip(ends) {
        let path = folder.path().join(format!("ind.fuzz.{part}"));
        fs::write(path, &bytes[start..end]).expect("room for a small file");
        start = end + PLANETOID_SEPARATOR.len();
    }
    import_source(&folder.path().join("ind.fuzz.graph")).is_ok()
}

/// The manifest of the data set in `folder`, which it replaces.
pub fn manifest(folder: &std::path::Path, bytes: &[u8]) -> bool {
    fs::write(folder.join(MANIFEST_FILE), bytes).expect("room for a small file");
    Dataset::open(folder).is_ok_and(|dataset| {
        let splits = dataset.task().is_none_or(|task| {
            graphmill_dataset::Split::ALL.iter().all(|&it| task.split(it).is_ok())
        });
        let ids = dataset
            .node_types()
            .iter()
            .all(|it| (0..it.count.min(256)).all(|node| it.ids.get(node).is_ok()));
        splits && ids && dataset.verify().is_ok() && dataset.bytes() > 0
    })
}

/// A table, as both the nodes and the edges of a graph.
pub fn table(bytes: &[u8]) -> bool {
    with_file("table", bytes, |path| {
        let (nodes, src, dst) = (Some(path.into()), Some("1".into()), Some("2".into()));
        let source =
            Source::tables(&Tables { edges: path.into(), nodes, src, dst, ..Tables::default() });
        let options = ImportOptions {
            label: Some("-1".into()),
            unknown_nodes: Some(UnknownNodes::Add),
            ..Default::default()
        };
        source.import(&options, ImportJob::new(&path.with_file_name("data"), Monitor::silent()))
    })
}

/// A table in JSON Lines. The start of a first row is put before `bytes` unless they have one, so
/// that they reach that reader and not the one for text.
pub fn json_lines(bytes: &[u8]) -> bool {
    let start: &[u8] = if bytes.starts_with(b"{\"") { b"" } else { b"{\"a\":" };
    table(&[start, bytes].concat())
}

/// A Parquet file of nodes. Its first four bytes are set to Parquet's mark, for the same reason.
pub fn parquet(bytes: &[u8]) -> bool {
    with_file("nodes", &[b"PAR1", bytes.get(4..).unwrap_or_default()].concat(), |nodes| {
        let edges = nodes.with_file_name("edges");
        fs::write(&edges, "src,dst\n0,1\n").expect("room for a small file");
        let source =
            Source::tables(&Tables { edges, nodes: Some(nodes.into()), ..Tables::default() });
        let options =
            ImportOptions { unknown_nodes: Some(UnknownNodes::Add), ..Default::default() };
        source.import(&options, ImportJob::new(&nodes.with_file_name("data"), Monitor::silent()))
    })
}

/// The only commit in the log of a Delta table of edges, whose folder holds the file `part`.
pub fn delta_log(bytes: &[u8]) -> bool {
    with_file("commit", bytes, |commit| {
        let edges = commit.with_file_name("edges");
        let log = edges.join("_delta_log");
        fs::create_dir_all(&log).expect("room for a folder");
        fs::rename(commit, log.join("00000000000000000000.json")).expect("the commit is there");
        fs::write(edges.join("part"), "src,dst\n1,2\n").expect("room for a small file");
        let out = commit.with_file_name("data");
        let source = Source::tables(&Tables { edges, ..Tables::default() });
        source.import(&ImportOptions::default(), ImportJob::new(&out, Monitor::silent()))
    })
}

/// A table of nodes, a zero byte, and a table of features that is joined to it. The first byte
/// chooses how the second column and the label, which is the last, are read.
pub fn columns(bytes: &[u8]) -> bool {
    let Some((&choice, tables)) = bytes.split_first() else { return false };
    let mut tables = tables.splitn(2, |&byte| byte == 0);
    with_file("nodes", tables.next().unwrap_or_default(), |nodes| {
        let beside = |name: &str, bytes: &[u8]| {
            let path = nodes.with_file_name(name);
            fs::write(&path, bytes).expect("room for a small file");
            path
        };
        let mut given = Tables {
            edges: beside("edges", b"src,dst\n1,2\n"),
            nodes: Some(nodes.into()),
            node_features: tables.next().map(|bytes| beside("features", bytes)),
            ..Tables::default()
        };
        let mut unasked = Vec::new();
        let Tables { lists, commonest, text, times, skewed, center, mark_missing, .. } = &mut given;
        let options = [&mut unasked, lists, commonest, text, times, skewed, center, mark_missing];
        options[usize::from(choice % 8)].push("2".into());
        let regression = (choice & 64 != 0).then_some(TaskType::Regression);
        let options = ImportOptions {
            label: Some(if choice & 128 != 0 { "-1,-2" } else { "-1" }.into()),
            task: regression.or((choice & 8 != 0).then_some(TaskType::Multilabel)),
            keep_first: true,
            unknown_nodes: Some(UnknownNodes::Add),
            ..Default::default()
        };
        let out = nodes.with_file_name("data");
        Source::tables(&given).import(&options, ImportJob::new(&out, Monitor::silent()))
    })
}
