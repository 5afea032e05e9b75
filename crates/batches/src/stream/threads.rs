//! The threads that batches are made on.

use std::io;
use std::sync::OnceLock;
use std::sync::mpsc::sync_channel;

use rayon::{ThreadPool, ThreadPoolBuilder};

const MAX_READING_THREADS: usize = 8;

/// Why a stream ended, although its maker did not fail.
#[derive(Debug, thiserror::Error)]
pub enum StreamError {
    /// The system would not start a thread, or one has died.
    #[error(transparent)]
    Threads(#[from] io::Error),
    /// Nobody takes the batches any more.
    #[error("interrupted")]
    Abandoned,
}

/// A pool for computing, and the threads that wait for the disk or for other ranks.
pub struct Threads {
    pool: ThreadPool,
    /// Started when they are first needed. Without them, the pool's own threads wait.
    readers: Option<OnceLock<ThreadPool>>,
}

fn start_pool(threads: usize) -> Result<ThreadPool, StreamError> {
    Ok(ThreadPoolBuilder::new().num_threads(threads).build().map_err(io::Error::other)?)
}

impl Threads {
    /// Threads that a model computes on too. Waiting then happens on others, where it cannot hold
    /// the very thread that a step needs.
    pub fn shared_with_a_model(count: usize) -> Result<Self, StreamError> {
        Ok(Self { pool: start_pool(count)?, readers: Some(OnceLock::new()) })
    }

    /// Threads that do nothing but make batches.
    pub fn for_batches_alone(count: usize) -> Result<Self, StreamError> {
        Ok(Self { pool: start_pool(count)?, readers: None })
    }

    /// The number of threads that compute.
    pub fn count(&self) -> usize {
        self.pool.current_num_threads()
    }

    pub(super) fn pool(&self) -> &ThreadPool {
        &self.pool
    }

    /// Runs `work`, and all parallel work within it, on the threads that compute.
    pub fn compute<T: Send>(&self, work: impl FnOnce() -> T + Send) -> T {
        self.pool.install(work)
    }

    /// Runs `work`, which waits for the disk or for other ranks.
    pub fn reading<T: Send>(&self, work: impl FnOnce() -> T + Send) -> Result<T, StreamError> {
        let Some(readers) = &self.readers else { return Ok(self.compute(work)) };
        let pool = match readers.get() {
            Some(pool) => pool,
            None => {
                let started = start_pool(self.count().min(MAX_READING_THREADS))?;
                readers.get_or_init(|| started)
            }
        };
        Ok(pool.install(work))
    }
}

/// Runs `produce` on a thread of its own, one item ahead of `consume` on the calling thread.
pub fn ahead<T: Send, E: From<StreamError> + Send>(
    produce: impl FnOnce(&mut dyn FnMut(T) -> Result<(), E>) -> Result<(), E> + Send,
    consume: impl FnMut(T) -> Result<(), E>,
) -> Result<(), E> {
    let (sender, items) = sync_channel(0);
    std::thread::scope(|scope| {
        let mut send = move |item| sender.send(item).map_err(|_| StreamError::Abandoned.into());
        let producer = std::thread::Builder::new().spawn_scoped(scope, move || produce(&mut send));
        let producer = producer.map_err(StreamError::Threads)?;
        items.into_iter().try_for_each(consume)?;
        producer.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    })
}
