//! Groups, distances and mixtures.

use firesteel_core::{Block, Grouping, Metric, Op, Statistic, TALLIES};

use super::{Entries, Reference, moments};

fn dense(entries: &Entries, cols: usize) -> Vec<f64> {
    let mut x = vec![0.0; cols];
    entries.iter().for_each(|&(col, value)| x[col] = value);
    x
}

/// Scales the row for the metric. Returns its centre, the squared distance, and the size of its rounding.
fn nearest(entries: &mut Entries, metric: Metric, op: &Op<'_>, is_sparse: bool) -> (usize, f64, f64) {
    let norm = |entries: &Entries| entries.iter().map(|(_, x)| x * x).sum::<f64>();
    let scale = if metric == Metric::Cosine { 1.0 / norm(entries).sqrt() } else { 1.0 };
    entries.iter_mut().for_each(|(_, x)| *x *= scale);
    let x = dense(entries, op.cols);
    let centres = op.coefficients.chunks(op.cols).take(op.statistic.width());
    let distances = centres.map(|centre| x.iter().zip(centre).map(|(x, c)| (x - c).powi(2)).sum::<f64>());
    let mut ranked: Vec<_> =
        distances.enumerate().map(|(centre, distance)| (distance, centre, distance)).collect();
    if is_sparse && metric == Metric::ByLengths {
        let (own, squares) = (norm(entries).sqrt().powi(2), &op.coefficients[ranked.len() * op.cols..]);
        for ((rank, ..), (centre, square)) in
            ranked.iter_mut().zip(op.coefficients.chunks(op.cols).zip(squares))
        {
            *rank = (own + square.sqrt().powi(2))
                - 2.0 * entries.iter().map(|&(col, x)| x * centre[col]).sum::<f64>();
        }
    }
    let (_, centre, distance) =
        ranked.into_iter().min_by(|a, b| a.0.total_cmp(&b.0)).expect("there is a centre");
    // A product may stand in for the differences, but not where it would lose more than seven digits.
    let is_direct = !is_sparse && metric != Metric::Cosine;
    (centre, distance, distance + if is_direct { 0.0 } else { norm(entries).min(1e4 * distance) })
}

impl Reference {
    pub(super) fn add_to_cluster(
        &mut self,
        block: &Block<'_>,
        row: usize,
        place: usize,
        mut entries: Entries,
        op: &Op<'_>,
    ) {
        let (cols, count, weight) = (op.cols, op.statistic.width(), block.weight(row));
        let is_sparse = block.row(row).indices.is_some();
        let grouping = match op.statistic {
            Statistic::Groups(grouping, _) => grouping,
            Statistic::Distances { metric, .. } => {
                let (_, distance, size) = nearest(&mut entries, metric, op, is_sparse);
                return self.add(place, distance, size);
            }
            _ => return self.add_to_mixture(&dense(&entries, cols), weight, op),
        };
        let by_label =
            || op.coefficients.iter().position(|&label| label == block.labels[row]).expect("a known label");
        let counted = |entries: &Entries, test: fn(f64) -> bool| {
            entries.iter().filter(|(_, x)| test(*x)).count() as f64
        };
        let (group, first, second, size) = match grouping {
            Grouping::LabelSums => {
                (by_label(), counted(&entries, |x| x < 0.0), counted(&entries, |x| x != 0.0 && x != 1.0), 0.0)
            }
            Grouping::LabelMoments => (by_label(), f64::from(weight > 0.0), 0.0, 0.0),
            Grouping::Nearest(metric) | Grouping::Census(metric) => {
                let (centre, distance, size) = nearest(&mut entries, metric, op, is_sparse);
                (centre, weight * distance, 0.0, weight * size)
            }
        };
        for (col, x) in entries {
            let terms = match grouping {
                Grouping::LabelMoments => {
                    moments(weight, x - op.coefficients[count + group * cols + col]).to_vec()
                }
                _ => vec![weight * x; grouping.planes()],
            };
            for (plane, &term) in terms.iter().enumerate() {
                self.add((group * terms.len() + plane) * cols + col, term, term);
            }
        }
        let tallies = [(weight, weight), (1.0, 0.0), (first, size), (second, 0.0)];
        for (at, (term, size)) in (count * grouping.planes() * cols + group * TALLIES..).zip(tallies) {
            self.add(at, term, size);
        }
    }

    fn add_to_mixture(&mut self, x: &[f64], weight: f64, op: &Op<'_>) {
        let (cols, count, side) = (op.cols, op.statistic.width(), op.cols + 1);
        let components = || op.coefficients.chunks(cols * side + 2);
        let centred =
            |component: &[f64]| x.iter().zip(component).map(|(x, mean)| x - mean).collect::<Vec<_>>();
        let density = |component: &[f64]| {
            let (z, (root, tail)) = (centred(component), component[cols..].split_at(cols * cols));
            let lines = root.chunks(cols).map(|line| line.iter().zip(&z).map(|(r, z)| r * z).sum::<f64>());
            f64::EPSILON + tail[1] * (tail[0] - 0.5 * lines.map(|v| v * v).sum::<f64>()).exp()
        };
        let densities: Vec<f64> = components().map(density).collect();
        let total: f64 = densities.iter().sum();
        for (k, component) in components().enumerate() {
            let z: Vec<_> =
                centred(component).into_iter().chain([1.0]).enumerate().map(|(col, z)| (col, z, z)).collect();
            self.add_square(k * side * side, side, weight * densities[k] / total, &z);
        }
        let winner =
            (0..count).rev().max_by(|&a, &b| densities[a].total_cmp(&densities[b])).expect("a component");
        self.add(count * side * side + winner, 1.0, 0.0);
        self.add(count * side * side + count, weight * total.ln(), weight * (1.0 + total.ln().abs()));
    }
}
