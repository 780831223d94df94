//! Every method finds the optimum of awkward rows, on awkward clusters.

use firesteel_core::Loss;

use crate::case::{Case, assert_as_low, assert_near};
use crate::peers::{lbfgs, proximal_gradient};
use crate::rows::{Random, Row, dense};

const COLS: usize = 8;
const LOSSES: [Loss; 2] = [Loss::Logistic, Loss::softmax(3)];

/// Weighted rows whose columns have different means and scales.
fn case(loss: Loss, change: impl Fn(&mut Row)) -> Case {
    let (mut rows, mut random) = (dense(600, COLS, if loss == Loss::Logistic { 2 } else { 3 }), Random(2));
    for row in &mut rows {
        row.weight = (4.0 * random.uniform()).floor();
        row.entries.iter_mut().for_each(|(col, x)| *x = (*x + *col as f64) * 3f64.powi(*col as i32 - 4));
        change(row);
    }
    Case::new(rows, COLS, loss)
}

fn assert_all_as_low_as_lbfgs(case: Case) {
    let peer = lbfgs(&case);
    case.by_each_method().iter().for_each(|case| assert_as_low(&case.fit(), &peer));
}

#[test]
fn finds_the_reference_optimum() {
    for loss in LOSSES {
        let case = case(loss, |_| {}).with(|problem| problem.ridge.fill(1e-3));
        let optimum = proximal_gradient(&case);
        for (case, method) in case.by_each_method().iter().zip(["newton", "newton", "local"]) {
            let fit = case.fit();
            assert_eq!((fit.method, fit.hessians > 0), (method, method == "newton"));
            assert_as_low(&fit, &optimum);
            assert_near(&fit.point, &optimum.point, 1e-4);
        }
    }
}

#[test]
fn a_fresh_hessian_is_exact() {
    for loss in LOSSES {
        let fit = case(loss, |_| {}).fit();
        let gaps: Vec<f64> = fit.history.iter().map(|value| value - fit.value).collect();
        let mut visible = gaps.windows(2).filter(|gaps| gaps[1] > 1e-14);
        assert!(visible.all(|gaps| gaps[1] < 30.0 * gaps[0] * gaps[0]), "not quadratic: {gaps:?}");
    }
}

#[test]
fn any_division_of_sorted_rows_serves() {
    let (one, uneven, idle): (&[f64], &[f64], &[f64]) = (&[], &[0.003, 0.01, 0.05], &[0.0, 0.5, 0.5]);
    for loss in LOSSES {
        let case = case(loss, |_| {}).sorted();
        let peer = lbfgs(&case);
        for case in case.by_each_method() {
            assert_as_low(&case.fit(), &peer);
            [one, uneven, idle].into_iter().for_each(|cuts| assert_as_low(&case.fit_on(|_| cuts), &peer));
            assert_as_low(&case.fit_on(|round| [uneven, one, idle][round % 3]), &peer);
        }
    }
}

#[test]
fn equal_columns_share_their_coefficient_and_constant_ones_get_none() {
    for loss in LOSSES {
        let singular = |row: &mut Row| (row.entries[0].1, row.entries[2].1) = (row.entries[1].1, 7.0);
        let mut case = case(loss, singular).with(|problem| problem.ridge.fill(0.0));
        let (peer, width) = (lbfgs(&case), case.width());
        case.start[2 * width] = 1.0;
        for case in case.by_each_method() {
            let fit = case.fit();
            assert_as_low(&fit, &peer);
            assert_near(&fit.point[..width], &fit.point[width..2 * width], 1e-4);
            assert_eq!(fit.point[2 * width..3 * width], vec![0.0; width]);
        }
    }
}

#[test]
fn separable_rows_end() {
    for loss in LOSSES {
        let case = case(loss, |row| row.label = usize::from(row.entries[0].1 > 0.0));
        assert_all_as_low_as_lbfgs(case.with(|problem| problem.ridge.fill(0.0)));
    }
}

#[test]
fn needs_no_intercept() {
    for loss in LOSSES {
        let mut case = case(loss, |_| {}).with(|problem| problem.has_intercept = false);
        case.problem.offset.fill(0.0);
        case.start.truncate(COLS * case.width());
        assert_all_as_low_as_lbfgs(case);
    }
}

#[test]
fn ridges_may_differ_by_orders_of_magnitude() {
    let ridge = |col| 10f64.powi(2 * col - 8);
    let case = case(Loss::Logistic, |_| {}).with(|problem| problem.ridge = (0..8).map(ridge).collect());
    assert_all_as_low_as_lbfgs(case);
}

#[test]
fn a_shift_removes_a_large_mean() {
    let near = case(Loss::Logistic, |_| {});
    let mut far = near.clone().with(|problem| problem.shift = vec![1e6; COLS]);
    far.rows.iter_mut().flat_map(|row| &mut row.entries).for_each(|(_, x)| *x += 1e6);
    let expected = near.fit().point;
    far.by_each_method().iter().for_each(|case| assert_near(&case.fit().point, &expected, 1e-4));
}

#[test]
fn recovers_from_a_saturated_start() {
    for loss in LOSSES {
        let mut case = case(loss, |_| {});
        case.start.iter_mut().enumerate().for_each(|(at, value)| *value = 10.0 * (at % 3) as f64);
        assert_all_as_low_as_lbfgs(case);
    }
}

#[test]
fn is_as_low_as_lbfgs_under_the_same_limits() {
    for (max_iterations, tolerance) in [(1, 1e-6), (3, 1e-6), (10, 1e-6), (100, 1e-2), (usize::MAX, 1e-6)] {
        let mut case = case(Loss::Logistic, |_| {});
        (case.problem.max_iterations, case.problem.tolerance) = (max_iterations, tolerance);
        assert_all_as_low_as_lbfgs(case);
    }
}

#[test]
fn no_iterations_only_evaluate_the_start() {
    for case in case(Loss::Logistic, |_| {}).with(|problem| problem.max_iterations = 0).by_each_method() {
        let fit = case.fit();
        assert_eq!((fit.rounds, fit.hessians, fit.history.len()), (1, 0, 1));
        assert_eq!(fit.point, case.start);
    }
}

#[test]
fn rounding_ends_a_fit_without_tolerance() {
    for loss in LOSSES {
        for (noise, slack) in [(1e-16, 1e-14), (6e-8, 1e-9)] {
            let case = case(loss, |_| {}).with(|problem| problem.tolerance = 0.0);
            let optimum = lbfgs(&case).value;
            for case in case.with(|problem| problem.noise = noise).by_each_method() {
                let fit = case.fit();
                assert!(fit.value < optimum + slack, "{} is {} too high", fit.method, fit.value - optimum);
                assert!(fit.rounds < 60, "{} took {} rounds", fit.method, fit.rounds);
            }
        }
    }
}
