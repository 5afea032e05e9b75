//! A small graph in memory, and a model's steps on it.

use graphmill_base::{Key, Purpose};
use graphmill_dataset::{CscBuf, Graph, Relation, Table};
use graphmill_kernels::{Device, Loss};
use graphmill_models::{
    Adam, Architecture, Batch, BlockLoader, Extras, Model, NodeSpec, Noise, Order, Orders,
    RelationSpec, Role, Schema, SideInput, SideKind, Spec, Workspace,
};
use graphmill_sample::{BlockBuilder, Draw, Fanout, NeighborSampler, Seeds};

/// A node type: its name, its count and width, and its features unless it learns an embedding.
pub type Nodes = (String, [usize; 2], Option<Vec<f32>>);
/// A relation: its three names, and its `(source, destination)` pairs.
pub type Links = ([String; 3], Vec<(u32, u32)>);

pub struct Toy {
    schema: Schema,
    edges: Vec<CscBuf>,
    pub features: Vec<Option<Table>>,
    /// Side inputs of the labelled type.
    sides: Vec<(SideKind, Table)>,
}

impl Toy {
    /// The first node type is the labelled one.
    pub fn new(nodes: Vec<Nodes>, links: Vec<Links>, classes: usize) -> Self {
        let find = |name: &String| nodes.iter().position(|it| it.0 == *name).unwrap();
        let node_types: Vec<_> = (nodes.iter())
            .map(|(name, [count, width], features)| NodeSpec {
                name: name.clone(),
                count: *count as u32,
                width: *width,
                nonzeros: None,
                learned: features.is_none(),
            })
            .collect();
        let relations: Vec<_> = (links.iter())
            .map(|([from, name, to], _)| RelationSpec {
                source: find(from),
                name: name.clone(),
                destination: find(to),
            })
            .collect();
        Self {
            edges: (relations.iter().zip(links))
                .map(|(it, (_, pairs))| CscBuf::from_edges(node_types[it.destination].count, pairs))
                .collect(),
            features: nodes
                .iter()
                .map(|(_, shape, it)| Some(Table::from_values(it.as_ref()?, shape[1])))
                .collect(),
            sides: Vec::new(),
            schema: Schema { node_types, relations, target: 0, outputs: classes },
        }
    }

    pub fn spec(&self, architecture: Architecture, layers: usize, fanout: Fanout) -> Spec {
        let fanouts = vec![vec![fanout; self.edges.len()]; layers];
        Spec {
            architecture,
            schema: self.schema.clone(),
            fanouts,
            hidden: 4,
            heads: 2,
            layer_norm: false,
            extras: Extras::default(),
        }
    }

    /// `values` has a row for each node of the labelled type.
    pub fn add_side(&mut self, kind: SideKind, values: &[f32]) {
        let width = values.len() / self.schema.node_types[0].count as usize;
        self.sides.push((kind, Table::from_values(values, width)));
    }

    /// `spec` with `extras`, and with this graph's side inputs.
    pub fn with_extras(&self, spec: Spec, extras: Extras) -> Spec {
        let shape = |(kind, table): &(SideKind, Table)| SideInput {
            kind: *kind,
            node_type: 0,
            width: table.width(),
        };
        spec.with_extras(Extras { side_inputs: self.sides.iter().map(shape).collect(), ..extras })
    }

    pub fn graph(&self) -> Graph<'_> {
        let relations = self.schema.relations.iter().zip(&self.edges).map(|(it, edges)| Relation {
            name: &it.name,
            source: it.source,
            destination: it.destination,
            has_self_loops: true,
            held: None,
            lists: edges.view().into(),
        });
        let node_counts = self.schema.node_types.iter().map(|it| it.count).collect();
        Graph { node_counts, relations: relations.collect() }
    }
}

/// A model and one batch, to be evaluated or trained on again and again.
pub struct Trial<'a, D: Device> {
    device: &'a D,
    pub model: Model<D>,
    orders: Orders,
    pub batch: Batch<D>,
    /// The nodes of the batch's first block.
    inputs: Vec<Vec<u32>>,
    pub workspace: Workspace<D>,
    pub noise: Noise,
}

impl<'a, D: Device> Trial<'a, D> {
    pub fn new(device: &'a D, toy: &Toy, spec: Spec, order: Order, seeds: &[u32]) -> Self {
        let mut model = Model::zeroed(device, spec).unwrap();
        model.initialize(device, 1).unwrap();
        let orders = Orders::all(&model, order);
        let mut trial = Self {
            device,
            workspace: Workspace::new(device, &model, &orders).unwrap(),
            model,
            orders,
            batch: Batch { blocks: Vec::new(), features: Vec::new() },
            inputs: Vec::new(),
            noise: Noise { dropout: 0.0, input_dropout: 0.0, key: Key::new(Purpose::Dropout, 0) },
        };
        trial.sample(toy, seeds, 0);
        trial
    }

    /// Replaces the batch.
    pub fn sample(&mut self, toy: &Toy, seeds: &[u32], step: u64) {
        let draw = Draw { key: Key::new(Purpose::Sample, 0), step };
        let blocks = BlockBuilder::new(&toy.graph(), &NeighborSampler, true)
            .sample(&Seeds::of_type(0, seeds), &self.model.spec().fanouts, draw)
            .unwrap();
        self.inputs = blocks[0].nodes.clone();
        let load = |(table, nodes): (&Option<Table>, &Vec<u32>)| {
            Some(self.device.load_rows(table.clone()?, None, nodes.clone()).unwrap())
        };
        let mut features: Vec<_> = toy.features.iter().zip(&self.inputs).map(load).collect();
        for (_, table) in &toy.sides {
            features.push(load((&Some(table.clone()), &self.inputs[0])));
        }
        let loader = BlockLoader::new(&self.model, Some(&self.orders));
        self.batch = Batch { blocks: loader.load(self.device, 0, blocks).unwrap(), features };
    }

    pub fn values(&self, id: usize) -> Vec<f32> {
        self.device.download(&self.model.values()[id]).unwrap()
    }

    pub fn set(&mut self, id: usize, values: &[f32]) {
        self.model.set(self.device, id, values).unwrap();
    }

    pub fn logits(&mut self) -> Vec<f32> {
        let logits =
            self.workspace.forward(self.device, &self.model, &self.batch, Some(self.noise));
        self.device.download(logits.unwrap()).unwrap()
    }

    /// The weighted mean loss.
    pub fn loss(&mut self, loss: Loss, targets: &[f32]) -> f64 {
        self.logits();
        let (scale, mut buffer) =
            (1.0 / targets.iter().map(|it| it.abs()).sum::<f32>(), Default::default());
        self.device.upload(targets, self.model.spec().schema.outputs, &mut buffer).unwrap();
        let losses = self.workspace.loss(self.device, &self.model, loss, &buffer, scale).unwrap();
        f64::from(scale)
            * self.device.download(losses).unwrap().into_iter().map(f64::from).sum::<f64>()
    }

    /// After [`loss`](Self::loss): the gradient of each parameter, in that parameter's shape.
    pub fn gradients(&mut self) -> Vec<Vec<f32>> {
        let gradients =
            self.workspace.backward(self.device, &self.model, &self.batch, self.noise).unwrap();
        let dense = self.model.parameters().iter().zip(&*gradients).map(|(parameter, gradient)| {
            let (found, mut all) =
                (self.device.download(gradient).unwrap(), vec![0.0; parameter.size()]);
            match parameter.role {
                Role::Dense => all = found,
                Role::Unused => {}
                Role::Embedding(node_type) => {
                    for (&node, row) in
                        self.inputs[node_type].iter().zip(found.chunks(parameter.width()))
                    {
                        all[node as usize * row.len()..][..row.len()].copy_from_slice(row);
                    }
                }
            }
            all
        });
        dense.collect()
    }

    /// After [`loss`](Self::loss): one step of `adam`.
    pub fn update(&mut self, adam: &mut Adam<D>, step: u64) {
        let gradients =
            self.workspace.backward(self.device, &self.model, &self.batch, self.noise).unwrap();
        adam.step(self.device, &mut self.model, &self.batch.blocks[0].nodes, gradients, step)
            .unwrap();
    }
}

/// Asserts closeness directly, so that a NaN fails.
#[track_caller]
pub fn assert_close(found: &[f32], expected: &[f32], tolerance: f32, what: &str) {
    let is_close = found.iter().zip(expected).all(|(a, b)| (a - b).abs() <= tolerance);
    assert!(
        is_close && found.len() == expected.len(),
        "{what}:\n{found:?}, expected\n{expected:?}"
    );
}

#[test]
#[should_panic = "expected"]
fn a_nan_fails_the_comparison() {
    assert_close(&[1.0, f32::NAN], &[1.0, 2.0], 1e9, "values");
}
