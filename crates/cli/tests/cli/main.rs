//! The `graphmill` program, driven as a user drives it.

mod damage;
mod import;
mod info;
mod one_result;
mod predict;
mod real_graphs;
mod report;
mod runs;
mod sandbox;
mod stored_formats;
mod train;
mod usage;
