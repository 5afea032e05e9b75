//! What a forecast's label says about the events within its horizon.

/// One way to sum some events up.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Aggregate {
    Count,
    Any,
    None,
    Sum,
    Mean,
    Min,
    Max,
}

pub(super) struct Target<'a> {
    pub aggregate: Aggregate,
    /// The column whose numbers it takes.
    pub column: Option<&'a str>,
}

impl<'a> Target<'a> {
    pub const FORMS: &'static str =
        "count, any, none, sum(COLUMN), mean(COLUMN), min(COLUMN) or max(COLUMN)";

    pub fn read(text: &'a str) -> Option<Self> {
        let call = text.trim().strip_suffix(')').and_then(|it| it.split_once('('));
        let (name, column) = call.map_or((text, ""), |(name, column)| (name, column.trim()));
        let column = Some(column).filter(|it| !["", "*"].contains(it));
        let aggregate = match (&*name.trim().to_lowercase(), column) {
            ("count", None) => Aggregate::Count,
            ("any", None) => Aggregate::Any,
            ("none", None) => Aggregate::None,
            ("sum", Some(_)) => Aggregate::Sum,
            ("mean" | "avg", Some(_)) => Aggregate::Mean,
            ("min", Some(_)) => Aggregate::Min,
            ("max", Some(_)) => Aggregate::Max,
            _ => return None,
        };
        Some(Self { aggregate, column })
    }
}

impl Aggregate {
    /// Whether its labels are 0 and 1.
    pub fn is_yes_or_no(self) -> bool {
        matches!(self, Self::Any | Self::None)
    }

    /// The label for events with these `values`, unless there is none. NaN is an empty cell.
    pub fn of(self, values: impl ExactSizeIterator<Item = f64>) -> Option<f64> {
        let count = values.len();
        let known = values.filter(|value| !value.is_nan());
        match self {
            Self::Count => Some(count as f64),
            Self::Any => Some(f64::from(u8::from(count > 0))),
            Self::None => Some(f64::from(u8::from(count == 0))),
            Self::Sum => Some(known.fold(0.0, |sum, value| sum + value)),
            Self::Min => known.reduce(f64::min),
            Self::Max => known.reduce(f64::max),
            Self::Mean => {
                let (sum, count) =
                    known.fold((0.0, 0.0), |(sum, count), value| (sum + value, count + 1.0));
                (count > 0.0).then(|| sum / count)
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_empty_cell_is_an_event_without_a_number() {
        let of =
            |text, values: &[f64]| Target::read(text).unwrap().aggregate.of(values.iter().copied());
        let forms = ["count", "any", "none", "sum(x)", "MEAN( x )", "min(x)", "max(x)"];
        assert_eq!(
            forms.map(|it| of(it, &[1.0, f64::NAN, 3.0])),
            [3.0, 1.0, 0.0, 4.0, 2.0, 1.0, 3.0].map(Some)
        );
        let without_events = [Some(0.0), Some(0.0), Some(1.0), Some(0.0), None, None, None];
        assert_eq!(forms.map(|it| of(it, &[])), without_events);
        assert!(["sum", "count(x)", "median(x)", ""].iter().all(|it| Target::read(it).is_none()));
    }
}
