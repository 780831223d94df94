//! Seeded rows and coefficients, for the self-test and the backends' tests.

use fastrand::Rng;
use firesteel_core::{Block, Features, Loss, Metric, SimpleLoss, Statistic};

#[derive(Clone)]
pub struct Sample {
    pub cols: usize,
    pub values: Vec<f64>,
    /// Offsets and indices, if sparse.
    pub csr: Option<(Vec<u64>, Vec<u32>)>,
    pub labels: Vec<f64>,
    pub weights: Option<Vec<f64>>,
    pub baselines: Option<Vec<f64>>,
}

/// Uniform in (−scale, scale).
pub fn numbers(seed: u64, len: usize, scale: f64) -> Vec<f64> {
    let mut rng = Rng::with_seed(seed);
    (0..len).map(|_| (2.0 * rng.f64() - 1.0) * scale).collect()
}

/// Some that suit the statistic, for labels that are classes.
pub fn coefficients(statistic: Statistic, cols: usize) -> Vec<f64> {
    let (count, width) = (statistic.coefficient_count(cols), statistic.width());
    let mut values = numbers(5, count, 3.0 / (cols as f64).sqrt());
    match statistic {
        Statistic::Gradient(Loss::Simple(SimpleLoss::Huber)) => {
            values[cols + 1..].copy_from_slice(&[0.7, 1.35])
        }
        Statistic::Gradient(Loss::Simple(SimpleLoss::Survival)) => {
            values[cols + 1..].copy_from_slice(&[3.0, 3f64.ln()])
        }
        // Poisson, with its logarithm.
        Statistic::Reweighted => values[cols + 2..].copy_from_slice(&[1.0, 0.0, 0.0, 0.0]),
        _ if statistic.metric().is_some() => {
            let (centres, norms) = values.split_at_mut(width * cols);
            for (centre, norm) in centres.chunks_mut(cols).zip(norms) {
                *norm = centre.iter().map(|c| c * c).sum();
                if statistic.metric() == Some(Metric::Cosine) {
                    centre.iter_mut().for_each(|c| *c /= norm.sqrt());
                    *norm = 1.0;
                }
            }
        }
        Statistic::Groups(..) => (0..width).for_each(|class| values[class] = class as f64),
        Statistic::Mixture(_) => {
            for component in values.chunks_mut(count / width) {
                component.iter_mut().for_each(|value| *value /= (cols as f64).sqrt());
                component[count / width - 1] = 1.0 / width as f64;
            }
        }
        _ => {}
    }
    values
}

impl Sample {
    pub fn dense(seed: u64, rows: usize, cols: usize) -> Self {
        let values = numbers(seed, rows * cols, 1.0);
        Self { cols, values, csr: None, labels: vec![0.0; rows], weights: None, baselines: None }
            .with_classes(2)
    }

    /// Rows of up to `most` entries, some of none. Low columns are far more common than high ones.
    pub fn sparse(seed: u64, rows: usize, cols: usize, most: usize) -> Self {
        let mut rng = Rng::with_seed(seed);
        let (mut offsets, mut indices) = (vec![0], Vec::new());
        for _ in 0..rows {
            let draws = rng.usize(0..=most);
            let mut row: Vec<u32> =
                (0..draws).map(|_| (cols as f64 + 1.0).powf(rng.f64()) as u32 - 1).collect();
            row.sort_unstable();
            row.dedup();
            indices.extend(row);
            offsets.push(indices.len() as u64);
        }
        let values = numbers(seed + 1, indices.len(), 1.0);
        Self {
            cols,
            values,
            csr: Some((offsets, indices)),
            labels: vec![0.0; rows],
            weights: None,
            baselines: None,
        }
        .with_classes(2)
    }

    pub fn with_classes(mut self, classes: usize) -> Self {
        let mut rng = Rng::with_seed((self.values.len() + classes) as u64);
        self.labels.fill_with(|| rng.usize(0..classes) as f64);
        self
    }

    /// A fifth of the weights are zero.
    pub fn weighted(mut self) -> Self {
        let draws = numbers(self.labels.len() as u64, self.labels.len(), 2.5);
        self.weights = Some(draws.into_iter().map(|draw| (draw + 1.5).max(0.0)).collect());
        self
    }

    pub fn block(&self) -> Block<'_> {
        let features = match &self.csr {
            None => Features::Dense(&self.values),
            Some((offsets, indices)) => Features::Sparse { offsets, indices, values: &self.values },
        };
        let (weights, baselines) = (self.weights.as_deref(), self.baselines.as_deref());
        Block { cols: self.cols, features, labels: &self.labels, weights, baselines }
    }
}
