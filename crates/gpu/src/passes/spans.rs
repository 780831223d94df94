//! Deals the rows out to groups of threads, in block order, so that sums have one order too.

use bytemuck::{Pod, Zeroable};
use firesteel_core::Result;

use super::launches::Launches;
use crate::driver::{Address, Arg};
use crate::store::DeviceBlock;

/// Consecutive rows of one block: `Span` in common.h.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
struct Span {
    /// Of a sparse block the start of the block, since its offsets count from there.
    values: Address,
    indices: Address,
    offsets: Address,
    labels: Address,
    /// Null when every row weighs 1.
    weights: Address,
    rows: u64,
    /// The number of rows before these, in all blocks of the pass.
    first_row: u64,
}

impl Span {
    fn of(block: &DeviceBlock, first: usize, rows: usize, rows_before_block: usize) -> Self {
        let (layout, regions) = (block.layout, block.layout.regions());
        let per_row = |start: usize| block.at(start + 8 * first);
        Self {
            values: block.at(if layout.sparse { 0 } else { 8 * first * layout.shape.cols }),
            indices: block.at(regions.indices.start),
            offsets: per_row(regions.offsets.start),
            labels: per_row(regions.labels.start),
            weights: if layout.shape.weighted { per_row(regions.weights.start) } else { 0 },
            rows: rows as u64,
            first_row: (rows_before_block + first) as u64,
        }
    }
}

/// The two tables behind a kernel's `FS_SHARES`.
pub struct Shares {
    pub spans: Arg,
    pub starts: Arg,
    pub count: usize,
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
        let (mut spans, mut starts) = (Vec::new(), vec![0u64]);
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
                }
            }
            rows_before += block.layout.rows;
        }
        Ok(Self { spans: launches.table(&spans)?, starts: launches.table(&starts)?, count })
    }
}

pub fn total_rows(blocks: &[DeviceBlock]) -> usize {
    blocks.iter().map(|block| block.layout.rows).sum()
}

/// How many shares may have `doubles` of scratch each: a twenty-fifth of the rows' bytes in all,
/// and a few shares in any case.
pub fn affordable(blocks: &[DeviceBlock], doubles: usize) -> usize {
    let bytes: usize = blocks.iter().map(|block| block.layout.bytes()).sum();
    (bytes / 25 / (8 * doubles)).max(8)
}
