//! A batch's features onto its device: from the host, or through what the device keeps.

use graphmill_features::Foresight;
use graphmill_kernels::{Block, Device};

use crate::backend::Resident;
use crate::inputs::Loaded;
use crate::problem::Problem;
use crate::{Error, Result};

/// The features of the nodes of a batch's first `block`, per type.
pub(crate) fn fetch<D: Device>(
    problem: &Problem<'_, D>,
    resident: Option<&dyn Resident<D>>,
    block: &Block<D>,
    step: Option<(u64, Foresight<'_, Error>)>,
) -> Result<Vec<Option<Loaded<D>>>> {
    let Problem { context, dataset, device, inputs, .. } = problem;
    let (parts, types) = (context.ranks().parts_ahead(dataset), 0..block.nodes.len());
    if let Some(resident) = resident.filter(|it| it.has_features()) {
        let number = step.map(|it| it.0);
        let fetch = |node_type: usize| {
            let mut read = |nodes: &[u32]| {
                let lists: Vec<_> =
                    types.clone().map(|it| if it == node_type { nodes } else { &[] }).collect();
                let mut unforeseen = |_| Ok(None);
                let step = number.map(|it| (it, &mut unforeseen as _));
                Ok(inputs
                    .fetch(parts, &lists, step)?
                    .swap_remove(node_type)
                    .expect("it has features"))
            };
            resident.fetch(node_type, &block.nodes[node_type], &mut read).transpose()
        };
        return types.clone().map(fetch).collect();
    }
    let nodes =
        block.nodes.iter().map(|it| device.read_index(it)).collect::<Result<Vec<_>, _>>()?;
    let fetched =
        inputs.fetch(parts, &nodes.iter().map(AsRef::as_ref).collect::<Vec<_>>(), step)?;
    let load = |(node_type, rows): (usize, Option<_>)| {
        rows.map(|(table, index)| Ok(device.load_rows(table, inputs.scaling(node_type), index)?))
            .transpose()
    };
    fetched.into_iter().enumerate().map(load).collect()
}
