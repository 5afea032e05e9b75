//! What the user can say about one column.

use graphmill_dataset::Column;

/// Text with more distinct values is left out, unless the user asks for it.
pub(super) const MAX_CATEGORIES: usize = 256;
pub(super) const MAX_ASKED_CATEGORIES: usize = 1 << 16;

/// What a column is to be read as.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Wish<'a> {
    None,
    /// A feature, of whatever kind suits its cells.
    Feature,
    Number,
    Category,
    Commonest,
    Lists,
    Text,
    Time,
    /// As an earlier data set has it.
    Like(&'a Column),
}

/// How a number is to be transformed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Scale {
    Log,
    Center,
}

/// What one option says about the columns that it names.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Demand {
    Ignore,
    Read(Wish<'static>),
    Scale(Scale),
    MarkMissing,
}

/// A column that may become a feature.
#[derive(Clone, Copy, Debug)]
pub(super) struct Candidate<'a> {
    pub column: usize,
    pub wish: Wish<'a>,
    pub scale: Option<Scale>,
    pub marks_missing: bool,
}

impl<'a> Candidate<'a> {
    pub fn new(column: usize, wish: Wish<'a>) -> Self {
        Self { column, wish, scale: None, marks_missing: false }
    }

    /// Whether the user has said that it is a feature.
    pub fn is_asked(&self) -> bool {
        self.wish != Wish::None || self.scale.is_some() || self.marks_missing
    }

    pub fn most_categories(&self) -> usize {
        match self.wish {
            Wish::Feature | Wish::Category => MAX_ASKED_CATEGORIES,
            _ => MAX_CATEGORIES,
        }
    }

    /// Returns false if `demand` is at odds with an earlier one.
    pub fn meet(&mut self, demand: Demand) -> bool {
        match demand {
            Demand::Ignore => return false,
            Demand::Read(wish) if self.wish == Wish::None => self.wish = wish,
            Demand::Read(Wish::Feature) => {}
            Demand::Read(wish) if self.wish == Wish::Feature => self.wish = wish,
            Demand::Read(wish) => return self.wish == wish,
            Demand::Scale(scale) => return self.scale.replace(scale).is_none_or(|it| it == scale),
            Demand::MarkMissing => self.marks_missing = true,
        }
        true
    }
}
