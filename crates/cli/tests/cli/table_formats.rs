//! The files that a table comes in: Parquet, JSON Lines, folders, packed files and pipes.
//! `foreign/write_tables.py` writes those that are read from `tables/`.

use std::io::{Cursor, Write};
use std::process::Stdio;

use graphmill_dataset::Dataset;
use zip::write::SimpleFileOptions;

use crate::graphs::{foreign, gzip, ids, imported, lists, npy, row};
use crate::sandbox::{PROGRAM, Sandbox};
use crate::tables::{BOTH, EDGES, NODES, refuses, with_tables};

/// The neighbours of each node, when 1, 2 and 3 point at each other in a ring.
const TRIANGLE: [[u32; 1]; 3] = [[2], [0], [1]];
const FIRST_COMMIT: &str = "delta/_delta_log/00000000000000000000.json";

/// With the written tables, and an edge between the nodes 0 and 1 in `edges`.
fn with_written_tables() -> Sandbox {
    let sandbox = with_tables("", "0,1\n");
    sandbox.copy_in(&foreign("tables"), ".");
    sandbox
}

fn features(dataset: &Dataset) -> Vec<Vec<f32>> {
    (0..dataset.node_types()[0].count).map(|node| row(dataset, 0, node)).collect()
}

fn zstd(bytes: impl AsRef<[u8]>) -> Vec<u8> {
    zstd::encode_all(bytes.as_ref(), 0).unwrap()
}

fn zip(members: &[(&str, &[u8])]) -> Vec<u8> {
    let mut writer = zip::ZipWriter::new(Cursor::new(Vec::new()));
    for (name, bytes) in members {
        writer.start_file(*name, SimpleFileOptions::default()).unwrap();
        writer.write_all(bytes).unwrap();
    }
    writer.finish().unwrap().into_inner()
}

#[test]
fn a_range_index_in_the_footer_is_a_column_that_numbers_do_not_count() {
    let sandbox = with_written_tables();
    let dataset = imported(&sandbox, "--nodes range-index.parquet --edges edges --label -1");
    assert_eq!(ids(&dataset, 0), ["0", "1", "2", "3"]);
    assert_eq!(dataset.task().unwrap().class_names.as_ref().unwrap(), &["a", "b"]);
    sandbox.write("edges", "16,10\n");
    let dataset = imported(&sandbox, "--nodes falling-index.parquet --edges edges --id person");
    assert_eq!(ids(&dataset, 0), ["16", "14", "12", "10"]);
    refuses(&sandbox, "--nodes stale-index.parquet --edges edges", 1, &["index", "other rows"]);
}

#[test]
fn the_index_of_a_pandas_frame_is_the_id_whatever_its_name() {
    let sandbox = with_written_tables();
    for (name, expected) in
        [("falling", ["16", "14", "12", "10"]), ("stored", ["w", "x", "y", "z"])]
    {
        sandbox.write("edges", format!("src,dst\n{},{}\n", expected[0], expected[1]));
        let dataset = imported(&sandbox, &format!("--nodes {name}-index.parquet --edges edges"));
        assert_eq!(ids(&dataset, 0), expected);
    }
}

#[test]
fn the_index_of_a_pandas_frame_is_no_end_of_an_edge() {
    let dataset = imported(&with_written_tables(), "--edges sliced-edges.parquet --directed");
    assert_eq!(lists(&dataset, 0), TRIANGLE);
}

#[test]
fn integer_categories_of_pandas_are_categories() {
    let words = "--nodes pandas-types.parquet --edges edges --ignore wait,single,tags";
    let dataset = imported(&with_written_tables(), words);
    assert_eq!(features(&dataset), [[0.0, 1.0], [1.0, 0.0], [1.0, 0.0], [0.0, 1.0]]);
}

#[test]
fn durations_of_pandas_polars_and_spark_are_seconds() {
    let sandbox = with_written_tables();
    for name in ["pandas-types", "polars-durations", "spark"] {
        let words = format!("--nodes {name}.parquet --edges edges --features wait");
        assert_eq!(features(&imported(&sandbox, &words)), [[90.0], [1.5], [86_400.0], [3.0]]);
    }
}

#[test]
fn durations_of_whole_seconds_are_not_taken_for_keys() {
    let dataset = imported(&with_written_tables(), "--nodes long-durations.parquet --edges edges");
    assert_eq!(features(&dataset), [[172_800.0], [259_200.0], [432_000.0], [604_800.0]]);
}

#[test]
fn a_list_of_text_is_a_cell_that_holds_a_json_array() {
    let sandbox = with_written_tables();
    // The ids show a cell as it is. The third row has no list at all.
    refuses(
        &sandbox,
        "--nodes pandas-types.parquet --edges edges --id tags",
        1,
        &["row 3", "empty"],
    );
    let words = "--src id --dst tags --unknown-nodes skip";
    let expected = [r#"["a","b\"c"]"#, "[]", r#"["a"]"#];
    sandbox.write(
        "lines",
        r#"{"id":0,"tags":["a","b\"c"]}
           {"id":1,"tags":[]}
           {"id":3,"tags":["a",null]}"#,
    );
    for table in ["pandas-types.parquet", "lines"] {
        let mut found = ids(&imported(&sandbox, &format!("--edges {table} {words}")), 0);
        found.retain(|id| id.starts_with('['));
        assert_eq!(found, expected, "{table}");
    }
}

#[test]
fn the_last_day_of_9999_is_a_date() {
    let sandbox = with_written_tables();
    let expected = [[1.0, 1.75], [2_932_896.0, 2_932_896.0 + 0.75]];
    let dataset = imported(&sandbox, "--nodes far-dates.parquet --edges edges");
    assert_eq!(features(&dataset)[..2], expected);
    let text =
        "id,day,moment\n0,1970-01-02,1970-01-02 18:00\n1,9999-12-31,9999-12-31T20:00+02:00\n";
    sandbox.write("nodes", text);
    assert_eq!(features(&imported(&sandbox, "--nodes nodes --edges edges")), expected);
}

#[test]
fn dense_and_sparse_vectors_of_spark_are_lists_of_numbers() {
    let sandbox = with_written_tables();
    let dataset = imported(&sandbox, "--nodes spark.parquet --edges edges --ignore wait");
    // The last vector is missing, and gets the means.
    assert_eq!(features(&dataset), [[1.0, 0.0, 6.0], [2.0, 3.0, 0.0], [0.0; 3], [1.0, 1.0, 2.0]]);
    let causes = ["row 1", "'features'", "index 3", "3 items"];
    refuses(&sandbox, "--nodes spark-bad-index.parquet --edges edges", 1, &causes);
}

#[test]
fn a_column_in_both_the_files_and_the_folder_names_is_one_column() {
    let sandbox = with_written_tables();
    let expected = [[0.5, 1.0, 0.0], [1.5, 1.0, 0.0], [2.5, 0.0, 1.0], [3.5, 0.0, 1.0]];
    assert_eq!(features(&imported(&sandbox, "--nodes polars-hive --edges edges")), expected);
    sandbox.write("text/kind=a/0.csv", "id,score,kind\n0,0.5,a\n1,1.5,a\n");
    sandbox.write("text/kind=b/0.csv", "id,score,kind\n2,2.5,b\n3,3.5,b\n");
    assert_eq!(features(&imported(&sandbox, "--nodes text --edges edges")), expected);
}

#[test]
fn parquet_under_brotli_is_read() {
    let dataset = imported(&with_written_tables(), "--edges brotli.parquet --directed");
    assert_eq!(lists(&dataset, 0), TRIANGLE);
}

#[test]
fn a_parquet_page_whose_checksum_is_wrong_is_an_error() {
    let sandbox = with_written_tables();
    assert_eq!(
        ids(&imported(&sandbox, "--edges checksums.parquet"), 0),
        ["left", "right", "middle"]
    );
    let mut bytes = sandbox.read("checksums.parquet");
    let at = bytes.windows(6).position(|it| it == b"middle").unwrap();
    bytes[at] = b'f';
    sandbox.write("checksums.parquet", bytes);
    refuses(&sandbox, "--edges checksums.parquet", 1, &["checksum mismatch"]);
}

#[test]
fn the_deleted_rows_of_a_delta_table_stay_deleted() {
    let sandbox = with_written_tables();
    sandbox.copy_in(&foreign("tables/delta"), "warehouse/links");
    for table in ["delta", "delta/place=a%20b", "warehouse"] {
        let dataset = imported(&sandbox, &format!("--edges {table} --directed"));
        assert_eq!(lists(&dataset, 0), TRIANGLE, "{table}");
    }
}

#[test]
fn a_delta_table_of_several_files_has_no_order_for_an_array_and_one_set_of_columns() {
    let sandbox = with_written_tables();
    let log = r#"{"add":{"path":"a.parquet"}}
                 {"add":{"path":"b.parquet"}}"#;
    sandbox.write("lake/_delta_log/00000000000000000000.json", log);
    sandbox.write("lake/a.parquet", sandbox.read("stored-index.parquet"));
    sandbox.write("lake/b.parquet", sandbox.read("named-indexes.parquet"));
    refuses(&sandbox, "--nodes lake --edges edges", 1, &["different columns", "write_parquet"]);

    sandbox.write("lake/b.parquet", sandbox.read("stored-index.parquet"));
    sandbox.write("side.npy", npy(&[8], &[1_f32; 8]));
    let words = "--nodes lake --edges edges --keep-first --node-features side.npy";
    refuses(&sandbox, words, 1, &["have no order", "a table with the ids"]);
}

#[test]
fn an_index_of_times_or_of_several_levels_is_neither_the_id_nor_passed_over() {
    let sandbox = with_written_tables();
    let dataset = imported(&sandbox, "--nodes time-index.parquet --edges edges");
    assert_eq!(ids(&dataset, 0), ["0", "1"]);
    refuses(&sandbox, "--edges named-indexes.parquet", 2, &["--src and --dst"]);
}

#[test]
fn a_delta_table_whose_files_are_not_its_rows_is_refused_with_a_way_to_export_it() {
    for (action, cause) in [
        (r#"{"add":{"path":"place=c/x","deletionVector":{"cardinality":1}}}"#, "deletion vectors"),
        (r#"{"add":{"path":"place=c/gone.parquet"}}"#, "gone.parquet"),
        (r#"{"add":{"path":"s3://bucket/place=c/x"}}"#, "other places"),
        (r#"{"add":{"path":"Ab/x"}}"#, "partitions"),
        (r#"{"metaData":{"configuration":{"delta.columnMapping.mode":"name"}}}"#, "other names"),
        (r#"{"protocol":{"minReaderVersion":3,"readerFeatures":["novel"]}}"#, "novel"),
    ] {
        let sandbox = with_written_tables();
        sandbox.write("delta/_delta_log/00000000000000000002.json", action);
        refuses(&sandbox, "--edges delta", 1, &["Delta", cause, "write_parquet"]);
    }
    let sandbox = with_written_tables();
    std::fs::remove_file(sandbox.path(FIRST_COMMIT)).unwrap();
    refuses(&sandbox, "--edges delta", 1, &["every commit", "write_parquet"]);
}

#[test]
fn iceberg_and_hudi_tables_are_refused_with_a_way_to_export_them() {
    let sandbox = with_written_tables();
    for name in ["iceberg/data/0.parquet", "hudi/day=1/0.parquet"] {
        sandbox.write(name, sandbox.read("brotli.parquet"));
    }
    sandbox.write("iceberg/metadata/00001-a.metadata.json", "{}");
    sandbox.write("hudi/.hoodie/hoodie.properties", "");
    for (table, name) in [
        ("iceberg", "Iceberg"),
        ("iceberg/data", "Iceberg"),
        ("hudi", "Hudi"),
        ("hudi/day=1", "Hudi"),
    ] {
        refuses(&sandbox, &format!("--edges {table}"), 1, &[name, "write.parquet"]);
    }
}

#[test]
fn json_lines_give_the_same_data_set_as_csv() {
    let expected = imported(&with_tables(NODES, EDGES), BOTH).fingerprint();
    let nodes = r#"
        {"id": "007", "name": "Ann Lee", "age": 30, "city": "Oslo", "score": 1.5, "churned": "yes"}
        {"churned": "no", "id": "b 2", "name": "Bo Wu", "city": "Rome", "score": -2.25}

        {"id": "=c", "name": "Cy Ito", "age": 50.0, "city": "Oslo", "score": 5e-1, "churned": "yes"}
        {"id": "d\u00e9", "name": "Di Roy", "age": 40, "city": null, "score": 4, "churned": NaN}
        {"id": "e", "name": "Ed Fox", "age": 40, "city": "Rome", "score": 1, "churned": "no"}"#;
    let edges = r#"{"src":"007","dst":"b 2"}
        {"dst":"dé","src":"=c"}
        {"src":"e","dst":"007"}"#;
    type Way = fn(&str) -> Vec<u8>;
    let ways: [Way; 3] = [
        |text| text.into(),
        |text| gzip(text),
        |text| format!("\u{feff}{}", text.replace('\n', "\r\n")).into(),
    ];
    for save in ways {
        let sandbox = with_tables(save(nodes), save(edges));
        assert_eq!(imported(&sandbox, BOTH).fingerprint(), expected);
    }
}

#[test]
fn json_lines_keep_big_ids_nested_objects_and_keys_that_come_late() {
    let big = ["9007199254740993", "18446744073709551615", "-123456789012345678901234567890"];
    let sandbox = with_tables("", format!("{{\"src\":{},\"dst\":{}}}\n", big[0], big[2]));
    let first = format!(r#"{{"id":{},"size":null,"x":[1,2.5]}}"#, big[0]);
    let second = format!(r#"{{"id":{},"size":{{"height":1.5}},"x":[3,4]}}"#, big[1]);
    let third = format!(r#"{{"id":{},"size":{{"height":2.5}},"x":[true,0],"paid":true}}"#, big[2]);
    sandbox.write("parts/0.jsonl", format!("{first}\n{second}\n"));
    sandbox.write("parts/1.jsonl", "");
    sandbox.write("parts/2.jsonl", third);
    let words = "--nodes parts --edges edges --features x,size.height,paid";
    let dataset = imported(&sandbox, words);
    assert_eq!(ids(&dataset, 0), big);
    assert_eq!(
        features(&dataset),
        [[1.0, 2.5, 2.0, 1.0], [3.0, 4.0, 1.5, 1.0], [1.0, 0.0, 2.5, 1.0]]
    );
    refuses(&sandbox, &format!("{words} --ignore size"), 2, &["no such column"]);
    sandbox.write("parts/3.csv", "id,x\n1,2\n");
    refuses(&sandbox, words, 1, &["3.csv", "JSON Lines"]);
}

#[test]
fn a_bad_line_of_json_is_named_however_far_down_it_is() {
    let padding = " ".repeat(1000);
    let rows: String =
        (0..5000).map(|it| format!("{{\"src\":{it},\"dst\":0}}{padding}\n")).collect();
    let dataset = imported(&with_tables("", &rows), "--edges edges");
    assert_eq!(dataset.node_types()[0].count, 5000);
    for (last, cause) in [
        (r#"{"src":1,"dst":"#, "not valid JSON"),
        ("[1,2]", "not an object"),
        (r#"{"src":1}"#, "is empty"),
    ] {
        refuses(
            &with_tables("", format!("{rows}{last}\n")),
            "--edges edges",
            1,
            &["line 5001", cause],
        );
    }
}

#[test]
fn json_lines_past_a_limit_are_refused() {
    let with_own_key = |row: usize| format!("{{\"src\":1,\"dst\":2,\"key{row}\":1}}\n");
    let cases = [
        ((0..20_000).map(with_own_key).collect(), "limit of 16384 keys"),
        ((0..5000).map(with_own_key).collect(), "less than one in 256"),
        (format!("{{\"src\":\"{}\"}}\n", "a".repeat(4 << 20)), "limit of 4.0 MiB"),
        (format!("{{\"{}\":1}}\n", "a".repeat(2000)), "limit of 1024 bytes"),
        (format!("{}1{}\n", "{\"a\":".repeat(200), "}".repeat(200)), "recursion limit"),
    ];
    for (edges, cause) in cases {
        refuses(&with_tables("", edges), "--edges edges", 1, &[cause]);
    }
}

#[test]
fn json_that_is_not_an_object_a_line_is_refused_and_never_read_as_csv() {
    for (edges, cause) in [
        (r#"[{"src":1,"dst":2},{"src":2,"dst":3}]"#, "JSON array"),
        ("[\n  {\"src\": 1, \"dst\": 2}\n]\n", "JSON array"),
        ("[1,2]\n[2,3]\n", "JSON array"),
        ("{\n  \"src\": 1,\n  \"dst\": 2\n}\n", "JSON document"),
        (r#"{"src":{"0":1,"1":2},"dst":{"0":2,"1":3}}"#, "JSON document"),
        (r#"{"src":[1,2],"dst":[2,3]}"#, "JSON document"),
        (r#"{"directed":false,"multigraph":false,"graph":{},"nodes":[],"edges":[]}"#, "node-link"),
        (r#"{"nodes":[{"id":1}],"links":[{"source":1,"target":1}]}"#, "node-link"),
        ("{'src': 1, 'dst': 2}\n{'src': 2, 'dst': 3}\n", "not valid JSON"),
        ("# edges\n{\"src\":1,\"dst\":2}\n", "line 1"),
    ] {
        refuses(&with_tables("", edges), "--edges edges", 1, &[cause]);
    }
}

#[test]
fn text_whose_ids_start_with_brackets_is_not_taken_for_json() {
    for [a, b, c] in [["{A-1}", "{B-2}", "{C-3}"], ["[deleted]", "x", "y"], ["[1]", "[2]", "[3]"]] {
        let sandbox = with_tables("", format!("{a},{b}\n{b},{c}\n{c},{a}\n"));
        let dataset = imported(&sandbox, "--edges edges --edges-header no");
        assert_eq!(ids(&dataset, 0), [a, b, c]);
    }
}

#[test]
fn formats_that_are_not_read_are_refused_by_name_with_a_way_out() {
    let sandbox = with_written_tables();
    sandbox.write("edges.graphml", "<?xml version='1.0'?>\n<graphml>\n</graphml>\n");
    sandbox.write("edges.gml", "graph [\n  node [\n    id 0\n  ]\n]\n");
    sandbox.write("edges.net", "*Vertices 2\n*Edges\n1 2\n");
    sandbox.write("edges.dot", "strict digraph G{\n  a -> b\n}\n");
    sandbox.write("edges.npz", zip(&[("edges.npy", &npy(&[1, 2], &[0_i64, 1]))]));
    for (ending, causes) in [
        ("feather", ["Feather", "read_feather"]),
        ("arrows", ["Arrow stream", "open_stream"]),
        ("orc", ["ORC", "read_orc"]),
        ("avro", ["Avro", "read_avro"]),
        ("sqlite", ["SQLite", "-csv"]),
        ("xlsx", ["workbook", "as CSV"]),
        ("graphml", ["GraphML", "read_graphml"]),
        ("gml", ["GML", "read_gml"]),
        ("net", ["Pajek", "read_pajek"]),
        ("dot", ["Graphviz", "read_dot"]),
        ("npz", ["NumPy", "graphmill import edges.npz"]),
    ] {
        refuses(&sandbox, &format!("--edges edges.{ending}"), 1, &causes);
    }
    sandbox.write("edges", "ORCID,to\n1,2\n2,3\n3,1\n");
    assert_eq!(lists(&imported(&sandbox, "--edges edges --directed"), 0), TRIANGLE);
}

#[test]
fn any_table_may_be_under_zstd_or_in_a_zip_file() {
    let sandbox = with_written_tables();
    let csv = b"src,dst\n1,2\n2,3\n3,1\n".to_vec();
    let json = b"{\"a\":1,\"b\":2}\n{\"a\":2,\"b\":3}\n{\"a\":3,\"b\":1}\n".to_vec();
    for table in [csv, json, sandbox.read("brotli.parquet")] {
        for packed in [
            zstd(&table),
            [zstd(&table[..9]), zstd(&table[9..])].concat(),
            zip(&[("export/edges", &table), ("__MACOSX/export/._edges", b"litter")]),
            zip(&[("edges.gz", &gzip(&table))]),
        ] {
            sandbox.write("edges", packed);
            assert_eq!(lists(&imported(&sandbox, "--edges edges --directed"), 0), TRIANGLE);
        }
    }
}

#[test]
fn a_packed_table_that_is_cut_short_or_not_alone_is_refused() {
    let whole = zstd(EDGES);
    let cut = &whole[..whole.len() - 3];
    refuses(&with_tables("", cut), "--edges edges", 1, &["zstd file is cut short"]);
    let both = zip(&[("edges.csv", EDGES.as_bytes()), ("nodes.csv", NODES.as_bytes())]);
    refuses(&with_tables("", both), "--edges edges", 1, &["2 files", "nodes.csv", "unpack it"]);
}

#[test]
fn a_table_may_come_on_standard_input() {
    let sandbox = with_tables(NODES, EDGES);
    let expected = imported(&sandbox, BOTH).fingerprint();
    for (words, input) in [
        ("--nodes nodes --edges -", EDGES.into()),
        ("--nodes - --edges edges", gzip(NODES)),
        ("--nodes /dev/stdin --edges edges", NODES.into()),
    ] {
        let mut command = sandbox.command(&format!("import {words} --label churned --out piped"));
        let mut child = command
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .spawn()
            .unwrap();
        child.stdin.take().unwrap().write_all(&input).unwrap();
        assert!(child.wait().unwrap().success(), "{words}");
        assert_eq!(Dataset::open(&sandbox.path("piped")).unwrap().fingerprint(), expected);
        assert_eq!(sandbox.list("piped"), sandbox.list("data"));
    }
    refuses(&sandbox, "--edges -", 1, &["the table is empty"]);
}

#[test]
fn tables_may_come_from_process_substitutions() {
    let sandbox = with_tables(NODES, EDGES);
    let script =
        r#""$0" import --nodes <(cat nodes) --edges <(cat edges) --label churned --out piped"#;
    let output = sandbox.program("bash").args(["-c", script, &PROGRAM]).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    let piped = Dataset::open(&sandbox.path("piped")).unwrap();
    assert_eq!(piped.fingerprint(), imported(&sandbox, BOTH).fingerprint());
}

#[test]
fn numbered_parts_are_read_in_numeric_order() {
    let sandbox = with_tables("", "0,1\n");
    let numbers: Vec<f32> = (0..12_u8).map(f32::from).collect();
    for part in 0..12 {
        sandbox.write(&format!("parts/part-{part}.csv"), format!("id\n{part}\n"));
    }
    sandbox.write("side.npy", npy(&[12, 1], &numbers));
    let dataset = imported(&sandbox, "--nodes parts --edges edges --node-features side.npy");
    for (id, own) in ids(&dataset, 0).iter().zip(features(&dataset)) {
        assert_eq!(own, [id.parse::<f32>().unwrap()]);
    }
}
