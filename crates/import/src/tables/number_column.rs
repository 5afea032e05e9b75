//! A column of numbers that are no features, such as weights or the amounts that a forecast adds up.

use super::nodes::Nodes;
use super::profile::Profile;
use super::readings::Readings;
use super::values::Reading;
use crate::builder::Builder;
use crate::{Result, shown};

impl Nodes<'_> {
    /// The number in each row, or NaN. `check` may refuse one, with the end of a sentence.
    pub fn read_numbers(
        &self,
        column: usize,
        builder: &Builder<'_>,
        check: impl Fn(f64) -> Option<&'static str> + Sync,
    ) -> Result<Vec<f64>> {
        let mut profile = Profile::new(column, 0);
        self.read_rows(&[column], builder, "reading numbers", |rows| {
            rows.iter().for_each(|&row| profile.add(row));
            Ok(())
        })?;
        let readings = Readings::new(&self.listed().rows, &self.request, std::iter::once(&profile));
        // A cell that is no number at all is named below, with advice that suits this column.
        let reading = match profile.readable[0] == profile.filled {
            true => readings.number_reading(&profile)?,
            false => Reading::Point,
        };
        let mut numbers = Vec::with_capacity(self.rows as usize);
        self.read_rows(&[column], builder, "reading numbers", |rows| {
            for row in rows {
                let number = reading.value(row.cell(column));
                if let Some(problem) = number.map_or(Some("is not a number"), &check) {
                    let (cell, title) =
                        (shown(&row.cell(column).text()), self.table().title(column));
                    return Err(row.error(column, format!("{cell} in {title} {problem}")));
                }
                numbers.extend(number);
            }
            Ok(())
        })?;
        Ok(numbers)
    }
}
