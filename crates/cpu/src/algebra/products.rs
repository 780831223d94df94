//! Products of tiles: faer's for dense ones, and a row at a time for sparse ones.

use std::convert::identity;
use std::slice::{from_raw_parts, from_raw_parts_mut};

use faer::linalg::matmul::matmul;
use faer::linalg::matmul::triangular::{self, BlockStructure};
use faer::{Accum, MatMut, MatRef, Par};
use firesteel_core::{Dense, Result, Sparse, add_to, on_threads, zeroed};

use super::{Cores, entry};

/// Fewer multiplications than this do not pay for threads.
const THREADED: usize = 1 << 20;
/// Up to this many entries, a result is summed over shares of the inner index.
const SMALL_RESULT: usize = 1 << 14;

/// # Safety
/// The tile is readable, and has this row.
#[inline(always)]
pub unsafe fn entries(tile: &Sparse, row: usize) -> impl Iterator<Item = (usize, f64)> {
    // SAFETY: offsets were checked as the tile was made.
    let (mut indices, mut values) = unsafe {
        let [start, end] = *(tile.offsets as *const u64).add(row).cast::<[usize; 2]>();
        (
            from_raw_parts((tile.indices as *const u32).add(start), end - start),
            from_raw_parts((tile.values as *const f64).add(start), end - start),
        )
    };
    let first = tile.first_col;
    if tile.is_cut {
        let [start, end] =
            [first, first + tile.shape[1]].map(|col| indices.partition_point(|&at| (at as usize) < col));
        (indices, values) = (&indices[start..end], &values[start..end]);
    }
    indices.iter().zip(values).map(move |(&col, &x)| (col as usize - first, x))
}

/// # Safety
/// The tile is readable.
unsafe fn view<'a>(tile: Dense) -> MatRef<'a, f64> {
    let Dense { shape, steps, .. } = tile;
    // SAFETY: as the caller promises.
    unsafe {
        MatRef::from_raw_parts(entry(&tile, 0, 0), shape[0], shape[1], steps[0] as isize, steps[1] as isize)
    }
}

/// A symmetric product fills the lower triangle alone.
fn product(to: &mut [f64], [left, right]: [MatRef<'_, f64>; 2], is_symmetric: bool, accum: Accum, par: Par) {
    // As Cᵀ = Bᵀ·Aᵀ, since faer prefers a result that runs down its columns.
    let to = MatMut::from_column_major_slice_mut(to, right.ncols(), left.nrows());
    let (first, second, whole) = (right.transpose(), left.transpose(), BlockStructure::Rectangular);
    if is_symmetric {
        triangular::matmul(to, BlockStructure::TriangularUpper, accum, first, whole, second, whole, 1.0, par);
    } else {
        matmul(to, accum, first, second, 1.0, par);
    }
}

fn mirror_lower(square: &mut [f64], side: usize) {
    const BAND: usize = 16;
    for first in (0..side).step_by(BAND) {
        for row in first..side {
            for col in first..row.min(first + BAND) {
                square[col * side + row] = square[row * side + col];
            }
        }
    }
}

/// # Safety
/// For all of these, as for `Calculator::start`.
impl Cores {
    pub(super) unsafe fn multiply(
        &self,
        left: Dense,
        right: Dense,
        to: Dense,
        is_symmetric: bool,
        adds: bool,
    ) -> Result<()> {
        let (area, inner) = (to.shape[0] * to.shape[1], left.shape[1]);
        // SAFETY: the caller vouches for the tiles, and `to` is packed.
        let (left, right, result) =
            unsafe { (view(left), view(right), from_raw_parts_mut(entry(&to, 0, 0), area)) };
        let accum = if adds { Accum::Add } else { Accum::Replace };
        if self.threads == 1 || area * inner < THREADED {
            product(result, [left, right], is_symmetric, accum, Par::Seq);
        } else if area <= SMALL_RESULT && inner >= 4096 {
            let partials = self.each_share(inner, area, (inner / 1024).min(32), |range| {
                let factors = [left.get(.., range.clone()), right.get(range, ..)];
                zeroed(area).map(|mut sums| {
                    product(&mut sums, factors, is_symmetric, Accum::Replace, Par::Seq);
                    sums
                })
            })?;
            if !adds {
                result.fill(0.0);
            }
            partials.into_iter().try_for_each(|sums| sums.map(|sums| add_to(result, &sums)))?;
        } else {
            on_threads(self.threads, || {
                product(result, [left, right], is_symmetric, accum, Par::rayon(self.threads));
                Ok(())
            })?;
        }
        if is_symmetric {
            mirror_lower(result, to.shape[0]);
        }
        Ok(())
    }

    pub(super) unsafe fn sparse_by_dense(&self, left: Sparse, right: Dense, to: Dense) -> Result<()> {
        let width = to.shape[1];
        // SAFETY: rows of `right` and `to` are contiguous, and one thread has each row of `to`.
        let row = identity(
            #[inline(always)]
            |row| unsafe {
                let sums = from_raw_parts_mut(entry(&to, row, 0), width);
                if let [sum] = sums {
                    *sum += entries(&left, row).map(|(inner, x)| x * *entry(&right, inner, 0)).sum::<f64>();
                    return;
                }
                for (inner, x) in entries(&left, row) {
                    for (sum, y) in sums.iter_mut().zip(from_raw_parts(entry(&right, inner, 0), width)) {
                        *sum += x * y;
                    }
                }
            },
        );
        self.each_row(to.shape[0], left.row_entries * width, row)
    }

    pub(super) unsafe fn sparse_by_sparse(&self, left: Sparse, right: Sparse, to: Dense) -> Result<()> {
        // SAFETY: one thread has each row of `to`.
        self.each_row(to.shape[0], left.row_entries * right.row_entries, |row| unsafe {
            let sums = entry(&to, row, 0);
            for (inner, x) in entries(&left, row) {
                entries(&right, inner).for_each(|(col, y)| *sums.add(col) += x * y);
            }
        })
    }
}
