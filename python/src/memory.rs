//! Memory that crosses the boundary without a copy, always as plain bytes.
#![allow(unsafe_code)]

use std::sync::Arc;

use numpy::ndarray::ArrayView1;
use numpy::{Element, PyArray1, PyArrayMethods, PyReadonlyArray1};
use pyo3::prelude::*;

pub type Bytes<'py> = Bound<'py, PyArray1<u8>>;

pub fn optional_slice<'a, T: Element>(
    array: &'a Option<PyReadonlyArray1<'_, T>>,
) -> PyResult<Option<&'a [T]>> {
    Ok(array.as_ref().map(|array| array.as_slice()).transpose()?)
}

/// Keeps the memory of an array alive: it is the array's `base`.
#[pyclass(frozen, module = "graphmill._native")]
struct Owner(#[allow(dead_code)] Box<dyn Send + Sync>);

/// A writable array that takes over `buffer`.
pub fn give(py: Python<'_>, buffer: graphmill_batches::arrays::Buffer) -> PyResult<Bytes<'_>> {
    let mut buffer = Box::new(buffer);
    let (start, length) = (buffer.as_mut_ptr(), buffer.len());
    let owner = Bound::new(py, Owner(buffer))?.into_any();
    // SAFETY: a buffer's bytes lie outside the value itself, so they have not moved. `owner` frees
    // them only after the array is gone, and nothing else can reach them.
    Ok(unsafe { PyArray1::borrow_from_array(&ArrayView1::from_shape_ptr(length, start), owner) })
}

/// A read-only array over a part of `whole`.
pub fn lend<'py, T: Send + Sync + 'static>(
    py: Python<'py>,
    whole: &Arc<T>,
    part: impl FnOnce(&T) -> PyResult<&[u8]>,
) -> PyResult<Bytes<'py>> {
    let owner = Bound::new(py, Owner(Box::new(Arc::clone(whole))))?.into_any();
    // SAFETY: the bytes are borrowed from `whole`, which `owner` keeps alive and shared, so they
    // neither move nor change. The array is made read-only before anyone sees it.
    let array = unsafe { PyArray1::borrow_from_array(&ArrayView1::from(part(whole)?), owner) };
    array.readwrite().make_nonwriteable();
    Ok(array)
}

/// A NumPy array's bytes, for threads that do not hold the GIL.
pub struct Held {
    _array: Py<PyArray1<u8>>,
    start: *const u8,
    length: usize,
}

// SAFETY: the pointer is only read through, and `Py` may cross threads.
unsafe impl Send for Held {}
// SAFETY: likewise.
unsafe impl Sync for Held {}

impl Held {
    pub fn new(array: &Bytes<'_>) -> PyResult<Arc<Self>> {
        let view = array.try_readonly()?;
        let bytes = view.as_slice()?;
        Ok(Arc::new(Self {
            _array: array.clone().unbind(),
            start: bytes.as_ptr(),
            length: bytes.len(),
        }))
    }
}

impl AsRef<[u8]> for Held {
    fn as_ref(&self) -> &[u8] {
        // SAFETY: NumPy does not free or resize memory while an array refers to it. torch may, so
        // the package holds a tensor's bytes only during a call, while their user waits. An array
        // can still be written to, as under any threaded reader; the docs say not to. These bytes
        // are only ever copied, so no index or length can come from a torn read.
        unsafe { std::slice::from_raw_parts(self.start, self.length) }
    }
}
