//! A data set, bound to a model's shape and to the device that it runs on.

use std::sync::Arc;

use graphmill_cluster::Owners;
use graphmill_dataset::{Dataset, Graph};
use graphmill_features::Place;
use graphmill_kernels::Device;
use graphmill_models::{Model, Spec};

use super::encoding::Encoding;
use super::inputs::{Inputs, Loaded, Readout};
use super::shown_labels::LabelForm;
use super::side_inputs::SideInputs;
use crate::config::Settings;
use crate::runtime::Context;
use crate::{Error, ErrorKind, Result};

/// What decides the layers of a model, in the terms of one data set.
pub(crate) struct ModelShape<'a> {
    pub settings: &'a Settings,
    /// One for each node type of the data set.
    pub encodings: &'a [Encoding],
    pub readout: Readout,
    pub labels: LabelForm<'a>,
}

/// All that training and inference read, but for the targets and the weights.
pub(crate) struct BoundData<'a, D: Device> {
    pub context: &'a Context,
    pub device: &'a D,
    pub dataset: &'a Dataset,
    pub graph: Graph<'a>,
    pub inputs: Arc<Inputs>,
    pub sides: Arc<SideInputs>,
    pub spec: Spec,
}

impl<'a, D: Device> BoundData<'a, D> {
    /// Opens the rows that `model` reads of `dataset`, whose features lie in `place`.
    pub fn new(
        context: &'a Context,
        device: &'a D,
        dataset: &'a Dataset,
        model: ModelShape<'_>,
        place: Place<'_>,
    ) -> Result<Self> {
        let ModelShape { settings, encodings, readout, labels } = model;
        settings.check_shape(dataset)?;
        let sides = Arc::new(SideInputs::new(
            context,
            dataset,
            settings,
            encodings,
            readout.node_type,
            labels,
        )?);
        let inputs = Arc::new(Inputs::open(context, dataset, encodings, readout, place)?);
        let spec = settings.spec(dataset, inputs.schema.clone(), sides.shapes())?;
        Ok(Self { context, device, dataset, graph: dataset.graph(), inputs, sides, spec })
    }

    /// The side inputs of a block's `nodes` on the device, as [`SideInputs::rows`] makes them.
    pub fn load_sides(
        &self,
        parts: Option<Owners<'_>>,
        nodes: &[D::Index],
        hidden: &[u32],
    ) -> Result<Vec<Option<Loaded<D>>>> {
        // Reading the nodes back from a GPU takes time.
        if self.spec.extras.side_inputs.is_empty() {
            return Ok(Vec::new());
        }
        let device = self.device;
        let nodes = nodes.iter().map(|it| device.read_index(it)).collect::<Result<Vec<_>, _>>()?;
        let nodes: Vec<_> = nodes.iter().map(AsRef::as_ref).collect();
        let load = |(table, index)| {
            Ok(Some((device.load_features(table, None)?, device.load_index(index)?)))
        };
        self.sides.rows(self.dataset, parts, &nodes, hidden)?.into_iter().map(load).collect()
    }

    /// The owners of the nodes, if there are several ranks.
    pub fn owners(&self) -> Option<Owners<'a>> {
        self.context.ranks().owners(self.dataset)
    }

    /// The same, if each has only its own part.
    pub fn parts(&self) -> Option<Owners<'a>> {
        self.context.ranks().parts(self.dataset)
    }

    /// The model, before it has any memory. Among several ranks, it has only this one's embeddings.
    pub fn unallocated_model(&self) -> Model<D> {
        let held = |it: usize| Some(self.owners()?.held(it, self.graph.node_counts[it]));
        Model::unallocated(self.spec.clone(), held)
    }

    /// Whether the device keeps its matrices in the host's memory.
    pub fn computes_on_host(&self) -> bool {
        self.device.room().is_none()
    }

    /// The size of each type's features in the whole graph.
    pub fn table_sizes(&self) -> impl Iterator<Item = u64> {
        let types = self.graph.node_counts.iter().enumerate();
        types.map(|(it, &count)| u64::from(count) * self.inputs.row_bytes(it).unwrap_or(0) as u64)
    }

    /// The size of the features that other ranks hold.
    pub fn remote_bytes(&self) -> u64 {
        self.table_sizes().sum::<u64>() - self.inputs.bytes()
    }

    /// The edges into each of `nodes` of the labelled type, over all relations.
    pub fn in_degrees(&self, nodes: &[u32]) -> Result<Vec<u64>> {
        let target = self.spec.schema.target;
        let incoming = self.graph.incoming(target, |_| true);
        let degree = |&node: &u32| incoming.degree(node) as u64;
        let degrees = |nodes: &[u32]| Ok(nodes.iter().map(degree).collect());
        self.parts().map_or_else(|| degrees(nodes), |it| it.ask(target, nodes, degrees))
    }

    /// Refuses outputs that no score or prediction should be taken from.
    pub fn check_output(&self, values: &[f32]) -> Result {
        match values.iter().all(|value| value.is_finite()) {
            true => Ok(()),
            false => Err(self.diverged("the model's output is NaN or infinite")),
        }
    }

    /// The error for NaN or infinity. Import lets neither into the features, so either they have
    /// been damaged since, or the numbers have outgrown `f32`.
    pub fn diverged(&self, what: &str) -> Error {
        match self.context.ranks().patiently(|| self.context.compute(|| self.dataset.verify())) {
            Err(damage) => damage.into(),
            Ok(()) => Error::new(
                ErrorKind::Diverged,
                format!(
                    "{what}; train with a lower --lr or, if features are huge, --standardize always"
                ),
            ),
        }
    }
}
