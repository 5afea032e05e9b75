//! Sampled edges, prepared on the device for summing in both directions.

use std::sync::OnceLock;

use cubecl::prelude::*;
use graphmill_kernels::{Coefficients, Result, Weighting};

use crate::error::expect;
use crate::parallel::{first_at_least, row_of, unit, unit_count};
use crate::runtime::{Gpu, Grid, Words, operand};

/// For each output row, the input rows that it sums.
#[derive(Debug)]
pub struct Lists {
    pub offsets: Words,
    pub inputs: Words,
    /// A coefficient per entry, where the graph fixes one and it is not the plain mean.
    pub weights: Option<Words>,
    /// In reversed lists, each entry's place among the edges.
    pub edge_ids: Option<Words>,
    /// No list is longer.
    pub longest: usize,
}

impl Lists {
    pub fn rows(&self) -> usize {
        self.offsets.len() - 1
    }
}

/// The edges of one relation in one block, on a GPU.
#[derive(Debug)]
pub struct Edges {
    pub(super) by_destination: Lists,
    /// Walking these sums each source's gradient in a fixed order, with no atomics.
    by_source: OnceLock<Lists>,
    pub(super) sources: usize,
}

/// [`graphmill_sample::Edges`] on the device.
#[derive(Debug)]
pub struct Picks {
    pub offsets: Words,
    pub sources: Words,
    /// Without loops and as stored: see [`graphmill_sample::Degrees`].
    pub degrees: Option<[Words; 2]>,
    /// No destination has more picks.
    pub longest: usize,
    /// How many are self-loops.
    pub loops: usize,
}

operand! {
    /// [`Picks`] in a kernel.
    struct Picked, PickedIn {
        offsets: Array<u32>,
        sources: Array<u32>,
        destinations: usize,
        count: usize,
    }
}

/// By id, not by position: a repeated seed node has several positions.
#[cube]
fn mark_others(picked: &Picked, nodes: &Array<u32>, is_other: &mut Array<u32>) {
    for pick in range_stepped(unit(), picked.count, unit_count()) {
        let destination = row_of(&picked.offsets, picked.destinations, pick);
        let source = picked.sources[pick] as usize;
        is_other[pick] =
            u32::cast_from(source > destination || nodes[source] != nodes[destination]);
    }
}

/// `others` counts, before each pick, those that are not self-loops.
#[cube]
fn end_with_self_loops(
    picked: &Picked,
    others: &Array<u32>,
    offsets: &mut Array<u32>,
    inputs: &mut Array<u32>,
) {
    for pick in range_stepped(unit(), picked.count, unit_count()) {
        if others[pick + 1] != others[pick] {
            let destination = row_of(&picked.offsets, picked.destinations, pick);
            let place = others[pick] as usize + destination;
            inputs[place] = picked.sources[pick];
        }
    }
    for row in range_stepped(unit(), picked.destinations + 1, unit_count()) {
        let start = others[picked.offsets[row] as usize] + row as u32;
        offsets[row] = start;
        if row > 0 {
            inputs[start as usize - 1] = row as u32 - 1;
        }
    }
}

/// With d = 1 + in-degree: `1 / d_i` for the self-loop, and `1 / sqrt(d_i d_j)` for the others,
/// scaled up by the share of the neighbours that was picked.
#[cube]
fn weigh_by_degree(
    looped: &Picked,
    picked_offsets: &Array<u32>,
    without_loops: &Array<u32>,
    stored: &Array<u32>,
    weights: &mut Array<f32>,
) {
    for edge in range_stepped(unit(), looped.count, unit_count()) {
        let row = row_of(&looped.offsets, looped.destinations, edge);
        let own = f32::cast_from(without_loops[row]) + 1.0;
        if edge + 1 == looped.offsets[row + 1] as usize {
            weights[edge] = 1.0 / own;
        } else {
            let other = f32::cast_from(without_loops[looped.sources[edge] as usize]) + 1.0;
            let picks = f32::cast_from(picked_offsets[row + 1] - picked_offsets[row]);
            weights[edge] = f32::cast_from(stored[row]) / picks / f32::sqrt(own * other);
        }
    }
}

/// For each edge, the neighbours of its destination over those that were picked.
#[cube]
fn weigh_for_sums(
    picked: &Picked,
    stored: &Array<u32>,
    has_degrees: u32,
    weights: &mut Array<f32>,
) {
    for edge in range_stepped(unit(), picked.count, unit_count()) {
        let mut weight = 1.0f32;
        if has_degrees != 0 {
            let row = row_of(&picked.offsets, picked.destinations, edge);
            let picks = picked.offsets[row + 1] - picked.offsets[row];
            weight = f32::cast_from(stored[row]) / f32::cast_from(picks);
        }
        weights[edge] = weight;
    }
}

/// For each edge, `1 / sqrt(d_i d_j)`, scaled up by the share of the neighbours that was picked.
#[cube]
fn weigh_symmetrically(
    picked: &Picked,
    of_sources: &Array<u32>,
    stored: &Array<u32>,
    weights: &mut Array<f32>,
) {
    for edge in range_stepped(unit(), picked.count, unit_count()) {
        let row = row_of(&picked.offsets, picked.destinations, edge);
        let picks = f32::cast_from(picked.offsets[row + 1] - picked.offsets[row]);
        let other = f32::max(f32::cast_from(of_sources[picked.sources[edge] as usize]), 1.0f32);
        weights[edge] = f32::sqrt(f32::cast_from(stored[row]) / other) / picks;
    }
}

operand! {
    /// The edges in the order of their sources.
    struct Reversed, ReversedIn {
        sources: Array<u32>,
        edge_ids: Array<u32>,
        source_count: usize,
    }
}

#[cube]
fn turn_around(
    forward: &Picked,
    forward_weights: &Array<f32>,
    has_weights: u32,
    reversed: &Reversed,
    offsets: &mut Array<u32>,
    inputs: &mut Array<u32>,
    weights: &mut Array<f32>,
) {
    for source in range_stepped(unit(), reversed.source_count + 1, unit_count()) {
        let start = first_at_least(&reversed.sources, 0usize, forward.count, source as u32);
        offsets[source] = start as u32;
    }
    for entry in range_stepped(unit(), forward.count, unit_count()) {
        let edge = reversed.edge_ids[entry] as usize;
        let row = row_of(&forward.offsets, forward.destinations, edge);
        inputs[entry] = row as u32;
        if has_weights != 0 {
            weights[entry] = forward_weights[edge];
        } else {
            weights[entry] = 1.0 / f32::cast_from(forward.offsets[row + 1] - forward.offsets[row]);
        }
    }
}

fn picked(offsets: &Words, sources: &Words) -> PickedIn {
    let (destinations, count) = (offsets.len() - 1, sources.len());
    PickedIn { offsets: offsets.read(), sources: sources.read(), destinations, count }
}

impl Picks {
    /// The sources are positions in `nodes`.
    pub fn prepare(self, gpu: &Gpu, nodes: &Words, weighting: Weighting) -> Result<Edges> {
        let mut lists = match weighting {
            Weighting::Degree | Weighting::Attention => self.with_one_self_loop(gpu, nodes)?,
            _ => return self.without_self_loops(gpu, nodes.len(), weighting),
        };
        if weighting == Weighting::Degree {
            let known = self.degrees.as_ref().map_or(0, |[without_loops, _]| without_loops.len());
            expect("load_edges", "degrees", known, nodes.len())?;
            let weights = gpu.words(lists.inputs.len())?;
            if let Some([without_loops, stored]) = &self.degrees {
                let looped = picked(&lists.offsets, &lists.inputs);
                gpu.launch(
                    weigh_by_degree::expand,
                    Grid::units(weights.len()),
                    (
                        looped,
                        self.offsets.read(),
                        without_loops.read(),
                        stored.read(),
                        weights.write(),
                    ),
                );
            }
            lists.weights = Some(weights);
        }
        Ok(Edges { by_destination: lists, by_source: OnceLock::new(), sources: nodes.len() })
    }

    /// For a `weighting` that takes the picks as they are.
    fn without_self_loops(self, gpu: &Gpu, sources: usize, weighting: Weighting) -> Result<Edges> {
        let weights = match weighting {
            Weighting::Sum => Some(self.sum_weights(gpu)?),
            Weighting::Symmetric => Some(self.symmetric_weights(gpu, sources)?),
            _ => None,
        };
        let Self { offsets, sources: inputs, longest, .. } = self;
        let by_destination = Lists { offsets, inputs, weights, edge_ids: None, longest };
        Ok(Edges { by_destination, by_source: OnceLock::new(), sources })
    }

    fn sum_weights(&self, gpu: &Gpu) -> Result<Words> {
        let destinations = self.offsets.len() - 1;
        let stored = self.degrees.as_ref().map(|[_, stored]| stored);
        expect("load_edges", "degrees", stored.map_or(destinations, Words::len), destinations)?;
        let weights = gpu.words(self.sources.len())?;
        let picks = picked(&self.offsets, &self.sources);
        let arguments = (picks, gpu.optional(stored), stored.is_some().into(), weights.write());
        gpu.launch(weigh_for_sums::expand, Grid::units(weights.len()), arguments);
        Ok(weights)
    }

    fn symmetric_weights(&self, gpu: &Gpu, sources: usize) -> Result<Words> {
        let known = self.degrees.as_ref().map_or([0, 0], |both| both.each_ref().map(Words::len));
        expect("load_edges", "degrees", known[0], sources)?;
        expect("load_edges", "degrees", known[1], self.offsets.len() - 1)?;
        let weights = gpu.words(self.sources.len())?;
        if let Some([of_sources, stored]) = &self.degrees {
            let picks = picked(&self.offsets, &self.sources);
            let arguments = (picks, of_sources.read(), stored.read(), weights.write());
            gpu.launch(weigh_symmetrically::expand, Grid::units(weights.len()), arguments);
        }
        Ok(weights)
    }

    /// Drops the self-loops that were picked, and ends each list with one.
    fn with_one_self_loop(&self, gpu: &Gpu, nodes: &Words) -> Result<Lists> {
        let (destinations, count) = (self.offsets.len() - 1, self.sources.len());
        let picks = || picked(&self.offsets, &self.sources);
        let others = if self.loops == 0 {
            gpu.counting(count + 1)?
        } else {
            let others = gpu.words(count + 1)?;
            let arguments = (picks(), nodes.read(), others.write());
            gpu.launch(mark_others::expand, Grid::units(count), arguments);
            gpu.scan(&others)?;
            others
        };
        let kept = count - self.loops;
        let (offsets, inputs) = (gpu.words(destinations + 1)?, gpu.words(kept + destinations)?);
        gpu.launch(
            end_with_self_loops::expand,
            Grid::units(count.max(destinations + 1)),
            (picks(), others.read(), offsets.write(), inputs.write()),
        );
        Ok(Lists { offsets, inputs, weights: None, edge_ids: None, longest: self.longest + 1 })
    }
}

fn longest_list(offsets: &[u32]) -> usize {
    offsets.windows(2).map(|pair| (pair[1] - pair[0]) as usize).max().unwrap_or(0)
}

pub fn load(
    gpu: &Gpu,
    edges: &graphmill_sample::Edges,
    nodes: &[u32],
    weighting: Weighting,
) -> Result<Edges> {
    let graphmill_sample::Edges { offsets, sources, degrees, .. } = edges;
    // Kernels loop from one offset to the next, so a wrong one could keep the device for ever.
    let ascending = offsets.windows(2).take_while(|pair| pair[0] <= pair[1]).count();
    expect(
        "load_edges",
        "ascending offsets",
        offsets.len().min(ascending + 1),
        offsets.len().max(1),
    )?;
    expect("load_edges", "sources", sources.len(), offsets[ascending] as usize)?;
    if let Some(Coefficients { offsets, sources, values }) =
        Coefficients::of(edges, nodes, weighting)?
    {
        let by_destination = Lists {
            offsets: gpu.send(&offsets)?,
            inputs: gpu.send(&sources)?,
            weights: Some(gpu.send(bytemuck::cast_slice::<f32, u32>(&values))?),
            edge_ids: None,
            longest: longest_list(&offsets),
        };
        return Ok(Edges { by_destination, by_source: OnceLock::new(), sources: nodes.len() });
    }
    let mut picks = Picks {
        offsets: gpu.send(offsets)?,
        sources: gpu.send(sources)?,
        degrees: None,
        longest: longest_list(offsets),
        loops: 0,
    };
    let reads_degrees =
        matches!(weighting, Weighting::Degree | Weighting::Sum | Weighting::Symmetric);
    if let Some(degrees) = degrees.as_ref().filter(|_| reads_degrees) {
        let [without_loops, stored] = [&degrees.without_loops, &degrees.stored];
        picks.degrees = Some([gpu.send(without_loops)?, gpu.send(stored)?]);
    }
    if !matches!(weighting, Weighting::Degree | Weighting::Attention) {
        return picks.without_self_loops(gpu, nodes.len(), weighting);
    }
    expect("load_edges", "nodes", nodes.len().min(ascending), ascending)?;
    let loops = |row: usize| {
        let is_loop = |&&it: &&u32| it as usize <= row && nodes[it as usize] == nodes[row];
        edges.of(row).iter().filter(is_loop).count()
    };
    picks.loops = (0..ascending).map(loops).sum();
    picks.prepare(gpu, &gpu.send(nodes)?, weighting)
}

impl Edges {
    /// Edges are otherwise reversed when that is first needed, in the middle of a step.
    pub(crate) fn reversed_if(self, gpu: &Gpu, will_be_needed: bool) -> Result<Self> {
        if will_be_needed {
            self.by_source(gpu)?;
        }
        Ok(self)
    }

    /// The rows of attention's scores: one for each source, and one for each destination.
    pub(super) fn scored_rows(&self) -> usize {
        self.sources.max(self.by_destination.rows())
    }

    pub(super) fn by_source(&self, gpu: &Gpu) -> Result<&Lists> {
        if let Some(lists) = self.by_source.get() {
            return Ok(lists);
        }
        let (forward, count) = (&self.by_destination, self.by_destination.inputs.len());
        let sorted = gpu.sort(&forward.inputs, self.sources)?;
        let offsets = gpu.words(self.sources + 1)?;
        let (inputs, weights) = (gpu.words(count)?, gpu.words(count)?);
        let arguments = (
            picked(&forward.offsets, &forward.inputs),
            gpu.optional(forward.weights.as_ref()),
            forward.weights.is_some().into(),
            ReversedIn {
                sources: sorted.keys.read(),
                edge_ids: sorted.origins.read(),
                source_count: self.sources,
            },
            offsets.write(),
            inputs.write(),
            weights.write(),
        );
        gpu.launch(turn_around::expand, Grid::units(count.max(offsets.len())), arguments);
        let (weights, edge_ids) = (Some(weights), Some(sorted.origins));
        Ok(self.by_source.get_or_init(|| Lists {
            offsets,
            inputs,
            weights,
            edge_ids,
            longest: count,
        }))
    }
}
