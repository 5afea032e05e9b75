//! Copying sampled blocks to a device, in the form that one model needs.

use graphmill_kernels::{Block, Device, Result, Weighting};

use crate::bundles::{BundleLoader, Ends, group};
use crate::model::Model;
use crate::order::Orders;
use crate::stage::is_bundled;

/// What loading blocks for one model involves. It does not borrow the model, which trains meanwhile.
pub struct BlockLoader {
    /// `[block][relation]`.
    weightings: Vec<Vec<Weighting>>,
    /// Per relation.
    source_types: Vec<usize>,
    destination_types: Vec<usize>,
    /// `[block][relation]`.
    reversible: Vec<Vec<bool>>,
    /// Per block.
    forms: Vec<Form>,
}

/// How a layer reads the edges of its block.
enum Form {
    /// Relation by relation, with a list for every destination.
    Separate,
    /// In these bundles, of which there may be none.
    Bundled(Vec<BundleLoader>),
    /// Node type by node type, from rows to their views.
    Views { is_reversible: bool },
}

impl BlockLoader {
    /// With the `orders` of training, the blocks will be fit for the backward pass.
    pub fn new<D: Device>(model: &Model<D>, orders: Option<&Orders>) -> Self {
        let spec = model.spec();
        let relations = &spec.schema.relations;
        let mut reversible = vec![vec![false; relations.len()]; spec.fanouts.len()];
        let trained = orders.iter().flat_map(|it| &it.0);
        for ((stage, orders), reversible) in model.stages.iter().zip(trained).zip(&mut reversible) {
            for relation in stage.reversed_relations(orders) {
                reversible[relation] = true;
            }
        }
        // A relation that a layer does not read gets the weighting that costs nothing to prepare.
        let mut weightings = vec![vec![Weighting::Mean; relations.len()]; spec.fanouts.len()];
        for (stage, weightings) in model.stages.iter().zip(&mut weightings) {
            for relation in stage.relations() {
                weightings[relation] = spec.weighting(relation);
            }
        }
        let source_types = relations.iter().map(|relation| relation.source).collect();
        let destination_types = relations.iter().map(|relation| relation.destination).collect();
        let mut loader =
            Self { weightings, source_types, destination_types, reversible, forms: Vec::new() };
        let is_reversible = orders.is_some();
        let orders = orders.cloned().unwrap_or_else(|| Orders::for_inference(model));
        for (block, (stage, orders)) in model.stages.iter().zip(&orders.0).enumerate() {
            let reads_none_of_many = orders.is_empty() && spec.schema.has_many_relations();
            loader.forms.push(match is_bundled(orders) || reads_none_of_many {
                _ if spec.views_block() == Some(block) => Form::Views { is_reversible },
                true => Form::Bundled(loader.bundles(block, stage.relations())),
                false => Form::Separate,
            });
        }
        loader
    }

    fn bundles(&self, block: usize, relations: Vec<usize>) -> Vec<BundleLoader> {
        let ends_of = |&relation: &usize| Ends {
            destination: self.destination_types[relation],
            source: self.source_types[relation],
        };
        // Both of these follow from the two node types, so the first relation speaks for all.
        let bundle = |(ends, relations): (Ends, Vec<usize>)| BundleLoader {
            weighting: self.weightings[block][relations[0]],
            is_reversible: self.reversible[block][relations[0]],
            ends,
            relations,
        };
        group(relations, ends_of).into_iter().map(bundle).collect()
    }

    /// Per relation, how the model sums a node's neighbours in block number `block`.
    pub fn weightings(&self, block: usize) -> &[Weighting] {
        &self.weightings[block]
    }

    /// Per relation, whether a gradient flows back over its edges in block number `block`.
    pub fn reversible(&self, block: usize) -> &[bool] {
        &self.reversible[block]
    }

    /// Loads consecutive `blocks`, of which the first has the number `first`.
    pub fn load<D: Device>(
        &self,
        device: &D,
        first: usize,
        blocks: Vec<graphmill_sample::Block>,
    ) -> Result<Vec<Block<D>>> {
        let mut loaded: Vec<Block<D>> = Vec::with_capacity(blocks.len());
        for (number, block) in (first..).zip(blocks) {
            // The nodes of the block of views are its destinations, which outnumber its sources.
            let sources = match loaded.last() {
                Some(before) => before.destinations.clone(),
                None => block.nodes.iter().map(Vec::len).collect(),
            };
            loaded.push(self.load_one(device, number, block, sources)?);
        }
        Ok(loaded)
    }

    /// Gives each relation the degrees of its sources, over all the relations that point to them.
    fn add_degrees_of_sources(&self, block: &mut graphmill_sample::Block) {
        let mut totals: Vec<_> = block.nodes.iter().map(|nodes| vec![0; nodes.len()]).collect();
        for (edges, &node_type) in block.edges.iter().zip(&self.destination_types) {
            let degrees = edges.degrees.iter().flat_map(|it| &it.without_loops);
            totals[node_type].iter_mut().zip(degrees).for_each(|(total, more)| *total += more);
        }
        for (edges, &node_type) in block.edges.iter_mut().zip(&self.source_types) {
            if let Some(degrees) = &mut edges.degrees {
                degrees.without_loops.clone_from(&totals[node_type]);
            }
        }
    }

    fn load_one<D: Device>(
        &self,
        device: &D,
        number: usize,
        mut block: graphmill_sample::Block,
        sources: Vec<usize>,
    ) -> Result<Block<D>> {
        let mut edges = Vec::new();
        let mut bundles = Vec::new();
        match &self.forms[number] {
            Form::Separate => edges = self.load_separate(device, number, &mut block)?,
            Form::Bundled(loaders) => {
                bundles =
                    loaders.iter().map(|it| it.load(device, &block)).collect::<Result<_>>()?;
            }
            &Form::Views { is_reversible } => {
                for (node_type, to_views) in block.edges.drain(..).enumerate() {
                    let rows = &block.nodes[node_type][..sources[node_type]];
                    edges.push(device.load_edges(
                        to_views,
                        rows,
                        Weighting::Mean,
                        is_reversible,
                    )?);
                }
            }
        }
        let graphmill_sample::Block { nodes, destinations, .. } = block;
        Ok(Block {
            edges,
            bundles,
            sources,
            nodes: nodes.into_iter().map(|ids| device.load_index(ids)).collect::<Result<_>>()?,
            destinations,
        })
    }

    /// Takes the edges of each relation out of `block`.
    fn load_separate<D: Device>(
        &self,
        device: &D,
        number: usize,
        block: &mut graphmill_sample::Block,
    ) -> Result<Vec<D::Edges>> {
        block.list_all_destinations(&self.destination_types);
        if self.weightings[number].contains(&Weighting::Symmetric) {
            self.add_degrees_of_sources(block);
        }
        let load_edges = |(relation, edges): (usize, _)| {
            let sources = &block.nodes[self.source_types[relation]];
            let weighting = self.weightings[number][relation];
            device.load_edges(edges, sources, weighting, self.reversible[number][relation])
        };
        block.edges.drain(..).enumerate().map(load_edges).collect()
    }
}
