//! The flags that choose a device.

use clap::Args;
use graphmill::DeviceName;
use graphmill::internal::{DEVICE, PrecisionName};

use crate::training_flags::choice;

/// How many ranks `--gpus` starts.
#[derive(Clone, Copy)]
pub enum Gpus {
    All,
    Count(usize),
}

#[derive(Args)]
pub struct DeviceFlags {
    /// cpu, cuda[:N], vulkan[:N], xpu[:N] or metal; gpu is any real one, and auto that or else the CPU [default: cpu]
    #[arg(long, help_heading = DEVICE, value_name = "NAME")]
    device: Option<DeviceName>,
    /// Start a rank on each of so many of this machine's GPUs, through mpiexec
    #[arg(long, help_heading = DEVICE, value_name = "N|all", value_parser = gpus)]
    #[arg(alias = "n-devices", allow_negative_numbers = true)]
    pub gpus: Option<Gpus>,
    /// What the factors of matrix products are rounded to; tf32 needs a GPU, and torch's high is tf32 only on one [default: f32]
    #[arg(long, help_heading = DEVICE, value_parser = choice::<PrecisionName>(PrecisionName::NAMES))]
    pub precision: Option<PrecisionName>,
}

fn gpus(text: &str) -> Result<Gpus, String> {
    match (text, text.parse()) {
        // -1 is how cuGraph's --n_devices says it.
        ("all" | "-1", _) => Ok(Gpus::All),
        (_, Ok(count @ 1..=1024)) => Ok(Gpus::Count(count)),
        _ => Err("expected a number from 1 to 1024, or all".into()),
    }
}

impl DeviceFlags {
    /// `--device`; or else what `--mode` or `--gpus` implies.
    pub fn device(&self, mode: Option<&str>) -> Result<DeviceName, String> {
        let implied = mode.and_then(|it| it.rsplit('-').next()).or(self.gpus.map(|_| "gpu"));
        let device = self.device.map_or_else(|| implied.unwrap_or("cpu").parse(), Ok)?;
        let is_cpu = device == DeviceName::default();
        match (mode, self.gpus) {
            (Some(mode), _) if mode.ends_with("cpu") != is_cpu => {
                Err(format!("--mode {mode} contradicts --device {device}"))
            }
            (_, Some(_)) if is_cpu || device.to_string().contains(':') => Err(format!(
                "--gpus gives each rank a GPU of its own, which --device {device} does not"
            )),
            _ => Ok(device),
        }
    }
}
