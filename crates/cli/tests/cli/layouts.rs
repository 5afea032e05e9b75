//! One graph, as each library saves it (`tests/foreign/write.py`).

use std::fs;

use graphmill_dataset::Dataset;
use graphmill_dataset::npy::Dtype;

use crate::graphs::*;
use crate::sandbox::Sandbox;

const CLASSES: [i32; 12] = [0, 1, 2, 0, 1, 2, 0, 1, 2, 0, 1, 2];
const SPLITS: [&[u32]; 3] = [&[0, 1, 2, 3, 4, 5, 6], &[7, 8], &[9, 10, 11]];

fn sorted(edges: impl Iterator<Item = (u32, u32)>) -> Vec<(u32, u32)> {
    let mut edges: Vec<_> = edges.collect();
    edges.sort();
    edges
}

fn writes() -> Vec<(u32, u32)> {
    sorted((0..12).map(|paper| (paper % 5, paper)))
}

#[track_caller]
fn assert_papers(dataset: &Dataset, cites: &str) {
    let name = cites.split(':').next().unwrap();
    let papers = dataset.node_types().iter().position(|it| it.name == name).unwrap();
    for (node, it) in (0..12).map(|node| (node, node as f32)) {
        assert_eq!(row(dataset, papers, node)[..3], [it, it / 2.0, 1.0 - it]);
    }
    assert_eq!(
        edges(dataset, cites),
        sorted((0..12).flat_map(|it| [(it, (it + 1) % 12), (it, (it + 5) % 12)]))
    );
}

#[test]
fn folders_of_graphbolt_pyg_and_dgl_are_taken_as_stored() {
    let sandbox = with_foreign_files();
    for kind in ["plain", "typed"] {
        sandbox.copy_in(
            &foreign(&format!("graphbolt-{kind}/preprocessed")),
            &format!("only-{kind}/preprocessed"),
        );
    }
    let plain = ["graphbolt-plain", "only-plain", "pyg-plain", "pyg-plain/g-partitions"];
    let typed =
        ["graphbolt-typed", "graphbolt-typed/preprocessed", "only-typed", "pyg-typed", "dgl-csv"];
    for source in plain.into_iter().chain(typed) {
        let dataset = imported(&sandbox, source);
        assert_eq!((classes(&dataset), splits(&dataset)), (&CLASSES[..], SPLITS), "{source}");
        if plain.contains(&source) {
            assert_papers(&dataset, "node:to:node");
        } else {
            assert_papers(&dataset, "paper:cites:paper");
            assert_eq!(edges(&dataset, "author:writes:paper"), writes(), "{source}");
            assert!(dataset.node_types().iter().any(|it| (
                &*it.name,
                it.count,
                it.features.is_none()
            ) == ("author", 5, true)));
        }
        sandbox.ok(&format!("train {source} --epochs 1"));
    }
}

#[test]
fn ogb_s_binary_layout_has_deflated_arrays_and_nan_labels() {
    let dataset = imported(&with_foreign_files(), "ogb-binary.zip --directed");
    assert_papers(&dataset, "node:to:node");
    assert_eq!((&classes(&dataset)[9..], splits(&dataset)), (&[0, 1, -1][..], SPLITS));
}

#[test]
fn mag240m_hides_its_test_labels() {
    let sandbox = with_foreign_files();
    let dataset = imported(&sandbox, "mag240m_kddcup2021 --directed");
    assert_papers(&dataset, "paper:cites:paper");
    assert_eq!(edges(&dataset, "author:writes:paper"), writes());
    assert_eq!(dataset.node_types()[0].features.as_ref().unwrap().dtype(), Dtype::F16);
    assert_eq!((dataset.task().unwrap().classes, splits(&dataset)), (153, SPLITS));
    let printed = sandbox.ok("train mag240m_kddcup2021 --recipe rgcn --hidden 8 --epochs 1");
    assert!(printed.last()["valid"].is_number() && printed.last()["test"].is_null());
}

#[test]
fn igb_with_and_without_headers() {
    let sandbox = with_foreign_files();
    let dataset = imported(&sandbox, "igb_heterogeneous_tiny.tar.gz --directed");
    assert_papers(&dataset, "paper:cites:paper");
    assert_eq!((classes(&dataset), splits(&dataset).map(<[u32]>::len)), (&CLASSES[..], [6, 3, 3]));
    let dataset = imported(&sandbox, "igb_heterogeneous_tiny.tar.gz --label 2K");
    assert_eq!(edges(&dataset, "author:rev_written_by:paper"), writes());
    assert_eq!((dataset.task().unwrap().classes, classes(&dataset)[11]), (2983, 2200));

    let features: Vec<f32> = (0..2048).map(|it| it as f32).collect();
    let path = |name| format!("igb/large/processed/paper{name}.npy");
    sandbox.write(&path("/node_feat"), bytemuck::cast_slice(&features));
    sandbox.write(&path("__cites__paper/edge_index"), npy(&[1, 2], &[0_i64, 1]));
    for labels in
        [bytemuck::cast_slice(&[4.0_f32, 18.0]), bytemuck::cast_slice::<i64, u8>(&[4, 18])]
    {
        sandbox.write(&path("/node_label_19"), labels);
        let dataset = imported(&sandbox, "igb");
        assert_eq!((classes(&dataset), &*row(&dataset, 0, 1)), (&[4, 18][..], &features[1024..]));
    }
    sandbox.write(&path("/node_feat"), bytemuck::cast_slice(&features[1..]));
    sandbox.fails("import igb --out data", 1, &["node_feat.npy", "cut short"]);
}

#[test]
fn a_layout_can_be_split_anew() {
    let sandbox = with_foreign_files();
    // The years fall as the ids rise.
    let latest_first: [&[u32]; 3] = [&[6, 7, 8, 9, 10, 11], &[3, 4, 5], &[0, 1, 2]];
    assert_eq!(
        splits(&imported(&sandbox, "graphbolt-typed --split-by year --split-ratio 0.5,0.25,0.25")),
        latest_first
    );
    assert_eq!(splits(&imported(&sandbox, "ogb-binary.zip --split-by year"))[2], [0, 1]);
    assert_eq!(
        splits(&imported(&sandbox, "pyg-plain --split-ratio 0.25,0.25,0.5")).map(<[u32]>::len),
        [3, 3, 6]
    );
    for (flag, cause) in [
        ("--seed 1", "stored split"),
        ("--split-by age", "no such column"),
        ("--like data", "not tables"),
    ] {
        sandbox.fails(&format!("import pyg-plain {flag} --out other"), 2, &[cause]);
    }
}

#[test]
fn ogb_s_facts_are_built_in() {
    let sandbox = Sandbox::new();
    for folder in ["ogbn_products", "proteins"] {
        let mut files = vec![
            ("raw/num-node-list", "3\n"),
            ("raw/edge", "0,1\n1,0\n2,2\n"),
            ("split/mine/train", "1\n"),
        ];
        files.extend([
            ("split/sales_ranking/train", "0\n"),
            ("split/sales_ranking/valid", "1\n"),
            ("split/sales_ranking/test", "2\n"),
        ]);
        files.extend(match folder {
            "proteins" => {
                [("raw/edge-feat", "1,0\n3,0\n5,1\n"), ("raw/node-label", "0,1\n1,1\n0,0\n")]
            }
            _ => [("raw/node-feat", "1\n2\n3\n"), ("raw/node-label", "0\n1\n0\n")],
        });
        files
            .iter()
            .for_each(|(name, text)| sandbox.write(&format!("{folder}/{name}.csv.gz"), gzip(text)));
    }
    let dataset = imported(&sandbox, "ogbn_products");
    assert_eq!(lists(&dataset, 0), [[1, 1], [0, 0], [2, 2]]);
    assert_eq!((dataset.task().unwrap().classes, splits(&dataset)[0]), (47, &[0][..]));
    assert_eq!(sandbox.ok("train ogbn_products --epochs 1").last()["metric"], "accuracy");
    sandbox.fails(
        "import ogbn_products --directed --out data",
        2,
        &["ogbn-products is undirected"],
    );

    sandbox.write("proteins/RELEASE_v1.txt", "");
    let dataset = imported(&sandbox, "proteins --split-name sales_ranking");
    assert_eq!([0, 2].map(|node| row(&dataset, 0, node)), [[2.0, 0.0], [5.0, 1.0]]);
    assert_eq!(sandbox.ok("train data --epochs 1").last()["metric"], "roc-auc");
}

#[test]
fn every_container_of_an_array_gives_the_same_features() {
    let sandbox = with_foreign_files();
    for name in sandbox.list("arrays") {
        let words = format!("--edges dgl-csv/cites.csv --node-features arrays/{name} --directed");
        assert_papers(&imported(&sandbox, &words), "node:to:node");
    }
}

#[test]
fn nothing_in_a_torch_file_is_run() {
    let sandbox = with_foreign_files();
    let import =
        |file| format!("import --edges dgl-csv/cites.csv --node-features {file} --out data");
    sandbox.fails(&import("trap.pt"), 1, &["trap.pt", "mkdir", "not run"]);
    assert!(!sandbox.path("executed").exists());
    sandbox.fails(&import("state.pt"), 1, &["state.pt", "expected a tensor"]);
    sandbox.write("deep.pt", [&[0x80, 2][..], &[b'('; 100_000]].concat());
    sandbox.fails(&import("deep.pt"), 1, &["limit of 64 levels"]);
    sandbox.write("long.pt", b"\x80\x02B\xff\xff\xff\x7f");
    sandbox.fails(&import("long.pt"), 1, &["limit of 256 MiB"]);
}

#[test]
fn parquet_files_and_folders() {
    let sandbox = with_foreign_files();
    sandbox.write("nodes.parquet.gz", gzip(sandbox.read("parquet/nodes.parquet")));
    for nodes in ["parquet/nodes.parquet", "nodes.parquet.gz", "parquet/nodes"] {
        let dataset = imported(
            &sandbox,
            &format!("--nodes {nodes} --edges parquet/edges.parquet --split-by born"),
        );
        let node = |paper: u64| {
            ids(&dataset, 0).iter().position(|it| *it == ((1 << 63) + paper).to_string()).unwrap()
                as u32
        };
        // x, price, seen, paid, shape.height, and the colours blue and red.
        assert_eq!(
            row(&dataset, 0, node(1)),
            [1.0, 0.5, 0.0, -1.25, 17897.5, 0.0, 0.5, 0.0, 1.0],
            "{nodes}"
        );
        assert_eq!(row(&dataset, 0, node(3))[3], -0.75 / 11.0);
        assert_eq!(splits(&dataset)[2], [node(0), node(1)]);
        assert_eq!(dataset.task().unwrap().class_names.as_ref().unwrap(), &["a", "b", "c"]);
        assert!(lists(&dataset, 0)[node(5) as usize].contains(&node(0)));
    }
    sandbox.write("cut.parquet", &sandbox.read("parquet/edges.parquet")[..2000]);
    sandbox.fails("import --edges cut.parquet --out data", 1, &["cut.parquet"]);
}

#[test]
fn features_can_be_halved_or_linked() {
    let sandbox = with_foreign_files();
    let copied = imported(&sandbox, "mag240m_kddcup2021").fingerprint();
    assert_eq!(imported(&sandbox, "mag240m_kddcup2021 --link").fingerprint(), copied);
    assert!(!sandbox.list("data").iter().any(|name| name.contains("features")));
    sandbox.ok("train data --epochs 1");
    fs::remove_file(sandbox.path("mag240m_kddcup2021/processed/paper/node_feat.npy")).unwrap();
    sandbox.fails("train data", 1, &["node_feat.npy", "links to this file", "missing"]);

    for (name, dtype) in [("f16", Dtype::F16), ("bf16", Dtype::Bf16)] {
        let dataset = imported(&sandbox, &format!("graphbolt-plain --feature-dtype {name}"));
        assert_eq!(dataset.node_types()[0].features.as_ref().unwrap().dtype(), dtype);
        assert_papers(&dataset, "node:to:node");
    }
    let import = "import --edges dgl-csv/cites.csv --out data --node-features";
    sandbox.fails(&format!("{import} arrays/columns.npy --link"), 2, &["--link", "C order"]);
    sandbox.write("big.npy", npy(&[12], &[7e4_f32; 12]));
    sandbox.fails(&format!("{import} big.npy --feature-dtype f16"), 1, &["70000", "too large"]);
}
