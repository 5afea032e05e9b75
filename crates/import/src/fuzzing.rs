//! Each parser of users' files behind one call, for the fuzz targets and the property tests.
//! Whatever the bytes are, a call returns, and says whether they were accepted.

use std::fs;

use graphmill_dataset::{Dataset, MANIFEST_FILE, Monitor};

use crate::files::{ArrayFile, Numbers, TorchFile};
use crate::{ImportOptions, Job, Result, Source, Tables, UnknownNodes};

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
    with_file(name, bytes, |path| read_all(ArrayFile::open(path, path.parent().unwrap_or(path))?))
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
        source.import(&options, Job::new(&path.with_file_name("data"), Monitor::silent()))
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
        source.import(&options, Job::new(&nodes.with_file_name("data"), Monitor::silent()))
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
        source.import(&ImportOptions::default(), Job::new(&out, Monitor::silent()))
    })
}
