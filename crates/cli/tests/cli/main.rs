//! The `graphmill` program, driven as a user drives it.

mod damage;
mod import;
mod one_result;
mod predict;
mod real_graphs;
mod runs;
mod sandbox;
mod stored_formats;
mod train;
mod usage;
