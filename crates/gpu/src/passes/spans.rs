//! Deals the rows out to groups of threads, in block order, so that sums have one order too.

use std::ops::Range;

use bytemuck::{Pod, Zeroable};
use firesteel_core::{Layout, Result, StoredBlock};

use super::launches::Launches;
use crate::driver::{Address, Arg};

/// A block with the addresses of its two chunks.
#[derive(Clone, Copy, Debug)]
pub struct DeviceBlock {
    pub layout: Layout,
    place: usize,
    target_columns: usize,
    features: Address,
    targets: Address,
}

impl DeviceBlock {
    pub fn new(block: &StoredBlock, features: Address, targets: Address) -> Self {
        Self {
            layout: block.layout,
            place: block.place,
            target_columns: block.target_columns,
            features,
            targets,
        }
    }

    pub fn at(&self, offset: usize) -> Address {
        self.features + offset as u64
    }
}

/// Consecutive rows of one block: `Span` in common.h.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
struct Span {
    /// Of a sparse block the start of the block, since its offsets count from there.
    values: Address,
    indices: Address,
    /// Null for dense rows.
    offsets: Address,
    labels: Address,
    /// Null when every row weighs 1.
    weights: Address,
    /// Null when they are all 0.
    baselines: Address,
    rows: u64,
    /// The number of rows before these, in the blocks that were dealt.
    first_row: u64,
    /// The same in the whole pass.
    place: u64,
}

impl Span {
    fn of(block: &DeviceBlock, first: usize, rows: usize, rows_before_block: usize) -> Self {
        let (layout, regions) = (block.layout, block.layout.regions());
        let (row_bytes, labels) = (layout.precision.bytes() * layout.cols, block.targets + 8 * first as u64);
        let target =
            |at: usize| if at < block.target_columns { labels + (8 * at * layout.rows) as u64 } else { 0 };
        Self {
            values: block.at(if layout.sparse { 0 } else { first * row_bytes }),
            indices: block.at(regions.indices.start),
            offsets: if layout.sparse { block.at(regions.offsets.start + 8 * first) } else { 0 },
            labels,
            weights: target(1),
            baselines: target(2),
            place: (block.place + first) as u64,
            rows: rows as u64,
            first_row: (rows_before_block + first) as u64,
        }
    }
}

/// The two tables behind a kernel's `FS_SHARES`.
pub struct Shares {
    pub spans: Arg,
    starts: Address,
    pub count: usize,
    /// The rows before each share, and all rows.
    first_rows: Vec<usize>,
}

impl Shares {
    /// At most `most` shares, each of about the same number of tiles of `tile_rows` rows.
    pub fn deal(
        launches: &mut Launches<'_>,
        blocks: &[DeviceBlock],
        tile_rows: usize,
        most: usize,
    ) -> Result<Self> {
        let tiles: usize = blocks.iter().map(|block| block.layout.rows.div_ceil(tile_rows)).sum();
        let count = most.clamp(1, tiles);
        let (mut spans, mut starts, mut first_rows) = (Vec::new(), vec![0u64], vec![0]);
        let (mut tiles_dealt, mut rows_before) = (0, 0);
        for block in blocks {
            let mut first = 0;
            while first < block.layout.rows {
                let share_end = starts.len() * tiles / count;
                let rows = ((share_end - tiles_dealt) * tile_rows).min(block.layout.rows - first);
                spans.push(Span::of(block, first, rows, rows_before));
                first += rows;
                tiles_dealt += rows.div_ceil(tile_rows);
                if tiles_dealt == share_end {
                    starts.push(spans.len() as u64);
                    first_rows.push(rows_before + first);
                }
            }
            rows_before += block.layout.rows;
        }
        // Each copy costs as much as 300 KB of a streamed pass, so the two tables go as one.
        let table = launches.table(&[bytemuck::cast_slice(&spans), &starts[..]].concat())?;
        Ok(Self {
            spans: Arg::Pointer(table),
            starts: table + size_of_val(&spans[..]) as u64,
            count,
            first_rows,
        })
    }

    pub fn starts(&self) -> Arg {
        self.starts_from(0)
    }

    /// For a launch whose first group takes this share.
    pub fn starts_from(&self, share: usize) -> Arg {
        Arg::Pointer(self.starts + 8 * share as u64)
    }

    pub fn rows_of(&self, shares: Range<usize>) -> Range<usize> {
        self.first_rows[shares.start]..self.first_rows[shares.end]
    }
}

pub fn total_rows(blocks: &[DeviceBlock]) -> usize {
    blocks.iter().map(|block| block.layout.rows).sum()
}

/// The threads to share a row, so that each loads four entries of an average one.
pub fn lanes_per_row(blocks: &[DeviceBlock]) -> usize {
    let entries: usize = blocks.iter().map(|block| block.layout.entries).sum();
    (entries / total_rows(blocks)).div_ceil(4).next_power_of_two().min(super::THREADS)
}

/// How many shares may have `doubles` of scratch each: a twenty-fifth of the rows' bytes in all,
/// and a few shares in any case.
pub fn affordable(blocks: &[DeviceBlock], doubles: usize) -> usize {
    let bytes: usize = blocks.iter().map(|block| block.layout.bytes() + 8 * block.layout.rows).sum();
    (bytes / 25 / (8 * doubles)).max(8)
}
