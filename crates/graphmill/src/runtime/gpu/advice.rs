//! The errors of the GPU crate as callers see them, with the flags that are a way out.

use graphmill_gpu::Error::{
    Compilation, ManyRelations, NeedlessFeatureCache, NeedlessGraphCache, NoCudaCompiler, NoDevice,
    NoDriver, OldDriver, Operation, Partitioned, Pinning, Sample, Unusable,
};
use graphmill_gpu::{Api, DeviceInfo};

use crate::{Error, ErrorKind};

fn other_devices(found: &[DeviceInfo]) -> String {
    let names: String = found.iter().map(|device| format!("{device}, ")).collect();
    if names.is_empty() {
        "use --device cpu".into()
    } else {
        format!("--device can be {names}or cpu")
    }
}

fn needless_cache(flag: &str, placed_by: &str) -> Error {
    Error::usage(format!(
        "{flag} has no effect with {placed_by} gpu; drop it, or use {placed_by} cpu or pinned"
    ))
}

impl From<graphmill_gpu::Error> for Error {
    fn from(error: graphmill_gpu::Error) -> Self {
        let of_device = |message| Self::new(ErrorKind::Device, message);
        match error {
            NoDriver(Api::Metal) => {
                of_device(format!("{error}; try --device vulkan, or use --device cpu"))
            }
            NoDriver(_) => of_device(format!("{error}, or use --device cpu")),
            NoDevice { ref found, .. } => of_device(format!("{error}; {}", other_devices(found))),
            NoCudaCompiler(_) | OldDriver(_) => {
                of_device(format!("{error}, or use --device vulkan"))
            }
            Unusable { .. } => of_device(format!("{error}, or choose another --device")),
            Compilation { .. } => of_device(error.to_string()),
            Pinning { .. } => {
                let advice = "use cpu in place of pinned for --features-on and --graph-on";
                Self::advised(ErrorKind::OutOfMemory, error, Some(advice))
            }
            NeedlessFeatureCache => needless_cache("--gpu-cache-size", "--features-on"),
            NeedlessGraphCache => needless_cache("--num-gpu-cached-edges", "--graph-on"),
            Partitioned | ManyRelations => {
                Self::advised(ErrorKind::Usage, error, Some("use --graph-on cpu"))
            }
            Sample(_) => Self::new(ErrorKind::Data, error.to_string()),
            Operation(error) => error.into(),
        }
    }
}
