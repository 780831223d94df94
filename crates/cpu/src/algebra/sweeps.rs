//! Maps and folds of a formula over a tile.

use std::convert::identity;
use std::ops::Range;

use firesteel_core::{Binary, Fold, Formula, Result, Sweep};
use pulp::{Simd, WithSimd};

use super::strips::{STRIP, Strips, specialised};
use super::{Cores, entry};

/// One thread's part of a sweep. `take` gets each strip's origin, width and values.
struct Share<'a, Take> {
    formula: &'a Formula,
    sweep: &'a Sweep,
    part: [Range<usize>; 2],
    take: Take,
}

impl<Take: FnMut([usize; 2], usize, &[f64])> WithSimd for Share<'_, Take> {
    type Output = ();

    #[inline(always)]
    fn with_simd<S: Simd>(mut self, simd: S) {
        let ([rows, cols], Sweep { inputs, to, .. }) = (self.part, self.sweep);
        // A tile that runs down the columns is read a whole cache line at a time.
        let is_mixed =
            rows.len() > 1 && inputs.iter().chain([to]).any(|tile| tile.steps[1] > 1 && tile.shape[1] > 1);
        let width = cols.len().min(if is_mixed { STRIP / 8 } else { STRIP });
        let mut strips = Strips::new(self.formula, inputs);
        for row in rows.clone().step_by(STRIP / width) {
            for col in cols.clone().step_by(width) {
                let shape = [(rows.end - row).min(STRIP / width), (cols.end - col).min(width)];
                // SAFETY: only `map` and `fold` make a share, within the inputs that their callers vouch for.
                (self.take)([row, col], shape[1], unsafe { strips.values(simd, [row, col], shape) });
            }
        }
    }
}

fn part_along(sweep: &Sweep, axis: usize, range: Range<usize>) -> [Range<usize>; 2] {
    let mut part = sweep.shape.map(|len| 0..len);
    part[axis] = range;
    part
}

#[inline(always)]
fn combine(binary: Binary, totals: &mut [f64], values: &[f64]) {
    specialised!(binary in Binary::{Add, Minimum, Maximum} => {
        for (total, &value) in totals.iter_mut().zip(values) {
            *total = binary.of(*total, value);
        }
    })
}

#[inline(always)]
fn total(fold: Fold, values: &[f64]) -> f64 {
    let mut lanes = [fold.identity(); 16];
    let (runs, rest) = values.as_chunks::<16>();
    for run in runs {
        combine(fold.binary(), &mut lanes, run);
    }
    for half in [8, 4, 2, 1].into_iter().filter(|_| !runs.is_empty()) {
        let (low, high) = lanes.split_at_mut(half);
        combine(fold.binary(), low, high);
    }
    rest.iter().fold(lanes[0], |total, &value| fold.binary().of(total, value))
}

impl Cores {
    /// # Safety
    /// As for `Calculator::start`.
    pub(super) unsafe fn map(&self, formula: &Formula, sweep: &Sweep) -> Result<()> {
        let (axis, to) = (usize::from(sweep.shape[0] < 64 && sweep.shape[1] > STRIP), sweep.to);
        let share = |range| {
            let take = identity(
                #[inline(always)]
                |[row, col]: [usize; 2], width: usize, values: &[f64]| {
                    let width =
                        if to.part([row, col], [2, width]).is_packed() { values.len() } else { width };
                    for (line, values) in values.chunks_exact(width).enumerate() {
                        let first = entry(&to, row + line, col);
                        // SAFETY: these entries of `to` are this share's alone.
                        unsafe {
                            match to.steps[1] {
                                1 => first.copy_from(values.as_ptr(), width),
                                step => {
                                    values.iter().enumerate().for_each(|(at, &x)| *first.add(at * step) = x)
                                }
                            }
                        }
                    }
                },
            );
            self.arch.dispatch(Share { formula, sweep, part: part_along(sweep, axis, range), take });
        };
        self.each_share(sweep.shape[axis], sweep.shape[1 - axis], 256, share).map(drop)
    }

    /// # Safety
    /// As for `Calculator::start`.
    pub(super) unsafe fn fold(&self, formula: &Formula, sweep: &Sweep, fold: Fold, adds: bool) -> Result<()> {
        let (axis, to) = (usize::from(sweep.shape[0] < 64 && sweep.shape[1] > STRIP), sweep.to);
        let keeps = to.shape.map(|len| len > 1);
        let share = |range| {
            let part = part_along(sweep, axis, range);
            let kept = (0..2).find(|&axis| keeps[axis]).map_or(0..1, |axis| part[axis].clone());
            let mut totals = vec![fold.identity(); kept.len()];
            let take = identity(
                #[inline(always)]
                |[row, col]: [usize; 2], width: usize, values: &[f64]| {
                    let width = if keeps == [false, false] { values.len() } else { width };
                    for (line, values) in values.chunks_exact(width).enumerate() {
                        if keeps[1] {
                            combine(fold.binary(), &mut totals[col - kept.start..], values);
                        } else {
                            let own = &mut totals[if keeps[0] { row + line - kept.start } else { 0 }];
                            *own = fold.binary().of(*own, total(fold, values));
                        }
                    }
                },
            );
            self.arch.dispatch(Share { formula, sweep, part, take });
            (kept, totals)
        };
        let most = if keeps[1 - axis] { ((1 << 20) / sweep.shape[1 - axis]).min(64) } else { 256 };
        let shares = self.each_share(sweep.shape[axis], sweep.shape[1 - axis], most, share)?;
        // SAFETY: `to` is packed, and the threads have ended.
        let result = unsafe { std::slice::from_raw_parts_mut(entry(&to, 0, 0), to.shape[0] * to.shape[1]) };
        if !adds {
            result.fill(fold.identity());
        }
        shares.into_iter().for_each(|(kept, totals)| combine(fold.binary(), &mut result[kept], &totals));
        Ok(())
    }
}
