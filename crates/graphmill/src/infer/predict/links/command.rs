//! `predict` for a model of links: the scores of pairs, or each source's best candidates.

use std::path::Path;

use graphmill_base::durable::StagedFile;
use graphmill_dataset::{Dataset, End, Pair, Split};
use graphmill_kernels::Device;

use super::names::RelationNames;
use super::table_file::{Outline, TableFile};
use super::{embeddings, pair_list};
use crate::data::BoundData;
use crate::infer::links::{ModelScorer, Ranker, TimedScorer, TrainedLinks};
use crate::infer::predict::destination::FileKind;
use crate::infer::predict::id_list;
use crate::infer::predict::options::{ON_LINKS, PredictOptions, Prediction};
use crate::infer::predict::parquet_table::{Cell, Column};
use crate::infer::predict::request::Request;
use crate::run::StoredRun;
use crate::runtime::Context;
use crate::task::links::{Answered, LinkRecord, Links, Neighbors, Partners, Query};
use crate::{Error, Result};

/// The splits whose pairs are known to exist, and so are never recommended.
pub(super) const KNOWN: [Split; 2] = [Split::Train, Split::Valid];

/// What is to be scored.
enum Work {
    Pairs(Vec<Pair>),
    Top { queries: Vec<Query>, length: usize },
}

impl Request<'_> {
    /// Refuses all but one of `--pairs`, `--top` and `--embeddings`, with the flags that go with it.
    fn check_for_links(&self) -> Result {
        let PredictOptions { ids, prediction, pairs, top, relation, node_type, .. } = self.options;
        let embeds = *prediction == Prediction::Embeddings;
        let asked = [pairs.is_some(), top.is_some(), embeds].into_iter().filter(|&it| it).count();
        let problems = [
            (asked == 0 || *prediction == Prediction::Probabilities, ON_LINKS),
            (asked > 1, "give only one of --pairs, --top and --embeddings"),
            (*top == Some(0), "--top must be at least 1, not 0"),
            (ids.is_some() && pairs.is_some(), "--ids has no effect with --pairs"),
            (relation.is_some() && top.is_none(), "--relation needs --top"),
            (node_type.is_some() && !embeds, "--node-type needs --embeddings"),
            (
                top.is_some() && self.kind == FileKind::Npy,
                "--top writes a table: name a .csv or .parquet file",
            ),
        ];
        problems.iter().find(|(applies, _)| *applies).map_or(Ok(()), |it| Err(Error::usage(it.1)))
    }

    fn work(&self, context: &Context, links: &Links<'_>) -> Result<Work> {
        if let Some(path) = &self.options.pairs {
            return Ok(Work::Pairs(pair_list::read(context, path, links, None)?.pairs));
        }
        let relations = match self.options.relation.as_deref() {
            Some(name) => vec![RelationNames::new(links).find(Some(name)).map_err(Error::usage)?],
            None => (0..links.stored.relations.len() as u32).collect(),
        };
        let source_type = |&relation: &u32| links.target(relation).source;
        let first_type = source_type(&relations[0]);
        let listed = match &self.options.ids {
            Some(_) if relations.iter().any(|it| source_type(it) != first_type) => {
                return Err(Error::usage(
                    "--ids needs --relation, since the sources are of several types",
                ));
            }
            Some(path) => Some(id_list::read(path, &links.dataset.node_types()[first_type])?),
            None => None,
        };
        let mut queries = Vec::new();
        for relation in relations {
            let places = links.places_of(source_type(&relation));
            let all = || {
                places.clone().filter(|&it| links.exists(it)).map(|it| it - places.start).collect()
            };
            let sources = listed.clone().unwrap_or_else(all);
            queries.extend(sources.into_iter().map(|source| links.query_from(relation, source)));
        }
        Ok(Work::Top { queries, length: self.options.top.unwrap_or(1) })
    }
}

/// Writes what is asked of the model in `run`, and returns the number of rows.
pub(in crate::infer::predict) fn predict_links<D: Device>(
    context: &Context,
    device: &D,
    run: &StoredRun,
    record: &LinkRecord,
    dataset: &Dataset,
    request: Request<'_>,
) -> Result<usize> {
    request.check_for_links()?;
    let ranks = context.ranks();
    let bound = &BoundData { times: request.times, ..run.record.bind(context, device, dataset)? };
    let links = &Links::new(record, dataset)?.at(bound.seen_until());
    if request.options.prediction == Prediction::Embeddings {
        return embeddings::write(bound, &run.load_model(bound)?, links, &request);
    }
    if let Some(path) = request.options.pairs.as_ref().filter(|_| links.stored.is_timed()) {
        return predict_timed_pairs(bound, run, links, path, &request);
    }
    let work = ranks.on_first(|| ranks.patiently(|| request.work(context, links)))?;
    let neighbors = Neighbors::if_read(bound, links)?;
    let trained = TrainedLinks::compute(bound, &run.load_model(bound)?, links, "predicting")?;
    let write = || {
        let Some((trained, work)) = trained.as_ref().zip(work) else { return Ok(0) };
        let past = bound.past();
        let scorer =
            &ModelScorer { trained, links, neighbors: neighbors.as_ref(), past: past.as_ref() };
        let ranker = Ranker { context, links, scorer, stage: "ranking" };
        let staged = StagedFile::create_through_link(request.out)?;
        let mut file = PairFile::new(&staged, &request, links, &work)?;
        match &work {
            Work::Pairs(pairs) => file.write_pairs(ranker, pairs)?,
            Work::Top { queries, length } => file.write_top(ranker, queries, *length)?,
        }
        let rows = file.finish()?;
        staged.commit()?;
        Ok(rows)
    };
    ranks.asking_first(|| ranks.patiently(write))
}

/// Scores each pair of the table at `path` at its own time.
fn predict_timed_pairs<D: Device>(
    bound: &BoundData<'_, D>,
    run: &StoredRun,
    links: &Links<'_>,
    path: &Path,
    request: &Request<'_>,
) -> Result<usize> {
    let ranks = bound.context.ranks();
    let (ends, times) = ranks.asking_first(|| {
        let list =
            ranks.patiently(|| pair_list::read(bound.context, path, links, request.times.at))?;
        let ends: Vec<_> = list.pairs.iter().map(|pair| [pair.source, pair.destination]).collect();
        Ok((ends, list.times.unwrap_or_default()))
    })?;
    let model = &run.load_model(bound)?;
    let scores = TimedScorer::of(bound, model, links)?
        .expect("the links have times")
        .listed(&ends, &times)?;
    let write = || {
        let pairs: Vec<_> = ends
            .iter()
            .map(|&[source, destination]| Pair { relation: 0, source, destination })
            .collect();
        let staged = StagedFile::create_through_link(request.out)?;
        let mut file = PairFile::new(&staged, request, links, &Work::Pairs(pairs.clone()))?;
        for ((pair, time), score) in pairs.into_iter().zip(&times).zip(scores) {
            let time = links.dataset.time_scale().map(|scale| scale.show(*time));
            file.push(links.ask(pair, End::Destination), Detail::Time(time.as_deref()), score)?;
        }
        let rows = file.finish()?;
        staged.commit()?;
        Ok(rows)
    };
    ranks.asking_first(|| ranks.patiently(write))
}

/// What a row says of its pair, beside the score.
enum Detail<'a> {
    /// Its place in a list of the best.
    Rank(i64),
    /// The time that it was asked about, if the links have times.
    Time(Option<&'a str>),
}

/// A file with a row for each pair.
struct PairFile<'a> {
    table: TableFile<'a>,
    links: &'a Links<'a>,
    names: RelationNames,
    rows: usize,
}

impl<'a> PairFile<'a> {
    fn new(
        staged: &'a StagedFile,
        request: &Request<'a>,
        links: &'a Links<'a>,
        work: &Work,
    ) -> Result<Self> {
        let ids_at = |name: &str, end: End| {
            let mut types = links.stored.relations.iter().map(|target| target.node_type(end));
            let are_integers = types.all(|it| !links.dataset.node_types()[it].ids.are_text());
            Some((name.to_owned(), Column::of_keys(are_integers)))
        };
        let source = ids_at("src", End::Source);
        let destination = ids_at("dst", End::Destination);
        let relation = links.has_relations().then(|| ("relation".into(), Column::of_keys(false)));
        let (keys, shape) = match work {
            Work::Pairs(pairs) => {
                let time = links.stored.is_timed().then(|| ("time".into(), Column::of_keys(false)));
                (vec![source, destination, relation, time], vec![pairs.len() as u64])
            }
            Work::Top { .. } => {
                let rank = Some(("rank".into(), Column::of_keys(true)));
                (vec![source, relation, rank, destination], Vec::new())
            }
        };
        let outline = Outline {
            keys: keys.into_iter().flatten().collect(),
            numbers: vec!["score".into()],
            shape,
        };
        let table = TableFile::new(staged.file(), request.out, request.kind, outline)?;
        Ok(Self { table, links, names: RelationNames::new(links), rows: 0 })
    }

    /// Returns the number of rows.
    fn finish(self) -> Result<usize> {
        self.table.finish().map(|()| self.rows)
    }

    fn push(
        &mut self,
        Answered { query, answer }: Answered,
        detail: Detail<'_>,
        score: f32,
    ) -> Result {
        let ids = [self.links.id_at(query.node)?, self.links.id_at(answer)?];
        let [source, destination] = ids.each_ref().map(|id| Some(Cell::of_id(id)));
        let name = Cell::Text(Some(self.names.of(query.relation())));
        let relation = self.links.has_relations().then_some(name);
        let keys = match detail {
            Detail::Rank(rank) => [source, relation, Some(Cell::Integer(rank)), destination],
            Detail::Time(time) => {
                [source, destination, relation, time.map(|it| Cell::Text(Some(it)))]
            }
        };
        self.rows += 1;
        self.table.push(&keys.into_iter().flatten().collect::<Vec<_>>(), &[score])
    }

    fn write_pairs(&mut self, ranker: Ranker<'_>, pairs: &[Pair]) -> Result {
        let pairs: Vec<_> =
            pairs.iter().map(|&pair| self.links.ask(pair, End::Destination)).collect();
        let mut scored = pairs.iter().zip(ranker.listed(&pairs)?);
        scored.try_for_each(|(pair, score)| self.push(*pair, Detail::Time(None), score))
    }

    fn write_top(&mut self, ranker: Ranker<'_>, queries: &[Query], length: usize) -> Result {
        let Ranker { context, links, .. } = ranker;
        let known = context.compute(|| Partners::new(links, &KNOWN, queries.iter().copied()))?;
        let mut short_lists = 0;
        ranker.best(queries, length, &known, |query, best| {
            short_lists += usize::from(best.len() < length);
            let mut ranked = best.into_iter().zip(1..);
            ranked.try_for_each(|(it, rank)| {
                self.push(Answered { query, answer: it.place }, Detail::Rank(rank), it.score)
            })
        })?;
        if short_lists > 0 {
            context.note(format!(
                "{short_lists} of the {} lists are shorter than --top {length}, since they have \
                 every candidate that is not a known pair",
                queries.len()
            ));
        }
        Ok(())
    }
}
