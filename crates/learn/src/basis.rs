//! The change between the solver's standardised variables and the engine's coefficients of raw columns.

use crate::Problem;
use crate::vector::{add_scaled, dot, product};

pub struct Basis {
    width: usize,
    variables: usize,
    /// scaleⱼ, for each variable that is no intercept.
    scale: Vec<f64>,
    /// scaleⱼ·offsetⱼ, likewise.
    centre: Vec<f64>,
}

impl Basis {
    pub fn new(problem: &Problem) -> Self {
        let mut scale = problem.per_variable(&problem.scale);
        scale.truncate(problem.cols * problem.width());
        let centre = product(&scale, &problem.per_variable(&problem.offset));
        Self { width: problem.width(), variables: problem.variables(), scale, centre }
    }

    pub fn coefficients(&self, point: &[f64]) -> Vec<f64> {
        let (slopes, intercepts) = point.split_at(self.scale.len());
        let mut at_origin = intercepts.to_vec();
        at_origin.resize(self.width, 0.0);
        if let [only] = &mut at_origin[..] {
            *only -= dot(slopes, &self.centre);
        } else {
            for (slopes, centre) in slopes.chunks_exact(self.width).zip(self.centre.chunks_exact(self.width))
            {
                add_scaled(&mut at_origin, -centre[0], slopes);
            }
        }
        slopes.iter().zip(&self.scale).map(|(slope, scale)| slope * scale).chain(at_origin).collect()
    }

    /// The transpose of `coefficients`: turns derivatives by them into derivatives by the variables.
    pub fn pull_back(&self, mut sums: Vec<f64>) -> Vec<f64> {
        let (slopes, intercepts) = sums.split_at_mut(self.scale.len());
        slopes.iter_mut().zip(&self.scale).for_each(|(slope, scale)| *slope *= scale);
        if self.width == 1 {
            add_scaled(slopes, -intercepts[0], &self.centre);
        } else {
            let centres = self.centre.chunks_exact(self.width);
            for (slopes, centre) in slopes.chunks_exact_mut(self.width).zip(centres) {
                add_scaled(slopes, -centre[0], intercepts);
            }
        }
        sums.truncate(self.variables);
        sums
    }
}
