//! Eigenvalues and eigenvectors of symmetric matrices.

use faer::diag::Diag;
use faer::dyn_stack::MemStack;
use faer::linalg::evd::{ComputeEigenvectors, self_adjoint_evd, self_adjoint_evd_scratch};
use faer::{Par, unzip, zip};
use firesteel_core::{Error, Result, zeroed};

use crate::matrix;

/// All eigenvalues, by falling size, and then the vectors of the first `count`.
pub fn eigen(symmetric: &[f64], count: usize) -> Result<Vec<f64>> {
    let symmetric = matrix::square(symmetric)?;
    let side = symmetric.nrows();
    // faer's tolerances are for entries of about 1.
    let unit = symmetric.norm_max().log2().floor().clamp(-1000.0, 1000.0).exp2();
    let mut scaled = matrix::zeros(side)?;
    zip!(&mut scaled, symmetric).for_each(|unzip!(to, from)| *to = from / unit);
    let (mut values, mut vectors) = (Diag::<f64>::zeros(side), matrix::zeros(side)?);
    let wanted =
        self_adjoint_evd_scratch::<f64>(side, ComputeEigenvectors::Yes, Par::Seq, Default::default());
    let mut scratch = matrix::scratch(wanted, side)?;
    let stack = MemStack::new(&mut scratch);
    self_adjoint_evd(
        scaled.as_ref(),
        values.as_mut(),
        Some(vectors.as_mut()),
        Par::Seq,
        stack,
        Default::default(),
    )
    .map_err(|_| Error::Unsupported("the eigenvalues did not converge".into()))?;

    let mut order: Vec<usize> = (0..side).collect();
    order.sort_by(|&a, &b| values[b].abs().total_cmp(&values[a].abs()));
    let mut result = zeroed(side * (1 + count.min(side)))?;
    let (sorted, columns) = result.split_at_mut(side);
    sorted.iter_mut().zip(&order).for_each(|(value, &at)| *value = values[at] * unit);
    columns
        .chunks_exact_mut(side)
        .zip(order)
        .for_each(|(column, at)| column.copy_from_slice(vectors.col_as_slice(at)));
    Ok(result)
}
