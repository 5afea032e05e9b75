//! Curves over the epochs, as SVG. Places are percentages, so text keeps its size at any width.

use maud::{Markup, html};

use super::elements::count;

/// A longer curve is thinned to the highest and lowest point of so many stretches.
const MAX_STRETCHES: usize = 300;
/// Up to so many points each get a dot.
const MAX_DOTS: usize = 25;

pub(super) struct Curve {
    /// Also the CSS class that colours it.
    pub name: &'static str,
    /// Epochs and their values.
    pub points: Vec<(f64, f64)>,
}

/// A range that is not empty, and the distance between its ticks.
struct Axis {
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
    fn of_epochs(epochs: usize) -> Self {
        let (low, high) = if epochs > 1 { (1.0, epochs as f64) } else { (0.5, 1.5) };
        Self { low, high, step: round_step(high - low).max(1.0) }
    }

    /// For values that are not negative.
    fn around(values: impl Iterator<Item = f64> + Clone) -> Self {
        let high = values.clone().fold(0.0, f64::max);
        let low = values.fold(high, f64::min);
        // A flat curve gets room beneath it, since a score has none above 1.
        let low = low.min(high * 0.98);
        let step = round_step((high - low).max(1e-4));
        let low = (low / step).floor() * step;
        Self { low, high: ((high / step).ceil() * step).max(low + step), step }
    }

    fn percent(&self, value: f64) -> f64 {
        100.0 * (value - self.low) / (self.high - self.low)
    }

    fn ticks(&self) -> impl Iterator<Item = f64> {
        let first = (self.low / self.step - 1e-6).ceil();
        let ticks = (0..10).map(move |number| (first + f64::from(number)) * self.step);
        ticks.filter(|&tick| self.percent(tick) < 100.01)
    }

    fn label(&self, tick: f64) -> String {
        let decimals = (-self.step.log10() - 1e-6).ceil().max(0.0) as usize;
        if tick < 1e5 { format!("{tick:.decimals$}") } else { format!("{tick:.1e}") }
    }
}

/// Unlike taking every nth point, this keeps the spikes.
fn thinned(points: &[(f64, f64)]) -> Vec<(f64, f64)> {
    let mut kept = Vec::from_iter(points.first().copied());
    for stretch in points.chunks(points.len().div_ceil(MAX_STRETCHES).max(1)) {
        let by_value = |a: &&(f64, f64), b: &&(f64, f64)| a.1.total_cmp(&b.1);
        kept.extend(
            stretch.iter().min_by(by_value).into_iter().chain(stretch.iter().max_by(by_value)),
        );
    }
    kept.extend(points.last());
    kept.sort_by(|a, b| a.0.total_cmp(&b.0));
    kept.dedup();
    kept
}

/// Draws the `curves` that have points, and marks the epoch whose model was `kept`.
pub(super) fn chart(label: &str, curves: &[Curve], epochs: usize, kept: Option<u32>) -> Markup {
    let curves = curves.iter().filter(|it| !it.points.is_empty());
    let across = Axis::of_epochs(epochs);
    let up = Axis::around(curves.clone().flat_map(|it| &it.points).map(|point| point.1));
    let x = |epoch| format!("{:.2}%", across.percent(epoch));
    let y = |value| format!("{:.2}%", 100.0 - up.percent(value));
    let path = |curve: &Curve| {
        let place = |(epoch, value)| format!("{},{}", x(epoch), y(value)).replace('%', "");
        thinned(&curve.points).into_iter().map(place).collect::<Vec<_>>().join(" ")
    };
    html! {
        div.chart {
            svg role="img" aria-label=(label) {
                @for tick in up.ticks() {
                    line.grid x1="0" x2="100%" y1=(y(tick)) y2=(y(tick)) {}
                    text x="-8" y=(y(tick)) dy="4" text-anchor="end" { (up.label(tick)) }
                }
                @for tick in across.ticks() {
                    text x=(x(tick)) y="100%" dy="18" text-anchor="middle" { (count(tick as u64)) }
                }
                @if let Some(epoch) = kept {
                    line.kept x1=(x(epoch.into())) x2=(x(epoch.into())) y1="0" y2="100%" {}
                }
                @for curve in curves.clone() {
                    svg viewBox="0 0 100 100" preserveAspectRatio="none" {
                        polyline class=(curve.name) points=(path(curve)) {}
                    }
                    @if curve.points.len() <= MAX_DOTS {
                        @for &(epoch, value) in &curve.points {
                            circle class=(curve.name) cx=(x(epoch)) cy=(y(value)) r="2.5" {
                                title { (format!("epoch {epoch}: {value:.4}")) }
                            }
                        }
                    }
                }
            }
        }
        p.legend {
            @for curve in curves { span class=(curve.name) { (curve.name) } }
            @if let Some(epoch) = kept { span.kept { "kept: epoch " (count(epoch.into())) } }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn thinning_keeps_the_ends_and_the_spikes() {
        let value = |epoch| if epoch == 54_321 { 9.0 } else { 1.0 / f64::from(epoch) };
        let points: Vec<_> = (1..=100_000).map(|epoch| (f64::from(epoch), value(epoch))).collect();
        let kept = thinned(&points);
        assert!(kept.len() <= 2 * MAX_STRETCHES + 2 && kept.is_sorted());
        assert!([0, 54_320, 99_999].iter().all(|&at| kept.contains(&points[at])));
    }

    #[test]
    fn an_axis_has_round_ticks_around_its_values() {
        let labels = |values: &[f64]| {
            let axis = Axis::around(values.iter().copied());
            axis.ticks().map(|tick| axis.label(tick)).collect::<Vec<_>>().join(" ")
        };
        assert_eq!(labels(&[0.13, 1.9]), "0.0 0.5 1.0 1.5 2.0");
        assert_eq!(labels(&[1.0]), "0.980 0.985 0.990 0.995 1.000");
        assert_eq!(labels(&[0.0]), "0.00000 0.00002");
        assert_eq!(labels(&[1.0, 2.9e30]), "0 1.0e30 2.0e30 3.0e30");
    }
}
