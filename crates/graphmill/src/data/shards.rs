//! Learned embeddings among several ranks: each row, and Adam's state for it, lies with its owner.

use std::ops::Range;

use graphmill_cluster::{Owners, Request};
use graphmill_dataset::{NodeSet, Pool, Table};
use graphmill_kernels::{Combine, Device, Gather, Rows, Source, Term};
use graphmill_models::{Batch, Model, Parameter, Role};

use super::bound::Problem;
use crate::Result;

/// A whole table passes through rank 0 in pieces of this many values.
const VALUES_PER_PIECE: usize = 1 << 20;

/// The embedding rows that one batch has borrowed: per parameter, its number and node type.
#[derive(Default)]
pub(crate) struct Loans(Vec<(usize, usize, Request)>);

/// The node type of a parameter whose rows are shared out.
pub(crate) fn sharded_type(parameter: &Parameter) -> Option<usize> {
    match parameter.role {
        Role::Embedding(node_type) if parameter.held.is_some() => Some(node_type),
        _ => None,
    }
}

impl Loans {
    /// Gives `batch` the embeddings of its input nodes, as features. Unlike those they cannot be
    /// fetched ahead, since the step before changes them.
    pub fn take<D: Device>(
        problem: &Problem<'_, D>,
        model: &Model<D>,
        batch: &mut Batch<D>,
    ) -> Result<Self> {
        let (device, mut loans) = (problem.device, Vec::new());
        for (id, parameter) in model.parameters().iter().enumerate() {
            let Some((node_type, owners)) = sharded_type(parameter).zip(problem.owners()) else {
                continue;
            };
            let request = owners
                .request_one(node_type, &device.read_index(&batch.blocks[0].nodes[node_type])?);
            let (count, width) = (request.asked.len(), parameter.width());
            let index = device.load_index(owners.rows(node_type, &request.asked))?;
            let rows = Rows { source: Source::Buffer(&model.values()[id]), index: Some(&index) };
            let mut asked = D::Buffer::default();
            device.combine(
                Combine::sum(count, width, vec![Term::new(rows, Gather::Own)]),
                &mut asked,
            )?;

            let asked = Table::from_values(&device.download(&asked)?, width);
            let in_order: Vec<_> = (0..count as u32).collect();
            let answer = request.answer(owners.ranks, &asked, &in_order, &Pool::default())?;
            let table =
                device.load_features(Table::from_buffer(answer, asked.dtype(), width), None)?;
            batch.features[node_type] = Some((table, device.load_index(request.places.clone())?));
            loans.push((id, node_type, request));
        }
        Ok(Self(loans))
    }

    /// Sends each borrowed row's gradient to its owner, and leaves in `gradients` one sum for each
    /// of this rank's rows that any batch held. Returns those rows, per node type.
    pub fn repay<D: Device>(
        self,
        problem: &Problem<'_, D>,
        owners: Owners<'_>,
        model: &Model<D>,
        gradients: &mut [D::Buffer],
    ) -> Result<Vec<D::Index>> {
        let (device, mut updated) =
            (problem.device, vec![Vec::new(); problem.graph.node_counts.len()]);
        for (id, node_type, request) in self.0 {
            let (parameter, own) = (&model.parameters()[id], device.download(&gradients[id])?);
            let (rows, width) = (owners.rows(node_type, &request.asked), parameter.width());
            let (received, distinct) = (
                request.send_back(owners.ranks, &own, width),
                NodeSet::new(parameter.rows() as u32, &rows),
            );
            let mut sums = vec![0.0; distinct.nodes().len() * width];
            for (&row, gradient) in rows.iter().zip(received.chunks_exact(width)) {
                let sum = &mut sums[distinct.rank(row) as usize * width..][..width];
                sum.iter_mut().zip(gradient).for_each(|(sum, value)| *sum += value);
            }
            device.upload(&sums, width, &mut gradients[id])?;
            updated[node_type] = distinct.nodes().to_vec();
        }
        updated.into_iter().map(|rows| Ok(device.load_index(rows)?)).collect()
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

impl<D: Device> Problem<'_, D> {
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
