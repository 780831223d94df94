//! Moments, gradients and the squares of linear models.

use firesteel_core::{Block, Glm, LN_SMALLEST_PROBABILITY, Loss, Op, Statistic};

use super::{Entries, Reference, moments};

impl Reference {
    pub(super) fn add_linear(&mut self, block: &Block<'_>, row: usize, mut entries: Entries, op: &Op<'_>) {
        let (label, weight, width) = (block.labels[row], block.weight(row), op.statistic.width());
        if op.statistic == Statistic::Moments {
            for (col, x) in entries {
                moments(weight, x)
                    .into_iter()
                    .enumerate()
                    .for_each(|(k, term)| self.add(col * width + k, term, term));
            }
            return;
        }
        if weight == 0.0 {
            return;
        }
        entries.push((op.cols, 1.0));
        let margin =
            |k: usize| entries.iter().map(|(col, x)| x * op.coefficients[col * width + k]).sum::<f64>();
        let margins = || (0..width).map(margin).collect();
        match op.statistic {
            Statistic::Gradient(loss) => {
                let (slopes, sums) = if let Loss::Simple(loss) = loss {
                    let terms = loss.at(margin(0), label, *op.parameters());
                    (vec![terms.slope], vec![terms.loss, terms.extras[0], terms.extras[1]])
                } else {
                    let (value, slopes) = loss_at(loss, margins(), Some(label));
                    (slopes, vec![value])
                };
                for &(col, x) in &entries {
                    for (k, slope) in slopes.iter().enumerate() {
                        self.add(col * width + k, weight * slope * x, weight * x * slope.abs().max(1.0));
                    }
                }
                for (at, sum) in ((op.cols + 1) * width..).zip(sums) {
                    self.add(at, weight * sum, weight * (1.0 + sum.abs()));
                }
            }
            Statistic::Curvature(loss) => {
                let factors = match loss {
                    Loss::Logistic => {
                        loss_at(loss, margins(), None).1.iter().map(|p| (p * (1.0 - p)).sqrt()).collect()
                    }
                    Loss::Softmax { .. } => loss_at(loss, margins(), None).1,
                    Loss::Simple(_) => vec![1.0],
                };
                let spread = |&(col, x): &(usize, f64)| {
                    factors.iter().enumerate().map(move |(k, f)| (col * width + k, f * x, x))
                };
                self.add_square(
                    0,
                    (op.cols + 1) * width,
                    weight,
                    &entries.iter().flat_map(spread).collect::<Vec<_>>(),
                );
            }
            statistic => {
                let ((response, weight), centre) = if statistic == Statistic::Gram {
                    ((label, weight), op.coefficients[0])
                } else {
                    let working =
                        Glm::new(op.parameters()).working(margin(0), label, weight, block.baseline(row));
                    (working, op.coefficients[op.cols + 1])
                };
                let mut z: Vec<_> = entries.iter().map(|&(col, x)| (col, x, x)).collect();
                z.push((op.cols + 1, response - centre, 1.0 + response.abs()));
                self.add_square(0, op.cols + 2, weight, &z);
            }
        }
    }
}

/// ℓ and ∂ℓ/∂m, which without a label are the probabilities. The logistic loss is the softmax of the margins (0, m).
fn loss_at(loss: Loss, mut margins: Vec<f64>, label: Option<f64>) -> (f64, Vec<f64>) {
    let fixed = usize::from(loss == Loss::Logistic);
    margins.splice(..0, vec![0.0; fixed]);
    let largest = margins.iter().copied().fold(f64::NEG_INFINITY, f64::max);
    let total: f64 = margins.iter().map(|margin| (margin - largest).exp()).sum();
    let slope = |k: usize| (margins[k] - largest).exp() / total - f64::from(Some(k as f64) == label);
    let value = total.ln() + (largest - margins[label.unwrap_or(0.0) as usize]);
    let underflows =
        matches!(loss, Loss::Softmax { underflows: true, .. }) && -value < LN_SMALLEST_PROBABILITY;
    (if underflows { f64::INFINITY } else { value }, (fixed..margins.len()).map(slope).collect())
}
