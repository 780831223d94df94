//! Each row's nearest centre. One product scores a tile of rows as x·c − ‖c‖²/2, and the distance to the
//! winner is then summed from the differences, so it keeps its digits.

use firesteel_core::{Block, CANCELLED, Features, Metric, Op, Result, Row, TALLIES};

use crate::ranking::{Ranker, Screen, TILE_CENTRES, TILE_ROWS};
use crate::sparse_ranking::SparseRanker;
use crate::vector::{add_row, dot, sum_pairs};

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
}

pub struct NearestPass<'a> {
    centres: Centres<'a>,
    shift: Option<&'a [f64]>,
    sparse: Option<SparseRanker>,
    ranker: Ranker<'a, f64>,
    screen: Option<Screen>,
    shifted: Vec<f64>,
    /// The rows of a tile that the screen left open.
    doubtful: Vec<f64>,
}

impl<'a> NearestPass<'a> {
    /// In doubles, if the largest dense block has `dense_entries`.
    pub fn scratch(op: &Op<'_>, dense_entries: usize, has_sparse: bool) -> usize {
        let (tile, count) = (dense_entries.min(TILE_ROWS * op.cols), op.statistic.width());
        let scores = TILE_ROWS * count.min(TILE_CENTRES);
        let screen = (scores + op.coefficients.len() + tile) / 2 + tile;
        scores
            + op.shift.map_or(0, |_| tile.max(op.cols))
            + screen * usize::from(tile > 0 && Screen::CENTRES.contains(&count))
            + if has_sparse { SparseRanker::scratch(&op.coefficients[..count * op.cols], op.cols) } else { 0 }
    }

    pub fn new(op: &Op<'a>, metric: Metric, has_dense: bool, has_sparse: bool) -> Result<Self> {
        let (cols, count) = (op.cols, op.statistic.width());
        let (values, squared_norms) = op.coefficients.split_at(count * cols);
        let biases: Vec<f64> = squared_norms
            .iter()
            .map(|norm| if metric == Metric::Cosine { 0.0 } else { -0.5 * norm })
            .collect();
        let longest = squared_norms.iter().copied().fold(0.0, f64::max).sqrt();
        let screens = has_dense && Screen::CENTRES.contains(&count);
        Ok(Self {
            centres: Centres { metric, cols, values, squared_norms },
            shift: op.shift,
            sparse: has_sparse.then(|| SparseRanker::new(metric, values, squared_norms)).transpose()?,
            screen: screens.then(|| Screen::new(values, &biases, longest)).transpose()?,
            ranker: Ranker::new(values.into(), biases)?,
            shifted: Vec::new(),
            doubtful: Vec::new(),
        })
    }

    #[inline(always)]
    pub fn add(&mut self, block: &Block<'_>, mut sink: Sink<'_>) {
        let Features::Dense(values) = block.features else { return self.add_sparse(block, sink) };
        let (cols, mut shifted) = (self.centres.cols, std::mem::take(&mut self.shifted));
        for (tile, mut x) in values.chunks(TILE_ROWS * cols).enumerate() {
            if self.shift.is_some() {
                shifted.resize(x.len(), 0.0);
                for (to, values) in shifted.chunks_exact_mut(cols).zip(x.chunks_exact(cols)) {
                    Row { indices: None, values }.spread(self.shift, to);
                }
                x = &shifted;
            }
            let norms = &mut [0.0; TILE_ROWS][..x.len() / cols];
            for (norm, row) in norms.iter_mut().zip(x.chunks_exact(cols)) {
                *norm = dot(row, row);
            }
            let winners = self.winners(x, norms);
            for (at, values) in x.chunks_exact(cols).enumerate() {
                let (index, row) = (tile * TILE_ROWS + at, Row { indices: None, values });
                self.centres.settle(row, norms[at], winners[at], index, block.weight(index), &mut sink);
            }
        }
        self.shifted = shifted;
    }

    #[inline(always)]
    fn winners<'x>(&'x mut self, mut x: &'x [f64], norms: &[f64]) -> [usize; TILE_ROWS] {
        let mut winners = [None; TILE_ROWS];
        if let Some(screen) = &mut self.screen {
            winners = screen.winners(x, norms);
            self.doubtful.clear();
            let open = x.chunks_exact(self.centres.cols).zip(winners).filter(|(_, winner)| winner.is_none());
            open.for_each(|(row, _)| self.doubtful.extend(row));
            if self.doubtful.len() > x.len() / 2 + 4 * self.centres.cols {
                self.screen = None;
            }
            x = &self.doubtful;
        }
        let mut late = self.ranker.rank(x).winners.into_iter();
        winners.map(|winner| winner.unwrap_or_else(|| late.next().unwrap_or(0.0) as usize))
    }

    #[inline(always)]
    fn add_sparse(&mut self, block: &Block<'_>, mut sink: Sink<'_>) {
        let ranker = self.sparse.as_mut().expect("a pass with sparse blocks has it");
        for index in 0..block.rows() {
            let mut row = block.row(index);
            if let Some(shift) = self.shift {
                self.shifted.clear();
                self.shifted.extend(row.entries().map(|(col, x)| x - shift[col]));
                row.values = &self.shifted;
            }
            let norm = row.values.iter().map(|x| x * x).sum();
            self.centres.settle(row, norm, ranker.winner(row, norm), index, block.weight(index), &mut sink);
        }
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
    fn settle(
        &self,
        row: Row<'_>,
        mut norm: f64,
        mut winner: usize,
        index: usize,
        weight: f64,
        sink: &mut Sink<'_>,
    ) {
        let mut scale = 1.0;
        if self.metric == Metric::Cosine {
            (scale, norm) = (1.0 / norm.sqrt(), if norm > 0.0 { 1.0 } else { f64::NAN });
        }
        let mut distance = self.distance(row, scale, norm, winner);
        if distance > 0.0 && distance < CANCELLED * norm {
            distance = f64::INFINITY;
            for centre in 0..self.squared_norms.len() {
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
                let (sums, tallies) = result.split_at_mut(result.len() - self.squared_norms.len() * TALLIES);
                let tallies = &mut tallies[winner * TALLIES..];
                if !sums.is_empty() {
                    add_row(&mut sums[winner * self.cols..], weight * scale, row);
                }
                tallies[0] += weight;
                tallies[1] += 1.0;
                tallies[2] += weight * distance;
            }
        }
    }
}
