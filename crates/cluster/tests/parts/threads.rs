//! Ranks as threads of one process, for what does not depend on MPI.

use std::sync::{Barrier, Mutex};
use std::thread;

use graphmill_cluster::{Collective, Traffic};

struct Rank<'a> {
    rank: usize,
    /// `[sender][receiver]`.
    mail: &'a Mutex<Vec<Vec<Vec<u8>>>>,
    barrier: &'a Barrier,
}

/// What `work` gives on each of `size` ranks.
pub fn on_ranks<T: Send>(size: usize, work: impl Fn(&dyn Collective) -> T + Sync) -> Vec<T> {
    let (mail, barrier, work) = (&Mutex::new(vec![vec![]; size]), &Barrier::new(size), &work);
    thread::scope(|scope| {
        let start = |rank| scope.spawn(move || work(&Rank { rank, mail, barrier }));
        let threads: Vec<_> = (0..size).map(start).collect();
        threads.into_iter().map(|it| it.join().unwrap()).collect()
    })
}

impl Collective for Rank<'_> {
    fn rank(&self) -> usize {
        self.rank
    }

    fn size(&self) -> usize {
        self.mail.lock().unwrap().len()
    }

    fn sum(&self, values: &mut [f32]) {
        let all = (self as &dyn Collective).all_gather(values);
        (0..values.len()).for_each(|at| values[at] = all.iter().map(|it| it[at]).sum());
    }

    fn swap_numbers(&self, numbers: &[u64]) -> Vec<u64> {
        let mut received = vec![0; numbers.len()];
        let send: Vec<_> = numbers.iter().map(bytemuck::bytes_of).collect();
        self.exchange(
            &send,
            &mut received.iter_mut().map(bytemuck::bytes_of_mut).collect::<Vec<_>>(),
        );
        received
    }

    fn exchange(&self, send: &[&[u8]], receive: &mut [&mut [u8]]) {
        self.mail.lock().unwrap()[self.rank] = send.iter().map(|it| it.to_vec()).collect();
        self.barrier.wait();
        for (room, sent) in receive.iter_mut().zip(&*self.mail.lock().unwrap()) {
            room.copy_from_slice(&sent[self.rank]);
        }
        self.barrier.wait();
    }

    fn traffic(&self) -> Traffic {
        Traffic::default()
    }
}
