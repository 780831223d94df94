//! A matrix times a vector. Memory is the limit, so each core reads several lines of the matrix at once.

use faer::linalg::matmul::matmul;
use faer::{Accum, ColMut, ColRef, MatRef, Par};
use firesteel_core::{Result, add_to, zeroed};

use super::Cores;
use crate::prefetch::prefetch;
use crate::vector::dot;

const LINES: usize = 4;
const LANES: usize = 8;
/// Entries between asking for memory and using it.
const AHEAD: usize = 256;
/// Entries that the second-level cache holds with ease.
const BAND: usize = 1 << 15;
/// Shorter lines are left to faer.
const LONG_LINE: usize = 64;

#[inline(always)]
fn line(matrix: MatRef<'_, f64>, at: usize) -> &[f64] {
    matrix.row(at).try_as_row_major().expect("a factor has a step of 1").as_slice()
}

/// to += M·x, where M's rows are contiguous.
#[inline(always)]
fn add_dots(to: &mut [f64], matrix: MatRef<'_, f64>, x: &[f64]) {
    let (apart, (runs, rest)) = (to.len() / LINES, x.as_chunks::<LANES>());
    for first in 0..apart {
        let lines: [_; LINES] =
            std::array::from_fn(|at| line(matrix, first + at * apart).as_chunks::<LANES>());
        let (mut sums, whole) = ([[0.0; LANES]; LINES], lines.map(|line| &line.0[..runs.len()]));
        for (step, x) in runs.iter().enumerate() {
            for at in 0..LINES {
                prefetch(whole[at], step + AHEAD / LANES);
                for lane in 0..LANES {
                    sums[at][lane] += whole[at][step][lane] * x[lane];
                }
            }
        }
        for at in 0..LINES {
            to[first + at * apart] += sums[at].iter().sum::<f64>() + dot(rest, lines[at].1);
        }
    }
    for (row, to) in to.iter_mut().enumerate().skip(LINES * apart) {
        *to += dot(x, line(matrix, row));
    }
}

/// to += Mᵀ·x, for the same M.
#[inline(always)]
fn add_lines(to: &mut [f64], matrix: MatRef<'_, f64>, x: &[f64]) {
    let apart = x.len() / LINES;
    for first in 0..apart {
        let [(a, p), (b, q), (c, r), (d, s)] =
            [0, 1, 2, 3].map(|at| (&line(matrix, first + at * apart)[..to.len()], x[first + at * apart]));
        for (step, to) in to.chunks_mut(AHEAD / 4).enumerate() {
            let start = step * AHEAD / 4;
            for line in [a, b, c, d] {
                for at in 0..AHEAD / 4 / LANES {
                    prefetch(line, start + AHEAD + at * LANES);
                }
            }
            for ((((to, a), b), c), d) in
                to.iter_mut().zip(&a[start..]).zip(&b[start..]).zip(&c[start..]).zip(&d[start..])
            {
                *to += (a * p + b * q) + (c * r + d * s);
            }
        }
    }
    for (row, x) in x.iter().enumerate().skip(LINES * apart) {
        to.iter_mut().zip(line(matrix, row)).for_each(|(to, entry)| *to += entry * x);
    }
}

impl Cores {
    /// to += Mᵀ·(M·x), in bands that are still in the cache when they are read again. M's rows are contiguous.
    pub(super) fn there_and_back(&self, matrix: MatRef<'_, f64>, x: &[f64], to: &mut [f64]) -> Result<()> {
        let height = (BAND / x.len()).max(1).next_multiple_of(LINES);
        let shares = self.each_share(matrix.nrows(), x.len(), 32, |rows| {
            let (mut sums, mut dots) = (zeroed(x.len())?, vec![0.0; height]);
            self.arch.dispatch(
                #[inline(always)]
                || {
                    for first in rows.clone().step_by(height) {
                        let band = matrix.subrows(first, height.min(rows.end - first));
                        dots.fill(0.0);
                        add_dots(&mut dots[..band.nrows()], band, x);
                        add_lines(&mut sums, band, &dots[..band.nrows()]);
                    }
                },
            );
            Ok(sums)
        })?;
        shares.into_iter().try_for_each(|sums: Result<Vec<f64>>| sums.map(|sums| add_to(to, &sums)))
    }

    pub(super) fn by_vector(
        &self,
        matrix: MatRef<'_, f64>,
        x: &[f64],
        to: &mut [f64],
        adds: bool,
    ) -> Result<()> {
        let (rows, inner) = matrix.shape();
        let (has_rows, splits_rows) =
            (matrix.col_stride() == 1 && (inner > 1 || matrix.row_stride() != 1), rows >= inner.min(1 << 14));
        let (len, each) = if splits_rows { (rows, inner) } else { (inner, rows) };
        // A share that cuts across the contiguous lines should leave them long.
        let most = if has_rows == splits_rows { 32 } else { (len / 4096).clamp(2, 32) };
        let shares = self.each_share(len, each, most, |range| {
            let (own, inners) = if splits_rows { (range, 0..inner) } else { (0..rows, range) };
            let (part, x, mut sums) =
                (matrix.get(own.clone(), inners.clone()), &x[inners], zeroed(own.len())?);
            if (if has_rows { inner } else { rows }) < LONG_LINE {
                matmul(
                    ColMut::from_slice_mut(&mut sums),
                    Accum::Add,
                    part,
                    ColRef::from_slice(x),
                    1.0,
                    Par::Seq,
                );
                return Ok((own, sums));
            }
            self.arch.dispatch(
                #[inline(always)]
                || {
                    if has_rows {
                        add_dots(&mut sums, part, x)
                    } else {
                        add_lines(&mut sums, part.transpose(), x)
                    }
                },
            );
            Ok((own, sums))
        })?;
        if !adds {
            to.fill(0.0);
        }
        shares
            .into_iter()
            .try_for_each(|share: Result<_>| share.map(|(own, sums)| add_to(&mut to[own], &sums)))
    }
}
