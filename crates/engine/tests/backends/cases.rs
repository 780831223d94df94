use std::sync::Arc;

use firesteel_core::{Account, Backend, Block, Error, Ledger, Loss, Op, Result, Statistic};
use firesteel_engine::reference::Reference;
use firesteel_engine::sample::{Sample, numbers};
use firesteel_engine::{Ingest, Table};

type Case = (&'static str, fn(&dyn Backend));

macro_rules! cases {
    ($($case:ident),* $(,)?) => { pub const ALL: &[Case] = &[$((stringify!($case), $case)),*]; };
}

cases!(
    dense_logistic_at_every_width,
    dense_rows_next_to_tile_edges,
    dense_softmax,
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
    a_full_budget_is_an_error_that_leaks_nothing,
    misuse_is_an_error,
);

const LOGISTIC: Statistic = Statistic::Gradient(Loss::Logistic);

fn softmax(classes: usize) -> Statistic {
    Statistic::Gradient(Loss::Softmax { classes })
}

fn empty_table(backend: &dyn Backend) -> Arc<Table> {
    Table::new(backend, Account::new(Ledger::new("the.budget"), usize::MAX))
}

fn write(table: &Arc<Table>, partition: u32, blocks: &[Block<'_>]) -> Result<()> {
    let mut ingest = Ingest::new(table.clone(), partition, blocks[0].shape())?;
    blocks.iter().try_for_each(|block| ingest.append(block))?;
    ingest.finish().map(drop)
}

fn table_of(backend: &dyn Backend, sample: &Sample) -> Arc<Table> {
    let table = empty_table(backend);
    write(&table, 0, &[sample.block()]).unwrap();
    table
}

fn coefficients(statistic: Statistic, cols: usize) -> Vec<f64> {
    numbers(5, statistic.coefficient_count(cols), 3.0 / (cols as f64).sqrt())
}

fn assert_op(table: &Table, partitions: &[u32], blocks: &[Block<'_>], op: &Op<'_>) {
    let checked = Reference::of(blocks, op).check(&table.reduce(partitions, op, 3).unwrap());
    let rows: usize = blocks.iter().map(Block::rows).sum();
    assert_eq!(checked, Ok(()), "{:?} of {rows} × {}", op.statistic, op.cols);
}

fn assert_statistics(
    backend: &dyn Backend,
    sample: &Sample,
    statistics: &[Statistic],
    shift: Option<&[f64]>,
) {
    let table = table_of(backend, sample);
    for &statistic in statistics {
        let coefficients = coefficients(statistic, sample.cols);
        assert_op(
            &table,
            &[0],
            &[sample.block()],
            &Op::new(statistic, sample.cols, &coefficients, shift).unwrap(),
        );
    }
}

fn dense_logistic_at_every_width(backend: &dyn Backend) {
    let edges = (2..=12).flat_map(|power| [3 << power >> 2, 1 << power]);
    for cols in edges.flat_map(|edge: usize| [edge, edge + 1]).chain([1, 2, 10, 15, 1000]) {
        let sample = Sample::dense(cols as u64, (600_000 / cols).min(5000) + 3, cols);
        let sample = if cols % 2 == 0 { sample } else { sample.weighted() };
        assert_statistics(backend, &sample, &[Statistic::Moments, LOGISTIC], None);
    }
}

fn dense_rows_next_to_tile_edges(backend: &dyn Backend) {
    for rows in [1, 2, 7, 8, 9, 63, 64, 65, 127, 128, 129, 255, 256, 257, 16_381, 16_382] {
        let sample = Sample::dense(rows as u64, rows, 15);
        assert_statistics(backend, &sample, &[Statistic::Moments, LOGISTIC, softmax(2)], None);
    }
}

fn dense_softmax(backend: &dyn Backend) {
    let shapes =
        [(1, 1), (3, 3), (16, 5), (17, 8), (128, 10), (129, 11), (40, 14), (7, 16), (33, 17), (5, 70)];
    for (cols, classes) in shapes.into_iter().chain([(2046, 3), (2047, 6)]) {
        let sample = Sample::dense(7, (700_000 / cols).min(2500), cols).with_classes(classes).weighted();
        assert_statistics(backend, &sample, &[softmax(classes)], None);
    }
}

fn rows_wider_than_a_slot(backend: &dyn Backend) {
    let dense = Sample::dense(8, 3, 300_000);
    let every_column =
        ((0..=3).map(|row| row * 300_000).collect(), (0..900_000).map(|at| at % 300_000).collect());
    let sparse = Sample { csr: Some(every_column), ..dense.clone() };
    for sample in [dense, sparse] {
        assert_statistics(backend, &sample, &[Statistic::Moments, LOGISTIC, softmax(2)], None);
    }
}

fn sparse_rows(backend: &dyn Backend) {
    for (rows, cols, most) in
        [(1, 5, 5), (300, 1, 2), (40_000, 160, 12), (9000, 50_000, 100), (40, 9000, 4000)]
    {
        let sample = Sample::sparse(9, rows, cols, most);
        assert_statistics(backend, &sample, &[Statistic::Moments, LOGISTIC], None);
        assert_statistics(
            backend,
            &sample.with_classes(6).weighted(),
            &[Statistic::Moments, softmax(6)],
            None,
        );
    }
}

fn sparse_rows_without_entries(backend: &dyn Backend) {
    assert_statistics(
        backend,
        &Sample::sparse(10, 70, 4, 0),
        &[Statistic::Moments, LOGISTIC, softmax(2)],
        None,
    );
}

fn mixed_samples() -> Vec<Sample> {
    let pair = |seed| [Sample::dense(seed, 9000 + seed as usize, 40), Sample::sparse(seed, 20_000, 40, 9)];
    (0..3).flat_map(pair).map(Sample::weighted).collect()
}

fn dense_and_sparse_blocks_over_partitions(backend: &dyn Backend) {
    let (samples, table) = (mixed_samples(), empty_table(backend));
    let blocks: Vec<_> = samples.iter().map(Sample::block).collect();
    write(&table, 4, &blocks[..3]).unwrap();
    write(&table, 9, &blocks[3..]).unwrap();
    for statistic in [Statistic::Moments, LOGISTIC, softmax(2), LOGISTIC] {
        let coefficients = coefficients(statistic, 40);
        let op = Op::new(statistic, 40, &coefficients, None).unwrap();
        assert_op(&table, &[4, 9], &blocks, &op);
        assert_op(&table, &[9], &blocks[3..], &op);
        assert_op(&table, &[], &[], &op);
    }
}

fn a_shift_keeps_the_digits_of_a_large_mean(backend: &dyn Backend) {
    let dense = [15, 130, 5000].map(|cols| Sample::dense(11, 300, cols));
    for mut sample in dense.into_iter().chain([Sample::sparse(11, 6000, 30, 9)]) {
        let shift = numbers(12, sample.cols, 1e9);
        for (at, value) in sample.values.iter_mut().enumerate() {
            *value +=
                shift[sample.csr.as_ref().map_or(at % sample.cols, |(_, indices)| indices[at] as usize)];
        }
        assert_statistics(backend, &sample, &[Statistic::Moments, LOGISTIC, softmax(2)], Some(&shift));
    }
}

/// The same two-column rows, dense and sparse.
fn both_forms(rows: &[[f64; 2]], labels: &[f64], weights: &[f64]) -> [Sample; 2] {
    let (values, labels, weights) = (rows.concat(), labels.to_vec(), Some(weights.to_vec()));
    let csr = Some(((0..=rows.len() as u64).map(|row| 2 * row).collect(), [0, 1].repeat(rows.len())));
    let dense = Sample { cols: 2, values, csr: None, labels, weights };
    [Sample { csr, ..dense.clone() }, dense]
}

fn extreme_margins(backend: &dyn Backend) {
    for margin in [0.0, 30.0, 700.0, 740.0, 750.0, 1e6] {
        let rows = [[margin, 0.0], [margin, 0.0], [-margin, 0.0], [-margin, 0.0]];
        for sample in both_forms(&rows, &[0.0, 1.0, 0.0, 1.0], &[1.0; 4]) {
            let table = table_of(backend, &sample);
            let loss = |statistic, coefficients: &[f64]| {
                let op = Op::new(statistic, 2, coefficients, None).unwrap();
                assert_op(&table, &[0], &[sample.block()], &op);
                table.reduce(&[0], &op, 1).unwrap().pop().unwrap()
            };
            assert!(loss(LOGISTIC, &[1.0, 0.0, 0.0]).is_finite());
            assert_eq!(loss(softmax(2), &[0.0, 1.0, 0.0, 0.0, 0.0, 0.0]).is_finite(), margin < 745.0);
        }
    }
}

fn rows_of_weight_zero_add_nothing_however_wild(backend: &dyn Backend) {
    for sample in
        both_forms(&[[1.7e308, -1.7e308], [0.5, 2.0], [1e308, 1e308]], &[77.0, 1.0, 0.0], &[0.0, 2.0, 0.0])
    {
        assert_statistics(backend, &sample, &[Statistic::Moments, LOGISTIC, softmax(2)], None);
    }
}

fn values_that_are_not_finite_show_in_the_moments(backend: &dyn Backend) {
    for bad in [f64::NAN, f64::INFINITY, f64::NEG_INFINITY] {
        for weight in [0.0, 1.0] {
            for sample in both_forms(&[[1.0, 2.0], [3.0, bad]], &[0.0, 1.0], &[1.0, weight]) {
                let op = Op::new(Statistic::Moments, 2, &[], None).unwrap();
                let sums = table_of(backend, &sample).reduce(&[0], &op, 1).unwrap();
                assert!(sums[3].is_finite() && !sums[7].is_finite(), "{sums:?}");
            }
        }
    }
}

fn the_order_of_writing_changes_no_bit(backend: &dyn Backend) {
    let (samples, ids) = (mixed_samples(), [0, 1, 2, 3, 4, 5]);
    let (in_turn, at_once) = (empty_table(backend), empty_table(backend));
    std::thread::scope(|scope| {
        for (id, sample) in ids.into_iter().zip(&samples).rev() {
            let at_once = &at_once;
            scope.spawn(move || write(at_once, id, &[sample.block()]).unwrap());
        }
    });
    ids.into_iter().zip(&samples).for_each(|(id, sample)| write(&in_turn, id, &[sample.block()]).unwrap());
    for statistic in [Statistic::Moments, LOGISTIC, softmax(2)] {
        let coefficients = coefficients(statistic, 40);
        let op = Op::new(statistic, 40, &coefficients, None).unwrap();
        let expected = in_turn.reduce(&ids, &op, 4).unwrap();
        for _ in 0..3 {
            assert_eq!(at_once.reduce(&ids, &op, 4).unwrap(), expected);
        }
    }
}

fn a_partition_written_twice_counts_once(backend: &dyn Backend) {
    let first = Sample::dense(13, 50, 3);
    let table = table_of(backend, &first);
    write(&table, 0, &[Sample::dense(14, 60, 3).block()]).unwrap();
    assert_op(&table, &[0], &[first.block()], &Op::new(Statistic::Moments, 3, &[], None).unwrap());
}

fn memory_stays_near_the_rows_and_is_returned(backend: &dyn Backend) {
    let (dense, sparse) = (Sample::dense(15, 400_000, 15), Sample::sparse(15, 100_000, 2000, 100));
    for (sample, entry_bytes, most) in [(dense, 8, 1.15), (sparse, 12, 2.3)] {
        let ledger = Ledger::new("the.budget");
        let table = Table::new(backend, Account::new(ledger.clone(), usize::MAX));
        write(&table, 0, &[sample.block()]).unwrap();
        for statistic in [Statistic::Moments, LOGISTIC, softmax(2)] {
            let coefficients = coefficients(statistic, sample.cols);
            table.reduce(&[0], &Op::new(statistic, sample.cols, &coefficients, None).unwrap(), 2).unwrap();
        }
        let own_bytes = entry_bytes * sample.values.len() + 8 * sample.labels.len();
        let ratio = table.usage().peak_bytes as f64 / own_bytes as f64;
        assert!((1.0..=most).contains(&ratio), "{ratio}");
        drop(table);
        assert_eq!(ledger.held(), 0);
    }
}

fn a_full_budget_is_an_error_that_leaks_nothing(backend: &dyn Backend) {
    let ledger = Ledger::new("the.budget");
    let table = Table::new(backend, Account::new(ledger.clone(), 5 << 20));
    let outcome = write(&table, 0, &[Sample::dense(16, 100_000, 15).block()]);
    assert!(matches!(&outcome, Err(Error::OutOfMemory(text)) if text.contains("the.budget")), "{outcome:?}");
    assert!(!table.holds(0));
    drop(table);
    assert_eq!(ledger.held(), 0);
}

fn misuse_is_an_error(backend: &dyn Backend) {
    let table = table_of(backend, &Sample::dense(17, 10, 3));
    let moments = |cols| Op::new(Statistic::Moments, cols, &[], None).unwrap();
    assert!(matches!(table.reduce(&[0], &moments(4), 1), Err(Error::Misuse(_))));
    assert!(matches!(table.reduce(&[1], &moments(3), 1), Err(Error::Misuse(_))));
    assert!(matches!(Op::new(LOGISTIC, 3, &[0.0; 3], None), Err(Error::Misuse(_))));
    assert!(matches!(Op::new(LOGISTIC, 3, &[0.0; 4], Some(&[0.0])), Err(Error::Misuse(_))));
}
