//! Every kernel against its plain reference, on every instruction set that this processor has.

mod cases;
mod checks;
mod pairs;
mod reference;
mod shortcuts;
mod suite;

use graphmill_kernels::Cpu;

fn on_each_device(check: impl FnMut(&Cpu)) {
    Cpu::each_instruction_set().iter().for_each(check);
}
