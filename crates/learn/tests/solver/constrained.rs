//! L1 penalties and bounds, against proximal gradient descent.

use firesteel_core::Loss;

use crate::case::{Case, Fit, assert_as_low, assert_near};
use crate::peers::proximal_gradient;
use crate::rows::dense;

const COLS: usize = 12;

fn cases() -> [Case; 2] {
    let case = |classes, loss| Case::new(dense(400, COLS, classes), COLS, loss).sorted();
    [case(2, Loss::Logistic), case(3, Loss::softmax(3))]
}

/// Fits with fresh and with reused Hessians, and shows each fit and the optimum to `check`.
fn compare(case: Case, check: impl Fn(&Fit, &Fit)) {
    let optimum = proximal_gradient(&case);
    for case in [case.clone(), case.priced(30)] {
        let fit = case.fit();
        assert_as_low(&fit, &optimum);
        assert!(fit.rounds <= 17, "{} rounds", fit.rounds);
        check(&fit, &optimum);
    }
}

fn places_of(value: f64, fit: &Fit) -> Vec<usize> {
    (0..fit.point.len()).filter(|&at| fit.point[at] == value).collect()
}

#[test]
fn lasso_gives_exact_zeros() {
    for case in cases() {
        for (lasso, ridge) in [(1e-2, 0.0), (1e-2, 1e-2), (1e-4, 0.0), (10.0, 0.0)] {
            let mut case = case.clone();
            case.problem.lasso.fill(lasso);
            case.problem.ridge.fill(ridge);
            // A softmax's intercepts are free up to a constant.
            let slopes = COLS * case.width();
            compare(case, |fit, optimum| {
                assert_eq!(places_of(0.0, fit), places_of(0.0, optimum));
                assert_near(&fit.point[..slopes], &optimum.point[..slopes], 1e-4);
            });
        }
    }
}

#[test]
fn lasso_takes_equal_columns() {
    let mut rows = dense(400, COLS, 2);
    rows.iter_mut().for_each(|row| (row.entries[0].1, row.entries[5].1) = (row.entries[1].1, 0.0));
    let mut case = Case::new(rows, COLS, Loss::Logistic);
    case.problem.lasso.fill(1e-3);
    case.problem.ridge.fill(0.0);
    compare(case, |fit, _| assert_eq!(fit.point[5], 0.0));
}

#[test]
fn bounds_are_met_exactly() {
    for case in cases() {
        for lasso in [0.0, 1e-3] {
            let mut case = case.clone();
            case.problem.lasso.fill(lasso);
            case.problem.ridge.fill(1e-3);
            case.start[0] = 1.0;
            case.problem.lower = vec![-0.1; case.start.len()];
            case.problem.upper = vec![0.15; COLS * case.width()];
            case.problem.upper.resize(case.start.len(), f64::INFINITY);
            let slopes = COLS * case.width();
            compare(case, |fit, optimum| {
                assert_near(&fit.point[..slopes], &optimum.point[..slopes], 1e-4);
                for bound in [-0.1, 0.15] {
                    let held = |fit| places_of(bound, fit).into_iter().filter(|&at| at < slopes);
                    assert!(held(fit).eq(held(optimum)));
                    assert!(held(fit).count() > 0, "no variable is at {bound}");
                }
            });
        }
    }
}

#[test]
fn the_bounds_of_a_constant_column_may_be_nan() {
    let mut rows = dense(400, COLS, 2);
    rows.iter_mut().for_each(|row| row.entries[0].1 = 1.0);
    let mut case = Case::new(rows, COLS, Loss::Logistic);
    case.problem.upper = vec![0.1; COLS + 1];
    case.problem.upper[0] = f64::INFINITY * 0.0;
    compare(case, |fit, _| assert_eq!(fit.point[0], 0.0));
}
