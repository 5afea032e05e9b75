//! The files of `torch.save`: a pickle whose tensors point into storages beside it.

use std::collections::HashMap;
use std::fs::File;
use std::io::{BufRead, BufReader, Seek};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use graphmill_base::IoContext;
use graphmill_dataset::npy::{Dtype, Header};

use super::open_source;
use super::pickle::{self, Object, Pickle};
use super::{ArrayFile, Bytes, ZipMembers};
use crate::{Error, Result, invalid};

const STORAGES: [(&str, Dtype); 11] = [
    ("torch.FloatStorage", Dtype::F32),
    ("torch.DoubleStorage", Dtype::F64),
    ("torch.HalfStorage", Dtype::F16),
    ("torch.BFloat16Storage", Dtype::Bf16),
    ("torch.LongStorage", Dtype::I64),
    ("torch.IntStorage", Dtype::I32),
    ("torch.ShortStorage", Dtype::I16),
    ("torch.CharStorage", Dtype::I8),
    ("torch.ByteStorage", Dtype::U8),
    ("torch.BoolStorage", Dtype::Bool),
    ("torch.storage.UntypedStorage", Dtype::U8),
];
/// Types that came too late to get a class of storage. Their tensors name the type themselves.
const NEWER_TYPES: [(&str, Dtype); 3] =
    [("torch.uint16", Dtype::U16), ("torch.uint32", Dtype::U32), ("torch.uint64", Dtype::U64)];
const REBUILD_V2: &str = "torch._utils._rebuild_tensor_v2";
const REBUILD_V3: &str = "torch._utils._rebuild_tensor_v3";
const MAX_AXES: usize = 32;
/// Parameters and subclasses may wrap each other. The limit ends a loop of them.
const MAX_WRAPPERS: usize = 8;
/// A NumPy array in a pickle is held as it was read, as it is decoded, and while those grow.
const MEMORY_PER_PICKLED_BYTE: u64 = 4;

/// By key: the first byte, and the number of bytes.
type Storages = HashMap<String, (u64, u64)>;

pub(crate) struct TorchFile {
    pub path: PathBuf,
    pickle: Pickle,
    file: Arc<File>,
    storages: Storages,
}

/// The type and the key of the storage that `object` points to.
fn storage_of(object: Object<'_>) -> Option<(Dtype, &str)> {
    let id = object.persistent_id()?;
    let class = id.item(1)?.global()?;
    Some((STORAGES.iter().find(|(name, _)| *name == class)?.1, id.item(2)?.text()?))
}

fn extents(tuple: Object<'_>) -> Option<Vec<u64>> {
    let extents = tuple.items().map(|it| u64::try_from(it.integer()?).ok());
    (extents.len() <= MAX_AXES).then(|| extents.collect())?
}

fn product(extents: &[u64]) -> Option<u64> {
    extents.iter().try_fold(1_u64, |product, &extent| product.checked_mul(extent))
}

/// The call that makes a plain tensor or array, inside any parameter, buffer or subclass.
pub(super) struct Rebuild<'a> {
    pub function: &'a str,
    pub arguments: Object<'a>,
}

impl<'a> Rebuild<'a> {
    pub fn of(mut object: Object<'a>) -> Option<Self> {
        for _ in 0..MAX_WRAPPERS {
            let (function, arguments) = object.call()?;
            object = match function {
                "torch._utils._rebuild_parameter"
                | "torch._utils._rebuild_parameter_with_state" => arguments.item(0)?,
                // Its arguments are a function, a class, that function's arguments, and attributes.
                "torch._tensor._rebuild_from_type_v2" | "torch._tensor._rebuild_from_type" => {
                    let is_of_pyg = arguments.item(1)?.global()?.starts_with("torch_geometric.");
                    match arguments.item(3)?.get("_data") {
                        // PyG's `EdgeIndex` and `Index` keep their values in an attribute.
                        Some(values) if is_of_pyg => values,
                        _ => {
                            let function = arguments.item(0)?.global()?;
                            return Some(Self { function, arguments: arguments.item(2)? });
                        }
                    }
                }
                _ => return Some(Self { function, arguments }),
            };
        }
        None
    }
}

fn most_pickled_bytes(memory: u64) -> u64 {
    pickle::MAX_BYTES.min(memory / MEMORY_PER_PICKLED_BYTE)
}

impl TorchFile {
    pub fn open(path: &Path) -> Result<Self> {
        Self::open_within(path, u64::MAX)
    }

    /// Refuses a file whose pickle could take more than `memory` bytes.
    pub fn open_within(path: &Path, memory: u64) -> Result<Self> {
        Self::open_up_to(path, most_pickled_bytes(memory))
    }

    /// The same without a fixed limit, for files that are known to pickle gigabytes of NumPy's arrays.
    pub fn open_large(path: &Path, memory: u64) -> Result<Self> {
        Self::open_up_to(path, memory / MEMORY_PER_PICKLED_BYTE)
    }

    fn open_up_to(path: &Path, most_bytes: u64) -> Result<Self> {
        let file = Arc::new(open_source(path)?);
        let mut start = BufReader::new(&*file);
        let (pickle, storages) = match start.fill_buf().cannot("read", path)? {
            [b'P', b'K', ..] => Self::read_zip(&ZipMembers::open(path)?, most_bytes),
            [0x80, ..] => Self::read_legacy(start, &file, most_bytes),
            _ => Err("not a file of torch.save".into()),
        }
        .map_err(|problem| invalid(path, problem))?;
        Ok(Self { path: path.into(), pickle, file, storages })
    }

    /// A file of Python's `pickle.dump`, which can hold NumPy's arrays but no tensors.
    pub fn open_plain_pickle(path: &Path, memory: u64) -> Result<Self> {
        let file = Arc::new(open_source(path)?);
        let pickle = Pickle::read(BufReader::new(&*file), most_pickled_bytes(memory))
            .map_err(|problem| invalid(path, problem))?;
        Ok(Self { path: path.into(), pickle, file, storages: Storages::new() })
    }

    fn read_zip(zip: &ZipMembers, most_bytes: u64) -> Result<(Pickle, Storages), String> {
        let top = zip.names().find_map(|name| name.strip_suffix("/data.pkl"));
        let top = top.ok_or("not a file of torch.save: it has no data.pkl")?;
        let read = |name: &str| zip.get(&format!("{top}/{name}"));
        if read("byteorder").is_some_and(|order| order.size == "big".len() as u64) {
            return Err("it was saved on a big-endian machine".into());
        }
        let member = read("data.pkl").filter(|it| it.size <= most_bytes);
        let member = member.ok_or_else(|| pickle::too_large(most_bytes))?;
        let (prefix, mut storages) = (format!("{top}/data/"), HashMap::new());
        for key in zip.names().filter_map(|name| name.strip_prefix(&prefix)) {
            match read(&format!("data/{key}")) {
                Some(it) if !it.is_deflated => storages.insert(key.into(), (it.start, it.size)),
                _ => return Err("its tensors are compressed; save it again with torch.save".into()),
            };
        }
        Ok((Pickle::read(BufReader::new(member.reader()), most_bytes)?, storages))
    }

    /// Before torch 1.6: three pickles of preamble, the object, its storages' keys, and their bytes.
    fn read_legacy(
        mut input: BufReader<&File>,
        file: &File,
        most_bytes: u64,
    ) -> Result<(Pickle, Storages), String> {
        let mut next = || Pickle::read(&mut input, most_bytes);
        next()?;
        if next().ok().and_then(|version| version.root().integer()) != Some(1001) {
            return Err("a plain pickle, and not a file of torch.save".into());
        }
        let (_system, pickle, keys) = (next()?, next()?, next()?);
        let types: HashMap<_, _> =
            pickle.objects().filter_map(storage_of).map(|(a, b)| (b, a)).collect();
        let mut walk = || {
            let (mut at, length) = (input.stream_position().ok()?, file.metadata().ok()?.len());
            let mut storages = HashMap::new();
            for key in keys.root().items() {
                let (key, mut count) = (key.text()?, [0; 8]);
                file.read_exact_at(&mut count, at).ok()?;
                let bytes = u64::from_le_bytes(count).checked_mul(types.get(key)?.size() as u64)?;
                storages.insert(key.into(), (at + 8, bytes));
                at = bytes.checked_add(at + 8).filter(|&end| end <= length)?;
            }
            Some(storages)
        };
        let storages = walk().ok_or("the file is damaged or cut short")?;
        Ok((pickle, storages))
    }

    pub fn root(&self) -> Object<'_> {
        self.pickle.root()
    }

    /// The first dict, however deep, that has `key`.
    pub fn dict_with(&self, key: &str) -> Result<Object<'_>> {
        self.pickle.objects().find(|it| it.get(key).is_some()).ok_or_else(|| self.lacks(key))
    }

    fn lacks(&self, key: &str) -> Error {
        invalid(&self.path, format!("there is no '{key}' in it"))
    }

    pub fn get<'a>(&self, dict: Object<'a>, key: &str) -> Result<Object<'a>> {
        dict.get(key).ok_or_else(|| self.lacks(key))
    }

    pub fn array_at(&self, dict: Object<'_>, key: &str) -> Result<ArrayFile> {
        self.array(self.get(dict, key)?)
    }

    pub fn root_array(&self) -> Result<ArrayFile> {
        self.array(self.root())
    }

    /// A Python integer, or a tensor or NumPy scalar of one value.
    pub fn count(&self, object: Object<'_>) -> Result<u64> {
        let value = match object.integer() {
            Some(value) => Some(value),
            None => self.array(object)?.into_vec::<i64>(1)?.pop(),
        };
        let count = value.and_then(|value| u64::try_from(value).ok());
        count.ok_or_else(|| invalid(&self.path, "expected a count, from 0 up"))
    }

    /// A tensor or a NumPy array.
    pub fn array(&self, object: Object<'_>) -> Result<ArrayFile> {
        let Some(call) = Rebuild::of(object) else {
            return Err(invalid(&self.path, "expected a tensor, found something else"));
        };
        let array = match call.function {
            REBUILD_V2 | REBUILD_V3 => self.tensor(&call),
            name if name.starts_with("numpy.") => self.numpy(object, name, call.arguments),
            name if name.starts_with("torch_geometric.data.") => {
                let problem = format!(
                    "expected a tensor, found a graph of PyG; `graphmill import {}` reads that",
                    self.path.display()
                );
                return Err(invalid(&self.path, problem));
            }
            name if name.starts_with("torch_sparse.") => {
                let problem = "a SparseTensor of torch_sparse is not read; save its \
                               .to_torch_sparse_coo_tensor() in its place";
                return Err(invalid(&self.path, problem));
            }
            name => {
                let problem =
                    format!("expected a tensor, found a call of {name:?}, which is not run");
                return Err(invalid(&self.path, problem));
            }
        };
        array.ok_or_else(|| {
            let problem = "a tensor in it is damaged, expanded, or of a type such as complex or \
                           float8; save a .contiguous() one of real numbers, such as .float() gives";
            invalid(&self.path, problem)
        })
    }

    /// All of the storage that a tensor is a view of, as a vector, and where the view starts in it.
    pub fn storage(&self, tensor: Object<'_>) -> Option<(ArrayFile, u64)> {
        self.storage_behind(&Rebuild::of(tensor)?)
    }

    fn storage_behind(&self, call: &Rebuild<'_>) -> Option<(ArrayFile, u64)> {
        let arguments = call.arguments;
        let (stored_as, key) = storage_of(arguments.item(0)?)?;
        // Six arguments are common to both versions. The third puts a type before the flags.
        let (dtype, flags) = if call.function == REBUILD_V3 {
            let type_name = arguments.item(6)?.global()?;
            (NEWER_TYPES.iter().find(|(name, _)| *name == type_name)?.1, arguments.item(7))
        } else {
            (stored_as, arguments.item(6))
        };
        let (data_offset, bytes) = *self.storages.get(key)?;
        let shape = vec![bytes / dtype.size() as u64];
        let header = Header { dtype, shape, fortran_order: false, data_offset };
        let bytes = Bytes::File(Arc::clone(&self.file));
        let mut whole = ArrayFile::new(self.path.clone(), header, bytes);
        for (flag, value) in flags.into_iter().flat_map(Object::entries) {
            match flag.text()? {
                "neg" => whole.is_negated = value.integer()? != 0,
                // A real number is its own conjugate, and complex ones are not read.
                "conj" => {}
                // An unknown flag could change the values too.
                _ => return None,
            }
        }
        Some((whole, u64::try_from(arguments.item(1)?.integer()?).ok()?))
    }

    fn tensor(&self, call: &Rebuild<'_>) -> Option<ArrayFile> {
        let arguments = call.arguments;
        let (mut array, first) = self.storage_behind(call)?;
        let (shape, strides) = (extents(arguments.item(2)?)?, extents(arguments.item(3)?)?);
        let (stored, values) = (array.shape[0], product(&shape)?);
        let last = shape.iter().zip(&strides).try_fold(first, |last, (extent, &stride)| {
            last.checked_add(extent.saturating_sub(1).checked_mul(stride)?)
        })?;
        // An expanded tensor could stand for any amount of data.
        if shape.len() != strides.len() || values > stored || (values > 0 && last >= stored) {
            return None;
        }
        array.offset += first.min(stored) * array.dtype.size() as u64;
        (array.shape, array.strides) = (shape, strides);
        Some(array)
    }

    fn numpy(&self, object: Object<'_>, name: &str, arguments: Object<'_>) -> Option<ArrayFile> {
        let (shape, dtype, fortran_order, bytes) = match name.rsplit('.').next()? {
            "scalar" => (Vec::new(), arguments.item(0)?, false, arguments.item(1)?),
            "_reconstruct" => {
                let state = object.state()?;
                let is_fortran = state.item(3)?.integer()? != 0;
                (extents(state.item(1)?)?, state.item(2)?, is_fortran, state.item(4)?)
            }
            "_frombuffer" => {
                let is_fortran = arguments.item(3)?.text()? == "F";
                (extents(arguments.item(2)?)?, arguments.item(1)?, is_fortran, arguments.item(0)?)
            }
            _ => return None,
        };
        let (code, order) = (dtype.call()?.1.item(0)?.text()?, dtype.state()?.item(1)?.text()?);
        let (dtype, bytes) = (Dtype::from_descr(&format!("{order}{code}")).ok()?, bytes.bytes()?);
        let is_whole = dtype.array_bytes(&shape)? == bytes.len() as u64;
        let header = Header { dtype, shape, fortran_order, data_offset: 0 };
        is_whole.then(|| ArrayFile::new(self.path.clone(), header, Bytes::Memory(Arc::new(bytes))))
    }
}
