//! Models of links: the scores of their decoders, and their gradients.

use graphmill_kernels::{Cpu, Device, Rows, Source};
use graphmill_models::{Decoder, DecoderForm, Queries};

use crate::harness::assert_close;
use crate::link_trial::{Case, LinkTrial, WIDTH, cases, pair_list};

#[test]
fn gradients_of_every_decoder_and_of_lightgcn_match_finite_differences() {
    const STEP: f32 = 1e-3;
    let cpu = Cpu::default();
    for case in cases() {
        let mut trial = LinkTrial::new(&cpu, case);
        let loss = trial.loss();
        for (id, gradient) in trial.gradients().into_iter().enumerate() {
            let values = cpu.download(&trial.model.values()[id]).unwrap();
            let name = trial.model.parameters()[id].name.clone();
            assert_eq!(gradient.len(), values.len(), "{case:?} {name}");
            for (at, &found) in gradient.iter().enumerate() {
                let [below, above] = [-STEP, STEP].map(|step| {
                    let mut moved = values.clone();
                    moved[at] += step;
                    trial.model.set(&cpu, id, &moved).unwrap();
                    ((trial.loss() - loss) / f64::from(step)) as f32
                });
                let enclosed = below.min(above) - 2e-3..=below.max(above) + 2e-3;
                assert!(enclosed.contains(&found), "{case:?} {name}[{at}]: {found} {enclosed:?}");
            }
            trial.model.set(&cpu, id, &values).unwrap();
        }
    }
}

fn dot(one: &[f32], other: &[f32]) -> f32 {
    one.iter().zip(other).map(|(a, b)| a * b).sum()
}

/// The score of one pair, by the formulas of `docs/links.md`.
fn by_formula(
    case: Case,
    weight: impl Fn(&str) -> Vec<f32>,
    rows: [&[f32]; 2],
    relation: usize,
    evidence: &[f32],
) -> f32 {
    let [mut query, answer] = rows.map(|row| match case.form {
        DecoderForm::Cosine { temperature } => {
            let mean = row.iter().sum::<f32>() / WIDTH as f32;
            let centred: Vec<_> = row.iter().map(|value| value - mean).collect();
            let norm = ((dot(&centred, &centred) + 1e-5 * WIDTH as f32) * temperature).sqrt();
            centred.iter().map(|value| value / norm).collect()
        }
        _ => row.to_vec(),
    });
    if case.relation_vectors > 0 {
        let vector = &weight("relations.weight")[relation * WIDTH..][..WIDTH];
        let half = WIDTH / 2;
        let product = |at: usize| match case.form {
            DecoderForm::Complex if at < half => {
                query[at] * vector[at] - query[at + half] * vector[at + half]
            }
            DecoderForm::Complex => query[at - half] * vector[at] + query[at] * vector[at - half],
            _ => query[at] * vector[at],
        };
        query = (0..WIDTH).map(product).collect();
    }
    let of_evidence = |row: usize| match case.evidence {
        0 => 0.0,
        width => dot(&weight("evidence.weight")[row * width..], evidence),
    };
    if case.form != DecoderForm::Mlp {
        return dot(&query, &answer) + of_evidence(0);
    }
    let product: Vec<_> = query.iter().zip(&answer).map(|(a, b)| a * b).collect();
    let unit = |row: usize| {
        dot(&weight("hidden.weight")[row * WIDTH..], &product)
            + weight("hidden.bias")[row]
            + of_evidence(row)
    };
    let hidden: Vec<_> = (0..WIDTH).map(|row| unit(row).max(0.0)).collect();
    dot(&weight("output.weight"), &hidden) + weight("output.bias")[0]
}

#[test]
fn training_and_a_finished_decoder_give_the_scores_of_the_formulas() {
    let cpu = Cpu::default();
    for case in cases() {
        let mut trial = LinkTrial::new(&cpu, case);
        trial.noise.dropout = 0.0;
        trial.forward();
        let outputs = [0, 1].map(|it| cpu.download(trial.workspace.outputs(it)).unwrap()).concat();
        trial.loss();
        let [in_training, _] = trial.workspace.take_logits_and_losses();

        let model = &trial.model;
        let weight = |name: &str| {
            let id = model.parameters().iter().position(|it| it.name == format!("decoder.{name}"));
            cpu.download(&model.values()[id.unwrap()]).unwrap()
        };
        let pairs = pair_list(case);
        let edges = pairs.queries.len();
        let score = |edge: usize| {
            let rows = [pairs.queries[edge], pairs.answers[edge]]
                .map(|row| &outputs[row as usize * WIDTH..][..WIDTH]);
            let evidence = &pairs.evidence[edge * case.evidence..][..case.evidence];
            by_formula(case, weight, rows, pairs.relations[edge] as usize, evidence)
        };
        let expected: Vec<_> = (0..edges).map(score).collect();
        let what = format!("{case:?}");
        assert_close(in_training.values(), &expected, 1e-5, &what);

        let decoder = Decoder::of(&cpu, model).unwrap();
        let mut table = Default::default();
        cpu.upload(&decoder.embeddings(&outputs).unwrap(), WIDTH, &mut table).unwrap();
        let answers = pairs.answers[..edges].to_vec();
        let [nodes, answers] =
            [&pairs.queries, &answers].map(|it| Rows::new(Source::Buffer(&table), Some(it)));
        let mut scoring = decoder.scoring();
        scoring.ask(Queries { nodes, relations: pairs.relations.clone() }).unwrap();
        let evidence = &pairs.evidence[..edges * case.evidence];
        assert_close(
            scoring.listed((0..edges as u32).collect(), answers, evidence).unwrap(),
            &expected,
            1e-5,
            &what,
        );
        if decoder.spec().is_bilinear() {
            let all = scoring.against(answers, edges).unwrap();
            let diagonal: Vec<_> = all.iter().step_by(edges + 1).copied().collect();
            assert_close(&diagonal, &expected, 1e-5, &what);
        }
    }
}
