//! Products of sparse tiles, a row at a time.

use std::slice::{from_raw_parts, from_raw_parts_mut};

use firesteel_core::{Dense, Result, Sparse};
use pulp::{Simd, WithSimd};

use super::{Cores, entry};
use crate::prefetch::prefetch;

/// Entries between asking for a dense row and using it.
const AHEAD: usize = 12;

/// # Safety
/// The tile is readable, and has this row.
#[inline(always)]
unsafe fn stored<'a>(tile: &Sparse, row: usize) -> (&'a [u32], &'a [f64]) {
    // SAFETY: offsets were checked as the tile was made.
    let (indices, values) = unsafe {
        let [start, end] = *(tile.offsets as *const u64).add(row).cast::<[usize; 2]>();
        (
            from_raw_parts((tile.indices as *const u32).add(start), end - start),
            from_raw_parts((tile.values as *const f64).add(start), end - start),
        )
    };
    if !tile.is_cut {
        return (indices, values);
    }
    let [start, end] =
        [0, tile.shape[1]].map(|col| indices.partition_point(|&at| (at as usize) < tile.first_col + col));
    (&indices[start..end], &values[start..end])
}

/// # Safety
/// As for `stored`.
#[inline(always)]
pub unsafe fn entries(tile: &Sparse, row: usize) -> impl Iterator<Item = (usize, f64)> {
    // SAFETY: as the caller promises.
    let ((indices, values), first) = (unsafe { stored(tile, row) }, tile.first_col);
    indices.iter().zip(values).map(move |(&col, &x)| (col as usize - first, x))
}

/// Only `sparse_by_dense` makes one, from tiles that its caller vouches for.
struct Rows {
    left: Sparse,
    right: Dense,
    to: Dense,
    rows: std::ops::Range<usize>,
}

impl Rows {
    /// The sums of `width` columns from `col` on stay in `N` registers, the last of which may not be full.
    #[inline(always)]
    fn add<S: Simd, const N: usize>(&self, simd: S, row: usize, col: usize, width: usize) {
        // SAFETY: rows of `right` and `to` are contiguous, and one thread has each row of `to`.
        let ((indices, values), to) =
            unsafe { (stored(&self.left, row), from_raw_parts_mut(entry(&self.to, row, col), width)) };
        // SAFETY: the indices lie within `right`.
        let line = |inner: u32| unsafe {
            from_raw_parts(entry(&self.right, inner as usize - self.left.first_col, col), width)
        };
        let (mut sums, lanes) = ([simd.splat_f64s(0.0); N], S::F64_LANES);
        for (at, (&inner, &x)) in indices.iter().zip(values).enumerate() {
            if let Some(&later) = indices.get(at + AHEAD) {
                (0..=N * lanes / 8).for_each(|step| prefetch(line(later), 8 * step));
            }
            let (full, last) = line(inner).split_at((N - 1) * lanes);
            for (sum, &y) in sums.iter_mut().zip(S::as_simd_f64s(full).0) {
                *sum = simd.mul_add_e_f64s(simd.splat_f64s(x), y, *sum);
            }
            sums[N - 1] = simd.mul_add_e_f64s(simd.splat_f64s(x), simd.partial_load_f64s(last), sums[N - 1]);
        }
        to.iter_mut().zip(bytemuck::cast_slice::<_, f64>(&sums)).for_each(|(to, sum)| *to += sum);
    }
}

impl WithSimd for Rows {
    type Output = ();

    #[inline(always)]
    fn with_simd<S: Simd>(self, simd: S) {
        let (cols, lanes) = (self.to.shape[1], S::F64_LANES);
        for row in self.rows.clone() {
            let mut col = 0;
            while col < cols {
                let registers = (cols - col).div_ceil(lanes);
                let width = (cols - col).min(lanes * if registers < 8 { 4 } else { 8 });
                match registers {
                    1 => self.add::<S, 1>(simd, row, col, width),
                    2 => self.add::<S, 2>(simd, row, col, width),
                    3 => self.add::<S, 3>(simd, row, col, width),
                    4..8 => self.add::<S, 4>(simd, row, col, width),
                    _ => self.add::<S, 8>(simd, row, col, width),
                }
                col += width;
            }
        }
    }
}

/// # Safety
/// For both, as for `Calculator::start`.
impl Cores {
    pub(super) unsafe fn sparse_by_dense(&self, left: Sparse, right: Dense, to: Dense) -> Result<()> {
        let [rows, cols] = to.shape;
        if cols == 1 {
            // SAFETY: one thread has each row of `to`.
            return self.each_row(rows, left.row_entries, |row| unsafe {
                *entry(&to, row, 0) +=
                    entries(&left, row).map(|(inner, x)| x * *entry(&right, inner, 0)).sum::<f64>();
            });
        }
        self.each_share(rows, left.row_entries * cols, 1024, |rows| {
            self.arch.dispatch(Rows { left, right, to, rows })
        })
        .map(drop)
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
