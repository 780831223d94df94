//! Shares a product of dense tiles among the threads.

use std::slice::from_raw_parts_mut;

use faer::MatRef;
use firesteel_core::{Dense, Result, add_to, zeroed};

use super::panels::Block;
use super::{Cores, entry};

/// Up to this many entries, a result is summed over shares of the inner index.
const SMALL_RESULT: usize = 1 << 14;
/// Of a thread's block, from the one that copies least.
const SIDES: [usize; 4] = [960, 480, 240, 96];

/// # Safety
/// The tile is readable.
unsafe fn view<'a>(tile: Dense) -> MatRef<'a, f64> {
    let Dense { shape, steps, .. } = tile;
    // SAFETY: as the caller promises.
    unsafe {
        MatRef::from_raw_parts(entry(&tile, 0, 0), shape[0], shape[1], steps[0] as isize, steps[1] as isize)
    }
}

fn mirror_lower(square: &mut [f64], side: usize) {
    for first in (0..side).step_by(16) {
        for row in first..side {
            for col in first..row.min(first + 16) {
                square[col * side + row] = square[row * side + col];
            }
        }
    }
}

impl Cores {
    /// # Safety
    /// As for `Calculator::start`.
    pub(super) unsafe fn normal(&self, matrix: Dense, vector: Dense, to: Dense) -> Result<()> {
        // SAFETY: the caller vouches for the tiles, and `to` is packed.
        let (matrix, vector, to) =
            unsafe { (view(matrix), view(vector), from_raw_parts_mut(entry(&to, 0, 0), to.shape[0])) };
        self.there_and_back(matrix, &Vec::from_iter(vector.col(0).iter().copied()), to)
    }

    /// # Safety
    /// As for `Calculator::start`.
    pub(super) unsafe fn multiply(
        &self,
        left: Dense,
        right: Dense,
        to: Dense,
        is_symmetric: bool,
        adds: bool,
    ) -> Result<()> {
        let (area, inner) = (to.shape[0] * to.shape[1], left.shape[1]);
        // SAFETY: `to` is packed, and no block is at work while this is used.
        let result = || unsafe { from_raw_parts_mut(entry(&to, 0, 0), area) };
        if to.shape.contains(&1) {
            let (matrix, vector) =
                if to.shape[1] == 1 { (left, right) } else { (right.transposed(), left.transposed()) };
            // SAFETY: the caller vouches for the tiles.
            let (matrix, vector) = unsafe { (view(matrix), view(vector)) };
            return self.by_vector(matrix, &Vec::from_iter(vector.col(0).iter().copied()), result(), adds);
        }
        let reach =
            |[top, left]: [usize; 2]| if is_symmetric { top as isize - left as isize } else { isize::MAX };
        if area <= SMALL_RESULT && inner >= 4096 {
            let partials = self.each_share(inner, area, (inner / 1024).min(32), |range| {
                let mut sums: Vec<f64> = zeroed(area)?;
                let (left, right) = (
                    left.part([0, range.start], [to.shape[0], range.len()]),
                    right.part([range.start, 0], [range.len(), to.shape[1]]),
                );
                let to = Dense::packed(sums.as_mut_ptr().expose_provenance() as u64, to.shape);
                self.arch
                    .dispatch(Block { left, right, to, adds: false, reach: reach([0, 0]) })
                    .map(|()| sums)
            })?;
            if !adds {
                result().fill(0.0);
            }
            partials.into_iter().try_for_each(|sums| sums.map(|sums| add_to(result(), &sums)))?;
        } else {
            // The blocks change no bit, since each entry is summed in the same order.
            let origins = |side: usize| {
                let all = (0..to.shape[0])
                    .step_by(side)
                    .flat_map(|top| (0..to.shape[1]).step_by(side).map(move |left| [top, left]));
                (side, Vec::from_iter(all.filter(|&origin| reach(origin) >= 0)))
            };
            let enough =
                SIDES.into_iter().map(origins).find(|(_, origins)| origins.len() >= 6 * (self.threads - 1));
            let (side, origins) = enough.unwrap_or_else(|| origins(SIDES[3]));
            let block = |&origin: &[usize; 2]| {
                let shape = [0, 1].map(|axis| side.min(to.shape[axis] - origin[axis]));
                let (left, right) = (
                    left.part([origin[0], 0], [shape[0], inner]),
                    right.part([0, origin[1]], [inner, shape[1]]),
                );
                self.arch.dispatch(Block {
                    left,
                    right,
                    to: to.part(origin, shape),
                    adds,
                    reach: reach(origin),
                })
            };
            let shares =
                self.each_share(origins.len(), area * inner / 16 / origins.len(), 1024, |range| {
                    origins[range].iter().try_for_each(block)
                })?;
            shares.into_iter().collect::<Result<()>>()?;
        }
        if is_symmetric {
            mirror_lower(result(), to.shape[0]);
        }
        Ok(())
    }
}
