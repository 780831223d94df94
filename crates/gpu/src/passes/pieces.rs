//! Lays out sparse columns so that every thread gets about the same work, however skewed they are.
//!
//! A column is one piece, or several parts if one group of threads cannot sum it. Pieces are stored by
//! falling length class, and a bundle of pieces of one class goes to one group.

use bytemuck::{Pod, Zeroable};
use firesteel_core::{Result, zeroed};

use super::THREADS;

/// The most entries that one thread sums. On an H200, 4 is as fast and 16 is 15% slower.
const PER_LANE: usize = 8;
const LONGEST_PIECE: usize = PER_LANE * THREADS;

/// `Bundle` in sparse_products.cl.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct Bundle {
    first_piece: u32,
    pieces: u32,
    lanes: u32,
}

#[derive(Default)]
pub struct Pieces {
    /// Where each column's entries begin.
    pub col_starts: Vec<u64>,
    /// Where each piece begins, and the last one ends.
    pub starts: Vec<u64>,
    pub cols: Vec<u32>,
    pub bundles: Vec<Bundle>,
    /// The first part of each split column, and the number of parts. Parts are the first pieces.
    pub first_parts: Vec<u32>,
}

impl Pieces {
    pub fn of(counts: &[u32]) -> Result<Self> {
        let mut split = Vec::new();
        let mut by_lanes = vec![Vec::new(); THREADS.ilog2() as usize + 1];
        for (col, &count) in (0u32..).zip(counts).filter(|(_, count)| **count > 0) {
            let class = (count as usize).div_ceil(PER_LANE).next_power_of_two().ilog2();
            by_lanes.get_mut(class as usize).unwrap_or(&mut split).push(col);
        }
        let (col_starts, first_parts) = (zeroed(counts.len())?, vec![0]);
        let mut pieces = Self { col_starts, starts: vec![0], first_parts, ..Self::default() };
        for col in split {
            pieces.add_bundled(&[col], counts, THREADS);
            pieces.first_parts.push(pieces.cols.len() as u32);
        }
        for (class, cols) in by_lanes.iter().enumerate().rev() {
            pieces.add_bundled(cols, counts, 1 << class);
        }
        Ok(pieces)
    }

    fn add_bundled(&mut self, cols: &[u32], counts: &[u32], lanes: usize) {
        let first = self.cols.len();
        for &col in cols {
            let (start, count) = (self.starts[self.cols.len()], counts[col as usize] as usize);
            self.col_starts[col as usize] = start;
            for done in (0..count).step_by(LONGEST_PIECE) {
                self.cols.push(col);
                self.starts.push(start + count.min(done + LONGEST_PIECE) as u64);
            }
        }
        let (end, most) = (self.cols.len(), THREADS / lanes);
        self.bundles.extend((first..end).step_by(most).map(|first| Bundle {
            first_piece: first as u32,
            pieces: most.min(end - first) as u32,
            lanes: lanes as u32,
        }));
    }
}
