//! The names that a precision goes by: graphmill's own, and those of torch.

use std::str::FromStr;

use super::device_name::Precision;
use crate::Result;

/// A value of `--precision`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PrecisionName {
    /// This one, or an error on a device that lacks it.
    Exactly(Precision),
    /// torch's `high`, which allows `tf32` and does not demand it. The CPU then keeps `f32`.
    High,
}

impl PrecisionName {
    /// Ours, and then those of `torch.set_float32_matmul_precision` in the same order.
    pub const NAMES: &'static [&'static str] =
        &["f32", "tf32", "bf16", "highest", "high", "medium"];

    /// What it means on a GPU.
    pub(crate) fn on_gpu(self) -> Precision {
        match self {
            Self::Exactly(precision) => precision,
            Self::High => Precision::Tf32,
        }
    }
}

impl Default for PrecisionName {
    fn default() -> Self {
        Self::Exactly(Precision::F32)
    }
}

impl FromStr for PrecisionName {
    type Err = String;

    fn from_str(name: &str) -> Result<Self, String> {
        let unknown = |_| format!("'{name}' is not one of {}", Self::NAMES.join(", "));
        match name {
            "highest" => Ok(Self::Exactly(Precision::F32)),
            "high" => Ok(Self::High),
            "medium" => Ok(Self::Exactly(Precision::Bf16)),
            _ => name.parse().map(Self::Exactly).map_err(unknown),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::{Precision, PrecisionName};

    #[test]
    fn on_a_gpu_torchs_names_mean_f32_tf32_and_bf16() {
        let on_gpu = |name: &str| name.parse::<PrecisionName>().unwrap().on_gpu();
        let expected = [Precision::F32, Precision::Tf32, Precision::Bf16];
        assert_eq!(["highest", "high", "medium"].map(on_gpu), expected);
    }
}
