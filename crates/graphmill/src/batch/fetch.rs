//! A batch's features onto its device: from the host, or through what the device keeps.

use graphmill_features::Lookahead;
use graphmill_kernels::{Block, Device};

use super::resident::Resident;
use crate::data::{BoundData, Loaded};
use crate::{Error, Result};

/// A batch's features on its device, for each node type that has any.
pub(crate) type BatchFeatures<D> = Vec<Option<Loaded<D>>>;

/// The features of the nodes of a batch's first `block`. In training, a cache chooses what to keep
/// by the `lookahead`.
pub(crate) fn fetch<D: Device>(
    bound: &BoundData<'_, D>,
    resident: Option<&dyn Resident<D>>,
    block: &Block<D>,
    lookahead: Option<Lookahead<'_, Error>>,
) -> Result<BatchFeatures<D>> {
    let BoundData { context, dataset, device, inputs, .. } = bound;
    let parts = context.ranks().parts_ahead(dataset);
    if let Some(resident) = resident.filter(|it| it.has_features()) {
        let fetch = |(node_type, nodes)| {
            let mut read = |missing: &[u32]| inputs.fetch_type(parts, node_type, missing);
            resident.fetch(node_type, nodes, &mut read).transpose()
        };
        return block.nodes.iter().enumerate().map(fetch).collect();
    }
    let nodes =
        block.nodes.iter().map(|it| device.read_index(it)).collect::<Result<Vec<_>, _>>()?;
    let fetched =
        inputs.fetch(parts, &nodes.iter().map(AsRef::as_ref).collect::<Vec<_>>(), lookahead)?;
    let load = |(node_type, rows): (usize, Option<_>)| {
        rows.map(|(table, index)| Ok(device.load_rows(table, inputs.scaling(node_type), index)?))
            .transpose()
    };
    fetched.into_iter().enumerate().map(load).collect()
}
