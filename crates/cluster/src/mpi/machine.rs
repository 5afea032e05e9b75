//! How the ranks on one machine share its cores.

use std::collections::HashMap;
use std::fs;
use std::path::Path;

use serde::{Deserialize, Serialize};

use super::system::host_name;

/// A rank's place on its machine.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Machine {
    /// Its number among the ranks on the machine.
    pub rank: usize,
    /// The number of ranks on the machine.
    pub size: usize,
    /// Its share of the cores, at least 1.
    pub threads: usize,
}

/// Where a rank runs, and what it may use there.
#[derive(Default, Serialize, Deserialize)]
pub struct Seat {
    pub host: String,
    /// Tells apart machines that have the same name.
    boot: String,
    cpus: Vec<usize>,
    /// The control groups that limit it, each with the cores that it allows.
    quotas: Vec<(String, f64)>,
}

impl Seat {
    pub fn of_this_process() -> Self {
        let all = || (0..std::thread::available_parallelism().map_or(1, usize::from)).collect();
        Self {
            host: host_name(),
            boot: read("/proc/sys/kernel/random/boot_id"),
            cpus: allowed_cpus(&read("/proc/self/status")).unwrap_or_else(all),
            quotas: quotas(&read("/proc/self/cgroup"), "/sys/fs/cgroup".as_ref()),
        }
    }
}

/// The place of each rank, given the seats of all.
pub fn share_out(seats: &[Seat]) -> Vec<Machine> {
    #[derive(Default)]
    struct Users<'a> {
        ranks: Vec<usize>,
        of_cpu: HashMap<usize, f64>,
        of_group: HashMap<&'a str, f64>,
    }
    let mut machines = HashMap::<_, Users>::new();
    for (rank, seat) in seats.iter().enumerate() {
        let users = machines.entry((&seat.host, &seat.boot)).or_default();
        users.ranks.push(rank);
        seat.cpus.iter().for_each(|&cpu| *users.of_cpu.entry(cpu).or_default() += 1.0);
        seat.quotas.iter().for_each(|it| *users.of_group.entry(&it.0).or_default() += 1.0);
    }
    let place = |(rank, seat): (usize, &Seat)| {
        let users = &machines[&(&seat.host, &seat.boot)];
        let cores: f64 = seat.cpus.iter().map(|cpu| 1.0 / users.of_cpu[cpu]).sum();
        let quotas = seat.quotas.iter().map(|(group, cores)| cores / users.of_group[&**group]);
        Machine {
            rank: users.ranks.partition_point(|&other| other < rank),
            size: users.ranks.len(),
            // Six sixths must not round down to nothing.
            threads: ((quotas.fold(cores, f64::min) + 1e-6) as usize).max(1),
        }
    };
    seats.iter().enumerate().map(place).collect()
}

fn read(path: impl AsRef<Path>) -> String {
    fs::read_to_string(path).unwrap_or_default()
}

fn allowed_cpus(status: &str) -> Option<Vec<usize>> {
    let list = status.lines().find_map(|it| it.strip_prefix("Cpus_allowed_list:"))?;
    let mut cpus = Vec::new();
    for range in list.trim().split(',') {
        let (first, last) = range.split_once('-').unwrap_or((range, range));
        cpus.extend(first.parse::<usize>().ok()?..=last.parse().ok()?);
    }
    Some(cpus)
}

/// The quotas of the process's control groups and of those above them, in either version.
fn quotas(membership: &str, root: &Path) -> Vec<(String, f64)> {
    let mut quotas = Vec::new();
    for line in membership.lines() {
        let [_, controllers, group] = line.splitn(3, ':').collect::<Vec<_>>()[..] else { continue };
        let (root, files): (_, &[_]) = match controllers {
            "" => (root.to_owned(), &["cpu.max"]),
            _ if controllers.split(',').any(|it| it == "cpu") => {
                (root.join("cpu"), &["cpu.cfs_quota_us", "cpu.cfs_period_us"])
            }
            _ => continue,
        };
        for group in Path::new(group.trim_start_matches('/')).ancestors() {
            let folder = root.join(group);
            let text: String = files.iter().map(|it| read(folder.join(it)) + " ").collect();
            let numbers: Vec<_> = text.split_whitespace().map(str::parse::<u64>).collect();
            if let [Ok(quota), Ok(period @ 1..)] = numbers[..] {
                quotas.push((folder.display().to_string(), quota as f64 / period as f64));
            }
        }
    }
    quotas
}

#[cfg(test)]
mod tests {
    use super::*;

    fn seat(host: &str, cpus: &str, quota: Option<(&str, f64)>) -> Seat {
        Seat {
            host: host.into(),
            boot: String::new(),
            cpus: allowed_cpus(&format!("Name:\tx\nCpus_allowed_list:\t{cpus}\n")).unwrap(),
            quotas: quota.into_iter().map(|it| (it.0.into(), it.1)).collect(),
        }
    }

    fn threads(seats: &[Seat]) -> Vec<usize> {
        share_out(seats).iter().map(|it| it.threads).collect()
    }

    #[test]
    fn bindings_are_kept_and_shared_cores_divided() {
        let free = |cpus| seat("a", cpus, None);
        assert_eq!(threads(&["0-11"; 6].map(free)), [2; 6]);
        assert_eq!(threads(&["0-1"; 3].map(free)), [1; 3]);
        assert_eq!(threads(&["0-3,8", "4-7", "4-7"].map(free)), [5, 2, 2]);
        let groups = [("job", 6.0), ("job", 6.0), ("own", 4.5)];
        assert_eq!(threads(&groups.map(|it| seat("a", "0-63", Some(it)))), [3, 3, 4]);
    }

    #[test]
    fn ranks_are_numbered_on_each_machine() {
        let places = share_out(&["a", "b", "a"].map(|host| seat(host, "0-7", None)));
        let places: Vec<_> = places.iter().map(|it| (it.rank, it.size, it.threads)).collect();
        assert_eq!(places, [(0, 2, 4), (0, 1, 8), (1, 2, 4)]);
    }

    #[test]
    fn quotas_are_read_in_either_version() {
        let root = tempfile::tempdir().unwrap();
        for (name, text) in [
            ("job/cpu.max", "250000 100000\n"),
            ("job/step/cpu.max", "max 100000\n"),
            ("cpu/cpu.cfs_quota_us", "50000\n"),
            ("cpu/cpu.cfs_period_us", "100000\n"),
            ("cpu/x/cpu.cfs_quota_us", "-1\n"),
            ("cpu/x/cpu.cfs_period_us", "100000\n"),
        ] {
            fs::create_dir_all(root.path().join(name).parent().unwrap()).unwrap();
            fs::write(root.path().join(name), text).unwrap();
        }
        let cores = |text| quotas(text, root.path()).iter().map(|it| it.1).collect::<Vec<_>>();
        assert_eq!(cores("0::/job/step\n"), [2.5]);
        assert_eq!(cores("3:cpuset:/job\n2:cpu,cpuacct:/x\n"), [0.5]);
    }
}
