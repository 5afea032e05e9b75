//! How much more memory this process may take.

use std::fs;
use std::path::Path;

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

/// What the tightest of the process's control groups has left, counting its file cache as free.
/// Containers, systemd and Slurm all set their limits there, at any level.
fn left_in_control_groups(membership: &str, root: &Path) -> Option<u64> {
    let groups =
        membership.lines().filter_map(|line| match line.splitn(3, ':').collect::<Vec<_>>()[..] {
            [_, "", path] => Some((root.to_owned(), path, ["memory.max", "anon", "shmem"])),
            [_, "memory", path] => Some((
                root.join("memory"),
                path,
                ["memory.limit_in_bytes", "total_rss", "total_shmem"],
            )),
            _ => None,
        });
    let left = groups.flat_map(|(root, path, [limit, anonymous, shared])| {
        Path::new(path.trim_start_matches('/')).ancestors().filter_map(move |group| {
            let limit: u64 = read(root.join(group).join(limit)).trim().parse().ok()?;
            let statistics = read(root.join(group).join("memory.stat"));
            Some(limit.saturating_sub(
                [anonymous, shared].iter().filter_map(|key| field(&statistics, key)).sum(),
            ))
        })
    });
    left.min()
}

/// macOS keeps its memory full, so three quarters of all of it stands for what is available.
fn available_on_macos() -> Option<u64> {
    let output =
        std::process::Command::new("/usr/sbin/sysctl").args(["-n", "hw.memsize"]).output().ok()?;
    Some(str::from_utf8(&output.stdout).ok()?.trim().parse::<u64>().ok()? / 4 * 3)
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
        available_on_macos()
    } else {
        field(&read("/proc/meminfo"), "MemAvailable:")
    };
    let container = left_in_control_groups(&read("/proc/self/cgroup"), "/sys/fs/cgroup".as_ref());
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_tightest_control_group_counts_in_either_version() {
        let root = tempfile::tempdir().unwrap();
        for (name, text) in [
            ("job/memory.max", "1000\n"),
            ("job/memory.stat", "anon 300\nfile 650\nanon_thp 7\nshmem 20\n"),
            ("job/step/memory.max", "max\n"),
            ("memory/memory.limit_in_bytes", "500\n"),
            ("memory/memory.stat", "rss 1\ntotal_rss 100\n"),
        ] {
            fs::create_dir_all(root.path().join(name).parent().unwrap()).unwrap();
            fs::write(root.path().join(name), text).unwrap();
        }
        assert_eq!(left_in_control_groups("0::/job/step\n", root.path()), Some(680));
        // In a container, the group's own folder is mounted as the root.
        assert_eq!(
            left_in_control_groups("5:cpu:/x\n4:memory:/docker/1\n", root.path()),
            Some(400)
        );
        assert_eq!(left_in_control_groups("0::/\n", root.path()), None);
    }
}
