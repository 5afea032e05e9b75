//! Relations and node types by the names that users give.

use std::collections::HashMap;

use graphmill_dataset::Dataset;

use crate::task::links::Links;
use crate::{Error, Result};

/// A message lists this many names at most.
const LISTED_NAMES: usize = 12;

fn some_of(names: impl ExactSizeIterator<Item = String>) -> String {
    let more = if names.len() > LISTED_NAMES { ", ..." } else { "" };
    names.take(LISTED_NAMES).collect::<Vec<_>>().join(", ") + more
}

/// The relations of a task, each by its name and by its triplet.
pub(super) struct RelationNames {
    /// `None` for a name that several relations have.
    numbers: HashMap<String, Option<u32>>,
    /// What a file calls each: its name, or its triplet where the name would not tell it apart.
    shown: Vec<String>,
}

impl RelationNames {
    pub fn new(links: &Links<'_>) -> Self {
        let relations = 0..links.stored.relations.len() as u32;
        let triplet = |relation| links.dataset.triplet(links.target(relation).relation);
        let mut numbers = HashMap::new();
        for relation in relations.clone() {
            numbers.insert(triplet(relation), Some(relation));
            let entry = numbers.entry(links.relation_name(relation));
            entry.and_modify(|number| *number = None).or_insert(Some(relation));
        }
        let shown = |relation| {
            let name = links.relation_name(relation);
            if numbers[&name].is_some() { name } else { triplet(relation) }
        };
        Self { shown: relations.map(shown).collect(), numbers }
    }

    pub fn of(&self, relation: u32) -> &str {
        &self.shown[relation as usize]
    }

    /// The relation with this `name`, which may be left out if there is only one.
    pub fn find(&self, name: Option<&str>) -> Result<u32, String> {
        let known = || some_of(self.shown.iter().cloned());
        let Some(name) = name else {
            let is_only = self.shown.len() == 1;
            return is_only
                .then_some(0)
                .ok_or_else(|| format!("name one of the relations {}", known()));
        };
        let shown: String = name.chars().take(60).collect();
        let spellings = [name.into(), graphmill_import::relation_name(name)];
        match spellings.iter().find_map(|name| self.numbers.get(name)) {
            Some(&Some(relation)) => Ok(relation),
            Some(None) => {
                Err(format!("several relations are named {shown:?}; give source:name:destination"))
            }
            None => Err(format!("the model predicts no relation {shown:?}, but {}", known())),
        }
    }
}

pub(super) fn node_type(dataset: &Dataset, name: &str) -> Result<usize> {
    let types = dataset.node_types();
    types.iter().position(|nodes| nodes.name == name).ok_or_else(|| {
        let known = some_of(types.iter().map(|nodes| nodes.name.clone()));
        Error::usage(format!("there is no node type {name:?}; the types are {known}"))
    })
}
