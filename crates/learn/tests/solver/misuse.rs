//! Arguments that do not fit give errors, and repeated requests do no harm.

use std::sync::Arc;

use firesteel_core::{Error, Loss, Result};
use firesteel_learn::{Problem, Solver, Worker};

use crate::case::Case;
use crate::rows::{dense, sum};

fn case() -> Case {
    Case::new(dense(300, 8, 2), 8, Loss::Logistic)
}

fn is_misuse<T>(result: Result<T>) -> bool {
    matches!(result, Err(Error::Misuse(_)))
}

#[test]
fn a_malformed_problem_is_refused() {
    let changes: [fn(&mut Problem); 10] = [
        |problem| problem.cols = 0,
        |problem| problem.cols = usize::MAX,
        |problem| problem.loss = Loss::softmax(0),
        |problem| problem.scale.clear(),
        |problem| problem.shift = vec![0.0],
        |problem| problem.ridge[0] = f64::NAN,
        |problem| problem.lower = vec![0.0],
        |problem| (problem.lower, problem.upper) = (vec![1.0; 9], vec![0.0; 9]),
        |problem| problem.total_weight = 0.0,
        |problem| problem.tolerance = f64::NAN,
    ];
    for change in changes {
        let problem = Arc::new(case().with(change).problem);
        assert!(problem.declined().is_some());
        assert!(is_misuse(Solver::new(problem.clone(), vec![0.0; 9])));
        assert!(is_misuse(Worker::new(problem, 1.0).answer(&[0.0; 11], &mut |_| unreachable!())));
    }
}

#[test]
fn wrong_lengths_are_refused() {
    let Case { problem, start, .. } = case();
    let problem = Arc::new(problem);
    assert!(is_misuse(Solver::new(problem.clone(), vec![0.0])));
    let mut solver = Solver::new(problem.clone(), start).unwrap();
    assert!(is_misuse(solver.absorb(&[])));
    let (request, mut worker) = (solver.request().unwrap(), Worker::new(problem, 1.0));
    assert!(is_misuse(worker.answer(&request[..4], &mut |_| unreachable!())));
    assert!(is_misuse(worker.answer(request, &mut |_| Ok(vec![0.0]))));
}

#[test]
fn sums_that_are_not_numbers_end_the_fit() {
    let Case { problem, start, .. } = case();
    let mut solver = Solver::new(Arc::new(problem), start).unwrap();
    assert!(matches!(solver.absorb(&vec![f64::NAN; solver.reply_len()]), Err(Error::Unsupported(_))));
    assert!(solver.request().is_none() && is_misuse(solver.absorb(&[])));
}

#[test]
fn a_worker_answers_the_same_after_a_failure_or_a_replacement() {
    for Case { problem, rows, start } in case().by_each_method() {
        let problem = Arc::new(Problem { workers: 1, ..problem });
        let new_worker = || Worker::new(problem.clone(), problem.total_weight);
        let answer = |worker: &mut Worker, request: &[f64]| {
            worker.answer(request, &mut |op| Ok(sum(&rows, op, false))).unwrap()
        };
        let (mut solver, mut veteran) = (Solver::new(problem.clone(), start).unwrap(), new_worker());
        while let Some(request) = solver.request() {
            let (reply, fault) = (answer(&mut veteran, request), Error::Device("lost".to_owned()));
            assert_eq!(veteran.answer(request, &mut |_| Err(fault.clone())), Err(fault));
            assert_eq!(answer(&mut veteran, request), reply);
            assert_eq!(answer(&mut new_worker(), request), reply);
            solver.absorb(&reply).unwrap();
        }
    }
}
