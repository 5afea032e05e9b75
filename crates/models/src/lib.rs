//! GraphSAGE, GCN, GAT and R-GCN, with their gradients and Adam, written once over
//! [`Device`](graphmill_kernels::Device).
//!
//! A [`Model`] is a list of stages (`stage/`) and the values of their parameters. `families` says
//! which stages and terms each of the four has, and what PyG calls them. A [`Workspace`] runs all
//! stages over a batch, and a [`LayerPass`] runs one for exact inference.

mod adam;
mod blocks;
mod families;
mod inference;
mod model;
mod order;
mod parameter;
mod spec;
mod stage;
mod torch;
mod workspace;

pub use adam::Adam;
pub use blocks::BlockLoader;
pub use inference::LayerPass;
pub use model::Model;
pub use order::Orders;
pub use parameter::{Parameter, Role};
pub use spec::{Architecture, NodeSpec, RelationSpec, Schema, Spec};
pub use stage::{Noise, Order, Projection, Reads};
pub use torch::{TorchClass, TorchModule, TorchUse};
pub use workspace::{Batch, Workspace};
