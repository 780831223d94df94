//! The operations in plain scalar code, and the self-test that holds a backend to them.

use firesteel_core::{
    Block, Error, Features, LN_SMALLEST_PROBABILITY, Loss, Op, Precision, Result, Statistic,
};

use crate::sample::{Sample, numbers};
use crate::{BackendKind, Engine, Ingest, Reading, Spec};

/// Each sum, and the size of its terms, to which its rounding error is proportional.
pub struct Reference {
    pub sums: Vec<f64>,
    sizes: Vec<f64>,
}

impl Reference {
    pub fn of(blocks: &[Block<'_>], op: &Op<'_>) -> Self {
        let mut reference = Self { sums: vec![0.0; op.result_len()], sizes: vec![0.0; op.result_len()] };
        for block in blocks {
            (0..block.rows()).for_each(|row| reference.add_row(block, row, op));
        }
        reference
    }

    fn add(&mut self, at: usize, term: f64, size: f64) {
        self.sums[at] += term;
        self.sizes[at] += size.abs();
    }

    fn add_row(&mut self, block: &Block<'_>, row: usize, op: &Op<'_>) {
        let (weight, width) = (block.weight(row), op.statistic.width());
        let mut entries = entries(block, row);
        entries.iter_mut().for_each(|(col, x)| *x -= op.shift.map_or(0.0, |shift| shift[*col]));
        match op.statistic {
            Statistic::Moments => {
                for (col, x) in entries {
                    let terms = [f64::from(weight > 0.0), weight, weight * x, weight * x * x];
                    terms.into_iter().enumerate().for_each(|(k, term)| self.add(col * width + k, term, term));
                }
            }
            Statistic::Gradient(loss) if weight > 0.0 => {
                entries.push((op.cols, 1.0));
                let (value, slopes) = loss_at(loss, margins(&entries, op), Some(block.labels[row]));
                for (col, x) in entries {
                    for (k, slope) in slopes.iter().enumerate() {
                        self.add(col * width + k, weight * slope * x, weight * x);
                    }
                }
                self.add(op.result_len() - 1, weight * value, weight * (1.0 + value));
            }
            Statistic::Curvature(loss) if weight > 0.0 => {
                entries.push((op.cols, 1.0));
                let (_, p) = loss_at(loss, margins(&entries, op), None);
                let factors = if loss == Loss::Logistic { vec![(p[0] * (1.0 - p[0])).sqrt()] } else { p };
                let (count, side) = (factors.len(), (op.cols + 1) * factors.len());
                let z: Vec<_> = entries
                    .iter()
                    .flat_map(|&(col, x)| (0..count).map(move |f| (col * count + f, x, f)))
                    .collect();
                for (index, &(down, x, f)) in z.iter().enumerate() {
                    for &(across, y, g) in &z[..=index] {
                        self.add(
                            down * side + across,
                            weight * factors[f] * x * factors[g] * y,
                            weight * x * y,
                        );
                    }
                }
            }
            Statistic::Gradient(_) | Statistic::Curvature(_) => {}
        }
    }

    /// The first of `sums` that rounding cannot explain.
    pub fn check(&self, sums: &[f64], precision: Precision) -> std::result::Result<(), String> {
        let tolerance = if precision == Precision::Single { 2e-6 } else { 1e-12 };
        if sums.len() != self.sums.len() {
            return Err(format!("{} sums instead of {}", sums.len(), self.sums.len()));
        }
        let agrees = |at: usize| {
            let (found, expected) = (sums[at], self.sums[at]);
            found == expected
                || (expected.is_finite() && (found - expected).abs() <= tolerance * self.sizes[at])
        };
        let wrong = (0..sums.len()).find(|&at| !agrees(at));
        wrong.map_or(Ok(()), |at| Err(format!("sum {at} is {} instead of {}", sums[at], self.sums[at])))
    }
}

fn entries(block: &Block<'_>, row: usize) -> Vec<(usize, f64)> {
    match block.features {
        Features::Dense(values) => {
            values[row * block.cols..][..block.cols].iter().copied().enumerate().collect()
        }
        Features::Sparse { offsets, indices, values } => (offsets[row] as usize..offsets[row + 1] as usize)
            .map(|at| (indices[at] as usize, values[at]))
            .collect(),
    }
}

fn margins(entries: &[(usize, f64)], op: &Op<'_>) -> Vec<f64> {
    let width = op.statistic.width();
    (0..width).map(|k| entries.iter().map(|(col, x)| x * op.coefficients[col * width + k]).sum()).collect()
}

/// ℓ and ∂ℓ/∂m, which without a label are the probabilities. The logistic loss is the softmax of the margins (0, m).
fn loss_at(loss: Loss, mut margins: Vec<f64>, label: Option<f64>) -> (f64, Vec<f64>) {
    let fixed = usize::from(loss == Loss::Logistic);
    margins.splice(..0, vec![0.0; fixed]);
    let largest = margins.iter().copied().fold(f64::NEG_INFINITY, f64::max);
    let total: f64 = margins.iter().map(|margin| (margin - largest).exp()).sum();
    let slope = |k: usize| (margins[k] - largest).exp() / total - f64::from(Some(k as f64) == label);
    let value = total.ln() + (largest - margins[label.unwrap_or(0.0) as usize]);
    let underflows = loss != Loss::Logistic && -value < LN_SMALLEST_PROBABILITY;
    (if underflows { f64::INFINITY } else { value }, (fixed..margins.len()).map(slope).collect())
}

/// Runs each operation on dense and sparse rows, and compares it with the reference.
pub fn self_test(engine: &Engine, kind: BackendKind) -> Result<()> {
    const COLS: usize = 15;
    let samples = [Sample::dense(1, 3000, COLS).weighted(), Sample::sparse(2, 3000, COLS, 8).weighted()];
    let blocks = samples.each_ref().map(Sample::block);
    let table = engine.new_table(Spec::on(kind))?;
    let mut ingest = Ingest::new(table.clone(), Reading::of(0, &blocks[0]))?;
    blocks.iter().try_for_each(|block| ingest.append(block))?;
    ingest.finish(0)?;

    let gradients = [Loss::Logistic, Loss::Softmax { classes: 3 }].map(Statistic::Gradient);
    for statistic in [Statistic::Moments, Statistic::Curvature(Loss::Logistic)].into_iter().chain(gradients) {
        let coefficients = numbers(3, statistic.coefficient_count(COLS), 1.0);
        let op = Op::new(statistic, COLS, &coefficients, None)?;
        let checked = Reference::of(&blocks, &op).check(&table.reduce(&[0], &op)?, Precision::Double);
        checked.map_err(|cause| Error::Device(format!("{statistic:?} is wrong: {cause}")))?;
    }
    Ok(())
}
