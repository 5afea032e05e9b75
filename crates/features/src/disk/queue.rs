//! Reading through io_uring, with the queue refilled as reads finish.

use std::fs::File;
use std::io;

use super::ring::Ring;
use super::span::{BUFFER_ALIGNMENT, Span, Spans};

/// Reads in flight.
pub(super) const DEPTH: usize = 128;
/// Reads are handed over in groups: that spares system calls, and the queue stays nearly full.
const GROUP: usize = 16;

/// A ring that suits `spans`.
pub(super) fn ring_for<'a>(file: &'a File, spans: &Spans<'_>) -> io::Result<Ring<'a>> {
    Ring::new(file, spans.buffers(DEPTH, 1), spans.buffer_bytes())
}

/// Reads one block, since a sandbox or an old kernel may grant a ring and refuse its reads.
pub(super) fn try_out(file: &File, block: usize) -> io::Result<()> {
    let mut ring = Ring::new(file, 1, block.next_multiple_of(BUFFER_ALIGNMENT))?;
    ring.start(0, 0, 0..block)?;
    loop {
        ring.submit(1)?;
        if let Some((_, outcome)) = ring.finished() {
            return outcome.map(drop);
        }
    }
}

pub(super) fn read(mut ring: Ring<'_>, mut spans: Spans<'_>, out: &mut [u8]) -> io::Result<()> {
    let start = |ring: &mut Ring<'_>, buffer: usize, span: &Span<'_>| {
        let (position, part) = span.rest();
        ring.start(buffer, position, part)
    };
    let mut by_buffer: Vec<Span<'_>> = spans.by_ref().take(ring.buffers()).collect();
    for (buffer, span) in by_buffer.iter().enumerate() {
        start(&mut ring, buffer, span)?;
    }
    let mut unfinished = by_buffer.len();
    while unfinished > 0 {
        ring.submit(1)?;
        for _ in 0..GROUP {
            let Some((buffer, outcome)) = ring.finished() else { break };
            let span = &mut by_buffer[buffer];
            if span.advance(outcome)? {
                span.deliver(ring.contents(buffer), out);
                let Some(next) = spans.next() else {
                    unfinished -= 1;
                    continue;
                };
                *span = next;
            }
            start(&mut ring, buffer, span)?;
        }
    }
    Ok(())
}
