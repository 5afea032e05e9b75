//! Which device a command computes on, and opening it.

use std::fmt;
use std::str::FromStr;

use graphmill_kernels::Cpu;

use super::context::Context;
use super::gpu;
use super::precision_name::PrecisionName;
use crate::{Error, Result};

graphmill_dataset::choices! {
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

pub(crate) enum Opened {
    Cpu(Cpu),
    Gpu(gpu::Gpu),
}

/// Evaluates `body`, which is generic over the device, on the one that a context names.
macro_rules! on_device {
    ($context:expr, |$device:ident| $body:expr) => {
        match &$crate::runtime::open_device($context)? {
            $crate::runtime::Opened::Cpu($device) => $body,
            #[cfg(feature = "gpu")]
            $crate::runtime::Opened::Gpu($device) => $body,
            #[cfg(not(feature = "gpu"))]
            $crate::runtime::Opened::Gpu(never) => match *never {},
        }
    };
}
pub(crate) use on_device;

/// Opens the context's device on every rank. Only `auto` ever falls back, and it says so.
pub(crate) fn open_device(context: &Context) -> Result<Opened> {
    let (ranks, (name, precision)) = (context.ranks(), context.device());
    let opened = (name.family != Family::Cpu).then(|| gpu::open(context)).transpose();
    let opened = ranks.agree(opened)?.flatten();
    // Ranks exchange in other ways on other kinds of device, and behind a cache.
    let kind = opened.as_ref().map_or("cpu".into(), gpu::api);
    let cache = context.storage().gpu_cache_size.map(|_| "given");
    ranks.compare(
        "--",
        &serde_json::json!({"device": kind, "precision": precision, "gpu-cache-size": cache}),
    )?;
    if let Some(gpu) = opened {
        return Ok(Opened::Gpu(gpu));
    }
    if name.family == Family::Auto {
        context.note("device    the CPU: no GPU can be used here, and `graphmill doctor` says why");
    }
    let precision = match context.precision_name() {
        PrecisionName::Exactly(precision) => precision,
        PrecisionName::High => {
            context.note("precision f32: high allows tf32, which only a GPU has");
            Precision::F32
        }
    };
    let memory = context.storage().gpu_memory.map(|_| "--gpu-memory".into());
    let flag = context
        .storage()
        .gpu_flag()
        .or(memory)
        .or((precision == Precision::Tf32).then(|| format!("--precision {precision}")));
    if let Some(flag) = flag {
        return Err(Error::usage(format!("{flag} needs a GPU; choose one with --device")));
    }
    let cpu = Cpu::default();
    if precision == Precision::Bf16 && !cpu.has_bf16_instruction() {
        context
            .warn("this CPU has no instructions for bf16, so --precision bf16 is slower than f32");
    }
    Ok(Opened::Cpu(if precision == Precision::Bf16 { cpu.in_bf16() } else { cpu }))
}

/// Refuses the flags that place training's batches, for a command that only infers.
pub(crate) fn check_for_inference(context: &Context) -> Result {
    context.storage().gpu_flag().map_or(Ok(()), |flag| {
        Err(Error::usage(format!(
            "{flag} is for training; exact inference copies what fits to the GPU by itself"
        )))
    })
}
