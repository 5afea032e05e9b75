//! An array that may be dense or sparse, and the way from a sparse one to a dense one.

use std::fs::File;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use graphmill_base::{IoContext, Monitor, require_disk};
use graphmill_dataset::MAX_WIDTH;
use graphmill_dataset::npy::{Dtype, Header};

use super::array_file::path_of_member;
use super::sparse::{Entry, Sparse};
use super::{ArrayFile, Bytes, Numbers};
use crate::{Result, invalid};

/// A sparse matrix may stand for this many values, or for [`MAX_CELLS_PER_ENTRY`] per stored one.
/// Its shape is only two numbers, and could otherwise make a tiny file fill the disk.
const CELLS_OF_ANY_MATRIX: u64 = 1 << 24;
const MAX_CELLS_PER_ENTRY: u64 = 1 << 16;
const BATCH_ENTRIES: usize = 1 << 20;
/// The values in a page of the file.
const PAGE_CELLS: u64 = 1024;

#[derive(Clone)]
pub(crate) enum Matrix {
    Dense(Box<ArrayFile>),
    Sparse(Box<Sparse>),
}

impl From<ArrayFile> for Matrix {
    fn from(array: ArrayFile) -> Self {
        Self::Dense(array.into())
    }
}

impl From<Sparse> for Matrix {
    fn from(sparse: Sparse) -> Self {
        Self::Sparse(sparse.into())
    }
}

impl Matrix {
    /// What messages call it.
    pub fn path(&self) -> &Path {
        match self {
            Self::Dense(array) => &array.path,
            Self::Sparse(sparse) => &sparse.path,
        }
    }

    /// Makes messages name it as `key` of its file. It can then no longer be linked.
    pub fn named(self, key: &str) -> Self {
        match self {
            Self::Dense(array) => array.named(key).into(),
            Self::Sparse(mut sparse) => {
                sparse.path = path_of_member(&sparse.path, key);
                Self::Sparse(sparse)
            }
        }
    }

    pub fn shape(&self) -> &[u64] {
        match self {
            Self::Dense(array) => &array.shape,
            Self::Sparse(sparse) => &sparse.shape,
        }
    }

    /// The numbers of rows and columns. An array with more or fewer axes is an error.
    pub fn extents(&self) -> Result<[u64; 2]> {
        let shape = self.shape();
        let problem = || format!("expected a matrix, found shape {shape:?}");
        shape.try_into().map_err(|_| invalid(self.path(), problem()))
    }

    /// The values that the file holds: all of a dense matrix, and a vector for a sparse one.
    pub fn stored(&self) -> &ArrayFile {
        match self {
            Self::Dense(array) => array,
            Self::Sparse(sparse) => sparse.values(),
        }
    }

    pub fn stored_count(&self) -> u64 {
        self.stored().shape.iter().fold(1, |count, &extent| count.saturating_mul(extent))
    }

    /// The memory that it holds until it is dropped.
    pub fn held_bytes(&self) -> u64 {
        match self {
            Self::Dense(array) => array.held_bytes(),
            Self::Sparse(sparse) => sparse.held_bytes(),
        }
    }

    /// Gives `take` each entry that is not zero.
    pub fn read(
        self,
        monitor: Monitor<'_>,
        mut take: impl FnMut(Entry) -> Result<()>,
    ) -> Result<()> {
        let array = match self {
            Self::Sparse(sparse) => return sparse.read(monitor, &mut take),
            Self::Dense(array) => Numbers::Array(*array),
        };
        array.read::<f64>(monitor, "reading a matrix", |chunk| {
            for (at, &value) in chunk.values.iter().enumerate().filter(|(_, it)| **it != 0.0) {
                let row = chunk.first_row + (at / chunk.width) as u64;
                take(Entry { row, column: (at % chunk.width) as u64, value })?;
            }
            Ok(())
        })?;
        Ok(())
    }

    /// A dense one as it is, and a sparse one written out as `f32` in a temporary file.
    pub fn into_dense(self, scratch: &Path, monitor: Monitor<'_>) -> Result<ArrayFile> {
        if let Self::Dense(array) = self {
            return Ok(*array);
        }
        let mut dense =
            DenseWriter::new(self.path(), self.extents()?, self.stored_count(), scratch)?;
        self.read(monitor, |entry| dense.add(entry))?;
        dense.finish()
    }
}

/// A value that waits to be added at a place in the row-major order.
struct Pending {
    cell: u64,
    value: f32,
}

/// Makes a dense matrix from entries in any order, in a temporary file and in fixed memory.
/// Entries at one place add up, as they do in SciPy and torch.
pub(crate) struct DenseWriter {
    path: PathBuf,
    scratch: PathBuf,
    shape: [u64; 2],
    file: File,
    batch: Vec<Pending>,
}

impl DenseWriter {
    /// A matrix of zeros, for the `entries` that the file at `path` holds.
    pub fn new(path: &Path, shape: [u64; 2], entries: u64, scratch: &Path) -> Result<Self> {
        let [rows, columns] = shape;
        if !(1..=MAX_WIDTH as u64).contains(&columns) {
            let problem = format!("expected 1 to {MAX_WIDTH} columns, found shape {shape:?}");
            return Err(invalid(path, problem));
        }
        let cells = rows.saturating_mul(columns);
        if cells > CELLS_OF_ANY_MATRIX.max(entries.saturating_mul(MAX_CELLS_PER_ENTRY)) {
            let problem = format!(
                "it would be stored dense, and shape {shape:?} is over the limit of \
                 {MAX_CELLS_PER_ENTRY} values for each of its {entries} entries; reduce its columns"
            );
            return Err(invalid(path, problem));
        }
        let bytes = cells.saturating_mul(size_of::<f32>() as u64);
        require_disk(scratch, bytes, "writing out a sparse matrix")?;
        let file = tempfile::tempfile_in(scratch).cannot("write to", scratch)?;
        file.set_len(bytes).cannot("write to", scratch)?;
        Ok(Self { path: path.into(), scratch: scratch.into(), shape, file, batch: Vec::new() })
    }

    /// The caller has checked that `entry` lies within the shape.
    pub fn add(&mut self, entry: Entry) -> Result<()> {
        let cell = entry.row * self.shape[1] + entry.column;
        self.batch.push(Pending { cell, value: entry.value as f32 });
        if self.batch.len() == BATCH_ENTRIES { self.write_batch() } else { Ok(()) }
    }

    /// Sorts the batch, so that each page of the file is read and written once for it.
    fn write_batch(&mut self) -> Result<()> {
        self.batch.sort_by_key(|pending| pending.cell);
        let mut page = [0.0_f32; PAGE_CELLS as usize];
        for group in self.batch.chunk_by(|a, b| a.cell / PAGE_CELLS == b.cell / PAGE_CELLS) {
            let first = group[0].cell;
            let last = group[group.len() - 1].cell;
            let span = &mut page[..=(last - first) as usize];
            let offset = first * size_of::<f32>() as u64;
            let read = self.file.read_exact_at(bytemuck::cast_slice_mut(span), offset);
            read.cannot("read from", &self.scratch)?;
            for pending in group {
                span[(pending.cell - first) as usize] += pending.value;
            }
            let written = self.file.write_all_at(bytemuck::cast_slice(span), offset);
            written.cannot("write to", &self.scratch)?;
        }
        self.batch.clear();
        Ok(())
    }

    pub fn finish(mut self) -> Result<ArrayFile> {
        self.write_batch()?;
        let shape = self.shape.into();
        let header = Header { dtype: Dtype::F32, shape, fortran_order: false, data_offset: 0 };
        Ok(ArrayFile::new(self.path, header, Bytes::File(self.file.into())).temporary())
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { cases: 64, rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn entries_in_any_order_and_any_batches_add_up_to_the_dense_matrix(
            rows in 1..40_u64,
            columns in 1..300_u64,
            draws in prop::collection::vec((any::<u64>(), -9..9_i8, 0..20_u8), 0..400),
        ) {
            let scratch = tempfile::tempdir().unwrap();
            let mut writer = DenseWriter::new("m".as_ref(), [rows, columns], 0, scratch.path()).unwrap();
            let mut expected = vec![0.0_f32; (rows * columns) as usize];
            for (place, value, lot) in draws {
                let cell = place % (rows * columns);
                expected[cell as usize] += f32::from(value);
                writer.add(Entry { row: cell / columns, column: cell % columns, value: value.into() }).unwrap();
                if lot == 0 {
                    writer.write_batch().unwrap();
                }
            }
            prop_assert_eq!(writer.finish().unwrap().into_vec::<f32>(u64::MAX).unwrap(), expected);
        }
    }
}
