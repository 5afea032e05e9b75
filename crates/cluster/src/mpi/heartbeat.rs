//! The heartbeats between two ranks.

use std::mem;

use super::communicator::{Communicator, Request};
use super::judge::Report;

/// A count of progress, then a byte for each of a report's flags and for being the last beat.
type Beat = [u8; 12];

/// A buffer that MPI may hold. It is leaked, so it stays in place whatever becomes of its owner.
struct Slot {
    beat: &'static mut Beat,
    request: Option<Request>,
    /// Whether the last beat has gone into it.
    closed: bool,
}

impl Slot {
    fn new() -> Self {
        Self { beat: Box::leak(Box::default()), request: None, closed: false }
    }

    fn is_free(&mut self, group: &Communicator) -> bool {
        self.request.take_if(|it| it.is_finished(group.job));
        self.request.is_none()
    }
}

/// The beats to and from one other rank.
pub struct Line<'a> {
    group: &'a Communicator,
    pub peer: usize,
    outgoing: Slot,
    incoming: Slot,
    listening: bool,
}

impl<'a> Line<'a> {
    pub fn new(group: &'a Communicator, peer: usize) -> Self {
        Self { group, peer, outgoing: Slot::new(), incoming: Slot::new(), listening: false }
    }

    /// Sends a beat, unless the one before is still on its way or was the `last`.
    pub fn send(&mut self, report: Report, last: bool) {
        let slot = &mut self.outgoing;
        if slot.is_free(self.group) && !slot.closed {
            let flags = [report.waiting, report.long_work, report.ending, last];
            slot.beat[..8].copy_from_slice(&report.progress.to_le_bytes());
            slot.beat[8..].copy_from_slice(&flags.map(u8::from));
            // SAFETY: the buffer is never freed, and is only written once the slot is free.
            slot.request = Some(unsafe { self.group.start_sending(slot.beat, self.peer) });
            slot.closed = last;
        }
    }

    /// The newest of the reports that have come since the call before.
    pub fn receive(&mut self) -> Option<Report> {
        let (slot, mut newest) = (&mut self.incoming, None);
        while !slot.closed && slot.is_free(self.group) {
            if mem::replace(&mut self.listening, true) {
                let [progress @ .., waiting, long_work, ending, last] = *slot.beat;
                newest = Some(Report {
                    progress: u64::from_le_bytes(progress),
                    waiting: waiting != 0,
                    long_work: long_work != 0,
                    ending: ending != 0,
                });
                slot.closed = last != 0;
            }
            if !slot.closed {
                // SAFETY: the buffer is never freed, and is only read once the slot is free.
                slot.request = Some(unsafe { self.group.start_receiving(slot.beat, self.peer) });
            }
        }
        newest
    }

    /// Whether both last beats have passed, which leaves MPI nothing to deliver.
    pub fn is_closed(&mut self) -> bool {
        self.incoming.closed && self.outgoing.closed && self.outgoing.is_free(self.group)
    }
}
