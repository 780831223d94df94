//! The Hessian: packed by a worker from `Statistic::Curvature`, and unpacked on the driver.

use faer::Mat;
use firesteel_core::Loss;

use crate::Problem;

/// Appends the lower triangle of the Hessian of Σ w·ℓ by the solver's variables, row by row.
pub fn pack(problem: &Problem, gram: &[f64], reply: &mut Vec<f64>) {
    let (cols, width) = (problem.cols, problem.width());
    let side = (cols + 1) * width;
    let gram = |a: usize, b: usize| gram[a.max(b) * side + a.min(b)];
    // ∂²/∂Bᵢₖ∂Bⱼₗ. The softmax has −pₖpₗ off the diagonal and pₖ(1 − pₖ) on it. That is summed here as
    // Σ pₖpₘ over m ≠ k, since pₖ − pₖ² cancels where the model is sure of a row.
    let raw = |i: usize, k: usize, j: usize, l: usize| match problem.loss {
        Loss::Logistic | Loss::Simple(_) => gram(i, j),
        Loss::Softmax { .. } if k != l => -gram(i * width + k, j * width + l),
        Loss::Softmax { .. } => {
            (0..width).filter(|&m| m != k).map(|m| gram(i * width + k, j * width + m)).sum()
        }
    };
    // The intercepts are the last column, all ones, which is neither scaled nor centred.
    let scale = |col: usize| problem.scale.get(col).copied().unwrap_or(1.0);
    let offset = |col: usize| problem.offset.get(col).copied().unwrap_or(0.0);
    for row in 0..problem.variables() {
        let (i, k) = (row / width, row % width);
        let centred = |j: usize, l: usize| raw(i, k, j, l) - offset(i) * raw(cols, k, j, l);
        let with_ones: Vec<f64> = (0..width).map(|l| centred(cols, l)).collect();
        let places = (0..=i).flat_map(|j| (0..width).map(move |l| (j, l))).take(row + 1);
        reply.extend(places.map(|(j, l)| scale(i) * (centred(j, l) - offset(j) * with_ones[l]) * scale(j)));
    }
}

/// The full Hessian of the objective's smooth part.
pub fn unpack(problem: &Problem, packed: &[f64]) -> Mat<f64> {
    let ridge = problem.per_variable(&problem.ridge);
    let mut hessian = Mat::zeros(ridge.len(), ridge.len());
    for (i, ridge) in ridge.iter().enumerate() {
        for (j, sum) in packed[i * (i + 1) / 2..][..=i].iter().enumerate() {
            let entry = sum / problem.total_weight;
            (hessian[(i, j)], hessian[(j, i)]) = (entry, entry);
        }
        hessian[(i, i)] += ridge;
    }
    hessian
}
