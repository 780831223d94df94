//! The operations in plain scalar code, and the self-test that holds a backend to them.

mod clusters;
mod linear;

use firesteel_core::{
    Block, Error, Grouping, Loss, MOMENTS, Metric, Op, Precision, Result, SimpleLoss, Statistic,
};

use crate::sample::{Sample, coefficients};
use crate::{BackendKind, Engine, Ingest, Reading, Spec};

/// A row's stored entries with their columns, shifted.
type Entries = Vec<(usize, f64)>;

fn moments(weight: f64, x: f64) -> [f64; MOMENTS] {
    [f64::from(weight > 0.0), weight, weight * x, weight * x * x]
}

/// Each sum, and the size of its terms, to which its rounding error is proportional.
pub struct Reference {
    pub sums: Vec<f64>,
    sizes: Vec<f64>,
}

impl Reference {
    pub fn of(blocks: &[Block<'_>], op: &Op<'_>) -> Self {
        let mut reference = Self { sums: vec![0.0; op.result_len()], sizes: vec![0.0; op.result_len()] };
        let rows = blocks.iter().flat_map(|block| (0..block.rows()).map(move |row| (block, row)));
        for (place, (block, row)) in rows.enumerate() {
            let shifted = |(col, x): (usize, f64)| (col, x - op.shift.map_or(0.0, |shift| shift[col]));
            let entries = block.row(row).entries().map(shifted).collect();
            match op.statistic {
                Statistic::Groups(..) | Statistic::Distances { .. } | Statistic::Mixture(_) => {
                    reference.add_to_cluster(block, row, place, entries, op);
                }
                _ => reference.add_linear(block, row, entries, op),
            }
        }
        reference
    }

    fn add(&mut self, at: usize, term: f64, size: f64) {
        self.sums[at] += term;
        self.sizes[at] += size.abs();
    }

    /// `z` has the place, the value and the size of each entry.
    fn add_square(&mut self, start: usize, side: usize, weight: f64, z: &[(usize, f64, f64)]) {
        for (index, &(down, x, x_size)) in z.iter().enumerate() {
            for &(across, y, y_size) in &z[..=index] {
                self.add(start + down * side + across, weight * x * y, weight * x_size * y_size);
            }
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

/// Runs each operation on dense and sparse rows, and compares it with the reference.
pub fn self_test(engine: &Engine, kind: BackendKind) -> Result<()> {
    const COLS: usize = 15;
    let samples = [Sample::dense(1, 3000, COLS).weighted(), Sample::sparse(2, 3000, COLS, 8).weighted()];
    let blocks = samples.each_ref().map(Sample::block);
    let table = engine.new_table(Spec::on(kind))?;
    let mut ingest = Ingest::new(table.clone(), Reading::of(0, &blocks[0]))?;
    blocks.iter().try_for_each(|block| ingest.append(block))?;
    ingest.finish(0)?;

    let gradients =
        [Loss::Logistic, Loss::softmax(3), Loss::Simple(SimpleLoss::Huber)].map(Statistic::Gradient);
    let groups =
        [Grouping::LabelSums, Grouping::Nearest(Metric::Euclidean)].map(|by| Statistic::Groups(by, 2));
    let others = [
        Statistic::Moments,
        Statistic::Curvature(Loss::Logistic),
        Statistic::Reweighted,
        Statistic::Mixture(2),
    ];
    for statistic in [&others[..], &gradients, &groups].concat() {
        let coefficients = coefficients(statistic, COLS);
        let op = Op::new(statistic, COLS, &coefficients, None)?;
        let checked = Reference::of(&blocks, &op).check(&table.reduce(&[0], &op)?, Precision::Double);
        checked.map_err(|cause| Error::Device(format!("{statistic:?} is wrong: {cause}")))?;
    }
    Ok(())
}
