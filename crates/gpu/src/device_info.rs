//! What is known of a device before it is opened.

use std::fmt;

/// How a device is driven.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum Api {
    Cuda,
    Vulkan,
    Metal,
}

impl Api {
    /// The one that drives any vendor's GPUs on this system.
    pub const PORTABLE: Self =
        if cfg!(target_vendor = "apple") { Self::Metal } else { Self::Vulkan };
}

impl fmt::Display for Api {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(match self {
            Self::Cuda => "cuda",
            Self::Vulkan => "vulkan",
            Self::Metal => "metal",
        })
    }
}

/// What kind of device it is, the likeliest to be fast first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Kind {
    /// With memory of its own.
    Discrete,
    /// Shares the host's memory.
    Integrated,
    /// Lent by a hypervisor, or of no known kind.
    Virtual,
    /// A driver that runs on the CPU, far slower than the CPU's own kernels.
    Software,
}

/// Who made a device.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum Vendor {
    Nvidia,
    Intel,
    Amd,
    Apple,
    Other,
}

/// A device that can be opened. It displays as `vulkan:0 (its name)`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct DeviceInfo {
    /// How it is driven.
    pub api: Api,
    /// Its place among the [`devices`](crate::devices) of that API.
    pub index: usize,
    /// Its name.
    pub name: String,
    /// Its maker.
    pub vendor: Vendor,
    /// Its kind.
    pub kind: Kind,
    /// The name and version of its driver.
    pub driver: String,
    /// All its memory in bytes, where the driver tells.
    pub memory: Option<u64>,
}

impl fmt::Display for DeviceInfo {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}:{} ({})", self.api, self.index, self.name)
    }
}

/// A version of CUDA, or of one of its libraries.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[allow(missing_docs)]
pub struct Version {
    pub major: i32,
    pub minor: i32,
}

impl fmt::Display for Version {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}.{}", self.major, self.minor)
    }
}
