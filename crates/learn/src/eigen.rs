//! Eigenvalues and eigenvectors of symmetric matrices.

use faer::diag::Diag;
use faer::dyn_stack::MemStack;
use faer::linalg::evd::{ComputeEigenvectors, self_adjoint_evd, self_adjoint_evd_scratch};
use faer::{MatRef, Par, unzip, zip};
use firesteel_core::{Error, Result, zeroed};

use crate::matrix;

/// All eigenvalues, by falling size, and then the vectors of the first `count`.
pub fn eigen(symmetric: &[f64], count: usize, cores: usize) -> Result<Vec<f64>> {
    let symmetric = matrix::square(symmetric)?;
    matrix::on_cores(symmetric.nrows(), cores, |par| decompose(symmetric, count, par))
}

fn decompose(symmetric: MatRef<'_, f64>, count: usize, par: Par) -> Result<Vec<f64>> {
    let side = symmetric.nrows();
    // faer's tolerances are for entries of about 1.
    let unit = symmetric.norm_max().log2().floor().clamp(-1000.0, 1000.0).exp2();
    let mut scaled = matrix::zeros(side)?;
    zip!(&mut scaled, symmetric).for_each(|unzip!(to, from)| *to = from / unit);
    let (mut values, mut vectors) = (Diag::<f64>::zeros(side), matrix::zeros(side)?);
    let wanted = self_adjoint_evd_scratch::<f64>(side, ComputeEigenvectors::Yes, par, Default::default());
    let mut scratch = matrix::scratch(wanted, side)?;
    let stack = MemStack::new(&mut scratch);
    self_adjoint_evd(
        scaled.as_ref(),
        values.as_mut(),
        Some(vectors.as_mut()),
        par,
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

#[cfg(test)]
mod tests {
    use super::*;

    /// The second difference has the eigenvalues 2 + 2·cos(π·k/(n + 1)), and sines for vectors.
    #[test]
    fn any_number_of_cores_finds_the_sines() {
        let side = 400usize;
        let entry = |at: usize| [2.0, 1.0].get((at / side).abs_diff(at % side)).map_or(0.0, |x| *x);
        let (matrix, step) = ((0..side * side).map(entry).collect::<Vec<_>>(), std::f64::consts::PI / 401.0);
        for cores in [1, 3] {
            let found = eigen(&matrix, 1, cores).unwrap();
            for (k, (value, entry)) in (1..).map(f64::from).zip(found[..side].iter().zip(&found[side..])) {
                assert!((value - 2.0 - 2.0 * (step * k).cos()).abs() < 1e-13);
                assert!((entry.abs() - (2.0f64 / 401.0).sqrt() * (step * k).sin()).abs() < 1e-10);
            }
            assert_eq!(found.len(), 2 * side);
        }
    }
}
