//! `predict`: formats, the user's ids, and newer graphs.

use std::collections::BTreeMap;

use graphmill_dataset::npy::{DATA_OFFSET, Dtype, Header};
use graphmill_testing::{Features, Papers, UserIds};
use parquet::file::reader::{FileReader, SerializedFileReader};
use parquet::record::Field;

use crate::sandbox::{Sandbox, assert_same_cells};

fn trained(papers: &Papers, flags: &str) -> Sandbox {
    let sandbox = Sandbox::with(papers);
    sandbox.ok(&format!("train data --epochs 10 --hidden 16 --out run {flags}"));
    sandbox
}

fn csv(sandbox: &Sandbox, flags: &str) -> Vec<Vec<String>> {
    sandbox.ok(&format!("predict run --out out.csv {flags}"));
    sandbox.table("out.csv")
}

pub fn parquet(sandbox: &Sandbox, flags: &str) -> Vec<Vec<String>> {
    sandbox.ok(&format!("predict run --out out.parquet {flags}"));
    let reader =
        SerializedFileReader::new(std::fs::File::open(sandbox.path("out.parquet")).unwrap())
            .unwrap();
    let columns = reader.metadata().file_metadata().schema_descr().columns();
    let cell = |(_, field): (&String, &Field)| match field {
        Field::Str(text) => text.clone(),
        Field::Double(number) => format!("{number:?}"),
        Field::Float(number) => format!("{number:?}"),
        Field::Null => String::new(),
        other => other.to_string(),
    };
    let rows = reader
        .get_row_iter(None)
        .unwrap()
        .map(|row| row.unwrap().get_column_iter().map(cell).collect());
    [columns.iter().map(|it| it.name().to_owned()).collect()].into_iter().chain(rows).collect()
}

fn npy<T: bytemuck::Pod>(sandbox: &Sandbox, flags: &str, dtype: Dtype, shape: &[u64]) -> Vec<T> {
    sandbox.ok(&format!("predict run --out out.npy {flags}"));
    let bytes = sandbox.read("out.npy");
    let header = Header::read(&bytes[..], bytes.len() as u64).unwrap();
    assert_eq!((header.dtype, &header.shape[..]), (dtype, shape));
    bytemuck::pod_collect_to_vec(&bytes[DATA_OFFSET..])
}

fn numbers(rows: &[Vec<String>], first_column: usize) -> Vec<f32> {
    rows[1..]
        .iter()
        .flat_map(|row| &row[first_column..])
        .map(|cell| cell.parse().unwrap())
        .collect()
}

fn by_id(rows: Vec<Vec<String>>) -> BTreeMap<String, Vec<String>> {
    rows.into_iter().map(|row| (row[0].clone(), row)).collect()
}

#[test]
fn the_three_formats_agree_with_each_other_and_with_evaluate() {
    let papers = Papers::new(300);
    let sandbox = trained(&papers, "--lr 0.003");
    let rows = csv(&sandbox, "--probabilities");
    assert_eq!(rows[0], ["id", "prediction", "confidence", "split", "p_0", "p_1", "p_2"]);
    for (row, probabilities) in rows[1..].iter().zip(numbers(&rows, 4).chunks(3)) {
        assert!((probabilities.iter().sum::<f32>() - 1.0).abs() < 1e-6);
        assert_eq!(row[2], row[4 + row[1].parse::<usize>().unwrap()]);
        assert_eq!(row[2].parse(), Ok(probabilities.iter().copied().fold(0.0, f32::max)));
    }
    let test: Vec<_> = rows.iter().filter(|row| row[3] == "test").collect();
    let right =
        test.iter().filter(|row| row[1] == papers.class(row[0].parse().unwrap()).to_string());
    assert_eq!(right.count() as f64 / test.len() as f64, sandbox.ok("evaluate run").test_score());

    assert_eq!(parquet(&sandbox, "--probabilities"), rows);
    assert_eq!(parquet(&sandbox, ""), csv(&sandbox, ""));
    assert_eq!(npy::<f32>(&sandbox, "--probabilities", Dtype::F32, &[300, 3]), numbers(&rows, 4));
    let labels: Vec<i64> = rows[1..].iter().map(|row| row[1].parse().unwrap()).collect();
    assert_eq!(npy::<i64>(&sandbox, "", Dtype::I64, &[300]), labels);
}

#[test]
fn embeddings_are_the_input_of_the_last_layer() {
    // The last layer then has no neighbour term.
    let sandbox = trained(&Papers::new(300), "--num-neighbors 0,10");
    let rows = csv(&sandbox, "--embeddings");
    assert_eq!((&rows[0][..3], rows[0].len()), (&["id", "split", "e_0"].map(String::from)[..], 18));
    assert_eq!(parquet(&sandbox, "--embeddings"), rows);
    let embeddings: Vec<f32> = npy(&sandbox, "--embeddings", Dtype::F32, &[300, 16]);
    assert_eq!(embeddings, numbers(&rows, 2));

    let weights = sandbox.weights("run");
    let (weight, bias) = (&weights["convs.1.lin_r.weight"].1, &weights["convs.1.lin_l.bias"].1);
    for (embedding, found) in
        embeddings.chunks(16).zip(numbers(&csv(&sandbox, "--probabilities"), 4).chunks(3))
    {
        let logit = |class: usize| {
            bias[class]
                + embedding.iter().zip(&weight[class * 16..]).map(|(a, b)| a * b).sum::<f32>()
        };
        assert!(((found[1] / found[0]).ln() - (logit(1) - logit(0))).abs() < 1e-4);
    }
}

#[test]
fn the_row_keyed_30_is_node_30s() {
    let plain = Papers { classes: 2, ..Papers::new(3) };
    let sandbox = trained(&plain, "--eval-every 0");
    let by_position = csv(&sandbox, "--probabilities");
    sandbox.add("named", &Papers { ids: UserIds::Integers(vec![30, 10, 20]), ..plain });
    let rows = csv(&sandbox, "--probabilities --data named");
    assert_ne!(rows[1][1..], rows[2][1..]);
    for (at, id) in (1..).zip(["30", "10", "20"]) {
        assert_eq!((&*rows[at][0], &rows[at][1..]), (id, &by_position[at][1..]));
    }
    sandbox.ok("predict run --data named --out out.npy").says("out.npy.ids.csv");
    assert_eq!(sandbox.text("out.npy.ids.csv"), "id\n30\n10\n20\n");

    for text in [
        "20\n30\n30\n",
        "\u{feff}ID\r\n\r\n 20 \r\n\"30\"\r\n30.0",
        "name;id\nx;20\ny;30\nz;30\n;\n",
    ] {
        sandbox.write("ids.txt", text);
        let chosen = csv(&sandbox, "--probabilities --data named --ids ids.txt");
        assert_same_cells(&chosen.concat(), &[0, 3, 1, 1].map(|at| rows[at].clone()).concat());
    }
}

#[test]
fn wrong_ids_and_places_are_refused_and_lose_nothing() {
    let sandbox = trained(&Papers::new(8), "");
    sandbox.write("out.csv", "earlier");
    for (text, causes) in [
        ("1\n\n9\n", ["line 3", "\"9\": the ids run from 0 to 7"]),
        ("id\r\n1\r\n-1\r\n", ["line 3", "\"-1\": the ids run from 0 to 7"]),
        ("1,2,3\n", ["line 1", "one id per line"]),
        ("\n", ["ids.csv", "no id"]),
    ] {
        sandbox.write("ids.csv", text);
        sandbox.fails("predict run --out out.csv --ids ids.csv", 1, &causes);
    }
    assert_eq!(sandbox.text("out.csv"), "earlier");
    sandbox.fails("predict run --out out.xlsx", 2, &[".csv, .parquet or .npy"]);
    sandbox.fails("predict run --out ids.csv --ids ids.csv", 2, &["is an input"]);
    sandbox.fails("predict run --out data/labels.npy", 2, &["is an input"]);
    sandbox.fails("predict run --out nowhere/out.csv", 1, &["no such folder"]);
    sandbox.fails("predict data --out out.csv", 1, &["not a run"]);
}

#[test]
fn formulas_stay_text_in_csv_and_exact_in_parquet() {
    let ids = ["=cmd()", "-5", "a,\"b\"\nc", "@x", "007", "é"];
    let class_names = Some(["+yes", "-1", "no"].map(String::from).into());
    let all = ids.map(String::from).into_iter().chain((6..60).map(|at| format!("p{at}")));
    let sandbox =
        trained(&Papers { ids: UserIds::Texts(all.collect()), class_names, ..Papers::new(60) }, "");
    let (escaped, exact) = (csv(&sandbox, "--probabilities"), parquet(&sandbox, "--probabilities"));
    let column = |rows: &[Vec<String>], at: usize| {
        rows[1..].iter().map(|row| row[at].clone()).collect::<Vec<_>>()
    };
    assert_eq!(column(&exact, 0)[..6], ids);
    assert_eq!(column(&escaped, 0)[..6], ["'=cmd()", "-5", "a,\"b\"\nc", "'@x", "007", "é"]);
    assert_eq!(escaped[0][4..], ["p_+yes", "p_-1", "p_no"]);
    let labels = column(&exact, 1);
    assert!(labels.contains(&"+yes".into()) && labels.contains(&"-1".into()), "{labels:?}");
    assert_eq!(
        column(&escaped, 1),
        labels.iter().map(|it| it.replace("+yes", "'+yes")).collect::<Vec<_>>()
    );

    sandbox.write("ids.csv", sandbox.read("out.csv"));
    assert_eq!(csv(&sandbox, "--probabilities --ids ids.csv"), escaped);
}

#[test]
fn several_labels_are_joined_in_tables_and_flags_in_arrays() {
    let sandbox =
        trained(&Papers { multilabel: true, ..Papers::new(300) }, "--lr 0.05 --batch-size 32");
    let rows = csv(&sandbox, "");
    let right = (0..300).filter(|paper| rows[paper + 1][1] == ["0;3", "1", "2;3"][paper % 3]);
    assert!(right.count() > 270);
    assert_eq!(parquet(&sandbox, ""), rows);
    for (flags, row) in npy::<i8>(&sandbox, "", Dtype::I8, &[300, 4]).chunks(4).zip(&rows[1..]) {
        let labels: Vec<_> = (0..4).filter(|&at| flags[at] == 1).map(|at| at.to_string()).collect();
        assert_eq!(labels.join(";"), row[1]);
    }
}

/// The same papers, reversed and unlabelled, with 100 new ones that cite nothing.
fn newer(papers: &Papers) -> Papers {
    let order: Vec<u32> = (0..400).rev().collect();
    Papers {
        ids: UserIds::Texts(order.iter().map(|it| format!("p{it}")).collect()),
        order,
        labelled: false,
        ..papers.clone()
    }
}

#[test]
fn on_a_newer_graph_old_nodes_keep_their_scores() {
    let ids = UserIds::Texts((0..300).map(|it| format!("p{it}")).collect());
    for (features, typed) in [(Features::Raw, true), (Features::None, false)] {
        let papers = Papers { features, typed, ids: ids.clone(), ..Papers::new(300) };
        let sandbox = trained(&papers, "");
        sandbox.add("newer", &newer(&papers));
        let (old, new) = (
            by_id(csv(&sandbox, "--probabilities")),
            by_id(csv(&sandbox, "--probabilities --data newer")),
        );
        assert_eq!(new.len(), 401);
        for (id, row) in old.iter().filter(|(id, _)| *id != "id") {
            assert_same_cells(&new[id][4..], &row[4..]);
            assert_eq!(new[id][3], "");
        }
        let notes = sandbox.ok("predict run --data newer --out out.csv").notes;
        let counted =
            "100 of the 400 'paper' ids were not seen in training, and get the mean embedding";
        assert_eq!(notes.contains(counted), features == Features::None, "{notes}");
        sandbox.fails("evaluate run --data newer", 1, &["no labels"]);
    }
}

#[test]
fn a_graph_of_another_shape_is_refused() {
    let sandbox = trained(&Papers::new(60), "");
    for (papers, cause) in [
        (
            Papers { features: Features::OneHot, ..Papers::new(60) },
            "30 features, and the model was trained on 12",
        ),
        (Papers { typed: true, ..Papers::new(60) }, "node types"),
        (Papers { classes: 4, ..Papers::new(60) }, "4 classes, and the model has 3"),
    ] {
        sandbox.add("other", &papers);
        sandbox.fails("evaluate run --data other", 1, &[cause]);
    }
}
