//! An executor's side of a round.

use std::sync::Arc;

use firesteel_core::{Error, Op, Result, Statistic};

use crate::basis::Basis;
use crate::message::Task;
use crate::vector::{add_scaled, dot, norm, product, rescale};
use crate::{Problem, hessian};

/// The most passes over the rows in one local solve.
const MOST_PASSES: usize = 40;

/// A local solve ends at this relative residual. More is wasted, as the local Hessian is not the true one.
const RESIDUAL: f64 = 0.1;

type SumRows<'a> = dyn FnMut(&Op<'_>) -> Result<Vec<f64>> + 'a;

/// Answers requests from one executor's rows. It remembers nothing from one request to the next.
pub struct Worker {
    problem: Arc<Problem>,
    own_weight: f64,
    /// An error if the arguments of `new` do not fit together.
    basis: Result<Basis>,
}

impl Worker {
    /// `own_weight` is Σw over this executor's rows.
    pub fn new(problem: Arc<Problem>, own_weight: f64) -> Self {
        let basis = if own_weight >= 0.0 && own_weight.is_finite() {
            problem.check().map(|()| Basis::new(&problem))
        } else {
            Err(Error::Misuse(format!("a worker's rows cannot weigh {own_weight}")))
        };
        Self { problem, own_weight, basis }
    }

    /// `sum_rows` runs an operation over this executor's rows.
    pub fn answer(
        &mut self,
        request: &[f64],
        sum_rows: &mut dyn FnMut(&Op<'_>) -> Result<Vec<f64>>,
    ) -> Result<Vec<f64>> {
        let (problem, basis) = (&*self.problem, self.basis.as_ref().map_err(Error::clone)?);
        let (task, point) = Task::decode(request, problem.variables())?;
        let mut rows = Rows { problem, basis, weight: self.own_weight, sum_rows };
        let (loss, own_gradient) = rows.loss_and_gradient(point)?;
        let mut reply = [&[loss], &own_gradient[..]].concat();
        match task {
            Task::Gradient => {}
            Task::Hessian => {
                hessian::pack(problem, &rows.sum(Statistic::Curvature(problem.loss), point)?, &mut reply);
            }
            Task::Solve { damping, gradient } => {
                reply.extend(rows.solve(point, &own_gradient, damping, gradient)?);
            }
        }
        Ok(reply)
    }
}

/// The executor's rows, seen in the solver's variables.
struct Rows<'a, 'b> {
    problem: &'a Problem,
    basis: &'a Basis,
    weight: f64,
    sum_rows: &'a mut SumRows<'b>,
}

impl Rows<'_, '_> {
    fn sum(&mut self, statistic: Statistic, point: &[f64]) -> Result<Vec<f64>> {
        let coefficients = [self.basis.coefficients(point), self.problem.parameters.clone()].concat();
        let shift = Some(&self.problem.shift[..]).filter(|shift| !shift.is_empty());
        let op = Op::new(statistic, self.problem.cols, &coefficients, shift)?;
        let sums = (self.sum_rows)(&op)?;
        if sums.len() != op.result_len() {
            let (found, expected) = (sums.len(), op.result_len());
            return Err(Error::Misuse(format!("{statistic:?} gave {found} sums instead of {expected}")));
        }
        Ok(sums)
    }

    fn loss_and_gradient(&mut self, point: &[f64]) -> Result<(f64, Vec<f64>)> {
        let mut sums = self.sum(Statistic::Gradient(self.problem.loss), point)?;
        sums.truncate(sums.len() - self.problem.loss.extras());
        let loss = sums.pop().unwrap_or_default();
        Ok((loss, self.basis.pull_back(sums)))
    }

    /// share·(H + damping)⁻¹·residual by conjugate gradients, where H is the objective's Hessian as if
    /// these rows were all. H·v is a difference of gradients, in which the labels cancel: a worker that
    /// sees only one class is as useful as any other.
    fn solve(
        &mut self,
        point: &[f64],
        own_gradient: &[f64],
        damping: f64,
        mut residual: Vec<f64>,
    ) -> Result<Vec<f64>> {
        let mut solution = vec![0.0; point.len()];
        if self.weight == 0.0 {
            return Ok(solution);
        }
        let share = self.weight / self.problem.total_weight;
        // Fewer rows than the others give a worse Hessian, whose inverse would swamp theirs.
        let damping = damping / (share * self.problem.workers.max(1) as f64).min(1.0);
        let ridge = self.problem.per_variable(&self.problem.ridge);
        let inverse_diagonal = self.problem.inverse_diagonal();
        // Far enough for the difference to stand clear of rounding, and near enough to be linear.
        let reach = self.problem.rounding().cbrt();

        let mut direction = product(&inverse_diagonal, &residual);
        let mut size = dot(&direction, &residual);
        let goal = RESIDUAL * RESIDUAL * size;
        for _ in 0..MOST_PASSES {
            if size <= goal {
                break;
            }
            let nudge = reach / norm(&direction);
            let nearby: Vec<f64> = point.iter().zip(&direction).map(|(u, v)| u + nudge * v).collect();
            let (_, mut image) = self.loss_and_gradient(&nearby)?;
            let per_unit = 1.0 / (nudge * self.weight);
            for (((image, own), ridge), v) in image.iter_mut().zip(own_gradient).zip(&ridge).zip(&direction) {
                *image = (*image - own) * per_unit + (ridge + damping) * v;
            }
            let length = size / dot(&direction, &image);
            if !(length > 0.0 && length.is_finite()) {
                break;
            }
            add_scaled(&mut solution, share * length, &direction);
            add_scaled(&mut residual, -length, &image);
            let scaled = product(&inverse_diagonal, &residual);
            let next_size = dot(&scaled, &residual);
            rescale(&mut direction, next_size / size);
            add_scaled(&mut direction, 1.0, &scaled);
            size = next_size;
        }
        Ok(solution)
    }
}
