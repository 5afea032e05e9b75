//! The containers that layouts keep their arrays in: text, NumPy's files and torch's.

mod array_file;
mod lines;
mod listing;
mod number_lines;
mod numbers;
mod other_formats;
mod pickle;
mod sources;
mod streams;
mod torch;
mod unpacked;
mod zip_members;

pub(crate) use array_file::{ArrayFile, Bytes};
pub(crate) use lines::{Lines, MAX_LINE_BYTES, count_lines, pieces_of};
pub(crate) use number_lines::NumberLines;
pub(crate) use numbers::{Number, Numbers};
pub(crate) use pickle::Object;
pub(crate) use sources::{
    KeptSources, check_still_in_place, keep_if_piped, open_source, refuse_leftovers,
    source_files_in,
};
pub(crate) use torch::TorchFile;
pub(crate) use unpacked::{Packing, Unpacked, inflated};
pub(crate) use zip_members::ZipMembers;
