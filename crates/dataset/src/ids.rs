//! The ids by which the user knows the nodes.

use std::borrow::Cow;
use std::fmt;
use std::path::Path;

use graphmill_base::Result;

use crate::array::Array;
use crate::manifest::IdsEntry;
use crate::npy::Dtype;

/// The user's id of one node.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Id<'a> {
    /// A number; the node's position where the source had no ids of its own.
    Integer(i64),
    /// Any text.
    Text(Cow<'a, str>),
}

impl fmt::Display for Id<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Integer(id) => id.fmt(f),
            Self::Text(id) => id.fmt(f),
        }
    }
}

/// The user's ids of one node type.
#[derive(Debug)]
pub struct Ids(Kind);

#[derive(Debug)]
enum Kind {
    Position,
    Integer(Array),
    Text { offsets: Array, bytes: Array },
}

impl Ids {
    pub(crate) fn open(folder: &Path, entry: Option<&IdsEntry>, count: u32) -> Result<Self> {
        let open = |entry, dtype, length| Array::open(folder, entry)?.expect(dtype, &[length]);
        let count = u64::from(count);
        Ok(Self(match entry {
            None => Kind::Position,
            Some(IdsEntry::Integer { values }) => {
                Kind::Integer(open(values, Dtype::I64, Some(count))?)
            }
            Some(IdsEntry::Text { offsets, bytes }) => Kind::Text {
                offsets: open(offsets, Dtype::U64, Some(count + 1))?,
                bytes: open(bytes, Dtype::U8, None)?,
            },
        }))
    }

    pub(crate) fn arrays(&self) -> Vec<&Array> {
        match &self.0 {
            Kind::Position => Vec::new(),
            Kind::Integer(values) => vec![values],
            Kind::Text { offsets, bytes } => vec![offsets, bytes],
        }
    }

    /// Whether a node's id is simply its position.
    pub fn are_positions(&self) -> bool {
        matches!(self.0, Kind::Position)
    }

    /// Whether the ids are text rather than numbers.
    pub fn are_text(&self) -> bool {
        matches!(self.0, Kind::Text { .. })
    }

    /// The id of `node`, which must exist.
    pub fn get(&self, node: u32) -> Result<Id<'_>> {
        let at = node as usize;
        match &self.0 {
            Kind::Position => Ok(Id::Integer(node.into())),
            Kind::Integer(values) => Ok(Id::Integer(values.values::<i64>()[at])),
            Kind::Text { offsets, bytes } => {
                let bounds = &offsets.values::<u64>()[at..at + 2];
                let text = bytes.bytes().get(bounds[0] as usize..bounds[1] as usize);
                text.and_then(|text| str::from_utf8(text).ok())
                    .map(|text| Id::Text(text.into()))
                    .ok_or_else(|| bytes.damaged(format!("the id of node {node} is not text")))
            }
        }
    }
}
