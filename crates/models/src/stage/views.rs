//! From rows to their views. A row is multiplied once, however many views it has, and each view
//! adds what only it knows.

use std::sync::Arc;

use graphmill_kernels::Device;
use graphmill_sample::Block;

use super::conv::Conv;
use super::{Order, Pass, Stage};

/// A convolution with a path for each node type, along the edge that each view has from its row.
pub(crate) struct Views(pub Arc<Conv>);

impl Views {
    fn orders(&self) -> Vec<Order> {
        vec![Order::TransformFirst; self.0.paths.len()]
    }
}

impl<D: Device> Stage<D> for Views {
    fn width(&self) -> usize {
        self.0.width
    }

    fn values_held(&self, _: &[Order], block: &Block) -> usize {
        Stage::<D>::values_held(&*self.0, &self.orders(), block)
    }

    fn work(&self, _: &[Order], block: &Block) -> f64 {
        Stage::<D>::work(&*self.0, &self.orders(), block)
    }

    fn working_bytes(&self, device: &D, threads: usize) -> u64 {
        self.0.working_bytes(device, threads)
    }

    fn pass(self: Arc<Self>, _: &[Order]) -> Box<dyn Pass<D>> {
        Arc::clone(&self.0).pass(&self.orders())
    }
}
