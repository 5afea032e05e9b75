//! The limits that Linux's control groups put on this process, in either version of them.
//!
//! Containers, systemd and Slurm all set their limits there. A limit may be on the process's own
//! group or on any group above it.

use std::fs;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

/// The groups that a process is in.
pub struct ControlGroups {
    /// As in `/proc/self/cgroup`: a line `number:controllers:path` per hierarchy.
    membership: String,
    /// Where the hierarchies are mounted.
    root: PathBuf,
}

/// The processor time that a group allows all its processes together.
#[derive(Serialize, Deserialize)]
pub(crate) struct CpuQuota {
    /// The group's folder, which tells whether two processes share the quota.
    pub group: String,
    pub cores: f64,
}

#[derive(Clone, Copy)]
enum Version {
    One,
    Two,
}

struct Group {
    folder: PathBuf,
    version: Version,
}

impl ControlGroups {
    /// Those of this process. On other systems than Linux there are none.
    pub fn of_this_process() -> Self {
        let membership = fs::read_to_string("/proc/self/cgroup").unwrap_or_default();
        Self { membership, root: "/sys/fs/cgroup".into() }
    }

    /// The bytes that the tightest group has left, if any has a limit. The cache of files counts
    /// as free, since the system drops it when it must.
    pub fn memory_left(&self) -> Option<u64> {
        self.with_controller("memory").iter().filter_map(Group::memory_left).min()
    }

    pub(crate) fn cpu_quotas(&self) -> Vec<CpuQuota> {
        self.with_controller("cpu").iter().filter_map(Group::cpu_quota).collect()
    }

    /// The process's own group and all above it, in each hierarchy that may have `controller`.
    ///
    /// Some of these folders may not exist: a container often has its own group mounted as the root.
    fn with_controller(&self, controller: &str) -> Vec<Group> {
        let mut groups = Vec::new();
        for line in self.membership.lines() {
            let fields: Vec<_> = line.splitn(3, ':').collect();
            let [_, controllers, path] = fields[..] else { continue };
            let (mount, version) = if controllers.is_empty() {
                (self.root.clone(), Version::Two)
            } else if controllers.split(',').any(|it| it == controller) {
                (self.root.join(controller), Version::One)
            } else {
                continue;
            };
            let paths = Path::new(path.trim_start_matches('/')).ancestors();
            groups.extend(paths.map(|path| Group { folder: mount.join(path), version }));
        }
        groups
    }
}

impl Group {
    fn read(&self, file: &str) -> String {
        fs::read_to_string(self.folder.join(file)).unwrap_or_default()
    }

    /// Where there is no limit, its file holds "max" or -1, and this gives nothing.
    fn limit(&self, file: &str) -> Option<u64> {
        self.read(file).trim().parse().ok()
    }

    fn memory_left(&self) -> Option<u64> {
        // Above `memory.high` a process is not killed, but is slowed almost to a halt.
        let (limit_files, held_keys): (&[_], _) = match self.version {
            Version::One => (&["memory.limit_in_bytes"], ["total_rss", "total_shmem"]),
            Version::Two => (&["memory.max", "memory.high"], ["anon", "shmem"]),
        };
        let limit = limit_files.iter().filter_map(|file| self.limit(file)).min()?;
        let statistics = self.read("memory.stat");
        let entries = statistics.lines().filter_map(|line| line.split_once(' '));
        let held = entries.filter(|(key, _)| held_keys.contains(key));
        let held_bytes = held.filter_map(|(_, bytes)| bytes.parse::<u64>().ok()).sum();
        Some(limit.saturating_sub(held_bytes))
    }

    fn cpu_quota(&self) -> Option<CpuQuota> {
        let (quota, period) = match self.version {
            Version::One => (self.limit("cpu.cfs_quota_us")?, self.limit("cpu.cfs_period_us")?),
            Version::Two => {
                let text = self.read("cpu.max");
                let (quota, period) = text.trim().split_once(' ')?;
                (quota.parse().ok()?, period.parse().ok()?)
            }
        };
        let group = self.folder.display().to_string();
        (period > 0).then(|| CpuQuota { group, cores: quota as f64 / period as f64 })
    }
}

#[cfg(test)]
mod tests {
    use tempfile::TempDir;

    use super::*;

    fn mount(files: &[(&str, &str)]) -> TempDir {
        let root = tempfile::tempdir().unwrap();
        for (name, text) in files {
            let path = root.path().join(name);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, text).unwrap();
        }
        root
    }

    fn groups(root: &TempDir, membership: &str) -> ControlGroups {
        ControlGroups { membership: membership.into(), root: root.path().into() }
    }

    #[test]
    fn the_tightest_limit_on_memory_counts_in_either_version() {
        let root = mount(&[
            ("job/memory.max", "1000\n"),
            ("job/memory.stat", "anon 300\nfile 650\nanon_thp 7\nshmem 20\n"),
            ("job/step/memory.max", "max\n"),
            ("memory/memory.limit_in_bytes", "500\n"),
            ("memory/memory.stat", "rss 1\ntotal_rss 100\n"),
        ]);
        assert_eq!(groups(&root, "0::/job/step\n").memory_left(), Some(680));
        // In a container, the group's own folder is mounted as the root.
        assert_eq!(groups(&root, "5:cpu:/x\n4:memory:/docker/1\n").memory_left(), Some(400));
        assert_eq!(groups(&root, "0::/\n").memory_left(), None);
    }

    #[test]
    fn memory_high_is_a_limit_with_or_without_memory_max() {
        let root = mount(&[
            ("high/memory.max", "max\n"),
            ("high/memory.high", "600\n"),
            ("high/memory.stat", "anon 100\n"),
            ("both/memory.max", "900\n"),
            ("both/memory.high", "700\n"),
            ("both/inner/memory.max", "200\n"),
            ("both/inner/memory.high", "max\n"),
        ]);
        let left = |membership| groups(&root, membership).memory_left();
        assert_eq!(left("0::/high\n"), Some(500));
        assert_eq!(left("0::/both\n"), Some(700));
        assert_eq!(left("0::/both/inner\n"), Some(200));
    }

    #[test]
    fn cpu_quotas_are_read_in_either_version() {
        let root = mount(&[
            ("job/cpu.max", "250000 100000\n"),
            ("job/step/cpu.max", "max 100000\n"),
            ("cpu/cpu.cfs_quota_us", "50000\n"),
            ("cpu/cpu.cfs_period_us", "100000\n"),
            ("cpu/x/cpu.cfs_quota_us", "-1\n"),
            ("cpu/x/cpu.cfs_period_us", "100000\n"),
        ]);
        let cores = |membership| -> Vec<_> {
            groups(&root, membership).cpu_quotas().iter().map(|it| it.cores).collect()
        };
        assert_eq!(cores("0::/job/step\n"), [2.5]);
        assert_eq!(cores("3:cpuset:/job\n2:cpu,cpuacct:/x\n"), [0.5]);
    }
}
