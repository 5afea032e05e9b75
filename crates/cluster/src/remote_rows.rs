//! Asking the owners of nodes for a row each, and sending rows back to them.

use std::ops::Range;

use bytemuck::Pod;
use graphmill_base::{Buffer, Error, Pool, copy_rows};
use graphmill_dataset::Table;

use crate::{Collective, Owners};

/// Long lists go in rounds, in which an owner is asked for at most about this much.
const BYTES_PER_ROUND: usize = 256 << 20;
const MIN_BYTES_PER_ROUND: usize = 1 << 20;

/// The nodes of one type that this rank has asked for, and that it has been asked for.
pub struct Request {
    /// What all ranks want of this one, rank after rank.
    pub asked: Vec<u32>,
    /// Each rank's range of those.
    pub(crate) askers: Vec<Range<usize>>,
    /// The answer has the rows of one owner after another; this is each one's range.
    pub(crate) answers: Vec<Range<usize>>,
    /// The nodes that were withheld, whose rows follow those.
    pub withheld: Vec<u32>,
    /// Where each of this rank's nodes is in the answer.
    pub places: Vec<u32>,
}

fn consecutive(lengths: impl Iterator<Item = usize>) -> Vec<Range<usize>> {
    let mut end = 0;
    let next = |length| {
        end += length;
        end - length..end
    };
    lengths.map(next).collect()
}

fn cut<'a>(mut bytes: &'a mut [u8], rows: &[Range<usize>], size: usize) -> Vec<&'a mut [u8]> {
    let next = |it: &Range<usize>| bytes.split_off_mut(..it.len() * size).expect("there is room");
    rows.iter().map(next).collect()
}

impl Owners<'_> {
    /// Tells the owners of `nodes`, a list per type, in one exchange. Those that `withhold` picks by
    /// type and id are not asked for.
    pub fn request(&self, nodes: &[&[u32]], withhold: impl Fn(usize, u32) -> bool) -> Vec<Request> {
        let ranks = self.ranks.size();
        // A message starts with the length of each type's list.
        let (mut messages, mut requests) = (vec![vec![0; nodes.len()]; ranks], Vec::new());
        for (node_type, nodes) in nodes.iter().enumerate() {
            let owner = self.of(node_type);
            let group = |&node: &u32| if withhold(node_type, node) { ranks } else { owner(node) };
            let mut places: Vec<_> = nodes.iter().map(|node| group(node) as u32).collect();
            let mut counts = vec![0; ranks + 1];
            places.iter().for_each(|&group| counts[group as usize] += 1);
            let mut answers = consecutive(counts.into_iter());
            let mut next: Vec<_> = answers.iter().map(|it| it.start as u32).collect();
            let mut grouped = vec![0; nodes.len()];
            for (place, &node) in places.iter_mut().zip(*nodes) {
                let next = &mut next[*place as usize];
                *place = std::mem::replace(next, *next + 1);
                grouped[*place as usize] = node;
            }
            for (message, range) in messages.iter_mut().zip(&answers) {
                message[node_type] = range.len() as u32;
                message.extend_from_slice(&grouped[range.clone()]);
            }
            let withheld = grouped.split_off(answers.remove(ranks).start);
            let (asked, askers) = (Vec::new(), Vec::new());
            requests.push(Request { asked, askers, answers, withheld, places });
        }
        for message in self.ranks.all_to_all(&messages) {
            let (lengths, mut lists) = message.split_at(nodes.len());
            for (Request { asked, askers, .. }, &length) in requests.iter_mut().zip(lengths) {
                askers.push(asked.len()..asked.len() + length as usize);
                asked.extend(lists.split_off(..length as usize).expect("the lengths add up"));
            }
        }
        requests
    }

    /// As [`request`](Self::request), for all of one type's `nodes`.
    pub fn request_one(&self, node_type: usize, nodes: &[u32]) -> Request {
        let mut lists = vec![&[][..]; node_type + 1];
        lists[node_type] = nodes;
        self.request(&lists, |_, _| false).swap_remove(node_type)
    }

    /// What the owners make of `nodes`, in that order. `describe` gives a value per node.
    pub fn ask<T: Pod, E>(
        &self,
        node_type: usize,
        nodes: &[u32],
        describe: impl FnOnce(&[u32]) -> Result<Vec<T>, E>,
    ) -> Result<Vec<T>, E> {
        let request = self.request_one(node_type, nodes);
        let values = describe(&request.asked)?;
        let replies: Vec<_> = request.askers.iter().map(|it| &values[it.clone()]).collect();
        let answer = self.ranks.all_to_all(&replies).concat();
        Ok(request.places.iter().map(|&place| answer[place as usize]).collect())
    }

    /// The rows of `nodes` in that order, however many. `serve` gives a table with the rows of some
    /// of this rank's nodes, and where each is in it.
    pub fn fetch<E: From<Error>>(
        &self,
        node_type: usize,
        nodes: &[u32],
        row_bytes: usize,
        mut serve: impl FnMut(&[u32]) -> Result<(Table, Vec<u32>), E>,
    ) -> Result<Table, E> {
        let step = (BYTES_PER_ROUND / self.ranks.size()).max(MIN_BYTES_PER_ROUND) / row_bytes + 1;
        let (pool, mut rest) = (Pool::default(), nodes);
        let mut all = Pool::default().take(nodes.len(), row_bytes)?;
        loop {
            let (first, piece) = (nodes.len() - rest.len(), &rest[..step.min(rest.len())]);
            rest = &rest[piece.len()..];
            let request = self.request_one(node_type, piece);
            let (table, index) = serve(&request.asked)?;
            let answer = request.answer(self.ranks, &table, &index, &pool)?;
            copy_rows(&answer, row_bytes, &request.places, &mut all[first * row_bytes..]);
            if !self.ranks.any(!rest.is_empty()) {
                return Ok(Table::from_buffer(all, table.dtype(), table.width()));
            }
        }
    }
}

impl Request {
    /// How many of this rank's nodes were asked of other ranks.
    pub fn remote_count(&self, ranks: &dyn Collective) -> usize {
        self.places.len() - self.withheld.len() - self.answers[ranks.rank()].len()
    }

    /// Sends row `index[i]` of `table` for node `asked[i]`, and returns this rank's answer. The rows
    /// of the withheld nodes, at its end, are left to the caller.
    pub fn answer(
        &self,
        ranks: &dyn Collective,
        table: &Table,
        index: &[u32],
        pool: &Pool,
    ) -> Result<Buffer, Error> {
        let (size, own) = (table.row_bytes(), ranks.rank());
        let mut answer = pool.take(self.places.len(), size)?;
        let mut receive = cut(&mut answer, &self.answers, size);
        // This rank's own rows go straight to their place.
        let mut askers = self.askers.clone();
        let own_rows = &index[std::mem::take(&mut askers[own])];
        copy_rows(table.bytes(), size, own_rows, std::mem::take(&mut receive[own]));

        let mut outgoing = pool.take(index.len() - own_rows.len(), size)?;
        let send = cut(&mut outgoing, &askers, size).into_iter().zip(askers).map(|(out, asker)| {
            copy_rows(table.bytes(), size, &index[asker], out);
            &*out
        });
        ranks.exchange(&send.collect::<Vec<_>>(), &mut receive);
        Ok(answer)
    }

    /// Sends a row of `width` values for each of this rank's nodes to its owner, and returns one for
    /// each of `asked`. No node was withheld.
    pub fn send_back(&self, ranks: &dyn Collective, rows: &[f32], width: usize) -> Vec<f32> {
        let mut grouped = vec![0.0; rows.len()];
        for (row, &place) in rows.chunks_exact(width).zip(&self.places) {
            grouped[place as usize * width..][..width].copy_from_slice(row);
        }
        let lists = self.answers.iter().map(|it| &grouped[it.start * width..it.end * width]);
        ranks.all_to_all(&lists.collect::<Vec<_>>()).concat()
    }
}
