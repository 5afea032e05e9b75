//! `info` and `verify`: describing and checking whatever `DATA` stands for.

use std::path::Path;

use graphmill_base::durable;
use graphmill_dataset::Parts;

use super::info::Info;
use super::open::Data;
use crate::Result;
use crate::runtime::Context;

/// Describes `data`, importing it first if it is neither a data set nor parts.
pub fn info(context: &Context, data: &Path) -> Result<Info> {
    durable::restore(data);
    if Parts::is_at(data) {
        return Info::of_parts(&Parts::open(data)?);
    }
    Ok(Info::of(&Data::open(context, data)?.dataset))
}

/// Reads all of `data` and compares it with its checksums. Opening checks small arrays only.
/// Of parts, those that are here are read.
pub fn verify(context: &Context, data: &Path) -> Result {
    durable::restore(data);
    if Parts::is_at(data) {
        return Ok(context.compute(|| Parts::open(data)?.verify())?);
    }
    let dataset = Data::open(context, data)?.dataset;
    Ok(context.compute(|| dataset.verify())?)
}
