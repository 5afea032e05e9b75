//! What the labels of a regression have come to, and what is doubtful about them.

use std::ops::Range;

/// Numbers that data often has in place of an amount that nobody knows.
const PLACEHOLDERS: [f64; 10] =
    [-1.0, -9.0, -99.0, -999.0, -9999.0, -99999.0, 99.0, 999.0, 9999.0, 99999.0];

#[derive(Clone, Copy)]
struct Span {
    least: f64,
    greatest: f64,
}

impl Span {
    fn of(amounts: impl Iterator<Item = f64>) -> Option<Self> {
        let spans = amounts.map(|amount| Self { least: amount, greatest: amount });
        spans.reduce(|a, b| Self {
            least: a.least.min(b.least),
            greatest: a.greatest.max(b.greatest),
        })
    }

    /// Whether `amount` is the only negative one, or lies further out than the span is long.
    fn is_far_from(self, amount: f64) -> bool {
        let distance = (self.least - amount).max(amount - self.greatest);
        (amount < 0.0 && self.least >= 0.0) || distance > self.greatest - self.least
    }
}

/// The labels of some neighbouring targets.
pub(crate) struct AmountSummary {
    targets: usize,
    /// `None` if all are unknown.
    span: Option<Span>,
    /// The rows that have none of them.
    unlabelled: usize,
    /// A number that seems to stand for "no label".
    placeholder: Option<f64>,
}

impl AmountSummary {
    /// `amounts` has rows of that `width`.
    pub fn of(amounts: &[f64], width: usize, targets: Range<usize>) -> Self {
        let rows = || amounts.chunks(width).map(|row| &row[targets.clone()]);
        let known = || rows().flatten().copied().filter(|amount| !amount.is_nan());
        let stands_apart = |&end: &f64| {
            let is_repeated = known().filter(|&amount| amount == end).count() > 1;
            let others = Span::of(known().filter(|&amount| amount != end));
            is_repeated && others.is_some_and(|others| others.is_far_from(end))
        };
        let span = Span::of(known());
        let ends = span.iter().flat_map(|span| [span.least, span.greatest]);
        let placeholder = ends.filter(|end| PLACEHOLDERS.contains(end)).find(stands_apart);
        let unlabelled = rows().filter(|row| row.iter().all(|amount| amount.is_nan())).count();
        Self { targets: targets.len(), span, unlabelled, placeholder }
    }

    pub fn is_empty(&self) -> bool {
        self.span.is_none()
    }

    /// Its line in the summary of a table.
    pub fn describe(&self) -> String {
        let mut text = match self.targets {
            1 => "the label: a number to predict".into(),
            targets => format!("the labels: {targets} numbers to predict"),
        };
        text.extend(self.span.map(|it| format!(", from {} to {}", it.least, it.greatest)));
        let unlabelled = self.unlabelled;
        text.extend((unlabelled > 0).then(|| format!("; {unlabelled} rows are unlabelled")));
        text
    }

    /// `title` says where the labels are, and `way_out` how a number is made to mean "no label".
    pub fn warning(&self, title: &str, way_out: &str) -> Option<String> {
        if let Some(Span { least, .. }) = self.span.filter(|span| span.least == span.greatest) {
            return Some(format!(
                "the label, {title}, is always {least}, so nothing can be learned"
            ));
        }
        self.placeholder.map(|number| {
            format!(
                "in the label, {title}, {number} stands apart from the other amounts; if it means \
                 no label, {way_out}"
            )
        })
    }
}
