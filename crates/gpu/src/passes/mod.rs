//! The host side of the kernels: which to run for an operation, on what grid, with which buffers.
//!
//! A pass is prepared once, as a list of launches, and replayed in every round.

mod dense;
mod launches;
mod link;
mod logistic;
mod pieces;
mod softmax;
mod spans;
mod sparse;
mod transpose;

use std::time::Instant;

use firesteel_core::{Loss, Op, Result, Statistic};

use crate::device::{Device, Memory, Stream};
use crate::program::{Program, program};
use crate::store::DeviceBlock;
use launches::Pass;
use transpose::Columns;

/// Threads in a group, for kernels that are not tuned otherwise.
const THREADS: usize = 256;

/// The product kernels sum 1 or 4 classes at a time, or the 4 moments.
fn product_variant(statistic: Statistic) -> (usize, usize) {
    (if statistic.width() == 1 { 1 } else { 4 }, usize::from(statistic == Statistic::Moments))
}

fn merge_program() -> Program {
    program!("merge.cl", THREADS)
}

pub fn prepare(device: &Device) -> Result<()> {
    device.driver().kernel(&merge_program(), "merge")?;
    device.driver().kernel(&dense::program(Statistic::Moments), "dense_columns").map(drop)
}

pub fn programs() -> Vec<Program> {
    let gradients = [Loss::Logistic, Loss::Softmax { classes: 2 }].map(Statistic::Gradient);
    let products = [Statistic::Moments].into_iter().chain(gradients);
    let mut all = vec![merge_program(), link::program(), transpose::program()];
    all.extend(products.flat_map(|statistic| [dense::program(statistic), sparse::program(statistic)]));
    all.extend(logistic::programs().chain(softmax::programs()));
    all
}

/// All that the rounds over one set of partitions reuse.
pub struct Plan {
    /// The passes of the latest kind of operation: its statistic, and whether it had a shift.
    prepared: Option<((Statistic, bool), Vec<Pass>)>,
    dense: Vec<DeviceBlock>,
    sparse: Vec<DeviceBlock>,
    columns: Option<Columns>,
    stream: Stream,
}

impl Plan {
    pub fn new(memory: &Memory, blocks: &[DeviceBlock]) -> Result<Self> {
        let (sparse, dense): (Vec<_>, Vec<_>) = blocks.iter().partition(|block| block.layout.sparse);
        let stream = Stream::new(memory)?;
        let columns = (!sparse.is_empty()).then(|| Columns::build(&stream, &sparse)).transpose()?;
        Ok(Self { prepared: None, dense, sparse, columns, stream })
    }

    fn prepare(&self, op: &Op<'_>) -> Result<Vec<Pass>> {
        let mut passes = Vec::new();
        if !self.dense.is_empty() {
            let plan = match op.statistic {
                Statistic::Gradient(Loss::Logistic) if op.cols <= logistic::MOST_COLS => logistic::plan,
                Statistic::Gradient(Loss::Softmax { .. }) if op.cols <= softmax::MOST_COLS => softmax::plan,
                _ => dense::plan,
            };
            passes.push(Pass::build(&self.stream, op, |launches| plan(launches, &self.dense))?);
        }
        if let Some(columns) = &self.columns {
            passes.push(Pass::build(&self.stream, op, |launches| {
                sparse::plan(launches, &self.sparse, columns)
            })?);
        }
        Ok(passes)
    }

    pub fn reduce(&mut self, op: &Op<'_>) -> Result<Vec<f64>> {
        let kind = (op.statistic, op.shift.is_some());
        // Passes of another kind are freed before the new ones allocate.
        let current = self.prepared.take().filter(|(prepared, _)| *prepared == kind);
        let prepared = current.map_or_else(|| self.prepare(op).map(|passes| (kind, passes)), Ok)?;
        let mut total: Option<Vec<f64>> = None;
        for pass in &self.prepared.insert(prepared).1 {
            pass.set_arguments(&self.stream, op)?;
            let start = Instant::now();
            pass.run(&self.stream)?;
            self.stream.memory.account.count_kernels(start.elapsed());
            let mut sums = self.stream.read::<f64>(&pass.result)?;
            sums.iter_mut().zip(total.iter().flatten()).for_each(|(sum, earlier)| *sum += earlier);
            total = Some(sums);
        }
        total.map_or_else(|| firesteel_core::zeroed(op.result_len()), Ok)
    }
}
