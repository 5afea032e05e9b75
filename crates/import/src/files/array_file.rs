//! A vector or matrix of any number type and any strides, wherever its bytes lie.

use std::fs::File;
use std::io::{self, Read};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use bytemuck::Pod;
use graphmill_base::{IoContext, require_disk};
use graphmill_dataset::MAX_WIDTH;
use graphmill_dataset::npy::{Dtype, Header};
use half::{bf16, f16};

use super::chunk::{Advance, Chunk, Number, Take};
use super::open_source;
use super::zip_members::{Member, MemberReader, ZipMembers};
use crate::{Result, invalid, shown};

const CHUNK_VALUES: usize = 1 << 20;

pub(crate) enum Bytes {
    File(Arc<File>),
    Memory(Arc<dyn AsRef<[u8]> + Send + Sync>),
    /// With a reader per run of a chunk, since a deflated stream only goes forwards.
    Deflated(Member, Vec<MemberReader>),
}

impl Clone for Bytes {
    fn clone(&self) -> Self {
        match self {
            Self::File(file) => Self::File(Arc::clone(file)),
            Self::Memory(bytes) => Self::Memory(Arc::clone(bytes)),
            Self::Deflated(member, _) => Self::Deflated(member.clone(), Vec::new()),
        }
    }
}

#[derive(Clone)]
pub(crate) struct ArrayFile {
    pub path: PathBuf,
    pub dtype: Dtype,
    pub shape: Vec<u64>,
    /// Per axis, in elements.
    pub strides: Vec<u64>,
    /// The byte of the first element.
    pub offset: u64,
    /// Whether each value is the negative of what is stored, as in a torch view with that bit set.
    pub is_negated: bool,
    bytes: Bytes,
    /// Whether `offset` is a place in the file at `path`.
    is_at_path: bool,
    /// What a row of the table is called in the file.
    row_name: &'static str,
    /// Keeps the bytes that are read aligned.
    words: Vec<u64>,
}

impl ArrayFile {
    /// The caller has checked that `bytes` hold all that `header` describes.
    pub fn new(path: PathBuf, header: Header, bytes: Bytes) -> Self {
        let Header { dtype, shape, fortran_order, data_offset: offset } = header;
        let stride = |axis: usize| {
            let faster = if fortran_order { &shape[..axis] } else { &shape[axis + 1..] };
            faster.iter().fold(1_u64, |product, &extent| product.saturating_mul(extent))
        };
        let (strides, is_at_path) =
            ((0..shape.len()).map(stride).collect(), matches!(bytes, Bytes::File(_)));
        Self {
            path,
            dtype,
            shape,
            strides,
            offset,
            is_negated: false,
            bytes,
            is_at_path,
            row_name: "row",
            words: Vec::new(),
        }
    }

    pub fn npy(path: &Path) -> Result<Self> {
        let file = open_source(path)?;
        let length = file.metadata().cannot("read", path)?.len();
        let header = Header::read(&file, length).map_err(|problem| invalid(path, problem))?;
        Ok(Self::new(path.into(), header, Bytes::File(file.into())))
    }

    /// The array `key` of an `.npz` file, if it has one.
    pub fn in_npz(npz: &ZipMembers, key: &str, scratch: &Path) -> Result<Option<Self>> {
        let Some(member) = npz.get(&format!("{key}.npy")) else { return Ok(None) };
        let path = &npz.path;
        let mut header = Header::read(member.reader(), member.size)
            .map_err(|problem| invalid(path, format!("'{key}': {problem}")))?;
        let bytes = if !member.is_deflated {
            header.data_offset += member.start;
            Bytes::File(Arc::clone(&member.file))
        } else if header.fortran_order {
            // Each column would need a pass of its own through the stream.
            require_disk(scratch, member.size, "inflating a column-major array")?;
            let mut file = tempfile::tempfile_in(scratch).cannot("write to", scratch)?;
            io::copy(&mut member.reader(), &mut file).cannot("inflate", path)?;
            Bytes::File(file.into())
        } else {
            Bytes::Deflated(member.clone(), Vec::new())
        };
        Ok(Some(Self { is_at_path: !member.is_deflated, ..Self::new(path.clone(), header, bytes) }))
    }

    /// Makes messages name the array as `key` of its file. It can then no longer be linked.
    pub fn named(self, key: &str) -> Self {
        Self { path: path_of_member(&self.path, key), is_at_path: false, ..self }
    }

    /// The same array, whose bytes are a temporary copy that nothing may link to.
    pub fn temporary(self) -> Self {
        Self { is_at_path: false, ..self }
    }

    /// The memory that it holds until it is dropped.
    pub fn held_bytes(&self) -> u64 {
        if let Bytes::Memory(bytes) = &self.bytes { (**bytes).as_ref().len() as u64 } else { 0 }
    }

    /// One row of a matrix as a vector, if it is a matrix and has that row.
    pub fn row(&self, number: u64) -> Option<Self> {
        if self.shape.len() != 2 || number >= self.shape[0] {
            return None;
        }
        let skipped = number.checked_mul(self.strides[0])?.checked_mul(self.dtype.size() as u64)?;
        Some(Self {
            shape: vec![self.shape[1]],
            strides: vec![self.strides[1]],
            offset: self.offset.checked_add(skipped)?,
            row_name: "column",
            ..self.clone()
        })
    }

    /// An array of shape (2, E) as a table of E edges.
    pub fn edges_in_columns(mut self) -> Result<Self> {
        if !matches!(self.shape[..], [2, _]) {
            let problem = format!("expected edges of shape (2, E), found {:?}", self.shape);
            return Err(invalid(self.path, problem));
        }
        self.shape.reverse();
        self.strides.reverse();
        Ok(Self { row_name: "column", ..self })
    }

    /// The numbers of rows and columns.
    pub fn size(&self) -> Result<(u64, usize)> {
        match self.shape[..] {
            [] => Ok((1, 1)),
            [rows] => Ok((rows, 1)),
            [rows, width] if (1..=MAX_WIDTH as u64).contains(&width) => Ok((rows, width as usize)),
            ref shape => Err(invalid(
                &self.path,
                format!("expected a table of 1 to {MAX_WIDTH} columns, found shape {shape:?}"),
            )),
        }
    }

    /// The steps to the next row and to the next column, where there is one.
    fn steps(&self, width: usize) -> (u64, u64) {
        let down = if self.shape.first() > Some(&1) { self.strides[0] } else { width as u64 };
        (down, if width > 1 { self.strides[1] } else { 1 })
    }

    /// Whether the rows lie one after another in the file at `path`.
    pub fn is_mappable(&self) -> bool {
        let is_packed = self.size().is_ok_and(|(_, width)| self.steps(width) == (width as u64, 1));
        let is_aligned = self.offset.is_multiple_of(self.dtype.size() as u64);
        is_packed && is_aligned && self.is_at_path && !self.is_negated
    }

    /// Fills `out` with whole rows, from row `first` on.
    pub fn read_rows<T: Number>(&mut self, first: u64, out: &mut [T]) -> Result<()> {
        let (rows, width) = self.size()?;
        let (count, (down, across)) = (out.len() / width, self.steps(width));
        if first.checked_add(count as u64).is_none_or(|end| end > rows) {
            return Err(invalid(&self.path, format!("an array has only {rows} rows")));
        }
        // A run is values that are consecutive in the file.
        let (length, by_column) = match (down, across) {
            (_, 1) if down == width as u64 => (out.len(), false),
            (1, _) => (count, true),
            (_, 1) => (width, false),
            _ => (1, false),
        };
        for run in 0..out.len().checked_div(length).unwrap_or(0) {
            let (at, stride) = if by_column { (run, width) } else { (run * length, 1) };
            let start = (first + (at / width) as u64) * down + (at % width) as u64 * across;
            let (dtype, bytes) = (self.dtype, self.read_run(run, start, length)?);
            if let Some(wrong) = convert(dtype, bytes, &mut out[at..], stride) {
                let row = first + ((at + wrong * stride) / width) as u64;
                let cause = why_refused::<T>(dtype, &bytes[wrong * dtype.size()..][..dtype.size()]);
                return Err(invalid(&self.path, format!("{} {row}: {cause}", self.row_name)));
            }
        }
        Ok(())
    }

    /// All values of an array that is known to be small.
    pub fn into_vec<T: Number>(mut self, most: u64) -> Result<Vec<T>> {
        let (rows, width) = self.size()?;
        if rows.saturating_mul(width as u64) > most {
            let problem = format!("expected at most {most} values, found shape {:?}", self.shape);
            return Err(invalid(&self.path, problem));
        }
        let mut values = vec![T::default(); rows as usize * width];
        self.read_rows(0, &mut values)?;
        Ok(values)
    }

    pub fn read<T: Number>(mut self, advance: Advance<'_>, take: Take<'_, T>) -> Result<u64> {
        let (rows, width) = self.size()?;
        let (chunk_rows, mut values) = (CHUNK_VALUES.div_ceil(width), Vec::new());
        for first_row in (0..rows).step_by(chunk_rows) {
            advance(first_row, rows)?;
            values.resize((rows - first_row).min(chunk_rows as u64) as usize * width, T::default());
            self.read_rows(first_row, &mut values)?;
            let locate = |row: usize| format!("{} {}", self.row_name, first_row + row as u64);
            take(Chunk { values: &values, width, first_row, path: &self.path, locate: &locate })?;
        }
        Ok(rows)
    }

    /// Reads `count` elements from element `start` on.
    fn read_run(&mut self, run: usize, start: u64, count: usize) -> Result<&[u8]> {
        let size = self.dtype.size();
        self.words.resize((count * size).div_ceil(8), 0);
        let out = &mut bytemuck::cast_slice_mut(&mut self.words)[..count * size];
        let at = self.offset + start * size as u64;
        match &mut self.bytes {
            Bytes::File(file) => file.read_exact_at(out, at).cannot("read", &self.path)?,
            Bytes::Memory(all) => {
                out.copy_from_slice(&(**all).as_ref()[at as usize..][..out.len()])
            }
            Bytes::Deflated(member, readers) => {
                readers.resize_with(readers.len().max(run + 1), || member.reader());
                let reader = &mut readers[run];
                if reader.position > at {
                    *reader = member.reader();
                }
                let gap = at - reader.position;
                io::copy(&mut reader.take(gap), &mut io::sink())
                    .and_then(|_| reader.read_exact(out))
                    .cannot("inflate", &self.path)?;
            }
        }
        if self.is_negated {
            out.chunks_exact_mut(size).for_each(|element| negate(self.dtype, element));
        }
        Ok(out)
    }
}

/// What messages call the array `key` in the file at `path`.
pub(super) fn path_of_member(path: &Path, key: &str) -> PathBuf {
    let mut name = path.as_os_str().to_owned();
    name.push(format!("[{}]", shown(key)));
    name.into()
}

/// Changes the sign of one little-endian element. Integers wrap around, as torch's do.
fn negate(dtype: Dtype, element: &mut [u8]) {
    let size = element.len();
    if significant_bits(dtype).is_some() {
        element[size - 1] ^= 0x80;
    } else {
        let mut wide = [0; 8];
        wide[..size].copy_from_slice(element);
        element.copy_from_slice(&u64::from_le_bytes(wide).wrapping_neg().to_le_bytes()[..size]);
    }
}

/// The precision of a floating-point type: it tells apart all whole numbers below 2 to this power.
const fn significant_bits(dtype: Dtype) -> Option<u32> {
    match dtype {
        Dtype::Bf16 => Some(bf16::MANTISSA_DIGITS),
        Dtype::F16 => Some(f16::MANTISSA_DIGITS),
        Dtype::F32 => Some(f32::MANTISSA_DIGITS),
        Dtype::F64 => Some(f64::MANTISSA_DIGITS),
        _ => None,
    }
}

/// Says why [`convert`] did not take `element` as a `T`.
fn why_refused<T: Number>(dtype: Dtype, element: &[u8]) -> String {
    let mut decoded = [0.0_f64];
    convert(dtype, element, &mut decoded, 1);
    let [value] = decoded;
    match significant_bits(dtype) {
        Some(bits) if value.fract() == 0.0 => format!(
            "the id {value} is stored as {dtype}, which rounds whole numbers from 2^{bits} on, so \
             its last digits may be lost; make the array from the original ids, as integers"
        ),
        _ => format!("{value} is not {}", T::EXPECTED),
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
    let rounded_from = significant_bits(dtype).map_or(f64::INFINITY, |bits| (1_u64 << bits) as f64);
    let float = |value: f64| match T::IS_ID && value.abs() >= rounded_from {
        true => None,
        false => T::from_float(value),
    };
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
        Dtype::F16 => each(bytes, out, stride, |it: f16| float(it.to_f32().into())),
        Dtype::Bf16 => each(bytes, out, stride, |it: bf16| float(it.to_f32().into())),
        Dtype::F32 => each(bytes, out, stride, |it: f32| float(it.into())),
        Dtype::F64 => each(bytes, out, stride, float),
    }
}
