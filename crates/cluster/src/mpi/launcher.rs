//! What the launcher's environment variables say about this process.

/// The program that started the copies.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Launcher {
    OpenMpi,
    /// The mpiexec of MPICH and its relatives, such as Intel MPI.
    Hydra,
    /// Slurm's, or another that serves any MPI.
    Scheduler,
    Torchrun,
}

impl Launcher {
    pub fn name(self) -> &'static str {
        match self {
            Self::OpenMpi => "Open MPI's mpiexec",
            Self::Hydra => "the mpiexec of MPICH or Intel MPI",
            Self::Scheduler => "srun or a similar launcher",
            Self::Torchrun => "torchrun",
        }
    }
}

/// One of several copies.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Launch {
    pub launcher: Launcher,
    pub rank: usize,
    pub size: usize,
}

impl Launch {
    pub fn of_this_process() -> Option<Self> {
        Self::from_variables(|name| std::env::var(name).ok())
    }

    fn from_variables(variable: impl Fn(&str) -> Option<String>) -> Option<Self> {
        let number = |name| variable(name)?.trim().parse().ok();
        let read = |launcher, rank, size| {
            Some(Self { launcher, rank: number(rank)?, size: number(size)? })
        };
        let torch = read(Launcher::Torchrun, "RANK", "WORLD_SIZE").filter(|it| it.size > 1);
        // The real torchrun is the innermost launcher; the same variables set by hand are not.
        if torch.is_some() && variable("TORCHELASTIC_RUN_ID").is_some() {
            return torch;
        }
        let hydra = variable("MPI_LOCALNRANKS").is_some();
        let pmi = if hydra { Launcher::Hydra } else { Launcher::Scheduler };
        read(Launcher::OpenMpi, "OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE")
            .or_else(|| read(pmi, "PMI_RANK", "PMI_SIZE"))
            // Not SLURM_NTASKS, which the one process of an sbatch script has too.
            .or_else(|| read(Launcher::Scheduler, "SLURM_PROCID", "SLURM_STEP_NUM_TASKS"))
            .filter(|it| it.size > 1)
            .or(torch)
    }
}

/// This process's rank and the number of copies, if a launcher started several. Loads nothing.
pub fn launched_copies() -> Option<(usize, usize)> {
    Launch::of_this_process().map(|it| (it.rank, it.size))
}

/// Whether a launcher started this process, be it as the only copy.
pub fn is_launched() -> bool {
    let sizes = ["OMPI_COMM_WORLD_SIZE", "PMI_SIZE", "SLURM_STEP_NUM_TASKS"];
    launched_copies().is_some() || sizes.iter().any(|name| std::env::var_os(name).is_some())
}

#[cfg(test)]
mod tests {
    use super::Launcher::*;
    use super::*;

    #[test]
    fn the_innermost_launcher_counts() {
        let srun = "SLURM_PROCID=2 SLURM_NTASKS=3 SLURM_STEP_NUM_TASKS=3";
        let hydra = "PMI_RANK=1 PMI_SIZE=4 MPI_LOCALNRANKS=2";
        let torch = "RANK=5 WORLD_SIZE=8";
        for (variables, expected) in [
            ("", None),
            ("SLURM_PROCID=0 SLURM_NTASKS=8", None),
            ("SLURM_PROCID=0 SLURM_NTASKS=8 SLURM_STEP_NUM_TASKS=1", None),
            ("RANK=0 WORLD_SIZE=1 TORCHELASTIC_RUN_ID=a", None),
            ("PMI_RANK=x PMI_SIZE=", None),
            (&format!("{srun} PMI_RANK=0 PMI_SIZE=1"), None),
            (srun, Some((Scheduler, 2, 3))),
            (&format!("{srun} PMI_RANK=2 PMI_SIZE=3"), Some((Scheduler, 2, 3))),
            (&format!("{srun} {hydra}"), Some((Hydra, 1, 4))),
            (
                &format!("{srun} OMPI_COMM_WORLD_RANK=0 OMPI_COMM_WORLD_SIZE=2"),
                Some((OpenMpi, 0, 2)),
            ),
            (torch, Some((Torchrun, 5, 8))),
            (&format!("{hydra} {torch}"), Some((Hydra, 1, 4))),
            (&format!("{srun} {torch} TORCHELASTIC_RUN_ID=a"), Some((Torchrun, 5, 8))),
        ] {
            let launch = Launch::from_variables(|name| {
                let mut pairs = variables.split(' ').filter_map(|it| it.split_once('='));
                pairs.find(|it| it.0 == name).map(|it| it.1.to_owned())
            });
            assert_eq!(launch.map(|it| (it.launcher, it.rank, it.size)), expected, "{variables}");
        }
    }
}
