//! One quantity against another, as SVG. Places are percentages, as in the curves over the epochs.

use maud::{Markup, html};

use super::axis::Axis;

#[derive(Clone, Copy)]
pub(super) struct Place {
    pub x: f64,
    pub y: f64,
}

/// Two quantities on the same scale, and their names.
pub(super) struct Plot<'a> {
    pub axis: Axis,
    pub across: &'a str,
    pub up: &'a str,
}

impl Plot<'_> {
    /// A dot for each of `places`, and the line on which both quantities are equal.
    pub fn dots(&self, places: &[Place]) -> Markup {
        self.frame(html! {
            line.kept x1="0" y1="100%" x2="100%" y2="0" {}
            @for &place in places {
                @let Place { x, y } = self.percent(place);
                circle.training.faint cx=(format!("{x:.1}%")) cy=(format!("{y:.1}%")) r="2" {}
            }
        })
    }

    /// A line through `places`.
    pub fn line(&self, places: &[Place]) -> Markup {
        let percents = places.iter().map(|&place| self.percent(place));
        let points: Vec<_> = percents.map(|Place { x, y }| format!("{x:.2},{y:.2}")).collect();
        self.frame(html! {
            svg viewBox="0 0 100 100" preserveAspectRatio="none" {
                polyline.training points=(points.join(" ")) {}
            }
        })
    }

    /// From the top left corner.
    fn percent(&self, place: Place) -> Place {
        Place { x: self.axis.percent(place.x), y: 100.0 - self.axis.percent(place.y) }
    }

    fn frame(&self, marks: Markup) -> Markup {
        let Self { axis, across, up } = self;
        html! {
            div.chart.square {
                svg role="img" aria-label=(format!("{up} against {across}")) {
                    (axis.grid())
                    @for tick in axis.ticks() {
                        @let x = format!("{:.2}%", axis.percent(tick));
                        text x=(x) y="100%" dy="18" text-anchor="middle" { (axis.label(tick)) }
                    }
                    (marks)
                }
            }
            p.note.axes { (up) " ↑ against " (across) " →" }
        }
    }
}
