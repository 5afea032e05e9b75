//! What a model reads of each node type: stored features, derived ones or an embedding.

use graphmill_dataset::{Dataset, Scaling};
use graphmill_features::{ColumnStatistics, plan_derivations};
use serde::{Deserialize, Serialize};

use crate::settings::{DEFAULT_EMBEDDING_DIM, Settings};
use crate::{Context, Error, Featureless, Result, Standardize};

/// How one node type becomes input rows. A run keeps it, to treat a newer graph the same way.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "input", rename_all = "kebab-case")]
pub(crate) enum Encoding {
    Features { width: usize, scaling: Option<Scaling> },
    NeighborMean,
    Embedding { width: usize },
}

/// An encoding for each node type, announced to the user.
pub(crate) fn choose_encodings(
    context: &Context,
    dataset: &Dataset,
    settings: &Settings,
    on_disk: bool,
) -> Result<Vec<Encoding>> {
    let types = dataset.node_types();
    let has_features: Vec<_> = types.iter().map(|it| it.features.is_some()).collect();
    let plan = plan_derivations(dataset, &has_features);
    let mut encodings = Vec::new();
    for (node_type, nodes) in types.iter().enumerate() {
        let (name, derivation) = (&nodes.name, plan.iter().find(|it| it.node_type == node_type));
        encodings.push(match (&nodes.features, derivation, settings.featureless) {
            (Some(table), ..) => {
                let statistics = || context.compute(|| ColumnStatistics::of(table, on_disk));
                let scaling = match settings.standardize {
                    Standardize::Auto => Some(statistics()?).filter(ColumnStatistics::look_raw),
                    Standardize::Always => Some(statistics()?),
                    Standardize::Never => None,
                };
                let scaling = scaling.and_then(|it| it.standardization());
                if scaling.is_some() {
                    context.note(format!("the numeric features of '{name}' are standardised"));
                } else if settings.standardize == Standardize::Always {
                    context.warn(format!(
                        "--standardize leaves the features of '{name}' alone: all are 0 or 1"
                    ));
                }
                Encoding::Features { width: table.width(), scaling }
            }
            (None, Some(derivation), Some(Featureless::Auto | Featureless::Mean)) => {
                let others: Vec<_> =
                    derivation.neighbor_types().map(|it| &*types[it].name).collect();
                context.note(format!(
                    "'{name}' has no features, so it takes the mean of its '{}' neighbours \
                     (--featureless mean)",
                    others.join("' and '")
                ));
                Encoding::NeighborMean
            }
            (None, None, Some(Featureless::Mean)) => {
                return Err(Error::usage(format!(
                    "--featureless mean: no chain of relations links '{name}' to a node type with \
                     features; use --featureless embedding"
                )));
            }
            (None, ..) => {
                let width = settings.embedding_dim.unwrap_or(DEFAULT_EMBEDDING_DIM);
                context.note(format!(
                    "'{name}' has no features, so it learns {width} numbers per node \
                     (--featureless embedding)"
                ));
                Encoding::Embedding { width }
            }
        });
    }
    let learns = encodings.iter().any(|it| matches!(it, Encoding::Embedding { .. }));
    if settings.embedding_dim.is_some() && !learns {
        return Err(Error::usage(
            "--embedding-dim needs a node type without features, and --featureless embedding",
        ));
    }
    Ok(encodings)
}
