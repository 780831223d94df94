//! One tile as bytes, for its way to another process. The form is never stored beyond an application.

use std::fs::File;
use std::io::{Read, Write};
use std::path::Path;

use bytemuck::{cast_slice, pod_collect_to_vec};
use firesteel_core::{Error, Result, zeroed};

use crate::csr::Csr;
use crate::matrix::Matrix;
use crate::region::{Region, area, flipped_if};
use crate::site::Site;
use crate::tile::Source;
use crate::transfer::Intake;

/// The origin, the shape, whether it is transposed, and how many entries it has if it is sparse.
type Header = [u64; 6];
const DENSE: u64 = u64::MAX;

impl Matrix {
    pub fn parcels(&self) -> usize {
        self.tiles.len()
    }
}

impl Site {
    pub fn pack(&self, matrix: &Matrix, index: usize) -> Result<Vec<u8>> {
        let tile = &matrix.tiles[index];
        let header = |entries: u64| -> Header {
            let Region { origin: [top, left], shape: [rows, cols] } = tile.region;
            [top as u64, left as u64, rows as u64, cols as u64, tile.is_transposed.into(), entries]
        };
        if let Source::Sparse(compressed) = &tile.source {
            let Csr { offsets, indices, values, .. } = self.read_compressed(compressed, tile.in_source())?;
            let header = header(values.len() as u64);
            return Ok([
                cast_slice(&header),
                cast_slice(&offsets),
                cast_slice(&values),
                cast_slice(&indices),
            ]
            .concat());
        }
        let alone = Matrix::new(tile.region.shape, tile.cut(tile.region));
        let values = self.to_vec(&if tile.is_transposed { alone.transposed() } else { alone })?;
        Ok([cast_slice::<_, u8>(&header(DENSE)), cast_slice(&values)].concat())
    }
}

fn failed(cause: std::io::Error) -> Error {
    Error::Unsupported(format!("a matrix could not pass through a temporary file: {cause}"))
}

/// Between Python and the driver, a file has the shape, the number of parcels, and each one after its length.
impl Site {
    pub fn save(&self, matrix: &Matrix, path: &Path) -> Result<()> {
        let mut file = File::create(path).map_err(failed)?;
        file.write_all(cast_slice(&[matrix.shape[0], matrix.shape[1], matrix.parcels()])).map_err(failed)?;
        (0..matrix.parcels()).try_for_each(|index| {
            let parcel = self.pack(matrix, index)?;
            file.write_all(&parcel.len().to_ne_bytes()).and_then(|()| file.write_all(&parcel)).map_err(failed)
        })
    }

    pub fn load(&self, path: &Path) -> Result<Matrix> {
        let (mut file, mut intake) = (File::open(path).map_err(failed)?, self.intake());
        let mut next = |bytes: usize| {
            zeroed(bytes)
                .and_then(|mut read: Vec<u8>| file.read_exact(&mut read).map(|()| read).map_err(failed))
        };
        let [rows, cols, parcels]: [usize; 3] = bytemuck::pod_read_unaligned(&next(24)?);
        let part = |_| {
            let len = bytemuck::pod_read_unaligned(&next(8)?);
            intake.unpack(&next(len)?)
        };
        Ok(Matrix::union((0..parcels).map(part).collect::<Result<Vec<_>>>()?).with_shape([rows, cols]))
    }
}

impl Intake<'_> {
    /// A matrix that ends with the tile, which is in its old place.
    pub fn unpack(&mut self, parcel: &[u8]) -> Result<Matrix> {
        let damaged = || Error::Misuse("a tile arrived incomplete".into());
        let (header, body) = parcel.split_at_checked(size_of::<Header>()).ok_or_else(damaged)?;
        let header: Header = bytemuck::pod_read_unaligned(header);
        let [top, left, rows, cols, is_transposed, entries] = header.map(|word| word as usize);
        let shape = flipped_if(is_transposed == 1, [rows, cols]);
        let stored = if header[5] == DENSE {
            (body.len() == 8 * area(shape)).then_some(()).ok_or_else(damaged)?;
            self.dense_from(shape, |at, run| {
                let bytes = &body[8 * at..][..8 * run.len()];
                bytemuck::cast_slice_mut(run).copy_from_slice(bytes);
                Ok(())
            })?
        } else {
            let (offsets, rest) = body.split_at_checked(8 * (shape[0] + 1)).ok_or_else(damaged)?;
            let (values, indices) = rest.split_at_checked(8 * entries).ok_or_else(damaged)?;
            let csr = Csr::checked(
                shape,
                pod_collect_to_vec(offsets),
                pod_collect_to_vec(indices),
                pod_collect_to_vec(values),
            )?;
            self.sparse_up_to(1.0, &csr)?
        };
        let placed = if is_transposed == 1 { stored.transposed() } else { stored };
        Ok(placed.moved([top, left]))
    }
}
