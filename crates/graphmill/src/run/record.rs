//! `run.json`: all that a run's weights need in order to mean something.

use std::collections::BTreeSet;
use std::path::Path;

use graphmill_base::durable::{self, Format};
use graphmill_dataset::{Column, ColumnEncoding, Dataset, MAX_WIDTH, Scaling, TaskKind};
use graphmill_features::Place;
use graphmill_import::{Earlier, EarlierLabels};
use graphmill_kernels::Device;
use serde::{Deserialize, Serialize};

use super::files::RECORD_FILE;
use super::history_record::HistoryRecord;
use crate::config::Settings;
use crate::data::{AsTrained, BoundData, Data, Encoding, LabelForm, ModelShape, Readout, place};
use crate::runtime::Context;
use crate::task::TaskRecord;
use crate::task::links::LinkRecord;
use crate::{Error, Result};

const FORMAT: Format = Format { name: "graphmill-run", version: 4 };

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct RunRecord {
    /// What `DATA` was, as an absolute path or `demo`.
    pub data: String,
    pub data_name: String,
    pub fingerprint: String,
    /// Whether import added the reverse edges, as it then must to a newer source.
    pub undirected: bool,
    #[serde(default)]
    pub deduplicated: bool,
    pub settings: Settings,
    #[serde(flatten)]
    pub learned: Learned,
    pub relations: Vec<String>,
    pub node_types: Vec<NodeTypeRecord>,
    /// The relations whose edges have weights.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub weighted: BTreeSet<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub history: Option<HistoryRecord>,
}

/// What the model predicts.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) enum Learned {
    #[serde(rename = "task")]
    Nodes(TaskRecord),
    #[serde(rename = "links")]
    Links(LinkRecord),
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct NodeTypeRecord {
    pub name: String,
    pub count: u32,
    #[serde(flatten)]
    pub encoding: Encoding,
    /// What its features were made from, if that was tables.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub columns: Option<Vec<Column>>,
}

fn triplets(dataset: &Dataset) -> Vec<String> {
    (0..dataset.graph().relations.len()).map(|id| dataset.triplet(id)).collect()
}

fn weighted_triplets(dataset: &Dataset) -> BTreeSet<String> {
    let has_weights = |&id: &usize| dataset.relation(id).lists.stored_weights().is_some();
    (0..dataset.graph().relations.len()).filter(has_weights).map(|id| dataset.triplet(id)).collect()
}

impl RunRecord {
    pub fn new(
        data: &Data,
        learned: Learned,
        settings: Settings,
        encodings: Vec<Encoding>,
        history: Option<HistoryRecord>,
    ) -> Self {
        let types = data.dataset.node_types();
        Self {
            data: data.origin.to_string_lossy().into(),
            data_name: data.dataset.name().into(),
            fingerprint: data.dataset.fingerprint(),
            undirected: data.dataset.was_made_undirected(),
            deduplicated: data.dataset.was_deduplicated(),
            settings,
            learned,
            relations: triplets(&data.dataset),
            weighted: weighted_triplets(&data.dataset),
            history,
            node_types: (types.iter().zip(encodings))
                .map(|(it, encoding)| NodeTypeRecord {
                    name: it.name.clone(),
                    count: it.count,
                    encoding,
                    columns: it.columns.as_ref().map(|it| it.features.clone()),
                })
                .collect(),
        }
    }

    /// How the source of training was imported when it was given as `DATA`.
    pub fn as_trained(&self) -> AsTrained<'static> {
        let has_classes = self.task().is_some_and(|task| task.kind == TaskKind::Multiclass);
        AsTrained { has_classes, ..AsTrained::default() }
    }

    /// How a model with views has had its tables encoded.
    pub fn tables(&self) -> Option<Earlier> {
        let of_edges = self.history.as_ref()?.edge_tables.iter().map(|it| (&it.name, &it.columns));
        let of_nodes =
            self.node_types.iter().filter_map(|it| Some((&it.name, it.columns.as_ref()?)));
        let labels = self.task().map(|task| EarlierLabels {
            kind: task.kind,
            names: (0..task.classes).map(|class| task.class_name(class).to_string()).collect(),
        });
        Some(Earlier::of_run(of_nodes.chain(of_edges), self.relations.clone(), labels))
    }

    /// Whether the model predicts the labels of edges.
    pub fn labels_edges(&self) -> bool {
        self.history.as_ref().is_some_and(HistoryRecord::labels_edges)
    }

    /// All layers of the model.
    pub fn layers(&self) -> usize {
        self.settings.layers() + usize::from(self.labels_edges())
    }

    /// Its task on nodes, unless it predicts links.
    pub fn task(&self) -> Option<&TaskRecord> {
        match &self.learned {
            Learned::Nodes(task) => Some(task),
            Learned::Links(_) => None,
        }
    }

    pub fn read(folder: &Path) -> Result<Self> {
        let path = folder.join(RECORD_FILE);
        let record: Self = FORMAT.read_json(&path)?;
        record.settings.to_options().check().map_err(|error| Error::in_file(&path, error))?;
        if !record.is_consistent() {
            return Err(Error::in_file(
                &path,
                "its task, its columns and its settings disagree; the run is damaged",
            ));
        }
        Ok(record)
    }

    fn is_consistent(&self) -> bool {
        let scales = |scaling: &Option<Scaling>, width: usize| {
            scaling.iter().all(|it| it.shift.len() == width && it.scale.len() == width)
        };
        let fits = |it: &NodeTypeRecord| match &it.encoding {
            Encoding::Features { width, scaling } => scales(scaling, *width),
            Encoding::NeighborMean => self.history.is_none(),
            Encoding::Constant => self.history.is_some(),
            Encoding::Embedding { width } => (1..=MAX_WIDTH).contains(width),
            Encoding::EmbeddingAndFeatures { width, features, scaling } => {
                (1..=MAX_WIDTH).contains(width) && scales(scaling, *features)
            }
        };
        let Settings { metric, links, model, .. } = self.settings;
        let task_fits = match &self.learned {
            Learned::Nodes(task) => {
                task.is_consistent()
                    && task.metrics().contains(&metric)
                    && self.node_types.iter().any(|it| it.name == task.node_type)
                    && links.is_none()
                    && !model.is_light()
            }
            Learned::Links(_) => links.is_some() && metric.check_for_links().is_ok(),
        };
        let history_fits = match &self.history {
            Some(history) => {
                let extras = &self.settings.extras;
                let has_layers = extras.encoder && extras.linear_head && model.has_aggregation();
                self.settings.has_history() && has_layers && history.scales.is_consistent()
            }
            None => !self.settings.has_history(),
        };
        task_fits && history_fits && self.node_types.iter().all(fits)
    }

    pub fn write(&self, folder: &Path) -> Result {
        let columns = self.node_types.iter().flat_map(|it| it.columns.iter().flatten());
        let of_data = Column::format_version(columns)
            .max(self.task().map_or(1, |it| it.kind.format_version()));
        let of_edges = if self.weighted.is_empty() { 1 } else { 4 };
        let version = of_data.max(of_edges).max(self.settings.format_version());
        let format = Format { version, ..FORMAT };
        Ok(durable::write(&folder.join(RECORD_FILE), format.to_json(self).as_bytes())?)
    }

    /// Binds the run's model to `dataset`, which must have the types of training.
    pub fn bind<'a, D: Device>(
        &self,
        context: &'a Context,
        device: &'a D,
        dataset: &'a Dataset,
    ) -> Result<BoundData<'a, D>> {
        self.bind_in(place(context, dataset, &self.settings)?, context, device, dataset)
    }

    /// The same, when the `place` of the features has been decided.
    pub fn bind_in<'a, D: Device>(
        &self,
        place: Place<'_>,
        context: &'a Context,
        device: &'a D,
        dataset: &'a Dataset,
    ) -> Result<BoundData<'a, D>> {
        let encodings = self.match_types(dataset)?;
        self.history.iter().try_for_each(|history| history.check(dataset, &self.data))?;
        let (readout, labels) = match &self.learned {
            Learned::Nodes(task) => self.outputs_for_nodes(task, dataset)?,
            Learned::Links(links) => {
                let (stored, _) = links.fit(dataset)?;
                self.settings.to_options().check_for_links(stored)?;
                let node_type = stored.relations[0].source;
                let no_labels = LabelForm { kind: TaskKind::Multiclass, count: 0, scales: &[] };
                (Readout { node_type, width: self.settings.hidden, pairs_of: None }, no_labels)
            }
        };
        let scales = self.history.as_ref().map(|history| &history.scales);
        let model =
            ModelShape { settings: &self.settings, encodings: &encodings, readout, labels, scales };
        BoundData::new(context, device, dataset, model, place)
    }

    fn outputs_for_nodes<'a>(
        &self,
        task: &'a TaskRecord,
        dataset: &Dataset,
    ) -> Result<(Readout, LabelForm<'a>)> {
        let stored = dataset.task().filter(|_| self.settings.extras.label_inputs);
        if let Some(difference) = stored.and_then(|it| task.difference(dataset, it)) {
            let problem = format!("the model reads the training labels, and {difference}");
            return Err(Error::in_file(dataset.path(), problem));
        }
        let node_type = dataset.node_types().iter().position(|it| it.name == task.node_type);
        let node_type = node_type.expect("the record names its own type");
        let labels = LabelForm { kind: task.kind, count: task.classes, scales: &task.scales };
        let edges =
            dataset.task().and_then(|it| it.examples.edges()).filter(|_| self.labels_edges());
        let pairs_of = edges.map(|edges| edges.relation);
        Ok((Readout { node_type, width: task.output_width(), pairs_of }, labels))
    }

    /// The encoding of each node type of `dataset`. Types and relations are matched by name, and
    /// must be the same as in training.
    fn match_types(&self, dataset: &Dataset) -> Result<Vec<Encoding>> {
        let names = || dataset.node_types().iter().map(|it| it.name.clone());
        let trained = self.node_types.iter().map(|it| it.name.clone()).collect();
        let kinds: [(_, BTreeSet<_>, BTreeSet<_>); 3] = [
            ("node types", trained, names().collect()),
            (
                "relations",
                self.relations.iter().cloned().collect(),
                triplets(dataset).into_iter().collect(),
            ),
            ("weighted relations", self.weighted.clone(), weighted_triplets(dataset)),
        ];
        if let Some((what, trained, found)) =
            kinds.iter().find(|(_, trained, found)| trained != found)
        {
            let problem =
                format!("its {what} are {found:?}, and the model was trained on {trained:?}");
            return Err(Error::in_file(dataset.path(), problem));
        }
        self.check_columns(dataset)?;
        let encoding =
            |name| self.node_types.iter().find(|it| it.name == name).map(|it| it.encoding.clone());
        Ok(names().filter_map(encoding).collect())
    }

    /// Refuses features that do not mean what those of training meant.
    fn check_columns(&self, dataset: &Dataset) -> Result {
        let is_whole_array = |it: &Column| matches!(it.encoding, ColumnEncoding::Array { .. });
        for nodes in dataset.node_types() {
            let trained = self
                .node_types
                .iter()
                .find(|it| it.name == nodes.name)
                .and_then(|it| it.columns.as_ref());
            let difference = match (trained, nodes.columns.as_ref().map(|it| &it.features)) {
                (Some(trained), Some(newer)) => Column::difference(trained, newer),
                (Some(trained), None) if !trained.iter().all(is_whole_array) => {
                    Some("they do not come from a table".into())
                }
                _ => None,
            };
            if let Some(difference) = difference {
                let problem = format!(
                    "the features of '{}' are encoded differently from those that the model was trained on: \
                     {difference}; import the tables with --like {}",
                    nodes.name, self.data
                );
                return Err(Error::in_file(dataset.path(), problem));
            }
        }
        Ok(())
    }
}
