//! Rectangles of a matrix.

use std::ops::Range;

use serde::{Deserialize, Serialize};

/// Rows, then columns.
pub type Shape = [usize; 2];

pub fn area(shape: Shape) -> usize {
    shape[0].saturating_mul(shape[1])
}

pub fn flipped<T>([rows, cols]: [T; 2]) -> [T; 2] {
    [cols, rows]
}

pub fn flipped_if<T>(flips: bool, pair: [T; 2]) -> [T; 2] {
    if flips { flipped(pair) } else { pair }
}

pub fn in_words([rows, cols]: Shape) -> String {
    format!("({rows}, {cols})")
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Region {
    pub origin: [usize; 2],
    pub shape: Shape,
}

impl Region {
    pub fn whole(shape: Shape) -> Self {
        Self { origin: [0, 0], shape }
    }

    pub fn of([rows, cols]: [Range<usize>; 2]) -> Self {
        Self { origin: [rows.start, cols.start], shape: [rows.len(), cols.len()] }
    }

    pub fn span(self, axis: usize) -> Range<usize> {
        self.origin[axis]..self.origin[axis] + self.shape[axis]
    }

    pub fn with_span(mut self, axis: usize, span: Range<usize>) -> Self {
        (self.origin[axis], self.shape[axis]) = (span.start, span.len());
        self
    }

    pub fn area(self) -> usize {
        area(self.shape)
    }

    pub fn transposed(self) -> Self {
        Self { origin: flipped(self.origin), shape: flipped(self.shape) }
    }

    pub fn overlap(self, other: Self) -> Option<Self> {
        let shared = |axis: usize| {
            self.origin[axis].max(other.origin[axis])..self.span(axis).end.min(other.span(axis).end)
        };
        Some(Self::of([0, 1].map(shared))).filter(|region| region.area() > 0)
    }

    pub fn moved(self, by: [usize; 2]) -> Self {
        Self { origin: [0, 1].map(|axis| self.origin[axis] + by[axis]), ..self }
    }

    /// In the coordinates of `outer`, which contains it.
    pub fn within(self, outer: Self) -> Self {
        Self { origin: [0, 1].map(|axis| self.origin[axis] - outer.origin[axis]), ..self }
    }

    /// The entries of an operand of this shape that broadcasting repeats over the region.
    pub fn in_operand(self, shape: Shape) -> Self {
        Self::of([0, 1].map(|axis| if shape[axis] == 1 { 0..1 } else { self.span(axis) }))
    }

    /// Parts of at most `most` entries, as near to squares as its shape allows.
    pub fn split(self, most: usize) -> Vec<Self> {
        let [rows, cols] = self.shape.map(|len| len.max(1));
        let width = cols.min(most / rows.min(most.isqrt()));
        let spans = |axis: usize, step: usize| {
            let Range { start, end } = self.span(axis);
            (start..end).step_by(step).map(move |first| first..end.min(first + step))
        };
        spans(0, most / width)
            .flat_map(|rows| spans(1, width).map(move |cols| Self::of([rows.clone(), cols])))
            .collect()
    }
}
