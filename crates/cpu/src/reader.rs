//! Presents stored blocks in host memory, whatever their home.
//!
//! Dense blocks are always cut into the same pieces, so where a block lies changes no bit of a sum.
//! A piece that must be read or widened first is still in the cache when it is used.

use std::ops::Range;
use std::sync::Arc;

use bytemuck::{Pod, cast_slice, cast_slice_mut};
use firesteel_core::{Block, Bytes, Features, Layout, Location, Precision, Result, StoredBlock, zeroed};

use crate::dense::PAD;
use crate::link::Targets;
use crate::ranking;

const PIECE_VALUES: usize = 16 << 10;

/// A stored block, held in place.
pub struct Homes {
    layout: Layout,
    place: usize,
    target_columns: usize,
    features: Arc<dyn Bytes>,
    targets: Arc<dyn Bytes>,
}

impl Homes {
    pub fn of(block: &StoredBlock) -> Self {
        let (features, targets) = (block.features.home(), block.targets.home());
        Self {
            layout: block.layout,
            place: block.place,
            target_columns: block.target_columns,
            features,
            targets,
        }
    }

    /// The rows of each piece. All but the last have a multiple of `granule`.
    pub fn pieces(&self, granule: usize) -> impl Iterator<Item = Range<usize>> + use<> {
        let Layout { rows, cols, sparse, .. } = self.layout;
        let step = if sparse { rows } else { (PIECE_VALUES / cols).max(1).next_multiple_of(granule) };
        (0..rows).step_by(step).map(move |first| first..rows.min(first + step))
    }
}

#[derive(Default)]
pub struct Reader {
    features: Vec<f64>,
    targets: Vec<f64>,
    widened: Vec<f64>,
}

impl Reader {
    /// The most that a reader of these blocks allocates, as they lie now.
    pub fn scratch_bytes(blocks: &[StoredBlock]) -> usize {
        let needs = |block: &StoredBlock| {
            let is_away = |home: Arc<dyn Bytes>| !matches!(home.location(), Location::Host { .. });
            let Layout { cols, entries, precision, sparse, .. } = block.layout;
            let piece = if sparse { entries } else { entries.min(PIECE_VALUES + ranking::TILE_ROWS * cols) };
            let fetched =
                block.target_bytes() + if sparse { block.layout.bytes() } else { precision.bytes() * piece };
            8 * piece * usize::from(precision == Precision::Single)
                + fetched * usize::from(is_away(block.features.home()) || is_away(block.targets.home()))
        };
        blocks.iter().map(needs).max().unwrap_or(0)
    }

    /// The pieces of a block must be read in order.
    #[inline(always)]
    pub fn read<'a>(&'a mut self, homes: &'a Homes, rows: Range<usize>) -> Result<Piece<'a>> {
        let (layout, regions) = (homes.layout, homes.layout.regions());
        let targets: &[f64] = match homes.targets.location() {
            Location::Host { bytes, .. } => cast_slice(bytes),
            _ if rows.start > 0 => &self.targets,
            _ => cast_slice(fetch(&*homes.targets, 0..homes.targets.size(), &mut self.targets)?),
        };

        let size = layout.precision.bytes();
        let entries =
            if layout.sparse { 0..layout.entries } else { rows.start * layout.cols..rows.end * layout.cols };
        let wanted = size * entries.start..if layout.sparse {
            regions.offsets.end
        } else {
            size * (entries.end + PAD)
        };
        let bytes = match homes.features.location() {
            // All the rest, for the prefetcher.
            Location::Host { bytes, .. } => &bytes[wanted.start..],
            _ => fetch(&*homes.features, wanted, &mut self.features)?,
        };
        let column =
            |at: usize| (at < homes.target_columns).then(|| &targets[at * layout.rows..][rows.clone()]);
        let (place, baselines) = (homes.place + rows.start, column(2));
        let targets = Targets { labels: &targets[rows.clone()], weights: column(1) };
        Ok(Piece {
            layout,
            place,
            targets,
            baselines,
            entries: entries.len(),
            bytes,
            widened: &mut self.widened,
        })
    }
}

/// Some rows of a block.
pub struct Piece<'a> {
    /// Of the whole block.
    pub layout: Layout,
    /// Of the first row.
    pub place: usize,
    pub targets: Targets<'a>,
    baselines: Option<&'a [f64]>,
    entries: usize,
    bytes: &'a [u8],
    widened: &'a mut Vec<f64>,
}

impl<'a> Piece<'a> {
    /// Dense values in their own precision, followed by at least `PAD` finite numbers.
    #[inline(always)]
    pub fn stored<T: Pod>(&self) -> &'a [T] {
        cast_slice(self.bytes)
    }

    #[inline(always)]
    pub fn in_doubles(self) -> Result<Block<'a>> {
        let Self { layout, targets: Targets { labels, weights }, baselines, entries, bytes, widened, .. } =
            self;
        let values: &[f64] = match layout.precision {
            Precision::Double => cast_slice(&bytes[..8 * entries]),
            Precision::Single => {
                let (singles, doubles): (&[f32], _) =
                    (cast_slice(&bytes[..4 * entries]), room(widened, entries)?);
                doubles.iter_mut().zip(singles).for_each(|(double, &single)| *double = f64::from(single));
                doubles
            }
        };
        let features = if layout.sparse {
            let regions = layout.regions();
            let (offsets, indices) =
                (cast_slice(&bytes[regions.offsets]), cast_slice(&bytes[regions.indices]));
            Features::Sparse { offsets, indices, values }
        } else {
            Features::Dense(values)
        };
        Ok(Block { cols: layout.cols, features, labels, weights, baselines })
    }
}

fn room(buffer: &mut Vec<f64>, len: usize) -> Result<&mut [f64]> {
    if buffer.len() < len {
        *buffer = Vec::new();
        *buffer = zeroed(len)?;
    }
    Ok(&mut buffer[..len])
}

fn fetch<'a>(home: &dyn Bytes, range: Range<usize>, buffer: &'a mut Vec<f64>) -> Result<&'a [u8]> {
    let bytes = &mut cast_slice_mut(room(buffer, range.len().div_ceil(8))?)[..range.len()];
    home.read(range.start, bytes)?;
    Ok(bytes)
}
