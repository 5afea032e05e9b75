//! What this crate needs of a CubeCL runtime.

use cubecl::MemoryAllocationMode;
use cubecl::bytes::Bytes;
use cubecl::future::block_on;
use cubecl::prelude::*;
use cubecl::server::{Handle, KernelArguments};
use cubecl::stream_id::StreamId;

use super::fault::Fault;
use super::launch::Kernel;

/// The one stream that all threads share.
pub const STREAM: StreamId = StreamId { value: 0 };

/// Work for a device, done in the order in which it was queued by any thread.
pub trait Queue: Send + Sync {
    /// Memory from a pool, to which it returns when the work queued on it is done.
    fn allocate(&self, bytes: usize) -> Handle;
    /// Memory outside the pools, whose large pages a table would leave partly empty.
    fn allocate_exactly(&self, bytes: usize) -> Result<Handle, String>;
    fn upload(&self, words: Vec<u32>) -> Handle;
    fn launch(&self, kernel: Kernel, cubes: u32, arguments: KernelArguments);
    fn download(&self, handles: Vec<Handle>) -> Result<Vec<Bytes>, String>;
    fn finish(&self) -> Result<(), String>;
}

/// Puts `client` on the shared stream, and has `fault` take the panics of its device's thread.
#[allow(unsafe_code)]
pub fn adopt<R: Runtime>(
    mut client: ComputeClient<R>,
    fault: &Fault,
) -> Result<ComputeClient<R>, String> {
    // SAFETY: A stream's id is only an index. Every handle of this client is made and used on this
    // one stream, so no work needs ordering against another.
    unsafe { client.set_stream(STREAM) };
    client.exclusive(|| drop(fault.watch_this_thread())).map_err(|error| error.to_string())?;
    Ok(client)
}

impl<R: Runtime> Queue for ComputeClient<R> {
    fn allocate(&self, bytes: usize) -> Handle {
        self.empty(bytes)
    }

    #[allow(unsafe_code)]
    fn allocate_exactly(&self, bytes: usize) -> Result<Handle, String> {
        let allocate = || {
            self.memory_cleanup();
            // SAFETY: The mode only chooses the pool, and `exclusive` keeps other threads'
            // allocations out until it is set back.
            unsafe { self.allocation_mode(MemoryAllocationMode::Persistent) };
            let handle = self.empty(bytes);
            // SAFETY: As above.
            unsafe { self.allocation_mode(MemoryAllocationMode::Auto) };
            handle
        };
        self.exclusive(allocate).map_err(|error| error.to_string())
    }

    fn upload(&self, words: Vec<u32>) -> Handle {
        self.create(Bytes::from_elems(words))
    }

    fn launch(&self, kernel: Kernel, cubes: u32, arguments: KernelArguments) {
        let task = Box::new(KernelTask::<R::Compiler, _>::new(kernel));
        ComputeClient::launch(self, task, CubeCount::Static(cubes, 1, 1), arguments);
    }

    fn download(&self, handles: Vec<Handle>) -> Result<Vec<Bytes>, String> {
        let reading = self.read_async(handles);
        // On wgpu a read succeeds even if a kernel did not compile. A flush tells.
        let flushed = self.flush();
        let bytes = block_on(reading);
        flushed.and(bytes).map_err(|error| error.to_string())
    }

    fn finish(&self) -> Result<(), String> {
        block_on(self.sync()).map_err(|error| error.to_string())
    }
}
