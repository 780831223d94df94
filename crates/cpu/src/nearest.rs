//! Each row's nearest centre. One product scores a tile of rows as x·c − ‖c‖²/2, and the distance to the
//! winner is then summed from the differences, so it keeps its digits.

use faer::linalg::matmul::matmul;
use faer::{Accum, MatMut, MatRef, Par};
use firesteel_core::{Block, CANCELLED, Features, Metric, Op, Result, Row, TALLIES, zeroed};
use pulp::Simd;

use crate::vector::{add_row, dot, sum_pairs};

pub const TILE_ROWS: usize = 128;
/// Centres scored at a time, so that the scores stay in the second cache.
const TILE_CENTRES: usize = 256;

type Line = [f64; TILE_ROWS];

/// Where the rows' centres and distances go.
pub enum Sink<'a> {
    Groups(&'a mut [f64]),
    /// From the place of the first row on.
    Distances(&'a mut [f64]),
}

struct Centres<'a> {
    metric: Metric,
    cols: usize,
    values: &'a [f64],
    squared_norms: &'a [f64],
    biases: Vec<f64>,
}

pub struct NearestPass<'a> {
    centres: Centres<'a>,
    shift: Option<&'a [f64]>,
    /// Column by column, for sparse rows.
    transposed: Vec<f64>,
    scores: Vec<Line>,
    shifted: Vec<f64>,
}

impl<'a> NearestPass<'a> {
    /// In doubles.
    pub fn scratch(op: &Op<'_>, has_dense: bool, has_sparse: bool) -> usize {
        let shifted = op.shift.map_or(0, |_| if has_dense { TILE_ROWS * op.cols } else { op.cols });
        TILE_ROWS * op.statistic.width().min(TILE_CENTRES)
            + shifted
            + op.coefficients.len() * usize::from(has_sparse)
    }

    pub fn new(op: &Op<'a>, metric: Metric) -> Result<Self> {
        let (cols, count) = (op.cols, op.statistic.width());
        let (values, squared_norms) = op.coefficients.split_at(count * cols);
        let biases = squared_norms
            .iter()
            .map(|norm| if metric == Metric::Cosine { 0.0 } else { -0.5 * norm })
            .collect();
        Ok(Self {
            centres: Centres { metric, cols, values, squared_norms, biases },
            shift: op.shift,
            transposed: Vec::new(),
            scores: zeroed(count.min(TILE_CENTRES))?,
            shifted: Vec::new(),
        })
    }

    #[inline(always)]
    pub fn add<S: Simd>(&mut self, simd: S, block: &Block<'_>, mut sink: Sink<'_>) -> Result<()> {
        let (cols, count) = (self.centres.cols, self.centres.biases.len());
        let Features::Dense(values) = block.features else { return self.add_sparse(block, sink) };
        for (tile, mut x) in values.chunks(TILE_ROWS * cols).enumerate() {
            if let Some(shift) = self.shift {
                self.shifted.resize(x.len().max(self.shifted.len()), 0.0);
                for (to, values) in self.shifted.chunks_exact_mut(cols).zip(x.chunks_exact(cols)) {
                    Row { indices: None, values }.spread(Some(shift), to);
                }
                x = &self.shifted[..x.len()];
            }
            let (mut best, mut winners): (Line, Line) = ([f64::NEG_INFINITY; TILE_ROWS], [0.0; TILE_ROWS]);
            let rows = MatRef::from_row_major_slice(x, x.len() / cols, cols);
            for first in (0..count).step_by(TILE_CENTRES) {
                let scores = &mut self.scores[..TILE_CENTRES.min(count - first)];
                let len = scores.len();
                let centres = MatRef::from_column_major_slice(
                    &self.centres.values[first * cols..][..len * cols],
                    cols,
                    len,
                );
                let into = MatMut::from_column_major_slice_mut(scores.as_flattened_mut(), TILE_ROWS, len);
                matmul(into.subrows_mut(0, rows.nrows()), Accum::Replace, rows, centres, 1.0, Par::Seq);
                keep_best(simd, scores, &self.centres.biases[first..], first, &mut best, &mut winners);
            }
            for (at, values) in x.chunks_exact(cols).enumerate() {
                let (index, row) = (tile * TILE_ROWS + at, Row { indices: None, values });
                self.centres.settle(row, winners[at] as usize, index, block.weight(index), &mut sink);
            }
        }
        Ok(())
    }

    #[inline(always)]
    fn add_sparse(&mut self, block: &Block<'_>, mut sink: Sink<'_>) -> Result<()> {
        let (cols, count) = (self.centres.cols, self.centres.biases.len());
        if self.transposed.is_empty() {
            self.transposed = zeroed(cols * count)?;
            let centres = MatRef::from_row_major_slice(self.centres.values, count, cols);
            MatMut::from_column_major_slice_mut(&mut self.transposed, count, cols).copy_from(centres);
        }
        let mut scores = self.centres.biases.clone();
        for index in 0..block.rows() {
            let mut row = block.row(index);
            if let Some(shift) = self.shift {
                self.shifted.clear();
                self.shifted.extend(row.entries().map(|(col, x)| x - shift[col]));
                row.values = &self.shifted;
            }
            scores.copy_from_slice(&self.centres.biases);
            for (col, x) in row.entries() {
                add_row(
                    &mut scores,
                    x,
                    Row { indices: None, values: &self.transposed[col * count..][..count] },
                );
            }
            let winner = (1..count).fold(0, |best, k| if scores[k] > scores[best] { k } else { best });
            self.centres.settle(row, winner, index, block.weight(index), &mut sink);
        }
        Ok(())
    }
}

/// With one lane per row. Four vectors at a time hide the latency of the comparison.
#[inline(always)]
fn keep_best<S: Simd>(
    simd: S,
    scores: &[Line],
    biases: &[f64],
    first: usize,
    best: &mut Line,
    winners: &mut Line,
) {
    let (best, winners) =
        (S::as_mut_simd_f64s(best).0.as_chunks_mut::<4>().0, S::as_mut_simd_f64s(winners).0);
    for (strip, (best, winners)) in best.iter_mut().zip(winners.as_chunks_mut::<4>().0).enumerate() {
        let (mut top, mut own, mut centre) = (*best, *winners, simd.splat_f64s(first as f64));
        for (line, &bias) in scores.iter().zip(biases) {
            let products = &S::as_simd_f64s(line).0.as_chunks::<4>().0[strip];
            for at in 0..4 {
                let score = simd.add_f64s(products[at], simd.splat_f64s(bias));
                let wins = simd.greater_than_f64s(score, top[at]);
                top[at] = simd.select_f64s(wins, score, top[at]);
                own[at] = simd.select_f64s(wins, centre, own[at]);
            }
            centre = simd.add_f64s(centre, simd.splat_f64s(1.0));
        }
        (*best, *winners) = (top, own);
    }
}

impl Centres<'_> {
    /// ‖scale·row − centre‖², given the squared `norm` of the first.
    #[inline(always)]
    fn distance(&self, row: Row<'_>, scale: f64, norm: f64, centre: usize) -> f64 {
        let own = &self.values[centre * self.cols..][..self.cols];
        if row.indices.is_none() {
            return sum_pairs(row.values, own, |x, c| (scale * x - c) * (scale * x - c));
        }
        let product: f64 = row.entries().map(|(col, x)| x * own[col]).sum();
        let rough = norm - 2.0 * scale * product + self.squared_norms[centre];
        if rough >= CANCELLED * norm {
            return rough;
        }
        let (mut sum, mut next) = (0.0, 0);
        for (col, x) in row.entries() {
            sum += dot(&own[next..col], &own[next..col]) + (scale * x - own[col]).powi(2);
            next = col + 1;
        }
        sum + dot(&own[next..], &own[next..])
    }

    #[inline(always)]
    fn settle(&self, row: Row<'_>, mut winner: usize, index: usize, weight: f64, sink: &mut Sink<'_>) {
        let (mut scale, mut norm) = (1.0, dot(row.values, row.values));
        if self.metric == Metric::Cosine {
            (scale, norm) = (1.0 / norm.sqrt(), if norm > 0.0 { 1.0 } else { f64::NAN });
        }
        let mut distance = self.distance(row, scale, norm, winner);
        if distance > 0.0 && distance < CANCELLED * norm {
            distance = f64::INFINITY;
            for centre in 0..self.biases.len() {
                let own = self.distance(row, scale, norm, centre);
                (winner, distance) = if own < distance { (centre, own) } else { (winner, distance) };
            }
        }
        if norm.is_nan() {
            distance = f64::NAN;
        }
        match sink {
            Sink::Distances(distances) => distances[index] = distance,
            Sink::Groups(result) => {
                let (sums, tallies) = result.split_at_mut(self.values.len());
                let tallies = &mut tallies[winner * TALLIES..];
                add_row(&mut sums[winner * self.cols..], weight * scale, row);
                tallies[0] += weight;
                tallies[1] += 1.0;
                tallies[2] += weight * distance;
            }
        }
    }
}
