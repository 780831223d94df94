//! Newton's method. A Hessian is kept, with BFGS corrections, for as long as a new one would not pay.

use std::sync::Arc;

use faer::Mat;
use firesteel_core::Result;

use crate::cholesky::Cholesky;
use crate::message::Task;
use crate::method::{Iterate, Method, Retry};
use crate::secants::{MEMORY, Secant, Secants};
use crate::vector::{add_scaled, dot, rescale};
use crate::{Problem, hessian, quadratic};

/// Rounds are what must be few, so a Hessian never counts as dearer than this many.
const HIGHEST_PRICE: f64 = 10.0;

/// About how many steps a fresh Hessian needs to finish a fit, and to show its worth.
const FRESH_STEPS: f64 = 4.0;

enum Model {
    /// Without L1 and bounds, one factorisation serves all steps.
    Smooth(Cholesky, Secants),
    Constrained(Mat<f64>),
}

pub struct Newton {
    problem: Arc<Problem>,
    model: Option<Model>,
    /// Steps since the last Hessian.
    age: usize,
    /// The objective at the start and after each step.
    values: Vec<f64>,
}

impl Newton {
    pub fn new(problem: Arc<Problem>) -> Self {
        Self { problem, model: None, age: 0, values: Vec::new() }
    }

    /// How many more steps reach the objective's last digit, at the rate of the last two.
    fn steps_left(&self) -> f64 {
        let [.., a, b, c, d] = self.values[..] else { return f64::INFINITY };
        let (earlier, latest, last_digit) = (a - b, c - d, self.problem.rounding() * d);
        if latest <= 100.0 * last_digit {
            return 0.0;
        }
        2.0 * (latest / last_digit).ln() / (earlier / latest).max(1.0).ln()
    }
}

impl Method for Newton {
    /// Buys a Hessian if it costs less than the steps that it saves.
    fn task(&mut self, _: Option<Retry<'_>>) -> Task {
        let price = self.problem.hessian_price().min(HIGHEST_PRICE);
        let is_old = (self.age + 1) as f64 >= price.min(FRESH_STEPS);
        let pays = price <= 1.0 || (is_old && self.steps_left() > FRESH_STEPS + price);
        if self.model.is_none() || pays { Task::Hessian } else { Task::Gradient }
    }

    fn observe(&mut self, before: Option<&Iterate>, now: &Iterate, attachment: &[f64]) -> Result<()> {
        self.values.push(now.value);
        self.age += 1;
        if !attachment.is_empty() {
            let mut hessian = hessian::unpack(&self.problem, attachment);
            let factor = Cholesky::of_lifted(&mut hessian, self.problem.rounding())?;
            self.age = 0;
            self.model = Some(if self.problem.is_smooth() {
                Model::Smooth(factor, Secants::default())
            } else {
                Model::Constrained(hessian)
            });
        } else if let Some(secant) = before.and_then(|before| Secant::between(before, now)) {
            match &mut self.model {
                Some(Model::Smooth(_, secants)) => secants.push(secant, MEMORY),
                Some(Model::Constrained(hessian)) => correct(hessian, &secant),
                None => {}
            }
        }
        Ok(())
    }

    fn propose(&mut self, now: &Iterate) -> Result<Vec<f64>> {
        let mut point = now.point.clone();
        match &self.model {
            Some(Model::Smooth(factor, secants)) => {
                add_scaled(&mut point, 1.0, &secants.scaled_step(&now.gradient, |rest| factor.solve(rest)));
            }
            Some(Model::Constrained(hessian)) => point = quadratic::minimise(&self.problem, hessian, now)?,
            None => {}
        }
        Ok(point)
    }
}

/// The self-scaling BFGS update: B ← τ·(B − B·s·sᵀ·B / sᵀBs) + y·yᵀ / sᵀy. As a fit grows sure of its rows
/// the curvature falls in all directions at once, which τ = sᵀy / sᵀBs follows.
fn correct(hessian: &mut Mat<f64>, secant: &Secant) {
    let mut image = vec![0.0; secant.step.len()];
    for (at, &step) in secant.step.iter().enumerate() {
        add_scaled(&mut image, step, hessian.col_as_slice(at));
    }
    let expected = dot(&image, &secant.step);
    let ratio = secant.curvature / expected;
    // Beyond this the secant is mostly rounding, or the update would cancel.
    if !(1e-3..1e3).contains(&ratio) {
        return;
    }
    for at in 0..image.len() {
        let column = hessian.col_as_slice_mut(at);
        add_scaled(column, -image[at] / expected, &image);
        rescale(column, ratio.min(1.0));
        add_scaled(column, secant.change[at] / secant.curvature, &secant.change);
    }
}
