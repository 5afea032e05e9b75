//! GraphSAGE, GCN, GAT, R-GCN, R-GAT and LightGCN, with their gradients and Adam, written once over
//! [`Device`](graphmill_kernels::Device).
//!
//! A [`Model`] is a stage (`stage/`) per layer and the values of their parameters. `families/` says
//! which stages and terms each model has, and what PyG calls them. A [`Workspace`] runs all
//! stages over a batch, and a [`LayerPass`] runs one for exact inference. `pairs/` has the
//! decoders, which turn the outputs of two nodes into the score of a link.

mod adam;
mod blocks;
mod bundles;
mod families;
mod inference;
mod model;
mod order;
mod pairs;
mod parameter;
mod schedule;
mod spec;
mod stage;
mod torch;
mod workspace;

pub use adam::{Adam, AdamSettings};
pub use blocks::BlockLoader;
pub use inference::LayerPass;
pub use model::Model;
pub use order::Orders;
pub use pairs::{
    Decoder, DecoderForm, DecoderSpec, Negatives, PairBatch, PairList, Queries, Scoring,
};
pub use parameter::{Parameter, Role};
pub use schedule::Schedule;
pub use spec::{
    Aggregation, Architecture, Extras, NodeSpec, RelationSpec, Schema, SideInput, SideKind, Spec,
};
pub use stage::{Noise, Order, Projection, Reads};
pub use torch::{TorchClass, TorchLayer, TorchModule, TorchUse};
pub use workspace::{Batch, Workspace};
