//! Moments, and the operations of logistic regression, against the scalar reference.

use firesteel_core::{Error, Loss, Op, Precision, Statistic};
use firesteel_engine::Spec;
use firesteel_engine::sample::{Sample, numbers};

use crate::rig::*;

cases!(
    dense_logistic_at_every_width,
    dense_rows_next_to_tile_edges,
    dense_softmax,
    curvature,
    rows_wider_than_a_slot,
    sparse_rows,
    sparse_rows_without_entries,
    dense_and_sparse_blocks_over_partitions,
    a_shift_keeps_the_digits_of_a_large_mean,
    extreme_margins,
    rows_of_weight_zero_add_nothing_however_wild,
    values_that_are_not_finite_show_in_the_moments,
    the_order_of_writing_changes_no_bit,
    a_partition_written_twice_counts_once,
    memory_stays_near_the_rows_and_is_returned,
    float32_takes_half_the_memory,
    numbers_beyond_float32_are_refused,
    misuse_is_an_error,
);

fn assert_in(
    precision: Precision,
    rig: &Rig,
    sample: &Sample,
    statistics: &[Statistic],
    shift: Option<&[f64]>,
) {
    let table = table_of(&rig.engine(), Spec { precision, ..rig.spec() }, sample);
    for &statistic in statistics {
        let coefficients = coefficients(statistic, sample.cols);
        let op = Op::new(statistic, sample.cols, &coefficients, shift).unwrap();
        assert_op(&table, &[0], &[sample.block()], &op, precision);
    }
}

fn assert_statistics(rig: &Rig, sample: &Sample, statistics: &[Statistic]) {
    Precision::ALL.into_iter().for_each(|precision| assert_in(precision, rig, sample, statistics, None));
}

fn dense_logistic_at_every_width(rig: &Rig) {
    let edges = (2..=12).flat_map(|power| [3 << power >> 2, 1 << power]);
    for cols in edges.flat_map(|edge: usize| [edge, edge + 1]).chain([1, 2, 10, 15, 1000]) {
        let sample = Sample::dense(cols as u64, (600_000 / cols).min(5000) + 3, cols);
        let sample = if cols % 2 == 0 { sample } else { sample.weighted() };
        assert_statistics(rig, &sample, &[Statistic::Moments, LOGISTIC]);
    }
}

fn dense_rows_next_to_tile_edges(rig: &Rig) {
    for rows in [1, 2, 7, 8, 9, 63, 64, 65, 127, 128, 129, 255, 256, 257, 16_381, 16_382] {
        let sample = Sample::dense(rows as u64, rows, 15);
        assert_statistics(rig, &sample, &[Statistic::Moments, LOGISTIC, softmax(2)]);
    }
}

fn dense_softmax(rig: &Rig) {
    let shapes =
        [(1, 1), (3, 3), (16, 5), (17, 8), (128, 10), (129, 11), (40, 14), (7, 16), (33, 17), (5, 70)];
    for (cols, classes) in shapes.into_iter().chain([(2046, 3), (2047, 6)]) {
        let sample = Sample::dense(7, (700_000 / cols).min(2500), cols).with_classes(classes).weighted();
        assert_statistics(rig, &sample, &[softmax(classes)]);
    }
}

fn curvature(rig: &Rig) {
    let of_softmax = |classes| Statistic::Curvature(Loss::softmax(classes));
    for (rows, cols) in [(1, 1), (20_000, 15), (700, 31), (700, 32), (300, 100)] {
        let samples = [Sample::dense(18, rows, cols), Sample::sparse(18, rows, cols, 9).weighted()];
        samples
            .iter()
            .for_each(|sample| assert_statistics(rig, sample, &[Statistic::Curvature(Loss::Logistic)]));
    }
    for (cols, classes) in [(3, 3), (15, 5)] {
        let samples = [Sample::dense(19, 900, cols).weighted(), Sample::sparse(19, 900, cols, 9)];
        samples.iter().for_each(|sample| assert_statistics(rig, sample, &[of_softmax(classes)]));
    }
}

fn rows_wider_than_a_slot(rig: &Rig) {
    let dense = Sample::dense(8, 3, 300_000);
    let every_column =
        ((0..=3).map(|row| row * 300_000).collect(), (0..900_000).map(|at| at % 300_000).collect());
    let sparse = Sample { csr: Some(every_column), ..dense.clone() };
    for sample in [dense, sparse] {
        assert_statistics(rig, &sample, &[Statistic::Moments, LOGISTIC, softmax(2)]);
    }
}

fn sparse_rows(rig: &Rig) {
    for (rows, cols, most) in
        [(1, 5, 5), (300, 1, 2), (40_000, 160, 12), (9000, 50_000, 100), (40, 9000, 4000)]
    {
        let sample = Sample::sparse(9, rows, cols, most);
        assert_statistics(rig, &sample, &[Statistic::Moments, LOGISTIC]);
        assert_statistics(rig, &sample.with_classes(6).weighted(), &[Statistic::Moments, softmax(6)]);
    }
}

fn sparse_rows_without_entries(rig: &Rig) {
    assert_statistics(rig, &Sample::sparse(10, 70, 4, 0), &[Statistic::Moments, LOGISTIC, softmax(2)]);
}

fn dense_and_sparse_blocks_over_partitions(rig: &Rig) {
    let (samples, table) = (mixed_samples(), rig.engine().new_table(rig.spec()).unwrap());
    let blocks: Vec<_> = samples.iter().map(Sample::block).collect();
    write(&table, 4, &blocks[..3]).unwrap();
    write(&table, 9, &blocks[3..]).unwrap();
    for statistic in [Statistic::Moments, LOGISTIC, softmax(2), LOGISTIC] {
        let coefficients = coefficients(statistic, 40);
        let op = Op::new(statistic, 40, &coefficients, None).unwrap();
        assert_op(&table, &[4, 9], &blocks, &op, Precision::Double);
        assert_op(&table, &[9], &blocks[3..], &op, Precision::Double);
        assert_op(&table, &[], &[], &op, Precision::Double);
    }
}

fn a_shift_keeps_the_digits_of_a_large_mean(rig: &Rig) {
    let dense = [15, 130, 5000].map(|cols| Sample::dense(11, 300, cols));
    for (precision, scale) in [(Precision::Double, 1e9), (Precision::Single, 1e3)] {
        let stored =
            |value: f64| if precision == Precision::Single { f64::from(value as f32) } else { value };
        for mut sample in dense.clone().into_iter().chain([Sample::sparse(11, 6000, 30, 9)]) {
            let shift: Vec<f64> = numbers(12, sample.cols, scale).into_iter().map(stored).collect();
            for (at, value) in sample.values.iter_mut().enumerate() {
                let col = sample.csr.as_ref().map_or(at % sample.cols, |(_, indices)| indices[at] as usize);
                *value = stored(*value + shift[col]);
            }
            let statistics = [Statistic::Moments, LOGISTIC, softmax(2), Statistic::Curvature(Loss::Logistic)];
            assert_in(
                precision,
                rig,
                &sample,
                &statistics[..3 + usize::from(sample.cols < 100)],
                Some(&shift),
            );
        }
    }
}

fn extreme_margins(rig: &Rig) {
    for margin in [0.0, 30.0, 700.0, 740.0, 750.0, 1e6] {
        let rows = [[margin, 0.0], [margin, 0.0], [-margin, 0.0], [-margin, 0.0]];
        for sample in both_forms(&rows, &[0.0, 1.0, 0.0, 1.0], &[1.0; 4]) {
            let table = table_of(&rig.engine(), rig.spec(), &sample);
            let loss = |statistic, coefficients: &[f64]| {
                let op = Op::new(statistic, 2, coefficients, None).unwrap();
                assert_op(&table, &[0], &[sample.block()], &op, Precision::Double);
                table.reduce(&[0], &op).unwrap().pop().unwrap()
            };
            assert!(loss(LOGISTIC, &[1.0, 0.0, 0.0]).is_finite());
            assert_eq!(loss(softmax(2), &[0.0, 1.0, 0.0, 0.0, 0.0, 0.0]).is_finite(), margin < 745.0);
        }
    }
}

fn rows_of_weight_zero_add_nothing_however_wild(rig: &Rig) {
    for sample in
        both_forms(&[[1.7e308, -1.7e308], [0.5, 2.0], [1e308, 1e308]], &[77.0, 1.0, 0.0], &[0.0, 2.0, 0.0])
    {
        assert_in(
            Precision::Double,
            rig,
            &sample,
            &[Statistic::Moments, LOGISTIC, softmax(2), Statistic::Curvature(Loss::Logistic)],
            None,
        );
    }
}

fn values_that_are_not_finite_show_in_the_moments(rig: &Rig) {
    for bad in [f64::NAN, f64::INFINITY, f64::NEG_INFINITY] {
        for weight in [0.0, 1.0] {
            for sample in both_forms(&[[1.0, 2.0], [3.0, bad]], &[0.0, 1.0], &[1.0, weight]) {
                let op = Op::new(Statistic::Moments, 2, &[], None).unwrap();
                let sums = table_of(&rig.engine(), rig.spec(), &sample).reduce(&[0], &op).unwrap();
                assert!(sums[3].is_finite() && !sums[7].is_finite(), "{sums:?}");
            }
        }
    }
}

fn the_order_of_writing_changes_no_bit(rig: &Rig) {
    let (samples, ids) = (mixed_samples(), [0, 1, 2, 3, 4, 5]);
    let (in_turn, at_once) =
        (rig.engine().new_table(rig.spec()).unwrap(), rig.engine().new_table(rig.spec()).unwrap());
    std::thread::scope(|scope| {
        for (id, sample) in ids.into_iter().zip(&samples).rev() {
            let at_once = &at_once;
            scope.spawn(move || write(at_once, id, &[sample.block()]).unwrap());
        }
    });
    ids.into_iter()
        .zip(&samples)
        .for_each(|(id, sample)| _ = write(&in_turn, id, &[sample.block()]).unwrap());
    for statistic in [Statistic::Moments, LOGISTIC, softmax(2)] {
        let coefficients = coefficients(statistic, 40);
        let op = Op::new(statistic, 40, &coefficients, None).unwrap();
        let expected = in_turn.reduce(&ids, &op).unwrap();
        for _ in 0..3 {
            assert_eq!(at_once.reduce(&ids, &op).unwrap(), expected);
        }
    }
}

fn a_partition_written_twice_counts_once(rig: &Rig) {
    let first = Sample::dense(13, 50, 3);
    let table = table_of(&rig.engine(), rig.spec(), &first);
    write(&table, 0, &[Sample::dense(14, 60, 3).block()]).unwrap();
    assert_op(
        &table,
        &[0],
        &[first.block()],
        &Op::new(Statistic::Moments, 3, &[], None).unwrap(),
        Precision::Double,
    );
}

fn peak_bytes(rig: &Rig, precision: Precision, sample: &Sample) -> f64 {
    let engine = rig.engine();
    let table = table_of(&engine, Spec { precision, ..rig.spec() }, sample);
    for statistic in [Statistic::Moments, LOGISTIC, softmax(2)] {
        sums(&table, &[0], statistic, sample.cols).unwrap();
    }
    let peak = table.usage().peak_bytes;
    drop(table);
    assert_eq!(engine.status().held_bytes(), 0);
    peak as f64
}

fn memory_stays_near_the_rows_and_is_returned(rig: &Rig) {
    let (dense, sparse) = (Sample::dense(15, 400_000, 15), Sample::sparse(15, 100_000, 2000, 100));
    for (sample, entry_bytes, most) in [(dense, 8, 1.15), (sparse, 12, 2.3)] {
        let own_bytes = entry_bytes * sample.values.len() + 8 * sample.labels.len();
        let ratio = peak_bytes(rig, Precision::Double, &sample) / own_bytes as f64;
        assert!((1.0..=most).contains(&ratio), "{ratio}");
    }
}

fn float32_takes_half_the_memory(rig: &Rig) {
    let sample = Sample::dense(16, 120_000, 128);
    let ratio = peak_bytes(rig, Precision::Single, &sample) / (8.0 * sample.values.len() as f64);
    assert!((0.5..0.6).contains(&ratio), "{ratio}");
}

fn numbers_beyond_float32_are_refused(rig: &Rig) {
    for (value, weight) in [(-1e19, 1.0), (1.0, 1e19), (1.0, 1e-19)] {
        for sample in both_forms(&[[1.0, 2.0], [3.0, value]], &[0.0, 1.0], &[0.0, weight]) {
            let table = rig.engine().new_table(Spec { precision: Precision::Single, ..rig.spec() }).unwrap();
            let outcome = write(&table, 0, &[sample.block()]);
            assert!(matches!(outcome, Err(Error::Unsupported(text)) if text.contains("precision=float32")));
        }
    }
}

fn misuse_is_an_error(rig: &Rig) {
    let table = table_of(&rig.engine(), rig.spec(), &Sample::dense(17, 10, 3));
    let moments = |cols| Op::new(Statistic::Moments, cols, &[], None).unwrap();
    assert!(matches!(table.reduce(&[0], &moments(4)), Err(Error::Misuse(_))));
    assert!(matches!(table.reduce(&[1], &moments(3)), Err(Error::Misuse(_))));
    assert!(matches!(Op::new(LOGISTIC, 3, &[0.0; 3], None), Err(Error::Misuse(_))));
    assert!(matches!(Op::new(LOGISTIC, 3, &[0.0; 4], Some(&[0.0])), Err(Error::Misuse(_))));
}
