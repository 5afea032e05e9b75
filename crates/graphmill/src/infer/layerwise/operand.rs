//! One of the tables that a layer reads, wherever it lies.

use graphmill_cluster::Owners;
use graphmill_dataset::NodeSet;
use graphmill_dataset::{Scaling, Table};
use graphmill_kernels::Device;

use super::layer_rows::LayerRows;
use super::row_order::RowOrder;
use crate::Result;
use crate::data::{BoundData, Loaded};

pub(super) struct Operand<'a, D: Device> {
    pub node_type: usize,
    /// Whether the rows of a chunk's sources are read, or only those of its destinations.
    pub is_for_sources: bool,
    pub row_bytes: usize,
    /// A row for each of a set of nodes; or else the type's features.
    pub computed: Option<(&'a LayerRows, &'a RowOrder<'a>)>,
    /// The rows of the current sweep, of a table that is not in this rank's memory.
    pub swept: Option<(Table, &'a NodeSet)>,
    /// A GPU's copy of the table that [`fetch`](Self::fetch) gives.
    pub on_device: Option<D::Features>,
}

impl<D: Device> Operand<'_, D> {
    pub fn is_on_disk(&self, bound: &BoundData<'_, D>) -> bool {
        self.computed.map_or(bound.inputs.store.is_on_disk(), |(rows, _)| {
            matches!(rows, LayerRows::Spilled { .. })
        })
    }

    /// Whom to ask, if this rank has only the rows of its own nodes.
    pub fn owners<'a>(&self, bound: &BoundData<'a, D>) -> Option<Owners<'a>> {
        if self.computed.is_some() { bound.owners() } else { bound.parts() }
    }

    /// Whether its rows are brought into memory for many chunks at once.
    pub fn is_swept(&self, bound: &BoundData<'_, D>) -> bool {
        self.is_for_sources && (self.is_on_disk(bound) || self.owners(bound).is_some())
    }

    /// A table with the rows of `nodes`, and where each is in it. They are this rank's, or the sweep's.
    pub fn fetch(&self, bound: &BoundData<'_, D>, nodes: &[u32]) -> Result<(Table, Vec<u32>)> {
        match (&self.swept, self.computed) {
            (Some((table, set)), _) => {
                Ok((table.clone(), nodes.iter().map(|&it| set.rank(it)).collect()))
            }
            (None, Some((rows, order))) => rows.fetch(order.rows(nodes)),
            (None, None) => {
                let rows = bound.parts().map(|it| it.rows(self.node_type, nodes));
                bound.inputs.fetch_type(None, self.node_type, rows.as_deref().unwrap_or(nodes))
            }
        }
    }

    fn scaling<'a>(&self, bound: &'a BoundData<'_, D>) -> Option<&'a Scaling> {
        bound.inputs.scaling(self.node_type).filter(|_| self.computed.is_none())
    }

    /// Copies a table of sources, which is in memory by now, to a GPU that has ample room for it.
    /// Otherwise each chunk copies its own rows, and so most rows many times.
    pub fn keep_on_device(&mut self, bound: &BoundData<'_, D>) -> Result {
        let Some(room) = bound.device.room() else { return Ok(()) };
        let (table, _) = self.fetch(bound, &[])?;
        if (table.bytes().len() as u64) < room / 2 {
            self.on_device = Some(bound.device.load_features(table, self.scaling(bound))?);
        }
        Ok(())
    }

    pub fn load(&self, bound: &BoundData<'_, D>, nodes: &[u32]) -> Result<Loaded<D>> {
        let (table, index) = self.fetch(bound, nodes)?;
        Ok(match &self.on_device {
            Some(table) => (table.clone(), bound.device.load_index(index)?),
            None => bound.device.load_rows(table, self.scaling(bound), index)?,
        })
    }
}
