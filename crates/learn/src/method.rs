//! What the solver's loop asks of a method: where to go, and what to ask the workers on the way.

use firesteel_core::Result;

use crate::message::Task;

/// A point that the workers have evaluated.
pub struct Iterate {
    pub point: Vec<f64>,
    /// The objective, with both penalties.
    pub value: f64,
    /// Of the loss and the ridge.
    pub gradient: Vec<f64>,
}

/// The line search went `from` one point to another that it `tried`, and now goes a `fraction` of that way.
pub struct Retry<'a> {
    pub from: &'a Iterate,
    pub tried: &'a Iterate,
    pub fraction: f64,
}

pub trait Method: Send {
    /// The task for the next point to be evaluated.
    fn task(&mut self, retry: Option<Retry<'_>>) -> Task;

    /// Learns that `now` was accepted, and what was attached to its reply.
    fn observe(&mut self, before: Option<&Iterate>, now: &Iterate, attachment: &[f64]) -> Result<()>;

    /// The minimum of the method's model of the objective.
    fn propose(&mut self, now: &Iterate) -> Result<Vec<f64>>;

    /// Whether the proposed point only serves to measure the best length of the step.
    fn probes(&self) -> bool {
        false
    }
}
