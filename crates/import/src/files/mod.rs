//! The containers that layouts keep their arrays in: text, NumPy's files and torch's.

mod any_array;
mod array_file;
mod chunk;
pub(crate) mod foreign;
mod lines;
mod listing;
mod matrix;
mod npz;
mod number_lines;
mod numbers;
mod pickle;
mod pickled_matrix;
mod sources;
mod sparse;
mod streams;
mod torch;
mod unpacked;
mod zip_members;

pub(crate) use any_array::open_array;
pub(crate) use array_file::{ArrayFile, Bytes};
pub(crate) use chunk::{Chunk, Number};
pub(crate) use lines::{Lines, MAX_LINE_BYTES, count_lines, pieces_of};
pub(crate) use matrix::{DenseWriter, Matrix};
pub(crate) use npz::Npz;
pub(crate) use number_lines::NumberLines;
pub(crate) use numbers::Numbers;
pub(crate) use pickle::Object;
pub(crate) use sources::{
    KeptSources, check_still_in_place, keep_if_piped, open_source, refuse_leftovers,
    source_files_in,
};
pub(crate) use sparse::Entry;
pub(crate) use streams::is_pipe;
pub(crate) use torch::TorchFile;
pub(crate) use unpacked::{Packing, Unpacked, inflated};
pub(crate) use zip_members::ZipMembers;
