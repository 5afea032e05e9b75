//! The outputs of a model for a list of nodes or other examples, in the order of the list.

use graphmill_dataset::NodeSet;
use graphmill_kernels::Device;
use graphmill_models::Model;

use super::rows::RowWriter;
use crate::Result;
use crate::data::{BoundData, Meaning};
use crate::infer::layerwise::{Inference, RowsWriter};
use crate::infer::sampled::SampledInference;

const ROWS_PER_WRITE: usize = 4096;

/// The output of a model's first `layers` layers for some examples.
pub(super) struct Wanted<'a> {
    pub meaning: Meaning<'a>,
    pub examples: &'a [u32],
    pub layers: usize,
}

/// Gives `writer` what is wanted. Only rank 0 has a writer.
pub(super) fn write_outputs<D: Device>(
    bound: &BoundData<'_, D>,
    model: &Model<D>,
    wanted: Wanted<'_>,
    mut writer: Option<Box<dyn RowWriter + '_>>,
) -> Result {
    if bound.history.is_none() {
        return write_layerwise(bound, model, wanted, writer);
    }
    let Wanted { meaning, examples, layers } = wanted;
    SampledInference { bound, meaning, examples, layers }.run(
        model,
        "predicting",
        |examples, outputs| {
            writer.as_mut().map_or(Ok(()), |writer| writer.write(examples, outputs))
        },
    )?;
    bound.context.ranks().patiently(|| writer.map_or(Ok(()), RowWriter::finish))
}

/// The exact outputs of a model without views, whose examples are nodes.
fn write_layerwise<D: Device>(
    bound: &BoundData<'_, D>,
    model: &Model<D>,
    Wanted { meaning, examples: wanted, layers }: Wanted<'_>,
    writer: Option<Box<dyn RowWriter + '_>>,
) -> Result {
    let node_type = meaning.node_type;
    let ranks = bound.context.ranks();
    let mut inference = Inference::of_type(bound, node_type, wanted, layers)?;
    let Some(mut writer) = writer else {
        return inference.run(model, "predicting", |_, _| Ok(()));
    };
    if wanted.is_sorted_by(|a, b| a < b) {
        inference.run(model, "predicting", |nodes, outputs| writer.write(nodes, outputs))?;
        return ranks.patiently(|| writer.finish());
    }

    // Inference gives each node once and in ascending order, so all rows are kept until its end.
    let width = model.width(layers - 1);
    let set = NodeSet::new(bound.graph.node_counts[node_type], wanted);
    let bytes = (set.nodes().len() * width * size_of::<f32>()) as u64;
    let folder = inference.spill_folder(bytes)?;
    inference.reserved = if folder.is_none() { bytes } else { 0 };
    let mut all = RowsWriter::new(set.nodes().len(), width, folder.as_deref())?;
    inference.run(model, "predicting", |_, outputs| all.append(outputs.into()))?;
    let all = all.finish()?;

    for nodes in wanted.chunks(ROWS_PER_WRITE) {
        let places = nodes.iter().map(|&node| set.rank(node)).collect();
        let (table, index) = bound.context.compute(|| all.fetch(places))?;
        let mut rows = vec![0.0; nodes.len() * width];
        rows.chunks_mut(width).zip(index).for_each(|(out, row)| table.read_row(row, out));
        writer.write(nodes, &rows)?;
        ranks.progressed();
    }
    ranks.patiently(|| writer.finish())
}
