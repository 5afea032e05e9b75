//! Parts hold exactly what the whole data set does, and refuse to be mixed up.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};

use graphmill_base::{Error, Monitor, Progress, Result};
use graphmill_dataset::npy::Dtype;
use graphmill_dataset::{Dataset, Parts, PartsWriter, RowsOf, Split};
use graphmill_dataset::{DatasetWriter, LinkWriter, MAX_WIDTH};
use graphmill_partition::{random_owners, write_parts};
use graphmill_testing::{Papers, UserIds};
use tempfile::TempDir;

struct Place {
    root: TempDir,
    whole: Dataset,
}

impl Place {
    fn new() -> Self {
        let (root, mut papers) = (TempDir::new().unwrap(), Papers::new(200));
        (papers.typed, papers.connected) = (true, 190);
        papers.ids = UserIds::Texts((0..200).map(|paper| format!("p{paper}")).collect());
        papers.write(&root.path().join("data")).unwrap();
        Self { whole: Dataset::open(&root.path().join("data")).unwrap(), root }
    }

    fn path(&self, name: &str) -> PathBuf {
        self.root.path().join(name)
    }

    fn split(&self, name: &str, count: usize, seed: u64) -> Result<PathBuf> {
        let owners = random_owners(&self.whole, count, seed)?;
        write_parts(&self.whole, &owners, count, &self.path(name), Monitor::silent())?;
        Ok(self.path(name))
    }

    fn entries(&self) -> usize {
        fs::read_dir(self.root.path()).unwrap().count()
    }
}

#[track_caller]
fn assert_refused<T>(result: Result<T>, words: &str) {
    let message = result.err().expect("an error").to_string();
    assert!(message.contains(words), "{message}");
}

fn flip_last_byte(path: &Path) {
    let mut bytes = fs::read(path).unwrap();
    *bytes.last_mut().unwrap() ^= 1;
    fs::write(path, bytes).unwrap();
}

#[test]
fn each_part_holds_the_rows_and_lists_of_its_nodes() {
    let place = Place::new();
    let (whole, out) = (&place.whole, place.path("parts"));
    // Part 3 gets nothing, and the small budget takes a pass per part.
    let owners = random_owners(whole, 3, 0).unwrap();
    let writer = PartsWriter::create(whole, 4, &out).unwrap().within(0);
    let parts = writer.finish(&owners, Monitor::silent()).unwrap();
    assert!(Parts::is_at(&out) && !Parts::is_at(whole.path()));
    assert_eq!(Parts::count(&out).unwrap(), 4);
    for (number, summary) in parts.summaries().iter().enumerate() {
        let data = Dataset::open_part(&out, number).unwrap();
        let part = data.part().unwrap();
        data.verify().unwrap();
        assert_eq!((part.number, part.count, part.digest()), (number, 4, parts.digest()));
        assert_eq!((data.fingerprint(), data.path()), (whole.fingerprint(), &*out));
        assert_eq!(data.graph().node_counts, whole.graph().node_counts);
        assert_eq!(data.bytes(), parts.common_bytes() + summary.bytes);
        assert_eq!(data.node_types()[0].ids.get(199).unwrap().to_string(), "p199");
        let train = |it: &Dataset| it.task().unwrap().split(Split::Train).unwrap().to_vec();
        assert_eq!(train(&data), train(whole));
        assert!((0..3).all(|node_type| part.owners(node_type) == owners[node_type]));

        let [rows, all_rows] =
            [&data, whole].map(|it| it.node_types()[0].features.clone().unwrap());
        let all_rows = all_rows.bytes().chunks(rows.row_bytes()).zip(&owners[0]);
        let held_rows = all_rows.filter(|(_, owner)| usize::from(**owner) == number);
        assert_eq!(rows.bytes(), held_rows.flat_map(|(row, _)| row.to_vec()).collect::<Vec<_>>());

        let (mut edges, mut cut) = (0, 0);
        for (id, all) in whole.graph().relations.iter().enumerate() {
            let own = data.graph().relations[id];
            assert_eq!(own.has_self_loops, all.has_self_loops);
            assert_eq!(data.edge_count(id), all.lists.edge_count());
            for (node, &owner) in (0..).zip(&owners[all.destination]) {
                let list = all.neighbors(node).filter(|_| usize::from(owner) == number);
                assert_eq!(own.neighbors(node), list);
                for &source in list.unwrap_or_default() {
                    edges += 1;
                    cut += u64::from(owners[all.source][source as usize] != owner);
                }
            }
        }
        assert_eq!((summary.edges, summary.cut_edges), (edges, cut));
    }
}

#[test]
fn a_part_needs_only_the_common_folder_and_must_belong_with_it() {
    let place = Place::new();
    let [parts, other] = [("a", 0), ("b", 1)].map(|(it, seed)| place.split(it, 3, seed).unwrap());
    fs::remove_dir_all(parts.join("part-0")).unwrap();
    Dataset::open_part(&parts, 1).unwrap().verify().unwrap();
    assert_eq!(Parts::open(&parts).unwrap().present().unwrap(), [1, 2]);
    assert_refused(Dataset::open_part(&parts, 0), "part-0: this part is missing");
    assert_refused(Dataset::open_part(&parts, 3), "no part 3: the parts are 0 to 2");

    fs::rename(parts.join("part-2"), parts.join("part-0")).unwrap();
    assert_refused(Dataset::open_part(&parts, 0), "part-0: this folder holds part 2");
    fs::rename(other.join("part-2"), parts.join("part-2")).unwrap();
    assert_refused(Dataset::open_part(&parts, 2), "from another partitioning");

    assert_refused(Dataset::open(&parts), "the parts of a partitioned data set");
    assert_refused(Dataset::open(&parts.join("common")), "the common folder of");
    assert_refused(Dataset::open(&parts.join("part-1")), "one part of");
    fs::remove_dir_all(parts.join("common")).unwrap();
    assert!(Parts::is_at(&parts));
    assert_refused(Dataset::open_part(&parts, 1), "every rank needs the folder common");
}

#[test]
fn damage_to_any_array_is_found() {
    let place = Place::new();
    let parts = place.split("parts", 2, 0).unwrap();
    let files = ["common", "part-1"].map(|it| fs::read_dir(parts.join(it)).unwrap());
    for path in files.into_iter().flatten().map(|entry| entry.unwrap().path()) {
        flip_last_byte(&path);
        assert_refused(Dataset::open_part(&parts, 1), path.to_str().unwrap());
        assert_refused(Parts::open(&parts).and_then(|it| it.verify()), path.to_str().unwrap());
        flip_last_byte(&path);
    }
    flip_last_byte(&parts.join("part-0/relation-0.sources.npy"));
    assert_refused(Dataset::open_part(&parts, 0), "copy them or partition again");
}

#[test]
fn only_parts_are_replaced() {
    let place = Place::new();
    place.split("parts", 3, 0).unwrap();
    let parts = place.split("parts", 2, 0).unwrap();
    assert!(!parts.join("part-2").exists());
    for name in ["notes.txt", "part-1/notes.txt", "common/notes.txt"] {
        fs::write(parts.join(name), "mine").unwrap();
        assert_refused(place.split("parts", 2, 0), &format!("holds '{name}'"));
        fs::remove_file(parts.join(name)).unwrap();
    }
    for name in ["data", "data/new/parts", "new/../data/parts"] {
        assert_refused(place.split(name, 2, 0), "choose a folder outside");
    }
    assert_refused(place.split(".", 2, 0), "will not delete");
    assert_eq!(place.entries(), 2);
}

#[test]
fn a_failure_leaves_the_earlier_parts_and_nothing_else() {
    let place = Place::new();
    let (whole, out) = (&place.whole, place.split("parts", 3, 0).unwrap());
    let mut owners = random_owners(whole, 2, 0).unwrap();

    let stop = AtomicBool::new(false);
    let report = |it: Progress<'_>| stop.store(it.stage == "writing edges", Ordering::Relaxed);
    let stopped = write_parts(whole, &owners, 2, &out, Monitor::new(&report, &stop));
    assert!(matches!(stopped, Err(Error::Interrupted)));

    owners[1][5] = 2;
    assert_refused(write_parts(whole, &owners, 2, &out, Monitor::silent()), "one owner, below 2");
    assert_eq!((Parts::count(&out).unwrap(), place.entries()), (3, 2));
}

/// A data set whose features are the `bf16` values in `file`, with the checksum of `seen`.
fn linked(file: &Path, shape: [u64; 2], seen: &[u8]) -> Dataset {
    let mut writer = DatasetWriter::create(&file.with_extension("data"), "linked").unwrap();
    let (node_type, mut link) =
        (writer.add_node_type("node", shape[0] as u32), LinkWriter::new(file, 0).unwrap());
    link.append(seen);
    writer.link_features(RowsOf::Nodes(node_type), link.finish(Dtype::Bf16, shape));
    writer.finish(true).unwrap()
}

#[test]
fn linked_features_are_copied_in_their_type() {
    let root = TempDir::new().unwrap();
    let (file, out, bytes) = (root.path().join("rows"), root.path().join("parts"), b"aabbccddeeff");
    fs::write(&file, bytes).unwrap();
    write_parts(&linked(&file, [3, 2], bytes), &[vec![1, 0, 1]], 2, &out, Monitor::silent())
        .unwrap();
    fs::remove_file(file).unwrap();
    let rows = Dataset::open_part(&out, 1).unwrap().node_types()[0].features.clone().unwrap();
    assert_eq!((rows.dtype(), rows.bytes()), (Dtype::Bf16, &b"aabbeeff"[..]));
}

#[test]
fn a_damaged_or_too_large_data_set_is_not_copied() {
    let root = TempDir::new().unwrap();
    let (file, out) = (root.path().join("rows"), root.path().join("parts"));
    // Holes take no room, and opening does not read an array of this size.
    let with_rows = |rows: u64| {
        fs::File::create(&file).unwrap().set_len(rows * 2 * MAX_WIDTH as u64).unwrap();
        linked(&file, [rows, MAX_WIDTH as u64], b"other bytes")
    };
    let damaged = write_parts(&with_rows(17), &[vec![0; 17]], 1, &out, Monitor::silent());
    assert_refused(damaged, "do not match their checksum");
    assert_refused(PartsWriter::create(&with_rows(7 << 20), 2, &out), "needs 14.0 TiB of disk");
    assert_eq!(fs::read_dir(root.path()).unwrap().count(), 2);
}

#[test]
fn no_line_missing_from_a_manifest_or_changed_in_it_causes_a_panic() {
    let place = Place::new();
    let (parts, mut refused) = (place.split("parts", 2, 0).unwrap(), 0);
    for path in ["common", "part-0"].map(|it| parts.join(it).join("manifest.json")) {
        let text = fs::read_to_string(&path).unwrap();
        let lines: Vec<_> = text.lines().collect();
        for (at, line) in lines.iter().enumerate() {
            for changed in ["".into(), line.replace(['1', '2', 'a'], "4")] {
                fs::write(&path, [&lines[..at], &[&changed], &lines[at + 1..]].concat().concat())
                    .unwrap();
                let outline =
                    Parts::open(&parts).map(|it| it.node_types().count() + it.relations().count());
                refused += usize::from(Dataset::open_part(&parts, 0).is_err() || outline.is_err());
            }
        }
        fs::write(&path, text).unwrap();
    }
    assert!(refused > 300, "{refused}");
}
