//! The flags that say where things lie. None of them changes a result.

use std::path::PathBuf;

use clap::Args;
use graphmill::{CachePolicy, FeaturesOn, Storage};
use graphmill_base::Size;

use crate::device_flags::GpuPlacementFlags;
use crate::training_flags::choice;

const STORAGE: &str = "Storage (a SIZE is like 512MiB; a bare number is GiB)";

#[derive(Args)]
pub struct BudgetFlag {
    /// The whole process's budget [default: what the machine and its limits leave]
    #[arg(long, help_heading = STORAGE, value_name = "SIZE")]
    memory: Option<Size>,
}

#[derive(Args)]
pub struct PlacementFlags {
    #[command(flatten)]
    budget: BudgetFlag,
    /// Where rows of features are read from [default: auto, from the GPU or else memory, if they fit]
    #[arg(long, help_heading = STORAGE, value_name = "WHERE", value_parser = choice::<FeaturesOn>(FeaturesOn::NAMES))]
    features_on: Option<FeaturesOn>,
    /// Where exact inference puts layers that do not fit in memory [default: the cache folder]
    #[arg(long, help_heading = STORAGE, value_name = "FOLDER", alias = "tempdir-root")]
    temp_dir: Option<PathBuf>,
}

#[derive(Args)]
pub struct StorageFlags {
    #[command(flatten)]
    placement: PlacementFlags,
    /// The cache in front of features on disk [default: most of the memory that is left]
    #[arg(long, help_heading = STORAGE, value_name = "SIZE", alias = "cpu-cache-size-in-gigabytes")]
    cpu_cache_size: Option<Size>,
    /// Which rows that cache keeps [default: lookahead; on parts, s3-fifo]
    #[arg(long, help_heading = STORAGE, value_name = "NAME", alias = "cpu-feature-cache-policy")]
    #[arg(value_parser = choice::<CachePolicy>(CachePolicy::NAMES))]
    cache_policy: Option<CachePolicy>,
    /// On parts, each rank's cache of the other ranks' likeliest rows [default: none]
    #[arg(long, help_heading = STORAGE, value_name = "SIZE")]
    remote_cache_size: Option<Size>,
    #[command(flatten)]
    pub gpu: GpuPlacementFlags,
}

impl BudgetFlag {
    pub fn storage(&self) -> Storage {
        let mut storage = Storage::default();
        storage.memory = self.memory.map(|size| size.0);
        storage
    }
}

impl PlacementFlags {
    pub fn storage(&self) -> Storage {
        let mut storage = self.budget.storage();
        (storage.features_on, storage.temp_dir) = (self.features_on, self.temp_dir.clone());
        storage
    }
}

impl StorageFlags {
    pub fn storage(&self) -> Storage {
        let mut storage = self.placement.storage();
        (storage.cpu_cache_size, storage.cache_policy) =
            (self.cpu_cache_size.map(|size| size.0), self.cache_policy);
        storage.remote_cache_size = self.remote_cache_size.map(|size| size.0);
        self.gpu.add_to(&mut storage);
        storage
    }
}
