//! Curves over the epochs or over periods, as SVG. Places are percentages, so text keeps its size at any width.

use maud::{Markup, html};

use super::axis::Axis;
use super::elements::{count, score};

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

/// What the points of a curve are numbered by, from 1.
pub(super) struct Across {
    pub noun: &'static str,
    pub count: usize,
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
pub(super) fn chart(
    label: &str,
    curves: &[Curve],
    Across { noun, count: points }: Across,
    kept: Option<u32>,
) -> Markup {
    let curves = curves.iter().filter(|it| !it.points.is_empty());
    let across = Axis::of_epochs(points);
    let up = Axis::around_curve(curves.clone().flat_map(|it| &it.points).map(|point| point.1));
    let x = |epoch| format!("{:.2}%", across.percent(epoch));
    let y = |value| format!("{:.2}%", 100.0 - up.percent(value));
    let path = |curve: &Curve| {
        let place = |(epoch, value)| format!("{},{}", x(epoch), y(value)).replace('%', "");
        thinned(&curve.points).into_iter().map(place).collect::<Vec<_>>().join(" ")
    };
    html! {
        div.chart {
            svg role="img" aria-label=(label) {
                (up.grid())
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
                                title { (format!("{noun} {epoch}: {}", score(Some(value)))) }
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
}
