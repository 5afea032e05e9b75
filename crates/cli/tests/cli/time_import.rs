//! Importing a database: times, keys, examples and forecasts.

use graphmill_dataset::{Dataset, Labels, Split, TIME_UNIT};

use crate::graphs::foreign;
use crate::sandbox::Sandbox;
use crate::time_graphs::{FORECAST, SMALL, TABLES, shop};

const EVENTS: &str = r#"
[[nodes]]
type = "users"
file = "users.csv"
[[nodes]]
type = "events"
file = "events.csv"
time = "time"
foreign-keys = { user = "users" }
"#;

/// With users u and v, and these `rows` of events. `head` and `tail` surround the tables in the schema.
fn with_events(rows: &str, head: &str, tail: &str) -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write("users.csv", "id\nu\nv\n");
    sandbox.write(
        "events.csv",
        format!("user,time,amount\n{}\n", rows.replace(' ', "\n").replace('_', " ")),
    );
    sandbox.write("s.toml", format!("{head}\n{EVENTS}{tail}"));
    sandbox
}

fn forecast(keys: &str) -> String {
    format!("[forecast]\ntype = 'users'\nevents = 'events'\n{}\n", keys.replace("; ", "\n"))
}

/// Each example of one split as "id@time=label".
fn examples(sandbox: &Sandbox, split: Split) -> Vec<String> {
    sandbox.ok("import s.toml --out data");
    let dataset = Dataset::open(&sandbox.path("data")).unwrap();
    let task = dataset.task().unwrap();
    let timed = task.examples.timed().unwrap();
    let describe = |&example: &u32| {
        let at = example as usize;
        let label = match task.labels() {
            Labels::Amounts { values, .. } => values[at],
            Labels::Classes(classes) => classes[at].into(),
            Labels::Flags { .. } => unreachable!(),
        };
        let id = dataset.node_types()[0].ids.get(timed.nodes()[at]).unwrap();
        format!("{id}@{}={label}", timed.times.values()[at] / TIME_UNIT)
    };
    task.split(split).unwrap().iter().map(describe).collect()
}

#[test]
fn a_label_covers_what_follows_its_time_up_to_and_including_its_horizon() {
    let tail = forecast("target = 'sum(amount)'; horizon = 1");
    let sandbox =
        with_events("u,11,100 u,5,1 u,10,10 v,12,0", "valid-from = 10\ntest-from = 11", &tail);
    assert_eq!(examples(&sandbox, Split::Valid), ["u@10=100", "v@10=0"]);
    assert_eq!(examples(&sandbox, Split::Train)[8..], ["u@9=10", "v@9=0"]);
}

#[test]
fn no_training_label_reaches_past_the_start_of_validation_and_no_test_label_past_the_end() {
    let tail = forecast("target = 'count'; horizon = 30");
    let sandbox =
        with_events("u,5,1 u,100,1 u,101,1 u,189,1", "valid-from = 100\ntest-from = 130", &tail);
    let of_u = |split| examples(&sandbox, split).into_iter().step_by(2).collect::<Vec<_>>();
    assert_eq!(of_u(Split::Train), ["u@10=0", "u@40=0", "u@70=1"]);
    assert_eq!([of_u(Split::Valid), of_u(Split::Test)], [["u@100=1"], ["u@130=0"]]);
}

#[test]
fn a_horizon_past_the_end_of_the_data_is_refused() {
    let tail = forecast("target = 'count'; horizon = 30");
    let sandbox = with_events("u,5,1 u,120,1", "valid-from = 70\ntest-from = 100", &tail);
    sandbox.fails(
        "import s.toml --out data",
        1,
        &["s.toml", "[forecast]", "past the data's end at 120"],
    );
}

#[test]
fn a_node_whose_first_event_is_yet_to_come_is_not_active() {
    let tail = forecast("target = 'none'; horizon = 10; active-within = 15");
    let sandbox =
        with_events("u,0,1 v,12,1 v,25,1 u,40,1", "valid-from = 20\ntest-from = 30", &tail);
    assert_eq!(examples(&sandbox, Split::Train), ["u@0=1", "u@10=1"]);
    assert_eq!(examples(&sandbox, Split::Valid), ["v@20=0"]);
}

#[test]
fn the_events_of_a_forecast_may_be_edges() {
    let sandbox = shop();
    sandbox.write("s.toml", format!("{TABLES}{FORECAST}"));
    let of_rows = examples(&sandbox, Split::Train);
    let nodes = TABLES.split("[[nodes]]\ntype = \"orders\"").next().unwrap();
    let edges = "[[edges]]\ntype = 'users:orders:items'\nfile = 'orders.csv'\nsrc = 'user'\ndst = 'item'\n\
                 time = 'time'\nfeatures = ['amount']\n";
    sandbox.write("s.toml", format!("{nodes}{edges}{FORECAST}"));
    assert_eq!(examples(&sandbox, Split::Train), of_rows);
    sandbox.ok(&format!("train data {SMALL}"));
}

const EXAMPLES: &str = "[examples]\ntype = 'users'\nfile = 'labels.csv'\nid = 'user'\ntime = 'time'\n\
                        label = 'y'\ntask = 'regression'\nhorizon = 5\n";

#[test]
fn given_examples_are_split_at_the_cutoffs_and_none_straddles_one() {
    let sandbox = with_events("u,1,1 u,40,1", "valid-from = 10\ntest-from = 20", EXAMPLES);
    sandbox
        .write("labels.csv", "user,time,y\nu,5,1\nu,6,2\nstranger,5,3\nv,15,4\nv,16,5\nu,20,6\n");
    let found = Split::ALL.map(|split| examples(&sandbox, split));
    assert_eq!(found, [["u@5=1"], ["v@15=4"], ["u@20=6"]]);
    sandbox
        .ok("import s.toml --out data")
        .says("1 rows name none")
        .says("2 examples are in no split");
}

#[test]
fn the_past_mean_knows_a_label_once_its_horizon_has_passed_and_is_the_mean_of_all_without_one() {
    let sandbox = with_events("u,1,1 v,2,2 u,40,1", "", EXAMPLES);
    // At 14, u's label of 10 is not known, so u gets 2 and so does v. At 15, u gets 4.
    let rows = "u,0,1,train\nu,1,3,train\nu,10,8,valid\nu,14,3,test\nv,14,2,test\nu,15,4,test\n";
    sandbox.write("labels.csv", format!("user,time,y,split\n{rows}"));
    let printed = sandbox.ok(&format!("train s.toml {SMALL} --metric mae"));
    assert!(
        (printed.last()["baseline"].as_f64().unwrap() - 1.0 / 3.0).abs() < 1e-5,
        "{}",
        printed.last()
    );
}

#[test]
fn disorder_empty_keys_and_keys_to_nothing_are_counted_and_missing_numbers_do_no_harm() {
    let tail = forecast("target = 'count'; horizon = 10");
    let sandbox =
        with_events("u,9,1 u,3, ,12,3 ghost,25,1 ghost,26,1 v,,2 v,18,3 u,41,1", "", &tail);
    let printed = sandbox.ok(&format!("train s.toml {SMALL} --out run"));
    printed
        .says("a key to 'users'; 1 empty; 2 to no row")
        .says("3 to 41; 2 rows are out of order; 1 empty");
    printed.says("a flag marks empty cells").says("the splits are:");
    assert!(
        sandbox.weights("run").values().flat_map(|(_, values)| values).all(|it| it.is_finite())
    );
}

#[test]
fn times_are_the_same_however_they_are_written() {
    let times = |cells: [&str; 2]| {
        let sandbox = with_events(&format!("u,{},1 v,{},2", cells[0], cells[1]), "", "");
        sandbox.ok("import s.toml --out data");
        Dataset::open(&sandbox.path("data")).unwrap().node_types()[1]
            .times
            .as_ref()
            .unwrap()
            .values()
            .to_vec()
    };
    let expected = [1_262_304_000 * TIME_UNIT, 1_263_427_260 * TIME_UNIT];
    for cells in [
        ["2010-01-01", "2010-01-14T00:01"],
        ["2010-01-01T01:00:00+01:00", "2010-01-14_00:01:00_UTC"],
        ["1/1/2010", "1/14/2010_12:01_AM"],
        ["01.01.2010", "14.01.2010_00:01:00"],
        ["1262304000", "1263427260.0"],
        ["1262304000000000", "1263427260000000"],
        ["20100101", "201001140001"],
    ] {
        assert_eq!(times(cells), expected, "{cells:?}");
    }
}

#[test]
fn a_time_that_cannot_be_trusted_is_refused_with_its_place() {
    for (rows, cause) in [
        ("u,2020-01-01,1 u,yesterday,1", "\"yesterday\" in column \"time\" is not a time"),
        ("u,2020-01-01,1 u,2020-02-30,1", "is not a time"),
        ("u,2020-01-01T10:00Z,1 u,2020-01-01T11:00,1", "has no time zone, and"),
        ("u,2020-01-01,1 u,17,1", "is a number, and the times before it are dates"),
        ("u,20200101,1 u,20200230,1 u,20200301,1", "is not a time, as the others are"),
        ("u,1/1/2020,1 u,1/2/2020,1", "the day or the month first"),
        ("u,13/1/2020,1 u,1/13/2020,1", "in another order than"),
    ] {
        with_events(rows, "", "").fails(
            "import s.toml --out data",
            1,
            &["events.csv", "line 3", cause],
        );
    }
}

#[test]
fn a_mistake_in_a_schema_is_named() {
    let sandbox = shop();
    for (right, wrong, cause) in [
        (
            "user = \"users\"",
            "user = \"people\"",
            "'user' of 'orders' points to 'people', which is no table",
        ),
        (
            "events = \"orders\"",
            "events = \"items\"",
            "'items' is neither a table with a foreign key",
        ),
        ("sum(amount)", "median(amount)", "expected count, any"),
        ("horizon = 10", "horizon = \"10d\"", "since the times are plain numbers"),
        ("horizon = 10", "horizon = 0.0000001", "a number above 0"),
        ("time = \"joined\"", "label = \"group\"", "both a label of nodes and [forecast]"),
    ] {
        sandbox.write("s.toml", format!("{TABLES}{FORECAST}").replace(right, wrong));
        sandbox.fails("import s.toml --out data", 1, &["s.toml", cause]);
    }
    sandbox.fails(
        "import shop.toml --valid-from soon --out data",
        2,
        &["valid-from", "not a number"],
    );
    sandbox.fails("import shop.toml --directed --out data", 2, &["no effect on foreign keys"]);
    sandbox.fails("import demo --valid-from 3 --out data", 2, &["--valid-from has no effect"]);
}

#[test]
fn what_is_written_after_its_row_is_dropped_or_warned_of() {
    let sandbox = Sandbox::new();
    let day = |number: u64| format!("2020-{:02}-{:02}", 1 + number / 28, 1 + number % 28);
    let mut questions = String::from("id,asked,accepted,answers,closed,words\n");
    let mut answers = String::from("id,question,written\n");
    for id in 0..60 {
        let count = 2 + id * 7 % 9;
        let (asked, closed) = (day(id), day(id + 30));
        questions += &format!("q{id},{asked}T09:00,a{id}-1,{count},{closed},{}\n", id * id % 11);
        answers.extend((0..count).map(|it| format!("a{id}-{it},q{id},{}\n", day(id + 1 + 2 * it))));
    }
    sandbox.write("questions.csv", questions);
    sandbox.write("answers.csv", answers);
    let schema = "[[nodes]]\ntype = 'questions'\nfile = 'questions.csv'\ntime = 'asked'\n\
                  foreign-keys = { accepted = 'answers' }\n\
                  [[nodes]]\ntype = 'answers'\nfile = 'answers.csv'\ntime = 'written'\n\
                  foreign-keys = { question = 'questions' }\n\
                  [forecast]\ntype = 'questions'\nevents = 'answers'\ntarget = 'count'\nhorizon = '7d'\n";
    sandbox.write("s.toml", schema);
    let printed = sandbox.ok("import s.toml --out data");
    let causes = [
        "column \"accepted\" seems to be written after its row's time, and is left out",
        "column \"answers\" seems to be written after its row's time: it follows the final number",
        "column \"closed\" seems to be written after its row's time: most of its dates are later",
        "the times of 'answers' tell only the day",
    ];
    let warnings = printed.warnings();
    assert!(
        warnings.len() == 4 && warnings.iter().zip(causes).all(|(it, cause)| it.contains(cause)),
        "{warnings:#?}"
    );
    assert_eq!(printed.last()["relations"].as_array().unwrap().len(), 2);
}

#[test]
fn a_database_with_very_many_keys_trains() {
    let sandbox = Sandbox::new();
    let keys: Vec<_> = (0..33).map(|key| format!("k{key}")).collect();
    let row = |time: usize| {
        format!(
            "{time},{}\n",
            (0..33).map(|key| ["u", "v"][(time + key) % 3 % 2]).collect::<Vec<_>>().join(",")
        )
    };
    sandbox.write("users.csv", "id\nu\nv\n");
    sandbox.write(
        "events.csv",
        format!("time,{}\n{}", keys.join(","), (0..60).map(row).collect::<String>()),
    );
    let keys = keys.iter().map(|key| format!("{key} = 'users'")).collect::<Vec<_>>().join(", ");
    let tables = EVENTS.replace("user = \"users\"", &keys);
    sandbox.write("s.toml", format!("{tables}{}", forecast("target = 'count'; horizon = 5")));
    sandbox.fails("import s.toml --out data", 1, &["`key` must name the column"]);
    sandbox.write(
        "s.toml",
        format!("{tables}{}", forecast("target = 'count'; horizon = 5; key = 'k7'")),
    );
    sandbox.ok(&format!("train s.toml {SMALL} --metric mae --out run"));
    sandbox.ok("predict run --at 50 --out out.csv");
    assert_eq!(sandbox.table("out.csv").len(), 3);
}

#[test]
fn timed_data_has_a_version_that_the_first_release_refuses_and_no_parts() {
    let sandbox = shop();
    sandbox.ok("import shop.toml --out data");
    let manifest: serde_json::Value =
        serde_json::from_slice(&sandbox.read("data/manifest.json")).unwrap();
    assert_eq!(manifest["version"], 4);
    sandbox.fails("partition data --parts 2 --out parts", 1, &["times"]);
    sandbox.fails("import data --task link --out links", 1, &["would lose"]);
}

#[test]
fn the_folders_of_relbench_are_read() {
    for (version, horizon, has_secret) in [("v2", None, true), ("v3", Some("2d"), false)] {
        let sandbox = Sandbox::new();
        sandbox.copy_in(&foreign(&format!("relbench/{version}")), "shop");
        let printed = sandbox.ok("import shop --task-name spend --out data");
        let counts = ["nodes", "edges", "train", "valid", "test"].map(|key| &printed.last()[key]);
        assert_eq!(counts, [16, 22, 4, 2, 2], "{version}");
        assert_eq!(printed.last()["node_types"][0]["times"]["first"], "2010-01-01");
        assert_eq!(printed.last()["horizon"].as_str(), horizon);
        assert_eq!(printed.last()["node_types"][1]["features"], 1 + u64::from(has_secret));
        sandbox.ok(&format!("train shop/tasks/spend {SMALL}"));
        sandbox.fails("import shop --task-name churn --out data", 2, &["the tasks are [spend]"]);
    }
}

#[test]
fn a_stray_time_is_named_and_makes_no_examples() {
    let sandbox = shop();
    sandbox.write("s.toml", format!("{TABLES}{FORECAST}"));
    let expected = Split::ALL.map(|split| examples(&sandbox, split).len());
    sandbox.write(
        "orders.csv",
        sandbox.text("orders.csv") + "u1,i1,9999,3,web,true\nu1,i1,-9999,3,web,true\n",
    );
    assert_eq!(Split::ALL.map(|split| examples(&sandbox, split).len()), expected);
    sandbox.ok("import s.toml --out data").says("such as one at -9999");
}

#[test]
fn rows_that_are_dated_by_their_day_are_warned_of_beside_labelled_rows_with_hours() {
    let sandbox = with_events("u,2020-01-01,1 v,2020-01-02,2", "", "");
    sandbox.write("users.csv", "id,joined,fraud\nu,2020-01-01T09:30,yes\nv,2020-01-02T09:30,no\n");
    sandbox.write(
        "s.toml",
        EVENTS.replace("users.csv\"", "users.csv\"\ntime = 'joined'\nlabel = 'fraud'"),
    );
    sandbox.ok("import s.toml --out data").says("the times of 'events' tell only the day");
}
