//! The driver's side: one descent loop for all methods, turned inside out so that its caller runs the rounds.

use std::sync::Arc;

use firesteel_core::{Error, Result};

use crate::Problem;
use crate::local::Local;
use crate::message::Task;
use crate::method::{Iterate, Method, Retry};
use crate::newton::Newton;
use crate::search::Search;
use crate::vector::{dot, norm, product};

/// This ends a fit of separable rows. Breeze stops at 10⁻⁸, but its last step may go far below that.
const SMALLEST_GRADIENT: f64 = 1e-12;

/// Breeze stops when this many steps gain less than tolerance·f₀.
const WINDOW: usize = 20;

/// A request that awaits its reply.
struct Round {
    point: Vec<f64>,
    request: Vec<f64>,
    reply_len: usize,
    /// None where the method starts.
    search: Option<Search>,
}

/// Call `request`, have every worker answer it, and `absorb` the sum, until there is no request.
pub struct Solver {
    problem: Arc<Problem>,
    /// For each variable.
    ridge: Vec<f64>,
    /// For each variable, or empty if the problem is smooth.
    lasso: Vec<f64>,
    method: Box<dyn Method>,
    now: Iterate,
    history: Vec<f64>,
    steps: usize,
    /// `steps` when the method last started.
    started_at: usize,
    round: Option<Round>,
}

impl Solver {
    /// `start` is moved into the bounds.
    pub fn new(problem: Arc<Problem>, mut start: Vec<f64>) -> Result<Self> {
        problem.check()?;
        if start.len() != problem.variables() || start.iter().any(|value| !value.is_finite()) {
            return Err(Error::Misuse(format!("the start is not {} finite numbers", problem.variables())));
        }
        if let Some(reason) = problem.declined() {
            return Err(Error::Unsupported(reason));
        }
        for (at, value) in start.iter_mut().enumerate() {
            let (lower, upper) = problem.bounds(at);
            *value = value.clamp(lower, upper);
        }
        let mut solver = Self {
            ridge: problem.per_variable(&problem.ridge),
            lasso: if problem.is_smooth() { Vec::new() } else { problem.per_variable(&problem.lasso) },
            method: method_for(&problem),
            now: Iterate { point: start, value: f64::INFINITY, gradient: Vec::new() },
            history: Vec::new(),
            steps: 0,
            started_at: 0,
            round: None,
            problem,
        };
        solver.ask(None, None);
        Ok(solver)
    }

    /// "newton" or "local".
    pub fn method(&self) -> &'static str {
        if self.problem.suits_newton() { "newton" } else { "local" }
    }

    /// What to send to every worker. None when the fit is done.
    pub fn request(&self) -> Option<&[f64]> {
        self.round.as_ref().map(|round| &round.request[..])
    }

    /// The length of each answer to the current request.
    pub fn reply_len(&self) -> usize {
        self.round.as_ref().map_or(0, |round| round.reply_len)
    }

    /// The best point so far.
    pub fn point(&self) -> &[f64] {
        &self.now.point
    }

    /// The objective at the start and after each of at most `max_iterations` iterations. It never rises.
    pub fn history(&self) -> &[f64] {
        &self.history
    }

    /// Takes the sum of all workers' answers to the current request.
    pub fn absorb(&mut self, sum: &[f64]) -> Result<()> {
        let Some(round) = self.round.take_if(|round| round.reply_len == sum.len()) else {
            let (expected, found) = (self.reply_len(), sum.len());
            return Err(Error::Misuse(format!("the solver expects {expected} sums, not {found}")));
        };
        let (sums, attachment) = sum[1..].split_at(round.point.len());
        let tried = self.evaluate(round.point, sum[0], sums);
        match round.search {
            None if !tried.value.is_finite() => {
                Err(Error::Unsupported("the fast solver needs a start whose loss is finite".to_owned()))
            }
            None => {
                if self.history.is_empty() {
                    self.history.push(tried.value);
                }
                self.method.observe(None, &tried, attachment)?;
                self.go_on_from(tried)
            }
            Some(search) if search.accepts(&self.now, &tried, self.blur()) => {
                self.record_step(tried.value);
                self.method.observe(Some(&self.now), &tried, attachment)?;
                self.go_on_from(tried)
            }
            Some(search) => {
                self.try_again(search, &tried);
                Ok(())
            }
        }
    }

    /// Adds the penalties to the workers' sums.
    fn evaluate(&self, point: Vec<f64>, loss: f64, sums: &[f64]) -> Iterate {
        let per_weight = 1.0 / self.problem.total_weight;
        let mut gradient = product(&self.ridge, &point);
        let lasso: f64 = self.lasso.iter().zip(&point).map(|(lasso, value)| lasso * value.abs()).sum();
        let value = loss * per_weight + dot(&gradient, &point) / 2.0 + lasso;
        gradient.iter_mut().zip(sums).for_each(|(slope, sum)| *slope += sum * per_weight);
        Iterate { value: if norm(&gradient).is_finite() { value } else { f64::INFINITY }, point, gradient }
    }

    fn record_step(&mut self, value: f64) {
        // A step accepted by its slopes may seem to rise, by rounding.
        let value = self.history.last().map_or(value, |last| last.min(value));
        self.history.truncate(self.problem.max_iterations);
        self.history.push(value);
        self.steps += 1;
    }

    fn go_on_from(&mut self, now: Iterate) -> Result<()> {
        self.now = now;
        let steepness = self.steepness();
        if self.steps >= self.most_steps() || steepness <= SMALLEST_GRADIENT || self.has_levelled_off() {
            return Ok(());
        }
        let target = self.method.propose(&self.now)?;
        let search = Search::new(&self.now, target, &self.lasso, self.method.probes());

        // Breeze's last step may land well inside its test of the gradient, so a margin is kept below it.
        // A Newton step gains so many digits that a wide one costs little.
        let margin = if self.problem.suits_newton() { 1e-3 } else { 0.25 };
        let (value, tolerance) = (self.now.value, self.problem.tolerance);
        let goal =
            if steepness <= tolerance * value { margin * tolerance * tolerance.min(1e-6) } else { 0.0 };
        // The rounding of rows mostly averages out, and gradients show gains that values do not.
        let resolution = (1e-4 * self.problem.noise).max(f64::EPSILON / 4.0);
        if search.promise() > goal.max(resolution) * value {
            self.ask(Some(search), None);
        }
        Ok(())
    }

    fn try_again(&mut self, mut search: Search, tried: &Iterate) {
        if let Some(fraction) = search.retry(&self.now, tried, self.blur()) {
            self.ask(Some(search), Some((tried, fraction)));
        } else if self.steps > self.started_at && search.promise() > self.blur() {
            // The method's model has gone wrong, so it starts afresh from here.
            (self.method, self.started_at) = (method_for(&self.problem), self.steps);
            self.ask(None, None);
        }
    }

    fn ask(&mut self, search: Option<Search>, retry: Option<(&Iterate, f64)>) {
        let point = search.as_ref().map_or_else(|| self.now.point.clone(), |search| search.trial(&self.now));
        let task = if self.steps + usize::from(search.is_some()) >= self.most_steps() {
            Task::Gradient
        } else {
            self.method.task(retry.map(|(tried, fraction)| Retry { from: &self.now, tried, fraction }))
        };
        let (request, reply_len) = (task.encode(&point), task.reply_len(point.len()));
        self.round = Some(Round { point, request, reply_len, search });
    }

    /// Two descent methods cut off after equally many steps end in either order. To end below Spark's,
    /// the last iteration may take several steps.
    fn most_steps(&self) -> usize {
        match self.problem.max_iterations {
            0 => 0,
            iterations => iterations.saturating_add(iterations / 4 + 2),
        }
    }

    fn has_levelled_off(&self) -> bool {
        self.history.last_chunk::<{ WINDOW + 1 }>().is_some_and(|recent| {
            // The f₀ of a bad initial model says nothing of the precision that is wanted.
            let scale = self.history[0].min(self.now.value.max(1.0));
            recent[0] - recent[WINDOW] <= 0.01 * self.problem.tolerance * scale
        })
    }

    /// How far rounding can move the objective.
    fn blur(&self) -> f64 {
        16.0 * self.problem.rounding() * self.now.value + f64::EPSILON
    }

    /// The norm of the smallest subgradient, which is the gradient's if the problem is smooth.
    fn steepness(&self) -> f64 {
        if self.lasso.is_empty() {
            return norm(&self.now.gradient);
        }
        let downhill = |at: usize| {
            let (value, slope, lasso) = (self.now.point[at], self.now.gradient[at], self.lasso[at]);
            let (lower, upper) = self.problem.bounds(at);
            let up = if value < upper { -slope - if value < 0.0 { -lasso } else { lasso } } else { 0.0 };
            let down = if value > lower { slope - if value > 0.0 { -lasso } else { lasso } } else { 0.0 };
            up.max(down).max(0.0)
        };
        (0..self.lasso.len()).map(|at| downhill(at).powi(2)).sum::<f64>().sqrt()
    }
}

fn method_for(problem: &Arc<Problem>) -> Box<dyn Method> {
    if problem.suits_newton() {
        Box::new(Newton::new(problem.clone()))
    } else {
        Box::new(Local::new(problem))
    }
}
