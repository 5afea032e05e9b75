//! What a [`Predictor`](crate::Predictor) answers for a model of links.

use std::sync::Arc;

use graphmill_dataset::{Dataset, End, Id, Pair};
use graphmill_kernels::Device;
use graphmill_models::Model;

use super::command::KNOWN;
use super::names::{self, RelationNames};
use crate::data::{BoundData, BoundHistory};
use crate::infer::links::{ModelScorer, Ranker, TrainedLinks};
use crate::infer::predict::id_index::IdIndex;
use crate::infer::predict::id_list;
use crate::runtime::Context;
use crate::task::links::{LinkRecord, Links, Neighbors, Partners, Query};
use crate::{Error, Result};

/// A candidate in a list of the best.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Recommendation {
    /// The user's id of the node, as text.
    pub id: String,
    /// A higher score is a likelier link. It is no probability.
    pub score: f32,
    /// Whether that id is a number in the data set.
    pub(crate) has_integer_id: bool,
}

/// All that is computed when the run is opened, so that a call costs only what it asks for.
pub(in crate::infer::predict) struct LinkPredictor {
    record: LinkRecord,
    trained: TrainedLinks,
    neighbors: Option<Neighbors>,
    history: Option<Arc<BoundHistory>>,
    known: Partners,
    names: RelationNames,
    /// Per node type, if a pair can have it at an end and its ids are not positions.
    indexes: Vec<Option<IdIndex>>,
}

impl LinkPredictor {
    pub fn open<D: Device>(
        bound: &BoundData<'_, D>,
        model: &Model<D>,
        record: &LinkRecord,
    ) -> Result<Self> {
        let links = &Links::new(record, bound.dataset)?;
        let trained = TrainedLinks::compute(bound, model, links, "predicting")?;
        let from_everywhere = (0..links.place_count()).map(|node| Query { kind: 0, node });
        let mut indexes = Vec::new();
        for (node_type, nodes) in bound.dataset.node_types().iter().enumerate() {
            let is_needed = !links.places_of(node_type).is_empty() && !nodes.ids.are_positions();
            indexes.push(is_needed.then(|| IdIndex::new(nodes)).transpose()?);
        }
        Ok(Self {
            record: record.clone(),
            trained: trained.ok_or_else(|| Error::usage("a predictor runs in one process"))?,
            neighbors: Neighbors::if_read(bound, links)?,
            history: bound.history.clone(),
            known: bound.context.compute(|| Partners::new(links, &KNOWN, from_everywhere))?,
            names: RelationNames::new(links),
            indexes,
        })
    }

    pub fn call<'a>(&'a self, context: &'a Context, dataset: &'a Dataset) -> Result<LinkCall<'a>> {
        let links =
            Links::new(&self.record, dataset)?.at(dataset.period().map(|period| period.last));
        Ok(LinkCall { predictor: self, context, links })
    }
}

/// One call of a predictor.
pub(in crate::infer::predict) struct LinkCall<'a> {
    predictor: &'a LinkPredictor,
    context: &'a Context,
    links: Links<'a>,
}

impl LinkCall<'_> {
    fn find(&self, node_type: usize, ids: &[String]) -> Result<Vec<u32>> {
        let nodes = &self.links.dataset.node_types()[node_type];
        let index = self.predictor.indexes[node_type].as_ref();
        id_list::find(ids, nodes, index, |_, problem| Error::usage(problem))
    }

    fn with_ranker<T>(&self, work: impl FnOnce(Ranker<'_>) -> Result<T>) -> Result<T> {
        let LinkPredictor { trained, neighbors, history, .. } = self.predictor;
        let links = &self.links;
        let past = history.as_ref().map(|history| history.past(links.dataset));
        let scorer =
            &ModelScorer { trained, links, neighbors: neighbors.as_ref(), past: past.as_ref() };
        work(Ranker { context: self.context, links, scorer, stage: "ranking" })
    }

    pub fn scores(
        &self,
        relation: Option<&str>,
        sources: &[String],
        destinations: &[String],
    ) -> Result<Vec<f32>> {
        let relation = self.predictor.names.find(relation).map_err(Error::usage)?;
        let target = self.links.target(relation);
        let ends = self
            .find(target.source, sources)?
            .into_iter()
            .zip(self.find(target.destination, destinations)?);
        let ask = |(source, destination)| {
            self.links.ask(Pair { relation, source, destination }, End::Destination)
        };
        self.with_ranker(|ranker| ranker.listed(&ends.map(ask).collect::<Vec<_>>()))
    }

    pub fn top(
        &self,
        relation: Option<&str>,
        ids: &[String],
        length: usize,
    ) -> Result<Vec<Vec<Recommendation>>> {
        if length == 0 {
            return Err(Error::usage("the length of a list must be at least 1, not 0"));
        }
        let relation = self.predictor.names.find(relation).map_err(Error::usage)?;
        let sources = self.find(self.links.target(relation).source, ids)?;
        let queries: Vec<_> =
            sources.into_iter().map(|it| self.links.query_from(relation, it)).collect();
        let mut lists = Vec::with_capacity(queries.len());
        self.with_ranker(|ranker| {
            ranker.best(&queries, length, &self.predictor.known, |_, best| {
                let mut list = Vec::with_capacity(best.len());
                for candidate in best {
                    let id = self.links.id_at(candidate.place)?;
                    let has_integer_id = matches!(id, Id::Integer(_));
                    list.push(Recommendation {
                        id: id.to_string(),
                        score: candidate.score,
                        has_integer_id,
                    });
                }
                lists.push(list);
                Ok(())
            })
        })?;
        Ok(lists)
    }

    pub fn embeddings(&self, node_type: Option<&str>, ids: &[String]) -> Result<Vec<Vec<f32>>> {
        let Self { links, predictor, context } = self;
        let node_type = match node_type {
            Some(name) => names::node_type(links.dataset, name)?,
            None if links.places_of(links.target(0).source).len()
                == links.place_count() as usize =>
            {
                links.target(0).source
            }
            None => return Err(Error::usage("the links join several node types; name one")),
        };
        let places = links.places_of(node_type);
        if places.is_empty() {
            return Err(Error::usage(
                "a predictor has the embeddings of the types that the links join; `predict \
                 --embeddings` writes those of the others too",
            ));
        }
        let places =
            self.find(node_type, ids)?.into_iter().map(|node| places.start + node).collect();
        let values = context.compute(|| predictor.trained.embeddings(places))?;
        Ok(values.chunks(predictor.trained.width()).map(<[f32]>::to_vec).collect())
    }
}
