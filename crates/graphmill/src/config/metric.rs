//! The names of the scores.

use std::fmt;
use std::num::NonZeroU32;
use std::str::FromStr;

use serde::{Deserialize, Deserializer, Serialize, Serializer};

/// A score. More is better, except for the two errors of a regression.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Metric {
    /// The share of nodes with the right class, or with every label right.
    Accuracy,
    /// The mean of the classes' F1 scores.
    MacroF1,
    /// The area under the ROC curve.
    RocAuc,
    /// The area under the precision-recall curve, as a sum of steps.
    AveragePrecision,
    /// The mean absolute error of a regression, in the label's own units.
    Mae,
    /// The root of its mean squared error, in those units.
    Rmse,
    /// R²: the share of the labels' variance that a regression explains.
    R2,
    /// The mean of one over each edge's rank.
    Mrr,
    /// The share of the edges that rank among the first K.
    Hits(NonZeroU32),
    /// The share of a node's edges that are among its first K candidates.
    Recall(NonZeroU32),
    /// The discounted gain of a node's first K candidates, over the best that is possible.
    Ndcg(NonZeroU32),
    /// The mean average precision of a node's first K candidates.
    Map(NonZeroU32),
}

const PLAIN: [(&str, Metric); 8] = [
    ("accuracy", Metric::Accuracy),
    ("macro-f1", Metric::MacroF1),
    ("roc-auc", Metric::RocAuc),
    ("average-precision", Metric::AveragePrecision),
    ("mae", Metric::Mae),
    ("rmse", Metric::Rmse),
    ("r2", Metric::R2),
    ("mrr", Metric::Mrr),
];

impl Metric {
    /// The names that `parse` accepts and `to_string` writes. After an `@`, any number from 1 up
    /// may stand.
    pub const NAMES: &'static [&'static str] = &[
        "accuracy",
        "macro-f1",
        "roc-auc",
        "average-precision",
        "mae",
        "rmse",
        "r2",
        "mrr",
        "hits@10",
        "recall@20",
        "ndcg@20",
        "map@20",
    ];

    /// Refuses it unless it can score links.
    pub(crate) fn check_for_links(self) -> crate::Result {
        if matches!(self, Self::RocAuc | Self::Mrr | Self::Hits(_)) || self.list_length().is_some()
        {
            return Ok(());
        }
        Err(crate::Error::usage(format!(
            "--metric {self} cannot score links; choose from roc-auc, mrr, hits@K, recall@K, \
             ndcg@K and map@K"
        )))
    }

    /// Refuses one that needs a list of the best among all candidates, which each time has its own of.
    pub(crate) fn check_for_timed_links(self) -> crate::Result {
        if self.list_length().is_none() {
            return Ok(());
        }
        Err(crate::Error::usage(format!(
            "--metric {self} cannot score links that have times; choose from mrr, hits@K and roc-auc"
        )))
    }

    /// How many of each node's best candidates it looks at, if it scores such lists.
    pub(crate) fn list_length(self) -> Option<NonZeroU32> {
        match self {
            Self::Recall(length) | Self::Ndcg(length) | Self::Map(length) => Some(length),
            _ => None,
        }
    }
}

impl fmt::Display for Metric {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Hits(k) => f.pad(&format!("hits@{k}")),
            Self::Recall(k) => f.pad(&format!("recall@{k}")),
            Self::Ndcg(k) => f.pad(&format!("ndcg@{k}")),
            Self::Map(k) => f.pad(&format!("map@{k}")),
            _ => f.pad(PLAIN.iter().find(|(_, metric)| metric == self).map_or("", |it| it.0)),
        }
    }
}

impl FromStr for Metric {
    type Err = String;

    fn from_str(name: &str) -> Result<Self, String> {
        let unknown = || {
            let names = Self::NAMES.join(", ");
            format!("'{name}' is not one of {names}; after an @, any number from 1 up may stand")
        };
        let Some((family, k)) = name.split_once('@') else {
            return PLAIN.iter().find(|it| it.0 == name).map(|it| it.1).ok_or_else(unknown);
        };
        let k = k.parse().map_err(|_| unknown())?;
        match family {
            "hits" => Ok(Self::Hits(k)),
            "recall" => Ok(Self::Recall(k)),
            "ndcg" => Ok(Self::Ndcg(k)),
            "map" => Ok(Self::Map(k)),
            _ => Err(unknown()),
        }
    }
}

impl Serialize for Metric {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl<'de> Deserialize<'de> for Metric {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        String::deserialize(deserializer)?.parse().map_err(serde::de::Error::custom)
    }
}
