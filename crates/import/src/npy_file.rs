//! A user's `.npy` file, or an array in memory, as a table, in any number type and either memory order.

use std::fs::File;
use std::io::{Read, Seek, SeekFrom};
use std::path::PathBuf;
use std::sync::Arc;

use bytemuck::Pod;
use graphmill_dataset::npy::{Dtype, Header};
use graphmill_dataset::{IoContext, MAX_WIDTH, durable};
use half::{bf16, f16};

use crate::arrays::Array;
use crate::numbers::{Advance, Chunk, Number, Take};
use crate::{Result, invalid};

const CHUNK_VALUES: usize = 1 << 20;

enum Contents {
    File(File),
    Memory(Arc<dyn AsRef<[u8]> + Send + Sync>),
}

pub(crate) struct NpyFile {
    pub path: PathBuf,
    pub header: Header,
    contents: Contents,
    /// What a row of the table is called in the file.
    row_name: &'static str,
}

impl NpyFile {
    pub fn open(path: PathBuf) -> Result<Self> {
        let file = durable::open_file(&path)?;
        let bytes = file.metadata().cannot("read", &path)?.len();
        let header = Header::read(&file, bytes).map_err(|problem| invalid(&path, problem))?;
        Ok(Self { path, header, contents: Contents::File(file), row_name: "row" })
    }

    pub fn in_memory(Array { name, dtype, shape, bytes }: Array) -> Result<Self> {
        let size =
            shape.iter().try_fold(dtype.size() as u64, |size, &extent| size.checked_mul(extent));
        if size != Some((*bytes).as_ref().len() as u64) {
            return Err(invalid(
                name,
                format!("the array's size does not fit its shape, {shape:?}"),
            ));
        }
        let header = Header { dtype, shape, fortran_order: false, data_offset: 0 };
        Ok(Self { path: name.into(), header, contents: Contents::Memory(bytes), row_name: "row" })
    }

    /// The same file with rows and columns exchanged.
    pub fn transposed(mut self) -> Self {
        self.header.shape.reverse();
        self.header.fortran_order ^= true;
        Self { row_name: "column", ..self }
    }

    pub fn read<T: Number>(self, advance: Advance<'_>, take: Take<'_, T>) -> Result<u64> {
        let (rows, width) = match self.header.shape[..] {
            [rows] => (rows, 1),
            [rows, width] if (1..=MAX_WIDTH as u64).contains(&width) => (rows, width as usize),
            ref shape => {
                let problem =
                    format!("expected a table of 1 to {MAX_WIDTH} columns, found shape {shape:?}");
                return Err(invalid(&self.path, problem));
            }
        };
        let chunk_rows = CHUNK_VALUES.div_ceil(width);
        let (mut values, mut words) = (Vec::new(), Vec::new());
        for first_row in (0..rows).step_by(chunk_rows) {
            advance(first_row, rows)?;
            let count = (rows - first_row).min(chunk_rows as u64) as usize;
            values.resize(count * width, T::default());
            let locate = |row: usize| format!("{} {}", self.row_name, first_row + row as u64);
            // A run is values that are consecutive in the file: everything, or one column.
            let runs = if self.header.fortran_order { width } else { 1 };
            for run in 0..runs {
                let start =
                    if runs > 1 { run as u64 * rows + first_row } else { first_row * width as u64 };
                let bytes = self.read_run(start, count * width / runs, &mut words)?;
                if let Some(at) = convert(self.header.dtype, bytes, &mut values[run..], runs) {
                    let place = locate((run + at * runs) / width);
                    return Err(invalid(&self.path, format!("{place}: not {}", T::EXPECTED)));
                }
            }
            take(Chunk { values: &values, width, first_row, path: &self.path, locate: &locate })?;
        }
        Ok(rows)
    }

    /// Reads `count` elements from element `start` on. `words` keeps the bytes aligned.
    fn read_run<'a>(&self, start: u64, count: usize, words: &'a mut Vec<u64>) -> Result<&'a [u8]> {
        let size = self.header.dtype.size();
        words.resize((count * size).div_ceil(8), 0);
        let bytes = &mut bytemuck::cast_slice_mut(words)[..count * size];
        let at = self.header.data_offset + start * size as u64;
        match &self.contents {
            Contents::File(file) => {
                let mut file = file;
                file.seek(SeekFrom::Start(at))
                    .and_then(|_| file.read_exact(bytes))
                    .cannot("read", &self.path)?;
            }
            Contents::Memory(all) => {
                bytes.copy_from_slice(&(**all).as_ref()[at as usize..][..count * size])
            }
        }
        Ok(bytes)
    }
}

/// Converts `bytes` into every `stride`-th place of `out`; returns the first that does not convert.
fn convert<T: Number>(dtype: Dtype, bytes: &[u8], out: &mut [T], stride: usize) -> Option<usize> {
    fn each<S: Pod, T>(
        bytes: &[u8],
        out: &mut [T],
        stride: usize,
        read: impl Fn(S) -> Option<T>,
    ) -> Option<usize> {
        for (at, &value) in bytemuck::cast_slice::<u8, S>(bytes).iter().enumerate() {
            let Some(value) = read(value) else { return Some(at) };
            out[at * stride] = value;
        }
        None
    }
    let whole = |value: i64| Some(T::from_integer(value));
    match dtype {
        Dtype::Bool | Dtype::U8 => each(bytes, out, stride, |it: u8| whole(it.into())),
        Dtype::I8 => each(bytes, out, stride, |it: i8| whole(it.into())),
        Dtype::I16 => each(bytes, out, stride, |it: i16| whole(it.into())),
        Dtype::U16 => each(bytes, out, stride, |it: u16| whole(it.into())),
        Dtype::I32 => each(bytes, out, stride, |it: i32| whole(it.into())),
        Dtype::U32 => each(bytes, out, stride, |it: u32| whole(it.into())),
        Dtype::I64 => each(bytes, out, stride, whole),
        Dtype::U64 => each(bytes, out, stride, |it: u64| {
            i64::try_from(it).map_or_else(|_| T::from_float(it as f64), whole)
        }),
        Dtype::F16 => each(bytes, out, stride, |it: f16| T::from_float(it.to_f32().into())),
        Dtype::Bf16 => each(bytes, out, stride, |it: bf16| T::from_float(it.to_f32().into())),
        Dtype::F32 => each(bytes, out, stride, |it: f32| T::from_float(it.into())),
        Dtype::F64 => each(bytes, out, stride, T::from_float),
    }
}
