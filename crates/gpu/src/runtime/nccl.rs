//! Adding up gradients from GPU to GPU, through NCCL. It is loaded here and not by cudarc, which
//! does not look for `libnccl.so.2`, the only name that its packages install.
#![allow(unsafe_code)]

use std::collections::HashSet;
use std::ffi::{CStr, c_char, c_int, c_void};
use std::sync::{Arc, Mutex, OnceLock};

use cudarc::driver::CudaStream;
use cudarc::driver::sys::CUstream;
use cudarc::nccl::sys::{ncclDataType_t, ncclRedOp_t, ncclUniqueId};
use graphmill_cluster::Collective;
use graphmill_kernels::Result;
use libloading::Library;

use super::{Gpu, lock};
use crate::matrix::Matrix;

/// An `ncclComm_t`, as a number so that it can move between threads.
type Communicator = usize;
type AllReduce = unsafe extern "C" fn(
    u64,
    u64,
    usize,
    ncclDataType_t,
    ncclRedOp_t,
    Communicator,
    CUstream,
) -> c_int;

struct Functions {
    get_unique_id: unsafe extern "C" fn(*mut ncclUniqueId) -> c_int,
    init_rank: unsafe extern "C" fn(*mut Communicator, c_int, ncclUniqueId, c_int) -> c_int,
    abort: unsafe extern "C" fn(Communicator) -> c_int,
    group_start: unsafe extern "C" fn() -> c_int,
    group_end: unsafe extern "C" fn() -> c_int,
    all_reduce: AllReduce,
    error_string: unsafe extern "C" fn(c_int) -> *const c_char,
    _library: Library,
}

impl Functions {
    fn get() -> Option<&'static Self> {
        static LOADED: OnceLock<Option<Functions>> = OnceLock::new();
        // SAFETY: NVIDIA's library asks nothing of the process, the signatures are those of nccl.h
        // with pointers as numbers of their size, and the library is never closed.
        let load = || unsafe {
            let library = Library::new("libnccl.so.2").ok()?;
            Some(Self {
                get_unique_id: *library.get("ncclGetUniqueId").ok()?,
                init_rank: *library.get("ncclCommInitRank").ok()?,
                abort: *library.get("ncclCommAbort").ok()?,
                group_start: *library.get("ncclGroupStart").ok()?,
                group_end: *library.get("ncclGroupEnd").ok()?,
                all_reduce: *library.get("ncclAllReduce").ok()?,
                error_string: *library.get("ncclGetErrorString").ok()?,
                _library: library,
            })
        };
        LOADED.get_or_init(load).as_ref()
    }

    fn check(&self, status: c_int) -> Result<(), String> {
        // SAFETY: It gives a static text for any status.
        let text = || unsafe { CStr::from_ptr((self.error_string)(status)) }.to_string_lossy();
        if status == 0 { Ok(()) } else { Err(format!("NCCL: {}", text())) }
    }
}

const _: () = assert!(size_of::<*mut c_void>() == size_of::<u64>());

/// The CUDA devices of all ranks.
pub struct Nccl<'a> {
    gpu: &'a Gpu,
    functions: &'static Functions,
    /// NCCL takes one thread at a time.
    communicator: Mutex<Communicator>,
    stream: Arc<CudaStream>,
}

impl<'a> Nccl<'a> {
    /// Whether the library can be loaded.
    pub fn is_installed() -> bool {
        Functions::get().is_some()
    }

    /// All ranks call this together, and either all join or all get the reason why they cannot.
    pub fn join(gpu: &'a Gpu, ranks: &dyn Collective) -> Result<Result<Self, &'static str>> {
        let Some(cuda) = &gpu.link.cuda else { return Ok(Err("NCCL is for CUDA")) };
        let (functions, uuid) =
            (Functions::get(), cuda.driver.uuid().map(|it| it.bytes).unwrap_or_default());
        let is_missing = ranks.any(functions.is_none());
        let Some(functions) = functions.filter(|_| !is_missing) else {
            return Ok(Err("libnccl.so.2 was not found"));
        };
        if ranks.all_gather(&uuid).into_iter().collect::<HashSet<_>>().len() < ranks.size() {
            return Ok(Err("NCCL needs a GPU for each rank"));
        }
        let mut id = ncclUniqueId { internal: [0; _] };
        // SAFETY: `id` is writable.
        let status = (ranks.rank() == 0).then(|| unsafe { (functions.get_unique_id)(&raw mut id) });
        if ranks.any(status.is_some_and(|it| it != 0)) {
            return Ok(Err("NCCL could not start"));
        }
        let shared = ranks.broadcast(&id.internal);
        id.internal.copy_from_slice(&shared);
        gpu.wait(|_| {
            // This also makes the device current on this thread, as NCCL needs.
            let stream = cuda.driver.new_stream().map_err(|error| format!("{error:?}"))?;
            let (mut communicator, [size, rank]) =
                (0, [ranks.size(), ranks.rank()].map(|it| it as c_int));
            // SAFETY: `communicator` is writable, and every rank makes this call with the same id.
            let status = unsafe { (functions.init_rank)(&raw mut communicator, size, id, rank) };
            functions.check(status)?;
            Ok(Ok(Self { gpu, functions, communicator: communicator.into(), stream }))
        })
    }

    /// Replaces each of `matrices` by its sum over all ranks, and waits for that.
    pub fn sum(&self, matrices: &mut [&mut Matrix]) -> Result {
        let (communicator, functions) = (lock(&self.communicator), self.functions);
        self.gpu.wait(|queue| {
            let cuda = self.gpu.link.cuda.as_ref().ok_or("NCCL is for CUDA")?;
            let mut arrays = Vec::new();
            for page in matrices.iter().flat_map(|it| it.pages()) {
                let found = cuda.client.get_resource(page.words.handle.clone());
                arrays.push((found.map_err(|it| it.to_string())?.resource().ptr, page.words.len()));
            }
            queue.finish()?;
            cuda.driver.bind_to_thread().map_err(|error| format!("{error:?}"))?;
            let (kind, sum, stream) =
                (ncclDataType_t::ncclFloat32, ncclRedOp_t::ncclSum, self.stream.cu_stream());
            // SAFETY: Each address is that of so many `f32`, borrowed until the stream has ended,
            // and all earlier work on them has finished.
            let statuses = unsafe {
                let mut statuses = vec![(functions.group_start)()];
                for (at, count) in arrays {
                    statuses.push((functions.all_reduce)(
                        at,
                        at,
                        count,
                        kind,
                        sum,
                        *communicator,
                        stream,
                    ));
                }
                statuses.push((functions.group_end)());
                statuses
            };
            self.stream.synchronize().map_err(|error| format!("{error:?}"))?;
            statuses.into_iter().try_for_each(|status| functions.check(status))
        })
    }
}

impl Drop for Nccl<'_> {
    fn drop(&mut self) {
        // SAFETY: Nothing is under way. Unlike `ncclCommDestroy`, this never waits for other ranks.
        unsafe { (self.functions.abort)(*lock(&self.communicator)) };
    }
}
