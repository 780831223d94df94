//! A round's request and reply as vectors of numbers.
//!
//! A request is [task, damping, point…, right-hand side…]. A reply is [Σ w·ℓ, its gradient…, attachment…].

use firesteel_core::{Error, Result};

/// What a worker attaches to the loss and gradient at the requested point.
pub enum Task {
    Gradient,
    /// The lower triangle of the Hessian of Σ w·ℓ, row by row.
    Hessian,
    /// The worker's share of (H + damping)⁻¹·gradient, where H is the Hessian that its own rows suggest.
    Solve {
        damping: f64,
        gradient: Vec<f64>,
    },
}

impl Task {
    pub fn encode(&self, point: &[f64]) -> Vec<f64> {
        match self {
            Self::Gradient => [&[0.0, 0.0], point].concat(),
            Self::Hessian => [&[1.0, 0.0], point].concat(),
            Self::Solve { damping, gradient } => [&[2.0, *damping], point, gradient].concat(),
        }
    }

    pub fn decode(request: &[f64], variables: usize) -> Result<(Self, &[f64])> {
        match request {
            [0.0, _, point @ ..] if point.len() == variables => Ok((Self::Gradient, point)),
            [1.0, _, point @ ..] if point.len() == variables => Ok((Self::Hessian, point)),
            [2.0, damping, rest @ ..] if rest.len() == 2 * variables => {
                let (point, gradient) = rest.split_at(variables);
                Ok((Self::Solve { damping: *damping, gradient: gradient.to_vec() }, point))
            }
            _ => Err(Error::Misuse(format!(
                "{} numbers are no request for a solver of {variables} variables",
                request.len()
            ))),
        }
    }

    pub fn reply_len(&self, variables: usize) -> usize {
        let attachment = match self {
            Self::Gradient => 0,
            Self::Hessian => variables * (variables + 1) / 2,
            Self::Solve { .. } => variables,
        };
        1 + variables + attachment
    }
}
