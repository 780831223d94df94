//! Several devices, cards that others use too, and what `auto` makes of a device.

use std::sync::atomic::Ordering::Relaxed;

use firesteel_core::{Loss, Op, Precision, Statistic};
use firesteel_engine::sample::Sample;
use firesteel_engine::{BackendKind, Profile, Spec};

use crate::rig::*;
use crate::stubborn::Whims;

cases!(
    one_partition_is_spread_over_two_devices,
    two_devices_stream_what_they_cannot_hold,
    the_default_budget_is_what_others_leave,
    the_default_budget_grows_when_others_let_go,
    rows_stop_where_others_fill_the_card_later,
    memory_that_cannot_be_pinned_is_used_as_it_is,
    products_use_the_library_or_our_own_kernel,
    auto_weighs_the_device_against_the_cores,
    auto_stays_with_rows_that_the_host_cannot_hold,
    tasks_that_start_together_measure_a_device_once,
    a_device_is_measured,
);

fn one_partition_is_spread_over_two_devices(rig: &Rig) {
    let (whims, sample) = ([Whims::new(), Whims::new()], Sample::dense(1, 130_000, 15));
    let engine = rig.engine_with(&whims);
    let table = table_of(&engine, rig.spec(), &sample);
    assert!(table.placement().device.starts_with("2 × "), "{}", table.placement().device);
    assert_sums(&table, &sample, LOGISTIC);
    for (device, whims) in engine.status().devices.iter().zip(&whims) {
        assert!((7 * MIB..10 * MIB).contains(&device.held_bytes) && whims.launches.load(Relaxed) > 0);
    }
}

fn two_devices_stream_what_they_cannot_hold(rig: &Rig) {
    let (engine, samples) = (rig.engine_with(&[Whims::new(), Whims::new()]), mixed_samples());
    let blocks: Vec<_> = samples.iter().map(Sample::block).collect();
    let table = engine.new_table(Spec { host_budget: 4 * MIB, ..rig.spec_within(2 * MIB) }).unwrap();
    write(&table, 0, &blocks[..3]).unwrap();
    write(&table, 1, &blocks[3..]).unwrap();
    for statistic in [Statistic::Moments, softmax(2)] {
        let coefficients = coefficients(statistic, 40);
        assert_op(
            &table,
            &[0, 1],
            &blocks,
            &Op::new(statistic, 40, &coefficients, None).unwrap(),
            Precision::Double,
        );
    }
    assert!(engine.status().devices.iter().all(|device| (MIB..=2 * MIB).contains(&device.held_bytes)));
}

fn the_default_budget_is_what_others_leave(rig: &Rig) {
    let sample = Sample::dense(2, 100_000, 15);
    for (taken, sharers, budget) in [(0, 1, 56), (56, 1, 7), (0, 8, 7)] {
        let whims = Whims::new();
        whims.total.store(64 * MIB, Relaxed);
        whims.taken.store(taken * MIB, Relaxed);
        let engine = rig.engine_with(&[whims]);
        let table = table_of(&engine, Spec { sharers, ..rig.spec() }, &sample);
        assert_sums(&table, &sample, LOGISTIC);
        let status = engine.status();
        assert_eq!((status.devices[0].budget_bytes, status.host_bytes > 0), (budget * MIB, budget < 13));
    }
}

fn the_default_budget_grows_when_others_let_go(rig: &Rig) {
    let whims = Whims::new();
    whims.total.store(64 * MIB, Relaxed);
    let engine = rig.engine_with(std::slice::from_ref(&whims));
    let budgets = [56, 32, 48].map(|taken| {
        whims.taken.store(taken * MIB, Relaxed);
        engine.new_table(rig.spec()).unwrap();
        engine.status().devices[0].budget_bytes / MIB
    });
    assert_eq!(budgets, [7, 28, 28]);
}

fn rows_stop_where_others_fill_the_card_later(rig: &Rig) {
    let (whims, sample) = (Whims::new(), Sample::dense(3, 6000, 2000));
    let engine = rig.engine_with(std::slice::from_ref(&whims));
    let table = engine.new_table(rig.spec()).unwrap();
    whims.taken.store(whims.total.load(Relaxed) - 160 * MIB, Relaxed);
    write(&table, 0, &[sample.block()]).unwrap();
    assert!(engine.status().device_bytes() < 66 * MIB && engine.status().host_bytes > 25 * MIB);
    assert_sums(&table, &sample, Statistic::Moments);
}

fn memory_that_cannot_be_pinned_is_used_as_it_is(rig: &Rig) {
    let (whims, sample) = (Whims::new(), Sample::dense(4, 40_000, 15));
    whims.refuses_to_pin_rows.store(true, Relaxed);
    let engine = rig.engine_with(&[whims]);
    let table = table_of(&engine, rig.spec_within(MIB), &sample);
    assert_sums(&table, &sample, LOGISTIC);
    assert_eq!((engine.status().host_bytes > 3 * MIB, engine.status().disk_bytes), (true, 0));
}

fn products_use_the_library_or_our_own_kernel(rig: &Rig) {
    let (whims, sample) = (Whims::new(), Sample::dense(5, 300, 330).weighted());
    let engine = rig.engine_with(std::slice::from_ref(&whims));
    let has_library = rig.opener(&[Whims::new()])(&[]).unwrap()[0].driver().product_library().is_some();
    if !has_library {
        println!("SKIPPING the library's product: {} has none", rig.kind.name());
    }
    for hidden in [true, false] {
        whims.hides_library.store(hidden, Relaxed);
        assert_sums(&table_of(&engine, rig.spec(), &sample), &sample, Statistic::Curvature(Loss::Logistic));
        assert_eq!(whims.library_products.load(Relaxed) > 0, has_library && !hidden);
    }
}

fn auto_weighs_the_device_against_the_cores(rig: &Rig) {
    let profile = |bytes, float64_flops, float32_flops| Some(Profile { bytes, float64_flops, float32_flops });
    let (h100, t4, integrated) =
        (profile(3e12, 3e13, 6e13), profile(3e11, 2.5e11, 8e12), profile(4e10, 1e11, 4e11));
    let (sample, cpu) = (Sample::dense(6, 3000, 128).with_classes(10), BackendKind::Cpu);
    for (profile, threads, precision, statistic, expected) in [
        (h100, 16, Precision::Double, softmax(10), rig.kind),
        (t4, 16, Precision::Double, LOGISTIC, rig.kind),
        (t4, 16, Precision::Double, softmax(10), cpu),
        (t4, 16, Precision::Single, softmax(10), rig.kind),
        (t4, 2, Precision::Double, softmax(10), rig.kind),
        (integrated, 16, Precision::Single, LOGISTIC, cpu),
    ] {
        let engine = rig.engine();
        let table =
            table_of(&engine, Spec { backend: None, profile, threads, precision, ..rig.spec() }, &sample);
        let placement = table.expect(statistic).unwrap();
        assert_eq!(
            (placement.backend, placement.gpu_is_broken),
            (expected, false),
            "{profile:?} {statistic:?}"
        );
        assert_eq!(
            placement.why_no_gpu.is_some_and(|why| why.contains("TFLOP/s in float64")),
            expected == cpu
        );

        let coefficients = coefficients(softmax(10), 128);
        assert_op(
            &table,
            &[0],
            &[sample.block()],
            &Op::new(softmax(10), 128, &coefficients, None).unwrap(),
            precision,
        );
        assert_eq!(engine.status().device_bytes() == 0, expected == cpu);
    }
}

fn auto_stays_with_rows_that_the_host_cannot_hold(rig: &Rig) {
    let t4 = Some(Profile { bytes: 3e11, float64_flops: 2.5e11, float32_flops: 8e12 });
    let spec = Spec { backend: None, profile: t4, threads: 16, host_budget: MIB, ..rig.spec() };
    let table = table_of(&rig.engine(), spec, &Sample::dense(6, 3000, 128).with_classes(10));
    assert_eq!(table.expect(softmax(10)).unwrap().backend, rig.kind);
}

fn tasks_that_start_together_measure_a_device_once(rig: &Rig) {
    let whims = Whims::new();
    whims.total.store(256 * MIB, Relaxed);
    let engine = rig.engine_with(std::slice::from_ref(&whims));
    std::thread::scope(|scope| {
        for _ in 0..4 {
            scope.spawn(|| engine.new_table(Spec { backend: None, ..rig.spec() }).unwrap());
        }
    });
    assert_eq!(whims.launches.load(Relaxed), 9);
}

fn a_device_is_measured(rig: &Rig) {
    let whims = Whims::new();
    whims.total.store(256 * MIB, Relaxed);
    let profile = rig.opener(std::slice::from_ref(&whims))(&[]).unwrap()[0].measure().unwrap();
    println!("{profile:?}");
    // Beyond these the compiler has dropped a loop.
    assert!(profile.bytes < 1e14 && profile.float64_flops < 1e15 && profile.float32_flops < 1e15);
    assert_eq!((whims.launches.load(Relaxed), whims.allocated()), (9, 0));
}
