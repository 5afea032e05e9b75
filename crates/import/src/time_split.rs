//! Splitting examples that have times, so that no label of one split reaches into the next.

use graphmill_dataset::{Labels, NEVER, Period, Split, Time};

use crate::builder::Builder;
use crate::splits::{Splits, in_time};
use crate::{Error, Result, read_time};

/// Where the user has said that validation and testing begin.
#[derive(Clone, Copy)]
pub(crate) struct Cutoffs {
    pub valid: Option<Time>,
    pub test: Option<Time>,
}

/// The examples that are to be split.
pub(crate) struct TimedExamples<'a> {
    /// Those of all examples, labelled or not.
    pub times: &'a [Time],
    /// How long after its time a label is known.
    pub horizon: Option<Time>,
}

impl Builder<'_> {
    /// Reads the two options, once the times of the data are known.
    pub fn cutoffs(&mut self) -> Result<Cutoffs> {
        self.has_used_cutoffs = true;
        let read = |key: &str, text: &Option<String>| {
            let wrong = |problem| self.wrong_option(key, text.as_deref(), problem);
            text.as_ref().map(|text| read_time(text, self.scale()).map_err(wrong)).transpose()
        };
        let valid = read("valid-from", &self.options.valid_from)?;
        let test = read("test-from", &self.options.test_from)?;
        if valid.zip(test).is_some_and(|(valid, test)| valid >= test) {
            let problem = format!("must come before {}", self.wording.option("test-from"));
            return Err(self.wrong_option(
                "valid-from",
                self.options.valid_from.as_deref(),
                problem,
            ));
        }
        Ok(Cutoffs { valid, test })
    }

    fn wrong_option(&self, key: &str, text: Option<&str>, problem: String) -> Error {
        let text = text.unwrap_or_default();
        Error::Usage(format!("{}, {text:?}, {problem}", self.wording.option(key)))
    }
}

impl TimedExamples<'_> {
    fn time(&self, example: u32) -> Time {
        self.times[example as usize]
    }

    fn period(&self, examples: &[u32]) -> Option<Period> {
        Period::of(examples.iter().map(|&example| self.time(example)))
    }

    /// Splits the `labelled` ones at the user's cut-offs, or else in the shares of `ratio`.
    pub fn split(
        &self,
        labelled: impl Iterator<Item = u32>,
        ratio: [f64; 3],
        builder: &mut Builder<'_>,
    ) -> Result<Splits> {
        builder.options.refuse(&["--seed"], "a split that follows time")?;
        let timed = labelled.filter(|&example| self.time(example) != NEVER);
        let mut splits = Splits::default();
        let Cutoffs { mut valid, mut test } = builder.cutoffs()?;
        if valid.is_none() && test.is_none() {
            splits = in_time(timed.map(|it| (self.time(it) as f64, it)).collect(), ratio);
            splits.iter_mut().for_each(|split| split.sort_unstable());
            [valid, test] = [1, 2].map(|split| Some(self.period(&splits[split])?.first));
        } else {
            for example in timed {
                let has_begun =
                    |start: Option<Time>| start.is_some_and(|it| it <= self.time(example));
                let split = if has_begun(test) { 2 } else { usize::from(has_begun(valid)) };
                splits[split].push(example);
            }
        }

        let mut left_out = 0;
        for (split, next) in splits.iter_mut().zip([valid.or(test), test]) {
            let Some((next, horizon)) = next.zip(self.horizon) else { continue };
            left_out += split.extract_if(.., |it| self.time(*it) + horizon > next).count();
        }
        if left_out > 0 {
            builder.notes.push(format!(
                "{left_out} examples are in no split, since their labels reach into the next one"
            ));
        }
        Ok(splits)
    }

    /// The last time of a training example.
    pub fn training_end(&self, splits: &Splits) -> Option<Time> {
        Some(self.period(&splits[Split::Train as usize])?.last)
    }

    /// Tells the user the times and any `labels` of each split, and warns if they overlap.
    pub fn report(&self, splits: &Splits, labels: Option<Labels<'_>>, builder: &mut Builder<'_>) {
        let scale = builder.scale();
        let mut lines = vec!["the splits are:".to_owned()];
        for (split, examples) in Split::ALL.into_iter().zip(splits) {
            let mut line = format!("  {:5}  {} examples", split.to_string(), examples.len());
            line.extend(self.period(examples).map(|it| format!(", {}", it.show(scale))));
            line.extend(
                labels.and_then(|it| label_summary(it, examples)).map(|it| format!(", {it}")),
            );
            lines.push(line);
        }
        builder.notes.push(lines.join("\n"));

        let first_test = self.period(&splits[Split::Test as usize]).map(|period| period.first);
        let known_at = self.training_end(splits).map(|end| end + self.horizon.unwrap_or(0));
        if let Some((known_at, first_test)) = known_at.zip(first_test).filter(|(a, b)| a > b) {
            builder.warnings.push(format!(
                "the training labels reach to {}, past the first test example at {}, so the test \
                 score may be better than that of a real forecast",
                scale.show(known_at),
                scale.show(first_test)
            ));
        }
    }
}

/// The mean of the first target, or the share of the commonest class.
fn label_summary(labels: Labels<'_>, examples: &[u32]) -> Option<String> {
    let known = examples.iter().filter(|&&it| labels.is_known(it)).map(|&it| it as usize);
    let count = Some(known.clone().count() as f64).filter(|&count| count > 0.0)?;
    match labels {
        Labels::Amounts { values, width: 1 } => {
            Some(format!("mean label {:.4}", known.map(|it| values[it]).sum::<f64>() / count))
        }
        Labels::Classes(classes) => {
            let mut sorted: Vec<_> = known.map(|it| classes[it]).collect();
            sorted.sort_unstable();
            let commonest = sorted.chunk_by(i32::eq).map(<[i32]>::len).max()?;
            Some(format!("{:.1}% in the commonest class", 100.0 * commonest as f64 / count))
        }
        _ => None,
    }
}
