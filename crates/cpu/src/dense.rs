//! The gradient over dense rows. A tile comes from memory once: its second reading hits the cache.
//!
//! Rows are read in whole vectors, so the last vector of a row runs into the next row. Those lanes
//! meet zero coefficients, and their gradient is dropped.

use bytemuck::{Pod, cast_slice_mut};
use firesteel_core::{Op, Result, zeroed};
use pulp::Simd;

use crate::link::{Line, Link, TILE_ROWS, Targets};
use crate::prefetch::Lookahead;

/// Lanes of the widest vector.
pub const PAD: usize = 8;
/// Values in a tile, unless the rows are so wide that this leaves fewer than `PAD` of them.
const TILE_VALUES: usize = 4096;

pub struct DensePass<'a> {
    cols: usize,
    shift: Option<&'a [f64]>,
    tile_rows: usize,
    /// `coefficients` and `gradient` have one run of this length per class.
    stride: usize,
    coefficients: Vec<f64>,
    gradient: Vec<f64>,
    shifted: Vec<f64>,
}

/// A stored value. Singles are widened in the registers.
pub trait Value: Pod + Into<f64> {
    fn vector<S: Simd>(simd: S, values: &[Self], at: usize) -> S::f64s;
}

impl Value for f64 {
    #[inline(always)]
    fn vector<S: Simd>(_: S, values: &[f64], at: usize) -> S::f64s {
        S::as_simd_f64s(values).0[at]
    }
}

impl Value for f32 {
    #[inline(always)]
    fn vector<S: Simd>(simd: S, values: &[f32], at: usize) -> S::f64s {
        let mut vector = [simd.splat_f64s(0.0)];
        let singles = &values[at * S::F64_LANES..][..S::F64_LANES];
        for (lane, &single) in cast_slice_mut::<_, f64>(&mut vector).iter_mut().zip(singles) {
            *lane = single.into();
        }
        vector[0]
    }
}

/// Rows that start `cols` apart in `values` and are read as `vectors` vectors.
#[derive(Clone, Copy)]
struct Tile<'a, T> {
    values: &'a [T],
    rows: usize,
    cols: usize,
    vectors: usize,
}

impl<'a, T> Tile<'a, T> {
    #[inline(always)]
    fn vectors_at<S: Simd>(&self, start: usize, count: usize) -> &'a [T] {
        &self.values[start..][..count * S::F64_LANES]
    }
}

pub fn tile_rows(op: &Op<'_>) -> usize {
    (TILE_VALUES * op.statistic.width() / op.cols / PAD * PAD).clamp(PAD, TILE_ROWS)
}

impl<'a> DensePass<'a> {
    pub fn new(op: &Op<'a>) -> Result<Self> {
        let (cols, classes) = (op.cols, op.statistic.width());
        let stride = cols.next_multiple_of(PAD);
        let mut coefficients = zeroed(classes * stride)?;
        for (col, per_class) in op.coefficients.chunks_exact(classes).take(cols).enumerate() {
            for (class, &coefficient) in per_class.iter().enumerate() {
                coefficients[class * stride + col] = coefficient;
            }
        }
        let tile_rows = tile_rows(op);
        let shifted = zeroed(op.shift.map_or(0, |_| tile_rows * cols + PAD))?;
        let gradient = zeroed(classes * stride)?;
        Ok(Self { cols, shift: op.shift, tile_rows, stride, coefficients, gradient, shifted })
    }

    /// `values` are the rows', followed by `PAD` or more finite numbers.
    #[inline(always)]
    pub fn add<S: Simd, T: Value>(&mut self, simd: S, targets: Targets<'_>, values: &[T], link: &mut Link) {
        let (cols, vectors) = (self.cols, self.cols.div_ceil(S::F64_LANES));
        for first in (0..targets.labels.len()).step_by(self.tile_rows) {
            let rows = self.tile_rows.min(targets.labels.len() - first);
            let values = &values[first * cols..];
            let ahead = &mut Lookahead::over(&values[rows * cols..values.len().min(2 * rows * cols)]);
            if let Some(shift) = self.shift {
                for (to, from) in
                    self.shifted.chunks_exact_mut(cols).zip(values.chunks_exact(cols)).take(rows)
                {
                    for ((to, &from), shift) in to.iter_mut().zip(from).zip(shift) {
                        *to = from.into() - shift;
                    }
                }
            }
            let stored = Tile { values, rows, cols, vectors };
            let shifted = self.shift.map(|_| Tile { values: &self.shifted[..], rows, cols, vectors });
            let (coefficients, gradient) = (&self.coefficients[..], &mut self.gradient[..]);
            match shifted {
                Some(tile) => all_margins(simd, tile, coefficients, &mut link.lines, ahead),
                None => all_margins(simd, stored, coefficients, &mut link.lines, ahead),
            }
            link.apply(simd, targets, first, rows, || ahead.fetch(cols.min(24) * S::F64_LANES / 16));
            match shifted {
                Some(tile) => accumulate_all(simd, tile, &link.lines, gradient, ahead),
                None => accumulate_all(simd, stored, &link.lines, gradient, ahead),
            }
        }
    }

    pub fn add_to(&self, result: &mut [f64]) {
        let classes = self.gradient.len() / self.stride;
        for (class, gradient) in self.gradient.chunks_exact(self.stride).enumerate() {
            for (col, sum) in gradient[..self.cols].iter().enumerate() {
                result[col * classes + class] += sum;
            }
        }
    }
}

/// Classes go three at a time: twelve sums and their operands fill AVX2's registers.
#[inline(always)]
fn all_margins<S: Simd, T: Value>(
    simd: S,
    tile: Tile<'_, T>,
    coefficients: &[f64],
    lines: &mut [Line],
    ahead: &mut Lookahead<'_>,
) {
    let stride = tile.cols.next_multiple_of(PAD);
    for (lines, coefficients) in lines.chunks_mut(3).zip(coefficients.chunks(3 * stride)) {
        match lines.len() {
            1 => margins::<S, T, 1>(simd, tile, coefficients, lines, ahead),
            2 => margins::<S, T, 2>(simd, tile, coefficients, lines, ahead),
            _ => margins::<S, T, 3>(simd, tile, coefficients, lines, ahead),
        }
    }
}

#[inline(always)]
fn accumulate_all<S: Simd, T: Value>(
    simd: S,
    tile: Tile<'_, T>,
    lines: &[Line],
    gradient: &mut [f64],
    ahead: &mut Lookahead<'_>,
) {
    let stride = tile.cols.next_multiple_of(PAD);
    for (lines, gradient) in lines.chunks(3).zip(gradient.chunks_mut(3 * stride)) {
        match lines.len() {
            1 => accumulate::<S, T, 1>(simd, tile, lines, gradient, ahead),
            2 => accumulate::<S, T, 2>(simd, tile, lines, gradient, ahead),
            _ => accumulate::<S, T, 3>(simd, tile, lines, gradient, ahead),
        }
    }
}

/// lines[k][i] = xᵢ · βₖ for K classes.
#[inline(always)]
fn margins<S: Simd, T: Value, const K: usize>(
    simd: S,
    tile: Tile<'_, T>,
    coefficients: &[f64],
    lines: &mut [Line],
    ahead: &mut Lookahead<'_>,
) {
    const ROWS: usize = 4;
    let (stride, vectors) = (coefficients.len() / K, tile.vectors);
    let mut betas: [&[S::f64s]; K] = [&[]; K];
    for (k, beta) in betas.iter_mut().enumerate() {
        *beta = &S::as_simd_f64s(&coefficients[k * stride..]).0[..vectors];
    }
    for first in (0..tile.rows).step_by(ROWS) {
        ahead.fetch((tile.cols / 6).min(4));
        // Past the end the last row repeats; the link ignores those margins.
        let mut rows: [&[T]; ROWS] = [&[]; ROWS];
        for (i, row) in rows.iter_mut().enumerate() {
            *row = tile.vectors_at::<S>((first + i).min(tile.rows - 1) * tile.cols, vectors);
        }
        let mut sums = [[simd.splat_f64s(0.0); ROWS]; K];
        #[expect(clippy::needless_range_loop, reason = "`at` is a position inside each of the betas")]
        for at in 0..vectors {
            for i in 0..ROWS {
                let x = T::vector(simd, rows[i], at);
                for k in 0..K {
                    sums[k][i] = simd.mul_add_e_f64s(x, betas[k][at], sums[k][i]);
                }
            }
        }
        for (line, sums) in lines.iter_mut().zip(sums) {
            for (margin, sum) in line[first..first + ROWS].iter_mut().zip(sums) {
                *margin = simd.reduce_sum_f64s(sum);
            }
        }
    }
}

/// gₖ += Σᵢ lines[k][i]·xᵢ for K classes.
#[inline(always)]
fn accumulate<S: Simd, T: Value, const K: usize>(
    simd: S,
    tile: Tile<'_, T>,
    lines: &[Line],
    gradient: &mut [f64],
    ahead: &mut Lookahead<'_>,
) {
    for at in (0..tile.vectors).step_by(4) {
        match tile.vectors - at {
            1 => accumulate_strip::<S, T, K, 1>(simd, tile, at, lines, gradient, ahead),
            2 => accumulate_strip::<S, T, K, 2>(simd, tile, at, lines, gradient, ahead),
            3 => accumulate_strip::<S, T, K, 3>(simd, tile, at, lines, gradient, ahead),
            _ => accumulate_strip::<S, T, K, 4>(simd, tile, at, lines, gradient, ahead),
        }
    }
}

#[inline(always)]
fn accumulate_strip<S: Simd, T: Value, const K: usize, const VECTORS: usize>(
    simd: S,
    tile: Tile<'_, T>,
    at: usize,
    lines: &[Line],
    gradient: &mut [f64],
    ahead: &mut Lookahead<'_>,
) {
    let lines = &lines[..K];
    let mut sums = [[simd.splat_f64s(0.0); VECTORS]; K];
    for row in 0..tile.rows.min(TILE_ROWS) {
        let start = row * tile.cols + at * S::F64_LANES;
        let (values, mut x) = (tile.vectors_at::<S>(start, VECTORS), [simd.splat_f64s(0.0); VECTORS]);
        for (at, x) in x.iter_mut().enumerate() {
            *x = T::vector(simd, values, at);
        }
        ahead.fetch((VECTORS * S::F64_LANES).div_ceil(2 * PAD));
        for (sums, line) in sums.iter_mut().zip(lines) {
            let residual = simd.splat_f64s(line[row]);
            for (sum, x) in sums.iter_mut().zip(x) {
                *sum = simd.mul_add_e_f64s(residual, x, *sum);
            }
        }
    }
    let stride = gradient.len() / K;
    for (k, sums) in sums.into_iter().enumerate() {
        let totals = &mut S::as_mut_simd_f64s(&mut gradient[k * stride..]).0[at..at + VECTORS];
        for (total, sum) in totals.iter_mut().zip(sums) {
            *total = simd.add_f64s(*total, sum);
        }
    }
}
