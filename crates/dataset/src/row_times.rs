//! The stored times of the rows of a table.

use std::path::Path;

use graphmill_base::Result;

use crate::array::Array;
use crate::manifest::TimesEntry;
use crate::npy::Dtype;
use crate::{MAX_TIME, Period, Time};

/// A time for each row of a table.
#[derive(Debug)]
pub struct Times {
    pub(crate) array: Array,
    /// From the earliest to the latest, unless no row has a time.
    pub period: Option<Period>,
}

impl Times {
    pub(crate) fn open(folder: &Path, entry: &TimesEntry, rows: u64) -> Result<Self> {
        let array = Array::open(folder, &entry.values)?.expect(Dtype::I64, &[Some(rows)])?;
        let is_sound =
            |it: Period| -MAX_TIME <= it.first && it.first <= it.last && it.last <= MAX_TIME;
        if !entry.period.is_none_or(is_sound) {
            return Err(array.damaged("the manifest's period of these times is wrong"));
        }
        Ok(Self { array, period: entry.period })
    }

    /// Those of all rows.
    pub fn values(&self) -> &[Time] {
        self.array.values()
    }
}
