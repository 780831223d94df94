//! The solver on simulated clusters, against optimisers of its own. Every fit gets new workers in every
//! round, and `Case::fit_on` checks its history.

mod case;
mod constrained;
mod misuse;
mod peers;
mod rounds;
mod rows;
mod smooth;
