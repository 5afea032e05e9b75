//! A data frame into a Parquet file, through Arrow's C stream.
#![allow(unsafe_code)]

use std::fs::File;
use std::path::PathBuf;

use arrow_array::RecordBatchReader;
use arrow_array::ffi_stream::RecordBatchStreamReader;
use parquet::arrow::ArrowWriter;
use parquet::file::metadata::KeyValue;
use parquet::file::properties::WriterProperties;
use pyo3::exceptions::{PyOSError, PyValueError};
use pyo3::prelude::*;
use pyo3::types::PyCapsule;

/// Between two such slices of a frame, Ctrl-C is answered and what is buffered may be written.
const ROWS_AT_ONCE: usize = 1 << 14;
const MAX_BUFFERED_BYTES: usize = 64 << 20;

fn unreadable(problem: impl ToString) -> PyErr {
    PyValueError::new_err(problem.to_string())
}

fn unwritten(error: parquet::errors::ParquetError) -> PyErr {
    match error {
        parquet::errors::ParquetError::External(cause) if cause.is::<std::io::Error>() => {
            PyOSError::new_err(format!("cannot write a temporary copy: {cause}"))
        }
        other => unreadable(other),
    }
}

/// Takes over the `stream` that a frame's `__arrow_c_stream__` has returned.
#[pyfunction]
pub fn write_parquet(stream: &Bound<'_, PyCapsule>, out: PathBuf) -> PyResult<()> {
    let py = stream.py();
    let pointer = stream.pointer_checked(Some(c"arrow_array_stream"))?;
    // SAFETY: by Arrow's PyCapsule interface, a capsule of that name points to a valid stream.
    // `from_raw` moves it out and leaves a released one, which the capsule's destructor expects.
    let reader = unsafe { RecordBatchStreamReader::from_raw(pointer.as_ptr().cast()) };
    let reader = reader.map_err(unreadable)?;

    let schema = reader.schema();
    // As pyarrow does: these notes say which columns are a frame's index.
    let notes =
        schema.metadata().iter().map(|(key, text)| KeyValue::new(key.clone(), text.clone()));
    let properties = WriterProperties::builder().set_key_value_metadata(Some(notes.collect()));
    let file = File::create_new(out)?;
    let mut writer =
        ArrowWriter::try_new(file, schema, Some(properties.build())).map_err(unwritten)?;
    for batch in reader {
        let batch = batch.map_err(unreadable)?;
        for first in (0..batch.num_rows()).step_by(ROWS_AT_ONCE) {
            let rows = batch.slice(first, ROWS_AT_ONCE.min(batch.num_rows() - first));
            py.detach(|| writer.write(&rows)).map_err(unwritten)?;
            if writer.in_progress_size() > MAX_BUFFERED_BYTES {
                writer.flush().map_err(unwritten)?;
            }
            py.check_signals()?;
        }
    }
    writer.close().map(drop).map_err(unwritten)
}
