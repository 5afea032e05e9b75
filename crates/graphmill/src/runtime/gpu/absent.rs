//! Stands in for the `gpu` module in a build without that feature.

use crate::runtime::context::Context;
use crate::runtime::device_name::{DeviceName, Family};
use crate::runtime::finding::Finding;
use crate::{Error, Result};

const WAY_OUT: &str = "this graphmill was built without GPUs; install the Python package, or build \
                       with `cargo install --features gpu`";

pub(crate) enum Gpu {}

pub(crate) fn open(context: &Context) -> Result<Option<Gpu>> {
    match context.device().0 {
        name if name.family == Family::Auto => Ok(None),
        name => count(name).map(|_| None),
    }
}

pub(crate) fn api(gpu: &Gpu) -> String {
    match *gpu {}
}

pub(crate) fn count(name: DeviceName) -> Result<usize> {
    Err(Error::usage(format!("--device {name}: {WAY_OUT}")))
}

/// Does nothing in this build.
pub fn prefer_cuda_libraries_in(_: Vec<std::path::PathBuf>) {}

pub(crate) fn all_devices() -> Vec<DeviceName> {
    Vec::new()
}

pub(crate) fn findings() -> Vec<Finding> {
    vec![Finding { topic: "gpu", text: WAY_OUT.into() }]
}
