//! The statistics that are one square: rows z collect in a panel Z, and each full panel adds ZᵀZ.

use faer::linalg::matmul::triangular::{BlockStructure, matmul};
use faer::{Accum, MatMut, MatRef, Par};
use firesteel_core::{Block, Glm, Loss, Op, Result, Row, Statistic, zeroed};

use crate::vector::dot;

pub const PANEL_ROWS: usize = 256;
/// A pair of sparse entries takes as long as this many pairs of a panel.
pub const SPARSE_PAIR_PRICE: usize = 40;

/// square += ZᵀZ, on and below the diagonal.
pub fn add_square(square: &mut [f64], z: MatRef<'_, f64>) {
    let (square, full) =
        (MatMut::from_row_major_slice_mut(square, z.ncols(), z.ncols()), BlockStructure::Rectangular);
    matmul(square, BlockStructure::TriangularLower, Accum::Add, z.transpose(), full, z, full, 1.0, Par::Seq);
}

pub struct SquarePass<'a> {
    op: &'a Op<'a>,
    side: usize,
    /// The row at hand, shifted, and followed by a 1 and perhaps by its response.
    x: Vec<f64>,
    /// The columns of `x`, if it is sparse.
    cols: Vec<u32>,
    factors: Vec<f64>,
    panel: Vec<f64>,
    filled: usize,
    square: &'a mut [f64],
}

impl<'a> SquarePass<'a> {
    pub fn new(op: &'a Op<'a>, square: &'a mut [f64]) -> Result<Self> {
        let (side, width) = (square.len().isqrt(), op.statistic.width());
        let (x, factors, panel) = (zeroed(side / width)?, zeroed(width)?, zeroed(PANEL_ROWS * side)?);
        Ok(Self { op, side, x, cols: Vec::new(), factors, panel, filled: 0, square })
    }

    #[inline(always)]
    pub fn add(&mut self, block: &Block<'_>) {
        for index in 0..block.rows() {
            let row = block.row(index);
            let is_sparse =
                row.indices.is_some() && SPARSE_PAIR_PRICE * row.values.len().pow(2) < block.cols.pow(2);
            let stored = if is_sparse { row.values.len() } else { block.cols };
            self.load(row, is_sparse);
            self.x[stored] = 1.0;
            let response = self.find_factors(block, index, stored);
            if response.is_some_and(|response| !response.is_finite()) {
                self.square[self.side * self.side - 1] = f64::NAN;
            }
            if block.weight(index) == 0.0 {
                continue;
            }
            response.inspect(|&response| self.x[stored + 1] = response);
            if is_sparse { self.add_pairs() } else { self.add_to_panel() }
        }
    }

    #[inline(always)]
    fn load(&mut self, row: Row<'_>, is_sparse: bool) {
        self.cols.clear();
        if !is_sparse {
            return row.spread(self.op.shift, &mut self.x[..self.op.cols]);
        }
        for ((col, value), x) in row.entries().zip(&mut self.x) {
            *x = value - self.op.shift.map_or(0.0, |shift| shift[col]);
            self.cols.push(col as u32);
        }
        self.cols.extend((self.op.cols..self.x.len()).map(|col| col as u32));
    }

    #[inline(always)]
    fn find_margins(&mut self, stored: usize) {
        let (x, width) = (&self.x[..=stored], self.factors.len());
        if width == 1 && self.cols.is_empty() {
            self.factors[0] = dot(x, self.op.coefficients);
            return;
        }
        self.factors.fill(0.0);
        for (at, x) in x.iter().enumerate() {
            let own = &self.op.coefficients[self.cols.get(at).map_or(at, |&col| col as usize) * width..];
            self.factors.iter_mut().zip(own).for_each(|(margin, coefficient)| *margin += x * coefficient);
        }
    }

    /// Returns the centred response, if z has one.
    #[inline(always)]
    fn find_factors(&mut self, block: &Block<'_>, row: usize, stored: usize) -> Option<f64> {
        let (label, weight) = (block.labels[row], block.weight(row));
        match self.op.statistic {
            Statistic::Gram => {
                self.factors[0] = weight.sqrt();
                return Some(label - self.op.coefficients[0]);
            }
            Statistic::Reweighted => {
                self.find_margins(stored);
                let glm = Glm::new(self.op.parameters());
                let (response, weight) = glm.working(self.factors[0], label, weight, block.baseline(row));
                self.factors[0] = weight.sqrt();
                return Some(response - self.op.coefficients[self.op.cols + 1]);
            }
            Statistic::Curvature(Loss::Logistic) => {
                self.find_margins(stored);
                // √(p·(1 − p)) = e / (1 + e²) with e = exp(−|m|/2).
                let e = (-0.5 * self.factors[0].abs()).exp();
                self.factors[0] = weight.sqrt() * e / (1.0 + e * e);
            }
            Statistic::Curvature(Loss::Softmax { .. }) => {
                self.find_margins(stored);
                let margins = &mut self.factors;
                let largest = margins.iter().copied().fold(f64::NEG_INFINITY, f64::max);
                margins.iter_mut().for_each(|margin| *margin = (*margin - largest).exp());
                let scale = weight.sqrt() / margins.iter().sum::<f64>();
                margins.iter_mut().for_each(|e| *e *= scale);
            }
            _ => self.factors[0] = weight.sqrt(),
        }
        None
    }

    #[inline(always)]
    fn add_to_panel(&mut self) {
        let z = &mut self.panel[self.filled * self.side..][..self.side];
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

    #[inline(always)]
    fn add_pairs(&mut self) {
        let width = self.factors.len();
        for (at, (&down, x)) in self.cols.iter().zip(&self.x).enumerate() {
            for (k, factor) in self.factors.iter().enumerate() {
                let (sums, z) = (&mut self.square[(down as usize * width + k) * self.side..], factor * x);
                for (l, factor) in self.factors.iter().enumerate() {
                    for (&across, x) in self.cols[..at + usize::from(l <= k)].iter().zip(&self.x) {
                        sums[across as usize * width + l] += z * (factor * x);
                    }
                }
            }
        }
    }

    pub fn flush(&mut self) {
        let rows = std::mem::take(&mut self.filled);
        add_square(
            self.square,
            MatRef::from_row_major_slice(&self.panel[..rows * self.side], rows, self.side),
        );
    }
}
