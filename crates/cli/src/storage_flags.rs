//! The flags that say where things lie, as far as each command has a use for them.

use clap::Args;
use graphmill::Storage;
use graphmill::internal::DEVICE;
use graphmill_base::settings::Setting;

use crate::declared_flags::{DeclaredFlags, Selection};

/// GraphBolt's: where the graph lies, where the features lie, and what computes.
const MODES: [&str; 6] = [
    "cpu-cpu-cpu",
    "cpu-cpu-cuda",
    "cpu-pinned-cuda",
    "pinned-pinned-cuda",
    "cuda-pinned-cuda",
    "cuda-cuda-cuda",
];

/// For a command that runs no model.
pub struct Budget;
/// For one that runs exact inference, which keeps no cache.
pub struct OfInference;
struct OfTraining;

impl Selection for Budget {
    type Settings = Storage;

    fn has(setting: &Setting<Storage>) -> bool {
        setting.name == "memory"
    }
}

impl Selection for OfInference {
    type Settings = Storage;

    fn has(setting: &Setting<Storage>) -> bool {
        ["memory", "features_on", "temp_dir", "gpu_memory"].contains(&setting.name)
    }
}

impl Selection for OfTraining {
    type Settings = Storage;

    fn has(_: &Setting<Storage>) -> bool {
        true
    }
}

pub type BudgetFlag = DeclaredFlags<Budget>;
pub type InferenceStorageFlags = DeclaredFlags<OfInference>;

#[derive(Args)]
pub struct StorageFlags {
    #[command(flatten)]
    storage: DeclaredFlags<OfTraining>,
    /// GraphBolt's shorthand for --graph-on, --features-on and --device
    #[arg(long, help_heading = DEVICE, value_parser = MODES, conflicts_with_all = ["graph_on", "features_on"])]
    pub mode: Option<String>,
}

impl StorageFlags {
    pub fn storage(&self) -> Storage {
        let mut storage = self.storage.0.clone();
        if let Some(mode) = &self.mode {
            let mode = mode.replace("cuda", "gpu");
            let mut places = mode.split('-');
            storage.graph_on = places.next().and_then(|place| place.parse().ok());
            storage.features_on = places.next().and_then(|place| place.parse().ok());
        }
        storage
    }
}
