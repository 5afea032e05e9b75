//! Each launcher's copies are recognised, and get the MPI library that belongs to them.

use std::process::Command;

use graphmill_testing::Papers;
use graphmill_testing::mpi::Launcher;

use crate::sandbox::{PROGRAM, Sandbox};

const TRAIN: &str = "train data --epochs 1 --hidden 8";
/// What `srun -n 4 --pty bash` leaves in the shell that has the terminal.
const SRUN_SHELL: [(&str, &str); 3] =
    [("SLURM_PROCID", "0"), ("SLURM_STEP_NUM_TASKS", "4"), ("SLURM_PTY_PORT", "1")];

/// Whether `command` succeeded, and all that it printed.
fn run(command: &mut Command) -> (bool, String) {
    let output = command.output().unwrap();
    (output.status.success(), String::from_utf8([output.stdout, output.stderr].concat()).unwrap())
}

#[test]
#[ignore = "needs MPI"]
fn copies_that_are_given_a_rank_but_no_size_form_one_job() {
    for mpi in Launcher::stating_no_size() {
        let sandbox = Sandbox::with(&Papers::new(100));
        let printed = sandbox.ok_on(&mpi, 2, &format!("{TRAIN} --timeout 100"));
        let ranks: Vec<_> = printed.epochs().iter().map(|it| &it["ranks"]).collect();
        assert_eq!(ranks, [2], "{mpi:?}");
    }
}

#[test]
#[ignore = "needs MPI"]
fn copies_that_are_given_no_size_do_not_each_import() {
    for mpi in Launcher::stating_no_size() {
        let sandbox = Sandbox::new();
        let outcome = mpi.start(2, &sandbox.command("import demo --out data")).finish();
        assert!(outcome.stderr.contains("2 copies were started"), "{outcome:?}");
        assert!(outcome.status != Some(0) && !sandbox.path("data").exists(), "{outcome:?}");
    }
}

#[test]
#[ignore = "needs MPI"]
fn the_only_copy_of_a_launcher_that_gives_no_size_runs_one_command_after_another() {
    for mpi in Launcher::stating_no_size() {
        let sandbox = Sandbox::with(&Papers::new(100));
        let script = format!("\"$0\" partition data --parts 2 --out parts && \"$0\" {TRAIN}");
        let mut command = sandbox.program("sh");
        command.args(["-c", &script, &PROGRAM]);
        let outcome = mpi.start(1, &command).finish();
        assert_eq!(outcome.status, Some(0), "{outcome:?}");
    }
}

#[test]
#[ignore = "needs MPI"]
fn a_rank_of_pals_that_mpi_does_not_see_does_not_train_alone() {
    let mpi = Launcher::mpich();
    let sandbox = Sandbox::with(&Papers::new(100));
    let mut command = sandbox.command(TRAIN);
    command.env_remove("PMI_RANK").env_remove("PMI_SIZE").env_remove("PMI_FD");
    let outcome = mpi.start(1, command.env("PALS_RANKID", "1")).finish();
    assert_ne!(outcome.status, Some(0), "{outcome:?}");
    for cause in ["as rank 1, but", "sees rank 0 of 1", "`unset PALS_RANKID`"] {
        assert!(outcome.stderr.contains(cause), "{outcome:?}");
    }
}

#[test]
#[ignore = "needs MPI"]
fn copies_of_srun_name_the_variables_that_make_them_copies() {
    let sandbox = Sandbox::with(&Papers::new(100));
    let mpi = Launcher::mpich();
    for words in ["import demo --out other", TRAIN] {
        let mut command = sandbox.command(words);
        command.env_remove("PMI_RANK").env_remove("PMI_SIZE").env_remove("PMI_FD");
        // Without its port, so that it makes no difference whether the tests have a terminal.
        command.envs(SRUN_SHELL).env_remove("SLURM_PTY_PORT");
        let outcome = mpi.start(1, &command).finish();
        assert_ne!(outcome.status, Some(0), "{outcome:?}");
        assert!(outcome.stderr.contains("`unset SLURM_STEP_NUM_TASKS`"), "{outcome:?}");
    }
}

#[cfg(target_os = "linux")]
mod linux {
    use std::fs;
    use std::os::unix::fs::symlink;

    use super::*;

    /// Runs `words` in a shell that leads a new session with a terminal, as `srun --pty` makes
    /// one. The shell's option `-m` gives it the job control that it has at a prompt.
    fn in_terminal(sandbox: &Sandbox, option: &str, words: &str) -> (bool, String) {
        let shell = format!("exec sh {option} -c '\"$PROGRAM\" {words}; exit $?'");
        let mut command = sandbox.program("script");
        command.args(["-qec", &shell, "/dev/null"]).env("SHELL", "/bin/sh");
        run(command.env("PROGRAM", &*PROGRAM).env("GRAPHMILL_MPI_LIB", "/none").envs(SRUN_SHELL))
    }

    #[test]
    fn a_command_typed_into_the_shell_of_srun_runs_alone() {
        let sandbox = Sandbox::with(&Papers::new(100));
        for words in ["import demo --out other", TRAIN] {
            let (is_ok, printed) = in_terminal(&sandbox, "-m", words);
            assert!(is_ok, "{printed}");
        }
    }

    #[test]
    fn a_script_that_srun_runs_on_a_terminal_is_still_one_of_several_copies() {
        let (is_ok, printed) = in_terminal(&Sandbox::new(), "+m", "import demo --out data");
        assert!(!is_ok && printed.contains("4 copies"), "{printed}");
    }

    /// Makes the sandbox's folder `site` hold MPICH's library as `name`. Returns a `doctor` that
    /// has that folder on the loader's path, and pip's MPICH as the active environment.
    fn doctor_at_site(sandbox: &Sandbox, mpi: &Launcher, name: &str) -> Command {
        let library = mpi.library("mpi", 12);
        fs::create_dir(sandbox.path("site")).unwrap();
        symlink(&library, sandbox.path("site").join(name)).unwrap();
        // The library finds what it needs in a folder beside it.
        symlink(library.with_file_name("mpich"), sandbox.path("site/mpich")).unwrap();
        let mut command = sandbox.command("doctor");
        command.env("LD_LIBRARY_PATH", sandbox.path("site")).env_remove("GRAPHMILL_MPI_LIB");
        command.env("VIRTUAL_ENV", mpi.mpiexec.ancestors().nth(2).unwrap());
        command
    }

    #[test]
    #[ignore = "needs MPI"]
    fn under_srun_the_sites_library_wins_over_that_of_pip() {
        let mpi = Launcher::mpich();
        for (name, shown) in
            [("libmpi_cray.so.12", "(libmpi_cray.so.12)"), ("libmpi.so.12", "site/libmpi.so.12)")]
        {
            let sandbox = Sandbox::new();
            let mut command = doctor_at_site(&sandbox, &mpi, name);
            let (_, printed) =
                run(command.env("SLURM_PROCID", "0").env("SLURM_STEP_NUM_TASKS", "2"));
            assert!(printed.contains(shown), "{printed}");
        }
    }

    #[test]
    #[ignore = "needs MPI"]
    fn a_launchers_library_on_the_loaders_path_wins_over_that_of_pip() {
        let mpi = Launcher::mpich();
        let sandbox = Sandbox::new();
        let doctor = doctor_at_site(&sandbox, &mpi, "libmpi.so.12");
        // A shell stands in for a distribution's launcher, which has no library in `../lib`.
        fs::create_dir(sandbox.path("bin")).unwrap();
        let launcher = sandbox.path("bin/hydra_pmi_proxy");
        // Copied by another process, since a file that a forked test holds open cannot be run.
        assert!(run(Command::new("cp").arg("/bin/sh").arg(&launcher)).0);
        let mut command = sandbox.program(launcher.to_str().unwrap());
        command.envs(doctor.get_envs().filter_map(|(name, value)| Some((name, value?))));
        command.envs([("PMI_RANK", "0"), ("PMI_SIZE", "2"), ("MPI_LOCALNRANKS", "2")]);
        let (_, printed) = run(command.args(["-c", "\"$0\" doctor; exit", &PROGRAM]));
        assert!(printed.contains("(libmpi.so.12)"), "{printed}");
    }
}
