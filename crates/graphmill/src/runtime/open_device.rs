//! Opening the device that a command computes on.

use graphmill_kernels::Cpu;

use super::context::Context;
use super::device_name::{Family, Precision};
use super::gpu;
use super::precision_name::PrecisionName;
use crate::error::flag;
use crate::{Error, Result};

pub(crate) enum Opened {
    Cpu(Cpu),
    Gpu(gpu::Gpu),
}

/// Evaluates `body`, which is generic over the device, on the one that a context names.
macro_rules! on_device {
    ($context:expr, |$device:ident| $body:expr) => {
        match $crate::runtime::open_device($context)? {
            $crate::runtime::Opened::Cpu($device) => $body,
            #[cfg(feature = "gpu")]
            $crate::runtime::Opened::Gpu($device) => $body,
            #[cfg(not(feature = "gpu"))]
            $crate::runtime::Opened::Gpu(never) => match never {},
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
    let needs_gpu = context
        .storage()
        .gpu_placement()
        .map(|setting| setting.spelled(flag))
        .or(memory)
        .or((precision == Precision::Tf32).then(|| format!("--precision {precision}")));
    if let Some(flag) = needs_gpu {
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
    context.storage().gpu_placement().map_or(Ok(()), |setting| {
        let flag = setting.spelled(flag);
        Err(Error::usage(format!(
            "{flag} is for training; exact inference copies what fits to the GPU by itself"
        )))
    })
}
