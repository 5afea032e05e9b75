//! Copies that do not form one job refuse to run.

use std::process::Command;

use graphmill_testing::mpi::{Launcher, Outcome};

use crate::{assert_all_ended_well, assert_failed_saying, errors, rank, with_each_mpi};

fn without_launcher(variables: &[(&str, &str)]) -> Outcome {
    let output = rank("succeed").envs(variables.iter().copied()).output().unwrap();
    let [stdout, stderr] = [output.stdout, output.stderr].map(|it| String::from_utf8(it).unwrap());
    Outcome { status: output.status.code(), stdout, stderr }
}

#[test]
fn an_sbatch_script_runs_alone_and_loads_no_library() {
    let variables = [("SLURM_PROCID", "0"), ("SLURM_NTASKS", "4"), ("GRAPHMILL_MPI_LIB", "/none")];
    let outcome = without_launcher(&variables);
    assert!(outcome.status == Some(0) && outcome.stdout.contains("alone"), "{outcome:#?}");
}

#[test]
#[ignore = "needs MPI"]
fn torchrun_is_refused_but_not_its_variables_under_mpiexec() {
    let variables = [("RANK", "1"), ("WORLD_SIZE", "2")];
    assert_failed_saying(&without_launcher(&variables), &["torchrun", "mpiexec -n 2"]);
    with_each_mpi(|launcher| {
        assert_all_ended_well(&launcher.start(2, rank("succeed").envs(variables)).finish(), 2);
    });
}

#[test]
fn a_wrong_library_is_named() {
    let no_mpi = if cfg!(target_os = "macos") { "libSystem.B.dylib" } else { "libm.so.6" };
    for (library, problem) in [("/none/libmpi.so", ""), (no_mpi, "no function MPI_Init_thread")] {
        let variables = [("PMI_RANK", "0"), ("PMI_SIZE", "2"), ("GRAPHMILL_MPI_LIB", library)];
        let outcome = without_launcher(&variables);
        assert_failed_saying(&outcome, &["GRAPHMILL_MPI_LIB names", library, problem]);
    }
}

#[test]
#[ignore = "needs MPI"]
fn the_library_of_another_launcher_is_refused() {
    let [mpich, open_mpi] = Launcher::all();
    for (launcher, other, version) in [(&mpich, &open_mpi, 40), (&open_mpi, &mpich, 12)] {
        let (mut command, library) = (rank("succeed"), other.library("mpi", version));
        command.env("GRAPHMILL_MPI_LIB", &library);
        command.env("OMPI_MCA_pml", "ob1").env("OMPI_MCA_btl", "self");
        let outcome = launcher.start(2, &command).finish();
        assert_failed_saying(
            &outcome,
            &[library.to_str().unwrap(), "the library that belongs to the launcher"],
        );
        assert!(!outcome.stdout.contains("ended with"), "{outcome:#?}");
    }
}

#[test]
#[ignore = "needs MPI"]
fn an_srun_that_the_library_does_not_see_is_refused() {
    let mpich = Launcher::mpich();
    let mut command = rank("succeed");
    command.env_remove("PMI_RANK").env_remove("PMI_SIZE").env_remove("PMI_FD");
    command.env("SLURM_PROCID", "1").env("SLURM_STEP_NUM_TASKS", "2");
    let outcome = mpich.start(1, &command).finish();
    assert_failed_saying(&outcome, &["srun", "rank 1 of 2", "sees rank 0 of 1", "--mpi="]);
}

#[test]
#[ignore = "needs MPI"]
fn a_rank_that_never_joins_times_the_start_out() {
    with_each_mpi(|launcher| {
        let outcome =
            launcher.start_each(&[&rank("impatient"), Command::new("sleep").arg("1000")]).finish();
        assert_failed_saying(
            &outcome,
            &["rank 0 (", "not all 2 ranks joined", "--timeout (1.5 s)"],
        );
        assert_eq!(errors(&outcome).len(), 1, "{outcome:#?}");
    });
}

#[test]
#[ignore = "needs MPI"]
fn an_mpi_that_the_program_initialised_is_used_and_left_to_it() {
    for (launcher, version) in [(Launcher::mpich(), 12), (Launcher::open_mpi(), 40)] {
        let mut command = rank("succeed");
        command.env("OWN_MPI", launcher.library("mpi", version));
        let outcome = launcher.start(2, command.env("THREAD_LEVEL", "3")).finish();
        assert_all_ended_well(&outcome, 2);
        let outcome = launcher.start(2, command.env("THREAD_LEVEL", "0")).finish();
        assert_failed_saying(&outcome, &["without MPI_THREAD_MULTIPLE"]);
    }
}
