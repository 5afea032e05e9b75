//! One tensor of a model.

use std::sync::Arc;

use graphmill_base::{Key, Purpose};

/// How a parameter is trained.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    /// As a whole, at every step.
    Dense,
    /// Row by row, when its node is in the batch: the input of this node type.
    Embedding(usize),
    /// Never: it cannot reach the labelled type. It is all zeros, and is there for PyG to load.
    Unused,
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum Initial {
    /// Between minus and plus this bound.
    Uniform(f32),
    Constant(f32),
}

/// One tensor of a model.
#[derive(Clone, Debug)]
pub struct Parameter {
    /// Its key in PyG's `state_dict`.
    pub name: String,
    /// Its shape there.
    pub shape: Vec<usize>,
    /// How it is trained.
    pub role: Role,
    /// Of an embedding that is shared out among ranks, the nodes whose rows are here.
    pub held: Option<Arc<[u32]>>,
    pub(crate) initial: Initial,
}

impl Parameter {
    /// The number of values.
    pub fn size(&self) -> usize {
        self.shape.iter().product()
    }

    /// Its columns as a matrix: the last axis.
    pub fn width(&self) -> usize {
        self.shape[self.shape.len() - 1]
    }

    /// Its rows as a matrix: all other axes, or those that are held.
    pub fn rows(&self) -> usize {
        self.held.as_ref().map_or(self.size() / self.width(), |it| it.len())
    }

    /// The memory of those rows.
    pub fn bytes(&self) -> u64 {
        (self.rows() * self.width() * size_of::<f32>()) as u64
    }

    /// The values before training, a function of the seed and the name alone.
    pub(crate) fn initial_values(&self, seed: u64) -> Vec<f32> {
        let key = Key::new(Purpose::Initialize, seed).with_name(&self.name);
        let node = |row: usize| self.held.as_ref().map_or(row, |held| held[row] as usize);
        let width = self.width();
        let places = (0..self.rows()).flat_map(|row| node(row) * width..(node(row) + 1) * width);
        match self.initial {
            Initial::Uniform(bound) => {
                places.map(|at| bound * key.with(at as u64).signed_unit()).collect()
            }
            Initial::Constant(value) => vec![value; self.rows() * width],
        }
    }
}
