//! The line search from the current point towards a proposed one.

use crate::method::Iterate;
use crate::vector::{between, difference, dot, norm};

/// Armijo's rule: a step must gain this share of what the slope at its start promises.
const SUFFICIENT: f64 = 1e-4;

/// A first trial moves at most this many times the point's own length. A saturated model is nearly flat,
/// and its minimum absurdly far.
const LONGEST_STEP: f64 = 20.0;

const MOST_TRIALS: usize = 20;

pub struct Search {
    target: Vec<f64>,
    direction: Vec<f64>,
    /// What the whole step adds to the L1 penalty.
    lasso_change: f64,
    /// The objective's slope along `direction`, with the L1 penalty taken as its chord.
    slope: f64,
    /// The trial under way is at this multiple of `direction`.
    length: f64,
    trials: usize,
    probes: bool,
}

impl Search {
    /// If it `probes`, the first trial is never accepted and only measures the best length.
    pub fn new(from: &Iterate, target: Vec<f64>, lasso: &[f64], probes: bool) -> Self {
        let direction = difference(&target, &from.point);
        let changes = target.iter().zip(&from.point).map(|(to, from)| to.abs() - from.abs());
        let lasso_change = lasso.iter().zip(changes).map(|(lasso, change)| lasso * change).sum();
        let slope = dot(&from.gradient, &direction) + lasso_change;
        let length = (LONGEST_STEP * norm(&from.point).max(1.0) / norm(&direction)).min(1.0);
        Self { target, direction, lasso_change, slope, length, trials: 0, probes }
    }

    /// What the whole step gains if the objective is the method's quadratic.
    pub fn promise(&self) -> f64 {
        -self.slope / 2.0
    }

    pub fn trial(&self, from: &Iterate) -> Vec<f64> {
        // The target's zeros and bounds are exact, which adding the direction would spoil.
        if self.length == 1.0 { self.target.clone() } else { between(&from.point, &self.target, self.length) }
    }

    /// Values closer than `blur` may differ by rounding alone. The slopes at both ends then tell the gain,
    /// by the trapezoid rule (Hager and Zhang, 2005).
    pub fn accepts(&self, from: &Iterate, tried: &Iterate, blur: f64) -> bool {
        let mut rise = tried.value - from.value;
        if rise.abs() <= blur {
            rise = self.length * (self.slope + self.slope_at(tried)) / 2.0;
        }
        !self.is_probing() && rise <= SUFFICIENT * self.length * self.slope
    }

    /// Moves on to the minimum of a parabola. Returns the new length over the old, or None to give up.
    pub fn retry(&mut self, from: &Iterate, tried: &Iterate, blur: f64) -> Option<f64> {
        let (rise, fall) = (tried.value - from.value, -self.length * self.slope);
        let best = if rise <= blur {
            self.slope / (self.slope - self.slope_at(tried)).min(-f64::MIN_POSITIVE)
        } else {
            fall / (2.0 * (rise + fall))
        };
        let longest = if self.is_probing() { 4.0 } else { 0.5 };
        let fraction = if best.is_nan() { 0.05 } else { best.clamp(0.05, longest) };
        self.length *= fraction;
        self.trials += 1;
        // A second failure within the blur is rounding, which no shorter step will mend.
        let is_lost = self.trials > 2 && fall <= blur;
        (self.trials < MOST_TRIALS && !is_lost).then_some(fraction)
    }

    fn is_probing(&self) -> bool {
        self.probes && self.trials == 0
    }

    fn slope_at(&self, tried: &Iterate) -> f64 {
        dot(&tried.gradient, &self.direction) + self.lasso_change
    }
}
