//! Data sets: opening, importing, describing and dividing them, and binding one to a model, which
//! decides what the model reads of each node type.

mod bound;
mod encoding;
mod info;
mod inputs;
mod open;
mod partition;
mod shards;

pub(crate) use self::bound::Problem;
pub(crate) use self::encoding::{Encoding, choose_encodings};
pub use self::info::{Info, NodeTypeInfo, RelationInfo, info, verify};
pub(crate) use self::inputs::{Indexed, Loaded, place};
pub(crate) use self::open::Data;
pub use self::open::{import, import_tables};
pub use self::partition::{PartInfo, PartitionMethod, PartitionOptions, Partitioning, partition};
pub(crate) use self::shards::{Loans, row_pieces, sharded_type};
