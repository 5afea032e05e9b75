//! NVIDIA's own compiler takes every kernel, for every GPU. No GPU is needed for that.
//!
//! The kernels are collected on the CUDA test driver. These tests need the tools that test.sh installs.

use std::collections::{BTreeSet, HashMap};
use std::path::PathBuf;

use graphmill_gpu::{CudaSource, Gpu, Method, Nvrtc, Placement, Precision, Settings};
use graphmill_kernels::{Device, Loss};
use graphmill_models::Architecture::{Gat, Gcn, Rgcn, Sage};
use graphmill_models::{Adam, AdamSettings, Aggregation, Extras, Spec};
use graphmill_sample::{Fanout, LaborSampler, Seeds};

use crate::harness::{Toy, Trial};
use crate::link_trial::{LinkTrial, cases};
use crate::sampling::{batch_on_gpu, draw, new_sampler};
use crate::toys::{CLASSES, ORDERS, one_hot};
use crate::training::{BATCH, papers, seeds, spec, typed_papers};
use crate::{device, features, in_own_process, open, with_buffers_of};

/// Turing, Ampere twice, Ada, Hopper, and Blackwell twice.
const ARCHITECTURES: [u32; 7] = [75, 80, 86, 89, 90, 100, 120];
const TENSOR_CORES: &str = "multiply_on_tensor_cores";

/// Every kernel that runs on CUDA, so that one which nothing below launches is noticed.
const KERNELS: &str = "absolute_loss adam adam_rows add_span_starts claim_slots \
    coefficient_gradients collect_shares copy_rows copy_words count_degrees count_digits \
    count_nodes count_picks end_with_self_loops find_rows fold_side gather insert_ids \
    keep_lowest_ranks label_picks lay_out_picks list_missing look_up mark_others multiply \
    multiply_on_tensor_cores normalize place_by_digit place_lists read_sources scale_to_norm \
    share_among_ties sigmoid_loss softmax softmax_loss squared_loss sum_chunks sum_columns \
    sum_lists sum_segments sum_slopes sum_squares sum_within_spans take_maxima through_norm \
    through_softmax turn_around unfold_side weigh_by_degree weigh_for_sums write_sequence \
    zero_copy multiply_complex multiply_real softmax_pair_loss softplus_pair_loss \
    weigh_symmetrically";

fn tools() -> PathBuf {
    std::env::var_os("GRAPHMILL_TEST_GPU").expect("./test.sh installs NVRTC for this test").into()
}

fn nvrtc_12() -> Nvrtc {
    Nvrtc::at(&tools().join("cuda-12/nvidia/cuda_nvrtc/lib/libnvrtc.so.12")).unwrap()
}

fn nvrtc_13() -> Nvrtc {
    Nvrtc::at(&tools().join("cuda-13/nvidia/cu13/lib/libnvrtc.so.13")).unwrap()
}

/// Runs the test with this name again, on the test driver, unless it is there already.
fn is_on_test_driver(test: &str) -> bool {
    let driver = tools().join("test-driver");
    let libraries = driver.join("lib");
    let variables = [
        ("GRAPHMILL_TEST_CUDA", "1"),
        ("CUDA_PATH", driver.to_str().unwrap()),
        ("LD_LIBRARY_PATH", libraries.to_str().unwrap()),
    ];
    in_own_process(test, &variables)
}

fn take_steps(gpu: &Gpu, toy: &Toy, spec: &Spec) {
    let losses = [[Loss::Squared, Loss::Softmax], [Loss::Absolute, Loss::Sigmoid]];
    for (order, losses) in ORDERS.into_iter().zip(losses) {
        let Trial { mut model, batch, mut workspace, mut noise, .. } =
            Trial::new(gpu, toy, spec.clone(), order, &seeds(0));
        let settings =
            AdamSettings { learning_rate: 0.1, clip_norm: Some(1.0), ..Default::default() };
        let mut adam = Adam::new(gpu, &model, settings).unwrap();
        let mut targets = Default::default();
        noise.dropout = 0.5;
        gpu.upload(&one_hot(BATCH as usize), CLASSES, &mut targets).unwrap();
        workspace.forward(gpu, &model, &batch, Some(noise)).unwrap();
        for loss in losses {
            workspace.loss(gpu, &model, loss, &targets, 1.0).unwrap();
        }
        let gradients = workspace.backward(gpu, &model, &batch, noise).unwrap();
        adam.step(gpu, &mut model, &batch.blocks[0].nodes, gradients, 0).unwrap();
    }
}

/// Every model, with our own products, with and without vector loads.
fn train(precision: Precision) {
    let gpu = open(Settings { precision, avoids_cublas: true, ..Settings::default() });
    let plain = papers();
    let typed = typed_papers(50);
    for (architecture, toy) in [(Sage, &plain), (Gcn, &plain), (Gat, &plain), (Rgcn, &typed)] {
        for (hidden, heads) in [(32, 4), (21, 3)] {
            let layer_norm = architecture == Sage;
            take_steps(
                &gpu,
                toy,
                &Spec { hidden, heads, layer_norm, ..spec(toy, architecture, 3) },
            );
        }
    }
    for aggregation in [Aggregation::Sum, Aggregation::Max] {
        let extras = Extras { aggregation, ..Extras::default() };
        take_steps(&gpu, &plain, &Spec { hidden: 21, ..spec(&plain, Sage, 2) }.with_extras(extras));
    }
}

fn sample_and_fetch() {
    let gpu = device();
    let toy = papers();
    let trial = Trial::new(&gpu, &toy, spec(&toy, Gcn, 2), ORDERS[0], &seeds(0));
    batch_on_gpu(&gpu, &toy, &trial);
    let labor = Method::Labor(LaborSampler::default());
    let graph = toy.graph();
    let in_pieces =
        new_sampler(&with_buffers_of(4096), &graph, Placement::Gpu, None, labor).unwrap();
    in_pieces.sample(&Seeds::of_type(0, seeds(0)), &[vec![Fanout::AtMost(2)]], draw(0)).unwrap();
    let cached = new_sampler(&gpu, &graph, Placement::Cpu, crate::sampling::cache(999, 1), labor);
    cached
        .unwrap()
        .sample(&Seeds::of_type(0, seeds(0)), &[vec![Fanout::AtMost(2)]], draw(0))
        .unwrap();
    for table in typed_papers(50).features.into_iter().flatten() {
        let placed = features::place(&gpu, &table, None, Placement::Cpu, 1 << 20).unwrap();
        placed.fetch(&gpu.load_index(seeds(0)).unwrap()).unwrap();
    }
}

fn all_sources() -> BTreeSet<CudaSource> {
    [Precision::F32, Precision::Tf32, Precision::Bf16].into_iter().for_each(train);
    sample_and_fetch();
    for case in cases() {
        LinkTrial::new(&device(), case).loss();
    }
    let mut sources = BTreeSet::from_iter(device().cuda_sources());
    sources.insert(CudaSource::zero_copy());
    sources
}

/// The largest number that comes before `words` in what `ptxas` says.
fn reported(log: &str, words: &str) -> u32 {
    let before = log.match_indices(words).map(|(at, _)| log[..at].split_whitespace().next_back());
    let largest = before.map(|number| number.unwrap().parse().unwrap()).max();
    largest.unwrap_or_else(|| panic!("no '{words}' in: {log}"))
}

fn compile_all(nvrtc: &Nvrtc, sources: &BTreeSet<CudaSource>) {
    for architecture in ARCHITECTURES {
        let mut most_registers = (0, "");
        let mut spilling = Vec::new();
        for source in sources.iter().filter(|it| architecture >= 80 || it.name != TENSOR_CORES) {
            let compiled = nvrtc.compile(source, architecture).unwrap_or_else(|it| panic!("{it}"));
            assert!(compiled.image.starts_with(b"\x7fELF"), "{} is no machine code", source.name);
            most_registers =
                most_registers.max((reported(&compiled.log, " registers"), source.name));
            if reported(&compiled.log, " bytes spill") > 0 {
                spilling.push(source.name);
            }
        }
        let version = nvrtc.version();
        println!(
            "NVRTC {version}, sm_{architecture}: {most_registers:?} registers, {spilling:?} spill"
        );
        assert!(
            architecture != 90 || spilling.is_empty(),
            "{spilling:?} spill under NVRTC {version}"
        );
    }
}

#[test]
fn every_kernel_compiles_for_sm_75_to_sm_120_and_none_spills_on_sm_90() {
    if !is_on_test_driver("nvrtc::every_kernel_compiles") {
        return;
    }
    let sources = all_sources();
    let names: BTreeSet<_> = sources.iter().map(|source| source.name).collect();
    assert_eq!(names, KERNELS.split_whitespace().collect());
    println!("{} variants of {} kernels", sources.len(), names.len());
    std::thread::scope(|scope| {
        scope.spawn(|| compile_all(&nvrtc_12(), &sources));
        compile_all(&nvrtc_13(), &sources);
    });
}

/// The instructions for tensor cores and for rounding, in their order. In place of a fragment's
/// registers, each has the number of the instruction that wrote them.
fn special_instructions(ptx: &[u8]) -> Vec<String> {
    let text = String::from_utf8_lossy(ptx);
    let mut writers = HashMap::new();
    let mut instructions = Vec::new();
    for statement in text.split(';') {
        let Some(start) = statement.find("wmma.").or(statement.find("cvt.rn")) else { continue };
        let (name, operands) = statement[start..].split_once(char::is_whitespace).unwrap();
        let fragments = operands.split('{').skip(1).map(|it| it.split_once('}').unwrap().0);
        let mut fragments = fragments.map(|registers| registers.replace(char::is_whitespace, ""));
        let written = if name.starts_with("wmma.store") { None } else { fragments.next() };
        // The sums pass through moves around the loop, so only the factors can be followed.
        let factors = fragments.take(2).filter(|_| name.starts_with("wmma.mma"));
        let sources: Vec<usize> = factors.map(|registers| writers[&registers]).collect();
        writers.extend(written.map(|registers| (registers, instructions.len())));
        // We say that an address is in shared memory, where NVIDIA's may leave that to `ptxas`.
        instructions.push(format!("{} {sources:?}", name.replace(".shared", "")));
        // How many roundings follow each other depends on how a loop was unrolled.
        instructions.dedup_by(|later, earlier| later == earlier && later.starts_with("cvt"));
    }
    instructions
}

/// The test driver has headers of its own, so this is all that checks ours short of a GPU.
#[test]
fn our_headers_give_the_instructions_that_nvidias_give() {
    if !is_on_test_driver("nvrtc::our_headers") {
        return;
    }
    let toy = papers();
    for precision in [Precision::Tf32, Precision::Bf16] {
        let gpu = open(Settings { precision, avoids_cublas: true, ..Settings::default() });
        take_steps(&gpu, &toy, &spec(&toy, Sage, 2));
    }
    let mut sources = device().cuda_sources();
    sources.retain(|source| source.name == TENSOR_CORES);
    assert!(sources.len() >= 6, "three layouts in two precisions");
    let wheels = tools().join("cuda-12/nvidia");
    let includes =
        ["cuda_runtime", "cuda_nvcc", "cuda_cccl"].map(|it| wheels.join(it).join("include"));
    // There is no such GPU, so NVRTC gives PTX for the nearest.
    let architecture = 91;
    let nvrtc = nvrtc_12();
    for source in &sources {
        let ours = nvrtc.compile(source, architecture).unwrap();
        let theirs = nvrtc.compile_with_toolkit(source, architecture, &includes).unwrap();
        let instructions = special_instructions(&ours.image);
        assert!(instructions.iter().any(|it| it.starts_with("wmma.mma")));
        assert_eq!(instructions, special_instructions(&theirs.image));
    }
}

#[test]
fn nvrtc_12_compiles_for_pascal_and_volta_and_nvrtc_13_says_that_it_does_not() {
    if !is_on_test_driver("nvrtc::nvrtc_12_compiles") {
        return;
    }
    let gpu = device();
    gpu.zeros(1, 1).unwrap();
    let source = &gpu.cuda_sources()[0];
    for architecture in [60, 70] {
        nvrtc_12().compile(source, architecture).unwrap();
        let message = nvrtc_13().compile(source, architecture).err().unwrap().to_string();
        assert!(message.ends_with(&format!("no longer knows sm_{architecture}")), "{message}");
    }
}
