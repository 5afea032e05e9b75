//! Work that is prepared ahead of its use, through bounded queues, and arrives in order.

use std::ops::Range;
use std::sync::mpsc::sync_channel;
use std::thread;

use crate::context::cannot_start_threads;
use crate::{Context, Error, ErrorKind, Result};

/// Parts of preparing a batch are serial, so many threads need several batches under way.
const THREADS_PER_PRODUCER: usize = 4;
const MAX_PRODUCERS: usize = 8;

/// Calls `consume` on the result of producing each of `items`, in order, on the calling thread.
///
/// Producers only wait and hand over: their work runs on the context's threads, so `--threads`
/// bounds the cores in use. Each takes every n-th item and has a queue of its own, which is what
/// keeps the order. The caller must not be one of the context's threads.
pub(crate) fn run<T: Send, P: FnMut(u64) -> Result<T> + Send>(
    context: &Context,
    items: Range<u64>,
    new_producer: impl Fn() -> P,
    mut consume: impl FnMut(u64, T) -> Result,
) -> Result {
    let producers = context.threads().div_ceil(THREADS_PER_PRODUCER).min(MAX_PRODUCERS);
    thread::scope(|scope| {
        let mut queues = Vec::new();
        for first in items.clone().take(producers) {
            let (sender, receiver) = sync_channel(1);
            let (mut produce, end) = (new_producer(), items.end);
            let work = move || {
                // Sending fails once the consumer has given up, which ends this thread too.
                let mut own = (first..end).step_by(producers);
                own.try_for_each(|item| sender.send(context.compute(|| produce(item))).ok())
            };
            thread::Builder::new().spawn_scoped(scope, work).map_err(cannot_start_threads)?;
            queues.push(receiver);
        }
        for (item, queue) in items.zip(queues.iter().cycle()) {
            let died = |_| Error::new(ErrorKind::Internal, "a sampling thread has died");
            consume(item, queue.recv().map_err(died)??)?;
        }
        Ok(())
    })
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
    use std::time::Duration;

    use super::*;

    #[test]
    fn batches_arrive_in_order_however_long_each_takes() {
        let seeds: Vec<u32> = (0..10).collect();
        let produce = |batch: u64| {
            thread::sleep(Duration::from_millis(20 - 5 * batch));
            Ok(seeds.chunks(3).nth(batch as usize).unwrap().to_vec())
        };
        for threads in [1, 2, 16] {
            let (context, mut seen) = (Context::new(Some(threads)).unwrap(), Vec::new());
            let consume = |_, batch| {
                seen.push(batch);
                Ok(())
            };
            run(&context, 0..4, || produce, consume).unwrap();
            assert_eq!(seen, [&[0, 1, 2][..], &[3, 4, 5], &[6, 7, 8], &[9]]);
        }
    }

    #[test]
    fn a_failure_on_either_side_ends_both_after_a_bounded_lead() {
        let context = Context::new(Some(8)).unwrap();
        let fail_at = |item, at| if item == at { Err(Error::usage("stop")) } else { Ok(()) };
        for (producing, consuming) in [(5, u64::MAX), (u64::MAX, 5)] {
            let produced = AtomicU64::new(0);
            let produce = |item| {
                produced.fetch_add(1, SeqCst);
                fail_at(item, producing)
            };
            let result =
                run(&context, 0..u64::MAX, || produce, |item, ()| fail_at(item, consuming));
            assert_eq!(result.unwrap_err().to_string(), "stop");
            assert!(produced.into_inner() <= 10);
        }
    }
}
