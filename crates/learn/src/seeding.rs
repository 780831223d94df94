//! Spark's local k-means++, which reduces the weighted candidates of k-means‖ to the starting centres.
//!
//! It has Spark's draws, and every sum has Spark's order, so the centres are Spark's to the last bit. Vectors
//! run across points.

use firesteel_core::{Error, Result, on_threads, zeroed};
use pulp::{Arch, Simd, WithSimd};
use rayon::prelude::*;

use crate::random::{Congruential, Draws};

const MOST_ITERATIONS: usize = 30;
const STRIP: usize = 32;
/// Fewer differences than this do not pay for a thread.
const PER_THREAD: usize = 1 << 21;

/// `points` has a row for each weight. Returns `count` such rows.
pub fn seed_centres(points: &[f64], weights: &[f64], count: usize, cores: usize) -> Result<Vec<f64>> {
    let cols = points.len().checked_div(weights.len()).unwrap_or(0);
    if cols == 0 || count == 0 || cols * weights.len() != points.len() {
        return Err(Error::Misuse(format!("{} numbers are not {} points", points.len(), weights.len())));
    }
    Arch::new().dispatch(Seeding { points, weights, cols, count, cores })
}

struct Seeding<'a> {
    points: &'a [f64],
    weights: &'a [f64],
    cols: usize,
    count: usize,
    cores: usize,
}

/// The first index at which the running sum reaches a random share of the whole.
fn pick(draws: &mut Congruential, terms: impl Iterator<Item = f64> + Clone) -> usize {
    let (goal, mut sum) = (draws.uniform() * terms.clone().sum::<f64>(), 0.0);
    let taken = terms.take_while(|term| {
        let is_short = sum < goal;
        sum += term;
        is_short
    });
    taken.count().saturating_sub(1)
}

#[inline(always)]
fn distances(strip: &[[f64; STRIP]], centre: &[f64]) -> [f64; STRIP] {
    let mut sums = [0.0; STRIP];
    for (line, c) in strip.iter().zip(centre) {
        for lane in 0..STRIP {
            sums[lane] += (line[lane] - c) * (line[lane] - c);
        }
    }
    sums
}

/// Gives each point of the strips its nearest centre, and tells whether that changed any.
struct Assignment<'a> {
    strips: &'a [[f64; STRIP]],
    centres: &'a [f64],
    cols: usize,
    owners: &'a mut [usize],
}

impl WithSimd for Assignment<'_> {
    type Output = bool;

    #[inline(always)]
    fn with_simd<S: Simd>(self, _: S) -> bool {
        let mut has_moved = false;
        for (strip, owners) in self.strips.chunks_exact(self.cols).zip(self.owners.chunks_mut(STRIP)) {
            let (mut least, mut nearest) = ([f64::INFINITY; STRIP], [0; STRIP]);
            for (index, centre) in self.centres.chunks_exact(self.cols).enumerate() {
                let found = distances(strip, centre);
                for lane in 0..STRIP {
                    nearest[lane] = if found[lane] < least[lane] { index } else { nearest[lane] };
                    least[lane] = if found[lane] < least[lane] { found[lane] } else { least[lane] };
                }
            }
            has_moved |= *owners != nearest[..owners.len()];
            owners.copy_from_slice(&nearest[..owners.len()]);
        }
        has_moved
    }
}

impl WithSimd for Seeding<'_> {
    type Output = Result<Vec<f64>>;

    #[inline(always)]
    fn with_simd<S: Simd>(self, _: S) -> Self::Output {
        let Self { points, weights, cols, count, cores } = self;
        let point = |index: usize| &points[index * cols..][..cols];
        let mut strips = zeroed::<[f64; STRIP]>(weights.len().div_ceil(STRIP) * cols)?;
        for (index, point) in points.chunks_exact(cols).enumerate() {
            strips[index / STRIP * cols..]
                .iter_mut()
                .zip(point)
                .for_each(|(line, &x)| line[index % STRIP] = x);
        }

        let (mut draws, mut centres) = (Congruential::new(0), zeroed::<f64>(count * cols)?);
        let mut costs = vec![f64::INFINITY; weights.len()];
        for (index, centre) in centres.chunks_exact_mut(cols).enumerate() {
            let terms = weights
                .iter()
                .zip(&costs)
                .map(|(weight, cost)| if index == 0 { *weight } else { weight * cost });
            centre.copy_from_slice(point(pick(&mut draws, terms)));
            for (strip, costs) in strips.chunks_exact(cols).zip(costs.chunks_mut(STRIP)) {
                let found = distances(strip, centre);
                costs.iter_mut().zip(found).for_each(|(cost, distance)| *cost = cost.min(distance));
            }
        }

        let mut owners = vec![usize::MAX; weights.len()];
        let each = weights.len().div_ceil(STRIP * cores.min(points.len() * count / PER_THREAD).max(1));
        for _ in 0..MOST_ITERATIONS {
            let has_moved = on_threads(cores, || {
                let shares = strips.par_chunks(each * cols).zip(owners.par_chunks_mut(each * STRIP));
                let assign = |(strips, owners)| {
                    Arch::new().dispatch(Assignment { strips, centres: &centres, cols, owners })
                };
                Ok(shares.map(assign).reduce(|| false, |first, second| first | second))
            })?;
            let mut totals = vec![0.0; count];
            centres.fill(0.0);
            for (index, (&owner, weight)) in owners.iter().zip(weights).enumerate() {
                centres[owner * cols..].iter_mut().zip(point(index)).for_each(|(sum, x)| *sum += weight * x);
                totals[owner] += weight;
            }
            for (centre, total) in centres.chunks_exact_mut(cols).zip(totals) {
                if total == 0.0 {
                    centre.copy_from_slice(point(draws.below(weights.len())));
                } else {
                    centre.iter_mut().for_each(|sum| *sum *= 1.0 / total);
                }
            }
            if !has_moved {
                break;
            }
        }
        Ok(centres)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_number_of_cores_changes_no_bit() {
        let mut draws = Congruential::new(1);
        let [points, weights] =
            [700 * 64, 700].map(|len| (0..len).map(|_| draws.uniform()).collect::<Vec<_>>());
        assert_eq!(seed_centres(&points, &weights, 150, 1), seed_centres(&points, &weights, 150, 3));
    }
}
