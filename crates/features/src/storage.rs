//! Where features are read from, and how much memory that may take.

use std::num::NonZeroU32;
use std::path::PathBuf;

use graphmill_dataset::Dataset;

use crate::{CachePolicy, spare_memory};

/// With less than this beside the data set, batches would push its pages out.
const ROOM_TO_WORK: u64 = 4 << 30;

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

/// Where a command keeps things, and how much memory it may use (`docs/storage.md`). None of it
/// changes a result. Sizes are in bytes.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Storage {
    /// The whole process's budget; by default, what the machine and its limits leave.
    pub memory: Option<u64>,
    /// Where the rows of features are read from.
    pub features_on: Option<FeaturesOn>,
    /// The cache in front of features on disk; by default, most of what training leaves.
    pub cpu_cache_size: Option<u64>,
    /// Which rows that cache keeps.
    pub cache_policy: Option<CachePolicy>,
    /// Where exact inference puts the layers that do not fit in memory; by default, in the cache folder.
    pub temp_dir: Option<PathBuf>,
    /// On parts, each rank's cache of the other ranks' rows; by default, none.
    pub remote_cache_size: Option<u64>,
    /// The most to allocate on a GPU; by default, what is free there.
    pub gpu_memory: Option<u64>,
    /// Where the edges lie while a GPU trains.
    pub graph_on: Option<GraphOn>,
    /// A cache on the GPU, for features that are not there; 0 is none.
    pub gpu_cache_size: Option<u64>,
    /// A cache on the GPU of this many edges, for a pinned graph; 0 is none.
    pub num_gpu_cached_edges: Option<u64>,
    /// How often a node's neighbours are fetched before that cache keeps them; by default, once.
    pub gpu_graph_caching_threshold: Option<NonZeroU32>,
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

    /// The first of the settings that place training's data for a GPU, as its flag.
    #[doc(hidden)]
    pub fn gpu_flag(&self) -> Option<String> {
        let features =
            self.features_on.filter(|it| matches!(it, FeaturesOn::Pinned | FeaturesOn::Gpu));
        let graph = self.graph_on.filter(|it| matches!(it, GraphOn::Pinned | GraphOn::Gpu));
        let caches = [
            ("--gpu-cache-size", self.gpu_cache_size),
            ("--num-gpu-cached-edges", self.num_gpu_cached_edges),
            (
                "--gpu-graph-caching-threshold",
                self.gpu_graph_caching_threshold.map(|it| it.get().into()),
            ),
        ];
        (features.map(|it| format!("--features-on {it}")))
            .or(graph.map(|it| format!("--graph-on {it}")))
            .or(caches.iter().find(|it| it.1.is_some()).map(|it| it.0.into()))
    }
}

/// The policy of the cache in front of `dataset`'s features on disk; or why `storage` cannot be followed.
pub fn choose_policy(storage: &Storage, dataset: &Dataset) -> Result<CachePolicy, String> {
    let asker = match dataset.part().is_some_and(|it| it.count > 1) {
        true => Some("other ranks"),
        false => storage.gpu_cache_size.filter(|&it| it > 0).map(|_| "the GPU's cache"),
    };
    match (storage.cache_policy, asker) {
        (Some(CachePolicy::Lookahead), Some(asker)) => Err(format!(
            "--cache-policy lookahead cannot foresee what {asker} will ask for; choose another"
        )),
        (Some(policy), _) => Ok(policy),
        (None, Some(_)) => Ok(CachePolicy::S3Fifo),
        (None, None) => Ok(CachePolicy::Lookahead),
    }
}

/// The sizes of a data set's parts, in bytes.
#[derive(Clone, Copy, Debug)]
pub struct Footprint {
    /// The edges, labels and ids.
    pub topology: u64,
    /// The features, with a guess for those that will be derived.
    pub features: u64,
    /// The ranks that divide this machine's memory.
    pub ranks: u64,
    /// How many such data sets they map: the same one, or a part each.
    pub copies: u64,
}

impl Footprint {
    /// Nothing at all.
    pub const NONE: Self = Self { topology: 0, features: 0, ranks: 1, copies: 1 };

    /// `derives` says whether node types without features will get their neighbours' mean.
    pub fn of(dataset: &Dataset, derives: bool, ranks_on_machine: usize) -> Self {
        let tables = || dataset.node_types().iter().filter_map(|it| it.features.as_ref());
        let (stored, widest) = (
            tables().map(|it| it.bytes().len() as u64).sum::<u64>(),
            tables().map(|it| it.row_bytes()).max(),
        );
        let bare = dataset.node_types().iter().filter(|it| derives && it.features.is_none());
        let derived: u64 = bare.map(|it| u64::from(it.count) * widest.unwrap_or(0) as u64).sum();
        let (ranks, parts) = (ranks_on_machine as u64, dataset.part().map(|it| it.count as u64));
        Self {
            topology: dataset.bytes() - stored,
            // A part that holds no row is still of a graph with features.
            features: (stored + derived / parts.unwrap_or(1)).max(widest.is_some().into()),
            ranks,
            copies: parts.map_or(1, |_| ranks),
        }
    }

    /// Whether `storage` has the features read from disk; or why it cannot be followed.
    pub fn is_on_disk(self, storage: &Storage) -> Result<bool, String> {
        let cache_flag = storage
            .cpu_cache_size
            .map(|_| "--cpu-cache-size")
            .or(storage.cache_policy.map(|_| "--cache-policy"));
        let (all, wish) =
            (self.topology + self.features, storage.features_on.unwrap_or(FeaturesOn::Auto));
        let is_for_gpu = matches!(wish, FeaturesOn::Pinned | FeaturesOn::Gpu);
        match (if is_for_gpu { FeaturesOn::Cpu } else { wish }, cache_flag) {
            _ if is_for_gpu && self.features == 0 => {
                Err(format!("--features-on {wish} has no effect: the data set has no features"))
            }
            (FeaturesOn::Cpu, Some(flag)) => {
                Err(format!("{flag} is for features on disk, and --features-on is {wish}"))
            }
            (FeaturesOn::Cpu, None) if storage.memory.is_some_and(|budget| budget < all) => {
                let all = graphmill_base::Size(all);
                Err(format!(
                    "--features-on {wish}: the data set takes {all}, which is more than --memory; use disk"
                ))
            }
            (FeaturesOn::Cpu, None) => Ok(false),
            (FeaturesOn::Auto, None) => {
                let (room, spare) =
                    (all.min(ROOM_TO_WORK), |it| spare_memory(it, Self::NONE).bytes);
                let fits_machine = self.copies * all + self.ranks * room <= spare(None);
                Ok(self.features > 0 && !(fits_machine && all + room <= spare(storage.memory)))
            }
            (_, flag) if self.features == 0 => Err(format!(
                "{} has no effect: the data set has no features",
                flag.unwrap_or("--features-on disk")
            )),
            _ if storage.cache_policy.is_some() && storage.cpu_cache_size == Some(0) => {
                Err("--cache-policy needs a --cpu-cache-size above 0".into())
            }
            _ => Ok(true),
        }
    }
}
