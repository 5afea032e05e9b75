//! Models of links on a GPU against the CPU.

use graphmill_kernels::Cpu;

use crate::device;
use crate::harness::assert_close;
use crate::link_trial::{LinkTrial, cases};

#[test]
fn every_decoder_has_the_loss_and_the_gradients_of_the_cpu() {
    let (gpu, cpu) = (device(), Cpu::default());
    for case in cases() {
        let mut found = LinkTrial::new(&gpu, case);
        let mut expected = LinkTrial::new(&cpu, case);
        let what = format!("{case:?}");
        assert_close(&[found.loss() as f32], &[expected.loss() as f32], 1e-4, &what);
        assert_close(&found.gradients().concat(), &expected.gradients().concat(), 1e-4, &what);
    }
}
