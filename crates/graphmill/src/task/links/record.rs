//! What a run stores of its task on links.

use std::collections::HashMap;

use graphmill_dataset::{Dataset, LinkTask};
use serde::{Deserialize, Serialize};

use crate::{Error, Result};

/// The part of `run.json` that says which edges the model predicts.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct LinkRecord {
    /// In the order of the decoder's vectors.
    relations: Vec<TargetRecord>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
struct TargetRecord {
    triplet: String,
    symmetric: bool,
}

impl LinkRecord {
    pub fn of(dataset: &Dataset, stored: &LinkTask) -> Self {
        let relations = stored.relations.iter().map(|target| TargetRecord {
            triplet: dataset.triplet(target.relation),
            symmetric: target.is_symmetric(),
        });
        Self { relations: relations.collect() }
    }

    /// The task of `dataset`, and the number that each of its relations had in training. Fails
    /// unless it predicts the same relations.
    pub fn fit<'a>(&self, dataset: &'a Dataset) -> Result<(&'a LinkTask, Vec<u32>)> {
        let stored = dataset.links().ok_or_else(|| {
            let problem = "the model predicts links, and this graph has no such task; import it \
                           with --task link, and with --split-ratio 1,0,0 to hold out no edge";
            Error::in_file(dataset.path(), problem)
        })?;
        let trained: HashMap<_, _> = self.relations.iter().zip(0..).collect();
        let found = Self::of(dataset, stored).relations;
        let numbers: Option<Vec<u32>> = found.iter().map(|it| trained.get(it).copied()).collect();
        match numbers.filter(|numbers| numbers.len() == self.relations.len()) {
            Some(numbers) => Ok((stored, numbers)),
            None => {
                let problem = "its task is on other relations than the model's, or they have \
                               another direction; import it with the flags of the training data";
                Err(Error::in_file(dataset.path(), problem))
            }
        }
    }
}
