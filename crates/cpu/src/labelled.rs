//! Groups by label.

use firesteel_core::{Block, Grouping, MOMENTS, Op, TALLIES};

#[inline(always)]
pub fn add(block: &Block<'_>, op: &Op<'_>, grouping: Grouping, result: &mut [f64]) {
    let (cols, (labels, centres)) = (op.cols, op.coefficients.split_at(op.statistic.width()));
    let planes = grouping.planes() * cols;
    let (all_sums, all_tallies) = result.split_at_mut(labels.len() * planes);
    for (index, &label) in block.labels.iter().enumerate() {
        let group = labels.partition_point(|&known| known < label).min(labels.len() - 1);
        let (sums, tallies) =
            (&mut all_sums[group * planes..][..planes], &mut all_tallies[group * TALLIES..]);
        let (row, weight) = (block.row(index), block.weight(index));
        tallies[0] += weight;
        tallies[1] += 1.0;
        if grouping == Grouping::LabelSums {
            // One loop reads the row, and whole numbers add up in vectors.
            let (mut negative, mut not_binary) = (0u64, 0u64);
            let mut add = |sum: &mut f64, x: f64| {
                *sum += weight * x;
                negative += u64::from(x < 0.0);
                not_binary += u64::from((x != 0.0) & (x != 1.0));
            };
            match row.indices {
                None => sums.iter_mut().zip(row.values).for_each(|(sum, &x)| add(sum, x)),
                Some(_) => row.entries().for_each(|(col, x)| add(&mut sums[col], x)),
            }
            tallies[2] += negative as f64;
            tallies[3] += not_binary as f64;
            continue;
        }
        let (centre, counts) = (&centres[group * cols..][..cols], f64::from(weight > 0.0));
        tallies[2] += counts;
        let terms = |x: f64| -> [f64; MOMENTS] { [counts, weight, weight * x, weight * x * x] };
        for (moment, sums) in sums.chunks_exact_mut(cols).enumerate() {
            match (row.indices, moment) {
                (Some(_), _) => {
                    row.entries().for_each(|(col, x)| sums[col] += terms(x - centre[col])[moment])
                }
                (None, 0 | 1) => sums.iter_mut().for_each(|sum| *sum += terms(0.0)[moment]),
                (None, 2) => add_dense(sums, row.values, centre, |x| terms(x)[2]),
                (None, _) => add_dense(sums, row.values, centre, |x| terms(x)[3]),
            }
        }
    }
}

#[inline(always)]
fn add_dense(sums: &mut [f64], values: &[f64], centre: &[f64], term: impl Fn(f64) -> f64) {
    sums.iter_mut().zip(values).zip(centre).for_each(|((sum, x), centre)| *sum += term(x - centre));
}
