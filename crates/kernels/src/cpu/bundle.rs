//! The messages of a bundle of relations, with no matrix that has a row for every list.
//!
//! Threads multiply the lists of a few relations, and then add those products to the rows that they
//! belong to. Each row gets its products in the order of the lists, however the work was cut.

use std::ops::Range;

use rayon::prelude::*;

use super::aggregate::Aggregation;
use super::buffer::Buffer;
use super::matrix::{Tile, View};
use super::product::{Layout, add_product, pack};
use super::reduce::{Total, reduce};
use super::rows::Reader;
use super::tasks::{ReadScratch, Scratch, TILE_ROWS, Tasks, pieces, with_scratch};
use super::{Cpu, expect};
use crate::{MessageGradients, Messages, Result, Route, Rows, Source};

/// A task packs one weight, and multiplies at most this many lists by it.
const LISTS_PER_TASK: usize = 4 * TILE_ROWS;
/// The products that wait to be added hold about this many values for each thread.
const VALUES_PER_THREAD: usize = 256 << 10;

/// Where the row of each list comes from.
enum ListRows<'a> {
    /// It is the weighted sum of the list's sources.
    Summed { aggregation: Aggregation<'a>, input: Reader<'a>, width: usize },
    /// It is the row of the list's destination, which the reader's index finds.
    OfDestinations(Reader<'a>),
}

impl<'a> ListRows<'a> {
    fn summed(messages: &Messages<'a, Cpu>) -> Result<Self> {
        let Messages { bundle, input_width: width, .. } = *messages;
        let input = Reader::new(messages.input);
        let route = Route { edges: &bundle.edges, attention: None };
        let aggregation = Aggregation::new(route, false, &input, bundle.list_destinations.len())?;
        expect("sum_messages", "weights", messages.weights.len(), bundle.runs.len())?;
        if input.rows > 0 {
            expect("sum_messages", "input columns", input.width, width)?;
        }
        Ok(Self::Summed { aggregation, input, width })
    }

    /// The rows of `lists`, as the view of a tile in `buffer`.
    fn gather<'b>(
        &'b self,
        cpu: &Cpu,
        lists: Range<usize>,
        buffer: &'b mut Buffer,
        reading: &mut ReadScratch,
    ) -> Result<View<'b>> {
        reading.clear();
        match self {
            Self::Summed { aggregation, input, width } => {
                input.expect(aggregation.inputs(lists.clone()).iter().copied(), reading);
                let mut tile = Tile::new(buffer, lists.len(), *width)?;
                tile.values.fill(0.0);
                aggregation.add_to(cpu, input, lists, &mut tile, reading);
                Ok(tile.into_view())
            }
            Self::OfDestinations(rows) => {
                rows.expect_span(lists.clone(), reading);
                rows.next_span(cpu, lists, buffer, reading)
            }
        }
    }
}

/// Packs the right `factor` of a product into `buffer`.
fn packed<'a>(cpu: &Cpu, factor: View<'_>, buffer: &'a mut Buffer) -> Result<(Layout, &'a [f32])> {
    let layout = Layout::new(cpu, 1.0, factor.rows, factor.columns);
    let values = buffer.reshape(1, layout.size())?;
    for (columns, panel) in layout.split(values) {
        pack(cpu, factor.narrowed(columns), panel)?;
    }
    Ok((layout, values))
}

/// Some lists of one relation, and the matrix that their rows are multiplied by.
struct Task<'a> {
    lists: Range<usize>,
    factor: View<'a>,
}

/// The tasks of all lists, in their order. `factor` makes the matrix from a relation's weight.
fn tasks_of<'a>(messages: &Messages<'a, Cpu>, factor: fn(View<'a>) -> View<'a>) -> Vec<Task<'a>> {
    let mut tasks = Vec::new();
    for (run, &weight) in messages.bundle.runs.iter().zip(&messages.weights) {
        let factor = factor(View::of(weight.values(), weight.width()));
        tasks.extend(pieces(run.clone(), LISTS_PER_TASK).map(|lists| Task { lists, factor }));
    }
    tasks
}

impl Task<'_> {
    /// Overwrites `out` with a product for each list.
    fn multiply(&self, cpu: &Cpu, rows: &ListRows<'_>, out: &mut [f32]) -> Result {
        let width = self.factor.columns;
        with_scratch(|scratch| {
            let factor = packed(cpu, self.factor, &mut scratch.packed)?;
            let reading = &mut scratch.reading;
            let mut gathered = std::mem::take(&mut reading.gathered);
            let tiles = pieces(self.lists.clone(), TILE_ROWS);
            for (lists, out) in tiles.zip(out.chunks_mut(TILE_ROWS * width)) {
                let left = rows.gather(cpu, lists, &mut gathered, reading)?;
                let mut tile = Tile::new(&mut scratch.result, left.rows, width)?;
                tile.values.fill(0.0);
                let all = tile.part(0..left.rows, 0..width);
                add_product(cpu, all, left, factor, &mut reading.ahead)?;
                for (out, product) in out.chunks_exact_mut(width).zip(tile.rows()) {
                    out.copy_from_slice(product);
                }
            }
            reading.gathered = gathered;
            Ok(())
        })
    }
}

/// One row of the result that a list's product is added to.
struct Target {
    row: usize,
    share: f32,
}

/// Overwrites `out` with the products of `all_tasks`, each added to the `targets` of its list.
fn multiply_and_add<T: Iterator<Item = Target>>(
    cpu: &Cpu,
    mut all_tasks: &[Task<'_>],
    rows: &ListRows<'_>,
    targets: impl Fn(usize) -> T + Sync,
    out: &mut Buffer,
) -> Result {
    let width = out.width();
    let threads = rayon::current_num_threads();
    let band_rows = out.rows().div_ceil(threads).max(1);
    let out = out.values_mut();
    cpu.for_each(out.par_chunks_mut(band_rows * width), |_, band| band.fill(0.0));

    let lists_at_once = (threads * VALUES_PER_THREAD / width).max(LISTS_PER_TASK);
    while let Some(first) = all_tasks.first().map(|task| task.lists.start) {
        let count = all_tasks.partition_point(|task| task.lists.end - first <= lists_at_once);
        let (now, later) = all_tasks.split_at(count);
        all_tasks = later;
        let mut products = cpu.pool.lend(now[count - 1].lists.end - first, width)?;
        let mut unshared = products.values_mut();
        let share = |task: &Task<'_>| {
            unshared.split_off_mut(..task.lists.len() * width).expect("the tasks add up")
        };
        let shares: Vec<_> = now.iter().map(share).collect();
        cpu.in_parallel(|tasks| {
            let shares = now.par_iter().zip(shares);
            shares.try_for_each(|(task, out)| tasks.run(|| task.multiply(cpu, rows, out)))
        })?;

        cpu.for_each(out.par_chunks_mut(band_rows * width), |number, band| {
            let own = number * band_rows..(number + 1) * band_rows;
            cpu.vectorized(
                #[inline(always)]
                || {
                    for (list, product) in (first..).zip(products.values().chunks_exact(width)) {
                        for Target { row, share } in
                            targets(list).filter(|it| own.contains(&it.row))
                        {
                            let sums = &mut band[(row - own.start) * width..][..width];
                            sums.iter_mut().zip(product).for_each(|(sum, it)| *sum += share * it);
                        }
                    }
                },
            );
        });
    }
    Ok(())
}

pub(super) fn forward(cpu: &Cpu, messages: &Messages<'_, Cpu>, out: &mut Buffer) -> Result {
    let bundle = messages.bundle;
    let sums = ListRows::summed(messages)?;
    let destination = |list: usize| {
        std::iter::once(Target { row: bundle.list_destinations[list] as usize, share: 1.0 })
    };
    out.reshape(bundle.destinations, messages.width)?;
    multiply_and_add(cpu, &tasks_of(messages, View::transposed), &sums, destination, out)
}

pub(super) fn backward(
    cpu: &Cpu,
    messages: &Messages<'_, Cpu>,
    gradient: &Buffer,
    out: MessageGradients<'_, Cpu>,
) -> Result {
    let bundle = messages.bundle;
    expect("sum_messages_backward", "gradient rows", gradient.rows(), bundle.destinations)?;
    let of_lists = Rows::new(Source::Buffer(gradient), Some(&bundle.list_destinations));
    let factors = Factors {
        gradient: ListRows::OfDestinations(Reader::new(of_lists)),
        sums: ListRows::summed(messages)?,
    };
    cpu.in_parallel(|tasks| {
        let weights = bundle.runs.par_iter().zip(out.weights);
        weights.try_for_each(|(run, out)| factors.weight_gradient((cpu, tasks), run, out))
    })?;

    let Some(of_input) = out.input else { return Ok(()) };
    let lists = &bundle.edges.by_destination;
    let sources = |list: usize| {
        let edges = lists.entries(list..list + 1);
        let mean = 1.0 / edges.len() as f32;
        edges.map(move |edge| Target {
            row: lists.inputs[edge] as usize,
            share: lists.weights.as_ref().map_or(mean, |weights| weights[edge]),
        })
    };
    of_input.reshape(bundle.sources, messages.input_width)?;
    let tasks = tasks_of(messages, std::convert::identity);
    multiply_and_add(cpu, &tasks, &factors.gradient, sources, of_input)
}

/// The two factors of a weight's gradient. The sums are taken again, since they were not kept.
struct Factors<'a> {
    gradient: ListRows<'a>,
    sums: ListRows<'a>,
}

impl Factors<'_> {
    fn weight_gradient(
        &self,
        (cpu, tasks): (&Cpu, &Tasks),
        run: &Range<usize>,
        out: &mut Buffer,
    ) -> Result {
        if run.is_empty() {
            tasks.run(|| out.values_mut().fill(0.0));
            return Ok(());
        }
        let (outputs, inputs) = (out.rows(), out.width());
        let totals = vec![Total { out, is_transposed: false }];
        reduce((cpu, tasks), run.len(), totals, drop, |chunk, (), totals| {
            with_scratch(|Scratch { result, packed: room, reading }| {
                for lists in pieces(run.start + chunk.start..run.start + chunk.end, TILE_ROWS) {
                    let sums = self.sums.gather(cpu, lists.clone(), result, reading)?;
                    let sums = packed(cpu, sums, room)?;
                    let gradient = self.gradient.gather(cpu, lists, result, reading)?;
                    let total = totals[0].part(0..outputs, 0..inputs);
                    add_product(cpu, total, gradient.transposed(), sums, &mut reading.ahead)?;
                }
                Ok(())
            })
        })
    }
}
