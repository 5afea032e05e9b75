//! Features in a file of their own: an array, or JSON from each id to the features that are 1.

use std::fmt;
use std::path::Path;

use graphmill_dataset::{ColumnEncoding, MAX_WIDTH};
use serde::de::{Deserializer, Error as _, MapAccess, Visitor};

use super::ids::IdTable;
use crate::files::{ArrayFile, Lines, foreign, open_array};
use crate::{Result, invalid, shown};

const JSON_ENDINGS: [&str; 2] = [".json", ".json.gz"];

pub(super) enum SideFile {
    /// A row per row of the table of nodes.
    Array(Box<ArrayFile>),
    Indices(Indices),
}

#[derive(Default)]
pub(super) struct Indices {
    pub ids: IdTable,
    ends: Vec<usize>,
    indices: Vec<u32>,
}

impl Indices {
    /// The indices of the entry that is number `entry` in the file.
    pub fn of(&self, entry: u32) -> &[u32] {
        let start = entry.checked_sub(1).map_or(0, |before| self.ends[before as usize]);
        &self.indices[start..self.ends[entry as usize]]
    }
}

impl<'de> Visitor<'de> for Indices {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object from each id to a list of feature indices, such as {\"7\": [0, 12]}")
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut entries: A) -> Result<Self, A::Error> {
        while let Some((id, list)) = entries.next_entry::<String, Option<Vec<f64>>>()? {
            if self.ids.node(&id).is_some() {
                return Err(A::Error::custom(format!("the id {} comes twice", shown(&id))));
            }
            self.ids.add(&id).map_err(A::Error::custom)?;
            for index in list.unwrap_or_default() {
                if index.fract() != 0.0 || !(0.0..MAX_WIDTH as f64).contains(&index) {
                    let problem = format!(
                        "{index} is not a feature's index, from 0 to below {MAX_WIDTH}; values go in a .npy file"
                    );
                    return Err(A::Error::custom(problem));
                }
                self.indices.push(index as u32);
            }
            self.ends.push(self.indices.len());
        }
        Ok(self)
    }
}

fn has_ending(path: &Path, endings: &[&str]) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
    endings.iter().any(|ending| name.ends_with(ending))
}

impl SideFile {
    /// Whether `path` is one, or is an array in some format that is not read, and so is no table.
    pub fn is_at(path: &Path) -> bool {
        has_ending(path, &[".npy", ".npz", ".pt", ".pth"])
            || has_ending(path, &JSON_ENDINGS)
            || foreign::recognise(path).is_ok_and(|format| format.is_some())
    }

    pub fn open(path: &Path, scratch: &Path) -> Result<Self> {
        if !has_ending(path, &JSON_ENDINGS) {
            return open_array(path, scratch).map(|array| Self::Array(array.into()));
        }
        let mut json =
            serde_json::Deserializer::from_reader(Lines::open(path, None)?.into_reader());
        let read = json.deserialize_map(Indices::default()).and_then(|it| json.end().map(|()| it));
        let read = read.map_err(|error| invalid(path, error.to_string()))?;
        if read.indices.iter().all(|&it| it <= 1) && read.indices.len() > 2 * read.ends.len() {
            return Err(invalid(
                path,
                "its lists hold flags, and not the indices of features; save them as a .npy file",
            ));
        }
        Ok(Self::Indices(read))
    }

    pub fn encoding(&self) -> Result<ColumnEncoding> {
        Ok(match self {
            Self::Array(array) => ColumnEncoding::Array { width: array.size()?.1 },
            Self::Indices(it) => ColumnEncoding::Indices {
                width: it.indices.iter().max().map_or(1, |&it| it as usize + 1),
            },
        })
    }
}
