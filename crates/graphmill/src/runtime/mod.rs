//! What a command runs on: its threads, its device and the other ranks, and the events and results
//! that it reports through its [`Context`].

mod context;
#[cfg_attr(not(feature = "gpu"), path = "gpu/absent.rs")]
pub(crate) mod gpu;
mod job;
mod open_device;
mod precision_name;
mod ranks;
mod results;

pub(crate) use self::context::stop_if;
pub use self::context::{Context, Event};
pub use self::job::Job;
pub use self::open_device::{DeviceName, Precision};
pub(crate) use self::open_device::{Opened, check_for_inference, on_device, open_device};
pub use self::precision_name::PrecisionName;
pub(crate) use self::ranks::Ranks;
pub use self::results::{Epoch, Exchange, Outcome, Profile, Spread};
pub(crate) use self::results::{StageTimes, peak_gib, peak_gpu_gib, timed};
