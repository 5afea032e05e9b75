//! The sparse matrices that a pickle can hold: torch's and SciPy's.

use super::sparse::{Places, Sparse, unread_format};
use super::torch::Rebuild;
use super::{Matrix, Object, TorchFile};
use crate::{Result, invalid};

/// More extents than a matrix has, so that a message can show a shape that is too long.
const MAX_EXTENTS: usize = 8;

impl TorchFile {
    /// A tensor or a NumPy array, or a sparse matrix of torch or SciPy.
    pub fn matrix(&self, object: Object<'_>) -> Result<Matrix> {
        match Rebuild::of(object) {
            Some(Rebuild { function: "torch._utils._rebuild_sparse_tensor", arguments }) => {
                self.torch_sparse(arguments).map(Matrix::from)
            }
            Some(Rebuild { function: class, .. }) if class.starts_with("scipy.sparse.") => {
                self.scipy_sparse(object, class).map(Matrix::from)
            }
            _ => self.array(object).map(Matrix::from),
        }
    }

    /// A part of a sparse matrix that its format requires.
    fn required<T>(&self, part: Option<T>) -> Result<T> {
        part.ok_or_else(|| invalid(&self.path, "a sparse matrix in it is damaged"))
    }

    fn shape(&self, tuple: Object<'_>) -> Result<Vec<u64>> {
        tuple.items().take(MAX_EXTENTS).map(|extent| self.count(extent)).collect()
    }

    /// The arguments are a layout, and a tuple of the index tensors, the values and the size.
    fn torch_sparse(&self, arguments: Object<'_>) -> Result<Sparse> {
        let layout = arguments.item(0).and_then(|layout| layout.call()?.1.item(0)?.text());
        let parts = self.required(arguments.item(1))?;
        let tensor = |number| self.array(self.required(parts.item(number))?);
        let (places, index_tensors) = match self.required(layout)? {
            "torch.sparse_coo" => {
                let both = tensor(0)?;
                let rows = self.required(both.row(0))?;
                (Places::Coordinates { rows, columns: self.required(both.row(1))? }, 1)
            }
            layout @ ("torch.sparse_csr" | "torch.sparse_csc") => {
                let is_by_row = layout == "torch.sparse_csr";
                (Places::Compressed { is_by_row, pointers: tensor(0)?, indices: tensor(1)? }, 2)
            }
            other => return Err(unread_format(&self.path, other)),
        };
        // The size is a call of `torch.Size` on a tuple.
        let size = parts.item(index_tensors + 1).and_then(|size| size.call()?.1.item(0));
        let shape = self.shape(self.required(size)?)?;
        Sparse::new(self.path.clone(), &shape, places, tensor(index_tensors)?)
    }

    /// `class` ends in the format's name and `_matrix` or `_array`.
    fn scipy_sparse(&self, matrix: Object<'_>, class: &str) -> Result<Sparse> {
        let array = |name| self.array(self.required(matrix.attribute(name))?);
        let class_name = class.rsplit('.').next().unwrap_or(class);
        let places = match class_name.split('_').next().unwrap_or(class_name) {
            format @ ("csr" | "csc") => Places::Compressed {
                is_by_row: format == "csr",
                pointers: array("indptr")?,
                indices: array("indices")?,
            },
            "coo" => match matrix.attribute("coords").and_then(|it| it.item(0).zip(it.item(1))) {
                Some((rows, columns)) => {
                    Places::Coordinates { rows: self.array(rows)?, columns: self.array(columns)? }
                }
                None => Places::Coordinates { rows: array("row")?, columns: array("col")? },
            },
            other => return Err(unread_format(&self.path, other)),
        };
        let shape = self.shape(self.required(matrix.attribute("_shape"))?)?;
        Sparse::new(self.path.clone(), &shape, places, array("data")?)
    }
}
