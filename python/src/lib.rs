//! `graphmill._native`: converts arguments and calls the library. `graphmill/_native.pyi` has the
//! signatures, and the Python modules beside it are what users see.

mod batch;
mod calls;
mod dataset;
mod examples;
mod export;
mod frames;
mod graph;
mod ingest;
mod job;
mod loader;
mod memory;
mod predictor;
mod runs;
mod storage;

use pyo3::prelude::*;

#[pymodule]
mod _native {
    #[pymodule_export]
    use crate::ingest::{import_arrays, import_flags, import_tables, schema_as_toml};
    #[pymodule_export]
    use crate::job::{
        end_job, end_job_on_exit, fail_job, is_parts, join_job, launched_copies, ranks_on_machine,
        share_of_cores,
    };
    #[pymodule_export]
    use crate::loader::{Gatherer, Loader};
    #[pymodule_export]
    use crate::runs::{
        command_line, evaluate, option_keywords, prefer_cuda_libraries_in, train, tune,
    };
    #[pymodule_export]
    use crate::{batch::Epoch, examples::Negatives, graph::Graph};
    #[pymodule_export]
    use crate::{dataset::Dataset, frames::write_parquet};
    #[pymodule_export]
    use crate::{export::export, predictor::Predictor, storage::storage_keywords};

    #[pymodule_export]
    const VERSION: &str = env!("CARGO_PKG_VERSION");
}
