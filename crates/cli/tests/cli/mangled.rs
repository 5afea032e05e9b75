//! No bytes make a parser panic or hang. `fuzz/` drives the same entry points for longer.

use std::fs;

use graphmill_import::fuzzing;
use proptest::prelude::*;
use proptest::test_runner::{RngSeed, TestRunner};

use crate::graphs::{foreign, imported, with_foreign_files};

/// Checks that `parse` accepts each of `samples`, survives them mangled, and refuses some of those.
pub fn check(samples: &[Vec<u8>], cases: u32, parse: impl Fn(&[u8]) -> bool) {
    assert!(samples.iter().all(|sample| parse(sample)));
    let byte = prop_oneof![any::<u8>(), prop::sample::select(&b"\0\xff\x7f019-.,;\"\n#([ "[..])];
    let edits = prop::collection::vec((any::<prop::sample::Index>(), 0..10_u8, byte), 1..4);
    let config = ProptestConfig {
        cases,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..Default::default()
    };
    let refused = std::cell::Cell::new(0);
    let result = TestRunner::new(config).run(
        &(prop::sample::select(samples.to_vec()), edits),
        |(mut bytes, edits)| {
            for (place, kind, byte) in edits {
                let at = place.index(bytes.len());
                match kind {
                    0 => bytes.truncate(at + 1),
                    1 | 2 => bytes.insert(at, byte),
                    _ => bytes[at] = byte,
                }
            }
            refused.set(refused.get() + u32::from(!parse(&bytes)));
            Ok(())
        },
    );
    result.unwrap();
    assert!(refused.get() > cases / 20);
}

fn arrays(ending: &str) -> Vec<Vec<u8>> {
    let paths = fs::read_dir(foreign("arrays")).unwrap().map(|it| it.unwrap().path());
    let mut paths: Vec<_> =
        paths.filter(|it| it.extension().unwrap().to_string_lossy().starts_with(ending)).collect();
    paths.sort();
    paths.iter().map(|path| fs::read(path).unwrap()).collect()
}

#[test]
fn numpy_files() {
    check(&arrays("np"), 1000, fuzzing::npy);
}

#[test]
fn torch_files() {
    check(&arrays("pt"), 2000, fuzzing::torch);
}

#[test]
fn manifests() {
    let sandbox = with_foreign_files();
    imported(&sandbox, "--nodes parquet/nodes.parquet --edges parquet/edges.parquet");
    check(&[sandbox.read("data/manifest.json")], 1000, |bytes| {
        fuzzing::manifest(&sandbox.path("data"), bytes)
    });
}

#[test]
fn tables() {
    let texts = [
        "Title\nid,to,x,y,kind\na,b,1.5,\"[1,2]\",p\nb,a,,\"[3,4]\",q\n",
        "# c\n1;2;0,5;01.02.2024;x\n2;1;7;03.02.2024;y\n",
    ];
    check(&texts.map(Vec::from), 200, fuzzing::table);
    check(&[fs::read(foreign("parquet/nodes.parquet")).unwrap()], 200, fuzzing::table);
}

#[test]
fn json_lines() {
    let lines = r#"{"a":"x","b":"y","n":{"m":1.5,"v":[1,2]},"t":["p\"q"],"kind":"p"}
{"a":"y","b":123456789012345678901234567890,"n":null,"t":[],"kind":"q"}
"#;
    check(&[lines.into()], 200, fuzzing::json_lines);
}

#[test]
fn parquet_files_with_notes_in_the_footer() {
    let names = ["pandas-types", "range-index", "spark"];
    let read = |name| fs::read(foreign(&format!("tables/{name}.parquet"))).unwrap();
    check(&names.map(read), 300, fuzzing::parquet);
}

#[test]
fn delta_logs() {
    let commit = r#"{"protocol":{"minReaderVersion":3,"readerFeatures":["timestampNtz"]}}
{"metaData":{"partitionColumns":[],"configuration":{"delta.columnMapping.mode":"none"}}}
{"remove":{"path":"old"}}
{"add":{"path":"p%61rt","deletionVector":null}}
"#;
    check(&[commit.into()], 200, fuzzing::delta_log);
}

#[test]
fn columns_of_every_encoding_and_a_joined_table() {
    let sample = |(choice, cells): (u8, [&str; 2])| {
        let [a, b] = cells;
        let nodes = format!("id,x,label\n1,{a},\"1,2\"\n2,{b},3\n3,,2\n1,{a},1\n");
        [&[choice], nodes.as_bytes(), b"\0id,y,z\n2,1.5,\"[1, 2]\"\n4,-3,\"[0, 5]\"\n"].concat()
    };
    let words = ["a|b c", "\"['b', 'd']\""];
    let numbers = ["20240131", "20231201"];
    let cells = [numbers, words, words, words, numbers, numbers, numbers, numbers, numbers];
    let mut samples: Vec<_> = (0..).zip(cells).map(sample).collect();
    // A regression on a list, and one on two columns.
    samples.push(b"\x40id,x,label\n1,2,\"[1.5, -2]\"\n2,3,\n".into());
    samples.push(b"\x80id,x,a,b\n1,2,0.5,-999\n2,3,,1e3\n".into());
    check(&samples, 300, fuzzing::columns);
}
