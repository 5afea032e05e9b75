//! Tables in text, as people and other programs save them.

use crate::graphs::{gzip, ids, imported, lists};
use crate::tables::{BOTH, EDGES, NODES, refuses, with_tables};

#[test]
fn files_as_people_save_them_give_the_same_data_set() {
    let expected = imported(&with_tables(NODES, EDGES), BOTH).fingerprint();
    let lines = |text: &str, change: &dyn Fn(&str) -> String| {
        text.lines().map(|it| change(it) + "\n").collect::<String>()
    };
    let quoted = |text: &str, between: &str| {
        lines(text, &|it| format!("\"{}\"", it.replace(',', &format!("\"{between}\""))))
    };
    let utf16 = |text: &str, bytes: fn(u16) -> [u8; 2]| {
        text.encode_utf16().flat_map(bytes).collect::<Vec<_>>()
    };
    let padding = |text: &str| ",".repeat(text.lines().next().unwrap().matches(',').count());
    let header = |text: &str| text.lines().next().unwrap().to_owned();
    type Way<'a> = &'a dyn Fn(&str) -> Vec<u8>;
    let ways: [Way<'_>; 20] = [
        &|text| gzip(text),
        &|text| format!("\u{feff}{}", text.replace('\n', "\r\n")).into(),
        &|text| text.replace('\n', "\r").into(),
        &|text| text.trim_end().into(),
        &|text| utf16(&format!("\u{feff}{}", text.replace(',', "\t")), u16::to_le_bytes),
        &|text| utf16(&format!("\u{feff}{text}"), u16::to_be_bytes),
        &|text| text.replace(',', ";").replace('.', ",").into(),
        &|text| format!("sep=|\n{}", text.replace(',', "|")).into(),
        &|text| quoted(text, ",").replace('\n', "\r\n").into(),
        &|text| quoted(text, " , ").into(),
        &|text| quoted(text, "  ").into(),
        &|text| text.replace(',', " , ").into(),
        &|text| {
            format!(
                "# made by, \"someone\n{}# the end\n",
                text.replacen("\ne", "\n# one, more\ne", 1)
            )
            .into()
        },
        &|text| format!("Customers, by region\n\n{text}").into(),
        &|text| format!("Customers{0}\n{0}\n{text}{0}\n", padding(text)).into(),
        &|text| text.replace('\n', "\n\n").into(),
        &|text| text.replacen(&header(text), &header(text).to_uppercase(), 1).into(),
        &|text| lines(text, &|it| format!(",{it},")).into(),
        &|text| text.replacen("\ne", &format!("\n{}\ne", header(text)), 1).into(),
        &|text| {
            text.replace(",,R", ",NA,R")
                .replace(",30,", ",30.0,")
                .replace("Ann Lee", "\"Ann,\n\"\"Lee\"\"\"")
                .into()
        },
    ];
    for (number, save) in ways.into_iter().enumerate() {
        assert_eq!(
            imported(&with_tables(save(NODES), save(EDGES)), BOTH).fingerprint(),
            expected,
            "way {number}"
        );
    }
    let [nodes, edges] = [NODES, EDGES].map(|text| text.split_once('\n').unwrap().1);
    assert_eq!(
        imported(&with_tables(nodes, edges), "--nodes nodes --edges edges --label -1")
            .fingerprint(),
        expected
    );
    let latin = |text: &str| text.chars().map(|it| it as u8).collect::<Vec<_>>();
    let sandbox = with_tables(latin(NODES), latin(EDGES));
    refuses(&sandbox, BOTH, 1, &["line 5", "UTF-8", "--encoding"]);
    assert_eq!(
        imported(&sandbox, &format!("{BOTH} --encoding windows-1252")).fingerprint(),
        expected
    );
}

#[test]
fn quoted_line_breaks_survive_wherever_a_block_ends() {
    let note = format!("\"{}\"", "a,1\n".repeat(500));
    let nodes: String = (0..5000).map(|it| format!("{it},{note},{}\n", it % 2)).collect();
    let sandbox = with_tables(format!("id,note,label\n{nodes}"), "0,4999\n");
    assert_eq!(imported(&sandbox, "--nodes nodes --edges edges").node_types()[0].count, 5000);
    sandbox.write("nodes", format!("id,note,label\n{nodes}7,b,0\n"));
    refuses(&sandbox, "--nodes nodes --edges edges", 1, &["line 2505002", "\"7\"", "earlier row"]);
}

#[test]
fn what_is_ambiguous_or_wrong_is_named_with_the_flag_that_settles_it() {
    let cases: [(&str, &str, i32, &[&str], &str); 5] = [
        (
            "id,label\n1,a\n2,b\n",
            "a,b,c\n1,2,1\n",
            2,
            &["--src", "--dst", "\"c\""],
            "--src a --dst b",
        ),
        (
            "id;x;label\n1;1,234;a\n2;5,000;b\n",
            "1;2\n",
            1,
            &["line 2", "1,234", "--decimal"],
            "--decimal comma",
        ),
        ("ann,red\nbob,blue\n", "ann,bob\n", 1, &["header", "--nodes-header"], "--nodes-header no"),
        ("kind,key,label\nx,1,a\nx,2,b\n", "1,2\n", 1, &["line 3", "\"x\"", "--id"], "--id key"),
        (
            "id,label\n1,a\n2,b\n",
            "src,dst\n1,2\n1,\n",
            1,
            &["line 3", "empty", "--unknown-nodes"],
            "--unknown-nodes skip",
        ),
    ];
    for (nodes, edges, status, causes, flags) in cases {
        let sandbox = with_tables(nodes, edges);
        refuses(&sandbox, "--nodes nodes --edges edges", status, causes);
        assert_eq!(
            lists(&imported(&sandbox, &format!("--nodes nodes --edges edges {flags}")), 0),
            [[1], [0]]
        );
    }
    assert_eq!(
        lists(&imported(&with_tables("", "1:2\n"), "--edges edges --delimiter :"), 0),
        [[1], [0]]
    );

    let numbers: String = (0..20).map(|it| format!("{it},{}.5,a\n", it % 7)).collect();
    for (last, causes) in [
        ("20,12 kg,a\n", &["line 22", "12 kg", "\"x\"", "--categories"][..]),
        ("20,inf,a\n", &["line 22", "infinite"]),
        ("20,1\n", &["line 22", "has 3 cells", "\"20,1\" has 2"]),
        ("20,\"1,a\n", &["line 22", "never closed"]),
        ("20,1,\"a\n21,1,\"a\n", &["line 22", "quote"]),
    ] {
        refuses(
            &with_tables(format!("id,x,label\n{numbers}{last}"), "0,1\n"),
            "--nodes nodes --edges edges",
            1,
            causes,
        );
    }
    refuses(&with_tables("", "PK\x03\x04"), "--edges edges", 1, &["workbook"]);
    refuses(
        &with_tables("", gzip(vec![b'7'; 70 << 20])),
        "--edges edges",
        1,
        &["limit of 64.0 MiB"],
    );
    refuses(
        &with_tables("", ",".repeat(1 << 21) + "a\n"),
        "--edges edges --edges-header no",
        1,
        &["limit of 1048576 columns"],
    );
    refuses(
        &with_tables(NODES, EDGES),
        "--nodes nodes --edges edges --label churn",
        2,
        &["no such column", "churned"],
    );
}

#[test]
fn edges_as_other_programs_write_them_are_one_triangle() {
    for (edges, flags) in [
        ("# Graph\n# FromNodeId\tToNodeId\n1\t2\n2\t3\n3\t1\n", "--edges-header yes"),
        ("# links from\n1 2\n#3 4\n% old\n2 3\n3 1\n", ""),
        (",0,1\n0,1,2\n1,2,3\n2,3,1\n", ""),
        ("src,dst\n1,2.0\n2,3.0\n3,1e+00\n1,NULL\n2,NA\n", "--unknown-nodes skip"),
        ("dst_ip,src_ip\n2,1\n3,2\n1,3\n", ""),
        (" src | dst \n-----+-----\n   1 |   2\n   2 |   3\n   3 |   1\n(3 rows)\n", ""),
        ("%%MatrixMarket matrix coordinate pattern general\n3 3 3\n1 2\n2 3\n3 1\n", ""),
        ("Rows,3\n\nfollower,followee\n1,2\n2,3\n3,1\n", ""),
        ("My graph\nfollower followee\n1 2\n2 3\n3 1\n", "--edges-header yes"),
        ("Head,Alice\nAlice,Bob\nBob,Head\n", ""),
    ] {
        let dataset =
            imported(&with_tables("", edges), &format!("--edges edges --directed {flags}"));
        assert_eq!(lists(&dataset, 0), [[2], [0], [1]], "{edges}");
    }
    refuses(
        &with_tables("", "EGFR\tKRAS\nTP53\tMDM2\nCDK2\tCCNE1\n"),
        "--edges edges",
        1,
        &["--edges-header"],
    );
    refuses(&with_tables("", "user,item,start,end\na,b,1,2\n"), "--edges edges", 2, &["--src"]);
    with_tables("", "0,1\n5,6\n").ok("import --edges edges --out data").says("pandas' header");
    with_tables("", "src,dst\na,b\n# 1,b\n")
        .ok("import --edges edges --out data")
        .says("1 lines that start with #");
}

#[test]
fn utf_16_without_a_byte_order_mark_needs_the_flag() {
    let expected = imported(&with_tables(NODES, EDGES), BOTH).fingerprint();
    let utf16 = |text: &str| text.encode_utf16().flat_map(u16::to_be_bytes).collect::<Vec<_>>();
    let sandbox = with_tables(utf16(NODES), utf16(EDGES));
    refuses(&sandbox, BOTH, 1, &["UTF-16", "byte-order mark", "utf-16be", "--encoding"]);
    assert_eq!(imported(&sandbox, &format!("{BOTH} --encoding utf-16be")).fingerprint(), expected);
}

#[test]
fn a_byte_order_mark_overrides_the_flag_and_counts_in_a_schema() {
    let expected = imported(&with_tables(NODES, EDGES), BOTH).fingerprint();
    let latin: Vec<_> = EDGES.chars().map(|it| it as u8).collect();
    let sandbox = with_tables(format!("\u{feff}{NODES}"), latin);
    assert_eq!(imported(&sandbox, &format!("{BOTH} --encoding latin1")).fingerprint(), expected);
    refuses(&sandbox, &format!("{BOTH} --encoding utf-8"), 1, &["line 3", "not UTF-8"]);

    let utf16 = |text: &str| text.encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>();
    let schema = "[[edges]]\nfile = 'edges'\nencoding = 'latin1'\n";
    sandbox.write("graph.toml", utf16(&format!("\u{feff}{schema}")));
    assert_eq!(imported(&sandbox, "graph.toml").node_types()[0].count, 5);
    sandbox.write("graph.toml", utf16(schema));
    refuses(&sandbox, "graph.toml", 1, &["save it as UTF-8"]);
}

#[test]
fn a_line_that_starts_like_a_comment_and_has_a_row_s_cells_is_a_row() {
    let nodes = "## a preamble, of sorts\nid,label\nplay,a\n##ing,b\n## a real comment\n% fat,\"a,b\"\n\
                 % it, \"never closes\n%%x,a\n";
    let edges = "src\tdst\n##ing\tplay\n% a real comment\n% fat\t%%x\n";
    let dataset = imported(&with_tables(nodes, edges), "--nodes nodes --edges edges --directed");
    assert_eq!(ids(&dataset, 0), ["play", "##ing", "% fat", "%%x"]);
    assert_eq!(lists(&dataset, 0), [&[1][..], &[], &[], &[2]]);

    let between_blanks = with_tables("", "src dst\nplay sing\n##ing play\n## section\n% note\n");
    assert_eq!(ids(&imported(&between_blanks, "--edges edges"), 0), ["play", "sing", "##ing"]);
}

#[test]
fn a_comment_with_a_row_s_cells_is_counted_among_numbers_and_above_the_table() {
    for edges in ["1,2\n% old, unused\n2,3\n", "##ing,a\na,b\nb,c\n"] {
        let sandbox = with_tables("", edges);
        sandbox.ok("import --edges edges --out data").says("2 rows").says("taken as comments");
    }
}

#[test]
fn text_that_is_not_in_the_encoding_of_its_byte_order_mark_is_refused_with_any_flag() {
    let sandbox = with_tables("", b"\xef\xbb\xbfsrc,dst\nRen\xe9,Bob\nRen\xe8,Al\n");
    refuses(&sandbox, "--edges edges --encoding windows-1252", 1, &["byte-order mark", "UTF-8"]);
}

#[test]
fn a_delimiter_may_have_several_characters() {
    let expected = imported(&with_tables(NODES, EDGES), BOTH).fingerprint();
    for delimiter in ["::", "|~|", "§"] {
        let sandbox = with_tables(NODES.replace(',', delimiter), EDGES.replace(',', delimiter));
        let dataset = imported(&sandbox, &format!("{BOTH} --delimiter {delimiter}"));
        assert_eq!(dataset.fingerprint(), expected, "{delimiter}");
    }

    let sandbox = with_tables("", "Up: Again::\"std::vec\"\n\"Cats\" (1998)::Up: Again\n");
    sandbox.write("graph.toml", "[[edges]]\nfile = 'edges'\ndelimiter = '::'\nheader = false\n");
    assert_eq!(ids(&imported(&sandbox, "graph.toml"), 0), ["Up: Again", "std::vec", "Cats (1998)"]);
    sandbox.write("edges", "1::2\n2::3\n3::4::5\n");
    refuses(&sandbox, "graph.toml", 1, &["line 3", "between \"::\"", "\"3::4::5\" has 3"]);
    refuses(&sandbox, "--edges edges", 1, &["--delimiter"]);
    refuses(&sandbox, "--edges edges --delimiter comma", 2, &["one character", "\"comma\""]);
}
