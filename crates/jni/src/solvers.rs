//! The state of `solver=fast`, by table: the problem, and on the driver its solver.

use std::collections::HashMap;
use std::sync::Arc;

use firesteel_core::{Error, Result};
use firesteel_engine::{PartitionId, Table, TableId};
use firesteel_learn::{Problem, Solver, Worker};
use parking_lot::Mutex;

struct Fit {
    problem: Arc<Problem>,
    solver: Mutex<Option<Solver>>,
}

#[derive(Default)]
pub struct Solvers(Mutex<HashMap<TableId, Arc<Fit>>>);

fn absent(table: TableId) -> Error {
    Error::Misuse(format!("table {table} has no solver"))
}

impl Solvers {
    /// In local mode the driver and the executor both call this, and the first call counts.
    pub fn define(&self, table: TableId, problem: Problem) {
        let fit = || Fit { problem: Arc::new(problem), solver: Mutex::default() };
        self.0.lock().entry(table).or_insert_with(|| Arc::new(fit()));
    }

    fn fit(&self, table: TableId) -> Result<Arc<Fit>> {
        self.0.lock().get(&table).cloned().ok_or_else(|| absent(table))
    }

    /// Returns the name of the method.
    pub fn start(&self, table: TableId, start: Vec<f64>) -> Result<&'static str> {
        let fit = self.fit(table)?;
        let solver = Solver::new(fit.problem.clone(), start)?;
        Ok(fit.solver.lock().insert(solver).method())
    }

    pub fn with_solver<T>(&self, table: TableId, body: impl FnOnce(&mut Solver) -> T) -> Result<T> {
        self.fit(table)?.solver.lock().as_mut().map(body).ok_or_else(|| absent(table))
    }

    pub fn answer(
        &self,
        table: TableId,
        rows: &Table,
        partitions: &[PartitionId],
        weight: f64,
        request: &[f64],
    ) -> Result<Vec<f64>> {
        let mut worker = Worker::new(self.fit(table)?.problem.clone(), weight);
        worker.answer(request, &mut |op| rows.reduce(partitions, op))
    }

    pub fn release(&self, table: TableId) {
        self.0.lock().remove(&table);
    }

    pub fn release_all(&self) {
        self.0.lock().clear();
    }
}
