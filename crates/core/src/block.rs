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
    /// What a generalised linear model adds to each row's margin. Only weighted rows have them.
    pub baselines: Option<&'a [f64]>,
}

/// The stored entries of one row.
#[derive(Clone, Copy, Debug)]
pub struct Row<'a> {
    /// `None` if it is dense.
    pub indices: Option<&'a [u32]>,
    pub values: &'a [f64],
}

impl Row<'_> {
    /// Each with its column.
    #[inline(always)]
    pub fn entries(self) -> impl Iterator<Item = (usize, f64)> {
        let col = move |at: usize| self.indices.map_or(at, |indices| indices[at] as usize);
        self.values.iter().enumerate().map(move |(at, &value)| (col(at), value))
    }

    /// Fills `dense`, with `shift` taken from the stored entries.
    #[inline(always)]
    pub fn spread(self, shift: Option<&[f64]>, dense: &mut [f64]) {
        match (self.indices, shift) {
            (None, None) => dense.copy_from_slice(self.values),
            (None, Some(shift)) => {
                dense.iter_mut().zip(self.values).zip(shift).for_each(|((to, x), shift)| *to = x - shift);
            }
            (Some(_), _) => {
                dense.fill(0.0);
                self.entries().for_each(|(col, x)| dense[col] = x - shift.map_or(0.0, |shift| shift[col]));
            }
        }
    }
}

impl<'a> Block<'a> {
    pub fn rows(&self) -> usize {
        self.labels.len()
    }

    pub fn weight(&self, row: usize) -> f64 {
        self.weights.map_or(1.0, |weights| weights[row])
    }

    pub fn baseline(&self, row: usize) -> f64 {
        self.baselines.map_or(0.0, |baselines| baselines[row])
    }

    /// The labels, and the weights and baselines if there are any.
    pub fn targets(&self) -> impl Iterator<Item = &'a [f64]> + use<'a> {
        [Some(self.labels), self.weights, self.baselines].into_iter().map_while(|column| column)
    }

    #[inline(always)]
    pub fn row(&self, row: usize) -> Row<'a> {
        match self.features {
            Features::Dense(values) => Row { indices: None, values: &values[row * self.cols..][..self.cols] },
            Features::Sparse { offsets, indices, values } => {
                let own = offsets[row] as usize..offsets[row + 1] as usize;
                Row { indices: Some(&indices[own.clone()]), values: &values[own] }
            }
        }
    }

    pub fn values(&self) -> &'a [f64] {
        match self.features {
            Features::Dense(values) | Features::Sparse { values, .. } => values,
        }
    }
}
