//! Sparse matrices in host memory, where patterns are built: a device only computes on patterns that exist.

use std::ops::Range;

use firesteel_core::{Error, Result, on_threads, zeroed};
use rayon::prelude::*;

use crate::region::{Region, Shape, flipped, in_words};

/// Each row's indices ascend.
#[derive(Clone, Debug, PartialEq)]
pub struct Csr {
    pub shape: Shape,
    pub offsets: Vec<u64>,
    pub indices: Vec<u32>,
    pub values: Vec<f64>,
}

impl Csr {
    /// It has no rows yet.
    fn of_width(cols: usize) -> Self {
        Self { shape: [0, cols], offsets: vec![0], indices: Vec::new(), values: Vec::new() }
    }

    fn push_row(&mut self, entries: impl IntoIterator<Item = (usize, f64)>) {
        for (col, value) in entries {
            self.indices.push(col as u32);
            self.values.push(value);
        }
        self.offsets.push(self.values.len() as u64);
        self.shape[0] += 1;
    }

    /// Checks a user's arrays. Rows are sorted, and entries in one place are added.
    pub fn checked(shape: Shape, offsets: Vec<u64>, indices: Vec<u32>, values: Vec<f64>) -> Result<Self> {
        let fault = |what: String| {
            Err(Error::BadInput(format!("a sparse matrix of shape {} {what}", in_words(shape))))
        };
        let has_rows = offsets.len() == shape[0] + 1 && offsets[0] == 0 && offsets.is_sorted();
        if !has_rows || offsets[shape[0]] != values.len() as u64 || indices.len() != values.len() {
            return fault("has offsets that do not match its entries".into());
        }
        if let Some(&index) = indices.iter().find(|&&index| index as usize >= shape[1]) {
            return fault(format!("has the index {}", index as i32));
        }
        let given = Self { shape, offsets, indices, values };
        if (0..shape[0]).all(|row| given.indices[given.span(row)].is_sorted_by(|a, b| a < b)) {
            return Ok(given);
        }
        let (mut sorted, mut entries) = (Self::of_width(shape[1]), Vec::new());
        for row in 0..shape[0] {
            entries.extend(given.row(row));
            sorted.push_sums(&mut entries);
        }
        Ok(sorted)
    }

    /// Takes the entries of the next row in any order.
    fn push_sums(&mut self, entries: &mut Vec<(usize, f64)>) {
        entries.sort_by_key(|entry| entry.0);
        self.push_row(
            entries.chunk_by(|a, b| a.0 == b.0).map(|run| (run[0].0, run.iter().map(|entry| entry.1).sum())),
        );
        entries.clear();
    }

    pub fn of_dense(shape: Shape, values: &[f64]) -> Self {
        let mut csr = Self::of_width(shape[1]);
        for row in 0..shape[0] {
            csr.push_row(
                values[row * shape[1]..][..shape[1]]
                    .iter()
                    .copied()
                    .enumerate()
                    .filter(|entry| entry.1 != 0.0),
            );
        }
        csr
    }

    /// One entry in each row.
    pub fn of_singles(cols: usize, entries: impl IntoIterator<Item = (usize, f64)>) -> Self {
        let mut csr = Self::of_width(cols);
        entries.into_iter().for_each(|entry| csr.push_row([entry]));
        csr
    }

    pub fn span(&self, row: usize) -> Range<usize> {
        self.offsets[row] as usize..self.offsets[row + 1] as usize
    }

    pub fn row(&self, row: usize) -> impl Iterator<Item = (usize, f64)> {
        self.indices[self.span(row)]
            .iter()
            .zip(&self.values[self.span(row)])
            .map(|(&col, &x)| (col as usize, x))
    }

    pub fn entries(&self) -> impl Iterator<Item = ([usize; 2], f64)> {
        (0..self.shape[0]).flat_map(|row| self.row(row).map(move |(col, value)| ([row, col], value)))
    }

    /// Stored zeros are left out.
    pub fn cut(&self, region: Region) -> Self {
        let (mut part, cols) = (Self::of_width(region.shape[1]), region.span(1));
        for row in region.span(0) {
            let inside = self.row(row).filter(|(col, value)| cols.contains(col) && *value != 0.0);
            part.push_row(inside.map(|(col, value)| (col - cols.start, value)));
        }
        part
    }

    /// `entries` runs twice, and gives the entries of each row in order.
    fn bucketed<I: Iterator<Item = ([usize; 2], f64)>>(
        shape: Shape,
        entries: impl Fn() -> I,
    ) -> Result<Self> {
        if shape[1] > i32::MAX as usize {
            return Err(Error::Unsupported(format!(
                "a sparse matrix of shape {} has too many columns",
                in_words(shape)
            )));
        }
        let mut offsets: Vec<u64> = zeroed(shape[0] + 2)?;
        entries().for_each(|([row, _], _)| offsets[row + 2] += 1);
        (1..offsets.len()).for_each(|at| offsets[at] += offsets[at - 1]);
        let count = offsets[shape[0] + 1] as usize;
        let (mut indices, mut values) = (zeroed(count)?, zeroed(count)?);
        entries().for_each(|([row, col], value)| {
            let at = offsets[row + 1] as usize;
            (indices[at], values[at], offsets[row + 1]) = (col as u32, value, at as u64 + 1);
        });
        offsets.pop();
        Ok(Self { shape, offsets, indices, values })
    }

    pub fn transposed(&self) -> Result<Self> {
        Self::bucketed(flipped(self.shape), || self.entries().map(|(place, value)| (flipped(place), value)))
    }

    /// Parts that do not overlap, each with its origin.
    pub fn assembled(shape: Shape, mut parts: Vec<([usize; 2], Self)>) -> Result<Self> {
        if parts.len() == 1 && parts[0].1.shape == shape {
            return Ok(parts.remove(0).1);
        }
        parts.sort_by_key(|(origin, _)| origin[1]);
        Self::bucketed(shape, || {
            parts.iter().flat_map(|([top, left], part)| {
                part.entries().map(move |([row, col], x)| ([top + row, left + col], x))
            })
        })
    }

    /// Has an entry wherever one of `parts` has.
    pub fn union(shape: Shape, parts: &[&Self]) -> Self {
        let (mut all, mut entries) = (Self::of_width(shape[1]), Vec::new());
        for row in 0..shape[0] {
            entries.extend(parts.iter().flat_map(|part| part.row(row)));
            all.push_sums(&mut entries);
        }
        all
    }

    /// Its values at the entries of `pattern`, which has all of its own.
    pub fn values_on(&self, pattern: &Self) -> Vec<f64> {
        let mut own = self.entries().peekable();
        pattern
            .entries()
            .map(|(place, _)| own.next_if(|entry| entry.0 == place).map_or(0.0, |entry| entry.1))
            .collect()
    }

    /// The multiplications that its product with `right` takes.
    pub fn pairs_with(&self, right: &Self) -> usize {
        self.indices.iter().map(|&inner| right.span(inner as usize).len()).sum()
    }

    /// Gustavson's product, in bands of rows.
    pub fn times(&self, right: &Self, threads: usize) -> Result<Self> {
        let ([rows, cols], bands) = ([self.shape[0], right.shape[1]], 4 * threads);
        // Sums in a full row pay only if it is not much longer than all the work.
        let is_narrow = cols <= self.pairs_with(right) / bands;
        let band = |index: usize| {
            let (mut product, first) = (Self::of_width(cols), rows * index / bands);
            let mut sums: Vec<Option<f64>> = vec![None; if is_narrow { cols } else { 0 }];
            let (mut touched, mut terms) = (Vec::new(), Vec::new());
            for row in first..rows * (index + 1) / bands {
                let all =
                    self.row(row).flat_map(|(inner, x)| right.row(inner).map(move |(col, y)| (col, x * y)));
                if is_narrow {
                    all.for_each(|(col, term)| {
                        *sums[col].get_or_insert_with(|| {
                            touched.push(col);
                            0.0
                        }) += term
                    });
                    touched.sort_unstable();
                    product.push_row(touched.drain(..).filter_map(|col| Some((col, sums[col].take()?))));
                } else {
                    terms.extend(all);
                    product.push_sums(&mut terms);
                }
            }
            ([first, 0], product)
        };
        Self::assembled(
            [rows, cols],
            on_threads(threads, || Ok((0..bands).into_par_iter().map(band).collect()))?,
        )
    }
}
