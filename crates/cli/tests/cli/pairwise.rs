//! The features against each other: each combination gives the one result, or is refused at the
//! start. Every two values meet in some row; `GRAPHMILL_TEST_SEED` draws other rows.

use graphmill_testing::covering::{all_pairs, covering_rows, rows_with};
use graphmill_testing::mpi::{Launcher, Outcome};
use graphmill_testing::{Features, Papers};

use crate::ranks::{assert_close, assert_same_metrics};
use crate::sandbox::{Sandbox, gpu};

/// An epoch is two full batches and a short one.
const COMMON: &str = "--hidden 16 --num-neighbors 3,4 --batch-size 40";

/// A name; its flags; and what training says when they take effect.
type Value = (&'static str, &'static str, &'static str);

/// So many of the first factors decide the result. The others may only change its rounding.
const DECIDING: usize = 6;
const FACTORS: [&[Value]; 12] = [
    &[
        ("plain", "", ""),
        ("sparse", "", ""),
        ("typed", "--featureless mean", ""),
        ("embedded", "--featureless embedding --embedding-dim 6", ""),
    ],
    &[
        ("classes", "", "metric    accuracy"),
        ("squared-error", "--metric rmse", "metric    rmse"),
        // One target and an odd batch, so that the signs of the errors cannot cancel. Of a gradient
        // that is nothing but rounding, Adam's first step would make a difference that stays.
        ("absolute-error", "--metric mae --batch-size 41", "metric    mae"),
        // About 390 pairs train.
        ("links", "--decoder mlp --num-negatives 2 --batch-size 150", "mlp with common neighbours"),
        (
            "ranked-links",
            "--decoder complex --num-negatives 30 --batch-size 150",
            "30 shared negatives",
        ),
    ],
    &[
        ("sage", "--model sage", "sage, 2 layers"),
        ("gcn", "--model gcn", "gcn, 2 layers"),
        ("gat", "--model gat", "gat, 2 layers"),
        ("rgcn", "--model rgcn", "rgcn, 2 layers"),
        ("rgat", "--model rgat", "rgat, 2 layers"),
    ],
    &[
        ("no-more-stages", "", ""),
        (
            "deep",
            "--encoder --residual --feed-forward --linear-head --norm layer --activation gelu \
             --warmup-steps 2 --clip-norm 0.5",
            "encoder, residuals, feed-forward, linear head, gelu",
        ),
        (
            "side-inputs",
            "--degree-inputs --label-inputs --input-dropout 0.2",
            "degree inputs, label inputs",
        ),
        ("sums", "--aggregation sum --optimizer adamw", "sum of neighbours"),
        ("maxima", "--aggregation max --input-dropout 0.2", "max of neighbours"),
    ],
    &[
        ("neighbor", "--sampler neighbor", "neighbor: "),
        ("labor", "--sampler labor", "labor: "),
        ("dependent", "--sampler labor --layer-dependency --batch-dependency 2", "dependency 2: "),
    ],
    &[
        ("exact", "--eval exact", "exact validation"),
        ("sampled", "--eval sampled", "sampled validation"),
    ],
    &[
        ("memory", "--features-on cpu", ""),
        ("disk", "--features-on disk --cpu-cache-size 0", "on disk, with no cache"),
        ("lookahead", "--cpu-cache-size 4KiB --cache-policy lookahead", "(lookahead)"),
        ("s3-fifo", "--cpu-cache-size 4KiB --cache-policy s3-fifo", "(s3-fifo)"),
        ("sieve", "--cpu-cache-size 4KiB --cache-policy sieve", "(sieve)"),
        ("lru", "--cpu-cache-size 4KiB --cache-policy lru", "(lru)"),
        ("clock", "--cpu-cache-size 4KiB --cache-policy clock", "(clock)"),
        ("pinned", "--features-on pinned --graph-on pinned", "the features pinned"),
        ("resident", "--features-on gpu --graph-on gpu", "the features on the GPU"),
    ],
    &[
        ("no-other-cache", "", ""),
        ("remote-cache", "--remote-cache-size 2KiB", "rows of other ranks"),
        ("gpu-cache", "--gpu-cache-size 4KiB", "behind a cache"),
    ],
    &[
        ("1-thread", "--threads 1", ", 1 thread"),
        ("2-threads", "--threads 2", ", 2 threads"),
        ("8-threads", "--threads 8", ", 8 threads"),
    ],
    &[
        ("one-rank", "", ""),
        ("replicated", "", "2, each with the whole graph"),
        ("parts", "", "2, each with one part"),
    ],
    &[("cpu", "", ""), ("gpu", "", "placement the graph")],
    &[
        ("unbroken", "", ""),
        // Its own checkpoint, from within an epoch.
        ("resumed", "--resume", "resuming after step 4 of 6"),
        // The checkpoint of one thread of the CPU, from between two epochs.
        ("taken-over", "--resume", "resuming after step 3 of 6"),
    ],
];

/// All that may be refused: a row with one of these values and one of those, and the reason given.
const REFUSALS: [(&[&str], &[&str], &str); 10] = [
    (&["links", "ranked-links"], &["side-inputs"], "needs labels on nodes"),
    (&["links", "ranked-links"], &["pinned", "resident"], "the host samples for links"),
    (&["sums", "maxima"], &["gcn", "gat", "rgat"], "needs --model sage or rgcn"),
    (&["gcn", "gat"], &["typed", "embedded"], "needs one node type and one relation"),
    (&["lookahead"], &["parts"], "cannot foresee what other ranks will ask for"),
    (&["lookahead"], &["gpu-cache"], "cannot foresee what the GPU's cache will ask for"),
    (&["remote-cache"], &["one-rank", "replicated"], "so it needs the parts of a graph"),
    (&["pinned", "resident", "gpu-cache"], &["cpu"], "needs a GPU"),
    (&["pinned", "resident"], &["parts"], "a part serves the other ranks from the host"),
    (&["resident"], &["gpu-cache"], "has no effect with --features-on gpu"),
];

/// The number of a value of each factor.
#[derive(Clone, Copy)]
struct Row<'a>(&'a [usize]);

impl Row<'_> {
    fn values(self) -> impl Iterator<Item = Value> {
        FACTORS.iter().zip(self.0).map(|(values, &number)| values[number])
    }

    fn has(self, name: &str) -> bool {
        self.values().any(|it| it.0 == name)
    }

    fn name(self) -> String {
        self.values().map(|it| it.0).collect::<Vec<_>>().join("_")
    }

    fn reasons(self) -> Vec<&'static str> {
        let has_one_of = |names: &[&str]| names.iter().any(|it| self.has(it));
        let met = REFUSALS.iter().filter(|it| has_one_of(it.0) && has_one_of(it.1));
        let is_unbuilt = cfg!(not(feature = "gpu")) && self.has("gpu");
        met.map(|it| it.2).chain(is_unbuilt.then_some("built without GPUs")).collect()
    }

    /// Roughly its time: each process that starts on a GPU compiles the kernels.
    fn cost(self) -> usize {
        let times = |applies, factor| if applies { factor } else { 1 };
        times(self.has("gpu"), 10) * times(!self.has("one-rank"), 2) * times(self.has("resumed"), 2)
    }

    fn train(self, sandbox: &Sandbox, mpi: &Launcher, more: &str) -> Outcome {
        let graph = self.values().next().unwrap().0;
        let flags = self.values().map(|it| it.1).collect::<Vec<_>>().join(" ");
        let task = self.values().nth(1).unwrap().0;
        let parts = if self.has("parts") { "-parts" } else { "" };
        let device = if self.has("gpu") { gpu() } else { "" };
        let mut command = sandbox
            .command(&format!("train {graph}-{task}{parts} {COMMON} {flags} {device} {more}"));
        if self.has("replicated") || self.has("parts") {
            return mpi.start(2, &command).finish();
        }
        let output = command.output().unwrap();
        let [stdout, stderr] =
            [output.stdout, output.stderr].map(|it| String::from_utf8(it).unwrap());
        Outcome { status: output.status.code(), stdout, stderr }
    }
}

fn rows() -> Vec<Vec<usize>> {
    let seed = std::env::var("GRAPHMILL_TEST_SEED").map_or(0, |it| it.parse().unwrap());
    let sizes = FACTORS.map(<[_]>::len);
    covering_rows(seed, &sizes, |it| Row(it).reasons().len(), |it| Row(it).cost())
}

fn sandbox() -> Sandbox {
    let sandbox = Sandbox::new();
    for (name, features, typed) in [
        ("plain", Features::Prepared, false),
        ("sparse", Features::OneHot, false),
        ("typed", Features::Raw, true),
        ("embedded", Features::Prepared, true),
    ] {
        for (task, targets) in [("classes", 0), ("squared-error", 2), ("absolute-error", 1)] {
            let name = format!("{name}-{task}");
            sandbox.add(&name, &Papers { features, typed, targets, ..Papers::new(200) });
            sandbox.ok(&format!("partition {name} --parts 2 --out {name}-parts"));
        }
        for task in ["links", "ranked-links"] {
            let links = "--task link --target cites --split-ratio 0.5,0.25,0.25";
            sandbox.ok(&format!("import {name}-classes {links} --out {name}-{task}"));
            sandbox.ok(&format!("partition {name}-{task} --parts 2 --out {name}-{task}-parts"));
        }
    }
    sandbox
}

#[test]
fn every_pair_is_in_a_row_and_in_one_that_runs_if_any_would() {
    let (rows, sizes) = (rows(), FACTORS.map(<[_]>::len));
    let runs = |row: &[usize]| Row(row).reasons().is_empty();
    for pair in all_pairs(&sizes) {
        let names = pair.map(|(factor, value)| FACTORS[factor][value].0);
        let mut holders = rows.iter().filter(|row| names.iter().all(|it| Row(row).has(it)));
        assert!(holders.clone().next().is_some(), "no row has {names:?}");
        let is_tried = holders.any(|it| runs(it)) || !rows_with(&sizes, pair).any(|it| runs(&it));
        assert!(is_tried, "{names:?} can run, and is only in rows that are refused");
    }
}

fn check_results(is_chosen: impl Fn(Row) -> bool) {
    let mpi = Launcher::mpich();
    let (sandbox, rows) = (sandbox(), rows());
    let train = |row: Row, length: &str, run: &str| {
        let outcome = row.train(&sandbox, &mpi, &format!("{length} --out {run}"));
        assert_eq!(outcome.status, Some(0), "{run}:\n{}", outcome.stderr);
        outcome.stderr
    };
    let mut chosen: Vec<_> = rows.iter().map(|it| Row(it)).collect();
    chosen.retain(|&it| is_chosen(it) && it.reasons().is_empty());
    assert!(!chosen.is_empty());
    for row in chosen {
        let plainest = [&row.0[..DECIDING], &[0; FACTORS.len() - DECIDING]].concat();
        let (plainest, run) = (Row(&plainest), row.name());
        let expected = format!("expected_{}", plainest.name());
        if !sandbox.path(&expected).exists() {
            train(plainest, "--epochs 2", &expected);
        }
        if row.has("resumed") {
            train(row, "--max-steps 4 --no-test", &run);
        } else if row.has("taken-over") {
            train(plainest, "--epochs 1", &run);
        }
        let notes = train(row, "--epochs 2", &run);
        for (_, _, words) in row.values() {
            assert!(notes.contains(words), "{run}: no '{words}' in:\n{notes}");
        }
        if row.has("one-rank") && row.has("cpu") {
            sandbox.assert_same_run(&run, &expected);
        } else {
            assert_same_metrics(&sandbox, [&run, &expected]);
            assert_close(&sandbox, [&run, &expected], "exp_avg/", 1e-4);
            assert_close(&sandbox, [&run, &expected], "model/", 1e-4);
        }
    }
}

#[test]
#[ignore = "needs MPI"]
fn a_row_without_a_conflict_gives_the_one_result() {
    check_results(|row| row.has("cpu"));
}

#[test]
#[cfg(feature = "gpu")]
#[ignore = "needs MPI"]
fn every_pair_of_settings_gives_one_result_on_a_gpu() {
    check_results(|row| row.has("gpu") && row.has("one-rank"));
}

#[test]
#[cfg(feature = "gpu")]
#[ignore = "needs MPI"]
fn every_pair_of_settings_gives_one_result_on_two_ranks_with_gpus() {
    check_results(|row| row.has("gpu") && !row.has("one-rank"));
}

#[test]
#[ignore = "needs MPI"]
fn a_row_with_a_conflict_is_refused_at_the_start_with_its_reason() {
    let mpi = Launcher::mpich();
    let (sandbox, rows) = (sandbox(), rows());
    for row in rows.iter().map(|it| Row(it)).filter(|it| !it.reasons().is_empty()) {
        let run = row.name();
        let Outcome { status, stdout, stderr } =
            row.train(&sandbox, &mpi, &format!("--checkpoint-every 1 --json --out {run}"));
        let (_, message) = stderr.split_once("error: ").unwrap_or_default();
        let has_reason = row.reasons().iter().any(|it| message.contains(it));
        assert!(status == Some(2) && has_reason, "{run} ended with {status:?}:\n{stderr}");
        assert!(stdout.is_empty() && sandbox.position(&run).is_null(), "{run} took a step");
    }
}
