//! Perceptrons, trees, factors and scoring against plain loops: on one device, and on two small ones.

use std::sync::{Arc, mpsc};
use std::thread;
use std::time::Duration;

use firesteel_core::Error;
use firesteel_engine::sample::{Sample, numbers};
use firesteel_engine::{Engine, Spec, Table};
use firesteel_models::factors::{Catalogue, Factors, Lists, Method, Rating, Side};
use firesteel_models::perceptron::Network;
use firesteel_models::scoring::{Centres, Forest, Fork, Model};
use firesteel_models::trees::{Binned, Column, Grower, Impurity, Limits, Loss, Plan, Sampling, Share};

use crate::rig::*;
use crate::stubborn::Whims;

cases!(
    a_networks_gradient_is_the_slope_of_its_loss,
    each_node_of_a_tree_has_the_sums_of_its_rows,
    a_partition_that_has_moved_counts_no_more,
    factors_solve_their_equations,
    the_best_candidates_are_those_of_a_sort,
    leaves_are_summed_and_doubtful_centres_left,
    tasks_score_side_by_side_within_the_budget,
);

/// The values, the label and the weight.
pub type Row = (Vec<f64>, f64, f64);

pub fn each_engine(rig: &Rig, case: impl Fn(&Engine, Spec)) {
    for (devices, spec) in [(1, rig.spec()), (2, rig.spec_within(2 * MIB))] {
        let engine = rig.engine_with(&[Whims::new(), Whims::new()][..devices]);
        case(&engine, spec);
        assert_eq!(engine.status().held_bytes(), 0);
    }
}

pub fn assert_near(found: f64, expected: f64, tolerance: f64) {
    assert!((found - expected).abs() <= tolerance * expected.abs().max(1.0), "{found} is not {expected}");
}

/// One partition of each, and all of their rows with their labels and weights.
pub fn table_with(engine: &Engine, spec: Spec, samples: &[Sample]) -> (Arc<Table>, Vec<Row>) {
    let (table, mut rows) = (engine.new_table(spec).unwrap(), Vec::new());
    for (partition, block) in (0..).zip(samples.iter().map(Sample::block)) {
        write(&table, partition, &[block]).unwrap();
        for row in 0..block.rows() {
            let mut values = vec![0.0; block.cols];
            block.row(row).spread(None, &mut values);
            rows.push((values, block.labels[row], block.weight(row)));
        }
    }
    (table, rows)
}

fn margins(layers: &[usize], mut weights: &[f64], x: &[f64]) -> Vec<f64> {
    let mut below = x.to_vec();
    for &outputs in &layers[1..] {
        let own = weights.split_off(..(below.len() + 1) * outputs).unwrap();
        let sum = |unit: usize| {
            below.iter().chain(&[1.0]).zip(own[unit..].iter().step_by(outputs)).map(|(a, w)| a * w).sum()
        };
        below = (0..outputs)
            .map(sum)
            .map(|z: f64| if weights.is_empty() { z } else { 1.0 / (1.0 + (-z).exp()) })
            .collect();
    }
    below
}

fn a_networks_gradient_is_the_slope_of_its_loss(rig: &Rig) {
    each_engine(rig, |engine, spec| {
        let samples = [Sample::dense(1, 700, 9), Sample::sparse(2, 450, 9, 5)].map(|own| own.with_classes(3));
        let (layers, (table, rows)) = ([9, 17, 5, 3], table_with(engine, spec.clone(), &samples));
        let network = Network::new(layers.to_vec()).unwrap();
        let loss = |weights: &[f64]| -> f64 {
            let of_row = |(x, label, _): &Row| {
                let z = margins(&layers, weights, x);
                z.iter().map(|z| z.exp()).sum::<f64>().ln() - z[*label as usize]
            };
            let blocks = rows[..700].chunks(128).chain(rows[700..].chunks(128));
            blocks.map(|block| block.iter().map(of_row).sum::<f64>() / block.len() as f64).sum()
        };
        let (weights, direction) = (network.start(3), numbers(4, network.weight_count(), 1.0));
        let mut sums = vec![f64::NAN; weights.len() + 1];
        network.gradient(&table, &[0, 1], 128, &weights, &mut sums).unwrap();
        let along =
            |step: f64| loss(&Vec::from_iter(weights.iter().zip(&direction).map(|(w, d)| w + step * d)));
        assert_near(sums[weights.len()], loss(&weights), 1e-12);
        assert_near(
            sums.iter().zip(&direction).map(|(g, d)| g * d).sum(),
            (along(1e-5) - along(-1e-5)) / 2e-5,
            1e-7,
        );

        let workspace = engine.workspace(&spec).unwrap();
        let model = Model::network(&workspace, 1, network, &weights).unwrap();
        let expected = rows[..700].iter().flat_map(|row| margins(&layers, &weights, &row.0));
        let found = model.score(&workspace, &samples[0].values).unwrap();
        assert_eq!(found.len(), 2100);
        found.into_iter().zip(expected).for_each(|(found, expected)| assert_near(found, expected, 1e-13));
    });
}

const SHARES: [Share; 2] = [Share { id: 0, partition: 0 }, Share { id: 1, partition: 1 }];

/// Of 11 columns, of which the first two have 5 categories.
fn tree_samples(classes: usize, is_weighted: bool) -> [Sample; 2] {
    [1, 2].map(|seed| {
        let mut sample = Sample::dense(seed, 6000 + seed as usize, 11);
        for (row, label) in sample.values.chunks_mut(11).zip(&mut sample.labels) {
            row[..2].iter_mut().for_each(|x| *x = (2.5 + 2.5 * *x).floor());
            *label = (row[0] % 2.0 + row[1] % 3.0 + 2.0 * (row[2] + row[10] + 2.0) + *label).floor()
                % classes as f64;
        }
        if is_weighted { sample.weighted() } else { sample }
    })
}

fn tree_plan(classes: usize, is_weighted: bool, bins: usize, trees: usize) -> Plan {
    let continuous =
        |bins: usize| Column::Continuous((1..bins).map(|at| 2.0 * at as f64 / bins as f64 - 1.0).collect());
    let categorical = [Column::Ordered { arity: 5, bins: 5 }, Column::Unordered(5)];
    Plan {
        columns: categorical.into_iter().chain([bins, 1, 2, 33, 32, 9, 9, 9, 40].map(continuous)).collect(),
        impurity: if classes == 0 { Impurity::Variance } else { Impurity::Gini },
        classes,
        is_weighted,
        trees,
        sampling: Sampling { rate: 1.0, replaces: false },
        limits: Limits {
            depth: 4,
            least_rows: 1.0,
            least_weight: 0.0,
            least_gain: 0.0,
            features_per_node: if trees > 1 { 9 } else { 11 },
            group_bytes: MIB,
        },
        centre: 0.0,
        loss: Some(Loss::Squared),
    }
}

fn grow(plan: &Arc<Plan>, binned: &mut Binned, table: &Table, shares: &[Share]) -> Grower {
    let mut grower = Grower::new(plan.clone(), 7, false, 64 << 10, 2);
    while let group @ [_, ..] = &grower.next_group()[..] {
        while let Some(request) = grower.request().unwrap() {
            grower.absorb(binned.histograms(table, shares, &request).unwrap()).unwrap();
        }
        grower.end_group(group);
    }
    grower
}

/// Reads one node of a harvest with all below it. Returns their Σ w·(y − prediction)².
fn check_node(plan: &Plan, numbers: &mut &[f64], rows: &[&Row]) -> f64 {
    let mut take = |count: usize| numbers.split_off(..count).unwrap();
    let (head, sums) = (take(3), take(if plan.classes == 0 { 3 } else { plan.classes }));
    assert_eq!(head[2], rows.len() as f64);
    for (at, &sum) in sums.iter().enumerate() {
        let term = |y: f64| if plan.classes == 0 { y.powi(at as i32) } else { f64::from(y == at as f64) };
        assert_near(sum, rows.iter().map(|row| row.2 * term(row.1)).sum(), 1e-11);
    }
    let Ok(feature) = usize::try_from(take(1)[0] as i64) else {
        return rows.iter().map(|row| row.2 * (row.1 - head[0]).powi(2)).sum();
    };
    let &[_, bins, limit] = take(3) else { unreachable!() };
    let set = take(if bins == 0.0 { 0 } else { limit as usize });
    let (left, right): (Vec<_>, Vec<_>) = rows
        .iter()
        .partition(|row| if bins == 0.0 { row.0[feature] <= limit } else { set.contains(&row.0[feature]) });
    check_node(plan, numbers, &left) + check_node(plan, numbers, &right)
}

fn each_node_of_a_tree_has_the_sums_of_its_rows(rig: &Rig) {
    each_engine(rig, |engine, spec| {
        for (classes, is_weighted, bins, trees) in
            [(0, false, 20, 1), (0, true, 300, 3), (3, false, 256, 1), (4, true, 20, 3)]
        {
            let (table, rows) = table_with(
                engine,
                spec.clone(),
                &tree_samples(if classes == 0 { 9 } else { classes }, is_weighted),
            );
            let plan = Arc::new(tree_plan(classes, is_weighted, bins, trees));
            let mut binned = Binned::new(plan.clone());
            let grower = grow(&plan, &mut binned, &table, &SHARES);
            assert!(!table.holds(0));
            for tree in 0..trees {
                let harvest = grower.harvest(tree);
                assert!(harvest.len() > 150);
                let error = check_node(&plan, &mut &harvest[..], &Vec::from_iter(&rows));
                if trees == 1 {
                    binned.add_boost(0, grower.boost(1.0).unwrap());
                    assert_near(binned.error(&table, &SHARES).unwrap(), error, 1e-11);
                }
            }
        }
    });
}

fn a_partition_that_has_moved_counts_no_more(rig: &Rig) {
    let ((table, rows), plan) = (
        table_with(&rig.engine(), rig.spec(), &tree_samples(9, false)),
        Arc::new(tree_plan(0, false, 20, 1)),
    );
    let mut binned = Binned::new(plan.clone());
    grow(&plan, &mut binned, &table, &SHARES);
    let grower = grow(&plan, &mut binned, &table, &SHARES[1..]);
    let error = check_node(&plan, &mut &grower.harvest(0)[..], &Vec::from_iter(&rows[6001..]));
    binned.add_boost(0, grower.boost(1.0).unwrap());
    assert_near(binned.error(&table, &SHARES[1..]).unwrap(), error, 1e-11);
}

fn floats(seed: u64, len: usize) -> Vec<f32> {
    numbers(seed, len, 1.0).into_iter().map(|x| x as f32).collect()
}

fn factors_solve_their_equations(rig: &Rig) {
    let ratings = floats(1, 2500)
        .into_iter()
        .zip(0..)
        .map(|(value, at): (f32, i32)| Rating { ids: [(at % 16 - 7).max(0) * 9, at % 41], value });
    let ratings = Vec::from_iter(ratings);
    each_engine(rig, |engine, spec| {
        let workspace = engine.workspace(&spec).unwrap();
        for (rank, confidence, nonnegative) in
            [(5, None, false), (5, Some(2.0), true), (37, Some(0.5), false), (97, None, false)]
        {
            let (side, y) = (
                Side::new(&workspace, Lists::new(&ratings, 0, 2).unwrap(), rank).unwrap(),
                floats(2, 41 * rank),
            );
            let others = Factors::new(&workspace, &y, rank).unwrap();
            let gram = confidence.map_or(Vec::new(), |_| others.gram(&workspace).unwrap());
            let method = Method { ridge: 0.05, confidence, nonnegative };
            let solved = side.solve(&workspace, &others, &gram, method).unwrap().values(&workspace).unwrap();
            assert_eq!(side.ids, Vec::from_iter((0..9).map(|user| 9 * user)));
            for (x, id) in solved.chunks(rank).zip(&side.ids) {
                let own = || {
                    ratings
                        .iter()
                        .filter(|own| own.ids[0] == *id)
                        .map(|own| (own.ids[1] as usize, f64::from(own.value)))
                };
                let term = |(item, r): (usize, f64)| {
                    confidence.map_or((item, 1.0, r), |alpha| {
                        (item, alpha * r.abs(), f64::from(r > 0.0) * (1.0 + alpha * r))
                    })
                };
                let terms = Vec::from_iter(
                    own().map(term).chain((0..41).map(|item| (item, f64::from(confidence.is_some()), 0.0))),
                );
                let ridge = 0.05 * own().filter(|own| confidence.is_none() || own.1 > 0.0).count() as f64;
                let mut slope = Vec::from_iter(x.iter().map(|&x| ridge * f64::from(x)));
                for (y, c, t) in terms.into_iter().map(|(item, c, t)| (&y[item * rank..][..rank], c, t)) {
                    let miss =
                        c * y.iter().zip(x).map(|(&y, &x)| f64::from(y) * f64::from(x)).sum::<f64>() - t;
                    slope.iter_mut().zip(y).for_each(|(slope, &y)| *slope += miss * f64::from(y));
                }
                let is_least = |(&x, slope): (&f32, f64)| {
                    if nonnegative && x <= 0.0 { x == 0.0 && slope > -1e-3 } else { slope.abs() < 1e-3 }
                };
                assert!(x.iter().zip(slope).all(is_least), "rank {rank}, user {id}");
            }
            if rank == 97 {
                let singular = side.solve(&workspace, &others, &gram, Method { ridge: 0.0, ..method });
                assert!(matches!(singular, Err(Error::BadInput(_))));
            }
        }
    });
}

fn the_best_candidates_are_those_of_a_sort(rig: &Rig) {
    // Whole numbers, so that scores are exact and often tie.
    let whole = |seed, len| Vec::from_iter(floats(seed, len).into_iter().map(|x| (9.0 * x).round()));
    let (askers, mut candidates) = (whole(1, 130 * 5), whole(2, 14_001 * 5));
    candidates[35] = f32::NAN;
    each_engine(rig, |engine, spec| {
        let workspace = engine.workspace(&spec).unwrap();
        for (len, count) in [(14_001, 6), (9, 20)] {
            let read = |at: usize, to: &mut [f32]| {
                to.copy_from_slice(&candidates[at..][..to.len()]);
                Ok(())
            };
            let found = Catalogue::new(&workspace, 1, [len, 5], read)
                .unwrap()
                .best(&workspace, &askers, count)
                .unwrap();
            assert_eq!(found.len(), 130 * count.min(len));
            for (asker, found) in askers.chunks(5).zip(found.chunks(count.min(len))) {
                let score = |own: &[f32]| {
                    own.iter().zip(asker).fold(0.0, |sum, (a, b)| sum + a * b).min(f32::MAX) as i64
                };
                let mut all = Vec::from_iter(candidates.chunks(5).take(len).map(score).zip(0..));
                all.sort_unstable_by(|a, b| b.cmp(a));
                assert_eq!(
                    Vec::from_iter(found.iter().map(|&(place, score)| (score.min(f32::MAX) as i64, place))),
                    all[..found.len()]
                );
            }
        }
    });
}

fn leaves_are_summed_and_doubtful_centres_left(rig: &Rig) {
    let workspace = rig.engine().workspace(&rig.spec()).unwrap();
    let fork = |threshold, feature, next| Fork { threshold, feature, next };
    let forks = [
        fork(0.5, 0, 2),
        fork(6.0, -3, 4),
        fork(0.0, -1, 0),
        fork(0.0, -1, 2),
        fork(0.0, -1, 4),
        fork(0.0, -1, 0),
    ];
    let values = [1.0, 2.0, 10.0, 20.0, 100.0, 200.0, 3.0, 0.0, 1.0, 0.0];
    let forest = Model::Forest(Forest::new(&workspace, 0, [2, 2, 2], &forks, &values).unwrap());
    let rows = [0.5, 1.0, f64::NAN, 1.5, 0.6, 1.0, 0.0, 3.0];
    assert_eq!(forest.score(&workspace, &rows).unwrap(), [101.0, 202.0, 11.0, 22.0, 110.0, 220.0, 2.0, 4.0]);

    let centres =
        Model::Centres(Centres::new(&workspace, 0, vec![0.0, 0.0, 1.0, 2.0, 0.0, 4.0], 2, false).unwrap());
    let found = centres.score(&workspace, &rows).unwrap();
    assert_eq!(
        Vec::from_iter(found.iter().map(|own| (0.0..3.0).contains(own).then_some(*own))),
        [None, None, Some(1.0), Some(2.0)]
    );
}

fn tasks_score_side_by_side_within_the_budget(rig: &Rig) {
    let (engine, spec) = (rig.engine(), rig.spec_within(2 * MIB));
    let rows = Vec::from_iter((0..9000).map(|row| f64::from(row % 50)));
    let task = || {
        let workspace = engine.workspace(&spec).unwrap();
        let centres = Centres::new(&workspace, 0, rows[..50].to_vec(), 1, false).unwrap();
        assert_eq!(Model::Centres(centres).score(&workspace, &rows).unwrap(), rows);
    };
    let (workspace, (done, wait)) = (engine.workspace(&spec).unwrap(), mpsc::channel());
    if !rig.is_gpu() {
        let wait = std::sync::Mutex::new(wait);
        let outcome = thread::scope(|scope| {
            workspace.at_desks([], |_| {
                scope.spawn(|| (task(), done.send(())));
                Ok(wait.lock().unwrap().recv_timeout(Duration::from_secs(60)))
            })
        });
        assert_eq!(outcome.unwrap(), [Ok(())], "the task waited for the turn");
    }

    let locker = workspace.locker();
    let idle = Vec::from_iter((0..32).map(|_| workspace.store(&locker, 0, MIB / 16, |_, _| Ok(())).unwrap()));
    workspace.at_desks_abreast(&[], |desk| desk.scratch(MIB).map(drop)).unwrap();
    thread::scope(|scope| (0..spec.threads).for_each(|_| _ = scope.spawn(task)));
    drop(idle);
}
