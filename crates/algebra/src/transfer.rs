//! Matrices into the engine's memory, and out of it.

use std::sync::{Arc, OnceLock};

use bytemuck::{Pod, cast_slice, cast_slice_mut};
use firesteel_core::{Error, Formula, Result, zeroed};
use firesteel_engine::{Blob, Locker};

use crate::csr::Csr;
use crate::matrix::Matrix;
use crate::region::{Region, Shape, area, flipped_if};
use crate::site::Site;
use crate::tile::{Compressed, DENSE_FROM, Pattern, Source, Tile, Values};

/// Entries that are read at a time, where they cannot go straight to their place.
const BAND: usize = 1 << 18;

const SMALL_TILE_BYTES: f64 = 256e3;

/// Stores matrices that make way together, and deals their tiles out to the devices.
pub struct Intake<'a> {
    site: &'a Site,
    locker: Locker,
    pub station: usize,
}

impl Intake<'_> {
    fn joined(&self, runs: [&[u8]; 2]) -> Result<Blob> {
        self.site.workspace.store(&self.locker, self.station, runs[0].len() + runs[1].len(), |at, piece| {
            let first = &runs[0][at.min(runs[0].len())..];
            let (front, back) = piece.split_at_mut(first.len().min(piece.len()));
            front.copy_from_slice(&first[..front.len()]);
            back.copy_from_slice(&runs[1][at.saturating_sub(runs[0].len())..][..back.len()]);
            Ok(())
        })
    }

    /// `fill` gets runs of entries that follow each other row by row, each with the place of its first.
    pub fn dense_from(
        &mut self,
        shape: Shape,
        mut fill: impl FnMut(usize, &mut [f64]) -> Result<()>,
    ) -> Result<Matrix> {
        let tile = |region: Region| {
            let [top, left] = region.origin;
            let width = if region.shape[1] == shape[1] { region.area() } else { region.shape[1] };
            let blob =
                self.site.workspace.store(&self.locker, self.station, 8 * region.area(), |at, piece| {
                    let (mut at, mut rest): (_, &mut [f64]) = (at / 8, cast_slice_mut(piece));
                    while let Some(run) =
                        rest.split_off_mut(..rest.len().min(width - at % width)).filter(|run| !run.is_empty())
                    {
                        fill((top + at / width) * shape[1] + left + at % width, run)?;
                        at += run.len();
                    }
                    Ok(())
                })?;
            self.station += 1;
            Ok(Tile::packed(region, blob, false))
        };
        let tiles = Region::whole(shape).split(self.site.tile_entries).into_iter().map(tile);
        Ok(Matrix::new(shape, tiles.collect::<Result<Vec<_>>>()?))
    }

    pub fn dense(&mut self, shape: Shape, values: &[f64]) -> Result<Matrix> {
        self.dense_from(shape, |at, run| {
            run.copy_from_slice(&values[at..at + run.len()]);
            Ok(())
        })
    }

    /// `csr` has entries.
    pub(crate) fn compressed(&mut self, csr: &Csr) -> Result<Arc<Compressed>> {
        let blob = self.joined([cast_slice(&csr.offsets), cast_slice(&csr.indices)])?;
        let pattern = Arc::new(Pattern { blob, shape: csr.shape, entries: csr.values.len() });
        let values = Values::new(self.joined([cast_slice(&csr.values), &[]])?);
        self.station += 1;
        Ok(Arc::new(Compressed { pattern, values, transposed: OnceLock::new() }))
    }

    /// For `Expr::rows_picked_by`: row i has a 1 in column `picks[i]`.
    pub fn selection(&mut self, picks: &[i64], cols: usize) -> Result<Matrix> {
        if let Some(pick) =
            picks.iter().find(|&&pick| !(0..cols.min(i32::MAX as usize) as i64).contains(&pick))
        {
            return Err(Error::BadInput(format!(
                "the index {pick} is not within a length of {cols}, or not under 2³¹"
            )));
        }
        self.sparse_up_to(1.0, &Csr::of_singles(cols, picks.iter().map(|&pick| (pick as usize, 1.0))))
    }

    /// Each tile is dense or sparse, as suits it.
    pub fn sparse(&mut self, csr: &Csr) -> Result<Matrix> {
        self.sparse_up_to(DENSE_FROM, csr)
    }

    pub(crate) fn sparse_up_to(&mut self, density: f64, csr: &Csr) -> Result<Matrix> {
        let (most, mut tiles) = (self.site.tile_entries, Vec::new());
        let mut waiting = vec![Region::whole(csr.shape)];
        while let Some(region) = waiting.pop() {
            let (rows, is_band) = (region.span(0), region.shape[1] == csr.shape[1]);
            let in_rows = (csr.offsets[rows.end] - csr.offsets[rows.start]) as usize;
            let is_dense = |entries: usize| entries as f64 > density * region.area() as f64;
            // Both the offsets of a tile and those of its transpose must fit.
            let crowded =
                [rows.len() > most || (is_band && in_rows > most && rows.len() > 1), region.shape[1] > most];
            if in_rows == 0 {
                continue;
            }
            if let Some(axis) = crowded.iter().position(|&is| is) {
                let (span, middle) = (region.span(axis), region.origin[axis] + region.shape[axis] / 2);
                waiting
                    .extend([middle..span.end, span.start..middle].map(|half| region.with_span(axis, half)));
                continue;
            }
            let cut = (region.shape != csr.shape || csr.values.contains(&0.0)).then(|| csr.cut(region));
            let part = cut.as_ref().unwrap_or(csr);
            if is_dense(part.values.len()) {
                let mut values = zeroed(region.area())?;
                part.entries().for_each(|([row, col], value)| values[row * region.shape[1] + col] = value);
                tiles.extend(
                    self.dense(region.shape, &values)?.tiles.iter().map(|tile| tile.moved(region.origin)),
                );
            } else if !part.values.is_empty() {
                tiles.push(Tile::new(region, Source::Sparse(self.compressed(part)?)));
            }
        }
        Ok(Matrix::new(csr.shape, tiles))
    }
}

impl Site {
    pub fn intake(&self) -> Intake<'_> {
        Intake { site: self, locker: self.workspace.locker(), station: 0 }
    }

    fn read<T: Pod>(&self, blob: &Blob, at: usize, len: usize) -> Result<Vec<T>> {
        let mut items = zeroed(len)?;
        if len > 0 {
            self.workspace.read(blob, at, cast_slice_mut(&mut items))?;
        }
        Ok(items)
    }

    pub(crate) fn read_compressed(&self, compressed: &Compressed, region: Region) -> Result<Csr> {
        let (Pattern { blob, shape, .. }, rows) = (&*compressed.pattern, region.shape[0]);
        let mut offsets: Vec<u64> = self.read(blob, 8 * region.origin[0], rows + 1)?;
        let (first, count) = (offsets[0] as usize, (offsets[rows] - offsets[0]) as usize);
        offsets.iter_mut().for_each(|offset| *offset -= first as u64);
        let indices = self.read(blob, 8 * (shape[0] + 1) + 4 * first, count)?;
        let band = Csr {
            shape: [rows, shape[1]],
            offsets,
            indices,
            values: self.read(&compressed.values.blob, 8 * first, count)?,
        };
        Ok(if band.shape == region.shape { band } else { band.cut(region.with_span(0, 0..rows)) })
    }

    /// Fills `to` row after row. It is 0 at first, and untouched where `matrix` stores nothing.
    pub fn read_into(&self, matrix: &Matrix, to: &mut [f64]) -> Result<()> {
        matrix.tiles.iter().try_for_each(|tile| {
            let [top, left] = tile.region.origin;
            self.read_tile(tile, &mut to[top * matrix.shape[1] + left..], matrix.shape[1])
        })
    }

    fn read_tile(&self, tile: &Tile, to: &mut [f64], to_pitch: usize) -> Result<()> {
        let (Region { origin: [top, left], shape: [rows, cols] }, steps) =
            (tile.in_source(), flipped_if(tile.is_transposed, [to_pitch, 1]));
        match &tile.source {
            Source::Sparse(compressed) => {
                let csr = self.read_compressed(compressed, tile.in_source())?;
                csr.entries().for_each(|([row, col], value)| to[row * steps[0] + col * steps[1]] = value);
            }
            Source::Dense { values, pitch }
                if rows == 1 || *pitch <= 2 * cols || !values.blob.is_on_device() =>
            {
                let start = |row: usize| 8 * ((top + row) * pitch + left);
                let has_rows = cols == 1 || steps[1] == 1;
                if has_rows && (rows == 1 || (*pitch == cols && steps[0] == cols)) {
                    return self.workspace.read(
                        &values.blob,
                        start(0),
                        cast_slice_mut(&mut to[..rows * cols]),
                    );
                }
                let height = if *pitch <= 2 * cols { (BAND / pitch).clamp(1, rows) } else { 1 };
                let mut band = zeroed::<f64>((height - 1) * pitch + cols)?;
                for first in (0..rows).step_by(height) {
                    let height = height.min(rows - first);
                    self.workspace.read(
                        &values.blob,
                        start(first),
                        cast_slice_mut(&mut band[..(height - 1) * pitch + cols]),
                    )?;
                    let to = &mut to[first * steps[0]..];
                    if has_rows {
                        (0..height).for_each(|row| {
                            to[row * steps[0]..][..cols].copy_from_slice(&band[row * pitch..][..cols])
                        });
                    } else {
                        (0..cols).for_each(|col| {
                            (0..height).for_each(|row| to[col * steps[1] + row] = band[row * pitch + col])
                        });
                    }
                }
            }
            Source::Part(_) | Source::Planned(_) => {
                return Err(Error::Misuse("the matrix is not in this process".into()));
            }
            _ => {
                let alone = Matrix::new(tile.region.shape, tile.cut(tile.region));
                for packed in self.map(&Formula::copy(), &[alone], tile.region.shape)?.tiles.iter() {
                    self.read_tile(
                        packed,
                        &mut to[packed.region.origin[0] * to_pitch + packed.region.origin[1]..],
                        to_pitch,
                    )?;
                }
            }
        }
        Ok(())
    }

    pub fn to_vec(&self, matrix: &Matrix) -> Result<Vec<f64>> {
        let mut values = zeroed(area(matrix.shape))?;
        self.read_into(matrix, &mut values).map(|()| values)
    }

    pub fn to_csr(&self, matrix: &Matrix) -> Result<Csr> {
        let part = |tile: &Tile| {
            let csr = match &tile.source {
                Source::Sparse(compressed) if tile.is_transposed => {
                    self.read_compressed(compressed, tile.in_source())?.transposed()?
                }
                Source::Sparse(compressed) => self.read_compressed(compressed, tile.in_source())?,
                _ => Csr::of_dense(tile.region.shape, &self.to_vec(&matrix.cut(tile.region))?),
            };
            Ok((tile.region.origin, csr))
        };
        Csr::assembled(matrix.shape, matrix.tiles.iter().map(part).collect::<Result<_>>()?)
    }

    /// Stores what would be generated at each use.
    pub(crate) fn realised(&self, matrix: &Matrix) -> Result<Matrix> {
        let mut parts = vec![matrix.filtered(|tile| !tile.is_generated())];
        for Tile { region, .. } in matrix.tiles.iter().filter(|tile| tile.is_generated()) {
            parts
                .push(self.map(&Formula::copy(), &[matrix.cut(*region)], region.shape)?.moved(region.origin));
        }
        Ok(Matrix::union(parts))
    }

    /// Joins many small sparse tiles, each of which would cost a launch and a row of offsets.
    pub fn coalesced(&self, matrix: &Matrix) -> Result<Matrix> {
        let is_small = |tile: &Tile| tile.is_sparse() && tile.bytes() < SMALL_TILE_BYTES;
        if matrix.tiles.len() < 2 || !matrix.tiles.iter().all(is_small) {
            return Ok(matrix.clone());
        }
        let ends = |axis: usize| {
            let spans = || matrix.regions().map(|region| region.span(axis));
            spans().map(|span| span.start).min().unwrap_or(0)..spans().map(|span| span.end).max().unwrap_or(0)
        };
        let hull = Region::of([0, 1].map(ends));
        if 8.0 * hull.shape[0] as f64 > matrix.bytes().max(1e6)
            && hull.shape[0] > matrix.regions().map(|region| region.shape[0]).sum()
        {
            return Ok(matrix.clone());
        }
        let joined = self.intake().sparse(&self.to_csr(&matrix.cut(hull))?)?;
        Ok(joined.moved(hull.origin).with_shape(matrix.shape))
    }
}
