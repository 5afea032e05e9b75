//! What every other crate needs and none of them owns. Nothing here knows of graphs.
//!
//! That is keyed random numbers, buffers and the copying of rows, files that survive a crash,
//! sizes in bytes, the declaring of settings, and the [`Monitor`] through which long work reports progress and is stopped.

mod buffer;
mod choices;
mod copy_rows;
pub mod durable;
mod error;
mod kept_file;
pub mod location;
mod monitor;
mod prefetch;
mod random;
pub mod settings;
mod size;
mod swap;
mod write_behind;

pub use buffer::{Buffer, Pool};
pub use copy_rows::copy_rows;
pub use error::{Error, IoContext, Result};
pub use kept_file::KeptFile;
pub use monitor::{Monitor, Progress};
pub use prefetch::{CacheLines, prefetch, prefetch_all};
pub use random::{Key, Purpose};
pub use size::{Size, require_disk};
pub use write_behind::WriteBehind;
