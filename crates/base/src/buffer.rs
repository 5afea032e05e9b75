//! The memory of batches. Faulting in fresh pages costs more than filling them, so large buffers
//! go back to a pool when their last user lets go, and not before.

use std::ops::{Deref, DerefMut};
use std::sync::{Arc, Mutex, Weak};

use memmap2::MmapMut;

use crate::{Error, Result};

const HUGE_PAGE: usize = 2 << 20;
/// Smaller buffers come from the allocator.
const MIN_POOLED_BYTES: usize = 1 << 20;
const MAX_MARGIN_BYTES: usize = 64 << 20;
/// Free buffers of one size are kept up to this number, so a user who held many gets memory back.
const MAX_FREE_ALIKE: usize = 6;
const MAX_FREE: usize = 256;

/// Only ever tried, never waited for: after a fork, the lock's holder may not exist.
type FreeList = Mutex<Vec<MmapMut>>;

/// Hands out [`Buffer`]s, and gets their memory back.
#[derive(Default)]
pub struct Pool(Arc<FreeList>);

#[derive(Debug)]
enum Memory {
    /// Aligned for any element type.
    Small(Vec<u128>),
    Pooled(MmapMut, Weak<FreeList>),
}

/// Bytes that stay valid, and are not handed out again, for as long as this value lives.
#[derive(Debug)]
pub struct Buffer {
    memory: Memory,
    length: usize,
}

fn is_alike(a: usize, b: usize) -> bool {
    a.max(b) <= 2 * a.min(b)
}

impl Pool {
    /// Room for `count` elements of `size` bytes, holding whatever an earlier batch left.
    pub fn take(&self, count: usize, size: usize) -> Result<Buffer> {
        let length = count.checked_mul(size).filter(|&it| it < usize::MAX / 4);
        let length = length.ok_or(Error::OutOfMemory)?;
        if length < MIN_POOLED_BYTES {
            return Ok(Buffer { memory: Memory::Small(vec![0; length.div_ceil(16)]), length });
        }
        // Batches vary in size. Pages of the margin cost nothing until they are touched.
        let capacity = (length + (length / 8).min(MAX_MARGIN_BYTES)).next_multiple_of(HUGE_PAGE);
        let reused = self.0.try_lock().ok().and_then(|mut free| {
            let fitting = free
                .iter()
                .enumerate()
                .filter(|(_, it)| it.len() >= length && is_alike(it.len(), capacity));
            let (at, _) = fitting.min_by_key(|(_, it)| it.len())?;
            Some(free.remove(at))
        });
        let map = match reused {
            Some(map) => map,
            None => {
                // One that has been outgrown goes, so that the pool does not grow with it.
                if let Ok(mut free) = self.0.try_lock()
                    && let Some(at) = free.iter().position(|it| is_alike(it.len(), capacity))
                {
                    free.remove(at);
                }
                let map = MmapMut::map_anon(capacity).map_err(|_| Error::OutOfMemory)?;
                #[cfg(target_os = "linux")]
                let _ = map.advise(memmap2::Advice::HugePage); // Only a hint.
                map
            }
        };
        Ok(Buffer { memory: Memory::Pooled(map, Arc::downgrade(&self.0)), length })
    }
}

impl Drop for Buffer {
    fn drop(&mut self) {
        let Memory::Pooled(map, pool) =
            std::mem::replace(&mut self.memory, Memory::Small(Vec::new()))
        else {
            return;
        };
        let Some(pool) = pool.upgrade() else { return };
        let Ok(mut free) = pool.try_lock() else { return };
        let mut alike = (0..free.len()).filter(|&at| is_alike(free[at].len(), map.len()));
        // The oldest goes, so that sizes which are no longer asked for do not stay.
        let oldest = alike.next().filter(|_| alike.count() + 1 >= MAX_FREE_ALIKE);
        if let Some(at) = oldest.or((free.len() >= MAX_FREE).then_some(0)) {
            free.remove(at);
        }
        free.push(map);
    }
}

impl Deref for Buffer {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        match &self.memory {
            Memory::Small(words) => &bytemuck::cast_slice(words)[..self.length],
            Memory::Pooled(map, _) => &map[..self.length],
        }
    }
}

impl DerefMut for Buffer {
    fn deref_mut(&mut self) -> &mut [u8] {
        match &mut self.memory {
            Memory::Small(words) => &mut bytemuck::cast_slice_mut(words)[..self.length],
            Memory::Pooled(map, _) => &mut map[..self.length],
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn memory_is_reused_only_after_its_holder_lets_go() {
        let pool = Pool::default();
        let held = pool.take(3 << 20, 1).unwrap();
        let address = held.as_ptr();
        let other = pool.take(3 << 20, 1).unwrap();
        assert_ne!(other.as_ptr(), address);
        drop(held);
        assert_eq!(pool.take((3 << 20) + 99, 1).unwrap().as_ptr(), address);

        drop((0..20).map(|_| pool.take(3 << 20, 1)).collect::<Vec<_>>());
        assert_eq!(pool.0.lock().unwrap().len(), MAX_FREE_ALIKE);
    }
}
