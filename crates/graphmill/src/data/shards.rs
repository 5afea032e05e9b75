//! Learned embeddings among several ranks: each row, and Adam's state for it, lies with its owner.

use std::ops::Range;

use graphmill_kernels::Device;
use graphmill_models::{Model, Parameter, Role};

use super::bound::BoundData;
use crate::Result;

/// A whole table passes through rank 0 in pieces of this many values.
const VALUES_PER_PIECE: usize = 1 << 20;

/// The node type of a parameter whose rows are shared out.
pub(crate) fn sharded_type(parameter: &Parameter) -> Option<usize> {
    match parameter.role {
        Role::Embedding(node_type) if parameter.held.is_some() => Some(node_type),
        _ => None,
    }
}

/// The rows of the whole parameter, whichever ranks hold them, cut into pieces.
fn pieces(parameter: &Parameter) -> impl Iterator<Item = Range<u32>> + use<> {
    row_pieces(parameter.size() / parameter.width(), parameter.width())
}

/// Cuts `count` rows of `width` values into pieces that take little memory.
pub(crate) fn row_pieces(count: usize, width: usize) -> impl Iterator<Item = Range<u32>> {
    let step = VALUES_PER_PIECE.div_ceil(width);
    (0..count).step_by(step).map(move |first| first as u32..count.min(first + step) as u32)
}

impl<D: Device> BoundData<'_, D> {
    /// Gives `write`, on rank 0, all of a parameter of which each rank has its `own` values.
    pub fn collect(
        &self,
        parameter: &Parameter,
        own: &[f32],
        mut write: impl FnMut(&[f32]) -> Result,
    ) -> Result {
        let (Some(node_type), Some(owners), Some(held)) =
            (sharded_type(parameter), self.owners(), &parameter.held)
        else {
            return write(own);
        };
        let (owner, width) = (owners.of(node_type), parameter.width());
        for nodes in pieces(parameter) {
            let [first, end] =
                [nodes.start, nodes.end].map(|it| held.partition_point(|&node| node < it));
            let shards = owners.ranks.gather(&own[first * width..end * width]);
            if self.context.ranks().is_first() {
                let mut rows: Vec<_> = shards.iter().map(|it| it.chunks_exact(width)).collect();
                let piece = nodes.flat_map(|node| rows[owner(node)].next()).flatten();
                write(&piece.copied().collect::<Vec<_>>())?;
            }
        }
        Ok(())
    }

    /// This rank's values of a parameter, any rows of which rank 0 can `read`.
    pub fn distribute(
        &self,
        parameter: &Parameter,
        read: impl Fn(Range<usize>) -> Result<Vec<f32>>,
    ) -> Result<Vec<f32>> {
        let mut own = Vec::with_capacity(parameter.rows() * parameter.width());
        for rows in pieces(parameter) {
            own.extend(self.distribute_piece(parameter, rows, &read)?);
        }
        Ok(own)
    }

    /// Sets parameter number `id` of `model` likewise, without ever holding it twice.
    pub fn load_parameter(
        &self,
        model: &mut Model<D>,
        id: usize,
        read: impl Fn(Range<usize>) -> Result<Vec<f32>>,
    ) -> Result {
        let parameter = model.parameters()[id].clone();
        if !self.computes_on_host() {
            return Ok(model.set(self.device, id, &self.distribute(&parameter, read)?)?);
        }
        let mut filled_rows = 0;
        for rows in pieces(&parameter) {
            let values = self.distribute_piece(&parameter, rows, &read)?;
            self.context.compute(|| model.set_rows(self.device, id, filled_rows, &values))?;
            filled_rows += values.len() / parameter.width();
        }
        Ok(())
    }

    /// Those of some `rows` of a parameter that this rank holds.
    fn distribute_piece(
        &self,
        parameter: &Parameter,
        rows: Range<u32>,
        read: impl Fn(Range<usize>) -> Result<Vec<f32>>,
    ) -> Result<Vec<f32>> {
        let read = || read(rows.start as usize..rows.end as usize);
        let piece = self.context.ranks().on_first(read)?.unwrap_or_default();
        let Some(owners) = self.owners() else { return Ok(piece) };
        let Some(node_type) = sharded_type(parameter) else {
            return Ok(owners.ranks.broadcast(&piece));
        };
        let owner = owners.of(node_type);
        let mut shards = vec![Vec::new(); owners.ranks.size()];
        for (node, row) in rows.zip(piece.chunks_exact(parameter.width())) {
            shards[owner(node)].extend_from_slice(row);
        }
        Ok(owners.ranks.all_to_all::<f32>(&shards).swap_remove(0))
    }
}
