//! Reading with positioned reads, on enough threads to keep a disk busy.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::thread;

use memmap2::MmapMut;

use super::span::Spans;

/// They sleep on the disk, so their number does not follow the cores, and they are not rayon's.
pub(super) const THREADS: usize = 64;
/// The fewest reads that are worth starting a thread for.
const SPANS_PER_THREAD: usize = 16;
/// Stacks count against a limit on the process's data.
const STACK_BYTES: usize = 128 << 10;

pub(super) fn read(file: &File, spans: Spans<'_>, out: &mut [u8]) -> io::Result<()> {
    read_with(|buffer, position| file.read_at(buffer, position), spans, out)
}

pub(super) fn read_with(
    read_at: impl Fn(&mut [u8], u64) -> io::Result<usize> + Sync,
    spans: Spans<'_>,
    out: &mut [u8],
) -> io::Result<()> {
    let (threads, buffer_bytes) = (spans.buffers(THREADS, SPANS_PER_THREAD), spans.buffer_bytes());
    if threads == 0 {
        return Ok(());
    }
    let mut memory = MmapMut::map_anon(threads * buffer_bytes)?;
    // An error takes the place of the spans, which stops the other threads.
    let (remaining, out) = (Mutex::new(Ok(spans)), Mutex::new(out));
    let next = || lock(&remaining).as_mut().ok()?.next();
    let drain = |buffer: &mut [u8]| -> io::Result<()> {
        while let Some(mut span) = next() {
            loop {
                let (position, part) = span.rest();
                if span.advance(read_at(&mut buffer[part], position))? {
                    break;
                }
            }
            span.deliver(buffer, &mut lock(&out));
        }
        Ok(())
    };
    let work = |buffer: &mut [u8]| {
        if let Err(error) = drain(buffer) {
            *lock(&remaining) = Err(error);
        }
    };
    let (own, others) = memory.split_at_mut(buffer_bytes);
    thread::scope(|scope| {
        for buffer in others.chunks_mut(buffer_bytes) {
            // If the system has no more threads to give, those that it gave do the work.
            let builder = thread::Builder::new().stack_size(STACK_BYTES);
            if builder.spawn_scoped(scope, || work(buffer)).is_err() {
                break;
            }
        }
        work(own);
    });
    remaining.into_inner().unwrap_or_else(PoisonError::into_inner).map(drop)
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
