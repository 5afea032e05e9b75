//! What is large is checked before it is allocated, and running out is a message.

use std::fmt::Write;

use crate::sandbox::Sandbox;

#[test]
fn relations_whose_names_join_alike_get_parameters_of_their_own() {
    let sandbox = Sandbox::new();
    let lines = |line: fn(u32) -> String| (0..30).map(line).collect::<String>();
    sandbox
        .write("nodes.csv", "id,x,y\n".to_owned() + &lines(|it| format!("{it},{it},{}\n", it % 2)));
    sandbox.write(
        "edges.csv",
        "src,dst\n".to_owned() + &lines(|it| format!("{it},{}\n", it * 7 % 30)),
    );
    let mut schema = String::new();
    for (name, label) in [("a", ""), ("b", "label = 'y'"), ("x__b", "")] {
        writeln!(schema, "[[nodes]]\ntype = '{name}'\nfile = 'nodes.csv'\n{label}").unwrap();
    }
    for relation in ["a:r__x:b", "a:r:x__b", "x__b:r__x:b"] {
        writeln!(schema, "[[edges]]\ntype = '{relation}'\nfile = 'edges.csv'").unwrap();
    }
    sandbox.write("graph.toml", schema);
    sandbox.ok("train graph.toml --model sage --epochs 1 --out run");
    let trained = sandbox.ok("train graph.toml --epochs 2 --out run --resume").test_score();
    assert_eq!(sandbox.ok("evaluate run").test_score(), trained);
    let weights = sandbox.weights("run");
    for module in ["a:r__x:b", "a:r:x__b", "x__b__r__x__b"] {
        assert!(weights.contains_key(&format!("convs.0.{module}.lin_l.weight")), "{module}");
    }
}

#[test]
fn tables_import_within_the_least_budget() {
    let sandbox = Sandbox::new();
    sandbox.write("edges.csv", "src,dst\na,b\nb,c\n");
    sandbox.ok("import --edges edges.csv --out data --memory 224MiB");
    sandbox.ok("import demo --out demo --memory 224MiB");
    let almost = "import --edges edges.csv --out data --memory 223.9MiB";
    sandbox.fails(almost, 1, &["needs 224 MiB", "allow at least 102 KiB more"]);
}

#[test]
fn too_many_threads_for_the_budget_are_named_with_a_number_that_fits() {
    let sandbox = Sandbox::new();
    let train = "train demo --max-steps 1 --eval-every 0 --no-test --memory 256MiB";
    let output = sandbox.command(&format!("{train} --threads 64")).output().unwrap();
    let message = String::from_utf8(output.stderr).unwrap();
    assert!(message.contains("The 64 threads take"), "{message}");
    let (_, advice) = message.split_once("--threads ").unwrap();
    let (fitting, _) = advice.split_once(" would fit").unwrap();
    sandbox.ok(&format!("{train} --threads {fitting}"));
}

/// These need the limits that Linux enforces, or what it tells of a process in `/proc`.
#[cfg(target_os = "linux")]
mod on_linux {
    use std::fs;
    use std::io::{BufRead, BufReader};
    use std::process::{Output, Stdio};

    use graphmill_testing::{Features, Papers};

    use crate::runs::start;
    use crate::sandbox::{PROGRAM, Sandbox};

    /// Runs the program under a limit of that many MiB on `resource`, a flag of `ulimit`.
    fn limited(sandbox: &Sandbox, resource: &str, mebibytes: u64, words: &str) -> Output {
        let script =
            format!("ulimit {resource} {}; exec \"$0\" {words} --threads 2", mebibytes << 10);
        sandbox.program("sh").args(["-c", &script, &PROGRAM]).output().unwrap()
    }

    #[track_caller]
    fn assert_refused(output: &Output, causes: &[&str]) {
        let notes = String::from_utf8_lossy(&output.stderr);
        assert_eq!(output.status.code(), Some(1), "{notes}");
        let (_, message) = notes.split_once("error: ").unwrap();
        assert!(causes.iter().all(|cause| message.contains(cause)), "{causes:?}: {message}");
    }

    #[track_caller]
    fn assert_succeeded(output: &Output) {
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    }

    #[test]
    fn a_model_that_cannot_fit_is_refused_before_it_is_allocated() {
        let sandbox = Sandbox::with(&Papers::new(100));
        let train = "train data --hidden 8192 --num-layers 4";
        let causes = ["The layers and their optimiser take", "--hidden"];
        // Had any one of its large matrices been allocated, the message would be about that.
        for (resource, bound) in [("-d", "ulimit -d"), ("-v", "ulimit -v")] {
            assert_refused(
                &limited(&sandbox, resource, 250, train),
                &[causes[0], causes[1], bound],
            );
        }
        sandbox.fails(&format!("{train} --memory 512MiB"), 1, &causes);
    }

    #[test]
    fn the_scores_of_a_ranking_metric_count_towards_the_budget() {
        let sandbox = Sandbox::with(&Papers { classes: 1000, ..Papers::new(30_000) });
        let small =
            "data --hidden 8 --num-neighbors 1 --batch-size 64 --max-steps 1 --eval-every 0";
        let ranking = format!("train {small} --metric roc-auc");
        // The scores are too many only if a whole epoch is scored.
        let output = limited(&sandbox, "-d", 200, &ranking.replace("--max-steps", "--epochs"));
        assert_refused(&output, &["The scores that --metric roc-auc ranks take", "accuracy"]);

        assert_succeeded(&limited(&sandbox, "-d", 200, &format!("{ranking} --no-test --out run")));
        sandbox.fails("evaluate run --memory 100MiB", 1, &["the metric roc-auc needs", "--memory"]);
    }

    #[test]
    fn predict_holds_learned_embeddings_once_and_checks_them_first() {
        let bare = |count| Papers { features: Features::None, citations: 1, ..Papers::new(count) };
        let sandbox = Sandbox::with(&bare(16_384));
        sandbox.add("newer", &bare(16_400));
        // The table takes 64 MiB.
        let flags =
            "--embedding-dim 1024 --num-neighbors 1 --batch-size 16 --eval-every 0 --no-test";
        sandbox.ok(&format!("train data {flags} --max-steps 1 --out run"));
        sandbox.write("ids", "3\n16383\n");
        for data in ["data", "newer"] {
            let predict = format!("predict run --data {data} --ids ids --probabilities");
            sandbox.ok(&format!("{predict} --out roomy.csv"));
            assert_succeeded(&limited(&sandbox, "-d", 124, &format!("{predict} --out tight.csv")));
            assert_eq!(sandbox.text("tight.csv"), sandbox.text("roomy.csv"));
        }
        let causes = ["with its embeddings, needs 64.0 MiB", "--memory leaves"];
        sandbox.fails("predict run --out labels.csv --memory 48MiB", 1, &causes);
    }

    #[test]
    fn an_allocation_that_no_check_foresaw_ends_in_a_message() {
        let sandbox = Sandbox::new();
        // A file of settings is read whole, before there is any budget.
        fs::File::create(sandbox.path("huge.toml")).unwrap().set_len(60 << 20).unwrap();
        let output = limited(&sandbox, "-d", 40, "train demo --config huge.toml");
        assert_refused(&output, &["out of memory: the system refused", "ulimit"]);
    }

    #[test]
    fn a_mapped_file_cut_short_during_the_run_is_named() {
        let sandbox = Sandbox::with(&Papers::new(3000));
        for name in ["nodes-0.features.npy", "relation-0.sources.npy"] {
            let name = format!("data/{name}");
            let whole = sandbox.read(&name);
            let train = "train data --hidden 8 --features-on cpu --epochs 1000000";
            let (mut child, notes) = start(&sandbox, train, "metric");
            fs::File::options().write(true).open(sandbox.path(&name)).unwrap().set_len(0).unwrap();
            let message = notes.last().unwrap();
            assert_eq!(child.wait().unwrap().code(), Some(1), "{message}");
            assert!(message.contains(&format!("{name}: the file was cut short")), "{message}");
            sandbox.write(&name, whole);
        }
    }

    #[test]
    fn a_long_run_does_not_rewrite_its_history_after_every_epoch() {
        let sandbox = Sandbox::with(&Papers::new(20));
        let train = "train data --num-neighbors 1 --eval-every 0 --no-test --threads 1";
        let mut command = sandbox.command(&format!("{train} --epochs 1000000 --out run"));
        let mut child = command.stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
        let mut epochs = BufReader::new(child.stdout.take().unwrap()).lines();
        epochs.nth(600).unwrap().unwrap();
        // The program runs ahead of this reader, so its own history says how far it has come.
        let counters = fs::read_to_string(format!("/proc/{}/io", child.id())).unwrap();
        child.kill().unwrap();
        child.wait().unwrap();
        let written = counters.lines().find_map(|line| line.strip_prefix("wchar: ")).unwrap();
        let saved = sandbox.read("run/checkpoint.safetensors").len();
        let copies = written.parse::<usize>().unwrap() / saved;
        // Saving each of 600 epochs writes over 700 times the last checkpoint.
        assert!(copies < 200, "{copies} times the checkpoint was written");

        // The last epoch is saved, wherever it falls.
        let last = sandbox.position("run")["step"].as_u64().unwrap() + 3;
        sandbox.ok(&format!("{train} --epochs {last} --out run --resume"));
        assert_eq!(sandbox.position("run")["step"], last);
        assert_eq!(sandbox.metrics("run").len() as u64, last + 1);
    }
}
