//! Calibration: a scale and a shift for each logit, fitted so that the probabilities are the
//! likeliest for the validation labels.
//!
//! Classes share one scale, which is an inverse temperature. Their shifts undo class weights. Each of
//! several labels is fitted by itself, as two classes.

use graphmill_kernels::Loss;
use serde::{Deserialize, Serialize};

/// Of more validation nodes than hold this many logits, only every so many are used.
const MAX_VALUES: usize = 2 << 20;
/// A weak pull towards no change, which keeps the fit finite when a class is absent or never mistaken.
const PULL: f64 = 0.1;
const MAX_STEPS: usize = 100;
/// A gain in the log-likelihood that is not worth another step.
const NEGLIGIBLE_GAIN: f64 = 1e-4;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Calibration {
    scales: Vec<f32>,
    shifts: Vec<f32>,
}

impl Calibration {
    pub fn apply(&self, logits: &[f32]) -> Vec<f32> {
        let terms = self.scales.iter().zip(&self.shifts);
        logits.iter().zip(terms).map(|(logit, (scale, shift))| scale * logit + shift).collect()
    }

    /// Whether it can be applied to that many `logits`, as it can unless its file is damaged.
    pub fn fits(&self, logits: usize) -> bool {
        [&self.scales, &self.shifts]
            .iter()
            .all(|values| values.len() == logits && values.iter().all(|it| it.is_finite()))
    }
}

/// The logits and the labels that a calibration is fitted to.
pub(crate) struct CalibrationSample {
    width: usize,
    /// One example in this many is kept.
    stride: usize,
    seen: usize,
    logits: Vec<f32>,
    /// As the loss defines them. Only their signs are used, so class weights count for nothing.
    targets: Vec<f32>,
}

impl CalibrationSample {
    /// For up to that many `examples`, with `width` logits each.
    pub fn new(examples: usize, width: usize) -> Self {
        let stride = (examples * width).div_ceil(MAX_VALUES).max(1);
        Self { width, stride, seen: 0, logits: Vec::new(), targets: Vec::new() }
    }

    pub fn add(&mut self, logits: &[f32], targets: &[f32]) {
        if self.seen.is_multiple_of(self.stride) {
            self.logits.extend(logits);
            self.targets.extend(targets);
        }
        self.seen += 1;
    }

    /// `None` if there is no example.
    pub fn fit(&self, loss: Loss) -> Option<Calibration> {
        if self.logits.is_empty() {
            return None;
        }
        if loss == Loss::Softmax {
            let class_of = |targets: &[f32]| targets.iter().position(|&it| it > 0.0).unwrap_or(0);
            let classes: Vec<_> = self.targets.chunks(self.width).map(class_of).collect();
            let fit = Examples { logits: &self.logits, classes: &classes, width: self.width }.fit();
            let shifts = fit.shifts.iter().map(|&shift| shift as f32).collect();
            return Some(Calibration { scales: vec![fit.scale as f32; self.width], shifts });
        }
        let (scales, shifts) = (0..self.width).map(|label| self.fit_label(label)).unzip();
        Some(Calibration { scales, shifts })
    }

    /// The scale and the shift of one of several labels.
    fn fit_label(&self, label: usize) -> (f32, f32) {
        let mut logits = Vec::new();
        let mut classes = Vec::new();
        for at in (label..self.logits.len()).step_by(self.width) {
            if self.targets[at] != 0.0 {
                logits.extend([0.0, self.logits[at]]);
                classes.push(usize::from(self.targets[at] > 0.0));
            }
        }
        let fit = Examples { logits: &logits, classes: &classes, width: 2 }.fit();
        (fit.scale as f32, (fit.shifts[1] - fit.shifts[0]) as f32)
    }
}

/// A row of logits and a class for each example.
struct Examples<'a> {
    logits: &'a [f32],
    classes: &'a [usize],
    width: usize,
}

/// One scale, and a shift per class; or a derivative by each of those.
#[derive(Clone)]
struct Terms {
    scale: f64,
    shifts: Vec<f64>,
}

/// The negative log-likelihood at some [`Terms`], with what a step of Newton's method needs.
struct Slope {
    cost: f64,
    gradient: Terms,
    /// For the shifts it is doubled, which bounds their effect on each other.
    curvature: Terms,
    /// The second derivative by the scale and by each shift.
    mixed: Vec<f64>,
}

impl Examples<'_> {
    fn fit(&self) -> Terms {
        let mut terms = Terms { scale: 1.0, shifts: vec![0.0; self.width] };
        let mut slope = self.slope_at(&terms);
        let mut length = 1.0;
        for _ in 0..MAX_STEPS {
            let tried = slope.step_from(&terms, length);
            let there = self.slope_at(&tried);
            let gain = slope.cost - there.cost;
            // A negative scale would turn the order of the nodes around.
            if !(gain >= 0.0 && tried.scale > 0.0) {
                length /= 2.0;
                continue;
            }
            (terms, slope) = (tried, there);
            if gain < NEGLIGIBLE_GAIN {
                break;
            }
            length = f64::min(1.0, 2.0 * length);
        }
        terms
    }

    fn slope_at(&self, terms: &Terms) -> Slope {
        let squares: f64 = terms.shifts.iter().map(|shift| shift * shift).sum();
        let mut slope = Slope {
            cost: 0.5 * PULL * ((terms.scale - 1.0).powi(2) + squares),
            gradient: Terms {
                scale: PULL * (terms.scale - 1.0),
                shifts: terms.shifts.iter().map(|shift| PULL * shift).collect(),
            },
            curvature: Terms { scale: PULL, shifts: vec![PULL; self.width] },
            mixed: vec![0.0; self.width],
        };
        for (logits, &class) in self.logits.chunks(self.width).zip(self.classes) {
            slope.add(terms, logits, class);
        }
        slope
    }
}

impl Slope {
    fn add(&mut self, terms: &Terms, logits: &[f32], actual: usize) {
        let logit = |class: usize| f64::from(logits[class]);
        let fitted = |class: usize| terms.scale * logit(class) + terms.shifts[class];
        let classes = 0..logits.len();
        let largest = classes.clone().map(fitted).fold(f64::NEG_INFINITY, f64::max);
        let powers: Vec<_> = classes.clone().map(|class| (fitted(class) - largest).exp()).collect();
        let total: f64 = powers.iter().sum();
        let mean = classes.clone().map(|class| powers[class] * logit(class)).sum::<f64>() / total;

        self.cost += largest + total.ln() - fitted(actual);
        self.gradient.scale += mean - logit(actual);
        self.gradient.shifts[actual] -= 1.0;
        for class in classes {
            let probability = powers[class] / total;
            let deviation = logit(class) - mean;
            self.gradient.shifts[class] += probability;
            self.curvature.scale += probability * deviation * deviation;
            self.curvature.shifts[class] += 2.0 * probability * (1.0 - probability);
            self.mixed[class] += probability * deviation;
        }
    }

    /// Where Newton's step leads, or the first `length` of it. The shifts are eliminated first.
    fn step_from(&self, terms: &Terms, length: f64) -> Terms {
        let Self { gradient, curvature, mixed, .. } = self;
        let mut along = gradient.scale;
        let mut bend = curvature.scale;
        for (class, mixed) in mixed.iter().enumerate() {
            along -= mixed * gradient.shifts[class] / curvature.shifts[class];
            bend -= mixed * mixed / curvature.shifts[class];
        }
        let of_scale = along / bend;
        let shift = |class: usize| {
            let of_shift =
                (gradient.shifts[class] - mixed[class] * of_scale) / curvature.shifts[class];
            terms.shifts[class] - length * of_shift
        };
        Terms {
            scale: terms.scale - length * of_scale,
            shifts: (0..mixed.len()).map(shift).collect(),
        }
    }
}

#[cfg(test)]
mod tests {
    use graphmill_base::{Key, Purpose};

    use super::*;

    /// Labels that are drawn from true logits, and a model that has them scaled and shifted.
    fn distorted(loss: Loss, factor: f32, offsets: [f32; 3]) -> Calibration {
        let mut sample = CalibrationSample::new(20_000, 3);
        for example in 0..20_000 {
            let key = Key::new(Purpose::Generate, example);
            let logits = [0, 1, 2].map(|class| 3.0 * key.with(class).signed_unit());
            let uniform = |column: usize| 0.5 + 0.5 * key.with(9 + column as u64).signed_unit();
            let mut targets = [0, 1, 2].map(|it| 1.0 / (1.0 + (-logits[it]).exp()) - uniform(it));
            if loss == Loss::Softmax {
                let mut rest = uniform(0) * logits.iter().map(|it| it.exp()).sum::<f32>();
                let is_drawn = |logit: &f32| {
                    rest -= logit.exp();
                    rest < 0.0
                };
                targets = [0.0; 3];
                targets[logits.iter().position(is_drawn).unwrap_or(2)] = 7.0;
            }
            sample.add(&[0, 1, 2].map(|it| factor * logits[it] + offsets[it]), &targets);
        }
        sample.fit(loss).unwrap()
    }

    #[test]
    fn a_temperature_and_class_weights_are_undone() {
        for loss in [Loss::Softmax, Loss::Sigmoid] {
            for factor in [0.1, 1.0, 30.0] {
                let offsets = [0.0, 3.5 * factor, -factor];
                let calibration = distorted(loss, factor, offsets);
                let undone = calibration.apply(&offsets);
                let level = if loss == Loss::Softmax { undone[0] } else { 0.0 };
                for (scale, logit) in calibration.scales.iter().zip(undone) {
                    assert!((scale * factor - 1.0).abs() < 0.05, "{loss:?} {calibration:?}");
                    assert!((logit - level).abs() < 0.1, "{loss:?} {calibration:?}");
                }
            }
        }
    }

    #[test]
    fn labels_that_are_never_mistaken_or_always_give_a_finite_scale_above_zero() {
        for targets in [[1.0, 0.0], [0.0, 1.0]] {
            let mut sample = CalibrationSample::new(2, 2);
            sample.add(&[4.0, -4.0], &targets);
            sample.add(&[-4.0, 4.0], &[targets[1], targets[0]]);
            let calibration = sample.fit(Loss::Softmax).unwrap();
            assert!(calibration.fits(2) && calibration.scales[0] > 0.0, "{calibration:?}");
        }
    }
}
