//! Safetensors files with a versioned header, written and read a piece at a time.

use std::collections::HashMap;
use std::fs::File;
use std::io::{Seek, Write};
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use bytemuck::Pod;
use graphmill_base::IoContext;
use graphmill_base::durable::{self, Format, StagedFile};
use safetensors::Dtype;
use safetensors::tensor::{Metadata, TensorInfo};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::Xxh3;

use crate::runtime::Ranks;
use crate::{Error, Result};

/// Metadata is a hash map, so only with a single key are a file's bytes always the same.
const METADATA_KEY: &str = "graphmill";
/// The format's own limit.
const MAX_HEADER_BYTES: u64 = 100_000_000;
const BYTES_PER_READ: u64 = 4 << 20;

pub(super) trait Value: Pod {
    const DTYPE: Dtype;
}

impl Value for f32 {
    const DTYPE: Dtype = Dtype::F32;
}

impl Value for u64 {
    const DTYPE: Dtype = Dtype::U64;
}

impl Value for u8 {
    const DTYPE: Dtype = Dtype::U8;
}

type Emit<'a> = Box<dyn FnOnce(&mut dyn FnMut(&[u8]) -> Result) -> Result + 'a>;

/// The tensors of a file to be written. Each is fetched only when its turn comes, so a checkpoint
/// of large embeddings is never in memory twice.
#[derive(Default)]
pub(super) struct TensorWriter<'a> {
    infos: Vec<(String, TensorInfo)>,
    contents: Vec<Emit<'a>>,
}

impl<'a> TensorWriter<'a> {
    /// Add wider types first, which keeps every tensor aligned.
    pub fn add<T: Value, V: AsRef<[T]>>(
        &mut self,
        name: String,
        shape: &[usize],
        fetch: impl FnOnce() -> Result<V> + 'a,
    ) {
        self.add_in_pieces(name, shape, |write| write(fetch()?.as_ref()));
    }

    /// The same for a tensor that `emit` hands over piece by piece.
    pub fn add_in_pieces<T: Value>(
        &mut self,
        name: String,
        shape: &[usize],
        emit: impl FnOnce(&mut dyn FnMut(&[T]) -> Result) -> Result + 'a,
    ) {
        let start = self.infos.last().map_or(0, |(_, info)| info.data_offsets.1);
        let data_offsets = (start, start + shape.iter().product::<usize>() * size_of::<T>());
        self.infos.push((name, TensorInfo { dtype: T::DTYPE, shape: shape.into(), data_offsets }));
        self.contents.push(Box::new(|write| emit(&mut |piece| write(bytemuck::cast_slice(piece)))));
    }

    /// Rank 0 writes, and the others hand it their pieces as it comes to them.
    pub fn write_together(
        self,
        ranks: &Ranks,
        path: &Path,
        format: Format,
        about: &impl Serialize,
    ) -> Result {
        match ranks.is_first() {
            true => ranks.patiently(|| self.write(path, format, about)),
            false => self.contents.into_iter().try_for_each(|emit| emit(&mut |_| Ok(()))),
        }
    }

    pub fn write(self, path: &Path, format: Format, about: &impl Serialize) -> Result {
        // The checksum has a fixed width, so the header can be written again once it is known.
        let header = |checksum: u64| -> Result<Vec<u8>> {
            let text = format.to_json(&Checked { xxh3: format!("{checksum:016x}"), about });
            let header = Metadata::new(
                Some(HashMap::from([(METADATA_KEY.into(), text)])),
                self.infos.clone(),
            );
            let mut json = serde_json::to_vec(&header.map_err(|it| Error::in_file(path, it))?)
                .expect("plain data serialises");
            json.resize(json.len().next_multiple_of(8), b' ');
            Ok([&(json.len() as u64).to_le_bytes(), &json[..]].concat())
        };
        let (staged, mut checksum) = (StagedFile::create(path)?, Xxh3::new());
        let mut file = staged.file();
        file.write_all(&header(0)?).cannot("write", path)?;
        for emit in self.contents {
            emit(&mut |bytes| {
                checksum.update(bytes);
                Ok(file.write_all(bytes).cannot("write", path)?)
            })?;
        }
        let header = header(checksum.digest())?;
        file.rewind().and_then(|()| file.write_all(&header)).cannot("write", path)?;
        Ok(staged.commit()?)
    }
}

#[derive(Serialize, Deserialize)]
struct Checked<T> {
    /// Of all the tensors' bytes.
    xxh3: String,
    #[serde(flatten)]
    about: T,
}

/// A [`TensorFile`] that only rank 0 has opened.
pub(super) struct OnFirst(Option<TensorFile>);

impl OnFirst {
    pub fn open(ranks: &Ranks, path: &Path) -> Result<Self> {
        ranks.on_first(|| TensorFile::open(path)).map(Self)
    }

    pub fn get(&self) -> &TensorFile {
        self.0.as_ref().expect("only rank 0 looks into it")
    }
}

pub(super) struct TensorFile {
    path: PathBuf,
    file: File,
    /// The bytes of all the tensors.
    data: Range<u64>,
    header: Metadata,
}

impl TensorFile {
    pub fn open(path: &Path) -> Result<Self> {
        let file = durable::open_file(path)?;
        let size = file.metadata().cannot("read", path)?.len();
        let damaged =
            |why: &str| Error::in_file(path, format!("the file is damaged or cut short ({why})"));
        let mut length = [0; size_of::<u64>()];
        file.read_exact_at(&mut length, 0).map_err(|it| damaged(&it.to_string()))?;
        let (first, length) = (length.len() as u64, u64::from_le_bytes(length));
        if length > size.saturating_sub(first).min(MAX_HEADER_BYTES) {
            return Err(damaged("its header has a wrong length"));
        }
        let mut json = vec![0; length as usize];
        file.read_exact_at(&mut json, first).cannot("read", path)?;
        let header: Metadata =
            serde_json::from_slice(&json).map_err(|it| damaged(&it.to_string()))?;
        if header.data_len() as u64 != size - first - length {
            return Err(damaged("its tensors do not fill it"));
        }
        Ok(Self { path: path.into(), file, data: first + length..size, header })
    }

    /// What was stored beside the tensors, if anything was, after checking them against it.
    pub fn about<T: DeserializeOwned>(&self, format: Format) -> Result<Option<T>> {
        let Some(text) = self.header.metadata().as_ref().and_then(|it| it.get(METADATA_KEY)) else {
            return Ok(None);
        };
        let Checked { xxh3, about } = format.parse_json(text, &self.path)?;
        let (mut checksum, mut piece) = (Xxh3::new(), Vec::new());
        for start in self.data.clone().step_by(BYTES_PER_READ as usize) {
            piece.resize(BYTES_PER_READ.min(self.data.end - start) as usize, 0);
            self.file.read_exact_at(&mut piece, start).cannot("read", &self.path)?;
            checksum.update(&piece);
        }
        if xxh3 != format!("{:016x}", checksum.digest()) {
            return Err(self.error("the contents do not match their checksum; the file is damaged"));
        }
        Ok(Some(about))
    }

    pub fn has(&self, name: &str) -> bool {
        self.header.info(name).is_some()
    }

    /// The size of all its tensors.
    pub fn bytes(&self) -> u64 {
        self.data.end - self.data.start
    }

    /// The values of a tensor, which must have `shape` if one is given.
    pub fn get<T: Value>(&self, name: &str, shape: Option<&[usize]>) -> Result<Vec<T>> {
        self.get_some(name, shape, 0..usize::MAX)
    }

    fn get_some<T: Value>(
        &self,
        name: &str,
        shape: Option<&[usize]>,
        values: Range<usize>,
    ) -> Result<Vec<T>> {
        let info = self
            .header
            .info(name)
            .ok_or_else(|| self.error(format!("there is no tensor '{name}'")))?;
        let shape = shape.unwrap_or(&info.shape);
        if (info.dtype, &info.shape[..]) != (T::DTYPE, shape) {
            return Err(self.error(format!(
                "'{name}' is {} {:?}, and the model needs {} {shape:?}",
                info.dtype,
                info.shape,
                T::DTYPE
            )));
        }
        let (start, end) = info.data_offsets;
        let mut found =
            bytemuck::zeroed_vec(values.end.min((end - start) / size_of::<T>()) - values.start);
        let start = self.data.start + (start + values.start * size_of::<T>()) as u64;
        self.file
            .read_exact_at(bytemuck::cast_slice_mut(&mut found), start)
            .cannot("read", &self.path)?;
        Ok(found)
    }

    /// Some `rows` of a tensor of weights, which must be finite. A row is its last axis.
    pub fn weights(&self, name: &str, shape: &[usize], rows: Range<usize>) -> Result<Vec<f32>> {
        let width = shape[shape.len() - 1];
        let values: Vec<f32> =
            self.get_some(name, Some(shape), rows.start * width..rows.end * width)?;
        match values.iter().all(|value| value.is_finite()) {
            true => Ok(values),
            false => {
                Err(self.error(format!("'{name}' holds NaN or infinity; the file is damaged")))
            }
        }
    }

    pub fn error(&self, problem: impl std::fmt::Display) -> Error {
        Error::in_file(&self.path, problem)
    }
}
