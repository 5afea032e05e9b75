//! Joining the ranks of an MPI job, waiting for them, and ending with them.

use std::io::Write;
use std::path::PathBuf;
use std::sync::Mutex;
use std::sync::mpsc::{RecvTimeoutError, channel};
use std::time::Duration;

use graphmill_batches::arrays::LoaderJob;
use pyo3::exceptions::{PyRuntimeError, PyValueError};
use pyo3::prelude::*;

use crate::calls::{SIGNAL_INTERVAL, loader_exception};

/// Runs `work`, which waits for other ranks, without the GIL. There is no taking back what those
/// have seen of it, so Ctrl-C ends the job.
pub fn with_ranks<T: Send + 'static>(
    py: Python<'_>,
    work: impl FnOnce() -> graphmill_batches::arrays::Result<T> + Send + 'static,
) -> PyResult<T> {
    let (sender, result) = channel();
    std::thread::Builder::new().spawn(move || drop(sender.send(work())))?;
    let mut result = Mutex::new(result);
    loop {
        match py.detach(|| result.get_mut().map(|it| it.recv_timeout(SIGNAL_INTERVAL)).ok()) {
            Some(Ok(result)) => return result.map_err(loader_exception),
            Some(Err(RecvTimeoutError::Timeout)) => py.check_signals().inspect_err(|_| {
                fail_job("interrupted while it waited for the other ranks");
            })?,
            _ => {
                return Err(PyRuntimeError::new_err(
                    "an internal error in graphmill; please report it",
                ));
            }
        }
    }
}

#[pyfunction]
pub fn is_parts(path: PathBuf) -> bool {
    graphmill_dataset::Parts::is_at(&path)
}

/// This process's rank and the number of copies, if a launcher started several.
#[pyfunction]
pub fn launched_copies(py: Python<'_>) -> PyResult<Option<(usize, usize)>> {
    if !LoaderJob::is_size_unstated() {
        return Ok(graphmill_batches::arrays::launched_copies());
    }
    // Only MPI knows. The package's `join` also sees to it that the job ends with the program.
    py.import("graphmill._job")?.call_method0("join")?;
    Ok(LoaderJob::joined().map(LoaderJob::place).filter(|&(_, ranks)| ranks > 1))
}

/// The number of copies on this machine, if a launcher's variables say.
#[pyfunction]
pub fn ranks_on_machine() -> Option<usize> {
    graphmill_batches::arrays::ranks_on_machine()
}

/// This process's share of its machine's cores, found without joining a job.
#[pyfunction]
pub fn share_of_cores() -> usize {
    graphmill_batches::arrays::share_of_cores()
}

/// Returns this rank, the number of ranks, and its share of the cores.
#[pyfunction]
pub fn join_job(py: Python<'_>, timeout: Option<f64>) -> PyResult<(usize, usize, Option<usize>)> {
    if let Some(seconds) = timeout.filter(|it| !(1.0..=1e9).contains(it)) {
        let message = format!("timeout must be a number of seconds, from 1 up, not {seconds}");
        return Err(PyValueError::new_err(message));
    }
    let job = with_ranks(py, move || LoaderJob::join(timeout.map(Duration::from_secs_f64)))?;
    let (rank, ranks) = job.place();
    Ok((rank, ranks, job.threads()))
}

/// Has the job, if there is one, end within seconds.
#[pyfunction]
pub fn fail_job(message: &str) {
    LoaderJob::joined().inspect(|job| job.fail(message, 1));
}

#[pyfunction]
pub fn end_job(py: Python<'_>, status: u8) {
    py.detach(|| end(status));
}

fn end(status: u8) {
    for message in LoaderJob::joined().map(|job| job.end(status)).unwrap_or_default() {
        let _ = writeln!(std::io::stderr(), "error: {message}");
    }
}

/// Has the job ended as the process exits, and returns whether that can be done. Python does not
/// tell its own exit handlers the status, without which a failed rank would wait for the others.
#[pyfunction]
pub fn end_job_on_exit() -> bool {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    #[allow(unsafe_code)]
    {
        use std::ffi::{c_int, c_void};

        unsafe extern "C" {
            fn on_exit(handler: extern "C" fn(c_int, *mut c_void), argument: *mut c_void) -> c_int;
        }
        extern "C" fn handler(status: c_int, _: *mut c_void) {
            end(status as u8);
        }
        // SAFETY: the handler uses no Python, and Python never unloads the module that holds it.
        unsafe { on_exit(handler, std::ptr::null_mut()) == 0 }
    }
    #[cfg(not(all(target_os = "linux", target_env = "gnu")))]
    false
}
