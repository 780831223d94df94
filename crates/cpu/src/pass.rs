//! One thread's share of a reduction, compiled once for each instruction set.

use firesteel_core::{Features, Loss, Op, Result, Statistic, zeroed};
use pulp::{Simd, WithSimd};

use crate::dense::DensePass;
use crate::link::Link;
use crate::moments;
use crate::sparse::{Csr, SparsePass};
use crate::store::HostBlock;

pub struct Pass<'a> {
    pub blocks: &'a [&'a HostBlock],
    pub op: &'a Op<'a>,
}

impl WithSimd for Pass<'_> {
    type Output = Result<Vec<f64>>;

    #[inline(always)]
    fn with_simd<S: Simd>(self, simd: S) -> Self::Output {
        let mut result = zeroed(self.op.result_len())?;
        match self.op.statistic {
            Statistic::Moments => {
                for block in self.blocks {
                    moments::add(&block.view(), self.op.shift, &mut result)?;
                }
            }
            Statistic::Gradient(loss) => self.gradient(simd, loss, &mut result)?,
        }
        Ok(result)
    }
}

impl Pass<'_> {
    #[inline(always)]
    fn gradient<S: Simd>(&self, simd: S, loss: Loss, result: &mut [f64]) -> Result<()> {
        let (slopes, tail) = result.split_at_mut(self.op.cols * self.op.statistic.width());
        let mut link = Link::new(loss, &self.op.coefficients[slopes.len()..])?;
        let has = |sparse| self.blocks.iter().any(|block| block.layout().sparse == sparse);
        let mut dense = has(false).then(|| DensePass::new(self.op)).transpose()?;
        let mut sparse = has(true).then(|| SparsePass::new(self.op)).transpose()?;
        for stored in self.blocks {
            let block = stored.view();
            match (block.features, &mut dense, &mut sparse) {
                (Features::Dense(_), Some(pass), _) => {
                    pass.add(simd, &block, stored.padded_values(), &mut link)
                }
                (Features::Sparse { offsets, indices, values }, _, Some(pass)) => {
                    pass.add(simd, &block, Csr { offsets, indices, values }, &mut link);
                }
                _ => unreachable!("each kind of block has its pass"),
            }
        }
        dense.inspect(|pass| pass.add_to(slopes));
        sparse.inspect(|pass| pass.add_to(slopes));
        tail.copy_from_slice(&link.sums);
        Ok(())
    }
}
