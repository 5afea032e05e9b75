//! Writing on a thread of its own. Filling the page cache costs as much as parsing or sorting does.

use std::fs::File;
use std::io::{self, Write};
use std::sync::mpsc::{SyncSender, sync_channel};
use std::thread::{self, JoinHandle};

use bytemuck::Pod;

const QUEUED_BUFFERS: usize = 4;

/// Appends buffers to a file, in order, while the caller prepares the next.
pub struct WriteBehind<T> {
    queue: SyncSender<Vec<T>>,
    writer: Option<JoinHandle<io::Result<File>>>,
}

fn result_of(writer: Option<JoinHandle<io::Result<File>>>) -> io::Result<File> {
    let result = writer.and_then(|writer| writer.join().ok());
    result.unwrap_or_else(|| Err(io::Error::other("an earlier write failed")))
}

impl<T: Pod + Send> WriteBehind<T> {
    /// Takes over `file` until [`finish`](Self::finish).
    pub fn new(mut file: File) -> io::Result<Self> {
        let (queue, buffers) = sync_channel::<Vec<T>>(QUEUED_BUFFERS);
        let writer = thread::Builder::new().spawn(move || {
            buffers.iter().try_for_each(|buffer| file.write_all(bytemuck::cast_slice(&buffer)))?;
            Ok(file)
        })?;
        Ok(Self { queue, writer: Some(writer) })
    }

    /// Queues `values`. An error is that of an earlier buffer.
    pub fn write(&mut self, values: Vec<T>) -> io::Result<()> {
        self.queue.send(values).or_else(|_| result_of(self.writer.take()).map(drop))
    }

    /// Waits until all is written, and gives the file back.
    pub fn finish(self) -> io::Result<File> {
        drop(self.queue);
        result_of(self.writer)
    }
}

#[cfg(all(test, target_os = "linux"))]
mod tests {
    use super::*;

    #[test]
    fn a_full_disk_is_reported_by_a_later_write_or_at_the_end() {
        let full =
            || WriteBehind::new(File::options().write(true).open("/dev/full").unwrap()).unwrap();
        let (mut long, mut short) = (full(), full());
        let error = (0..100).try_for_each(|_| long.write(vec![0_u8; 9])).unwrap_err();
        assert_eq!(error.kind(), io::ErrorKind::StorageFull);
        short.write(vec![0]).unwrap();
        assert_eq!(short.finish().unwrap_err().kind(), io::ErrorKind::StorageFull);
    }
}
