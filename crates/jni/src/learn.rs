//! The native methods of `firesteel.engine.Native` that lead to crates/learn.

use std::sync::LazyLock;

use firesteel_core::{Loss, Op};
use firesteel_learn::{Entrants, Equations, Lottery, Problem, Sweep, long_dot, seed_centres};
use jni::objects::{JDoubleArray, JIntArray, JLongArray, JString, ReleaseMode};
use jni::sys::{jboolean, jdouble, jint, jlong};

use crate::ENGINE;
use crate::arrays::{doubles, read_all_longs, read_doubles, read_ids, read_longs};
use crate::forms::{size, statistic};
use crate::guard::natives;
use crate::solvers::Solvers;

pub static SOLVERS: LazyLock<Solvers> = LazyLock::new(Solvers::default);

natives! {
    class = "Native";

    fn dot<'l>(env, a: JDoubleArray<'l>, b: JDoubleArray<'l>, cores: jint) -> jdouble {
        // SAFETY: both are only read, and nothing calls the JVM while they are held.
        let (a, b) = unsafe { (a.get_elements_critical(env, ReleaseMode::NoCopyBack)?, b.get_elements_critical(env, ReleaseMode::NoCopyBack)?) };
        Ok(long_dot(&a, &b, size(cores)?)?)
    }

    fn sweep<'l>(
        env,
        total: JDoubleArray<'l>,
        from: JDoubleArray<'l>,
        own: jdouble,
        factor: jdouble,
        term: JDoubleArray<'l>,
        probe: JDoubleArray<'l>,
        cores: jint
    ) -> jdouble {
        for other in [&from, &term, &probe] {
            assert!(!env.is_same_object(&total, other)?);
        }
        // SAFETY: only the total is written, one thread has it, and nothing calls the JVM while they are held.
        let (mut total, from, term, probe) = unsafe {
            (
                total.get_elements_critical(env, ReleaseMode::CopyBack)?,
                from.get_elements_critical(env, ReleaseMode::NoCopyBack)?,
                term.get_elements_critical(env, ReleaseMode::NoCopyBack)?,
                probe.get_elements_critical(env, ReleaseMode::NoCopyBack)?,
            )
        };
        Ok(Sweep { from: &from, own, factor, term: &term, probe: &probe }.over(&mut total, size(cores)?)?)
    }

    fn lottery<'l>(
        env,
        table: jlong,
        partitions: JLongArray<'l>,
        clusters: jint,
        name: JString<'l>,
        cols: jint,
        width: jint,
        coefficients: JDoubleArray<'l>,
        shift: JDoubleArray<'l>
    ) -> JDoubleArray<'l> {
        let (coefficients, shift) = (read_doubles(env, &coefficients)?, read_doubles(env, &shift)?);
        let op = Op::new(statistic(env, &name, width)?, size(cols)?, &coefficients, (!shift.is_empty()).then_some(&shift))?;
        let entrants = |&[partition, rows, seed]: &[u64; 3]| Entrants { partition: partition as u32, rows: rows as usize, seed };
        let entrants: Vec<_> = read_all_longs(env, &partitions)?.as_chunks().0.iter().map(entrants).collect();
        let (ids, mut lottery) = (entrants.iter().map(|own| own.partition).collect::<Vec<_>>(), Lottery::new(&entrants, size(clusters)?));
        ENGINE.table(table)?.distances(&ids, &op, &mut |costs| lottery.enter(costs))?;
        let (total, tickets) = lottery.finish();
        let tickets = tickets.iter().flat_map(|ticket| [ticket.partition.into(), ticket.row as f64, ticket.draw, ticket.cost]);
        doubles(env, &tickets.chain([total]).collect::<Vec<_>>())
    }

    fn seedCentres<'l>(env, points: JDoubleArray<'l>, weights: JDoubleArray<'l>, count: jint, cores: jint) -> JDoubleArray<'l> {
        let centres = seed_centres(&read_doubles(env, &points)?, &read_doubles(env, &weights)?, size(count)?, size(cores)?)?;
        doubles(env, &centres)
    }

    fn eigen<'l>(env, symmetric: JDoubleArray<'l>, count: jint, cores: jint) -> JDoubleArray<'l> {
        let found = firesteel_learn::eigen(&read_doubles(env, &symmetric)?, size(count)?, size(cores)?)?;
        doubles(env, &found)
    }

    fn solveNormal<'l>(
        env,
        covariance: JDoubleArray<'l>,
        means: JDoubleArray<'l>,
        with_label: JDoubleArray<'l>,
        label_mean: jdouble,
        has_intercept: jboolean,
        cores: jint
    ) -> JDoubleArray<'l> {
        let (covariance, means, with_label) = (&read_doubles(env, &covariance)?, &read_doubles(env, &means)?, &read_doubles(env, &with_label)?);
        let solved = Equations { covariance, means, with_label, label_mean, has_intercept }.solve(size(cores)?)?;
        solved.map_or(Ok(JDoubleArray::default()), |solved| doubles(env, &solved))
    }

    fn defineProblem<'l>(
        env,
        table: jlong,
        name: JString<'l>,
        parameters: JDoubleArray<'l>,
        has_intercept: jboolean,
        counts: JLongArray<'l>,
        total_weight: jdouble,
        tolerance: jdouble,
        noise: jdouble,
        scale: JDoubleArray<'l>,
        offset: JDoubleArray<'l>,
        shift: JDoubleArray<'l>,
        ridge: JDoubleArray<'l>,
        lasso: JDoubleArray<'l>,
        lower: JDoubleArray<'l>,
        upper: JDoubleArray<'l>
    ) -> JString<'l> {
        let [width, rows, entries, workers, max_iterations] = read_longs(env, &counts)?;
        let problem = Problem {
            loss: Loss::named(&name.try_to_string(env)?, size(width)?)?,
            parameters: read_doubles(env, &parameters)?,
            cols: scale.len(env)?,
            has_intercept,
            total_weight,
            scale: read_doubles(env, &scale)?,
            offset: read_doubles(env, &offset)?,
            shift: read_doubles(env, &shift)?,
            ridge: read_doubles(env, &ridge)?,
            lasso: read_doubles(env, &lasso)?,
            lower: read_doubles(env, &lower)?,
            upper: read_doubles(env, &upper)?,
            rows: rows.cast_unsigned(),
            entries: entries.cast_unsigned(),
            workers: size(workers)?,
            max_iterations: size(max_iterations)?,
            tolerance,
            noise,
        };
        let declined = problem.declined().unwrap_or_default();
        SOLVERS.define(table, problem);
        Ok(JString::new(env, declined)?)
    }

    fn startSolver<'l>(env, table: jlong, start: JDoubleArray<'l>) -> JString<'l> {
        let method = SOLVERS.start(table, read_doubles(env, &start)?)?;
        Ok(JString::new(env, method)?)
    }

    fn solverRequest<'l>(env, table: jlong) -> JDoubleArray<'l> {
        SOLVERS.with_solver(table, |solver| solver.request().map_or(Ok(JDoubleArray::default()), |request| doubles(env, request)))?
    }

    fn solverReplyLength<'l>(_, table: jlong) -> jlong {
        Ok(SOLVERS.with_solver(table, |solver| solver.reply_len() as jlong)?)
    }

    fn solverAbsorb<'l>(env, table: jlong, sum: JDoubleArray<'l>) -> () {
        let sum = read_doubles(env, &sum)?;
        Ok(SOLVERS.with_solver(table, |solver| solver.absorb(&sum))??)
    }

    fn solverPoint<'l>(env, table: jlong) -> JDoubleArray<'l> {
        SOLVERS.with_solver(table, |solver| doubles(env, solver.point()))?
    }

    fn solverHistory<'l>(env, table: jlong) -> JDoubleArray<'l> {
        SOLVERS.with_solver(table, |solver| doubles(env, solver.history()))?
    }

    fn answer<'l>(env, table: jlong, partitions: JIntArray<'l>, weight: jdouble, request: JDoubleArray<'l>) -> JDoubleArray<'l> {
        let (rows, partitions) = (ENGINE.table(table)?, read_ids(env, &partitions)?);
        let reply = SOLVERS.answer(table, &rows, &partitions, weight, &read_doubles(env, &request)?)?;
        doubles(env, &reply)
    }
}
