//! Optimisers that share no code with the solver.

use crate::case::{Case, Fit};

fn dot(a: &[f64], b: &[f64]) -> f64 {
    a.iter().zip(b).map(|(a, b)| a * b).sum()
}

fn plus(a: &[f64], factor: f64, b: &[f64]) -> Vec<f64> {
    a.iter().zip(b).map(|(a, b)| a + factor * b).collect()
}

/// L-BFGS as Spark sets it up: ten corrections, strong Wolfe steps, and Breeze's rules for stopping.
pub fn lbfgs(case: &Case) -> Fit {
    let tolerance = case.problem.tolerance;
    let mut point = case.start.clone();
    let (mut value, mut gradient) = case.evaluate(&point);
    let (mut history, mut rounds) = (vec![value], 1);
    let mut pairs: Vec<(Vec<f64>, Vec<f64>)> = Vec::new();
    'fit: while history.len() <= case.problem.max_iterations
        && dot(&gradient, &gradient).sqrt() > (tolerance * value).max(1e-8)
        && history.last_chunk::<20>().is_none_or(|recent| recent[0] - value > tolerance * history[0])
    {
        let uphill = two_loops(&pairs, &gradient);
        let slope = -dot(&gradient, &uphill);
        let mut length = if pairs.is_empty() { 1.0 / dot(&uphill, &uphill).sqrt() } else { 1.0 };
        let (mut low, mut high) = (0.0, f64::INFINITY);
        for trial in 0.. {
            let next = plus(&point, -length, &uphill);
            let (next_value, next_gradient) = case.evaluate(&next);
            let next_slope = -dot(&next_gradient, &uphill);
            rounds += 1;
            if trial == 20 {
                break 'fit;
            } else if next_value > value + 1e-4 * length * slope || next_slope > -0.9 * slope {
                high = length;
                length = low + (high - low) * (slope / (slope - next_slope)).clamp(0.1, 0.9);
            } else if next_slope < 0.9 * slope {
                low = length;
                length = (1.5 * low).min((low + high) / 2.0);
            } else {
                pairs.insert(0, (plus(&next, -1.0, &point), plus(&next_gradient, -1.0, &gradient)));
                pairs.truncate(10);
                (point, value, gradient) = (next, next_value, next_gradient);
                break;
            }
        }
        history.push(value);
    }
    Fit { point, history, value, rounds, ..Fit::default() }
}

fn two_loops(pairs: &[(Vec<f64>, Vec<f64>)], gradient: &[f64]) -> Vec<f64> {
    let (mut result, mut parts) = (gradient.to_vec(), Vec::new());
    for (s, y) in pairs {
        parts.push(dot(s, &result) / dot(s, y));
        result = plus(&result, -parts[parts.len() - 1], y);
    }
    let scale = pairs.first().map_or(1.0, |(s, y)| dot(s, y) / dot(y, y));
    result.iter_mut().for_each(|value| *value *= scale);
    for ((s, y), part) in pairs.iter().zip(parts).rev() {
        result = plus(&result, part - dot(y, &result) / dot(s, y), s);
    }
    result
}

/// The optimum of a small case by FISTA with restarts, which takes L1 and bounds.
pub fn proximal_gradient(case: &Case) -> Fit {
    // Half the trace of the standardised columns' Gram matrix bounds the curvature.
    let length = 2.0 / (case.problem.cols + 1) as f64;
    let project = |(at, value): (usize, f64)| {
        let shrunk = value.signum() * (value.abs() - length * case.lasso(at)).max(0.0);
        let above = case.problem.lower.get(at).map_or(shrunk, |&lower| shrunk.max(lower));
        case.problem.upper.get(at).map_or(above, |&upper| above.min(upper))
    };
    let (mut point, mut ahead, mut streak) = (case.start.clone(), case.start.clone(), 0.0);
    for _ in 0..20_000 {
        let moved = plus(&ahead, -length, &case.evaluate(&ahead).1);
        let next: Vec<f64> = moved.into_iter().enumerate().map(project).collect();
        let (step, pull) = (plus(&next, -1.0, &point), plus(&next, -1.0, &ahead));
        streak = if dot(&step, &pull) < 0.0 { 0.0 } else { streak + 1.0 };
        (ahead, point) = (plus(&next, streak / (streak + 3.0), &step), next);
        if dot(&pull, &pull).sqrt() < 1e-10 {
            return Fit { value: case.evaluate(&point).0, point, ..Fit::default() };
        }
    }
    panic!("the reference did not converge")
}
