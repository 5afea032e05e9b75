//! A sorted list for each of many keys, in two arrays.

use rayon::prelude::*;

use crate::Result;

pub(crate) struct Lists<T> {
    /// The list of `key` is `values[starts[key]..starts[key + 1]]`.
    starts: Vec<usize>,
    values: Vec<T>,
}

impl<T: Copy + Default + Ord + Send> Lists<T> {
    /// `entries` is called twice, and must give its argument the same keys and values each time.
    /// Each list keeps one of any repeated value.
    pub fn new(keys: u32, entries: impl Fn(&mut dyn FnMut(u32, T)) -> Result) -> Result<Self> {
        let mut starts = vec![0; keys as usize + 1];
        entries(&mut |key, _| starts[key as usize + 1] += 1)?;
        for key in 0..keys as usize {
            starts[key + 1] += starts[key];
        }
        let mut values = vec![T::default(); starts[keys as usize]];
        let mut next = starts.clone();
        entries(&mut |key, value| {
            values[next[key as usize]] = value;
            next[key as usize] += 1;
        })?;
        drop(next);

        let mut rest = values.as_mut_slice();
        let lists =
            starts.windows(2).filter_map(|bounds| rest.split_off_mut(..bounds[1] - bounds[0]));
        lists.collect::<Vec<_>>().into_par_iter().for_each(<[T]>::sort_unstable);
        Ok(Self { starts, values }.without_repeats())
    }

    fn without_repeats(self) -> Self {
        let Self { mut starts, mut values } = self;
        let mut start = 0;
        let mut kept = 0;
        for end in &mut starts[1..] {
            let first_kept = kept;
            for at in start..*end {
                if kept == first_kept || values[at] != values[kept - 1] {
                    values[kept] = values[at];
                    kept += 1;
                }
            }
            start = std::mem::replace(end, kept);
        }
        values.truncate(kept);
        Self { starts, values }
    }

    pub fn of(&self, key: u32) -> &[T] {
        &self.values[self.starts[key as usize]..self.starts[key as usize + 1]]
    }

    /// The most memory that making them takes.
    pub fn bytes_for(keys: u32, entries: usize) -> u64 {
        (3 * size_of::<usize>() * keys as usize + size_of::<T>() * entries) as u64
    }
}
