//! A model of links on a small graph of two node types, and its steps.

use graphmill_base::{Key, Purpose};
use graphmill_kernels::{Counted, Device, PairLoss};
use graphmill_models::{
    Architecture, Batch, BlockLoader, DecoderForm, DecoderSpec, Extras, Model, Negatives, Noise,
    Order, Orders, PairBatch, PairList, Role, Workspace,
};
use graphmill_sample::{BlockBuilder, Draw, Fanout, NeighborSampler, Seeds};

use crate::harness::Toy;
use crate::toys::random_links;

pub const WIDTH: usize = 6;
/// The seed nodes are these users, and then these items.
pub const SEEDS: [&[u32]; 2] = [&[0, 2, 5], &[1, 2, 3, 4]];
const EDGES: usize = 4;
const NEGATIVES: usize = 3;

#[derive(Clone, Copy, Debug)]
pub struct Case {
    pub architecture: Architecture,
    pub form: DecoderForm,
    pub relation_vectors: usize,
    pub evidence: usize,
    pub shares_negatives: bool,
    pub loss: PairLoss,
}

/// Each decoder, with and without each of its parts, and each loss with each kind of negatives.
pub fn cases() -> [Case; 8] {
    use Architecture::{Light, Sage};
    use DecoderForm::{Complex, Dot, Mlp};
    use PairLoss::{Binary, Bpr, Softmax};
    let cosine = DecoderForm::Cosine { temperature: 0.5 };
    let case =
        |architecture, form, [relation_vectors, evidence]: [usize; 2], shares_negatives, loss| {
            Case { architecture, form, relation_vectors, evidence, shares_negatives, loss }
        };
    [
        case(Light, Dot, [0, 0], false, Bpr),
        case(Light, cosine, [0, 0], true, Softmax),
        case(Sage, cosine, [0, 2], false, Softmax),
        case(Sage, Dot, [3, 0], true, Binary),
        case(Light, Complex, [3, 0], true, Bpr),
        case(Sage, Complex, [3, 0], false, Binary),
        case(Sage, Mlp, [0, 2], false, Binary),
        case(Light, Mlp, [3, 0], false, Softmax),
    ]
}

/// Rows 0 to 2 are users, and 3 to 6 items. One query comes twice.
pub fn pair_list(case: Case) -> PairList {
    let mut answers = vec![3, 5, 3, 6];
    let shared = vec![3, 4, 6];
    if !case.shares_negatives {
        answers.extend(shared.repeat(EDGES));
    }
    let all = Counted { first: 0, end: NEGATIVES as u32, skipped: [Counted::NONE; 2] };
    let key = Key::new(Purpose::Generate, 5);
    PairList {
        seeds: SEEDS.map(<[u32]>::len).into(),
        queries: vec![0, 1, 2, 0],
        relations: [0, 2, 0, 1].map(|it| it.min(case.relation_vectors as u32)).into(),
        negatives: if case.shares_negatives {
            Negatives::Shared(shared)
        } else {
            Negatives::Listed(NEGATIVES)
        },
        counted: vec![
            Counted { skipped: [0, Counted::NONE], ..all },
            all,
            Counted { first: 1, ..all },
            all,
        ],
        evidence: (0..answers.len() * case.evidence)
            .map(|at| key.with(at as u64).signed_unit())
            .collect(),
        keys: (0..answers.len() as u32).collect(),
        answers,
    }
}

pub struct LinkTrial<'a, D: Device> {
    device: &'a D,
    case: Case,
    pub model: Model<D>,
    batch: Batch<D>,
    /// The nodes of the batch's first block.
    inputs: Vec<Vec<u32>>,
    pairs: PairBatch<D>,
    pub workspace: Workspace<D>,
    pub noise: Noise,
}

impl<'a, D: Device> LinkTrial<'a, D> {
    pub fn new(device: &'a D, case: Case) -> Self {
        let types =
            [("user", 6), ("item", 5)].map(|(name, count)| (name.into(), [count, WIDTH], None));
        let relations = vec![
            random_links(["user", "buys", "item"], [6, 5, 14]),
            random_links(["item", "is_bought_by", "user"], [5, 6, 14]),
        ];
        let toy = Toy::new(types.into(), relations, WIDTH);
        let Case { form, relation_vectors, evidence, .. } = case;
        let decoder = DecoderSpec {
            form,
            end_types: vec![0, 1],
            relation_vectors,
            evidence,
            popularity: 0.0,
        };
        let mut spec = toy.spec(case.architecture, 2, Fanout::AtMost(2));
        spec.hidden = WIDTH;
        let spec = spec.with_extras(Extras { decoder: Some(decoder.clone()), ..Extras::default() });
        let mut model = Model::zeroed(device, spec).unwrap();
        model.initialize(device, 1).unwrap();

        let seeds = Seeds::of_type(0, SEEDS[0]).with_type(1, SEEDS[1]);
        let draw = Draw { key: Key::new(Purpose::Sample, 0), step: 0 };
        let graph = toy.graph();
        let mut builder = BlockBuilder::new(&graph, &NeighborSampler, true);
        let blocks = builder.sample(&seeds, &model.spec().fanouts, draw).unwrap();
        let inputs = blocks[0].nodes.clone();
        let orders = Orders::all(&model, Order::AggregateFirst);
        let blocks = BlockLoader::new(&model, Some(&orders)).load(device, 0, blocks).unwrap();
        Self {
            device,
            case,
            batch: Batch { blocks, features: vec![None, None] },
            inputs,
            pairs: PairBatch::load(device, &decoder, pair_list(case)).unwrap(),
            workspace: Workspace::new(device, &model, &orders).unwrap(),
            model,
            noise: Noise { dropout: 0.25, input_dropout: 0.0, key: Key::new(Purpose::Dropout, 0) },
        }
    }

    pub fn forward(&mut self) {
        self.workspace.forward(self.device, &self.model, &self.batch, Some(self.noise)).unwrap();
    }

    /// The sum of the edges' losses.
    pub fn loss(&mut self) -> f64 {
        self.forward();
        let Self { device, case, model, pairs, workspace, noise, .. } = self;
        let losses = workspace.pair_loss(device, model, pairs, (case.loss, 1.0), *noise).unwrap();
        device.download(losses).unwrap().into_iter().map(f64::from).sum()
    }

    /// After [`loss`](Self::loss): the gradient of each parameter, in that parameter's shape.
    pub fn gradients(&mut self) -> Vec<Vec<f32>> {
        let gradients =
            self.workspace.backward(self.device, &self.model, &self.batch, self.noise).unwrap();
        let mut all = Vec::new();
        for (parameter, gradient) in self.model.parameters().iter().zip(&*gradients) {
            let found = self.device.download(gradient).unwrap();
            let Role::Embedding(node_type) = parameter.role else {
                all.push(found);
                continue;
            };
            let mut whole = vec![0.0; parameter.size()];
            for (&node, row) in self.inputs[node_type].iter().zip(found.chunks(WIDTH)) {
                whole[node as usize * WIDTH..][..WIDTH].copy_from_slice(row);
            }
            all.push(whole);
        }
        all
    }
}
