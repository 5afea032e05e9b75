//! Finding the MPI library that belongs to the launcher.

use std::path::PathBuf;
use std::{env, fs, iter};

use super::Error;
use super::binding::Mpi;
use super::launcher::{Launch, Launcher};

/// Loads the library for `launcher`, without initialising it.
pub fn load_library(launcher: Launcher) -> Result<Mpi, Error> {
    // One that the program has initialised holds the connection to the launcher already.
    let mut loaded = names(Launcher::Scheduler).into_iter().filter_map(|it| Mpi::if_loaded(&it));
    if let Some(mpi) = loaded.find(Mpi::is_initialised) {
        return Ok(mpi);
    }
    if let Some(path) = env::var_os("GRAPHMILL_MPI_LIB").filter(|it| !it.is_empty()) {
        let library = path.to_string_lossy().into_owned();
        return Mpi::load(path.as_ref())
            .map_err(|problem| Error::WrongLibrary { library, problem });
    }
    load_first(&names(launcher), &folders())
        .map_err(|tried| Error::NoLibrary { launcher: launcher.name(), tried })
}

/// The first of `names` that loads, from `folders` or else the system's; or what was tried.
fn load_first(names: &[PathBuf], folders: &[PathBuf]) -> Result<Mpi, Vec<String>> {
    let mut tried = Vec::new();
    let files = folders.iter().flat_map(|folder| names.iter().map(|name| folder.join(name)));
    for path in files.filter(|it| it.exists()).chain(names.iter().cloned()) {
        match Mpi::load(&path) {
            Ok(mpi) => return Ok(mpi),
            Err(problem) => tried.push(problem),
        }
    }
    tried.extend(folders.iter().map(|it| format!("the same names in {}", it.display())));
    Err(tried)
}

/// One line on the library that a job would use. It is loaded, but not initialised.
pub fn describe_library() -> String {
    match load_library(Launch::of_this_process().map_or(Launcher::Scheduler, |it| it.launcher)) {
        Ok(mpi) => format!("{} ({})", mpi.version(), mpi.path),
        Err(Error::NoLibrary { .. }) => {
            "none found; for several ranks, `pip install mpich` or set GRAPHMILL_MPI_LIB".into()
        }
        Err(error) => error.to_string(),
    }
}

fn names(launcher: Launcher) -> Vec<PathBuf> {
    let all = [("mpi", 40), ("mpi", 12), ("mpich", 12), ("mpi_abi", 1)];
    let names = match launcher {
        Launcher::OpenMpi => &[all[0], all[3]],
        Launcher::Hydra => &all[1..],
        Launcher::Scheduler | Launcher::Torchrun => &all,
    };
    let file = |(name, version): &(&str, u32)| match cfg!(target_os = "macos") {
        true => format!("lib{name}.{version}.dylib").into(),
        false => format!("lib{name}.so.{version}").into(),
    };
    names.iter().map(file).collect()
}

/// The library folders of the launcher, of the mpiexec on PATH and of the Python environment.
fn folders() -> Vec<PathBuf> {
    let path = env::var_os("PATH").unwrap_or_default();
    let on_path = env::split_paths(&path).map(|it| it.join("mpiexec")).find(|it| it.is_file());
    // An environment's python is a link out of it, so the name it was called by comes first.
    let called_as = env::args_os().next().and_then(|it| std::path::absolute(it).ok());
    let on_path = on_path.and_then(|it| it.canonicalize().ok());
    let programs = [launcher_program(), on_path, called_as, env::current_exe().ok()];
    let prefixes = programs.iter().flatten().filter_map(|it| Some(it.parent()?.parent()?.into()));
    let environments = ["VIRTUAL_ENV", "CONDA_PREFIX"].into_iter().filter_map(env::var_os);
    let mut folders = Vec::new();
    for prefix in prefixes.chain(environments.map(PathBuf::from)) {
        for folder in ["lib", "lib64", "lib/release"].map(|it| prefix.join(it)) {
            if folder.is_dir() && !folders.contains(&folder) {
                folders.push(folder);
            }
        }
    }
    folders
}

/// The nearest ancestor of this process that is part of an MPI: a script may stand in between.
fn launcher_program() -> Option<PathBuf> {
    let parent = |process: &u32| {
        let status = fs::read_to_string(format!("/proc/{process}/status")).ok()?;
        status.lines().find_map(|it| it.strip_prefix("PPid:"))?.trim().parse().ok()
    };
    let is_launcher = |program: &PathBuf| {
        let name = program.file_name().unwrap_or_default().to_string_lossy();
        ["hydra", "mpiexec", "mpirun", "prte", "orte"].iter().any(|it| name.starts_with(it))
    };
    iter::successors(Some(std::os::unix::process::parent_id()), parent)
        .filter_map(|process| fs::read_link(format!("/proc/{process}/exe")).ok())
        .find(is_launcher)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_search_that_fails_lists_what_it_tried() {
        let folder = tempfile::tempdir().unwrap();
        fs::write(folder.path().join("libbroken.so"), "text").unwrap();
        let names = ["libbroken.so".into(), "libabsent.so".into()];
        let tried = load_first(&names, &[folder.path().into()]).err().unwrap();
        let folder = folder.path().to_str().unwrap();
        let expected = [&format!("{folder}/libbroken.so"), "libbroken.so", "libabsent.so", folder];
        assert_eq!(tried.len(), expected.len());
        assert!(tried.iter().zip(expected).all(|(line, part)| line.contains(part)), "{tried:?}");
    }
}
