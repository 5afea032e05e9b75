//! [`Collective`] on an MPI communicator.
//!
//! Every operation is started without blocking and then polled. None returns or unwinds between
//! the two, so MPI never holds a buffer beyond its borrow.

use std::ffi::c_int;
use std::sync::Mutex;
use std::time::Instant;

use super::backoff::Backoff;
use super::binding::{Handle, Mpi, Status, call};
use super::job::MpiJob;
use super::lock;
use crate::{Collective, Traffic};

/// Far below the 2^31 that a count can hold, so that a slow transfer shows progress as it goes.
const PIECE_BYTES: usize = 8 << 20;

/// An operation under way.
#[must_use]
pub struct Request(Handle);

impl Request {
    /// `start` is to pass the place for the request to a non-blocking function.
    pub fn start(job: &MpiJob, start: impl FnOnce(&Mpi, *mut Handle) -> c_int) -> Self {
        let mut request = Handle::default();
        job.call(|mpi| start(mpi, &mut request));
        Self(request)
    }

    /// Lets MPI work, and tells whether it is done with the operation's buffers.
    pub fn is_finished(&mut self, job: &MpiJob) -> bool {
        let (mut flag, mut status) = (0, Status::default());
        // SAFETY: the request is live, or the null request that MPI left in its place.
        job.call(|mpi| unsafe { call!(mpi, test(&mut self.0, &mut flag, &mut status)) });
        flag != 0
    }

    fn finish(mut self, job: &MpiJob, backoff: &mut Backoff) {
        backoff.poll_until(|| self.is_finished(job));
        job.progressed();
    }
}

/// All ranks, in a context whose messages cannot meet another's.
pub struct Communicator {
    pub job: &'static MpiJob,
    pub handle: Handle,
    /// Locked through each operation, since MPI allows one at a time.
    turn: Mutex<()>,
    traffic: Mutex<Traffic>,
}

impl Communicator {
    pub fn of_world(job: &'static MpiJob) -> Self {
        Self::duplicate_of(job, job.mpi.constants.comm_world)
    }

    pub fn duplicate(&self) -> Self {
        self.operation(0, || Self::duplicate_of(self.job, self.handle))
    }

    fn duplicate_of(job: &'static MpiJob, parent: Handle) -> Self {
        let mut handle = Handle::default();
        let place = &raw mut handle;
        // SAFETY: the parent is live, and `handle` stays in place until the request has finished.
        Request::start(job, |mpi, it| unsafe { call!(mpi, comm_idup(parent.get(), place, it)) })
            .finish(job, &mut Backoff::new(0));
        let handler = job.mpi.constants.errors_return;
        // SAFETY: both handles are live.
        job.call(|mpi| unsafe { call!(mpi, comm_set_errhandler(handle.get(), handler.get())) });
        Self { job, handle, turn: Mutex::default(), traffic: Mutex::default() }
    }

    /// Each rank's `record`, by one `MPI_Iallgather` and nothing else.
    pub fn gather_records<const N: usize>(&self, record: &[u8; N]) -> Vec<[u8; N]> {
        let mut records = vec![[0; N]; self.job.size];
        let (from, to) = (record.as_ptr(), records.as_mut_ptr().cast());
        let (count, byte, group) = (N as c_int, self.job.mpi.constants.byte, self.handle);
        self.operation(N * (self.job.size - 1), || {
            // SAFETY: there is room for a record per rank, until the request has finished.
            Request::start(self.job, |mpi, it| unsafe {
                call!(
                    mpi,
                    iallgather(from, count, byte.get(), to, count, byte.get(), group.get(), it)
                )
            })
            .finish(self.job, &mut Backoff::new(0));
        });
        records
    }

    /// # Safety
    /// `bytes` must stay in place, unchanged, until the request has finished.
    pub unsafe fn start_sending(&self, bytes: &[u8], rank: usize) -> Request {
        let (from, count, rank) = (bytes.as_ptr(), bytes.len() as c_int, rank as c_int);
        // SAFETY: the handles are live, and the caller answers for the buffer.
        Request::start(self.job, |mpi, it| unsafe {
            call!(mpi, isend(from, count, mpi.constants.byte.get(), rank, 0, self.handle.get(), it))
        })
    }

    /// # Safety
    /// `room` must stay in place, untouched, until the request has finished.
    pub unsafe fn start_receiving(&self, room: &mut [u8], rank: usize) -> Request {
        let (to, count, rank) = (room.as_mut_ptr(), room.len() as c_int, rank as c_int);
        // SAFETY: the handles are live, and the caller answers for the buffer.
        Request::start(self.job, |mpi, it| unsafe {
            call!(mpi, irecv(to, count, mpi.constants.byte.get(), rank, 0, self.handle.get(), it))
        })
    }

    fn operation<T>(&self, sent_bytes: usize, run: impl FnOnce() -> T) -> T {
        let (_turn, _waiting, start) = (lock(&self.turn), self.job.waiting(), Instant::now());
        let result = run();
        self.job.progressed();
        let mut traffic = lock(&self.traffic);
        traffic.sent_bytes += sent_bytes as u64;
        traffic.seconds += start.elapsed().as_secs_f64();
        result
    }
}

impl Collective for Communicator {
    fn rank(&self) -> usize {
        self.job.rank
    }

    fn size(&self) -> usize {
        self.job.size
    }

    fn sum(&self, values: &mut [f32]) {
        let (it, group) = (&self.job.mpi.constants, self.handle);
        let (in_place, float, sum) = (it.in_place, it.float, it.sum);
        let sent_bytes = 2 * size_of_val(values) * (self.size() - 1) / self.size();
        let mut backoff = Backoff::new(2 * sent_bytes);
        self.operation(sent_bytes, || {
            for piece in values.chunks_mut(PIECE_BYTES / size_of::<f32>()) {
                let (at, count) = (piece.as_mut_ptr(), piece.len() as c_int);
                // SAFETY: the piece is borrowed until the request has finished.
                Request::start(self.job, |mpi, it| unsafe {
                    call!(
                        mpi,
                        iallreduce(in_place, at, count, float.get(), sum.get(), group.get(), it)
                    )
                })
                .finish(self.job, &mut backoff);
            }
        });
    }

    fn swap_numbers(&self, numbers: &[u64]) -> Vec<u64> {
        assert_eq!(numbers.len(), self.size(), "one number per rank");
        let mut received = vec![0; self.size()];
        let (from, to) = (numbers.as_ptr(), received.as_mut_ptr());
        let (byte, group) = (self.job.mpi.constants.byte, self.handle);
        self.operation(8 * (self.size() - 1), || {
            // SAFETY: both buffers hold 8 bytes per rank, until the request has finished.
            Request::start(self.job, |mpi, it| unsafe {
                call!(mpi, ialltoall(from, 8, byte.get(), to, 8, byte.get(), group.get(), it))
            })
            .finish(self.job, &mut Backoff::new(0));
        });
        received
    }

    fn exchange(&self, send: &[&[u8]], receive: &mut [&mut [u8]]) {
        let (own, size) = (self.rank(), self.size());
        assert_eq!((send.len(), receive.len()), (size, size), "one slice per rank");
        receive[own].copy_from_slice(send[own]);
        // Each begins with its neighbour, so that not all send to one rank at once.
        let others = || (1..size).map(|step| (own + step) % size);
        let mut backoff = Backoff::new(others().map(|it| send[it].len() + receive[it].len()).sum());
        self.operation(others().map(|rank| send[rank].len()).sum(), || {
            // MPI keeps the order of the messages between two ranks, so the pieces need no tags.
            let mut requests = Vec::new();
            for rank in others().rev() {
                for piece in receive[rank].chunks_mut(PIECE_BYTES) {
                    // SAFETY: the piece is borrowed until all requests have finished, below.
                    requests.push(unsafe { self.start_receiving(piece, rank) });
                }
            }
            for rank in others() {
                for piece in send[rank].chunks(PIECE_BYTES) {
                    // SAFETY: as above.
                    requests.push(unsafe { self.start_sending(piece, rank) });
                }
            }
            requests.into_iter().for_each(|it| it.finish(self.job, &mut backoff));
        });
    }

    fn traffic(&self) -> Traffic {
        *lock(&self.traffic)
    }
}

impl Drop for Communicator {
    fn drop(&mut self) {
        // SAFETY: the handle is live, and is not used again.
        self.job.call_if_open(|mpi| unsafe { call!(mpi, comm_free(&mut self.handle)) });
    }
}
