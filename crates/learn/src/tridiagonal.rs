//! Single eigenvectors of a symmetric tridiagonal matrix T, by inverse iteration.

use crate::random::{Congruential, Draws};
use crate::vector::{add_scaled, dot, norm, rescale};

const ITERATIONS: usize = 3;

pub struct Tridiagonal {
    pub diagonal: Vec<f64>,
    /// It ends with a 0, and so is as long.
    pub below: Vec<f64>,
}

impl Tridiagonal {
    /// Orthonormal vectors of these eigenvalues, one after another. `None` if one is not sure to have twelve digits.
    pub fn vectors(&self, values: &[f64]) -> Option<Vec<f64>> {
        let (side, mut draws, mut found) = (self.diagonal.len(), Congruential::new(0), Vec::new());
        for &value in values {
            let mut x: Vec<f64> = (0..side).map(|_| draws.uniform() - 0.5).collect();
            for _ in 0..ITERATIONS {
                self.solve(value, &mut x);
                // Equal values lead to one vector. What is left beside it is small, so it is cleared twice.
                for earlier in found.chunks_exact(side).chain(found.chunks_exact(side)) {
                    let share = dot(&x, earlier);
                    add_scaled(&mut x, -share, earlier);
                }
                let length = norm(&x);
                rescale(&mut x, 1.0 / length);
            }
            let is_sound = (norm(&x) - 1.0).abs() < 1e-12 && self.residual(value, &x) < 1e-12 * value.abs();
            found.extend(is_sound.then_some(x)?);
        }
        Some(found)
    }

    /// ‖(T − value)·x‖.
    fn residual(&self, value: f64, x: &[f64]) -> f64 {
        let mut product: Vec<f64> = self.diagonal.iter().zip(x).map(|(d, x)| (d - value) * x).collect();
        for at in 1..x.len() {
            product[at] += self.below[at - 1] * x[at - 1];
            product[at - 1] += self.below[at - 1] * x[at];
        }
        norm(&product)
    }

    /// x becomes (T − value)⁻¹·x, by elimination with row exchanges. A pivot that is all rounding is raised.
    fn solve(&self, value: f64, x: &mut [f64]) {
        let least = f64::EPSILON * value.abs();
        let raised =
            |[pivot, second, third]: [f64; 3]| [pivot.abs().max(least).copysign(pivot), second, third];
        let (mut upper, mut row) = (Vec::new(), [self.diagonal[0] - value, self.below[0], 0.0]);
        for at in 1..x.len() {
            let mut next = [self.below[at - 1], self.diagonal[at] - value, self.below[at]];
            if next[0].abs() > row[0].abs() {
                std::mem::swap(&mut row, &mut next);
                x.swap(at - 1, at);
            }
            let kept = raised(row);
            let factor = next[0] / kept[0];
            x[at] -= factor * x[at - 1];
            row = [next[1] - factor * kept[1], next[2] - factor * kept[2], 0.0];
            upper.push(kept);
        }
        upper.push(raised(row));
        let mut later = [0.0; 2];
        for (x, row) in x.iter_mut().zip(upper).rev() {
            *x = (*x - row[1] * later[0] - row[2] * later[1]) / row[0];
            later = [*x, later[0]];
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_an_eigenvalue_gets_a_vector() {
        let matrix = Tridiagonal { diagonal: vec![2.0; 3], below: vec![1.0, 1.0, 0.0] };
        let found = matrix.vectors(&[2.0]).unwrap();
        assert!(
            (found[0].abs() - 0.5f64.sqrt()).abs().max(found[1].abs()).max((found[0] + found[2]).abs())
                < 1e-15
        );
        for values in [&[2.001][..], &[2.0, 2.0], &[0.0], &[f64::NAN]] {
            assert_eq!(matrix.vectors(values), None, "{values:?}");
        }
    }
}
