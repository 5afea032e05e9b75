//! The text of a cell as a number, a time or a list.

use super::batch::Cell;
use super::moment::Moment;

pub(super) const SECONDS_PER_DAY: f64 = 86_400.0;
/// No number or time is longer.
const MAX_BYTES: usize = 64;

/// Whether `text` says that there is no value, whatever else its column holds.
pub(super) fn is_null(text: &str) -> bool {
    let markers = ["nan", "null", "\\n", "n/a", "#n/a", "<na>", "nat"];
    text.len() <= 4
        && (text.trim().is_empty() || markers.iter().any(|it| it.eq_ignore_ascii_case(text)))
}

/// Whether it does so among numbers. Among words, `NA` may be Namibia.
pub(super) fn is_missing(text: &str) -> bool {
    let markers = ["na", "none", "?", "-", "--", ".", "\u{2013}", "\u{2014}"];
    text.len() <= 4 && (is_null(text) || markers.iter().any(|it| it.eq_ignore_ascii_case(text)))
}

pub(super) fn has_digit(text: &str) -> bool {
    text.bytes().any(|it| it.is_ascii_digit())
}

/// `3` for `3.0`, which is how pandas writes whole numbers in a column with a gap.
pub(super) fn without_zero_fraction(text: &str) -> &str {
    let is_whole = |it: &&str| it.parse::<i64>().is_ok();
    text.strip_suffix(".0").or_else(|| text.strip_suffix(",0")).filter(is_whole).unwrap_or(text)
}

/// `3` for `np.int64(3)`, which is how NumPy 2 prints the items of a list.
pub(super) fn without_numpy_type(item: &str) -> &str {
    let call = item.strip_prefix("np.").and_then(|it| it.strip_suffix(')')?.split_once('('));
    call.map_or(item, |(_, value)| value)
}

/// One way to read a cell. Which is right follows from the whole column.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Reading {
    /// A number such as 1,234.5.
    Point,
    /// A number such as 1.234,5.
    Comma,
    /// A time, in days since 1970, with 01/02/2024 in February.
    DayFirst,
    /// The same, with that date in January.
    MonthFirst,
}

impl Reading {
    pub const ALL: [Self; 4] = [Self::Point, Self::Comma, Self::DayFirst, Self::MonthFirst];

    pub fn parse(self, text: &str) -> Option<f64> {
        let text = Some(text.trim()).filter(|it| it.len() <= MAX_BYTES)?;
        match self {
            Self::Point => text
                .parse()
                .ok()
                .filter(|it: &f64| !it.is_nan())
                .or_else(|| dressed(text, '.', ',')),
            Self::Comma => dressed(text, ',', '.'),
            Self::DayFirst | Self::MonthFirst => {
                let moment = Moment::read(text, self == Self::DayFirst)?;
                Some(moment.since_1970.as_secs_f64() / SECONDS_PER_DAY)
            }
        }
    }

    /// The value of `cell`, which is NaN if it has none.
    #[inline]
    pub fn value(self, cell: Cell<'_>) -> Option<f64> {
        match cell {
            Cell::Text(text) if is_missing(text) => Some(f64::NAN),
            Cell::Text(text) => self.parse(text),
            Cell::Number(number) => Some(number),
            Cell::List(_) => None,
        }
    }
}

/// A number as a spreadsheet shows it: with groups of thousands, a currency or a percent sign.
fn dressed(text: &str, decimal: char, grouping: char) -> Option<f64> {
    if let Some(value) = ["false", "true"].iter().position(|it| it.eq_ignore_ascii_case(text)) {
        return Some(value as f64);
    }
    let (text, scale) = text.strip_suffix('%').map_or((text, 1.0), |rest| (rest, 100.0));
    let is_dress = |it: char| it.is_whitespace() || "$€£¥+".contains(it);
    let text = text.trim_matches(is_dress);
    let (text, sign) =
        text.strip_prefix(['-', '\u{2212}']).map_or((text, 1.0), |rest| (rest, -1.0));
    let text = text.trim_start_matches(is_dress);
    if !text.starts_with(|it: char| it.is_ascii_digit() || it == decimal) {
        return None;
    }
    let (whole, fraction) = text.split_once(decimal).unwrap_or((text, ""));
    let groups: Vec<_> = whole.split([grouping, ' ', '\'', '\u{a0}', '\u{202f}']).collect();
    let is_grouped = groups[0].len() <= 3
        && !groups[0].starts_with('0')
        && groups[1..].iter().all(|it| it.len() == 3 && it.bytes().all(|it| it.is_ascii_digit()));
    let point = if text.contains(decimal) { "." } else { "" };
    let value: f64 = (groups.len() == 1 || is_grouped)
        .then(|| groups.concat() + point + fraction)?
        .parse()
        .ok()?;
    Some(sign * value / scale)
}

/// Puts the numbers of `[1, 2]`, `{1,2}` or `1 2` in `items`, and says whether `cell` is a list.
pub(super) fn read_list(cell: Cell<'_>, items: &mut Vec<f32>) -> bool {
    items.clear();
    let text = match cell {
        Cell::Text(text) => text.trim(),
        Cell::Number(_) => return false,
        Cell::List(list) => {
            items.extend_from_slice(list);
            return true;
        }
    };
    let inside = text.strip_prefix(['[', '{', '(']).and_then(|it| it.strip_suffix([']', '}', ')']));
    for item in
        inside.unwrap_or(text).split([',', ';', '|', ' ', '\n', '\r']).filter(|it| !it.is_empty())
    {
        let item = without_numpy_type(item);
        match item.parse() {
            Ok(value) => items.push(value),
            Err(_) if inside.is_some() && is_missing(item) => items.push(f32::NAN),
            Err(_) => return false,
        }
    }
    // A bare +49 170 1234567 is a telephone number.
    inside.is_some() || (items.len() > 1 && !text.starts_with('+'))
}

#[cfg(test)]
mod tests {
    use super::Reading::{Comma, DayFirst, MonthFirst, Point};

    #[test]
    fn numbers_under_each_reading() {
        for (text, point, comma) in [
            ("-1.5e3", Some(-1500.0), None),
            ("1,5", None, Some(1.5)),
            ("1,234", Some(1234.0), Some(1.234)),
            ("0.125", Some(0.125), None),
            ("1.234,5", None, Some(1234.5)),
            ("-$1,234.50", Some(-1234.5), None),
            ("\u{2212}1\u{a0}000 €", Some(-1000.0), Some(-1000.0)),
            ("12,5%", None, Some(0.125)),
            ("TRUE", Some(1.0), Some(1.0)),
            ("12 kg", None, None),
            ("1,23,4", None, None),
            ("nan", None, None),
        ] {
            assert_eq!((Point.parse(text), Comma.parse(text)), (point, comma), "{text}");
        }
    }

    #[test]
    fn times_are_days_since_1970() {
        for text in [
            "1970-01-02T12:00:00Z",
            "1970-01-02 14:00:00+02:00",
            "1970/1/2 12:00",
            "02.01.1970 12:00:00.000",
        ] {
            assert_eq!([DayFirst, MonthFirst].map(|it| it.parse(text)), [Some(1.5); 2], "{text}");
        }
        assert_eq!(
            [DayFirst, MonthFirst].map(|it| it.parse("2/1/1970 6:00 PM")),
            [Some(1.75), Some(31.75)]
        );
        assert_eq!([DayFirst, MonthFirst].map(|it| it.parse("1/13/1970")), [None, Some(12.0)]);
        assert_eq!(DayFirst.parse("1970-02-30"), None);
    }
}
