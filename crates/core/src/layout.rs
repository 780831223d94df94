//! Where the arrays of a block's features lie in a run of bytes.

use std::ops::Range;

/// The size of a staging slot, and so the most that a block takes, unless one row needs more.
pub const SLOT_BYTES: usize = 2 << 20;
/// The rows that a GPU multiplies at a time: `ROWS` in dense_nearest.cl.
pub const TILE_ROWS: usize = 128;

/// Arrays start on cache lines. One line of zeros follows the values, so that a vector load may run past
/// the last row.
pub const LINE: usize = 64;

/// How features are stored. Labels, weights and sums across tiles are always doubles.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Precision {
    Double,
    Single,
}

impl Precision {
    pub const ALL: [Self; 2] = [Self::Double, Self::Single];

    pub const fn bytes(self) -> usize {
        match self {
            Self::Double => 8,
            Self::Single => 4,
        }
    }
}

/// `rows` rows with `entries` values in all.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Layout {
    pub cols: usize,
    pub precision: Precision,
    pub sparse: bool,
    /// Whether each sparse entry has a rank: the number of earlier entries of its column in the block.
    /// With it a GPU orders the entries by column without sorting.
    pub ranked: bool,
    pub rows: usize,
    pub entries: usize,
}

/// The byte range of each array. One that the layout lacks is empty.
#[derive(Clone, Debug)]
pub struct Regions {
    pub values: Range<usize>,
    /// 32 bits each.
    pub indices: Range<usize>,
    /// 64 bits each.
    pub offsets: Range<usize>,
    /// 16 bits each.
    pub ranks: Range<usize>,
}

impl Layout {
    pub fn regions(&self) -> Regions {
        let after = |end: usize, present: bool, bytes: usize| {
            let start = end.next_multiple_of(LINE);
            start..start + if present { bytes } else { 0 }
        };
        let values = 0..self.precision.bytes() * self.entries;
        let indices = after(values.end + LINE, self.sparse, 4 * self.entries);
        let offsets = after(indices.end, self.sparse, 8 * (self.rows + 1));
        let ranks = after(offsets.end, self.ranked, 2 * self.entries);
        Regions { values, indices, offsets, ranks }
    }

    pub fn bytes(&self) -> usize {
        self.regions().ranks.end.next_multiple_of(LINE)
    }
}
