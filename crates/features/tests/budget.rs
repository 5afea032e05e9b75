//! The memory that a cache takes, as the kernel counts it. It is alone in its process for that.

#![cfg(target_os = "linux")]

use graphmill_features::{Access, CachePolicy, RowCache, RowFile};

const BUDGET: u64 = 16 << 20;
/// For a batch's own lists, and what the allocator keeps of them.
const SLACK: u64 = 512 << 10;
const ROWS: u32 = 400_000;
const BATCH: usize = 2000;
/// Narrow, so that the bookkeeping is a large part of the budget.
const WIDTHS: [usize; 2] = [24, 48];

fn resident_bytes() -> u64 {
    let status = std::fs::read_to_string("/proc/self/smaps_rollup").unwrap();
    let line = status.lines().find_map(|line| line.strip_prefix("Anonymous:")).unwrap();
    line.trim_end_matches("kB").trim().parse::<u64>().unwrap() << 10
}

fn fill(cache: &mut RowCache) {
    let mut out = WIDTHS.map(|width| vec![0; BATCH * width]);
    for first in (0..ROWS).step_by(BATCH) {
        let nodes = Vec::from_iter(first..first + BATCH as u32);
        let out = &mut out.each_mut().map(Vec::as_mut_slice);
        cache.foresee(vec![nodes.clone(); 2]);
        cache.fetch(&[&nodes, &nodes], out, Access::Foreseen).unwrap();
    }
}

#[test]
fn a_cache_grows_into_its_budget_and_no_further() {
    let stored = tempfile::NamedTempFile::new().unwrap();
    stored.as_file().set_len(u64::from(ROWS) * 48).unwrap();
    let open = |width| Some(RowFile::open(stored.path(), 0, width, ROWS.into()).unwrap());
    let new = |budget, policy| RowCache::new(WIDTHS.map(open).into(), budget, policy).unwrap();
    fill(&mut new(0, CachePolicy::Lru)); // Starts the threads.

    // All are kept, so that none reuses the memory of another.
    let mut caches = Vec::new();
    for policy in CachePolicy::NAMES {
        let before = resident_bytes();
        let mut cache = new(BUDGET, policy.parse().unwrap());
        let empty = resident_bytes().saturating_sub(before);
        fill(&mut cache);
        let full = resident_bytes() - before;
        assert!(empty < BUDGET / 4, "{policy}: {empty} bytes while empty");
        let most = BUDGET + cache.window_bytes(0) + SLACK;
        assert!((BUDGET * 3 / 4..most).contains(&full), "{policy}: {full} bytes when full");
        caches.push(cache);
    }
}
