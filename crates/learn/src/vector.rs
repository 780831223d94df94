//! Arithmetic on slices of equal length, in forms that the compiler vectorises.

use firesteel_core::{Result, on_threads};
use rayon::prelude::*;

pub fn dot(a: &[f64], b: &[f64]) -> f64 {
    // The compiler may not reorder one running sum, so keep several.
    const LANES: usize = 8;
    let ((a_chunks, a_rest), (b_chunks, b_rest)) = (a.as_chunks::<LANES>(), b.as_chunks::<LANES>());
    let mut sums = [0.0; LANES];
    for (a, b) in a_chunks.iter().zip(b_chunks) {
        (0..LANES).for_each(|lane| sums[lane] += a[lane] * b[lane]);
    }
    sums.iter().sum::<f64>() + a_rest.iter().zip(b_rest).map(|(a, b)| a * b).sum::<f64>()
}

pub fn norm(a: &[f64]) -> f64 {
    dot(a, a).sqrt()
}

/// total += factor·term.
pub fn add_scaled(total: &mut [f64], factor: f64, term: &[f64]) {
    total.iter_mut().zip(term).for_each(|(total, term)| *total += factor * term);
}

pub fn rescale(values: &mut [f64], factor: f64) {
    values.iter_mut().for_each(|value| *value *= factor);
}

pub fn difference(a: &[f64], b: &[f64]) -> Vec<f64> {
    a.iter().zip(b).map(|(a, b)| a - b).collect()
}

/// Element by element.
pub fn product(a: &[f64], b: &[f64]) -> Vec<f64> {
    a.iter().zip(b).map(|(a, b)| a * b).collect()
}

/// from + fraction·(to − from).
pub fn between(from: &[f64], to: &[f64], fraction: f64) -> Vec<f64> {
    from.iter().zip(to).map(|(from, to)| from + fraction * (to - from)).collect()
}

/// What one core takes at a time. It fixes the order of a sum, whatever the cores.
const SHARE: usize = 1 << 14;

pub fn long_dot(a: &[f64], b: &[f64], threads: usize) -> Result<f64> {
    let shares = (a.par_chunks(SHARE), b.par_chunks(SHARE)).into_par_iter();
    Ok(on_threads(threads, || Ok(shares.map(|(a, b)| dot(a, b)).collect::<Vec<_>>()))?.iter().sum())
}

/// total = own·from + factor·term, and then total·probe, in one trip through memory.
/// An empty `from` is the total itself, and an empty term or probe is zero.
pub struct Sweep<'a> {
    pub from: &'a [f64],
    pub own: f64,
    pub factor: f64,
    pub term: &'a [f64],
    pub probe: &'a [f64],
}

impl<'a> Sweep<'a> {
    pub fn over(&self, total: &mut [f64], threads: usize) -> Result<f64> {
        let sweep = |(share, total): (usize, &mut [f64])| {
            let range = share * SHARE..share * SHARE + total.len();
            let part = |whole: &'a [f64]| if whole.is_empty() { whole } else { &whole[range.clone()] };
            if !self.from.is_empty() {
                total.copy_from_slice(part(self.from));
            }
            if self.own != 1.0 {
                rescale(total, self.own);
            }
            add_scaled(total, self.factor, part(self.term));
            if self.probe.is_empty() { 0.0 } else { dot(total, part(self.probe)) }
        };
        let shares = total.par_chunks_mut(SHARE).enumerate();
        Ok(on_threads(threads, || Ok(shares.map(sweep).collect::<Vec<_>>()))?.iter().sum())
    }
}
