//! What this machine offers graphmill.

use std::fs;
use std::path::Path;

use graphmill_base::{IoContext, Size};
use graphmill_features::{Footprint, probe, spare_memory};
use graphmill_kernels::Cpu;

use crate::Result;
use crate::error::flag;
use crate::runtime::{Context, Finding};

/// Looks at the processor, the GPUs, the memory, and how features in `folder` would be read from disk. By
/// default that is the cache folder.
pub fn doctor(context: &Context, folder: Option<&Path>) -> Result<Vec<Finding>> {
    let folder = match folder {
        Some(folder) => fs::read_dir(folder).map(|_| folder).cannot("open", folder)?,
        None => {
            let cache = context.cache()?;
            fs::create_dir_all(cache).cannot("create", cache)?;
            cache
        }
    };
    let cache = context.cache();
    let spare = spare_memory(context.storage().memory, Footprint::NONE);
    let findings = [
        ("version", env!("CARGO_PKG_VERSION").into()),
        (
            "cpu",
            format!("{} threads, with {}", context.threads(), Cpu::default().instruction_set()),
        ),
        ("memory", format!("{} leaves {}", spare.limit.describe(flag), Size(spare.bytes))),
        ("disk", format!("{}: {}", folder.display(), probe(folder))),
        ("mpi", graphmill_cluster::describe_library()),
        ("cache", cache.map_or_else(|error| error.to_string(), |it| it.display().to_string())),
    ];
    let findings = findings.map(|(topic, text)| Finding { topic, text });
    Ok(findings.into_iter().chain(crate::runtime::gpu::findings()).collect())
}
