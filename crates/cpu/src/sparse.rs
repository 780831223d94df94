//! The gradient over CSR rows, a tile at a time.
//!
//! The cost is in cache misses on rare columns. A column's coefficients and its gradient therefore lie
//! side by side: the miss that gathers the one has fetched the other before the tile scatters to it.

use firesteel_core::{Block, Op, Result, zeroed};
use pulp::Simd;

use crate::link::{Link, TILE_ROWS};
use crate::prefetch::prefetch;

/// A tile stops growing at this many entries, so that the cells it touches stay in the first cache.
const TILE_ENTRIES: u64 = 512;
/// How many entries ahead a cell is asked for.
const CELL_LEAD: usize = 48;

pub struct SparsePass<'a> {
    classes: usize,
    shift: Option<&'a [f64]>,
    /// For each column, its coefficients and then its gradient.
    cells: Vec<f64>,
    per_class: Vec<f64>,
}

#[derive(Clone, Copy)]
pub struct Csr<'a> {
    pub offsets: &'a [u64],
    pub indices: &'a [u32],
    pub values: &'a [f64],
}

impl<'a> SparsePass<'a> {
    pub fn new(op: &Op<'a>) -> Result<Self> {
        let classes = op.statistic.width();
        let mut cells = zeroed(op.cols * 2 * classes)?;
        for (cell, coefficients) in
            cells.chunks_exact_mut(2 * classes).zip(op.coefficients.chunks_exact(classes))
        {
            for (to, from) in cell.iter_mut().zip(coefficients) {
                *to = *from;
            }
        }
        Ok(Self { classes, shift: op.shift, cells, per_class: zeroed(classes)? })
    }

    #[inline(always)]
    pub fn add<S: Simd>(&mut self, simd: S, block: &Block<'_>, csr: Csr<'_>, link: &mut Link) {
        match self.shift {
            None => self.add_tiles(simd, block, csr, link, |_, value| value),
            Some(shift) => self.add_tiles(simd, block, csr, link, |col, value| value - shift[col]),
        }
    }

    #[inline(always)]
    fn add_tiles<S: Simd>(
        &mut self,
        simd: S,
        block: &Block<'_>,
        csr: Csr<'_>,
        link: &mut Link,
        read: impl Fn(usize, f64) -> f64,
    ) {
        let mut first = 0;
        while first < block.rows() {
            let ends = &csr.offsets[first + 1..];
            let fitting =
                ends.iter().take(TILE_ROWS).take_while(|&&end| end - csr.offsets[first] <= TILE_ENTRIES);
            let rows = (fitting.count() / 8 * 8).max(8).min(ends.len());
            let tile = &csr.offsets[first..=first + rows];
            for (row, ends) in tile.windows(2).enumerate() {
                self.gather(csr, ends[0] as usize, ends[1] as usize, &read, link, row);
            }
            link.apply(simd, block, first, rows);
            for (row, ends) in tile.windows(2).enumerate() {
                self.scatter(csr, ends[0] as usize, ends[1] as usize, &read, link, row);
            }
            first += rows;
        }
    }

    #[inline(always)]
    fn gather(
        &mut self,
        csr: Csr<'_>,
        start: usize,
        end: usize,
        read: &impl Fn(usize, f64) -> f64,
        link: &mut Link,
        row: usize,
    ) {
        let classes = self.classes;
        let entries = csr.indices[start..end].iter().zip(&csr.values[start..end]);
        if classes == 1 {
            let cells = self.cells.as_chunks::<2>().0;
            let upcoming = &csr.indices[(start + CELL_LEAD).min(csr.indices.len() - (end - start))..];
            let mut margin = 0.0;
            for ((&col, &value), &upcoming) in entries.zip(upcoming) {
                prefetch(cells, upcoming as usize);
                margin += read(col as usize, value) * cells[col as usize][0];
            }
            link.lines[0][row] = margin;
            return;
        }
        self.per_class.fill(0.0);
        for (&col, &value) in entries {
            let value = read(col as usize, value);
            let coefficients = &self.cells[col as usize * 2 * classes..][..classes];
            for (margin, coefficient) in self.per_class.iter_mut().zip(coefficients) {
                *margin += value * coefficient;
            }
        }
        for (line, &margin) in link.lines.iter_mut().zip(&self.per_class) {
            line[row] = margin;
        }
    }

    #[inline(always)]
    fn scatter(
        &mut self,
        csr: Csr<'_>,
        start: usize,
        end: usize,
        read: &impl Fn(usize, f64) -> f64,
        link: &Link,
        row: usize,
    ) {
        let classes = self.classes;
        let entries = csr.indices[start..end].iter().zip(&csr.values[start..end]);
        if classes == 1 {
            let (cells, residual) = (self.cells.as_chunks_mut::<2>().0, link.lines[0][row]);
            for (&col, &value) in entries {
                cells[col as usize][1] += read(col as usize, value) * residual;
            }
            return;
        }
        for (residual, line) in self.per_class.iter_mut().zip(&link.lines) {
            *residual = line[row];
        }
        for (&col, &value) in entries {
            let value = read(col as usize, value);
            let gradient = &mut self.cells[(col as usize * 2 + 1) * classes..][..classes];
            for (sum, residual) in gradient.iter_mut().zip(&self.per_class) {
                *sum += value * residual;
            }
        }
    }

    pub fn add_to(&self, result: &mut [f64]) {
        let classes = self.classes;
        for (totals, cell) in result.chunks_exact_mut(classes).zip(self.cells.chunks_exact(2 * classes)) {
            for (total, sum) in totals.iter_mut().zip(&cell[classes..]) {
                *total += sum;
            }
        }
    }
}
