//! A layer's rows between two steps of exact inference: in memory, or in a temporary file.

use std::fs::{self, File};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use graphmill_base::{Buffer, IoContext, Pool, WriteBehind, require_disk};
use graphmill_dataset::Table;
use graphmill_dataset::npy::Dtype;
use graphmill_kernels::Device;
use rayon::prelude::*;

use crate::Result;

/// Reading through a gap up to this size costs less than another request.
const MAX_GAP_BYTES: usize = 32 << 10;
const BYTES_PER_READ: usize = 1 << 20;
const BYTES_PER_TASK: usize = 8 << 20;

/// Takes the rows in order.
pub(crate) struct RowsWriter {
    width: usize,
    place: Filling,
}

enum Filling {
    /// With the number of values so far.
    Memory(Buffer, usize),
    File(WriteBehind<f32>, PathBuf),
}

pub(crate) enum LayerRows {
    Memory(Table),
    Spilled { file: File, folder: PathBuf, width: usize },
}

impl RowsWriter {
    /// With a `folder`, the rows go to a file in it. That has no name, so the system removes it
    /// however the process ends.
    pub fn new(rows: usize, width: usize, folder: Option<&Path>) -> Result<Self> {
        let Some(folder) = folder else {
            return Ok(Self {
                width,
                place: Filling::Memory(Pool::default().take(rows, width * size_of::<f32>())?, 0),
            });
        };
        let file =
            tempfile::tempfile_in(folder).and_then(WriteBehind::new).cannot("write to", folder)?;
        Ok(Self { width, place: Filling::File(file, folder.into()) })
    }

    pub fn append(&mut self, values: Vec<f32>) -> Result {
        match &mut self.place {
            Filling::Memory(buffer, filled) => {
                bytemuck::cast_slice_mut(buffer)[*filled..][..values.len()]
                    .copy_from_slice(&values);
                *filled += values.len();
            }
            Filling::File(file, folder) => file.write(values).cannot("write to", folder)?,
        }
        Ok(())
    }

    /// Appends a matrix of `count` rows.
    pub fn download<D: Device>(&mut self, device: &D, rows: &D::Buffer, count: usize) -> Result {
        let Filling::Memory(buffer, filled) = &mut self.place else {
            return self.append(device.download(rows)?);
        };
        let first = std::mem::replace(filled, *filled + count * self.width);
        Ok(device.download_into(rows, &mut bytemuck::cast_slice_mut(buffer)[first..*filled])?)
    }

    pub fn finish(self) -> Result<LayerRows> {
        let width = self.width;
        Ok(match self.place {
            Filling::Memory(buffer, _) => {
                LayerRows::Memory(Table::from_buffer(buffer, Dtype::F32, width))
            }
            Filling::File(file, folder) => LayerRows::Spilled {
                file: file.finish().cannot("write to", &folder)?,
                folder,
                width,
            },
        })
    }
}

/// Makes `folder`, and checks that it has room for `bytes`.
pub(crate) fn prepare_folder(folder: &Path, bytes: u64) -> Result {
    fs::create_dir_all(folder).cannot("create", folder)?;
    Ok(require_disk(folder, bytes, "exact inference, whose --temp-dir this is,")?)
}

impl LayerRows {
    /// A table that holds `rows`, and where each is in it. A file is read in the order of `rows`,
    /// so it is swept once if they ascend.
    pub fn fetch(&self, rows: Vec<u32>) -> Result<(Table, Vec<u32>)> {
        let (file, folder, width) = match self {
            Self::Memory(table) => return Ok((table.clone(), rows)),
            Self::Spilled { file, folder, width } => (file, folder, *width),
        };
        let size = width * size_of::<f32>();
        let mut buffer = Pool::default().take(rows.len(), size)?;
        let is_near = |a: &u32, b: &u32| {
            b.checked_sub(*a).is_some_and(|gap| gap as usize * size <= MAX_GAP_BYTES + size)
        };
        let same_read = |a: &u32, b: &u32| {
            is_near(a, b)
                && *a as usize * size / BYTES_PER_READ == *b as usize * size / BYTES_PER_READ
        };
        let step = BYTES_PER_TASK.div_ceil(size);
        let read = buffer.par_chunks_mut(step * size).zip(rows.par_chunks(step)).try_for_each(
            |(out, rows)| {
                let (mut out, mut span) = (out.chunks_exact_mut(size), Vec::new());
                for run in rows.chunk_by(same_read) {
                    span.resize(((run[run.len() - 1] - run[0]) as usize + 1) * size, 0);
                    file.read_exact_at(&mut span, u64::from(run[0]) * size as u64)?;
                    for (row, out) in run.iter().zip(&mut out) {
                        out.copy_from_slice(&span[(row - run[0]) as usize * size..][..size]);
                    }
                }
                Ok(())
            },
        );
        read.cannot("read from", folder)?;
        Ok((Table::from_buffer(buffer, Dtype::F32, width), (0..rows.len() as u32).collect()))
    }
}
