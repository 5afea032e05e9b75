//! The header of NumPy's `.npy` format, as `numpy.lib.format` describes it.

use std::fmt;
use std::io::Read;

use half::{bf16, f16};
use serde::{Deserialize, Serialize};

/// What every `.npy` file starts with.
pub const MAGIC: &[u8] = b"\x93NUMPY";
/// NumPy itself refuses headers over 10,000 bytes unless told otherwise.
const MAX_HEADER_BYTES: usize = 1 << 16;
/// Where the data starts in the files that graphmill writes: a page, and a disk block.
pub const DATA_OFFSET: usize = 4096;

/// The type of an array's elements.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[allow(missing_docs)]
pub enum Dtype {
    Bool,
    I8,
    I16,
    I32,
    I64,
    U8,
    U16,
    U32,
    U64,
    F16,
    Bf16,
    F32,
    F64,
}

impl Dtype {
    const NUMPY: [(Self, &'static str); 12] = [
        (Self::Bool, "b1"),
        (Self::I8, "i1"),
        (Self::I16, "i2"),
        (Self::I32, "i4"),
        (Self::I64, "i8"),
        (Self::U8, "u1"),
        (Self::U16, "u2"),
        (Self::U32, "u4"),
        (Self::U64, "u8"),
        (Self::F16, "f2"),
        (Self::F32, "f4"),
        (Self::F64, "f8"),
    ];

    /// Bytes per element.
    pub fn size(self) -> usize {
        match self {
            Self::Bool | Self::I8 | Self::U8 => 1,
            Self::I16 | Self::U16 | Self::F16 | Self::Bf16 => 2,
            Self::I32 | Self::U32 | Self::F32 => 4,
            Self::I64 | Self::U64 | Self::F64 => 8,
        }
    }

    /// Bytes in an array of `shape`, unless that overflows.
    pub fn array_bytes(self, shape: &[u64]) -> Option<u64> {
        shape.iter().try_fold(self.size() as u64, |bytes, &extent| bytes.checked_mul(extent))
    }

    /// The type that a header names: NumPy has no bfloat16, so its bits go as `u16`.
    pub(crate) fn in_header(self) -> Self {
        if self == Self::Bf16 { Self::U16 } else { self }
    }

    fn descr(self) -> String {
        let order = if self.size() == 1 { '|' } else { '<' };
        let code = Self::NUMPY.iter().find(|(dtype, _)| *dtype == self.in_header());
        format!("{order}{}", code.expect("every header type has a code").1)
    }

    /// Parses a type as NumPy names it, such as `<f4`.
    pub fn from_descr(descr: &str) -> Result<Self, String> {
        let code = descr.trim_start_matches(['<', '>', '|', '=']);
        match Self::NUMPY.iter().find(|(_, known)| *known == code) {
            Some((dtype, _)) if descr.starts_with('>') && dtype.size() > 1 => Err(format!(
                "the array is big-endian ('{descr}'); save it after .astype('<{code}')"
            )),
            Some((dtype, _)) => Ok(*dtype),
            None if code.starts_with('O') => {
                Err("the array holds pickled Python objects; save it as numbers".into())
            }
            None => Err(format!("the array's type '{descr}' is not a plain number type")),
        }
    }
}

impl fmt::Display for Dtype {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&format!("{self:?}").to_lowercase())
    }
}

/// A Rust type that is stored as it lies in memory.
pub trait Element: bytemuck::Pod + Send + Sync {
    /// Its name in a header or a manifest.
    const DTYPE: Dtype;
}

macro_rules! elements {
    ($($type:ty => $dtype:ident),*) => {
        $(impl Element for $type { const DTYPE: Dtype = Dtype::$dtype; })*
    };
}
elements!(i8 => I8, i32 => I32, i64 => I64, u8 => U8, u16 => U16, u32 => U32, u64 => U64);
elements!(f16 => F16, bf16 => Bf16, f32 => F32, f64 => F64);

#[cfg(target_endian = "big")]
compile_error!("data sets are little-endian and are read in place");

/// What a `.npy` file says of itself.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Header {
    /// The type of the elements.
    pub dtype: Dtype,
    /// The extent of each axis.
    pub shape: Vec<u64>,
    /// Whether the first axis varies fastest.
    pub fortran_order: bool,
    /// The position of the first element in the file.
    pub data_offset: u64,
}

impl Header {
    /// The header of a C-order array whose data starts at [`DATA_OFFSET`].
    pub fn encode(dtype: Dtype, shape: &[u64]) -> Vec<u8> {
        let extents: String = shape.iter().map(|extent| format!("{extent}, ")).collect();
        let descr = dtype.descr();
        let text =
            format!("{{'descr': '{descr}', 'fortran_order': False, 'shape': ({extents}), }}");
        let text_bytes = (DATA_OFFSET - MAGIC.len() - 4) as u16;
        let mut bytes = [MAGIC, &[1, 0], &text_bytes.to_le_bytes(), text.as_bytes()].concat();
        bytes.resize(DATA_OFFSET - 1, b' ');
        bytes.push(b'\n');
        bytes
    }

    /// Reads the header of a file of `file_bytes`, and checks that all its data is there.
    pub fn read(mut file: impl Read, file_bytes: u64) -> Result<Self, String> {
        let mut take = |count: usize| {
            let mut bytes = vec![0; count];
            match file.read_exact(&mut bytes) {
                Ok(()) => Ok(bytes),
                Err(error) if error.kind() == std::io::ErrorKind::UnexpectedEof => {
                    Err(format!("the file is cut short: {file_bytes} bytes hold no .npy header"))
                }
                Err(error) => Err(error.to_string()),
            }
        };
        let start = take(MAGIC.len() + 2)?;
        let length_bytes = match start.strip_prefix(MAGIC) {
            Some([1, _]) => 2,
            Some([2 | 3, _]) => 4,
            Some(version) => return Err(format!("unknown .npy version {}", version[0])),
            None => return Err("this is not a .npy file (numpy.save writes one)".into()),
        };
        let length = take(length_bytes)?.iter().rev().fold(0, |n, &byte| n << 8 | byte as usize);
        if length > MAX_HEADER_BYTES {
            return Err(format!("the header is {length} bytes; the limit is {MAX_HEADER_BYTES}"));
        }
        let text = String::from_utf8_lossy(&take(length)?).into_owned();
        let header = Self::parse(&text, (start.len() + length_bytes + length) as u64)?;

        let data_bytes = header.dtype.array_bytes(&header.shape);
        match data_bytes.and_then(|bytes| bytes.checked_add(header.data_offset)) {
            Some(needed) if needed <= file_bytes => Ok(header),
            Some(needed) => Err(format!(
                "the file is cut short: it has {file_bytes} bytes, and shape {:?} needs {needed}",
                header.shape
            )),
            None => Err(format!("shape {:?} is impossibly large", header.shape)),
        }
    }

    fn parse(text: &str, data_offset: u64) -> Result<Self, String> {
        let malformed = |key: &str| format!("the .npy header has no valid '{key}'");
        let text = text.replace('"', "'");
        let value = |key: &str| {
            let after_key = text.split_once(&format!("'{key}'")).map(|(_, rest)| rest.trim_start());
            after_key.and_then(|rest| rest.strip_prefix(':')).map(str::trim_start)
        };
        let between = |key: &str, open: char, close: char| {
            let inside = value(key).and_then(|rest| rest.strip_prefix(open)?.split_once(close));
            inside.map(|(inside, _)| inside).ok_or_else(|| malformed(key))
        };
        if value("descr").is_some_and(|descr| descr.starts_with('[')) {
            return Err("the array has named fields; save a plain array of numbers".into());
        }
        let dtype = Dtype::from_descr(between("descr", '\'', '\'')?)?;
        let fortran_order = match value("fortran_order") {
            Some(rest) if rest.starts_with("True") => true,
            Some(rest) if rest.starts_with("False") => false,
            _ => return Err(malformed("fortran_order")),
        };
        let shape = between("shape", '(', ')')?
            .split(',')
            .map(|extent| extent.trim().trim_end_matches('L')) // Python 2 wrote 5L.
            .filter(|extent| !extent.is_empty())
            .map(|extent| extent.parse().map_err(|_| malformed("shape")))
            .collect::<Result<_, _>>()?;
        Ok(Self { dtype, shape, fortran_order, data_offset })
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn read(text: &str, data_bytes: u64) -> Result<Header, String> {
        let bytes = [MAGIC, &[1, 0], &(text.len() as u16).to_le_bytes(), text.as_bytes()].concat();
        Header::read(&bytes[..], bytes.len() as u64 + data_bytes)
    }

    #[test]
    fn reads_keys_in_any_order_and_python_2_integers() {
        let header = read("{'shape': (2L, 3L), 'fortran_order': True, 'descr': '<i8'}", 48);
        let header = header.unwrap();
        assert_eq!((header.dtype, header.fortran_order), (Dtype::I64, true));
        assert_eq!(header.shape, [2, 3]);
    }

    #[test]
    fn refusals_name_their_cause() {
        for (descr, shape, cause) in [
            ("'|O'", "(1,)", "pickled"),
            ("'>f4'", "(1,)", "big-endian"),
            ("'<U5'", "(1,)", "not a plain number"),
            ("[('a', '<f4')]", "(1,)", "named fields"),
            ("'<f4'", "(3,)", "cut short"),
            ("'<f4'", "(-1,)", "'shape'"),
            ("'<f4'", "(4294967296, 4294967296)", "impossibly large"),
        ] {
            let text = format!("{{'descr': {descr}, 'fortran_order': False, 'shape': {shape}}}");
            let problem = read(&text, 8).unwrap_err();
            assert!(problem.contains(cause), "{problem}");
        }
        let huge = [MAGIC, &[2, 0, 0, 0, 0, 0x7f]].concat();
        assert!(Header::read(&huge[..], u64::MAX).unwrap_err().contains("limit"));
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn round_trips(kind in 0..12usize, shape in prop::collection::vec(0..1000u64, 0..4)) {
            let dtype = Dtype::NUMPY[kind].0;
            let header = Header::read(&Header::encode(dtype, &shape)[..], u64::MAX).unwrap();
            prop_assert_eq!(header, Header { dtype, shape, fortran_order: false, data_offset: 4096 });
        }

        #[test]
        fn a_mangled_header_never_claims_more_than_the_file(at in 0..90usize, byte: u8) {
            let mut bytes = Header::encode(Dtype::F32, &[12, 34]);
            bytes[at] = byte;
            let file_bytes = 4096 + 12 * 34 * 4;
            if let Ok(header) = Header::read(&bytes[..], file_bytes) {
                let data = header.shape.iter().product::<u64>() * header.dtype.size() as u64;
                prop_assert!(header.data_offset + data <= file_bytes);
            }
        }
    }
}
