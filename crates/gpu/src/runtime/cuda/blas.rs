//! Matrix products through cuBLAS, where it is installed.
//!
//! Its results repeat to the bit on one kind of GPU as long as a handle serves a single stream, so
//! every product goes to the stream of the steps.

use std::ffi::{CStr, c_char, c_int, c_void};
use std::path::Path;
use std::ptr;
use std::sync::Arc;

use cudarc::cublas::sys::{
    cublasComputeType_t, cublasGemmAlgo_t, cublasOperation_t, cudaDataType, libraryPropertyType,
};
use cudarc::driver::sys::{CUdeviceptr, CUstream};
use graphmill_kernels::Result;
use libloading::Library;

use super::driver::Handle;
use super::libraries::{self, MAJOR_VERSIONS, function};
use super::queue::CudaQueue;
use crate::runtime::{Failure, Gpu, Stream, Words};
use crate::{Precision, Version};

/// `cublasGemmEx`. Its batched twin can be many times slower on a weight's gradient, which is small
/// and very deep, so each head is a call of its own.
type Product = unsafe extern "C" fn(
    handle: *mut c_void,
    a_operation: cublasOperation_t,
    b_operation: cublasOperation_t,
    m: c_int,
    n: c_int,
    k: c_int,
    alpha: *const f32,
    a: CUdeviceptr,
    a_type: cudaDataType,
    a_stride: c_int,
    b: CUdeviceptr,
    b_type: cudaDataType,
    b_stride: c_int,
    beta: *const f32,
    c: CUdeviceptr,
    c_type: cudaDataType,
    c_stride: c_int,
    compute_type: cublasComputeType_t,
    algorithm: cublasGemmAlgo_t,
) -> c_int;

/// A row-major matrix within an array. All counts are of values.
#[derive(Clone, Copy)]
pub struct Strided<'a> {
    pub values: &'a Words,
    /// Where it starts.
    pub first: usize,
    /// From one stored row to the next.
    pub stride: usize,
    /// Whether its stored rows are the columns of the factor.
    pub is_transposed: bool,
}

/// A product of `rows` x `depth` by `depth` x `columns`. None of these is zero.
#[derive(Clone, Copy)]
pub struct Gemm<'a> {
    pub left: Strided<'a>,
    pub right: Strided<'a>,
    pub out: Strided<'a>,
    pub rows: usize,
    pub columns: usize,
    pub depth: usize,
    /// Whether it is added to what `out` holds.
    pub adds: bool,
}

impl Strided<'_> {
    /// Fails unless a matrix of `rows` x `columns` lies within the array.
    fn address(&self, rows: usize, columns: usize) -> Result<CUdeviceptr, Failure> {
        let (rows, columns) = if self.is_transposed { (columns, rows) } else { (rows, columns) };
        let end = self.first + (rows - 1) * self.stride + columns;
        if end > self.values.len() {
            return Err("a product reaches beyond its matrix".into());
        }
        Ok(self.values.read().address()? + 4 * self.first as u64)
    }

    fn operation(&self) -> cublasOperation_t {
        match self.is_transposed {
            true => cublasOperation_t::CUBLAS_OP_T,
            false => cublasOperation_t::CUBLAS_OP_N,
        }
    }
}

/// cuBLAS on one device. Its handle lasts as long as the process.
pub struct Blas {
    handle: Handle<c_void>,
    product: Product,
    status_text: unsafe extern "C" fn(c_int) -> *const c_char,
}

fn candidates() -> Vec<std::path::PathBuf> {
    let driver = super::driver_version();
    let majors =
        MAJOR_VERSIONS.into_iter().filter(|&major| driver.is_none_or(|it| major <= it.major));
    let names: Vec<_> = majors.map(|major| format!("libcublas.so.{major}")).collect();
    libraries::candidates(&names)
}

fn why_not(refusals: Vec<String>) -> String {
    if refusals.is_empty() { "cuBLAS was not found".into() } else { refusals.join("; ") }
}

/// The version and the place of the first cuBLAS that suits the driver, or why there is none.
pub fn describe_cublas() -> Result<String, String> {
    type Property = unsafe extern "C" fn(libraryPropertyType, *mut c_int) -> c_int;
    let describe = |library: &Library, path: &Path| {
        let mut version = Version { major: 0, minor: 0 };
        // SAFETY: This is the signature in cublas_api.h, and each call writes one number.
        unsafe {
            let property: Property = function(library, "cublasGetProperty")?;
            property(libraryPropertyType::MAJOR_VERSION, &raw mut version.major);
            property(libraryPropertyType::MINOR_VERSION, &raw mut version.minor);
        }
        Ok(format!("{version} ({})", path.display()))
    };
    libraries::first_usable(candidates(), describe).map_err(why_not)
}

impl Blas {
    /// The cuBLAS of `gpu`, or why it has none. `None` on any device but CUDA's.
    pub fn of(gpu: &Gpu) -> Option<Result<Arc<Self>, String>> {
        let cuda = gpu.link.cuda.as_ref()?;
        let open = |library: &Library, _: &Path| {
            let blas = Self::open(cuda, library).map_err(|failure| failure.to_string())?;
            blas.try_out(gpu, cuda)?;
            Ok(Arc::new(blas))
        };
        let find = || libraries::first_usable(candidates(), open).map_err(why_not);
        Some(gpu.link.blas.get_or_init(find).clone())
    }

    fn open(cuda: &CudaQueue, library: &Library) -> Result<Self, Failure> {
        type Create = unsafe extern "C" fn(*mut *mut c_void) -> c_int;
        type SetStream = unsafe extern "C" fn(*mut c_void, CUstream) -> c_int;
        // SAFETY: These are the signatures in cublas_api.h.
        let load = || unsafe {
            let blas = Self {
                handle: Handle(ptr::null_mut()),
                product: function(library, "cublasGemmEx")?,
                status_text: function(library, "cublasGetStatusString")?,
            };
            let create: Create = function(library, "cublasCreate_v2")?;
            let set_stream: SetStream = function(library, "cublasSetStream_v2")?;
            Ok((blas, create, set_stream))
        };
        let (mut blas, create, set_stream) = load().map_err(Failure::Other)?;
        // SAFETY: The context is current in here, and the stream outlives every product.
        cuda.streams.submit(Stream::Steps, &[], |stream| unsafe {
            let status = create(&raw mut blas.handle.0);
            blas.check(status)?;
            blas.check(set_stream(blas.handle.0, stream))
        })?;
        Ok(blas)
    }

    /// A cuBLAS that is too old or too new for the GPU only says so at its first product.
    fn try_out(&self, gpu: &Gpu, cuda: &CudaQueue) -> Result<(), String> {
        let factor = gpu.send(&[1.0_f32, 2.0, 3.0, 4.0]).map_err(|error| error.to_string())?;
        let out = gpu.words(4).map_err(|error| error.to_string())?;
        let square = |values| Strided { values, first: 0, stride: 2, is_transposed: false };
        let gemm = Gemm {
            left: square(&factor),
            right: square(&factor),
            out: square(&out),
            rows: 2,
            columns: 2,
            depth: 2,
            adds: false,
        };
        self.multiply(cuda, &gemm, Precision::F32).map_err(|failure| failure.to_string())?;
        let found = gpu.receive(&out).map_err(|error| error.to_string())?;
        let is_right = found == [7.0, 10.0, 15.0, 22.0].map(f32::to_bits);
        if is_right { Ok(()) } else { Err("it gave a wrong product".into()) }
    }

    fn check(&self, status: c_int) -> Result<(), Failure> {
        const ALLOC_FAILED: c_int = 3;
        // SAFETY: It gives a static text for any status.
        let text = || unsafe { CStr::from_ptr((self.status_text)(status)) }.to_string_lossy();
        match status {
            0 => Ok(()),
            ALLOC_FAILED => Err(Failure::OutOfMemory),
            _ => Err(Failure::Other(format!("cuBLAS: {}", text()))),
        }
    }

    fn multiply(
        &self,
        cuda: &CudaQueue,
        gemm: &Gemm<'_>,
        precision: Precision,
    ) -> Result<(), Failure> {
        let Gemm { left, right, out, rows, columns, depth, adds } = *gemm;
        let left_address = left.address(rows, depth)?;
        let right_address = right.address(depth, columns)?;
        let out_address = out.address(rows, columns)?;
        let compute_type = match precision {
            Precision::F32 => cublasComputeType_t::CUBLAS_COMPUTE_32F,
            Precision::Tf32 => cublasComputeType_t::CUBLAS_COMPUTE_32F_FAST_TF32,
            Precision::Bf16 => cublasComputeType_t::CUBLAS_COMPUTE_32F_FAST_16BF,
        };
        let alpha = 1.0;
        let beta = if adds { 1.0 } else { 0.0 };
        let float = cudaDataType::CUDA_R_32F;
        // cuBLAS reads matrices by columns, and so sees each one transposed. The transpose of the
        // result is the product of the transposed factors, in the other order.
        let queue = |_| {
            // SAFETY: All three matrices lie within their arrays, so no count is over 2^30. The handle
            // is on this stream, and is used by one thread at a time.
            self.check(unsafe {
                (self.product)(
                    self.handle.0,
                    right.operation(),
                    left.operation(),
                    columns as c_int,
                    rows as c_int,
                    depth as c_int,
                    &raw const alpha,
                    right_address,
                    float,
                    right.stride as c_int,
                    left_address,
                    float,
                    left.stride as c_int,
                    &raw const beta,
                    out_address,
                    float,
                    out.stride as c_int,
                    compute_type,
                    cublasGemmAlgo_t::CUBLAS_GEMM_DEFAULT,
                )
            })
        };
        let arrays = [left.values.read(), right.values.read(), out.values.write()];
        cuda.streams.submit(Stream::Steps, &arrays, queue)
    }
}

impl Gpu {
    /// Whether matrix products go through cuBLAS, and not through our own kernels.
    pub fn uses_cublas(&self) -> bool {
        self.blas.is_some()
    }

    /// On a CUDA device that was to use cuBLAS and does not, the reason.
    pub fn why_no_cublas(&self) -> Option<String> {
        self.link.blas.get()?.clone().err()
    }

    /// Queues a product. The device must [use cuBLAS](Self::uses_cublas).
    pub(crate) fn gemm(&self, gemm: &Gemm<'_>) -> Result {
        self.attempt(|_| {
            let (blas, cuda) =
                self.blas.as_ref().zip(self.link.cuda.as_ref()).ok_or("no cuBLAS")?;
            blas.multiply(cuda, gemm, self.precision)
        })
    }
}
