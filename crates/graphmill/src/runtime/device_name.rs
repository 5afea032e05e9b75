//! The names by which a user chooses a device and a precision.

use std::fmt;
use std::str::FromStr;

use crate::Result;

graphmill_base::choices! {
    /// What the factors of matrix products are rounded to. Sums are always `f32`.
    Precision {
        /// They are not rounded.
        F32 = "f32",
        /// To 11 significant bits. Only on a GPU.
        Tf32 = "tf32",
        /// To 8 significant bits.
        Bf16 = "bf16",
    }
}

/// A device, parsed from a name such as `cpu`, `auto`, `cuda`, `cuda:1`, `vulkan`, `xpu` or `metal`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct DeviceName {
    pub(crate) family: Family,
    /// By default, this rank's place on its machine.
    pub(crate) index: Option<usize>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Family {
    #[default]
    Cpu,
    /// A real GPU if there is one, and else the CPU.
    Auto,
    /// A real GPU of any kind.
    Gpu,
    Cuda,
    Vulkan,
    /// An Intel GPU, through Vulkan.
    Xpu,
    Metal,
}

const FAMILIES: [(&str, Family); 7] = [
    ("cpu", Family::Cpu),
    ("auto", Family::Auto),
    ("gpu", Family::Gpu),
    ("cuda", Family::Cuda),
    ("vulkan", Family::Vulkan),
    ("xpu", Family::Xpu),
    ("metal", Family::Metal),
];

impl FromStr for DeviceName {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let expected = || {
            format!("'{text}' is not cpu, auto, gpu, cuda[:N], vulkan[:N], xpu[:N] or metal[:N]")
        };
        let (name, index) = text.split_once(':').map_or((text, None), |it| (it.0, Some(it.1)));
        let (_, family) = *FAMILIES.iter().find(|it| it.0 == name).ok_or_else(expected)?;
        let index = index.map(str::parse).transpose().map_err(|_| expected())?;
        match family {
            Family::Cpu | Family::Auto | Family::Gpu if index.is_some() => Err(expected()),
            _ => Ok(Self { family, index }),
        }
    }
}

impl fmt::Display for DeviceName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(FAMILIES[self.family as usize].0)?;
        self.index.map_or(Ok(()), |index| write!(f, ":{index}"))
    }
}
