//! One step of k-means‖ on one executor, in a single pass over the rows' costs.
//!
//! A row is chosen if its draw is below 2k·cost/Σcost. The sum is over all executors, and at least what this one
//! has seen so far. So it keeps the few rows that can still win, and the driver decides among them.

use crate::random::{Draws, XorShift};

/// The rows of one partition, and the hashed seed of their draws.
#[derive(Clone, Copy, Debug)]
pub struct Entrants {
    pub partition: u32,
    pub rows: usize,
    pub seed: u64,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Ticket {
    pub partition: u32,
    pub row: usize,
    pub draw: f64,
    pub cost: f64,
}

pub struct Lottery<'a> {
    clusters: f64,
    /// The first is the one at hand, of which `row` rows are done.
    partitions: &'a [Entrants],
    row: usize,
    draws: XorShift,
    total: f64,
    tickets: Vec<Ticket>,
}

impl<'a> Lottery<'a> {
    /// No partition is empty.
    pub fn new(partitions: &'a [Entrants], clusters: usize) -> Self {
        Self {
            clusters: clusters as f64,
            partitions,
            row: 0,
            draws: XorShift(0),
            total: 0.0,
            tickets: Vec::new(),
        }
    }

    /// Takes the costs of the next rows.
    pub fn enter(&mut self, costs: &[f64]) {
        self.total += costs.iter().sum::<f64>();
        // The margin covers the rounding of the driver's own test.
        let odds = 2.0 * self.clusters / self.total * (1.0 + 1e-9);
        self.tickets.retain(|ticket| ticket.draw < odds * ticket.cost);
        for &cost in costs {
            let Some(own) = self.partitions.first() else { return };
            if self.row == 0 {
                self.draws = XorShift(own.seed);
            }
            let draw = self.draws.uniform();
            if draw < odds * cost {
                self.tickets.push(Ticket { partition: own.partition, row: self.row, draw, cost });
            }
            self.row += 1;
            if self.row == own.rows {
                (self.partitions, self.row) = (&self.partitions[1..], 0);
            }
        }
    }

    /// Σcost, and the rows that can still win, in order.
    pub fn finish(self) -> (f64, Vec<Ticket>) {
        (self.total, self.tickets)
    }
}
