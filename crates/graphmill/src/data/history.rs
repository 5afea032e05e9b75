//! What a model with views reads beside the stored features, and how its batches are drawn.

use graphmill_base::{Key, Purpose};
use graphmill_dataset::{Dataset, Table, Time};
use graphmill_history::{History, InputDropout, Pairs, Past, Picking, Scales, ViewSampler};
use graphmill_models::{Schema, SideInput, SideKind};
use graphmill_sample::Block;

use super::encoding::Encoding;
use crate::config::{Sampler, Settings};
use crate::runtime::Context;
use crate::{Error, Result};

/// A data set's history, under the settings of one run.
pub(crate) struct BoundHistory {
    history: History,
    /// Per node type of the model.
    has_inputs: Vec<bool>,
    pub sides: Vec<SideInput>,
    picking: Picking,
    input_dropout: f32,
    pub seed: u64,
    pub batch_size: usize,
}

/// The times that a command has been given.
#[derive(Clone, Copy, Default)]
pub(crate) struct AskedTimes {
    /// The data ends here, and a later example is taken to be at this time.
    pub as_of: Option<Time>,
    /// When nodes are asked about.
    pub at: Option<Time>,
}

impl AskedTimes {
    /// Reads the flags of those names, as times of `dataset`.
    pub fn read(dataset: &Dataset, as_of: Option<&str>, at: Option<&str>) -> Result<Self> {
        let read = |flag: &str, text: Option<&str>| {
            let Some(text) = text else { return Ok(None) };
            let (Some(scale), Some(period)) = (dataset.time_scale(), dataset.period()) else {
                return Err(Error::usage(format!(
                    "{flag} needs a graph with times, and this has none"
                )));
            };
            let wrong = |problem: String| Error::usage(format!("{flag} {text:?} {problem}"));
            let time = graphmill_import::read_time(text, scale).map_err(wrong)?;
            if time < period.first {
                return Err(wrong(format!("is before all of the data, {}", period.show(scale))));
            }
            Ok(Some(time))
        };
        Ok(Self { as_of: read("--as-of", as_of)?, at: read("--at", at)? })
    }

    /// A warning, if `at` is so long after the end of `dataset` that all nodes will seem idle to a
    /// model with these `scales`.
    pub fn staleness(self, dataset: &Dataset, scales: &Scales) -> Option<String> {
        let (scale, last) = (dataset.time_scale()?, dataset.period()?.last);
        (self.as_of.is_none() && self.at? - last > scales.unit).then(|| {
            format!(
                "the data ends at {}, long before --at, and the model takes it that nothing has \
                 happened since; give newer tables as --data",
                scale.show(last)
            )
        })
    }

    /// When nodes are asked about, if `dataset` has times. By default that is at its end.
    pub fn now(self, dataset: &Dataset) -> Option<Time> {
        let last = dataset.period()?.last;
        Some(self.at.unwrap_or(self.as_of.map_or(last, |end| end.min(last))))
    }
}

impl BoundHistory {
    /// `encodings` are those of the data set's node types, and `schema` is the model's.
    pub fn open(
        context: &Context,
        dataset: &Dataset,
        scales: &Scales,
        settings: &Settings,
        encodings: &[Encoding],
        schema: &Schema,
    ) -> Result<Self> {
        let cache = context.cache()?.join("derived");
        let open =
            || Ok(context.monitored(|monitor| History::open(dataset, scales, &cache, monitor))?);
        let ranks = context.ranks();
        let history = ranks.in_turn(|| ranks.patiently(open))?;
        let widths = Past::new(dataset, &history).widths().into_iter().enumerate();
        let side = |(node_type, width)| SideInput { kind: SideKind::History, node_type, width };
        let mut has_inputs: Vec<_> = encodings.iter().map(|it| *it != Encoding::Constant).collect();
        has_inputs.resize(schema.node_types.len(), false);
        Ok(Self {
            sides: widths.take(has_inputs.len()).map(side).filter(|side| side.width > 0).collect(),
            history,
            has_inputs,
            picking: if settings.sampler == Sampler::Latest {
                Picking::Latest
            } else {
                Picking::Uniform
            },
            input_dropout: settings.extras.input_dropout as f32,
            seed: settings.seed,
            batch_size: settings.batch_size,
        })
    }

    pub fn past<'a>(&'a self, dataset: &'a Dataset) -> Past<'a> {
        Past::new(dataset, &self.history)
    }

    pub fn sampler<'a>(
        &'a self,
        past: &'a Past<'a>,
        asked: AskedTimes,
        pairs: Option<Pairs<'a>>,
    ) -> ViewSampler<'a> {
        let end = asked.as_of.unwrap_or(graphmill_dataset::MAX_TIME);
        ViewSampler { past, picking: self.picking, end, has_inputs: &self.has_inputs, pairs }
    }

    /// That of the inputs in one `step` of training.
    pub fn dropout(&self, step: u64) -> Option<InputDropout> {
        let key = Key::new(Purpose::Dropout, self.seed).with(step).with_name("inputs");
        (self.input_dropout > 0.0).then_some(InputDropout { share: self.input_dropout, key })
    }

    /// The one row of a node type that has neither features nor an embedding, if it is such.
    pub fn constant_row(&self, node_type: usize) -> Option<Table> {
        (!self.has_inputs[node_type]).then(|| Table::from_values(&[1.0_f32], 1))
    }

    /// What the inputs of the views of `blocks` take.
    pub fn bytes_for(&self, blocks: &[Block]) -> u64 {
        let values =
            self.sides.iter().map(|side| side.width * blocks[1].nodes[side.node_type].len());
        (values.sum::<usize>() * size_of::<f32>()) as u64
    }
}
