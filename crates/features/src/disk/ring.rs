//! An io_uring and the buffers that it reads into, behind an interface that cannot misuse them.

#![allow(unsafe_code)]

use std::fs::File;
use std::io;
use std::mem::ManuallyDrop;
use std::ops::Range;
use std::os::fd::AsRawFd;

use io_uring::{IoUring, opcode, types};
use memmap2::{MmapMut, MmapRaw};

use super::span::wait_to_retry;

/// Reads from one file into numbered buffers, one read per buffer at a time.
pub(super) struct Ring<'a> {
    ring: IoUring,
    file: &'a File,
    /// Only ever reached through pointers, since the kernel writes to it meanwhile.
    memory: ManuallyDrop<MmapRaw>,
    buffer_bytes: usize,
    /// Per buffer, whether the kernel may write to it.
    lent: Vec<bool>,
}

impl<'a> Ring<'a> {
    pub fn new(file: &'a File, buffers: usize, buffer_bytes: usize) -> io::Result<Self> {
        let entries = u32::try_from(buffers).map_err(io::Error::other)?;
        // Since Linux 5.19, completions can wait for our next call rather than interrupt us.
        let ring = IoUring::builder().setup_coop_taskrun().build(entries);
        let ring = ring.or_else(|_| IoUring::new(entries))?;
        let memory = MmapMut::map_anon(buffers.saturating_mul(buffer_bytes))?;
        let memory = ManuallyDrop::new(memory.into());
        Ok(Self { ring, file, memory, buffer_bytes, lent: vec![false; buffers] })
    }

    pub fn buffers(&self) -> usize {
        self.lent.len()
    }

    /// Queues a read from byte `position` into `part` of a buffer that is not in use.
    pub fn start(&mut self, buffer: usize, position: u64, part: Range<usize>) -> io::Result<()> {
        assert!(!self.lent[buffer] && part.start <= part.end && part.end <= self.buffer_bytes);
        let target = self.memory.as_mut_ptr().wrapping_add(buffer * self.buffer_bytes + part.start);
        let read = opcode::Read::new(types::Fd(self.file.as_raw_fd()), target, part.len() as u32);
        let read = read.offset(position).build().user_data(buffer as u64);
        // SAFETY: the target lies within the buffer, to which no reference exists: `contents`
        // borrows `self`, and refuses a lent buffer. The buffer stays lent until its completion is
        // taken, `drop` frees nothing while one is lent, and the file outlives `self`.
        unsafe { self.ring.submission().push(&read) }.map_err(io::Error::other)?;
        self.lent[buffer] = true;
        Ok(())
    }

    /// Hands the queued reads to the kernel, and waits until `count` have finished.
    pub fn submit(&mut self, count: usize) -> io::Result<()> {
        let mut refusals = 0;
        while let Err(error) = self.ring.submit_and_wait(count) {
            wait_to_retry(error, &mut refusals)?;
        }
        Ok(())
    }

    /// A finished read, if there is one: its buffer, and how many bytes came.
    pub fn finished(&mut self) -> Option<(usize, io::Result<usize>)> {
        let completion = self.ring.completion().next()?;
        let (buffer, result) = (completion.user_data() as usize, completion.result());
        self.lent[buffer] = false;
        Some((buffer, usize::try_from(result).map_err(|_| io::Error::from_raw_os_error(-result))))
    }

    /// A buffer that is not in use.
    pub fn contents(&self, buffer: usize) -> &[u8] {
        assert!(!self.lent[buffer]);
        let start = self.memory.as_ptr().wrapping_add(buffer * self.buffer_bytes);
        // SAFETY: the buffer lies within the mapping, which starts out zeroed. The kernel is done
        // with it, and lending it again takes `&mut self`, which ends this borrow.
        unsafe { std::slice::from_raw_parts(start, self.buffer_bytes) }
    }
}

impl Drop for Ring<'_> {
    fn drop(&mut self) {
        while self.lent.contains(&true) {
            // Closing a ring does not wait for its reads, so if we cannot either, the memory leaks.
            if self.finished().is_none() && self.submit(1).is_err() {
                return;
            }
        }
        // SAFETY: no buffer is lent, and the field is not used again.
        unsafe { ManuallyDrop::drop(&mut self.memory) }
    }
}
