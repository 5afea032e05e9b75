//! Finding devices.

use crate::runtime::{cuda, portable};
use crate::{Api, DeviceInfo, Error, Vendor};

/// The devices of one API. Software drivers come last.
pub fn devices(api: Api) -> Result<Vec<DeviceInfo>, Error> {
    match api {
        Api::Cuda => cuda::devices(),
        Api::Vulkan | Api::Metal => portable::devices(api),
    }
}

/// Device number `index` of an API, counting only those of `vendor` if there is one.
pub fn find_device(api: Api, vendor: Option<Vendor>, index: usize) -> Result<DeviceInfo, Error> {
    let found = devices(api)?;
    let mut matching = found.iter().filter(|it| vendor.is_none_or(|vendor| it.vendor == vendor));
    matching.nth(index).cloned().ok_or(Error::NoDevice { api, vendor, index, found })
}
