//! Putting the relations of a block into bundles: one for each pair of a source and a destination type.

use std::collections::BTreeMap;

use graphmill_kernels::{Bundle, Device, Result, Weighting};
use graphmill_sample::{Block, Degrees, Edges};

/// The two node types of a relation. Bundles are in the order of these.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Ends {
    pub destination: usize,
    pub source: usize,
}

/// Groups `items` by their `ends`, and keeps their order within each group.
pub(crate) fn group<T>(
    items: impl IntoIterator<Item = T>,
    ends: impl Fn(&T) -> Ends,
) -> BTreeMap<Ends, Vec<T>> {
    let mut groups = BTreeMap::<_, Vec<_>>::new();
    for item in items {
        groups.entry(ends(&item)).or_default().push(item);
    }
    groups
}

/// What loading one bundle involves.
pub(crate) struct BundleLoader {
    pub ends: Ends,
    pub relations: Vec<usize>,
    pub weighting: Weighting,
    pub is_reversible: bool,
}

impl BundleLoader {
    /// Joins the lists of its relations that have picks, and copies them to `device`.
    pub fn load<D: Device>(&self, device: &D, block: &Block) -> Result<Bundle<D>> {
        let mut joined = Edges::new(vec![0], Vec::new());
        let mut stored = Vec::new();
        let mut list_destinations = Vec::new();
        let mut runs = Vec::with_capacity(self.relations.len());
        for &relation in &self.relations {
            let edges = &block.edges[relation];
            let degrees = edges.degrees.as_ref().filter(|_| self.weighting == Weighting::Sum);
            let first = list_destinations.len();
            let start = joined.sources.len() as u32;
            for (list, bounds) in edges.offsets.windows(2).enumerate() {
                if bounds[0] < bounds[1] {
                    list_destinations.push(block.destination_of(relation, list));
                    joined.offsets.push(start + bounds[1]);
                    stored.extend(degrees.map(|degrees| degrees.stored[list]));
                }
            }
            joined.sources.extend_from_slice(&edges.sources);
            runs.push(first..list_destinations.len());
        }
        if !stored.is_empty() {
            joined.degrees = Some(Degrees { without_loops: Vec::new(), stored });
        }
        let nodes = &block.nodes[self.ends.source];
        Ok(Bundle {
            edges: device.load_edges(joined, nodes, self.weighting, self.is_reversible)?,
            list_destinations,
            runs,
            sources: nodes.len(),
            destinations: block.destinations[self.ends.destination],
        })
    }
}
