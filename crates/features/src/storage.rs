//! Where features are read from, and how much memory that may take.

use std::fmt::Display;
use std::num::NonZeroU32;
use std::path::PathBuf;

use graphmill_base::settings::{choice, count, path, size};

use crate::cache::CachePolicy;

const STORAGE: &str = "Storage (a SIZE is like 512MiB; a bare number is GiB)";
/// The heading of the help under which the settings of a GPU stand.
pub const DEVICE: &str = "Device";

graphmill_base::choices! {
    /// Where the rows of features are read from.
    FeaturesOn {
        /// From memory if they fit there and no cache is asked for, and else from disk.
        Auto = "auto",
        /// From their files, past the system's page cache and through graphmill's own.
        Disk = "disk",
        /// From memory, into which their files are mapped.
        Cpu = "cpu",
        /// From locked memory, by a CUDA device itself. For other GPUs, as `Cpu`.
        Pinned = "pinned",
        /// From the GPU's own memory.
        Gpu = "gpu",
    }

    /// Where the edges lie while a GPU trains.
    GraphOn {
        /// On the GPU if they fit there, and else on the host.
        Auto = "auto",
        /// On the host, which samples.
        Cpu = "cpu",
        /// On the host, from which the GPU gets the lists that it samples.
        Pinned = "pinned",
        /// On the GPU, which samples.
        Gpu = "gpu",
    }
}

graphmill_base::settings! {
    /// Where a command keeps things, and how much memory it may use (`docs/storage.md`). None of it
    /// changes a result. Sizes are in bytes.
    #[derive(Clone, Debug, Default)]
    #[non_exhaustive]
    pub struct Storage {
        /// The whole process's budget.
        memory: u64 = size().under(STORAGE).by_default("what the machine and its limits leave"),
        /// Where rows of features are read from.
        features_on: FeaturesOn = choice("WHERE", FeaturesOn::NAMES)
            .under(STORAGE)
            .by_default("auto, from the GPU or else memory, if they fit"),
        /// Where exact inference puts layers that do not fit in memory.
        temp_dir: PathBuf =
            path("FOLDER").under(STORAGE).by_default("the cache folder").also(&["tempdir-root"]),
        /// The cache in front of features on disk.
        cpu_cache_size: u64 = size()
            .under(STORAGE)
            .by_default("most of the memory that is left")
            .also(&["cpu-cache-size-in-gigabytes"]),
        /// Which rows that cache keeps.
        cache_policy: CachePolicy = choice("NAME", CachePolicy::NAMES)
            .under(STORAGE)
            .by_default("lookahead; on parts, s3-fifo")
            .also(&["cpu-feature-cache-policy"]),
        /// On parts, each rank's cache of the other ranks' likeliest rows.
        remote_cache_size: u64 = size().under(STORAGE).by_default("none"),

        /// The most to allocate on the GPU, as when it is shared.
        gpu_memory: u64 = size().under(DEVICE).by_default("what is free"),
        /// Where the graph lies; unless that is cpu, the GPU samples.
        graph_on: GraphOn =
            choice("WHERE", GraphOn::NAMES).under(DEVICE).by_default("auto, on the GPU if it fits"),
        /// A cache on the GPU, for features that are not there; 0 is none.
        gpu_cache_size: u64 = size().under(DEVICE).also(&["gpu-cache-size-in-gigabytes"]),
        /// A cache on the GPU of so many edges, for a pinned graph; 0 is none.
        num_gpu_cached_edges: u64 = count("N").under(DEVICE),
        /// How often a node's neighbours are fetched before that cache keeps them.
        gpu_graph_caching_threshold: NonZeroU32 = count("N").under(DEVICE).by_default("1"),
    }
}

/// A field of [`Storage`] that was given, with its value if that matters.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SettingValue {
    name: &'static str,
    value: Option<String>,
}

impl SettingValue {
    pub(crate) fn new(name: &'static str, value: impl Display) -> Self {
        Self { name, value: Some(value.to_string()) }
    }

    /// The first of these fields that `is_given`.
    fn first_given<const N: usize>(fields: [(&'static str, bool); N]) -> Option<Self> {
        let (name, _) = fields.into_iter().find(|&(_, is_given)| is_given)?;
        Some(Self { name, value: None })
    }

    /// As the user wrote it, where `spell` turns the name of a field into a front's own.
    pub fn spelled(&self, spell: fn(&str) -> String) -> String {
        match &self.value {
            Some(value) => format!("{} {value}", spell(self.name)),
            None => spell(self.name),
        }
    }
}

impl Storage {
    /// The same, with each cache of size 0 as if it had not been asked for. GraphBolt's defaults
    /// are such sizes, and a command that spells them out must work on any device.
    #[doc(hidden)]
    pub fn without_empty_caches(mut self) -> Self {
        if self.gpu_cache_size == Some(0) {
            self.gpu_cache_size = None;
        }
        if self.num_gpu_cached_edges == Some(0) {
            self.num_gpu_cached_edges = None;
            // Any other threshold stays, to be refused as having no effect.
            self.gpu_graph_caching_threshold.take_if(|threshold| threshold.get() == 1);
        }
        // Where features may be on disk, leaving the size out would mean a large cache.
        let is_in_memory = matches!(
            self.features_on,
            Some(FeaturesOn::Cpu | FeaturesOn::Pinned | FeaturesOn::Gpu)
        );
        if is_in_memory && self.cpu_cache_size == Some(0) {
            self.cpu_cache_size = None;
        }
        self
    }

    /// The first of the settings that place training's data for a GPU.
    #[doc(hidden)]
    pub fn gpu_placement(&self) -> Option<SettingValue> {
        if let Some(place @ (FeaturesOn::Pinned | FeaturesOn::Gpu)) = self.features_on {
            return Some(SettingValue::new("features_on", place));
        }
        if let Some(place @ (GraphOn::Pinned | GraphOn::Gpu)) = self.graph_on {
            return Some(SettingValue::new("graph_on", place));
        }
        SettingValue::first_given([
            ("gpu_cache_size", self.gpu_cache_size.is_some()),
            ("num_gpu_cached_edges", self.num_gpu_cached_edges.is_some()),
            ("gpu_graph_caching_threshold", self.gpu_graph_caching_threshold.is_some()),
        ])
    }

    /// The first of the settings of the cache in front of the disk.
    pub(crate) fn disk_cache_setting(&self) -> Option<SettingValue> {
        SettingValue::first_given([
            ("cpu_cache_size", self.cpu_cache_size.is_some()),
            ("cache_policy", self.cache_policy.is_some()),
        ])
    }
}
