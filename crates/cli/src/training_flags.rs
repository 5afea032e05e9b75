//! The flags that `train`, `tune` and `bench` share, and how they become [`Options`].

use std::path::PathBuf;
use std::str::FromStr;

use clap::Args;
use clap::builder::{PossibleValuesParser, TypedValueParser};
use graphmill::internal::{LOGGING, SAMPLING, parse_fanouts};
use graphmill::{Options, Result, Sampler};
use graphmill_base::settings::{Declared, Setting};

use crate::declared_flags::{DeclaredFlags, Selection};

/// All options but those of logging, which only `train` has.
struct OfTraining;

impl Selection for OfTraining {
    type Settings = Options;

    fn has(setting: &Setting<Options>) -> bool {
        setting.form.topic != LOGGING
    }
}

// Negative numbers are let through, so that the message is about the value and not about a flag.
#[derive(Args)]
#[command(allow_negative_numbers = true)]
pub struct TrainingFlags {
    /// Start from a built-in recipe
    #[arg(long, value_name = "NAME", value_parser = PossibleValuesParser::new(Options::recipe_names()))]
    pub recipe: Option<String>,
    /// Start from a TOML file whose keys are these flags, such as a run's config.toml
    #[arg(long, value_name = "FILE", conflicts_with = "recipe")]
    config: Option<PathBuf>,
    #[command(flatten)]
    options: DeclaredFlags<OfTraining>,
    /// --num-neighbors in DGL's order, from the input layer to the seed nodes
    #[arg(long, help_heading = SAMPLING, value_name = "N,...", allow_hyphen_values = true)]
    #[arg(value_parser = reversed_fanouts, conflicts_with = "num_neighbors", alias = "fan-out")]
    fanout: Option<Fanouts>,
    /// GraphBolt's name for --sampler: sample_layer_neighbor is labor
    #[arg(long, help_heading = SAMPLING, value_name = "MODE", value_parser = sample_mode(), conflicts_with = "sampler")]
    sample_mode: Option<Sampler>,
}

/// One value to clap, which would take a plain `Vec` for several.
#[derive(Clone)]
struct Fanouts(Vec<i32>);

pub fn choice<T>(names: &'static [&'static str]) -> impl TypedValueParser<Value = T>
where
    T: FromStr<Err = String> + Clone + Send + Sync + 'static,
{
    PossibleValuesParser::new(names).try_map(|name| name.parse())
}

fn sample_mode() -> impl TypedValueParser<Value = Sampler> {
    PossibleValuesParser::new(["sample_neighbor", "sample_layer_neighbor"])
        .map(|mode| if mode == "sample_neighbor" { Sampler::Neighbor } else { Sampler::Labor })
}

fn reversed_fanouts(text: &str) -> Result<Fanouts, String> {
    Ok(Fanouts(parse_fanouts(text)?.into_iter().rev().collect()))
}

impl TrainingFlags {
    /// Those of the given flags that say how long to train, or how to evaluate and save.
    pub fn beyond_the_steps(&self) -> Vec<&'static str> {
        let given = &self.options.0;
        let flags = [
            ("--epochs", given.epochs.is_some()),
            ("--max-steps", given.max_steps.is_some()),
            ("--patience", given.patience.is_some()),
            ("--runs", given.runs.is_some()),
            ("--checkpoint-every", given.checkpoint_every.is_some()),
            ("--calibrate", given.calibrate == Some(true)),
            ("--metric", given.metric.is_some()),
            ("--eval", given.eval.is_some()),
            ("--eval-every", given.eval_every.is_some_and(|it| it > 0)),
        ];
        flags.into_iter().filter_map(|(flag, is_given)| is_given.then_some(flag)).collect()
    }

    /// Whether they name no recipe, no file and no model.
    pub fn leave_the_model_open(&self) -> bool {
        self.recipe.is_none() && self.config.is_none() && self.options.0.model.is_none()
    }

    /// The recipe or file, overridden by these flags and by the `others` of the same command.
    pub fn options(&self, others: Options) -> Result<Options> {
        let base = match (&self.recipe, &self.config) {
            (Some(name), _) => Options::recipe(name)?,
            (_, Some(path)) => Options::from_file(path)?,
            _ => Options::default(),
        };
        let mut flags = self.options.0.clone().or(others);
        flags.sampler = flags.sampler.or(self.sample_mode);
        flags.num_neighbors = flags.num_neighbors.or(self.fanout.clone().map(|it| it.0));
        Ok(base.overridden_by(&flags))
    }
}
