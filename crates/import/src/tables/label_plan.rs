//! Whether the labels of a table are classes or amounts, and how their cells are read.

use graphmill_dataset::MAX_CLASSES;

use super::amount_cells::{AmountColumn, AmountForm};
use super::label_form::LabelForm;
use super::profile::Profile;
use super::readings::Readings;
use super::schema::Schema;
use super::survey::Survey;
use super::values::Reading;
use crate::{Error, Result, TaskType};

pub(super) enum LabelPlan {
    /// The table has no labels.
    None,
    Classes {
        column: usize,
        form: LabelForm,
    },
    Amounts(Vec<AmountColumn>),
}

impl LabelPlan {
    /// Unless the `task` is known, labels are amounts if they are numbers and one has a fraction.
    pub fn choose(
        survey: &Survey<'_>,
        readings: &Readings<'_>,
        task: Option<TaskType>,
        schema: &Schema,
    ) -> Result<Self> {
        let looks_like_amounts = || {
            let are_even = survey.labels.iter().all(|profile| profile.ragged.is_none());
            (survey.label_signs.are_lists_of_amounts() && are_even)
                || survey.labels.iter().any(|profile| has_fractions(profile, readings))
        };
        let is_regression = task.map_or_else(looks_like_amounts, |it| it == TaskType::Regression);
        match &survey.labels[..] {
            [] => Ok(Self::None),
            profiles if is_regression => Self::of_amounts(profiles, readings),
            [Profile { column, .. }] => {
                let form = survey.label_signs.form(task, readings.has_decimal_commas(*column));
                Ok(Self::Classes { column: *column, form })
            }
            _ => Err(Error::Usage(format!(
                "{} names several columns, which only a regression takes; set {} to regression, \
                 or list a node's classes in one column",
                schema.flag("label"),
                schema.flag("task")
            ))),
        }
    }

    fn of_amounts(profiles: &[Profile], readings: &Readings<'_>) -> Result<Self> {
        let mut columns = Vec::new();
        for profile in profiles {
            // `(0.31)` is no list of one, but an accountant's negative number.
            let holds_lists = profile.lists.count > profile.readable[0] && profile.items.len() > 1;
            let form = if holds_lists {
                readings.check_amount_lists(profile)?;
                AmountForm::List { width: profile.items.len() }
            } else {
                AmountForm::Number(readings.amount_reading(profile)?)
            };
            columns.push(AmountColumn { column: profile.column, form });
        }
        if columns.iter().map(AmountColumn::width).sum::<usize>() > MAX_CLASSES {
            return Err(Error::Usage(format!("over the limit of {MAX_CLASSES} labels per node")));
        }
        Ok(Self::Amounts(columns))
    }
}

/// Whether all cells are numbers, and not all are whole. `1,5` may be a pair of classes, so it only
/// counts in a table that has decimal commas.
fn has_fractions(profile: &Profile, readings: &Readings<'_>) -> bool {
    let fits = |reading: Reading| profile.tallies[reading as usize].count == profile.filled;
    let has_commas = fits(Reading::Comma) && readings.has_decimal_commas(profile.column);
    (has_commas && profile.has_fraction_after_comma)
        || (fits(Reading::Point) && profile.whole.count < profile.filled)
}
