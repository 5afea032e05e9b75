//! How much more memory this process may take.

use std::fs;
use std::path::Path;

use graphmill_cluster::{ControlGroups, physical_memory};
use graphmill_dataset::Dataset;
use rustix::process::{Resource, getrlimit};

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
}

/// What bounds the memory of a process.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Limit {
    /// The budget that the user gave.
    Budget,
    /// Its control group.
    Container,
    /// The memory that is available.
    Machine,
    /// Its own limit on addresses.
    Addresses,
    /// Its own limit on data.
    Data,
}

impl Limit {
    /// Completes "... leaves". `spell` turns the name of a setting into a front's own.
    pub fn describe(self, spell: fn(&str) -> String) -> String {
        match self {
            Self::Budget => spell("memory"),
            Self::Container => "the container's limit".into(),
            Self::Machine => "the machine".into(),
            Self::Addresses => "the process's limit on addresses (ulimit -v)".into(),
            Self::Data => "the process's limit on data (ulimit -d)".into(),
        }
    }
}

/// An amount of memory, and what bounds it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Spare {
    /// What can still be allocated.
    pub bytes: u64,
    /// The tightest of the limits.
    pub limit: Limit,
}

/// The number after `key` in a file of the kernel's, in bytes.
fn field(text: &str, key: &str) -> Option<u64> {
    let mut words = text
        .lines()
        .map(str::split_whitespace)
        .find_map(|mut words| (words.next()? == key).then_some(words))?;
    let number: u64 = words.next()?.parse().ok()?;
    Some(if words.next() == Some("kB") { number << 10 } else { number })
}

fn read(path: impl AsRef<Path>) -> String {
    fs::read_to_string(path).unwrap_or_default()
}

/// What the tightest of `budget`, the process's limits, its container and the machine leaves, if
/// the files `mapped` are to stay in memory too. The system can drop those, so the edges are never
/// given more than half, and something is always left to work in. The ranks on a machine get
/// equal shares of it.
pub fn spare_memory(budget: Option<u64>, mapped: Footprint) -> Spare {
    let status = read("/proc/self/status");
    let own = |key| field(&status, key).unwrap_or(0);
    let beside_files = |bytes: u64, copies: u64| {
        let beside_edges = bytes - (copies * mapped.topology).min(bytes / 2);
        beside_edges.saturating_sub(copies * mapped.features).max(bytes / 16)
    };
    let share = |bytes| beside_files(bytes, mapped.copies) / mapped.ranks;
    let limit =
        |resource, key| getrlimit(resource).current.map(|limit| limit.saturating_sub(own(key)));
    let machine = if cfg!(target_os = "macos") {
        // macOS keeps its memory full, so three quarters of all of it stands for what is available.
        physical_memory().map(|bytes| bytes / 4 * 3)
    } else {
        field(&read("/proc/meminfo"), "MemAvailable:")
    };
    let container = ControlGroups::of_this_process().memory_left();
    let bounds = [
        (budget.map(|it| beside_files(it, 1).saturating_sub(own("RssAnon:"))), Limit::Budget),
        (limit(Resource::Data, "VmData:"), Limit::Data),
        (limit(Resource::As, "VmSize:"), Limit::Addresses),
        (container.map(share), Limit::Container),
        (machine.map(share).or(Some(u64::MAX)), Limit::Machine),
    ];
    bounds
        .into_iter()
        .filter_map(|(bytes, limit)| Some(Spare { bytes: bytes?, limit }))
        .min()
        .expect("the last is there")
}

#[cfg(all(test, target_os = "linux"))]
mod tests {
    use super::*;

    /// A container may show less in `/proc/meminfo` than the machine has.
    #[test]
    fn physical_memory_is_counted_in_bytes() {
        let total = field(&read("/proc/meminfo"), "MemTotal:").unwrap();
        assert!((total..1024 * total).contains(&physical_memory().unwrap()));
    }
}
