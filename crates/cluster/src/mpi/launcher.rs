//! What the launcher's environment variables say about this process.

use std::env;

use super::system::is_started_from_a_prompt;

/// Without these, none of the launchers of MPI jobs is recognised.
const TELLING_VARIABLES: [&str; 6] = [
    "OMPI_COMM_WORLD_RANK",
    "PMI_ID",
    "PMI_RANK",
    "SLURM_STEP_NUM_TASKS",
    "PALS_RANKID",
    "PMIX_RANK",
];

/// Each has the number of copies on this machine. An inner launcher's comes before an outer one's.
const LOCAL_SIZE_VARIABLES: [&str; 5] = [
    "LOCAL_WORLD_SIZE",
    "OMPI_COMM_WORLD_LOCAL_SIZE",
    "MPI_LOCALNRANKS",
    "PALS_LOCAL_SIZE",
    "SLURM_STEP_TASKS_PER_NODE",
];

/// The program that started the copies.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Launcher {
    OpenMpi,
    /// The runtime under Open MPI 5, called by its own name. It serves any MPI that speaks PMIx.
    Prte,
    /// The mpiexec of MPICH and its relatives, such as Intel MPI.
    Hydra,
    /// Slurm's, HPE's PALS, or another that serves any MPI.
    Scheduler,
    Torchrun,
}

impl Launcher {
    pub fn name(self) -> &'static str {
        match self {
            Self::OpenMpi => "Open MPI's mpiexec",
            Self::Prte => "prterun",
            Self::Hydra => "the mpiexec of MPICH or Intel MPI",
            Self::Scheduler => "srun or a similar launcher",
            Self::Torchrun => "torchrun",
        }
    }
}

/// A process that is one of several copies, or may be.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Launch {
    pub launcher: Launcher,
    pub rank: usize,
    /// The number of copies. Some launchers tell it to MPI alone.
    pub size: Option<usize>,
}

impl Launch {
    pub fn of_this_process() -> Option<Self> {
        let launch = Self::from_variables(|name| env::var(name).ok())?;
        (!launch.is_typed_into_srun_shell()).then_some(launch)
    }

    /// `srun -n 4 --pty bash` starts four shells, and only the first has the terminal. A command
    /// typed there inherits the variables of rank 0 of 4, but has no copies.
    ///
    /// `SLURM_PTY_PORT` alone does not show this. It also reaches the real copies of
    /// `srun --pty graphmill`, and those of an `srun` that is typed into such a shell.
    fn is_typed_into_srun_shell(&self) -> bool {
        self.launcher == Launcher::Scheduler
            && self.rank == 0
            && self.size.is_some()
            && env::var_os("SLURM_PTY_PORT").is_some()
            && is_started_from_a_prompt()
    }

    fn from_variables(variable: impl Fn(&str) -> Option<String>) -> Option<Self> {
        let is_set = |name| variable(name).is_some();
        let number = |name| variable(name)?.trim().parse().ok();
        let rank_only = |launcher, rank| Some(Self { launcher, rank: number(rank)?, size: None });
        let with_size = |launcher, rank, size| {
            Some(Self { launcher, rank: number(rank)?, size: Some(number(size)?) })
        };
        let may_have_copies = |launch: &Self| launch.size.is_none_or(|size| size > 1);

        let torch = with_size(Launcher::Torchrun, "RANK", "WORLD_SIZE").filter(may_have_copies);
        // The real torchrun is the innermost launcher; the same variables set by hand are not.
        if torch.is_some() && is_set("TORCHELASTIC_RUN_ID") {
            return torch;
        }
        // An mpiexec may run inside a scheduler's job and pass its variables on, so it comes first.
        let innermost_first = [
            with_size(Launcher::OpenMpi, "OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE"),
            rank_only(Launcher::Hydra, "PMI_ID").filter(|_| is_set("PMI_PORT")),
            with_size(Launcher::Hydra, "PMI_RANK", "PMI_SIZE")
                .filter(|_| is_set("MPI_LOCALNRANKS")),
            rank_only(Launcher::Prte, "PMIX_RANK").filter(|_| is_set("PRTE_LAUNCHED")),
            with_size(Launcher::Scheduler, "PMI_RANK", "PMI_SIZE"),
            // Not SLURM_NTASKS, which the one process of an sbatch script has too.
            with_size(Launcher::Scheduler, "SLURM_PROCID", "SLURM_STEP_NUM_TASKS"),
            rank_only(Launcher::Scheduler, "PALS_RANKID"),
            rank_only(Launcher::Scheduler, "PMIX_RANK"),
            rank_only(Launcher::Scheduler, "PMI_RANK"),
        ];
        // A script for torch may state the size that its launcher does not.
        let with_torchs_size = |launch: Self| {
            let is_same_rank = number("RANK") == Some(launch.rank);
            Self { size: launch.size.or(number("WORLD_SIZE").filter(|_| is_same_rank)), ..launch }
        };
        let innermost = innermost_first.into_iter().flatten().next().map(with_torchs_size);
        innermost.filter(may_have_copies).or(torch)
    }
}

/// This process's rank and the number of copies, if a launcher's variables say that there are
/// several. Loads nothing, and so cannot answer where [`is_size_unstated`].
pub fn launched_copies() -> Option<(usize, usize)> {
    let launch = Launch::of_this_process()?;
    Some((launch.rank, launch.size?))
}

/// The number of copies on this machine, if a launcher's variables say.
pub fn ranks_on_machine() -> Option<usize> {
    LOCAL_SIZE_VARIABLES.into_iter().find_map(|name| {
        let value = env::var(name).ok()?;
        // Slurm lists the count of every machine, as in "4(x2),3".
        let first_number = value.split(|letter: char| !letter.is_ascii_digit()).next()?;
        first_number.parse().ok().filter(|&count| count > 0)
    })
}

/// Whether a launcher gave this process a rank but no number of copies. Only
/// [`World::join`](super::World::join) can then tell whether there are others.
pub fn is_size_unstated() -> bool {
    Launch::of_this_process().is_some_and(|it| it.size.is_none())
}

/// Whether a launcher started this process, be it as the only copy.
pub fn is_launched() -> bool {
    let sizes = ["OMPI_COMM_WORLD_SIZE", "PMI_SIZE", "SLURM_STEP_NUM_TASKS"];
    Launch::of_this_process().is_some() || sizes.iter().any(|name| env::var_os(name).is_some())
}

/// Advice for a process that only inherited a launcher's variables, to end a message with.
pub fn how_to_run_alone() -> String {
    let is_set = |name: &&str| env::var_os(name).is_some();
    let mut names: Vec<_> = TELLING_VARIABLES.into_iter().filter(is_set).collect();
    if is_set(&"RANK") && is_set(&"WORLD_SIZE") {
        names.push("WORLD_SIZE");
    }
    format!("If this is the only copy, `unset {}` lets it run alone", names.join(" "))
}

#[cfg(test)]
mod tests {
    use super::Launcher::*;
    use super::*;

    fn launch_of(variables: &str) -> Option<Launch> {
        Launch::from_variables(|name| {
            let mut pairs = variables.split(' ').filter_map(|it| it.split_once('='));
            pairs.find(|it| it.0 == name).map(|it| it.1.to_owned())
        })
    }

    #[test]
    fn the_innermost_launcher_counts() {
        let srun = "SLURM_PROCID=2 SLURM_NTASKS=3 SLURM_STEP_NUM_TASKS=3";
        let hydra = "PMI_RANK=1 PMI_SIZE=4 MPI_LOCALNRANKS=2";
        let torch = "RANK=5 WORLD_SIZE=8";
        for (variables, expected) in [
            ("", None),
            ("SLURM_PROCID=0 SLURM_NTASKS=8", None),
            ("SLURM_PROCID=0 SLURM_NTASKS=8 SLURM_STEP_NUM_TASKS=1", None),
            ("SLURM_PROCID=0 SLURM_STEP_NUM_TASKS=1 PMIX_RANK=0", None),
            ("RANK=0 WORLD_SIZE=1 TORCHELASTIC_RUN_ID=a", None),
            ("PMI_RANK=x PMI_SIZE=", None),
            ("PALS_RANKID=0 RANK=0 WORLD_SIZE=1", None),
            ("PALS_RANKID=1 RANK=1 WORLD_SIZE=2", Some((Scheduler, 1, 2))),
            (&format!("{srun} PMI_RANK=0 PMI_SIZE=1"), None),
            (srun, Some((Scheduler, 2, 3))),
            (&format!("{srun} PMI_RANK=2 PMI_SIZE=3"), Some((Scheduler, 2, 3))),
            (&format!("{srun} PMIX_RANK=2 PALS_RANKID=2"), Some((Scheduler, 2, 3))),
            (&format!("{srun} {hydra}"), Some((Hydra, 1, 4))),
            (
                &format!("{srun} OMPI_COMM_WORLD_RANK=0 OMPI_COMM_WORLD_SIZE=2"),
                Some((OpenMpi, 0, 2)),
            ),
            (torch, Some((Torchrun, 5, 8))),
            (&format!("{hydra} {torch}"), Some((Hydra, 1, 4))),
            (&format!("{srun} {torch} TORCHELASTIC_RUN_ID=a"), Some((Torchrun, 5, 8))),
        ] {
            let expected =
                expected.map(|(launcher, rank, size)| Launch { launcher, rank, size: Some(size) });
            assert_eq!(launch_of(variables), expected, "{variables}");
        }
    }

    #[test]
    fn a_rank_without_a_size_is_a_launch() {
        // Under Slurm, an mpiexec starts its one helper on each machine through srun.
        let helper = "SLURM_PROCID=0 SLURM_STEP_NUM_TASKS=1";
        for (variables, launcher) in [
            (&*format!("{helper} PMIX_RANK=1 PRTE_LAUNCHED=1"), Prte),
            (&format!("{helper} PMI_ID=1 PMI_PORT=host:1 MPI_LOCALNRANKS=2"), Hydra),
            ("PALS_RANKID=1", Scheduler),
            ("PMIX_RANK=1", Scheduler),
            ("PMI_RANK=1", Scheduler),
        ] {
            let expected = Launch { launcher, rank: 1, size: None };
            assert_eq!(launch_of(variables), Some(expected), "{variables}");
        }
    }
}
