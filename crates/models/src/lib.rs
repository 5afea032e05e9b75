//! GraphSAGE, GCN, GAT and R-GCN, with their gradients and Adam, written once over
//! [`Device`](graphmill_kernels::Device).
//!
//! All four are one kind of layer: a node's own row and a weighted sum per relation, each times a
//! weight. `architecture` says which terms a model has and what PyG calls them; `forward` and
//! `backward` run any such layer.

mod adam;
mod architecture;
mod backward;
mod forward;
mod layer;
mod model;
mod order;
mod spec;
mod workspace;

pub use adam::Adam;
pub use forward::{LayerPass, Reads};
pub use model::{Model, Parameter, Role};
pub use order::{Order, Orders};
pub use spec::{Architecture, NodeSpec, RelationSpec, Schema, Spec};
pub use workspace::{Batch, Noise, Workspace};
