//! What a command has opened stays what it was, whatever takes its path meanwhile.

use std::fs::{self, File};
use std::path::Path;
use std::sync::Once;
use std::time::SystemTime;

use graphmill::{Context, Event, FeaturesOn, ImportOptions, Options, Output, Storage};
use graphmill_base::{Monitor, durable};
use graphmill_dataset::{Dataset, PartsWriter};
use graphmill_testing::Papers;

use crate::replacing::with_ring;
use crate::sandbox::{PROGRAM, Sandbox};

/// The same papers in the opposite order, so that every array keeps its shape.
fn reversed(papers: &Papers) -> Papers {
    let mut other = papers.clone();
    other.order.reverse();
    other
}

/// Trains on `data` with the features on disk, and calls `after_epoch` after each epoch.
fn train_from_disk(sandbox: &Sandbox, run: &str, after_epoch: impl Fn() + Send + Sync + 'static) {
    let mut storage = Storage::default();
    storage.features_on = Some(FeaturesOn::Disk);
    let observer = move |event: Event<'_>| {
        if matches!(event, Event::Epoch(_)) {
            after_epoch();
        }
    };
    let context = Context::new(Some(2)).unwrap().with_cache(sandbox.path("cache"));
    let context = context.with_storage(storage).on_event(observer);
    let mut options = Options::default();
    options.epochs = Some(3);
    let out = sandbox.path(run);
    graphmill::train(&context, &sandbox.path("data"), &options, Output::New(&out)).unwrap();
}

#[test]
fn a_run_with_features_on_disk_outlives_its_data_set_and_its_derived_features() {
    let papers = Papers { typed: true, ..Papers::new(300) };
    let sandbox = Sandbox::with(&papers);
    train_from_disk(&sandbox, "undisturbed", || {});

    let data = sandbox.path("data");
    let cache = sandbox.path("cache");
    let once = Once::new();
    train_from_disk(&sandbox, "disturbed", move || {
        once.call_once(|| {
            reversed(&papers).write(&data).unwrap();
            fs::remove_dir_all(&cache).unwrap();
        });
    });
    sandbox.assert_same_run("undisturbed", "disturbed");
}

#[test]
fn an_open_data_set_is_verified_and_partitioned_after_it_was_replaced() {
    let papers = Papers::new(60);
    let sandbox = Sandbox::with(&papers);
    let opened = Dataset::open(&sandbox.path("data")).unwrap();
    sandbox.add("data", &reversed(&papers));
    opened.verify().unwrap();

    let parts = sandbox.path("parts");
    let write_parts = |dataset: &Dataset| {
        let writer = PartsWriter::create(dataset, 1, &parts).unwrap();
        writer.finish(&[vec![0; 60]], Monitor::silent()).unwrap();
    };
    write_parts(&opened);
    let part = Dataset::open_part(&parts, 0).unwrap();
    assert_eq!(part.fingerprint(), opened.fingerprint());
    write_parts(&Dataset::open(&sandbox.path("data")).unwrap());
    part.verify().unwrap();
}

#[test]
fn a_folder_that_is_replaced_while_it_is_being_opened_is_opened_again() {
    let papers = Papers::new(60);
    let sandbox = Sandbox::with(&papers);
    let data = sandbox.path("data");
    let read = |folder: &Path| durable::read_text(&folder.join("manifest.json"));
    let once = Once::new();
    let [first, second] = durable::open_whole(&data, || {
        let first = read(&data)?;
        once.call_once(|| sandbox.add("data", &reversed(&papers)));
        Ok([first, read(&data)?])
    })
    .unwrap();
    assert_eq!(first, second);
}

/// The ring, with a schema whose edges are a folder and whose side file is opened late.
fn with_schema() -> Sandbox {
    let sandbox = with_ring();
    sandbox.write("edges/part-0.csv", sandbox.read("edges.csv"));
    sandbox.write("side.json", r#"{"n0": [0], "n1": [1, 2]}"#);
    let nodes = "[[nodes]]\nfile = 'nodes.csv'\nnode-features = 'side.json'\n";
    sandbox.write("ring.toml", format!("{nodes}[[edges]]\nfile = 'edges'\n"));
    sandbox
}

/// Imports `ring.toml`, and calls `disturb` during the first pass over the nodes. Returns the
/// fingerprint of the data set.
fn import_while(
    sandbox: &Sandbox,
    disturb: impl Fn(&Path) + Send + Sync + 'static,
) -> graphmill::Result<String> {
    let folder = sandbox.path("");
    let once = Once::new();
    let context = Context::new(Some(2))?.on_event(move |event| {
        if matches!(event, Event::Progress { stage: "reading nodes", .. }) {
            once.call_once(|| disturb(&folder));
        }
    });
    let out = sandbox.path("data");
    graphmill::import(&context, &sandbox.path("ring.toml"), &out, &ImportOptions::default())?;
    Ok(Dataset::open(&out).unwrap().fingerprint())
}

/// The table at `path`, with the rows below its header in the opposite order.
fn upside_down(path: &Path) -> String {
    let text = fs::read_to_string(path).unwrap();
    let mut lines: Vec<_> = text.lines().collect();
    lines[1..].reverse();
    lines.join("\n") + "\n"
}

#[test]
fn an_import_keeps_all_its_sources_when_they_are_replaced_between_its_passes() {
    let sandbox = with_schema();
    let undisturbed = import_while(&sandbox, |_| {}).unwrap();
    let disturbed = import_while(&sandbox, |folder| {
        let nodes = folder.join("nodes.csv");
        durable::write(&nodes, upside_down(&nodes).as_bytes()).unwrap();
        fs::remove_file(folder.join("side.json")).unwrap();
        fs::remove_file(folder.join("edges/part-0.csv")).unwrap();
        fs::write(folder.join("edges/part-1.csv"), "src,dst\nn0,n1\n").unwrap();
    });
    assert!(!sandbox.path("side.json").exists());
    assert_eq!(disturbed.unwrap(), undisturbed);
}

#[test]
fn a_table_that_is_rewritten_in_place_during_its_import_is_an_error() {
    let sandbox = with_schema();
    // File times are coarse, and this table was written a moment ago.
    let table = File::options().write(true).open(sandbox.path("nodes.csv")).unwrap();
    table.set_modified(SystemTime::UNIX_EPOCH).unwrap();
    let imported = import_while(&sandbox, |folder| {
        let nodes = folder.join("nodes.csv");
        fs::write(&nodes, upside_down(&nodes)).unwrap();
    });
    let message = imported.unwrap_err().to_string();
    assert!(message.contains("nodes.csv: the file was changed while it was being"), "{message}");
    assert!(!sandbox.path("data").exists());
}

#[test]
fn a_table_of_more_files_than_are_kept_open_is_imported_unless_one_is_replaced() {
    let sandbox = with_schema();
    for number in 1000..2100 {
        sandbox.write(&format!("edges/part-{number}.csv"), "src,dst\nn0,n1\n");
    }
    import_while(&sandbox, |_| {}).unwrap();
    let imported = import_while(&sandbox, |folder| {
        durable::write(&folder.join("edges/part-2099.csv"), b"src,dst\nn0,n2\n").unwrap();
    });
    let message = imported.unwrap_err().to_string();
    assert!(message.contains("part-2099.csv: the file was replaced while"), "{message}");
}

#[test]
fn a_data_set_may_have_more_tables_than_a_process_may_have_open_files() {
    let sandbox = with_ring();
    let mut schema =
        String::from("[[nodes]]\ntype = 'main'\nfile = 'nodes.csv'\nlabel = 'label'\n");
    schema += "[[edges]]\ntype = 'main:to:main'\nfile = 'edges.csv'\n";
    sandbox.write("other.csv", "id,size\na,1.5\nb,2.5\n");
    for number in 0..80 {
        schema += &format!("[[nodes]]\ntype = 'other{number}'\nfile = 'other.csv'\n");
    }
    sandbox.write("many.toml", schema);
    let script = r#"ulimit -n 64 && "$0" import many.toml --out data && "$0" info data --verify"#;
    let output = sandbox.program("sh").args(["-c", script, &PROGRAM]).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
}
