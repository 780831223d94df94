//! The middle of a gradient pass: margins become residuals w·∂ℓ/∂m, a tile of rows at a time.

use firesteel_core::{LN_SMALLEST_PROBABILITY, Loss, Result, SimpleLoss, Terms, zeroed};
use pulp::Simd;

use crate::math::{exp_in_range, ln_1p};

/// The most rows in a tile.
pub const TILE_ROWS: usize = 64;

/// One number for each row of a tile. With one lane per row, a loss needs no sum across lanes.
pub type Line = [f64; TILE_ROWS];

#[derive(Clone, Copy)]
pub struct Targets<'a> {
    pub labels: &'a [f64],
    pub weights: Option<&'a [f64]>,
}

pub struct Link {
    loss: Loss,
    /// Per class: the margins without their intercept before `apply`, the residuals after it.
    pub lines: Vec<Line>,
    intercepts: Vec<f64>,
    parameters: [f64; 2],
    /// Per class Σ residual, then Σ w·ℓ and the extras: the tail of the result.
    pub sums: Vec<f64>,
}

impl Link {
    /// From the coefficients after the slopes.
    pub fn new(loss: Loss, tail: &[f64]) -> Result<Self> {
        let (intercepts, parameters) = tail.split_at(loss.margins());
        Ok(Self {
            loss,
            lines: zeroed(intercepts.len())?,
            intercepts: intercepts.to_vec(),
            parameters: parameters.try_into().unwrap_or_default(),
            sums: zeroed(tail.len() + 1)?,
        })
    }

    /// Calls `meanwhile` once per vector of rows.
    #[inline(always)]
    pub fn apply<S: Simd>(
        &mut self,
        simd: S,
        targets: Targets<'_>,
        first: usize,
        rows: usize,
        mut meanwhile: impl FnMut(),
    ) {
        // Lanes past the last row weigh nothing.
        let (mut labels, mut weights): (Line, Line) = ([0.0; TILE_ROWS], [0.0; TILE_ROWS]);
        labels[..rows].copy_from_slice(&targets.labels[first..][..rows]);
        match targets.weights {
            Some(given) => weights[..rows].copy_from_slice(&given[first..][..rows]),
            None => weights[..rows].fill(1.0),
        }
        let vectors = rows.div_ceil(S::F64_LANES);
        if let Loss::Simple(loss) = self.loss {
            (0..vectors).for_each(|_| meanwhile());
            // A constant in each arm lets the compiler vectorise that loss.
            return match loss {
                SimpleLoss::Squared => self.simple(SimpleLoss::Squared, &labels, &weights, rows),
                SimpleLoss::Hinge => self.simple(SimpleLoss::Hinge, &labels, &weights, rows),
                other => self.simple(other, &labels, &weights, rows),
            };
        }
        let mut loss_sum = simd.splat_f64s(0.0);
        for at in 0..vectors {
            meanwhile();
            let (label, weight) = (S::as_simd_f64s(&labels).0[at], S::as_simd_f64s(&weights).0[at]);
            let loss = match self.loss {
                Loss::Softmax { underflows, .. } => self.softmax(simd, at, label, weight, underflows),
                _ => self.logistic(simd, at, label, weight),
            };
            loss_sum = simd.add_f64s(loss_sum, weighted(simd, weight, loss));
        }
        for (line, sum) in self.lines.iter().zip(&mut self.sums) {
            let mut total = simd.splat_f64s(0.0);
            for &residual in &S::as_simd_f64s(line).0[..vectors] {
                total = simd.add_f64s(total, residual);
            }
            *sum += simd.reduce_sum_f64s(total);
        }
        self.sums[self.lines.len()] += simd.reduce_sum_f64s(loss_sum);
    }

    #[inline(always)]
    fn simple(&mut self, loss: SimpleLoss, labels: &Line, weights: &Line, rows: usize) {
        const LANES: usize = 8;
        let (line, mut sums) = (&mut self.lines[0], [[0.0; LANES]; 4]);
        for first in (0..rows.min(TILE_ROWS)).step_by(LANES) {
            for lane in 0..LANES {
                let row = (first + lane) % TILE_ROWS;
                let Terms { loss, slope, extras } =
                    loss.at(line[row] + self.intercepts[0], labels[row], self.parameters);
                let weighted = |term: f64| if weights[row] > 0.0 { weights[row] * term } else { 0.0 };
                line[row] = weighted(slope);
                for (sums, term) in sums.iter_mut().zip([slope, loss, extras[0], extras[1]]) {
                    sums[lane] += weighted(term);
                }
            }
        }
        self.sums.iter_mut().zip(sums).for_each(|(total, sums)| *total += sums.iter().sum::<f64>());
    }

    /// With z = m for label 0 and −m for label 1: ℓ = max(z, 0) + ln(1 + e^−|z|), ∂ℓ/∂m = ±sigmoid(z).
    #[inline(always)]
    fn logistic<S: Simd>(&mut self, simd: S, at: usize, label: S::f64s, weight: S::f64s) -> S::f64s {
        let (zero, one) = (simd.splat_f64s(0.0), simd.splat_f64s(1.0));
        let cell = cell::<S>(&mut self.lines[0], at);
        let sign = simd.mul_add_e_f64s(label, simd.splat_f64s(-2.0), one);
        let z = simd.mul_f64s(sign, simd.add_f64s(*cell, simd.splat_f64s(self.intercepts[0])));
        // −|z|. pulp's `abs` and `neg` are not always inlined, and then lose the instruction set.
        let e = exp_in_range(simd, simd.min_f64s(z, simd.sub_f64s(zero, z)));
        let numerator = simd.select_f64s(simd.less_than_f64s(z, zero), e, one);
        let sigmoid = simd.div_f64s(numerator, simd.add_f64s(one, e));
        *cell = weighted(simd, weight, simd.mul_f64s(sign, sigmoid));
        simd.add_f64s(simd.max_f64s(z, zero), ln_1p(simd, e))
    }

    /// With M the largest margin: ℓ = ln Σ exp(mₖ − M) + M − m_y, ∂ℓ/∂mₖ = softmaxₖ − (k = y).
    #[inline(always)]
    fn softmax<S: Simd>(
        &mut self,
        simd: S,
        at: usize,
        label: S::f64s,
        weight: S::f64s,
        underflows: bool,
    ) -> S::f64s {
        let (zero, one) = (simd.splat_f64s(0.0), simd.splat_f64s(1.0));
        let (mut largest, mut own) = (simd.splat_f64s(f64::NEG_INFINITY), zero);
        for (class, (line, &intercept)) in self.lines.iter_mut().zip(&self.intercepts).enumerate() {
            let cell = cell::<S>(line, at);
            *cell = simd.add_f64s(*cell, simd.splat_f64s(intercept));
            largest = simd.max_f64s(largest, *cell);
            own = simd.select_f64s(simd.equal_f64s(label, simd.splat_f64s(class as f64)), *cell, own);
        }
        let mut total = zero;
        for line in &mut self.lines {
            let cell = cell::<S>(line, at);
            *cell = exp_in_range(simd, simd.sub_f64s(*cell, largest));
            total = simd.add_f64s(total, *cell);
        }
        let scale = simd.div_f64s(one, total);
        for (class, line) in self.lines.iter_mut().enumerate() {
            let cell = cell::<S>(line, at);
            let target = simd.select_f64s(simd.equal_f64s(label, simd.splat_f64s(class as f64)), one, zero);
            *cell = weighted(simd, weight, simd.sub_f64s(simd.mul_f64s(*cell, scale), target));
        }
        let loss = simd.add_f64s(ln_1p(simd, simd.sub_f64s(total, one)), simd.sub_f64s(largest, own));
        let most = simd.splat_f64s(if underflows { -LN_SMALLEST_PROBABILITY } else { f64::INFINITY });
        simd.select_f64s(simd.greater_than_f64s(loss, most), simd.splat_f64s(f64::INFINITY), loss)
    }
}

#[inline(always)]
fn cell<S: Simd>(line: &mut Line, at: usize) -> &mut S::f64s {
    &mut S::as_mut_simd_f64s(line).0[at]
}

/// w·value, and 0 for w = 0 even where the value overflowed.
#[inline(always)]
fn weighted<S: Simd>(simd: S, weight: S::f64s, value: S::f64s) -> S::f64s {
    let zero = simd.splat_f64s(0.0);
    simd.select_f64s(simd.greater_than_f64s(weight, zero), simd.mul_f64s(weight, value), zero)
}
