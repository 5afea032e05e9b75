//! The flags that choose a device, and say what it keeps.

use std::num::NonZeroU32;

use clap::Args;
use graphmill::internal::PrecisionName;
use graphmill::{DeviceName, FeaturesOn, GraphOn, Storage};
use graphmill_base::Size;

use crate::training_flags::choice;

const DEVICE: &str = "Device";
/// GraphBolt's: where the graph lies, where the features lie, and what computes.
const MODES: [&str; 6] = [
    "cpu-cpu-cpu",
    "cpu-cpu-cuda",
    "cpu-pinned-cuda",
    "pinned-pinned-cuda",
    "cuda-pinned-cuda",
    "cuda-cuda-cuda",
];

/// How many ranks `--gpus` starts.
#[derive(Clone, Copy)]
pub enum Gpus {
    All,
    Count(usize),
}

#[derive(Args)]
pub struct DeviceFlags {
    /// cpu, cuda[:N], vulkan[:N], xpu[:N] or metal; gpu is any real one, and auto that or else the CPU [default: cpu]
    #[arg(long, help_heading = DEVICE, value_name = "NAME")]
    device: Option<DeviceName>,
    /// Start a rank on each of so many of this machine's GPUs, through mpiexec
    #[arg(long, help_heading = DEVICE, value_name = "N|all", value_parser = gpus)]
    #[arg(alias = "n-devices", allow_negative_numbers = true)]
    pub gpus: Option<Gpus>,
    /// What the factors of matrix products are rounded to; tf32 needs a GPU, and torch's high is tf32 only on one [default: f32]
    #[arg(long, help_heading = DEVICE, value_parser = choice::<PrecisionName>(PrecisionName::NAMES))]
    pub precision: Option<PrecisionName>,
    /// The most to allocate on the GPU, as when it is shared [default: what is free]
    #[arg(long, help_heading = DEVICE, value_name = "SIZE")]
    pub gpu_memory: Option<Size>,
}

#[derive(Args)]
pub struct GpuPlacementFlags {
    /// Where the graph lies; unless that is cpu, the GPU samples [default: auto, on the GPU if it fits]
    #[arg(long, help_heading = DEVICE, value_name = "WHERE", value_parser = choice::<GraphOn>(GraphOn::NAMES))]
    graph_on: Option<GraphOn>,
    /// GraphBolt's shorthand for --graph-on, --features-on and --device
    #[arg(long, help_heading = DEVICE, value_parser = MODES, conflicts_with_all = ["graph_on", "features_on"])]
    mode: Option<String>,
    /// A cache on the GPU, for features that are not there; 0 is none
    #[arg(long, help_heading = DEVICE, value_name = "SIZE", alias = "gpu-cache-size-in-gigabytes")]
    gpu_cache_size: Option<Size>,
    /// A cache on the GPU of so many edges, for a pinned graph; 0 is none
    #[arg(long, help_heading = DEVICE, value_name = "N")]
    num_gpu_cached_edges: Option<u64>,
    /// How often a node's neighbours are fetched before that cache keeps them [default: 1]
    #[arg(long, help_heading = DEVICE, value_name = "N")]
    gpu_graph_caching_threshold: Option<NonZeroU32>,
}

fn gpus(text: &str) -> Result<Gpus, String> {
    match (text, text.parse()) {
        // -1 is how cuGraph's --n_devices says it.
        ("all" | "-1", _) => Ok(Gpus::All),
        (_, Ok(count @ 1..=1024)) => Ok(Gpus::Count(count)),
        _ => Err("expected a number from 1 to 1024, or all".into()),
    }
}

impl DeviceFlags {
    /// `--device`; or else what `--mode` or `--gpus` implies.
    pub fn device(&self, placement: Option<&GpuPlacementFlags>) -> Result<DeviceName, String> {
        let mode = placement.and_then(|it| it.mode.as_deref());
        let implied = mode.and_then(|it| it.rsplit('-').next()).or(self.gpus.map(|_| "gpu"));
        let device = self.device.map_or_else(|| implied.unwrap_or("cpu").parse(), Ok)?;
        let is_cpu = device == DeviceName::default();
        match (mode, self.gpus) {
            (Some(mode), _) if mode.ends_with("cpu") != is_cpu => {
                Err(format!("--mode {mode} contradicts --device {device}"))
            }
            (_, Some(_)) if is_cpu || device.to_string().contains(':') => Err(format!(
                "--gpus gives each rank a GPU of its own, which --device {device} does not"
            )),
            _ => Ok(device),
        }
    }
}

impl GpuPlacementFlags {
    pub fn add_to(&self, storage: &mut Storage) {
        storage.graph_on = self.graph_on;
        if let Some(mode) = &self.mode {
            let mode = mode.replace("cuda", "gpu");
            let mut places = mode.split('-');
            storage.graph_on = places.next().and_then(|it| it.parse::<GraphOn>().ok());
            storage.features_on = places.next().and_then(|it| it.parse::<FeaturesOn>().ok());
        }
        storage.gpu_cache_size = self.gpu_cache_size.map(|size| size.0);
        storage.num_gpu_cached_edges = self.num_gpu_cached_edges;
        storage.gpu_graph_caching_threshold = self.gpu_graph_caching_threshold;
    }
}
