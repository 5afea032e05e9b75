//! NVRTC accepts the CUDA form of every kernel. That is all that can be known without an NVIDIA GPU.

use std::collections::BTreeSet;

use graphmill_gpu::{
    CudaSource, Gpu, GpuFeatures, GpuSampler, Method, Placement, Precision, Settings,
};
use graphmill_kernels::{Device, Loss};
use graphmill_models::Architecture::{Gat, Gcn, Rgcn, Sage};
use graphmill_models::{Adam, Spec};
use graphmill_sample::{Fanout, LaborSampler};

use crate::device;
use crate::harness::{Toy, Trial};
use crate::sampling::{batch_on_gpu, draw};
use crate::toys::{CLASSES, ORDERS, one_hot};
use crate::training::{BATCH, papers, seeds, spec, typed_papers};

/// Every kernel of the crate, so that one which no step below launches is noticed.
const KERNELS: &str = "adam add_tile_starts claim_slots coefficient_gradients copy_rows copy_words \
    count_degrees count_picks draw end_with_self_loops find_rows find_starts fold_side gather \
    insert_ids keep_lowest_ranks label_picks list_missing look_up mark_new mark_others multiply \
    multiply_on_tensor_cores normalize place_by_digit place_lists rank_digits read_sources \
    scan_tiles settle sigmoid_loss softmax softmax_loss sum_chunks sum_lists sum_segments sum_slopes \
    through_norm through_softmax turn_around unfold_side weigh_by_degree write_sequence zero_copy";

/// A device that only compiles fails any read, so this also shows that a step reads nothing back.
fn step(gpu: &Gpu, toy: &Toy, spec: &Spec) {
    for (order, loss) in ORDERS.into_iter().zip([Loss::Softmax, Loss::Sigmoid]) {
        let Trial { mut model, batch, mut workspace, mut noise, .. } =
            Trial::new(gpu, toy, spec.clone(), order, &seeds(0));
        let (mut adam, mut targets) =
            (Adam::new(gpu, &model, 0.1, 0.0).unwrap(), Default::default());
        noise.dropout = 0.5;
        gpu.upload(&one_hot(BATCH as usize), CLASSES, &mut targets).unwrap();
        workspace.forward(gpu, &model, &batch, Some(noise)).unwrap();
        workspace.loss(gpu, &model, loss, &targets, 1.0).unwrap();
        let gradients = workspace.backward(gpu, &model, &batch, noise).unwrap();
        adam.step(gpu, &mut model, &batch.blocks[0].nodes, gradients, 0).unwrap();
    }
}

fn of_training(precision: Precision) -> Vec<CudaSource> {
    let gpu = Gpu::compile_only(Settings { precision, ..Settings::default() });
    let (plain, typed) = (papers(), typed_papers(50));
    for (architecture, toy) in [(Sage, &plain), (Gcn, &plain), (Gat, &plain), (Rgcn, &typed)] {
        // With and without vector loads.
        for (hidden, heads) in [(32, 4), (21, 3)] {
            let layer_norm = architecture == Sage;
            step(&gpu, toy, &Spec { hidden, heads, layer_norm, ..spec(toy, architecture, 3) });
        }
    }
    assert!(gpu.download(&gpu.zeros(1, 1).unwrap()).is_err());
    gpu.cuda_sources().unwrap()
}

/// These depend on sizes that they read back, so they run on a real driver.
fn of_sampling_and_fetching() -> Vec<CudaSource> {
    let (gpu, toy) = (device(), papers());
    let trial = Trial::new(&gpu, &toy, spec(&toy, Gcn, 2), ORDERS[0], &seeds(0));
    batch_on_gpu(&gpu, &toy, &trial, true);
    let (graph, labor) = (toy.graph(), Method::Labor(LaborSampler::default()));
    let sampler = GpuSampler::new(&gpu, &graph, Placement::Gpu, None, labor, false).unwrap();
    sampler.sample(0, &seeds(0), &[vec![Fanout::AtMost(2)]], draw(0)).unwrap();
    for table in typed_papers(50).features.into_iter().flatten() {
        let placed = GpuFeatures::new(&gpu, table, None, Placement::Cpu, 1 << 20).unwrap();
        placed.fetch(&gpu.load_index(seeds(0)).unwrap()).unwrap();
    }
    gpu.cuda_sources().unwrap()
}

#[test]
fn every_kernel_compiles_for_sm_80_and_sm_90() {
    let precisions = [Precision::F32, Precision::Tf32, Precision::Bf16];
    let mut sources: BTreeSet<_> = precisions.into_iter().flat_map(of_training).collect();
    sources.extend(of_sampling_and_fetching());
    sources.insert(CudaSource::zero_copy());
    let names: BTreeSet<_> = sources.iter().map(|source| source.name).collect();
    assert_eq!(names, KERNELS.split_whitespace().collect());
    println!("{} variants of {} kernels", sources.len(), names.len());
    let compile_all = |architecture: u32| {
        for source in &sources {
            let ptx = source.compile(architecture).unwrap_or_else(|error| panic!("{error}"));
            assert!(ptx.contains(&format!(".target sm_{architecture}")), "{}", source.name);
            assert_eq!(ptx.contains("wmma.mma"), source.name == "multiply_on_tensor_cores");
        }
    };
    std::thread::scope(|scope| {
        scope.spawn(|| compile_all(80));
        compile_all(90);
    });
}
