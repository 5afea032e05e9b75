//! What a loader goes through: nodes, or pairs with their negatives.

use std::sync::Arc;

use graphmill_batches::arrays::{self, Candidates, HiddenEdges, SeedNodes, SeedPairs, Seeding};
use numpy::PyReadonlyArray1;
use pyo3::prelude::*;

use crate::calls::loader_exception;
use crate::memory::optional_slice;

#[derive(FromPyObject)]
pub struct CandidatesArgument<'py> {
    size: u32,
    weights: Option<PyReadonlyArray1<'py, f64>>,
    times: Option<PyReadonlyArray1<'py, i64>>,
}

impl CandidatesArgument<'_> {
    fn prepared(self) -> PyResult<Candidates> {
        Candidates::new(self.size, optional_slice(&self.weights)?, optional_slice(&self.times)?)
            .map_err(loader_exception)
    }
}

#[pyclass(frozen, module = "graphmill._native")]
pub struct Negatives(Arc<arrays::Negatives>);

#[pymethods]
impl Negatives {
    #[new]
    fn new(
        per_pair: f64,
        sources: Option<CandidatesArgument<'_>>,
        destinations: CandidatesArgument<'_>,
    ) -> PyResult<Self> {
        let sources = sources.map(CandidatesArgument::prepared).transpose()?;
        let negatives = arrays::Negatives::new(per_pair, sources, destinations.prepared()?);
        Ok(Self(Arc::new(negatives.map_err(loader_exception)?)))
    }
}

#[derive(FromPyObject)]
pub struct NodesArgument<'py> {
    node_type: usize,
    nodes: PyReadonlyArray1<'py, i64>,
    times: Option<PyReadonlyArray1<'py, i64>>,
}

impl NodesArgument<'_> {
    fn view(&self) -> PyResult<SeedNodes<'_>> {
        Ok(SeedNodes {
            node_type: self.node_type,
            nodes: self.nodes.as_slice()?,
            times: optional_slice(&self.times)?,
        })
    }
}

#[derive(FromPyObject)]
pub enum ExamplesArgument<'py> {
    Nodes(NodesArgument<'py>),
    Pairs {
        sources: NodesArgument<'py>,
        destinations: NodesArgument<'py>,
        negatives: Option<Py<Negatives>>,
        hidden_forward: Vec<u32>,
        hidden_reverse: Vec<u32>,
    },
}

impl ExamplesArgument<'_> {
    pub fn view(&self) -> PyResult<Seeding<'_>> {
        Ok(match self {
            Self::Nodes(nodes) => Seeding::Nodes(nodes.view()?),
            Self::Pairs { sources, destinations, negatives, hidden_forward, hidden_reverse } => {
                Seeding::Pairs(SeedPairs {
                    sources: sources.view()?,
                    destinations: destinations.view()?,
                    negatives: negatives.as_ref().map(|it| Arc::clone(&it.get().0)),
                    hidden: HiddenEdges {
                        forward: hidden_forward.clone(),
                        reverse: hidden_reverse.clone(),
                    },
                })
            }
        })
    }
}
