//! Reading rows through an index, out of whatever type they are stored in.

use cubecl::prelude::*;
use graphmill_dataset::npy::Dtype;
use graphmill_dataset::{Scaling, Table};
use graphmill_kernels::{Activation, Dropout, Function, Result, Rows, Source};

use super::activation::{ActivatorOf, Sink, SinkTo, expect_nodes};
use crate::error::expect;
use crate::matrix::{At, Matrix};
use crate::parallel::{unit, unit_count};
use crate::runtime::{Bits, Floats, Gpu, Grid, Wide, Words, operand, vector_size};

const STORED_F32: u32 = 0;
const STORED_F16: u32 = 1;
const STORED_BF16: u32 = 2;

/// Row numbers or node ids on a GPU.
#[derive(Debug)]
pub struct Index {
    pub(crate) words: Words,
    /// Kept if it came from there, which saves waiting to read it back.
    pub(crate) on_host: Option<Vec<u32>>,
}

impl Index {
    pub(crate) fn over(words: Words) -> Self {
        Self { words, on_host: None }
    }

    /// The number of entries.
    pub fn len(&self) -> usize {
        self.words.len()
    }

    /// Whether there is none.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The entries, on the host.
    pub fn download(&self, gpu: &Gpu) -> Result<Vec<u32>> {
        self.on_host.clone().map_or_else(|| gpu.for_batches().receive(&self.words), Ok)
    }
}

/// How the words of a table become `f32`.
#[derive(Clone, Debug)]
pub struct Format {
    stored: u32,
    width: usize,
    /// The shift of each column, then the scale of each.
    scaling: Option<Words>,
}

impl Format {
    pub fn new(gpu: &Gpu, table: &Table, scaling: Option<&Scaling>) -> Result<Self> {
        for columns in scaling.iter().flat_map(|it| [it.shift.len(), it.scale.len()]) {
            expect("load_features", "scaled columns", columns, table.width())?;
        }
        let stored = match table.dtype() {
            Dtype::F16 => STORED_F16,
            Dtype::Bf16 => STORED_BF16,
            _ => STORED_F32,
        };
        let scaling = scaling.map(|it| gpu.send(&[&it.shift[..], &it.scale].concat()));
        Ok(Self { stored, width: table.width(), scaling: scaling.transpose()? })
    }

    pub fn of(&self, table: Matrix) -> Features {
        Features { table, format: self.clone() }
    }

    /// `rows`, with the index that reads them as they lie.
    pub fn in_order(&self, gpu: &Gpu, rows: Matrix) -> Result<(Features, Index)> {
        let index = Index::over(gpu.counting(rows.rows())?);
        Ok((self.of(rows), index))
    }
}

/// Input features on a GPU, in their stored type. Each row is padded to whole words.
#[derive(Debug)]
pub struct Features {
    table: Matrix,
    format: Format,
}

impl Clone for Features {
    fn clone(&self) -> Self {
        self.format.of(self.table.shared())
    }
}

impl Features {
    /// The number of buffers that the table spans.
    pub fn buffers(&self) -> usize {
        self.table.buffers()
    }
}

operand! {
    /// [`Rows`] in a kernel. Reading waits on memory, so its flags need no variants of the kernel.
    struct Reader, ReaderOf {
        words: Array<Bits>,
        index: Array<u32>,
        scaling: Array<Floats>,
        /// In vectors, like `stride`.
        width: usize,
        stride: usize,
        stored: u32,
        is_indexed: u32,
        is_scaled: u32,
    }
}

/// By hand, since not every GPU has `f16`, and some flush the subnormals of `f32`.
#[cube]
fn from_f16(bits: u32) -> f32 {
    let magnitude = bits & 0x7fff;
    let rebias = select(magnitude >= 0x7c00, 0x7000_0000u32, 0x3800_0000u32);
    let subnormal = u32::reinterpret(f32::cast_from(magnitude) / 16_777_216.0);
    let unsigned = select(magnitude < 0x400, subnormal, (magnitude << 13) + rebias);
    f32::reinterpret(unsigned | ((bits & 0x8000) << 16))
}

#[cube]
impl Reader {
    pub fn table_row(&self, row: usize) -> usize {
        let mut found = row;
        if self.is_indexed != 0 {
            found = self.index[row] as usize;
        }
        found
    }

    pub fn read(&self, table_row: usize, column: usize) -> Floats {
        let at = table_row * self.stride + column;
        let mut values = Floats::new(0.0f32);
        if self.stored == STORED_F32 {
            values = Floats::reinterpret(self.words[at]);
        } else {
            // A vector of words holds two vectors of halves.
            let pairs = self.words[at / 2];
            let size = Wide::value();
            #[unroll]
            for place in 0..size {
                let early = pairs[place / 2] >> (16 * (place % 2)) as u32;
                let late = pairs[(size + place) / 2] >> (16 * ((size + place) % 2)) as u32;
                let bits = select(at % 2 == 1, late, early) & 0xffff;
                let widened = f32::reinterpret(bits << 16);
                values[place] = select(self.stored == STORED_BF16, widened, from_f16(bits));
            }
        }
        if self.is_scaled != 0 {
            values = (values - self.scaling[column]) * self.scaling[self.width + column];
        }
        values
    }
}

/// Rows from `present` on are zero.
#[cube]
fn gather(input: &Reader, present: usize, sink: &mut Sink, rows: usize) {
    for at in range_stepped(unit(), rows * sink.width, unit_count()) {
        let row = at / sink.width;
        let column = at % sink.width;
        let mut values = Floats::new(0.0f32);
        if row < present {
            values = input.read(input.table_row(row), column);
        }
        sink.put(row, column, values);
    }
}

/// [`Rows`], resolved to one buffer.
pub struct Input {
    words: Words,
    row_words: usize,
    index: Option<Words>,
    format: Format,
    pub rows: usize,
    pub width: usize,
}

impl Input {
    /// Only the first `needed` rows will be read. Out of a table that spans several buffers, they
    /// are copied into one.
    pub fn new(gpu: &Gpu, rows: Rows<'_, Gpu>, needed: usize) -> Result<Self> {
        let (table, format) = match rows.source {
            Source::Features(features) => (&features.table, features.format.clone()),
            Source::Buffer(it) => {
                (it, Format { stored: STORED_F32, width: it.width(), scaling: None })
            }
        };
        let index = rows.index.map(|index| &index.words);
        let dropout = rows.dropout;
        let (rows, width) = (index.map_or(table.rows(), Words::len), format.width);
        let (words, index) = if table.buffers() > 1 {
            let at = index.map_or(At::From(0), At::Listed);
            (gpu.whole(&gpu.select_rows(table, at, rows.min(needed))?)?.clone(), None)
        } else {
            (gpu.whole(table)?.clone(), index.cloned())
        };
        let input = Self { words, row_words: table.width(), index, format, rows, width };
        match dropout {
            Some(dropout) => input.after(gpu, dropout, rows.min(needed)),
            None => Ok(input),
        }
    }

    /// A copy of the first `count` rows, with `dropout` applied.
    fn after(self, gpu: &Gpu, dropout: Dropout<'_, Gpu>, count: usize) -> Result<Self> {
        let activation = Some(Activation { function: Function::Identity, dropout: Some(dropout) });
        expect_nodes(activation, count)?;
        let width = self.width;
        let words = gpu.words(count.saturating_mul(width))?;
        self.gather(gpu, count, |vector| SinkTo {
            activator: ActivatorOf::new(gpu, activation),
            ..SinkTo::plain(gpu, &words, width / vector)
        });
        let format = Format { stored: STORED_F32, width, scaling: None };
        Ok(Self { words, row_words: width, index: None, format, ..self })
    }

    pub fn reader(&self, gpu: &Gpu, vector: usize) -> ReaderOf {
        let per_word = if self.format.stored == STORED_F32 { 1 } else { 2 };
        ReaderOf {
            words: self.words.read(),
            index: gpu.optional(self.index.as_ref()),
            scaling: gpu.optional(self.format.scaling.as_ref()),
            width: self.width / vector,
            stride: self.row_words * per_word / vector,
            stored: self.format.stored,
            is_indexed: self.index.is_some().into(),
            is_scaled: self.format.scaling.is_some().into(),
        }
    }

    /// Puts the first `rows` rows, or zeros where there are fewer, into a sink of the same width.
    pub fn gather(&self, gpu: &Gpu, rows: usize, sink: impl FnOnce(usize) -> SinkTo) {
        let vector = vector_size(&[self.width]);
        let grid = Grid::units(rows * self.width / vector).vectors_of(vector);
        gpu.launch(gather::expand, grid, (self.reader(gpu, vector), self.rows, sink(vector), rows));
    }

    /// At least the first `rows` rows as plain `f32`: in place if they can be.
    pub fn dense(&self, gpu: &Gpu, rows: usize) -> Result<Words> {
        let Format { stored, scaling, .. } = &self.format;
        if *stored == STORED_F32 && scaling.is_none() && self.index.is_none() {
            return Ok(self.words.clone());
        }
        let dense = gpu.words(rows.saturating_mul(self.width))?;
        self.gather(gpu, rows, |vector| SinkTo::plain(gpu, &dense, self.width / vector));
        Ok(dense)
    }
}
