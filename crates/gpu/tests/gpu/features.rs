//! Every placement and cache gives the same rows.

use graphmill_dataset::{Scaling, Table};
use graphmill_features::Hits;
use graphmill_gpu::{Error, FeaturePlace, Gpu, GpuFeatures, Placement, Settings};
use graphmill_kernels::{Cpu, Device};
use half::{bf16, f16};

use crate::cases::Random;
use crate::sizes::read;
use crate::{ANY_COPIES, device, open, with_buffers_of};

const ROWS: usize = 1000;

fn table(width: usize) -> Table {
    Table::from_values(&(0..ROWS * width).map(|at| at as f32).collect::<Vec<_>>(), width)
}

pub fn place(
    gpu: &Gpu,
    table: &Table,
    scaling: Option<&Scaling>,
    placement: Placement,
    cache_bytes: u64,
) -> Result<GpuFeatures, Error> {
    let place =
        FeaturePlace { placement, cache_bytes, node_count: table.rows(), copies: &ANY_COPIES };
    GpuFeatures::new(gpu, table.clone(), scaling, place)
}

#[track_caller]
fn assert_fetches(
    gpu: &Gpu,
    placed: &GpuFeatures,
    (table, scaling): (&Table, Option<&Scaling>),
    nodes: Vec<u32>,
) {
    let (cpu, shape) = (Cpu::default(), [nodes.len(), table.width()]);
    let found = placed.fetch(&gpu.load_index(nodes.clone()).unwrap()).unwrap();
    let expected = read(&cpu, &cpu.load_rows(table.clone(), scaling, nodes).unwrap(), shape);
    assert_eq!(gpu.download(&read(gpu, &found, shape)).unwrap(), cpu.download(&expected).unwrap());
}

#[test]
fn each_placement_and_cache_of_a_table_larger_than_a_buffer() {
    let (gpu, random) = (with_buffers_of(4096), &mut Random::new(1));
    let values = |width: usize| (0..ROWS * width).map(|at| (at as f32).sin());
    let tables = [
        table(8),
        Table::from_values(&values(7).map(f16::from_f32).collect::<Vec<_>>(), 7),
        Table::from_values(&values(8).map(bf16::from_f32).collect::<Vec<_>>(), 8),
    ];
    let scaling = Scaling { shift: vec![0.5; 8], scale: vec![2.0; 8] };
    let caches =
        [Placement::Cpu, Placement::Pinned].map(|it| [0, 1, 12_000].map(|bytes| (it, bytes)));
    for (table, scaling) in tables.iter().zip([None, None, Some(&scaling)]) {
        for &(placement, bytes) in caches.as_flattened().iter().chain(&[(Placement::Gpu, 0)]) {
            let placed = place(&gpu, table, scaling, placement, bytes).unwrap();
            for count in [100, 0, 100, 1, 100, 100, 100, 100] {
                let nodes = (0..count).map(|_| random.below(ROWS) as u32).collect();
                assert_fetches(&gpu, &placed, (table, scaling), nodes);
            }
            let Hits { hits, misses } = placed.take_hits();
            assert_eq!((hits > 0, hits + misses), (bytes > 1, if bytes > 0 { 601 } else { 0 }));
        }
    }
}

#[test]
fn the_least_recently_used_rows_give_way_and_the_cache_keeps_to_its_size() {
    let (gpu, table) = (device(), table(4));
    // One set of eight rows.
    let placed = place(&gpu, &table, None, Placement::Cpu, 200).unwrap();
    assert_eq!(gpu.used_memory(), 192);
    for (nodes, hits) in [(0..4, 0), (4..8, 0), (0..4, 4), (8..12, 0), (0..4, 4), (4..8, 0)] {
        assert_fetches(&gpu, &placed, (&table, None), nodes.collect());
        assert_eq!(placed.take_hits(), Hits { hits, misses: 4 - hits });
    }
}

#[test]
fn threads_share_a_cache() {
    let (gpu, table) = (&device(), &table(4));
    let placed = &place(gpu, table, None, Placement::Pinned, 2400).unwrap();
    std::thread::scope(|scope| {
        for thread in 0..3 {
            let nodes = move |step: u32| (0..80).map(|at| (at * step + thread) % 150).collect();
            let fetch = move |step| assert_fetches(gpu, placed, (table, None), nodes(step));
            scope.spawn(move || (0..10).for_each(fetch));
        }
    });
}

#[test]
fn a_source_below_the_cache_is_only_asked_for_what_is_missing() {
    let (gpu, table) = (device(), table(3));
    let placed = place(&gpu, &table, None, Placement::Cpu, u64::MAX).unwrap();
    let fetch = |nodes: Vec<u32>, missing: &[u32]| {
        let rows = placed.fetch_from::<Error>(&gpu.load_index(nodes).unwrap(), |asked| {
            assert_eq!(asked, missing);
            Ok((table.clone(), asked.to_vec()))
        });
        gpu.download(&read(&gpu, &rows.unwrap(), [2, 3])).unwrap()
    };
    assert_eq!(fetch(vec![2, 0], &[2, 0]), [6.0, 7.0, 8.0, 0.0, 1.0, 2.0]);
    let failed = placed.fetch_from(&gpu.load_index(vec![1]).unwrap(), |_| Err(Error::Partitioned));
    assert!(failed.is_err());
    assert_eq!(fetch(vec![1, 2], &[1]), [3.0, 4.0, 5.0, 6.0, 7.0, 8.0]);
}

#[test]
fn a_table_larger_than_the_device_can_stay_on_the_host() {
    let (gpu, table) = (open(Settings { memory: Some(50_000), ..Settings::default() }), table(64));
    let place = |placement, bytes| place(&gpu, &table, None, placement, bytes);
    assert_eq!(GpuFeatures::bytes_for(&table), 256_000);
    let error = place(Placement::Gpu, 0).err().unwrap();
    assert!(
        matches!(error, Error::Operation(graphmill_kernels::Error::DeviceFull { .. })),
        "{error}"
    );
    assert!(matches!(place(Placement::Gpu, 1), Err(Error::NeedlessFeatureCache)));
    assert_fetches(&gpu, &place(Placement::Cpu, 10_000).unwrap(), (&table, None), vec![999, 5, 5]);
}

#[test]
fn a_batch_of_several_pieces_arrives_whole_from_each_placement() {
    // Rows of 4,002 bytes, which are padded, and of which 16 MiB is no whole number.
    let values: Vec<_> = (0..ROWS * 2001).map(|at| f16::from_f32((at % 2039) as f32)).collect();
    let gpu = device();
    let table = Table::from_values(&values, 2001);
    for placement in [Placement::Cpu, Placement::Pinned] {
        let placed = place(&gpu, &table, None, placement, 0).unwrap();
        assert_fetches(&gpu, &placed, (&table, None), (0..9000).map(|at| at * 7 % 1000).collect());
    }
}
