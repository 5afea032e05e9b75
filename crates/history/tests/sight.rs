//! What an example sees, on databases that are small enough to work out by hand.

use std::collections::BTreeSet;
use std::fs;

use graphmill_base::{Key, Monitor, Purpose};
use graphmill_dataset::{Dataset, MAX_TIME, TIME_UNIT, Time};
use graphmill_history::{History, Past, Picking, Sampled, Scales, TrainingPeriod, ViewSampler};
use graphmill_import::{ImportJob, ImportOptions, Source};
use graphmill_sample::{Draw, Fanout, Seeds};

const SHOP: &str = r#"
[[nodes]]
type = "users"
file = "users.csv"
[[nodes]]
type = "products"
file = "products.csv"
time = "time"
[[nodes]]
type = "events"
file = "events.csv"
time = "time"
foreign-keys = { user = "users", product = "products" }
"#;
const USERS: usize = 0;
const PRODUCTS: usize = 1;
const EVENTS: usize = 2;

struct Database {
    dataset: Dataset,
    history: History,
    _folder: tempfile::TempDir,
}

impl Database {
    fn new(schema: &str, files: &[(&str, &str)]) -> Self {
        let folder = tempfile::tempdir().unwrap();
        for (name, text) in files.iter().chain([&("schema.toml", schema)]) {
            fs::write(folder.path().join(name), text).unwrap();
        }
        let out = folder.path().join("data");
        let source = Source::detect(&folder.path().join("schema.toml")).unwrap();
        let job = ImportJob::new(&out, Monitor::silent());
        let dataset = source.import(&ImportOptions::default(), job).unwrap().dataset;
        let training = TrainingPeriod { period: dataset.period().unwrap(), unit: TIME_UNIT };
        let scales = Scales::fit(&dataset, Some(training), vec![3 * TIME_UNIT]).unwrap();
        let history = History::open(&dataset, &scales, folder.path(), Monitor::silent()).unwrap();
        Self { dataset, history, _folder: folder }
    }

    /// User u has events at 5, 10 and 11, which are not in that order. The product of the first has
    /// two more, at 8 and 10. The one at 10 names a product of later, and the last names none.
    fn shop() -> Self {
        let events = "id,user,product,time,amount\ne11,u,gone,11,7\ne5,u,p,5,1\nv10,v,p,10,9\n\
                      e10,u,later,10,4\nv8,v,p,8,2\n";
        let products = "id,time\np,0\nlater,12\n";
        Self::new(
            SHOP,
            &[("users.csv", "id\nu\nv\n"), ("products.csv", products), ("events.csv", events)],
        )
    }

    /// Gives `work` a batch of the first node at each of `times`, with that many `hops`.
    fn with_batch<T>(
        &self,
        times: &[Time],
        hops: &[Fanout],
        picking: Picking,
        work: impl FnOnce(&ViewSampler<'_>, Sampled) -> T,
    ) -> T {
        let past = &Past::new(&self.dataset, &self.history);
        let has_inputs = &vec![true; self.dataset.node_types().len()];
        let sampler = ViewSampler { past, picking, end: MAX_TIME, has_inputs, pairs: None };
        let relations = self.dataset.graph().relations.len();
        let hops = hops.iter().chain(&[Fanout::AtMost(0); 2]);
        let fanouts: Vec<_> = hops.map(|&hop| vec![hop; relations]).collect();
        let seeds = Seeds::of_type(USERS, vec![0; times.len()]);
        let seeds = seeds.with_times(times.iter().map(|time| time * TIME_UNIT).collect());
        let draw = Draw { key: Key::new(Purpose::Sample, times.len() as u64), step: 0 };
        work(&sampler, sampler.sample(&seeds, &fanouts, draw).unwrap())
    }

    fn id(&self, node_type: usize, node: u32) -> String {
        self.dataset.node_types()[node_type].ids.get(node).unwrap().to_string()
    }

    /// The ids of one type whose rows are read for the first node at `time`.
    fn reached(
        &self,
        node_type: usize,
        time: Time,
        hops: &[Fanout],
        picking: Picking,
    ) -> BTreeSet<String> {
        self.with_batch(&[time], hops, picking, |_, sampled| {
            sampled.blocks[0].nodes[node_type]
                .iter()
                .map(|&node| self.id(node_type, node))
                .collect()
        })
    }

    /// The inputs of the first node's own view at `time`, but for the three that tell its era.
    fn inputs(&self, time: Time) -> Vec<f32> {
        self.with_batch(&[time], &[Fanout::AtMost(0)], Picking::Latest, |sampler, sampled| {
            sampler
                .describe(&sampled, USERS, sampler.past.widths()[USERS], None)
                .unwrap()
                .split_off(3)
        })
    }
}

fn set<const N: usize>(ids: [&str; N]) -> BTreeSet<String> {
    ids.map(String::from).into()
}

#[test]
fn an_example_sees_up_to_and_including_its_time() {
    let shop = Database::shop();
    for picking in [Picking::Uniform, Picking::Latest] {
        assert_eq!(shop.reached(EVENTS, 10, &[Fanout::All], picking), set(["e5", "e10"]));
        assert_eq!(shop.reached(EVENTS, 4, &[Fanout::All], picking), set([]));
    }
}

#[test]
fn one_node_at_two_times_in_one_batch_has_two_pasts_and_each_row_once() {
    let shop = Database::shop();
    let to_users = (0..4).find(|&it| shop.dataset.triplet(it) == "events:user:users").unwrap();
    shop.with_batch(&[6, 11], &[Fanout::All], Picking::Uniform, |_, Sampled { blocks, .. }| {
        let event = |&view: &u32| {
            let row = blocks[1].edges[EVENTS].sources[view as usize];
            shop.id(EVENTS, blocks[0].nodes[EVENTS][row as usize])
        };
        let edges = &blocks[2].edges[to_users];
        let past_of = |seed: usize| -> BTreeSet<_> {
            edges.sources[edges.offsets[seed] as usize..edges.offsets[seed + 1] as usize]
                .iter()
                .map(event)
                .collect()
        };
        assert_eq!([past_of(0), past_of(1)], [set(["e5"]), set(["e5", "e10", "e11"])]);
        assert_eq!([blocks[0].nodes[EVENTS].len(), blocks[1].nodes[EVENTS].len()], [3, 4]);
    });
}

#[test]
fn the_latest_are_picked_among_those_that_are_seen() {
    assert_eq!(
        Database::shop().reached(EVENTS, 10, &[Fanout::AtMost(1)], Picking::Latest),
        set(["e10"])
    );
}

#[test]
fn uniform_picks_are_among_those_that_are_seen_and_reach_them_all() {
    let shop = Database::shop();
    let mut reached = BTreeSet::new();
    // The size of a batch keys its draw here.
    for size in 1..20 {
        shop.with_batch(&vec![10; size], &[Fanout::AtMost(1)], Picking::Uniform, |_, sampled| {
            assert_eq!(sampled.blocks[0].nodes[EVENTS].len(), 1);
            reached.insert(shop.id(EVENTS, sampled.blocks[0].nodes[EVENTS][0]));
        });
    }
    assert_eq!(reached, set(["e5", "e10"]));
}

#[test]
fn every_hop_goes_by_the_time_of_the_example() {
    assert_eq!(
        Database::shop().reached(EVENTS, 9, &[Fanout::All; 3], Picking::Uniform),
        set(["e5", "v8"])
    );
}

#[test]
fn a_key_to_an_absent_or_a_later_row_is_not_followed() {
    let shop = Database::shop();
    assert_eq!(shop.reached(PRODUCTS, 11, &[Fanout::All; 2], Picking::Uniform), set(["p"]));
    assert_eq!(
        shop.reached(PRODUCTS, 12, &[Fanout::All; 2], Picking::Uniform),
        set(["p", "later"])
    );
}

fn of_edges(rows: &str) -> Database {
    Database::new("[[edges]]\nfile = 'edges.csv'\ntime = 'time'\n", &[("edges.csv", rows)])
}

#[test]
fn an_edge_is_seen_from_its_own_time_on() {
    let graph = of_edges("src,dst,time\nc,a,2\nb,a,1\n");
    assert_eq!(graph.reached(0, 1, &[Fanout::All], Picking::Uniform), set(["a", "b"]));
}

#[test]
fn times_a_minute_apart_in_2010_are_distinct() {
    let graph = of_edges("src,dst,time\nb,a,2010-01-01 00:00:00\nc,a,2010-01-01 00:01:00\n");
    let new_year = 1_262_304_000;
    assert_eq!(graph.reached(0, new_year + 59, &[Fanout::All], Picking::Uniform), set(["a", "b"]));
    assert_ne!(graph.inputs(new_year + 60), graph.inputs(new_year + 120));
}

#[test]
fn counts_and_means_are_exact_whatever_is_sampled() {
    // The amounts 1, 2, 4, 7 and 9 have the median 4, and the deviation (9 - 1) / 2.563.
    let mean = |amount: f32| (amount - 4.0) * 2.563 / 8.0;
    let count = |events: f32| 0.5 * events.ln_1p();
    // All of its past; the window of 3; the latest.
    let expected = [count(3.0), mean(4.0), count(2.0), mean(5.5), mean(7.0)];
    let found = Database::shop().inputs(11);
    assert!(expected.iter().zip(&found).all(|(a, b)| (a - b).abs() < 1e-6), "{found:?}");
    assert_eq!(Database::shop().inputs(4), vec![0.0; found.len()]);
}
