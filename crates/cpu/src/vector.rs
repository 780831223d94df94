//! Loops that the compiler turns into vectors, given enough independent sums.

const SUMS: usize = 16;

/// Σ term(aᵢ, bᵢ), over the length of `a`.
#[inline(always)]
pub fn sum_pairs(a: &[f64], b: &[f64], term: impl Fn(f64, f64) -> f64) -> f64 {
    let ((a, a_rest), (b, b_rest)) = (a.as_chunks::<SUMS>(), b[..a.len()].as_chunks::<SUMS>());
    let rest: f64 = a_rest.iter().zip(b_rest).map(|(&a, &b)| term(a, b)).sum();
    if a.is_empty() {
        return rest;
    }
    let mut sums = [0.0; SUMS];
    for (a, b) in a.iter().zip(b) {
        for lane in 0..SUMS {
            sums[lane] += term(a[lane], b[lane]);
        }
    }
    for half in [8, 4, 2, 1] {
        for lane in 0..half {
            sums[lane] += sums[lane + half];
        }
    }
    sums[0] + rest
}

#[inline(always)]
pub fn dot(a: &[f64], b: &[f64]) -> f64 {
    sum_pairs(a, b, |a, b| a * b)
}

/// sums += factor·row.
#[inline(always)]
pub fn add_row(sums: &mut [f64], factor: f64, row: firesteel_core::Row<'_>) {
    match row.indices {
        None => sums.iter_mut().zip(row.values).for_each(|(sum, x)| *sum += factor * x),
        Some(_) => row.entries().for_each(|(col, x)| sums[col] += factor * x),
    }
}
