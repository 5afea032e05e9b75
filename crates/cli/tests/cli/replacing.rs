//! Replacing a folder or a file loses nothing of the user's.

use std::fs::{self, Permissions};
use std::os::unix::fs::{PermissionsExt, symlink};
use std::os::unix::net::UnixListener;

use graphmill_dataset::{Dataset, Parts};
use graphmill_testing::Papers;

use crate::sandbox::{PROGRAM, Sandbox};

/// A sandbox with the tables `nodes.csv` and `edges.csv` of a ring of 40 nodes.
pub fn with_ring() -> Sandbox {
    let sandbox = Sandbox::new();
    let nodes: String = (0..40).map(|id| format!("n{id},{id}.5,{}\n", id % 2)).collect();
    let edges: String = (0..40).map(|id| format!("n{id},n{}\n", (id + 2) % 40)).collect();
    sandbox.write("nodes.csv", format!("id,size,label\n{nodes}"));
    sandbox.write("edges.csv", format!("src,dst\n{edges}"));
    sandbox
}

pub const IMPORT_RING: &str = "import --nodes nodes.csv --edges edges.csv --out data";

/// Runs `words` again and again, and has strace kill it at its first rename, then at its second,
/// and so on. Calls `check` after each kill. Without `exchange`, the file system seems to lack it.
fn kill_at_each_rename(sandbox: &Sandbox, words: &str, exchange: bool, check: impl Fn()) {
    let can_trace = sandbox.program("strace").args(["-o", "trace", "true"]).status();
    assert!(can_trace.is_ok_and(|status| status.success()), "strace is missing, or may not trace");
    let calls = ["?rename", "?renameat", "renameat2"];
    let mut kills = 0;
    for call in calls.into_iter().filter(|&call| exchange || call != "renameat2") {
        for number in 1.. {
            let mut command = sandbox.program("strace");
            command.args(["-f", "-o", "trace", "-e", &format!("trace={}", calls.join(","))]);
            command.args(["-e", &format!("inject={call}:signal=KILL:when={number}")]);
            if !exchange {
                command.args(["-e", "inject=renameat2:error=EINVAL"]);
            }
            let output = command.arg(&*PROGRAM).args(words.split(' ')).output().unwrap();
            check();
            if output.status.success() {
                break;
            }
            assert_eq!(output.status.code(), None, "{}", String::from_utf8_lossy(&output.stderr));
            kills += 1;
        }
    }
    assert!(kills >= 2, "only {kills} renames were seen");
}

#[test]
#[ignore = "needs strace"]
fn a_kill_at_any_rename_leaves_a_whole_data_set_and_whole_parts() {
    let sandbox = with_ring();
    let partition = "partition data --parts 2 --out parts";
    sandbox.ok(IMPORT_RING);
    sandbox.ok(partition);
    kill_at_each_rename(&sandbox, IMPORT_RING, true, || {
        Dataset::open(&sandbox.path("data")).unwrap();
    });
    kill_at_each_rename(&sandbox, partition, true, || {
        Parts::open(&sandbox.path("parts")).unwrap().verify().unwrap();
    });
}

#[test]
#[ignore = "needs strace"]
fn without_an_atomic_exchange_the_next_command_finds_a_whole_data_set() {
    let sandbox = with_ring();
    sandbox.ok(IMPORT_RING);
    kill_at_each_rename(&sandbox, IMPORT_RING, false, || drop(sandbox.ok("info data --verify")));
    assert!(!sandbox.path(".graphmill-replaced-data").exists());
}

#[test]
fn an_import_that_fails_puts_back_the_data_set_that_a_killed_one_set_aside() {
    let sandbox = Sandbox::with(&Papers::new(40));
    let manifest = sandbox.read("data/manifest.json");
    fs::rename(sandbox.path("data"), sandbox.path(".graphmill-replaced-data")).unwrap();
    sandbox.write("empty.csv", "");
    sandbox.fails("import --edges empty.csv --out data", 1, &["empty"]);
    assert_eq!(sandbox.read("data/manifest.json"), manifest);
}

#[test]
fn a_source_within_the_data_set_being_replaced_is_refused_by_any_route() {
    let sandbox = with_ring();
    sandbox.ok(IMPORT_RING);
    let array = "data/nodes-0.features.npy";
    let before = sandbox.read(array);
    symlink(array, sandbox.path("alias.npy")).unwrap();
    symlink("data", sandbox.path("shortcut")).unwrap();
    let nodes = format!("[[nodes]]\nfile = '../nodes.csv'\nnode-features = '../{array}'\n");
    sandbox.write("other/ring.toml", format!("{nodes}[[edges]]\nfile = '../edges.csv'\n"));

    let tables = "--nodes nodes.csv --ignore size --edges edges.csv --node-features";
    for arguments in [
        format!("{tables} {array} --link --out data"),
        format!("{tables} {array} --out data"),
        format!("{tables} alias.npy --link --out data"),
        format!("{tables} other/../{array} --link --out shortcut"),
        format!("{tables} {array} --link --out missing/../data"),
        "other/ring.toml --out data".into(),
    ] {
        sandbox.fails(&format!("import {arguments}"), 2, &["which this import would replace"]);
        assert_eq!(sandbox.read(array), before);
    }
    sandbox.write(".graphmill-partial-left/rescued.npy", &before);
    let rescue = format!("import {tables} .graphmill-partial-left/rescued.npy --link --out data");
    sandbox.fails(&rescue, 2, &["this import would delete it"]);
    // An earlier data set is not a source: all that is wanted of it is in memory by then.
    sandbox.ok(&format!("{IMPORT_RING} --like data"));
}

#[test]
fn parts_that_hold_a_linked_array_are_not_replaced() {
    let sandbox = with_ring();
    sandbox.ok(IMPORT_RING);
    sandbox.ok("partition data --parts 1 --out parts");
    let array = "parts/part-0/nodes-0.features.npy";
    sandbox.ok(&format!("{IMPORT_RING} --ignore size --node-features {array} --link"));
    sandbox.fails("partition data --parts 2 --out parts", 1, &["would delete", array]);
    sandbox.ok("info data --verify");
}

fn with_trained_ring() -> Sandbox {
    let sandbox = with_ring();
    sandbox.ok(IMPORT_RING);
    sandbox.ok("train data --epochs 1 --out run");
    sandbox
}

#[test]
fn what_is_replaced_keeps_its_permissions() {
    let sandbox = with_trained_ring();
    sandbox.write("out.csv", "earlier");
    let modes = [("out.csv", 0o600), ("run/model.safetensors", 0o640), ("data", 0o700)];
    for (name, mode) in modes {
        fs::set_permissions(sandbox.path(name), Permissions::from_mode(mode)).unwrap();
    }
    sandbox.ok(IMPORT_RING);
    sandbox.ok("train data --epochs 2 --out run --resume");
    sandbox.ok("predict run --out out.csv");
    assert_eq!(sandbox.table("out.csv").len(), 41);
    for (name, mode) in modes {
        let found = fs::metadata(sandbox.path(name)).unwrap().permissions().mode();
        assert_eq!(found & 0o777, mode, "{name}");
    }
}

#[test]
fn predict_writes_through_a_symbolic_link_but_only_to_a_regular_file() {
    let sandbox = with_trained_ring();
    sandbox.write("results/old.csv", "earlier");
    for name in ["old.csv", "new.csv"] {
        let target = format!("results/{name}");
        symlink(&target, sandbox.path(name)).unwrap();
        sandbox.ok(&format!("predict run --out {name}"));
        assert!(sandbox.path(name).is_symlink());
        assert_eq!(sandbox.table(&target).len(), 41);
    }
    let _socket = UnixListener::bind(sandbox.path("socket")).unwrap();
    symlink("socket", sandbox.path("socket.csv")).unwrap();
    sandbox.fails("predict run --out socket.csv", 1, &["not a regular file"]);

    sandbox.write("store/object", "kept");
    fs::set_permissions(sandbox.path("store/object"), Permissions::from_mode(0o444)).unwrap();
    symlink("store/object", sandbox.path("tracked.csv")).unwrap();
    sandbox.ok("predict run --out tracked.csv");
    assert_eq!(sandbox.table("tracked.csv").len(), 41);
    assert_eq!(sandbox.text("store/object"), "kept");
}

#[test]
fn predict_refuses_to_overwrite_what_was_imported() {
    let sandbox = with_trained_ring();
    let nodes = sandbox.read("nodes.csv");
    symlink("nodes.csv", sandbox.path("alias.csv")).unwrap();
    symlink("edges.csv", sandbox.path("out.npy.ids.csv")).unwrap();
    for out in ["nodes.csv", "edges.csv", "alias.csv", "run/../nodes.csv", "out.npy"] {
        sandbox.fails(&format!("predict run --out {out}"), 2, &["is an input"]);
    }

    // The whole project is copied, as to another machine.
    let copy = Sandbox::new();
    copy.copy_in(&sandbox.path(""), "project");
    let predict = "predict project/run --data project/data --out";
    copy.fails(&format!("{predict} project/nodes.csv"), 2, &["is an input"]);

    // On newer data, the tables of training are still the user's.
    sandbox.write("newer.csv", &nodes);
    sandbox.ok("import --nodes newer.csv --edges edges.csv --like data --out newer");
    sandbox.fails("predict run --data newer --out nodes.csv", 2, &["is an input"]);
    assert_eq!(sandbox.read("nodes.csv"), nodes);
}

#[test]
fn predict_refuses_a_link_among_the_files_of_a_source() {
    let sandbox = with_ring();
    fs::create_dir(sandbox.path("nodes")).unwrap();
    symlink("../nodes.csv", sandbox.path("nodes/part-0.csv")).unwrap();
    let nodes = sandbox.read("nodes.csv");
    sandbox.ok("import --nodes nodes --edges edges.csv --out data");
    sandbox.ok("train data --epochs 1 --out run");
    sandbox.fails("predict run --out nodes/part-0.csv", 2, &["is an input"]);
    assert_eq!(sandbox.read("nodes.csv"), nodes);
}

#[test]
fn resuming_a_run_of_links_leaves_the_run_that_they_lead_to_as_it_was() {
    let sandbox = with_trained_ring();
    let names = sandbox.list("run");
    let contents = || names.iter().map(|name| sandbox.read(&format!("run/{name}"))).collect();
    let before: Vec<_> = contents();
    fs::create_dir(sandbox.path("branch")).unwrap();
    for name in &names {
        symlink(format!("../run/{name}"), sandbox.path("branch").join(name)).unwrap();
    }
    assert_eq!(sandbox.ok("train data --epochs 3 --out branch --resume").epochs().len(), 2);
    assert!(before == contents());
}
