//! `Statistic::Curvature`: rows z collect in a panel Z, and each full panel adds ZᵀZ.

use faer::linalg::matmul::triangular::{BlockStructure, matmul};
use faer::{Accum, MatMut, MatRef, Par};
use firesteel_core::{Block, Features, Loss, Op, Result, zeroed};

pub const PANEL_ROWS: usize = 256;

pub struct CurvaturePass<'a> {
    op: &'a Op<'a>,
    loss: Loss,
    /// The row at hand: dense, shifted, and followed by a 1.
    x: Vec<f64>,
    factors: Vec<f64>,
    panel: Vec<f64>,
    filled: usize,
    gram: &'a mut [f64],
}

impl<'a> CurvaturePass<'a> {
    pub fn new(op: &'a Op<'a>, loss: Loss, gram: &'a mut [f64]) -> Result<Self> {
        let (mut x, factors) = (zeroed::<f64>(op.cols + 1)?, zeroed::<f64>(op.statistic.width())?);
        x[op.cols] = 1.0;
        Ok(Self {
            op,
            loss,
            panel: zeroed(PANEL_ROWS * x.len() * factors.len())?,
            x,
            factors,
            filled: 0,
            gram,
        })
    }

    #[inline(always)]
    pub fn add(&mut self, block: &Block<'_>) {
        for row in (0..block.rows()).filter(|&row| block.weight(row) > 0.0) {
            self.load(block, row);
            self.find_factors(block.weight(row));
            let side = self.x.len() * self.factors.len();
            let z = &mut self.panel[self.filled * side..][..side];
            match self.factors[..] {
                [factor] => z.iter_mut().zip(&self.x).for_each(|(z, x)| *z = factor * x),
                _ => {
                    for (z, x) in z.chunks_exact_mut(self.factors.len()).zip(&self.x) {
                        z.iter_mut().zip(&self.factors).for_each(|(z, factor)| *z = factor * x);
                    }
                }
            }
            self.filled += 1;
            if self.filled == PANEL_ROWS {
                self.flush();
            }
        }
    }

    #[inline(always)]
    fn load(&mut self, block: &Block<'_>, row: usize) {
        let x = &mut self.x[..block.cols];
        match block.features {
            Features::Dense(values) => {
                x.copy_from_slice(&values[row * block.cols..][..block.cols]);
                x.iter_mut().zip(self.op.shift.unwrap_or_default()).for_each(|(x, shift)| *x -= shift);
            }
            Features::Sparse { offsets, indices, values } => {
                x.fill(0.0);
                for at in offsets[row] as usize..offsets[row + 1] as usize {
                    let col = indices[at] as usize;
                    x[col] = values[at] - self.op.shift.map_or(0.0, |shift| shift[col]);
                }
            }
        }
    }

    #[inline(always)]
    fn find_factors(&mut self, weight: f64) {
        let (width, root) = (self.op.statistic.width(), weight.sqrt());
        let margins = &mut self.factors[..];
        let coefficients = MatRef::from_column_major_slice(self.op.coefficients, width, self.x.len());
        let x = MatRef::from_column_major_slice(&self.x, self.x.len(), 1);
        let into = MatMut::from_column_major_slice_mut(margins, width, 1);
        faer::linalg::matmul::matmul(into, Accum::Replace, coefficients, x, 1.0, Par::Seq);
        if self.loss == Loss::Logistic {
            // √(p·(1 − p)) = e / (1 + e²) with e = exp(−|m|/2).
            let e = (-0.5 * margins[0].abs()).exp();
            margins[0] = root * e / (1.0 + e * e);
        } else {
            let largest = margins.iter().copied().fold(f64::NEG_INFINITY, f64::max);
            margins.iter_mut().for_each(|margin| *margin = (*margin - largest).exp());
            let scale = root / margins.iter().sum::<f64>();
            margins.iter_mut().for_each(|e| *e *= scale);
        }
    }

    pub fn flush(&mut self) {
        let (side, full) = (self.x.len() * self.factors.len(), BlockStructure::Rectangular);
        let rows = std::mem::take(&mut self.filled);
        let z = MatRef::from_row_major_slice(&self.panel[..rows * side], rows, side);
        let gram = MatMut::from_row_major_slice_mut(self.gram, side, side);
        matmul(
            gram,
            BlockStructure::TriangularLower,
            Accum::Add,
            z.transpose(),
            full,
            z,
            full,
            1.0,
            Par::Seq,
        );
    }
}
