//! Finding NVIDIA's libraries: in a toolkit, or in the wheels that torch or our extra installs.

use std::borrow::Cow;
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::{env, fs};

use libloading::Library;

use crate::runtime::lock;

/// The major versions of CUDA that work, the preferred one first.
pub const MAJOR_VERSIONS: [i32; 2] = [13, 12];

/// The folders of libraries of the Python that runs this, if one does.
static OF_PYTHON: Mutex<Vec<PathBuf>> = Mutex::new(Vec::new());

/// Names the folders from which torch, in this process, takes or would take NVIDIA's libraries.
///
/// They are searched before all others. A process has one library of each name, so another version
/// of cuBLAS from a toolkit would be mixed with torch's, and break both.
pub fn prefer_cuda_libraries_in(folders: Vec<PathBuf>) {
    *lock(&OF_PYTHON) = folders;
}

/// The entries of a folder in order, or none if it cannot be read.
fn entries(folder: &Path) -> Vec<PathBuf> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    let mut paths: Vec<_> = entries.map(|entry| entry.path()).collect();
    paths.sort();
    paths
}

fn file_name(path: &Path) -> Cow<'_, str> {
    path.file_name().unwrap_or_default().to_string_lossy()
}

fn prefixes<const N: usize>(variables: [&str; N]) -> Vec<PathBuf> {
    let values = variables.into_iter().filter_map(env::var_os);
    values.filter(|value| !value.is_empty()).map(PathBuf::from).collect()
}

fn toolkit_folders(toolkits: &[PathBuf]) -> Vec<PathBuf> {
    toolkits.iter().flat_map(|toolkit| [toolkit.join("lib64"), toolkit.join("lib")]).collect()
}

/// CUDA 13's wheels share `nvidia/cu13/lib`, and CUDA 12's each have a folder like it.
fn wheel_folders(packages: &[PathBuf]) -> Vec<PathBuf> {
    packages.iter().flat_map(|package| entries(package)).map(|wheel| wheel.join("lib")).collect()
}

/// The wheels and libraries of the active environment, for a program that Python did not start.
fn environment_folders() -> Vec<PathBuf> {
    let environments = prefixes(["VIRTUAL_ENV", "CONDA_PREFIX"]);
    let pythons = environments.iter().flat_map(|prefix| entries(&prefix.join("lib")));
    let pythons = pythons.filter(|it| file_name(it).starts_with("python"));
    let packages: Vec<_> = pythons.map(|python| python.join("site-packages/nvidia")).collect();
    [wheel_folders(&packages), toolkit_folders(&environments)].concat()
}

/// Where a library with one of these file names may be, the preferred place first: this process's
/// Python, a toolkit that a variable names, the active environment, the loader's own path, and the
/// usual toolkits.
pub fn candidates(names: &[String]) -> Vec<PathBuf> {
    let within = |folders: Vec<PathBuf>| -> Vec<PathBuf> {
        let paths = names.iter().flat_map(|name| folders.iter().map(move |it| it.join(name)));
        paths.filter(|path| path.is_file()).collect()
    };
    [
        within(lock(&OF_PYTHON).clone()),
        within(toolkit_folders(&prefixes(["CUDA_PATH", "CUDA_HOME"]))),
        within(environment_folders()),
        names.iter().map(PathBuf::from).collect(),
        within(toolkit_folders(&["/usr/local/cuda".into(), "/opt/cuda".into()])),
    ]
    .concat()
}

/// The files beside a library that it loads by name. Some wheels do not tell the loader to look there.
fn companions(library: &Path) -> Vec<PathBuf> {
    let name = file_name(library);
    let start = match name.split_once(".so.") {
        Some(("libnvrtc", major)) => format!("libnvrtc-builtins.so.{major}"),
        Some(("libcublas", major)) => format!("libcublasLt.so.{major}"),
        _ => return Vec::new(),
    };
    let mut files = library.parent().map(entries).unwrap_or_default();
    files.retain(|file| file_name(file).starts_with(&start));
    files
}

/// Loads a library for good: NVIDIA's leave threads and handlers behind, and cannot be unloaded.
fn load(path: &Path) -> Result<&'static Library, libloading::Error> {
    for companion in companions(path) {
        load(&companion)?;
    }
    // SAFETY: These are NVIDIA's own libraries, whose initialisers ask nothing of the process.
    let library = unsafe { Library::new(path) }?;
    Ok(Box::leak(Box::new(library)))
}

/// A function of `library`.
///
/// # Safety
/// `F` must be the type of a pointer to that function.
pub unsafe fn function<F: Copy>(library: &Library, name: &str) -> Result<F, String> {
    // SAFETY: The caller vouches for the type, and the library is never unloaded.
    let found = unsafe { library.get::<F>(name) };
    found.map(|symbol| *symbol).map_err(|_| format!("it has no {name}"))
}

/// What `open` makes of the first of the `candidates` that it takes, or else why each was passed over.
/// A bare name that the loader does not know is not mentioned.
pub fn first_usable<T>(
    candidates: Vec<PathBuf>,
    mut open: impl FnMut(&'static Library, &Path) -> Result<T, String>,
) -> Result<T, Vec<String>> {
    let mut refusals = Vec::new();
    for path in candidates {
        let refusal = match load(&path).map(|library| open(library, &path)) {
            Ok(Ok(opened)) => return Ok(opened),
            Ok(Err(reason)) => reason,
            Err(_) if path.components().count() == 1 => continue,
            Err(error) => std::error::Error::source(&error).unwrap_or(&error).to_string(),
        };
        let refusal = format!("{} cannot be used ({refusal})", path.display());
        if !refusals.contains(&refusal) {
            refusals.push(refusal);
        }
    }
    Err(refusals)
}
