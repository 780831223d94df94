//! The operations of regressions, Bayes and clustering against the scalar reference.

use firesteel_core::{Error, Grouping, Loss, Metric, Op, Precision, SimpleLoss, Statistic};
use firesteel_engine::reference::Reference;
use firesteel_engine::sample::{Sample, numbers};
use firesteel_engine::{LabelKind, Spec, Table};

use crate::rig::*;

cases!(
    simple_losses,
    a_softmax_that_does_not_underflow,
    grams,
    every_family_and_link,
    a_label_outside_its_family_shows,
    groups_by_label,
    nearest_centres,
    ties_go_to_the_first_centre,
    near_ties_need_all_digits,
    far_clusters_keep_their_digits,
    tight_clusters_keep_their_digits,
    a_row_of_zeros_has_no_cosine,
    mixtures,
    all_of_them_over_mixed_blocks_beyond_the_budget,
    rows_can_be_fetched_from_any_tier,
);

const EUCLIDEAN: Grouping = Grouping::Nearest(Metric::Euclidean);
const COSINE: Grouping = Grouping::Nearest(Metric::Cosine);

fn spec(rig: &Rig, precision: Precision) -> Spec {
    Spec { precision, labels: LabelKind::Reals, ..rig.spec() }
}

/// So that both precisions hold the same rows, and no near tie goes the other way.
fn rounded(mut sample: Sample) -> Sample {
    sample.values.iter_mut().for_each(|value| *value = f64::from(*value as f32));
    sample
}

fn assert_with(
    rig: &Rig,
    sample: &Sample,
    statistic: Statistic,
    coefficients: &[f64],
    shift: Option<&[f64]>,
) {
    let op = Op::new(statistic, sample.cols, coefficients, shift).unwrap();
    let table = table_of(&rig.engine(), spec(rig, Precision::Double), sample);
    assert_op(&table, &[0], &[sample.block()], &op, Precision::Double);
    if let Statistic::Groups(Grouping::Nearest(_), _) = statistic {
        assert_distances(&table, &[0], &[sample.block()], &op);
    }
}

fn assert_distances(table: &Table, partitions: &[u32], blocks: &[firesteel_core::Block<'_>], op: &Op<'_>) {
    let Statistic::Groups(Grouping::Nearest(metric), centres) = op.statistic else { panic!("no centres") };
    let (mut found, rows) = (Vec::new(), blocks.iter().map(|block| block.rows()).sum());
    table.distances(partitions, op, &mut |run| found.extend(run)).unwrap();
    let op =
        Op::new(Statistic::Distances { metric, centres, rows }, op.cols, op.coefficients, op.shift).unwrap();
    assert_eq!(Reference::of(blocks, &op).check(&found, Precision::Double), Ok(()));
}

fn assert_plain(rig: &Rig, sample: &Sample, statistic: Statistic) {
    assert_with(rig, sample, statistic, &coefficients(statistic, sample.cols), None);
}

fn assert_single(rig: &Rig, sample: Sample, statistic: Statistic) {
    let (sample, coefficients) = (&rounded(sample.clone()), coefficients(statistic, sample.cols));
    let op = Op::new(statistic, sample.cols, &coefficients, None).unwrap();
    assert_op(
        &table_of(&rig.engine(), spec(rig, Precision::Single), sample),
        &[0],
        &[sample.block()],
        &op,
        Precision::Single,
    );
}

fn labelled(mut sample: Sample, label: impl Fn(f64) -> f64) -> Sample {
    sample.labels = numbers(20, sample.labels.len(), 1.0).into_iter().map(label).collect();
    sample
}

fn both(rows: usize, cols: usize) -> [Sample; 2] {
    [Sample::dense(21, rows, cols), Sample::sparse(21, rows, cols, 9).weighted()]
}

fn simple_losses(rig: &Rig) {
    for loss in SimpleLoss::ALL {
        let statistic = Statistic::Gradient(Loss::Simple(loss));
        let label = |draw: f64| if loss == SimpleLoss::Hinge { f64::from(draw > 0.0) } else { 3.0 * draw };
        for sample in both(3001, 15).into_iter().chain([Sample::dense(22, 40, 4100).weighted()]) {
            assert_plain(rig, &labelled(sample, label), statistic);
        }
    }
    assert_single(rig, Sample::dense(23, 3001, 15), Statistic::Gradient(Loss::Simple(SimpleLoss::Huber)));
}

fn a_softmax_that_does_not_underflow(rig: &Rig) {
    for sample in both(50, 2) {
        let statistic = Statistic::Gradient(Loss::Softmax { classes: 2, underflows: false });
        assert_with(rig, &sample, statistic, &[0.0, 0.0, 0.0, 0.0, 0.0, 2000.0], None);
    }
}

fn grams(rig: &Rig) {
    for (rows, cols) in [(1, 1), (5000, 14), (500, 20), (600, 31), (300, 130), (150, 330)] {
        for sample in both(rows, cols).map(|sample| labelled(sample, |draw| 1e9 + draw)) {
            assert_with(rig, &sample, Statistic::Gram, &[1e9], Some(&numbers(24, cols, 1.0)));
            assert_plain(rig, &sample, Statistic::Curvature(Loss::Simple(SimpleLoss::Squared)));
        }
    }
    assert_single(rig, Sample::dense(25, 600, 14), Statistic::Gram);
}

fn every_family_and_link(rig: &Rig) {
    let binomial = [1.0, 2.0, 3.0].map(|link| [-1.0, link, 0.0]);
    let others = [
        [0.0, 0.0, 0.0],
        [0.0, 0.0, -1.0],
        [1.0, 0.0, 1.0],
        [1.0, 0.0, 0.5],
        [2.0, 0.0, -1.0],
        [1.5, 0.0, -0.5],
    ];
    for model in binomial.into_iter().chain(others) {
        for sample in both(700, 40) {
            let mut sample = labelled(sample.weighted(), |draw| 0.5 + 0.49 * draw);
            sample.baselines = Some(numbers(26, 700, 0.2));
            for is_start in [0.0, 1.0] {
                let coefficients = [&numbers(27, 40, 0.02)[..], &[0.9, 0.3], &model, &[is_start]].concat();
                assert_with(rig, &sample, Statistic::Reweighted, &coefficients, None);
            }
        }
    }
}

fn a_label_outside_its_family_shows(rig: &Rig) {
    for (model, label, weight) in [([1.0, 0.0], -1.0, 0.0), ([2.0, 0.0], 0.0, 1.0), ([-1.0, 2.0], 2.0, 1.0)] {
        let sample =
            Sample { labels: vec![0.5, label], weights: Some(vec![1.0, weight]), ..Sample::dense(28, 2, 1) };
        let coefficients = [&[0.0; 3][..], &model, &[0.0, 1.0]].concat();
        let op = Op::new(Statistic::Reweighted, 1, &coefficients, None).unwrap();
        let sums = table_of(&rig.engine(), spec(rig, Precision::Double), &sample).reduce(&[0], &op).unwrap();
        assert!(sums[8].is_nan(), "{model:?}");
    }
}

fn groups_by_label(rig: &Rig) {
    for (rows, cols, classes) in [(1, 1, 1), (9000, 3, 2), (3000, 17, 5), (700, 200, 70), (2000, 5, 1100)] {
        for mut sample in both(rows, cols).map(|sample| sample.with_classes(classes)) {
            sample.values.iter_mut().step_by(3).for_each(|value| *value = value.round());
            for grouping in [Grouping::LabelSums, Grouping::LabelMoments] {
                assert_plain(rig, &sample, Statistic::Groups(grouping, classes));
            }
        }
    }
    assert_single(rig, Sample::dense(29, 500, 9), Statistic::Groups(Grouping::LabelMoments, 2));
}

fn nearest_centres(rig: &Rig) {
    for (rows, cols, count) in
        [(1, 2, 1), (9000, 2, 3), (129, 15, 16), (1000, 8, 33), (500, 130, 129), (300, 17, 300)]
    {
        let [dense, sparse] = both(rows, cols);
        for (sample, shift) in
            [(&dense, Some(numbers(30, cols, 0.5))), (&sparse, Some(numbers(30, cols, 0.5))), (&sparse, None)]
        {
            let statistic = Statistic::Groups(EUCLIDEAN, count);
            assert_with(rig, sample, statistic, &coefficients(statistic, cols), shift.as_deref());
        }
        let every_other = (
            (0..=rows as u64).map(|row| row * (cols / 2) as u64).collect(),
            (0..rows).flat_map(|_| 0..cols as u32 / 2).map(|col| 2 * col + 1).collect(),
        );
        let never_empty =
            Sample { csr: Some(every_other), values: numbers(31, rows * (cols / 2), 1.0), ..sparse };
        [dense, never_empty]
            .iter()
            .for_each(|sample| assert_plain(rig, sample, Statistic::Groups(COSINE, count)));
    }
    assert_single(rig, Sample::dense(32, 500, 9), Statistic::Groups(EUCLIDEAN, 5));
}

/// The rows dense and sparse, and the coefficients of the centres.
fn with_centres(rows: &[[f64; 2]], centres: &[[f64; 2]]) -> ([Sample; 2], Vec<f64>) {
    let norms = centres.iter().map(|[a, b]| a * a + b * b);
    (
        both_forms(rows, &vec![0.0; rows.len()], &vec![1.0; rows.len()]),
        centres.concat().into_iter().chain(norms).collect(),
    )
}

fn ties_go_to_the_first_centre(rig: &Rig) {
    let grid = |side: i32, step: i32| {
        (0..side * side).map(move |at| [at / side * step, at % side * step].map(f64::from))
    };
    let centres: Vec<_> = grid(12, 2).rev().chain(grid(12, 2)).collect();
    let (samples, coefficients) = with_centres(&grid(24, 1).collect::<Vec<_>>(), &centres);
    for grouping in [EUCLIDEAN, Grouping::Nearest(Metric::ByLengths), Grouping::Census(Metric::ByLengths)] {
        samples.iter().for_each(|sample| {
            assert_with(rig, sample, Statistic::Groups(grouping, 288), &coefficients, None)
        });
    }
}

fn near_ties_need_all_digits(rig: &Rig) {
    for unit in [1.0, 2f64.powi(-80), 2f64.powi(70)] {
        let centres: Vec<_> = (0..40).map(|at| [f64::from(at) * unit, unit]).collect();
        // One row in five is a hair to either side of the middle between two centres.
        let draws = numbers(36, 1000, 1.0).into_iter().enumerate();
        let rows: Vec<_> = draws
            .map(|(at, draw)| {
                [(at % 39) as f64 + 0.5 + draw.signum() * if at % 5 == 0 { 1e-9 } else { 0.3 }, draw]
            })
            .map(|row| row.map(|x| x * unit))
            .collect();
        let ([dense, _], coefficients) = with_centres(&rows, &centres);
        assert_with(rig, &dense, Statistic::Groups(EUCLIDEAN, 40), &coefficients, None);
    }
}

fn far_clusters_keep_their_digits(rig: &Rig) {
    let scattered = |seed, count| {
        let draws = numbers(seed, 2 * count, 1.0);
        (0..count).map(|at| [draws[2 * at] + 1e9 * (at % 2) as f64, draws[2 * at + 1]]).collect::<Vec<_>>()
    };
    let (samples, coefficients) =
        with_centres(&[scattered(33, 400), scattered(34, 8)].concat(), &scattered(34, 8));
    samples
        .iter()
        .for_each(|sample| assert_with(rig, sample, Statistic::Groups(EUCLIDEAN, 8), &coefficients, None));
}

fn tight_clusters_keep_their_digits(rig: &Rig) {
    let centres = [[1.1, -2.3], [-0.7, 1.9]];
    let draws = numbers(37, 1200, 1.0);
    let rows: Vec<_> = (0..600)
        .map(|at| [0, 1].map(|col| centres[at % 2][col] + draws[2 * at + col] * 0.98f64.powi(at as i32)))
        .collect();
    let ([dense, _], coefficients) = with_centres(&rows, &centres);
    assert_with(rig, &dense, Statistic::Groups(EUCLIDEAN, 2), &coefficients, None);
}

fn a_row_of_zeros_has_no_cosine(rig: &Rig) {
    let (samples, coefficients) = with_centres(&[[1.0, 2.0], [0.0, 0.0]], &[[0.0, 1.0]]);
    for sample in samples {
        let op = Op::new(Statistic::Groups(COSINE, 1), 2, &coefficients, None).unwrap();
        assert!(table_of(&rig.engine(), rig.spec(), &sample).reduce(&[0], &op).unwrap()[4].is_nan());
    }
}

fn mixtures(rig: &Rig) {
    for (rows, cols, count) in [(1, 1, 1), (3000, 3, 2), (700, 16, 8), (200, 41, 3)] {
        both(rows, cols).iter().for_each(|sample| assert_plain(rig, sample, Statistic::Mixture(count)));
    }
    assert_single(rig, Sample::dense(35, 500, 9), Statistic::Mixture(2));
}

fn all_of_them_over_mixed_blocks_beyond_the_budget(rig: &Rig) {
    let pair = |seed| [Sample::dense(seed, 5000, 12), Sample::sparse(seed, 9000, 12, 9)];
    let samples: Vec<_> = (0..2).flat_map(pair).map(Sample::weighted).collect();
    let blocks: Vec<_> = samples.iter().map(Sample::block).collect();
    for spec in [rig.spec(), rig.spec_within(MIB)] {
        let table = rig.engine().new_table(spec).unwrap();
        write(&table, 3, &blocks[..3]).unwrap();
        write(&table, 5, &blocks[3..]).unwrap();
        let groups =
            [Grouping::LabelSums, Grouping::LabelMoments, EUCLIDEAN, Grouping::Census(Metric::ByLengths)]
                .map(|by| Statistic::Groups(by, 3));
        for statistic in
            [Statistic::Gram, Statistic::Reweighted, Statistic::Mixture(2)].into_iter().chain(groups)
        {
            let coefficients = coefficients(statistic, 12);
            let op = Op::new(statistic, 12, &coefficients, None).unwrap();
            if statistic == groups[2] {
                assert_distances(&table, &[3, 5], &blocks, &op);
            }
            assert_op(&table, &[3, 5], &blocks, &op, Precision::Double);
        }
    }
}

fn rows_can_be_fetched_from_any_tier(rig: &Rig) {
    for (sample, precision) in
        both(9000, 20).map(rounded).iter().flat_map(|sample| Precision::ALL.map(|it| (sample, it)))
    {
        let spec = Spec { precision, host_budget: MIB / 4, ..rig.spec_within(MIB / 4) };
        let (table, wanted) = (
            table_of(&rig.engine(), spec, sample),
            (0..9000).rev().step_by(97).chain([0]).collect::<Vec<_>>(),
        );
        for (&row, fetched) in wanted.iter().zip(table.fetch(0, &wanted).unwrap()) {
            let mut values = vec![0.0; 20];
            sample.block().row(row).spread(None, &mut values);
            assert_eq!((fetched.values, fetched.weight), (values, sample.block().weight(row)));
        }
        assert!(matches!(table.fetch(0, &[9000]), Err(Error::Misuse(_))));
    }
}
