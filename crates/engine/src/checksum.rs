//! Checksums of a partition's rows. They depend neither on where blocks end, nor on whether a row is
//! stored dense or sparse, since both follow from an executor's budget.

use std::hash::Hasher;

use bytemuck::cast_slice;
use firesteel_core::{Block, Features};
use twox_hash::XxHash3_64;

#[derive(Default)]
pub struct Checksums {
    features: XxHash3_64,
    targets: [XxHash3_64; 3],
}

/// A sum over the entries, to which a zero of either sign adds nothing. Each term is the folded 128-bit
/// product of the value's bits and a key of its column.
fn digest(cols: impl Iterator<Item = u64>, values: &[f64]) -> u64 {
    cols.zip(values).fold(0, |sum: u64, (col, value)| {
        let key = (2 * col + 1).wrapping_mul(0x9e37_79b9_7f4a_7c15);
        let product = u128::from((value + 0.0).to_bits()) * u128::from(key);
        sum.wrapping_add(product as u64 ^ (product >> 64) as u64)
    })
}

impl Checksums {
    pub fn add(&mut self, block: &Block<'_>) {
        let digests: Vec<u64> = match block.features {
            Features::Dense(values) => {
                values.chunks_exact(block.cols.max(1)).map(|row| digest(0.., row)).collect()
            }
            Features::Sparse { offsets, indices, values } => {
                let rows = offsets.windows(2).map(|ends| ends[0] as usize..ends[1] as usize);
                rows.map(|row| digest(indices[row.clone()].iter().map(|&col| col.into()), &values[row]))
                    .collect()
            }
        };
        self.features.write(cast_slice(&digests));
        self.targets.iter_mut().zip(block.targets()).for_each(|(sum, column)| sum.write(cast_slice(column)));
    }

    pub fn of_features(&self) -> u64 {
        self.features.finish()
    }

    pub fn of_targets(&self) -> u64 {
        combine(&self.targets.each_ref().map(Hasher::finish))
    }
}

pub fn combine(checksums: &[u64]) -> u64 {
    XxHash3_64::oneshot(cast_slice(checksums))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn of(features: Features<'_>) -> u64 {
        let mut checksums = Checksums::default();
        checksums.add(&Block { cols: 3, features, labels: &[0.0, 1.0], weights: None, baselines: None });
        checksums.of_features()
    }

    #[test]
    fn only_the_values_and_their_places_count() {
        let expected =
            of(Features::Sparse { offsets: &[0, 2, 3], indices: &[0, 2, 1], values: &[1.0, 2.0, 4.0] });
        assert_eq!(of(Features::Dense(&[1.0, -0.0, 2.0, 0.0, 4.0, 0.0])), expected);
        for other in
            [[2.0, 0.0, 1.0, 0.0, 4.0, 0.0], [0.0, 4.0, 0.0, 1.0, 0.0, 2.0], [-1.0, 0.0, -2.0, 0.0, 4.0, 0.0]]
        {
            assert_ne!(of(Features::Dense(&other)), expected);
        }
    }
}
