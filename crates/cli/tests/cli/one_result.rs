//! Threads change the speed, never a bit of the result.

use graphmill_testing::{Features, Papers};

use crate::sandbox::Sandbox;

/// Large enough that layers take many tiles, and reductions many chunks.
fn check(papers: Papers, variants: &[&str]) {
    let sandbox = Sandbox::with(&papers);
    for (number, flags) in variants.iter().enumerate() {
        for threads in [1, 2, 8] {
            sandbox.ok(&format!(
                "train data {flags} --hidden 32 --num-neighbors 4,3,5 --batch-size 700 --epochs 2 \
                 --metric roc-auc --threads {threads} --out run-{number}-{threads}"
            ));
            sandbox.assert_same_run(&format!("run-{number}-1"), &format!("run-{number}-{threads}"));
        }
    }
}

#[test]
fn every_model_is_bit_identical_at_1_2_and_8_threads() {
    let labor = "--sampler labor --batch-dependency 3 --eval sampled --norm layer";
    check(
        Papers::new(6000),
        &["--model sage", "--model gcn", "--model gat", "--model rgcn", labor],
    );
}

#[test]
fn so_are_typed_models_and_learned_embeddings() {
    let papers =
        Papers { typed: true, features: Features::Raw, multilabel: true, ..Papers::new(6000) };
    check(papers, &["--model sage --featureless mean", "--model rgcn --featureless embedding"]);
}

#[test]
fn so_are_sparse_features() {
    check(
        Papers { features: Features::OneHot, ..Papers::new(6000) },
        &["--model sage", "--model gat"],
    );
}

#[test]
fn the_seed_does_change_the_result() {
    let sandbox = Sandbox::with(&Papers::new(100));
    sandbox.ok("train data --epochs 1 --out a");
    sandbox.ok("train data --epochs 1 --out b --seed 1");
    assert_ne!(sandbox.weights("a"), sandbox.weights("b"));
}
