//! Seeded rows like those of `benchmarks/Data.java`, and the engine's sums over them in scalar code.

use std::collections::BTreeSet;

use firesteel_core::{LN_SMALLEST_PROBABILITY, Loss, Op, Statistic};

#[derive(Clone)]
pub struct Row {
    pub entries: Vec<(usize, f64)>,
    pub label: usize,
    pub weight: f64,
}

/// SplitMix64.
pub struct Random(pub u64);

impl Random {
    pub fn uniform(&mut self) -> f64 {
        self.0 = self.0.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let z = (self.0 ^ (self.0 >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let z = (z ^ (z >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
        (((z ^ (z >> 31)) >> 12) as f64 + 0.5) / (1u64 << 52) as f64
    }

    pub fn normal(&mut self) -> f64 {
        (-2.0 * self.uniform().ln()).sqrt() * (std::f64::consts::TAU * self.uniform()).cos()
    }
}

/// Neighbouring columns correlate at 0.9.
pub fn dense(rows: usize, cols: usize, classes: usize) -> Vec<Row> {
    labelled(rows, cols, classes, |random| correlated(random, cols).into_iter().enumerate().collect())
}

/// `groups` runs of `run` correlated columns a row, whose popularity follows Zipf's law.
pub fn sparse(rows: usize, cols: usize, groups: usize, run: usize) -> Vec<Row> {
    labelled(rows, cols, 2, |random| {
        let mut chosen = Vec::new();
        while chosen.len() < groups {
            let group = ((cols / run) as f64).powf(random.uniform()) as usize;
            if !chosen.contains(&group) {
                chosen.push(group);
            }
        }
        chosen.into_iter().flat_map(|group| (group * run..).zip(correlated(random, run))).collect()
    })
}

/// Sets of 50 words. Half of a row's come from its topic's own ranking, so they occur together.
pub fn words(rows: usize, cols: usize, topics: usize) -> Vec<Row> {
    labelled(rows, cols, 2, |random| {
        let own_start = (random.uniform() * topics as f64) as usize * cols / topics;
        let mut chosen = BTreeSet::new();
        while chosen.len() < 50 {
            let rank = (cols as f64).powf(random.uniform()) as usize;
            chosen.insert((rank + if random.uniform() < 0.5 { own_start } else { 0 }) % cols);
        }
        chosen.into_iter().map(|col| (col, 1.0)).collect()
    })
}

fn correlated(random: &mut Random, count: usize) -> Vec<f64> {
    let mut values = vec![random.normal()];
    (1..count).for_each(|at| values.push(0.9 * values[at - 1] + 0.19f64.sqrt() * random.normal()));
    values
}

fn labelled(
    rows: usize,
    cols: usize,
    classes: usize,
    draw: impl Fn(&mut Random) -> Vec<(usize, f64)>,
) -> Vec<Row> {
    let mut random = Random(1);
    let model: Vec<f64> = (0..cols * classes).map(|_| random.normal()).collect();
    let row = |_| {
        let entries = draw(&mut random);
        let margin = |k: usize| entries.iter().map(|(col, x)| x * model[k * cols + col]).sum::<f64>();
        let score = |k| (k, margin(k) / (entries.len() as f64).sqrt() - (-random.uniform().ln()).ln());
        let label = (0..classes).map(score).max_by(|a, b| a.1.total_cmp(&b.1)).unwrap().0;
        Row { entries, label, weight: 1.0 }
    };
    (0..rows).map(row).collect()
}

/// The gradient or curvature. If `is_single`, every product is rounded to float32.
pub fn sum(rows: &[Row], op: &Op<'_>, is_single: bool) -> Vec<f64> {
    let round = |value: f64| if is_single { f64::from(value as f32) } else { value };
    let (Statistic::Gradient(loss) | Statistic::Curvature(loss)) = op.statistic else { unreachable!() };
    let width = op.statistic.width();
    let fixed = usize::from(loss == Loss::Logistic);
    let mut sums = vec![0.0; op.result_len()];
    for row in rows {
        let shifted = row.entries.iter().map(|&(col, x)| (col, x - op.shift.map_or(0.0, |shift| shift[col])));
        let entries = || shifted.clone().chain([(op.cols, 1.0)]);
        let margin = |k| entries().map(|(col, x)| round(x * round(op.coefficients[col * width + k]))).sum();
        let margins: Vec<f64> = (0..fixed).map(|_| 0.0).chain((0..width).map(margin).map(round)).collect();
        let largest = margins.iter().copied().fold(f64::NEG_INFINITY, f64::max);
        let ln_total = margins.iter().map(|margin| (margin - largest).exp()).sum::<f64>().ln();
        let p = |k: usize| (margins[k] - largest - ln_total).exp();
        if op.statistic == Statistic::Gradient(loss) {
            for k in 0..width {
                let slope = row.weight * (p(k + fixed) - f64::from(k + fixed == row.label));
                entries().for_each(|(col, x)| sums[col * width + k] += round(slope * x));
            }
            let value = ln_total + (largest - margins[row.label]);
            let underflows = fixed == 0 && -value < LN_SMALLEST_PROBABILITY;
            sums[op.coefficients.len()] += if underflows { f64::INFINITY } else { row.weight * value };
        } else {
            let phi = |f| match loss {
                Loss::Logistic => (row.weight * p(0) * p(1)).sqrt(),
                _ => row.weight.sqrt() * p(f),
            };
            let side = (op.cols + 1) * width;
            let mut z = vec![0.0; side];
            for (f, phi) in (0..width).map(phi).enumerate() {
                entries().for_each(|(col, x)| z[col * width + f] = round(phi * x));
            }
            for (i, &left) in z.iter().enumerate().filter(|(_, z)| **z != 0.0) {
                sums[i * side..][..=i]
                    .iter_mut()
                    .zip(&z)
                    .for_each(|(sum, right)| *sum += round(left * right));
            }
        }
    }
    sums
}
