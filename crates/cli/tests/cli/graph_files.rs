//! One graph in single files, as each library saves it (`tests/foreign/write_graph_files.py`).

use std::fs;
use std::io::{Cursor, Write};

use graphmill_dataset::Dataset;
use graphmill_import::fuzzing;
use zip::write::SimpleFileOptions;

use crate::graphs::*;
use crate::mangled::check;
use crate::sandbox::Sandbox;

const CLASSES: [i32; 12] = [0, 1, 2, 0, 1, 2, 0, 1, 2, 0, 1, 2];
const SPLITS: [&[u32]; 3] = [&[0, 1, 2, 3, 4, 5, 6], &[7, 8], &[9, 10, 11]];
const HOMOGENEOUS: &str = "node:to:node";

/// The name of an array, and its bytes as an `.npy` file.
type Member = (&'static str, Vec<u8>);

fn with_graph_files() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.copy_in(&foreign("graph_files"), ".");
    sandbox
}

fn npz(members: &[Member]) -> Vec<u8> {
    let options = SimpleFileOptions::default().compression_method(zip::CompressionMethod::STORE);
    let mut zip = zip::ZipWriter::new(Cursor::new(Vec::new()));
    for (name, bytes) in members {
        zip.start_file(format!("{name}.npy"), options).unwrap();
        zip.write_all(bytes).unwrap();
    }
    zip.finish().unwrap().into_inner()
}

fn vector(name: &'static str, values: &[i64]) -> Member {
    (name, npy(&[values.len() as u64], values))
}

/// A path through four nodes with labels, and `more`.
fn small_graph(more: &[Member]) -> Vec<u8> {
    let edges = ("edges", npy(&[3, 2], &[0_i64, 1, 1, 2, 2, 3]));
    npz(&[&[edges, vector("y", &[0, 1, 0, 1])], more].concat())
}

/// Asserts that importing the `.npz` file `bytes` fails with `causes`.
#[track_caller]
fn assert_refused(bytes: Vec<u8>, causes: &[&str]) {
    let sandbox = Sandbox::new();
    sandbox.write("graph.npz", bytes);
    sandbox.fails("import graph.npz --out data", 1, causes);
}

fn citations() -> Vec<(u32, u32)> {
    let mut edges: Vec<_> =
        (0..12).flat_map(|it| [(it, (it + 1) % 12), (it, (it + 5) % 12)]).collect();
    edges.sort();
    edges
}

fn features_of(paper: u32) -> Vec<f32> {
    let number = paper as f32;
    vec![number, number / 2.0, 1.0 - number]
}

#[track_caller]
fn assert_features(dataset: &Dataset, source: &str) {
    for paper in 0..12 {
        assert_eq!(row(dataset, 0, paper), features_of(paper), "{source}");
    }
}

#[track_caller]
fn assert_papers(dataset: &Dataset, relation: &str, source: &str) {
    assert_features(dataset, source);
    assert_eq!(edges(dataset, relation), citations(), "{source}");
    assert_eq!(classes(dataset), CLASSES, "{source}");
    assert_eq!(splits(dataset), SPLITS, "{source}");
}

/// The words that import `file` as the features of twelve nodes.
fn with_features(sandbox: &Sandbox, file: &str) -> String {
    sandbox.write("edges.csv", "src,dst\n0,1\n10,11\n");
    format!("--edges edges.csv --node-features {file}")
}

#[test]
fn npz_graphs_of_the_benchmarks_are_read_dense_or_sparse() {
    let sandbox = with_graph_files();
    for name in ["heterophilous", "benchmark", "dotted"] {
        let dataset = imported(&sandbox, &format!("graphs/{name}.npz --directed"));
        assert_papers(&dataset, HOMOGENEOUS, name);
    }
    sandbox.ok("import graphs/benchmark.npz --out data").says("\"class_names\"");
}

#[test]
fn an_npz_graph_is_made_undirected_and_can_be_trained_on_directly() {
    let sandbox = with_graph_files();
    assert_eq!(edges(&imported(&sandbox, "graphs/heterophilous.npz"), HOMOGENEOUS).len(), 48);
    assert_eq!(sandbox.ok("train graphs/heterophilous.npz --epochs 1").epochs().len(), 1);
}

#[test]
fn split_name_picks_one_of_several_masks_and_the_first_is_the_default() {
    let sandbox = with_graph_files();
    for file in ["graphs/heterophilous.npz", "graphs/three-splits.pt"] {
        sandbox.ok(&format!("import {file} --out data")).says("the first of 3 stored splits");
        assert_eq!(splits(&imported(&sandbox, &format!("{file} --split-name 0"))), SPLITS);
        let third: [&[u32]; 3] = [&[2, 3, 4, 5, 6, 7, 8], &[9, 10], &[0, 1, 11]];
        assert_eq!(splits(&imported(&sandbox, &format!("{file} --split-name 2"))), third);
        sandbox.fails(&format!("import {file} --split-name 3 --out data"), 2, &["from 0 to 2"]);
    }
}

#[test]
fn scipy_s_sparse_matrix_is_an_adjacency_from_rows_to_columns() {
    let sandbox = with_graph_files();
    for format in ["csr", "csc", "coo"] {
        let dataset = imported(&sandbox, &format!("graphs/adjacency-{format}.npz --directed"));
        assert_eq!(edges(&dataset, HOMOGENEOUS), citations(), "{format}");
    }
    sandbox.fails("import refused/dia.npz --out data", 1, &["\"dia\"", ".tocsr()"]);
    sandbox.fails("import features/csr.npz --out data", 1, &["[12, 3]", "--node-features"]);
}

#[test]
fn an_adjacency_s_stored_zeros_are_no_edges_and_its_weights_are_noted() {
    let sandbox = Sandbox::new();
    let places = [vector("row", &[0, 1, 2]), vector("col", &[1, 2, 0])];
    let rest = [vector("data", &[1, 0, 7]), vector("shape", &[3, 3])];
    sandbox.write("graph.npz", npz(&[places, rest].concat()));
    sandbox.ok("import graph.npz --out data").says("1 zeros").says("weights");
    assert_eq!(edges(&imported(&sandbox, "graph.npz --directed"), HOMOGENEOUS), [(0, 1), (2, 0)]);
}

#[test]
fn arrays_converted_from_matlab_keep_their_names_and_a_row_of_labels() {
    let sandbox = Sandbox::new();
    let network = ("Network", npy(&[3, 3], &[0_u8, 1, 0, 0, 0, 1, 0, 0, 0]));
    sandbox.write("graph.npz", npz(&[network, ("Label", npy(&[1, 3], &[1.0_f64, 2.0, 1.0]))]));
    let dataset = imported(&sandbox, "graph.npz --directed");
    assert_eq!(edges(&dataset, HOMOGENEOUS), [(0, 1), (1, 2)]);
    assert_eq!(classes(&dataset), [1, 2, 1]);
}

#[test]
fn label_and_split_by_name_arrays_of_a_graph_file() {
    let sandbox = Sandbox::new();
    let more = [vector("topic", &[2, 2, 1, 0]), vector("year", &[4, 3, 2, 1])];
    sandbox.write("graph.npz", small_graph(&more));
    let words = "graph.npz --label topic --split-by year --split-ratio 0.5,0.25,0.25";
    let dataset = imported(&sandbox, words);
    assert_eq!(classes(&dataset), [2, 2, 1, 0]);
    assert_eq!(splits(&dataset), [&[2, 3][..], &[1], &[0]]);
    sandbox.fails("import graph.npz --label age --out data", 2, &["\"topic\""]);
    sandbox.fails("import graph.npz --split-name 0 --out data", 2, &["no stored split"]);
}

#[test]
fn a_folder_with_one_graph_file_is_a_source_and_one_with_two_is_refused() {
    let sandbox = with_graph_files();
    sandbox.write("set/raw/graph.npz", sandbox.read("graphs/heterophilous.npz"));
    sandbox.write("set/raw/vectors.npz", npz(&[vector("x", &[1])]));
    sandbox.write("set/raw/README.md", "Twelve papers.");
    assert_papers(&imported(&sandbox, "set --directed"), HOMOGENEOUS, "raw");
    sandbox.ok("import set --out data").says("the graph is that of set/raw/graph.npz");
    sandbox.write("set/raw/other.pt", sandbox.read("graphs/data.pt"));
    sandbox.fails("import set --out data", 1, &["several", "graph.npz", "other.pt"]);
    sandbox.write("set/processed/data.pt", sandbox.read("graphs/in-memory.pt"));
    assert_papers(&imported(&sandbox, "set"), HOMOGENEOUS, "processed");
}

#[test]
fn pyg_s_data_is_read_however_torch_saved_it() {
    let sandbox = with_graph_files();
    let names =
        ["data", "data-legacy", "dict", "list", "batch", "in-memory", "collated", "three-splits"];
    for name in names.into_iter().chain(["sparse"]) {
        assert_papers(&imported(&sandbox, &format!("graphs/{name}.pt")), HOMOGENEOUS, name);
    }
    sandbox.ok("import graphs/data.pt --out data").says("left out of data.pt: \"edge_attr\"");
    assert_papers(&imported(&sandbox, "graphs/data.pt --link"), HOMOGENEOUS, "linked");
}

#[test]
fn pyg_s_hetero_data_keeps_its_types_and_notes_edge_attributes() {
    let sandbox = with_graph_files();
    for name in ["typed", "typed-in-memory"] {
        sandbox.ok(&format!("import graphs/{name}.pt --out data")).says("\"edge_weight\"");
        let dataset = Dataset::open(&sandbox.path("data")).unwrap();
        assert_papers(&dataset, "paper:cites:paper", name);
        assert_eq!(dataset.node_types()[1].count, 5);
        assert!(edges(&dataset, "author:writes:paper").contains(&(1, 11)));
    }
    sandbox.fails("import graphs/typed.pt --label author --out data", 2, &["\"paper\""]);
}

#[test]
fn a_torch_file_of_several_graphs_is_refused_with_a_way_to_one() {
    let sandbox = with_graph_files();
    for name in ["two-collated", "two-listed"] {
        sandbox.fails(&format!("import refused/{name}.pt --out data"), 1, &["from_data_list"]);
    }
}

#[test]
fn nothing_is_run_in_a_torch_file_that_is_given_as_a_source() {
    let sandbox = Sandbox::new();
    sandbox.write("trap.pt", fs::read(foreign("trap.pt")).unwrap());
    sandbox.fails("import trap.pt --out data", 1, &["mkdir", "not run"]);
    assert!(!sandbox.path("executed").exists());
}

#[test]
fn planetoid_s_test_rows_land_on_the_nodes_that_its_index_lists() {
    let sandbox = with_graph_files();
    for source in ["planetoid", "planetoid/ind.papers.x"] {
        let dataset = imported(&sandbox, &format!("{source} --directed"));
        assert_eq!(edges(&dataset, HOMOGENEOUS), citations());
        assert_eq!(classes(&dataset), [0, 1, 2, 0, 1, 2, 0, 1, 2, -1, 1, 2]);
        assert_eq!(splits(&dataset), [&[0, 1, 2, 3, 4][..], &[5, 6, 7], &[8, 10, 11]]);
        for paper in 0..12 {
            let expected = if paper == 9 { vec![0.0; 3] } else { features_of(paper) };
            assert_eq!(row(&dataset, 0, paper), expected);
        }
    }
    fs::remove_file(sandbox.path("planetoid/ind.papers.tx")).unwrap();
    sandbox.fails("import planetoid --out data", 1, &["ind.papers.tx"]);
}

#[test]
fn formats_that_are_not_read_are_named_by_content_with_a_script_that_converts_them() {
    let sandbox = with_graph_files();
    sandbox.write("unread/gzipped", gzip(sandbox.read("unread/graphml")));
    for (file, name, call) in [
        ("matlab", "MATLAB", "loadmat"),
        ("matrix-market", "Matrix Market", "mmread"),
        ("hdf5", "HDF5", "h5py.File"),
        ("graphml", "GraphML", "read_graphml"),
        ("gzipped", "GraphML", "read_graphml"),
        ("gexf", "GEXF", "read_gexf"),
        ("gml", "GML", "read_gml"),
        ("pajek", "Pajek", "read_pajek"),
        ("node-link", "node-link JSON", "open"),
        ("dgl", "dgl.save_graphs", "load_graphs"),
        ("pickle", "a Python pickle,", "open"),
        ("networkx", "pickle of a NetworkX graph", "read_pickle"),
        ("pandas", "pickle of a pandas table", "read_pickle"),
    ] {
        let call = format!("{call}(\"unread/{file}\"");
        sandbox.fails(&format!("import unread/{file} --out data"), 1, &[name, &call]);
    }
    sandbox.write("folder/graph.mat", sandbox.read("unread/matlab"));
    sandbox.fails("import folder --out data", 1, &["graph.mat", "MATLAB"]);
    let words = with_features(&sandbox, "unread/matrix-market");
    sandbox.fails(&format!("import {words} --out data"), 1, &["graph.npz as --node-features"]);
    sandbox.write("edges.npy", npy(&[1, 2], &[0_i64, 1]));
    sandbox.fails("import edges.npy --out data", 1, &["edges=numpy.load(\"edges.npy\")"]);
}

#[test]
fn sparse_negated_and_wrapped_arrays_give_their_library_s_values_as_features() {
    let sandbox = with_graph_files();
    let files = sandbox.list("features");
    assert_eq!(files.len(), 9);
    for file in files {
        let words = with_features(&sandbox, &format!("features/{file}"));
        assert_features(&imported(&sandbox, &words), &file);
    }
}

#[test]
fn torch_s_unsigned_and_negated_integers_are_read() {
    let sandbox = with_graph_files();
    for name in ["uint16", "uint32", "uint64", "negative-bit"] {
        let dataset = imported(&sandbox, &with_features(&sandbox, &format!("whole/{name}.pt")));
        assert_eq!([1, 11].map(|node| row(&dataset, 0, node)), [[5000.0], [55_000.0]], "{name}");
    }
}

#[test]
fn negated_or_sparse_features_cannot_be_linked_and_complex_ones_are_refused() {
    let sandbox = with_graph_files();
    for file in ["features/negative-bit.pt", "features/csr.npz"] {
        let words = with_features(&sandbox, file);
        sandbox.fails(&format!("import {words} --link --out data"), 2, &["has to be converted"]);
    }
    let words = with_features(&sandbox, "refused/conjugate.pt");
    sandbox.fails(&format!("import {words} --out data"), 1, &["complex"]);
}

#[test]
fn ids_that_a_float_may_have_rounded_are_refused() {
    let labels = vector("y", &[0, 1]);
    let doubles = ("edges", npy(&[1, 2], &[0.0, 9_007_199_254_740_994.0_f64]));
    assert_refused(npz(&[doubles, labels.clone()]), &["9007199254740994", "2^53", "digits"]);
    let singles = ("edges", npy(&[1, 2], &[0.0, 16_777_216.0_f32]));
    assert_refused(npz(&[singles]), &["16777216", "f32", "2^24", "digits"]);

    let sandbox = Sandbox::new();
    sandbox.write("graph.npz", npz(&[("edges", npy(&[1, 2], &[1.0, 0.0_f32])), labels]));
    assert_eq!(edges(&imported(&sandbox, "graph.npz --directed"), HOMOGENEOUS), [(1, 0)]);
}

#[test]
fn a_mask_of_integers_in_place_of_a_split_s_ids_is_named_as_a_mask() {
    assert_refused(small_graph(&[vector("train_idx", &[1, 1, 0, 0])]), &["train_idx", "a mask"]);
    let sandbox = with_foreign_files();
    let mask = [1_i64, 1, 1, 1, 1, 1, 1, 0, 0, 0, 0, 0];
    sandbox.write("graphbolt-plain/train.npy", npy(&[12], &mask));
    sandbox.fails("import graphbolt-plain --out data", 1, &["train.npy", "a mask", "flatnonzero"]);
}

#[test]
fn a_mask_may_be_integers_but_not_a_list_of_ids() {
    let sandbox = Sandbox::new();
    sandbox.write("graph.npz", small_graph(&[vector("train_mask", &[0, 1, 1, 0])]));
    assert_eq!(splits(&imported(&sandbox, "graph.npz"))[0], [1, 2]);
    assert_refused(small_graph(&[vector("train_mask", &[1, 2])]), &["train_mask", "train_idx"]);
    assert_refused(small_graph(&[vector("train_mask", &[0, 1, 2, 3])]), &["0 or 1, not 2"]);
    assert_refused(small_graph(&[vector("test_mask", &[0, 1, 1, 0])]), &["no training nodes"]);
}

#[test]
fn an_array_of_labels_is_amounts_if_one_has_a_fraction_or_the_task_says_so() {
    let sandbox = Sandbox::new();
    let write = |shape: &[u64], labels: &[f64]| {
        let edges = ("edges", npy(&[3, 2], &[0_i64, 1, 1, 2, 2, 3]));
        sandbox.write("graph.npz", npz(&[edges, ("y", npy(shape, labels))]));
    };
    // Each number before the fraction could be a class, mean "unknown", or be neither.
    write(&[4], &[2.0, -1.0, 7e5, 0.5]);
    assert_eq!(amounts(&imported(&sandbox, "graph.npz")), ["2", "-1", "700000", "0.5"]);
    write(&[4, 2], &[0.0, 1.0, 1.0, f64::NAN, 0.0, 1.0, 0.0, 0.25]);
    assert_eq!(amounts(&imported(&sandbox, "graph.npz")), ["0 1", "1 NaN", "0 1", "0 0.25"]);

    write(&[4], &[2.0, -1.0, 7e5, 1.0]);
    sandbox.fails("import graph.npz --out data", 1, &["row 2", "set the task to regression"]);
    assert_eq!(amounts(&imported(&sandbox, "graph.npz --task regression"))[1], "-1");
    write(&[4], &[0.0, 1.0, 1.0, 0.0]);
    sandbox.fails("import graph.npz --task multilabel --out data", 2, &["are for classification"]);
    write(&[4, 2], &[0.0, 1.0, 1.0, 0.0, 0.0, 1.0, 1.0, 0.0]);
    assert_eq!(
        sandbox.ok("import graph.npz --task multilabel --out data").last()["task"],
        "multilabel"
    );
    write(&[4], &[-1.0, 0.5, -1.0, 2.0]);
    sandbox.ok("import graph.npz --out data").says("-1 stands apart").says("make it NaN");
    write(&[4], &[0.5, 1.0, f64::NEG_INFINITY, 0.0]);
    sandbox.fails("import graph.npz --out data", 1, &["row 2", "infinite"]);
}

#[test]
fn an_array_of_labels_that_are_signs_or_amounts_is_warned_of() {
    let sandbox = Sandbox::new();
    for (labels, words) in [([-1, 1, 1, -1], "all labels are 1"), ([700, 900, 0, 1], "amounts")] {
        let edges = ("edges", npy(&[3, 2], &[0_i64, 1, 1, 2, 2, 3]));
        sandbox.write("graph.npz", npz(&[edges, vector("labels", &labels)]));
        let printed = sandbox.ok("import graph.npz --out data");
        assert!(
            matches!(printed.warnings()[..], [only] if only.contains(words)),
            "{}",
            printed.notes
        );
    }
}

#[test]
fn an_npz_file_without_edges_or_without_nodes_is_refused() {
    assert_refused(npz(&[vector("vectors", &[1])]), &["\"vectors\"", "no edges", "edge_index"]);
    assert_refused(npz(&[("edges", npy::<i64>(&[0, 2], &[]))]), &["no nodes"]);
}

#[test]
fn damaged_sparse_matrices_are_refused_with_the_cause() {
    let csr = |pointers: &[i64], indices: &[i64]| {
        let places = [vector("adj_indptr", pointers), vector("adj_indices", indices)];
        npz(&[places, [vector("adj_data", &[1, 1]), vector("adj_shape", &[2, 2])]].concat())
    };
    assert_refused(csr(&[0, 2, 1], &[0, 1]), &["pointers do not rise"]);
    assert_refused(csr(&[0, 1, 1], &[0, 1]), &["pointers do not rise"]);
    assert_refused(csr(&[0, 1, 2], &[0, 2]), &["[1, 2] is outside"]);
    assert_refused(csr(&[0, 1, 2], &[0, -1]), &["[1, -1] is outside"]);
    assert_refused(csr(&[0, 2], &[0, 1]), &["do not fit"]);
}

#[test]
fn a_changed_byte_in_an_uncompressed_npz_graph_is_noticed() {
    let mut bytes = small_graph(&[("x", npy(&[4], b"1234"))]);
    let at = bytes.windows(4).rposition(|window| window == b"1234").unwrap();
    bytes[at] = b'9';
    assert_refused(bytes, &["\"x\"", "checksum"]);
}

#[test]
fn sizes_that_a_tiny_file_only_claims_are_refused() {
    let far_edge = ("edges", npy(&[1, 2], &[0_i64, 4_000_000_000]));
    assert_refused(npz(&[far_edge]), &["4000000001 nodes", "limit", "--edges"]);
    assert_refused(small_graph(&[vector("num_nodes", &[1 << 31])]), &["limit"]);
    let wide = [
        ("edges", npy(&[1, 2], &[0_i64, 1])),
        vector("attr_row", &[0]),
        vector("attr_col", &[0]),
        vector("attr_data", &[1]),
        vector("attr_shape", &[1000, 1_000_000]),
    ];
    assert_refused(npz(&wide), &["attr", "stored dense", "limit"]);
}

#[test]
fn a_pickle_that_would_not_fit_the_memory_is_refused_before_it_is_read() {
    let sandbox = Sandbox::new();
    let pickle_of_100_mib = [&b"\x80\x03B"[..], &(100_u32 << 20).to_le_bytes()].concat();
    sandbox.write("ind.big.graph", pickle_of_100_mib);
    sandbox.fails("import ind.big.graph --memory 300MiB --out data", 1, &["limit", "--memory"]);
}

#[test]
fn mangled_graph_files_never_cause_a_panic() {
    let sandbox = with_graph_files();
    let read = |name: &String| sandbox.read(&format!("graphs/{name}"));
    let samples: Vec<_> = sandbox.list("graphs").iter().map(read).collect();
    check(&samples, 400, fuzzing::graph_file);
}

#[test]
fn mangled_planetoid_files_never_cause_a_panic() {
    let mut sample = Vec::new();
    for part in fuzzing::PLANETOID_PARTS {
        let path = foreign(&format!("graph_files/planetoid/ind.papers.{part}"));
        sample.extend(fs::read(path).unwrap());
        sample.extend(fuzzing::PLANETOID_SEPARATOR);
    }
    check(&[sample], 400, fuzzing::planetoid);
}
