//! The batches of a model with views. The host draws them and makes all their inputs.

use graphmill_dataset::Table;
use graphmill_kernels::Device;
use graphmill_sample::{Block, Draw, Seeds};

use crate::Result;
use crate::data::{BoundData, Indexed, Loaded};

/// A batch's blocks, and the side inputs of its views.
pub(super) struct Drawn {
    pub blocks: Vec<Block>,
    pub sides: Vec<Table>,
}

/// The batch of `seeds`, if the model has views. In training, its inputs get dropout.
pub(super) fn draw<D: Device>(
    bound: &BoundData<'_, D>,
    seeds: &Seeds,
    draw: Draw,
    is_training: bool,
) -> Option<Result<Drawn>> {
    bound.with_views(|history, sampler| {
        let sampled = sampler.sample(seeds, &bound.spec.fanouts, draw)?;
        let dropout = history.dropout(draw.step).filter(|_| is_training);
        let mut sides = Vec::new();
        for side in &history.sides {
            let values = sampler.describe(&sampled, side.node_type, side.width, dropout)?;
            sides.push(Table::from_values(&values, side.width));
        }
        Ok(Drawn { blocks: sampled.blocks, sides })
    })
}

/// All rows of `table`, on `device`.
pub(super) fn load_whole<D: Device>(device: &D, table: Table) -> Result<Loaded<D>> {
    let index = device.load_index((0..table.rows() as u32).collect())?;
    Ok((device.load_features(table, None)?, index))
}

/// The inputs of the distinct `nodes` of one type, from their `fetched` features; `None` if they
/// are an embedding. In training, the batch is that of a `step`.
pub(super) fn load_rows<D: Device>(
    bound: &BoundData<'_, D>,
    node_type: usize,
    nodes: &[u32],
    fetched: Option<Indexed>,
    step: Option<u64>,
) -> Result<Option<Loaded<D>>> {
    let inputs = bound.with_views(|history, sampler| {
        let Some((table, rows)) = &fetched else { return Ok(history.constant_row(node_type)) };
        let dropout = step.and_then(|step| history.dropout(step));
        let values = sampler.scale_rows(node_type, nodes, (table, rows), dropout);
        Ok(Some(Table::from_values(&values, table.width())))
    });
    let Some(table) = inputs.transpose()?.flatten() else { return Ok(None) };
    let index = bound.device.load_index((0..nodes.len() as u32).collect())?;
    Ok(Some((bound.device.load_features(table, None)?, index)))
}
