//! The memory of L-BFGS (Nocedal, 1980): recent steps, and how each changed the gradient.

use std::collections::VecDeque;

use crate::method::Iterate;
use crate::vector::{add_scaled, difference, dot, rescale};

/// How many secants are worth keeping, as in Spark.
pub const MEMORY: usize = 10;

pub struct Secant {
    /// s.
    pub step: Vec<f64>,
    /// y ≈ H·s.
    pub change: Vec<f64>,
    /// sᵀy > 0.
    pub curvature: f64,
}

impl Secant {
    /// None if rounding hides the curvature.
    pub fn between(from: &Iterate, to: &Iterate) -> Option<Self> {
        let (step, change) = (difference(&to.point, &from.point), difference(&to.gradient, &from.gradient));
        let curvature = dot(&step, &change);
        (curvature > 0.0 && curvature.is_normal()).then_some(Self { step, change, curvature })
    }
}

#[derive(Default)]
pub struct Secants {
    newest_first: VecDeque<Secant>,
}

impl Secants {
    pub fn push(&mut self, secant: Secant, memory: usize) {
        self.newest_first.push_front(secant);
        self.newest_first.truncate(memory);
    }

    pub fn newest(&self) -> Option<&Secant> {
        self.newest_first.front()
    }

    /// The quasi-Newton step, where `inverse` applies the inverse Hessian that the secants correct.
    pub fn step(&self, gradient: &[f64], inverse: impl FnOnce(Vec<f64>) -> Vec<f64>) -> Vec<f64> {
        let mut rest = gradient.to_vec();
        let mut parts = Vec::with_capacity(MEMORY);
        for secant in &self.newest_first {
            let part = dot(&secant.step, &rest) / secant.curvature;
            add_scaled(&mut rest, -part, &secant.change);
            parts.push(part);
        }
        let mut step = inverse(rest);
        for (secant, part) in self.newest_first.iter().zip(parts).rev() {
            let correction = part - dot(&secant.change, &step) / secant.curvature;
            add_scaled(&mut step, correction, &secant.step);
        }
        rescale(&mut step, -1.0);
        step
    }

    /// As `step`, for an `inverse` that is right only up to a factor. The newest secant gives that.
    pub fn scaled_step(&self, gradient: &[f64], inverse: impl Fn(Vec<f64>) -> Vec<f64>) -> Vec<f64> {
        let factor =
            |secant: &Secant| secant.curvature / dot(&secant.change, &inverse(secant.change.clone()));
        let factor = self.newest().map_or(1.0, factor);
        self.step(gradient, |rest| {
            let mut step = inverse(rest);
            rescale(&mut step, factor);
            step
        })
    }
}
