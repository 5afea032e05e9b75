//! A damaged data set or run ends in a message that names the file.

use graphmill_testing::{Features, Papers, UserIds};

use crate::sandbox::Sandbox;

type Damage = fn(&mut Vec<u8>);

fn with_damage(sandbox: &Sandbox, file: &str, damage: Damage, check: impl FnOnce()) {
    let sound = sandbox.read(file);
    let mut damaged = sound.clone();
    damage(&mut damaged);
    sandbox.write(file, damaged);
    check();
    sandbox.write(file, sound);
}

const CUTS: [Damage; 3] =
    [Vec::clear, |bytes| bytes.truncate(40), |bytes| bytes.truncate(bytes.len() - 3)];

#[test]
fn every_file_of_a_data_set_is_checked() {
    let ids = UserIds::Texts((0..60).map(|at| format!("p{at}")).collect());
    let sandbox = Sandbox::with(&Papers { ids, ..Papers::new(60) });
    let flips: [Damage; 3] =
        [|it| it[0] ^= 1, |it| *it.last_mut().unwrap() ^= 0x40, |it| it.push(b'x')];
    for name in sandbox.list("data") {
        let file = format!("data/{name}");
        for damage in CUTS.into_iter().chain(flips) {
            with_damage(&sandbox, &file, damage, || sandbox.fails("train data", 1, &[&name]));
        }
        std::fs::rename(sandbox.path(&file), sandbox.path("aside")).unwrap();
        sandbox.fails("info data", 1, &[&name]);
        std::fs::rename(sandbox.path("aside"), sandbox.path(&file)).unwrap();
    }
    sandbox.ok("info data --verify").says("every array matches");
}

#[test]
fn a_manifest_that_lies_or_is_from_the_future_is_refused() {
    let sandbox = Sandbox::with(&Papers::new(60));
    let manifest = sandbox.text("data/manifest.json");
    for (from, to, cause) in [
        ("\"version\": 1", "\"version\": 99", "upgrade graphmill"),
        ("\"count\": 60", "\"count\": 61", "does not fit"),
        ("\"classes\": 3", "\"classes\": 2", "not one of the 2 classes"),
        ("\"source\": \"paper\"", "\"source\": \"other\"", "no node type 'other'"),
        ("\"train.npy\"", "\"../data/train.npy\"", "outside the folder"),
    ] {
        sandbox.write("data/manifest.json", manifest.replace(from, to));
        sandbox.fails("train data", 1, &[cause]);
    }
}

/// Arrays over 32 MiB are not read when they are opened.
#[test]
fn damage_deep_in_a_large_array_is_found_when_it_matters() {
    let sandbox = Sandbox::with(&Papers { connected: 1_100_000, ..Papers::new(1_100_000) });
    let cases: [(&str, Damage); 2] = [
        ("nodes-0.features.npy", |bytes| bytes[8192..20 << 20].fill(0xff)),
        ("relation-0.sources.npy", |bytes| bytes[8192..20 << 20].fill(0xff)),
    ];
    for (name, damage) in cases {
        with_damage(&sandbox, &format!("data/{name}"), damage, || {
            match name.starts_with("relation") {
                true => sandbox.fails("info data", 1, &[name, "damaged"]),
                false => drop(sandbox.ok("info data")),
            }
            sandbox.fails("info data --verify", 1, &[name, "checksum"]);
            sandbox.fails("train data --num-neighbors 2,2", 1, &[name, "damaged"]);
        });
    }
}

#[test]
fn every_file_of_a_run_that_is_read_is_checked() {
    let sandbox = Sandbox::with(&Papers {
        features: Features::None,
        ids: UserIds::Integers((5..65).collect()),
        ..Papers::new(60)
    });
    sandbox.add("newer", &Papers { features: Features::None, ..Papers::new(61) });
    sandbox.ok("train data --epochs 1 --out run");
    for (name, command) in [
        ("run.json", "evaluate run"),
        ("run.json", "train data --out run --resume"),
        ("model.safetensors", "predict run --out labels.csv"),
        ("embedding-ids.safetensors", "evaluate run --data newer"),
        ("checkpoint.safetensors", "train data --out run --resume"),
    ] {
        let flip: Damage = |bytes| *bytes.iter_mut().nth_back(1).unwrap() ^= 1;
        for damage in CUTS.into_iter().chain([flip]) {
            with_damage(&sandbox, &format!("run/{name}"), damage, || {
                sandbox.fails(command, 1, &[name])
            });
        }
    }
    let record = sandbox.text("run/run.json");
    for (from, to, cause) in [
        ("\"hidden\": 128", "\"hidden\": 0", "--hidden must be at least 1"),
        ("\"hidden\": 128", "\"hidden\": 64", "the model needs F32 [64, 64]"),
        ("\"classes\": 3", "\"classes\": 0", "damaged"),
    ] {
        sandbox.write("run/run.json", record.replace(from, to));
        sandbox.fails("evaluate run", 1, &[cause]);
    }
}

#[test]
fn a_damaged_cache_is_refilled() {
    let sandbox = Sandbox::with(&Papers { typed: true, ..Papers::new(60) });
    for (data, cached, file) in
        [("demo", "data", "labels.npy"), ("data", "derived", "features.npy")]
    {
        let command = format!("train {data} --max-steps 1 --eval-every 0");
        let before = sandbox.ok(&command).test_score();
        sandbox.write(
            &format!("cache/{cached}/{}/{file}", sandbox.list(&format!("cache/{cached}"))[0]),
            "",
        );
        assert_eq!(sandbox.ok(&command).test_score(), before);
    }
}
