//! Two streams that run side by side, and wait for each other only where they share a buffer.
//!
//! Work on a stream is numbered from 1. Each allocation remembers the last work of either stream that
//! read or wrote it. Before a stream takes more work, it is made to wait for whatever the other one
//! has queued that conflicts with it. So no caller has to think of the order between streams.

use std::collections::VecDeque;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex};

use cudarc::driver::result::stream::{self, StreamKind};
use cudarc::driver::sys::{self, CUstream};

use super::driver::{Context, Event, Handle, Uses};
use crate::runtime::{Bound, Failure, Stream, lock};

/// Enough for all batches under way. Work before the oldest mark is waited for through that mark.
const MOST_MARKS: usize = 256;

const ORDINARY_PRIORITY: i32 = 0;
/// The driver takes a number beyond its range for the nearest within it.
const HIGHEST_PRIORITY: i32 = -100;

/// An event that passes once its stream has done the work with this number.
struct Mark {
    work: u64,
    event: Arc<Event>,
}

struct Timeline {
    stream: Handle<sys::CUstream_st>,
    /// The number of the last work.
    queued: u64,
    /// Its later work comes after the other stream's up to this number.
    has_waited_for: u64,
    /// The oldest first.
    marks: VecDeque<Mark>,
}

impl Timeline {
    /// The context must be current, here and below.
    fn new(priority: i32) -> Result<Self, Failure> {
        // Unlike a default one, this stream does not wait for torch's work.
        let stream = Handle(stream::create_with_priority(StreamKind::NonBlocking, priority)?);
        Ok(Self { stream, queued: 0, has_waited_for: 0, marks: VecDeque::new() })
    }

    /// The earliest mark that comes after work number `work`, or a new one at the stream's end.
    fn mark_after(&mut self, context: Context, work: u64) -> Result<&Mark, Failure> {
        if self.marks.back().is_none_or(|last| last.work < work) {
            let oldest = (self.marks.len() == MOST_MARKS).then(|| self.marks.pop_front()).flatten();
            let unshared = oldest.and_then(|mark| Arc::into_inner(mark.event));
            let mut event = unshared.map_or_else(|| Event::new(context), Ok)?;
            // SAFETY: The stream lives as long as `self`.
            unsafe { event.record(self.stream.0) }?;
            self.marks.push_back(Mark { work: self.queued, event: Arc::new(event) });
        }
        Ok(&self.marks[self.marks.partition_point(|mark| mark.work < work)])
    }
}

pub struct Streams {
    context: Context,
    /// In the order of [`Stream`].
    timelines: Mutex<[Timeline; 2]>,
}

impl Streams {
    pub fn new(context: Context) -> Result<Self, Failure> {
        context.enter()?;
        let steps = Timeline::new(ORDINARY_PRIORITY)?;
        // The next step waits for a chain of small kernels, which must not queue behind large ones.
        let batches = Timeline::new(HIGHEST_PRIORITY)?;
        Ok(Self { context, timelines: Mutex::new([steps, batches]) })
    }

    /// Has `queue` put one piece of work on `stream`, which touches no device memory but `arrays`.
    /// One such call runs at a time, with the context current.
    pub fn submit(
        &self,
        stream: Stream,
        arrays: &[Bound],
        queue: impl FnOnce(CUstream) -> Result<(), Failure>,
    ) -> Result<(), Failure> {
        self.context.enter()?;
        let mut timelines = lock(&self.timelines);
        let [steps, batches] = &mut *timelines;
        let (own, other) =
            if stream == Stream::Steps { (steps, batches) } else { (batches, steps) };
        let own_number = stream as usize;

        let mut conflict = 0;
        for array in arrays {
            let Uses { touched, written } = &array.allocation()?.uses;
            let conflicting = if array.is_written { touched } else { written };
            conflict = conflict.max(conflicting[1 - own_number].load(Relaxed));
        }
        if conflict > own.has_waited_for {
            let mark = other.mark_after(self.context, conflict)?;
            // SAFETY: The stream lives as long as `self`, and the context is current.
            unsafe { mark.event.hold_up(own.stream.0) }?;
            own.has_waited_for = mark.work;
        }

        queue(own.stream.0)?;
        own.queued += 1;
        for array in arrays {
            let Uses { touched, written } = &array.allocation()?.uses;
            touched[own_number].store(own.queued, Relaxed);
            if array.is_written {
                written[own_number].store(own.queued, Relaxed);
            }
        }
        // A step must wait for its own batch alone, and not for the later ones queued behind it.
        // The steps need no such marks: the copy of each one's results leaves one.
        if stream == Stream::Batches {
            own.mark_after(self.context, own.queued)?;
        }
        Ok(())
    }

    /// An event that passes once all that is now queued on `stream` is done.
    pub fn end_of(&self, stream: Stream) -> Result<Arc<Event>, Failure> {
        self.context.enter()?;
        let timeline = &mut lock(&self.timelines)[stream as usize];
        Ok(timeline.mark_after(self.context, timeline.queued)?.event.clone())
    }

    /// Waits for both streams, and for no other work in the context.
    pub fn finish(&self) -> Result<(), Failure> {
        self.end_of(Stream::Steps)?.wait()?;
        Ok(self.end_of(Stream::Batches)?.wait()?)
    }
}

impl Drop for Streams {
    fn drop(&mut self) {
        for timeline in lock(&self.timelines).iter() {
            // SAFETY: This undoes `Timeline::new`, once. The driver finishes the queued work first.
            self.context.free(|| unsafe { stream::destroy(timeline.stream.0) });
        }
    }
}
