//! Training with every neighbour computes what exact inference does.

use std::collections::HashMap;

use graphmill_kernels::Cpu;
use graphmill_testing::{Features, Papers};

use super::plan::TrainingPlan;
use super::step::Then;
use super::trainer::Trainer;
use crate::Model::{Gat, Gcn, Rgat, Rgcn, Sage};
use crate::config::{Aggregation, Featureless, Norm, Options};
use crate::data::Data;
use crate::infer::Inference;
use crate::runtime::Context;

/// Compares the logits of an epoch that learns nothing with those of layer-wise inference, in
/// both its orders.
fn compare(papers: &Papers, options: Options) {
    let (folder, cpu) = (tempfile::tempdir().unwrap(), Cpu::default());
    let context = Context::new(Some(2)).unwrap().with_cache(folder.path().join("cache"));
    papers.write(&folder.path().join("data")).unwrap();
    let data = Data::open(&context, &folder.path().join("data")).unwrap();
    let options = Options {
        lr: Some(1e-30),
        dropout: Some(0.0),
        num_neighbors: Some(vec![-1; 3]),
        ..options
    };
    let plan = TrainingPlan::new(&context, &cpu, &data, &options, |_| Ok(())).unwrap();
    let (mut trainer, mut sampled) = (Trainer::new(&plan, 0).unwrap(), HashMap::new());
    let steps = trainer.take_steps(0..plan.steps_per_epoch(), |_, step| {
        sampled
            .extend(step.examples.iter().copied().zip(step.outputs.chunks(3).map(<[f32]>::to_vec)));
        Ok(Then::GoOn)
    });
    steps.unwrap();

    let nodes = plan.goal.nodes().unwrap().train;
    let inference = Inference::new(&plan.bound, nodes, plan.settings().layers()).unwrap();
    let result = inference.run(&trainer.state.model, "test", |nodes, logits| {
        for (node, exact) in nodes.iter().zip(logits.chunks(3)) {
            let sampled = sampled.remove(node).expect("each node comes once");
            let is_close = sampled.iter().zip(exact).all(|(a, b)| (a - b).abs() <= 1e-5);
            assert!(is_close, "{options:?}, node {node}: {sampled:?} and {exact:?}");
        }
        Ok(())
    });
    result.unwrap();
    assert!(sampled.is_empty());

    let bits = |inference: &Inference<'_, Cpu>| {
        let mut bits = Vec::new();
        let result = inference.run(&trainer.state.model, "test", |nodes, logits| {
            bits.extend(nodes.iter().copied().chain(logits.iter().map(|it| it.to_bits())));
            Ok(())
        });
        result.map(|()| bits).unwrap()
    };
    let ascending = bits(&inference);
    let ordered = inference.by_communities(&trainer.state.model);
    assert!(bits(&ordered) == ascending, "{options:?}: the order of the nodes changes the result");
}

#[test]
fn sampling_every_neighbour_equals_layer_wise_inference() {
    for (model, features) in [Sage, Gcn, Gat, Rgcn].into_iter().flat_map(|model| {
        [Features::Prepared, Features::Raw, Features::OneHot, Features::None].map(|it| (model, it))
    }) {
        for (batch_size, norm) in [(7, Norm::None), (1000, Norm::Layer)] {
            let (model, batch_size, norm) = (Some(model), Some(batch_size), Some(norm));
            let options =
                Options { model, batch_size, norm, hidden: Some(8), ..Options::default() };
            compare(&Papers { features, connected: 110, ..Papers::new(120) }, options);
        }
    }
}

#[test]
fn sampling_equals_inference_on_a_typed_graph_with_a_relation_switched_off() {
    for (model, featureless) in [
        (Sage, Featureless::Mean),
        (Rgcn, Featureless::Embedding),
        (Rgat, Featureless::Mean),
        (Rgat, Featureless::Embedding),
    ] {
        for relation_neighbors in [None, Some([("writes".into(), vec![0, -1, 0])].into())] {
            let (model, featureless) = (Some(model), Some(featureless));
            let options = Options {
                model,
                featureless,
                relation_neighbors,
                batch_size: Some(9),
                ..Options::default()
            };
            compare(&Papers { typed: true, ..Papers::new(120) }, options);
        }
    }
}

#[test]
fn sampling_equals_inference_when_a_layer_takes_several_chunks() {
    // 4096 columns make a chunk of 1024 nodes.
    let options = Options {
        model: Some(Gcn),
        hidden: Some(4096),
        batch_size: Some(2000),
        ..Options::default()
    };
    compare(&Papers::new(1100), options);
}

#[test]
fn sampling_equals_inference_with_every_stage_of_a_deep_model() {
    let deep = Options {
        hidden: Some(8),
        batch_size: Some(9),
        degree_inputs: Some(true),
        ..Options::recipe("deep").unwrap()
    };
    for model in [Gcn, Gat] {
        compare(&Papers::new(120), Options { model: Some(model), ..deep.clone() });
    }
    let typed = Papers { typed: true, connected: 110, ..Papers::new(120) };
    compare(&typed, Options { model: Some(Rgat), ..deep.clone() });
    for aggregation in [Aggregation::Mean, Aggregation::Sum, Aggregation::Max] {
        compare(&typed, Options { aggregation: Some(aggregation), ..deep.clone() });
    }
}

#[test]
fn a_batch_sees_every_training_label_but_its_own() {
    let folder = tempfile::tempdir().unwrap();
    let context = Context::new(Some(1)).unwrap().with_cache(folder.path().join("cache"));
    let papers = Papers::new(60);
    papers.write(&folder.path().join("data")).unwrap();
    let data = Data::open(&context, &folder.path().join("data")).unwrap();
    let options = Options { label_inputs: Some(true), ..Options::default() };
    let cpu = Cpu::default();
    let plan = TrainingPlan::new(&context, &cpu, &data, &options, |_| Ok(())).unwrap();

    let train = plan.goal.nodes().unwrap().train;
    let hidden = [train[3], train[0]];
    let nodes: Vec<_> = (0..60).collect();
    let (table, index) =
        &plan.bound.sides.rows(&data.dataset, None, &[&nodes], &hidden).unwrap()[0];
    for node in nodes {
        let mut row = [0.0; 3];
        table.read_row(index[node as usize], &mut row);
        let is_shown = train.contains(&node) && !hidden.contains(&node);
        assert_eq!(row, [0, 1, 2].map(|class| f32::from(is_shown && class == papers.class(node))));
    }
}
