//! The CPU's tests on a GPU, and the GPU against the CPU. Without a driver they fail.
//!
//! They run on the first Vulkan or Metal device, or with `GRAPHMILL_TEST_CUDA=1` on the first CUDA
//! device. The workspace's `test.sh` installs a software driver and NVRTC.

#[path = "../../../kernels/tests/kernels/cases.rs"]
mod cases;
#[path = "../../../kernels/tests/kernels/checks.rs"]
mod checks;
#[path = "../../../models/tests/models/corners.rs"]
mod corners;
#[path = "../../../models/tests/models/harness.rs"]
mod harness;
#[path = "../../../models/tests/models/pyg.rs"]
mod pyg;
#[path = "../../../kernels/tests/kernels/reference.rs"]
mod reference;
#[path = "../../../kernels/tests/kernels/suite.rs"]
mod suite;
#[path = "../../../models/tests/models/toys.rs"]
mod toys;

mod cuda;
mod failures;
mod features;
mod precision;
mod sampling;
mod sizes;
mod training;

use std::sync::LazyLock;

use graphmill_gpu::{Api, DeviceInfo, Gpu, Settings, find_device};

static DEVICE: LazyLock<DeviceInfo> = LazyLock::new(|| {
    let is_cuda = std::env::var_os("GRAPHMILL_TEST_CUDA").is_some();
    let found = find_device(if is_cuda { Api::Cuda } else { Api::PORTABLE }, None, 0);
    found.unwrap_or_else(|error| panic!("{error}"))
});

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
    check(&device());
}

/// The largest difference, as a share of the largest expected value. NaN if any value is.
fn relative_error(found: &[f32], expected: &[f32]) -> f32 {
    assert_eq!(found.len(), expected.len());
    let largest = expected.iter().fold(f32::MIN_POSITIVE, |largest, it| it.abs().max(largest));
    let differences = found.iter().zip(expected).map(|(a, b)| (a - b).abs());
    differences.max_by(f32::total_cmp).unwrap_or(0.0) / largest
}
