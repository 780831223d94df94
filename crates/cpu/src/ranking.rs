//! Ranks the centres for a tile of dense rows by x·c + bias, in either precision.

use std::borrow::Cow;
use std::ops::{Add, Sub};

use bytemuck::Pod;
use faer::linalg::matmul::matmul;
use faer::traits::ComplexField;
use faer::{Accum, MatMut, MatRef, Par};
use firesteel_core::{Result, zeroed};

pub const TILE_ROWS: usize = 128;
/// Centres scored at a time, so that the scores stay in the second cache.
pub const TILE_CENTRES: usize = 256;
/// Rows compared at a time: enough vectors to hide the latency, and few enough for the registers.
const STRIP: usize = 32;

type Line<T> = [T; TILE_ROWS];

pub trait Score:
    ComplexField + Pod + PartialOrd + From<f32> + Add<Output = Self> + Sub<Output = Self>
{
}
impl Score for f32 {}
impl Score for f64 {}

pub struct Ranking<T> {
    /// Of equal centres, the first.
    pub winners: Line<T>,
    pub best: Line<T>,
    pub second: Line<T>,
}

pub struct Ranker<'a, T: Score> {
    centres: Cow<'a, [T]>,
    pub biases: Vec<T>,
    scores: Vec<Line<T>>,
}

impl<'a, T: Score> Ranker<'a, T> {
    pub fn new(centres: Cow<'a, [T]>, biases: Vec<T>) -> Result<Self> {
        Ok(Self { centres, scores: zeroed(biases.len().min(TILE_CENTRES))?, biases })
    }

    #[inline(always)]
    pub fn rank(&mut self, x: &[T]) -> Ranking<T> {
        let (cols, lowest) = (self.centres.len() / self.biases.len(), [f32::NEG_INFINITY.into(); TILE_ROWS]);
        let mut ranking = Ranking { winners: [T::from(0.0); TILE_ROWS], best: lowest, second: lowest };
        let (rows, mut first) = (MatRef::from_row_major_slice(x, x.len() / cols, cols), T::from(0.0));
        for (centres, biases) in
            self.centres.chunks(TILE_CENTRES * cols).zip(self.biases.chunks(TILE_CENTRES))
        {
            let scores = &mut self.scores[..biases.len()];
            let into =
                MatMut::from_column_major_slice_mut(scores.as_flattened_mut(), TILE_ROWS, biases.len());
            let centres = MatRef::from_column_major_slice(centres, cols, biases.len());
            matmul(into.subrows_mut(0, rows.nrows()), Accum::Replace, rows, centres, T::from(1.0), Par::Seq);
            for strip in 0..rows.nrows().div_ceil(STRIP) {
                ranking.enter(strip, scores, biases, first);
            }
            first += T::from(TILE_CENTRES as f32);
        }
        ranking
    }
}

impl<T: Score> Ranking<T> {
    /// With one lane per row.
    #[inline(always)]
    fn enter(&mut self, strip: usize, scores: &[Line<T>], biases: &[T], mut centre: T) {
        let own = |line: &Line<T>| line.as_chunks::<STRIP>().0[strip];
        let (mut winners, mut best, mut second) = (own(&self.winners), own(&self.best), own(&self.second));
        for (line, &bias) in scores.iter().zip(biases) {
            let products = own(line);
            for lane in 0..STRIP {
                let score = products[lane] + bias;
                let loser = if score < best[lane] { score } else { best[lane] };
                second[lane] = if loser > second[lane] { loser } else { second[lane] };
                winners[lane] = if score > best[lane] { centre } else { winners[lane] };
                best[lane] = if score > best[lane] { score } else { best[lane] };
            }
            centre += T::from(1.0);
        }
        for (line, found) in
            [(&mut self.winners, winners), (&mut self.best, best), (&mut self.second, second)]
        {
            line.as_chunks_mut::<STRIP>().0[strip] = found;
        }
    }
}

/// Ranks in float32, which takes half the time, and tells which winners are beyond doubt.
pub struct Screen {
    ranker: Ranker<'static, f32>,
    longest_centre: f64,
    x: Vec<f32>,
}

impl Screen {
    /// With fewer centres, rounding the rows costs more than it saves. With more, a float32 cannot number them.
    pub const CENTRES: std::ops::Range<usize> = 32..1 << 24;

    pub fn new(centres: &[f64], biases: &[f64], longest_centre: f64) -> Result<Self> {
        let mut singles = zeroed(centres.len())?;
        round(centres, &mut singles);
        let ranker = Ranker::new(singles.into(), biases.iter().map(|&bias| bias as f32).collect())?;
        Ok(Self { ranker, longest_centre, x: Vec::new() })
    }

    /// `norms` are the rows' squared lengths.
    #[inline(always)]
    pub fn winners(&mut self, x: &[f64], norms: &[f64]) -> Line<Option<usize>> {
        self.x.resize(x.len(), 0.0);
        round(x, &mut self.x);
        let (ranking, longest) = (self.ranker.rank(&self.x), self.longest_centre);
        // In any order, a score is off by at most (cols + 3)·ε/2 of ‖x‖‖c‖ + ‖c‖²/2, to first order.
        let share = 1.1 * (x.len() / norms.len() + 3) as f64 * f64::from(f32::EPSILON);
        let mut winners = [None; TILE_ROWS];
        for (row, norm) in norms.iter().enumerate() {
            let lead = f64::from(ranking.best[row] - ranking.second[row]);
            let is_in_range = [norm.sqrt(), longest].iter().all(|length| (1e-15..1e15).contains(length));
            let is_clear =
                is_in_range && share < 0.1 && lead > share * longest * (norm.sqrt() + longest / 2.0);
            winners[row] = is_clear.then_some(ranking.winners[row] as usize);
        }
        winners
    }
}

#[inline(always)]
fn round(doubles: &[f64], singles: &mut [f32]) {
    singles.iter_mut().zip(doubles).for_each(|(single, &double)| *single = double as f32);
}
