//! The gradients of GAT's attention: through the weighted sum, the softmax and the scores.

use std::ops::Range;

use graphmill_base::prefetch;
use pulp::{Simd, WithSimd};
use rayon::prelude::*;

use super::aggregate::PIECE;
use super::attention::{NEGATIVE_SLOPE, for_each_range};
use super::buffer::Buffer;
use super::edges::{Edges, Lists};
use super::math::add;
use super::matrix::{Tile, View, head_columns};
use super::reduce::{Total, reduce};
use super::rows::Reader;
use super::sum::Sum;
use super::tasks::{ReadScratch, Scratch, pieces, task_rows, with_scratch};
use super::vectors::{RowSums, dots, with_constant};
use super::{Cpu, expect};
use crate::{Attended, AttentionGradients, Combine, Result};

/// Their sums hide each other's latency, and share the loads of the gradient.
const EDGES_AT_ONCE: usize = 6;

/// [`Attended`], checked and resolved to slices.
struct Plan<'a> {
    lists: &'a Lists,
    heads: usize,
    scores: &'a [f32],
    scale: f32,
    attention: &'a [f32],
    values: Reader<'a>,
}

impl<'a> Plan<'a> {
    fn new(attended: Attended<'a, Cpu>, gradient_rows: usize) -> Result<Self> {
        let Attended { edges, scores, scale, attention, values } = attended;
        let (lists, values) = (&edges.by_destination, Reader::new(values));
        expect("attention's gradient", "rows of values", values.rows, edges.sources)?;
        expect("attention's gradient", "gradient rows", gradient_rows, lists.rows())?;
        let (heads, scores, attention) = (attention.width(), scores.values(), attention.values());
        Ok(Self { lists, heads, scores, scale, attention, values })
    }

    fn expect(&self, rows: Range<usize>, scratch: &mut ReadScratch) {
        self.values.expect(self.lists.inputs[self.lists.entries(rows)].iter().copied(), scratch);
    }
}

pub(super) fn softmax_backward(
    cpu: &Cpu,
    attended: Attended<'_, Cpu>,
    gradient: &Buffer,
    out: &mut Buffer,
) -> Result {
    let plan = Plan::new(attended, gradient.rows())?;
    let mut per_edge = cpu.pool.lend(plan.lists.inputs.len(), plan.heads)?;
    for_each_range(cpu, plan.lists, plan.heads, per_edge.values_mut(), |rows, out, scratch| {
        scratch.clear();
        plan.expect(rows.clone(), scratch);
        let gradient = View::of(gradient.span(rows.clone()), gradient.width());
        cpu.run(Logits { plan: &plan, rows, gradient, out, folded: None, scratch });
    });
    sum_by_node(cpu, attended.edges, &per_edge, out)
}

/// Sums the gradient a tile at a time, and takes it through the attention while the tile and its
/// sources are in cache.
pub(super) fn chain_backward(
    cpu: &Cpu,
    attended: Attended<'_, Cpu>,
    gradient: Combine<'_, Cpu>,
    out: AttentionGradients<'_, Cpu>,
) -> Result {
    let (plan, sum) = (Plan::new(attended, gradient.rows)?, Sum::new(cpu, &gradient)?);
    let (rows, width, step, heads) = (gradient.rows, gradient.width, sum.tile_rows(), plan.heads);
    let kept_width = if out.are_all_read { width } else { 0 };
    let mut kept = if out.are_all_read { out.sums.reshape(rows, width)? } else { &mut [] };
    let mut per_edge = cpu.pool.lend(plan.lists.inputs.len(), heads)?;
    let mut logits = per_edge.values_mut();
    let share = |rows: Range<usize>| {
        let edges = plan.lists.entries(rows.clone()).len();
        let both = kept
            .split_off_mut(..rows.len() * kept_width)
            .zip(logits.split_off_mut(..edges * heads));
        both.expect("the shares add up")
    };
    out.folded.reshape(2 * heads, plan.values.width)?;
    let totals = vec![Total { out: out.folded, is_transposed: false }];

    let work = |chunk: Range<usize>,
                (kept, logits): &mut (&mut [f32], &mut [f32]),
                totals: &mut [Tile<'_>]| {
        let first_edge = plan.lists.entries(chunk.clone()).start;
        with_scratch(|Scratch { result, reading: scratch, .. }| {
            scratch.clear();
            for rows in pieces(chunk.clone(), step) {
                sum.expect(rows.clone(), &[], scratch);
                plan.expect(rows, scratch);
            }
            scratch.ahead.lead_by_one_of(chunk.len().div_ceil(step));
            let mut kept = kept.chunks_exact_mut(width);
            for rows in pieces(chunk, step) {
                let mut tile = Tile::new(result, rows.len(), width)?;
                sum.compute(cpu, rows.clone(), &mut tile, &mut [], scratch)?;
                tile.rows().zip(&mut kept).for_each(|(row, kept)| kept.copy_from_slice(row));
                let out =
                    &mut logits[(plan.lists.entries(rows.clone()).start - first_edge) * heads..];
                let (gradient, folded) = (tile.view(), totals.first_mut());
                cpu.run(Logits { plan: &plan, rows, gradient, out, folded, scratch });
            }
            Ok(())
        })
    };
    cpu.in_parallel(|tasks| reduce((cpu, tasks), rows, totals, share, work))?;
    if out.are_all_read { sum_by_node(cpu, attended.edges, &per_edge, out.scores) } else { Ok(()) }
}

/// From the gradient of each edge's logits to that of each node's scores.
fn sum_by_node(cpu: &Cpu, edges: &Edges, per_edge: &Buffer, out: &mut Buffer) -> Result {
    let (lists, by_source, heads) = (&edges.by_destination, edges.by_source()?, per_edge.width());
    let (per_edge, edge_ids) =
        (per_edge.values(), by_source.edge_ids.as_deref().unwrap_or_default());
    let step = task_rows(2 * heads);
    let tiles = out.reshape(edges.scored_rows(), 2 * heads)?.par_chunks_mut(step * 2 * heads);
    cpu.for_each(tiles, |number, tile| {
        tile.fill(0.0);
        for (node, row) in (number * step..).zip(tile.chunks_exact_mut(2 * heads)) {
            let (as_source, as_destination) = row.split_at_mut(heads);
            if node < edges.sources {
                for &edge in &edge_ids[by_source.entries(node..node + 1)] {
                    add(as_source, &per_edge[edge as usize * heads..]);
                }
            }
            if node < lists.rows() {
                let own = lists.entries(node..node + 1);
                own.for_each(|edge| add(as_destination, &per_edge[edge * heads..]));
            }
        }
    });
    Ok(())
}

/// For the edges into `rows`, whose sources are next in `scratch`, the gradient of each head's sum
/// of two scores.
struct Logits<'a, 'b> {
    plan: &'a Plan<'a>,
    rows: Range<usize>,
    /// That of the weighted sums of those rows.
    gradient: View<'a>,
    out: &'a mut [f32],
    /// Receives their share of the gradient of the matrix that maps the values to the scores.
    folded: Option<&'a mut Tile<'b>>,
    scratch: &'a mut ReadScratch,
}

impl WithSimd for Logits<'_, '_> {
    type Output = ();

    #[inline(always)]
    fn with_simd<S: Simd>(self, simd: S) {
        let Self { plan, rows, gradient, mut out, mut folded, scratch } = self;
        let Plan { lists, heads, scores, scale, attention, ref values } = *plan;
        let each = values.width.max(gradient.columns) / heads;
        let (row_sums, mut starts) = (RowSums::new(values.width, S::F32_LANES), [0; PIECE]);
        let mut means = vec![0.0; heads];
        for (row, of_sums) in rows.zip(gradient.lines()) {
            let (entries, first_read) = (lists.entries(row..row + 1), scratch.read);
            let sources = &lists.inputs[entries.clone()];
            let attention = &attention[entries.start * heads..entries.end * heads];
            let slopes = out.split_off_mut(..attention.len()).expect("it has every edge");
            for edges in pieces(0..sources.len(), EDGES_AT_ONCE) {
                sources[edges.clone()]
                    .iter()
                    .for_each(|&it| prefetch(scores, it as usize * 2 * heads));
                let table = values.next_rows(scratch, &mut starts[..edges.len()]);
                let slopes = &mut slopes[edges.start * heads..];
                for head in 0..heads {
                    let table = &table[head_columns(values.width, each, head).start..];
                    let of_sums = &of_sums[head_columns(gradient.columns, each, head)];
                    with_constant!(edges.len(), [1 2 3 4 5 6], |N| {
                        let mut rows = [table; N];
                        rows.iter_mut().zip(&starts).for_each(|(row, &start)| *row = &table[start..]);
                        for (edge, dot) in dots(simd, of_sums, rows).into_iter().enumerate() {
                            slopes[edge * heads + head] = dot;
                        }
                    });
                }
            }

            means.fill(0.0);
            for (slopes, attention) in slopes.chunks_exact(heads).zip(attention.chunks_exact(heads))
            {
                let terms = means.iter_mut().zip(slopes).zip(attention);
                terms.for_each(|((mean, slope), attention)| *mean += attention * slope);
            }
            means.iter_mut().for_each(|mean| *mean /= scale);
            let own = &scores[(2 * row + 1) * heads..][..heads];
            let edges = slopes.chunks_exact_mut(heads).zip(attention.chunks_exact(heads));
            for (&source, (slopes, attention)) in sources.iter().zip(edges) {
                let source = &scores[source as usize * 2 * heads..][..heads];
                for head in 0..heads {
                    let leak = if source[head] + own[head] > 0.0 { 1.0 } else { NEGATIVE_SLOPE };
                    slopes[head] = leak * attention[head] * (slopes[head] - means[head]);
                }
            }

            let Some(folded) = &mut folded else { continue };
            for edges in pieces(0..sources.len(), PIECE) {
                let starts = &mut starts[..edges.len()];
                let table = values.rows_again(scratch, first_read + edges.start, starts);
                for (line, sums) in folded.rows().enumerate() {
                    let head = if line < heads { line } else { line - heads };
                    let of_head = |edges: Range<usize>| edges.map(|it| slopes[it * heads + head]);
                    if line < heads {
                        row_sums.add(
                            simd,
                            sums,
                            table,
                            of_head(edges.clone()).zip(starts.iter().copied()),
                        );
                    } else if edges.end == sources.len() {
                        // Every list ends with the destination itself.
                        let own = (of_head(0..edges.end).sum(), starts[edges.len() - 1]);
                        row_sums.add(simd, sums, table, std::iter::once(own));
                    }
                }
            }
        }
    }
}
