//! The checks of [`Options`] that need no data.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::ops::RangeInclusive;

use super::choices::{Featureless, Model, Sampler};
use super::options::Options;
use crate::{Error, Result};

const MAX_LAYERS: usize = 64;
const MAX_WIDTH: u64 = 16_384;
/// TOML's integers are signed.
const MAX_INTEGER: u64 = i64::MAX as u64;
const MAX_NEGATIVES: u32 = 1 << 20;
const MAX_RUNS: u64 = 1000;

impl Options {
    /// Refuses values that are wrong whatever the data and the other options.
    pub(crate) fn check_values(&self) -> Result {
        let wide = |value: Option<usize>| value.map(|it| it as u64);
        within("hidden", wide(self.hidden), 1..=MAX_WIDTH)?;
        within("heads", wide(self.heads), 1..=256)?;
        within("embedding-dim", wide(self.embedding_dim), 1..=MAX_WIDTH)?;
        within("num-layers", self.num_layers, 1..=MAX_LAYERS)?;
        within("batch-size", wide(self.batch_size), 1..=u32::MAX.into())?;
        within("batch-size-per-rank", wide(self.batch_size_per_rank), 1..=u32::MAX.into())?;
        if self.batch_size.is_some() && self.batch_size_per_rank.is_some() {
            return Err(Error::usage("give --batch-size or --batch-size-per-rank, not both"));
        }
        within("batch-dependency", self.batch_dependency, 1..=u32::MAX)?;
        within("num-negatives", self.num_negatives, 1..=MAX_NEGATIVES)?;
        within("epochs", self.epochs, 1..=u32::MAX)?;
        within("patience", self.patience, 1..=u32::MAX)?;
        within("max-steps", self.max_steps, 1..=MAX_INTEGER)?;
        within("checkpoint-every", self.checkpoint_every, 1..=MAX_INTEGER)?;
        within("log-every", self.log_every, 1..=MAX_INTEGER)?;
        within("test-every", self.test_every, 1..=u32::MAX)?;
        if self.test_every.is_some() && self.no_test == Some(true) {
            return Err(Error::usage("--test-every contradicts --no-test; give one of them"));
        }
        within("runs", self.runs.map(u64::from), 1..=MAX_RUNS)?;
        within("seed", self.seed, 0..=MAX_INTEGER - u64::from(self.runs.unwrap_or(1) - 1))?;
        let number =
            |flag: &str, value: Option<f64>, is_fine: fn(f32) -> bool, expected: &str| match value
                .filter(|&it| !(is_fine(it as f32) && (it as f32).is_finite()))
            {
                Some(it) => Err(Error::usage(format!("--{flag} must be {expected}, not {it:?}"))),
                None => Ok(()),
            };
        let is_share = |it| (0.0..1.0).contains(&it);
        number("dropout", self.dropout, is_share, "from 0 to below 1")?;
        number("input-dropout", self.input_dropout, is_share, "from 0 to below 1")?;
        number("clip-norm", self.clip_norm, |it| it >= 0.0, "a finite number from 0 up")?;
        within("warmup-steps", self.warmup_steps, 0..=MAX_INTEGER)?;
        number("temperature", self.temperature, |it| it >= 1e-6, "a finite number above 0")?;
        number("popularity", self.popularity, |it| it >= 0.0, "a finite number from 0 up")?;
        number("lr", self.lr, |it| it > 0.0, "a finite number above 0")?;
        number("weight-decay", self.weight_decay, |it| it >= 0.0, "a finite number from 0 up")?;

        let per_relation = self.relation_neighbors.iter().flat_map(BTreeMap::values);
        let lists = self.num_neighbors.iter().map(|list| ("num-neighbors", list));
        for (flag, list) in lists.chain(per_relation.map(|list| ("relation-neighbors", list))) {
            if !(1..=MAX_LAYERS).contains(&list.len()) {
                let found = list.len();
                return Err(Error::usage(format!(
                    "--{flag} takes a fan-out per layer, from 1 to {MAX_LAYERS} of them, not {found}"
                )));
            }
            if let Some(wrong) = list.iter().find(|&&fanout| fanout < -1) {
                return Err(Error::usage(format!(
                    "--{flag} takes numbers from 0 up, or -1 for every neighbour, not {wrong}"
                )));
            }
        }
        Ok(())
    }

    /// Refuses wrong values, and options that the others leave without effect.
    pub(crate) fn check(&self) -> Result {
        self.check_values()?;
        if let (Some(layers), Some(found @ 2..)) =
            (self.num_layers, self.num_neighbors.as_ref().map(Vec::len))
            && layers != found
        {
            return Err(Error::usage(format!(
                "--num-layers is {layers}, but there are {found} fan-outs; give --num-neighbors one, or one per layer"
            )));
        }
        let is_labor = self.sampler == Some(Sampler::Labor);
        let validates = self.eval_every != Some(0);
        let model = self.model.unwrap_or(Model::Sage);
        let may_encode = self.encoder != Some(false);
        let needs = [
            ("heads", self.heads.is_some(), model.attends(), "--model gat or rgat"),
            (
                "aggregation",
                self.aggregation.is_some(),
                model.has_aggregation(),
                "--model sage or rgcn",
            ),
            ("degree-inputs", self.degree_inputs == Some(true), may_encode, "the encoder"),
            ("label-inputs", self.label_inputs == Some(true), may_encode, "the encoder"),
            (
                "linear-head=false",
                self.linear_head == Some(false),
                model != Model::Rgat,
                "another model than rgat",
            ),
            ("layer-dependency", self.layer_dependency == Some(true), is_labor, "--sampler labor"),
            ("batch-dependency", self.batch_dependency.is_some(), is_labor, "--sampler labor"),
            ("patience", self.patience.is_some(), validates, "an --eval-every above 0"),
            ("eval", self.eval.is_some(), validates, "an --eval-every above 0"),
            (
                "embedding-dim",
                self.embedding_dim.is_some(),
                self.featureless != Some(Featureless::Mean),
                "--featureless embedding",
            ),
        ];
        match needs.iter().find(|(_, is_given, is_met, _)| *is_given && !is_met) {
            Some((flag, .., needed)) => Err(Error::usage(format!("--{flag} needs {needed}"))),
            None => Ok(()),
        }
    }
}

fn within<T: PartialOrd + Display>(
    flag: &str,
    value: Option<T>,
    range: RangeInclusive<T>,
) -> Result {
    let Some(value) = value.filter(|value| !range.contains(value)) else { return Ok(()) };
    let bound = if value < *range.start() {
        format!("at least {}", range.start())
    } else {
        format!("at most {}", range.end())
    };
    Err(Error::usage(format!("--{flag} must be {bound}, not {value}")))
}
