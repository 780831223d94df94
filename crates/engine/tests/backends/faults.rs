//! A failure at any point gives the right sums or a clear error, and leaks nothing.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use firesteel_core::{Error, Op, Precision, Result};
use firesteel_engine::reference::Reference;
use firesteel_engine::sample::Sample;
use firesteel_engine::{BackendKind, Engine, Keys, Profile, Reading, Spec};

use crate::rig::*;
use crate::stubborn::Whims;

cases!(
    any_allocation_may_fail,
    any_command_may_fail,
    a_fault_between_two_tasks_fails_the_table_and_not_the_next,
    kept_rows_go_with_their_device,
    a_gpu_that_was_full_at_first_is_tried_again,
);

/// Dense and sparse rows, more than `budget` if it is small. Checks the sums if there are any.
fn fit(engine: &Engine, spec: Spec) -> Result<()> {
    let samples = [Sample::dense(1, 900, 15), Sample::sparse(1, 900, 15, 9)];
    let (blocks, table) = (samples.each_ref().map(Sample::block), engine.new_table(spec)?);
    write(&table, 0, &blocks)?;
    let coefficients = coefficients(LOGISTIC, 15);
    let op = Op::new(LOGISTIC, 15, &coefficients, None)?;
    assert_eq!(Reference::of(&blocks, &op).check(&table.reduce(&[0], &op)?, Precision::Double), Ok(()));
    Ok(())
}

/// Runs a resident and a streamed fit many times, with `countdown` set to fail ever later.
fn at_every_point(
    rig: &Rig,
    countdown: fn(&Whims) -> &std::sync::atomic::AtomicIsize,
    check: fn(Result<()>, &Engine),
) {
    for budget in [512 * MIB, 128 << 10] {
        let whims = Whims::new();
        fit(&rig.engine_with(std::slice::from_ref(&whims)), rig.spec_within(budget)).unwrap();
        let points = isize::MAX - countdown(&whims).load(Relaxed);
        for point in (0..points).step_by((points as usize).div_ceil(40)) {
            let whims = Whims::new();
            countdown(&whims).store(point, Relaxed);
            let engine = rig.engine_with(std::slice::from_ref(&whims));
            check(fit(&engine, rig.spec_within(budget)), &engine);
            assert_eq!((engine.status().held_bytes(), whims.allocated()), (0, 0));
        }
    }
}

fn any_allocation_may_fail(rig: &Rig) {
    at_every_point(rig, |whims| &whims.allocations_left, |outcome, _| assert_eq!(outcome, Ok(())));
}

fn any_command_may_fail(rig: &Rig) {
    at_every_point(
        rig,
        |whims| &whims.commands_left,
        |outcome, engine| {
            assert_eq!(outcome.err(), engine.status().devices[0].fault);
        },
    );
}

fn auto(rig: &Rig) -> Spec {
    Spec {
        backend: None,
        profile: Some(Profile { bytes: 1e13, float64_flops: 1e14, float32_flops: 1e14 }),
        ..rig.spec()
    }
}

fn a_fault_between_two_tasks_fails_the_table_and_not_the_next(rig: &Rig) {
    let (whims, sample) = (Whims::new(), Sample::dense(2, 100, 3));
    let engine = rig.engine_with(std::slice::from_ref(&whims));
    write(&engine.open_table(1, auto(rig)).unwrap(), 0, &[sample.block()]).unwrap();
    whims.commands_left.store(0, Relaxed);
    let same = engine.open_table(1, auto(rig)).unwrap();
    assert!(matches!(write(&same, 1, &[sample.block()]), Err(Error::Device(_))));
    assert_eq!(engine.open_table(1, auto(rig)).unwrap().placement().backend, rig.kind);

    let next = engine.open_table(2, auto(rig)).unwrap().placement();
    assert_eq!((next.backend, next.gpu_is_broken), (BackendKind::Cpu, true));
    assert!(matches!(engine.new_table(rig.spec()), Err(Error::Device(_))));
}

fn kept_rows_go_with_their_device(rig: &Rig) {
    let (whims, sample) = (Whims::new(), Sample::dense(3, 20_000, 15));
    let engine = rig.engine_with(std::slice::from_ref(&whims));
    let spec = Spec { keys: Some(Keys { source: 1, features: 2, targets: 3 }), ..rig.spec_within(MIB) };
    let reading = Reading { version: 1, ..Reading::of(0, &sample.block()) };
    write_as(&engine.new_table(spec).unwrap(), reading, &[sample.block()]).unwrap();
    assert!(engine.status().host_bytes > MIB);
    whims.commands_left.store(0, Relaxed);
    assert!(fit(&engine, rig.spec()).is_err());
    fit(&engine, auto(rig)).unwrap();
    assert_eq!(engine.status().held_bytes(), 0);
}

fn a_gpu_that_was_full_at_first_is_tried_again(rig: &Rig) {
    for (pause, second) in [(Duration::ZERO, rig.kind), (Duration::MAX, BackendKind::Cpu)] {
        let (open, tries) = (rig.opener(&[Whims::new()]), Arc::new(AtomicUsize::new(0)));
        let mut backends = rig.backends(Box::new(move |addresses| match tries.fetch_add(1, Relaxed) {
            0 => Err(Error::OutOfMemory("the GPU is full".into())),
            _ => open(addresses),
        }));
        backends.full_gpu_pause = pause;
        let engine = Engine::new(backends);
        let backend = || engine.new_table(auto(rig)).unwrap().placement().backend;
        assert_eq!([backend(), backend()], [BackendKind::Cpu, second]);
    }
}
