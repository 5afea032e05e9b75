//! The scale along one side of a chart.

use maud::{Markup, html};

/// A range that is not empty, and the distance between its ticks.
pub(super) struct Axis {
    low: f64,
    high: f64,
    step: f64,
}

/// The least of 1, 2 or 5 times a power of ten that crosses `span` in five steps.
fn round_step(span: f64) -> f64 {
    let power = 10_f64.powf((span / 5.0).log10().floor());
    power * [1.0, 2.0, 5.0].into_iter().find(|it| it * power * 5.0 >= span).unwrap_or(10.0)
}

impl Axis {
    pub fn of_epochs(epochs: usize) -> Self {
        let (low, high) = if epochs > 1 { (1.0, epochs as f64) } else { (0.5, 1.5) };
        Self { low, high, step: round_step(high - low).max(1.0) }
    }

    /// From a tick at or below `values` to one at or above them.
    pub fn around(values: impl Iterator<Item = f64> + Clone) -> Self {
        let low = values.clone().reduce(f64::min).unwrap_or(0.0);
        let high = values.reduce(f64::max).unwrap_or(0.0);
        // The ticks of a span that is lost in the rounding of its ends could not be told apart.
        let span = (high - low).max(1e-12 * high.abs());
        let step = round_step(if span.is_normal() { span } else { 1e-4 });
        let low = (low / step).floor() * step;
        Self { low, high: ((high / step).ceil() * step).max(low + step), step }
    }

    /// The same, but a flat curve gets room beneath it, since most scores have none above 1.
    pub fn around_curve(values: impl Iterator<Item = f64> + Clone) -> Self {
        let beneath = values.clone().reduce(f64::max).map(|high| high - 0.02 * high.abs());
        Self::around(values.chain(beneath))
    }

    /// The lines and the labels of an upright axis.
    pub fn grid(&self) -> Markup {
        html! { @for tick in self.ticks() {
            @let y = format!("{:.2}%", 100.0 - self.percent(tick));
            line.grid x1="0" x2="100%" y1=(y) y2=(y) {}
            text x="-8" y=(y) dy="4" text-anchor="end" { (self.label(tick)) }
        } }
    }

    pub fn percent(&self, value: f64) -> f64 {
        100.0 * (value - self.low) / (self.high - self.low)
    }

    pub fn ticks(&self) -> impl Iterator<Item = f64> {
        let first = (self.low / self.step - 1e-6).ceil();
        let ticks = (0..10).map(move |number| (first + f64::from(number)) * self.step);
        ticks.filter(|&tick| self.percent(tick) < 100.01)
    }

    pub fn label(&self, tick: f64) -> String {
        let decimals = (-self.step.log10() - 1e-6).ceil().max(0.0) as usize;
        if tick.abs() < 1e5 && decimals <= 6 {
            return format!("{tick:.decimals$}");
        }
        if tick == 0.0 {
            return "0".into();
        }
        // With as many digits as tell it from the next tick.
        let digits = (tick.abs().log10().floor() - self.step.log10().floor()).max(1.0) as usize;
        format!("{tick:.digits$e}")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_axis_has_round_ticks_around_its_values() {
        let labels = |values: &[f64]| {
            let axis = Axis::around_curve(values.iter().copied());
            axis.ticks().map(|tick| axis.label(tick)).collect::<Vec<_>>().join(" ")
        };
        assert_eq!(labels(&[0.13, 1.9]), "0.0 0.5 1.0 1.5 2.0");
        assert_eq!(labels(&[1.0]), "0.980 0.985 0.990 0.995 1.000");
        assert_eq!(labels(&[0.0]), "0.00000 0.00002");
        assert_eq!(labels(&[1.0, 2.9e30]), "0 1.0e30 2.0e30 3.0e30");
        assert_eq!(labels(&[-0.7, 0.6]), "-1.0 -0.5 0.0 0.5 1.0");
        assert_eq!(labels(&[1e-9, 2.9e-8]), "0 1.0e-8 2.0e-8 3.0e-8");
    }
}
