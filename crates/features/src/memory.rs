//! How much more memory this process may take.

use std::fs;
use std::path::Path;

use graphmill_cluster::{ControlGroups, physical_memory};
use rustix::process::{Resource, getrlimit};

use crate::Footprint;

/// An amount of memory, and what bounds it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Spare {
    /// What can still be allocated.
    pub bytes: u64,
    /// Completes "... leaves".
    pub bound: &'static str,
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
        (budget.map(|it| beside_files(it, 1).saturating_sub(own("RssAnon:"))), "--memory"),
        (limit(Resource::Data, "VmData:"), "the process's limit on data (ulimit -d)"),
        (limit(Resource::As, "VmSize:"), "the process's limit on addresses (ulimit -v)"),
        (container.map(share), "the container's limit"),
        (machine.map(share).or(Some(u64::MAX)), "the machine"),
    ];
    bounds
        .into_iter()
        .filter_map(|(bytes, bound)| Some(Spare { bytes: bytes?, bound }))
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
