//! Ranks the centres for one sparse row at a time.

use firesteel_core::{Metric, Result, Row, zeroed};

use crate::vector::add_row;

pub struct SparseRanker {
    metric: Metric,
    /// For each column, its line of `transposed`. The first, of zeros, serves those that no centre uses.
    lines: Vec<u32>,
    transposed: Vec<f64>,
    squares: Vec<f64>,
    products: Vec<f64>,
}

/// And how many there are.
fn lines(centres: &[f64], cols: usize) -> Result<(Vec<u32>, usize)> {
    let (mut lines, mut count) = (zeroed::<u32>(cols)?, 1);
    for centre in centres.chunks_exact(cols) {
        lines.iter_mut().zip(centre).for_each(|(is_used, &c)| *is_used |= u32::from(c != 0.0));
    }
    for line in lines.iter_mut().filter(|line| **line > 0) {
        (*line, count) = (count, count + 1);
    }
    Ok((lines, count as usize))
}

impl SparseRanker {
    /// In doubles.
    pub fn scratch(centres: &[f64], cols: usize) -> usize {
        cols / 2 + lines(centres, cols).map_or(cols + 1, |(_, used)| used) * (centres.len() / cols)
    }

    pub fn new(metric: Metric, centres: &[f64], squared_norms: &[f64]) -> Result<Self> {
        let (count, cols) = (squared_norms.len(), centres.len() / squared_norms.len());
        let (lines, used) = lines(centres, cols)?;
        let mut transposed = zeroed(used * count)?;
        for (k, centre) in centres.chunks_exact(cols).enumerate() {
            lines.iter().zip(centre).for_each(|(&line, &c)| transposed[line as usize * count + k] = c);
        }
        let square = |&norm: &f64| match metric {
            Metric::Euclidean => norm,
            Metric::ByLengths => norm.sqrt().powi(2),
            Metric::Cosine => 0.0,
        };
        let squares = squared_norms.iter().map(square).collect();
        Ok(Self { metric, lines, transposed, squares, products: zeroed(count)? })
    }

    /// `norm` is the row's squared length.
    #[inline(always)]
    pub fn winner(&mut self, row: Row<'_>, norm: f64) -> usize {
        let count = self.products.len();
        self.products.fill(0.0);
        for (col, x) in row.entries() {
            let values = &self.transposed[self.lines[col] as usize * count..][..count];
            add_row(&mut self.products, x, Row { indices: None, values });
        }
        let own = if self.metric == Metric::ByLengths { norm.sqrt().powi(2) } else { 0.0 };
        let (mut least, mut winner) = (f64::INFINITY, 0);
        for (k, (square, product)) in self.squares.iter().zip(&self.products).enumerate() {
            let rank = (own + square) - 2.0 * product;
            (least, winner) = if rank < least { (rank, k) } else { (least, winner) };
        }
        winner
    }
}
