//! Which method runs, and how many rounds it takes against L-BFGS.

use std::sync::Arc;

use firesteel_core::{Error, Loss};
use firesteel_learn::{Problem, Solver};

use crate::case::{Case, Fit, assert_as_low};
use crate::peers::lbfgs;
use crate::rows::{dense, sparse, words};

/// Fits the rows as they are and sorted by label, and shows each fit and that of L-BFGS to `check`.
fn compare(case: Case, check: impl Fn(&Fit, &Fit) -> bool) {
    let peer = lbfgs(&case);
    for case in [case.clone(), case.sorted()] {
        let fit = case.fit();
        assert_as_low(&fit, &peer);
        let Fit { rounds, hessians, gradients, .. } = fit;
        let theirs = peer.rounds;
        assert!(check(&fit, &peer), "{rounds} rounds to {theirs}; {hessians} Hessians, {gradients} passes");
    }
}

#[test]
fn newton_takes_a_fifth_of_the_rounds_with_two_hessians() {
    let case = Case::new(dense(5000, 100, 2), 100, Loss::Logistic).priced(30);
    compare(case, |fit, peer| 5 * fit.rounds <= peer.rounds && fit.hessians <= 2);
}

#[test]
fn local_iterations_take_a_third_of_the_rounds_on_correlated_columns() {
    let case = Case::new(dense(8000, 100, 2), 100, Loss::Logistic).without_hessian();
    compare(case, |fit, peer| 3 * fit.rounds_to_reach(peer.value) <= peer.rounds);
}

#[test]
fn local_iterations_halve_the_rounds_on_correlated_sparse_columns() {
    let case = Case::new(sparse(12_000, 500, 6, 5), 500, Loss::Logistic).without_hessian();
    compare(case, |fit, peer| 2 * fit.rounds_to_reach(peer.value) <= peer.rounds);
}

#[test]
fn local_iterations_save_rounds_on_words_for_few_passes() {
    let case = Case::new(words(30_000, 3000, 30), 3000, Loss::Logistic);
    compare(case, |fit, peer| 4 * fit.rounds <= 3 * peer.rounds && fit.gradients <= 4 * peer.rounds);
}

#[test]
fn independent_sparse_columns_get_plain_steps() {
    let case = Case::new(sparse(30_000, 3000, 50, 1), 3000, Loss::Logistic);
    compare(case, |fit, peer| fit.gradients == fit.rounds && fit.rounds <= peer.rounds + 3);
}

#[test]
fn local_iterations_are_dropped_where_workers_disagree() {
    let case = Case::new(sparse(3000, 3000, 50, 1), 3000, Loss::Logistic);
    compare(case, |fit, peer| fit.gradients < 3 * fit.rounds && 2 * fit.rounds <= 3 * peer.rounds);
}

#[test]
fn the_shape_chooses_the_method() {
    let shape = |cols: usize, per_row: u64, lasso: f64| Problem {
        cols,
        scale: vec![1.0; cols],
        offset: vec![0.0; cols],
        ridge: vec![0.0; cols],
        lasso: vec![lasso; cols],
        rows: 1_000_000,
        entries: 1_000_000 * per_row,
        ..Case::new(dense(10, 1, 2), 1, Loss::Logistic).problem
    };
    let method = |problem: Problem| {
        let (start, reason) = (vec![0.0; problem.cols + 1], problem.declined());
        let solver = Solver::new(Arc::new(problem), start);
        assert_eq!(solver.as_ref().err().cloned(), reason.map(Error::Unsupported));
        solver.map_or("declined", |solver| solver.method())
    };
    assert_eq!(method(shape(1000, 1000, 0.0)), "newton");
    assert_eq!(method(shape(2048, 2048, 0.1)), "newton");
    assert_eq!(method(shape(3000, 3000, 0.0)), "local");
    assert_eq!(method(shape(2000, 10, 0.0)), "local");
    assert_eq!(method(shape(100_000, 50, 0.0)), "local");
    assert_eq!(method(shape(100_000, 50, 0.1)), "declined");
    assert_eq!(method(Problem { lower: vec![0.0; 3001], ..shape(3000, 3000, 0.0) }), "declined");
}
