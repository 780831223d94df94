//! Eigenvalues and eigenvectors of symmetric matrices.

use faer::diag::{DiagMut, DiagRef};
use faer::dyn_stack::MemStack;
use faer::linalg::evd::tridiag::tridiag_in_place;
use faer::linalg::evd::{ComputeEigenvectors, self_adjoint_evd_scratch, tridiagonal_self_adjoint_evd};
use faer::linalg::householder::apply_block_householder_sequence_on_the_left_in_place_with_conj as reflect;
use faer::linalg::qr::no_pivoting::factor::recommended_block_size;
use faer::{Conj, Mat, MatMut, MatRef, Par, unzip, zip};
use firesteel_core::{Error, Result, zeroed};

use crate::matrix;
use crate::tridiagonal::Tridiagonal;

/// Up to this share of the vectors, finding each one beats finding all.
const FEW: usize = 16;

/// All eigenvalues, by falling size, and then the vectors of the first `count`.
pub fn eigen(symmetric: &[f64], count: usize, cores: usize) -> Result<Vec<f64>> {
    let symmetric = matrix::square(symmetric)?;
    matrix::on_cores(symmetric.nrows(), cores, |par| decompose(symmetric, count.min(symmetric.nrows()), par))
}

/// A = Q·T·Qᵀ with a tridiagonal T, and Q is applied to the wanted vectors alone.
fn decompose(symmetric: MatRef<'_, f64>, count: usize, par: Par) -> Result<Vec<f64>> {
    let side = symmetric.nrows();
    // faer's tolerances are for entries of about 1.
    let unit = symmetric.norm_max().log2().floor().clamp(-1000.0, 1000.0).exp2();
    let mut reduced = matrix::zeros(side)?;
    zip!(&mut reduced, symmetric).for_each(|unzip!(to, from)| *to = from / unit);
    let wanted = self_adjoint_evd_scratch::<f64>(side, ComputeEigenvectors::Yes, par, Default::default());
    let mut scratch = matrix::scratch(wanted, side)?;
    let stack = MemStack::new(&mut scratch);
    let mut factors = Mat::zeros(recommended_block_size::<f64>(side, side), side - 1);
    tridiag_in_place(reduced.as_mut(), factors.as_mut(), par, stack, Default::default());
    let tridiagonal = Tridiagonal {
        diagonal: (0..side).map(|at| reduced[(at, at)]).collect(),
        below: (1..side).map(|at| reduced[(at, at - 1)]).chain([0.0]).collect(),
    };

    let mut result = zeroed(side * (1 + count))?;
    let (values, columns) = result.split_at_mut(side);
    let mut few = None;
    if count <= side / FEW {
        spectrum(&tridiagonal, values, None, par, stack)?;
        few = tridiagonal.vectors(&values[..count]);
    }
    if let Some(vectors) = few {
        columns.copy_from_slice(&vectors);
    } else {
        let mut vectors = matrix::zeros(side)?;
        let order = spectrum(&tridiagonal, values, Some(vectors.as_mut()), par, stack)?;
        for (column, at) in columns.chunks_exact_mut(side).zip(order) {
            column.copy_from_slice(vectors.col_as_slice(at));
        }
    }
    values.iter_mut().for_each(|value| *value *= unit);
    let lower = MatMut::from_column_major_slice_mut(columns, side, count).subrows_mut(1, side - 1);
    reflect(
        reduced.as_ref().submatrix(1, 0, side - 1, side - 1),
        factors.as_ref(),
        Conj::No,
        lower,
        par,
        stack,
    );
    Ok(result)
}

/// Fills `values`, by falling size, and returns the column of `vectors` that each has.
fn spectrum(
    matrix: &Tridiagonal,
    values: &mut [f64],
    vectors: Option<MatMut<'_, f64>>,
    par: Par,
    stack: &mut MemStack,
) -> Result<Vec<usize>> {
    let mut found = vec![0.0; values.len()];
    let (diagonal, below) = (DiagRef::from_slice(&matrix.diagonal), DiagRef::from_slice(&matrix.below));
    let into = DiagMut::from_slice_mut(&mut found);
    tridiagonal_self_adjoint_evd(diagonal, below, into, vectors, par, stack, Default::default())
        .map_err(|_| Error::Unsupported("the eigenvalues did not converge".into()))?;
    let mut order: Vec<usize> = (0..found.len()).collect();
    order.sort_by(|&a, &b| found[b].abs().total_cmp(&found[a].abs()));
    values.iter_mut().zip(&order).for_each(|(value, &at)| *value = found[at]);
    Ok(order)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::random::{Congruential, Draws};

    #[test]
    fn few_vectors_and_all_are_orthonormal_whatever_the_spectrum() {
        let spectra: [fn(usize) -> f64; 6] = [
            |at| 1.0 / (1 + at) as f64,
            |at| if at < 3 { 5e100 } else { 1e100 },
            |at| 1.0 - 1e-13 * at as f64,
            |at| 1e-4f64.powi(at as i32),
            |at| f64::from(at < 2),
            |_| 0.0,
        ];
        let mut draws = Congruential::new(1);
        for (side, count) in [(1, 1), (2, 1), (64, 4), (64, 64), (200, 12), (200, 13)] {
            for (spectrum, length) in spectra.iter().flat_map(|own| [(own, 0.0), (own, 2.0)]) {
                // A reflection, or the identity.
                let v = Mat::from_fn(side, 1, |_, _| draws.uniform());
                let q =
                    Mat::<f64>::identity(side, side) - &v * v.transpose() * (length / v.squared_norm_l2());
                let a = &q * Mat::from_fn(side, side, |i, j| spectrum(i) * q[(i, j)]);
                let flat: Vec<f64> = (0..side).flat_map(|col| a.col_as_slice(col)).copied().collect();
                let (found, slack) = (eigen(&flat, count, 1).unwrap(), 1e-12 * spectrum(0));
                assert!((0..side).all(|at| (found[at] - spectrum(at)).abs() <= slack));
                let x = MatRef::from_column_major_slice(&found[side..], side, count);
                let stretched = Mat::from_fn(side, count, |i, j| x[(i, j)] * found[j]);
                assert!((&a * x - stretched).norm_l2() <= 4.0 * slack, "{side} {count}");
                assert!((x.transpose() * x - Mat::<f64>::identity(count, count)).norm_l2() < 1e-12);
            }
        }
    }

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
