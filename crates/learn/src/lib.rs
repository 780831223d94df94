//! Fits a logistic or softmax regression in few rounds between the driver and the executors.
//!
//! In a round, the driver's [`Solver`] makes one request, each executor's [`Worker`] answers it from its
//! own rows, and the solver absorbs the sum of the answers. A request holds all that a worker needs,
//! so workers can be replaced, or asked twice, at any time. `docs/solver.md` describes the methods.

#![forbid(unsafe_code)]

mod basis;
mod cholesky;
mod hessian;
mod local;
mod message;
mod method;
mod newton;
mod problem;
mod quadratic;
mod search;
mod secants;
mod solver;
mod vector;
mod worker;

pub use problem::Problem;
pub use solver::Solver;
pub use worker::Worker;
