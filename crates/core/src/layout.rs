//! Where a block's arrays lie in a run of bytes: a staging slot, or the block's final home.

use std::ops::Range;

use bytemuck::{cast_slice, cast_slice_mut};

use crate::{Block, Error, Features, Result, Shape};

/// The size of a staging slot, and so of a block, unless one row needs more.
/// It is one huge page on the host and one allocation granule on NVIDIA devices.
pub const SLOT_BYTES: usize = 2 << 20;

/// Arrays start on cache lines, and at least this many bytes follow the values, so that a vector
/// load may run past the last row.
const LINE: usize = 64;
const PADDING: usize = 6 * LINE;
const SPARSE_ROWS: usize = 16 << 10;

/// Room for `rows` rows with `entries` values in all.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Layout {
    pub shape: Shape,
    pub sparse: bool,
    pub rows: usize,
    pub entries: usize,
}

/// The byte range of each array. One that the layout lacks is empty.
#[derive(Clone, Debug)]
pub struct Regions {
    pub values: Range<usize>,
    pub indices: Range<usize>,
    pub offsets: Range<usize>,
    pub labels: Range<usize>,
    pub weights: Range<usize>,
}

impl Regions {
    pub fn all(self) -> [Range<usize>; 5] {
        [self.values, self.indices, self.offsets, self.labels, self.weights]
    }
}

impl Layout {
    /// As many dense rows as fit a slot, and at least one.
    pub fn dense(shape: Shape) -> Self {
        let row_bytes = 8 * (shape.cols + 1 + usize::from(shape.weighted));
        let rows = ((SLOT_BYTES - PADDING) / row_bytes).max(1);
        Self { shape, sparse: false, rows, entries: rows * shape.cols }
    }

    /// As many sparse rows as fit a slot, and at least the first, which has `first_row` entries.
    pub fn sparse(shape: Shape, first_row: usize) -> Self {
        let entries = (SLOT_BYTES - PADDING - 3 * 8 * (SPARSE_ROWS + 1)) / 12;
        Self { shape, sparse: true, rows: SPARSE_ROWS, entries: entries.max(first_row) }
    }

    pub fn regions(&self) -> Regions {
        let after = |end: usize, present: bool, bytes: usize| {
            let start = end.next_multiple_of(LINE);
            start..start + if present { bytes } else { 0 }
        };
        let values = 0..8 * self.entries;
        let indices = after(values.end + LINE, self.sparse, 4 * self.entries);
        let offsets = after(indices.end, self.sparse, 8 * (self.rows + 1));
        let labels = after(offsets.end, true, 8 * self.rows);
        let weights = after(labels.end, self.shape.weighted, 8 * self.rows);
        Regions { values, indices, offsets, labels, weights }
    }

    pub fn bytes(&self) -> usize {
        self.regions().weights.end.next_multiple_of(LINE)
    }

    /// Checks the first `rows` rows written to `slot`. Kernels trust the offsets and indices after this.
    pub fn check(self, slot: &[u8], rows: usize) -> Result<Filled> {
        if rows == 0 || rows > self.rows {
            return Err(Error::Misuse(format!("{rows} rows in a block with room for {}", self.rows)));
        }
        if !self.sparse {
            return Ok(Filled { room: self, used: Self { rows, entries: rows * self.shape.cols, ..self } });
        }
        let regions = self.regions();
        let offsets = &cast_slice::<u8, u64>(&slot[regions.offsets])[..=rows];
        let indices = cast_slice::<u8, u32>(&slot[regions.indices]);
        if offsets[0] != 0 || !offsets.is_sorted() || offsets[rows] > self.entries as u64 {
            return Err(Error::Misuse("row offsets do not ascend within the block".into()));
        }
        for ends in offsets.windows(2) {
            let row = &indices[ends[0] as usize..ends[1] as usize];
            let ascends = row.windows(2).fold(true, |ascends, pair| ascends & (pair[0] < pair[1]));
            if !ascends || row.last().is_some_and(|&last| last as usize >= self.shape.cols) {
                let cause = "a sparse vector's indices are out of order or out of range";
                return Err(Error::BadInput(cause.into()));
            }
        }
        Ok(Filled { room: self, used: Self { rows, entries: offsets[rows] as usize, ..self } })
    }

    /// Copies as many rows of `block` as fit, from `first` on, and returns their number.
    pub fn fill(&self, slot: &mut [u8], block: &Block<'_>, first: usize) -> usize {
        fn put<T: bytemuck::Pod>(slot: &mut [u8], region: Range<usize>, from: &[T]) {
            cast_slice_mut(&mut slot[region])[..from.len()].copy_from_slice(from);
        }
        let regions = self.regions();
        let mut rows = self.rows.min(block.rows() - first);
        match block.features {
            Features::Dense(values) => {
                put(slot, regions.values, &values[first * block.cols..][..rows * block.cols]);
            }
            Features::Sparse { offsets, indices, values } => {
                let start = offsets[first];
                let ends = &offsets[first + 1..][..rows];
                rows = ends.partition_point(|&end| end - start <= self.entries as u64);
                let entries = start as usize..offsets[first + rows] as usize;
                put(slot, regions.values, &values[entries.clone()]);
                put(slot, regions.indices, &indices[entries]);
                let rebased: Vec<u64> = offsets[first..=first + rows].iter().map(|at| at - start).collect();
                put(slot, regions.offsets, &rebased);
            }
        }
        put(slot, regions.labels, &block.labels[first..][..rows]);
        if let Some(weights) = block.weights {
            put(slot, regions.weights, &weights[first..][..rows]);
        }
        rows
    }
}

/// Proof that `Layout::check` accepted a block.
#[derive(Clone, Copy, Debug)]
pub struct Filled {
    room: Layout,
    used: Layout,
}

impl Filled {
    /// The same rows with no room to spare: the form in which backends keep them.
    pub fn packed(&self) -> Self {
        Self { room: self.used, used: self.used }
    }

    pub fn used(&self) -> &Layout {
        &self.used
    }

    fn occupied(&self) -> [Range<usize>; 5] {
        let (room, used) = (self.room.regions().all(), self.used.regions().all());
        std::array::from_fn(|array| room[array].start..room[array].start + used[array].len())
    }

    /// The copies that pack the block: a range of the slot, and its place in the packed form.
    pub fn moves(&self) -> impl Iterator<Item = (Range<usize>, usize)> {
        let places = self.used.regions().all().map(|region| region.start);
        self.occupied().into_iter().zip(places).filter(|(from, _)| !from.is_empty())
    }

    pub fn view<'a>(&self, bytes: &'a [u8]) -> Block<'a> {
        let [values, indices, offsets, labels, weights] = self.occupied().map(|region| &bytes[region]);
        let values = cast_slice(values);
        let features = if self.used.sparse {
            Features::Sparse { offsets: cast_slice(offsets), indices: cast_slice(indices), values }
        } else {
            Features::Dense(values)
        };
        let Shape { cols, weighted } = self.used.shape;
        Block { cols, features, labels: cast_slice(labels), weights: weighted.then(|| cast_slice(weights)) }
    }

    /// The values, and one more cache line that a vector load may touch.
    pub fn padded_values<'a>(&self, bytes: &'a [u8]) -> &'a [f64] {
        cast_slice(&bytes[..8 * self.used.entries + LINE])
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_block_fits_one_slot_unless_one_row_is_larger() {
        for weighted in [false, true] {
            for cols in [1, 2, 7, 15, 1000, 4097, 200_000] {
                let shape = Shape { cols, weighted };
                assert!(Layout::dense(shape).bytes() <= SLOT_BYTES);
                assert!(Layout::sparse(shape, 3).bytes() <= SLOT_BYTES);
            }
        }
        let huge = Shape { cols: 1 << 30, weighted: false };
        assert_eq!(Layout::dense(huge).rows, 1);
        assert_eq!(Layout::dense(huge).regions().values.end, 8 << 30);
        assert_eq!(Layout::sparse(huge, 1 << 20).entries, 1 << 20);
    }

    fn check_row(indices: &[u32]) -> Result<Filled> {
        let (offsets, values) = ([0, indices.len() as u64], vec![1.0; indices.len()]);
        let features = Features::Sparse { offsets: &offsets, indices, values: &values };
        let block = Block { cols: 5, features, labels: &[0.0], weights: None };
        let layout = Layout::sparse(block.shape(), 0);
        let mut slot = vec![0u64; layout.bytes() / 8];
        let rows = layout.fill(cast_slice_mut(&mut slot), &block, 0);
        layout.check(cast_slice(&slot), rows)
    }

    #[test]
    fn sparse_indices_must_ascend_within_the_columns() {
        assert_eq!(check_row(&[0, 4]).unwrap().used().entries, 2);
        assert_eq!(check_row(&[]).unwrap().used().entries, 0);
        for bad in [&[5][..], &[2, 2], &[3, 1], &[u32::MAX]] {
            assert!(matches!(check_row(bad), Err(Error::BadInput(_))), "{bad:?}");
        }
    }
}
