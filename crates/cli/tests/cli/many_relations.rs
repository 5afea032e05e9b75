//! A graph of many relations costs what its edges cost, and keeps every promise.

use graphmill_testing::ManyRelations;
use graphmill_testing::mpi::Launcher;
use serde_json::Value;

use crate::ranks::{assert_close, assert_same_metrics};
use crate::sandbox::{Sandbox, assert_same_cells};

const GRAPH: ManyRelations =
    ManyRelations { items: 900, relations: 100, edges: 12_000, has_tags: true };
const SMALL: &str = "--hidden 16 --num-neighbors 3,3 --batch-size 200";
/// The weights stand still, so Adam's first moment is a sum of the gradients.
const STILL: &str = "--lr 1e-30 --weight-decay 0 --epochs 1";

fn with(graph: ManyRelations) -> Sandbox {
    let sandbox = Sandbox::new();
    graph.write(&sandbox.path("data")).unwrap();
    sandbox
}

fn manifest(sandbox: &Sandbox) -> Value {
    serde_json::from_str(&sandbox.text("data/manifest.json")).unwrap()
}

#[test]
fn lists_are_merged_from_65_relations_on() {
    let few = with(ManyRelations { relations: 64, ..GRAPH });
    assert_eq!(manifest(&few)["version"], 1);
    assert_eq!(few.list("data").iter().filter(|it| it.starts_with("relation-")).count(), 128);

    let many = with(ManyRelations { relations: 65, ..GRAPH });
    assert_eq!(manifest(&many)["version"], 3);
    let mut lists = many.list("data");
    lists.retain(|name| name.starts_with("relation-") || name.starts_with("incoming-"));
    let of_type =
        |it| ["offsets", "relations", "sources"].map(|part| format!("incoming-{it}.{part}.npy"));
    assert_eq!(lists, [of_type(0), of_type(1)].concat());
    many.ok("info data --verify").says("every array matches");
}

#[test]
fn two_thousand_relations_take_no_more_disk_than_twenty() {
    let bytes = |relations| {
        let graph = ManyRelations { items: 20_000, relations, edges: 200_000, has_tags: false };
        let sandbox = with(graph);
        let size = |name: &String| sandbox.read(&format!("data/{name}")).len();
        sandbox.list("data").iter().map(size).sum::<usize>()
    };
    let [few, many] = [20, 2000].map(bytes);
    assert!(many <= few, "{many} bytes against {few}");
}

#[test]
fn many_relations_give_the_same_bits_at_any_thread_count_and_across_a_resume() {
    let sandbox = with(GRAPH);
    let variants = [
        "--model sage --featureless mean",
        "--model rgcn --featureless embedding --aggregation sum --input-dropout 0.2 --eval sampled",
    ];
    for (number, flags) in variants.iter().enumerate() {
        let train = |more: &str| sandbox.ok(&format!("train data {flags} {SMALL} {more}"));
        train(&format!("--epochs 2 --threads 1 --out one-{number}"));
        train(&format!("--epochs 1 --threads 3 --out several-{number}"));
        train(&format!("--epochs 2 --threads 8 --out several-{number} --resume"));
        sandbox.assert_same_run(&format!("one-{number}"), &format!("several-{number}"));
    }
}

#[test]
fn every_model_of_a_typed_graph_learns_from_many_relations() {
    let sandbox = with(GRAPH);
    for flags in ["--model sage", "--model rgcn", "--model rgat", "--model rgcn --aggregation max"]
    {
        let score = sandbox.ok(&format!("train data {flags} {SMALL} --epochs 10")).test_score();
        // A node's own features give about 0.7.
        assert!(score > 0.8, "{flags}: {score}");
    }
}

#[test]
fn sampling_every_neighbour_of_many_relations_equals_exact_inference() {
    let sandbox = with(GRAPH);
    for model in ["sage", "rgcn"] {
        let validation_loss = |eval: &str| {
            let flags =
                format!("--model {model} --hidden 16 --num-neighbors=-1,-1 --batch-size 100");
            let printed = sandbox.ok(&format!("train data {flags} --epochs 1 --eval {eval}"));
            printed.epochs()[0]["valid_loss"].as_f64().unwrap()
        };
        let [sampled, exact] = ["sampled", "exact"].map(validation_loss);
        assert!((sampled - exact).abs() <= 1e-6 * exact, "{model}: {sampled} and {exact}");
    }
}

#[test]
fn a_few_nodes_get_the_predictions_that_they_have_among_all() {
    let sandbox = with(GRAPH);
    sandbox.ok(&format!("train data --model rgcn {SMALL} --epochs 1 --out run"));
    sandbox.write("ids.txt", "0\n5\n");
    sandbox.ok("predict run --out all.csv");
    sandbox.ok("predict run --ids ids.txt --out few.csv");
    let [all, few] = ["all.csv", "few.csv"].map(|name| sandbox.table(name));
    assert_same_cells(&few[1], &all[1]);
    assert_same_cells(&few[2], &all[6]);
}

#[test]
fn info_counts_the_degree_of_every_node_in_each_of_many_relations() {
    let printed = with(GRAPH).ok("info data");
    let found = printed.last()["relations"].as_array().unwrap();
    assert_eq!(found.len(), GRAPH.relations);
    for (found, lists) in found.iter().zip(GRAPH.lists()) {
        let mut expected = Vec::new();
        for bounds in lists.view().offsets.windows(2) {
            let bin = (u64::BITS - (bounds[1] - bounds[0]).leading_zeros()) as usize;
            expected.resize(expected.len().max(bin + 1), 0);
            expected[bin] += 1;
        }
        assert_eq!(found["degree_histogram"], Value::from(expected));
    }
}

#[test]
fn parts_of_many_relations_hold_every_edge_once() {
    let sandbox = with(GRAPH);
    sandbox.ok("partition data --parts 3 --out parts");
    sandbox.ok("info parts --verify").says("every array");
    let common: Value = serde_json::from_str(&sandbox.text("parts/common/manifest.json")).unwrap();
    let edges = common["parts"].as_array().unwrap().iter().map(|it| it["edges"].as_u64().unwrap());
    assert_eq!(edges.sum::<u64>(), GRAPH.edges as u64);
    assert_eq!(common["version"], 3);
    assert_eq!(sandbox.list("parts/part-0").len(), 8);
}

#[test]
#[ignore = "needs MPI"]
fn ranks_and_parts_of_many_relations_have_the_gradients_of_one_process() {
    let mpi = Launcher::mpich();
    let sandbox = with(GRAPH);
    sandbox.ok("partition data --parts 2 --out parts");
    let flags = format!("--model rgcn --aggregation sum {SMALL} {STILL}");
    sandbox.ok(&format!("train data {flags} --out alone"));
    for data in ["data", "parts"] {
        let run = format!("on-{data}");
        sandbox.ok_on(&mpi, 2, &format!("train {data} {flags} --out {run}"));
        assert_close(&sandbox, [&run, "alone"], "exp_avg/layers", 1e-4);
        assert_same_metrics(&sandbox, [&run, "alone"]);
    }
}

#[cfg(feature = "gpu")]
#[test]
fn on_a_gpu_the_host_samples_many_relations_and_the_gradients_are_the_cpus() {
    let sandbox = with(GRAPH);
    let gpu = crate::sandbox::gpu();
    let train = format!("train data --model rgcn {SMALL} {STILL}");
    sandbox.ok(&format!("{train} --out cpu"));
    sandbox.ok(&format!("{train} --out gpu {gpu}")).says("the graph on the host");
    assert_close(&sandbox, ["gpu", "cpu"], "exp_avg/", 1e-4);
    assert_same_metrics(&sandbox, ["gpu", "cpu"]);
    sandbox.fails(&format!("{train} {gpu} --graph-on gpu"), 2, &["64 relations", "--graph-on cpu"]);
}

#[test]
fn damage_to_merged_lists_or_their_manifest_is_refused() {
    let sandbox = with(GRAPH);
    for part in ["offsets", "relations", "sources"] {
        let name = format!("incoming-0.{part}.npy");
        let file = format!("data/{name}");
        let sound = sandbox.read(&file);
        let mut flipped = sound.clone();
        flipped[5000] ^= 0x40;
        for damaged in [&flipped[..], &sound[..sound.len() - 4]] {
            sandbox.write(&file, damaged);
            sandbox.fails("train data", 1, &[&name]);
        }
        sandbox.write(&file, sound);
    }

    let sound = manifest(&sandbox);
    for (place, value, cause) in [
        ("/relations/1/edges", Value::from(7_000_000), "do not add up"),
        ("/relations/1/edges", Value::Null, "are not stated"),
        ("/merged/1", Value::Null, "are not stated"),
        ("/merged", Value::Array(Vec::new()), "are not stated"),
        ("/merged", vec![Value::Null].into(), "not those of the node types"),
        ("/merged/1", sound["merged"][0].clone(), "does not fit"),
    ] {
        let mut damaged = sound.clone();
        *damaged.pointer_mut(place).unwrap() = value;
        sandbox.write("data/manifest.json", serde_json::to_string_pretty(&damaged).unwrap());
        sandbox.fails("train data", 1, &[cause]);
    }
}
