//! The column-ordered copy of sparse rows, built on the device: transpose.cl.
#![allow(unsafe_code)]

use bytemuck::cast_slice;
use firesteel_core::{Error, LINE, Precision, Result};

use super::THREADS;
use super::pieces::Pieces;
use super::spans::{DeviceBlock, total_rows};
use crate::device::{Buffer, Command, Stream};
use crate::driver::Arg::{Long, Pointer};
use crate::program::{Program, program};

pub fn program(precision: Precision) -> Program {
    program!("transpose.cl", THREADS, precision)
}

/// The entries in the order of `Pieces`, and its tables. They lie in one run of bytes, which can be moved.
pub struct Columns {
    pub offsets: Offsets,
    pub pieces: usize,
    pub bundle_count: usize,
    pub parts: usize,
    pub split_cols: usize,
}

pub struct Offsets {
    pub values: usize,
    pub rows: usize,
    pub starts: usize,
    pub piece_cols: usize,
    pub bundles: usize,
    pub first_parts: usize,
}

impl Columns {
    /// Of the sparse ones among `blocks`, of which there is at least one.
    pub fn build(stream: &Stream, blocks: &[DeviceBlock]) -> Result<(Self, Buffer)> {
        let blocks: Vec<DeviceBlock> = blocks.iter().filter(|block| block.layout.sparse).copied().collect();
        if u32::try_from(total_rows(&blocks)).is_err() {
            return Err(Error::Unsupported("a device holds at most 2³² − 1 sparse rows of one fit".into()));
        }
        if !blocks.iter().all(|block| block.layout.ranked) {
            return Err(Error::Misuse("sparse rows without ranks met a GPU".into()));
        }
        let (memory, precision) = (&stream.memory, blocks[0].layout.precision);
        let (tally, place) =
            (memory.kernel(&program(precision), "tally")?, memory.kernel(&program(precision), "place")?);
        let seen = memory.buffer::<u32>(blocks[0].layout.cols)?;
        let groups = |block: &DeviceBlock| block.layout.entries.div_ceil(THREADS);
        let count = |block: &DeviceBlock| {
            let indices = Pointer(block.at(block.layout.regions().indices.start));
            let args = vec![indices, Long(block.layout.entries), seen.arg()];
            // SAFETY: ingest checked that the indices are below the number of columns.
            unsafe { stream.run(&Command::Launch(tally, groups(block), args)) }
        };

        stream.zero(&seen)?;
        blocks.iter().try_for_each(count)?;
        let pieces = Pieces::of(&stream.read(&seen)?)?;
        let entries: usize = blocks.iter().map(|block| block.layout.entries).sum();
        let tables: [&[u8]; 4] = [
            cast_slice(&pieces.starts),
            cast_slice(&pieces.cols),
            cast_slice(&pieces.bundles),
            cast_slice(&pieces.first_parts),
        ];
        let mut end = 0usize;
        let mut next = |bytes: usize| {
            let start = end;
            end = (start + bytes).next_multiple_of(4 * LINE);
            start
        };
        let (values, rows) = (next(precision.bytes() * entries), next(4 * entries));
        let places = tables.map(|table| next(table.len()));
        let copy = memory.buffer::<u8>(end)?;
        tables.into_iter().zip(places).try_for_each(|(table, at)| stream.write(&copy, at, table))?;
        let col_starts = memory.buffer::<u64>(pieces.col_starts.len())?;
        stream.write(&col_starts, 0, &pieces.col_starts)?;

        stream.zero(&seen)?;
        let mut first_row = 0;
        for block in &blocks {
            let regions = block.layout.regions();
            let arrays = [regions.offsets, regions.indices, regions.values, regions.ranks]
                .map(|array| Pointer(block.at(array.start)));
            let source = [Long(block.layout.rows), Long(first_row), col_starts.arg(), seen.arg()];
            let targets = [rows, values].map(|at| Pointer(copy.address() + at as u64));
            // SAFETY: `seen` and the ranks count the same entries as the first tally, so each entry
            // lands inside its column's run.
            unsafe {
                stream.run(&Command::Launch(place, groups(block), [&arrays[..], &source, &targets].concat()))
            }?;
            count(block)?;
            first_row += block.layout.rows;
        }
        stream.finish()?;

        let [starts, piece_cols, bundles, first_parts] = places;
        let offsets = Offsets { values, rows, starts, piece_cols, bundles, first_parts };
        let split_cols = pieces.first_parts.len() - 1;
        let parts = pieces.first_parts[split_cols] as usize;
        Ok((
            Self {
                offsets,
                pieces: pieces.cols.len(),
                bundle_count: pieces.bundles.len(),
                parts,
                split_cols,
            },
            copy,
        ))
    }
}
