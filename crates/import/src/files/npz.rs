//! The arrays of an `.npz` file by name, where several members together may be one sparse matrix.

use std::collections::BTreeMap;
use std::io::{self, Read};
use std::path::Path;

use graphmill_base::{IoContext, Monitor};

use super::array_file::path_of_member;
use super::sparse::{Places, Sparse, unread_format};
use super::{ArrayFile, Matrix, ZipMembers};
use crate::{Result, invalid, shown};

const MAX_ARRAYS: usize = 1024;
/// The members that `scipy.sparse.save_npz` can write for one matrix. A file with several matrices
/// puts a prefix such as `adj_` or `adj_matrix.` before each.
const SPARSE_PARTS: [&str; 10] = [
    "data",
    "shape",
    "format",
    "indices",
    "indptr",
    "row",
    "col",
    "coords",
    "offsets",
    "_is_array",
];
/// The member `format` is a header and three letters.
const MAX_FORMAT_BYTES: u64 = 1024;
const VERIFIED_AT_ONCE: u64 = 16 << 20;

enum Stored {
    Dense,
    Sparse { prefix: String },
}

pub(crate) struct Npz {
    zip: ZipMembers,
    arrays: BTreeMap<String, Stored>,
}

impl Npz {
    /// The name of the matrix that `scipy.sparse.save_npz` writes, whose members have no prefix.
    pub const UNNAMED_MATRIX: &str = "sparse matrix";

    pub fn open(path: &Path) -> Result<Self> {
        let zip = ZipMembers::open(path)?;
        let keys: Vec<_> = zip.names().filter_map(|name| name.strip_suffix(".npy")).collect();
        if keys.len() > MAX_ARRAYS {
            return Err(invalid(path, format!("over the limit of {MAX_ARRAYS} arrays")));
        }
        let has = |prefix: &str, part: &str| zip.get(&format!("{prefix}{part}.npy")).is_some();
        let is_of_a_matrix = |prefix: &&str| {
            let has_places = ["format", "indptr", "row"].iter().any(|part| has(prefix, part));
            has_places && has(prefix, "data") && has(prefix, "shape")
        };
        let mut arrays = BTreeMap::new();
        for key in keys {
            let mut prefixes = SPARSE_PARTS.iter().filter_map(|part| key.strip_suffix(part));
            match prefixes.find(is_of_a_matrix) {
                Some(prefix) => {
                    let name = prefix.trim_end_matches(['_', '.']);
                    let name = if name.is_empty() { Self::UNNAMED_MATRIX } else { name };
                    arrays.insert(name.into(), Stored::Sparse { prefix: prefix.into() })
                }
                None => arrays.insert(key.into(), Stored::Dense),
            };
        }
        Ok(Self { zip, arrays })
    }

    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.arrays.keys().map(String::as_str)
    }

    /// The array of a file that must hold just one.
    pub fn only(&self, scratch: &Path) -> Result<Matrix> {
        let names: Vec<_> = self.names().collect();
        match names[..] {
            [name] => self.matrix(name, scratch),
            _ => {
                let problem = format!(
                    "expected one array, found {names:?}; save the one that is meant by itself, or \
                     if they are a graph, run `graphmill import {}`",
                    self.zip.path.display()
                );
                Err(invalid(&self.zip.path, problem))
            }
        }
    }

    /// Compares every member with its checksum. A reader that takes only a part of an array, or
    /// takes it from where it lies, would not notice damage.
    pub fn verify(&self, monitor: Monitor<'_>) -> Result<()> {
        for (name, member) in self.zip.names().filter_map(|it| Some((it, self.zip.get(it)?))) {
            let path = path_of_member(&self.zip.path, name.trim_end_matches(".npy"));
            let mut reader = member.reader();
            while reader.position < member.size {
                monitor.advance("checking the file", reader.position, member.size)?;
                let mut piece = reader.by_ref().take(VERIFIED_AT_ONCE);
                io::copy(&mut piece, &mut io::sink()).cannot("read", &path)?;
            }
        }
        Ok(())
    }

    pub fn matrix(&self, name: &str, scratch: &Path) -> Result<Matrix> {
        match self.arrays.get(name) {
            Some(Stored::Sparse { prefix }) => self.sparse(prefix, scratch).map(Matrix::from),
            _ => self.member(name, scratch).map(Matrix::from),
        }
    }

    fn member(&self, key: &str, scratch: &Path) -> Result<ArrayFile> {
        let missing = || invalid(&self.zip.path, format!("there is no array {}", shown(key)));
        ArrayFile::in_npz(&self.zip, key, scratch)?.ok_or_else(missing)
    }

    fn sparse(&self, prefix: &str, scratch: &Path) -> Result<Sparse> {
        let path = &self.zip.path;
        let part = |name: &str| {
            let key = format!("{prefix}{name}");
            self.member(&key, scratch).map(|array| array.named(&key))
        };
        let places = match self.sparse_format(prefix)?.as_str() {
            format @ ("csr" | "csc") => Places::Compressed {
                is_by_row: format == "csr",
                pointers: part("indptr")?,
                indices: part("indices")?,
            },
            "coo" => match part("coords").ok().and_then(|both| both.row(0).zip(both.row(1))) {
                Some((rows, columns)) => Places::Coordinates { rows, columns },
                None => Places::Coordinates { rows: part("row")?, columns: part("col")? },
            },
            other => return Err(unread_format(path, other)),
        };
        let extents = part("shape")?.into_vec::<i64>(2)?;
        let shape: Result<Vec<u64>, _> = extents.iter().map(|&it| it.try_into()).collect();
        let shape = shape.map_err(|_| invalid(path, format!("{extents:?} is not a shape")))?;
        Sparse::new(path.clone(), &shape, places, part("data")?)
    }

    /// SciPy's name for the format. Files that do not state it hold CSR, if they have pointers.
    fn sparse_format(&self, prefix: &str) -> Result<String> {
        let Some(member) = self.zip.get(&format!("{prefix}format.npy")) else {
            let has_pointers = self.zip.get(&format!("{prefix}indptr.npy")).is_some();
            return Ok(if has_pointers { "csr" } else { "coo" }.into());
        };
        let mut bytes = Vec::new();
        let read = member.reader().take(MAX_FORMAT_BYTES).read_to_end(&mut bytes);
        read.cannot("read", &self.zip.path)?;
        // The header ends with a newline. As Unicode, each letter has three zero bytes after it.
        let text = bytes.rsplit(|&byte| byte == b'\n').next().unwrap_or_default();
        Ok(text.iter().filter(|&&byte| byte != 0).map(|&byte| char::from(byte)).collect())
    }
}
