//! What goes wrong is an error that gives the way out.

use graphmill_dataset::Table;
use graphmill_gpu::{Api, Error, Settings, Vendor, devices, find_device};
use graphmill_kernels::{Activation, Combine, Device, Function, Gather, Rows, Term, Weighting};
use graphmill_sample::Edges;

use crate::{DEVICE, device, in_own_process, open, with_buffers_of};

#[test]
fn a_device_that_is_not_there_lists_those_that_are() {
    assert_eq!(devices(DEVICE.api).unwrap()[0], *DEVICE);
    let error = find_device(DEVICE.api, None, 99).unwrap_err();
    assert_eq!(error.to_string(), format!("there is no device {}:99", DEVICE.api));
    assert!(matches!(error, Error::NoDevice { found, .. } if found[0] == *DEVICE));
    let message = find_device(DEVICE.api, Some(Vendor::Intel), 99).unwrap_err().to_string();
    assert!(message.starts_with("there is no Intel GPU number 99"), "{message}");
}

#[test]
#[cfg(target_os = "linux")]
fn without_a_driver_there_is_an_error() {
    let hidden =
        [("VK_ICD_FILENAMES", "/none"), ("VK_DRIVER_FILES", "/none"), ("CUDA_VISIBLE_DEVICES", "")];
    if !in_own_process("failures::without_a_driver", &hidden) {
        return;
    }
    assert!(matches!(devices(Api::Vulkan), Err(Error::NoDriver(Api::Vulkan))));
    assert!(matches!(devices(Api::Metal), Err(Error::NoDriver(Api::Metal))));
    let error = find_device(Api::Cuda, None, 0).unwrap_err();
    assert!(matches!(error, Error::NoDriver(Api::Cuda) | Error::NoDevice { .. }), "{error}");
    let compiler = graphmill_gpu::Nvrtc::at("/none/libnvrtc.so.13".as_ref());
    assert!(matches!(compiler, Err(Error::NoCudaCompiler { .. })));
}

#[test]
fn running_out_of_memory_leaves_the_device_usable() {
    let gpu = open(Settings { memory: Some(1 << 20), ..Settings::default() });
    let held = gpu.zeros(1000, 200).unwrap();
    assert_eq!(gpu.free_memory(), Some((1 << 20) - 800_000));
    let message = gpu.zeros(1000, 200).unwrap_err().to_string();
    assert_eq!(message, format!("out of memory on {}", *DEVICE));
    drop(held);
    assert_eq!(gpu.download(&gpu.zeros(1000, 200).unwrap()).unwrap(), vec![0.0; 200_000]);
    assert!(gpu.zeros(usize::MAX, usize::MAX).is_err());
}

#[test]
fn a_result_larger_than_a_buffer_gives_both_sizes() {
    let operation = Combine::sum(100, 100, Vec::new());
    let error = with_buffers_of(4096).combine(operation, &mut Default::default()).unwrap_err();
    let message = error.to_string();
    assert!(message.contains("needs 40000 bytes") && message.contains("allows 4096"), "{message}");
}

#[test]
fn rows_and_offsets_that_do_not_exist_are_refused() {
    let gpu = device();
    let error = gpu.load_rows(Table::from_values(&[1.0_f32; 6], 2), None, vec![0, 3]).unwrap_err();
    assert_eq!(error.to_string(), "load_rows got 3 rows in the table, and expected 4");
    for offsets in [vec![], vec![0, u32::MAX], vec![0, 9, 2]] {
        let edges = Edges::new(offsets, vec![0, 1]);
        assert!(gpu.load_edges(edges, &[0, 1], Weighting::Attention, true).is_err());
    }
}

#[test]
fn a_nan_passes_through_both_activations() {
    let (gpu, mut input, mut out) = (device(), Default::default(), Default::default());
    gpu.upload(&[f32::NAN, 2.0], 2, &mut input).unwrap();
    for function in [Function::Relu, Function::Elu] {
        let sum = Combine::sum(1, 2, vec![Term::new(Rows::of(&input), Gather::Own)]);
        let activation = Some(Activation { function, dropout: None });
        gpu.combine(Combine { activation, ..sum }, &mut out).unwrap();
        let found = gpu.download(&out).unwrap();
        assert!(found[0].is_nan() && found[1] == 2.0, "{found:?}");
    }
}
