//! The rows of learned embeddings that a batch borrows from the ranks that own them.

use graphmill_base::Pool;
use graphmill_cluster::{Owners, Request};
use graphmill_dataset::{NodeSet, Table};
use graphmill_kernels::{Combine, Device, Gather, Rows, Source, Term};
use graphmill_models::{Batch, Model};

use crate::Result;
use crate::data::{BoundData, sharded_type};

/// The rows that one batch has borrowed of one embedding.
struct Loan {
    /// The embedding's number among the model's parameters.
    id: usize,
    node_type: usize,
    request: Request,
}

/// All that one batch has borrowed. A rank that is alone borrows nothing.
pub(crate) struct Loans(Vec<Loan>);

impl Loans {
    /// Gives `batch` the embeddings of its input nodes, as features. Unlike those they cannot be
    /// fetched ahead, since the step before changes them.
    pub fn take<D: Device>(
        bound: &BoundData<'_, D>,
        model: &Model<D>,
        batch: &mut Batch<D>,
    ) -> Result<Self> {
        let device = bound.device;
        let mut loans = Vec::new();
        for (id, parameter) in model.parameters().iter().enumerate() {
            let Some((node_type, owners)) = sharded_type(parameter).zip(bound.owners()) else {
                continue;
            };
            let request = owners
                .request_one(node_type, &device.read_index(&batch.blocks[0].nodes[node_type])?);
            let count = request.asked.len();
            let width = parameter.width();
            let index = device.load_index(owners.rows(node_type, &request.asked))?;
            let rows = Rows::new(Source::Buffer(&model.values()[id]), Some(&index));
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
            loans.push(Loan { id, node_type, request });
        }
        Ok(Self(loans))
    }

    /// Sends each borrowed row's gradient to its owner, and leaves in `gradients` one sum for each
    /// of this rank's rows that any batch held. Returns those rows, per node type.
    pub fn repay<D: Device>(
        self,
        bound: &BoundData<'_, D>,
        owners: Owners<'_>,
        model: &Model<D>,
        gradients: &mut [D::Buffer],
    ) -> Result<Vec<D::Index>> {
        let device = bound.device;
        let mut updated = vec![Vec::new(); bound.graph.node_counts.len()];
        for Loan { id, node_type, request } in self.0 {
            let parameter = &model.parameters()[id];
            let width = parameter.width();
            let own = device.download(&gradients[id])?;
            let received = request.send_back(owners.ranks, &own, width);
            let rows = owners.rows(node_type, &request.asked);
            let distinct = NodeSet::new(parameter.rows() as u32, &rows);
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
