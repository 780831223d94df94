//! The middle of a gradient pass: margins become residuals w·∂ℓ/∂m, a tile of rows at a time.

use firesteel_core::{LN_SMALLEST_PROBABILITY, Loss, Result, zeroed};
use pulp::Simd;

use crate::math::{exp_nonpositive, ln_1p};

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
    /// Per class Σ residual, then Σ w·ℓ: the tail of the result.
    pub sums: Vec<f64>,
}

impl Link {
    pub fn new(loss: Loss, intercepts: &[f64]) -> Result<Self> {
        let classes = intercepts.len();
        Ok(Self {
            loss,
            lines: zeroed(classes)?,
            intercepts: intercepts.to_vec(),
            sums: zeroed(classes + 1)?,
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
        let mut loss_sum = simd.splat_f64s(0.0);
        for at in 0..vectors {
            meanwhile();
            let (label, weight) = (S::as_simd_f64s(&labels).0[at], S::as_simd_f64s(&weights).0[at]);
            let loss = match self.loss {
                Loss::Logistic => self.logistic(simd, at, label, weight),
                Loss::Softmax { .. } => self.softmax(simd, at, label, weight),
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

    /// With z = m for label 0 and −m for label 1: ℓ = max(z, 0) + ln(1 + e^−|z|), ∂ℓ/∂m = ±sigmoid(z).
    #[inline(always)]
    fn logistic<S: Simd>(&mut self, simd: S, at: usize, label: S::f64s, weight: S::f64s) -> S::f64s {
        let (zero, one) = (simd.splat_f64s(0.0), simd.splat_f64s(1.0));
        let cell = cell::<S>(&mut self.lines[0], at);
        let sign = simd.mul_add_e_f64s(label, simd.splat_f64s(-2.0), one);
        let z = simd.mul_f64s(sign, simd.add_f64s(*cell, simd.splat_f64s(self.intercepts[0])));
        // −|z|. pulp's `abs` and `neg` are not always inlined, and then lose the instruction set.
        let e = exp_nonpositive(simd, simd.min_f64s(z, simd.sub_f64s(zero, z)));
        let numerator = simd.select_f64s(simd.less_than_f64s(z, zero), e, one);
        let sigmoid = simd.div_f64s(numerator, simd.add_f64s(one, e));
        *cell = weighted(simd, weight, simd.mul_f64s(sign, sigmoid));
        simd.add_f64s(simd.max_f64s(z, zero), ln_1p(simd, e))
    }

    /// With M the largest margin: ℓ = ln Σ exp(mₖ − M) + M − m_y, ∂ℓ/∂mₖ = softmaxₖ − (k = y).
    #[inline(always)]
    fn softmax<S: Simd>(&mut self, simd: S, at: usize, label: S::f64s, weight: S::f64s) -> S::f64s {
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
            *cell = exp_nonpositive(simd, simd.sub_f64s(*cell, largest));
            total = simd.add_f64s(total, *cell);
        }
        let scale = simd.div_f64s(one, total);
        for (class, line) in self.lines.iter_mut().enumerate() {
            let cell = cell::<S>(line, at);
            let target = simd.select_f64s(simd.equal_f64s(label, simd.splat_f64s(class as f64)), one, zero);
            *cell = weighted(simd, weight, simd.sub_f64s(simd.mul_f64s(*cell, scale), target));
        }
        let loss = simd.add_f64s(ln_1p(simd, simd.sub_f64s(total, one)), simd.sub_f64s(largest, own));
        let underflows = simd.greater_than_f64s(loss, simd.splat_f64s(-LN_SMALLEST_PROBABILITY));
        simd.select_f64s(underflows, simd.splat_f64s(f64::INFINITY), loss)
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
