#[derive(Clone, Copy, Debug)]
pub enum Features<'a> {
    /// Row-major.
    Dense(&'a [f64]),
    /// CSR: row i owns the entries `offsets[i]..offsets[i + 1]`.
    Sparse { offsets: &'a [u64], indices: &'a [u32], values: &'a [f64] },
}

/// Consecutive rows, borrowed.
#[derive(Clone, Copy, Debug)]
pub struct Block<'a> {
    pub cols: usize,
    pub features: Features<'a>,
    pub labels: &'a [f64],
    /// `None` when every row weighs 1.
    pub weights: Option<&'a [f64]>,
}

impl<'a> Block<'a> {
    pub fn rows(&self) -> usize {
        self.labels.len()
    }

    pub fn weight(&self, row: usize) -> f64 {
        self.weights.map_or(1.0, |weights| weights[row])
    }

    pub fn values(&self) -> &'a [f64] {
        match self.features {
            Features::Dense(values) | Features::Sparse { values, .. } => values,
        }
    }
}
