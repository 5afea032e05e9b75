//! The CPU's tests on a GPU, and the GPU against the CPU. Without a driver they fail.
//!
//! They run on the first Vulkan or Metal device, or with `GRAPHMILL_TEST_CUDA=1` on the first CUDA
//! device. The workspace's `test.sh` runs them on software drivers for both.

#[path = "../../../kernels/tests/kernels/cases.rs"]
mod cases;
#[path = "../../../kernels/tests/kernels/checks.rs"]
mod checks;
#[path = "../../../models/tests/models/corners.rs"]
mod corners;
#[path = "../../../models/tests/models/harness.rs"]
mod harness;
#[path = "../../../models/tests/models/link_trial.rs"]
mod link_trial;
#[path = "../../../kernels/tests/kernels/pairs.rs"]
mod pairs;
#[path = "../../../models/tests/models/pyg.rs"]
mod pyg;
#[path = "../../../kernels/tests/kernels/reference.rs"]
mod reference;
#[path = "../../../kernels/tests/kernels/suite.rs"]
mod suite;
#[path = "../../../models/tests/models/toys.rs"]
mod toys;

mod failures;
mod features;
mod links;
#[cfg(target_os = "linux")]
mod nvrtc;
mod precision;
mod sampling;
mod sizes;
mod training;

use std::process::Command;
use std::sync::LazyLock;

use graphmill_gpu::{Api, CopyAllowance, DeviceInfo, Gpu, Settings, find_device};

static DEVICE: LazyLock<DeviceInfo> = LazyLock::new(|| {
    let is_cuda = std::env::var_os("GRAPHMILL_TEST_CUDA").is_some();
    let found = find_device(if is_cuda { Api::Cuda } else { Api::PORTABLE }, None, 0);
    found.unwrap_or_else(|error| panic!("{error}"))
});

static ANY_COPIES: CopyAllowance = CopyAllowance::new(u64::MAX);

fn open(settings: Settings) -> Gpu {
    Gpu::open(&DEVICE, settings).unwrap_or_else(|error| panic!("{error}"))
}

fn device() -> Gpu {
    open(Settings::default())
}

fn with_buffers_of(bytes: u64) -> Gpu {
    open(Settings { largest_buffer: Some(bytes), ..Settings::default() })
}

fn on_each_device(mut check: impl FnMut(&Gpu)) {
    let gpu = device();
    check(&gpu);
    if gpu.uses_cublas() {
        check(&open(Settings { avoids_cublas: true, ..Settings::default() }));
    }
}

/// For a test that needs other `variables` than the process has. This runs the one whose name starts
/// with `test` again, with them, and asserts that it passes. It returns true in that second run.
fn in_own_process(test: &str, variables: &[(&str, &str)]) -> bool {
    const MARK: &str = "GRAPHMILL_TEST_IN_OWN_PROCESS";
    if std::env::var_os(MARK).is_some() {
        return true;
    }
    let mut command = Command::new(std::env::current_exe().unwrap());
    command.args([test, "--nocapture"]).env(MARK, "1").envs(variables.iter().copied());
    let output = command.output().unwrap();
    let report = String::from_utf8_lossy(&output.stdout);
    assert!(report.contains(" 1 passed"), "{report}{}", String::from_utf8_lossy(&output.stderr));
    print!("{report}");
    false
}

/// lavapipe takes its subgroups' size from this variable, and ignores a width that it cannot do.
#[test]
fn subgroups_have_the_size_that_was_asked_for() {
    let size = device().subgroup_size();
    match std::env::var("LP_NATIVE_VECTOR_WIDTH") {
        Ok(bits) => assert_eq!(32 * size, bits.parse::<usize>().unwrap()),
        Err(_) => assert!(size.is_power_of_two() && size <= 128, "{size}"),
    }
}

/// The largest difference, as a share of the largest expected value. NaN if any value is.
fn relative_error(found: &[f32], expected: &[f32]) -> f32 {
    assert_eq!(found.len(), expected.len());
    let largest = expected.iter().fold(f32::MIN_POSITIVE, |largest, it| it.abs().max(largest));
    let differences = found.iter().zip(expected).map(|(a, b)| (a - b).abs());
    differences.max_by(f32::total_cmp).unwrap_or(0.0) / largest
}
