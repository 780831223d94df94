//! A problem with its rows, and a cluster that fits it.

use std::sync::Arc;

use firesteel_core::{Loss, Op, Statistic};
use firesteel_learn::{Problem, Solver, Worker};

use crate::rows::{Row, sum};

pub const FOUR_WORKERS: &[f64] = &[0.25, 0.5, 0.75];

#[derive(Clone)]
pub struct Case {
    pub problem: Problem,
    pub rows: Vec<Row>,
    pub start: Vec<f64>,
}

#[derive(Default)]
pub struct Fit {
    pub method: &'static str,
    pub point: Vec<f64>,
    /// The objective at the start and after each iteration.
    pub history: Vec<f64>,
    pub value: f64,
    pub rounds: usize,
    /// The objective after each round.
    pub progress: Vec<f64>,
    /// Of the first worker.
    pub hessians: usize,
    /// Of the first worker.
    pub gradients: usize,
}

impl Fit {
    pub fn rounds_to_reach(&self, value: f64) -> usize {
        1 + self.progress.iter().take_while(|&&reached| reached > value + 1e-15).count()
    }
}

impl Case {
    /// Standardised and centred as Spark does it, with a ridge of 10⁻⁵.
    pub fn new(rows: Vec<Row>, cols: usize, loss: Loss) -> Self {
        let total_weight: f64 = rows.iter().map(|row| row.weight).sum();
        let (mut mean, mut square) = (vec![0.0; cols], vec![0.0; cols]);
        for row in &rows {
            for &(col, x) in &row.entries {
                mean[col] += row.weight * x / total_weight;
                square[col] += row.weight * x * x / total_weight;
            }
        }
        let scale = |col: usize| match square[col] - mean[col] * mean[col] {
            variance if variance > 1e-12 * square[col] => 1.0 / variance.sqrt(),
            _ => 0.0,
        };
        let problem = Problem {
            loss,
            parameters: Vec::new(),
            cols,
            has_intercept: true,
            total_weight,
            scale: (0..cols).map(scale).collect(),
            offset: mean,
            shift: Vec::new(),
            ridge: vec![1e-5; cols],
            lasso: vec![0.0; cols],
            lower: Vec::new(),
            upper: Vec::new(),
            rows: rows.len() as u64,
            entries: rows.iter().map(|row| row.entries.len() as u64).sum(),
            workers: 4,
            max_iterations: 200,
            tolerance: 1e-6,
            noise: 1e-16,
        };
        Self { problem, rows, start: vec![0.0; Statistic::Gradient(loss).coefficient_count(cols)] }
    }

    pub fn with(mut self, change: impl FnOnce(&mut Problem)) -> Self {
        change(&mut self.problem);
        self
    }

    /// Misstates the size of the rows so that a Hessian seems to cost about `rounds` gradients.
    pub fn priced(self, rounds: u64) -> Self {
        let side = ((self.problem.cols + 1) * Statistic::Gradient(self.problem.loss).width()) as u64;
        self.with(|problem| (problem.rows, problem.entries) = (rounds * 1_600_000_000 / side / side, 0))
    }

    /// The same case for each way to solve it: fresh Hessians, reused ones, and none.
    pub fn by_each_method(self) -> [Self; 3] {
        [self.clone(), self.clone().priced(30), self.without_hessian()]
    }

    pub fn without_hessian(self) -> Self {
        self.priced(1_000_000)
    }

    pub fn sorted(mut self) -> Self {
        self.rows.sort_by_key(|row| row.label);
        self
    }

    pub fn width(&self) -> usize {
        Statistic::Gradient(self.problem.loss).width()
    }

    pub fn lasso(&self, variable: usize) -> f64 {
        self.problem.lasso.get(variable / self.width()).copied().unwrap_or(0.0)
    }

    /// The objective and the gradient of its smooth part, as `LinearObjective.scala` computes them.
    pub fn evaluate(&self, point: &[f64]) -> (f64, Vec<f64>) {
        let (problem, width) = (&self.problem, self.width());
        let slopes = problem.cols * width;
        let mut coefficients = point.to_vec();
        coefficients.resize(slopes + width, 0.0);
        for at in 0..slopes {
            coefficients[at] *= problem.scale[at / width];
            coefficients[slopes + at % width] -= coefficients[at] * problem.offset[at / width];
        }
        let shift = Some(&problem.shift[..]).filter(|shift| !shift.is_empty());
        let op = Op::new(Statistic::Gradient(problem.loss), problem.cols, &coefficients, shift).unwrap();
        let means: Vec<f64> = sum(&self.rows, &op, false).iter().map(|x| x / problem.total_weight).collect();
        let (mut value, mut gradient) = (means[slopes + width], means[..point.len()].to_vec());
        for at in 0..slopes {
            let (col, u) = (at / width, point[at]);
            let centred = means[at] - means[slopes + at % width] * problem.offset[col];
            gradient[at] = problem.scale[col] * centred + problem.ridge[col] * u;
            value += problem.ridge[col] * u * u / 2.0 + problem.lasso[col] * u.abs();
        }
        (value, gradient)
    }

    pub fn fit(&self) -> Fit {
        self.fit_on(|_| FOUR_WORKERS)
    }

    /// `cuts` says where the rows are divided in each round. Every round has new workers.
    pub fn fit_on(&self, cuts: impl Fn(usize) -> &'static [f64]) -> Fit {
        let problem = Arc::new(Problem { workers: cuts(0).len() + 1, ..self.problem.clone() });
        let mut solver = Solver::new(problem.clone(), self.start.clone()).unwrap();
        let mut fit = Fit { method: solver.method(), ..Fit::default() };
        while let Some(request) = solver.request() {
            let (mut total, mut first) = (vec![0.0; solver.reply_len()], 0);
            for (index, cut) in cuts(fit.rounds).iter().chain(&[1.0]).enumerate() {
                let rows = &self.rows[first..(cut * self.rows.len() as f64) as usize];
                first += rows.len();
                let mut worker = Worker::new(problem.clone(), rows.iter().map(|row| row.weight).sum());
                let answer = worker.answer(request, &mut |op| {
                    let is_hessian = matches!(op.statistic, Statistic::Curvature(_));
                    *if is_hessian { &mut fit.hessians } else { &mut fit.gradients } +=
                        usize::from(index == 0);
                    Ok(sum(rows, op, problem.noise > 1e-10))
                });
                let answer = answer.unwrap();
                assert_eq!(answer.len(), total.len());
                total.iter_mut().zip(answer).for_each(|(total, term)| *total += term);
            }
            solver.absorb(&total).unwrap();
            fit.rounds += 1;
            fit.progress.extend(solver.history().last());
            assert!(fit.rounds < 2000, "the fit does not end");
        }
        (fit.point, fit.history) = (solver.point().to_vec(), solver.history().to_vec());
        fit.value = self.evaluate(&fit.point).0;
        assert!(fit.history.is_sorted_by(|a, b| a >= b) && fit.history.len() - 1 <= problem.max_iterations);
        let reported = fit.history[fit.history.len() - 1];
        assert!((reported - fit.value).abs() <= 1e-12 + 16.0 * problem.noise, "{reported} ≠ {}", fit.value);
        fit
    }
}

#[track_caller]
pub fn assert_as_low(fit: &Fit, peer: &Fit) {
    assert!(fit.value <= peer.value + 1e-12, "{} ends at {}, above {}", fit.method, fit.value, peer.value);
}

#[track_caller]
pub fn assert_near(found: &[f64], expected: &[f64], tolerance: f64) {
    assert_eq!(found.len(), expected.len());
    for (at, (found, expected)) in found.iter().zip(expected).enumerate() {
        assert!((found - expected).abs() <= tolerance, "variable {at} is {found} instead of {expected}");
    }
}
