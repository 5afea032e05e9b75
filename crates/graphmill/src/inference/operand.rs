//! One of the tables that a layer reads, wherever it lies.

use graphmill_cluster::Owners;
use graphmill_dataset::NodeSet;
use graphmill_dataset::Table;
use graphmill_kernels::Device;

use super::layer_rows::LayerRows;
use crate::Result;
use crate::inputs::Loaded;
use crate::problem::Problem;

pub(super) struct Operand<'a> {
    pub node_type: usize,
    /// Whether the rows of a chunk's sources are read, or only those of its destinations.
    pub is_for_sources: bool,
    pub row_bytes: usize,
    /// A row for each of a set of nodes; or else the type's features.
    pub computed: Option<(&'a LayerRows, &'a NodeSet)>,
    /// The rows of the current sweep, of a table that is not in this rank's memory.
    pub swept: Option<(Table, &'a NodeSet)>,
}

impl Operand<'_> {
    pub fn is_on_disk<D: Device>(&self, problem: &Problem<'_, D>) -> bool {
        self.computed.map_or(problem.inputs.is_on_disk(), |(rows, _)| {
            matches!(rows, LayerRows::Spilled { .. })
        })
    }

    /// Whom to ask, if this rank has only the rows of its own nodes.
    pub fn owners<'a, D: Device>(&self, problem: &Problem<'a, D>) -> Option<Owners<'a>> {
        if self.computed.is_some() { problem.owners() } else { problem.parts() }
    }

    /// Whether its rows are brought into memory for many chunks at once.
    pub fn is_swept<D: Device>(&self, problem: &Problem<'_, D>) -> bool {
        self.is_for_sources && (self.is_on_disk(problem) || self.owners(problem).is_some())
    }

    /// A table with the rows of `nodes`, and where each is in it. They are this rank's, or the sweep's.
    pub fn fetch<D: Device>(
        &self,
        problem: &Problem<'_, D>,
        nodes: &[u32],
    ) -> Result<(Table, Vec<u32>)> {
        let ranks = |set: &NodeSet| nodes.iter().map(|&node| set.rank(node)).collect();
        match (&self.swept, self.computed) {
            (Some((table, set)), _) => Ok((table.clone(), ranks(set))),
            (None, Some((rows, set))) => rows.fetch(ranks(set)),
            (None, None) => {
                let rows = problem.parts().map(|it| it.rows(self.node_type, nodes));
                problem.inputs.fetch_one(self.node_type, rows.as_deref().unwrap_or(nodes))
            }
        }
    }

    pub fn load<D: Device>(&self, problem: &Problem<'_, D>, nodes: &[u32]) -> Result<Loaded<D>> {
        let (table, index) = self.fetch(problem, nodes)?;
        let scaling = problem.inputs.scaling(self.node_type).filter(|_| self.computed.is_none());
        Ok((problem.device.load_features(table, scaling)?, problem.device.load_index(index)?))
    }
}
