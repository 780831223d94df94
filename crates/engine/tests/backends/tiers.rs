//! Rows larger than the memory that passes read.

use firesteel_core::{Error, Loss, Op, Precision, Statistic};
use firesteel_engine::Spec;
use firesteel_engine::sample::Sample;

use crate::rig::*;

cases!(
    a_partition_larger_than_the_budget_is_streamed,
    rows_larger_than_both_budgets_go_to_the_disk,
    only_a_gpu_gets_the_smaller_host_budget,
    every_scan_keeps_what_fits,
    what_is_resident_changes_no_bit,
    blocks_are_evicted_between_rounds_and_come_back,
    eight_fits_share_one_small_budget,
    many_threads_or_a_large_result_stay_within_the_budget,
    a_block_or_a_result_beyond_the_budget_is_refused_at_once,
    a_disk_that_cannot_be_used_is_named,
    two_hundred_tables_leave_nothing,
);

const STATISTICS: [Statistic; 4] = [
    Statistic::Moments,
    LOGISTIC,
    Statistic::Gradient(Loss::softmax(2)),
    Statistic::Curvature(Loss::Logistic),
];

/// Of about 8 MiB.
fn samples() -> [Sample; 2] {
    [Sample::dense(1, 64_000, 15).weighted(), Sample::sparse(2, 60_000, 40, 30)]
}

fn only_a_gpu_gets_the_smaller_host_budget(rig: &Rig) {
    let (engine, [sample, _]) = (rig.engine(), samples());
    let spec = Spec { device_budget: Some(MIB), host_budget: 64 * MIB, gpu_host_budget: MIB, ..rig.spec() };
    let _table = table_of(&engine, spec, &sample);
    assert_eq!(engine.status().host_bytes <= MIB, rig.is_gpu());
}

fn a_partition_larger_than_the_budget_is_streamed(rig: &Rig) {
    for sample in samples() {
        let engine = rig.engine();
        let table = table_of(&engine, rig.spec_within(2 * MIB), &sample);
        for statistic in STATISTICS {
            assert_sums(&table, &sample, statistic);
            assert!((MIB..=2 * MIB).contains(&rig.fast_bytes(&engine)), "{}", rig.fast_bytes(&engine));
        }
        assert_eq!(engine.status().disk_bytes > 0, !rig.is_gpu());
        drop(table);
        assert_eq!(engine.status().held_bytes(), 0);
    }
}

fn rows_larger_than_both_budgets_go_to_the_disk(rig: &Rig) {
    let (folder, samples) = (tempfile::tempdir().unwrap(), mixed_samples());
    let blocks: Vec<_> = samples.iter().map(Sample::block).collect();
    for precision in Precision::ALL {
        let engine = rig.engine();
        engine.spill_to(Ok(vec![folder.path().into()]));
        let table = engine.new_table(Spec { host_budget: MIB, precision, ..rig.spec_within(MIB) }).unwrap();
        write(&table, 0, &blocks[..3]).unwrap();
        write(&table, 1, &blocks[3..]).unwrap();
        let coefficients = coefficients(LOGISTIC, 40);
        assert_op(&table, &[0, 1], &blocks, &Op::new(LOGISTIC, 40, &coefficients, None).unwrap(), precision);

        let status = engine.status();
        assert!(status.device_bytes() <= MIB && status.host_bytes <= MIB && status.disk_bytes > 4 * MIB);
        assert_eq!(table.usage().bytes_to_disk, status.disk_bytes);
        // The files have no names, so a killed process leaves none behind.
        assert_eq!(folder.path().read_dir().unwrap().count(), 0);
        drop(table);
        assert_eq!(engine.status().held_bytes(), 0);
    }
}

fn every_scan_keeps_what_fits(rig: &Rig) {
    let (engine, sample) = (rig.engine(), Sample::dense(3, 8000, 256));
    let table = table_of(&engine, rig.spec_within(8 * MIB), &sample);
    sums(&table, &[0], LOGISTIC, 256).unwrap();
    for _ in 0..2 {
        let before = table.usage();
        assert_sums(&table, &sample, LOGISTIC);
        let after = table.usage();
        assert_eq!(after.bytes_to_disk, before.bytes_to_disk);
        if rig.is_gpu() {
            let share =
                (after.bytes_to_device - before.bytes_to_device) as f64 / (8.0 * sample.values.len() as f64);
            assert!((0.5..0.65).contains(&share), "{share}");
        }
    }
}

fn what_is_resident_changes_no_bit(rig: &Rig) {
    let (samples, ids) = (mixed_samples(), [0, 1, 2, 3, 4, 5]);
    let written_in = |order: [u32; 6]| {
        let table = rig.engine().new_table(rig.spec_within(4 * MIB)).unwrap();
        order.into_iter().for_each(|id| _ = write(&table, id, &[samples[id as usize].block()]).unwrap());
        [Statistic::Moments, LOGISTIC].map(|statistic| sums(&table, &ids, statistic, 40).unwrap())
    };
    assert_eq!(written_in(ids), written_in([5, 3, 1, 4, 2, 0]));
}

fn blocks_are_evicted_between_rounds_and_come_back(rig: &Rig) {
    for sample in samples() {
        let engine = rig.engine();
        let table = table_of(&engine, rig.spec_within(64 * MIB), &sample);
        let before = sums(&table, &[0], LOGISTIC, sample.cols).unwrap();

        let frugal = engine.new_table(Spec { host_budget: 2 * MIB, ..rig.spec_within(2 * MIB) }).unwrap();
        assert!(rig.fast_bytes(&engine) <= 2 * MIB && engine.status().disk_bytes > MIB);
        assert_sums(&table, &sample, LOGISTIC);

        drop(frugal);
        assert_eq!(sums(&table, &[0], LOGISTIC, sample.cols).unwrap(), before);
        assert_eq!(engine.status().held_bytes(), rig.fast_bytes(&engine));
    }
}

fn eight_fits_share_one_small_budget(rig: &Rig) {
    let engine = rig.engine();
    std::thread::scope(|scope| {
        for seed in 0..8 {
            let engine = &engine;
            scope.spawn(move || {
                let sample = if seed % 2 == 0 {
                    Sample::dense(seed, 9000, 15)
                } else {
                    Sample::sparse(seed, 9000, 15, 20)
                };
                let table = table_of(engine, rig.spec_within(2 * MIB), &sample);
                for statistic in [Statistic::Moments, LOGISTIC, LOGISTIC, LOGISTIC] {
                    assert_sums(&table, &sample, statistic);
                    assert!(rig.fast_bytes(engine) <= 2 * MIB);
                }
            });
        }
    });
    assert_eq!(engine.status().held_bytes(), 0);
}

fn many_threads_or_a_large_result_stay_within_the_budget(rig: &Rig) {
    let wide = Sample::dense(5, 600, 1000).with_classes(12);
    for (sample, statistic) in [(Sample::sparse(5, 150_000, 40, 30), LOGISTIC), (wide, softmax(12))] {
        let spec = Spec { threads: 96, ..rig.spec_within(2 * MIB) };
        assert_sums(&table_of(&rig.engine(), spec, &sample), &sample, statistic);
    }
}

fn a_block_or_a_result_beyond_the_budget_is_refused_at_once(rig: &Rig) {
    let (engine, setting) = (rig.engine(), if rig.is_gpu() { "memory.device" } else { "memory.host" });
    let names_the_setting =
        |cause: Error| matches!(cause, Error::OutOfMemory(text) if text.ends_with(setting));
    let table = engine.new_table(rig.spec_within(MIB)).unwrap();
    assert!(names_the_setting(write(&table, 0, &[Sample::dense(4, 2, 200_000).block()]).unwrap_err()));
    assert_eq!((table.holds(0), engine.status().held_bytes()), (false, 0));

    write(&table, 0, &[Sample::sparse(4, 100, 200_000, 5).block()]).unwrap();
    assert!(names_the_setting(sums(&table, &[0], LOGISTIC, 200_000).unwrap_err()));
    assert_eq!(table.usage().bytes_from_device + table.usage().bytes_to_disk, 0);
}

fn a_disk_that_cannot_be_used_is_named(rig: &Rig) {
    let missing = tempfile::tempdir().unwrap().path().to_owned();
    for (folders, cause) in
        [(Ok(vec![missing]), "spark.local.dir"), (Err("it is forbidden".into()), "it is forbidden")]
    {
        let engine = rig.engine();
        engine.spill_to(folders);
        let table = engine.new_table(Spec { host_budget: MIB, ..rig.spec_within(MIB) }).unwrap();
        let text = write(&table, 0, &[samples()[0].block()]).unwrap_err().to_string();
        assert!(text.contains(cause) && text.contains("spark.firesteel.memory.host"), "{text}");
        drop(table);
        assert_eq!(engine.status().held_bytes(), 0);
    }
}

fn two_hundred_tables_leave_nothing(rig: &Rig) {
    let whims = crate::stubborn::Whims::new();
    let engine = rig.engine_with(std::slice::from_ref(&whims));
    for seed in 0..200 {
        let sample =
            if seed % 2 == 0 { Sample::dense(seed, 200, 15) } else { Sample::sparse(seed, 200, 15, 9) };
        assert_sums(&table_of(&engine, rig.spec(), &sample), &sample, LOGISTIC);
    }
    assert_eq!((engine.status().held_bytes(), whims.allocated()), (0, 0));
}
