//! Training and inference on a GPU, against the CPU. Without a driver these tests fail.

use graphmill_testing::mpi::Launcher;
use graphmill_testing::{Features, Papers};

use crate::ranks::{assert_close, with_parts};
use crate::sandbox::{Sandbox, assert_same_cells, gpu};

const SMALL: &str = "--hidden 32 --num-neighbors 4,4 --batch-size 64";

/// Asserts that the losses of two runs agree within 1e-3, and their scores but for one node in twenty.
#[track_caller]
fn assert_alike(sandbox: &Sandbox, [found, expected]: [&str; 2]) {
    let [theirs, ours] = [found, expected].map(|run| sandbox.metrics(run));
    assert_eq!(theirs.len(), ours.len());
    for (theirs, ours) in theirs.iter().zip(&ours) {
        for (key, tolerance) in [("loss", 1e-3), ("valid", 0.05), ("test", 0.05)] {
            let [a, b] = [theirs, ours].map(|it| it[key].as_f64().unwrap_or(-1.0));
            assert!((a - b).abs() <= tolerance, "{found}: {theirs}, expected {ours}");
        }
    }
}

fn check_recipe(recipe: &str, typed: bool) {
    let sandbox = Sandbox::with(&Papers { typed, citations: 24, ..Papers::new(60) });
    // An epoch is one step, so each step's loss is compared. Adam's first moment is the gradient.
    let flags = format!("train data --recipe {recipe} --eval-every 0 --no-test --resume");
    for epochs in [1, 20] {
        sandbox.ok(&format!("{flags} --epochs {epochs} --out cpu"));
        sandbox.ok(&format!("{flags} --epochs {epochs} --out gpu {}", gpu()));
        if epochs == 1 {
            assert_close(&sandbox, ["gpu", "cpu"], "exp_avg/", 1e-4);
        }
    }
    assert_alike(&sandbox, ["gpu", "cpu"]);
}

#[test]
fn sage_has_the_gradients_and_losses_of_the_cpu() {
    check_recipe("sage", false);
}

#[test]
fn sage_wide_has_the_gradients_and_losses_of_the_cpu() {
    check_recipe("sage-wide", false);
}

#[test]
fn gcn_has_the_gradients_and_losses_of_the_cpu() {
    check_recipe("gcn", false);
}

#[test]
fn gat_has_the_gradients_and_losses_of_the_cpu() {
    check_recipe("gat", false);
}

#[test]
fn rgcn_has_the_gradients_and_losses_of_the_cpu() {
    check_recipe("rgcn", true);
}

#[test]
fn placement_and_caches_change_no_bit() {
    let sandbox =
        Sandbox::with(&Papers { typed: true, features: Features::Raw, ..Papers::new(300) });
    let flags = format!("train data {SMALL} --epochs 1 --eval sampled --no-test");
    sandbox.ok(&format!("{flags} --mode cpu-cpu-cpu --out cpu"));
    sandbox
        .ok(&format!("{flags} {} --out auto", gpu()))
        .says("the graph on the GPU, the features on the GPU");
    assert_alike(&sandbox, ["auto", "cpu"]);
    let caches = "--gpu-cache-size 8KiB --num-gpu-cached-edges 900 --gpu-graph-caching-threshold 2";
    for (run, (placement, words)) in [
        ("--mode cpu-cpu-cuda", "the graph on the host, the features on the host"),
        ("--mode cpu-pinned-cuda", "the graph on the host, the features pinned"),
        ("--mode cuda-pinned-cuda", "the graph on the GPU, the features pinned"),
        ("--gpu-memory 64MiB", "the graph on the host, the features on the host"),
        (&format!("--mode pinned-pinned-cuda {caches}"), "the graph pinned, the features pinned"),
        (&format!("--cpu-cache-size 16KiB {caches}"), "the graph pinned, the features on disk"),
    ]
    .into_iter()
    .enumerate()
    {
        let printed = sandbox.ok(&format!("{flags} {} {placement} --out {run}", gpu()));
        sandbox.assert_same_run(&run.to_string(), "auto");
        for key in ["gpu_feature_hit_rate", "gpu_graph_hit_rate"] {
            let rate = printed.says(words).lines[0][key].as_f64();
            assert_eq!(
                rate.is_some_and(|it| it > 0.0 && it < 1.0),
                placement.contains(caches),
                "{placement}: {key} {rate:?}"
            );
        }
    }
}

#[test]
fn fan_outs_in_the_hundreds_are_left_to_the_host_unless_the_gpu_is_asked_for() {
    let sandbox = Sandbox::with(&Papers::new(100));
    let flags = format!("bench data --hidden 8 --batch-size 8 --batches 1 {}", gpu());
    for (sampling, place) in [
        ("--num-neighbors 256", "on the GPU"),
        ("--num-neighbors 257", "on the host"),
        ("--num-neighbors -1", "on the GPU"),
        ("--num-neighbors 257 --sampler labor", "on the GPU"),
        ("--num-neighbors 257 --graph-on gpu", "on the GPU"),
    ] {
        sandbox.ok(&format!("{flags} {sampling}")).says(&format!("the graph {place}"));
    }
}

#[test]
fn every_step_is_logged_and_timed_and_the_peak_of_memory_is_within_the_limit() {
    let sandbox = Sandbox::with(&Papers::new(200));
    let flags = format!("train data {SMALL} --batch-size 5 --epochs 1 --log-every 1 --no-test");
    let on_cpu = sandbox.ok(&flags);
    let no_caches = "--gpu-cache-size 0 --num-gpu-cached-edges 0 --mode cuda-cuda-cuda";
    let on_gpu = sandbox.ok(&format!("{flags} {} {no_caches} --gpu-memory 32MiB", gpu()));
    assert!(on_gpu.lines.len() == on_cpu.lines.len() && on_cpu.lines.len() > 20);
    for (found, expected) in
        on_gpu.lines.iter().zip(&on_cpu.lines).filter(|it| it.1["event"] == "step")
    {
        let difference = found["loss"].as_f64().unwrap() - expected["loss"].as_f64().unwrap();
        assert!(
            found["step"] == expected["step"] && difference.abs() <= 1e-3,
            "{found}, {expected}"
        );
        assert!(found["seconds"].as_f64().unwrap() > 0.0);
    }
    let peak_mib = 1024.0 * on_gpu.epochs()[0]["timing"]["peak_gpu_gib"].as_f64().unwrap();
    assert!(peak_mib > 0.0 && peak_mib <= 32.0, "{peak_mib}");
}

#[test]
fn a_checkpoint_and_its_embeddings_move_between_the_cpu_and_the_gpu() {
    let sandbox = Sandbox::with(&Papers { typed: true, ..Papers::new(200) });
    let flags = format!("train data {SMALL} --featureless embedding --embedding-dim 12 --resume");
    sandbox.ok(&format!("{flags} --epochs 3 --out cpu"));
    for (epochs, device) in [(1, ""), (2, gpu()), (3, "")] {
        sandbox.ok(&format!("{flags} --epochs {epochs} {device} --out moved"));
    }
    assert_alike(&sandbox, ["moved", "cpu"]);
    sandbox.ok("predict cpu --probabilities --out cpu.csv");
    sandbox.ok(&format!("predict cpu --probabilities --out gpu.csv {}", gpu()));
    assert_same_cells(&sandbox.table("gpu.csv").concat(), &sandbox.table("cpu.csv").concat());
}

#[test]
fn an_interrupted_run_counts_the_steps_that_the_gpu_was_ahead() {
    let sandbox = Sandbox::with(&Papers::new(200));
    let flags = format!(
        "train data {SMALL} --batch-size 5 --eval-every 0 --no-test --features-on disk {}",
        gpu()
    );
    let (mut child, notes) =
        crate::runs::start(&sandbox, &format!("{flags} --epochs 999 --out run"), "metric");
    std::thread::sleep(std::time::Duration::from_millis(300));
    sandbox.program("sh").args(["-c", &format!("kill -INT {}", child.id())]).status().unwrap();
    assert!(notes.last().unwrap().contains("which is saved"));
    child.wait().unwrap();
    let steps = sandbox.position("run")["step"].as_u64().unwrap() + 11;
    sandbox.ok(&format!("{flags} --max-steps {steps} --out run --resume --checkpoint-every 3"));
    sandbox.ok(&format!("{flags} --max-steps {steps} --out unbroken"));
    sandbox.assert_same_run("run", "unbroken");
}

#[test]
#[ignore = "needs MPI"]
fn two_ranks_follow_one_cpu_with_the_whole_graph_or_on_parts() {
    let mpi = Launcher::mpich();
    let sandbox = with_parts(&Papers { typed: true, ..Papers::new(200) }, &[2]);
    let flags = format!("{SMALL} --featureless embedding --embedding-dim 12 --epochs 2");
    sandbox.ok(&format!("train data {flags} --out cpu"));
    for (data, cache) in [("data", "--gpus 2"), ("parts-2", "--gpu-cache-size 4KiB")] {
        sandbox.ok_on(&mpi, 2, &format!("train {data} {flags} {} {cache} --out run-{data}", gpu()));
        assert_alike(&sandbox, [&format!("run-{data}"), "cpu"]);
        assert_close(&sandbox, [&format!("run-{data}"), "cpu"], "exp_avg/", 1e-3);
    }
}

#[test]
#[ignore = "needs MPI"]
fn a_rank_whose_cache_lacks_nothing_still_serves_its_part() {
    let mpi = Launcher::mpich();
    let sandbox = with_parts(&Papers::new(200), &[2]);
    // Rank 1 has no share of an epoch's last batch, and soon each cache holds every row.
    let size = sandbox.ok("info data").last()["train"].as_u64().unwrap() - 1;
    let flags =
        format!("--num-neighbors 2 --batch-size {size} --epochs 12 --eval-every 0 --no-test");
    sandbox.ok(&format!("train data {flags} --out cpu"));
    let printed = sandbox.ok_on(
        &mpi,
        2,
        &format!("train parts-2 {flags} {} --gpu-cache-size 1 --out gpu", gpu()),
    );
    assert_alike(&sandbox, ["gpu", "cpu"]);
    assert!(printed.epochs()[11]["gpu_feature_hit_rate"].as_f64().unwrap() > 0.8);
}

#[test]
fn many_threads_share_one_cache() {
    // A batch misses enough rows for the host to gather them in parallel.
    let sandbox = Sandbox::with(&Papers { features: Features::OneHot, ..Papers::new(20_000) });
    let flags = "bench data --num-neighbors 5 --batch-size 2000 --batches 30";
    let cached = format!("{flags} {} --graph-on cpu --gpu-cache-size 64KiB --threads 16", gpu());
    let losses = [flags, &cached].map(|it| sandbox.ok(it).last()["last_loss"].as_f64().unwrap());
    assert!((losses[0] - losses[1]).abs() < 1e-3, "{losses:?}");
}

#[test]
#[cfg(target_os = "linux")]
#[ignore = "needs MPI, and a Vulkan driver in VK_ICD_FILENAMES"]
fn gpus_all_starts_a_rank_on_each() {
    let mpi = Launcher::mpich();
    let manifest = std::env::var("VK_ICD_FILENAMES").expect("a driver to make a copy of");
    let sandbox = Sandbox::with(&Papers::new(100));
    // A second copy of the driver is a second device.
    let mut copy: serde_json::Value =
        serde_json::from_slice(&std::fs::read(&manifest).unwrap()).unwrap();
    let driver = std::path::PathBuf::from(copy["ICD"]["library_path"].as_str().unwrap());
    std::fs::copy(&driver, sandbox.path("driver.so")).unwrap();
    copy["ICD"]["library_path"] = sandbox.path("driver.so").to_str().into();
    sandbox.write("driver.json", copy.to_string());

    let mut command =
        sandbox.command("train data --device vulkan --gpus all --num-neighbors 2 --max-steps 1");
    command
        .env("VK_ICD_FILENAMES", format!("{manifest}:{}", sandbox.path("driver.json").display()));
    command.env("LD_LIBRARY_PATH", driver.parent().unwrap()).env("HYDRA_IFACE", "lo");
    command.env("PATH", format!("{}:/usr/bin:/bin", mpi.mpiexec.parent().unwrap().display()));
    // The one outer rank only lends the job a network of its own.
    let outcome = mpi.start(1, &command).finish();
    assert!(outcome.status == Some(0) && outcome.stderr.contains("ranks     2,"), "{outcome:?}");
}

#[test]
fn what_a_gpu_cannot_do_is_refused_with_the_way_out() {
    let sandbox = Sandbox::with(&Papers::new(2000));
    for (flags, status, causes) in [
        (":99", 1, &["no device", ":0 ("][..]),
        (" --gpu-memory 256KiB", 1, &["out of memory", "--batch-size"]),
        (" --gpus 1000", 2, &["--gpus", "doctor"]),
        (" --features-on gpu --gpu-cache-size 1", 2, &["--gpu-cache-size"]),
        (" --graph-on cpu --num-gpu-cached-edges 9", 2, &["--graph-on pinned"]),
        (" --gpu-cache-size 1 --cache-policy lookahead", 2, &["lookahead"]),
    ] {
        sandbox.fails(&format!("train data {}{flags}", gpu()), status, causes);
    }
    let without_drivers = |words| {
        let mut command = sandbox.command(words);
        let command = command.env("VK_ICD_FILENAMES", "/none").env("CUDA_VISIBLE_DEVICES", "");
        let output = command.output().unwrap();
        (output.status.code(), String::from_utf8(output.stderr).unwrap())
    };
    for words in [
        "train data --device vulkan",
        "train data --device cuda",
        "train data --device xpu",
        "train data --gpus all",
    ] {
        let (status, message) = without_drivers(words);
        assert!(status == Some(1) && message.contains("--device cpu"), "{words}: {message}");
    }
}

#[test]
fn the_self_test_passes_and_auto_takes_no_software_driver() {
    let sandbox = Sandbox::with(&Papers::new(50));
    let printed = sandbox.ok("doctor --self-test");
    assert!(printed.last()["test"].as_str().unwrap().contains("agrees with the CPU"));
    let found = printed.lines[0].to_string();
    let has_real = ["discrete", "integrated", "virtual"].iter().any(|it| found.contains(it));
    let notes = sandbox.ok("train data --device auto --max-steps 1").notes;
    assert_eq!(notes.contains("device    the CPU"), !has_real, "{found}\n{notes}");
}

#[test]
fn doctor_prints_no_stray_errors_where_there_is_no_display() {
    let sandbox = Sandbox::new();
    let mut doctor = sandbox.command("doctor");
    // It is the layers of the system's own Mesa that look for one.
    for name in ["XDG_RUNTIME_DIR", "WAYLAND_DISPLAY", "VK_ICD_FILENAMES"] {
        doctor.env_remove(name);
    }
    let output = doctor.output().unwrap();
    let notes = String::from_utf8_lossy(&output.stderr);
    assert!(output.status.success() && !notes.contains("error:"), "{notes}");
}
