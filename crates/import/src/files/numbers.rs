//! Tables of numbers, read in chunks from text or from an array behind one interface.

use std::path::Path;

use graphmill_base::Monitor;

use super::chunk::{Chunk, Number};
use super::{ArrayFile, NumberLines};
use crate::Result;

/// A file that holds a table of numbers.
pub(crate) enum Numbers {
    Text(NumberLines),
    Array(ArrayFile),
}

impl From<ArrayFile> for Numbers {
    fn from(array: ArrayFile) -> Self {
        Self::Array(array)
    }
}

impl Numbers {
    pub fn text(path: &Path) -> Result<Self> {
        NumberLines::open(path).map(Self::Text)
    }

    pub fn npy(path: &Path) -> Result<Self> {
        ArrayFile::npy(path).map(Self::Array)
    }

    /// The same table, to be read once more.
    pub fn twin(&self) -> Result<Self> {
        match self {
            Self::Text(file) => Self::text(file.path()),
            Self::Array(file) => Ok(Self::Array(file.clone())),
        }
    }

    pub fn path(&self) -> &Path {
        match self {
            Self::Text(file) => file.path(),
            Self::Array(file) => &file.path,
        }
    }

    /// The number of rows, if it is known before reading.
    pub fn rows(&self) -> Option<u64> {
        match self {
            Self::Text(_) => None,
            Self::Array(file) => file.shape.first().copied(),
        }
    }

    /// The number of columns, or a lower bound.
    pub fn width(&mut self) -> Result<usize> {
        match self {
            Self::Text(file) => Ok(file.least_width()),
            Self::Array(file) => Ok(file.size()?.1),
        }
    }

    /// Streams a table of edges, among `counts` sources and destinations, and returns their number.
    pub fn read_edges(
        self,
        [sources, destinations]: [u32; 2],
        monitor: Monitor<'_>,
        mut take: impl FnMut(u32, u32) -> Result<()>,
    ) -> Result<u64> {
        self.read::<i64>(monitor, "reading edges", |chunk| {
            chunk.expect_width(2, "a source and a destination")?;
            for at in (0..chunk.values.len()).step_by(2) {
                take(chunk.node(at, sources)?, chunk.node(at + 1, destinations)?)?;
            }
            Ok(())
        })
    }

    /// Streams the table through `take`, and returns the number of rows.
    pub fn read<T: Number>(
        self,
        monitor: Monitor<'_>,
        stage: &str,
        mut take: impl FnMut(Chunk<'_, T>) -> Result<()>,
    ) -> Result<u64> {
        let mut advance = |done, total| Ok(monitor.advance(stage, done, total)?);
        match self {
            Self::Text(file) => file.read(&mut advance, &mut take),
            Self::Array(file) => file.read(&mut advance, &mut take),
        }
    }
}
