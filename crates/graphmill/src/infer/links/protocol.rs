//! What the edges of a split are ranked against, which follows from the metric and the data set.

use graphmill_dataset::{End, Split};

use crate::config::Metric;
use crate::task::links::Links;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Protocol {
    /// The negatives that the data set has for each edge.
    Own,
    /// Those that it has for all edges together.
    Shared,
    /// As many random pairs as there are edges, none of which is known as one.
    Drawn,
    /// All candidates but the other known answers.
    Filtered,
    /// Each query's best candidates but the answers of earlier splits.
    Lists,
}

impl Protocol {
    pub fn of(links: &Links<'_>, split: Split, metric: Metric) -> Self {
        let stored = links.stored;
        let has_own = |end| stored.wrong_ends(split, end).is_some();
        let has_shared = stored.negatives(split).is_some_and(|pairs| !pairs.is_empty());
        match metric {
            _ if metric.list_length().is_some() => Self::Lists,
            _ if has_own(End::Source) || has_own(End::Destination) => Self::Own,
            Metric::RocAuc if has_shared => Self::Shared,
            Metric::RocAuc => Self::Drawn,
            // The negatives of a knowledge graph are for telling true from false, not for ranking.
            _ if has_shared && !links.has_relations() => Self::Shared,
            _ => Self::Filtered,
        }
    }

    pub fn in_words(self) -> &'static str {
        match self {
            Self::Own => "each edge's given negatives",
            Self::Shared => "the given negatives",
            Self::Drawn => "as many random pairs that are no edges",
            Self::Filtered => "all candidates but the other known answers",
            Self::Lists => "all candidates but the answers of earlier splits",
        }
    }

    /// About how many pairs it scores on `split` beyond those that are stored.
    pub(super) fn extra_pairs(self, links: &Links<'_>, split: Split) -> f64 {
        let edges = links.stored.pairs(split).len() as f64;
        let queries = edges * links.asked_ends().len() as f64;
        let candidates = links.candidates(links.query_from(0, 0)).len() as f64;
        let sources = links.places_of(links.target(0).source).len() as f64;
        match self {
            Self::Own | Self::Shared | Self::Drawn => 0.0,
            Self::Filtered => queries * candidates,
            Self::Lists if links.has_relations() => queries * candidates,
            Self::Lists => queries.min(sources) * candidates,
        }
    }
}
