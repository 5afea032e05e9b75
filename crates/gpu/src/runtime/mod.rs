//! An open device: its queue, its memory and its failures.

mod allocator;
pub(crate) mod cuda;
mod fault;
mod launch;
mod memory;
mod pool;
pub(crate) mod portable;
mod queue;
mod stream;
mod transfer;

use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};

use graphmill_kernels::{Error, Result};

use self::cuda::{Blas, CudaQueue};
use self::fault::{Failure, Fault};
pub(crate) use self::launch::{
    Binder, Bits, Declarer, Floats, Grid, Host, Kernel, Parameter, UNITS, Wide, operand,
    vector_size,
};
pub(crate) use self::memory::{ALIGNMENT, Words};
pub(crate) use self::pool::Bound;
use self::pool::{Pool, Purpose};
use self::queue::Queue;
use self::stream::Stream;
use crate::{Api, DeviceInfo, Precision, Settings};

/// Kernels count the halves of words in 32 bits.
const MOST_BUFFER_BYTES: u64 = 1 << 32;

/// What a device can do.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Limits {
    pub buffer_bytes: u64,
    /// The most arrays that one kernel can take.
    pub arrays: usize,
    /// The most units in a subgroup.
    pub plane_size: usize,
    /// Whether kernels can multiply tf32 and bf16 on tensor cores.
    pub has_tensor_cores: bool,
}

/// The connection to one device. It holds the compiled kernels, so it stays open until the process
/// ends, and all who open the device share it.
struct Link {
    info: DeviceInfo,
    limits: Limits,
    queue: Arc<dyn Queue>,
    /// The same queue, if it is CUDA's.
    cuda: Option<Arc<CudaQueue>>,
    /// cuBLAS, loaded when it is first wanted; or why it cannot be used.
    blas: OnceLock<Result<Arc<Blas>, String>>,
    fault: Fault,
    nothing: Words,
}

/// A GPU, as a [`Device`](graphmill_kernels::Device).
///
/// Operations are queued, and give the results that they would in the order in which any thread
/// called them. A failure is returned by the next call that allocates or waits, and by every call
/// after it, for as long as the process lives.
#[derive(Clone)]
pub struct Gpu {
    link: Arc<Link>,
    pool: Arc<Pool>,
    /// Where this value queues its work.
    stream: Stream,
    precision: Precision,
    buffer_words: usize,
    blas: Option<Arc<Blas>>,
}

pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Gpu {
    /// Opens one of the [`devices`](crate::devices). Its memory is given back once this value and
    /// all that was made on it have been dropped.
    pub fn open(device: &DeviceInfo, settings: Settings) -> Result<Self, crate::Error> {
        static LINKS: Mutex<Vec<Arc<Link>>> = Mutex::new(Vec::new());
        let mut links = lock(&LINKS);
        let link = match links.iter().find(|link| link.info == *device) {
            Some(link) => link.clone(),
            None => {
                let link = Link::connect(device, &settings)?;
                links.push(link.clone());
                link
            }
        };
        let trial = Self::over(link.clone(), &Settings::default());
        trial.check()?;
        let blas = if settings.avoids_cublas { None } else { Blas::of(&trial) };
        // Only now that cuBLAS has taken its memory is it known how much is free.
        Ok(Self { blas: blas.and_then(Result::ok), ..Self::over(link, &settings) })
    }

    fn over(link: Arc<Link>, settings: &Settings) -> Self {
        let most = link.limits.buffer_bytes.min(MOST_BUFFER_BYTES);
        let buffer_bytes = settings.largest_buffer.map_or(most, |bytes| bytes.min(most));
        let buffer_words = (buffer_bytes / 16 * 4).max(4);
        let limit = link.queue.free_memory().into_iter().chain(settings.memory).min();
        Self {
            pool: Pool::new(link.queue.clone(), limit, 4 * buffer_words),
            stream: Stream::Steps,
            precision: settings.precision,
            buffer_words: buffer_words as usize,
            blas: None,
            link,
        }
    }

    /// The same device, for making batches. On CUDA that work runs beside the steps of earlier ones.
    pub(crate) fn for_batches(&self) -> Self {
        Self { stream: Stream::Batches, ..self.clone() }
    }

    /// Which device this is.
    pub fn info(&self) -> &DeviceInfo {
        &self.link.info
    }

    /// What the factors of matrix products are rounded to.
    pub(crate) fn precision(&self) -> Precision {
        self.precision
    }

    /// Whether matrix products run on tensor cores. If not, a lower precision gains no speed.
    pub fn uses_tensor_cores(&self) -> bool {
        self.limits().has_tensor_cores && self.precision != Precision::F32
    }

    /// The most units in a subgroup.
    pub fn subgroup_size(&self) -> usize {
        self.limits().plane_size
    }

    /// The bytes in the buffers that were made on this device and still exist.
    pub fn used_memory(&self) -> u64 {
        self.pool.used()
    }

    /// The most bytes that were held at once, with the buffers that waited to be used again.
    pub(crate) fn most_held_memory(&self) -> u64 {
        self.pool.most_held()
    }

    /// The bytes that can still be allocated, if the driver or the settings give a limit. The
    /// driver's own needs are not counted, so leave a margin.
    pub fn free_memory(&self) -> Option<u64> {
        self.pool.free()
    }

    /// Waits until all queued work is done.
    pub fn finish(&self) -> Result {
        self.attempt(|queue| queue.finish())
    }

    pub(crate) fn limits(&self) -> Limits {
        self.link.limits
    }

    /// Makes a call to the driver, whose failure is the device's for good.
    fn attempt<'a, T>(
        &'a self,
        call: impl FnOnce(&'a dyn Queue) -> Result<T, Failure>,
    ) -> Result<T> {
        self.link.fault.guard(|| call(&*self.link.queue)).map_err(|failure| self.explain(failure))
    }

    /// Fails if any work so far is known to have failed.
    fn check(&self) -> Result {
        self.link.fault.check().map_err(|failure| self.explain(failure))
    }

    fn explain(&self, failure: Failure) -> Error {
        match failure {
            Failure::OutOfMemory => self.full(),
            Failure::Other(reason) => {
                Error::DeviceFailed { device: self.info().to_string(), reason }
            }
        }
    }

    fn full(&self) -> Error {
        Error::DeviceFull { device: self.info().to_string() }
    }
}

impl Link {
    fn connect(device: &DeviceInfo, settings: &Settings) -> Result<Arc<Self>, crate::Error> {
        let unusable = |failure: Failure| crate::Error::Unusable {
            device: device.to_string(),
            reason: failure.to_string(),
        };
        let fault = Fault::default();
        let mut cuda = None;
        let (queue, limits): (Arc<dyn Queue>, _) = if device.api == Api::Cuda {
            let compiler = cuda::Nvrtc::find(Some(device))?;
            let cache = settings.kernel_cache.clone();
            let queue = Arc::new(CudaQueue::open(device, compiler, cache).map_err(unusable)?);
            cuda = Some(queue.clone());
            (queue.clone(), queue.limits())
        } else {
            let queue = fault.guard(|| portable::connect(device, &fault)).map_err(unusable)?;
            let limits = queue.limits();
            (Arc::new(queue), limits)
        };
        let nothing = Pool::new(queue.clone(), None, 16).lease(Stream::Steps, Purpose::Lasting, 16);
        let nothing = Words::new(nothing.map_err(unusable)?, 0);
        let link = Arc::new(Self {
            info: device.clone(),
            limits,
            queue,
            cuda,
            blas: OnceLock::new(),
            fault,
            nothing,
        });
        if device.api != Api::Cuda
            && !Gpu::over(link.clone(), &Settings::default()).has_whole_planes()?
        {
            return Err(unusable("its driver runs subgroups that are partly empty".into()));
        }
        Ok(link)
    }
}

#[cfg(test)]
mod tests {
    use cubecl::prelude::*;

    use super::*;

    /// On a connection of its own, which the test may break.
    fn unshared() -> Gpu {
        let is_cuda = std::env::var_os("GRAPHMILL_TEST_CUDA").is_some();
        let device = crate::find_device(if is_cuda { Api::Cuda } else { Api::PORTABLE }, None, 0);
        let settings = Settings::default();
        Gpu::over(Link::connect(&device.unwrap(), &settings).unwrap(), &settings)
    }

    #[test]
    fn a_panic_in_translating_a_kernel_fails_every_later_call() {
        let gpu = unshared();
        let words = gpu.send(&[7]).unwrap();
        assert_eq!(gpu.receive(&words).unwrap(), [7]);
        let broken = |_: &mut Scope, _: NativeExpand<Array<u32>>| panic!("a broken kernel");
        gpu.launch(broken, Grid::units(1), (words.write(),));
        for error in [gpu.receive(&words).err(), gpu.finish().err(), gpu.words(1).err()] {
            assert!(error.unwrap().to_string().ends_with("failed: a broken kernel"));
        }
    }

    #[test]
    fn a_kernel_that_the_device_cannot_run_fails_the_next_read() {
        #[cube]
        fn hoard(out: &mut Array<u32>) {
            let mut shared = SharedMemory::<u32>::new(1usize << 24);
            shared[0] = 1;
            out[0] = shared[0];
        }
        let gpu = unshared();
        let words = gpu.words(1).unwrap();
        gpu.launch(hoard::expand, Grid::units(1), (words.write(),));
        assert!(matches!(gpu.receive(&words), Err(Error::DeviceFailed { .. })));
    }

    #[test]
    fn an_allocation_that_the_driver_refuses_is_out_of_memory_and_breaks_nothing() {
        let gpu = unshared();
        assert_eq!(gpu.link.queue.allocate(1 << 50).unwrap_err(), Failure::OutOfMemory);
        assert_eq!(gpu.receive(&gpu.send(&[7]).unwrap()).unwrap(), [7]);
    }

    #[test]
    fn idle_buffers_count_against_the_limit_and_give_way() {
        let link = unshared().link;
        let gpu = Gpu::over(link, &Settings { memory: Some(1 << 20), ..Settings::default() });
        // No size is near enough to the one before to take its buffer.
        for words in [10_000, 40_000, 160_000, 20_000, 250_000] {
            drop(gpu.filled(words, 0).unwrap());
        }
        assert!((1_000_000..=1 << 20).contains(&gpu.most_held_memory()));
        assert_eq!(gpu.used_memory(), 0);
    }

    /// Without the order between streams, the test driver reports a race, and a GPU may miscount.
    #[test]
    fn work_on_one_buffer_keeps_its_order_across_streams() {
        let steps = unshared();
        let batches = steps.for_batches();
        let mut copies = Vec::new();
        for value in 0..20 {
            // From the second turn on, this is a buffer that the other stream has yet to read.
            let words = batches.send(&[value; 3000]).unwrap();
            let copy = steps.words(3000).unwrap();
            steps.copy(&words, &copy, 0);
            copies.push(copy);
        }
        for (value, copy) in (0..).zip(&copies) {
            assert_eq!(batches.receive(copy).unwrap(), [value; 3000]);
        }
    }
}
