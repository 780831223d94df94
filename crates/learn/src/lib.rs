//! What a fit computes beside its passes over the rows: dense solves, the start of k-means, and a solver for
//! linear models that needs few rounds between the driver and the executors.
//!
//! In a round, the driver's [`Solver`] makes one request, each executor's [`Worker`] answers it from its
//! own rows, and the solver absorbs the sum of the answers. A request holds all that a worker needs,
//! so workers can be replaced, or asked twice, at any time. `docs/solver.md` describes the methods.

#![forbid(unsafe_code)]

mod basis;
mod cholesky;
mod eigen;
pub mod factor;
mod hessian;
mod local;
mod lottery;
mod matrix;
mod message;
mod method;
mod newton;
mod normal;
mod problem;
mod quadratic;
pub mod random;
mod search;
mod secants;
mod seeding;
mod solver;
mod tridiagonal;
mod vector;
mod worker;

pub use eigen::eigen;
pub use lottery::{Entrants, Lottery, Ticket};
pub use normal::Equations;
pub use problem::Problem;
pub use seeding::seed_centres;
pub use solver::Solver;
pub use vector::{Sweep, long_dot};
pub use worker::Worker;
