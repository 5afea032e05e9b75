//! Adding up gradients from GPU to GPU, through NCCL.

use std::collections::HashSet;
use std::ffi::{CStr, c_char, c_int, c_void};
use std::path::{Path, PathBuf};
use std::ptr;

use cudarc::driver::result;
use cudarc::driver::sys::{CUdeviceptr, CUstream};
use cudarc::nccl::sys::{ncclDataType_t, ncclRedOp_t, ncclUniqueId};
use graphmill_cluster::Collective;
use graphmill_kernels::Result;
use libloading::Library;

use super::driver::Handle;
use super::libraries::{self, function};
use super::queue::CudaQueue;
use crate::runtime::{Bound, Failure, Gpu, Stream, Words};

type Communicator = *mut c_void;
type AllReduce = unsafe extern "C" fn(
    from: CUdeviceptr,
    to: CUdeviceptr,
    count: usize,
    data_type: ncclDataType_t,
    operation: ncclRedOp_t,
    communicator: Communicator,
    stream: CUstream,
) -> c_int;

struct Functions {
    path: PathBuf,
    get_version: unsafe extern "C" fn(*mut c_int) -> c_int,
    get_unique_id: unsafe extern "C" fn(*mut ncclUniqueId) -> c_int,
    init_rank: unsafe extern "C" fn(*mut Communicator, c_int, ncclUniqueId, c_int) -> c_int,
    abort: unsafe extern "C" fn(Communicator) -> c_int,
    group_start: unsafe extern "C" fn() -> c_int,
    group_end: unsafe extern "C" fn() -> c_int,
    all_reduce: AllReduce,
    get_async_error: unsafe extern "C" fn(Communicator, *mut c_int) -> c_int,
    error_string: unsafe extern "C" fn(c_int) -> *const c_char,
}

impl Functions {
    fn find() -> Option<Self> {
        // SAFETY: These are the signatures in nccl.h, with device addresses as numbers of their size.
        let open = |library: &Library, path: &Path| unsafe {
            Ok(Self {
                path: path.into(),
                get_version: function(library, "ncclGetVersion")?,
                get_unique_id: function(library, "ncclGetUniqueId")?,
                init_rank: function(library, "ncclCommInitRank")?,
                abort: function(library, "ncclCommAbort")?,
                group_start: function(library, "ncclGroupStart")?,
                group_end: function(library, "ncclGroupEnd")?,
                all_reduce: function(library, "ncclAllReduce")?,
                get_async_error: function(library, "ncclCommGetAsyncError")?,
                error_string: function(library, "ncclGetErrorString")?,
            })
        };
        libraries::first_usable(libraries::candidates(&["libnccl.so.2".into()]), open).ok()
    }

    fn check(&self, status: c_int) -> Result<(), Failure> {
        // SAFETY: It gives a static text for any status.
        let text = || unsafe { CStr::from_ptr((self.error_string)(status)) }.to_string_lossy();
        if status == 0 { Ok(()) } else { Err(Failure::Other(format!("NCCL: {}", text()))) }
    }
}

const _: () = assert!(size_of::<*mut c_void>() == size_of::<CUdeviceptr>());

/// The CUDA devices of all ranks.
pub struct Nccl<'a> {
    gpu: &'a Gpu,
    cuda: &'a CudaQueue,
    functions: Functions,
    communicator: Handle<c_void>,
}

impl<'a> Nccl<'a> {
    /// The version and the place of the library, if it is installed.
    pub fn describe() -> Option<String> {
        let functions = Functions::find()?;
        let mut code = 0;
        // SAFETY: It only writes to this number.
        unsafe { (functions.get_version)(&raw mut code) };
        Some(format!("{}.{} ({})", code / 10_000, code / 100 % 100, functions.path.display()))
    }

    /// All ranks call this together, and either all join or all get the reason why they cannot.
    pub fn join(gpu: &'a Gpu, ranks: &dyn Collective) -> Result<Result<Self, &'static str>> {
        let Some(cuda) = gpu.link.cuda.as_deref() else { return Ok(Err("NCCL is for CUDA")) };
        let functions = Functions::find();
        let is_missing = ranks.any(functions.is_none());
        let Some(functions) = functions.filter(|_| !is_missing) else {
            return Ok(Err("libnccl.so.2 was not found"));
        };
        let uuid = result::device::get(gpu.info().index as i32).and_then(result::device::get_uuid);
        let uuid = uuid.map(|uuid| uuid.bytes).unwrap_or_default();
        if ranks.all_gather(&uuid).into_iter().collect::<HashSet<_>>().len() < ranks.size() {
            return Ok(Err("NCCL needs a GPU for each rank"));
        }

        // NCCL takes the device whose context is current.
        gpu.attempt(|_| Ok(cuda.context.enter()?))?;
        let mut id = ncclUniqueId { internal: [0; _] };
        // SAFETY: `id` is writable.
        let status = (ranks.rank() == 0).then(|| unsafe { (functions.get_unique_id)(&raw mut id) });
        if ranks.any(status.is_some_and(|status| status != 0)) {
            return Ok(Err(CANNOT_START));
        }
        let shared = ranks.broadcast(&id.internal);
        id.internal.copy_from_slice(&shared);
        let mut communicator = ptr::null_mut();
        let size = ranks.size() as c_int;
        let rank = ranks.rank() as c_int;
        // SAFETY: `communicator` is writable, and every rank makes this call with the same id.
        let status = unsafe { (functions.init_rank)(&raw mut communicator, size, id, rank) };
        let joined = (status == 0).then(|| Self {
            gpu,
            cuda,
            functions,
            communicator: Handle(communicator),
        });
        let have_all_joined = !ranks.any(joined.is_none());
        Ok(joined.filter(|_| have_all_joined).ok_or(CANNOT_START))
    }

    /// Replaces each of `buffers`, which hold floats, by its sum over all ranks.
    pub(crate) fn sum_buffers<'w>(&self, buffers: impl Iterator<Item = &'w Words>) -> Result {
        let arrays: Vec<_> = buffers.map(Words::as_target).collect();
        let queue = |stream| self.queue_sums(&arrays, stream);
        self.gpu.attempt(|_| self.cuda.streams.submit(Stream::Steps, &arrays, queue))
    }

    fn queue_sums(&self, arrays: &[Bound], stream: CUstream) -> Result<(), Failure> {
        let functions = &self.functions;
        let communicator = self.communicator.0;
        let queue_sum = |array: &Bound| {
            let at = array.address()?;
            let count = array.bytes as usize / size_of::<f32>();
            let float = ncclDataType_t::ncclFloat32;
            let sum = ncclRedOp_t::ncclSum;
            // SAFETY: The address is that of so many `f32`, which the streams keep in order.
            let status =
                unsafe { (functions.all_reduce)(at, at, count, float, sum, communicator, stream) };
            functions.check(status)
        };
        let mut earlier_status = 0;
        // SAFETY: The communicator is alive, and the lock of the streams keeps other threads out.
        unsafe {
            functions.check((functions.get_async_error)(communicator, &raw mut earlier_status))?;
            functions.check(earlier_status)?;
            functions.check((functions.group_start)())?;
            let queued = arrays.iter().try_for_each(queue_sum);
            queued.and(functions.check((functions.group_end)()))
        }
    }
}

const CANNOT_START: &str = "NCCL could not start (NCCL_DEBUG=WARN says why)";

impl Drop for Nccl<'_> {
    fn drop(&mut self) {
        // Unlike `ncclCommDestroy`, this never waits for other ranks. Each step whose results were
        // read has its sums, and any later one belongs to a run that has failed.
        self.cuda.context.free(|| {
            // SAFETY: The communicator is alive, and is not used again.
            unsafe { (self.functions.abort)(self.communicator.0) };
            Ok(())
        });
    }
}
