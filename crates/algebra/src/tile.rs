//! A rectangle of a matrix, as a view of where its numbers come from.

use std::sync::{Arc, OnceLock};

use firesteel_core::Random;
use firesteel_engine::Blob;

use crate::cluster::Part;
use crate::region::{Region, Shape, area, flipped_if};

pub struct Values {
    pub blob: Blob,
    /// The least and the greatest, or NaN.
    pub bounds: OnceLock<[f64; 2]>,
}

impl Values {
    pub fn new(blob: Blob) -> Arc<Self> {
        Arc::new(Self { blob, bounds: OnceLock::new() })
    }
}

/// CSR's offsets, in 64 bits each, and then its indices in 32.
pub struct Pattern {
    pub blob: Blob,
    pub shape: Shape,
    pub entries: usize,
}

pub struct Compressed {
    pub pattern: Arc<Pattern>,
    pub values: Arc<Values>,
    pub transposed: OnceLock<Arc<Compressed>>,
}

#[derive(Clone)]
pub enum Source {
    /// Row after row, `pitch` entries apart.
    Dense {
        values: Arc<Values>,
        pitch: usize,
    },
    Sparse(Arc<Compressed>),
    /// These two are generated where they are used.
    Random(Random),
    Constant(f64),
    /// Held by an executor.
    Part(Arc<Part>),
    /// What `explain` expects this process to compute, with its density.
    Planned(f64),
}

/// The bytes that each entry of a matrix of this density takes, zeros included.
pub fn entry_bytes(density: f64) -> f64 {
    if density > DENSE_FROM { 8.0 } else { 12.0 * density }
}

/// Above this density a tile is stored with its zeros.
pub const DENSE_FROM: f64 = 1.0 / 3.0;

#[derive(Clone)]
pub struct Tile {
    pub region: Region,
    pub source: Source,
    /// Where its first entry lies in the source.
    pub corner: [usize; 2],
    pub is_transposed: bool,
}

impl Tile {
    pub fn new(region: Region, source: Source) -> Self {
        Self { region, source, corner: [0, 0], is_transposed: false }
    }

    /// `blob` has the entries row after row, or column after column if it `is_transposed`.
    pub fn packed(region: Region, blob: Blob, is_transposed: bool) -> Self {
        let pitch = flipped_if(is_transposed, region.shape)[1];
        Self { is_transposed, ..Self::new(region, Source::Dense { values: Values::new(blob), pitch }) }
    }

    pub fn in_source(&self) -> Region {
        Region { origin: self.corner, shape: flipped_if(self.is_transposed, self.region.shape) }
    }

    pub fn transposed(&self) -> Self {
        Self { region: self.region.transposed(), is_transposed: !self.is_transposed, ..self.clone() }
    }

    pub fn moved(&self, by: [usize; 2]) -> Self {
        Self { region: self.region.moved(by), ..self.clone() }
    }

    /// What lies in `outer`, in its coordinates.
    pub fn cut(&self, outer: Region) -> Option<Self> {
        let shared = self.region.overlap(outer)?;
        let skipped = flipped_if(self.is_transposed, shared.within(self.region).origin);
        Some(Self {
            region: shared.within(outer),
            corner: self.in_source().moved(skipped).origin,
            ..self.clone()
        })
    }

    pub fn is_sparse(&self) -> bool {
        matches!(self.source, Source::Sparse(_))
    }

    pub fn is_generated(&self) -> bool {
        matches!(self.source, Source::Random(_) | Source::Constant(_))
    }

    pub fn part(&self) -> Option<&Arc<Part>> {
        if let Source::Part(part) = &self.source { Some(part) } else { None }
    }

    pub fn values(&self) -> Option<&Arc<Values>> {
        match &self.source {
            Source::Dense { values, .. } => Some(values),
            Source::Sparse(compressed) => Some(&compressed.values),
            _ => None,
        }
    }

    pub fn blobs(&self) -> impl Iterator<Item = &Blob> {
        let pattern =
            if let Source::Sparse(compressed) = &self.source { Some(&compressed.pattern.blob) } else { None };
        self.values().map(|values| &values.blob).into_iter().chain(pattern)
    }

    /// That of its whole source.
    pub fn density(&self) -> f64 {
        match &self.source {
            Source::Sparse(compressed) => {
                compressed.pattern.entries as f64 / area(compressed.pattern.shape) as f64
            }
            Source::Part(part) => part.density,
            Source::Planned(density) => *density,
            _ => 1.0,
        }
    }

    /// What it takes to send it, about.
    pub fn bytes(&self) -> f64 {
        if self.is_generated() { 0.0 } else { self.region.area() as f64 * entry_bytes(self.density()) }
    }
}
