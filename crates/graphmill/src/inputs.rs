//! What a model reads of each node type: stored features, derived ones or an embedding.

use graphmill_dataset::{Dataset, Scaling, Table};
use graphmill_features::{
    ColumnStatistics, FeatureSource, Fetched, Scaled, plan_derivations,
    with_sparse_copy_if_worthwhile,
};
use graphmill_kernels::Device;
use graphmill_models::{NodeSpec, RelationSpec, Schema};
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;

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
) -> Result<Vec<Encoding>> {
    let types = dataset.node_types();
    let has_features: Vec<_> = types.iter().map(|it| it.features.is_some()).collect();
    let plan = plan_derivations(dataset, &has_features);
    let mut encodings = Vec::new();
    for (node_type, nodes) in types.iter().enumerate() {
        let (name, derivation) = (&nodes.name, plan.iter().find(|it| it.node_type == node_type));
        encodings.push(match (&nodes.features, derivation, settings.featureless) {
            (Some(table), ..) => {
                let statistics = || context.compute(|| ColumnStatistics::of(table));
                let scaling = match settings.standardize {
                    Standardize::Auto => Some(statistics()).filter(ColumnStatistics::look_raw),
                    Standardize::Always => Some(statistics()),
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

struct Input {
    source: Box<dyn FeatureSource>,
    scaling: Option<Scaling>,
}

/// The feature rows of each node type that has any, and the schema that goes with them.
pub(crate) struct Inputs {
    types: Vec<Option<Input>>,
    pub schema: Schema,
}

impl Inputs {
    /// `encodings` has an entry per node type of `dataset`, which need not be the one that they
    /// were chosen for.
    pub fn open(
        context: &Context,
        dataset: &Dataset,
        encodings: &[Encoding],
        (target, classes): (usize, usize),
    ) -> Result<Self> {
        let mut tables = stored_tables(dataset, encodings)?;
        derive_tables(context, dataset, encodings, &mut tables)?;
        for Scaled { table, .. } in tables.iter_mut().flatten().filter(|it| it.scaling.is_none()) {
            *table = context.compute(|| with_sparse_copy_if_worthwhile(table.clone()));
        }
        let mut node_types = Vec::new();
        for ((nodes, encoding), table) in dataset.node_types().iter().zip(encodings).zip(&tables) {
            let width = match (table, encoding) {
                (Some(it), _) => it.table.width(),
                (None, Encoding::Embedding { width }) => *width,
                (None, _) => {
                    let problem = format!("'{}' has no neighbours with features", nodes.name);
                    return Err(Error::in_file(dataset.path(), problem));
                }
            };
            let (name, count) = (nodes.name.clone(), nodes.count);
            let nonzeros = table.as_ref().and_then(|it| Some(it.table.sparse()?.per_row()));
            node_types.push(NodeSpec { name, count, width, nonzeros, learned: table.is_none() });
        }
        let relations = (dataset.graph().relations.iter())
            .map(|it| RelationSpec {
                source: it.source,
                name: it.name.into(),
                destination: it.destination,
            })
            .collect();
        let input = |Scaled { table, scaling }| Input { source: Box::new(table), scaling };
        Ok(Self {
            types: tables.into_iter().map(|table| table.map(input)).collect(),
            schema: Schema { node_types, relations, target, classes },
        })
    }

    /// The whole table of each node type that has one.
    pub fn tables(&self) -> Result<Vec<Option<Table>>> {
        let table = |input: &Input| Ok(input.source.fetch(&[])?.table);
        self.types.iter().map(|input| input.as_ref().map(table).transpose()).collect()
    }

    /// Makes the features of `nodes`, a list per node type, readable on `device`.
    #[allow(clippy::type_complexity)]
    pub fn load<'a, D: Device>(
        &self,
        device: &D,
        nodes: impl Iterator<Item = &'a [u32]>,
    ) -> Result<Vec<Option<(D::Features, D::Index)>>> {
        let load = |input: &Input, nodes| {
            let Fetched { table, index } = input.source.fetch(nodes)?;
            Ok((device.load_features(table, input.scaling.as_ref())?, device.load_index(index)?))
        };
        let types = self.types.iter().zip(nodes);
        types.map(|(input, nodes)| input.as_ref().map(|it| load(it, nodes)).transpose()).collect()
    }
}

fn stored_tables(dataset: &Dataset, encodings: &[Encoding]) -> Result<Vec<Option<Scaled>>> {
    let types = dataset.node_types().iter().zip(encodings);
    let tables = types.map(|(nodes, encoding)| match (encoding, &nodes.features) {
        (Encoding::Features { width, scaling }, Some(table)) if table.width() == *width => {
            Ok(Some(Scaled { table: table.clone(), scaling: scaling.clone() }))
        }
        (Encoding::Features { width, .. }, table) => {
            let (name, found) = (&nodes.name, table.as_ref().map_or(0, |it| it.width()));
            let problem =
                format!("'{name}' has {found} features, and the model was trained on {width}");
            Err(Error::in_file(dataset.path(), problem))
        }
        _ => Ok(None),
    });
    tables.collect()
}

fn derive_tables(
    context: &Context,
    dataset: &Dataset,
    encodings: &[Encoding],
    tables: &mut [Option<Scaled>],
) -> Result {
    if !encodings.contains(&Encoding::NeighborMean) {
        return Ok(());
    }
    let plan = plan_derivations(dataset, &tables.iter().map(Option::is_some).collect::<Vec<_>>());
    let key = xxh3_64(format!("{} {encodings:?} {plan:?}", dataset.fingerprint()).as_bytes());
    for derivation in plan {
        let name = format!("{key:016x}-{}", derivation.node_type);
        let folder = context.cache()?.join("derived").join(name);
        let table = context
            .monitored(|monitor| derivation.open_or_compute(dataset, tables, &folder, monitor))?;
        tables[derivation.node_type] = Some(Scaled { table, scaling: None });
    }
    Ok(())
}
