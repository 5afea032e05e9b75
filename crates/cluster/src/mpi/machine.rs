//! How the ranks on one machine share its cores.

use std::collections::HashMap;
use std::fs;
use std::path::Path;

use serde::{Deserialize, Serialize};

use super::launcher::ranks_on_machine;
use super::system::host_name;
use crate::control_groups::{ControlGroups, CpuQuota};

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
    quotas: Vec<CpuQuota>,
}

impl Seat {
    pub fn of_this_process() -> Self {
        let all = || (0..std::thread::available_parallelism().map_or(1, usize::from)).collect();
        Self {
            host: host_name(),
            boot: read("/proc/sys/kernel/random/boot_id"),
            cpus: allowed_cpus(&read("/proc/self/status")).unwrap_or_else(all),
            quotas: ControlGroups::of_this_process().cpu_quotas(),
        }
    }

    /// Its cores as one of `ranks` on a machine with that many `cores`, when the seats of the others
    /// are not known. They are taken to be under the same quotas.
    fn even_share(&self, cores: usize, ranks: usize) -> usize {
        let for_all = self.quotas.iter().map(|it| it.cores).fold(cores as f64, f64::min);
        (for_all as usize / ranks).min(self.cpus.len()).max(1)
    }
}

/// This process's share of its machine's cores, found without joining a job.
pub fn share_of_cores() -> usize {
    let seat = Seat::of_this_process();
    let online = cpu_list(&read("/sys/devices/system/cpu/online"));
    let cores = online.map_or(seat.cpus.len(), |cpus| cpus.len());
    seat.even_share(cores, ranks_on_machine().unwrap_or(1))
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
        seat.quotas.iter().for_each(|it| *users.of_group.entry(&it.group).or_default() += 1.0);
    }
    let place = |(rank, seat): (usize, &Seat)| {
        let users = &machines[&(&seat.host, &seat.boot)];
        let cores: f64 = seat.cpus.iter().map(|cpu| 1.0 / users.of_cpu[cpu]).sum();
        let quotas = seat.quotas.iter().map(|it| it.cores / users.of_group[&*it.group]);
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
    cpu_list(status.lines().find_map(|it| it.strip_prefix("Cpus_allowed_list:"))?)
}

/// Parses a list such as "0-3,8".
fn cpu_list(list: &str) -> Option<Vec<usize>> {
    let mut cpus = Vec::new();
    for range in list.trim().split(',') {
        let (first, last) = range.split_once('-').unwrap_or((range, range));
        cpus.extend(first.parse::<usize>().ok()?..=last.parse().ok()?);
    }
    Some(cpus)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn seat(host: &str, cpus: &str, quota: Option<(&str, f64)>) -> Seat {
        Seat {
            host: host.into(),
            boot: String::new(),
            cpus: allowed_cpus(&format!("Name:\tx\nCpus_allowed_list:\t{cpus}\n")).unwrap(),
            quotas: quota
                .into_iter()
                .map(|(group, cores)| CpuQuota { group: group.into(), cores })
                .collect(),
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
    fn a_share_outside_a_job_keeps_to_the_binding_and_the_quota() {
        let share = |cpus, quota: Option<f64>, ranks| {
            seat("a", cpus, quota.map(|cores| ("job", cores))).even_share(64, ranks)
        };
        assert_eq!(share("0-63", None, 4), 16);
        assert_eq!(share("0-2", None, 4), 3);
        assert_eq!(share("0-63", Some(2.5), 1), 2);
        assert_eq!(share("0-63", Some(8.0), 4), 2);
        assert_eq!(share("0-63", Some(0.5), 4), 1);
    }
}
