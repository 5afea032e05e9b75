//! The settings of what a model has beyond the plain layers of its family.

use graphmill_kernels::Function;
use graphmill_models::{Aggregation as Combining, Extras, SideInput};
use serde::{Deserialize, Serialize};

use super::choices::{Activation, Aggregation, Model};
use super::options::Options;
use crate::{Error, Result};

pub(super) fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

/// Each is left out of a run's files when it is off, as in the releases that did not have it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case", default)]
pub(crate) struct ModelExtras {
    #[serde(skip_serializing_if = "is_default")]
    pub input_dropout: f64,
    #[serde(skip_serializing_if = "is_default")]
    pub activation: Option<Activation>,
    /// `None` is the mean.
    #[serde(skip_serializing_if = "is_default")]
    pub aggregation: Option<Aggregation>,
    #[serde(skip_serializing_if = "is_default")]
    pub encoder: bool,
    #[serde(skip_serializing_if = "is_default")]
    pub residual: bool,
    #[serde(skip_serializing_if = "is_default")]
    pub feed_forward: bool,
    #[serde(skip_serializing_if = "is_default")]
    pub linear_head: bool,
    #[serde(skip_serializing_if = "is_default")]
    pub degree_inputs: bool,
    #[serde(skip_serializing_if = "is_default")]
    pub label_inputs: bool,
}

impl ModelExtras {
    pub(super) fn resolve(options: &Options) -> Self {
        let degree_inputs = options.degree_inputs.unwrap_or(false);
        let label_inputs = options.label_inputs.unwrap_or(false);
        Self {
            input_dropout: options.input_dropout.unwrap_or(0.0),
            activation: options.activation,
            aggregation: options.aggregation.filter(|&it| it != Aggregation::Mean),
            encoder: options.encoder.unwrap_or(degree_inputs || label_inputs),
            residual: options.residual.unwrap_or(false),
            feed_forward: options.feed_forward.unwrap_or(false),
            linear_head: options.linear_head.unwrap_or(options.model == Some(Model::Rgat)),
            degree_inputs,
            label_inputs,
        }
    }

    /// The layers of a model with that many `convolutions`.
    pub fn layers(&self, convolutions: usize) -> usize {
        usize::from(self.encoder) + convolutions + usize::from(self.linear_head)
    }

    /// Those that are on.
    pub fn in_words(&self) -> Vec<String> {
        let switches = [
            ("encoder", self.encoder),
            ("degree inputs", self.degree_inputs),
            ("label inputs", self.label_inputs),
            ("residuals", self.residual),
            ("feed-forward", self.feed_forward),
            ("linear head", self.linear_head),
        ];
        let mut words: Vec<_> =
            switches.iter().filter(|(_, is_on)| *is_on).map(|(name, _)| name.to_string()).collect();
        words.extend(self.aggregation.map(|aggregation| format!("{aggregation} of neighbours")));
        words.extend(self.activation.map(|activation| activation.to_string()));
        if self.input_dropout > 0.0 {
            words.push(format!("input dropout {}", self.input_dropout));
        }
        words
    }

    /// Refuses what a model with that many `convolutions` has no place for.
    pub(super) fn check(&self, convolutions: usize) -> Result {
        let hidden = convolutions - usize::from(!self.linear_head);
        let with_hidden_input = hidden.saturating_sub(usize::from(!self.encoder));
        let problem = if self.residual && with_hidden_input == 0 {
            "--residual needs a convolution from hidden rows to hidden rows; add --encoder and \
             --linear-head, or more layers"
        } else if self.feed_forward && hidden == 0 {
            "--feed-forward needs a hidden convolution; add --linear-head, or another layer"
        } else {
            return Ok(());
        };
        Err(Error::usage(problem))
    }

    /// The same, as the crate of the models takes it.
    pub(super) fn of_model(&self, side_inputs: Vec<SideInput>) -> Extras {
        Extras {
            activation: self.activation.map(|activation| match activation {
                Activation::Relu => Function::Relu,
                Activation::Elu => Function::Elu,
                Activation::LeakyRelu => Function::LeakyRelu,
                Activation::Gelu => Function::Gelu,
            }),
            aggregation: match self.aggregation {
                None | Some(Aggregation::Mean) => Combining::Mean,
                Some(Aggregation::Sum) => Combining::Sum,
                Some(Aggregation::Max) => Combining::Max,
            },
            encoder: self.encoder,
            views: false,
            side_inputs,
            residual: self.residual,
            feed_forward: self.feed_forward,
            head: self.linear_head,
            drops_inputs: self.input_dropout > 0.0,
            decoder: None,
        }
    }
}
