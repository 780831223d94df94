//! What is minimised, and which method suits it.

use firesteel_core::{Error, Loss, Result, Statistic};

/// The most variables for Newton's method: 2048 and some intercepts. Their triangle is 17 MiB.
const MOST_NEWTON_VARIABLES: usize = 2112;

/// The most rounds that a Hessian may cost. Dense rows stay below it; very sparse ones do not.
const HIGHEST_HESSIAN_PRICE: f64 = 150.0;

/// Σw·ℓ/W + ½ Σ ridgeⱼ·u² + Σ lassoⱼ·|u|, within bounds.
///
/// A point holds u[j·width + k], and then `width` intercepts if there are any. A row's margin k is
/// Σⱼ u[j·width + k]·scaleⱼ·(xⱼ − shiftⱼ − offsetⱼ) + interceptₖ.
#[derive(Clone, Debug)]
pub struct Problem {
    pub loss: Loss,
    /// The loss's.
    pub parameters: Vec<f64>,
    pub cols: usize,
    pub has_intercept: bool,
    /// W, over all workers.
    pub total_weight: f64,
    /// 1/σ for each column. A column of scale 0 gets the coefficient 0, whatever its start and bounds.
    pub scale: Vec<f64>,
    /// The part of each column's mean that is removed by algebra.
    pub offset: Vec<f64>,
    /// The part that the engine removes as it reads. Empty if there is none.
    pub shift: Vec<f64>,
    /// For each column.
    pub ridge: Vec<f64>,
    /// For each column.
    pub lasso: Vec<f64>,
    /// For each variable, or empty.
    pub lower: Vec<f64>,
    /// For each variable, or empty.
    pub upper: Vec<f64>,
    pub rows: u64,
    /// The values stored in all rows.
    pub entries: u64,
    pub workers: usize,
    pub max_iterations: usize,
    pub tolerance: f64,
    /// The relative rounding of one row's terms.
    pub noise: f64,
}

impl Problem {
    /// Why Spark's optimiser must run instead, if it must.
    pub fn declined(&self) -> Option<String> {
        if let Err(error) = self.check() {
            return Some(error.to_string());
        }
        if self.suits_newton() || self.is_smooth() {
            return None;
        }
        let cause = match self.variables() {
            count if count > MOST_NEWTON_VARIABLES => {
                format!("{count} coefficients are more than its limit of {MOST_NEWTON_VARIABLES}")
            }
            _ => "it costs too much for rows this sparse".to_owned(),
        };
        Some(format!("the fast solver needs a Hessian for an L1 penalty or bounds, and {cause}"))
    }

    pub(crate) fn check(&self) -> Result<()> {
        let require = |holds: bool, what: &str| {
            if holds { Ok(()) } else { Err(Error::Misuse(format!("the solver needs {what}"))) }
        };
        let fits = |values: &[f64]| values.len() == self.cols && values.iter().all(|x| x.is_finite());
        let count = self.cols.saturating_add(1).saturating_mul(self.width());
        require(self.cols > 0 && (1..=i32::MAX as usize).contains(&count), "1 to 2³¹ coefficients")?;
        require(self.parameters.len() == self.loss.extras(), "the parameters of its loss")?;
        for values in [&self.scale, &self.ridge, &self.lasso] {
            let holds = fits(values) && values.iter().all(|&value| value >= 0.0);
            require(holds, "a finite scale, ridge and lasso of at least 0 for each column")?;
        }
        let is_centred = fits(&self.offset) && (self.shift.is_empty() || fits(&self.shift));
        require(is_centred, "a finite offset and shift for each column")?;
        for bounds in [&self.lower, &self.upper] {
            require(bounds.is_empty() || bounds.len() == self.variables(), "a bound for each variable")?;
        }
        let has_room = |(lower, upper)| lower <= upper && lower < f64::INFINITY && upper > f64::NEG_INFINITY;
        require((0..self.variables()).all(|at| has_room(self.bounds(at))), "room between its bounds")?;
        require(self.total_weight > 0.0 && self.total_weight.is_finite(), "a positive total weight")?;
        require(self.tolerance >= 0.0, "a tolerance of at least 0")?;
        require((0.0..1.0).contains(&self.noise), "a noise between 0 and 1")
    }

    pub(crate) fn width(&self) -> usize {
        Statistic::Gradient(self.loss).width()
    }

    pub(crate) fn variables(&self) -> usize {
        (self.cols + usize::from(self.has_intercept)) * self.width()
    }

    /// Spreads values from the columns to their variables. Intercepts get 0.
    pub(crate) fn per_variable(&self, per_column: &[f64]) -> Vec<f64> {
        let mut values = vec![0.0; self.variables()];
        values.chunks_exact_mut(self.width()).zip(per_column).for_each(|(values, &value)| values.fill(value));
        values
    }

    /// Spark multiplies bounds by σ, so those of a constant column may be NaN. They are never read.
    pub(crate) fn bounds(&self, variable: usize) -> (f64, f64) {
        if self.scale.get(variable / self.width()) == Some(&0.0) {
            return (0.0, 0.0);
        }
        let lower = self.lower.get(variable).copied().unwrap_or(f64::NEG_INFINITY);
        (lower, self.upper.get(variable).copied().unwrap_or(f64::INFINITY))
    }

    pub(crate) fn is_smooth(&self) -> bool {
        self.lasso.iter().all(|&lasso| lasso == 0.0)
            && !self.lower.iter().chain(&self.upper).any(|bound| bound.is_finite())
    }

    /// A guess at the inverse of the Hessian's diagonal. The loss curves by at most ¼ along a standardised
    /// column, while the ridges of an unstandardised penalty may differ by many orders of magnitude.
    pub(crate) fn inverse_diagonal(&self) -> Vec<f64> {
        self.per_variable(&self.ridge).iter().map(|ridge| 1.0 / (0.25 + ridge)).collect()
    }

    pub(crate) fn rounding(&self) -> f64 {
        self.noise.max(f64::EPSILON)
    }

    pub(crate) fn suits_newton(&self) -> bool {
        self.variables() <= MOST_NEWTON_VARIABLES && self.hessian_price() <= HIGHEST_HESSIAN_PRICE
    }

    /// The time that a Hessian takes, in rounds of one gradient. The constants are orders of magnitude,
    /// chosen to lie between those of a CPU and a GPU.
    pub(crate) fn hessian_price(&self) -> f64 {
        // What can be done in the time that a gradient spends on one entry, and in a round's latency.
        const FLOPS_PER_ENTRY: f64 = 40.0;
        const ENTRIES_PER_LATENCY: f64 = 1e7;
        const DOUBLES_SENT_PER_LATENCY: f64 = 1e5;

        let side = (self.cols + 1) as f64 * self.width() as f64;
        let gram = self.rows as f64 * side * side / FLOPS_PER_ENTRY;
        let latency = ENTRIES_PER_LATENCY * self.workers.max(1) as f64;
        let round = self.entries as f64 * self.width() as f64 + latency;
        gram / round + (self.variables() as f64).powi(2) / 2.0 / DOUBLES_SENT_PER_LATENCY
    }
}
