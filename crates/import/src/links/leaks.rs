//! Noticing a relation that only carries messages, yet has the pairs that are held out.

use std::collections::HashSet;

use graphmill_dataset::{Dataset, Pair, Relation, Split};

use crate::Result;

/// The test pairs that are looked up, spread over all of them.
const SAMPLE: usize = 1000;
/// Fewer pairs may be in another relation by chance.
const MIN_SAMPLE: usize = 5;
/// Some overlap is natural, as between what people view and what they buy.
const MAX_SHARE: f64 = 0.9;

/// A warning about the first relation that gives nearly all test pairs away.
pub(crate) fn leak_warning(dataset: &Dataset) -> Result<Option<String>> {
    // With times, an edge sees only what came before it in any relation.
    let Some(links) = dataset.links().filter(|links| !links.is_timed()) else { return Ok(None) };
    let test = links.pairs(Split::Test);
    let places = (0..test.len()).step_by(test.len().div_ceil(SAMPLE).max(1));
    let sample = places.map(|at| test.get(at)).collect::<Result<Vec<_>, _>>()?;
    if sample.len() < MIN_SAMPLE {
        return Ok(None);
    }
    let of_task: HashSet<_> =
        links.relations.iter().flat_map(|it| it.reverse.into_iter().chain([it.relation])).collect();
    let gives_away = |relation: &Relation<'_>, pair: &Pair| {
        let target = &links.relations[pair.relation as usize];
        let has = |types: [usize; 2], source: u32, destination: u32| {
            let is_listed = |list: &[u32]| list.binary_search(&source).is_ok();
            types == [relation.source, relation.destination]
                && relation.neighbors(destination).is_some_and(is_listed)
        };
        has([target.source, target.destination], pair.source, pair.destination)
            || has([target.destination, target.source], pair.destination, pair.source)
    };
    for (number, relation) in dataset.graph().relations.iter().enumerate() {
        if of_task.contains(&number) {
            continue;
        }
        let found = sample.iter().filter(|pair| gives_away(relation, pair)).count();
        let share = found as f64 / sample.len() as f64;
        if share > MAX_SHARE {
            return Ok(Some(format!(
                "{} has {:.0}% of the test pairs among its edges, so a model can read the answers \
                 there; leave it out, unless it is known before those pairs are",
                dataset.triplet(number),
                100.0 * share
            )));
        }
    }
    Ok(None)
}
