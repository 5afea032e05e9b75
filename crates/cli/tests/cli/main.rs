//! The `graphmill` program, driven as a user drives it.

mod baselines;
mod damage;
mod download_faults;
mod downloads;
#[cfg(feature = "gpu")]
mod gpu;
mod graph_files;
mod graphs;
mod import;
mod info;
mod kept_files;
mod launchers;
mod layouts;
mod log_file;
mod logging;
mod mangled;
mod memory;
mod one_result;
mod pairwise;
mod partition;
mod predict;
mod rank_faults;
mod ranks;
mod real_graphs;
mod reference_programs;
mod regression;
mod replacing;
mod report;
mod runs;
mod sandbox;
mod storage;
mod stored_formats;
mod table_amounts;
mod table_columns;
mod table_formats;
mod table_joins;
mod table_labels;
mod table_text;
mod tables;
#[cfg(all(feature = "gpu", target_os = "linux"))]
mod test_driver;
mod train;
mod usage;
mod warnings;
