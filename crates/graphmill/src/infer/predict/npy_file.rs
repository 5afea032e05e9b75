//! Predictions as one NumPy array: class numbers, flags, amounts, probabilities or embeddings.

use std::io::Write;
use std::path::Path;

use graphmill_base::IoContext;
use graphmill_dataset::npy::{Dtype, Header};

use super::options::Prediction;
use super::rows::{Layout, RowWriter};
use crate::Result;
use crate::task::{Verdict, argmax};

pub(super) struct Writer<'a, W> {
    file: W,
    path: &'a Path,
    layout: &'a Layout<'a>,
    dtype: Dtype,
}

/// The type and the shape of the array that has that many `rows`.
fn dtype_and_shape(layout: &Layout<'_>, rows: usize) -> (Dtype, Vec<u64>) {
    let matrix = vec![rows as u64, layout.width as u64];
    match layout.prediction {
        _ if layout.has_amounts() && layout.width == 1 => (Dtype::F64, vec![rows as u64]),
        _ if layout.has_amounts() => (Dtype::F64, matrix),
        Prediction::Labels if layout.is_multilabel() => (Dtype::I8, matrix),
        Prediction::Labels => (Dtype::I64, vec![rows as u64]),
        _ => (Dtype::F32, matrix),
    }
}

/// The size of the whole file.
pub(super) fn size_in_bytes(layout: &Layout<'_>, rows: usize) -> u64 {
    let (dtype, shape) = dtype_and_shape(layout, rows);
    let header = Header::encode(dtype, &shape).len() as u64;
    header + shape.iter().product::<u64>() * dtype.size() as u64
}

impl<'a, W: Write> Writer<'a, W> {
    pub fn new(mut file: W, path: &'a Path, layout: &'a Layout<'a>, rows: usize) -> Result<Self> {
        let (dtype, shape) = dtype_and_shape(layout, rows);
        file.write_all(&Header::encode(dtype, &shape)).cannot("write", path)?;
        Ok(Self { file, path, layout, dtype })
    }
}

impl<W: Write> RowWriter for Writer<'_, W> {
    fn write(&mut self, _: &[u32], outputs: &[f32]) -> Result {
        let (width, mut verdict, mut bytes) = (self.layout.width, Verdict::default(), Vec::new());
        for output in outputs.chunks_exact(width) {
            if self.dtype == Dtype::I64 {
                // A class number needs no probabilities.
                bytes.extend((argmax(output) as i64).to_le_bytes());
                continue;
            }
            self.layout.interpret(output, &mut verdict);
            match self.dtype {
                Dtype::I8 => {
                    let row = bytes.len();
                    bytes.resize(row + width, 0);
                    verdict.classes.iter().for_each(|class| bytes[row + class] = 1);
                }
                Dtype::F64 => bytes.extend(self.layout.amounts(output).flat_map(f64::to_le_bytes)),
                _ => bytes.extend_from_slice(bytemuck::cast_slice(&verdict.values)),
            }
        }
        Ok(self.file.write_all(&bytes).cannot("write", self.path)?)
    }

    fn finish(self: Box<Self>) -> Result {
        Ok(())
    }
}
