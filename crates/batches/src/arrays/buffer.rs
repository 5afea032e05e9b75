//! The arrays of a batch.

use graphmill_base::Buffer;

use super::error::{Error, Result};

#[derive(Default)]
pub(crate) struct Pool(graphmill_base::Pool);

impl Pool {
    /// Room for `count` elements of `size` bytes, holding whatever an earlier batch left.
    pub fn take(&self, count: usize, size: usize) -> Result<Buffer> {
        self.0.take(count, size).map_err(|_| Error::TooLarge)
    }

    /// One `list`, as [`indices`](Self::indices) gives it.
    pub fn list<T: Copy + Into<i64>>(&self, list: &[T]) -> Result<Buffer> {
        self.indices([list].into_iter())
    }

    /// The `lists` one after another, widened to the `i64` that PyTorch indexes with.
    pub fn indices<'a, T: Copy + Into<i64> + 'a>(
        &self,
        lists: impl Iterator<Item = &'a [T]> + Clone,
    ) -> Result<Buffer> {
        let mut buffer = self.take(lists.clone().map(<[T]>::len).sum(), size_of::<i64>())?;
        let mut rest: &mut [i64] = bytemuck::cast_slice_mut(&mut buffer);
        for list in lists {
            let (out, later) = rest.split_at_mut(list.len());
            out.iter_mut().zip(list).for_each(|(out, &value)| *out = value.into());
            rest = later;
        }
        Ok(buffer)
    }
}
