//! Checksums of a partition's rows. Each array has its own, so that they do not depend on where blocks end.

use std::hash::Hasher;

use bytemuck::cast_slice;
use firesteel_core::{Block, Features};
use twox_hash::XxHash3_64;

#[derive(Default)]
pub struct Checksums {
    /// Values, indices and the lengths of sparse rows.
    features: [XxHash3_64; 3],
    targets: [XxHash3_64; 2],
}

impl Checksums {
    pub fn add(&mut self, block: &Block<'_>) {
        self.features[0].write(cast_slice(block.values()));
        if let Features::Sparse { offsets, indices, .. } = block.features {
            let lengths: Vec<u64> = offsets.windows(2).map(|ends| ends[1] - ends[0]).collect();
            self.features[1].write(cast_slice(indices));
            self.features[2].write(cast_slice(&lengths));
        }
        self.targets[0].write(cast_slice(block.labels));
        self.targets[1].write(cast_slice(block.weights.unwrap_or_default()));
    }

    pub fn of_features(&self) -> u64 {
        combine(&self.features.each_ref().map(Hasher::finish))
    }

    pub fn of_targets(&self) -> u64 {
        combine(&self.targets.each_ref().map(Hasher::finish))
    }
}

pub fn combine(checksums: &[u64]) -> u64 {
    XxHash3_64::oneshot(cast_slice(checksums))
}
