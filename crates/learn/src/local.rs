//! L-BFGS, preconditioned by the workers' local iterations where that saves rounds.
//!
//! The preconditioner is GIANT's (Wang, Roosta, Xu and Mahoney, 2018): the mean of (Hᵢ + μ)⁻¹·g over the
//! workers, where Hᵢ is the Hessian of a worker's own rows and g is the gradient of all rows. Such an
//! iteration takes two rounds. One probes the step, which gives its best length and, by interpolation, the
//! gradient there. The other evaluates that point and solves for that gradient.
//!
//! Two plain steps are better where the problem is well conditioned, or where the Hᵢ are far from H.
//! So a fit starts with plain steps, tries local iterations if those are slow, and drops them if the
//! workers disagree.

use firesteel_core::Result;

use crate::Problem;
use crate::message::Task;
use crate::method::{Iterate, Method, Retry};
use crate::secants::{MEMORY, Secant, Secants};
use crate::vector::{add_scaled, between, dot, norm, product, rescale};

/// Plain steps are slow if each gains more than this share of what the one before it gained.
const SLOW: f64 = 0.45;

/// The gains of L-BFGS are erratic, so its rate is judged over up to this many steps.
const WINDOW: usize = 8;

/// While steps converge quickly, older secants than these add little but the time to read them.
const SHORT_MEMORY: usize = 4;

/// Gains below this share of the objective are too near the end for local iterations to pay.
const NEARLY_DONE: f64 = 1e-9;

/// The damping μ, relative to the curvature that the plain steps met.
const FIRST_DAMPING: f64 = 0.01;
const LEAST_DAMPING: f64 = 1e-9;
/// With more than this, the preconditioner is too near the identity to be worth a second round.
const MOST_DAMPING: f64 = 0.1;

/// A mean of inverses overshoots by more the more the Hᵢ differ, while damping shortens the step.
/// μ is steered so that the best step is this fraction of the proposed one.
const BEST_FRACTION: f64 = 0.7;

enum Phase {
    /// Plain steps, and what each has gained.
    Watching {
        gains: Vec<f64>,
    },
    /// `is_local` says whether the step under way came from the workers.
    Local {
        curvature: f64,
        damping: f64,
        is_local: bool,
    },
    Plain,
}

pub struct Local {
    inverse_diagonal: Vec<f64>,
    secants: Secants,
    phase: Phase,
    /// The workers' solution at the current point, or empty.
    solution: Vec<f64>,
}

impl Local {
    pub fn new(problem: &Problem) -> Self {
        Self {
            inverse_diagonal: problem.inverse_diagonal(),
            secants: Secants::default(),
            phase: Phase::Watching { gains: Vec::new() },
            solution: Vec::new(),
        }
    }

    fn plain_step(&self, gradient: &[f64]) -> Vec<f64> {
        let mut step = self.secants.scaled_step(gradient, |rest| product(&self.inverse_diagonal, &rest));
        if self.secants.newest().is_none() {
            // Correlated columns curve far more than the diagonal says.
            let length = norm(&step);
            rescale(&mut step, 1.0 / length.max(1.0));
        }
        step
    }

    fn local_step(&mut self, gradient: &[f64]) -> Option<Vec<f64>> {
        let solution = Some(std::mem::take(&mut self.solution)).filter(|solution| !solution.is_empty())?;
        // After steps of the best length the secants leave the gradient almost as it is, so its solution
        // stands in for that of the rest. This makes the steps conjugate, as in flexible CG.
        Some(self.secants.step(gradient, |_| solution)).filter(|step| dot(step, gradient) < 0.0)
    }
}

impl Method for Local {
    fn task(&mut self, retry: Option<Retry<'_>>) -> Task {
        let (Some(retry), Phase::Local { curvature, damping, is_local }) = (retry, &mut self.phase) else {
            return Task::Gradient;
        };
        if *is_local {
            let change = (BEST_FRACTION / retry.fraction).powi(2).clamp(0.1, 10.0);
            *damping = (*damping * change).max(LEAST_DAMPING);
        }
        if *damping > MOST_DAMPING {
            self.phase = Phase::Plain;
            return Task::Gradient;
        }
        let gradient = between(&retry.from.gradient, &retry.tried.gradient, retry.fraction);
        Task::Solve { damping: *damping * *curvature, gradient }
    }

    fn observe(&mut self, before: Option<&Iterate>, now: &Iterate, attachment: &[f64]) -> Result<()> {
        self.solution = attachment.to_vec();
        let Some(before) = before else { return Ok(()) };
        let Some(secant) = Secant::between(before, now) else { return Ok(()) };
        if let Phase::Watching { gains } = &mut self.phase {
            gains.push(before.value - now.value);
            let recent = &gains[gains.len().saturating_sub(WINDOW)..];
            if let [a, b, .., c, d] = *recent
                && c + d > (SLOW.powi(recent.len() as i32 - 2) * (a + b)).max(NEARLY_DONE * now.value)
            {
                let curvature = dot(&secant.change, &secant.change) / secant.curvature;
                self.phase = Phase::Local { curvature, damping: FIRST_DAMPING, is_local: false };
            }
        }
        let is_quick = matches!(self.phase, Phase::Watching { .. });
        self.secants.push(secant, if is_quick { SHORT_MEMORY } else { MEMORY });
        Ok(())
    }

    fn propose(&mut self, now: &Iterate) -> Result<Vec<f64>> {
        let step = self.local_step(&now.gradient);
        if let Phase::Local { is_local, .. } = &mut self.phase {
            *is_local = step.is_some();
        }
        let mut point = step.unwrap_or_else(|| self.plain_step(&now.gradient));
        add_scaled(&mut point, 1.0, &now.point);
        Ok(point)
    }

    fn probes(&self) -> bool {
        matches!(self.phase, Phase::Local { .. })
    }
}
