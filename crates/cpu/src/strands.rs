//! Spreads a reduction over threads so that its result does not depend on their timing.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::sync::Arc;

use firesteel_core::{Account, Error, Op, Result};
use parking_lot::Mutex;
use pulp::Arch;
use rayon::prelude::*;
use rayon::{ThreadPool, ThreadPoolBuilder};

use crate::pass::Pass;
use crate::store::HostBlock;

/// Less than this is done sooner than another thread wakes.
const STRAND_BYTES: usize = 256 << 10;
/// More strands than threads even out a thread that is slow, where results are cheap to keep.
const STRANDS_PER_THREAD: usize = 8;

/// Our own thread pools, by size, so that a call uses no more cores than it was granted.
#[derive(Default)]
pub struct Pools(Mutex<HashMap<usize, Arc<ThreadPool>>>);

impl Pools {
    fn of_size(&self, threads: usize) -> Result<Arc<ThreadPool>> {
        Ok(match self.0.lock().entry(threads) {
            Entry::Occupied(pool) => pool.get().clone(),
            Entry::Vacant(place) => {
                let builder =
                    ThreadPoolBuilder::new().num_threads(threads).thread_name(|n| format!("firesteel-{n}"));
                let pool = builder
                    .build()
                    .map_err(|cause| Error::Device(format!("cannot start threads: {cause}")))?;
                place.insert(Arc::new(pool)).clone()
            }
        })
    }

    /// Cuts the blocks into strands of equal bytes, reduces each, and adds the results in order.
    pub fn reduce(
        &self,
        arch: Arch,
        blocks: &[&HostBlock],
        op: &Op<'_>,
        threads: usize,
        account: &Arc<Account>,
    ) -> Result<Vec<f64>> {
        let bytes: usize = blocks.iter().map(|block| block.layout().bytes()).sum();
        // A strand keeps its result, and for a gradient its own coefficients and running sums.
        let scratch = 8 * (op.result_len() + 2 * op.coefficients.len());
        let per_thread = (bytes / (32 * scratch * threads.max(1))).clamp(1, STRANDS_PER_THREAD);
        let count =
            if threads > 1 { (threads * per_thread).min(bytes / STRAND_BYTES.max(scratch)) } else { 1 };
        let _lease = account.lease(count.max(1) * scratch)?;
        if count <= 1 {
            return arch.dispatch(Pass { blocks, op });
        }
        self.of_size(threads)?.install(|| {
            let strands = cut(blocks, bytes, count).into_par_iter().with_max_len(1);
            let mut results =
                strands.map(|blocks| arch.dispatch(Pass { blocks, op })).collect::<Result<Vec<_>>>()?;
            let mut total = results.remove(0);
            const RUN: usize = 1 << 14;
            total.par_chunks_mut(RUN).enumerate().for_each(|(run, totals)| {
                for result in &results {
                    totals.iter_mut().zip(&result[run * RUN..]).for_each(|(total, sum)| *total += sum);
                }
            });
            Ok(total)
        })
    }
}

fn cut<'a>(blocks: &'a [&'a HostBlock], bytes: usize, count: usize) -> Vec<&'a [&'a HostBlock]> {
    let (mut strands, mut start, mut seen) = (Vec::new(), 0, 0);
    for (at, block) in blocks.iter().enumerate() {
        seen += block.layout().bytes();
        if seen * count >= bytes * (strands.len() + 1) || at + 1 == blocks.len() {
            strands.push(&blocks[start..=at]);
            start = at + 1;
        }
    }
    strands
}
