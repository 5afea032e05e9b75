//! A date, with any time of day, as people write it.

use jiff::SignedDuration;
use jiff::civil::{Date, DateTime, Time};
use jiff::fmt::temporal::Pieces;
use jiff::tz::Offset;

pub(super) const EPOCH: DateTime = DateTime::constant(1970, 1, 1, 0, 0, 0, 0);

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Moment {
    /// A `Timestamp` would not do: it ends hours before 9999-12-31, which stands for "never", does.
    pub since_1970: SignedDuration,
    /// Without one, the time has been taken as UTC.
    pub zone: Option<Offset>,
}

impl Moment {
    fn new(date: Date, time: Time, zone: Option<Offset>) -> Self {
        let ahead = zone.unwrap_or(Offset::UTC).duration_since(Offset::UTC);
        Self { since_1970: DateTime::from_parts(date, time).duration_since(EPOCH) - ahead, zone }
    }

    /// ISO 8601 alone, which is quick to read and has one meaning.
    #[inline]
    pub fn read_iso(text: &str) -> Option<Self> {
        let pieces = Pieces::parse(text).ok().filter(|it| it.time_zone_annotation().is_none())?;
        Some(Self::new(
            pieces.date(),
            pieces.time().unwrap_or_default(),
            pieces.to_numeric_offset(),
        ))
    }

    /// ISO 8601, a date with the month's name, or one of three numbers with the year first or last.
    pub fn read(text: &str, is_day_first: bool) -> Option<Self> {
        if let Some(date) = ["%d %b %Y", "%d-%b-%Y", "%b %d, %Y", "%d %B %Y", "%B %d, %Y"]
            .iter()
            .filter(|_| text.contains(char::is_lowercase))
            .find_map(|form| Date::strptime(form, text).ok())
        {
            return (date.year() > 999).then(|| Self::new(date, Time::midnight(), None));
        }
        let (date, time) = text.split_once([' ', 'T']).unwrap_or((text, "00:00"));
        let date = numbered_date(date, is_day_first)?;
        let clock = time.trim_end_matches(" UTC");
        let with_offset = format!("{date}T{clock}");
        let with_offset = Pieces::parse(&with_offset).ok();
        if let Some((time, zone)) = with_offset.and_then(|it| it.time().zip(it.to_numeric_offset()))
        {
            return Some(Self::new(date, time, Some(zone)));
        }
        let forms = ["%H:%M", "%H:%M:%S%.f", "%I:%M %p", "%I:%M:%S %p"];
        let read = forms.iter().find_map(|form| Time::strptime(form, clock).ok())?;
        Some(Self::new(date, read, (clock != time).then_some(Offset::UTC)))
    }

    /// In the millionths of a second that a data set keeps.
    pub fn time(self) -> graphmill_dataset::Time {
        self.since_1970.as_micros() as graphmill_dataset::Time
    }
}

fn numbered_date(text: &str, is_day_first: bool) -> Option<Date> {
    let parts: Vec<_> = text.split(['-', '/', '.']).collect();
    let [year, month, day] = match parts[..] {
        [year, month, day] if year.len() == 4 => [year, month, day],
        [day, month, year] if year.len() == 4 && (is_day_first || text.contains('.')) => {
            [year, month, day]
        }
        [month, day, year] if year.len() == 4 => [year, month, day],
        [year, month] if year.len() == 4 && month.len() == 2 && text.contains('-') => {
            [year, month, "1"]
        }
        _ => return None,
    };
    Date::new(year.parse().ok()?, month.parse().ok()?, day.parse().ok()?).ok()
}
