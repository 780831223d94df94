//! `Statistic::Mixture`, over tiles that hold one line of rows for each column.

use faer::linalg::matmul::matmul;
use faer::{Accum, MatMut, MatRef, Par};
use firesteel_core::{Block, Op, Result, zeroed};
use pulp::Simd;

use crate::math::exp;
use crate::square::add_square;

pub const TILE_ROWS: usize = 128;

type Line = [f64; TILE_ROWS];

pub struct MixturePass<'a> {
    op: &'a Op<'a>,
    row: Vec<f64>,
    x: Vec<Line>,
    weights: Line,
    filled: usize,
    /// x − μ, and a last line for the 1.
    z: Vec<Line>,
    whitened: Vec<Line>,
    densities: Vec<Line>,
    result: &'a mut [f64],
}

fn matrix(lines: &[Line]) -> MatRef<'_, f64> {
    MatRef::from_column_major_slice(lines.as_flattened(), TILE_ROWS, lines.len())
}

impl<'a> MixturePass<'a> {
    /// In doubles.
    pub fn scratch(op: &Op<'_>) -> usize {
        TILE_ROWS * (3 * op.cols + op.statistic.width() + 2)
    }

    pub fn new(op: &'a Op<'a>, result: &'a mut [f64]) -> Result<Self> {
        let cols = op.cols;
        Ok(Self {
            op,
            row: zeroed(cols)?,
            x: zeroed(cols)?,
            weights: [0.0; TILE_ROWS],
            filled: 0,
            z: zeroed(cols + 1)?,
            whitened: zeroed(cols)?,
            densities: zeroed(op.statistic.width())?,
            result,
        })
    }

    #[inline(always)]
    pub fn add<S: Simd>(&mut self, simd: S, block: &Block<'_>) {
        for index in 0..block.rows() {
            block.row(index).spread(self.op.shift, &mut self.row);
            self.x.iter_mut().zip(&self.row).for_each(|(line, &x)| line[self.filled] = x);
            self.weights[self.filled] = block.weight(index);
            self.filled += 1;
            if self.filled == TILE_ROWS {
                self.flush(simd);
            }
        }
    }

    #[inline(always)]
    pub fn flush<S: Simd>(&mut self, simd: S) {
        let (cols, rows) = (self.op.cols, std::mem::take(&mut self.filled));
        let components = || self.op.coefficients.chunks_exact(cols * (cols + 1) + 2);
        // The lanes past the last row hold earlier rows, or zeros.
        self.weights[rows..].fill(0.0);
        let mut totals: Line = [0.0; TILE_ROWS];
        for (component, densities) in components().zip(&mut self.densities) {
            let (root, tail) = component[cols..].split_at(cols * cols);
            for ((z, x), mean) in self.z.iter_mut().zip(&self.x).zip(component) {
                z.iter_mut().zip(x).for_each(|(z, x)| *z = x - mean);
            }
            let into = MatMut::from_column_major_slice_mut(self.whitened.as_flattened_mut(), TILE_ROWS, cols);
            let root = MatRef::from_column_major_slice(root, cols, cols);
            matmul(into, Accum::Replace, matrix(&self.z[..cols]), root, 1.0, Par::Seq);
            let mut lengths: Line = [0.0; TILE_ROWS];
            for line in &self.whitened {
                lengths.iter_mut().zip(line).for_each(|(length, v)| *length += v * v);
            }
            for (density, &length) in
                S::as_mut_simd_f64s(densities).0.iter_mut().zip(S::as_simd_f64s(&lengths).0)
            {
                let pdf =
                    exp(simd, simd.mul_add_e_f64s(length, simd.splat_f64s(-0.5), simd.splat_f64s(tail[0])));
                *density = simd.mul_add_e_f64s(pdf, simd.splat_f64s(tail[1]), simd.splat_f64s(f64::EPSILON));
            }
            totals.iter_mut().zip(&*densities).for_each(|(total, density)| *total += density);
        }

        let (count, area) = (self.densities.len(), (cols + 1) * (cols + 1));
        let (squares, tallies) = self.result.split_at_mut(count * area);
        for (row, total) in totals[..rows].iter_mut().enumerate() {
            let density = |k: usize| self.densities[k][row];
            tallies[(1..count).fold(0, |best, k| if density(k) > density(best) { k } else { best })] += 1.0;
            tallies[count] += self.weights[row] * total.ln();
        }
        totals.iter_mut().zip(&self.weights).for_each(|(total, weight)| *total = weight / *total);
        for ((component, roots), square) in
            components().zip(&mut self.densities).zip(squares.chunks_exact_mut(area))
        {
            roots.iter_mut().zip(&totals).for_each(|(root, scale)| *root = (*root * scale).sqrt());
            for ((z, x), mean) in self.z.iter_mut().zip(&self.x).zip(component) {
                z.iter_mut().zip(x).zip(&*roots).for_each(|((z, x), root)| *z = root * (x - mean));
            }
            self.z[cols] = *roots;
            add_square(square, matrix(&self.z).subrows(0, rows));
        }
    }
}
