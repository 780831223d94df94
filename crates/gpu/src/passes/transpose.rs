//! The column-ordered copy of sparse rows, built on the device: transpose.cl.
#![allow(unsafe_code)]

use firesteel_core::{Error, Result};

use super::THREADS;
use super::pieces::Pieces;
use super::spans::total_rows;
use crate::device::{Buffer, Stream};
use crate::driver::Arg::{Long, Pointer};
use crate::program::{Program, program};
use crate::store::DeviceBlock;

pub fn program() -> Program {
    program!("transpose.cl", THREADS)
}

/// The entries in the order of `Pieces`, and its tables.
pub struct Columns {
    pub rows: Buffer,
    pub values: Buffer,
    pub entries: usize,
    pub starts: Buffer,
    pub piece_cols: Buffer,
    pub bundles: Buffer,
    pub bundle_count: usize,
    pub first_parts: Buffer,
    pub parts: usize,
    pub split_cols: usize,
}

impl Columns {
    pub fn build(stream: &Stream, blocks: &[DeviceBlock]) -> Result<Self> {
        if u32::try_from(total_rows(blocks)).is_err() {
            return Err(Error::Unsupported("a device holds at most 2³² − 1 sparse rows of one fit".into()));
        }
        let memory = &stream.memory;
        let (tally, place) = (memory.kernel(&program(), "tally")?, memory.kernel(&program(), "place")?);
        let seen = memory.buffer::<u32>(blocks[0].layout.shape.cols)?;
        let groups = |block: &DeviceBlock| block.layout.entries.div_ceil(THREADS);
        let count = |block: &DeviceBlock| {
            let args = [
                Pointer(block.at(block.layout.regions().indices.start)),
                Long(block.layout.entries),
                seen.arg(),
            ];
            // SAFETY: ingest checked that the indices are below the number of columns.
            unsafe { stream.launch(tally, groups(block), &args) }
        };

        stream.zero(&seen)?;
        blocks.iter().try_for_each(count)?;
        let pieces = Pieces::of(&stream.read(&seen)?)?;
        let entries = blocks.iter().map(|block| block.layout.entries).sum();
        let (rows, values) = (memory.buffer::<u32>(entries)?, memory.buffer::<f64>(entries)?);
        let col_starts = stream.buffer_of(&pieces.col_starts)?;

        stream.zero(&seen)?;
        let mut first_row = 0;
        for block in blocks {
            let regions = block.layout.regions();
            let arrays = [regions.offsets, regions.indices, regions.values]
                .map(|array| Pointer(block.at(array.start)));
            let source = [Pointer(block.ranks()), Long(block.layout.rows), Long(first_row)];
            let args =
                [&arrays[..], &source, &[col_starts.arg(), seen.arg(), rows.arg(), values.arg()]].concat();
            // SAFETY: `seen` and the ranks count the same entries as the first tally, so each entry
            // lands inside its column's run.
            unsafe { stream.launch(place, groups(block), &args) }?;
            count(block)?;
            first_row += block.layout.rows;
        }
        stream.finish()?;

        let split_cols = pieces.first_parts.len() - 1;
        Ok(Self {
            rows,
            values,
            entries,
            starts: stream.buffer_of(&pieces.starts)?,
            piece_cols: stream.buffer_of(&pieces.cols)?,
            bundles: stream.buffer_of(&pieces.bundles)?,
            bundle_count: pieces.bundles.len(),
            first_parts: stream.buffer_of(&pieces.first_parts)?,
            parts: pieces.first_parts[split_cols] as usize,
            split_cols,
        })
    }
}
