//! What all ranks do together.

use bytemuck::Pod;

/// What a rank has spent on a [`Collective`] so far.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Traffic {
    /// What it sent to other ranks. A sum counts as a ring would send it.
    pub sent_bytes: u64,
    /// The time inside the operations.
    pub seconds: f64,
}

/// One sequence of operations, which every rank calls in the same order, one at a time.
///
/// None can fail: when a rank is lost, the process ends with a message.
pub trait Collective: Send + Sync {
    /// This rank's number.
    fn rank(&self) -> usize;

    /// The number of ranks.
    fn size(&self) -> usize;

    /// Replaces `values` by their sum over all ranks, which is the same on each to the bit.
    fn sum(&self, values: &mut [f32]);

    /// Gives `numbers[r]` to rank `r`, and returns what each rank gave to this one.
    fn swap_numbers(&self, numbers: &[u64]) -> Vec<u64>;

    /// Sends `send[r]` to rank `r`, and fills `receive[r]` with what it sends, which is as long.
    fn exchange(&self, send: &[&[u8]], receive: &mut [&mut [u8]]);

    /// The totals since the start.
    fn traffic(&self) -> Traffic;
}

impl dyn Collective + '_ {
    /// Sends `lists[r]` to rank `r`, and returns the list that each rank sent to this one.
    pub fn all_to_all<T: Pod>(&self, lists: &[impl AsRef<[T]>]) -> Vec<Vec<T>> {
        let lengths: Vec<_> = lists.iter().map(|it| it.as_ref().len() as u64).collect();
        let lengths = self.swap_numbers(&lengths).into_iter();
        let mut received: Vec<_> = lengths.map(|it| bytemuck::zeroed_vec(it as usize)).collect();
        let send: Vec<_> = lists.iter().map(|it| bytemuck::cast_slice(it.as_ref())).collect();
        let rooms = received.iter_mut().map(|it| bytemuck::cast_slice_mut(it));
        self.exchange(&send, &mut rooms.collect::<Vec<_>>());
        received
    }

    /// Each rank's `values`.
    pub fn all_gather<T: Pod>(&self, values: &[T]) -> Vec<Vec<T>> {
        self.all_to_all(&vec![values; self.size()])
    }

    /// On rank 0, each rank's `values`; elsewhere, empty lists.
    pub fn gather<T: Pod>(&self, values: &[T]) -> Vec<Vec<T>> {
        let mut lists = vec![&[][..]; self.size()];
        lists[0] = values;
        self.all_to_all(&lists)
    }

    /// Rank 0's `values`.
    pub fn broadcast<T: Pod>(&self, values: &[T]) -> Vec<T> {
        self.all_gather(if self.rank() == 0 { values } else { &[] }).swap_remove(0)
    }

    /// Each rank's `number`.
    pub fn numbers(&self, number: u64) -> Vec<u64> {
        self.swap_numbers(&vec![number; self.size()])
    }

    /// Whether `flag` is set on any rank. No rank returns before all have called.
    pub fn any(&self, flag: bool) -> bool {
        self.numbers(flag.into()).contains(&1)
    }
}

/// The one rank of a process that runs by itself.
#[derive(Clone, Copy, Debug)]
pub struct Alone;

impl Collective for Alone {
    fn rank(&self) -> usize {
        0
    }

    fn size(&self) -> usize {
        1
    }

    fn sum(&self, _: &mut [f32]) {}

    fn swap_numbers(&self, numbers: &[u64]) -> Vec<u64> {
        numbers.to_vec()
    }

    fn exchange(&self, send: &[&[u8]], receive: &mut [&mut [u8]]) {
        receive[0].copy_from_slice(send[0]);
    }

    fn traffic(&self) -> Traffic {
        Traffic::default()
    }
}
