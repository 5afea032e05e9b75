//! Whatever a cache holds, it returns the rows of its files.

use std::io::Write;

use graphmill_base::{Key, Purpose};
use graphmill_features::{Access, CachePolicy, Hits, RowCache, RowFile};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use tempfile::NamedTempFile;

const ROWS: u32 = 40;
const OFFSET: usize = 130;

struct Matrix {
    stored: NamedTempFile,
    bytes: Vec<u8>,
    row_bytes: usize,
}

impl Matrix {
    fn new(row_bytes: usize, seed: u64) -> Self {
        let byte = |at| Key::new(Purpose::Generate, seed).with(at as u64).bits() as u8;
        let bytes: Vec<_> = (0..OFFSET + ROWS as usize * row_bytes).map(byte).collect();
        let mut stored = NamedTempFile::new().unwrap();
        stored.write_all(&bytes).unwrap();
        Self { stored, bytes, row_bytes }
    }

    fn open(&self) -> Option<RowFile> {
        Some(RowFile::open(self.stored.path(), OFFSET as u64, self.row_bytes, ROWS.into()).unwrap())
    }

    fn cache(&self, rows: u64, policy: CachePolicy) -> RowCache {
        let budget = RowCache::budget_for(rows, self.row_bytes, policy);
        RowCache::new(vec![self.open()], budget, policy).unwrap()
    }

    fn rows(&self, nodes: &[u32]) -> Vec<u8> {
        let row = |&node: &u32| &self.bytes[OFFSET + node as usize * self.row_bytes..];
        nodes.iter().flat_map(|node| &row(node)[..self.row_bytes]).copied().collect()
    }

    fn fetch(&self, cache: &mut RowCache, nodes: &[u32]) -> Hits {
        let mut out = vec![0; nodes.len() * self.row_bytes];
        let hits = cache.fetch(&[nodes], &mut [&mut out], Access::Foreseen).unwrap();
        assert_eq!(out, self.rows(nodes));
        hits
    }
}

fn policies() -> impl Iterator<Item = CachePolicy> {
    CachePolicy::NAMES.iter().map(|name| name.parse().unwrap())
}

#[test]
fn a_cache_smaller_than_a_batch_returns_the_same_rows() {
    let (matrix, nodes) = (Matrix::new(12, 0), [39, 3, 17, 0, 4]);
    for (policy, room) in policies().flat_map(|policy| [0, 1, 2].map(|room| (policy, room))) {
        let mut cache = matrix.cache(room, policy);
        (0..3).for_each(|_| cache.foresee(vec![nodes.to_vec()]));
        let hits = [(); 3].map(|()| matrix.fetch(&mut cache, &nodes));
        let [cold, warm] = [0, room].map(|hits| Hits { hits, misses: 5 - hits });
        assert_eq!(hits, [cold, warm, warm], "{policy}");
    }
}

#[test]
fn a_budget_beyond_the_files_holds_every_row_and_needs_no_window() {
    let (matrix, nodes) = (Matrix::new(6, 0), Vec::from_iter(0..ROWS));
    for policy in policies() {
        let mut cache = matrix.cache(u64::MAX, policy);
        let misses = [(); 2].map(|()| matrix.fetch(&mut cache, &nodes).misses);
        assert_eq!((misses, cache.window()), ([ROWS.into(), 0], 0), "{policy}");
    }
}

#[test]
fn one_type_can_have_the_whole_budget() {
    let (narrow, wide) = (Matrix::new(1000, 0), Matrix::new(4000, 1));
    for policy in policies() {
        let budget = RowCache::budget_for(20, 1000, policy);
        let mut cache = RowCache::new(vec![narrow.open(), wide.open()], budget, policy).unwrap();
        for (nodes, rows, rounds) in [([0..0, 0..5], 5, 3), ([0..20, 0..0], 20, 12)] {
            let [first, second] = nodes.map(Vec::from_iter);
            let out: &mut [&mut [u8]] = &mut [&mut [0; 20_000], &mut [0; 20_000]];
            let mut fetch = || cache.fetch(&[&first, &second], out, Access::Passing).unwrap();
            let hits: Vec<_> = (0..rounds).map(|_| fetch()).collect();
            assert_eq!(hits[rounds - 1], Hits { hits: rows, misses: 0 }, "{policy}");
        }
    }
}

#[test]
fn a_failed_fetch_names_its_cause_and_admits_nothing() {
    for policy in policies() {
        let matrix = Matrix::new(100, 0);
        let mut cache = matrix.cache(4, policy);
        matrix.fetch(&mut cache, &[1]);
        matrix.stored.as_file().set_len(1000).unwrap();
        for (nodes, cause) in [
            (&[2, ROWS][..], "row 40 is out of range"),
            (&[1, 2, 3], "3 rows do not fit a buffer of 2"),
            (&[2, 30], "cut short"),
        ] {
            let error = cache.fetch(&[nodes], &mut [&mut [0; 200]], Access::Foreseen).unwrap_err();
            assert!(error.to_string().contains(cause), "{error}");
        }
        assert_eq!(matrix.fetch(&mut cache, &[1, 2]), Hits { hits: 1, misses: 1 });
    }
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::with_cases(24) })]

    /// Batches are announced or not, truly or not, and repeat nodes.
    #[test]
    fn rows_of_mixed_widths_come_back_under_any_use(
        widths in [1..700usize, 1..3000usize],
        budget in 0..40_000u64,
        steps in prop::collection::vec(
            (0..8, prop::array::uniform2(prop::collection::vec(0..ROWS, 0..12))), 1..60,
        ),
    ) {
        let (first, last) = (Matrix::new(widths[0], 0), Matrix::new(widths[1], 1));
        for policy in policies() {
            let mut cache = RowCache::new(vec![first.open(), None, last.open()], budget, policy)?;
            for (step, (action, [a, b])) in steps.iter().enumerate() {
                let [later_a, later_b] = steps[(step + 3) % steps.len()].1.clone();
                match action {
                    0 => cache.forget_future(),
                    1 => cache.foresee(vec![vec![u32::MAX]]),
                    _ => cache.foresee(vec![later_a, vec![7], later_b]),
                }
                let access = if *action < 4 { Access::Passing } else { Access::Foreseen };
                let mut out = [vec![0; a.len() * widths[0]], vec![9], vec![0; b.len() * widths[1]]];
                let buffers = &mut out.each_mut().map(Vec::as_mut_slice);
                let hits = cache.fetch(&[a, &[1000], b], buffers, access)?;
                prop_assert!(out == [first.rows(a), vec![9], last.rows(b)], "{policy}");
                prop_assert_eq!(hits.hits + hits.misses, (a.len() + b.len()) as u64);
            }
        }
    }
}
