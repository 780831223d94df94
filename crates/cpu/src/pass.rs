//! One thread's share of a reduction, compiled once for each instruction set.

use firesteel_core::{Features, Loss, Op, Precision, Result, Statistic, StoredBlock, zeroed};
use pulp::{Simd, WithSimd};

use crate::curvature::{CurvaturePass, PANEL_ROWS};
use crate::dense::{self, DensePass};
use crate::link::{Link, TILE_ROWS};
use crate::moments;
use crate::reader::{Homes, Reader};
use crate::sparse::{Csr, SparsePass};

pub struct Pass<'a> {
    pub blocks: &'a [StoredBlock],
    pub op: &'a Op<'a>,
}

/// Runs the body for each piece. A closure would be compiled without the pass's instruction set.
macro_rules! each_piece {
    ($blocks:expr, $granule:expr, |$piece:ident| $body:expr) => {{
        let mut reader = Reader::default();
        for homes in $blocks.iter().map(Homes::of) {
            for rows in homes.pieces($granule) {
                let $piece = reader.read(&homes, rows)?;
                $body;
            }
        }
    }};
}

impl WithSimd for Pass<'_> {
    type Output = Result<Vec<f64>>;

    #[inline(always)]
    fn with_simd<S: Simd>(self, simd: S) -> Self::Output {
        let mut result = zeroed(self.op.result_len())?;
        match self.op.statistic {
            Statistic::Moments => {
                each_piece!(self.blocks, TILE_ROWS, |piece| {
                    moments::add(&piece.in_doubles()?, self.op.shift, &mut result)?
                })
            }
            Statistic::Gradient(loss) => self.gradient(simd, loss, &mut result)?,
            Statistic::Curvature(loss) => {
                let mut pass = CurvaturePass::new(self.op, loss, &mut result)?;
                each_piece!(self.blocks, 1, |piece| pass.add(&piece.in_doubles()?));
                pass.flush();
            }
        }
        Ok(result)
    }
}

impl Pass<'_> {
    /// The result, and the coefficients and running sums or the panel.
    pub fn scratch_bytes(op: &Op<'_>) -> usize {
        let working = match op.statistic {
            Statistic::Curvature(_) => PANEL_ROWS * op.coefficients.len(),
            _ => 2 * op.coefficients.len(),
        };
        op.result_len().saturating_add(working).saturating_mul(8)
    }

    #[inline(always)]
    fn gradient<S: Simd>(&self, simd: S, loss: Loss, result: &mut [f64]) -> Result<()> {
        let (slopes, tail) = result.split_at_mut(self.op.cols * self.op.statistic.width());
        let mut link = Link::new(loss, &self.op.coefficients[slopes.len()..])?;
        let has = |sparse| self.blocks.iter().any(|block| block.layout.sparse == sparse);
        let mut dense = has(false).then(|| DensePass::new(self.op)).transpose()?;
        let mut sparse = has(true).then(|| SparsePass::new(self.op)).transpose()?;
        each_piece!(self.blocks, dense::tile_rows(self.op), |piece| {
            let (layout, targets) = (piece.layout, piece.targets);
            match (layout.sparse, layout.precision, &mut dense, &mut sparse) {
                (false, Precision::Double, Some(pass), _) => {
                    pass.add::<S, f64>(simd, targets, piece.stored(), &mut link);
                }
                (false, Precision::Single, Some(pass), _) => {
                    pass.add::<S, f32>(simd, targets, piece.stored(), &mut link);
                }
                (true, _, _, Some(pass)) => {
                    let Features::Sparse { offsets, indices, values } = piece.in_doubles()?.features else {
                        unreachable!("the layout is sparse")
                    };
                    pass.add(simd, targets, Csr { offsets, indices, values }, &mut link);
                }
                _ => unreachable!("each kind of block has its pass"),
            }
        });
        dense.inspect(|pass| pass.add_to(slopes));
        sparse.inspect(|pass| pass.add_to(slopes));
        tail.copy_from_slice(&link.sums);
        Ok(())
    }
}
